//! Settling a job after the server has started again.

use std::time::Duration;

use super::Draft;
use crate::*;

/// A job that ran this long since its last recovery is not what crashes the server.
const CALM: Duration = Duration::from_secs(600);

impl Draft<'_> {
    pub(super) fn recover(&mut self, restart: Restart) {
        // It may have been answered and paid for already, and the job itself was not interrupted.
        if self.is_reflecting() {
            return self.abandon_request();
        }
        if restart.restored {
            return self.recover_from_backup(restart.findings);
        }
        if !is_under_way(self) || pending(self).is_empty() && self.pause().is_some() {
            return;
        }
        let down_since = restart.down_since.max(self.updated_at);
        let down = text::duration(elapsed(down_since, self.context.now));
        if restart.vendor_gone {
            // What follows depends on how far the program had come, which its last output shows.
            self.emit(Event::VendorMissed { down: Span(elapsed(down_since, self.context.now)) });
            self.take_findings(restart.findings);
            return self
                .gone()
                .filter(|_| self.phase == Phase::Working)
                .into_iter()
                .for_each(|reason| self.hold(reason));
        }
        // The restart interrupted nothing of a program that kept running.
        let kept = self.process().and(self.session.as_ref()).map(|session| format!("{} kept running", session.vendor));
        let before = self.recoveries_before(down_since);
        // A job that was only waiting did not cause the restart.
        let counts =
            !restart.ordered && self.status() == Status::Running && kept.is_none() && !self.only_waits_for_steps();

        // A review or an approval already puts a person in front of the job, so it needs no pause as well.
        let lost = restart.findings.iter().any(|(_, finding)| matches!(finding, Finding::Uncertain { .. }));
        let has_person = lost || self.held().any(|(_, hold)| self.context.now < hold.expires_at);
        let pause = self.phase == Phase::Working;
        let pause = pause.then(|| {
            let distrust = || self.too_late(down_since).or_else(|| self.too_often(before).filter(|_| counts));
            self.gone().or_else(|| distrust().filter(|_| !has_person && kept.is_none()))
        });

        let news: Vec<String> =
            restart.findings.iter().filter_map(|(call, finding)| self.news(*call, finding)).chain(kept).collect();
        let details: String = news.iter().map(|news| format!("; {news}")).collect();
        let summary = match &restart.moved {
            Some(Move { from, to }) => format!("abide moved this job from the node {from} to the node {to}{details}"),
            None if restart.ordered => format!("abide restarted after {down} down{details}"),
            // A crash does not record its time.
            None => format!("abide restarted after at most {down} down{details}"),
        };
        self.emit(Event::Recovered {
            summary: summary.clone(),
            in_a_row: before + u32::from(counts),
            down: Span(elapsed(down_since, self.context.now)),
        });
        if self.session.is_none() {
            self.abandon_request();
        }
        if self.session.is_none() && self.last_reply().is_some() && !matches!(self.phase, Phase::Closing(_)) {
            let advice = match restart.moved {
                Some(_) => {
                    "Any process that your commands left running has not come along, and nor has any file outside your folder"
                }
                None => "If one of your commands caused the restart, it has already run: do not run it again",
            };
            let text = format!(
                "{summary}. Your conversation is whole, and every result in it stands. {advice}. Go on from here."
            );
            // An idle chat has nothing to go on with.
            self.notify(Priority::Next, Source::Abide, text, self.is_between_turns());
        }
        self.take_findings(restart.findings);
        if let Some(reason) = pause.flatten() {
            self.hold(reason);
        }
    }

    fn take_findings(&mut self, findings: Vec<(CallId, Finding)>) {
        for (call, finding) in findings {
            let attempt = self.open.get(&call).map_or(0, |call| call.attempt);
            self.take_finding(call, attempt, finding);
        }
    }

    /// It takes the place of a review, unless a person has been quicker.
    pub(super) fn take_late_finding(&mut self, call: CallId, attempt: u32, finding: Finding) {
        let awaits_it = |(lost, evidence): (&Call, &str)| {
            lost.id == call && lost.attempt == attempt && evidence.contains(Move::WARNING)
        };
        if !self.uncertain().any(awaits_it) {
            return;
        }
        match finding {
            Finding::Finished(outcome) => self.finish_call(call, How::Ran, outcome),
            Finding::Refused(why) => self.finish_call(call, How::Refused, Outcome::failed(why)),
            Finding::NeverRan => self.emit(Event::CallReset { call }),
            Finding::Uncertain { evidence } => {
                // The command's own output is in it, and may hold any words.
                let evidence = format!("Its node is back. {}", evidence.replace(Move::WARNING, "…"));
                self.emit(Event::CallUncertain { call, evidence })
            }
            Finding::Running => {}
        }
    }

    /// The automatic recoveries in a row that led up to a failure at this time.
    pub(super) fn recoveries_before(&self, failure: jiff::Timestamp) -> u32 {
        let calm = self.recoveries.last_at.is_none_or(|at| elapsed(at, failure) >= CALM);
        if calm { 0 } else { self.recoveries.in_a_row }
    }

    /// The job may have gone on after the backup, so nothing that the journal shows as still to do is known to be.
    fn recover_from_backup(&mut self, findings: Vec<(CallId, Finding)>) {
        let restored = "the store was restored from a backup";
        self.emit(Event::Recovered {
            summary: format!("abide restarted, and {restored}"),
            in_a_row: 0,
            down: Span(elapsed(self.updated_at, self.context.now)),
        });
        self.abandon_request();
        for (id, finding) in findings {
            let Some(call) = self.open.get(&id) else { continue };
            let doubt = format!("This call was in flight at the backup, and {restored}. It may have run since.");
            let finding = match finding {
                Finding::NeverRan if !call.read_only => Finding::Uncertain { evidence: doubt },
                Finding::Uncertain { evidence } => Finding::Uncertain { evidence: format!("{doubt}\n{evidence}") },
                finding => finding,
            };
            self.take_finding(id, call.attempt, finding);
        }
        self.skip_unstarted(|_| true, &format!("{restored}. It may have run after that backup, so check first"));
        // A job that is ending starts nothing, unless a message is about to reopen it.
        if self.is_closing_or_ended() && !self.inbox.roused {
            return;
        }
        let text = "This job was restored from a backup. You may have done more after it than this conversation shows, \
                    and your commands were ended. Check what is already done before you change anything.";
        self.notify(Priority::Next, Source::Abide, text.into(), true);
        self.hold(format!(
            "{restored}, so the world may have moved on, and the job may have done more than its log shows"
        ));
    }

    fn news(&self, call: CallId, finding: &Finding) -> Option<String> {
        let call = self.open.get(&call)?;
        let what = match finding {
            Finding::Running => "kept running",
            Finding::Finished(_) => "had finished",
            Finding::NeverRan if call.read_only => "only reads, so it can run again",
            Finding::NeverRan | Finding::Refused(_) => "had not begun",
            Finding::Uncertain { .. } => "was lost",
        };
        Some(format!("{} ({}) {what}", call.id, text::one_line(&call.summary(), 60)))
    }

    pub(super) fn gone(&self) -> Option<String> {
        let missing = &self.context.missing;
        if let Some(access) = &missing.access {
            Some(access.clone())
        } else if missing.dir {
            Some(format!("its folder {} is gone", self.spec.dir.display()))
        } else if missing.agent && !self.agent_withdrawn {
            Some(format!("its agent `{}` is no longer in the settings", self.spec.agent))
        } else if !missing.tools.is_empty() {
            Some(format!("its agent no longer has a tool that it was using: {}", missing.tools.join(", ")))
        } else {
            None
        }
    }

    fn too_late(&self, down_since: jiff::Timestamp) -> Option<String> {
        // Time that the job would have spent waiting anyway does not make it stale.
        let due = match self.only_waits_for_steps() {
            true => Some(self.held().map(|(_, hold)| hold.expires_at).chain(self.steps_due_at()).min()?),
            false => self.retry_at(),
        };
        self.too_old(elapsed(down_since.max(due.unwrap_or(down_since)), self.context.now))
    }

    fn only_waits_for_steps(&self) -> bool {
        self.is_run() && pending(self).is_empty()
    }

    pub(super) fn too_old(&self, late: Duration) -> Option<String> {
        let max_age = self.context.policy.max_recovery_age;
        (late > max_age).then(|| {
            let (late, max_age) = (text::duration(late), text::duration(max_age));
            format!(
                "abide was down for {late}, longer than recovery.max_age ({max_age}), so the world may have moved on"
            )
        })
    }

    fn too_often(&self, recoveries: u32) -> Option<String> {
        (recoveries >= self.context.policy.max_recoveries_in_a_row).then(|| {
            let times = text::count(recoveries as usize, "time");
            format!("abide restarted again after recovering this job {times} in a row (recovery.max_in_a_row)")
        })
    }
}
