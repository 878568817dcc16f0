//! How far a session and its subagents' sessions have been reported, and what is new in their messages.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use abide_core::{Failure, Happening};
use serde::{Deserialize, Serialize};

use super::api::Api;
use super::wire::{Message, Part, Stamp};
use super::{Happenings, calls};

/// The last messages of each session, by the name of its thread.
pub type Pages = HashMap<Option<String>, Vec<Message>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Thread {
    pub session: String,
    /// Replies up to this one are fully reported, or older than this process.
    pub after: Stamp,
    /// The parts of the reply under way that are reported as begun, and as done.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    begun: BTreeSet<String>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    done: BTreeSet<String>,
    /// Live subagents, each named by the call that started it, since a later call can take up the same session.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    children: BTreeMap<String, Thread>,
}

impl Thread {
    pub fn new(session: &str, after: Stamp) -> Self {
        Self { session: session.to_owned(), after, ..Self::default() }
    }

    fn child(&self, part: &Part) -> Option<Self> {
        // A call that has failed may no longer name its session.
        if let Some(child) = self.children.get(&part.id) {
            return Some(child.clone());
        }
        let session = part.child().filter(|_| !self.done.contains(&part.id))?;
        let start = Stamp(part.state["time"]["start"].as_i64().unwrap_or(self.after.0), String::new());
        Some(Self::new(session, start))
    }

    /// The name of the live subagent that has this session.
    pub fn subagent(&self, session: &str) -> Option<&str> {
        let mut children = self.children.iter();
        children
            .find_map(|(name, child)| if child.session == session { Some(&**name) } else { child.subagent(session) })
    }

    /// A child is read after its parent, so that all of it is there if the parent says that it has ended.
    pub async fn fetch(&self, api: &Api<'_>) -> Result<Pages, Failure> {
        let (mut pages, mut wanted) = (Pages::new(), vec![(None, self.clone())]);
        while let Some((name, thread)) = wanted.pop() {
            let reported = |message: &Message| message.is_reply() && message.stamp() <= thread.after;
            let messages = api.messages(&thread.session, reported).await?;
            let parts = messages.iter().filter(|message| !reported(message)).flat_map(|message| &message.parts);
            wanted.extend(parts.filter_map(|part| Some((Some(part.id.clone()), thread.child(part)?))));
            pages.insert(name, messages);
        }
        Ok(pages)
    }

    pub fn report(&mut self, name: Option<&str>, pages: &Pages, servers: &[String], out: &mut Happenings) {
        let messages = pages.get(&name.map(String::from)).into_iter().flatten();
        let replies: Vec<_> = messages.filter(|message| message.is_reply() && message.stamp() > self.after).collect();
        for (index, reply) in replies.iter().enumerate() {
            let settled = reply.info.time.completed.is_some() || index + 1 < replies.len();
            let mut texts = Vec::new();
            for part in reply.parts.iter().filter(|_| !reply.is_summary()) {
                match part.kind.as_str() {
                    "text" if settled || part.time.end.is_some() => texts.push(part),
                    "tool" => {
                        self.say(&std::mem::take(&mut texts), name, out);
                        self.report_call(part, name, pages, servers, out);
                    }
                    _ => {}
                }
            }
            if !settled {
                break;
            }
            if reply.info.error.is_none() {
                self.say(&texts, name, out);
                if reply.is_summary() && name.is_none() {
                    out.push(Happening::Compacted);
                }
            }
            let usage = reply.usage();
            if usage.tokens() > 0 {
                out.push(Happening::Spent(usage));
            }
            for subagent in std::mem::take(&mut self.children).into_keys() {
                out.push(Happening::SubagentEnded { subagent, failed: true, report: String::new() });
            }
            *self = Self::new(&self.session, reply.stamp());
        }
    }

    fn say(&mut self, parts: &[&Part], name: Option<&str>, out: &mut Happenings) {
        let new = parts.iter().filter(|part| self.done.insert(part.id.clone()) && !part.text.trim().is_empty());
        let text = new.map(|part| part.text.as_str()).collect::<Vec<_>>().join("\n\n");
        if !text.is_empty() {
            out.push(Happening::Said { text, subagent: name.map(String::from) });
        }
    }

    fn report_call(
        &mut self,
        part: &Part,
        name: Option<&str>,
        pages: &Pages,
        servers: &[String],
        out: &mut Happenings,
    ) {
        // A pending call has no arguments yet.
        if part.status() == "pending" || self.done.contains(&part.id) {
            return;
        }
        if self.begun.insert(part.id.clone()) {
            out.push(Happening::Called(calls::call(part, name, servers)));
        }
        if let Some(mut child) = self.child(part) {
            if !self.children.contains_key(&part.id) {
                let task = part.state["input"]["description"].as_str().unwrap_or_default().to_owned();
                out.push(Happening::SubagentBegan { subagent: part.id.clone(), task });
            }
            child.report(Some(&part.id), pages, servers, out);
            self.children.insert(part.id.clone(), child);
        }
        let Some(result) = calls::result(part) else { return };
        if self.children.remove(&part.id).is_some() {
            let report = calls::report(&result.text).to_owned();
            out.push(Happening::SubagentEnded { subagent: part.id.clone(), failed: result.failed, report });
        }
        out.push(Happening::Returned { call: part.id.clone(), result });
        self.begun.remove(&part.id);
        self.done.insert(part.id.clone());
    }
}
