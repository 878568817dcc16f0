//! One life of the server, and what happens between two.

use std::sync::Arc;
use std::time::Duration;

use abide_core::Missing;
use abide_engine::ports::{Exchange, Ports, Progress, Vendors};
use abide_engine::{Engine, Startup};
use async_trait::async_trait;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::history::Fact;
use crate::world::World;

/// It is all the ports. Once it has crashed they never return, so its engine can do nothing more.
#[derive(Clone)]
pub struct Server {
    pub world: Arc<World>,
    pub epoch: u32,
    pub crashed: CancellationToken,
}

impl Server {
    pub fn crash(&self) {
        if !self.crashed.is_cancelled() {
            self.crashed.cancel();
            self.world.note(None, Fact::Crashed);
            self.world.saw("crash");
        }
    }

    pub async fn alive(&self) {
        if self.crashed.is_cancelled() {
            std::future::pending().await
        }
    }

    /// Lets some time pass, as in [`World::time`].
    pub async fn spend(&self, limits_ms: &[u32]) {
        self.alive().await;
        sleep(self.world.time(limits_ms)).await;
        self.alive().await;
    }

    async fn serve(&self, startup: Startup) {
        let port = Arc::new(self.clone());
        let ports =
            Ports { host: port.clone(), models: port.clone(), store: port.clone(), tools: port.clone(), vendors: port };
        let engine = loop {
            if let Ok(engine) = Engine::start(ports.clone(), startup.clone()).await {
                break engine;
            }
        };
        *self.world.serving.lock() = Some((self.clone(), engine));
        std::future::pending().await
    }

    /// Unless it is calm by then.
    pub fn crash_after(&self, life: Duration) {
        let server = self.clone();
        tokio::spawn(async move {
            sleep(life).await;
            if !server.world.is_calm() && !server.crashed.is_cancelled() {
                server.world.saw("crash between commits");
                server.crash();
            }
        });
    }
}

/// Starts a server, and another after each crash.
pub async fn supervise(world: Arc<World>) {
    let mut startup = Startup { down_since: world.now(), ordered: false, restored: Vec::new() };
    loop {
        let epoch = world.disk.lock().take_over();
        let server = Server { world: world.clone(), epoch, crashed: CancellationToken::new() };
        if world.fault(|faults| faults.crash_in_between) {
            server.crash_after(world.time(&[30, 2_000, 10_000, 30_000, 1_200_000]));
        }
        server.crashed.run_until_cancelled(server.serve(startup)).await;
        match world.serving.lock().take() {
            Some((_, engine)) => engine.shut_down(),
            None => world.saw("crash during recovery"),
        }
        startup = Startup { down_since: world.now(), ordered: world.chance(10), restored: Vec::new() };
        downtime(&world).await;
    }
}

async fn downtime(world: &World) {
    if world.mishap(25) {
        world.machine.lock().reboot();
    }
    if world.mishap(15) {
        world.machine.lock().change_every_file();
    }
    if world.mishap(10) {
        *world.missing.lock() = world.pick(&[
            Missing { dir: true, ..Missing::default() },
            Missing { agent: true, ..Missing::default() },
            Missing { tools: vec![crate::tools::POST.into()], ..Missing::default() },
        ]);
    }
    sleep(if world.mishap(5) { Duration::from_secs(2 * 3600) } else { world.time(&[3, 500, 20_000]) }).await;
}

#[async_trait]
impl Vendors for Server {
    async fn exchange(&self, _: &Exchange) -> Progress {
        unreachable!("no job here has a vendor")
    }

    async fn is_gone(&self, _: &Exchange) -> bool {
        unreachable!("no job here has a vendor")
    }

    async fn end(&self, _: &Exchange, _: bool) {
        unreachable!("no job here has a vendor")
    }
}
