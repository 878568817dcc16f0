//! Starting workflows' runs, and finding them.

use abide_core::*;

use crate::driver::Action;
use crate::journal::Journal;
use crate::nodes::NodeRequest;
use crate::ports::{JobFilter, Listing, Receipt};
use crate::{Engine, Error};

impl Engine {
    pub async fn start_run(&self, request: NewRun, mut receipt: Option<Receipt>) -> Result<JobView, Error> {
        let passed_on = |receipt| NodeRequest::StartRun { request: request.clone(), receipt };
        match self.begin_elsewhere(request.node.as_deref(), &request.dir, &mut receipt, passed_on).await? {
            Some(view) => Ok(view),
            None => self.start_run_here(request, receipt).await,
        }
    }

    pub(crate) async fn start_run_here(&self, request: NewRun, receipt: Option<Receipt>) -> Result<JobView, Error> {
        if let Some(run) = self.0.carried_out(receipt.as_ref()).await?.flatten() {
            return self.job(&run).await;
        }
        self.create_run(&self.0.ports.host.new_id(), request, receipt).await
    }

    pub(crate) async fn create_run(
        &self,
        id: &JobId,
        request: NewRun,
        receipt: Option<Receipt>,
    ) -> Result<JobView, Error> {
        let trigger = request.trigger.clone();
        let mut spec = self.0.ports.host.run_spec(id, request).await?;
        spec.lineage = Lineage { requester: Some(OWNER.into()), trigger, ..Lineage::default() };
        self.order(id, Action::fresh(spec), receipt).await
    }

    /// It can be repeated.
    pub(crate) async fn wrap(&self, run: &JobId, job: &JobId, continues: Option<JobId>) -> Result<(), Error> {
        if self.0.ports.store.job(run).await?.is_none() {
            let spec = Wrap::spec(self.job(job).await?.head, continues);
            self.order(run, Action::fresh(spec), None).await?;
        }
        Ok(())
    }

    /// By its id, or a unique prefix of that.
    pub async fn resolve_run(&self, name: &str) -> Result<JobView, Error> {
        let unknown = || {
            Error::NotFound(format!("there is no run `{}`; `abide workflow runs` lists them", text::one_line(name, 80)))
        };
        let view = match self.resolve(name).await {
            Err(Error::NotFound(_)) => return Err(unknown()),
            id => self.job(&id?).await?,
        };
        Some(view).filter(|view| view.head.workflow.is_some()).ok_or_else(unknown)
    }

    /// With its steps' whole outputs, for as long as its log is kept.
    pub async fn whole_run(&self, name: &str) -> Result<RunView, Error> {
        let mut view = self.resolve_run(name).await?;
        if view.state.progress.iter().any(|step| step.output_is_cut) {
            let mut journal = Journal::new(self.0.ports.store.clone(), view.head.id.clone());
            journal.catch_up().await?;
            let kept =
                journal.job().and_then(|run| run.progress.as_ref()).into_iter().flat_map(|progress| &progress.steps);
            for (step, kept) in view.state.progress.iter_mut().zip(kept).filter(|(step, _)| step.output_is_cut) {
                (step.output, step.output_is_cut) = (kept.output.as_deref().cloned().unwrap_or_default(), false);
            }
        }
        Ok(view.into_run().expect("it was found as a run"))
    }

    /// Gives a run an order, and returns once its steps' jobs have it too.
    pub async fn act_on_run(&self, name: &str, input: Input, receipt: Option<Receipt>) -> Result<RunView, Error> {
        let JobHead { id, root, workflow, .. } = self.resolve_run(name).await?.head;
        // A step's job may have been paused a moment ago.
        self.await_letters(Some(&root)).await;
        let wrapped = match workflow.and_then(|run| run.wraps).filter(|_| matches!(input, Input::Resume { .. })) {
            Some(job) => self.0.ports.store.job(&job).await?,
            None => None,
        };
        // Once its job is over, the run itself says why it cannot go on.
        let goes_on = |job: &JobView| !job.state.status.is_ended() && job.state.status != Status::Stopping;
        match wrapped.filter(goes_on).map(|job| job.head.id) {
            Some(job) => {
                let resumed = self.act(&job, input, receipt).await?;
                self.await_letters(Some(&root)).await;
                self.whole_run(resumed.state.wrapper.unwrap_or(id).as_str()).await
            }
            None => {
                self.act(&id, input, receipt).await?;
                self.await_letters(Some(&root)).await;
                self.whole_run(id.as_str()).await
            }
        }
    }

    pub(crate) async fn unfinished_runs(&self, workflow: Option<&str>) -> Result<Vec<JobView>, Error> {
        let workflow = workflow.map(str::to_owned);
        self.unfinished_in(JobFilter { listing: Listing::Runs, workflow, ..JobFilter::default() }).await
    }

    /// Why a step's job has nothing to be resumed for. A later turn is no work of the run's.
    pub(crate) async fn cancelled_run(&self, job: &Job) -> Result<Option<String>, Error> {
        let (Origin::Run { run, .. }, 0) = (&job.spec.origin, job.turn.number) else { return Ok(None) };
        let state = self.0.ports.store.job(run).await?.map(|run| run.state);
        let cancelled = state.filter(|state| matches!(state.status, Status::Stopping | Status::Stopped));
        Ok(cancelled.map(|state| {
            format!(
                "job {} cannot be resumed: its run {run} was cancelled ({})",
                job.id,
                state.reason.unwrap_or_default()
            )
        }))
    }
}
