//! The job that a person or an agent names.

use abide_core::{JobId, Status};

use crate::ports::{JobFilter, JobQuery};
use crate::{Engine, Error};

/// Keeps a look through many jobs from holding them in memory at once.
const PAGE: usize = 200;

impl Engine {
    /// By its id, a unique prefix of that, or `AGENT@ORIGIN`, where the origin is a room or a parent job.
    pub async fn resolve(&self, name: &str) -> Result<JobId, Error> {
        self.resolve_in(name, None).await
    }

    /// With `rooms`, as if there were no other rooms, and no jobs outside them.
    pub async fn resolve_in(&self, name: &str, rooms: Option<&[String]>) -> Result<JobId, Error> {
        let Some((agent, origin)) = name.trim().rsplit_once('@') else { return self.resolve_prefix(name, rooms).await };
        let mut filter =
            JobFilter { agent: Some(agent.to_owned()), rooms: rooms.map(Vec::from), ..JobFilter::default() };
        match self.find_room(origin).await?.filter(|room| rooms.is_none_or(|rooms| rooms.contains(&room.name))) {
            Some(room) => filter.rooms = Some(vec![room.name]),
            None => match self.resolve_prefix(origin, rooms).await {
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

    async fn resolve_prefix(&self, prefix: &str, rooms: Option<&[String]>) -> Result<JobId, Error> {
        let start = prefix.trim().to_ascii_lowercase();
        let mut ids = self.0.ports.store.ids(&start).await?;
        if let Some(rooms) = rooms {
            let filter = JobFilter { rooms: Some(rooms.into()), ..JobFilter::default() };
            ids = match ids.len() {
                0 | 1 => {
                    self.views(&ids).await?.into_iter().filter(|job| filter.fits(job)).map(|job| job.head.id).collect()
                }
                _ => self.ids_among(filter, &start).await?,
            };
        }
        only(prefix, &ids).filter(|_| !prefix.trim().is_empty()).unwrap_or_else(|| Err(Error::no_job(prefix)))
    }

    /// Enough of the ids with this start to tell whether there is only one.
    async fn ids_among(&self, filter: JobFilter, start: &str) -> Result<Vec<JobId>, Error> {
        let (mut query, mut ids) = (JobQuery { filter, limit: PAGE, ..JobQuery::default() }, Vec::new());
        loop {
            let page = self.0.ports.store.jobs(&query).await?;
            ids.extend(page.jobs.into_iter().map(|job| job.head.id).filter(|id| id.as_str().starts_with(start)));
            if ids.len() > 1 || page.next.is_none() {
                return Ok(ids);
            }
            query.cursor = page.next;
        }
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
