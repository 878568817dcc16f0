//! Choosing the node on which a job or a run begins.

use std::path::Path;

use abide_core::*;

use super::NodeRequest;
use super::duties::duty_for;
use crate::ports::{Receipt, StoreError};
use crate::{Engine, Error};

impl Engine {
    /// Has another node begin it, if it belongs there. None means that it belongs here.
    pub(crate) async fn begin_elsewhere(
        &self,
        named: Option<&str>,
        dir: &Path,
        receipt: &mut Option<Receipt>,
        request: impl Fn(Option<Receipt>) -> NodeRequest,
    ) -> Result<Option<JobView>, Error> {
        let named = named.filter(|named| self.0.cluster.is_some() || !named.trim().eq_ignore_ascii_case(&self.name()));
        loop {
            let node = match named {
                Some(named) => self.node_named(named).await?,
                None => self.node_for(dir, None).await?,
            };
            let Some(node) = node else { return Ok(None) };
            *receipt = Some(self.or_own_receipt(receipt.take()));
            if let Some(view) = self.ask_node(&node, &request(receipt.clone())).await? {
                return Ok(Some(view));
            }
            // The node may have begun it before it went.
            if let Some(job) = self.0.carried_out(receipt.as_ref()).await?.flatten() {
                return self.job(&job).await.map(Some);
            }
        }
    }

    async fn node_named(&self, name: &str) -> Result<Option<String>, Error> {
        let node = self.node(name).await?;
        if !node.is_this && self.is_away(&node.name) {
            let why =
                format!("the node {} has been away since {:.0}; start it, or choose another", node.name, node.seen_at);
            return Err(Error::conflict(why));
        }
        Ok((!node.is_this).then_some(node.name))
    }

    /// Another node for work in this folder, if this one is not the best. `near` is preferred, and otherwise this one.
    async fn node_for(&self, dir: &Path, near: Option<&str>) -> Result<Option<String>, Error> {
        let Some(cluster) = &self.0.cluster else { return Ok(None) };
        let (own, real) = (cluster.name(), self.0.ports.host.folder(dir).ok());
        let mut nodes = cluster.roster.borrow().nodes.clone();
        nodes.retain(|node| !node.is_gone());
        nodes.sort_by_key(|node| (node.is_draining, Some(&*node.name) != near, node.name != own));
        let is_private =
            real.as_ref().is_some_and(|real| !nodes.iter().any(|node| node.name == own && node.shares(real)));
        if is_private {
            return Ok(None);
        }
        if let Some(node) = nodes.iter().find(|node| node.shares(real.as_deref().unwrap_or(dir))) {
            return Ok((node.name != own).then(|| node.name.clone()));
        }
        for node in nodes.into_iter().filter(|node| node.name != own) {
            if self.ask_node(&node.name, &NodeRequest::HasFolder(dir.to_owned())).await? == Some(true) {
                return Ok(Some(node.name));
            }
        }
        Ok(None)
    }

    /// Another node that must carry the letter out, since it may begin a job there.
    pub(crate) async fn node_for_letter(&self, Letter { root, errand }: &Letter) -> Result<Option<String>, Error> {
        let Some(cluster) = &self.0.cluster else { return Ok(None) };
        let holder_of = |duty: String| cluster.roster.borrow().duties.get(&duty).cloned();
        let fired_by = match errand {
            Errand::Start(start) => start.request.node.as_ref(),
            Errand::Run { request, .. } => request.node.as_ref(),
            _ => None,
        };
        // Its schedule may be in the settings of that node alone.
        if let Some(node) = fired_by.filter(|node| !self.is_away(node)) {
            return Ok((node != cluster.name()).then(|| node.clone()));
        }
        let (relative, dir) = match errand {
            Errand::Start(start) => (start.lineage.parent.as_ref().unwrap_or(root), Some(&start.request.dir)),
            Errand::Wrap { job, .. } => (job, None),
            Errand::Run { request, .. } => return self.node_for(&request.dir, None).await,
            Errand::Said(said) => {
                return Ok(holder_of(duty_for(&said.chat.channel)).filter(|node| node != cluster.name()));
            }
            _ => return Ok(None),
        };
        let relative = self.views(std::slice::from_ref(relative)).await?.pop();
        let relative = relative.filter(|relative| dir.is_none_or(|dir| *dir == relative.head.dir));
        let (node, dir) = match relative {
            Some(JobView { head, state }) => (state.node, head.dir),
            None => (None, dir.cloned().unwrap_or_default()),
        };
        // The same path on another node may be another folder.
        let is_private = |node: &&String| cluster.roster.borrow().node(node).is_some_and(|node| !node.shares(&dir));
        match node.as_ref().filter(is_private) {
            Some(node) if node == cluster.name() => Ok(None),
            Some(node) if self.is_away(node) => Err(StoreError::Failed(format!("the node {node} is away")).into()),
            Some(node) => Ok(Some(node.clone())),
            None => self.node_for(&dir, node.as_deref()).await,
        }
    }
}
