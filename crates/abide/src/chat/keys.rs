//! What each key does.

use std::time::Instant;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};

use super::commands;
use super::editor::{Editor, MAX_BYTES};
use super::link::Order;
use super::state::State;

const CONFIRM_LEAVING: &str = "Ctrl-C again leaves the chat";

/// What only the terminal's owner can do.
pub enum Wish {
    Leave,
    Suspend,
    Redraw,
}

impl State {
    pub fn take_input(&mut self, event: Event, at: Instant) -> Option<Wish> {
        match event {
            Event::Key(key) => return self.press(key, at),
            Event::Paste(text) => {
                let editor = self.typing(at);
                if editor.text().len() + text.len() > MAX_BYTES {
                    self.hint = Some("Not pasted: over 1 MiB. Put it in a file, and name that");
                } else {
                    editor.insert(&text.replace("\r\n", "\n").replace('\r', "\n"));
                }
            }
            Event::Resize(..) => {
                // The start of a held call must not slip out of sight unnoticed.
                if self.approval.is_some() && !self.transcript.has_more_below() {
                    self.transcript.show_approval();
                }
                return Some(Wish::Redraw);
            }
            Event::FocusGained | Event::FocusLost | Event::Mouse(_) => {}
        }
        None
    }

    /// The input that a key is about to go into.
    fn typing(&mut self, at: Instant) -> &mut Editor {
        let Some(approval) = &mut self.approval else { return &mut self.editor };
        if approval.reason.is_none() {
            approval.typed(at);
        }
        approval.reason.as_mut().unwrap_or(&mut self.editor)
    }

    fn press(&mut self, key: KeyEvent, at: Instant) -> Option<Wish> {
        use KeyCode::*;
        let hint = self.hint.take();
        if self.answer_approval(key, at) {
            return None;
        }
        let is_explaining = self.approval.as_ref().is_some_and(|approval| approval.reason.is_some());
        let is_empty = self.editor.text().is_empty() && !is_explaining;
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (Esc, _) | (Char('c'), true) if self.can_pause() => self.link.give(Order::Pause),
            (Esc, _) => self.transcript.show_end(),
            (Char('c'), true) if hint == Some(CONFIRM_LEAVING) => return Some(Wish::Leave),
            (Char('c'), true) if is_empty || is_explaining => self.hint = Some(CONFIRM_LEAVING),
            (Char('c'), true) => {
                self.history.add(&self.editor.take());
                self.hint = Some("Cleared. Ctrl-P brings it back");
            }
            (Char('d'), true) if is_empty => return Some(Wish::Leave),
            (Char('z'), true) => return Some(Wish::Suspend),
            (Char('l'), true) => return Some(Wish::Redraw),
            (Char('o'), true) => self.transcript.toggle_in_full(),
            (Char(c @ ('p' | 'n')), true) if !is_explaining => self.history.recall(&mut self.editor, c == 'p'),
            (PageUp, _) => self.transcript.scroll(-self.transcript.page()),
            (PageDown, _) => self.transcript.scroll(self.transcript.page()),
            (Home, control) if control || is_empty => self.transcript.show_start(),
            (End, control) if control || is_empty => self.transcript.show_end(),
            (Up | Down, _) => {
                // A terminal sends these for its mouse wheel too.
                if !self.typing(at).climb(key.code == Down) {
                    self.transcript.scroll(if key.code == Down { 1 } else { -1 });
                }
            }
            (Tab, _) if let Some((name, _)) = commands::beginning_with(self.editor.text()).next() => {
                self.editor.take();
                self.editor.insert(name);
            }
            (Enter, _) if key.modifiers.is_empty() => {
                if !self.typing(at).continue_line() {
                    return self.enter();
                }
            }
            _ => self.typing(at).press(key),
        }
        None
    }

    /// The job's state may not show an order yet that is on its way.
    fn can_pause(&self) -> bool {
        match self.link.unanswered.back().map(|(order, _)| &**order) {
            Some(Order::Say(_) | Order::Resume | Order::HandBack | Order::Decide { .. }) => true,
            Some(Order::Pause | Order::Cancel | Order::End | Order::TakeOver) => false,
            None => self.is_working(),
        }
    }

    pub fn digit_due(&self) -> Option<Instant> {
        self.approval.as_ref()?.digit_due
    }

    /// Nothing was typed after the digit.
    pub fn confirm_digit(&mut self) {
        if let Some(order) = self.approval.as_mut().and_then(|approval| approval.choose(approval.selected?)) {
            self.link.give(order);
            self.transcript.show_end();
        }
    }

    /// Returns whether the key was for the approval.
    fn answer_approval(&mut self, key: KeyEvent, at: Instant) -> bool {
        use KeyCode::*;
        let Some(approval) = self.approval.as_mut() else { return false };
        if let (Some(_), Some(choice)) = (approval.digit_due.filter(|_| key.code != Enter), approval.selected) {
            approval.typed(at);
            self.editor.insert(&(choice + 1).to_string());
            return false;
        }
        let has_focus = self.editor.text().is_empty() || approval.selected.is_some();
        // The wheel sends arrows too, and must scroll a tall call before it can choose.
        let is_reading = self.transcript.has_more_below() && approval.selected.is_none();
        let (is_ready, mut order) = (approval.is_ready(at), None);
        match (key.code, &mut approval.reason) {
            _ if !key.modifiers.is_empty() => return false,
            (Enter, Some(reason)) => order = (!reason.continue_line()).then(|| approval.decline()),
            (Esc, Some(reason)) => {
                self.history.add(reason.text());
                approval.reason = None;
            }
            (_, Some(_)) => return false,
            _ if !is_ready => return false,
            (Tab, _) if commands::beginning_with(self.editor.text()).next().is_none() => {
                approval.selected = if approval.selected.is_some() { None } else { Some(0) }
            }
            (Up | Down, _) if has_focus && !is_reading => approval.select(key.code == Down),
            (Char(digit @ '1'..='2'), _) if has_focus => approval.press_digit(digit as usize - '1' as usize, at),
            (Char('3'), _) if has_focus => order = approval.choose(2),
            (Enter, _) if let Some(selected) = approval.selected => order = approval.choose(selected),
            _ => return false,
        }
        if let Some(order) = order {
            self.link.give(order);
            self.transcript.show_end();
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::chat::approval::Approval;
    use crate::client::Client;
    use crate::home::Home;

    /// It never yields, so the order is not sent.
    #[tokio::test]
    async fn a_digit_answers_only_once_the_call_is_drawn_and_the_typing_has_stopped() {
        let scratch = tempfile::tempdir().unwrap();
        let home = Home { config: scratch.path().into(), data: scratch.path().into() };
        let mut state = State::new(&Client::with(home, None).unwrap(), Default::default());
        let held = serde_json::json!({
            "id": "j-a1", "call": "c1", "tool": "shell", "arguments": {}, "reason": "", "expires_at": "2030-01-01T00:00:00Z"
        });
        state.approval = Some(Approval::new(serde_json::from_value(held).unwrap()));
        let start = Instant::now();
        let at = |ms| start + Duration::from_millis(ms);
        let answers = |state: &mut State, ms| {
            for key in [KeyCode::Char('1'), KeyCode::Backspace, KeyCode::Down, KeyCode::Enter] {
                state.take_input(Event::Key(key.into()), at(ms));
            }
            state.link.unanswered.len()
        };
        assert_eq!(answers(&mut state, 5000), 0);
        state.approval.as_mut().unwrap().drawn(at(6000));
        "2 things".chars().for_each(|c| _ = state.take_input(Event::Key(KeyCode::Char(c).into()), at(20_000)));
        assert_eq!(
            (state.editor.take().as_str(), state.digit_due(), state.link.unanswered.len()),
            ("2 things", None, 0)
        );
        assert_eq!([5900, 6600, 7200, 7800, 8500, 9900].map(|ms| answers(&mut state, ms)), [0, 0, 0, 0, 1, 1]);
    }
}
