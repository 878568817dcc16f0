//! One run, from its setup to its verdict.

use std::panic::catch_unwind;
use std::time::Duration;

use crate::checks::{CHECKS, Check, WITHOUT_CHILDREN};
use crate::history::{Fact, Moment, Seen, Story};
use crate::setup::Setup;
use crate::world::World;
use crate::{coverage, operator, person, runs, server, team, treasurer};

/// Longer than any storm and all the work after it, so only a server that hangs gets this far.
const LONGEST_RUN: Duration = Duration::from_secs(48 * 3600);
/// A lie often leaves a job stuck, and its people would look at it for all of that time.
const LONGEST_RUN_WITH_LIE: Duration = Duration::from_secs(3600);
/// Time for the server to come back, and for a process that was wrongly left behind to have its effect.
const AFTERMATH: Duration = Duration::from_secs(3 * 3600);

pub struct Run {
    pub setup: Setup,
    pub history: Vec<Moment>,
    pub commits: u32,
    pub seen: Seen,
}

pub fn run(setup: Setup) -> Run {
    let running = catch_unwind(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.expect("a runtime").block_on(Box::pin(simulate(setup)))
    });
    running.unwrap_or_else(|_| panic!("the run panicked. Repeat it with\n    {setup}"))
}

async fn simulate(setup: Setup) -> Run {
    let world = World::new(setup);
    world.note(
        None,
        Fact::Settings { max_running: world.max_running, credits: world.credits, wrap_jobs: setup.wraps_jobs() },
    );
    tokio::spawn(server::supervise(world.clone()));
    // A fair run is repeated twice for each of its commits, so its cost is the square of its length.
    let errands = if setup.stormy { world.number(2..=4) } else { 2 - u32::from(setup.lone) };
    let errands = (0..errands).map(|errand| Box::pin(person::see_through(&world, errand)));
    let whole = async {
        let (errands, thrower) = (futures::future::join_all(errands), person::throw_when_aimed(&world));
        let errands = async {
            match setup {
                Setup { team: true, .. } => Box::pin(team::people::work_together(&world)).await,
                Setup { runs: true, .. } => Box::pin(runs::people::run_workflows(&world)).await,
                _ => drop(errands.await),
            }
        };
        let (operator, treasurer) = (operator::deploy_now_and_then(&world), treasurer::top_up_now_and_then(&world));
        let people = futures::future::join4(Box::pin(thrower), errands, Box::pin(operator), Box::pin(treasurer));
        let longest = if setup.lie.is_some() { LONGEST_RUN_WITH_LIE } else { LONGEST_RUN };
        let _ = tokio::time::timeout(longest, people).await;
        world.storm_over.cancel();
        tokio::time::sleep(AFTERMATH).await;
    };
    world.overrun.run_until_cancelled(whole).await;

    let letters = world.disk.lock().letters.len();
    world.note(None, Fact::Letters(letters));
    // The engine holds the world, so the world must let go of the engine.
    world.serving.lock().take();
    let (history, seen) = (std::mem::take(&mut *world.history.lock()), std::mem::take(&mut *world.seen.lock()));
    Run { setup, history, seen, commits: world.disk.lock().commits }
}

impl Run {
    /// Panics unless every check holds for every job.
    pub fn check(&self, seen: &mut Seen) {
        seen.add_all(&self.seen);
        for story in Story::all(&self.history) {
            coverage::note_events(&story, seen);
            let own = match self.setup {
                Setup { team: true, .. } => team::CHECKS,
                Setup { runs: true, .. } => runs::CHECKS,
                _ => WITHOUT_CHILDREN,
            };
            let broken = CHECKS.iter().chain(own).filter_map(|(rule, check)| Some((rule, check(&story, seen).err()?)));
            let broken: String = broken.map(|(rule, why)| format!("Broken: {rule}: {why}\n")).collect();
            assert!(
                broken.is_empty(),
                "job {}\n{}\n{broken}Repeat it with\n    {}",
                story.job,
                story.tell(),
                self.setup
            );
        }
    }

    /// What one check has to say about the run's jobs.
    pub fn complaints(&self, check: Check) -> Vec<String> {
        Story::all(&self.history).filter_map(|story| check(&story, &mut Seen::default()).err()).collect()
    }
}
