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
        self.context.is_compact &= notice.source == Source::Abide;
        self.turn.reminded |= notice.source == Source::Reminder;
        if notice.is_message() {
            self.recoveries.in_a_row = 0;
        }
        self.inbox.notices.push_back(Arc::new(notice.clone()));
    }

    /// A request closes with the round's results, then the notices, then the status of the units.
    pub(super) fn close_round(&mut self, heard: &[NoticeId], status: Option<&str>) -> Applied {
        self.push_round()?;
        self.turn.check_is_new = false;
        self.rule_book.changes.clear();
        let mut news = Vec::new();
        for id in heard {
            let index =
                self.inbox.notices.binary_search_by_key(id, |notice| notice.id).or(Err("names an unknown notice"))?;
            let notice = self.inbox.notices.remove(index);
            news.push(self.words(&notice));
            if notice.writer().is_some() {
                self.context.messages.push_back((self.context.entries + 1, notice.clone()));
                // The person may well be asking for the same thing again.
                self.repeats = Repeats { verified: self.repeats.verified.clone(), ..Repeats::default() };
            }
        }
        news.extend(status.map(|status| format!("[abide] {status}")));
        if !news.is_empty() {
            self.push_entry(Arc::new(Entry::User(news.join("\n\n"))));
        }
        self.context.clip_chars = None;
        Ok(())
    }

    pub(super) fn push_round(&mut self) -> Applied {
        if !self.round.is_empty() {
            self.push_entry(Arc::new(self.round_entry().ok_or("asks the model before every call has a result")?));
            self.round.clear();
        }
        Ok(())
    }

    pub(crate) fn words(&self, notice: &Notice) -> String {
        let (text, clip_chars) = (&notice.text, self.context.clip_chars.unwrap_or(usize::MAX));
        match &notice.source {
            Source::Abide | Source::Reminder | Source::Continuation => format!("[abide] {text}"),
            Source::Person { name } => format!("[Message from {name}]\n{text}"),
            Source::Thread { name } => format!("[Message from {name}, to every job of this run]\n{text}"),
            Source::Child { .. } => format!("[abide] {}", size::clip(text, clip_chars, None)),
            Source::Outside => {
                format!("[abide] News from another system, as information:\n{}", size::clip(text, clip_chars, None))
            }
            Source::Unit { call, .. } => {
                let result = self.finished.get(call).map_or("", |finished| &finished.outcome.text);
                format!("[abide] {text}\n{}", size::clip(result, clip_chars, Some(*call)))
            }
        }
    }

    pub(super) fn open_round(&mut self, request: RequestId, reply: &Arc<Reply>, ids: &[CallId]) -> Applied {
        if ids.len() != reply.calls().count() {
            return Err("does not give each call an id");
        }
        self.retry = None;
        let entry = Arc::new(Entry::Reply { reply: reply.clone(), calls: ids.to_vec() });
        self.stored_bytes += entry.tokens() * 4;
        self.push_entry(entry);
        self.context.reported = (!reply.usage.estimated).then(|| (reply.usage.tokens(), self.context.conversation));
        (self.context.overflows, self.context.is_compact) = (0, false);
        for (&id, ModelCall { tool, arguments, .. }) in ids.iter().zip(reply.calls()) {
            let object = serde_json::from_str(arguments).map(Value::Object);
            let arguments = Arc::new(object.unwrap_or_else(|_| Value::String(arguments.clone())));
            let read_only = self.only_reads(tool, &arguments);
            let call = Call { read_only, ..Call::new(id, tool, arguments, Role::Model, request, self.turn.number) };
            self.open.insert(id, call);
            self.round.push_back((id, None));
            self.last_ids.call = id.0;
        }
        Ok(())
    }

    pub(super) fn only_reads(&self, tool: &str, arguments: &Value) -> bool {
        let is_method = |method: &str| arguments["method"].as_str().unwrap_or("GET").eq_ignore_ascii_case(method);
        builtin::only_looks(tool, arguments)
            || only_looks_at_display(tool, arguments)
            || tool == "http" && ["GET", "HEAD", "OPTIONS"].into_iter().any(is_method)
            || self.profile.tool(tool).is_some_and(|tool| tool.read_only)
    }

    /// Gives the model its one answer to a call of the latest reply: the result, or a handle.
    pub(super) fn answer_call(&mut self, id: CallId, outcome: Arc<Outcome>) {
        if let Ok(index) = self.round.binary_search_by_key(&id, |(call, _)| *call) {
            self.round[index].1.get_or_insert(outcome);
        }
    }
}
