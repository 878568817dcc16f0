//! `[server]`.

use std::path::{Path, PathBuf};

use reqwest::Url;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ServerSettings {
    pub listen: String,
    tls_cert: Option<PathBuf>,
    tls_key: Option<PathBuf>,
    public_url: Option<String>,
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self { listen: "127.0.0.1:7411".into(), tls_cert: None, tls_key: None, public_url: None }
    }
}

impl ServerSettings {
    pub(super) fn check(&self) -> Result<(), String> {
        let address = self.listen.trim().rsplit_once(':');
        if !address.is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok()) {
            return Err(format!("server.listen: `{}` is not HOST:PORT, such as \"127.0.0.1:7411\"", self.listen));
        }
        self.public_url().map(drop)
    }

    pub fn public_url(&self) -> Result<Option<String>, String> {
        let url = self.public_url.as_deref().map(server_url).transpose();
        Ok(url.map_err(|problem| format!("server.public_url: {problem}"))?.as_ref().map(url_prefix))
    }

    pub fn tls_key(&self, base: &Path) -> Option<PathBuf> {
        self.tls_key.as_ref().map(|key| base.join(key))
    }

    /// The certificate and the key. One alone is refused here and not by `check`, as `config set` sets one at a time.
    pub fn tls_files(&self, base: &Path) -> Result<Option<[PathBuf; 2]>, String> {
        match (&self.tls_cert, self.tls_key(base)) {
            (Some(cert), Some(key)) => Ok(Some([base.join(cert), key])),
            (None, None) => Ok(None),
            _ => Err("server.tls_cert and server.tls_key go together: set both, or neither".into()),
        }
    }
}

/// The error does not repeat the text, which may hold a password or be a token.
pub fn server_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("it is not an http or https URL, such as https://abide.example.com")?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
        return Err("a server's URL has no user, password, query or fragment");
    }
    Ok(url)
}

/// The form to which a path can be appended.
pub fn url_prefix(url: &Url) -> String {
    url.as_str().trim_end_matches('/').to_owned()
}
