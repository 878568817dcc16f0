//! The settings: what an agent may do on the person's display.

use std::cmp::Reverse;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use abide_core::Desktop;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::x11::Window;

/// The settings that concern one agent's desktop.
#[derive(Clone, Debug, PartialEq)]
pub struct Setup {
    /// The agent's.
    pub desktop: Option<Desktop>,
    pub permission: Permission,
    pub rules: Vec<Rule>,
    /// How long the person must have been away, for `when-idle`.
    pub idle: Duration,
    /// How long any of the person's input holds the steps.
    pub hold: Duration,
    /// The person's display, in place of the server's `DISPLAY`.
    pub display: Option<String>,
    /// Of an own display.
    pub size: Size,
    /// The file has an error, and these are the last valid settings.
    pub is_outdated: bool,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            desktop: None,
            permission: Permission::Never,
            rules: Vec::new(),
            idle: Duration::from_mins(2),
            hold: Duration::from_secs(2),
            display: None,
            size: Size { width: 1280, height: 800 },
            is_outdated: false,
        }
    }
}

/// The strictest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Permission {
    Never,
    #[serde(alias = "ask-each-time", alias = "ask-every-time")]
    Ask,
    #[serde(alias = "ask-once-an-app", alias = "once-per-app", alias = "once-an-app")]
    AskOncePerApp,
    #[serde(alias = "ask-once-a-job", alias = "once-per-job", alias = "once-a-job")]
    AskOncePerJob,
    #[serde(alias = "idle")]
    WhenIdle,
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ActionKind {
    /// A screenshot, or the list of windows.
    #[serde(alias = "screenshot", alias = "windows")]
    Look,
    Move,
    Click,
    Drag,
    Scroll,
    Type,
    #[serde(alias = "keys")]
    Key,
    Focus,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = DesktopRule)]
pub struct Rule {
    /// Either name in the window's `WM_CLASS`. `*` stands for any text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app: Option<String>,
    /// A part of the window's title. `*` stands for any text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub action: Option<ActionKind>,
    pub permission: Permission,
}

impl Setup {
    /// A window's rules hold for its menus too. For its dialogs they do if they are the stricter.
    pub(crate) fn permission(&self, window: &Window, action: ActionKind) -> Permission {
        let inherited = window.owners.iter().map(|owner| self.decide(window, &[&window.title, owner], action));
        let own = self.decide(window, &[&window.title], action);
        inherited.chain((!window.is_popup).then_some(own)).min().unwrap_or(own)
    }

    /// The rule that names the most of app, window and action decides, and of those the strictest.
    fn decide(&self, window: &Window, titles: &[&str], action: ActionKind) -> Permission {
        let fitting = Vec::from_iter(self.rules.iter().filter(|rule| rule.fits(window, titles, action)));
        let standing = fitting.iter().filter(|rule| !fitting.iter().any(|other| other.is_exception_to(rule)));
        standing.map(|rule| (Reverse(rule.named()), rule.permission)).min().map_or(self.permission, |(_, found)| found)
    }
}

impl Rule {
    fn fits(&self, window: &Window, titles: &[&str], action: ActionKind) -> bool {
        self.action.is_none_or(|named| named == action)
            && self.app.as_ref().is_none_or(|app| [&window.app, &window.instance].iter().any(|name| fits(app, name)))
            && self
                .window
                .as_ref()
                .is_none_or(|part| titles.iter().any(|title| fits(&format!("*{}*", part.trim()), title)))
    }

    /// It has an app's exact name where the other has a pattern, and is otherwise for the same steps.
    fn is_exception_to(&self, other: &Self) -> bool {
        let is_pattern = |rule: &Self| rule.app.as_ref().map(|app| app.contains('*'));
        let part = |rule: &Self| rule.window.as_ref().map(|part| part.trim().to_lowercase());
        (is_pattern(self), is_pattern(other), self.action) == (Some(false), Some(true), other.action)
            && part(self) == part(other)
    }

    /// A pattern that fits everything names nothing.
    pub fn named(&self) -> usize {
        let patterns = self.app.iter().chain(&self.window).filter(|text| !text.replace('*', "").trim().is_empty());
        patterns.count() + usize::from(self.action.is_some())
    }
}

/// Only `*` is special, since titles are full of brackets and question marks.
fn fits(pattern: &str, text: &str) -> bool {
    let (pattern, text) = (pattern.trim().to_lowercase(), text.to_lowercase());
    let mut pieces = pattern.split('*');
    let (first, last) = (pieces.next().unwrap_or_default(), pieces.next_back());
    let rest =
        text.strip_prefix(first).and_then(|rest| pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1)));
    rest.is_some_and(|rest| last.map_or(rest.is_empty(), |last| rest.ends_with(last)))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub width: u16,
    pub height: u16,
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let side = |side: &str| side.trim().parse().ok().filter(|side| (200..=8192).contains(side));
        let sides = text.split_once(['x', 'X', '×']).and_then(|(width, height)| side(width).zip(side(height)));
        let wrong = || "it must be a size such as \"1280x800\", with each side from 200 to 8192".into();
        sides.map(|(width, height)| Self { width, height }).ok_or_else(wrong)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{}", self.width, self.height)
    }
}

#[cfg(test)]
mod tests {
    use super::ActionKind::*;
    use super::Permission::*;
    use super::*;

    fn rule(app: &str, window: &str, action: Option<ActionKind>, permission: Permission) -> Rule {
        let [app, window] = [app, window].map(|text| (!text.is_empty()).then(|| text.to_owned()));
        Rule { app, window, action, permission }
    }

    #[test]
    fn a_windows_rules_cover_its_menus_and_only_tighten_its_dialogs() {
        let rules = vec![rule("", "bank", None, Never), rule("", "docs", None, Always)];
        let setup = Setup { permission: Ask, rules, ..Setup::default() };
        for (is_popup, owners, expected) in [
            (true, &["Bank"][..], Never),
            (true, &["Docs"], Always),
            (true, &["Docs", "Bank"], Never),
            (true, &[], Ask),
            (false, &["Bank"], Never),
            (false, &["Docs"], Ask),
        ] {
            let window =
                Window { is_popup, owners: owners.iter().map(|it| it.to_string()).collect(), ..Window::default() };
            assert_eq!(setup.permission(&window, Click), expected, "{is_popup}, {owners:?}");
        }
    }

    #[test]
    fn the_most_specific_rule_wins_and_then_the_strictest() {
        let mut rules = vec![
            rule("firefox", "", None, Always),
            rule("Firefox", "[bank]", None, Never),
            rule("firefox", "[bank]*balance", Some(Look), WhenIdle),
            rule("*", "", Some(Type), Ask),
            rule("keepass*", "", None, Never),
            rule("keepass-help", "", None, Always),
            rule("", "secrets", None, Never),
        ];
        for _ in 0..2 {
            let setup = Setup { permission: AskOncePerJob, rules: rules.clone(), ..Setup::default() };
            for (app, title, action, expected) in [
                ("firefox", "Docs", Click, Always),
                ("firefox", "Docs", Type, Ask),
                ("firefox", "My [BANK] - balance", Type, Never),
                ("firefox", "My [BANK] - balance", Look, WhenIdle),
                ("firefox-esr", "Docs", Click, AskOncePerJob),
                ("KeePassXC", "", Type, Never),
                ("KeePass-Help", "", Click, Always),
                ("KeePass-Help", "Secrets", Click, Never),
            ] {
                let window = Window { app: app.into(), title: title.into(), ..Window::default() };
                assert_eq!(setup.permission(&window, action), expected, "{app}, {title}, {action:?}");
            }
            rules.reverse();
        }
    }
}
