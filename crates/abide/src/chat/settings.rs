//! `/settings`: the job's settings, and those of the installation as `abide config` has them.

use abide_core::{DEFAULT_AGENT, JobView};
use anyhow::{Result, bail};
use serde::Serialize;

use super::items::{self, plain};
use super::state::State;
use super::wrap::Paragraph;
use crate::settings;

const USAGE: [(&str, &str); 4] = [
    ("/settings get [KEY]", "Show a setting or a table, such as limits"),
    ("/settings set KEY VALUE", "Change one, and keep the file's comments"),
    ("/settings unset KEY", "Remove one"),
    ("/settings desktop", "Show and change what agents may do on a desktop"),
];

pub fn run(state: &State, words: &str) -> Result<Vec<Paragraph>, String> {
    let mut note = act(state, words).map_err(|error| format!("{error:#}"))?;
    if let Some(login) = &state.link.client.login {
        note.extend(plain(&format!("That file is this machine's, and not the one at {}.", login.url)));
    }
    Ok(note)
}

pub fn table(heading: &str, rows: impl IntoIterator<Item = (impl ToString, impl ToString)>) -> Vec<Paragraph> {
    [items::heading(heading), items::table(rows)].concat()
}

pub fn first_word(words: &str) -> (&str, &str) {
    words.split_once(char::is_whitespace).map_or((words, ""), |(first, rest)| (first, rest.trim_start()))
}

fn act(state: &State, words: &str) -> Result<Vec<Paragraph>> {
    let (home, (verb, rest)) = (&state.link.client.home, first_word(words));
    let (path, (key, value)) = (home.settings(), first_word(rest));
    let changed = match (verb, key, value) {
        ("", ..) => return Ok([overview(state), table(&format!("Settings in {}", path.display()), USAGE)].concat()),
        ("desktop", ..) => return super::desktop::run(home, rest),
        ("get", _, "") => {
            let mut rows = Vec::new();
            flatten(key, &settings::get(&path, Some(key).filter(|key| !key.is_empty()))?, &mut rows);
            return Ok(table("Settings in force", rows));
        }
        ("set", _, value) if !value.is_empty() => {
            home.create()?;
            settings::set(&path, key, Some(value))?;
            format!("Saved {key} = {value}.")
        }
        ("unset", key, "") if !key.is_empty() => {
            settings::set(&path, key, None)?;
            format!("Removed {key}.")
        }
        _ => bail!("Use {}.", USAGE.map(|(usage, _)| usage).join(", or ")),
    };
    let when = match first_word(&key.replace('.', " ")).0 {
        "server" if home.has_server() => " This takes effect after `abide restart`.",
        "agents" | "limits" if state.job.is_some() => {
            " This job keeps the prompt, tools, desktop, ask and limits that it began with."
        }
        _ => "",
    };
    Ok(plain(&format!("{changed}{when}")))
}

/// Each value with its whole key, as `set` takes it.
fn flatten(key: &str, value: &toml::Value, rows: &mut Vec<(String, String)>) {
    match value {
        toml::Value::Table(table) if !table.is_empty() => table.iter().for_each(|(name, value)| {
            let (dot, name) = (if key.is_empty() { "" } else { "." }, toml_edit::Key::new(name));
            flatten(&format!("{key}{dot}{name}"), value, rows)
        }),
        value => rows.push((key.to_owned(), value.to_string())),
    }
}

pub fn word(value: impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or("the agent's").to_owned()
}

fn overview(state: &State) -> Vec<Paragraph> {
    let new = &state.link.new;
    let mut rows = match &state.job {
        Some(JobView { head, state }) => {
            let sandbox = head.guard.sandbox_missing.as_ref().map(|why| format!("none: {why}"));
            let rows = [
                ("Agent", head.agent.clone()),
                ("Model", state.model.clone()),
                ("Folder", head.dir.display().to_string()),
                ("Ask", word(head.guard.ask)),
                ("Sandbox", sandbox.unwrap_or_else(|| word(head.guard.sandbox))),
                ("Desktop", head.guard.desktop.map_or("none".into(), word)),
                ("Limits", head.limits.to_string()),
            ];
            table(&format!("Job {}", head.id), rows)
        }
        None => {
            let rows = [
                ("Agent", new.agent.as_deref().unwrap_or(DEFAULT_AGENT).to_owned()),
                ("Model", word(&new.model)),
                ("Folder", new.dir.display().to_string()),
                ("Ask", word(new.ask)),
            ];
            table("The job that your first message starts", rows)
        }
    };
    rows.push(Paragraph::default());
    rows
}
