//! Carrying out an order, up to its commit.

use std::sync::Arc;
use std::time::Duration;

use abide_core::*;

use super::{Action, Driver};
use crate::journal::{Change, Journal};
use crate::ports::{Posting, Receipt, StoreError};
use crate::work::Report;
use crate::{Error, results};

/// A call that does not heed its kill must not hold up a drop.
const KILL_TIME: Duration = Duration::from_secs(10);

impl Driver {
    pub(super) async fn obey(&mut self, action: Action, receipt: Option<Receipt>) -> Result<JobView, Error> {
        let mut change = match action {
            Action::Create(start) => {
                let ((spec, beginning), mut context) = (*start, self.context().await?);
                if spec.guard.desktop.is_some() {
                    let (tools, spec) = (&self.shared.ports.tools, Arc::new(spec.clone()));
                    context.surroundings = tools.surroundings(&self.id, &spec, &Desk::default()).await;
                }
                let change = Change::creating(self.id.clone(), create(self.id.clone(), spec, beginning, &context));
                self.go_further(change, context).await
            }
            Action::Decide(input) => {
                self.load().await?;
                self.reconcile();
                let job = self.journal.job().ok_or_else(|| Error::no_job(&self.id))?;
                if self.shared.carried_out(receipt.as_ref()).await?.is_some() {
                    return Ok(job.view());
                }
                self.decide_order(job, *input).await?
            }
            Action::Settle { call, attempt, finding } => {
                self.load().await?;
                let (job, mut blobs) = (self.journal.job().ok_or_else(|| Error::no_job(&self.id))?, Vec::new());
                let input = Input::TakeLateFinding {
                    call,
                    attempt,
                    finding: results::for_journal(job, call, finding, &mut blobs),
                };
                self.decide(job, Report { input, blobs }, self.context().await?).await?
            }
            Action::Drop(by) => return self.drop_job(by).await,
        };
        change.rows.receipt = receipt;
        let view = change.job.view();
        self.commit(change).await?;
        Ok(view)
    }

    async fn decide_order(&self, job: &Job, input: Input) -> Result<Change, Error> {
        let mut context = self.context_for(job, &input).await?;
        match &input {
            // Only its own node's settings count.
            Input::Resume { .. } | Input::Say { .. } | Input::Relay(_) if self.absent_since().is_some() => {}
            Input::ResumeWith { model, .. } => {
                context.models = Some(self.shared.ports.host.models(job, Some(model)).await.map_err(Error::invalid)?)
            }
            Input::Resume { .. } | Input::Say { .. } | Input::Relay(Relay::ResumeStep { .. }) if !job.is_run() => {
                context.models = self.shared.ports.host.models(job, None).await.ok()
            }
            _ => {}
        }
        if input.is_agents_signal() {
            let since = context.now - jiff::SignedDuration::from_hours(24);
            context.agents_signals = self.shared.ports.store.agents_signals(&job.spec.root, since).await?;
        }
        let resumer = match &input {
            _ if !matches!(job.phase, Phase::Paused(_)) => None,
            Input::Resume { by } | Input::ResumeWith { by, .. } => Some(by.clone()),
            Input::Undo { by, order } if job.pause().is_some_and(|pause| pause.order.as_ref() == Some(order)) => {
                Some(by.clone())
            }
            _ => None,
        };
        let cancelled = match &input {
            Input::Resume { .. } | Input::ResumeWith { .. } | Input::Undo { .. } => {
                crate::Engine(self.shared.clone()).cancelled_run(job).await?
            }
            _ => None,
        };
        let now = context.now;
        let decided = match cancelled {
            Some(why) => Err(Refusal::Conflict(why)),
            None => self.decide(job, input.into(), context).await,
        };
        if let (Some(by), Err(Refusal::Conflict(reason) | Refusal::Invalid(reason))) = (resumer, &decided) {
            let signals = vec![job.signal(now, by, Signalled::ResumeFailed { reason: reason.clone() })];
            self.shared.post(Posting { signals, ..Posting::default() }).await?;
        }
        Ok(decided?)
    }

    async fn drop_job(&mut self, by: By) -> Result<JobView, Error> {
        match self.load().await {
            Ok(()) => self.journal.job().map_or(Ok(()), Job::check_may_drop)?,
            // A job that was set aside can only be got rid of.
            Err(StoreError::Unreadable(_)) => {}
            Err(error) => return Err(error.into()),
        }
        let ports = &self.shared.ports;
        let view = ports.store.job(&self.id).await?.ok_or_else(|| Error::no_job(&self.id))?;
        // While its letter is in the outbox, only the job's own row keeps that letter from starting it again.
        let first = ports.store.letters(Some(&view.head.root), 0).await?.into_iter().next();
        if first.is_some_and(|first| first.letter.errand.creates() == Some(&self.id)) {
            return Err(Refusal::Conflict(format!("job {} is still being started; try again shortly", self.id)).into());
        }
        self.running.values().for_each(|operation| operation.kill.cancel());
        // The claims stay until the journal is gone, or a crash in between could make a call run again.
        ports.tools.kill_all(&self.id).await;
        let mut letters = view.letters_for_drop(&by);
        letters.extend(self.journal.job().and_then(|job| job.letter_for_drop(&by, ports.host.now())));
        let dispatches = Vec::from_iter(view.dispatch_for_drop(&by));
        let signal = Signal {
            at: ports.host.now(),
            what: Signalled::Drop,
            job: Some(self.id.clone()),
            root: view.head.root.clone(),
            by,
        };
        let posted = self
            .shared
            .post(Posting {
                drop: Some(self.id.clone()),
                signals: vec![signal],
                letters,
                dispatches,
                ..Posting::default()
            })
            .await;
        self.journal = Journal::new(ports.store.clone(), self.id.clone());
        if posted.is_err() && ports.store.job(&self.id).await?.is_some() {
            posted?;
        }
        self.shared.changed(&self.id);
        // A reflection heeds no kill.
        self.running.iter().filter(|(work, _)| matches!(work, Work::Ask(_))).for_each(|(_, ask)| ask.task.abort());
        // A call that was just setting out could otherwise start its command after the clean-up.
        let _ = tokio::time::timeout(KILL_TIME, async { while self.tasks.join_next().await.is_some() {} }).await;
        ports.tools.clean_up(&self.id).await;
        Ok(view)
    }
}
