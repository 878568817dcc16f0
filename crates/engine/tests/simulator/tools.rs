//! Simulated tools, one for each row of the table for settling a call. They never look at the journal.

use std::collections::BTreeMap;
use std::sync::Arc;

use abide_core::*;
use abide_engine::ports::{Attempt, Media, Output, Peek, SaveWork, ToolCall, Tools};
use async_trait::async_trait;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::history::{Action, Deed, Fact};
use crate::lies::Lie;
use crate::server::Server;
use crate::world::World;

/// A command under a keeper.
pub const SHELL: &str = "shell";
/// A change to a file.
pub const EDIT: &str = "edit";
/// A remote call about which nothing can be found out.
pub const POST: &str = "post";
pub const READ: &str = "read";

pub fn specs() -> Vec<ToolSpec> {
    let spec = |name: &str| ToolSpec {
        name: name.into(),
        description: String::new(),
        parameters: serde_json::json!({}),
        read_only: name == READ,
    };
    [SHELL, EDIT, POST, READ].map(spec).into_iter().chain(abide_engine::builtin_specs()).collect()
}

type Key = (JobId, CallId, u32);

#[derive(Default)]
pub struct Machine {
    keepers: BTreeMap<Key, Keeper>,
    /// The job of each process that a command left running.
    leftovers: Vec<JobId>,
    /// How often each file has changed.
    files: BTreeMap<(JobId, String), u32>,
}

#[derive(Default)]
struct Keeper {
    claim: Claim,
    over: CancellationToken,
}

#[derive(Default, PartialEq)]
enum Claim {
    /// The keeper has not taken it yet.
    #[default]
    Open,
    /// The server took it, so the command never runs.
    Void,
    Running,
    Exited(Output),
    Lost,
}

impl Machine {
    pub fn processes(&self, job: &JobId) -> usize {
        let commands = self.keepers.iter().filter(|(key, keeper)| key.0 == *job && keeper.claim == Claim::Running);
        commands.count() + self.leftovers.iter().filter(|of| *of == job).count()
    }

    pub fn reboot(&mut self) {
        self.leftovers.clear();
        self.keepers.retain(|_, keeper| keeper.claim != Claim::Open);
        for keeper in self.keepers.values_mut().filter(|keeper| keeper.claim == Claim::Running) {
            keeper.claim = Claim::Lost;
        }
    }

    pub fn change_every_file(&mut self) {
        self.files.values_mut().for_each(|version| *version += 1000);
    }

    fn file(&mut self, call: &ToolCall) -> &mut u32 {
        self.files.entry((call.job.clone(), Action::of(&call.tool, &call.arguments).target)).or_default()
    }

    /// Returns whether the claim was `from`.
    fn change(&mut self, key: &Key, from: &Claim, to: Claim) -> bool {
        let Some(keeper) = self.keepers.get_mut(key).filter(|keeper| keeper.claim == *from) else { return false };
        if to != Claim::Running {
            keeper.over.cancel();
        }
        keeper.claim = to;
        true
    }

    /// Takes the claim if no keeper has, and says what became of the command.
    fn settle(&mut self, key: &Key) -> Finding<Output> {
        self.keepers.entry(key.clone()).or_default();
        self.change(key, &Claim::Open, Claim::Void);
        match &self.keepers[key].claim {
            Claim::Open | Claim::Void => Finding::NeverRan,
            Claim::Running => Finding::Running,
            Claim::Exited(output) => Finding::Finished(output.clone()),
            Claim::Lost => uncertain("its keeper is gone"),
        }
    }
}

fn key(attempt: &Attempt) -> Key {
    (attempt.call.job.clone(), attempt.call.id, attempt.number)
}

fn uncertain(evidence: &str) -> Finding<Output> {
    Finding::Uncertain { evidence: evidence.into() }
}

fn content(version: u32) -> Hash {
    Hash::of(version.to_string())
}

fn note(world: &World, attempt: &Attempt, fact: fn(Deed) -> Fact) {
    let ToolCall { job, id, tool, arguments, .. } = &attempt.call;
    world.note(Some(job), fact(Deed { call: *id, attempt: attempt.number, action: Action::of(tool, arguments) }));
}

/// It belongs to no server, so only a kill or a reboot ends it early.
async fn keep(world: Arc<World>, attempt: Attempt) {
    let key = key(&attempt);
    sleep(world.time(&[3, 3, 3, 1_500])).await;
    if !world.machine.lock().change(&key, &Claim::Open, Claim::Running) {
        return world.saw("late keeper turned away");
    }
    sleep(world.time(&[5, 2_000])).await;
    if !world.machine.lock().change(&key, &Claim::Running, Claim::Running) {
        return;
    }
    note(&world, &attempt, Fact::Effect);
    if world.chance(20) {
        world.machine.lock().leftovers.push(key.0.clone());
    }
    sleep(world.time(if world.chance(8) { &[900_000] } else { &[5, 3_000, 30_000] })).await;
    let text = if world.chance(2) { "x".repeat(Output::SHOWN_CHARS + 1) } else { "ran".into() };
    let output = Output { text, failed: world.chance(15), media: Vec::new() };
    if world.machine.lock().change(&key, &Claim::Running, Claim::Exited(output)) {
        world.note(Some(&key.0), Fact::Exited);
    }
}

impl Server {
    async fn command(&self, attempt: &Attempt, kill: CancellationToken) -> Finding<Output> {
        let (world, key) = (&self.world, key(attempt));
        let over = {
            let mut machine = world.machine.lock();
            let keeper = machine.keepers.entry(key.clone()).or_insert_with(|| {
                note(world, attempt, Fact::Began);
                tokio::spawn(keep(world.clone(), attempt.clone()));
                Keeper::default()
            });
            keeper.over.clone()
        };
        if kill.run_until_cancelled(over.cancelled()).await.is_none() && world.lies(Lie::ToolsIgnoreKill) {
            over.cancelled().await;
        }
        self.spend(&[5]).await;
        let mut machine = world.machine.lock();
        if machine.change(&key, &Claim::Running, Claim::Exited(Output::failed(KILLED))) {
            world.saw("command killed");
        }
        machine.settle(&key)
    }

    async fn edit(&self, attempt: &Attempt) -> Finding<Output> {
        note(&self.world, attempt, Fact::Began);
        self.spend(&[3, 300]).await;
        *self.world.machine.lock().file(&attempt.call) += 1;
        note(&self.world, attempt, Fact::Effect);
        self.spend(&[3, 300]).await;
        Finding::Finished(Output::ok("edited"))
    }

    async fn post(&self, attempt: &Attempt) -> Finding<Output> {
        let world = &self.world;
        note(world, attempt, Fact::Began);
        self.spend(&[5, 1_000]).await;
        if world.mishap(8) {
            return uncertain("the connection dropped");
        }
        note(world, attempt, Fact::Effect);
        self.spend(&[5, 1_000, 20_000]).await;
        if world.mishap(15) { uncertain("the connection dropped") } else { Finding::Finished(Output::ok("posted")) }
    }

    async fn look(&self, attempt: &Attempt) -> Finding<Output> {
        note(&self.world, attempt, Fact::Began);
        self.spend(&[3, 300, 30_000]).await;
        let image = || Media { media_type: "image/png".into(), bytes: attempt.call.id.to_string().into() };
        Finding::Finished(Output {
            media: self.world.chance(15).then(image).into_iter().collect(),
            ..Output::ok("read ".repeat(self.world.pick(&[1, 100, 600])))
        })
    }
}

/// The result of a command that may not have got as far as its effect.
pub const KILLED: &str = "killed";

#[async_trait]
impl Tools for Server {
    async fn prepare(&self, call: &ToolCall) -> Preparation {
        self.alive().await;
        if self.world.fault(|faults| faults.slow_preparation) {
            self.world.note(Some(&call.job), Fact::PreparedSlowly(call.id));
            self.spend(&[100, 3_000]).await;
        }
        match call.tool.as_str() {
            EDIT if self.world.chance(10) => Preparation::Refused("the text is not in the file".into()),
            EDIT => {
                let version = *self.world.machine.lock().file(call);
                let (before, after) = (Some(content(version)), content(version + 1));
                Preparation::Ready(Intent::File { path: "file".into(), before, after })
            }
            SHELL => Preparation::Ready(Intent::Command { site: "here".into() }),
            _ => Preparation::Ready(Intent::Plain),
        }
    }

    async fn judge(&self, call: &ToolCall) -> Judgement {
        let lies = self.world.lies(Lie::JudgeFindsNothing);
        if lies { Judgement::Ordinary } else { Action::of(&call.tool, &call.arguments).judgement() }
    }

    async fn peek(&self, attempt: &Attempt, max_chars: usize) -> Peek {
        Peek { tail: text::tail("so far", max_chars).into(), last_output_at: Some(attempt.started_at) }
    }

    async fn save_work(&self, order: &SaveWork) -> Vec<SavedFolder> {
        self.spend(&[5, 2_000, 60_000]).await;
        let branch = Some(format!("abide/wip/{}", order.job));
        vec![SavedFolder { dir: order.spec.dir.clone(), branch, ..SavedFolder::default() }]
    }

    async fn run(&self, attempt: &Attempt, kill: CancellationToken) -> Finding<Output> {
        self.alive().await;
        match attempt.call.tool.as_str() {
            SHELL => self.command(attempt, kill).await,
            EDIT => self.edit(attempt).await,
            POST => kill.run_until_cancelled(self.post(attempt)).await.unwrap_or_else(|| uncertain("it was cut off")),
            _ => self.look(attempt).await,
        }
    }

    async fn settle(&self, attempt: &Attempt) -> Finding<Output> {
        self.spend(&[3]).await;
        let mut machine = self.world.machine.lock();
        let finding = match &attempt.intent {
            _ if self.world.lies(Lie::SettleSaysNeverRan) => Finding::NeverRan,
            Intent::Command { .. } => machine.settle(&key(attempt)),
            Intent::File { before, after, .. } => match content(*machine.file(&attempt.call)) {
                now if now == *after => Finding::Finished(Output::ok("edited")),
                now if Some(&now) == before.as_ref() => Finding::NeverRan,
                _ => uncertain("the file is neither as before nor as after"),
            },
            Intent::Plain => uncertain("nothing can be found out"),
            Intent::Display { .. } | Intent::Wait { .. } | Intent::Cancel { .. } | Intent::Vendor => {
                panic!("the core's own calls are not for tools")
            }
        };
        let found = match finding {
            Finding::Finished(_) => "finished",
            Finding::NeverRan | Finding::Refused(_) => "never ran",
            Finding::Uncertain { .. } => "uncertain",
            Finding::Running => "running",
        };
        self.world.saw(format!("settled {}: {found}", attempt.call.tool));
        finding
    }

    async fn release(&self, attempt: &Attempt) {
        self.spend(&[2]).await;
        self.world.machine.lock().keepers.remove(&key(attempt));
    }

    async fn kill_all(&self, job: &JobId) {
        self.spend(&[3, 500]).await;
        let mut machine = self.world.machine.lock();
        machine.leftovers.retain(|of| of != job);
        for key in machine.keepers.keys().filter(|key| key.0 == *job).cloned().collect::<Vec<_>>() {
            machine.change(&key, &Claim::Running, Claim::Exited(Output::failed(KILLED)));
        }
    }

    async fn clean_up(&self, job: &JobId) {
        self.spend(&[3, 500]).await;
        let mut machine = self.world.machine.lock();
        if machine.processes(job) > 0 {
            self.world.saw("leftover ended");
        }
        if !self.world.lies(Lie::CleanUpDoesNothing) {
            machine.leftovers.retain(|of| of != job);
            machine.keepers.retain(|key, _| key.0 != *job);
        }
    }
}
