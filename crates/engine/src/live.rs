//! What a job is in the middle of: the reply so far, and its commands' output. None of it is stored.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use abide_core::{CallId, JobId, RequestId};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Engine;
use crate::ports::{Attempt, Draft};

/// A few screens of a command's latest output.
const OUTPUT_CHARS: usize = 4000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Live {
    /// The request whose reply is being written.
    pub request: Option<RequestId>,
    /// That reply's text so far.
    pub text: String,
    /// The end of each running command's output.
    #[schema(value_type = Object)]
    pub outputs: BTreeMap<CallId, String>,
}

#[derive(Default)]
pub(crate) struct InFlight(Mutex<HashMap<JobId, Vec<Arc<Flight>>>>);

pub(crate) enum Flight {
    Request(RequestId, Draft),
    Command(Box<Attempt>),
}

/// Its flight is shown for as long as this lives.
pub(crate) struct Shown<'a>(&'a InFlight, JobId, Arc<Flight>);

impl InFlight {
    pub fn show(&self, job: &JobId, flight: Flight) -> Shown<'_> {
        let flight = Arc::new(flight);
        self.0.lock().entry(job.clone()).or_default().push(flight.clone());
        Shown(self, job.clone(), flight)
    }
}

impl Drop for Shown<'_> {
    fn drop(&mut self) {
        let mut jobs = self.0.0.lock();
        let flights = jobs.entry(self.1.clone()).or_default();
        flights.retain(|flight| !Arc::ptr_eq(flight, &self.2));
        if flights.is_empty() {
            jobs.remove(&self.1);
        }
    }
}

impl Engine {
    pub async fn live(&self, job: &JobId) -> Live {
        match self.live_elsewhere(job).await {
            Some(live) => live,
            None => self.live_here(job).await,
        }
    }

    pub(crate) async fn live_here(&self, job: &JobId) -> Live {
        let (flights, mut live) = (self.0.in_flight.0.lock().get(job).cloned(), Live::default());
        for flight in flights.into_iter().flatten() {
            match &*flight {
                Flight::Request(request, draft) => (live.request, live.text) = (Some(*request), draft.text()),
                Flight::Command(attempt) => {
                    live.outputs.insert(attempt.call.id, self.0.ports.tools.peek(attempt, OUTPUT_CHARS).await.tail);
                }
            }
        }
        live
    }
}
