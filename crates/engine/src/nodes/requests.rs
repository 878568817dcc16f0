//! Asking another node for what only it can do. A request and its answer travel through the store.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use abide_core::*;
use futures::FutureExt;
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::POLL;
use crate::driver::Action;
use crate::ports::{Collected, News, Output, Receipt, StoreError};
use crate::{Engine, Error, Live};

/// For a node that has only just woken to learn whether it still has its jobs.
const LEASE_TIME: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(50);
/// A job that keeps moving is no reason to keep a caller for ever.
const MAX_TRIES: usize = 100;

/// Nodes of two releases exchange it.
#[derive(Serialize, Deserialize)]
pub(crate) enum NodeRequest {
    Act { job: JobId, input: Box<Input>, receipt: Option<Receipt> },
    Settle { job: JobId, call: CallId, attempt: u32, finding: Finding<Output> },
    Drop { job: JobId, by: By },
    Submit { request: Box<NewJob>, receipt: Option<Receipt> },
    StartRun { request: NewRun, receipt: Option<Receipt> },
    Deliver { root: JobId, letter: u64 },
    HasFolder(PathBuf),
    Live(JobId),
    Tunnel(Value),
}

/// Carries out what another node's front end has passed on.
pub trait Tunnel: Send + Sync {
    fn take(&self, request: Value) -> BoxFuture<'static, Value>;
}

impl Engine {
    /// None if the node has restarted or gone, with or without having done it.
    pub(crate) async fn ask_node<T: DeserializeOwned>(
        &self,
        node: &str,
        request: &NodeRequest,
    ) -> Result<Option<T>, Error> {
        let (port, id) = (&self.0.cluster().port, self.0.ports.host.new_id().to_string());
        let misread =
            |error: serde_json::Error| StoreError::Failed(format!("the node {node} is of another release: {error}"));
        let mut news = port.news();
        port.ask(&id, node, serde_json::to_string(request).map_err(|_| StoreError::Moved)?).await?;
        let concerns = |news: News| news == News::Nodes || matches!(news, News::Answered(answered) if answered == id);
        loop {
            let hinted = async { while news.recv().await.is_ok_and(|news| !concerns(news)) {} };
            let _ = tokio::time::timeout(POLL / 4, hinted).await;
            match port.collect(&id).await? {
                Collected::NotYet => {}
                Collected::Never => return Ok(self.0.cluster().refresh().await.map(|_| None)?),
                Collected::Answer(answer) => {
                    return serde_json::from_str::<Result<T, _>>(&answer).map_err(misread)?.map(Some);
                }
            }
        }
    }

    /// One that makes it safe to ask again.
    pub(super) fn or_own_receipt(&self, receipt: Option<Receipt>) -> Receipt {
        receipt.unwrap_or_else(|| Receipt::own(format!("abide/node/{}", self.0.ports.host.new_id())))
    }

    /// Gives an order to the job's driver, on whichever node that is.
    pub(crate) async fn order_anywhere(
        &self,
        job: &JobId,
        action: Action,
        mut receipt: Option<Receipt>,
    ) -> Result<JobView, Error> {
        let cluster = self.0.cluster();
        let _ = tokio::time::timeout(LEASE_TIME, async {
            while !cluster.term().is_leased() {
                tokio::time::sleep(RETRY).await;
            }
        })
        .await;
        for _ in 0..MAX_TRIES {
            match self.order_here(job, action.clone(), receipt.clone()).await {
                Err(Error::Store(StoreError::Moved | StoreError::Fenced)) if !matches!(action, Action::Create(_)) => {}
                Ok(view) => return Ok(self.0.as_shown(self.with_node(view).await)),
                refused => return refused,
            }
            let (JobView { state, .. }, job) = (self.job(job).await?, job.clone());
            if state.log_expired && !matches!(action, Action::Drop(_)) {
                break;
            }
            let request = match action.clone() {
                Action::Decide(input) => {
                    receipt = Some(self.or_own_receipt(receipt));
                    NodeRequest::Act { job, input, receipt: receipt.clone() }
                }
                Action::Settle { call, attempt, finding } => NodeRequest::Settle { job, call, attempt, finding },
                Action::Drop(by) => NodeRequest::Drop { job, by },
                Action::Create(_) => break,
            };
            if let Some(node) = state.node.filter(|node| node != cluster.name())
                && let Some(view) = self.ask_node(&node, &request).await?
            {
                return Ok(view);
            }
            tokio::time::sleep(RETRY).await;
        }
        Err(StoreError::Moved.into())
    }

    /// Only the store knows it.
    async fn with_node(&self, mut view: JobView) -> JobView {
        let stored = self.0.ports.store.job(&view.head.id).await.ok().flatten();
        view.state.node = stored.and_then(|stored| stored.state.node);
        view
    }

    /// The node that has the job, if that is another one.
    pub async fn other_node_of(&self, job: &JobId) -> Result<Option<String>, Error> {
        let Some(cluster) = &self.0.cluster else { return Ok(None) };
        Ok(self.job(job).await?.state.node.filter(|node| node != cluster.name()))
    }

    pub fn is_away(&self, node: &str) -> bool {
        self.0.cluster().roster.borrow().node(node).is_none_or(|node| node.is_gone())
    }

    pub(crate) async fn live_elsewhere(&self, job: &JobId) -> Option<Live> {
        let node = self.other_node_of(job).await.ok()?.filter(|node| !self.is_away(node))?;
        tokio::time::timeout(POLL, self.ask_node(&node, &NodeRequest::Live(job.clone()))).await.ok()?.ok()?
    }

    /// None if the node has restarted or gone.
    pub async fn tunnel_to(&self, node: &str, request: Value) -> Result<Option<Value>, Error> {
        self.ask_node(node, &NodeRequest::Tunnel(request)).await
    }

    pub fn open_tunnel(&self, tunnel: Arc<dyn Tunnel>) {
        self.0.cluster.iter().for_each(|cluster| drop(cluster.tunnel.set(tunnel.clone())));
    }

    pub(super) async fn answer_for_ever(self) {
        let (cluster, mut taken) = (self.0.cluster(), HashSet::new());
        loop {
            if let Ok(asks) = cluster.port.asks().await {
                let earlier = std::mem::replace(&mut taken, asks.iter().map(|(id, _)| id.clone()).collect());
                for (id, body) in asks.into_iter().filter(|(id, _)| !earlier.contains(id)) {
                    cluster.term().spawn(self.clone().answer(id, body));
                }
            }
            let _ = tokio::time::timeout(POLL, cluster.asked.notified()).await;
        }
    }

    async fn answer(self, id: String, body: String) {
        let answer = match serde_json::from_str(&body) {
            Ok(request) => self.carry_out_request(request).await,
            Err(error) => Err(Error::invalid(format!("the node {} is of another release: {error}", self.name()))),
        };
        // The asker learns of a restart by itself, and then asks again.
        while answer != Err(Error::ShutDown)
            && self.0.cluster().port.answer(&id, json!(answer).to_string()).await.is_err()
        {
            tokio::time::sleep(POLL).await;
        }
    }

    /// Boxed, since a request can lead to another.
    fn carry_out_request(&self, request: NodeRequest) -> BoxFuture<'_, Result<Value, Error>> {
        async move {
            Ok(match request {
                NodeRequest::Act { job, input, receipt } => json!(self.act(&job, *input, receipt).await?),
                NodeRequest::Settle { job, call, attempt, finding } => {
                    json!(self.order(&job, Action::Settle { call, attempt, finding }, None).await?)
                }
                NodeRequest::Drop { job, by } => json!(self.order(&job, Action::Drop(by), None).await?),
                NodeRequest::Submit { request, receipt } => json!(self.submit_here(*request, receipt).await?),
                NodeRequest::StartRun { request, receipt } => json!(self.start_run_here(request, receipt).await?),
                NodeRequest::Deliver { root, letter } => {
                    // It may have been asked for long ago, by a node that has since woken from a freeze.
                    let letters = self.0.ports.store.letters(Some(&root), letter.saturating_sub(1)).await?;
                    if let Some(queued) = letters.first().filter(|queued| queued.number == letter) {
                        self.deliver_here(queued).await?;
                    }
                    json!(true)
                }
                NodeRequest::HasFolder(dir) => json!(self.0.ports.host.folder(&dir).is_ok()),
                NodeRequest::Live(job) => json!(self.live_here(&job).await),
                NodeRequest::Tunnel(request) => self.0.cluster().tunnel.wait().await.take(request).await,
            })
        }
        .boxed()
    }
}
