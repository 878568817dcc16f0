//! The only code that changes a job. It holds no policy, so a change of policy cannot break an old journal.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use crate::*;

/// An event that cannot follow the ones before it.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error("event {seq} {problem}")]
pub struct Inconsistent {
    pub seq: u64,
    pub problem: &'static str,
}

type Applied<T = ()> = Result<T, &'static str>;

impl Job {
    /// The job as its first event leaves it.
    pub fn new(id: JobId, first: &Record) -> Result<Self, Inconsistent> {
        let (Event::Created { spec }, 1) = (&first.event, first.seq) else {
            return Err(Inconsistent { seq: first.seq, problem: "is first, but does not create the job" });
        };
        let Worker::Model { model, profile } = &spec.worker;
        Ok(Self {
            id,
            spec: spec.clone(),
            seq: 1,
            created_at: first.at,
            updated_at: first.at,
            phase: Phase::Working,
            model: model.clone(),
            profile: profile.clone(),
            conversation: Conversation::unit(Arc::new(Entry::User(spec.task.clone()))),
            notices: imbl::Vector::new(),
            request: None,
            retry: None,
            round: imbl::Vector::new(),
            open: imbl::OrdMap::new(),
            finished: imbl::OrdMap::new(),
            media: imbl::Vector::new(),
            repeats: Repeats::default(),
            recoveries: Recoveries::default(),
            last_ids: LastIds::default(),
            steps: 0,
            usage: Usage::default(),
        })
    }

    pub fn apply(&mut self, record: &Record) -> Result<(), Inconsistent> {
        let inconsistent = |problem| Inconsistent { seq: record.seq, problem };
        if record.seq != self.seq + 1 {
            return Err(inconsistent("does not follow the event before it"));
        }
        self.apply_event(&record.event, record.at).map_err(inconsistent)?;
        self.seq = record.seq;
        self.updated_at = record.at;
        Ok(())
    }

    fn apply_event(&mut self, event: &Event, at: Timestamp) -> Applied {
        match event {
            Event::Created { .. } => return Err("creates the job a second time"),

            Event::Requested { request, purpose, heard, deadline } => {
                self.request = Some(Request { id: *request, purpose: *purpose, deadline: *deadline });
                self.last_ids.request = request.0;
                match purpose {
                    Purpose::Work => self.close_round(heard)?,
                    Purpose::WriteUp => self.closing()?.write_up = Author::Abide,
                }
            }
            Event::Replied { request, reply, calls } => {
                self.usage += reply.usage;
                if self.end_request(*request)? == Purpose::Work {
                    self.open_round(reply, calls)?;
                }
            }
            Event::ReplyUnusable { .. } => self.steps += 1,
            Event::RequestFailed { request, failure, retry_at } => {
                self.usage += failure.usage;
                self.end_request(*request)?;
                let failures = self.retry.as_ref().map_or(0, |retry| retry.failures) + 1;
                self.retry = Some(Retry { failures, failure: failure.clone(), at: *retry_at });
            }
            Event::RequestAbandoned { request } => drop(self.end_request(*request)?),
            Event::NoticeQueued { notice } => {
                self.last_ids.notice = notice.id.0;
                self.notices.push_back(Arc::new(notice.clone()));
            }

            Event::CallStarted { call, attempt, intent } => {
                let call = self.open_call(*call)?;
                call.attempt = *attempt;
                call.state = CallState::Started { at, intent: intent.clone() };
                if !call.read_only {
                    self.repeats.saved_after = None;
                }
            }
            Event::CallReset { call } => self.open_call(*call)?.state = CallState::Waiting,
            Event::CallUncertain { call, evidence } => {
                let call = self.open_call(*call)?;
                call.was_lost = true;
                call.state = CallState::Uncertain { evidence: evidence.clone() };
            }
            Event::CallFinished { call, how, outcome } => self.finish_call(*call, *how, outcome)?,
            Event::Reviewed { .. } => self.recoveries.in_a_row = 0,

            Event::Recovered { in_a_row, .. } => {
                self.recoveries = Recoveries { in_a_row: *in_a_row, last_at: Some(at) };
                self.repeats.saved_after.get_or_insert(CallId(self.last_ids.call));
            }
            Event::ToolsWithdrawn { tools } => {
                Arc::make_mut(&mut self.profile).tools.retain(|tool| !tools.contains(&tool.name));
            }
            Event::Paused { by, reason } => {
                self.phase = Phase::Paused(Pause { by: by.clone(), at, reason: reason.clone() });
            }
            Event::Resumed { .. } => {
                self.phase = Phase::Working;
                self.retry = None;
                self.recoveries.in_a_row = 0;
            }

            Event::StopRequested { by, kill_at, write_up } => {
                self.close(Ending::Stopped, Some(format!("stopped by {by}")), *kill_at, *write_up);
            }
            Event::Closing { ending, reason, kill_at, write_up } => {
                self.close(*ending, reason.clone(), *kill_at, *write_up)
            }
            Event::GraceEnded => self.closing()?.killing = true,
            Event::CleanedUp => self.closing()?.cleaned_up = true,
            Event::Ended { ending, reason, answer, by: _ } => {
                self.phase =
                    Phase::Ended(Ended { ending: *ending, reason: reason.clone(), answer: answer.as_str().into(), at });
                self.retry = None;
                self.repeats = Repeats::default();
            }
        }
        Ok(())
    }

    /// Moves the round's results and the heard notices into the conversation.
    fn close_round(&mut self, heard: &[NoticeId]) -> Applied {
        if let Some(retry) = &mut self.retry {
            retry.at = None;
        }
        if !self.round.is_empty() {
            let results = std::mem::take(&mut self.round).into_iter().map(|(call, outcome)| Some((call, outcome?)));
            let results = results.collect::<Option<_>>().ok_or("asks the model before every call has a result")?;
            self.conversation.push_back(Arc::new(Entry::Results(results)));
        }
        let mut news = Vec::new();
        for id in heard {
            let index = self.notices.iter().position(|notice| notice.id == *id).ok_or("names an unknown notice")?;
            news.push(self.notices.remove(index).for_model());
        }
        if !news.is_empty() {
            self.conversation.push_back(Arc::new(Entry::User(news.join("\n\n"))));
        }
        Ok(())
    }

    fn open_round(&mut self, reply: &Arc<Reply>, ids: &[CallId]) -> Applied {
        if ids.len() != reply.calls().count() {
            return Err("does not give each call an id");
        }
        self.retry = None;
        self.conversation.push_back(Arc::new(Entry::Reply { reply: reply.clone(), calls: ids.to_vec() }));
        for (&id, call) in ids.iter().zip(reply.calls()) {
            let object = serde_json::from_str(&call.arguments).map(Value::Object);
            let arguments = Arc::new(object.unwrap_or_else(|_| Value::String(call.arguments.clone())));
            let read_only = self.profile.tool(&call.tool).is_some_and(|tool| tool.read_only);
            let (tool, state) = (call.tool.clone(), CallState::Waiting);
            self.open.insert(id, Call { id, tool, arguments, read_only, attempt: 0, was_lost: false, state });
            self.round.push_back((id, None));
            self.last_ids.call = id.0;
        }
        Ok(())
    }

    fn finish_call(&mut self, id: CallId, how: How, outcome: &Arc<Outcome>) -> Applied {
        let Call { tool, arguments, read_only, .. } = self.open.remove(&id).ok_or("names a call that is not open")?;
        match how {
            How::Ran if !read_only => drop(self.repeats.completed.insert(fingerprint(&tool, &arguments), id)),
            How::Verified => drop(self.repeats.verified.insert(fingerprint(&tool, &arguments), id)),
            How::Ran | How::Refused | How::Skipped | How::Saved | How::Unknown => {}
        }
        if let Ok(index) = self.round.binary_search_by_key(&id, |(call, _)| *call) {
            self.round[index].1 = Some(outcome.clone());
        }
        self.media.extend(outcome.media.iter().cloned());
        if how != How::Skipped {
            self.steps += 1;
        }
        self.finished.insert(id, Arc::new(Finished { tool, arguments, read_only, how, outcome: outcome.clone() }));
        Ok(())
    }

    fn close(&mut self, ending: Ending, reason: Option<String>, kill_at: Timestamp, write_up: Author) {
        let (killing, cleaned_up) =
            self.closing().map_or((false, false), |closing| (closing.killing, closing.cleaned_up));
        self.phase = Phase::Closing(Closing { ending, reason, kill_at, killing, cleaned_up, write_up });
    }

    fn end_request(&mut self, id: RequestId) -> Applied<Purpose> {
        let request = self.request.take_if(|request| request.id == id);
        Ok(request.ok_or("names a request that is not in flight")?.purpose)
    }

    fn open_call(&mut self, id: CallId) -> Applied<&mut Call> {
        self.open.get_mut(&id).ok_or("names a call that is not open")
    }

    fn closing(&mut self) -> Applied<&mut Closing> {
        match &mut self.phase {
            Phase::Closing(closing) => Ok(closing),
            Phase::Working | Phase::Paused(_) | Phase::Ended(_) => Err("needs a job that is closing"),
        }
    }
}
