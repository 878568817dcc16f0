use std::time::Duration;

use abide_core::{Job, JobId, Missing, Model, NewJob, Notification, Policy, Spec};
use async_trait::async_trait;
use jiff::Timestamp;

/// The machine and its settings.
#[async_trait]
pub trait Host: Send + Sync {
    fn now(&self) -> Timestamp;

    /// How long the machine has been asleep since a moment that `now` gave.
    fn slept_since(&self, since: Timestamp) -> Duration;

    fn new_id(&self) -> JobId;

    fn policy(&self) -> Policy;

    /// Fills a request in from the settings, or says what is wrong with it.
    async fn spec(&self, id: &JobId, request: NewJob) -> Result<Spec, String>;

    /// The job's models as the settings now describe them, with `first` in place of its own if given.
    async fn models(&self, job: &Job, first: Option<&str>) -> Result<Vec<Model>, String>;

    fn missing(&self, job: &Job) -> Missing;

    async fn notify(&self, notification: &Notification) -> Result<(), String>;
}
