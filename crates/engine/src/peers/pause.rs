//! A pause-all that includes the peers.

use std::time::Duration;

use abide_core::*;
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use crate::ports::{PeerRequest, Receipt, Unanswered};
use crate::{Engine, Error, PauseAllReport, PauseAllVerdict, Remark, UnpausedStep};

/// A peer waits for its plans as long as its own settings say, which are not known here.
const GRACE: Duration = Duration::from_secs(120);

/// What became of the order on one peer.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PeerPause {
    pub name: String,
    pub safe_to_restart: bool,
    pub verdict: PauseAllVerdict,
    /// Why it refused, or that it is silent.
    pub problem: Option<String>,
    pub jobs: Vec<JobView>,
    pub not_paused: Vec<Remark>,
    pub commands: Vec<Remark>,
    pub steps: Vec<UnpausedStep>,
}

impl PeerPause {
    pub(super) fn not_safe(name: &str, problem: String) -> Self {
        let (name, problem, (jobs, not_paused, commands, steps)) = (name.into(), Some(problem), Default::default());
        Self {
            name,
            safe_to_restart: false,
            verdict: PauseAllVerdict::NotSafe,
            problem,
            jobs,
            not_paused,
            commands,
            steps,
        }
    }
}

impl Engine {
    pub async fn pause_all_with_peers(
        &self,
        by: By,
        reason: String,
        wait: bool,
        receipt: Option<Receipt>,
    ) -> Result<PauseAllReport, Error> {
        self.0.policy().signals.check_enabled()?;
        let (engine, names) = (self.clone(), self.peer_names());
        if names.is_empty() {
            return self.pause_all(by, reason, wait, receipt).await;
        }
        self.detached(async move {
            let order = engine.await_reports(&names, receipt.as_ref()).await?;
            let key = receipt
                .as_ref()
                .map_or_else(|| engine.0.ports.host.new_id().to_string(), |it| Hash::of(&it.key).to_string());
            let asking = join_all(names.iter().map(|name| engine.pause_peer(name, &order, &reason, wait, &key)));
            let (peers, own) = tokio::join!(asking, engine.pause_all(by, reason.clone(), wait, receipt.clone()));
            Ok(own?.with_peers(peers.into_iter().collect::<Result<_, _>>()?))
        })
        .await
    }

    /// The order is given first and waited for afterwards, so that a silent peer is known within seconds.
    async fn pause_peer(
        &self,
        name: &str,
        order: &JobId,
        reason: &str,
        wait: bool,
        key: &str,
    ) -> Result<PeerPause, Error> {
        let request = |wait: bool| PeerRequest {
            order: Some(order.clone()),
            ..PeerRequest::post("/pause-all", json!({"reason": reason, "wait": wait}), Some(format!("{key} {wait}")))
        };
        let mut answer = self.read_peer::<PauseAllReport>(name, request(false)).await;
        let took_it = !matches!(answer, Err(Unanswered::Refused { .. } | Unanswered::Unreached(_)));
        if wait && answer.is_ok() {
            answer = self.read_peer(name, PeerRequest { time_limit: self.pause_time() + GRACE, ..request(true) }).await;
        }
        self.note_answer(order, name, took_it, &answer).await?;
        Ok(match answer {
            Ok(PauseAllReport { safe_to_restart, verdict, jobs, not_paused, commands, steps, .. }) => PeerPause {
                name: name.into(),
                safe_to_restart,
                verdict,
                problem: None,
                jobs,
                not_paused,
                commands,
                steps,
            },
            Err(why) => PeerPause::not_safe(name, why.to_string()),
        })
    }

    /// Has the peers that may still hold this server's latest order undo it. None if none of them held it.
    pub(crate) async fn resume_peers(&self) -> Result<Option<ResumeReport>, Error> {
        let Some((order, names)) = self.peers_still_paused().await? else { return Ok(None) };
        let resume = async |name: &String| {
            let request = PeerRequest::post("/resume-all", json!({}), None);
            self.read_peer::<ResumeReport>(name, PeerRequest { order: Some(order.clone()), ..request }).await
        };
        let mut report = ResumeReport::default();
        for (name, answer) in names.iter().zip(join_all(names.iter().map(resume)).await) {
            match answer {
                Ok(part) => report.add_machine(name, part),
                // It has undone the order already.
                Err(Unanswered::Refused { status: 409, .. }) => {}
                Err(why) => {
                    report.note(name, format!("it may still be paused: {why}"));
                    report.still_paused.push(name.clone());
                }
            }
        }
        Ok(Some(report).filter(|report| *report != ResumeReport::default()))
    }
}
