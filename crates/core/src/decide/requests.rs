//! Asking the model, and what to do with its reply or its failure.

use std::sync::Arc;
use std::time::Duration;

use super::Draft;
use crate::*;

/// About eight minutes of trying. A provider that is down for longer needs a person.
const MAX_FAILURES: u32 = 14;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(60);

impl Draft<'_> {
    pub(super) fn ask_if_ready(&mut self) {
        let due = self.retry_at().is_none_or(|at| at <= self.context.now);
        if self.may_ask() && due {
            let (heard, status) = (self.inbox.due().iter().map(|notice| notice.id).collect(), self.status_of_units());
            self.emit(Event::Requested {
                request: self.next_request(),
                purpose: Purpose::Work,
                heard,
                deadline: None,
                status,
            });
        }
    }

    /// Asks for a text that does not enter the conversation.
    pub(super) fn ask_aside(&mut self, purpose: Purpose, time: Duration) {
        let deadline = Some(self.after(time));
        self.emit(Event::Requested {
            request: self.next_request(),
            purpose,
            heard: Vec::new(),
            deadline,
            status: None,
        });
    }

    fn next_request(&self) -> RequestId {
        RequestId(self.last_ids.request + 1)
    }

    pub(super) fn abandon_request(&mut self) {
        if let Some(request) = self.request {
            self.emit(Event::RequestAbandoned { request: request.id });
        }
    }

    pub(super) fn abandon_overdue_request(&mut self) {
        if self.request.and_then(|request| request.deadline).is_some_and(|deadline| deadline <= self.context.now) {
            self.abandon_request();
        }
    }

    pub(super) fn take_reply(&mut self, request: RequestId, result: Result<Reply, Failure>) {
        let Some(Request { purpose, .. }) = self.request.filter(|current| current.id == request) else { return };
        match (purpose, result) {
            (Purpose::Work, Ok(reply)) => self.act_on(request, reply),
            (Purpose::Work, Err(failure)) => self.retry_or_give_up(request, failure),
            (Purpose::WriteUp | Purpose::Plan, Ok(reply)) => {
                let text = reply.text();
                self.emit(Event::Replied { request, reply: Arc::new(reply), calls: Vec::new() });
                match purpose {
                    _ if text.trim().is_empty() => {}
                    Purpose::Plan => self.save_plan(Author::Agent, text),
                    Purpose::WriteUp | Purpose::Work => self.end(text, Author::Agent),
                }
            }
            (Purpose::WriteUp | Purpose::Plan, Err(failure)) => {
                self.emit(Event::RequestFailed { request, failure, retry_at: None })
            }
        }
    }

    fn act_on(&mut self, request: RequestId, reply: Reply) {
        let calls: Vec<CallId> = (self.last_ids.call + 1..).map(CallId).take(reply.calls().count()).collect();
        let (finish, said) = (reply.finish, reply.text());
        self.emit(Event::Replied { request, reply: Arc::new(reply), calls: calls.clone() });
        let problem = match finish {
            Finish::Complete if !calls.is_empty() => return,
            Finish::Complete if !said.trim().is_empty() => return self.take_answer(said),
            Finish::Complete => "Your reply was empty. Call a tool, or give your answer.",
            Finish::Cut => "Your reply was cut off by the token limit. Send it again, shorter or in several steps.",
            Finish::Refused => {
                let reason = format!("the model or its provider declined to go on. {}", text::one_line(&said, 300));
                return self.close(Ending::Failed, Some(reason.trim_end().to_owned()), Author::Abide);
            }
        };
        if calls.is_empty() {
            let reason = if finish == Finish::Cut { "the token limit cut the reply" } else { "the reply was empty" };
            self.emit(Event::ReplyUnusable { reason: reason.into() });
            self.remark(problem);
        }
        for call in calls {
            self.finish_call(call, How::Refused, Outcome::failed(format!("Nothing was run. {problem}")));
        }
    }

    fn retry_or_give_up(&mut self, request: RequestId, failure: Failure) {
        let failures = self.retry.as_ref().map_or(0, |retry| retry.failures) + 1;
        let may_pass = matches!(failure.kind, FailureKind::Transient | FailureKind::Network | FailureKind::Limited);
        let retry_at = (may_pass && failures < MAX_FAILURES).then(|| {
            let backoff = self.after(backoff(&self.id, failures));
            failure.retry_at.map_or(backoff, |asked| asked.max(backoff))
        });
        let (message, out_of_credit) = (failure.message.clone(), failure.kind == FailureKind::OutOfCredit);
        self.emit(Event::RequestFailed { request, failure, retry_at });
        if retry_at.is_some() {
            return;
        }
        if may_pass {
            self.hold(format!("the model failed {failures} times in a row: {message}"));
        } else if self.last_reply().is_some() || self.recoveries.last_at.is_some() || out_of_credit {
            // Only a job that was wrong from the start fails. Any other waits while a person mends the cause.
            self.hold(message);
        } else {
            self.close(Ending::Failed, Some(message), Author::Abide);
        }
    }
}

/// Doubles each time. The job's id takes up to a quarter off, so that jobs do not all come back at once.
fn backoff(job: &JobId, failures: u32) -> Duration {
    let full = FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(failures - 1)).min(MAX_BACKOFF);
    let spread = job.as_str().bytes().fold(failures, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into())) % 256;
    full - full * spread / 1024
}
