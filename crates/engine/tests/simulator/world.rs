//! What outlives a server: the clock, the dice, the disk, the machine and the history.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use abide_core::{JobId, Missing};
use abide_engine::Engine;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::disk::Disk;
use crate::history::{Fact, Moment, Seen};
use crate::lies::Lie;
use crate::model::Provider;
use crate::server::Server;
use crate::setup::{Faults, Setup};
use crate::tools::Machine;

/// A storm in which nothing is committed must end too.
const LONGEST_STORM: Duration = Duration::from_secs(3 * 3600);
/// With many jobs, a storm in which most reads fail costs much more for each minute.
const LONGEST_TEAM_STORM: Duration = Duration::from_secs(10 * 60);
/// A job that goes round in circles must fail the run, not hang it.
const MAX_FACTS: usize = 20_000;
/// Time stands still while the engine is busy, so one that spins would hang the run.
const MAX_LOOKS_AT_ONCE: u32 = 2_000;

pub struct World {
    pub setup: Setup,
    pub max_running: usize,
    pub credits: bool,
    pub disk: Mutex<Disk>,
    pub machine: Mutex<Machine>,
    pub provider: Mutex<Provider>,
    pub missing: Mutex<Missing>,
    /// The server that answers requests, if one does.
    pub serving: Mutex<Option<(Server, Engine)>>,
    /// Rings as each commit sets out, and as it is written.
    pub boundary: Notify,
    /// Rings at the boundary at which the setup throws an order.
    pub aimed: Notify,
    pub storm_over: CancellationToken,
    pub history: Mutex<Vec<Moment>>,
    pub seen: Mutex<Seen>,
    pub overrun: CancellationToken,
    began: Instant,
    /// The time at which the engine last looked at the clock, and how often it did then.
    looks: Mutex<(Timestamp, u32)>,
    dice: Mutex<fastrand::Rng>,
    faults: Faults,
    storm_commits: u32,
}

impl World {
    pub fn new(setup: Setup) -> Arc<Self> {
        let mut dice = fastrand::Rng::with_seed(setup.seed);
        Arc::new(Self {
            setup,
            max_running: [1, 2, 4][dice.usize(..3)],
            credits: !setup.lone && !setup.has_letters() && dice.u32(..4) == 0,
            disk: Mutex::default(),
            machine: Mutex::default(),
            provider: Mutex::default(),
            missing: Mutex::default(),
            serving: Mutex::default(),
            boundary: Notify::new(),
            aimed: Notify::new(),
            storm_over: CancellationToken::new(),
            looks: Mutex::default(),
            history: Mutex::default(),
            seen: Mutex::default(),
            overrun: CancellationToken::new(),
            began: Instant::now(),
            faults: Faults::draw(&mut dice, setup.stormy),
            storm_commits: dice.u32(if setup.stormy { 30..200 } else { 10..25 }) * (1 + u32::from(setup.has_letters())),
            dice: Mutex::new(dice),
        })
    }

    pub fn now(&self) -> Timestamp {
        Timestamp::constant(1_800_000_000, 0) + self.began.elapsed()
    }

    /// The clock, as the engine reads it.
    pub fn look_at_clock(&self) -> Timestamp {
        let (now, mut looks) = (self.now(), self.looks.lock());
        *looks = (now, if looks.0 == now { looks.1 + 1 } else { 0 });
        if looks.1 == MAX_LOOKS_AT_ONCE {
            self.note(None, Fact::Spinning);
            self.overrun.cancel();
        }
        now
    }

    /// Or a while, if none comes.
    pub async fn next_boundary(&self) {
        let _ = tokio::time::timeout(self.time(&[3_000, 30_000]), self.boundary.notified()).await;
    }

    /// Once it is calm nothing new goes wrong, and every job must finish.
    pub fn is_calm(&self) -> bool {
        self.disk.lock().commits >= self.storm_commits
            || self.began.elapsed() >= if self.setup.has_letters() { LONGEST_TEAM_STORM } else { LONGEST_STORM }
            || self.storm_over.is_cancelled()
    }

    /// Whether this fault strikes now.
    pub fn fault(&self, rate: fn(Faults) -> u32) -> bool {
        self.mishap(rate(self.faults))
    }

    /// A chance that is none once it is calm.
    pub fn mishap(&self, percent: u32) -> bool {
        !self.is_calm() && self.chance(percent)
    }

    pub fn chance(&self, percent: u32) -> bool {
        self.number(0..=99) < percent
    }

    pub fn number(&self, range: RangeInclusive<u32>) -> u32 {
        self.dice.lock().u32(range)
    }

    pub fn pick<T: Clone>(&self, choices: &[T]) -> T {
        choices[self.dice.lock().usize(..choices.len())].clone()
    }

    /// A time of up to one of these limits, so that short times are as likely as long ones.
    pub fn time(&self, limits_ms: &[u32]) -> Duration {
        Duration::from_millis(self.number(1..=self.pick(limits_ms)).into())
    }

    pub fn lies(&self, lie: Lie) -> bool {
        self.setup.lie == Some(lie)
    }

    /// A fact without a job concerns every job.
    pub fn note(&self, job: Option<&JobId>, fact: Fact) {
        let mut history = self.history.lock();
        history.push(Moment { at: self.now(), job: job.cloned(), fact });
        if history.len() > MAX_FACTS {
            self.overrun.cancel();
        }
    }

    pub fn saw(&self, situation: impl Into<String>) {
        self.seen.lock().add(situation);
    }
}
