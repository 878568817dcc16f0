//! `[server]`.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use abide_core::{Span, check_name};
use abide_store::postgres::Address;
use reqwest::Url;
use serde::{Deserialize, Serialize};

use super::values::{CommandLine, Names, http_url, resolve};

/// As for PostgreSQL's own programs.
const PASSWORD_VARIABLE: &str = "PGPASSWORD";
/// A shorter one would run out in any ordinary stall.
const MIN_LEASE: Duration = Duration::from_millis(500);
const MAX_LEASE: Duration = Duration::from_hours(1);

#[derive(Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerSettings {
    pub listen: String,
    name: String,
    database: Option<String>,
    pub lease: Span,
    shared_dirs: Names,
    tls_cert: Option<PathBuf>,
    tls_key: Option<PathBuf>,
    public_url: Option<String>,
    pub keep_awake: KeepAwake,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected true, false, or a command that holds off sleep until its stdin closes")]
pub enum KeepAwake {
    Switch(bool),
    With(CommandLine),
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:7411".into(),
            name: host_name().into(),
            database: None,
            lease: Span(Duration::from_secs(15)),
            shared_dirs: Names::default(),
            tls_cert: None,
            tls_key: None,
            public_url: None,
            keep_awake: KeepAwake::Switch(true),
        }
    }
}

impl ServerSettings {
    pub(super) fn check(&self) -> Result<(), String> {
        if let KeepAwake::With(CommandLine::Line(line)) = &self.keep_awake
            && ["true", "false", "on", "off", "yes", "no"].contains(&line.trim().to_ascii_lowercase().as_str())
        {
            return Err(format!(
                "server.keep_awake: \"{line}\" would be run as a command; write true or false, with no quotes"
            ));
        }
        let address = self.listen.trim().rsplit_once(':');
        if !address.is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok()) {
            return Err(format!("server.listen: `{}` is not HOST:PORT, such as \"127.0.0.1:7411\"", self.listen));
        }
        check_name("server", self.name()).map_err(|problem| format!("server.name: {problem}"))?;
        if !(MIN_LEASE..=MAX_LEASE).contains(&self.lease.0) {
            return Err("server.lease must be from 500ms to 1h".into());
        }
        self.database().and(self.public_url()).map(drop)
    }

    pub fn name(&self) -> &str {
        self.name.trim()
    }

    pub fn database(&self) -> Result<Option<Address>, String> {
        self.database.as_deref().map(database_address).transpose().map_err(|why| format!("server.database: {why}"))
    }

    pub(super) fn variables(&self) -> Option<String> {
        self.database.is_some().then(|| PASSWORD_VARIABLE.into())
    }

    /// The database's URL may hold them.
    pub fn secrets(&self) -> Vec<String> {
        let in_url = self.database.iter().flat_map(|url| crate::secrets::in_url(url.trim()));
        in_url.chain(self.database().ok().flatten().and_then(|address| address.password())).collect()
    }

    /// A relative one starts at `base`.
    pub fn shared_dirs(&self, base: &Path) -> impl Iterator<Item = PathBuf> {
        self.shared_dirs.iter().map(move |dir| resolve(Path::new(dir), base))
    }

    pub fn public_url(&self) -> Result<Option<String>, String> {
        let url = self.public_url.as_deref().map(server_url).transpose();
        Ok(url.map_err(|problem| format!("server.public_url: {problem}"))?.as_ref().map(url_prefix))
    }

    pub fn tls_key(&self, base: &Path) -> Option<PathBuf> {
        self.tls_key.as_ref().map(|key| resolve(key, base))
    }

    /// The certificate and the key. One alone is refused here and not by `check`, as `config set` sets one at a time.
    pub fn tls_files(&self, base: &Path) -> Result<Option<[PathBuf; 2]>, String> {
        match (&self.tls_cert, self.tls_key(base)) {
            (Some(cert), Some(key)) => Ok(Some([resolve(cert, base), key])),
            (None, None) => Ok(None),
            _ => Err("server.tls_cert and server.tls_key go together: set both, or neither".into()),
        }
    }
}

/// In the form that a name may have.
pub fn host_name() -> &'static str {
    static NAME: LazyLock<String> = LazyLock::new(|| {
        let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
        if check_name("server", &name).is_ok() { name } else { "localhost".into() }
    });
    &NAME
}

pub fn database_address(url: &str) -> Result<Address, String> {
    Ok(url.parse::<Address>()?.or_password(std::env::var(PASSWORD_VARIABLE).ok()))
}

/// The error does not repeat the text, which may hold a password or be a token.
pub fn server_url(text: &str) -> Result<Url, &'static str> {
    let url = http_url(text.trim()).ok_or("it is not an http or https URL, such as https://abide.example.com")?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
        return Err("a server's URL has no user, password, query or fragment");
    }
    Ok(url)
}

/// The form to which a path can be appended.
pub fn url_prefix(url: &Url) -> String {
    url.as_str().trim_end_matches('/').to_owned()
}
