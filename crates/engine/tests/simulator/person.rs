//! A person who submits jobs, meddles with them, and in the end sees each one through.

use std::time::Duration;

use abide_core::*;
use abide_engine::ports::Receipt;
use abide_engine::{Engine, Error};
use tokio::time::{Instant, sleep, timeout};

use crate::history::Fact;
use crate::world::World;

/// Longer than any command or backoff, so a job that stands still for this long in calm is stuck.
const PATIENCE: Duration = Duration::from_secs(20 * 60);
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// It may come up with an order for the job as the person last saw it.
type Habit = fn(&Errand, &JobState, By) -> Option<Input>;

/// The first that has an order is followed.
const HABITS: &[Habit] = &[stop, review, resume];

struct Errand<'a> {
    world: &'a World,
    name: String,
    stop_percent: u32,
}

fn stop(errand: &Errand, job: &JobState, by: By) -> Option<Input> {
    let percent = if job.status == Status::Stopping { 10 } else { errand.stop_percent };
    errand.world.mishap(percent).then(|| Input::Stop { by, now: errand.world.chance(40) })
}

fn review(Errand { world, .. }: &Errand, job: &JobState, by: By) -> Option<Input> {
    let decide = |uncertain: &UncertainView| match world.chance(50) {
        true => Decision::Retry { call: uncertain.call },
        false => Decision::Completed { call: uncertain.call, result: "I checked".into() },
    };
    (job.status == Status::NeedsReview && !world.mishap(40)).then(|| {
        let decisions = job.uncertain.iter().filter(|_| !world.mishap(10)).map(decide).collect();
        Input::Review { by, revision: job.revision - u64::from(world.mishap(15)), decisions }
    })
}

/// In calm only a paused job is resumed, because an order would also get a job going whose timer was lost.
fn resume(Errand { world, .. }: &Errand, job: &JobState, by: By) -> Option<Input> {
    let wanted = if job.status == Status::Paused { !world.mishap(40) } else { world.mishap(2) };
    if wanted && !world.mishap(50) {
        world.missing.lock().dir = false;
    }
    wanted.then_some(Input::Resume { by })
}

pub async fn see_through(world: &World, number: u32) {
    let errand = Errand { world, name: format!("errand {number}"), stop_percent: world.pick(&[0, 0, 1, 4]) };
    sleep(world.time(&[5, 5_000])).await;
    // A client that loses patience sends a request again while the first is still on its way.
    let job = if world.chance(25) { futures::join!(errand.submit(), errand.submit()).0 } else { errand.submit().await };
    errand.follow(&job).await;
}

impl Errand<'_> {
    async fn submit(&self) -> JobId {
        let request = NewJob { task: self.name.clone(), dir: "/project".into(), ..NewJob::default() };
        let submit = async |engine: Engine| engine.submit(request.clone(), receipt(&self.name)).await;
        let job = self.insist(submit).await.expect("a job is never refused").head.id;
        self.world.note(Some(&job), Fact::Submitted);
        job
    }

    async fn follow(&self, job: &JobId) {
        let (mut last_seen, mut last_calm, mut moved_at) = (JobState::default(), None, Instant::now());
        for turn in 0.. {
            let Ok(JobView { state, .. }) = self.insist(async |engine: Engine| engine.job(job).await).await else {
                return;
            };
            // Only time between two looks at one server in calm counts against the job.
            let calm = self.world.is_calm().then(|| self.world.disk.lock().epoch);
            let was_calm = std::mem::replace(&mut last_calm, calm) == calm && calm.is_some();
            if state.revision != last_seen.revision || !was_calm {
                moved_at = Instant::now();
            }
            if state.status.is_ended() || moved_at.elapsed() > PATIENCE {
                return;
            }
            if state.status == Status::Waiting && state.until.is_none() {
                self.world.saw("job shown as waiting for the store");
            }

            // Looking first and then waiting lets the order arrive right at a boundary, and on old knowledge.
            let _ = timeout(self.world.time(&[3_000, 30_000]), self.world.boundary.notified()).await;
            let known = if self.world.mishap(20) { &last_seen } else { &state };
            let key = format!("{}, order {turn}", self.name);
            if let Some(input) = HABITS.iter().find_map(|habit| habit(self, known, By::Person { name: key.clone() })) {
                self.order(job, key, input).await;
            }
            last_seen = state;
        }
    }

    async fn order(&self, job: &JobId, key: String, input: Input) {
        let answer = self.insist(async |engine: Engine| engine.act(job, input.clone(), receipt(&key)).await).await;
        let result = answer.map(|view| view.state.revision);
        self.world.note(Some(job), Fact::Answered { key, input: Box::new(input), result });
    }

    /// Sends a request until a server either carries it out or refuses it.
    async fn insist(&self, request: impl AsyncFn(Engine) -> Result<JobView, Error>) -> Result<JobView, Error> {
        let mut pause = Duration::from_millis(300);
        loop {
            let serving = self.world.serving.lock().clone();
            if let Some((server, engine)) = serving {
                match server.crashed.run_until_cancelled(request(engine)).await {
                    None | Some(Err(Error::Store(_) | Error::ShutDown)) => {}
                    Some(answer) => return answer,
                }
            }
            sleep(pause).await;
            pause = LONGEST_WAIT.min(pause * 2);
        }
    }
}

fn receipt(key: &str) -> Option<Receipt> {
    Some(Receipt { key: key.into(), request: Hash::of(key) })
}
