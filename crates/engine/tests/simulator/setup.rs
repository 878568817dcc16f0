//! All that decides a run, and how to ask for that run again.

use std::fmt;
use std::ops::Range;

use crate::lies::Lie;
use crate::person::Throw;

const SEEDS: &str = "ABIDE_SEEDS";
const CRASH: &str = "ABIDE_CRASH";
const THROW: &str = "ABIDE_THROW";

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub seed: u64,
    /// Whether the server and the store fail at random. The model, the tools and the person always misbehave.
    pub stormy: bool,
    /// Whether there is only one job.
    pub lone: bool,
    /// Whether it is the scenario with children and a room.
    pub team: bool,
    /// Whether it is the scenario with workflows.
    pub runs: bool,
    pub crash: Option<CrashPoint>,
    /// What is thrown as the commit of this number is written.
    pub throw: Option<(Throw, u32)>,
    pub lie: Option<Lie>,
}

impl Setup {
    pub fn fair(seed: u64) -> Self {
        Self { seed, stormy: false, lone: false, team: false, runs: false, crash: None, throw: None, lie: None }
    }

    pub fn lone(seed: u64) -> Self {
        Self { lone: true, ..Self::fair(seed) }
    }

    pub fn stormy_team(seed: u64) -> Self {
        Self { team: true, ..Self::stormy(seed) }
    }

    pub fn fair_runs(seed: u64) -> Self {
        Self { runs: true, ..Self::fair(seed) }
    }

    pub fn stormy_runs(seed: u64) -> Self {
        Self { runs: true, ..Self::stormy(seed) }
    }

    /// Whether jobs reach each other by letters, and so are many.
    pub fn has_letters(&self) -> bool {
        self.team || self.runs
    }

    pub fn wraps_jobs(&self) -> bool {
        self.runs && self.seed % 2 == 1
    }

    pub fn stormy(seed: u64) -> Self {
        Self { stormy: true, ..Self::fair(seed) }
    }
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (aim, test) = match (self.crash, self.throw) {
            (Some(point), _) => (format!(" {CRASH}={point}"), "every_commit_boundary"),
            (_, Some((throw, commit))) => (format!(" {THROW}={throw:?}:{commit}"), "every_order_at_every_boundary"),
            _ => (String::new(), if self.stormy { "random_faults" } else { "every_commit_boundary" }),
        };
        let test = match (self.team, self.stormy) {
            (_, true) if self.runs => "workflows_in_a_storm",
            (_, false) if self.runs => "workflows_at_every_commit_boundary",
            (true, true) => "fan_out_in_a_storm",
            (true, false) => "fan_out_at_every_commit_boundary",
            (false, _) => test,
        };
        write!(f, "{SEEDS}={}..{}{aim} cargo test -p abide-engine --test simulator {test}", self.seed, self.seed + 1)
    }
}

/// The commits of all jobs count from 1, in the order in which they are written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CrashPoint {
    Before(u32),
    After(u32),
}

impl CrashPoint {
    pub fn all(commits: u32) -> impl Iterator<Item = Self> {
        let wanted = std::env::var(CRASH).ok();
        let points = (1..=commits).flat_map(|commit| [Self::Before(commit), Self::After(commit)]);
        let points: Vec<_> =
            points.filter(|point| wanted.as_ref().is_none_or(|wanted| *wanted == point.to_string())).collect();
        assert!(!points.is_empty(), "{CRASH} must be before:N or after:N, with N from 1 to {commits}");
        points.into_iter()
    }
}

impl fmt::Display for CrashPoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Before(commit) => write!(f, "before:{commit}"),
            Self::After(commit) => write!(f, "after:{commit}"),
        }
    }
}

pub fn all_throws(commits: u32) -> Vec<(Throw, u32)> {
    let wanted = std::env::var(THROW).ok();
    let mut throws: Vec<_> = (1..=commits).flat_map(|commit| Throw::ALL.map(|throw| (throw, commit))).collect();
    throws.retain(|(throw, commit)| wanted.as_ref().is_none_or(|wanted| *wanted == format!("{throw:?}:{commit}")));
    assert!(!throws.is_empty(), "{THROW} must be like Say:N, with N from 1 to {commits}");
    throws
}

pub fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var(SEEDS).ok()?;
    let range = text.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
    Some(range.filter(|range| !range.is_empty()).unwrap_or_else(|| panic!("{SEEDS} must be a range such as 0..5000")))
}

/// How often each thing goes wrong, in percent. Each seed has its own mix, since faults hide each other.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    pub crash_at_commit: u32,
    /// Of servers.
    pub crash_in_between: u32,
    pub commit_fails: u32,
    pub disk_fills: u32,
    pub read_fails: u32,
    pub model_fails: u32,
    pub slow_preparation: u32,
}

impl Faults {
    pub fn draw(dice: &mut fastrand::Rng, stormy: bool) -> Self {
        let mut rate = |low, high| [0, low, low, high][dice.usize(..4)];
        let fair = Self { model_fails: rate(8, 30), slow_preparation: rate(10, 50), ..Self::default() };
        if !stormy {
            return fair;
        }
        Self {
            crash_at_commit: rate(2, 8),
            crash_in_between: rate(70, 100),
            commit_fails: rate(5, 25),
            disk_fills: rate(1, 4),
            read_fails: rate(10, 40),
            ..fair
        }
    }
}
