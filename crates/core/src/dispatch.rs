//! What a job's events mean for its chat, and notifications as a chat gets them.
//!
//! A dispatch enters the outbox with the events that cause it. Its format is permanent.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dispatch {
    pub chat: Chat,
    /// The same if a crash makes it go out twice.
    pub id: String,
    pub topic: Topic,
    pub job: Option<JobId>,
    /// Markdown.
    pub text: String,
    /// The call to decide on.
    pub verbatim: Option<String>,
    /// One for each button.
    pub commands: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Started,
    Answer,
    WriteUp,
    /// abide's own, to a message.
    Reply,
    Help,
    /// From a workflow's step.
    Step,
    Again,
    #[serde(untagged)]
    Notified(Occasion),
}

impl Dispatch {
    pub fn new(chat: Chat, id: String, topic: Topic, job: Option<JobId>, text: String) -> Self {
        Self { chat, id, topic, job, text, verbatim: None, commands: Vec::new() }
    }
}

impl Notification {
    /// For each destination but the job's own chat, which hears of it anyway.
    pub fn dispatches(&self, destinations: &[Chat]) -> Vec<Dispatch> {
        let own = self.job.as_ref().and_then(|job| job.head.chat.as_ref());
        destinations.iter().filter(|chat| Some(*chat) != own).filter_map(|chat| self.dispatch(chat)).collect()
    }

    fn dispatch(&self, chat: &Chat) -> Option<Dispatch> {
        let (topic, job) = (Topic::Notified(self.r#type), self.job.as_ref().map(|job| job.head.id.clone()));
        let plain = Dispatch::new(chat.clone(), self.id.clone(), topic, job, self.text.clone());
        let Some(JobView { head, state }) = &self.job else { return Some(plain) };
        Some(match self.r#type {
            Occasion::NeedsApproval => {
                // Of two ids, the longer has the higher number.
                let held = state.approvals.iter().max_by_key(|held| (held.id.len(), &held.id))?;
                let (task, ApprovalView { id, tool, reason, arguments, .. }) =
                    (text::whole_words(&head.task, 60), held);
                let commands = vec![format!("approve {id}"), format!("decline {id}")];
                if let Some(question) = arguments["question"].as_str().filter(|_| head.workflow.is_some()) {
                    let text = format!("Run {} ({task}) needs approval {id}:\n\n{question}", head.id);
                    return Some(Dispatch { text, commands, ..plain });
                }
                Dispatch {
                    text: format!(
                        "Job {} ({task}) needs approval {id} for this `{tool}` call, because it {reason}.",
                        head.id
                    ),
                    verbatim: Some(text::spell_out(&whole_call(tool, arguments), text::can_mislead)),
                    commands,
                    ..plain
                }
            }
            // One review decides about all of them.
            Occasion::NeedsReview if state.uncertain.len() > 1 => return None,
            Occasion::Paused if !state.uncertain.is_empty() => return None,
            Occasion::Paused | Occasion::Interrupted => {
                Dispatch { commands: vec![format!("resume {}", head.id)], ..plain }
            }
            Occasion::NeedsReview | Occasion::Ended | Occasion::PauseAllReport => plain,
        })
    }
}

/// A command and a program stand as they were written, since JSON would put all of their lines in one.
fn whole_call(tool: &str, arguments: &Value) -> String {
    match (tool, arguments.as_object()) {
        ("shell", Some(fields)) if let (1, Some(command)) = (fields.len(), arguments["command"].as_str()) => {
            command.to_owned()
        }
        (PROGRAM, Some(fields)) if let Some(code) = arguments["code"].as_str() => {
            let others = fields.iter().filter(|(name, _)| *name != "code");
            others.map(|(name, value)| format!("// {name}: {value}\n")).chain([code.to_owned()]).collect()
        }
        _ => format!("{arguments:#}"),
    }
}

impl JobView {
    /// A sentence on its status, and the cause of that.
    pub fn standing(&self) -> String {
        let reason = self.state.reason.as_ref().map(|reason| format!(": {}", reason.trim_end_matches('.')));
        format!("Job {} {}{}.", self.head.id, self.state.status.in_words(), reason.unwrap_or_default())
    }

    /// In place of a message about it that the service took and then dropped.
    pub fn dispatch_again(&self, chat: Chat, id: String) -> Dispatch {
        let answer = self.state.answer.as_ref().filter(|_| self.head.origin == Origin::Channel(chat.clone()));
        let answer = answer.filter(|_| self.state.status.is_ended()).map(|answer| format!("\n\n{answer}"));
        let text = format!("A message did not reach you. {}{}", self.standing(), answer.unwrap_or_default());
        Dispatch::new(chat, id, Topic::Again, Some(self.head.id.clone()), text)
    }

    /// Tells its chat that no answer will come.
    pub fn dispatch_for_drop(&self, by: &By) -> Option<Dispatch> {
        let (Origin::Channel(chat), id) = (&self.head.origin, &self.head.id) else { return None };
        let text = format!("Job {id} will not answer: it was dropped by {by}.");
        let dispatch = Dispatch::new(chat.clone(), format!("{id}-dropped"), Topic::Reply, None, text);
        (!self.state.status.is_ended()).then_some(dispatch)
    }
}

impl Job {
    /// What its chat is told of an event that has just been applied. Of a child it hears only what needs a person.
    pub fn dispatch_for(&self, record: &Record) -> Option<Dispatch> {
        let (chat, id, event) = (self.spec.lineage.chat.as_ref()?, &self.id, &record.event);
        let notified = || self.notification_for(record)?.dispatch(chat);
        if !matches!(self.spec.origin, Origin::Channel(_)) {
            return notified();
        }
        let (topic, text, verbs): (_, _, &[&str]) = if let Event::Created { .. } = event {
            (Topic::Started, format!("Started job {id}."), &["pause", "stop"])
        } else if let Event::TurnBegan = event {
            (Topic::Started, format!("Job {id} goes on."), &["pause", "stop"])
        } else if let Event::Ended { ending, answer, .. } = event {
            match ending {
                Ending::Done if answer.trim().is_empty() => (Topic::Answer, self.view().standing(), &[]),
                Ending::Done => (Topic::Answer, answer.clone(), &[]),
                Ending::Failed | Ending::Stopped | Ending::TimedOut => {
                    (Topic::WriteUp, format!("{}\n\n{answer}", self.view().standing()), &[])
                }
            }
        } else if matches!(event, Event::Paused { .. } | Event::PlanSaved { .. }) && self.status() == Status::Paused {
            let in_order = self.pause().is_some_and(|pause| pause.order.is_some());
            let by_itself = if in_order { " It goes on when abide starts again." } else { "" };
            let verbs = if self.desk.taken_over.is_some() { &["hand-back", "stop"] } else { &["resume", "stop"] };
            (Topic::Notified(Occasion::Paused), self.view().standing() + by_itself, verbs)
        } else {
            return notified();
        };
        let dispatch = Dispatch::new(chat.clone(), format!("{id}-{}", record.seq), topic, Some(id.clone()), text);
        Some(Dispatch { commands: verbs.iter().map(|verb| format!("{verb} {id}")).collect(), ..dispatch })
    }
}
