//! `[desktop]`, and an agent's `desktop`.

use std::path::Path;

use abide_core::{Desktop, Span};
use abide_desktop::{ActionKind, Permission, Rule, Setup, Size};
use abide_server::DesktopSettingsView;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use super::Settings;
use super::edit::{Draft, LockedFile};
use super::values::{CommandLine, Word, word};
use crate::exit::Wrong;

/// Each is tried on every window of a screenshot, while the display stands still.
const MAX_RULES: usize = 1000;

#[derive(Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DesktopSettings {
    permission: Word<Permission>,
    idle: Span,
    hold: Span,
    display: Option<String>,
    size: String,
    rules: Vec<RuleSettings>,
    browser_command: Option<CommandLine>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleSettings {
    app: Option<String>,
    window: Option<String>,
    action: Option<Word<ActionKind>>,
    permission: Word<Permission>,
}

impl Default for DesktopSettings {
    fn default() -> Self {
        let Setup { permission, idle, hold, display, size, .. } = Setup::default();
        Self {
            permission: Word(permission),
            idle: Span(idle),
            hold: Span(hold),
            display,
            size: size.to_string(),
            rules: Vec::new(),
            browser_command: None,
        }
    }
}

impl DesktopSettings {
    fn rules(&self) -> Vec<Rule> {
        let rule = |RuleSettings { app, window, action, permission }: &RuleSettings| Rule {
            app: app.clone(),
            window: window.clone(),
            action: action.map(|action| action.0),
            permission: permission.0,
        };
        self.rules.iter().map(rule).collect()
    }

    /// A problem starts with its key.
    pub(super) fn check(&self) -> Result<(), String> {
        self.size.parse::<Size>().map_err(|problem| format!("desktop.size: {problem}"))?;
        if self.hold.0.is_zero() {
            return Err("desktop.hold: with zero, the agent would act while you use the mouse".into());
        }
        if self.rules.len() > MAX_RULES {
            return Err(format!("desktop.rules: there can be {MAX_RULES} at most"));
        }
        let is_blank = |rule: &Rule| rule.app.iter().chain(&rule.window).any(|text| text.trim().is_empty());
        match self.rules().iter().position(|rule| rule.named() == 0 || is_blank(rule)) {
            Some(index) => Err(format!(
                "desktop.rules: rule {} must name an app, a window or an action, and none may be empty; \
                 desktop.permission is for everything else",
                index + 1
            )),
            None => Ok(()),
        }
    }

    fn view(&self) -> DesktopSettingsView {
        let [idle, hold] = [self.idle, self.hold].map(|span| json!(span).as_str().unwrap_or_default().to_owned());
        DesktopSettingsView { permission: self.permission.0, idle, hold, rules: self.rules() }
    }
}

/// `true` is a display of its own.
pub(super) fn of_agent<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Desktop>, D::Error> {
    match toml::Value::deserialize(value)? {
        toml::Value::Boolean(on) => Ok(on.then_some(Desktop::Own)),
        toml::Value::String(text) => word(&text).map(Some).map_err(Error::custom),
        _ => Err(Error::custom("expected \"own\", \"browser\", \"person\", true or false")),
    }
}

/// Changes nothing unless the whole file is valid afterwards.
pub fn change_desktop_rules(
    path: &Path,
    change: impl FnOnce(&mut Vec<Rule>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let file = LockedFile::open(path)?;
    let text = file.read()?;
    let (mut draft, mut rules) = (Draft::new(&text, path)?, Settings::parse(&text, path)?.desktop.rules());
    let old = Vec::from_iter(rules.iter().map(|rule| json!(rule)));
    change(&mut rules)?;
    put_rules(&mut draft, &old, &Vec::from_iter(rules.iter().map(|rule| json!(rule))))?;
    file.write(&draft.finish()?)
}

/// The rules that stay are left as they are written, with their comments.
pub(super) fn put_rules(draft: &mut Draft, old: &[Value], new: &[Value]) -> Result<(), Wrong> {
    let mut new = new.iter().peekable();
    let stays = Vec::from_iter(old.iter().map(|rule| new.next_if_eq(&rule).is_some()));
    let table = |rule: &Value| {
        let fields = rule.as_object()?.iter().filter(|(_, value)| !value.is_null());
        fields.map(|(key, value)| Some((key, value.as_str()?))).collect::<Option<toml_edit::InlineTable>>()
    };
    let added = new.map(table).collect::<Option<_>>();
    let added = added.ok_or_else(|| Wrong("desktop.rules: each rule must be an object of texts".into()))?;
    draft.change_tables(&["desktop", "rules"], &stays, added)
}

impl Settings {
    pub fn desktop_view(&self) -> DesktopSettingsView {
        self.desktop.view()
    }

    pub fn desktop_setup(&self, agent: &str) -> Setup {
        let set = &self.desktop;
        Setup {
            desktop: self.agent(agent).ok().and_then(|agent| agent.desktop),
            permission: set.permission.0,
            rules: set.rules(),
            idle: set.idle.0,
            hold: set.hold.0,
            display: set.display.as_deref().map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned),
            size: set.size.parse().unwrap_or(Setup::default().size),
            is_outdated: false,
        }
    }

    /// None unless the agent has a browser.
    pub fn browser_command(&self, agent: &str) -> Option<Vec<String>> {
        self.agent(agent).ok().filter(|agent| agent.desktop == Some(Desktop::Browser))?;
        let usual = || abide_tools::BROWSER_COMMAND.map(str::to_owned).into();
        Some(self.desktop.browser_command.as_ref().map_or_else(usual, CommandLine::prefix))
    }

    /// Each agent that has a desktop.
    pub fn desktops(&self) -> impl Iterator<Item = (&str, Desktop)> {
        self.agents.iter().filter_map(|(name, agent)| Some((name.as_str(), agent.desktop?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Setup, String> {
        Settings::parse(text, Path::new("abide.toml"))
            .map(|settings| settings.desktop_setup("a"))
            .map_err(|wrong| wrong.0)
    }

    #[test]
    fn natural_spellings_read_like_clean_ones() {
        let text = |desktop, level, action| {
            format!("agents.a.desktop = {desktop}\n[[desktop.rules]]\naction = '{action}'\npermission = '{level}'")
        };
        let clean = parse(&text("'own'", "ask-once-per-app", "look")).unwrap();
        assert_eq!(parse(&text("true", "Ask once an app", "Screenshot")).unwrap(), clean);
        assert_eq!((clean.desktop, clean.permission), (Some(Desktop::Own), Permission::Never));
    }

    #[test]
    fn the_rules_that_stay_keep_their_comments_in_any_form() {
        let changed = |text: &str| {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("abide.toml");
            std::fs::write(&path, text).unwrap();
            let added = Rule { app: Some("c".into()), window: None, action: None, permission: Permission::Ask };
            let replace_first = |rules: &mut Vec<Rule>| {
                *rules = rules.iter().skip(1).cloned().chain([added]).collect();
                Ok(())
            };
            change_desktop_rules(&path, replace_first).unwrap();
            std::fs::read_to_string(path).unwrap()
        };
        let table = |app| format!("# {app}\n[[desktop.rules]]\napp = '{app}'\npermission = 'Never'\n");
        let new = "[[desktop.rules]]\napp = \"c\"\npermission = \"ask\"\n";
        assert_eq!(changed(""), new);
        let after = changed(&format!("# file\n\n{}\n{}\n[limits]\n", table("a"), table("b")));
        assert_eq!(after, format!("# file\n\n{}\n{new}\n[limits]\n", table("b")));
        let line = |app| format!("  {{ app = '{app}', permission = 'Never' }}, # {app}\n");
        let after = changed(&format!("desktop.rules = [\n{}{}]\n", line("a"), line("b")));
        assert_eq!(after, format!("desktop.rules = [\n{}  {{ app = \"c\", permission = \"ask\" }},\n]\n", line("b")));
        assert!(changed("desktop = { idle = '1m' }\n").contains(r#"rules = [{ app = "c""#));
    }

    #[test]
    fn a_wrong_setting_is_named_with_its_cause() {
        for (text, expected) in [
            ("agents.a.desktop = 'persn'", "did you mean `person`?"),
            ("agents.claude.desktop = true", "desktop: a vendor agent has no such setting"),
            ("agents.a.tools = ['desktop']", "tools: `desktop` needs a display"),
            ("agents.a.tools = ['browser_click']", "tools: `browser_click` needs a browser"),
            ("desktop.permission = 'allways'", "did you mean `always`?"),
            ("desktop.size = '1280'", "desktop.size: it must be a size"),
            ("desktop.rules = [{ app = '*', permission = 'always' }]", "rule 1 must name an app"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.contains(expected), "{text:?} gave: {error}");
        }
    }
}
