//! The question about a held call.

use std::time::{Duration, Instant};

use abide_core::ApprovalView;
use abide_server::{ApprovalBody, Choice};

use super::editor::Editor;
use super::link::Order;

/// Keys that were meant for a message must not answer, so the choices wait until the person has been still this long.
const STILLNESS: Duration = Duration::from_millis(700);
/// A digit that more typing follows within this time began a message, such as "2 things first".
const DIGIT_TIME: Duration = Duration::from_millis(600);

pub const CHOICES: [&str; 3] = ["Approve", "Approve, and the same again in this job", "Decline, with a reason"];
pub const SHORT_CHOICES: [&str; 3] = ["Yes", "Always", "No"];

pub struct Approval {
    pub held: ApprovalView,
    /// None at first, so that a stray Enter chooses nothing.
    pub selected: Option<usize>,
    /// It takes the place of the input while a decline is being explained.
    pub reason: Option<Editor>,
    pub is_answered: bool,
    /// When the digit that selected an approval takes effect.
    pub digit_due: Option<Instant>,
    /// None until it has been drawn.
    ready_at: Option<Instant>,
}

impl Approval {
    pub fn new(held: ApprovalView) -> Self {
        Self { held, selected: None, reason: None, is_answered: false, digit_due: None, ready_at: None }
    }

    pub fn ask_again(self) -> Self {
        Self { reason: self.reason, ..Self::new(self.held) }
    }

    pub fn drawn(&mut self, at: Instant) {
        self.ready_at.get_or_insert(at + STILLNESS);
    }

    pub fn is_ready(&self, at: Instant) -> bool {
        !self.is_answered && self.ready_at.is_some_and(|ready_at| at >= ready_at)
    }

    /// The person typed into the input.
    pub fn typed(&mut self, at: Instant) {
        (self.selected, self.digit_due) = (None, None);
        self.ready_at =
            self.ready_at.map(|ready_at| if at < ready_at { ready_at.max(at + STILLNESS) } else { ready_at });
    }

    pub fn select(&mut self, down: bool) {
        let last = CHOICES.len() - 1;
        self.selected = Some(match self.selected {
            None if down => 0,
            None => last,
            Some(at) if down => last.min(at + 1),
            Some(at) => at.saturating_sub(1),
        });
    }

    pub fn press_digit(&mut self, choice: usize, at: Instant) {
        (self.selected, self.digit_due) = (Some(choice), Some(at + DIGIT_TIME));
    }

    pub fn choose(&mut self, choice: usize) -> Option<Order> {
        (self.selected, self.digit_due) = (Some(choice), None);
        if choice == CHOICES.len() - 1 {
            self.reason = Some(Editor::default());
            return None;
        }
        Some(self.answer(ApprovalBody { decision: Choice::Approve, reason: None, always: choice == 1, answer: None }))
    }

    pub fn decline(&mut self) -> Order {
        let reason = self.reason.take().map(|reason| reason.text().trim().to_owned()).filter(|text| !text.is_empty());
        self.answer(ApprovalBody { decision: Choice::Decline, reason, always: false, answer: None })
    }

    fn answer(&mut self, body: ApprovalBody) -> Order {
        self.is_answered = true;
        Order::Decide { approval: self.held.id.clone(), body }
    }
}
