//! Undoing a pause-all, at the next start or on request.
//!
//! The order is removed with its report, and a receipt keeps a resume from being given twice.

use abide_core::*;
use futures::{StreamExt, TryStreamExt, stream};

use crate::nodes::LockHeld;
use crate::pause_all::{AT_ONCE, STORE_RETRY, is_held};
use crate::ports::{PauseOrder, Posting, Receipt, StoreError};
use crate::{Engine, Error};

type Group = fn(&mut ResumeReport) -> &mut Vec<ResumeLine>;

fn no_order() -> Error {
    Error::conflict("no `pause --all` is in force; `abide resume JOB` resumes one job")
}

impl Engine {
    /// Undoes the order without a restart.
    pub async fn resume_all(&self, by: By, receipt: Option<Receipt>) -> Result<ResumeReport, Error> {
        self.0.ports.host.policy().signals.check_enabled()?;
        let engine = self.clone();
        self.detached(async move {
            let of_peers = if engine.peer_names().is_empty() { None } else { engine.resume_peers().await? };
            let own = engine.resume_own(by, receipt, |_| Ok(())).await?;
            let Some(mut whole) = of_peers else { return own.ok_or_else(no_order) };
            own.into_iter().for_each(|own| whole.add_machine(&engine.name(), own));
            Ok(whole)
        })
        .await
    }

    /// For a peer that undoes its own order, which it knows as `theirs`. It is never passed on.
    pub async fn resume_all_for(
        &self,
        peer: String,
        theirs: Option<JobId>,
        receipt: Option<Receipt>,
    ) -> Result<ResumeReport, Error> {
        self.0.ports.host.policy().signals.check_enabled()?;
        let (engine, by, name) = (self.clone(), By::Peer { name: peer.clone(), agent: None }, self.name());
        let check = move |order: &PauseOrder| match order.for_peers.get(&peer) {
            Some(given) if theirs.is_some_and(|theirs| theirs != *given) => Err(no_order()),
            Some(_) if order.is_only_for_peers && order.for_peers.len() == 1 => Ok(()),
            Some(_) => {
                let why = format!("someone else has paused {name} too, so `abide resume --all` must be given there");
                Err(Error::forbidden(why))
            }
            None => Err(Error::conflict("a peer may undo only a pause-all that it gave")),
        };
        self.detached(async move { engine.resume_own(by, receipt, check).await?.ok_or_else(no_order) }).await
    }

    /// None if no order is in force.
    async fn resume_own(
        &self,
        by: By,
        receipt: Option<Receipt>,
        check: impl FnOnce(&PauseOrder) -> Result<(), Error>,
    ) -> Result<Option<ResumeReport>, Error> {
        let _turn = self.0.pause_all.take(&self.0).await?;
        if self.0.carried_out(receipt.as_ref()).await?.is_some() {
            return Ok(Some(ResumeReport::default()));
        }
        let Some(order) = self.0.ports.store.pause_order().await? else { return Ok(None) };
        check(&order)?;
        self.undo_order(order, by, receipt, None).await.map(Some)
    }

    /// It holds the turn from before the first request, so that a new order is not taken for the old one.
    pub(crate) async fn resume_after_start(self, _lock: LockHeld) {
        let undo = || async {
            // A commit that reported an error may have removed it, and the report must not be made twice.
            let Some(order) = self.0.ports.store.pause_order().await? else { return Ok(()) };
            self.undo_order(order, By::Abide, None, self.0.cluster.as_ref().map(|cluster| cluster.name()))
                .await
                .map(drop)
        };
        while let Err(error) = undo().await {
            tracing::error!(%error, "could not resume the jobs of `pause --all` yet");
            tokio::time::sleep(STORE_RETRY).await;
        }
    }

    /// A node's start resumes only the jobs that it had, since the other nodes may still be about to reboot.
    async fn undo_order(
        &self,
        mut order: PauseOrder,
        by: By,
        receipt: Option<Receipt>,
        node: Option<&str>,
    ) -> Result<ResumeReport, Error> {
        let is_due = |job: &JobId| {
            node.zip(order.nodes.get(job)).is_none_or(|(started, had_it)| started == had_it || self.was_removed(had_it))
        };
        let (due, rest): (Vec<JobId>, _) = std::mem::take(&mut order.jobs).into_iter().partition(is_due);
        let undoing = stream::iter(due).map(|job| self.undo_for(job, &order.id, by.clone()));
        for (group, line) in undoing.buffered(AT_ONCE).try_collect::<Vec<_>>().await? {
            // It may have joined the order again since its node last started.
            order.resumed.remove(&line.job);
            group(&mut order.resumed).push(line);
        }
        let report = order.resumed.clone();
        let posting = match rest[..] {
            [] => Posting { pause_order: Some(None), ..self.conclusion(&order, &report, by).await? },
            _ => Posting {
                pause_order: Some(Some(PauseOrder { jobs: rest.into_iter().collect(), ..order })),
                ..Posting::default()
            },
        };
        let has_parts = !posting.documents.is_empty();
        let posted = self.0.post(Posting { receipt, ..posting }).await;
        if has_parts {
            self.0.reports_changed.notify_one();
        }
        Ok(posted.map(|()| report)?)
    }

    /// What tells everyone of a report. It goes to the server's log at once.
    pub(crate) fn reporting(&self, id: String, order: &JobId, report: ResumeReport, by: By) -> Posting {
        let (at, text, policy) = (self.now(), report.to_string(), self.0.policy());
        tracing::info!("{text}");
        let what = Signalled::PauseAllReport { report: report.clone() };
        let signals = vec![Signal { at, what, job: None, root: order.clone(), by }];
        let notification =
            Notification { id, at, r#type: Occasion::PauseAllReport, text, job: None, report: Some(report) };
        let dispatches = notification.dispatches(&policy.destinations);
        Posting {
            signals,
            dispatches,
            outbox: Vec::from_iter(policy.notify.then_some(notification)),
            ..Posting::default()
        }
    }

    /// Returns the job's line, and the group of the report that it belongs in.
    async fn undo_for(&self, job: JobId, order: &JobId, by: By) -> Result<(Group, ResumeLine), Error> {
        self.await_jobs(std::slice::from_ref(&job), |job| job.state.status == Status::Pausing).await?;
        let receipt = Receipt::own(format!("abide/pause-all/{order}/{job}"));
        let undo = Input::Undo { by, order: order.clone() };
        let mut undone = self.act(&job, undo.clone(), Some(receipt)).await;
        if undone.as_ref().is_ok_and(|view| is_held(view, order)) {
            // The receipt is from an undoing that broke off, and the job has joined the order again since.
            undone = self.act(&job, undo, None).await;
        }
        let view = self.views(std::slice::from_ref(&job)).await?.pop();
        let still_held = view.as_ref().is_some_and(|view| is_held(view, order));
        let (group, reason): (Group, _) = match undone {
            Ok(view) if view.state.status == Status::NeedsReview => (|report| &mut report.failed, view.state.reason),
            Ok(_) => (|report| &mut report.resumed, None),
            Err(Error::NotFound(_)) => (|report| &mut report.skipped, Some("it was dropped".into())),
            // Its plan is not saved yet. The order must stand until it is, or nothing would ever resume the job.
            Err(error @ Error::Refused(Refusal::Conflict(_))) if still_held => return Err(error),
            Err(Error::Refused(Refusal::Conflict(why))) => (|report| &mut report.skipped, Some(why)),
            Err(error @ (Error::Refused(_) | Error::Store(StoreError::Unreadable(_)))) => {
                (|report| &mut report.failed, Some(error.to_string()))
            }
            Err(error) => return Err(error),
        };
        let (agent, machine) =
            view.as_ref().map(|view| (Some(view.head.agent.clone()), view.state.node.clone())).unwrap_or_default();
        let saved = view.into_iter().flat_map(|view| view.state.saved_work);
        Ok((
            group,
            ResumeLine { job, reason, branches: saved.filter_map(|folder| folder.branch).collect(), agent, machine },
        ))
    }
}
