//! The `program` tool. Each program is abide's own binary as a JavaScript host, in dialogue under a keeper.

mod host;
mod logs;
mod watcher;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use abide_core::{Limits, text};
use abide_engine::ports::{Attempt, Output, Scripts, Watcher};
use abide_keeper::{Claim, Cut, Dialogue, Ending, Exit, Keeper, OUTPUT_CAP_BYTES, Order};
use abide_vendors::Kept;
use abide_vendors::driver::Process;
use async_trait::async_trait;
pub use host::main;
use rustix::process::Signal;
use serde::Deserialize;
use serde_json::Value;

use crate::Toolbox;
use crate::shell::words;
use crate::threads::blocking;

/// The first argument that makes the executable a JavaScript host.
pub const MODE: &str = "__program";
/// The launch is under way in another task, which rings no bell.
const LAUNCH_LOOKS: (Duration, Duration) = (Duration::from_millis(2), Duration::from_millis(500));
const DISK_RETRY: Duration = Duration::from_millis(500);

/// It needs no sandbox, since it can do nothing but ask.
pub fn order(limits: &Limits) -> io::Result<Order> {
    let caps = [u64::from(limits.program_memory_mib.get()), limits.program_cpu.0.as_secs_f64().ceil().max(1.0) as u64];
    let argv = [abide_keeper::executable()?.display().to_string(), MODE.into()]
        .into_iter()
        .chain(caps.map(|cap| cap.to_string()));
    Ok(Order::new(argv.collect(), "/".into(), Vec::new(), Duration::MAX).in_dialogue(Dialogue::default()))
}

/// What it printed, and why it ended if not by itself.
pub fn result(keeper: &Keeper, exit: &Exit, limits: &Limits) -> Output {
    let mut text = match keeper.output(OUTPUT_CAP_BYTES) {
        Ok(spooled) => words::output(&spooled, words::CAPPED),
        Err(error) => format!("[The program's output could not be read: {error}.]"),
    };
    let note = match (exit.cut, &exit.fault, &exit.ending) {
        (None, None, Ending::Status(0)) if text.is_empty() => {
            return Output::ok("[The program ended, and printed nothing.]");
        }
        (None, None, Ending::Status(0)) => return Output::ok(text),
        (_, Some(fault), _) => format!("The program was ended: {fault}."),
        (Some(Cut::Request | Cut::Timeout), ..) => "The program was stopped before it finished.".into(),
        (.., Ending::Status(host::OUT_OF_MEMORY)) => {
            format!(
                "The program was ended at its cap of {} MiB of memory (limits.program_memory_mib).",
                limits.program_memory_mib
            )
        }
        (.., Ending::Status(_)) => "The program failed.".into(),
        (.., Ending::Signal(signal)) if *signal == Signal::XCPU.as_raw() => format!(
            "The program was ended at its cap of {} of computing (limits.program_cpu). Waiting does not count.",
            text::duration(limits.program_cpu.0)
        ),
        (.., Ending::Signal(_) | Ending::NotStarted(_) | Ending::Unkillable) => {
            "The program's process was lost. Nothing is run again.".into()
        }
    };
    words::add_note(&mut text, &note);
    Output::failed(text)
}

impl Toolbox {
    async fn keeper_of(&self, program: &Attempt) -> Kept {
        let mut pause = LAUNCH_LOOKS.0;
        loop {
            let (shell, attempt) = (self.shell.clone(), program.clone());
            if let Ok(Claim::Held(keeper)) = blocking(move || shell.claim(&attempt)).await {
                return Kept { keeper: Arc::new(keeper), secret: String::new() };
            }
            tokio::time::sleep(pause).await;
            pause = pause.mul_f32(1.3).min(LAUNCH_LOOKS.1);
        }
    }
}

#[async_trait]
impl Scripts for Toolbox {
    async fn tell(&self, program: &Attempt, sent: u64, messages: Vec<Value>) {
        let kept = self.keeper_of(program).await;
        for (number, message) in (sent + 1..).zip(messages) {
            let mut line = message.to_string();
            while let Err(error) = kept.send(number, &line).await {
                if error.kind() == io::ErrorKind::InvalidInput {
                    line =
                        serde_json::json!({"id": message["id"], "error": format!("The result is too long: {error}.")})
                            .to_string();
                } else {
                    tracing::warn!(job = %program.call.job, %error, "could not write to a program yet");
                    tokio::time::sleep(DISK_RETRY).await;
                }
            }
        }
    }

    async fn hear(&self, program: &Attempt, offset: u64) -> (Vec<(u32, Value)>, u64) {
        #[derive(Deserialize)]
        struct Line {
            id: u32,
            /// As text, so that one which is nested too deeply still has its id, and gets an error.
            request: String,
        }
        let kept = self.keeper_of(program).await;
        loop {
            match kept.read(offset).await {
                Ok(Some((lines, offset))) if kept.runs().await => {
                    let lines = lines.iter().filter_map(|line| serde_json::from_str::<Line>(line).ok());
                    return (lines.map(|line| (line.id, request(&line.request))).collect(), offset);
                }
                // Nothing may start for a program that has ended.
                Ok(_) => return std::future::pending().await,
                Err(_) => tokio::time::sleep(DISK_RETRY).await,
            }
        }
    }

    fn watcher(&self) -> Box<dyn Watcher> {
        Box::new(watcher::Conditions::new(self.environment.clone(), self.sandboxes.clone(), self.shell.clone()))
    }
}

/// What cannot be taken becomes a text that says why, which the core refuses with those words.
fn request(json: &str) -> Value {
    /// A journal that nests more deeply than its reader allows could never be loaded again.
    const MAX_DEPTH: usize = 64;
    fn depth(value: &Value) -> usize {
        let inside = value
            .as_array()
            .into_iter()
            .flatten()
            .chain(value.as_object().into_iter().flat_map(|fields| fields.values()));
        inside.map(|inner| depth(inner) + 1).max().unwrap_or(0)
    }
    match serde_json::from_str(json) {
        Ok(value) if depth(&value) <= MAX_DEPTH => value,
        Ok(_) => format!("data may nest {MAX_DEPTH} deep").into(),
        Err(error) => format!("this is not plain data ({error})").into(),
    }
}
