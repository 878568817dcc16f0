//! Starting children, waiting for them, and handing a request over.

use super::Draft;
use crate::*;

/// All of a run's reports go into one request.
const MAX_REPORT_CHARS: usize = 30_000;

impl Draft<'_> {
    /// Returns what the model is told.
    pub(super) fn start_children(&mut self, mut split: Split, jobs_in_run: u32) -> Result<String, String> {
        if self.turn.reviews > MAX_RERUNS {
            return Err(format!(
                "Nothing was started: jobs were rerun {MAX_RERUNS} times already. Answer with what you have, and say what is missing."
            ));
        }
        let all_left_out = split.assignments.is_empty();
        let limit = self.spec.limits.jobs_per_message.get() as usize;
        let taken = self.latest_children().count().max(jobs_in_run as usize);
        let room = (self.run().max_jobs as usize).saturating_sub(taken).min(limit).min(split.assignments.len());
        for Assignment { agent, task, .. } in split.assignments.split_off(room) {
            split.left_out.push(format!(
                "Not started, because one request may have only {} (limits.jobs_per_message): {agent}, {}",
                text::count(limit, "job"),
                text::one_line(&task, 80)
            ));
        }
        let left_out: String = split.left_out.iter().map(|sentence| format!("\n{sentence}")).collect();
        if split.assignments.is_empty() {
            if all_left_out {
                // For its note in the room.
                self.emit(Event::ChildrenStarted { children: Vec::new(), split });
            }
            return Err(format!("Nothing was started.{left_out}"));
        }
        let children: Vec<JobId> = (0..room).map(|index| self.next_relative(index)).collect();
        self.emit(Event::ChildrenStarted { children, split });
        let lines: String = self.children.iter().skip(self.children.len() - room).map(Child::line).collect();
        Ok(format!(
            "Started {}:{lines}{left_out}\nTo wait for them, end your reply with a line and no call. You are asked again, \
             with their reports, when the last has ended.",
            text::count(room, "job")
        ))
    }

    /// A person named several agents, and this job is to review what they answer.
    pub(super) fn begin_with_children(&mut self, split: Split) {
        let agents: Vec<&str> = split.assignments.iter().map(|assignment| assignment.agent.as_str()).collect();
        let text = format!("This message went to {}, who each answer it. You review their answers.", agents.join(", "));
        if self.start_children(split, 0).is_ok() {
            self.remark(text);
            self.emit(Event::ChildrenAwaited);
        }
    }

    pub(super) fn end_wait_for_children(&mut self) {
        if self.awaits_children && (self.live_children().next().is_none() || self.inbox.has_message()) {
            self.emit(Event::WaitEnded);
        }
    }

    /// A report is news, and so never resumes or reopens the job.
    pub(super) fn take_report(&mut self, id: JobId, usage: Usage, report: Option<ChildReport>) {
        let Some(child) = self.children.iter().rfind(|child| child.id == id).cloned() else { return };
        // It was not under way at a restart, so this is its recovery.
        if let Some(reason) = self.gone().filter(|_| self.awaits_children && self.phase == Phase::Working) {
            self.hold(reason);
        }
        if usage.tokens() > child.usage.tokens() || usage.cost > child.usage.cost {
            self.emit(Event::ChildSpent { child: id.clone(), usage });
        }
        let Some(ChildReport { ending, reason, answer, dir }) = report else { return };
        let worktree = dir.filter(|dir| *dir != self.spec.dir);
        self.emit(Event::ChildEnded { child: id.clone(), ending, worktree: worktree.clone() });
        let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
        let what = if ending == Ending::Done { "report" } else { "write-up" };
        let worktree =
            worktree.map(|dir| format!(" Its work is in the git worktree {}.", dir.display())).unwrap_or_default();
        let text = format!(
            "Job {id} ({}: {}) {}{reason}.{worktree} Its {what}:\n{}",
            child.agent,
            text::one_line(&child.task, 80),
            Status::from(ending).in_words(),
            size::clip(&answer, MAX_REPORT_CHARS, None)
        );
        self.notify(Priority::Next, Source::Child { job: id }, text, !child.is_live());
        if child.is_live() && self.live_children().next().is_none() {
            let may_rerun = self.turn.reviews <= MAX_RERUNS && self.profile.tool(builtin::START_JOBS).is_some();
            let rerun = if may_rerun { ", or first start again a part that is missing" } else { "" };
            self.remark(format!(
                "All of your jobs have ended. Review their reports, and give one answer that is complete in itself{rerun}. \
                 Do not start again a job that a person stopped."
            ));
        }
    }

    /// A person's message has set an ended child going again, so it is waited for and stopped like the others.
    pub(super) fn take_reopening(&mut self, child: JobId) {
        let is_at_work = matches!(self.phase, Phase::Working | Phase::Pausing(_) | Phase::Paused(_));
        if is_at_work && self.latest_children().any(|own| own.id == child && own.ending.is_some()) {
            self.emit(Event::ChildReopened { child });
        }
    }

    pub(super) fn hand_over(&mut self, call: CallId, next: HandOver) {
        if self.live_children().next().is_some() {
            let why = "Nothing was handed over: your jobs still run, and you are to review them.";
            return self.finish_call(call, How::Refused, Outcome::failed(why));
        }
        self.finish_call(call, How::Ran, Outcome::ok(format!("Handed over to {}.", next.agent)));
        self.emit(Event::HandedOver { next });
        self.close(Ending::Done, None, Author::Abide);
    }
}
