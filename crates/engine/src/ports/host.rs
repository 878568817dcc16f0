use abide_core::{Job, JobId, Missing, NewJob, Notification, Policy, Spec};
use async_trait::async_trait;
use jiff::Timestamp;

/// The machine and its settings.
#[async_trait]
pub trait Host: Send + Sync {
    fn now(&self) -> Timestamp;

    fn new_id(&self) -> JobId;

    fn policy(&self) -> Policy;

    /// Fills a request in from the settings, or says what is wrong with it.
    async fn spec(&self, id: &JobId, request: NewJob) -> Result<Spec, String>;

    fn missing(&self, job: &Job) -> Missing;

    async fn notify(&self, notification: &Notification) -> Result<(), String>;
}
