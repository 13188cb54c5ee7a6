//! Where a PostgreSQL server is, and how far it is trusted.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

/// How long a server may be silent before its connection is given up.
const SILENCE: Duration = Duration::from_secs(10);

/// A `postgres://` URL. It may hold a password, so it is never shown.
#[derive(Clone)]
pub struct DatabaseUrl {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
}

impl FromStr for DatabaseUrl {
    type Err = String;

    /// tokio-postgres knows neither `sslrootcert` nor the modes that verify, so those are read here.
    fn from_str(text: &str) -> Result<Self, String> {
        let (start, query) = text.trim().split_once('?').unwrap_or((text.trim(), ""));
        if !["postgres://", "postgresql://"].iter().any(|scheme| start.starts_with(scheme)) {
            return Err("expected a URL such as postgres://user@host/database".into());
        }
        let value = |key| form_urlencoded::parse(query.as_bytes()).find(|(its, _)| its == key).map(|(_, value)| value);
        let rest = query.split('&').filter(|pair| !pair.starts_with("sslmode=") && !pair.starts_with("sslrootcert="));
        let config = format!("{start}?{}", rest.collect::<Vec<_>>().join("&")).parse::<Config>();
        let mut config = config.map_err(|error| tidewell_core::with_causes(&error))?;

        let roots = value("sslrootcert").filter(|path| path != "system");
        let is_local = |host: &Host| match host {
            Host::Tcp(name) => name == "localhost" || name.parse::<std::net::IpAddr>().is_ok_and(|it| it.is_loopback()),
            Host::Unix(_) => true,
        };
        let (mode, verifies) = match value("sslmode").as_deref() {
            None if roots.is_none() && config.get_hosts().iter().all(is_local) => (SslMode::Prefer, false),
            None | Some("verify-ca" | "verify-full") => (SslMode::Require, true),
            Some("require") => (SslMode::Require, roots.is_some()),
            Some("prefer") => (SslMode::Prefer, false),
            Some("disable") => (SslMode::Disable, false),
            Some(_) => return Err("sslmode is one of disable, prefer, require and verify-full".into()),
        };
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        let patience = config.get_connect_timeout().copied().unwrap_or(SILENCE / 2);
        config.ssl_mode(mode).connect_timeout(patience).tcp_user_timeout(SILENCE);
        config.keepalives_idle(SILENCE / 2).keepalives_interval(SILENCE / 5);
        Ok(Self { config, tls: MakeRustlsConnect::new(tls(verifies, roots.as_deref())?) })
    }
}

fn tls(verifies: bool, roots: Option<&str>) -> Result<ClientConfig, String> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let anyone = Arc::new(Anyone(provider.signature_verification_algorithms));
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?;
    if !verifies {
        return Ok(builder.dangerous().with_custom_certificate_verifier(anyone).with_no_client_auth());
    }
    let read = |path| CertificateDer::pem_file_iter(path)?.collect::<Result<Vec<_>, _>>();
    let certificates = roots.map_or_else(|| Ok(rustls_native_certs::load_native_certs().certs), read);
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(certificates.map_err(|error| format!("sslrootcert cannot be read: {error}"))?);
    Ok(builder.with_root_certificates(store).with_no_client_auth())
}

/// For the modes in which libpq, too, encrypts without asking whom to.
#[derive(Debug)]
struct Anyone(WebPkiSupportedAlgorithms);

type Signed = Result<HandshakeSignatureValid, rustls::Error>;

impl ServerCertVerifier for Anyone {
    fn verify_server_cert(
        &self,
        _: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Signed {
        verify_tls12_signature(message, signer, signed, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        signer: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Signed {
        verify_tls13_signature(message, signer, signed, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
