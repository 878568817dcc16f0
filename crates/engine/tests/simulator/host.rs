//! The simulated settings.

use std::sync::Arc;

use abide_core::*;
use abide_engine::ports::Host;
use async_trait::async_trait;
use jiff::Timestamp;

use crate::server::Server;
use crate::tools;

#[async_trait]
impl Host for Server {
    fn now(&self) -> Timestamp {
        self.world.now()
    }

    fn new_id(&self) -> JobId {
        JobId::from_random(std::array::from_fn(|_| self.world.number(0..=255) as u8))
    }

    fn policy(&self) -> Policy {
        Policy::default()
    }

    async fn spec(&self, id: &JobId, request: NewJob) -> Result<Spec, String> {
        self.spend(&[3]).await;
        let profile = Arc::new(Profile { tools: tools::specs(), ..Profile::default() });
        Ok(Spec {
            task: request.task,
            agent: "default".into(),
            kind: Kind::Task,
            dir: request.dir,
            path: None,
            origin: Origin::Nobody,
            root: id.clone(),
            worker: Worker::Model { model: crate::model::NAME.into(), profile },
        })
    }

    fn missing(&self, job: &Job) -> Missing {
        let mut missing = self.world.missing.lock().clone();
        missing.tools.retain(|tool| job.tools_used().contains(&tool.as_str()));
        missing
    }
}
