//! The workflows that the host has, and the runs that their schedules and webhooks start.

use abide_core::*;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::ports::{Receipt, Webhook, WorkflowCard};
use crate::{Engine, Error};

/// A run's `trigger`.
pub(crate) const BY_SCHEDULE: &str = "schedule";
const BY_WEBHOOK: &str = "webhook";
/// Runs take no slots, so a sender in a loop would otherwise start commands without end.
const MAX_BY_WEBHOOK: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct WorkflowView {
    pub name: String,
    pub description: String,
    /// The defaults.
    #[schema(value_type = Object)]
    pub input: Map<String, Value>,
    /// The inputs that its templates name.
    pub input_names: Vec<String>,
    /// Their ids.
    pub steps: Vec<String>,
    /// What keeps it from running, each with its file and line.
    pub problems: Vec<String>,
    pub schedule: Option<ScheduleView>,
    pub webhook: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ScheduleView {
    pub schedule: String,
    pub last_at: Option<Timestamp>,
    pub last_run: Option<JobId>,
    pub next: Option<Timestamp>,
    /// The time that waits for the last run to end.
    pub queued: Option<Timestamp>,
    /// The times skipped since the last fire.
    pub skipped: Option<Skipped>,
    /// Why it cannot fire now.
    pub problem: Option<String>,
}

impl Engine {
    pub async fn workflows(&self) -> Result<Vec<WorkflowView>, Error> {
        let cards = self.0.ports.host.workflows();
        let schedules = self.schedules(&cards).await?;
        let view = |(card, schedule): (WorkflowCard, _)| WorkflowView {
            name: card.name,
            description: card.workflow.description.clone(),
            input: card.workflow.defaults.clone(),
            input_names: card.workflow.input_names().into_iter().collect(),
            steps: card.workflow.steps.iter().map(|step| step.id.clone()).collect(),
            problems: card.problems,
            schedule,
            webhook: card.webhook.is_some(),
        };
        Ok(cards.into_iter().zip(schedules).map(view).collect())
    }

    pub fn webhook_of(&self, workflow: &str) -> Option<Webhook> {
        self.0.ports.host.workflows().into_iter().find(|card| card.name == workflow)?.webhook
    }

    /// For a delivery whose signature is right.
    pub async fn start_by_webhook(&self, request: NewRun, receipt: Option<Receipt>) -> Result<JobView, Error> {
        if self.0.carried_out(receipt.as_ref()).await?.is_none()
            && self.unfinished_by(&request.workflow, BY_WEBHOOK).await?.len() >= MAX_BY_WEBHOOK
        {
            let why = format!("this webhook has {MAX_BY_WEBHOOK} unfinished runs; send it again when some have ended");
            return Err(Refusal::Braked(why).into());
        }
        self.start_run(NewRun { trigger: Some(BY_WEBHOOK.into()), ..request }, receipt).await
    }

    /// It can be repeated.
    pub(crate) async fn start_by_schedule(&self, id: &JobId, request: NewRun, restored: bool) -> Result<(), Error> {
        if self.0.ports.store.job(id).await?.is_some() {
            return Ok(());
        }
        let workflow = request.workflow.clone();
        let why = match restored {
            true => "the store was restored from a backup, and it may have run since that backup".to_owned(),
            false => match self.create_run(id, request, None).await {
                Err(Error::Refused(why)) => why.to_string(),
                created => return created.map(drop),
            },
        };
        tracing::warn!("the schedule of the workflow {workflow} did not start its run {id}: {why}");
        Ok(())
    }

    pub(crate) async fn unfinished_by(&self, workflow: &str, trigger: &str) -> Result<Vec<JobId>, Error> {
        let heads = self.unfinished_runs(Some(workflow)).await?.into_iter().map(|run| run.head);
        Ok(heads.filter(|head| head.trigger.as_deref() == Some(trigger)).map(|head| head.id).collect())
    }
}
