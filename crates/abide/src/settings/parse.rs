//! Reading the file, and saying where it is wrong.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use super::{BUILT_IN, DEFAULT_AGENT, Settings};
use crate::exit::Wrong;

/// Far beyond any real settings, so a wrong file is refused without being read.
const MAX_BYTES: u64 = 4 << 20;

/// The file's text, which is empty if there is no file.
pub(super) fn read(path: &Path) -> Result<String, Wrong> {
    read_within(path, MAX_BYTES)
}

pub fn read_within(path: &Path, max_bytes: u64) -> Result<String, Wrong> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes));
    check_within(bytes.len(), path, max_bytes)?;
    match read {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(Wrong(format!("cannot read {}: {error}", path.display())))
        }
        Ok(_) | Err(_) => match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => Ok(text.into_owned()),
            (_, encoding, true) => {
                Err(Wrong(format!("{} is not valid {}; save it as UTF-8", path.display(), encoding.name())))
            }
        },
    }
}

pub(super) fn check_size(size_bytes: usize, path: &Path) -> Result<(), Wrong> {
    check_within(size_bytes, path, MAX_BYTES)
}

fn check_within(size_bytes: usize, path: &Path, max_bytes: u64) -> Result<(), Wrong> {
    let too_large = || Wrong(format!("{} is over {} MiB", path.display(), max_bytes >> 20));
    (size_bytes as u64 <= max_bytes).then_some(()).ok_or_else(too_large)
}

impl Settings {
    pub fn load(path: &Path) -> Result<Self, Wrong> {
        Self::parse(&read(path)?, path)
    }

    pub fn parse(text: &str, path: &Path) -> Result<Self, Wrong> {
        let mut settings: Self =
            toml::from_str(text).map_err(|error| located(path, text, error.span(), error.message()))?;
        settings.agents.entry(DEFAULT_AGENT.into()).or_default();
        // `[agents.claude]` adds to the built-in agent, unless it names a provider's model.
        for (name, built_in) in BUILT_IN.iter() {
            if let Some(agent) = settings.agents.get_mut(name)
                && !agent.model.as_ref().is_some_and(|model| model.contains('/') && agent.command.is_none())
            {
                agent.vendor = agent.vendor.or(built_in.vendor);
            }
        }
        let checked = settings.check().and_then(|()| settings.read_triggers());
        settings.triggers = checked.map_err(|problem| Wrong(format!("{}: {problem}", path.display())))?;
        Ok(settings)
    }
}

/// The line itself is not quoted, because it may hold a secret.
pub fn located(path: &Path, text: &str, span: Option<std::ops::Range<usize>>, message: &str) -> Wrong {
    let line =
        span.map(|span| format!(", line {}", text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1));
    let message = without_value(message.trim()).unwrap_or_else(|| with_suggestion(message.trim()));
    Wrong(format!("{}{}: {message}", path.display(), line.unwrap_or_default()))
}

/// serde's "invalid type: string "a", expected a map" quotes the value, which may be a variable's.
fn without_value(message: &str) -> Option<String> {
    let (found, expected) = message.strip_prefix("invalid type: ")?.rsplit_once(", expected ")?;
    Some(format!("invalid type: {}, expected {expected}", found.split(['`', '"']).next()?.trim()))
}

/// serde's "unknown field `a`, expected one of `b`, `c`" holds the wrong name and then the right ones.
fn with_suggestion(message: &str) -> String {
    let what = [("unknown field", "key"), ("unknown variant", "value")]
        .into_iter()
        .find(|(start, _)| message.starts_with(start));
    match (what, &Vec::from_iter(message.split('`').skip(1).step_by(2))[..]) {
        (Some((_, what)), [wrong, valid @ ..]) if !valid.is_empty() => {
            format!(
                "unknown {what} `{wrong}`; did you mean `{}`? Valid here: {}",
                nearest(wrong, valid.iter().copied()),
                valid.join(", ")
            )
        }
        _ => message.to_owned(),
    }
}

pub fn nearest<'a>(wrong: &str, valid: impl Iterator<Item = &'a str>) -> &'a str {
    let wrong = abide_core::text::head(wrong, 100).to_lowercase();
    valid.max_by(|a, b| strsim::jaro_winkler(&wrong, a).total_cmp(&strsim::jaro_winkler(&wrong, b))).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Settings, String> {
        Settings::parse(text, Path::new("abide.toml")).map_err(|wrong| wrong.0)
    }

    #[test]
    fn a_wrong_setting_is_named_with_its_cause() {
        for (text, expected) in [
            ("\n[recovery]\nmax_in_a_rwo = 5", "line 3: unknown key `max_in_a_rwo`; did you mean `max_in_a_row`?"),
            ("[Agents.default]", "line 1: unknown key `Agents`; did you mean `agents`?"),
            ("[providers.a]\napi = 'antropic'", "line 2: unknown value `antropic`; did you mean `anthropic`?"),
            ("[limits]\nstop_grace = 10", "line 2: `10` has no unit"),
            ("[limits]\nstop_grace = 'soon'", "line 2: `soon` is not a duration"),
            ("[agents.a]\ntools = ['shel']", "agents.a.tools: there is no tool `shel`; did you mean `shell`?"),
            ("[agents.a]\nmodel = 'qwen3'", "agents.a.model: `qwen3` is not PROVIDER/MODEL"),
            ("[agents.a]\npass_env = ['OPENAI_API_KEY']", "OPENAI_API_KEY is a provider's key"),
            ("[providers.a]\nbase_url = 'localhost:8080'", "providers.a: base_url must be an address"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.contains(expected), "{text:?} gave: {error}");
        }
    }

    #[test]
    fn a_pasted_key_is_not_repeated() {
        for text in ["[providers.a]\napi_key_env = 'sk-secret'", "[providers.a]\napi_key = 'sk-secret'"] {
            assert!(!parse(text).unwrap_err().contains("sk-secret"));
        }
    }

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let clean = parse("[providers.a]\napi = 'openai-chat'\n[recovery]\nmax_age = '2h'\n").unwrap();
        let saved =
            parse("\u{feff}[providers.a]\r\napi = 'OpenAI_Chat'\r\n[recovery]\r\nmax_age = ' 2 Hours'").unwrap();
        assert_eq!(format!("{saved:?}"), format!("{clean:?}"));
    }
}
