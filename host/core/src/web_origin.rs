//! A URL's scheme, host and port, which decide where a provider may go and which pages may call the server.

use http::Uri;

/// As it was written.
pub fn origin(url: &Uri) -> String {
    format!("{}://{}", url.scheme_str().unwrap_or("?"), url.authority().map_or("?", |it| it.as_str()))
}

/// Whatever the case of their hosts, and whether or not a default port is written.
pub fn is_same_origin(a: &Uri, b: &Uri) -> bool {
    let port = |url: &Uri| url.port_u16().unwrap_or(if url.scheme_str() == Some("https") { 443 } else { 80 });
    let is_same_host = a.host().zip(b.host()).is_some_and(|(a, b)| a.eq_ignore_ascii_case(b));
    a.scheme() == b.scheme() && is_same_host && port(a) == port(b)
}
