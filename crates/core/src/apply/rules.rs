//! Rules, from being set to being dropped.

use std::sync::Arc;

use jiff::Timestamp;

use super::Applied;
use crate::*;

/// A request must not grow with all that rules did during a long wait.
const MAX_CHANGES: usize = 30;

impl RuleBook {
    /// Every change to a rule may change what is watched.
    pub(super) fn change(&mut self, name: &str) -> Applied<&mut KeptRule> {
        self.revision += 1;
        self.rules.get_mut(name).ok_or("names a rule that is not set")
    }

    pub(super) fn note(&mut self, event: &Event) {
        if let Some(news) = event.news_of_rules() {
            self.changes.push_back(news);
            self.changes = self.changes.skip(self.changes.len().saturating_sub(MAX_CHANGES));
        }
    }

    /// It takes the place of any rule of that name, and of that one's children.
    pub(super) fn set(&mut self, rule: &Arc<Rule>) -> Applied {
        // Setting a rule again does not get round its rate.
        let (latest, rests_until) =
            self.rules.get(&rule.name).map(|old| (old.latest.clone(), old.rests_until)).unwrap_or_default();
        self.remove(&rule.name);
        if rule.parent.as_ref().is_some_and(|parent| !self.rules.contains_key(parent)) {
            return Err("names a parent that is not set");
        }
        let kept = KeptRule { rule: rule.clone(), holds: false, latest, rests_until, marks: Marks::new() };
        self.rules.insert(rule.name.clone(), kept);
        Ok(())
    }

    pub(super) fn take_event(&mut self, place: usize) -> Applied {
        self.raised.get(place).ok_or("takes an event that was not raised")?;
        self.raised.remove(place);
        Ok(())
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.revision += 1;
        for gone in self.below(name).iter().map(String::as_str).chain([name]) {
            self.rules.remove(gone);
        }
    }

    pub(super) fn turn(&mut self, name: &str, holds: bool, at: Timestamp) -> Applied {
        self.change(name)?.holds = holds;
        if holds {
            return self.count(name, at);
        }
        self.below(name).iter().try_for_each(|below| self.change(below).map(|kept| kept.holds = false))
    }

    pub(super) fn count(&mut self, name: &str, at: Timestamp) -> Applied {
        let latest = &mut self.change(name)?.latest;
        latest.push_back(at);
        *latest = latest.skip(latest.len().saturating_sub(MAX_A_MINUTE));
        Ok(())
    }
}

impl Job {
    pub(super) fn fire_rule(&mut self, name: &str, held_back: bool, at: Timestamp) -> Applied {
        // A condition was counted when it turned.
        if self.rule_book.change(name)?.rule.on.is_some() {
            self.rule_book.count(name, at)?;
        }
        self.steps += u32::from(!held_back);
        self.turn.steps += u32::from(!held_back);
        Ok(())
    }
}
