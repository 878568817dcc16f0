//! Asking the model, and what to do with its reply or its failure.

use std::sync::Arc;
use std::time::Duration;

use super::Draft;
use crate::*;

impl Draft<'_> {
    pub(super) fn ask_if_ready(&mut self) {
        let due = self.retry_at().is_none_or(|at| at <= self.context.now);
        if !self.may_ask() || !due {
            return;
        }
        if self.waits_for_provider() {
            self.emit(Event::WaitEnded);
        }
        if !self.has_slot() || !self.check_budgets() {
            return;
        }
        if self.best_model().name != self.model {
            self.emit(Event::ModelSwitched { model: self.best_model().name.clone() });
        }
        if self.session.is_some() {
            let (request, purpose) = (self.next_request(), Purpose::Work);
            self.emit(Event::Requested { request, purpose, heard: Vec::new(), deadline: None, status: None });
        } else if self.make_room() {
            let heard = self.inbox.due().iter().map(|notice| notice.id).collect();
            let status = [self.status_of_units(), self.remaining(), self.surroundings()]
                .into_iter()
                .flatten()
                .chain(self.status_of_rules())
                .reduce(|units, left| format!("{units}\n{left}"));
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
            let estimate = Usage { input_tokens: self.context_size(), estimated: true, ..Usage::default() };
            let usage = if self.session.is_some() { Usage::default() } else { self.priced(estimate) };
            self.emit(Event::RequestAbandoned { request: request.id, usage });
            if request.purpose == Purpose::Work && !self.hosted_effects().is_empty() {
                self.doubt_request(request.id, "it was set aside, for a restart or an order.");
            }
        }
    }

    /// What the provider says that it cost counts for more than the settings' prices.
    pub(super) fn priced(&self, usage: Usage) -> Usage {
        Usage { cost: usage.cost.or(self.current_model().price.map(|price| price.of(&usage))), ..usage }
    }

    pub(super) fn abandon_overdue_request(&mut self) {
        if self.request.and_then(|request| request.deadline).is_some_and(|deadline| deadline <= self.context.now) {
            self.abandon_request();
        }
    }

    pub(super) fn take_reply(&mut self, request: RequestId, result: Result<Reply, Failure>) {
        let Some(Request { purpose, .. }) = self.request.filter(|current| current.id == request) else { return };
        let result = result
            .map(|reply| Reply { usage: self.priced(reply.usage), ..reply })
            .map_err(|failure| Failure { usage: self.priced(failure.usage), ..failure });
        match (purpose, result) {
            (Purpose::Work, Ok(reply)) => self.act_on(request, reply),
            (Purpose::Work, Err(failure)) if failure.cut && !self.hosted_effects().is_empty() => {
                let cause = failure.message.clone();
                self.emit(Event::RequestFailed { request, failure, retry_at: None, rest: None });
                self.doubt_request(request, &cause);
            }
            (Purpose::Work, Err(failure)) => self.take_failure(request, failure),
            (Purpose::Summary, Err(failure)) if failure.kind != FailureKind::Rejected => {
                self.take_failure(request, failure)
            }
            (Purpose::WriteUp | Purpose::Plan | Purpose::Summary | Purpose::Reflection, Ok(reply)) => {
                let text = match purpose == Purpose::Reflection {
                    true => note::proposed_in(&reply).unwrap_or_default(),
                    false => reply.text(),
                };
                self.emit(Event::Replied { request, reply: Arc::new(reply), calls: Vec::new() });
                match purpose {
                    _ if text.trim().is_empty() => {}
                    Purpose::Plan => self.save_plan(Author::Agent, text),
                    Purpose::Summary => self.compact(Some(text)),
                    Purpose::Reflection => self.propose(request, text),
                    Purpose::WriteUp | Purpose::Work => self.end(text, Author::Agent),
                }
            }
            (Purpose::WriteUp | Purpose::Plan | Purpose::Summary | Purpose::Reflection, Err(failure)) => {
                self.emit(Event::RequestFailed { request, failure, retry_at: None, rest: None })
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
                if self.is_open_chat() {
                    return self.cannot_go_on(reason.trim_end().to_owned());
                }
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
}
