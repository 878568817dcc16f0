//! Which values are secret, and replacing them in text.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use abide_engine::ports::Output;
use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::host::Machine;

const MARK: &str = "[redacted]";
/// Replacing anything shorter, such as the dummy key `x`, would mangle ordinary text.
const MIN_BYTES: usize = 8;
/// The same for what may be a plain word, such as the password `postgres`.
const MIN_WORD_BYTES: usize = 12;
/// Keeps a wrong path from filling memory.
const MAX_KEY_FILE_BYTES: u64 = 16 * 1024;
const SECRET_ENDINGS: [&str; 7] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL"];
const SECRET_WORDS: [&str; 6] = ["AUTH", "AUTHORIZATION", "COOKIE", "PASS", "PAT", "PWD"];

impl Machine {
    /// Every secret that abide knows of. A new source of them is added here, and nowhere else.
    fn secret_values(&self) -> Vec<String> {
        let (settings, base) = (self.settings.valid(), self.settings.base());
        let mut values = Vec::from_iter(self.home.token().ok());
        values.extend(crate::login::Login::load(&self.home).ok().flatten().map(|login| login.token));
        values.extend(settings.key_variables().iter().filter_map(|name| std::env::var(name).ok()));
        values.extend(settings.key_files(base).iter().filter_map(|file| read_key(file)));
        values.extend(abide_agents::keys_read().iter().map(|(_, key)| key.expose().to_owned()));
        for provider in settings.providers_in_use().iter().filter_map(|name| settings.provider(name, base).ok()) {
            values.extend(in_url(&provider.base_url));
        }
        for (name, value) in settings.all_agents().flat_map(|agent| agent.variables()) {
            values.extend(in_variable(&name, &value));
        }
        for (name, value) in settings.variables_of(abide_core::Spec::RUNS_AGENT) {
            values.extend(in_variable(&name, &value));
        }
        values.extend(self.settings.workflows.secret_variables().iter().filter_map(|name| std::env::var(name).ok()));
        values.extend(crate::vendors::secrets());
        values.extend(settings.mcp_secrets());
        values.extend(settings.server.secrets());
        values.extend(settings.channel_addresses().flat_map(in_url));
        values.extend(crate::telemetry::endpoint(&settings).iter().flat_map(|url| in_url(url.as_str())));
        values.extend(crate::telemetry::headers().iter().flat_map(|(name, value)| in_variable(name, value)));
        values
    }

    pub fn secrets(&self) -> Secrets {
        Secrets::new(self.secret_values())
    }
}

fn read_key(path: &Path) -> Option<String> {
    // Opening a pipe would wait, and take the key from whoever it is meant for.
    let file = path.is_file().then(|| std::fs::File::open(path))?.ok()?;
    std::io::read_to_string(file.take(MAX_KEY_FILE_BYTES)).ok()
}

fn is_secret_name(name: &str) -> bool {
    name.to_ascii_uppercase().split(['_', '-']).any(|word| {
        SECRET_WORDS.contains(&word) || SECRET_ENDINGS.iter().any(|ending| word.trim_end_matches('S').ends_with(ending))
    })
}

/// The secrets in a variable or a header.
pub fn in_variable(name: &str, value: &str) -> Vec<String> {
    let mut values = in_url(value);
    // Such as SSH_AUTH_SOCK, which only says where the secret is.
    let is_path = value.starts_with('/') && Path::new(value).parent().is_some_and(|up| up != "/" && up.is_dir());
    if is_secret_name(name) && !is_path {
        values.push(value.strip_prefix("Bearer ").unwrap_or(value).to_owned());
    }
    values
}

/// The credentials in an address, as written and decoded.
pub fn in_url(text: &str) -> Vec<String> {
    let Ok(url) = reqwest::Url::parse(text) else { return Vec::new() };
    let pairs = url.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
    let in_query = pairs.filter(|(name, _)| is_secret_name(name)).map(|(_, value)| value);
    // A name with no password is a token.
    let login = url.password().or(url.scheme().starts_with("http").then(|| url.username()));
    let decoded = |value: &str| percent_decode_str(value).decode_utf8_lossy().into_owned();
    let whole = url.password().map(|password| format!("{}:{password}@", url.username()));
    in_query.chain(login).flat_map(|value| [value.to_owned(), decoded(value)]).chain(whole).collect()
}

fn is_distinctive(value: &str) -> bool {
    let is_word = value.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-');
    value.len() >= if is_word { MIN_WORD_BYTES } else { MIN_BYTES }
}

/// The passwords of any addresses in the text, apart from placeholders such as `${PASSWORD}`.
fn url_passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices("://").filter_map(|(at, separator)| {
        let start = at + separator.len();
        let authority = text[start..].split(|c: char| c.is_whitespace() || "/?#\"'`,".contains(c)).next()?;
        let (user, password) = authority.rsplit_once('@')?.0.split_once(':')?;
        let start = start + user.len() + 1;
        (is_distinctive(password) && !password.contains(['$', '{', '<', '['])).then_some(start..start + password.len())
    })
}

pub struct Secrets(BTreeSet<String>);

impl Secrets {
    fn new(values: Vec<String>) -> Self {
        let trimmed = values.iter().map(|value| value.trim_start_matches('\u{feff}').trim());
        Self(trimmed.filter(|value| is_distinctive(value)).map(str::to_owned).collect())
    }

    pub fn and(self, value: &str) -> Self {
        Self::new(self.0.into_iter().chain([value.to_owned()]).collect())
    }

    /// Leaves what only looks like a password, since what is left of a command must still show all that it does.
    pub fn hide_known(&self, text: &str) -> String {
        // Backwards, so that a secret goes before one that it begins with.
        self.0.iter().rev().fold(text.to_owned(), |text, value| text.replace(value, MARK))
    }

    pub fn longest_bytes(&self) -> usize {
        self.0.iter().map(String::len).max().unwrap_or(0)
    }

    pub fn hide(&self, text: &str) -> String {
        self.hide_from(text, 0)
    }

    /// The text from byte `start` on. What stands before it gives away a secret that the cut goes through.
    pub fn hide_from(&self, text: &str, start: usize) -> String {
        let known = self.0.iter().flat_map(|value| text.match_indices(value.as_str()));
        let mut found: Vec<_> = known.map(|(at, value)| at..at + value.len()).chain(url_passwords(text)).collect();
        found.sort_by_key(|range| (range.start, std::cmp::Reverse(range.end)));
        let (mut hidden, mut done) = (String::new(), start);
        for range in found {
            if range.end > done {
                hidden.extend([&text[done..range.start.max(done)], MARK]);
                done = range.end;
            }
        }
        hidden + &text[done..]
    }

    /// Hides them in every string of a value.
    pub fn hide_in<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<T, String> {
        let mut json = serde_json::to_value(value).map_err(|error| error.to_string())?;
        change_strings(&mut json, |text| self.hide(text));
        serde_json::from_value(json).map_err(|error| error.to_string())
    }

    pub fn hide_output(&self, output: &mut Output) {
        output.text = self.hide(&output.text);
        for media in &mut output.media {
            if let Ok(text) = str::from_utf8(&media.bytes) {
                media.bytes = self.hide(text).into();
            }
        }
    }
}

pub fn change_strings(json: &mut Value, change: impl Fn(&str) -> String) {
    let mut rest = vec![json];
    while let Some(value) = rest.pop() {
        match value {
            Value::String(text) => *text = change(text),
            Value::Array(items) => rest.extend(items),
            Value::Object(fields) => rest.extend(fields.values_mut()),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

/// The server's log. Each entry comes in one write, so no secret is split.
pub struct Log(pub Arc<Machine>);

impl Write for &Log {
    fn write(&mut self, entry: &[u8]) -> std::io::Result<usize> {
        std::io::stderr().write_all(self.0.secrets().hide(&String::from_utf8_lossy(entry)).as_bytes())?;
        Ok(entry.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        std::io::stderr().flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets(values: &[&str]) -> Secrets {
        Secrets::new(values.iter().map(|value| (*value).to_owned()).collect())
    }

    #[test]
    fn a_cut_or_an_overlap_leaves_no_part_of_a_secret() {
        let secrets = secrets(&["abcd1234", "1234wxyz"]);
        assert_eq!(secrets.hide("é abcd1234wxyz é"), "é [redacted][redacted] é");
        assert_eq!(secrets.hide_from("abcd1234 end", 3), "[redacted] end");
    }

    #[test]
    fn ordinary_text_is_left_alone() {
        let text = "x ollama postgres://me:postgres@db https://me:${PASSWORD}@host http://host:8080/a@b";
        assert_eq!(secrets(&["", "x", "ollama", "postgres"]).hide(text), text);
        assert!(in_variable("GIT_AUTHOR_NAME", "Ada Lovelace").is_empty());
    }
}
