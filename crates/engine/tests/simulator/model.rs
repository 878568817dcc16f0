//! A scripted model that does all that real ones do wrong.

use std::collections::BTreeMap;

use abide_core::*;
use abide_engine::ports::{ModelRequest, Models};
use async_trait::async_trait;
use serde_json::{Value, json};

use crate::history::{Fact, Question};
use crate::lies::Lie;
use crate::server::Server;
use crate::tools::{EDIT, POST, READ, SHELL};
use crate::world::World;

pub const NAME: &str = "simulated/scripted";
pub const FALLBACK: &str = "simulated/fallback";
pub const LARGER: &str = "simulated/larger";
pub const PLAN: &str = "So far, so good, says";
const MAX_REPLIES: usize = 9;
/// A fair run is repeated for each of its commits, so it has to be short.
const MAX_FAIR_REPLIES: usize = 4;
/// More failures in a row than a job puts up with.
const OUTAGE_REQUESTS: u32 = 15;

#[derive(Default)]
pub struct Provider {
    /// How many more of a job's requests will find it down.
    outages: BTreeMap<JobId, (u32, FailureKind)>,
    targets: u32,
}

#[async_trait]
impl Models for Server {
    async fn ask(&self, request: ModelRequest) -> Result<Reply, Failure> {
        self.alive().await;
        let world = &*self.world;
        let mut question = Question::from(&request);
        if world.lies(if request.calls_allowed { Lie::ModelLosesResults } else { Lie::AsideLosesResults }) {
            question.conversation.retain(|entry| !matches!(**entry, Entry::Results(_)));
        }
        world.note(Some(&request.job), Fact::Asked(Box::new(question)));
        if !request.media.is_empty() {
            world.saw("request with media");
        }

        let stalls = world.mishap(if request.calls_allowed { 2 } else { 20 });
        self.spend(if stalls { &[200_000] } else { &[5, 500, 3_000] }).await;
        if let Some(failure) = failure(world, &request.job) {
            return Err(failure);
        }
        let (parts, finish) = if request.calls_allowed { work(world, &request) } else { write_up(world, &request.job) };
        let cost = world.chance(30).then_some(0.1 / 3.0);
        let usage = Usage { input_tokens: 100, output_tokens: 7, cost, ..Usage::default() };
        Ok(Reply { model: request.model, api: "simulated".into(), parts, finish, usage, warning: None })
    }
}

fn failure(world: &World, job: &JobId) -> Option<Failure> {
    use FailureKind::*;
    if let Some((left @ 1.., kind)) = world.provider.lock().outages.get_mut(job) {
        *left -= 1;
        return Some(Failure::new(*kind, "the provider is down"));
    }
    if !world.fault(|faults| faults.model_fails) {
        return None;
    }
    if world.chance(3) {
        let kind = world.pick(&[Transient, Transient, Network]);
        world.provider.lock().outages.insert(job.clone(), (OUTAGE_REQUESTS, kind));
    }
    let lasting = world.chance(25);
    let kind = world.pick(if lasting {
        &[OutOfCredit, Overflow, Overflow, Overflow, Setting, Rejected]
    } else {
        &[Transient, Network, Limited]
    });
    let kind = if kind == Overflow && world.setup.has_letters() { Rejected } else { kind };
    let retry_at = (kind == Limited).then(|| world.now() + world.time(&[5_000, 300_000]));
    let usage = Usage { input_tokens: if kind == Transient { 100 } else { 0 }, ..Usage::default() };
    Some(Failure { retry_at, usage, ..Failure::new(kind, "the provider said no") })
}

/// No other job has a reason to be told these words.
pub fn plan_of(job: &JobId) -> String {
    format!("{PLAN} {job}.")
}

fn write_up(world: &World, job: &JobId) -> (Vec<Part>, Finish) {
    let part = if world.chance(25) { call(SHELL, new_target(world).to_string()) } else { Part::text(plan_of(job)) };
    (vec![part], Finish::Complete)
}

fn work(world: &World, request: &ModelRequest) -> (Vec<Part>, Finish) {
    if world.setup.team {
        return (crate::team::model::work(world, request), Finish::Complete);
    }
    let (conversation, so_far) = (&request.conversation, replies_so_far(world, &request.job));
    if world.setup.runs {
        let goes_on = so_far < 2 && world.chance(50);
        let part = if goes_on { call(SHELL, new_target(world).to_string()) } else { Part::text("All done.") };
        return (vec![part], Finish::Complete);
    }
    let replies: Vec<&Reply> = conversation
        .iter()
        .filter_map(|entry| if let Entry::Reply { reply, .. } = &**entry { Some(&**reply) } else { None })
        .collect();
    let most = if world.setup.stormy { MAX_REPLIES } else { MAX_FAIR_REPLIES };
    if so_far >= most || so_far >= 3 && world.chance(25) {
        return (vec![Part::text("All done.")], Finish::Complete);
    }
    let earlier: Vec<&ModelCall> = replies.iter().flat_map(|reply| reply.calls()).collect();
    let has_news = matches!(conversation.last().map(|entry| &**entry), Some(Entry::User(_)));
    let next_call = || match earlier.last() {
        Some(latest) if world.chance(if has_news { 70 } else { 25 }) => {
            repeat(world, if world.chance(60) { latest } else { world.pick(&earlier) })
        }
        Some(_) | None => call(world.pick(&[SHELL, SHELL, SHELL, EDIT, POST, READ]), new_target(world).to_string()),
    };
    let read = || call(READ, new_target(world).to_string());
    match world.number(0..=139) {
        100..112 => (vec![background(world), next_call()], Finish::Complete),
        112..120 => (vec![background(world), builtin_call(world)], Finish::Complete),
        120..126 => (vec![next_call(), builtin_call(world)], Finish::Complete),
        126.. => (vec![builtin_call(world)], Finish::Complete),
        0 => (vec![next_call()], Finish::Refused),
        1..4 => (vec![next_call(), call(SHELL, "{\"command\": \"cut".into())], Finish::Cut),
        4..6 => (vec![Part::text("As I was")], Finish::Cut),
        6..9 => (Vec::new(), Finish::Complete),
        9..12 => (vec![call(SHELL, world.pick(&["{\"tar", "[1]", "{oops}"]).into()), next_call()], Finish::Complete),
        12..14 => (vec![call("made_up", "{}".into())], Finish::Complete),
        14..22 => (vec![read(), read(), next_call(), read()], Finish::Complete),
        22..34 => (vec![Part::Opaque { value: json!({"thinking": 0.1}) }, next_call(), next_call()], Finish::Complete),
        _ => (vec![Part::text("Next."), next_call()], Finish::Complete),
    }
}

/// The conversation cannot tell, once it has been compacted.
pub fn replies_so_far(world: &World, job: &JobId) -> usize {
    let (disk, mut for_work) = (world.disk.lock(), false);
    let counts = |record: &&Record| {
        if let Event::Requested { purpose, .. } = record.event {
            for_work = purpose == Purpose::Work;
        }
        for_work && matches!(record.event, Event::Replied { .. })
    };
    disk.row(job).into_iter().flat_map(|row| &row.journal).filter(counts).count()
}

fn background(world: &World) -> Part {
    let mut arguments = new_target(world);
    arguments["background"] = true.into();
    call(SHELL, arguments.to_string())
}

fn builtin_call(world: &World) -> Part {
    let unit = json!({"unit": world.pick(&["u1", "u1", "u2", "u3"])});
    let jobs = world.disk.lock().ids();
    let (tool, arguments) = match world.number(0..=11) {
        0..3 => (builtin::WAIT, json!({"seconds": world.pick(&[None, Some(0), Some(2), Some(500)])})),
        3..5 => (builtin::OUTPUT_OF, unit),
        5..7 => (builtin::CANCEL_UNIT, unit),
        7 => (builtin::SIGNAL, world.pick(&[json!({"action": "list"}), json!({"action": "events", "after": 0})])),
        _ => {
            let job = if jobs.is_empty() || world.chance(10) { "all".into() } else { world.pick(&jobs) };
            (builtin::SIGNAL, json!({"action": world.pick(&["pause", "pause", "resume"]), "job": job}))
        }
    };
    call(tool, arguments.to_string())
}

pub fn new_target(world: &World) -> Value {
    let mut provider = world.provider.lock();
    provider.targets += 1;
    json!({"command": format!("t{}", provider.targets), "level": 1})
}

/// The same call, though not in the same words.
fn repeat(world: &World, earlier: &ModelCall) -> Part {
    let before: Value = serde_json::from_str(&earlier.arguments).unwrap_or_default();
    if before["command"].is_null() {
        return Part::Call(earlier.clone());
    }
    let mut arguments = json!({"background": before["background"], "level": 1, "command": before["command"]});
    if world.chance(30) {
        arguments["fresh"] = world.chance(80).into();
    }
    call(&earlier.tool, arguments.to_string())
}

pub fn call(tool: &str, arguments: String) -> Part {
    Part::Call(ModelCall { provider_id: "call_0".into(), tool: tool.into(), arguments, extra: Default::default() })
}
