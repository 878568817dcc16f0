//! Rules, which act between model calls and without the model.

use std::collections::BTreeMap;
use std::sync::Arc;

use imbl::{OrdMap, Vector};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::*;

/// How often a rule may be set off in a minute. More is a loop, or a condition that flaps.
pub(crate) const MAX_A_MINUTE: usize = 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Rule {
    pub name: String,
    /// The source of a function. The rule is set off each time that it turns true.
    pub when: Option<String>,
    /// The event that sets it off instead. With `when`, only while that holds.
    pub on: Option<String>,
    /// One that only has children needs none.
    pub action: Option<RuleAction>,
    #[serde(default)]
    pub priority: i32,
    /// It is live only while that rule holds.
    pub parent: Option<String>,
    /// It is dropped after its first action.
    #[serde(default)]
    pub once: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RuleAction {
    /// The source of a function, which runs as a program and gets the event's data.
    Run(String),
    Raise(String),
    Stop(UnitId),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Raised {
    pub name: String,
    pub data: Arc<Value>,
    /// The program or rule that raised it, in words. Null if it came through the API.
    pub by: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RuleBook {
    pub rules: OrdMap<String, KeptRule>,
    /// Not yet handled, oldest first.
    pub raised: Vector<Raised>,
    /// For the next request.
    pub changes: Vector<String>,
    /// It changes whenever other conditions are to be looked at, or are known to hold.
    pub revision: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct KeptRule {
    pub rule: Arc<Rule>,
    pub holds: bool,
    /// When it was last set off, oldest first.
    pub latest: Vector<Timestamp>,
    pub rests_until: Option<Timestamp>,
    pub marks: Marks,
}

/// How far a condition has read in each file or unit's output that it follows.
pub type Marks = BTreeMap<String, Mark>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub offset_bytes: u64,
    /// Of the line that ends there. If another one does, the log has been replaced.
    pub last_line: Hash,
}

/// What one look at a condition found.
#[derive(Clone, Debug, PartialEq)]
pub struct Sighting {
    pub holds: Result<bool, String>,
    pub marks: Marks,
    /// It was given lines that it had not seen.
    pub has_new_lines: bool,
}

/// A job's state is written with each commit, so it has only the start of a rule's functions.
const SHOWN_CHARS: usize = 120;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RuleView {
    pub name: String,
    /// What sets it off and what it does, in one line. The event `rule_set` has its whole source.
    pub summary: String,
    /// Whether its condition is true.
    pub holds: bool,
}

impl KeptRule {
    /// A second error in a log is news, although the condition has not been false since the first.
    pub fn is_turned_by(&self, sighting: &Sighting) -> bool {
        sighting.holds != Ok(self.holds) || self.holds && sighting.has_new_lines && self.rule.on.is_none()
    }

    pub(crate) fn takes(&self, event: &str) -> bool {
        self.rule.on.as_deref() == Some(event) && (self.holds || self.rule.when.is_none())
    }

    pub(crate) fn view(&self) -> RuleView {
        let Rule { name, when, on, action, priority, parent, once } = &*self.rule;
        let code = |source: &str| {
            // A function is kept between brackets, with a line end for a comment at its end.
            let bare = source.strip_prefix('(').and_then(|rest| rest.strip_suffix("\n)"));
            text::one_line(bare.unwrap_or(source), SHOWN_CHARS)
        };
        let parts = [
            parent.as_ref().map(|parent| format!("while {parent} holds")),
            on.as_ref().map(|event| format!("on {event}")),
            when.as_ref().map(|source| format!("when {}", code(source))),
            action.as_ref().map(|action| match action {
                RuleAction::Run(source) => format!("run {}", code(source)),
                RuleAction::Raise(event) => format!("raise {event}"),
                RuleAction::Stop(unit) => format!("stop {unit}"),
            }),
            once.then(|| "once".into()),
            (*priority != 0).then(|| format!("priority {priority}")),
            self.rests_until.map(|until| format!("rests until {until:.0}")),
        ];
        let summary = Vec::from_iter(parts.into_iter().flatten()).join(", ");
        RuleView { name: name.clone(), summary, holds: self.holds }
    }
}

impl RuleBook {
    /// A rule's children, theirs, and so on.
    pub(crate) fn below(&self, name: &str) -> Vec<String> {
        let children = self.rules.values().filter(|kept| kept.rule.parent.as_deref() == Some(name));
        children
            .flat_map(|child| std::iter::once(child.rule.name.clone()).chain(self.below(&child.rule.name)))
            .collect()
    }

    /// Those that can be set off now, highest priority first.
    pub fn live(&self) -> Vec<&KeptRule> {
        let is_live = |kept: &&KeptRule| kept.rests_until.is_none() && self.parent_holds(kept);
        let mut live = Vec::from_iter(self.rules.values().filter(is_live));
        live.sort_by_key(|kept| std::cmp::Reverse(kept.rule.priority));
        live
    }

    fn parent_holds(&self, kept: &KeptRule) -> bool {
        kept.rule.parent.as_ref().is_none_or(|parent| self.rules.get(parent).is_some_and(|parent| parent.holds))
    }

    /// A rule that would take this event, and rests. The event waits for it.
    pub(crate) fn resting_for(&self, event: &str) -> Option<&KeptRule> {
        self.rules.values().find(|kept| kept.rests_until.is_some() && kept.takes(event) && self.parent_holds(kept))
    }
}

impl Job {
    /// Rules are held during a pause, and after a turn that was cut short.
    pub(crate) fn rules_act(&self) -> bool {
        self.phase == Phase::Working
            || self.phase == Phase::Idle { cancelled: false } && self.turn.interruption.is_none()
    }

    pub(crate) fn rules_to_watch(&self) -> Option<Work> {
        let has_conditions = || self.rule_book.live().iter().any(|kept| kept.rule.when.is_some());
        (self.rules_act() && has_conditions()).then_some(Work::Watch(self.rule_book.revision))
    }

    pub(crate) fn rules_wake_at(&self) -> Option<Timestamp> {
        self.rule_book.rules.values().filter_map(|kept| kept.rests_until).min().filter(|_| self.rules_act())
    }

    /// What each request says of the facts and the rules.
    pub(crate) fn status_of_rules(&self) -> Vec<String> {
        let RuleBook { rules, changes, .. } = &self.rule_book;
        let name = |kept: &KeptRule| format!("{}{}", kept.rule.name, if kept.holds { " (holds)" } else { "" });
        let lines = [
            (!self.facts.is_empty()).then(|| format!("Facts: {}", data_as_json(&self.facts))),
            (!rules.is_empty()).then(|| format!("Rules: {}", Vec::from_iter(rules.values().map(name)).join(", "))),
            (!changes.is_empty())
                .then(|| format!("Since the last request: {}.", Vec::from_iter(changes.iter().cloned()).join("; "))),
        ];
        lines.into_iter().flatten().collect()
    }
}

impl Event {
    /// A line for a job's log, if the event is about a rule or a fact.
    pub fn news_of_rules(&self) -> Option<String> {
        Some(if let Self::RuleSet { rule } = self {
            format!("Rule {} was set", rule.name)
        } else if let Self::RuleDropped { rule, reason } = self {
            format!("Rule {rule} was dropped: {reason}")
        } else if let Self::RuleFired { rule, held_back } = self {
            format!("Rule {rule} {}", if *held_back { "was held back by a shield" } else { "fired" })
        } else if let Self::RuleRested { rule, until: Some(until) } = self {
            format!("Rule {rule} rests until {until:.0}, since it was set off {MAX_A_MINUTE} times in a minute")
        } else if let Self::EventRaised { raised } = self {
            format!("The event {} was raised by {}", raised.name, raised.by.as_deref().unwrap_or("another system"))
        } else {
            return None;
        })
    }
}
