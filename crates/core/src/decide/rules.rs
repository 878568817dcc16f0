//! Setting rules off, by their conditions and by events.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::Draft;
use crate::*;

/// Each condition is looked at twice a second.
const MAX_RULES: usize = 50;
const MAX_SOURCE_BYTES: usize = 32 << 10;
const MAX_NAME_CHARS: usize = 80;
/// An event's data goes into a request if no rule handles it.
const MAX_DATA_BYTES: usize = 16 << 10;
/// They pile up during a pause, and then each may be a notice.
const MAX_UNHANDLED: usize = 200;
/// Those that wait for a rule that rests must leave room for others.
const MAX_HELD: usize = MAX_UNHANDLED / 2;
const MINUTE: Duration = Duration::from_secs(60);

fn check_name(name: &str, of: &str) -> Result<(), String> {
    let fits = !name.is_empty() && text::one_line(name, MAX_NAME_CHARS) == name;
    fits.then_some(()).ok_or_else(|| format!("{of} needs a name of 1 to {MAX_NAME_CHARS} characters, on one line"))
}

impl Draft<'_> {
    /// It sets all of them or none.
    pub(super) fn set_rules(&mut self, rules: Vec<Rule>) -> Result<(), String> {
        let book = &self.rule_book;
        let replaced = BTreeSet::from_iter(
            rules.iter().flat_map(|rule| book.below(&rule.name).into_iter().chain([rule.name.clone()])),
        );
        if book.rules.keys().filter(|name| !replaced.contains(*name)).count() + rules.len() > MAX_RULES {
            return Err(format!("A job may have {MAX_RULES} rules. Drop some first."));
        }
        for (at, rule) in rules.iter().enumerate() {
            self.check_rule(rule, &rules[..at]).map_err(|problem| format!("No rule was set: {problem}."))?;
        }
        rules.into_iter().for_each(|rule| self.emit(Event::RuleSet { rule: Arc::new(rule) }));
        Ok(())
    }

    fn check_rule(&self, rule: &Rule, before: &[Rule]) -> Result<(), String> {
        let Rule { name, when, on, action, parent, .. } = rule;
        check_name(name, "a rule")?;
        let run = if let Some(RuleAction::Run(source)) = action { Some(source) } else { None };
        match action {
            _ if before.iter().any(|other| other.name == *name) => Err(format!("two rules are named `{name}`")),
            _ if when.is_none() && on.is_none() => Err(format!("`{name}` needs `when` or `on`")),
            _ if when.iter().chain(run).any(|source| source.len() > MAX_SOURCE_BYTES) => {
                Err(format!("a function of `{name}` is over {} KiB", MAX_SOURCE_BYTES >> 10))
            }
            _ if parent
                .as_ref()
                .is_some_and(|parent| !before.iter().any(|other| other.name == *parent && other.when.is_some())) =>
            {
                Err(format!("`{name}` can be the child only of a rule with `when`"))
            }
            Some(RuleAction::Stop(unit)) if !self.units.contains_key(unit) => Err(format!("there is no unit {unit}")),
            Some(RuleAction::Raise(event)) => check_name(event, "an event"),
            Some(RuleAction::Run(_) | RuleAction::Stop(_)) | None => Ok(()),
        }
    }

    pub(super) fn raise(&mut self, name: String, data: Value, by: Option<String>) -> Result<(), Refusal> {
        check_name(&name, "an event").map_err(Refusal::Invalid)?;
        if data.to_string().len() > MAX_DATA_BYTES {
            return Err(Refusal::Invalid(format!("an event's data may have {} KiB", MAX_DATA_BYTES >> 10)));
        }
        if self.is_closing_or_ended() {
            return Err(self.wrong_state("given an event"));
        }
        let book = &self.rule_book;
        if let Some(KeptRule { rule, .. }) = book.resting_for(&name)
            && book.raised.iter().filter(|raised| book.resting_for(&raised.name).is_some()).count() >= MAX_HELD
        {
            return Err(Refusal::Braked(format!(
                "rule {} takes {MAX_A_MINUTE} events a minute, and {MAX_HELD} are waiting; try again later",
                rule.name
            )));
        }
        if self.rule_book.raised.len() + self.inbox.notices.iter().filter(|notice| !notice.quiet).count()
            >= MAX_UNHANDLED
        {
            return Err(Refusal::Braked(format!(
                "job {} has {MAX_UNHANDLED} events and notices waiting; try again later",
                self.id
            )));
        }
        self.emit(Event::EventRaised { raised: Raised { name, data: Arc::new(data), by } });
        Ok(())
    }

    pub(super) fn take_conditions(&mut self, revision: u64, mut found: Vec<(String, Sighting)>) {
        if self.rules_to_watch() != Some(Work::Watch(revision)) {
            return;
        }
        // A parent that no longer holds must not let a child fire first.
        found.sort_by_key(|(_, sighting)| sighting.holds == Ok(true));
        for (name, sighting) in found {
            let Some(kept) = self.live_rule(&name) else { continue };
            let (is_turned, Sighting { holds, marks, .. }) = (kept.is_turned_by(&sighting), sighting);
            // In the commit of the firing, so that no line sets the rule off twice.
            if holds.is_ok() && marks != kept.marks {
                self.emit(Event::RuleRead { rule: name.clone(), marks });
            }
            match holds {
                Err(why) => {
                    let reason = format!("its condition failed: {}", text::one_line(&why, 500));
                    self.notify(
                        Priority::Now,
                        Source::Abide,
                        format!("Rule {name} was dropped, because {reason}"),
                        false,
                    );
                    self.emit(Event::RuleDropped { rule: name, reason });
                }
                Ok(holds) if is_turned => {
                    self.emit(Event::RuleTurned { rule: name.clone(), holds });
                    if holds && kept.rule.on.is_none() {
                        self.fire(&kept.rule, &Value::Null);
                    }
                    self.rest_if_hasty(&name);
                }
                Ok(_) => {}
            }
        }
    }

    fn live_rule(&self, name: &str) -> Option<KeptRule> {
        self.rule_book.live().into_iter().find(|kept| kept.rule.name == name).cloned()
    }

    pub(super) fn go_on_with_rules(&mut self) {
        if !self.rules_act() {
            return;
        }
        for (rule, kept) in self.rule_book.rules.clone() {
            if kept.rests_until.is_some_and(|until| until <= self.context.now) {
                self.emit(Event::RuleRested { rule, until: None });
            }
        }
        while let Some((behind, Raised { name, data, by })) = self.next_event() {
            self.emit(Event::EventTaken { behind });
            let live = self.rule_book.live().into_iter();
            let handlers = Vec::from_iter(live.filter(|kept| kept.takes(&name)).map(|kept| kept.rule.clone()));
            for rule in &handlers {
                // One before it may have been its parent, and be dropped.
                if self.live_rule(&rule.name).is_some() {
                    self.fire(rule, &data);
                    self.rest_if_hasty(&rule.name);
                }
            }
            if handlers.is_empty() {
                let data = if data.is_null() { String::new() } else { format!(" Its data: {data}") };
                let (source, by) =
                    by.map_or((Source::Outside, String::new()), |by| (Source::Abide, format!(" by {by}")));
                self.notify(
                    Priority::Now,
                    source,
                    format!("The event {name} was raised{by}, and no rule handled it.{data}"),
                    false,
                );
            }
        }
    }

    /// The oldest that does not wait for a rule, and how many do before it.
    fn next_event(&self) -> Option<(u32, Raised)> {
        let book = &self.rule_book;
        (0..).zip(book.raised.iter().cloned()).find(|(_, raised)| book.resting_for(&raised.name).is_none())
    }

    fn fire(&mut self, rule: &Rule, data: &Value) {
        let (Some(action), name) = (&rule.action, &rule.name) else { return };
        let shield =
            self.programs.iter().find(|(_, program)| program.shield.is_some_and(|shield| shield > rule.priority));
        let shield = shield.map(|(program, _)| self.name_of(*program));
        self.emit(Event::RuleFired { rule: name.clone(), held_back: shield.is_some() });
        if let Some(program) = shield {
            let data = if data.is_null() { String::new() } else { format!(" The event's data: {data}") };
            let text =
                format!("Rule {name} was set off and did not act, because {program} was shielding a step.{data}");
            return self.notify(Priority::Later, Source::Abide, text, false);
        }
        if let Err(why) = self.act(name, action, data) {
            self.notify(Priority::Now, Source::Abide, format!("Rule {name} could not act. {why}"), false);
        }
        if rule.once {
            self.emit(Event::RuleDropped { rule: name.clone(), reason: "it was to fire once".into() });
        }
    }

    fn act(&mut self, name: &str, action: &RuleAction, data: &Value) -> Result<(), String> {
        if self.turn.steps > self.spec.limits.steps.get() {
            return Err("The turn has used its steps (limits.steps).".into());
        }
        match action {
            RuleAction::Run(source) => {
                self.check_room_for_unit()?;
                // As a string that is parsed, the data cannot become code.
                let code = format!("// Rule {name}\nreturn await ({source})(JSON.parse({}));", json!(data.to_string()));
                let (call, arguments) = (self.next_call_id(), Arc::new(json!({"code": code, "background": true})));
                self.emit(Event::CallAdded { call, role: Role::Rule, tool: PROGRAM.into(), arguments });
                self.begin_unit(call, |unit| format!("Rule {name} runs as unit {unit}."));
            }
            RuleAction::Raise(event) => self
                .raise(event.clone(), data.clone(), Some(format!("rule {name}")))
                .map_err(|refusal| refusal.to_string())?,
            RuleAction::Stop(unit) => {
                if let Some(call) = self.open.get(&self.units[unit]).filter(|call| !call.cancelled).map(|call| call.id)
                {
                    self.emit(Event::CallCancelled { call });
                    // A cancelled unit's end is quiet, and the model may be waiting for just that unit.
                    self.notify(Priority::Next, Source::Abide, format!("Rule {name} stopped unit {unit}."), false);
                }
            }
        }
        Ok(())
    }

    fn rest_if_hasty(&mut self, name: &str) {
        let latest = self.rule_book.rules.get(name).filter(|kept| kept.rests_until.is_none()).map(|kept| &kept.latest);
        let until = latest
            .filter(|latest| latest.len() >= MAX_A_MINUTE)
            .and_then(|latest| latest.front()?.checked_add(MINUTE).ok());
        if until.is_some_and(|until| until > self.context.now) {
            self.emit(Event::RuleRested { rule: name.to_owned(), until });
        }
    }
}
