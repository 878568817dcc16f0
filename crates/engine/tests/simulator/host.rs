//! The simulated settings.

use std::num::{NonZeroU32, NonZeroU64};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use abide_core::*;
use abide_engine::ports::{AgentCard, Host};
use async_trait::async_trait;
use jiff::Timestamp;

use crate::history::Fact;
use crate::lies::Lie;
use crate::model::{FALLBACK, NAME};
use crate::server::Server;
use crate::world::World;
use crate::{runs, team, tools};

/// An agent that may signal any job.
pub const TRUSTED: &str = "trusted";
/// An agent that may signal none.
pub const GUEST: &str = "guest";
/// Stands for a trusted agent whose signal is aimed at a boundary.
pub const THROWN: &str = "thrown";
pub const MAX_PER_ROOT: u32 = 1;
const LARGE_WINDOW: u32 = 200_000;
/// A rule denies it, which must not stop a person's own command.
const CHECK: &str = "check9";

/// A reply costs about 0.01.
fn model(name: &str, context_window: u32) -> Model {
    let price = Price { input: Amount(70.0), output: Amount(400.0), cache_read: None, cache_write: None };
    Model { name: name.into(), context_window, price: Some(price) }
}

/// Some jobs get one limit that they are likely to meet.
fn limits(world: &World) -> Limits {
    let seconds = |seconds| Span(Duration::from_secs(seconds));
    let mut limits =
        Limits { approval_expiry: seconds(60), foreground: seconds(20), max_wait: seconds(90), ..Limits::default() };
    let few = |most| NonZeroU32::new(world.number(1..=most)).expect("it is at least 1");
    let (tokens, cost) = (NonZeroU64::from(few(900)), Amount(f64::from(few(9).get()) / 100.0));
    match world.number(0..=24) {
        0 => limits.time = Span(world.time(&[20_000, 90_000])),
        1 => limits.steps = few(5),
        2 => limits.failures_in_a_row = few(2),
        3 => limits.tokens = Some(tokens),
        4 => limits.cost = Some(cost),
        5 => limits.chat_tokens = Some(tokens),
        6 => limits.chat_cost = Some(cost),
        7 => limits.wait_out = false,
        8 => limits.running = Some(few(1)),
        9..16 => limits.check_attempts = few(1),
        _ => {}
    }
    limits
}

#[async_trait]
impl Host for Server {
    fn now(&self) -> Timestamp {
        self.world.look_at_clock()
    }

    fn slept_since(&self, _: Timestamp) -> Duration {
        Duration::ZERO
    }

    fn new_id(&self) -> JobId {
        JobId::from_random(std::array::from_fn(|_| self.world.number(0..=255) as u8))
    }

    fn triggers(&self) -> Vec<abide_core::Trigger> {
        Vec::new()
    }

    fn policy(&self) -> Policy {
        let (usual, allow_agents) = (Policy::default(), [TRUSTED, THROWN].map(String::from).into());
        Policy {
            max_running: if self.world.lies(Lie::SlotsAreEndless) {
                usize::MAX
            } else if self.world.lies(Lie::SlotsRunOut) && self.world.is_calm() {
                0
            } else {
                self.world.max_running
            },
            credits: self.world.credits,
            signals: SignalPolicy { allow_agents, max_per_root: MAX_PER_ROOT, ..usual.signals },
            // Each costs a commit, and a fair run is repeated for each of its commits.
            notify: self.world.setup.stormy && !self.world.setup.has_letters(),
            wrap_jobs: self.world.setup.wraps_jobs(),
            ..usual
        }
    }

    async fn spec(&self, id: &JobId, request: NewJob) -> Result<Spec, String> {
        self.spend(&[3]).await;
        let profile = Arc::new(Profile { tools: tools::specs(), ..Profile::default() });
        let world = &*self.world;
        // Room for nothing, for a few rounds, or for all.
        let fixed = serde_json::to_vec(&profile).expect("it is JSON").len() as u32 / 4;
        let window = || match world.number(0..=19) {
            _ if world.setup.has_letters() => LARGE_WINDOW,
            0 if world.setup.stormy => fixed,
            1..8 => fixed * 3 / 2 + world.number(100..=900),
            _ => LARGE_WINDOW,
        };
        let models = [NAME, FALLBACK][..world.pick(&[1, 1, 2])].iter().map(|name| model(name, window())).collect();
        let spec = Spec {
            task: request.task,
            agent: request.agent.unwrap_or_default(),
            kind: request.kind.unwrap_or_default(),
            dir: request.dir,
            path: None,
            origin: Origin::Nobody,
            root: id.clone(),
            guard: Guard { ask: request.ask.unwrap_or_default(), ..Guard::default() },
            worker: Worker::Model { models, profile },
            limits: limits(world),
            check: world.chance(25).then(|| CHECK.into()),
            lineage: Lineage::default(),
        };
        if world.setup.has_letters() { team::settings::adapt(world, spec) } else { Ok(spec) }
    }

    async fn run_spec(&self, id: &JobId, request: NewRun) -> Result<Spec, Refusal> {
        self.spend(&[3]).await;
        let workflow = runs::workflows::draw(&self.world, request.workflow);
        Ok(Spec { limits: limits(&self.world), ..Spec::of_run(id.clone(), workflow, request.input, request.dir, None) })
    }

    async fn models(&self, job: &Job, first: Option<&str>) -> Result<Vec<Model>, String> {
        Ok(first.map_or_else(|| job.models.to_vec(), |name| vec![model(name, LARGE_WINDOW)]))
    }

    fn channel(&self, _: &str) -> Option<Channel> {
        None
    }

    fn missing(&self, job: &Job) -> Missing {
        let mut missing = self.world.missing.lock().clone();
        missing.tools.retain(|tool| job.tools_used().contains(&tool.as_str()));
        missing
    }

    fn agents(&self) -> Vec<AgentCard> {
        if self.world.setup.team { team::settings::agents() } else { Vec::new() }
    }

    fn rooms(&self) -> Vec<Room> {
        self.world.setup.team.then(team::settings::room).into_iter().collect()
    }

    fn folder(&self, dir: &Path) -> Result<PathBuf, String> {
        Ok(dir.into())
    }

    async fn notify(&self, notification: &Notification) -> Result<(), String> {
        self.spend(&[5, 2_000]).await;
        self.world.note(None, Fact::Notified(notification.id.clone()));
        if self.world.mishap(20) { Err("the command failed".into()) } else { Ok(()) }
    }
}
