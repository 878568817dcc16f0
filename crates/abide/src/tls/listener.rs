//! Serving TLS from certificate files, which may be renewed at any time.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::serve::Listener;
use parking_lot::Mutex;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::{certificates, provider, read_pem};
use crate::home::write_private;

/// A client that never finishes its handshake would otherwise keep a file descriptor for ever.
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(10);

/// A certificate with its key, and the files that they came from.
#[derive(Debug)]
pub struct Certificate {
    files: [PathBuf; 2],
    key: Arc<CertifiedKey>,
}

impl Certificate {
    pub fn load(files: [PathBuf; 2]) -> Result<Self, String> {
        let [cert_path, key_path] = files.each_ref().map(|path| path.display());
        let chain = certificates(&read_pem("server.tls_cert", &files[0])?)
            .ok_or_else(|| format!("server.tls_cert: {cert_path} holds no certificate in PEM form"))?;
        let key = PrivateKeyDer::from_pem_slice(read_pem("server.tls_key", &files[1])?.as_bytes())
            .map_err(|_| format!("server.tls_key: {key_path} holds no unencrypted private key in PEM form"))?;
        let key = CertifiedKey::from_der(chain, key, &provider()).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => {
                format!("server.tls_key: {key_path} does not match the first certificate in {cert_path}")
            }
            error => format!("server.tls_cert and server.tls_key: cannot use {cert_path} with {key_path}: {error}"),
        })?;
        Ok(Self { files, key: Arc::new(key) })
    }
}

/// Follows the files, and keeps the last good pair while they are half replaced.
#[derive(Debug)]
struct Renewing {
    served: Mutex<Certificate>,
    /// Where this home's command line finds the certificate to trust.
    copy: PathBuf,
    /// So that a lasting problem is logged once.
    problem: Mutex<Option<String>>,
}

impl Renewing {
    fn renew(&self, served: &mut Certificate) -> Result<(), String> {
        let new = Certificate::load(served.files.clone())?;
        if new.key.cert != served.key.cert {
            write_private(&self.copy, &new.key.cert[0]).map_err(|error| format!("{error:#}"))?;
            tracing::info!("serving the renewed certificate in {}", new.files[0].display());
            *served = new;
        }
        Ok(())
    }
}

impl ResolvesServerCert for Renewing {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let (mut served, mut logged) = (self.served.lock(), self.problem.lock());
        let problem = self.renew(&mut served).err();
        if let Some(problem) = problem.as_ref().filter(|_| problem != *logged) {
            tracing::warn!("{problem}; the certificate from before is still served");
        }
        *logged = problem;
        Some(served.key.clone())
    }
}

pub struct TlsListener {
    tcp: TcpListener,
    acceptor: TlsAcceptor,
    /// Each is a task, so that a slow one holds up no other.
    handshakes: JoinSet<Option<(TlsStream<TcpStream>, SocketAddr)>>,
}

impl TlsListener {
    /// It keeps the certificate that it serves in the file `copy`.
    pub fn new(tcp: TcpListener, certificate: Certificate, copy: PathBuf) -> Result<Self> {
        write_private(&copy, &certificate.key.cert[0])?;
        let renewing = Renewing { served: Mutex::new(certificate), copy, problem: Mutex::default() };
        let config = rustls::ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(renewing));
        Ok(Self { tcp, acceptor: Arc::new(config).into(), handshakes: JoinSet::new() })
    }
}

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            tokio::select! {
                (connection, peer) = Listener::accept(&mut self.tcp) => {
                    let _ = connection.set_nodelay(true);
                    let handshake = tokio::time::timeout(HANDSHAKE_PATIENCE, self.acceptor.accept(connection));
                    self.handshakes.spawn(async move { Some((handshake.await.ok()?.ok()?, peer)) });
                }
                Some(ended) = self.handshakes.join_next() => {
                    if let Ok(Some(accepted)) = ended {
                        return accepted;
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.tcp.local_addr()
    }
}
