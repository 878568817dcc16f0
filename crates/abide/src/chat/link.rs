//! The chat's side of the server. All of it runs in tasks, so that typing never waits.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use abide_core::story::Story;
use abide_core::{JobId, JobView, NewJob};
use abide_engine::Live;
use abide_server::{ApprovalBody, MessageBody, PauseBody};
use anyhow::{Context, Result};
use futures::StreamExt;
use reqwest::Method;
use serde_json::json;
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;

use crate::cli::{Follower, Update};
use crate::client::{Client, job_path};

/// A long job shows this many of its latest events first, so that it opens as fast as a short one.
const FIRST_EVENTS: u64 = 400;
/// A burst of events must not become a burst of requests.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// A job that is busier than the terminal must not fill the memory.
const MAX_WAITING_NEWS: usize = 64;

pub enum Order {
    Say(String),
    Pause,
    Resume,
    Cancel,
    End,
    TakeOver,
    HandBack,
    Decide { approval: String, body: ApprovalBody },
}

impl Order {
    /// What the person wrote.
    pub fn words(&self) -> Option<&str> {
        match self {
            Self::Say(text) => Some(text),
            Self::Decide { body, .. } => body.reason.as_deref(),
            Self::Pause | Self::Resume | Self::Cancel | Self::End | Self::TakeOver | Self::HandBack => None,
        }
    }

    async fn give(&self, client: &Client, job: Option<&JobId>, new: &NewJob) -> Result<JobView> {
        let path = |rest| job_path(job.context("no job has started")?.as_str(), rest);
        match self {
            Self::Say(task) if job.is_none() => {
                client.post("/jobs", &NewJob { task: task.clone(), ..new.clone() }).await
            }
            Self::Say(text) => client.post(&path("/messages")?, &MessageBody { text: text.clone() }).await,
            Self::Pause => client.post(&path("/pause")?, &PauseBody { plan: Some(false), reason: None }).await,
            Self::Resume => client.post(&path("/resume")?, &json!({})).await,
            Self::Cancel => client.post(&path("/cancel")?, &json!({})).await,
            Self::End => client.post(&path("/end")?, &json!({})).await,
            Self::TakeOver => client.post(&path("/desktop/take-over")?, &json!({})).await,
            Self::HandBack => client.post(&path("/desktop/hand-back")?, &json!({})).await,
            Self::Decide { approval, body } => client.post(&format!("/approvals/{approval}"), body).await,
        }
    }
}

pub enum News {
    Update(Update),
    Live(Live),
    /// All that came before the first event that was followed.
    Earlier(Box<Story>),
    /// To the oldest unanswered order.
    Answer(Result<Box<JobView>>),
    /// The job cannot be followed any more.
    Lost(anyhow::Error),
}

pub struct Link {
    pub client: Client,
    /// What the first message starts, if there is no job.
    pub new: NewJob,
    /// Only the first is on its way, so that they arrive in the order they were given.
    pub unanswered: VecDeque<(Arc<Order>, Instant)>,
    job: Option<JobId>,
    changed: Arc<Notify>,
    sender: mpsc::Sender<News>,
    news: mpsc::Receiver<News>,
    tasks: JoinSet<Result<()>>,
}

impl Link {
    pub fn new(client: &Client, new: NewJob) -> Self {
        let (sender, news) = mpsc::channel(MAX_WAITING_NEWS);
        let (unanswered, job, changed, tasks) = Default::default();
        Self { client: client.clone(), new, unanswered, job, changed, sender, news, tasks }
    }

    /// Returns whether [`News::Earlier`] is to come.
    pub fn follow(&mut self, job: &JobView) -> bool {
        let (client, id, news) = (&self.client, &job.head.id, &self.sender);
        self.job = Some(id.clone());
        if job.state.log_expired {
            return false;
        }
        let after = job.state.revision.saturating_sub(FIRST_EVENTS);
        self.tasks.spawn(events(Follower::new(client, id.clone()).after(after), self.changed.clone(), news.clone()));
        self.tasks.spawn(states(client.clone(), id.clone(), self.changed.clone(), news.clone()));
        self.tasks.spawn(live(client.clone(), id.clone(), news.clone()));
        if after > 0 {
            self.tasks.spawn(earlier(Follower::new(client, id.clone()), after, news.clone()));
        }
        after > 0
    }

    pub fn give(&mut self, order: Order) {
        self.unanswered.push_back((Arc::new(order), Instant::now()));
        if self.unanswered.len() == 1 {
            self.send_first();
        }
    }

    /// Takes the order that was answered, and sends the next.
    pub fn answered(&mut self) -> Option<Arc<Order>> {
        let (order, _) = self.unanswered.pop_front()?;
        self.send_first();
        Some(order)
    }

    fn send_first(&mut self) {
        let Some((order, _)) = self.unanswered.front().cloned() else { return };
        let (client, job, new, news) = (self.client.clone(), self.job.clone(), self.new.clone(), self.sender.clone());
        self.tasks.spawn(async move {
            let answer = order.give(&client, job.as_ref(), &new).await;
            tell(&news, News::Answer(answer.map(Box::new))).await
        });
    }

    pub async fn next(&mut self) -> News {
        loop {
            tokio::select! {
                Some(news) = self.news.recv() => return news,
                Some(ended) = self.tasks.join_next() => {
                    if let Err(error) = ended.unwrap_or_else(|panic| Err(panic.into())) {
                        return News::Lost(error);
                    }
                }
            }
        }
    }
}

async fn tell(sender: &mpsc::Sender<News>, news: News) -> Result<()> {
    sender.send(news).await.ok().context("the chat has closed")
}

async fn events(mut follower: Follower, changed: Arc<Notify>, news: mpsc::Sender<News>) -> Result<()> {
    loop {
        let update = follower.next().await?;
        if matches!(update, Update::Event(_)) {
            changed.notify_one();
        }
        tell(&news, News::Update(update)).await?;
    }
}

/// The follower gives the state only when the job is quiet. It is also the one to deal with failures.
async fn states(client: Client, job: JobId, changed: Arc<Notify>, news: mpsc::Sender<News>) -> Result<()> {
    let path = job_path(job.as_str(), "")?;
    loop {
        changed.notified().await;
        if let Some(server) = client.running()
            && let Ok(response) = client.send(&server, Method::GET, &path, |request| request).await
            && let Ok(job) = response.json().await
        {
            tell(&news, News::Update(Update::State(job))).await?;
        }
        tokio::time::sleep(LOOK_INTERVAL).await;
    }
}

async fn live(client: Client, job: JobId, news: mpsc::Sender<News>) -> Result<()> {
    let path = job_path(job.as_str(), "/live")?;
    loop {
        if let Some(server) = client.running()
            && let Ok(mut stream) = client.stream(&server, &path).await
        {
            while let Some(Ok(live)) = stream.next().await {
                tell(&news, News::Live(live)).await?;
            }
        }
        client.back_off().await;
    }
}

async fn earlier(mut follower: Follower, until: u64, news: mpsc::Sender<News>) -> Result<()> {
    follower.revives = false;
    let mut story = Story::default();
    while story.seq < until {
        if let Update::Event(record) = follower.next().await? {
            story.take(&record);
        }
        // The keys are handled on this thread too.
        tokio::task::coop::consume_budget().await;
    }
    tell(&news, News::Earlier(Box::new(story))).await
}
