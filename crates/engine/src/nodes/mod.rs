//! Being one of several nodes. They meet only in the store. A server with a store of its own uses none of this.

mod duties;
mod lease;
mod placing;
mod requests;
mod slots;
mod strays;
mod tenure;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use abide_core::*;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{Notify, SetOnce, watch};
use utoipa::ToSchema;

pub(crate) use duties::{LETTERS, Lock, LockHeld, NOTIFICATIONS};
pub(crate) use lease::Term;
pub(crate) use requests::NodeRequest;
pub use requests::Tunnel;
pub(crate) use tenure::{Arrival, Tenure};

use crate::ports::{News, NodeRecord, Nodes, Roster, StoreError};
use crate::shared::Shared;
use crate::{Engine, Error};

/// Behind each hint from another node, in case that was lost.
const POLL: Duration = Duration::from_secs(1);

pub(crate) struct Cluster {
    pub port: Arc<dyn Nodes>,
    roster: watch::Sender<Roster>,
    term: Mutex<Arc<Term>>,
    /// The nodes that are away, and whose remaining jobs nobody can take over.
    stalled: Mutex<Vec<String>>,
    /// As of the last look. A renewal of the lease must not wait for a mount that hangs.
    shared_dirs: Mutex<Vec<PathBuf>>,
    look_again: Notify,
    asked: Notify,
    tunnel: SetOnce<Arc<dyn Tunnel>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NodeView {
    pub name: String,
    pub status: NodeStatus,
    /// Whether it is the one that answers.
    pub is_this: bool,
    pub seen_at: Timestamp,
    pub version: String,
    #[schema(value_type = Vec<String>)]
    pub shared_dirs: Vec<PathBuf>,
    /// What it does for the whole installation.
    pub duties: Vec<String>,
    /// Its unfinished jobs that another node can take.
    pub movable: Vec<JobId>,
    /// Its other unfinished jobs.
    pub staying: Vec<JobId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum NodeStatus {
    Up,
    Draining,
    Away,
}

impl NodeRecord {
    fn shares(&self, dir: &Path) -> bool {
        self.about.shared_dirs.iter().any(|shared| dir.starts_with(shared))
    }

    fn is_gone(&self) -> bool {
        self.is_away || self.has_ended
    }

    fn takes_jobs(&self) -> bool {
        !self.is_gone() && !self.is_draining
    }
}

impl Roster {
    fn node(&self, name: &str) -> Option<&NodeRecord> {
        self.nodes.iter().find(|node| node.name == name)
    }

    fn has_ended(&self, name: &str) -> bool {
        self.node(name).is_none_or(|node| node.has_ended)
    }

    /// A vendor's session and a display are on one machine, wherever the folder is.
    fn is_pinned(&self, job: &JobHead, node: &str) -> bool {
        job.vendor.is_some()
            || job.guard.desktop.is_some()
            || self.node(node).is_some_and(|node| !node.shares(&job.dir))
    }

    /// Those that could take the job from its node.
    fn successors(&self, job: &JobHead, node: &str) -> Vec<&NodeRecord> {
        let may_take = |other: &&NodeRecord| other.name != node && other.takes_jobs() && other.shares(&job.dir);
        self.nodes.iter().filter(may_take).filter(|_| !self.is_pinned(job, node)).collect()
    }
}

impl Cluster {
    pub fn new(port: Arc<dyn Nodes>, term: Term) -> Self {
        let (roster, stalled, shared_dirs, look_again, asked, tunnel) = Default::default();
        Self { port, roster, term: Mutex::new(term.into()), stalled, shared_dirs, look_again, asked, tunnel }
    }

    pub fn name(&self) -> &str {
        self.port.name()
    }

    pub fn term(&self) -> Arc<Term> {
        self.term.lock().clone()
    }

    fn is_draining(&self) -> bool {
        self.roster.borrow().node(self.name()).is_some_and(|own| own.is_draining)
    }

    async fn refresh(&self) -> Result<Roster, StoreError> {
        let roster = self.port.roster().await?;
        self.roster.send_replace(roster.clone());
        Ok(roster)
    }

    pub fn has_node_away(&self) -> bool {
        self.roster.borrow().nodes.iter().any(NodeRecord::is_gone)
    }

    /// Says so if the job waits for its node.
    pub fn show_node(&self, JobView { head, state }: &mut JobView) {
        let (roster, Some(name)) = (self.roster.borrow(), state.node.clone()) else { return };
        let node = roster.node(&name);
        state.pinned = roster.is_pinned(head, &name);
        if node.is_none_or(NodeRecord::is_gone) && NEED_THEIR_NODE.contains(&state.status) {
            let since = node.map(|node| format!(" since {:.0}", node.seen_at)).unwrap_or_default();
            let or_other = if state.pinned { "" } else { ", or for another that shares its folder" };
            let then = match state.status {
                Status::Stopping => ". It then stops",
                Status::Pausing => ". It then pauses",
                _ => "",
            };
            state.reason = Some(format!("it waits for the node {name}, which has been away{since}{or_other}{then}"));
            (state.status, state.until) = (Status::Waiting, None);
        }
    }

    /// Notifications go wherever any node's settings say.
    pub fn widen(&self, policy: &mut Policy) {
        for node in self.roster.borrow().nodes.iter().filter(|node| node.name != self.name() && !node.has_ended) {
            policy.notify |= node.about.notifies;
            let new = Vec::from_iter(node.about.destinations.iter().filter(|chat| !policy.destinations.contains(chat)));
            policy.destinations.extend(new.into_iter().cloned());
        }
    }
}

/// The statuses that a job shows as `waiting` while its node is away.
pub(crate) const NEED_THEIR_NODE: [Status; 5] =
    [Status::Queued, Status::Running, Status::Waiting, Status::Pausing, Status::Stopping];

impl Shared {
    fn cluster(&self) -> &Cluster {
        self.cluster.as_ref().expect("only a node does this")
    }
}

impl Engine {
    /// As nodes and peers know this server.
    pub fn name(&self) -> String {
        self.0.cluster.as_ref().map_or_else(|| self.0.ports.host.place().name, |cluster| cluster.name().to_owned())
    }

    pub(crate) fn own_node(&self) -> Option<String> {
        self.0.cluster.as_ref().map(|cluster| cluster.name().to_owned())
    }

    pub(crate) fn was_removed(&self, node: &str) -> bool {
        self.0.cluster().roster.borrow().node(node).is_none()
    }

    /// None with a store of its own.
    pub async fn nodes(&self) -> Result<Vec<NodeView>, Error> {
        let Some(cluster) = &self.0.cluster else { return Ok(Vec::new()) };
        let (roster, jobs) = (cluster.refresh().await?, self.unfinished().await?);
        let view = |node: &NodeRecord| {
            let own = jobs.iter().filter(|job| job.state.node.as_ref() == Some(&node.name)).map(|job| &job.head);
            let (staying, movable): (Vec<_>, Vec<_>) =
                own.partition(|job| roster.successors(job, &node.name).is_empty());
            let [staying, movable] =
                [staying, movable].map(|jobs| jobs.into_iter().map(|job| job.id.clone()).collect());
            NodeView {
                name: node.name.clone(),
                status: match node {
                    NodeRecord { is_away: true, .. } => NodeStatus::Away,
                    NodeRecord { is_draining: true, .. } => NodeStatus::Draining,
                    _ => NodeStatus::Up,
                },
                is_this: node.name == cluster.name(),
                seen_at: node.seen_at,
                version: node.about.version.clone(),
                shared_dirs: node.about.shared_dirs.clone(),
                duties: roster.duties_of(&node.name).collect(),
                movable,
                staying,
            }
        };
        Ok(roster.nodes.iter().map(view).collect())
    }

    /// It lasts until it is undone, or until the node's next start.
    pub async fn drain(&self, name: &str, drains: bool) -> Result<NodeView, Error> {
        let node = self.node(name).await?;
        self.0.cluster().port.drain(&node.name, drains).await?;
        self.0.cluster().look_again.notify_one();
        self.node(name).await
    }

    /// This node takes the jobs that none could take over, so that they can be stopped or resumed.
    pub async fn remove_node(&self, name: &str) -> Result<(), Error> {
        let (NodeView { name, staying, .. }, cluster) = (self.node(name).await?, self.0.cluster());
        if cluster.roster.borrow().has_ended(&name) {
            cluster.port.adopt(&staying).await?;
            cluster.port.remove(&name).await?;
            cluster.look_again.notify_one();
        }
        if cluster.refresh().await?.node(&name).is_some() {
            return Err(Error::conflict(format!("the lease of the node {name} has not ended; shut it down first")));
        }
        Ok(())
    }

    pub async fn node(&self, name: &str) -> Result<NodeView, Error> {
        let nodes = self.nodes().await?;
        let known = match Vec::from_iter(nodes.iter().map(|node| node.name.as_str()))[..] {
            [] => "this server has a store of its own; nodes need server.database".into(),
            ref names => format!("the nodes are {}", names.join(", ")),
        };
        let found = nodes.into_iter().find(|node| node.name.eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| Error::NotFound(format!("there is no node `{}`; {known}", text::one_line(name, 80))))
    }

    /// What a node does beside its jobs, for as long as its lease lasts.
    pub(crate) fn begin_term(&self) {
        let term = self.0.cluster().term();
        term.spawn(self.clone().take_news_for_ever());
        term.spawn(self.clone().look_for_ever());
        term.spawn(self.clone().answer_for_ever());
        term.spawn(self.clone().take_slots_for_ever());
        term.spawn(self.clone().settle_strays_for_ever());
    }

    async fn take_news_for_ever(self) {
        let mut heard = self.0.cluster().port.news();
        loop {
            match heard.recv().await {
                Ok(news) => self.take_news(news),
                Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return,
            }
        }
    }

    fn take_news(&self, news: News) {
        let (shared, cluster) = (&self.0, self.0.cluster());
        match news {
            News::Changed(job) => shared.changed(&job),
            News::Documents => {
                shared.people.note_change();
                shared.reports_changed.notify_one();
                shared.changed(&JobId::default());
            }
            News::Letters => shared.letters_queued.notify_one(),
            News::Notifications => shared.outbox_filled.notify_one(),
            News::Dispatches => shared.dispatches_queued.notify_one(),
            News::Nodes => cluster.look_again.notify_one(),
            News::Asked(node) if node == cluster.name() => cluster.asked.notify_one(),
            News::Asked(_) | News::Answered(_) => {}
        }
    }

    async fn look_for_ever(self) {
        let (cluster, mut cursor, mut woken) = (self.0.cluster(), None, tenure::Woken::default());
        for round in 0_u64.. {
            let looking = async {
                self.find_shared_dirs().await;
                let roster = cluster.refresh().await?;
                self.adjust_duties(&roster).await?;
                self.move_jobs(&roster, &mut woken).await?;
                let (changed, next) = cluster.port.changed_since(cursor).await?;
                cursor = Some(next);
                changed.iter().for_each(|job| self.0.changed(job));
                Ok::<_, StoreError>(())
            };
            // The renewal of the lease reports a database that is away.
            let _ = looking.await;
            let rarely = round.is_multiple_of(10).then_some(News::Documents);
            [News::Letters, News::Notifications, News::Dispatches]
                .into_iter()
                .chain(rarely)
                .for_each(|it| self.take_news(it));
            let _ = tokio::time::timeout(POLL.min(cluster.port.lease() / 4), cluster.look_again.notified()).await;
        }
    }
}
