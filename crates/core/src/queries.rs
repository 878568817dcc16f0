//! Questions about a job's state, which decisions, views and the driver share.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use crate::*;

impl Job {
    /// More read-only calls at once would only fight over the disk.
    const MAX_OVERLAP: usize = 8;

    /// The calls that a tool is carrying out.
    pub fn started(&self) -> impl Iterator<Item = &Call> {
        self.open.values().filter(|call| call.intent().is_some_and(|intent| !intent.is_internal()))
    }

    pub fn uncertain(&self) -> impl Iterator<Item = (&Call, &str)> {
        self.open.values().filter_map(|call| match &call.state {
            CallState::Uncertain { evidence } => Some((call, evidence.as_str())),
            CallState::Waiting | CallState::Held(_) | CallState::Started { .. } => None,
        })
    }

    pub fn held(&self) -> impl Iterator<Item = (&Call, &Hold)> {
        self.open.values().filter_map(|call| match &call.state {
            CallState::Held(hold) => Some((call, hold)),
            CallState::Waiting | CallState::Started { .. } | CallState::Uncertain { .. } => None,
        })
    }

    pub fn live_units(&self) -> impl Iterator<Item = (UnitId, &Call)> {
        self.open.values().filter_map(|call| Some((call.unit?, call)))
    }

    /// The calls that the model is waiting for, in order.
    pub fn awaited(&self) -> impl Iterator<Item = &Call> {
        self.open.values().filter(|call| call.unit.is_none() && !call.role.is_vendors() && !call.role.is_scripted())
    }

    pub fn needs_review(&self) -> bool {
        self.uncertain().next().is_some()
    }

    /// Whether nothing but time keeps the next request from being made.
    pub fn may_ask(&self) -> bool {
        self.request.is_none() && self.awaited().next().is_none() && !self.needs_review() && !self.awaits_children
    }

    /// A call whose turn it is. A reply's calls run in order, but read-only neighbours overlap, and none waits for
    /// a command that was sent to the background.
    pub fn next_call(&self) -> Option<&Call> {
        let may_start = self.phase == Phase::Working && (self.has_slot() || self.awaits_children)
            || matches!(self.phase, Phase::Idle { .. });
        // A program goes on while the model waits for a person or a provider.
        let scripts_may = may_start || self.phase == Phase::Working && !self.wants_slot();
        if self.needs_review() || !scripts_may {
            return None;
        }
        let due = || may_start.then(|| self.next_own_call()).flatten().into_iter().chain(self.next_calls_of_scripts());
        // A step can wait for hours for a person to leave their display, and must not hold up the rules meanwhile.
        due().find(|call| !self.desk.deferred.contains_key(&call.id)).or_else(|| due().next())
    }

    fn next_own_call(&self) -> Option<&Call> {
        // A vendor program orders its own calls, and so do a run's steps.
        if self.session.is_some() || self.is_run() {
            return self.open.values().find(|call| call.state == CallState::Waiting);
        }
        let (mut reply, mut reading, mut blocked) = (None, 0, false);
        for call in self.open.values().filter(|call| !call.role.is_scripted()) {
            if reply.replace(call.reply) != Some(call.reply) {
                (reading, blocked) = (0, false);
            }
            match call.state {
                CallState::Waiting
                    if !blocked && (reading == 0 || call.may_overlap() && reading < Self::MAX_OVERLAP) =>
                {
                    return Some(call);
                }
                CallState::Started { .. } if call.is_background() => {}
                CallState::Started { .. } if call.may_overlap() => reading += 1,
                _ => blocked = true,
            }
        }
        None
    }

    /// When the command that the model is waiting for becomes a unit.
    pub fn unit_due(&self) -> Option<(Timestamp, &Call)> {
        /// Most commands are over by then, and the model is better off with their result than with a handle.
        const GRACE_FOR_MESSAGE: jiff::SignedDuration = jiff::SignedDuration::from_secs(1);
        let call = self.awaited().next().filter(|call| !call.cancelled && self.phase == Phase::Working)?;
        let CallState::Started { at, unit_at: Some(due), .. } = call.state else { return None };
        let for_message = at.checked_add(GRACE_FOR_MESSAGE).ok().filter(|_| self.inbox.has_message());
        Some((for_message.map_or(due, |sooner| sooner.min(due)), call))
    }

    pub fn current_model(&self) -> &Model {
        self.models.iter().find(|model| model.name == self.model).unwrap_or(&self.models[0])
    }

    pub fn lacks_price(&self) -> bool {
        self.spec.worker.unpriced(&self.models).is_some()
    }

    /// Whether its model or its vendor program has been given the task.
    pub fn has_started(&self) -> bool {
        self.session.as_ref().map_or(self.last_ids.request > 0, |session| session.has_task)
    }

    pub fn is_reflecting(&self) -> bool {
        self.request.is_some_and(|request| request.purpose == Purpose::Reflection)
    }

    pub fn is_open_chat(&self) -> bool {
        self.spec.kind == Kind::Chat && !self.turn.ending
    }

    pub fn waits_for_person(&self) -> bool {
        self.needs_review() || self.held().any(|(call, _)| self.is_waited_for(call))
    }

    /// Whether the model can do nothing until the call has run.
    pub(crate) fn is_waited_for(&self, call: &Call) -> bool {
        let only_waits = || self.awaited().any(|call| call.tool == builtin::WAIT || call.is_program());
        call.unit.is_none() && (!call.role.is_scripted() || only_waits())
    }

    pub fn waits_for_provider(&self) -> bool {
        self.retry.as_ref().is_some_and(|retry| retry.long && retry.at.is_some())
    }

    /// A chat, a run and a reply in a room need none.
    pub fn has_slot(&self) -> bool {
        self.slot || self.spec.kind == Kind::Chat || self.is_run() || self.spec.lineage.duty != Duty::Work
    }

    fn could_work(&self) -> bool {
        self.phase == Phase::Working && !self.waits_for_person() && !self.waits_for_provider() && !self.awaits_children
    }

    pub fn wants_slot(&self) -> bool {
        !self.has_slot() && self.could_work()
    }

    /// Whether time now counts toward `limits.time`.
    pub fn clock_runs(&self) -> bool {
        self.has_slot() && self.could_work() && !self.is_run() && self.deferral().is_none()
    }

    pub fn time_ends_at(&self) -> Option<Timestamp> {
        let left = self.spec.limits.time.0.saturating_sub(self.turn.time);
        self.clock_runs().then(|| self.updated_at.checked_add(left).ok()).flatten()
    }

    /// When a failed request is due again.
    pub fn retry_at(&self) -> Option<Timestamp> {
        self.retry.as_ref()?.at
    }

    /// The pause that it is in, or on its way to.
    pub fn pause(&self) -> Option<&Pause> {
        match &self.phase {
            Phase::Paused(pause) | Phase::Pausing(Pausing { pause, .. }) => Some(pause),
            Phase::Working | Phase::Idle { .. } | Phase::Closing(_) | Phase::Ended(_) => None,
        }
    }

    pub fn closing(&self) -> Option<&Closing> {
        if let Phase::Closing(closing) = &self.phase { Some(closing) } else { None }
    }

    pub fn is_closing_or_ended(&self) -> bool {
        matches!(self.phase, Phase::Closing(_) | Phase::Ended(_))
    }

    /// It is idle, or will be again once it is resumed.
    pub(crate) fn is_between_turns(&self) -> bool {
        matches!(self.phase, Phase::Idle { .. }) || self.pause().is_some_and(|pause| pause.idle.is_some())
    }

    pub(crate) fn next_call_id(&self) -> CallId {
        CallId(self.last_ids.call + 1)
    }

    pub fn last_reply(&self) -> Option<&Reply> {
        self.conversation.iter().rev().find_map(|entry| match &**entry {
            Entry::Reply { reply, .. } => Some(&**reply),
            Entry::User(_) | Entry::Results(_) => None,
        })
    }

    /// The tools that the model has called, and still has.
    pub fn tools_used(&self) -> Vec<&str> {
        let used = |name: &str| {
            self.open.values().any(|call| call.tool == name) || self.finished.values().any(|call| call.tool == name)
        };
        self.profile.tools.iter().map(|tool| tool.name.as_str()).filter(|name| used(name)).collect()
    }

    /// The call behind the `unit` argument of a call, or what to tell the model.
    pub fn unit_named(&self, arguments: &Value) -> Result<(UnitId, CallId), String> {
        let name = &arguments["unit"];
        let unit = name.as_str().and_then(|name| name.parse().ok());
        unit.and_then(|unit| Some((unit, *self.units.get(&unit)?))).ok_or_else(|| {
            let live: Vec<String> = self.live_units().map(|(unit, _)| unit.to_string()).collect();
            let live = if live.is_empty() { "none".into() } else { live.join(", ") };
            format!("`unit` must name a unit, such as u1, and {name} does not. Live units: {live}.")
        })
    }
}

/// Zero if the clock was set back in between.
pub(crate) fn elapsed(from: Timestamp, to: Timestamp) -> Duration {
    to.duration_since(from).try_into().unwrap_or_default()
}
