//! TLS: the server's own, and with other servers.

mod listener;
mod trust;

use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

pub use listener::{Certificate, TlsListener};
pub use trust::{is_distrust, trust_anyone, trust_authorities, trust_own_server, trust_system};

/// Keeps a wrong path from filling memory.
const MAX_PEM_BYTES: u64 = 1 << 20;

#[expect(deprecated, reason = "ring is the one TLS provider in the tree")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// reqwest builds no client without one.
pub fn install_provider() {
    // It fails only if one is installed already.
    let _ = Arc::unwrap_or_clone(provider()).install_default();
}

/// `name` is the setting or flag that gave the path.
pub fn read_pem(name: &str, path: &Path) -> Result<String, String> {
    let read = || match path.metadata()? {
        file if file.is_file() && file.len() <= MAX_PEM_BYTES => std::fs::read_to_string(path),
        _ => Err(std::io::Error::other("it is not a file of at most 1 MiB")),
    };
    read().map_err(|error| format!("{name}: cannot read {} as PEM: {error}", path.display()))
}

/// There is at least one.
fn certificates(pem: &str) -> Option<Vec<CertificateDer<'static>>> {
    let all: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>().ok()?;
    (!all.is_empty()).then_some(all)
}
