//! Downloads a component from an https URL or an OCI registry.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, bail};
use bytes::Bytes;
use docker_credential::DockerCredential;
use futures_util::{Stream, TryStreamExt};
use oci_client::client::{ClientConfig, ClientProtocol};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use reqwest::Url;
use reqwest::redirect::{Attempt, Policy};
use tidewell_sandbox::{LoadError, MAX_COMPONENT_BYTES};

use crate::Usage;

const STALL: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 10;

/// Also returns the source as it may be kept: a URL's password and query can be secrets.
pub(super) fn fetch(source: &str) -> anyhow::Result<(Bytes, String)> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    if let Some(url) = Url::parse(source).ok().filter(|url| ["http", "https"].contains(&url.scheme())) {
        let shown = format!("{}{}", url.origin().ascii_serialization(), url.path());
        return Ok((runtime.block_on(download(url)).with_context(|| format!("cannot download {shown}"))?, shown));
    }
    // Without a registry in it, a mistyped path would be looked up on Docker Hub.
    let written = source.trim_start_matches("oci://");
    let names_registry =
        written.split_once('/').is_some_and(|(host, _)| host.contains(['.', ':']) && !host.starts_with('.'));
    let Some(reference) = written.parse::<Reference>().ok().filter(|_| names_registry && !written.ends_with(".wasm"))
    else {
        let forms = "Name a .wasm, an https URL, or an OCI reference such as registry.example/team/gate:1.0.";
        return Err(Usage(format!("there is no file {source}. {forms}")).into());
    };
    Ok((
        runtime.block_on(pull(&reference)).with_context(|| format!("cannot pull {reference}"))?,
        format!("oci://{reference}"),
    ))
}

fn is_loopback(url: &Url) -> bool {
    url.host_str().is_some_and(|host| {
        host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    })
}

async fn download(url: Url) -> anyhow::Result<Bytes> {
    let is_local = is_loopback(&url);
    if url.scheme() != "https" && !is_local {
        bail!("plain http can be tampered with on the way. Use https.");
    }
    let follow = move |attempt: Attempt| match attempt.url() {
        _ if attempt.previous().len() > MAX_REDIRECTS => attempt.error("it redirects without end"),
        next if next.scheme() == "https" || (is_local && is_loopback(next)) => attempt.follow(),
        _ => attempt.error("it redirects to plain http"),
    };
    let client = reqwest::Client::builder().redirect(Policy::custom(follow)).connect_timeout(STALL).read_timeout(STALL);
    let response = client.user_agent("tidewell").build()?.get(url).send().await.and_then(|it| it.error_for_status());
    let response = response.map_err(reqwest::Error::without_url)?;
    collect(response.content_length(), response.bytes_stream().map_err(reqwest::Error::without_url)).await
}

async fn pull(reference: &Reference) -> anyhow::Result<Bytes> {
    let registry = reference.resolve_registry();
    let is_local = Url::parse(&format!("http://{registry}")).is_ok_and(|url| is_loopback(&url));
    let protocol = ClientProtocol::HttpsExcept(is_local.then(|| registry.into()).into_iter().collect());
    let config =
        ClientConfig { protocol, connect_timeout: Some(STALL), read_timeout: Some(STALL), ..Default::default() };
    let auth = match docker_credential::get_credential(registry) {
        Ok(DockerCredential::UsernamePassword(user, password)) => RegistryAuth::Basic(user, password),
        _ => RegistryAuth::Anonymous,
    };
    let client = Client::try_from(config)?;
    let (manifest, _) = client.pull_image_manifest(reference, &auth).await?;
    let Some(layer) = manifest.layers.iter().find(|layer| layer.media_type.ends_with("wasm")) else {
        bail!("it has no layer of the type application/wasm. Push the component with `wkg oci push` or `oras push`.");
    };
    // The stream fails at its end unless the bytes have the layer's digest.
    collect(layer.size.try_into().ok(), client.pull_blob_stream(reference, layer).await?).await
}

async fn collect<E: std::error::Error + Send + Sync + 'static>(
    announced: Option<u64>,
    pieces: impl Stream<Item = Result<impl AsRef<[u8]>, E>>,
) -> anyhow::Result<Bytes> {
    let (mut wasm, mut pieces) = (Vec::new(), std::pin::pin!(pieces));
    while announced.unwrap_or(0).max(wasm.len() as u64) <= MAX_COMPONENT_BYTES {
        let Some(piece) = pieces.try_next().await? else { return Ok(wasm.into()) };
        wasm.extend_from_slice(piece.as_ref());
    }
    Err(LoadError::TooLarge.into())
}
