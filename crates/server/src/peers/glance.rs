//! The peers' unfinished jobs as last seen, so that a page never waits for a peer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use abide_core::Status;
use abide_engine::Engine;
use abide_engine::ports::{PeerRequest, Unanswered};
use parking_lot::Mutex;

use crate::JobList;

const FRESH: Duration = Duration::from_secs(2);
/// For a page that is opened, with nothing recent to show.
const FIRST_WAIT: Duration = Duration::from_millis(500);
/// What is older is not shown as if it were so now.
const STALE: Duration = Duration::from_secs(30);

pub(crate) type Seen = Arc<Result<JobList, Unanswered>>;

#[derive(Clone, Default)]
pub struct Glances(Arc<Mutex<HashMap<String, Glance>>>);

struct Glance {
    asked_at: Instant,
    /// With when it was asked for.
    seen: Option<(Instant, Seen)>,
}

impl Glances {
    /// None while the peer's first answer is awaited.
    pub(crate) async fn at(&self, engine: &Engine, peer: &str) -> Option<Seen> {
        let seen =
            || self.0.lock().get(peer)?.seen.clone().filter(|(at, _)| at.elapsed() < STALE).map(|(_, seen)| seen);
        if self.0.lock().get(peer).is_none_or(|glance| glance.asked_at.elapsed() > FRESH) {
            let looking = self.look_again(engine, peer);
            if seen().is_none() {
                let _ = tokio::time::timeout(FIRST_WAIT, looking).await;
            }
        }
        seen()
    }

    pub(crate) fn look_again(&self, engine: &Engine, peer: &str) -> tokio::task::JoinHandle<()> {
        let (glances, engine, peer, asked_at) = (self.clone(), engine.clone(), peer.to_owned(), Instant::now());
        self.0.lock().entry(peer.clone()).or_insert(Glance { asked_at, seen: None }).asked_at = asked_at;
        tokio::spawn(async move {
            let path = format!("/jobs?status={}", Status::UNFINISHED.map(|status| status.to_string()).join(","));
            let jobs = engine.read_peer(&peer, PeerRequest::new("GET", path)).await;
            if let Some(glance) = glances.0.lock().get_mut(&peer)
                && glance.seen.as_ref().is_none_or(|(at, _)| *at < asked_at)
            {
                glance.seen = Some((asked_at, jobs.into()));
            }
            engine.announce_change();
        })
    }
}
