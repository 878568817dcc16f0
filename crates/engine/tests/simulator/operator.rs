//! The owner, who pauses everything and then restarts the server or thinks better of it.

use abide_core::{By, Refusal};
use abide_engine::{Engine, Error};
use tokio::time::sleep;

use crate::client::{insist, receipt};
use crate::history::Fact;
use crate::world::World;

pub const NAME: &str = "the operator";

pub async fn deploy_now_and_then(world: &World) {
    for number in 0..world.pick(if world.setup.stormy { &[0, 0, 1, 2] } else { &[0, 1] }) {
        for _ in 0..world.number(3..=40) {
            world.next_boundary().await;
        }
        deploy(world, &format!("deploy {number}")).await;
    }
}

pub async fn deploy(world: &World, name: &str) {
    let by = || By::Person { name: NAME.into() };
    for time in 0..world.pick(&[1, 1, 2]) {
        let (key, wait) = (format!("{name}, pause {time}"), world.chance(50));
        world.note(None, Fact::PauseAllAsked(key.clone()));
        let pause = async |engine: Engine| engine.pause_all(by(), "a deploy".into(), wait, receipt(&key)).await;
        if let Ok(report) = insist(world, pause).await {
            world.saw(format!("verdict: {:?}", report.verdict));
            world.note(None, Fact::PauseAllAnswered(key, Box::new(report)));
        }
        sleep(world.time(&[3, 30_000])).await;
    }
    if world.chance(60) {
        return world.serving.lock().iter().for_each(|(server, _)| server.crash());
    }
    let key = format!("{name}, undo");
    while let Err(Error::Refused(Refusal::Conflict(_))) =
        insist(world, async |engine: Engine| engine.resume_all(by(), receipt(&key)).await).await
        && world.disk.lock().pause_order.is_some()
    {
        sleep(world.time(&[3_000])).await;
    }
}
