//! Printing. Everything goes through here, so that no model or command can send the terminal a control code.

use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use abide_core::text::{can_mislead, spell_out, spelt_out};
use anyhow::{Context, Result};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

static READER_IS_GONE: AtomicBool = AtomicBool::new(false);

/// The text with each control code spelt out.
pub fn clean(text: impl Display) -> String {
    spelt_out(&text.to_string())
}

/// A line of data, on stdout.
pub fn say(text: impl Display) {
    write_line(&clean(text));
}

/// An answer, which in a file or a pipe keeps all but what starts a terminal's escape sequences.
pub fn say_answer(answer: &str) {
    if std::io::stdout().is_terminal() {
        return say(answer.trim_end());
    }
    write_line(&spell_out(answer.strip_suffix('\n').unwrap_or(answer), |c| c.is_control() && !c.is_ascii_whitespace()));
}

fn write_line(line: &str) {
    match writeln!(std::io::stdout(), "{line}") {
        Ok(()) => {}
        Err(error) if error.kind() == ErrorKind::BrokenPipe => READER_IS_GONE.store(true, Ordering::Relaxed),
        Err(error) => {
            note(format!("abide: cannot write the output: {error}"));
            std::process::exit(1);
        }
    }
}

/// Whether the reader of stdout has all that it wants, as with `abide watch JOB | head`.
pub fn reader_is_gone() -> bool {
    READER_IS_GONE.load(Ordering::Relaxed)
}

/// A line for the person, on stderr.
pub fn note(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", clean(text));
}

/// One line of JSON.
pub fn say_json(value: &impl Serialize) -> Result<()> {
    // JSON lets some control codes stand as they are, and `clean` would spell those in a way that is not JSON.
    let escape = |c: char| if can_mislead(c) { format!("\\u{:04x}", c as u32) } else { c.to_string() };
    say(serde_json::to_string(value)?.chars().map(escape).collect::<String>());
    Ok(())
}

/// Reading the terminal from the background would get the process stopped.
pub fn can_ask() -> bool {
    let in_front =
        rustix::termios::tcgetpgrp(std::io::stdin()).ok().is_none_or(|group| group == rustix::process::getpgrp());
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal() && in_front
}

pub fn discard_typed() {
    let _ = rustix::termios::tcflush(std::io::stdin(), rustix::termios::QueueSelector::IFlush);
}

/// Puts a question, and leaves the cursor after it.
pub fn put(question: &str) {
    let _ = write!(std::io::stderr(), "{} ", clean(question));
}

/// The person's next line, trimmed. None at the end of the input.
pub fn read_line() -> Option<String> {
    Some(std::io::stdin().lines().next()?.ok()?.trim().to_owned())
}

pub fn ask(question: &str) -> Result<String> {
    put(question);
    read_line().context("no answer was given, so nothing was changed")
}

/// Local time, with the date unless it is today's.
pub fn time(at: Timestamp) -> String {
    let (local, today) = (at.to_zoned_datetime(TimeZone::system()), jiff::ZonedDateTime::now().date());
    local.strftime(if local.date() == today { "%T" } else { "%F %T" }).to_string()
}

pub fn between(from: Timestamp, to: Timestamp) -> String {
    abide_core::text::duration(to.duration_since(from).try_into().unwrap_or_default())
}

pub fn indent(text: &str) -> String {
    text.trim_end().lines().map(|line| format!("    {line}")).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn control_codes_are_spelt_out() {
        assert_eq!(super::clean("a\x1b[2J\r\n\tb\r\u{9b}\u{202e}é"), "a\\u{1b}[2J\n\tb\\r\\u{9b}\\u{202e}é");
    }
}
