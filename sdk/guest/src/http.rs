//! A blocking HTTP client for providers, on `wasi:http`. The host adds the credential and the framing headers.

use std::collections::VecDeque;
use std::io::BufRead;
use std::time::SystemTime;

use wasip2::http::outgoing_handler;
use wasip2::http::types::{
    ErrorCode, Fields, IncomingBody, IncomingResponse, Method, OutgoingBody, OutgoingRequest, Scheme,
};
use wasip2::io::streams::{InputStream, OutputStream, StreamError};

use crate::provider::{Error, ErrorKind, Result};

const READ_SIZE: u64 = 64 * 1024;
const ERROR_BODY_BYTES: usize = 16 * 1024;

/// A response whose body is still arriving.
pub struct Response {
    // WASI wants children dropped before their parents, and fields drop in this order.
    stream: InputStream,
    _body: IncomingBody,
    head: IncomingResponse,
    /// What [`read_line`](Self::read_line) has read ahead.
    ahead: VecDeque<u8>,
}

/// [`post`] with a body of JSON.
pub fn post_json(url: &str, body: &impl serde::Serialize) -> Result<Response> {
    let body = serde_json::to_vec(body).map_err(|error| Error::unsent(ErrorKind::InvalidRequest, error))?;
    post(url, &[("content-type", "application/json")], &body)
}

/// Sends `body` to `url`, and returns once the response's headers have arrived, whatever its status.
pub fn post(url: &str, headers: &[(&str, &str)], body: &[u8]) -> Result<Response> {
    let bad_url = |()| Error::unsent(ErrorKind::InvalidRequest, format!("{url} is not an http or https URL"));
    let (scheme, rest) = match url.split_once("://") {
        Some(("http", rest)) => (Scheme::Http, rest),
        Some(("https", rest)) => (Scheme::Https, rest),
        _ => return Err(bad_url(())),
    };
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let headers: Vec<_> = headers.iter().map(|&(name, value)| (name.to_owned(), value.into())).collect();
    let headers = Fields::from_list(&headers)
        .map_err(|error| Error::unsent(ErrorKind::InvalidRequest, format!("a header was refused: {error}")))?;

    let request = OutgoingRequest::new(headers);
    request.set_method(&Method::Post).expect("POST is a valid method");
    request.set_scheme(Some(&scheme)).map_err(bad_url)?;
    request.set_authority(Some(authority)).map_err(bad_url)?;
    request.set_path_with_query(Some(path)).map_err(bad_url)?;
    let outgoing = request.body().expect("the body is taken once");
    let pending = outgoing_handler::handle(request, None).map_err(|code| transport_error(url, code))?;
    // A write fails only when the request already has, and the response then says why.
    if write_all(&outgoing.write().expect("the stream is taken once"), body).is_ok() {
        let _ = OutgoingBody::finish(outgoing, None);
    }

    pending.subscribe().block();
    let head = pending.get().and_then(|taken| taken.ok()).expect("the response is ready, and taken once");
    let head = head.map_err(|code| transport_error(url, code))?;
    let body = head.consume().expect("the body is taken once");
    Ok(Response { stream: body.stream().expect("the stream is taken once"), _body: body, head, ahead: VecDeque::new() })
}

fn write_all(stream: &OutputStream, mut bytes: &[u8]) -> std::result::Result<(), StreamError> {
    while !bytes.is_empty() {
        match stream.check_write()? {
            0 => stream.subscribe().block(),
            room => {
                let (now, later) = bytes.split_at(bytes.len().min(room as usize));
                stream.write(now)?;
                bytes = later;
            }
        }
    }
    Ok(())
}

fn transport_error(url: &str, code: ErrorCode) -> Error {
    match code {
        ErrorCode::InternalError(Some(cause)) => Error::new(ErrorKind::Unavailable, format!("{url}: {cause}")),
        ErrorCode::DnsError(error) => {
            Error::unsent(ErrorKind::Unavailable, format!("{url}: {}", error.rcode.unwrap_or_default()))
        }
        ErrorCode::ConnectionRefused => Error::unsent(
            ErrorKind::Unavailable,
            format!("{url}: connection refused. Start the model's server, or correct base_url."),
        ),
        other => Error::new(ErrorKind::Unavailable, format!("{url}: {other}")),
    }
}

impl Response {
    /// The HTTP status.
    pub fn status(&self) -> u16 {
        self.head.status()
    }

    /// The first value of a header.
    pub fn header(&self, name: &str) -> Option<String> {
        self.head.headers().get(name).first().map(|value| String::from_utf8_lossy(value).into_owned())
    }

    /// How long `Retry-After`, or `Retry-After-Ms`, asks callers to wait.
    pub fn retry_after_ms(&self) -> Option<u64> {
        let number = |name| self.header(name)?.trim().parse::<f64>().ok();
        let until = || {
            let date = httpdate::parse_http_date(self.header("retry-after")?.trim()).ok()?;
            Some(date.duration_since(SystemTime::now()).unwrap_or_default().as_secs_f64())
        };
        Some(number("retry-after-ms").or_else(|| Some(number("retry-after").or_else(until)? * 1000.0))? as u64)
    }

    /// Unless the status is a success, the error that it and the body [mean](Error::from_body).
    pub fn error_for_status(self) -> Result<Self> {
        match self.status() {
            200..300 => Ok(self),
            status => Err(Error {
                retry_after_ms: self.retry_after_ms(),
                ..Error::from_body(Some(status), &self.text(ERROR_BODY_BYTES))
            }),
        }
    }

    /// Waits for the body's next line, and returns it without its end. None at the body's end.
    pub fn read_line(&mut self) -> Result<Option<String>> {
        let mut line = Vec::new();
        while self.ahead.read_until(b'\n', &mut line).is_ok() && !line.ends_with(b"\n") {
            match self.read()? {
                Some(bytes) => self.ahead = bytes.into(),
                None if line.is_empty() => return Ok(None),
                None => break,
            }
        }
        Ok(Some(String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']).into()))
    }

    /// Waits for more of the body, and returns all that has arrived. None at its end.
    pub fn read(&mut self) -> Result<Option<Vec<u8>>> {
        if !self.ahead.is_empty() {
            return Ok(Some(std::mem::take(&mut self.ahead).into()));
        }
        match self.stream.blocking_read(READ_SIZE) {
            Ok(bytes) => Ok(Some(bytes)),
            Err(StreamError::Closed) => Ok(None),
            Err(StreamError::LastOperationFailed(_)) => {
                Err(Error::new(ErrorKind::Unavailable, "the connection to the model broke in the middle of its reply"))
            }
        }
    }

    /// The body as text, cut off after about `limit` bytes or where the connection broke.
    pub fn text(mut self, limit: usize) -> String {
        let mut body = Vec::new();
        while body.len() < limit
            && let Ok(Some(bytes)) = self.read()
        {
            body.extend(bytes);
        }
        String::from_utf8_lossy_owned(body)
    }
}
