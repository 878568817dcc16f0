//! Which certificates abide accepts as a client.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::{certificates, provider};

#[derive(Debug)]
enum Trust {
    /// The one in this file, whatever it names. The file is read each time, as the server renews it.
    Exactly(PathBuf),
    Authorities(Vec<CertificateDer<'static>>, Arc<WebPkiServerVerifier>),
    Anyone,
}

/// For a connection that is to be encrypted, and no more.
pub fn trust_anyone() -> Result<ClientConfig> {
    config(Trust::Anyone)
}

pub fn trust_system() -> Result<ClientConfig> {
    config(rustls_platform_verifier::Verifier::new(provider())?)
}

pub fn trust_own_server(copy: PathBuf) -> Result<ClientConfig> {
    config(Trust::Exactly(copy))
}

pub fn trust_authorities(pem: &str) -> Result<ClientConfig> {
    let given = certificates(pem).context("it holds no certificate in PEM form")?;
    let mut roots = RootCertStore::empty();
    given.iter().try_for_each(|authority| roots.add(authority.clone()))?;
    let verifier = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider()).build()?;
    config(Trust::Authorities(given, verifier))
}

fn config(trust: impl ServerCertVerifier + 'static) -> Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(trust)).with_no_client_auth())
}

/// Whether a connection failed because the certificate was not accepted.
pub fn is_distrust(error: &(dyn std::error::Error + 'static)) -> bool {
    // The `source` of an I/O error skips the error that it wraps.
    let inner = match error.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as &(dyn std::error::Error + 'static)),
        None => error.source(),
    };
    matches!(error.downcast_ref::<Error>(), Some(Error::InvalidCertificate(_))) || inner.is_some_and(is_distrust)
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self {
            Self::Anyone => Ok(ServerCertVerified::assertion()),
            Self::Exactly(copy) if std::fs::read(copy).is_ok_and(|own| own == shown.as_ref()) => {
                Ok(ServerCertVerified::assertion())
            }
            Self::Exactly(_) => Err(CertificateError::UnknownIssuer.into()),
            Self::Authorities(given, verifier) => match verifier.verify_server_cert(shown, chain, name, ocsp, now) {
                // `openssl req -x509` marks a self-signed certificate as an authority, which webpki refuses in a server's.
                Err(Error::InvalidCertificate(CertificateError::Other(_)))
                    if given.iter().any(|authority| authority.as_ref() == shown.as_ref()) =>
                {
                    rustls::client::verify_server_name(&ParsedCertificate::try_from(shown)?, name)?;
                    Ok(ServerCertVerified::assertion())
                }
                verdict => verdict,
            },
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, shown, signed, &provider().signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, shown, signed, &provider().signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider().signature_verification_algorithms.supported_schemes()
    }
}
