//! The simulated settings.

use std::sync::Arc;
use std::time::Duration;

use abide_core::*;
use abide_engine::ports::Host;
use async_trait::async_trait;
use jiff::Timestamp;

use crate::history::Fact;
use crate::server::Server;
use crate::tools;

/// An agent that may signal any job.
pub const TRUSTED: &str = "trusted";
/// An agent that may signal none.
pub const GUEST: &str = "guest";
/// Stands for a trusted agent whose signal is aimed at a boundary.
pub const THROWN: &str = "thrown";
pub const MAX_PER_ROOT: u32 = 1;

#[async_trait]
impl Host for Server {
    fn now(&self) -> Timestamp {
        self.world.look_at_clock()
    }

    fn new_id(&self) -> JobId {
        JobId::from_random(std::array::from_fn(|_| self.world.number(0..=255) as u8))
    }

    fn policy(&self) -> Policy {
        let (usual, allow_agents) = (Policy::default(), [TRUSTED, THROWN].map(String::from).into());
        Policy {
            approval_expiry: Duration::from_secs(60),
            foreground: Duration::from_secs(20),
            max_wait: Duration::from_secs(90),
            signals: SignalPolicy { allow_agents, max_per_root: MAX_PER_ROOT, ..usual.signals },
            // Each costs a commit, and a fair run is repeated for each of its commits.
            notify: self.world.setup.stormy,
            ..usual
        }
    }

    async fn spec(&self, id: &JobId, request: NewJob) -> Result<Spec, String> {
        self.spend(&[3]).await;
        let profile = Arc::new(Profile { tools: tools::specs(), ..Profile::default() });
        Ok(Spec {
            task: request.task,
            agent: request.agent.unwrap_or_default(),
            kind: request.kind.unwrap_or_default(),
            dir: request.dir,
            path: None,
            origin: Origin::Nobody,
            root: id.clone(),
            guard: Guard { ask: request.ask.unwrap_or_default(), ..Guard::default() },
            worker: Worker::Model { model: crate::model::NAME.into(), profile },
        })
    }

    fn missing(&self, job: &Job) -> Missing {
        let mut missing = self.world.missing.lock().clone();
        missing.tools.retain(|tool| job.tools_used().contains(&tool.as_str()));
        missing
    }

    async fn notify(&self, notification: &Notification) -> Result<(), String> {
        self.spend(&[5, 2_000]).await;
        self.world.note(None, Fact::Notified(notification.id.clone()));
        if self.world.mishap(20) { Err("the command failed".into()) } else { Ok(()) }
    }
}
