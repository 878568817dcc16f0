//! An empty database on the server that `scripts/with-postgres` has started.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use abide_store::SqlStore;
use abide_store::postgres::{Member, Server};

pub struct Database(String);

impl Database {
    pub async fn new() -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let url = std::env::var("ABIDE_TEST_DATABASE").expect("scripts/with-postgres sets ABIDE_TEST_DATABASE");
        let name = format!("abide_{}_{}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        let (client, connection) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await.expect("it answers");
        tokio::spawn(connection);
        client.batch_execute(&format!("CREATE DATABASE {name}")).await.expect("a new database");
        Self(format!("{}/{name}", url.rsplit_once('/').expect("the URL ends with a database").0))
    }

    pub fn server(&self) -> Server {
        #[expect(deprecated, reason = "ring is the one TLS provider in the tree")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let tls = tls.expect("ring has them").with_root_certificates(rustls::RootCertStore::empty());
        Server::new(self.0.parse().expect("a valid URL"), tls.with_no_client_auth())
    }

    pub async fn join(&self, name: &str, lease: Duration) -> SqlStore {
        let member = Member { name: name.into(), home: name.into(), lease };
        SqlStore::join(self.server(), member).await.expect("the node joins")
    }
}
