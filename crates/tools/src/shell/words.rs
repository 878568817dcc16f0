//! Saying what became of a command: its result for the model, or the evidence for a review.

use std::io;

use abide_core::text::count;
use abide_engine::ports::Output;
use abide_keeper::{Cut, Ending, Exit, Folder, Keeper, OUTPUT_CAP_BYTES, Spooled};
use jiff::Timestamp;
use rustix::process::Signal;

use crate::time;

/// Keeps the evidence, which is journaled and shown whole, short enough to read.
const EVIDENCE_BYTES: u64 = 4000;
pub const CAPPED: &str = "dropped here, because output is capped at 16 MiB";

pub fn result(keeper: &Keeper, exit: &Exit) -> Output {
    let mut text = whole(keeper.output(OUTPUT_CAP_BYTES));
    let ending = ending(exit, "timeout_s");
    let failed = ending.is_some();
    if text.is_empty() && !failed {
        text.push_str("[The command succeeded, with no output.]");
    }
    let unsaved = exit.spool_error.as_ref().map(|error| format!("The output is incomplete: {error}."));
    let signalled = exit.keeper_signalled.then(|| {
        "Its keeper was told to terminate shortly before the end. If the machine was shutting down, the command may \
         have been cut short."
            .to_owned()
    });
    let left = exit.left_running.then(|| match exit.cut {
        Some(_) => "Some of its processes could not be ended.".to_owned(),
        None => "It left processes running, which end with the job. Their further output is not kept.".to_owned(),
    });
    for note in [ending, unsaved, signalled, left].into_iter().flatten() {
        add_note(&mut text, &note);
    }
    Output { text, failed, media: Vec::new() }
}

pub fn whole(spooled: io::Result<Spooled>) -> String {
    match spooled {
        Ok(spooled) => output(&spooled, CAPPED),
        Err(error) => format!("[The command's output could not be read: {error}.]"),
    }
}

/// `None` for success. `timeout` is the key that sets its time.
pub fn ending(exit: &Exit, timeout: &str) -> Option<String> {
    Some(match (exit.cut, &exit.ending) {
        (Some(Cut::Timeout), _) => {
            format!(
                "The command timed out, and was ended with all that it started. Raise `{timeout}` if it needs longer."
            )
        }
        (Some(Cut::Request), _) => "The command was stopped before it finished.".into(),
        (None, Ending::Status(0)) => return None,
        (None, Ending::Status(status)) => match signal_name(status - 128) {
            "" => format!("The command failed with exit status {status}."),
            // A shell reports a child's signal in this way, and bubblewrap the shell's own.
            name => {
                format!("The command failed with exit status {status}, which stands for signal {}{name}.", status - 128)
            }
        },
        (None, Ending::Signal(signal)) => format!("The command was ended by signal {signal}{}.", signal_name(*signal)),
        (None, Ending::NotStarted(cause)) => not_started(cause),
        (None, Ending::Unkillable) => "The command could not be ended.".into(),
    })
}

pub fn not_started(cause: &str) -> String {
    format!("The command could not be started, and nothing ran: {cause}.")
}

fn signal_name(number: i32) -> &'static str {
    match Signal::from_named_raw(number) {
        Some(Signal::HUP) => " (SIGHUP)",
        Some(Signal::INT) => " (SIGINT)",
        Some(Signal::ABORT) => " (SIGABRT)",
        Some(Signal::KILL) => " (SIGKILL)",
        Some(Signal::SEGV) => " (SIGSEGV)",
        Some(Signal::PIPE) => " (SIGPIPE)",
        Some(Signal::TERM) => " (SIGTERM)",
        _ => "",
    }
}

/// What a person needs to judge a command whose outcome is not known.
pub fn evidence(cause: &str, started_at: Timestamp, folder: &Folder, keeper: Option<&Keeper>) -> String {
    let claimed_at = keeper.and_then(|keeper| keeper.started_at().ok());
    let mut lines = vec![cause.to_owned(), format!("Started: {}", claimed_at.map_or_else(|| time(started_at), time))];
    lines.push(match folder.survivors() {
        Some(0) => "No process of the command was found running.".to_owned(),
        Some(survivors) => {
            format!("The command may still be running (processes found: {survivors}). A retry or a stop ends them.")
        }
        None => "The command may still be running: this system cannot tell without its keeper.".to_owned(),
    });
    lines.extend(keeper.map(|keeper| partial_output(keeper.output(EVIDENCE_BYTES))));
    let stderr = keeper.and_then(|keeper| keeper.stderr(EVIDENCE_BYTES)?.ok()).filter(|it| it.last_output_at.is_some());
    lines.extend(stderr.map(|stderr| format!("Its stderr so far:\n{}", output(&stderr, "left out here"))));
    lines.join("\n")
}

fn partial_output(spooled: io::Result<Spooled>) -> String {
    match spooled {
        Ok(spooled @ Spooled { last_output_at: Some(at), .. }) => {
            format!("Last output: {}\nOutput so far:\n{}", time(at), output(&spooled, "left out here"))
        }
        Ok(_) => "No output was saved.".to_owned(),
        Err(error) => format!("Its output could not be read: {error}."),
    }
}

pub fn output(spooled: &Spooled, why_dropped: &str) -> String {
    let mut text = String::from_utf8_lossy(&spooled.head).into_owned();
    if spooled.dropped_bytes > 0 {
        add_note(&mut text, &format!("{} {why_dropped}.", count(spooled.dropped_bytes as usize, "byte")));
        text.push('\n');
        text.push_str(&String::from_utf8_lossy(&spooled.tail));
    }
    if spooled.unsaved_bytes > 0 {
        let unsaved = count(spooled.unsaved_bytes as usize, "byte");
        add_note(&mut text, &format!("{unsaved} of output could not be written to disk."));
    }
    text
}

pub fn add_note(text: &mut String, note: &str) {
    if !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    text.extend(["[", note, "]"]);
}
