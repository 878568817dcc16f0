//! `abide inbox`, `approve` and `decline`, and the question that `run` asks on a terminal.

use abide_core::{ApprovalView, By, JobView, step_tool, text};
use abide_server::{ApprovalBody, Choice, Decided, DecidedNote, Inbox, InboxJob};
use anyhow::Result;
use tokio::task::JoinHandle;

use super::{look, order};
use crate::client::Client;
use crate::exit::Wrong;
use crate::terminal::{self, note, say, say_json, time};

pub async fn inbox(client: &Client, json: bool) -> Result<()> {
    let inbox: Inbox = client.get("/inbox").await?;
    if json {
        return say_json(&inbox);
    }
    if inbox.jobs.is_empty() && inbox.notes.is_empty() {
        note("Nothing needs you.");
    }
    for InboxJob { job, link } in inbox.jobs.iter().rev() {
        let id = &job.head.id;
        let step = job.head.parent.as_ref().zip(job.head.step.as_ref());
        let step = step.map(|(run, step)| format!(" (step {step} of run {run})")).unwrap_or_default();
        say(format!("{} {id}{step}: {}\n{link}", look::noun(job), text::one_line(&job.head.task, 80)));
        job.state.approvals.iter().for_each(|approval| {
            let (id, answer) = (&approval.id, if question(approval).is_some() { " [--answer TEXT]" } else { "" });
            say(format!("{}\nAnswer with `abide approve {id}{answer}` or `abide decline {id}`.", held(approval)))
        });
        job.state
            .uncertain
            .iter()
            .for_each(|call| say(format!("{}\nDecide with `abide review {id}`.", look::uncertain(call))));
        if job.state.paused.as_ref().is_some_and(|pause| pause.by == By::Abide) {
            say(format!("It is {}. Continue with `abide resume {id}`.", look::status_line(job)));
        }
        say("");
    }
    inbox.notes.iter().for_each(|proposed| say(format!("{}\n", super::note::in_words(proposed))));
    if !inbox.ended.is_empty() {
        say("Ended in the last 24 hours:");
    }
    for InboxJob { job: JobView { head, state }, link } in inbox.ended.iter().rev() {
        say(format!("{}  {}  {}  {link}", head.id, state.status, text::one_line(&head.task, 60)));
    }
    Ok(())
}

/// What a workflow's step asks.
fn question(approval: &ApprovalView) -> Option<&str> {
    approval.arguments["question"].as_str().filter(|_| approval.tool == step_tool::ASK)
}

pub fn held(approval: &ApprovalView) -> String {
    let ApprovalView { id, tool, arguments, reason, expires_at, .. } = approval;
    if let Some(question) = question(approval) {
        return format!(
            "Approval {id} {reason}, and is open until {}\n{}",
            time(*expires_at),
            terminal::indent(question)
        );
    }
    format!(
        "Approval {id}: {tool} is held until {}, because it {reason}\n{}",
        time(*expires_at),
        look::arguments(arguments)
    )
}

async fn decide(client: &Client, id: &str, body: &ApprovalBody) -> Result<Decided> {
    if id.is_empty() || !id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Err(Wrong(format!("there is no approval `{id}`; `abide inbox` lists them")).into());
    }
    let decided = client.post(&format!("/approvals/{id}"), body).await;
    // A job's id is not taken for its approval, which may be another by the time that the person has typed it.
    if decided.is_err()
        && !id.contains('-')
        && let Ok(job) = client.job(id).await
        && !job.state.approvals.is_empty()
    {
        let ids = Vec::from_iter(job.state.approvals.into_iter().map(|held| held.id)).join(", ");
        return Err(Wrong(format!("`{id}` is a job; name its approval: {ids}")).into());
    }
    decided
}

fn report(decided: &Decided, json: bool) -> Result<()> {
    match decided {
        Decided::Call(job) => return order::report(job, json),
        Decided::Note(note) if json => return say_json(note),
        Decided::Note(DecidedNote { note, accepted: true }) => {
            say(format!("Note {note} is accepted. New jobs of its agent get it."))
        }
        Decided::Note(DecidedNote { note, accepted: false }) => say(format!("Note {note} is rejected.")),
    }
    Ok(())
}

#[derive(clap::Args)]
pub struct Approve {
    /// The approval's id, from `abide inbox`.
    id: String,
    /// Also approve the same command from now on, in this job.
    #[arg(long)]
    always: bool,
    /// For a workflow's question: the text that becomes its step's output.
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, conflicts_with = "always")]
    answer: Option<String>,
}

impl Approve {
    pub async fn run(self, client: &Client, json: bool) -> Result<()> {
        let body = ApprovalBody { decision: Choice::Approve, reason: None, always: self.always, answer: self.answer };
        report(&decide(client, self.id.trim(), &body).await?, json)
    }
}

#[derive(clap::Args)]
pub struct Decline {
    /// The approval's id, from `abide inbox`.
    id: String,
    /// What the agent is told.
    #[arg(long)]
    reason: Option<String>,
}

impl Decline {
    pub async fn run(self, client: &Client, json: bool) -> Result<()> {
        let body = ApprovalBody { decision: Choice::Decline, reason: self.reason, always: false, answer: None };
        report(&decide(client, self.id.trim(), &body).await?, json)
    }
}

/// Asks about held calls without keeping the job from being followed, since someone else may answer first.
#[derive(Default)]
pub struct Prompt {
    asking: Option<String>,
    /// A read cannot be called off, so one that outlasts its question serves the next.
    reading: Option<JoinHandle<Option<String>>>,
    input_ended: bool,
    /// Whether what is asked is a workflow's question.
    takes_answer: bool,
}

impl Prompt {
    fn put(&self) {
        terminal::put(match self.takes_answer {
            true => "Approve? y [ANSWER] = yes, n [REASON] = no:",
            false => "Approve? y = yes, a = yes and always this command, n [REASON] = no:",
        });
    }

    pub fn show(&mut self, job: &JobView) {
        let approval = job.state.approvals.first().filter(|_| !self.input_ended && terminal::can_ask());
        if approval.map(|approval| &approval.id) == self.asking.as_ref() {
            return;
        }
        if self.asking.is_some() {
            note("(That was answered elsewhere.)");
        }
        self.asking = approval.map(|approval| approval.id.clone());
        if let Some(approval) = approval {
            // What was typed before the call was shown is no answer to it.
            terminal::discard_typed();
            self.reading.take_if(|reading| reading.is_finished());
            note(held(approval));
            self.takes_answer = question(approval).is_some();
            self.put();
        }
    }

    /// The next line typed in answer. It never returns while nothing is asked.
    pub async fn typed(&mut self) -> Option<String> {
        if self.asking.is_none() {
            return std::future::pending().await;
        }
        let line = self.reading.get_or_insert_with(|| tokio::task::spawn_blocking(terminal::read_line)).await;
        self.reading = None;
        line.ok().flatten()
    }

    pub async fn answer(&mut self, client: &Client, line: Option<String>) {
        let (Some(line), Some(id)) = (line, self.asking.clone()) else {
            (self.input_ended, self.asking) = (true, None);
            return note("\nAnswer with `abide approve` or `abide decline`.");
        };
        let (word, reason) =
            line.split_once(' ').map_or((line.as_str(), None), |(word, reason)| (word, Some(reason.to_owned())));
        let (decision, always) = match (word.trim_end_matches([',', ':']).to_lowercase().as_str(), &reason) {
            ("y" | "yes", None) => (Choice::Approve, false),
            ("y" | "yes", Some(_)) if self.takes_answer => (Choice::Approve, false),
            ("a" | "always", None) if !self.takes_answer => (Choice::Approve, true),
            ("n" | "no", _) => (Choice::Decline, false),
            _ => return self.put(),
        };
        self.asking = None;
        let (answer, reason) = if matches!(decision, Choice::Approve) { (reason, None) } else { (None, reason) };
        if let Err(error) = decide(client, &id, &ApprovalBody { decision, reason, always, answer }).await {
            note(format!("abide: {error:#}"));
        }
    }
}
