//! People who start runs, and pause, signal and cancel them and their jobs.

use std::cell::Cell;

use abide_core::*;
use abide_engine::Engine;
use futures::future::join_all;
use tokio::time::sleep;

use super::workflows::SIGNALS;
use crate::client::{insist, receipt};
use crate::person::{Errand, Throw};
use crate::team::people::{all_is_done, attend, unfinished};
use crate::world::World;

pub async fn run_workflows(world: &World) {
    let (starting, meddling) = (Cell::new(true), Cell::new(true));
    let requests = async {
        let job = submit(world).await;
        join_all((0..1 + u32::from(world.setup.stormy)).map(|number| start(world, number, &job))).await;
        starting.set(false);
    };
    let all_orders = async {
        futures::join!(requests, meddle(world, &starting));
        meddling.set(false);
    };
    futures::join!(all_orders, attend(world, &meddling));
}

/// The job that a step may resume.
async fn submit(world: &World) -> JobId {
    let request = NewJob { task: "a plain job".into(), dir: "/project".into(), ..NewJob::default() };
    loop {
        if let Ok(job) =
            insist(world, async |engine: Engine| engine.submit(request.clone(), receipt("job")).await).await
        {
            if world.mishap(50) {
                Errand::about(world, job.head.id.clone()).throw(Throw::Pause, &job.state, "at once".into()).await;
            }
            return job.head.id;
        }
    }
}

async fn start(world: &World, number: u32, job: &JobId) {
    sleep(world.time(&[5, 5_000])).await;
    let (workflow, input) =
        (format!("workflow {number}"), [("job".to_owned(), job.as_str().into())].into_iter().collect());
    let request = NewRun { workflow, input, dir: "/project".into(), ..NewRun::default() };
    let start = async |engine: Engine| engine.start_run(request.clone(), receipt(&request.workflow)).await;
    insist(world, start).await.expect("a run is never refused");
}

async fn meddle(world: &World, starting: &Cell<bool>) {
    let percent = world.pick(&[3, 8, 20, 40]);
    for turn in (0..).take_while(|_| !world.is_calm() && !all_is_done(world, starting)) {
        world.next_boundary().await;
        let jobs = unfinished(world);
        if jobs.is_empty() || !world.mishap(percent) {
            continue;
        }
        let (JobView { head, state }, key) = (world.pick(&jobs), format!("whim {turn}"));
        let errand = Errand::about(world, head.id);
        match world.number(0..=29) {
            0..12 if head.workflow.is_some() => errand.signal(world.pick(&SIGNALS), key).await,
            12 => errand.throw(Throw::PauseAll, &state, key).await,
            13 => {
                errand.throw(Throw::PauseAtOnce, &state, key.clone()).await;
                errand.throw(Throw::Drop, &state, key).await;
            }
            14 | 15 => {
                errand.throw(if head.workflow.is_some() { Throw::Cancel } else { Throw::Stop }, &state, key).await
            }
            _ => {
                errand
                    .throw(
                        world.pick(&[Throw::Pause, Throw::Pause, Throw::PauseAtOnce, Throw::ResumeTwice]),
                        &state,
                        key,
                    )
                    .await
            }
        }
    }
}
