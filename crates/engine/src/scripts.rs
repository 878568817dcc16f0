//! Carries out the work that a job's programs and rules are owed.

use std::sync::Arc;
use std::time::Duration;

use abide_core::*;
use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::builtins::{output_so_far, whole_result};
use crate::ports::{Look, Ports, Scene, ToolCall, UnitOutput};
use crate::work;

const HAS_SCRIPTS: &str = "the tools have started a program";
/// A program that only sleeps asks for nothing, and would be sent all the facts' changes again and again.
const MAX_UNSENT: usize = 32;
const STORE_RETRY: Duration = Duration::from_millis(500);
/// Nothing tells abide of a change to a file, to a command's output or to the time.
const LOOK_AGAIN: Duration = Duration::from_millis(500);
/// A job that commits all the time must not keep a core busy with its conditions.
const SHORTEST_GAP: Duration = Duration::from_millis(20);
/// Lines that set nothing off are read again after a restart, but no more than this.
const MAX_UNSAVED_BYTES: u64 = 4 << 20;

pub(crate) async fn hear(ports: &Ports, job: &Job, work: Work, call: CallId) -> Input {
    let (program, scripts) = (&job.programs[&call], ports.tools.scripts().expect(HAS_SCRIPTS));
    let attempt = work::attempt(job, &job.open[&call]).expect("a program is heard only while it is started");
    let mut messages = Vec::new();
    for tell in &program.unsent {
        messages.push(message(ports, job, call, tell).await);
    }
    scripts.tell(&attempt, program.sent, messages).await;
    let (requests, offset) = match program.unsent.len() {
        MAX_UNSENT.. => (Vec::new(), program.offset),
        _ => scripts.hear(&attempt, program.offset).await,
    };
    Input::TakeRequests { work, offset, requests }
}

/// A program outlives the release that started it, so the format is permanent.
async fn message(ports: &Ports, job: &Job, program: CallId, tell: &Tell) -> Value {
    match tell {
        Tell::Start => json!({"start": {
            "code": job.open[&program].arguments["code"],
            "tools": Vec::from_iter(job.profile.tools.iter().map(|tool| &tool.name)),
            "facts": data_as_json(&job.facts),
            "globals": data_as_json(&job.globals),
        }}),
        Tell::Fact { name, value } => json!({"fact": name, "value": value}),
        Tell::Answer { request, answer: Ok(value) } => json!({"id": request, "value": value}),
        Tell::Answer { request, answer: Err(why) } => json!({"id": request, "error": why}),
        Tell::Outcome { request, call } => {
            let text = loop {
                match whole_result(ports, job, *call).await {
                    Ok(text) => break text,
                    Err(_) => tokio::time::sleep(STORE_RETRY).await,
                }
            };
            json!({"id": request, if job.finished[call].succeeded() { "value" } else { "error" }: text})
        }
    }
}

/// Returns once there is something to journal. `latest` follows the job, whose facts and units change meanwhile.
pub(crate) async fn watch(
    ports: &Ports,
    job: &Arc<Job>,
    revision: u64,
    mut latest: watch::Receiver<Option<Arc<Job>>>,
) -> Input {
    let watched = job.rule_book.live().into_iter();
    let mut rules =
        Vec::from_iter(watched.filter_map(|kept| Some((kept, kept.rule.when.as_ref()?, kept.marks.clone()))));
    let mut watcher = ports.tools.scripts().expect(HAS_SCRIPTS).watcher();
    loop {
        let scene = JobScene { ports, job: latest.borrow_and_update().clone().unwrap_or_else(|| job.clone()) };
        let (mut found, mut is_due, mut has_more) = (Vec::new(), false, false);
        for (kept, condition, marks) in &mut rules {
            let Look { sighting, is_behind } = watcher.look(condition, marks, &scene).await;
            marks.clone_from(&sighting.marks);
            is_due |= kept.is_turned_by(&sighting) || must_save(&kept.marks, marks);
            has_more |= is_behind;
            found.push((kept.rule.name.clone(), sighting));
        }
        if is_due {
            return Input::TakeConditions { revision, found };
        }
        tokio::time::sleep(SHORTEST_GAP).await;
        if !has_more {
            let _ = tokio::time::timeout(LOOK_AGAIN, latest.changed()).await;
        }
    }
}

/// A log that merely grows must not cost a commit at each look.
fn must_save(saved: &Marks, marks: &Marks) -> bool {
    marks.iter().any(|(log, mark)| {
        let advance = saved.get(log).and_then(|saved| mark.offset_bytes.checked_sub(saved.offset_bytes));
        advance.is_none_or(|bytes| bytes > MAX_UNSAVED_BYTES)
    })
}

struct JobScene<'a> {
    ports: &'a Ports,
    job: Arc<Job>,
}

#[async_trait]
impl Scene for JobScene<'_> {
    fn facts(&self) -> &Data {
        &self.job.facts
    }

    fn globals(&self) -> &Data {
        &self.job.globals
    }

    fn units(&self) -> Value {
        self.job.units_as_json()
    }

    async fn output(&self, unit: UnitId, max_chars: usize) -> Result<String, String> {
        // A rule may be set just before the unit that it is about.
        let Some(call) = self.job.units.get(&unit) else { return Ok(String::new()) };
        output_so_far(self.ports, &self.job, *call, max_chars).await
    }

    async fn whole_output(&self, unit: UnitId) -> Result<UnitOutput, String> {
        let Some(call) = self.job.units.get(&unit) else { return Ok(UnitOutput::NotYet) };
        Ok(match self.job.open.get(call).map(|live| work::attempt(&self.job, live)) {
            None => UnitOutput::Ended(whole_result(self.ports, &self.job, *call).await?),
            Some(Some(attempt)) => UnitOutput::Live(Box::new(attempt)),
            Some(None) => UnitOutput::NotYet,
        })
    }

    fn reading(&self, path: &str) -> ToolCall {
        work::tool_call(&self.job, CallId(0), "read_file", &json!({"path": path}).into(), true)
    }
}
