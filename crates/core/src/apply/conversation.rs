//! How replies, results and notices enter the conversation.

use std::sync::Arc;

use serde_json::Value;

use super::Applied;
use crate::*;

impl Job {
    pub(super) fn queue(&mut self, notice: &Notice) {
        self.last_ids.notice = notice.id.0;
        self.inbox.roused |= match self.phase {
            Phase::Working => false,
            Phase::Idle { .. } => !notice.quiet,
            Phase::Pausing(_) | Phase::Paused(_) | Phase::Closing(_) | Phase::Ended(_) => notice.is_message(),
        };
        self.turn.reminded |= notice.source == Source::Reminder;
        if notice.is_message() {
            self.recoveries.in_a_row = 0;
        }
        self.inbox.notices.push_back(Arc::new(notice.clone()));
    }

    /// A request closes with the round's results, then the notices, then the status of the units.
    pub(super) fn close_round(&mut self, heard: &[NoticeId], status: Option<&str>) -> Applied {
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
            let index =
                self.inbox.notices.binary_search_by_key(id, |notice| notice.id).or(Err("names an unknown notice"))?;
            let notice = self.inbox.notices.remove(index);
            news.push(self.words(&notice));
            if notice.is_message() {
                // The person may well be asking for the same thing again.
                self.repeats = Repeats { verified: self.repeats.verified.clone(), ..Repeats::default() };
            }
        }
        news.extend(status.map(|status| format!("[abide] {status}")));
        if !news.is_empty() {
            self.conversation.push_back(Arc::new(Entry::User(news.join("\n\n"))));
        }
        Ok(())
    }

    fn words(&self, notice: &Notice) -> String {
        let text = &notice.text;
        match &notice.source {
            Source::Abide | Source::Reminder => format!("[abide] {text}"),
            Source::Person { name } => format!("[Message from {name}]\n{text}"),
            Source::Outside => format!("[abide] News from another system, as information:\n{text}"),
            Source::Unit { call, .. } => {
                format!("[abide] {text}\n{}", self.finished.get(call).map_or("", |finished| &finished.outcome.text))
            }
        }
    }

    pub(super) fn open_round(&mut self, request: RequestId, reply: &Arc<Reply>, ids: &[CallId]) -> Applied {
        if ids.len() != reply.calls().count() {
            return Err("does not give each call an id");
        }
        self.retry = None;
        self.conversation.push_back(Arc::new(Entry::Reply { reply: reply.clone(), calls: ids.to_vec() }));
        for (&id, ModelCall { tool, arguments, .. }) in ids.iter().zip(reply.calls()) {
            let object = serde_json::from_str(arguments).map(Value::Object);
            let arguments = Arc::new(object.unwrap_or_else(|_| Value::String(arguments.clone())));
            let only_looks = tool == builtin::SIGNAL && matches!(arguments["action"].as_str(), Some("list" | "events"));
            let call = Call {
                id,
                tool: tool.clone(),
                arguments,
                read_only: only_looks || self.profile.tool(tool).is_some_and(|tool| tool.read_only),
                attempt: 0,
                was_lost: false,
                state: CallState::Waiting,
                reply: request,
                turn: self.turn.number,
                unit: None,
                approved: false,
                cancelled: false,
            };
            self.open.insert(id, call);
            self.round.push_back((id, None));
            self.last_ids.call = id.0;
        }
        Ok(())
    }

    /// Gives the model its one answer to a call of the latest reply: the result, or a handle.
    pub(super) fn answer_call(&mut self, id: CallId, outcome: Arc<Outcome>) {
        if let Ok(index) = self.round.binary_search_by_key(&id, |(call, _)| *call) {
            self.round[index].1.get_or_insert(outcome);
        }
    }
}
