//! The ports as the engine gets them: no secret comes out, and no command starts while its job's folder is swept.

use std::sync::Arc;

use abide_agents::{KeySource, Providers};
use abide_core::{Concern, Desk, Failure, Finding, JobId, Judgement, Preparation, Reply, SavedFolder, Spec, text};
use abide_engine::ports::{Attempt, ModelRequest, Models, Output, Peek, Ports, SaveWork, Scripts, ToolCall, Tools};
use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use crate::host::Machine;
use crate::retention::Sweeping;
use crate::secrets::Secrets;
use crate::settings::split_model;

struct Guarded {
    tools: Arc<dyn Tools>,
    models: Arc<dyn Models>,
    machine: Arc<Machine>,
    sweeping: Sweeping,
}

pub fn guard(ports: Ports, machine: Arc<Machine>, sweeping: Sweeping) -> Ports {
    let guarded = Arc::new(Guarded { tools: ports.tools, models: ports.models, machine, sweeping });
    Ports { tools: guarded.clone(), models: guarded, ..ports }
}

impl Guarded {
    /// A command that outlived the last server may have printed a key that this one has not asked for yet.
    async fn secrets_for(&self, call: &ToolCall) -> Secrets {
        if let Some(model) = call.spec.worker.models().first()
            && let Ok(provider) = split_model(&model.name).and_then(|(name, _)| self.machine.provider(name))
            && matches!(provider.key, KeySource::Command(_))
            && !abide_agents::keys_read().iter().any(|(name, _)| *name == provider.name)
        {
            // The job's next request reports a failure.
            let _ = provider.key().await;
        }
        self.machine.secrets()
    }

    async fn hide(&self, call: &ToolCall, finding: Finding<Output>) -> Finding<Output> {
        match finding {
            Finding::Finished(mut output) => {
                self.secrets_for(call).await.hide_output(&mut output);
                Finding::Finished(output)
            }
            Finding::Refused(why) => Finding::Refused(self.machine.secrets().hide(&why)),
            Finding::Uncertain { evidence } => {
                Finding::Uncertain { evidence: self.secrets_for(call).await.hide(&evidence) }
            }
            Finding::NeverRan | Finding::Running => finding,
        }
    }
}

#[async_trait]
impl Models for Guarded {
    async fn ask(&self, request: ModelRequest) -> Result<Reply, Failure> {
        let hide = |text: String| self.machine.secrets().hide(&text);
        match self.models.ask(request).await {
            Ok(reply) => Ok(Reply { warning: reply.warning.map(hide), ..reply }),
            Err(failure) => Err(Failure { message: hide(failure.message), ..failure }),
        }
    }
}

#[async_trait]
impl Tools for Guarded {
    async fn prepare(&self, call: &ToolCall) -> Preparation {
        match self.tools.prepare(call).await {
            Preparation::Refused(why) => Preparation::Refused(self.machine.secrets().hide(&why)),
            Preparation::OnDisplay { terms, concern } => {
                // It quotes a window's title.
                let concern = concern.map(|concern| match concern {
                    Concern::Sensitive(why) => Concern::Sensitive(self.machine.secrets().hide(&why)),
                    Concern::Permission(why) => Concern::Permission(self.machine.secrets().hide(&why)),
                });
                Preparation::OnDisplay { terms, concern }
            }
            ready @ (Preparation::Deferred(_)
            | Preparation::Ready(_)
            | Preparation::Split { .. }
            | Preparation::HandOver(_)) => ready,
        }
    }

    async fn judge(&self, call: &ToolCall) -> Judgement {
        match self.tools.judge(call).await {
            // It can quote a page.
            Judgement::Sensitive(why) => Judgement::Sensitive(self.machine.secrets().hide(&why)),
            judgement => judgement,
        }
    }

    async fn run(&self, attempt: &Attempt, kill: CancellationToken) -> Finding<Output> {
        self.sweeping.done_with(&attempt.call.job).await;
        self.hide(&attempt.call, self.tools.run(attempt, kill).await).await
    }

    async fn settle(&self, attempt: &Attempt) -> Finding<Output> {
        self.hide(&attempt.call, self.tools.settle(attempt).await).await
    }

    async fn peek(&self, attempt: &Attempt, max_chars: usize) -> Peek {
        if max_chars == 0 {
            return self.tools.peek(attempt, 0).await;
        }
        let secrets = self.secrets_for(&attempt.call).await;
        let peek = self.tools.peek(attempt, max_chars.saturating_add(secrets.longest_bytes())).await;
        let start = peek.tail.len() - text::tail(&peek.tail, max_chars).len();
        Peek { tail: secrets.hide_from(&peek.tail, start), ..peek }
    }

    async fn surroundings(&self, job: &JobId, spec: &Arc<Spec>, desk: &Desk) -> Option<String> {
        Some(self.machine.secrets().hide(&self.tools.surroundings(job, spec, desk).await?))
    }

    async fn save_work(&self, order: &SaveWork) -> Vec<SavedFolder> {
        self.sweeping.done_with(&order.job).await;
        let (folders, secrets) = (self.tools.save_work(order).await, self.machine.secrets());
        folders.iter().filter_map(|folder| secrets.hide_in(folder).ok()).collect()
    }

    async fn release(&self, attempt: &Attempt) {
        self.tools.release(attempt).await;
    }

    /// A program learns only results, in which secrets are hidden already.
    fn scripts(&self) -> Option<&dyn Scripts> {
        self.tools.scripts()
    }

    async fn kill_all(&self, job: &JobId) {
        self.tools.kill_all(job).await;
    }

    async fn clean_up(&self, job: &JobId) {
        self.tools.clean_up(job).await;
    }
}
