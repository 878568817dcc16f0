//! Printing. Everything goes through here, so that no model or command can send the terminal a control code.

use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write};

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

fn is_unsafe(c: char) -> bool {
    // The direction overrides can make a command read as another.
    c.is_control() && c != '\n' && c != '\t' || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text with each control code spelt out.
pub fn clean(text: impl Display) -> String {
    let mut clean = String::new();
    for c in text.to_string().replace("\r\n", "\n").chars() {
        if is_unsafe(c) { clean.extend(c.escape_default()) } else { clean.push(c) }
    }
    clean
}

/// A line of data, on stdout.
pub fn say(text: impl Display) {
    match writeln!(std::io::stdout(), "{}", clean(text)) {
        Ok(()) => {}
        // The reader has all that it wants, as with `abide log | head`.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => std::process::exit(0),
        Err(error) => {
            note(format!("abide: cannot write the output: {error}"));
            std::process::exit(1);
        }
    }
}

/// A line for the person, on stderr.
pub fn note(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", clean(text));
}

/// One line of JSON.
pub fn say_json(value: &impl Serialize) -> Result<()> {
    // JSON lets some control codes stand as they are, and `clean` would spell those in a way that is not JSON.
    let escape = |c: char| if is_unsafe(c) { format!("\\u{:04x}", c as u32) } else { c.to_string() };
    say(serde_json::to_string(value)?.chars().map(escape).collect::<String>());
    Ok(())
}

pub fn can_ask() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// The person's next line, trimmed.
pub fn ask(question: &str) -> Result<String> {
    write!(std::io::stderr(), "{} ", clean(question))?;
    let mut line = String::new();
    anyhow::ensure!(std::io::stdin().read_line(&mut line)? > 0, "no answer was given, so nothing was changed");
    Ok(line.trim().to_owned())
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
