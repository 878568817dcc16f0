//! Following one job's events across restarts of the server.

use std::time::{Duration, Instant};

use abide_core::{Event, JobId, JobView, Record};
use anyhow::Result;
use futures::StreamExt;
use futures::stream::BoxStream;
use reqwest::Method;

use crate::client::{Client, is_passing, job_path};

/// A job whose journal cannot be read or written has no events to say so.
const LOOK_EVERY: Duration = Duration::from_secs(2);
/// After a crash, whoever runs the server gets this long to start it again before a follower does.
const SUPERVISOR_GRACE: Duration = Duration::from_secs(10);
const BACKGROUND_GRACE: Duration = Duration::from_secs(2);

pub enum Update {
    Event(Box<Record>),
    /// The job's state, at a moment when every event that led to it has been given.
    State(Box<JobView>),
    ServerGone {
        crashed: bool,
    },
}

pub struct Follower {
    client: Client,
    job: JobId,
    after: u64,
    events: Option<BoxStream<'static, Result<Record>>>,
    /// How long the stream may be quiet before the job's state is looked at.
    look_after: Duration,
    gone_since: Option<Instant>,
    /// Whether to start the server again after a crash.
    pub revives: bool,
}

impl Follower {
    pub fn new(client: &Client, job: JobId) -> Self {
        Self {
            client: client.clone(),
            job,
            after: 0,
            events: None,
            look_after: LOOK_EVERY,
            gone_since: None,
            revives: true,
        }
    }

    /// Leaves out the events up to this `seq`.
    pub fn after(self, after: u64) -> Self {
        Self { after, ..self }
    }

    pub async fn next(&mut self) -> Result<Update> {
        loop {
            match self.try_next().await {
                Ok(Some(update)) => return Ok(update),
                Ok(None) => {}
                Err(error) if is_passing(&error) => {
                    self.events = None;
                    // A team's server has no lock to look at, so a failed request is the only sign.
                    if self.client.login.is_some() && self.gone_since.replace(Instant::now()).is_none() {
                        return Ok(Update::ServerGone { crashed: true });
                    }
                }
                Err(error) => return Err(error),
            }
            if self.events.is_none() {
                self.client.back_off().await;
            }
        }
    }

    async fn try_next(&mut self) -> Result<Option<Update>> {
        let Some(server) = self.client.running() else { return self.without_server().await };
        if self.client.login.is_none() || self.events.is_some() {
            self.gone_since = None;
        }
        let Some(events) = &mut self.events else {
            self.events = Some(self.client.follow(&server, self.job.as_str(), self.after).await?);
            return Ok(None);
        };
        let broken = match tokio::time::timeout(self.look_after, events.next()).await.ok() {
            Some(Some(Ok(record))) => {
                self.after = record.seq;
                let for_person = matches!(
                    record.event,
                    Event::Ended { .. }
                        | Event::Answered { .. }
                        | Event::Interrupted { .. }
                        | Event::Cancelled { .. }
                        | Event::ApprovalRequested { .. }
                        | Event::ApprovalDecided { .. }
                );
                if for_person {
                    self.look_after = Duration::ZERO;
                }
                return Ok(Some(Update::Event(Box::new(record))));
            }
            Some(Some(Err(_)) | None) => true,
            None => false,
        };
        if broken {
            self.events = None;
            // If it is the journal that broke rather than the connection, this says how.
            let page = job_path(self.job.as_str(), &format!("/events?after={}", self.after))?;
            self.client.send(&server, Method::GET, &page, |request| request).await?;
            return Ok(None);
        }
        let path = job_path(self.job.as_str(), "")?;
        let job: JobView = self.client.send(&server, Method::GET, &path, |request| request).await?.json().await?;
        if job.state.revision > self.after {
            return Ok(None);
        }
        self.look_after = LOOK_EVERY;
        Ok(Some(Update::State(Box::new(job))))
    }

    async fn without_server(&mut self) -> Result<Option<Update>> {
        self.events = None;
        let crashed = self.client.home.server_info();
        let Some(since) = self.gone_since else {
            self.gone_since = Some(Instant::now());
            return Ok(Some(Update::ServerGone { crashed: crashed.is_some() }));
        };
        // A server that was shut down on purpose stays down.
        let grace = crashed.map(|server| if server.background { BACKGROUND_GRACE } else { SUPERVISOR_GRACE });
        if self.revives && grace.is_some_and(|grace| since.elapsed() > grace) {
            self.client.find_or_start().await?;
        }
        Ok(None)
    }
}

pub fn gone_line(crashed: bool) -> &'static str {
    if crashed {
        "The server has gone; waiting for it to come back. Commands keep running."
    } else {
        "The server was shut down. Commands keep running, and any abide command starts it again."
    }
}
