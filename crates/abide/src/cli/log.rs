//! `abide log` and `abide watch`.

use std::process::ExitCode;

use abide_core::{Event, Record};
use anyhow::Result;

use super::follow::{Follower, Update, gone_line};
use super::narrate::{Narrator, Told};
use crate::client::Client;
use crate::terminal::{indent, note, reader_is_gone, say, say_json, time};

#[derive(clap::Args)]
pub struct Log {
    job: String,
    /// Show every event, with arguments and results.
    #[arg(long, short)]
    full: bool,
}

impl Log {
    /// As JSON it is one document, where `watch` prints an event a line.
    pub async fn print(self, client: &Client, json: bool) -> Result<()> {
        let Some(job) = self.unless_expired(client, json).await? else { return Ok(()) };
        let (mut narrator, mut all, mut after) = (Narrator::new(&job), Vec::new(), Some(0));
        while let Some(seq) = after {
            let page = client.events(job.as_str(), seq).await?;
            after = page.next;
            if json {
                all.extend(page.events)
            } else {
                page.events.iter().for_each(|record| self.say(&mut narrator, record))
            }
        }
        if json { say_json(&abide_server::EventPage { events: all, next: None }) } else { Ok(()) }
    }

    pub async fn watch(self, client: &Client, json: bool) -> Result<ExitCode> {
        let Some(job) = self.unless_expired(client, json).await? else { return Ok(ExitCode::SUCCESS) };
        let (mut narrator, mut follower) = (Narrator::new(&job), Follower::new(client, job));
        while !reader_is_gone() {
            match follower.next().await? {
                Update::Event(record) if json => say_json(&record)?,
                Update::Event(record) => self.say(&mut narrator, &record),
                Update::State(job) if job.state.status.is_ended() => return Ok(ExitCode::SUCCESS),
                Update::State(_) => {}
                Update::ServerGone { crashed } => note(gone_line(crashed)),
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    /// The job's id, or None once it has said that there is no log left to print.
    async fn unless_expired(&self, client: &Client, json: bool) -> Result<Option<abide_core::JobId>> {
        let job = client.job(&self.job).await?;
        match (job.state.log_expired, json) {
            (false, _) => return Ok(Some(job.head.id)),
            (true, true) => say_json(&serde_json::json!({"events": [], "next": null, "log_expired": true}))?,
            (true, false) => {
                say(format!("The log has expired (retention.logs). `abide show {}` has the answer.", job.head.id))
            }
        }
        Ok(None)
    }

    fn say(&self, narrator: &mut Narrator, record: &Record) {
        let (told, body) = narrator.tell(record);
        let line = match told {
            Told::Nothing => return,
            Told::Detail(_) if !self.full && !matches!(record.event, Event::Created { .. }) => return,
            Told::Started(call, summary) => format!("{call} {summary}"),
            Told::Finished(call, line) => format!("{call} {line}"),
            Told::Detail(line) | Told::News(line) => line,
        };
        say(format!("{}  {}", time(record.at), indent(&line).trim_start()));
        if let Event::Ended { answer: text, .. } | Event::Answered { answer: text } | Event::PlanSaved { text, .. } =
            &record.event
        {
            say(indent(text));
        } else if let Some(body) = body.filter(|_| self.full || matches!(record.event, Event::ApprovalRequested { .. }))
        {
            say(body);
        }
    }
}
