//! Saying why a program no longer runs.

use abide_core::{Happening, text};
use abide_engine::ports::Output;
use abide_keeper::{Ending, Exit, Keeper, State};
use serde::{Deserialize, Serialize};

/// Keeps a stack trace from burying the cause.
const STDERR_CHARS: usize = 1000;
/// Far more than is shown, so that the cut goes through no secret that is still to be hidden.
const STDERR_BYTES: u64 = 64 << 10;

/// As in [`Happening::Gone`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gone {
    pub cause: String,
    lost: bool,
}

impl Gone {
    pub fn lost(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), lost: true }
    }

    /// Another launch would most likely end in the same way.
    pub fn failed(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), lost: false }
    }

    pub fn of(keeper: &Keeper) -> Self {
        match keeper.state() {
            Ok(State::Exited(exit)) => Self::after(exit),
            Ok(State::Lost) => Self::lost("was lost with its keeper, in a reboot or to SIGKILL"),
            Ok(State::Running) => Self::lost("is out of reach, as its keeper does not answer"),
            Err(error) => Self::lost(format!("has ended, and its keeper's record cannot be read ({error})")),
        }
    }

    fn after(exit: Exit) -> Self {
        if let Some(fault) = exit.fault {
            return Self::failed(format!("was ended because {fault}"));
        }
        let (how, killed) = match exit.ending {
            Ending::NotStarted(cause) => return Self::failed(format!("could not be started: {cause}")),
            _ if exit.cut.is_some() => return Self::lost("was ended by abide"),
            Ending::Unkillable => ("could not be ended".to_owned(), true),
            Ending::Signal(signal) => (format!("was killed by signal {signal}"), true),
            // So bubblewrap and wrapper scripts report a signal, and so does a program that catches SIGTERM.
            Ending::Status(status @ 129..=159) => {
                (format!("was killed by signal {} (exit status {status})", status - 128), true)
            }
            Ending::Status(status) => (format!("exited with status {status}"), false),
        };
        if exit.keeper_signalled {
            return Self::lost(format!("{how} after its keeper was signalled too, as when a machine shuts down"));
        }
        Self { cause: how, lost: killed }
    }

    /// `stderr` has its secrets hidden already. A program that was killed had no chance to say why.
    pub fn with_last_words(self, stderr: &str) -> Self {
        match text::one_line(text::tail(stderr.trim(), STDERR_CHARS), STDERR_CHARS) {
            words if words.is_empty() || self.lost => self,
            words => Self { cause: format!("{}. Its last words: {words}", self.cause), ..self },
        }
    }
}

impl From<Gone> for Happening<Output> {
    fn from(Gone { cause, lost }: Gone) -> Self {
        Self::Gone { cause, lost }
    }
}

/// The end of it, or nothing if it cannot be read.
pub fn stderr(keeper: &Keeper) -> String {
    let spooled = keeper.output(STDERR_BYTES).unwrap_or_default();
    String::from_utf8_lossy(if spooled.dropped_bytes > 0 { &spooled.tail } else { &spooled.head }).into_owned()
}

#[cfg(test)]
mod tests {
    use abide_keeper::Cut;

    use super::*;

    #[test]
    fn only_a_program_that_was_killed_is_lost() {
        let exit = |ending| Exit {
            ending,
            cut: None,
            keeper_signalled: false,
            left_running: false,
            spool_error: None,
            fault: None,
        };
        for (exit, words, lost) in [
            (exit(Ending::Status(1)), "exited with status 1", false),
            (exit(Ending::Status(255)), "exited with status 255", false),
            (exit(Ending::Status(137)), "killed by signal 9", true),
            (exit(Ending::Signal(11)), "killed by signal 11", true),
            (exit(Ending::NotStarted("no such file".into())), "started: no such file", false),
            (Exit { keeper_signalled: true, ..exit(Ending::Status(0)) }, "shuts down", true),
            (Exit { cut: Some(Cut::Request), ..exit(Ending::Status(0)) }, "ended by abide", true),
            (Exit { fault: Some("the disk is full".into()), ..exit(Ending::Signal(15)) }, "disk is full", false),
        ] {
            let gone = Gone::after(exit);
            assert!(gone.cause.contains(words) && gone.lost == lost, "{gone:?}");
            assert_eq!(gone.with_last_words("a warning").cause.contains("a warning"), !lost, "{words}");
        }
    }
}
