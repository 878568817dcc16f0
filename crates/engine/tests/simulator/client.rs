//! How people reach a server that may be down.

use std::time::Duration;

use abide_core::Hash;
use abide_engine::ports::Receipt;
use abide_engine::{Engine, Error};
use tokio::time::sleep;

use crate::world::World;

const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// Sends a request until a server either carries it out or refuses it.
pub async fn insist<T>(world: &World, request: impl AsyncFn(Engine) -> Result<T, Error>) -> Result<T, Error> {
    let mut pause = Duration::from_millis(300);
    loop {
        let serving = world.serving.lock().clone();
        if let Some((server, engine)) = serving {
            match server.crashed.run_until_cancelled(request(engine)).await {
                None | Some(Err(Error::Store(_) | Error::ShutDown)) => {}
                Some(answer) => return answer,
            }
        }
        sleep(pause).await;
        pause = LONGEST_WAIT.min(pause * 2);
    }
}

pub fn receipt(key: &str) -> Option<Receipt> {
    Some(Receipt { key: key.into(), request: Hash::of(key) })
}
