//! `server.database`: where PostgreSQL is, and how to be let in.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::Host;

/// A machine that drops packets must not hold up a node's other attempts.
const CONNECT_TIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Address {
    pub(super) config: Config,
    /// Whether the server's certificate and name must be checked. Otherwise TLS only encrypts, as in libpq.
    pub verifies: bool,
    /// In place of the system's authorities.
    pub root_certificate: Option<PathBuf>,
}

impl FromStr for Address {
    /// It never repeats the URL, which may hold a password.
    type Err = String;

    fn from_str(url: &str) -> Result<Self, String> {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
        if !["postgres", "postgresql"].iter().any(|known| known.eq_ignore_ascii_case(scheme)) {
            return Err("it is not a URL such as postgres://USER@HOST:5432/DATABASE".into());
        }
        // The client library knows neither of libpq's settings for checking a certificate.
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (mut kept, mut verifies, mut root_certificate) = (Vec::new(), false, None);
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = form_urlencoded::parse(pair.as_bytes()).next().unwrap_or_default();
            match (&*key, &*value) {
                ("sslmode", "verify-ca" | "verify-full") => verifies = true,
                ("sslrootcert", file) => (verifies, root_certificate) = (true, (file != "system").then(|| file.into())),
                _ => kept.push(pair),
            }
        }
        kept.extend(verifies.then_some("sslmode=require"));
        let mut config: Config =
            format!("postgres://{place}?{}", kept.join("&")).parse().map_err(|error| words(&error))?;
        if config.get_hosts().is_empty() {
            return Err("it names no host, as in postgres://USER@HOST:5432/DATABASE".into());
        }
        config.connect_timeout(config.get_connect_timeout().copied().unwrap_or(CONNECT_TIME));
        config.keepalives_idle(Duration::from_secs(30));
        Ok(Self { config, verifies, root_certificate })
    }
}

impl Address {
    /// It counts only if the URL has none.
    pub fn or_password(mut self, password: Option<String>) -> Self {
        if let Some(password) = password.filter(|_| self.config.get_password().is_none()) {
            self.config.password(password);
        }
        self
    }

    pub fn password(&self) -> Option<String> {
        self.config.get_password().map(|password| String::from_utf8_lossy(password).into_owned())
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.config.get_hosts()[0] {
            Host::Tcp(host) => write!(f, "{host}")?,
            Host::Unix(folder) => write!(f, "{}", folder.display())?,
        }
        let (port, database) = (self.config.get_ports().first(), self.config.get_dbname().or(self.config.get_user()));
        write!(f, ":{}/{}", port.unwrap_or(&5432), database.unwrap_or_default())
    }
}

/// The library's own text names only the kind of error.
pub(super) fn words(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), std::error::Error::source(error)) {
        (Some(said), _) => said.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
