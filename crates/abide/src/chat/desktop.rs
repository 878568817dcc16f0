//! `/settings desktop`: which agents have a desktop, and what they may do on the person's display.

use abide_desktop::Rule;
use anyhow::{Context, Result, anyhow, bail};

use super::items::plain;
use super::settings::{first_word, table, word};
use super::wrap::Paragraph;
use crate::home::Home;
use crate::settings::{self, Settings};

const ADD: &str = "/settings desktop add LEVEL [app=APP] [window=TITLE] [action=ACTION]";
const REMOVE: &str = "/settings desktop remove NUMBER";
const CHANGES: &str = "/settings set desktop.permission LEVEL\n/settings set agents.NAME.desktop own|browser|person";
const WORDS: &str = "Levels: never, ask, ask-once-per-app, ask-once-per-job, when-idle, always\n\
                     Actions: look, move, click, drag, scroll, type, key, focus";

pub fn run(home: &Home, words: &str) -> Result<Vec<Paragraph>> {
    let path = home.settings();
    let (before, after) = match first_word(words) {
        ("", _) => (Vec::new(), plain(&format!("\n{ADD}\n{REMOVE}\n{CHANGES}\n{WORDS}"))),
        ("add", words) if !words.is_empty() => {
            let rule = read(words)?;
            home.create()?;
            settings::change_desktop_rules(&path, |rules| {
                rules.push(rule);
                Ok(())
            })?;
            (plain("Added the rule."), Vec::new())
        }
        ("remove", number) if let Ok(number) = number.parse::<usize>() => {
            settings::change_desktop_rules(&path, |rules| {
                let place = number.checked_sub(1).filter(|place| *place < rules.len());
                rules.remove(
                    place.with_context(|| format!("There is no rule {number}; /settings desktop lists them."))?,
                );
                Ok(())
            })?;
            (plain("Removed the rule."), Vec::new())
        }
        _ => bail!("Use {ADD}, or {REMOVE}."),
    };
    Ok([before, shown(&Settings::load(&path)?), after].concat())
}

/// A value runs up to the next name, so a title needs no quotes.
fn read(words: &str) -> Result<Rule> {
    const NAMES: [&str; 4] = ["permission", "app", "window", "action"];
    let (mut values, mut place) = (<[Option<String>; 4]>::default(), 0);
    for word in words.split_whitespace() {
        let named = |(name, value)| Some((NAMES.iter().position(|own| *own == name)?, value));
        match word.split_once('=').and_then(named) {
            Some((named, _)) if values[named].is_some() => bail!("A rule has one `{}`.", NAMES[named]),
            Some((named, value)) => (place, values[named]) = (named, Some(value.to_owned())),
            // Only a title can have `=` in it. Elsewhere it is a misspelt name, and the rule would fit nothing.
            None if word.contains('=') && NAMES[place] != "window" => {
                bail!("`{word}` is no part of a rule. Use {ADD}.")
            }
            None => values[place].get_or_insert_default().extend([" ", word]),
        }
    }
    let [permission, app, window, action] =
        values.map(|value| value.map(|value| value.trim().trim_matches(['"', '\'']).to_owned()));
    let permission = permission.with_context(|| format!("The rule needs a level. Use {ADD}."))?;
    let wrong = |word: &str| anyhow!("`{word}` is not known here.\n{WORDS}");
    let action = action.map(|action| settings::word(&action).map_err(|_| wrong(&action))).transpose()?;
    Ok(Rule { app, window, action, permission: settings::word(&permission).map_err(|_| wrong(&permission))? })
}

fn shown(settings: &Settings) -> Vec<Paragraph> {
    let view = settings.desktop_view();
    let agents = settings.desktops().map(|(agent, desktop)| (format!("agents.{agent}.desktop"), word(desktop)));
    let values = [("permission", word(view.permission)), ("idle", view.idle), ("hold", view.hold)];
    let rules = (1..).zip(&view.rules).map(|(number, Rule { app, window, action, permission })| {
        let named = [("app", app.clone()), ("window", window.clone()), ("action", action.map(word))];
        let named = named.into_iter().filter_map(|(name, value)| Some(format!(" {name}={}", value?)));
        (format!("rule {number}"), format!("{}{}", word(permission), String::from_iter(named)))
    });
    table("Desktops", agents.chain(values.map(|(key, value)| (format!("desktop.{key}"), value))).chain(rules))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rule_is_read_as_people_type_it_and_a_slip_is_refused() {
        assert_eq!(
            json!(read(r#"Ask once an app window="My bank?a=1 x=2" action=Type app=firefox"#).unwrap()),
            json!({"app": "firefox", "window": "My bank?a=1 x=2", "action": "type", "permission": "ask-once-per-app"})
        );
        for (words, expected) in [
            ("app=firefox", "needs a level"),
            ("nevr app=a", "`nevr` is not known"),
            ("never app=a title=b", "`title=b` is no part"),
            ("never app=a app=b", "one `app`"),
        ] {
            let error = read(words).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
