//! `abide events`.

use std::io::IsTerminal;

use abide_core::{By, ResumeReport, text};
use abide_engine::ports::{FeedEntry, FeedKind};
use abide_server::EventPage;
use anyhow::Result;
use futures::StreamExt;
use serde::Deserialize;
use serde_json::Value;

use crate::client::{Client, is_passing};
use crate::terminal::{indent, note, reader_is_gone, say, say_json, time};

#[derive(clap::Args)]
pub struct Events {
    /// Only signal events (pause, resume and the like), or only the jobs' own.
    #[arg(long, value_parser = ["signal", "job"], ignore_case = true)]
    kind: Option<String>,
    /// Start after this cursor, the first column.
    #[arg(long, default_value_t = 0)]
    after: u64,
    /// Keep following. This is the default on a terminal.
    #[arg(long, short)]
    follow: bool,
}

impl Events {
    pub async fn run(mut self, client: &Client, json: bool) -> Result<()> {
        loop {
            let page: EventPage<FeedEntry> = client.get(&self.path()).await?;
            page.events.iter().try_for_each(|entry| self.print(entry, json))?;
            if page.next.is_none() || reader_is_gone() {
                break;
            }
        }
        let mut told = false;
        while (self.follow || std::io::stdout().is_terminal()) && !reader_is_gone() {
            match self.stream(client, json).await {
                Err(error) if !is_passing(&error) => return Err(error),
                Err(error) if client.login.is_some() && !told => {
                    told = true;
                    note(format!("Still trying: {error:#}."));
                }
                Err(_) => {}
                Ok(()) => told = false,
            }
            client.back_off().await;
        }
        Ok(())
    }

    async fn stream(&mut self, client: &Client, json: bool) -> Result<()> {
        let Some(server) = client.running() else { return Ok(()) };
        let mut entries = client.stream(&server, &self.path()).await?;
        while !reader_is_gone()
            && let Some(Ok(entry)) = entries.next().await
        {
            self.print(&entry, json)?;
        }
        Ok(())
    }

    fn path(&self) -> String {
        format!("/events?kind={}&after={}", self.kind.as_deref().unwrap_or_default(), self.after)
    }

    fn print(&mut self, entry: &FeedEntry, json: bool) -> Result<()> {
        self.after = entry.seq;
        if json {
            return say_json(entry);
        }
        let field = |name| entry.fields.get(name).unwrap_or(&Value::Null);
        let at = jiff::Timestamp::deserialize(field("at")).map(time).unwrap_or_default();
        let kind = if entry.kind == FeedKind::Signal { "signal" } else { "job" };
        let by = field("author")
            .as_str()
            .map(str::to_owned)
            .or_else(|| Some(By::deserialize(field("by")).ok()?.to_string()));
        let by = by.map(|by| format!(" by {by}")).unwrap_or_default();
        let reason = field("reason")
            .as_str()
            .filter(|reason| !reason.is_empty())
            .map(|reason| format!(": {}", text::one_line(reason, 200)));
        let (job, what) =
            (entry.job.as_ref().map_or("all jobs", |job| job.as_str()), field("type").as_str().unwrap_or_default());
        say(format!(
            "{:>6}  {at}  {kind:6}  {job:12}  root {}  {what}{by}{}",
            entry.seq,
            entry.root,
            reason.unwrap_or_default()
        ));
        if let Ok(report) = ResumeReport::deserialize(field("report")) {
            say(indent(&report.to_string()));
        }
        Ok(())
    }
}
