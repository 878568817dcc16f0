//! Whoever buys the workspace's credits, and not always enough.

use abide_engine::Engine;

use crate::client::{insist, receipt};
use crate::history::Fact;
use crate::world::World;

pub async fn top_up_now_and_then(world: &World) {
    for number in 0..if world.credits { world.number(1..=3) } else { 0 } {
        let (key, amount) = (format!("top-up {number}"), world.pick(&[0.05, 0.2, 1.0]));
        let top_up = async |engine: Engine| engine.top_up(amount, key.clone(), receipt(&key)).await;
        insist(world, top_up).await.expect("credits are switched on");
        world.note(None, Fact::ToppedUp(amount));
        for _ in 0..world.number(3..=30) {
            world.next_boundary().await;
        }
    }
}
