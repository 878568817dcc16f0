//! Kinds of value that several settings share, in the forms in which people type them.

use std::path::{Path, PathBuf};

use reqwest::Url;
use serde::de::{DeserializeOwned, Error, IntoDeserializer};
use serde::{Deserialize, Deserializer, Serialize};

/// One of a few fixed words, in any letter case and with `_` or a space for `-`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Word<T>(pub T);

impl<'de, T: DeserializeOwned> Deserialize<'de> for Word<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        word(&String::deserialize(deserializer)?).map(Self).map_err(Error::custom)
    }
}

pub fn word<T: DeserializeOwned>(text: &str) -> Result<T, serde::de::value::Error> {
    T::deserialize(text.trim().to_lowercase().replace(['_', ' '], "-").into_deserializer())
}

/// A list of names, or a single one without the brackets.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a list of strings, such as [\"a\", \"b\"]")]
pub enum Names {
    Many(Vec<String>),
    One(String),
}

impl Default for Names {
    fn default() -> Self {
        Self::Many(Vec::new())
    }
}

impl std::ops::Deref for Names {
    type Target = [String];

    fn deref(&self) -> &[String] {
        match self {
            Self::Many(names) => names,
            Self::One(name) => std::slice::from_ref(name),
        }
    }
}

/// A program with its arguments, or one line for `sh`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a command: a list such as [\"pass\", \"show\", \"key\"], or one string for sh")]
pub enum CommandLine {
    Words(Vec<String>),
    Line(String),
}

impl CommandLine {
    /// For a command that gets further arguments.
    pub fn prefix(&self) -> Vec<String> {
        match self {
            Self::Words(words) => words.clone(),
            Self::Line(line) => vec!["/bin/sh".into(), "-c".into(), format!("{} \"$@\"", line.trim()), "sh".into()],
        }
    }

    pub fn argv(&self) -> Vec<String> {
        match self {
            Self::Words(words) => words.clone(),
            Self::Line(line) => vec!["/bin/sh".into(), "-c".into(), line.clone()],
        }
    }
}

/// A path from the settings, where `~` is the user's home and a relative one starts at `base`.
pub fn resolve(path: &Path, base: &Path) -> PathBuf {
    match (path.strip_prefix("~"), etcetera::home_dir()) {
        (Ok(rest), Ok(home)) => home.join(rest),
        _ => base.join(path),
    }
}

pub(super) fn http_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}
