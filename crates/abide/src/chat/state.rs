//! What the chat knows, and how news from the server changes it.

use std::collections::BTreeMap;

use abide_core::{CallId, Event, JobView, NewJob, Purpose, Record, RequestId, Status};
use abide_engine::Live;
use anyhow::Result;

use super::approval::Approval;
use super::editor::{Editor, History};
use super::items;
use super::link::{Link, News, Order};
use super::transcript::Transcript;
use crate::cli::{Update, no_sandbox};
use crate::client::Client;

pub struct State {
    pub link: Link,
    pub job: Option<JobView>,
    pub transcript: Transcript,
    pub editor: Editor,
    pub history: History,
    pub approval: Option<Approval>,
    /// The request that the model is working on.
    request: Option<RequestId>,
    /// The two streams run apart, so a reply's text is kept until the journal has the reply.
    draft: Option<(RequestId, String)>,
    pub outputs: BTreeMap<CallId, String>,
    /// While the server is away: whether it crashed.
    pub gone: Option<bool>,
    /// An answer to the last key, which the next one removes.
    pub hint: Option<&'static str>,
}

impl State {
    pub fn new(client: &Client, new: NewJob) -> Self {
        let (job, transcript, editor, history, approval, request, draft, outputs, gone, hint) = Default::default();
        let link = Link::new(client, new);
        Self { link, job, transcript, editor, history, approval, request, draft, outputs, gone, hint }
    }

    pub fn open(&mut self, job: JobView) {
        if self.link.follow(&job) {
            self.transcript.expect_earlier();
        }
        if let Some(why) = &job.head.guard.sandbox_missing {
            self.transcript.note(items::warning(&no_sandbox(why)));
        }
        if job.state.log_expired {
            let answer = job.state.answer.as_deref().unwrap_or_default();
            self.transcript.note(items::plain(&format!("The log has expired (retention.logs).\n\n{answer}")));
        }
        self.take_job(job);
    }

    pub fn take_news(&mut self, news: News) -> Result<()> {
        match news {
            News::Update(Update::Event(record)) => self.take_record(*record),
            News::Update(Update::State(job)) => self.take_job(*job),
            News::Update(Update::ServerGone { crashed }) => self.gone = Some(crashed),
            News::Live(Live { request, text, outputs }) => {
                self.draft = request.map(|request| (request, text)).or(self.draft.take());
                self.outputs = outputs;
            }
            News::Earlier(story) => self.transcript.take_earlier(*story),
            News::Answer(Ok(job)) => {
                if self.job.is_some() {
                    self.take_job(*job)
                } else {
                    self.open(*job)
                }
                self.link.answered();
            }
            News::Answer(Err(error)) => self.take_refusal(&error),
            News::Lost(error) => return Err(error),
        }
        Ok(())
    }

    fn take_record(&mut self, record: Record) {
        self.gone = None;
        match &record.event {
            Event::Requested { request, purpose, .. } => self.request = (*purpose == Purpose::Work).then_some(*request),
            Event::Replied { .. }
            | Event::ReplyUnusable { .. }
            | Event::RequestFailed { .. }
            | Event::RequestAbandoned { .. } => self.request = None,
            _ => {}
        }
        self.transcript.take(record);
    }

    fn take_job(&mut self, job: JobView) {
        self.gone = None;
        if self.job.as_ref().is_some_and(|known| known.state.revision > job.state.revision) {
            return;
        }
        let held = job.state.approvals.first();
        if held.map(|held| &held.id) != self.approval.as_ref().map(|approval| &approval.held.id) {
            self.drop_approval();
            self.approval = held.cloned().map(Approval::new);
            if held.is_some() {
                self.transcript.show_approval();
            }
        }
        self.job = Some(job);
    }

    /// A reason that was being written may still be worth sending as a message.
    pub fn drop_approval(&mut self) {
        if let Some(reason) = self.approval.take().and_then(|approval| approval.reason) {
            self.editor.put_back(reason.text());
        }
    }

    fn take_refusal(&mut self, error: &anyhow::Error) {
        let Some(order) = self.link.answered() else { return };
        let what = match &*order {
            Order::Say(_) => "Not sent",
            Order::Pause => "Not paused",
            Order::Resume => "Not continued",
            Order::Cancel => "Not cancelled",
            Order::End => "Not ended",
            Order::TakeOver => "Not taken over",
            Order::HandBack => "Not handed back",
            Order::Decide { .. } => {
                self.approval = self.approval.take().map(Approval::ask_again);
                "Not answered"
            }
        };
        let kept = order.words().map_or("", |words| {
            self.editor.put_back(words);
            "\nYour text is back in the input."
        });
        self.transcript.tell(items::failure(&format!("{what}: {error:#}{kept}")));
    }

    /// The reply so far.
    pub fn draft(&self) -> Option<&str> {
        let (request, text) = self.draft.as_ref()?;
        (self.request == Some(*request) && !text.trim().is_empty()).then_some(text)
    }

    pub fn is_working(&self) -> bool {
        use Status::*;
        self.job.as_ref().is_some_and(|job| match job.state.status {
            Queued | Running | Waiting | NeedsApproval | Pausing => true,
            // A unit that ends rouses the chat.
            Idle => !job.state.commands.is_empty(),
            NeedsReview | Paused | Stopping | Done | Failed | Stopped | TimedOut => false,
        })
    }

    /// Whether the picture changes as time passes.
    pub fn is_moving(&self) -> bool {
        let lingers = |job: &JobView| job.state.status == Status::Stopping || !job.state.commands.is_empty();
        self.is_working() || !self.link.unanswered.is_empty() || self.job.as_ref().is_some_and(lingers)
    }
}
