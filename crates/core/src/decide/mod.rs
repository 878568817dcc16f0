//! Turns an input into events, or refuses it. Each file holds one concern.

mod approvals;
mod calls;
mod check;
mod children;
mod compaction;
mod desk;
mod ending;
mod failures;
mod hosted;
mod limits;
mod pause;
mod programs;
mod recovery;
mod reflection;
mod relays;
mod requests;
mod review;
mod rules;
mod run;
mod turns;
mod units;
mod vendor;

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

pub use self::compaction::MAX_MEDIA;
use crate::*;

/// What a new job begins with besides its task.
#[derive(Clone, Debug)]
pub enum Beginning {
    Fresh,
    Fork(Box<ForkPoint>),
    Split(Split),
}

/// A new job's first events.
pub fn create(id: JobId, mut spec: Spec, beginning: Beginning, context: &Context) -> Vec<Record> {
    let has_run = matches!(spec.worker, Worker::Workflow { .. }) || matches!(spec.origin, Origin::Run { .. });
    spec.lineage.wrapped = context.policy.wrap_jobs && !has_run;
    let first = Record { seq: 1, at: context.now, event: Event::Created { spec: Arc::new(spec) } };
    let job = Job::new(id, &first).expect("the first event creates the job and names a model");
    let mut records = vec![first];
    let mut draft = Draft { job, follow: &mut |_, record| records.push(record), context };
    match beginning {
        Beginning::Fresh => {}
        Beginning::Split(split) => draft.begin_with_children(split),
        Beginning::Fork(fork) => {
            fork.events().into_iter().for_each(|event| draft.emit(event));
            draft.remark(fork.remark());
            if let Some((by, text)) = fork.message {
                draft.notify(Priority::Next, Source::Person { name: by.to_string() }, text, false);
            }
        }
    }
    draft.finish();
    records
}

pub fn decide(job: &Job, input: Input, context: &Context) -> Result<Vec<Record>, Refusal> {
    let mut records = Vec::new();
    advance(job.clone(), input, context, &mut |_, record| records.push(record))?;
    Ok(records)
}

/// Decides, and returns the job with the events applied. `follow` gets each, with the job as that event leaves it.
///
/// After a refusal, none of what `follow` got counts.
pub fn advance(
    job: Job,
    input: Input,
    context: &Context,
    follow: &mut dyn FnMut(&Job, Record),
) -> Result<Job, Refusal> {
    let mut draft = Draft { job, follow, context };
    draft.note_sleep();
    let Some(input) = (if draft.is_run() { draft.take_as_run(input)? } else { Some(input) }) else {
        return Ok(draft.finish());
    };
    match input {
        Input::Say { by, text } => draft.say(by, text)?,
        Input::Notify { priority, text } => draft.take_news(priority, text)?,
        Input::Raise { name, data } => draft.raise(name, data, None)?,
        Input::Approve { by, approval, always } => draft.approve(by, approval, always)?,
        Input::Answer { by, approval, text } => draft.answer_question(by, approval, text)?,
        Input::Signal { by, name, payload } => draft.take_signal(by, name, payload)?,
        Input::TakeStanding { job, status, reason } => draft.take_standing(job, status, reason),
        Input::Decline { by, approval, reason } => draft.decline(by, approval, reason)?,
        Input::Pause { by, reason, plan, order } => draft.pause_by(by, reason, plan, order)?,
        Input::Resume { by } | Input::ResumeWith { by, .. } => draft.resume(by)?,
        Input::Admit if draft.wants_slot() => draft.emit(Event::Admitted),
        Input::Undo { by, order } => draft.undo_pause_all(by, order)?,
        Input::Cancel { by } => draft.cancel(by)?,
        Input::End { by } => draft.end_chat(by)?,
        Input::Review { by, revision, decisions } => draft.review(by, revision, decisions)?,
        Input::Stop { by, now } => draft.stop(by, now)?,
        Input::TakeOver { by } => draft.take_display(by, "took the display over")?,
        Input::HandBack { by } => draft.hand_back(by)?,
        Input::TakeGesture(gesture) => draft.take_gesture(gesture)?,
        Input::Dismiss { by } => draft.dismiss(by)?,
        Input::Relay(relay) => draft.take_relay(relay),
        Input::Send { process, call } => draft.take_sent_call(process, call)?,
        Input::Withdraw { call } => draft.withdraw_sent_call(call),
        Input::TakeReopening { child } => draft.take_reopening(child),
        Input::TakeReport { child, usage, report } => draft.take_report(child, usage, report),
        Input::Recover(restart) => draft.recover(restart),
        Input::Tick | Input::Admit => {}
        Input::TakeReply { request, result } => draft.take_reply(request, result),
        Input::TakePreparation { call, preparation, judgement } => draft.take_preparation(call, preparation, judgement),
        Input::TakeFinding { call, attempt, finding } => draft.take_finding(call, attempt, finding),
        Input::TakeLateFinding { call, attempt, finding } => draft.take_late_finding(call, attempt, finding),
        Input::TakeSavedWork { pause, folders } => draft.take_saved_work(pause, folders),
        Input::TakeRequests { work, offset, requests } => draft.take_requests(work, offset, requests),
        Input::TakeConditions { revision, found } => draft.take_conditions(revision, found),
        Input::TakeCleanUp => draft.take_clean_up(),
        Input::TakeProgress { revision, place, happenings } => draft.take_progress(revision, place, happenings),
        Input::TakeVendorEnd { process } => draft.take_vendor_end(process),
    }
    Ok(draft.finish())
}

/// A private copy of the job, with the events that are decided so far.
struct Draft<'a> {
    job: Job,
    follow: &'a mut dyn FnMut(&Job, Record),
    context: &'a Context,
}

impl Deref for Draft<'_> {
    type Target = Job;

    fn deref(&self) -> &Job {
        &self.job
    }
}

impl Draft<'_> {
    fn emit(&mut self, event: Event) {
        let record = Record { seq: self.seq + 1, at: self.context.now, event };
        self.job.apply(&record).expect("a decided event fits the state that it was decided on");
        (self.follow)(&self.job, record);
    }

    /// Adds whatever follows from the new state, so that it shares the input's commit.
    fn finish(mut self) -> Job {
        loop {
            let before = self.seq;
            self.stay_off_display();
            self.abandon_overdue_request();
            self.expire_approvals();
            self.go_on_with_rules();
            self.skip_unstarted(|call| call.cancelled, "it was cancelled");
            self.end_internal_calls();
            self.answer_calls_that_need_not_run();
            self.act_on_check();
            self.enforce_limits();
            self.go_on_with_vendor();
            match self.phase.clone() {
                _ if self.is_run() => self.go_on_with_run(),
                Phase::Working => {
                    self.hand_over_command_if_due();
                    self.end_wait_for_children();
                    self.ask_if_ready();
                }
                Phase::Idle { .. } | Phase::Ended(_) => self.begin_turn_if_roused(),
                Phase::Pausing(pausing) => self.go_on_pausing(pausing),
                Phase::Paused(_) if self.desk.taken_over.is_some() => {}
                Phase::Paused(_) => {
                    self.resume_if_messaged();
                    self.resume_with_parent();
                }
                Phase::Closing(closing) => self.go_on_closing(closing),
            }
            if self.seq == before {
                return self.job;
            }
        }
    }

    /// Queues a remark from abide for the model's next request.
    fn remark(&mut self, text: impl Into<String>) {
        self.notify(Priority::Next, Source::Abide, text.into(), false);
    }

    fn notify(&mut self, priority: Priority, source: Source, text: String, quiet: bool) {
        let notice = Notice { id: NoticeId(self.last_ids.notice + 1), priority, source, text, quiet };
        self.emit(Event::NoticeQueued { notice });
        let working = self.request.is_some_and(|request| request.purpose == Purpose::Work);
        // No news is worth the review that cutting a hosted tool short would cost, or the end of a vendor process.
        if priority == Priority::Now && working && self.hosted_effects().is_empty() && self.session.is_none() {
            self.abandon_request();
        }
    }

    fn after(&self, duration: Duration) -> Timestamp {
        self.context.now.checked_add(duration).unwrap_or(Timestamp::MAX)
    }

    fn wrong_state(&self, wanted: &str) -> Refusal {
        let noun = if self.is_run() { "run" } else { "job" };
        Refusal::Conflict(format!("{noun} {} cannot be {wanted}: its status is {}", self.id, self.status()))
    }
}
