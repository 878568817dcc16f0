//! What Enter does with the input: a message, or one of the chat's own commands.

use std::path::Path;

use abide_core::story::Mark;
use ratatui::style::Stylize;

use super::keys::Wish;
use super::link::Order;
use super::state::State;
use super::wrap::Paragraph;
use super::{items, settings};

const COMMANDS: [(&str, &str); 8] = [
    ("/continue", "Go on after a pause, a wait or a limit"),
    ("/cancel", "Abandon this turn and its units"),
    ("/end", "End the chat"),
    ("/settings", "Show the settings, or change one"),
    ("/help", "Show the commands and the keys"),
    ("/take-over", "Pause the agent, and use its desktop yourself"),
    ("/hand-back", "Give the desktop back, and let the agent go on"),
    ("/quit", "Leave, and let the job go on"),
];

const KEYS: [(&str, &str); 9] = [
    ("Enter", "Send. While the agent works, that steers it"),
    ("Ctrl-J", "Add a line. So do Alt-Enter, and \\ before Enter"),
    ("Esc, Ctrl-C", "Pause at once"),
    ("Ctrl-D", "Leave, and let the job go on"),
    ("PgUp, PgDn", "Scroll. So do ↑, ↓, Home and End"),
    ("Ctrl-P, -N", "Bring back what you sent"),
    ("Ctrl-O", "Show steps in full, or short again"),
    ("Ctrl-W, -U, -K", "Cut a word, to the start, to the end. Ctrl-Y puts it back"),
    ("Ctrl-Z", "Go to the shell until `fg`"),
];

/// The commands that the input may become.
pub fn beginning_with(typed: &str) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
    let fits = |(name, _): &(&str, &str)| !typed.is_empty() && name.starts_with(typed);
    Vec::from_iter(COMMANDS.into_iter().filter(fits)).into_iter()
}

impl State {
    pub fn enter(&mut self) -> Option<Wish> {
        let typed = self.editor.text().trim_end().to_owned();
        if typed.is_empty() {
            return None;
        }
        let (word, rest) = match typed.as_str() {
            "/take over" | "/takeover" => ("/take-over", ""),
            "/hand back" | "/handback" => ("/hand-back", ""),
            _ => typed.split_once(char::is_whitespace).unwrap_or((&typed, "")),
        };
        let is_known = COMMANDS.iter().any(|(name, _)| *name == word);
        let mut wish = None;
        let outcome = match word {
            _ if !is_known && !self.is_command(word) => {
                let text = typed.strip_prefix(' ').filter(|text| text.starts_with('/')).unwrap_or(&typed);
                self.order(Order::Say(text.to_owned()))
            }
            "/settings" => settings::run(self, rest.trim()).map(|note| self.transcript.tell(note)),
            _ if is_known && !rest.is_empty() => Err(format!("{word} takes nothing after it. {AS_MESSAGE}")),
            "/continue" => self.order(Order::Resume),
            "/cancel" => self.order(Order::Cancel),
            "/end" => self.order(Order::End),
            "/take-over" => self.order(Order::TakeOver),
            "/hand-back" => self.order(Order::HandBack),
            "/help" => {
                self.transcript.tell(help());
                Ok(())
            }
            "/quit" => {
                wish = Some(Wish::Leave);
                Ok(())
            }
            _ => Err(format!("There is no command {word}; /help lists them. {AS_MESSAGE}")),
        };
        match outcome {
            Ok(()) => self.history.add(&self.editor.take()),
            Err(why) => self.transcript.tell(items::failure(&why)),
        }
        wish
    }

    /// Whether the word is meant for the chat, and is neither a path nor the vendor's.
    fn is_command(&self, word: &str) -> bool {
        let is_vendor = self.job.as_ref().is_some_and(|job| job.head.vendor.is_some());
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphabetic() || "-?".contains(c));
        let is_other = word.len() > 1 && Path::new(word).exists() || is_vendor && word == "/compact";
        word.strip_prefix('/').is_some_and(is_name) && !is_other
    }

    fn order(&mut self, order: Order) -> Result<(), String> {
        if self.job.is_none() && self.link.unanswered.is_empty() && order.words().is_none() {
            return Err("There is no job yet. Your first message starts one, and Ctrl-D leaves.".into());
        }
        self.link.give(order);
        self.transcript.show_end();
        Ok(())
    }
}

const AS_MESSAGE: &str = "To send this as a message, put a space before it.";

fn help() -> Vec<Paragraph> {
    let marks = Mark::ALL.into_iter().flat_map(|mark| [items::glyph(mark), format!(" {}  ", mark.name()).into()]);
    let marks = Paragraph::new(["Timeline  ".bold()].into_iter().chain(marks)).under("  ");
    [items::table(COMMANDS), items::table(KEYS), vec![marks]].join(&Paragraph::default())
}
