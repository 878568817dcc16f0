//! Forking a job.

use abide_core::{Beginning, By, ForkPoint, Job, JobId, JobView, NewJob};

use crate::driver::Action;
use crate::ports::{Receipt, StoreError};
use crate::{Engine, Error};

#[derive(Clone, Debug)]
pub struct Fork {
    pub by: By,
    /// How many steps to take over. Default: all.
    pub at: Option<u32>,
    pub text: Option<String>,
    pub model: Option<String>,
}

impl Engine {
    /// The new job has its agent's settings as they are now, and the other job's folder, `ask` and limits.
    pub async fn fork(&self, source: &JobId, fork: Fork, receipt: Option<Receipt>) -> Result<JobView, Error> {
        if let Some(job) = self.0.carried_out(receipt.as_ref()).await?.flatten() {
            return self.job(&job).await;
        }
        let JobView { head, state } = self.job(source).await?;
        if let Some(vendor) = head.vendor {
            return Err(Error::invalid(format!(
                "job {source} cannot be forked: {vendor} keeps its conversation, not abide"
            )));
        }
        if head.workflow.is_some() {
            return Err(Error::invalid(format!("{source} is a workflow's run, which has no conversation to fork")));
        }
        let steps = state.steps;
        if fork.at.is_some_and(|at| at > steps) {
            return Err(Error::invalid(format!(
                "job {source} has only {}",
                abide_core::text::count(steps as usize, "step")
            )));
        }
        let source = self.replay(source, fork.at).await?;
        let spec = &source.spec;
        let request = NewJob {
            task: spec.task.clone(),
            dir: spec.dir.clone(),
            agent: Some(spec.agent.clone()),
            kind: Some(spec.kind),
            model: fork.model.or_else(|| Some(source.models[0].name.clone())),
            path: spec.path.clone(),
            ask: Some(spec.guard.ask),
            limits: spec.limits.into(),
            check: spec.check.clone(),
            ..NewJob::default()
        };
        let id = self.0.ports.host.new_id();
        let spec = self.owners_spec(&id, request).await?;
        let point = ForkPoint {
            later_steps: steps.saturating_sub(source.steps),
            source,
            message: fork.text.map(|text| (fork.by, text)),
        };
        self.order(&id, Action::Create(Box::new((spec, Beginning::Fork(Box::new(point))))), receipt).await
    }

    /// The job as it was just after its step `at`.
    async fn replay(&self, id: &JobId, at: Option<u32>) -> Result<Job, Error> {
        let unreadable = |why: abide_core::Inconsistent| StoreError::Unreadable(why.to_string());
        let mut records = self.events(id, 0).await?;
        let first = records
            .first()
            .ok_or_else(|| Error::invalid(format!("the log of job {id} has expired, so it cannot be forked")))?;
        let mut job = Job::new(id.clone(), first).map_err(unreadable)?;
        records.remove(0);
        loop {
            for record in &records {
                // A fork's own history begins with what it inherited.
                if at.is_some_and(|at| job.steps >= at) && !record.event.is_inherited() {
                    return Ok(job);
                }
                job.apply(record).map_err(unreadable)?;
            }
            records = self.events(id, job.seq).await?;
            if records.is_empty() {
                return Ok(job);
            }
        }
    }
}
