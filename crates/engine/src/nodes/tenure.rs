//! Which node has a job: taking one over, and handing one on.

use std::collections::HashSet;

use abide_core::*;
use jiff::Timestamp;

use crate::Engine;
use crate::ports::{Roster, StoreError};
use crate::shared::Shared;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Tenure {
    /// With where it has come from, if it has had no commit here yet.
    Own(Option<Arrival>),
    /// Its node is away, and keeps it. Any node may journal an order for it, and none may do its work.
    Absent {
        since: Timestamp,
    },
    Foreign,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Arrival {
    pub moved: Move,
    pub down_since: Timestamp,
    /// It was handed over, with nothing in flight.
    pub ordered: bool,
    /// It could not move, and came here only because its node was removed.
    is_stranded: bool,
}

impl Arrival {
    pub fn why_stranded(&self) -> Option<String> {
        let Move { from, to } = &self.moved;
        self.is_stranded.then(|| {
            format!("its node {from} was removed. Stop it, or resume it once the node {to} has its folder as it was")
        })
    }
}

/// The jobs that have been woken already for each purpose.
#[derive(Default)]
pub(super) struct Woken {
    arrived: HashSet<JobId>,
    leaving: HashSet<JobId>,
}

impl Roster {
    /// A node that drains takes a job only if no other can.
    fn may_adopt(&self, own: &str, job: &JobHead, node: &str) -> bool {
        let fits = self.node(own).filter(|own| own.shares(&job.dir) && !self.is_pinned(job, node));
        fits.is_some_and(|own| !own.is_draining || self.successors(job, node).is_empty())
    }
}

impl Shared {
    /// None if there is no such job. It takes the job over if it can.
    pub async fn tenure(&self, job: &JobId) -> Result<Option<Tenure>, StoreError> {
        let Some(cluster) = &self.cluster else { return Ok(Some(Tenure::Own(None))) };
        let Some(JobView { head, state }) = self.ports.store.job(job).await? else { return Ok(None) };
        let (own, mut node) = (cluster.name(), state.node.unwrap_or_default());
        let mut roster = cluster.roster.borrow().clone();
        if node != own && roster.has_ended(&node) {
            roster = cluster.refresh().await?;
        }
        let seen_at = |node: &str| roster.node(node).map(|node| node.seen_at).unwrap_or_default();
        if node != own && roster.has_ended(&node) {
            if !roster.may_adopt(own, &head, &node) {
                return Ok(Some(Tenure::Absent { since: seen_at(&node) }));
            }
            cluster.port.adopt(std::slice::from_ref(job)).await?;
            node = self.ports.store.job(job).await?.and_then(|view| view.state.node).unwrap_or_default();
        }
        if node != own {
            return Ok(Some(Tenure::Foreign));
        }
        let arrival = cluster.port.moved_from(job).await?.map(|from| Arrival {
            down_since: seen_at(&from),
            ordered: !roster.has_ended(&from),
            is_stranded: roster.is_pinned(&head, own),
            moved: Move { from, to: node },
        });
        Ok(Some(Tenure::Own(arrival)))
    }

    /// The node to which this one is to hand the job, since it drains.
    pub fn successor(&self, job: &Job) -> Option<String> {
        let cluster = self.cluster.as_ref().filter(|cluster| cluster.is_draining())?;
        let roster = cluster.roster.borrow();
        let others = roster.successors(&job.head(), cluster.name());
        // The jobs are spread among them.
        let choice = job.id.as_str().bytes().map(usize::from).sum::<usize>().checked_rem(others.len())?;
        Some(others[choice].name.clone())
    }
}

impl Engine {
    pub(super) async fn move_jobs(&self, roster: &Roster, woken: &mut Woken) -> Result<(), StoreError> {
        let cluster = self.0.cluster();
        let (own, port) = (cluster.name(), &cluster.port);
        let orphans = port.orphans().await?;
        let adoptable = orphans.iter().filter(|(node, job)| roster.may_adopt(own, job, node));
        let adoptable = Vec::from_iter(adoptable.map(|(_, job)| job.id.clone()));
        if !adoptable.is_empty() {
            port.adopt(&adoptable).await?;
        }
        let will_move = |(node, job): &&(String, JobHead)| {
            roster.may_adopt(own, job, node) || !roster.successors(job, node).is_empty()
        };
        let emptying = HashSet::<&String>::from_iter(orphans.iter().filter(will_move).map(|(node, _)| node));
        let stalled = HashSet::<&String>::from_iter(orphans.iter().map(|(node, _)| node));
        *cluster.stalled.lock() = stalled.difference(&emptying).map(|node| node.to_string()).collect();
        self.wake_new(port.arrivals().await?, &mut woken.arrived);

        let mut leaving = if cluster.is_draining() { self.unfinished().await.unwrap_or_default() } else { Vec::new() };
        leaving.retain(|job| job.state.node.as_deref() == Some(own) && !roster.successors(&job.head, own).is_empty());
        self.wake_new(leaving.into_iter().map(|job| job.head.id).collect(), &mut woken.leaving);
        Ok(())
    }

    fn wake_new(&self, jobs: Vec<JobId>, woken: &mut HashSet<JobId>) {
        jobs.iter().filter(|job| !woken.contains(job)).for_each(|job| self.0.tick(job));
        *woken = jobs.into_iter().collect();
    }
}
