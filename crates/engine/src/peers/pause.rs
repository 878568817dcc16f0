//! A pause-all that includes the peers.

use std::time::Duration;

use abide_core::*;
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use crate::ports::{PeerRequest, Receipt, Unanswered};
use crate::{Engine, Error, PauseAllReport, PauseAllVerdict, Remark};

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
            let (peers, own) = (peers.into_iter().collect::<Result<Vec<_>, _>>()?, own?);
            let verdict = peers.iter().map(|peer| peer.verdict).fold(own.verdict, PauseAllVerdict::max);
            Ok(PauseAllReport { safe_to_restart: verdict == PauseAllVerdict::Safe, verdict, peers, ..own })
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
        let (name, problem) = (name.to_owned(), answer.as_ref().err().map(Unanswered::to_string));
        let (verdict, jobs, not_paused, commands) = match answer {
            Ok(PauseAllReport { verdict, jobs, not_paused, commands, .. }) => (verdict, jobs, not_paused, commands),
            Err(_) => (PauseAllVerdict::NotSafe, Vec::new(), Vec::new(), Vec::new()),
        };
        Ok(PeerPause {
            name,
            safe_to_restart: verdict == PauseAllVerdict::Safe,
            verdict,
            problem,
            jobs,
            not_paused,
            commands,
        })
    }

    /// Has the peers that took the standing order undo it. Their parts of the report follow.
    pub(crate) async fn resume_peers(&self) -> Result<(), Error> {
        let Some(order) = self.0.ports.store.pause_order().await?.filter(|order| order.has_peers) else {
            return Ok(());
        };
        let resume = async |name: String| {
            let request =
                PeerRequest { order: Some(order.id.clone()), ..PeerRequest::post("/resume-all", json!({}), None) };
            if let Err(why) = self.call_peer(&name, request).await {
                tracing::warn!("{why}");
            }
        };
        join_all(self.peers_that_took(&order.id).await?.into_iter().map(resume)).await;
        Ok(())
    }
}
