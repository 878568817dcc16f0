//! The settings that the dashboard shows, and changes to them.

use std::path::Path;

use abide_core::{check_name, text};
use abide_server::{AgentView, NotSaved, RoomView, RulesView, SettingChange, SettingsFile, SettingsView, SignalsView};
use serde_json::{Value, json};
use toml_edit::{Item, Table};

use super::desktop::put_rules;
use super::edit::{Draft, LockedFile};
use super::values::resolve;
use super::{AgentSettings, BUILT_IN, DEFAULT_AGENT, Settings, SignalSettings, parse};
use crate::exit::Wrong;
use crate::host::Machine;

const AGENT_KEYS: [&str; 8] =
    ["model", "vendor", "description", "instructions", "sandbox", "ask", "desktop", "reflect"];

impl SettingsFile for Machine {
    fn read(&self) -> Result<SettingsView, String> {
        let (path, secrets) = (self.home.settings(), self.secrets());
        let shown = parse::read(&path).and_then(|text| view(&text, &path));
        secrets.hide_in(&shown.map_err(|wrong| secrets.hide(&wrong.0))?)
    }

    fn change(&self, changes: &[SettingChange]) -> Result<(), NotSaved> {
        let (path, secrets) = (self.home.settings(), self.secrets());
        let invalid = |Wrong(why)| NotSaved::Invalid(secrets.hide(&why));
        let failed = |error: anyhow::Error| NotSaved::Failed(format!("{error:#}"));
        let file = LockedFile::open(&path).map_err(failed)?;
        let text = file.read().map_err(invalid)?;
        let real = json!(view(&text, &path).map_err(invalid)?);
        let shown = secrets.hide_in(&real).map_err(NotSaved::Failed)?;
        let mut draft = Draft::new(&text, Path::new("abide.toml")).map_err(invalid)?;
        for (index, change) in changes.iter().enumerate() {
            let key = Vec::from_iter(change.key.iter().map(String::as_str));
            let name = text::one_line(&key.join("."), 200);
            if changes[..index].iter().any(|other| other.key.iter().zip(&key).all(|(a, b)| a == b)) {
                return Err(NotSaved::Invalid(format!("`{name}` is changed twice")));
            }
            let item = item(&key, &change.to, self.settings.base()).map_err(NotSaved::Invalid)?;
            // What was saved before its answer was lost is no conflict.
            if at(&shown, &key) == &change.to {
                continue;
            }
            check_current(&shown, &key, &change.from).map_err(NotSaved::Stale)?;
            if !change.to.is_null() && at(&shown, &key) != at(&real, &key) {
                return Err(NotSaved::Invalid(format!(
                    "`{name}` holds a secret, which is hidden here; change it in abide.toml"
                )));
            }
            let put = match (&key[..], at(&real, &key), &change.to) {
                (["desktop", "rules"], Value::Array(old), Value::Array(new)) => put_rules(&mut draft, old, new),
                _ => draft.put(&key, item),
            };
            put.map_err(invalid)?;
        }
        let changed = draft.finish().map_err(invalid)?;
        if changed == text { Ok(()) } else { file.write(&changed).map_err(failed) }
    }
}

fn at<'a>(view: &'a Value, key: &[&str]) -> &'a Value {
    key.iter().fold(view, |outer, part| &outer[part])
}

fn check_current(shown: &Value, key: &[&str], from: &Value) -> Result<(), String> {
    let (name, now) = (key.join("."), at(shown, key));
    match key {
        [_, _, _, ..] if at(shown, &key[..2]).is_null() => {
            Err(format!("nothing was changed: `{}` is no longer in abide.toml", key[..2].join(".")))
        }
        _ if now == from => Ok(()),
        ["agents" | "rooms", _] if from.is_null() => Err(format!("nothing was changed: there is already `{name}`")),
        _ => Err(format!("nothing was changed: `{name}` has been changed in abide.toml meanwhile. Reload to see it")),
    }
}

/// What to write for this key, if the key may be changed from outside.
fn item(key: &[&str], to: &Value, base: &Path) -> Result<Item, String> {
    let name = text::one_line(&key.join("."), 200);
    match (key, to) {
        (["agents" | "rooms", _], Value::Null) => return Ok(Item::None),
        ([table @ ("agents" | "rooms"), own], Value::Object(fields)) => {
            check_name(if *table == "agents" { "new agent" } else { "room" }, own)?;
            return table_of(key, fields, base);
        }
        (["rooms", _, "dir"], Value::String(dir)) if !resolve(Path::new(dir), base).is_dir() => {
            return Err(format!("{name}: there is no folder `{}`", text::one_line(dir, 200)));
        }
        // `put_rules` writes them.
        (["desktop", "rules"], Value::Array(_)) => return Ok(Item::None),
        (["desktop", "permission" | "idle" | "hold" | "rules"], _) => {}
        (["agents", _, own], _) if AGENT_KEYS.contains(own) => {}
        (
            ["agents", _, "rules", "allow" | "ask" | "deny"] | ["rooms", _, "lead" | "agents" | "dir"] | ["signals", _],
            _,
        ) => {}
        _ => return Err(format!("`{name}` cannot be changed this way; use `abide config set`, or edit abide.toml")),
    }
    let wrong = || format!("{name}: it must be text, a whole number, true, false or a list of texts");
    Ok(match to {
        Value::Null => Item::None,
        Value::Bool(on) => (*on).into(),
        Value::Number(number) => number.as_i64().ok_or_else(wrong)?.into(),
        Value::String(text) => text.into(),
        Value::Array(list) => {
            list.iter().map(Value::as_str).collect::<Option<toml_edit::Array>>().ok_or_else(wrong)?.into()
        }
        Value::Object(_) => return Err(wrong()),
    })
}

fn table_of(key: &[&str], fields: &serde_json::Map<String, Value>, base: &Path) -> Result<Item, String> {
    let field = |(own, to): (&String, &Value)| Ok((own.clone(), item(&[key, &[own.as_str()]].concat(), to, base)?));
    let fields = fields.iter().map(field).collect::<Result<Vec<_>, String>>()?;
    Ok(Item::Table(Table::from_iter(fields)))
}

fn view(text: &str, path: &Path) -> Result<SettingsView, Wrong> {
    let (settings, draft) = (Settings::parse(text, path)?, Draft::new(text, path)?);
    let agent = |(name, agent): (&String, &AgentSettings)| {
        let keys = draft.keys_of(&["agents", name]);
        let unless_empty = |text: &String| (!text.is_empty()).then(|| text.clone());
        let rules = &agent.rules;
        let view = AgentView {
            model: agent.model.clone(),
            vendor: agent.vendor(),
            description: unless_empty(&agent.description),
            instructions: unless_empty(&agent.instructions),
            sandbox: agent.sandbox.0,
            ask: agent.ask.0,
            desktop: agent.desktop,
            reflect: agent.reflect,
            rules: RulesView { allow: rules.allow.to_vec(), ask: rules.ask.to_vec(), deny: rules.deny.to_vec() },
            built_in: name == DEFAULT_AGENT || BUILT_IN.contains_key(name),
            in_file: keys.is_some(),
            other_keys: keys
                .into_iter()
                .flatten()
                .filter(|key| key != "rules" && !AGENT_KEYS.contains(&&**key))
                .collect(),
        };
        (name.clone(), view)
    };
    let rooms = settings.rooms.iter().map(|(name, room)| {
        (
            name.clone(),
            RoomView { lead: room.lead.clone(), agents: room.agents.to_vec(), dir: room.dir.display().to_string() },
        )
    });
    let SignalSettings { enabled, wind_down, ref allow_agents, max_per_root, save_work, .. } = settings.signals;
    let wind_down = json!(wind_down).as_str().unwrap_or_default().to_owned();
    Ok(SettingsView {
        file: path.display().to_string(),
        // Those in the file come last, and so take the place of the built-in ones.
        agents: BUILT_IN.iter().chain(&settings.agents).map(agent).collect(),
        rooms: rooms.collect(),
        desktop: settings.desktop_view(),
        signals: SignalsView { enabled, wind_down, allow_agents: allow_agents.to_vec(), max_per_root, save_work },
    })
}
