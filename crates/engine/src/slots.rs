//! Which task jobs may run. A job's journal records its slot, so this table is rebuilt from the jobs at each start.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::num::NonZeroU32;

use abide_core::{Job, JobId, Spec};
use jiff::Timestamp;
use parking_lot::Mutex;

pub(crate) struct Slots(Mutex<Table>);

#[derive(Default)]
struct Table {
    /// Nothing is granted until these jobs' journals have been read, since any of them may have a slot already.
    unread: HashSet<JobId>,
    /// Each holder's agent.
    held: HashMap<JobId, String>,
    /// Oldest job first.
    queue: BTreeMap<(Timestamp, JobId), Claim>,
    /// The roots whose jobs get no slot for now.
    held_back: HashSet<JobId>,
    queued_at: HashMap<JobId, Timestamp>,
}

/// Not the job's spec, which holds its whole prompt.
struct Claim {
    root: JobId,
    agent: String,
    /// Its agent's own.
    limit: Option<NonZeroU32>,
}

impl Slots {
    pub fn new(under_way: &[JobId]) -> Self {
        Self(Mutex::new(Table { unread: under_way.iter().cloned().collect(), ..Table::default() }))
    }

    pub fn is_granted(&self, job: &JobId) -> bool {
        self.0.lock().held.contains_key(job)
    }

    pub fn has_queue(&self) -> bool {
        !self.0.lock().queue.is_empty()
    }

    pub fn clear(&self) {
        *self.0.lock() = Table::default();
    }

    pub fn root_of_queued(&self, job: &JobId) -> Option<JobId> {
        let table = self.0.lock();
        Some(table.queue.get(&(*table.queued_at.get(job)?, job.clone()))?.root.clone())
    }

    /// For a slot that the store has given, if the job still waits for one.
    pub fn give(&self, job: &JobId) {
        let mut table = self.0.lock();
        if let Some(claim) = table.queued_at.remove(job).and_then(|at| table.queue.remove(&(at, job.clone()))) {
            table.held.insert(job.clone(), claim.agent);
        }
    }

    pub fn hold_back(&self, root: &JobId) {
        self.0.lock().held_back.insert(root.clone());
    }

    /// Returns whether it was held back.
    pub fn release(&self, root: &JobId) -> bool {
        self.0.lock().held_back.remove(root)
    }

    /// Notes whether the job has a slot, wants one, or neither.
    pub fn note(&self, id: &JobId, job: Option<&Job>) {
        let mut table = self.0.lock();
        table.unread.remove(id);
        if let Some(at) = table.queued_at.remove(id) {
            table.queue.remove(&(at, id.clone()));
        }
        match job {
            Some(job) if job.slot => drop(table.held.entry(id.clone()).or_insert_with(|| job.spec.agent.clone())),
            Some(job) if job.wants_slot() && table.held.contains_key(id) => {}
            Some(job) if job.wants_slot() => {
                table.queued_at.insert(id.clone(), job.created_at);
                let Spec { root, agent, limits, .. } = &*job.spec;
                let claim = Claim { root: root.clone(), agent: agent.clone(), limit: limits.running };
                table.queue.insert((job.created_at, id.clone()), claim);
            }
            Some(_) | None => drop(table.held.remove(id)),
        }
    }

    /// Gives the free slots to the oldest jobs that may have one, and returns those jobs.
    pub fn grant(&self, max_running: impl Fn() -> usize) -> Vec<JobId> {
        let (mut table, mut granted) = (self.0.lock(), Vec::new());
        while table.unread.is_empty() && !table.queue.is_empty() && table.held.len() < max_running() {
            let of_agent = |agent: &String| table.held.values().filter(|holder| *holder == agent).count();
            let may_start = |claim: &Claim| {
                !table.held_back.contains(&claim.root)
                    && claim.limit.is_none_or(|own| of_agent(&claim.agent) < own.get() as usize)
            };
            let next = table.queue.iter().find(|(_, claim)| may_start(claim));
            let Some((key, agent)) = next.map(|(key, claim)| (key.clone(), claim.agent.clone())) else { break };
            table.queue.remove(&key);
            table.queued_at.remove(&key.1);
            table.held.insert(key.1.clone(), agent);
            granted.push(key.1);
        }
        granted
    }
}
