//! The job that a person or an agent names.

use abide_core::{JobId, Status};

use crate::ports::{JobFilter, JobQuery};
use crate::{Engine, Error};

impl Engine {
    /// By its id, a unique prefix of that, or `AGENT@ORIGIN`, where the origin is a room or a parent job.
    pub async fn resolve(&self, name: &str) -> Result<JobId, Error> {
        let Some((agent, origin)) = name.trim().rsplit_once('@') else { return self.resolve_prefix(name).await };
        let mut filter = JobFilter { agent: Some(agent.to_owned()), ..JobFilter::default() };
        match self.find_room(origin).await? {
            Some(room) => filter.rooms = Some(vec![room.name]),
            None => match self.resolve_prefix(origin).await {
                Err(Error::NotFound(_)) => return Err(Error::NotFound(format!("there is no room or job `{origin}`"))),
                parent => filter.parent = Some(parent?),
            },
        }
        // A room's ended jobs pile up, and are seldom the ones meant.
        for statuses in [Status::UNFINISHED.to_vec(), Vec::new()] {
            let jobs = self
                .0
                .ports
                .store
                .jobs(&JobQuery { statuses, filter: filter.clone(), cursor: None, limit: 2 })
                .await?
                .jobs;
            if let Some(found) = only(name, &Vec::from_iter(jobs.into_iter().map(|job| job.head.id))) {
                return found;
            }
        }
        Err(Error::no_job(name))
    }

    async fn resolve_prefix(&self, prefix: &str) -> Result<JobId, Error> {
        let ids = self.0.ports.store.ids(&prefix.trim().to_ascii_lowercase()).await?;
        only(prefix, &ids).filter(|_| !prefix.trim().is_empty()).unwrap_or_else(|| Err(Error::no_job(prefix)))
    }
}

fn only(name: &str, ids: &[JobId]) -> Option<Result<JobId, Error>> {
    match ids {
        [] => None,
        [only] => Some(Ok(only.clone())),
        [first, second, ..] => {
            Some(Err(Error::invalid(format!("`{name}` fits several jobs, such as {first} and {second}"))))
        }
    }
}
