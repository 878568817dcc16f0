//! A person who submits jobs, meddles with them, and in the end sees each one through.

use std::time::Duration;

use abide_core::*;
use abide_engine::Engine;
use tokio::time::{Instant, sleep};

use crate::client::{insist, receipt};
use crate::history::Fact;
use crate::host::{GUEST, THROWN, TRUSTED};
use crate::model::LARGER;
use crate::operator;
use crate::world::World;

/// Longer than any command or backoff, so a job that stands still for this long in calm is stuck.
pub const PATIENCE: Duration = Duration::from_secs(20 * 60);

/// What can be thrown at a job, whatever state it is in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Throw {
    Say,
    NewsNow,
    NewsNext,
    NewsLater,
    Approve,
    Decline,
    Pause,
    PauseAtOnce,
    ResumeTwice,
    AgentPause,
    AgentResume,
    Cancel,
    End,
    Stop,
    Drop,
    PauseAll,
}

impl Throw {
    pub const ALL: [Self; 16] = {
        use Throw::*;
        [
            Say,
            NewsNow,
            NewsNext,
            NewsLater,
            Approve,
            Decline,
            Pause,
            PauseAtOnce,
            ResumeTwice,
            AgentPause,
            AgentResume,
            Cancel,
            End,
            Stop,
            Drop,
            PauseAll,
        ]
    };
}

pub struct Errand<'a> {
    world: &'a World,
    name: String,
    job: JobId,
    meddle_percent: u32,
}

pub async fn see_through(world: &World, number: u32) {
    let name = format!("errand {number}");
    let request = NewJob {
        task: name.clone(),
        dir: "/project".into(),
        agent: Some(world.pick(&[TRUSTED, TRUSTED, GUEST]).into()),
        kind: Some(world.pick(&[Kind::Task, Kind::Task, Kind::Chat])),
        ask: Some(world.pick(&[Ask::Never, Ask::Never, Ask::Sensitive, Ask::Sensitive, Ask::Changes, Ask::Always])),
        ..NewJob::default()
    };
    let submit = async || {
        let submitted = insist(world, async |engine: Engine| engine.submit(request.clone(), receipt(&name)).await);
        let job = submitted.await.expect("a job is never refused").head.id;
        world.note(Some(&job), Fact::Submitted);
        job
    };
    sleep(world.time(&[5, 5_000])).await;
    // A client that loses patience sends a request again while the first is still on its way.
    let job = if world.chance(25) { futures::join!(submit(), submit()).0 } else { submit().await };
    Errand { world, name, job, meddle_percent: world.pick(&[0, 5, 15, 40]) }.follow().await;
}

/// Throws at the boundary that the setup names, and sees the job through whatever comes of it.
pub async fn throw_when_aimed(world: &World) {
    let Some((throw, _)) = world.setup.throw else { return };
    world.aimed.notified().await;
    world.saw("thrown");
    let Some((job, known)) = world.disk.lock().latest.clone() else { return };
    let errand = Errand::about(world, job);
    errand.throw(throw, &known, "aimed, first".into()).await;
    errand.follow().await;
}

impl<'a> Errand<'a> {
    /// For a job that someone else asked for.
    pub fn about(world: &'a World, job: JobId) -> Self {
        Self { world, name: "aimed".into(), job, meddle_percent: 0 }
    }

    async fn follow(&self) {
        let world = self.world;
        let (mut last_seen, mut last_calm, mut moved_at) = (JobState::default(), None, Instant::now());
        let mut last_commits = 0;
        for turn in 0.. {
            let Ok(JobView { state, .. }) = insist(world, async |engine: Engine| engine.job(&self.job).await).await
            else {
                return;
            };
            // Only time between two looks at one server in calm counts against the job.
            let calm = world.is_calm().then(|| world.disk.lock().epoch);
            let was_calm = std::mem::replace(&mut last_calm, calm) == calm && calm.is_some();
            let commits = world.disk.lock().commits;
            let queue_moves =
                std::mem::replace(&mut last_commits, commits) != commits && state.status == Status::Queued;
            if state.revision != last_seen.revision || queue_moves || !was_calm {
                moved_at = Instant::now();
            }
            let key = format!("{}, order {turn}", self.name);
            if state.status.is_ended() && world.mishap(self.meddle_percent * 2) {
                self.throw(world.pick(&[Throw::Say, Throw::Say, Throw::NewsNow, Throw::Drop]), &state, key).await;
                continue;
            }
            if state.status.is_ended() || moved_at.elapsed() > PATIENCE {
                return;
            }
            if state.status == Status::Waiting && state.until.is_none() {
                world.saw("job shown as waiting for the store");
            }

            // Looking first and then waiting lets the order arrive right at a boundary, and on old knowledge.
            world.next_boundary().await;
            let known = if world.mishap(20) { &last_seen } else { &state };
            if world.mishap(self.meddle_percent) {
                let throw = world.pick(&Throw::ALL);
                // A job that is mostly being ended would show little else.
                let ends = matches!(throw, Throw::End | Throw::Drop | Throw::PauseAll);
                self.throw(if ends && world.chance(60) { Throw::Say } else { throw }, known, key).await;
            } else {
                self.attend(known, key).await;
            }
            last_seen = state;
        }
    }

    /// In calm only a job that waits for a person gets an order, because one would also make up for a lost timer.
    pub async fn attend(&self, job: &JobState, key: String) {
        let world = self.world;
        if world.mishap(30) {
            return;
        }
        let order = world.disk.lock().pause_order.as_ref().map(|order| order.id.clone());
        let is_ordered = order.is_some() && job.paused.as_ref().is_some_and(|pause| pause.order == order);
        if matches!(job.status, Status::Paused | Status::NeedsReview) && !world.mishap(50) {
            world.missing.lock().dir = false;
        }
        let throw = match job.status {
            Status::NeedsReview => return self.order(key.clone(), self.review(job, person(&key))).await,
            // Some are never answered, and expire.
            Status::NeedsApproval if job.approvals[0].call.0.is_multiple_of(5) => return,
            Status::NeedsApproval => world.pick(&[Throw::Approve, Throw::Approve, Throw::Decline]),
            Status::Paused | Status::Idle if !world.setup.has_letters() && world.mishap(30) => Throw::Say,
            Status::Paused if !is_ordered && job.reason.as_ref().is_some_and(|why| why.contains("do not fit")) => {
                return self.order(key.clone(), Input::ResumeWith { by: person(&key), model: LARGER.into() }).await;
            }
            Status::Paused if !is_ordered => Throw::ResumeTwice,
            Status::Idle => Throw::End,
            Status::Stopping if world.mishap(10) => Throw::Stop,
            _ if let Some(wait) = job.progress.iter().find(|step| is_waiting_for_signal(step)) => {
                return self.signal(&wait.what, key).await;
            }
            _ => return,
        };
        self.throw(throw, job, key).await;
    }

    fn review(&self, job: &JobState, by: By) -> Input {
        let decide = |uncertain: &UncertainView| match self.world.chance(50) {
            true => Decision::Retry { call: uncertain.call },
            false => Decision::Completed { call: uncertain.call, result: "I checked".into() },
        };
        let decisions = job.uncertain.iter().filter(|_| !self.world.mishap(10)).map(decide).collect();
        Input::Review { by, revision: job.revision - u64::from(self.world.mishap(15)), decisions }
    }

    pub async fn throw(&self, throw: Throw, job: &JobState, key: String) {
        let (world, by, reason) = (self.world, person(&key), String::from("a whim"));
        let agent = By::Agent { job: key.as_str().into(), agent: THROWN.into() };
        let shown = job.approvals.first().and_then(|held| held.id.rsplit('-').next()?.parse().ok());
        let approval = shown.unwrap_or(ApprovalId(1));
        let input = match throw {
            Throw::Say => Input::Say { by, text: format!("<{key}>") },
            Throw::NewsNow => Input::Notify { priority: Priority::Now, text: key.clone() },
            Throw::NewsNext => Input::Notify { priority: Priority::Next, text: key.clone() },
            Throw::NewsLater => Input::Notify { priority: Priority::Later, text: key.clone() },
            Throw::Approve => Input::Approve { by, approval, always: world.chance(30) },
            Throw::Decline => Input::Decline { by, approval, reason: Some(reason) },
            Throw::Pause => Input::Pause { by, reason, plan: true, order: None },
            Throw::PauseAtOnce => Input::Pause { by, reason, plan: false, order: None },
            Throw::AgentPause => Input::Pause { by: agent, reason, plan: true, order: None },
            Throw::AgentResume => Input::Resume { by: agent },
            Throw::Cancel => Input::Cancel { by },
            Throw::End => Input::End { by },
            Throw::Stop => Input::Stop { by, now: world.chance(40) },
            Throw::ResumeTwice => {
                let resume = |key: String| self.order(key.clone(), Input::Resume { by: person(&key) });
                futures::join!(resume(format!("{key} a")), resume(format!("{key} b")));
                return;
            }
            Throw::Drop => {
                if insist(world, async |engine: Engine| engine.drop_job(&self.job, by.clone()).await).await.is_ok() {
                    world.note(Some(&self.job), Fact::DropAcknowledged);
                }
                return;
            }
            Throw::PauseAll => return operator::deploy(world, &key).await,
        };
        self.order(key, input).await;
    }

    /// Its payload is the key, so that it can be followed.
    pub async fn signal(&self, name: &str, key: String) {
        self.order(key.clone(), Input::Signal { by: person(&key), name: name.into(), payload: key.into() }).await
    }

    async fn order(&self, key: String, input: Input) {
        let is_run = self.world.disk.lock().row(&self.job).is_some_and(|row| row.view.head.workflow.is_some());
        let act = async |engine: Engine| {
            if is_run {
                // Unboxed, its future would be part of every order's, and overflow the stack.
                let run = Box::pin(engine.act_on_run(self.job.as_str(), input.clone(), receipt(&key))).await?;
                return Ok((run.revision, run.status));
            }
            let job = engine.act(&self.job, input.clone(), receipt(&key)).await?;
            Ok((job.state.revision, job.state.status))
        };
        let result = insist(self.world, act).await;
        self.world.note(Some(&self.job), Fact::Answered { key, input: Box::new(input), result });
    }
}

pub fn is_waiting_for_signal(step: &StepView) -> bool {
    step.kind == "wait_signal" && step.status == StepStatus::Waiting
}

fn person(key: &str) -> By {
    By::Person { name: key.into() }
}
