//! People who ask in the room, direct, meddle and clear, and one who sees every job through.

use std::cell::Cell;
use std::time::Duration;

use abide_core::*;
use abide_engine::Engine;
use futures::future::join_all;
use tokio::time::sleep;

use super::settings::{LEAD, ROOM};
use crate::client::{insist, receipt};
use crate::history::Fact;
use crate::person::{Errand, PATIENCE, Throw};
use crate::world::World;

pub async fn work_together(world: &World) {
    let asking = Cell::new(true);
    let requests = async {
        let count = if world.setup.stormy { world.number(2..=3) } else { 1 };
        join_all((0..count).map(|number| ask(world, number))).await;
        asking.set(false);
    };
    let meddling = Cell::new(true);
    let all_orders = async {
        futures::join!(requests, meddle(world, &asking));
        meddling.set(false);
    };
    futures::join!(all_orders, attend(world, &meddling));
}

async fn ask(world: &World, number: u32) {
    sleep(world.time(&[5, 5_000, 30_000])).await;
    let name = format!("request {number}");
    if world.chance(30) {
        let request =
            NewJob { task: name.clone(), dir: "/project".into(), agent: Some(LEAD.into()), ..NewJob::default() };
        let submit = async |engine: Engine| engine.submit(request.clone(), receipt(&name)).await;
        while insist(world, submit).await.is_err() {}
    } else {
        let named = world.pick(&["", "", "", "@dev ", "@dev @qa ", "@qa @wary @lead "]);
        say(world, format!("{named}<{name}>"), None).await;
    }
}

async fn say(world: &World, text: String, thread: Option<MessageId>) {
    world.note(None, Fact::Saying(text.clone()));
    let send =
        async |engine: Engine| engine.say_in_room(ROOM, OWNER, text.clone(), thread.clone(), receipt(&text)).await;
    // A client that loses patience sends a request again while the first is still on its way.
    let said = if world.chance(20) {
        futures::join!(insist(world, send), insist(world, send)).0
    } else {
        insist(world, send).await
    };
    if let Ok(message) = said {
        world.note(None, Fact::Said(message.id));
    }
}

pub fn unfinished(world: &World) -> Vec<JobView> {
    world.disk.lock().jobs.iter().map(|row| &row.view).filter(|job| !job.state.status.is_ended()).cloned().collect()
}

pub fn all_is_done(world: &World, more_may_come: &Cell<bool>) -> bool {
    !more_may_come.get() && unfinished(world).is_empty() && world.disk.lock().letters.is_empty()
}

async fn meddle(world: &World, asking: &Cell<bool>) {
    let percent = world.pick(&[3, 8, 20, 40]);
    for turn in (0..).take_while(|_| !world.is_calm() && !all_is_done(world, asking)) {
        world.next_boundary().await;
        let mut jobs = unfinished(world);
        if world.chance(50) {
            jobs.retain(|job| job.state.children.iter().any(|child| child.ending.is_none()));
        }
        if jobs.is_empty() || !world.mishap(percent) {
            continue;
        }
        let (JobView { head, state }, key) = (world.pick(&jobs), format!("whim {turn}"));
        let errand = Errand::about(world, head.id);
        match world.number(0..=19) {
            0 => {
                let by = By::Person { name: key };
                insist(world, async |engine: Engine| engine.clear_room(ROOM, by.clone()).await)
                    .await
                    .expect("it is there");
            }
            1..8 if head.thread.is_some() => {
                say(world, format!("<{key}>{}", world.pick(&["", "", "", "?", " @lead", " @qa"])), head.thread).await
            }
            8 | 9 => {
                errand.throw(Throw::PauseAtOnce, &state, key.clone()).await;
                errand.throw(Throw::Drop, &state, key).await;
            }
            10 => errand.throw(Throw::PauseAll, &state, key).await,
            _ => {
                let throws =
                    [Throw::Pause, Throw::Pause, Throw::PauseAtOnce, Throw::ResumeTwice, Throw::Stop, Throw::Stop];
                errand.throw(world.pick(&throws), &state, key).await
            }
        }
    }
}

/// Parents come first, so that most children are resumed by them and not by hand.
pub async fn attend(world: &World, meddling: &Cell<bool>) {
    let (mut events, mut stood_still) = (0, Duration::ZERO);
    for turn in (0..).take_while(|_| !all_is_done(world, meddling)) {
        let now = world.disk.lock().jobs.iter().map(|row| row.journal.len()).sum::<usize>();
        if std::mem::replace(&mut events, now) != now || !world.is_calm() || world.serving.lock().is_none() {
            stood_still = Duration::ZERO;
        } else if stood_still > PATIENCE {
            return;
        }
        // Only this counts, since an order below may wait for hours for a server.
        let pause = world.time(&[500, 10_000, 30_000]);
        stood_still += pause;
        sleep(pause).await;
        for (number, JobView { head, state }) in unfinished(world).into_iter().enumerate() {
            Errand::about(world, head.id).attend(&state, format!("care {turn}.{number}")).await;
            if state.status == Status::Paused && world.chance(70) {
                break;
            }
        }
    }
}
