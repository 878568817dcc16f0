//! A store that mishandles runs on purpose, to show that the checks notice.

use std::sync::Arc;

use abide_core::*;
use abide_engine::ports::Commit;

use super::checks::*;
use crate::lies::{Lie, caught_in};
use crate::setup::Setup;
use crate::team::lies::TeamLie;
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RunLie {
    /// In the journal, each step needs the one that is listed before it.
    InventsNeeds,
    RenamesSignals,
    LosesStandings,
    /// Every job is told each plan.
    SharesPlans,
    LosesWraps,
    ForgetsContinues,
}

pub fn garble_commit(world: &World, commit: &mut Commit) {
    let Some(Lie::Runs(lie)) = world.setup.lie else { return };
    for record in &mut commit.records {
        match (lie, &mut record.event) {
            (RunLie::InventsNeeds, Event::Created { spec }) => {
                let Worker::Workflow { workflow, .. } = &mut Arc::make_mut(spec).worker else { continue };
                let steps = &mut Arc::make_mut(workflow).steps;
                (1..steps.len()).for_each(|at| steps[at].needs = vec![steps[at - 1].id.clone()]);
                steps[0].needs.clear();
            }
            (RunLie::RenamesSignals, Event::SignalReceived { name, .. }) => *name = "renamed".into(),
            (RunLie::SharesPlans, Event::PlanSaved { text, .. }) => {
                let relay = Relay::Direct { name: "the store".into(), text: text.clone() };
                let letter =
                    |to| Letter { root: commit.job.clone(), errand: Errand::Relay { to, relay: relay.clone() } };
                commit.letters.extend(world.disk.lock().ids().into_iter().map(letter));
            }
            _ => {}
        }
    }
    commit.letters.retain_mut(|letter| match (lie, &mut letter.errand) {
        (RunLie::LosesStandings, Errand::Stand { .. }) | (RunLie::LosesWraps, Errand::Wrap { .. }) => false,
        (RunLie::ForgetsContinues, Errand::Wrap { continues, .. }) => {
            *continues = None;
            true
        }
        _ => true,
    });
}

#[test]
fn a_store_that_garbles_steps() {
    caught_in(Setup::fair_runs, Lie::Team(TeamLie::DoublesStarts), one_effect_an_attempt, "had its effect again");
    caught_in(Setup::fair_runs, Lie::Team(TeamLie::ReportsEarly), ends_with_its_job, "ended before its job");
    caught_in(Setup::fair_runs, Lie::Runs(RunLie::InventsNeeds), after_its_needs, "had its effect before");
    caught_in(Setup::fair_runs, Lie::Runs(RunLie::RenamesSignals), signals_arrive_once, "is lost");
}

#[test]
fn a_store_that_garbles_a_runs_pauses() {
    caught_in(Setup::stormy_runs, Lie::Runs(RunLie::LosesStandings), follows_its_jobs, "is paused, and the run is");
    caught_in(Setup::stormy_runs, Lie::Team(TeamLie::LosesStops), follows_its_jobs, "it is cancelled, and job");
    caught_in(Setup::stormy_runs, Lie::Runs(RunLie::SharesPlans), plans_stay_with_their_jobs, "another job's plan");
    caught_in(Setup::fair_runs, Lie::Runs(RunLie::LosesWraps), one_run_a_stretch, "has no run");
    caught_in(Setup::fair_runs, Lie::Runs(RunLie::ForgetsContinues), one_run_a_stretch, "continues None");
}
