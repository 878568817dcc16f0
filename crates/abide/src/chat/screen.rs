//! Taking over the terminal, and giving it back as it was.

use std::io::{self, IsTerminal, stdout};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste, Event};
use crossterm::terminal::{
    Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};
use crossterm::{cursor, execute};
use ratatui::backend::CrosstermBackend;
use ratatui::{DefaultTerminal, Frame, Terminal};
use rustix::process::{Signal, kill_current_process_group};
use tokio::sync::mpsc;

/// Leaving the alternate screen a second time would move the cursor back over a panic's message.
static TAKEN: AtomicBool = AtomicBool::new(false);

pub fn is_there() -> bool {
    io::stdin().is_terminal() && stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub struct Screen(DefaultTerminal);

impl Screen {
    pub fn enter() -> io::Result<Self> {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            report(panic);
        }));
        let screen = Self(Terminal::new(CrosstermBackend::new(stdout()))?);
        take()?;
        Ok(screen)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.0.draw(draw).map(drop)
    }

    /// `Terminal::clear` would ask where the cursor is, and wait for an answer that the input thread takes.
    pub fn clear(&mut self) -> io::Result<()> {
        let size = self.0.size()?;
        self.0.resize(size.into())
    }

    /// Returns when the shell brings the chat back.
    pub fn suspend(&mut self) -> io::Result<()> {
        give_back();
        kill_current_process_group(Signal::TSTP)?;
        take()?;
        self.clear()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

fn take() -> io::Result<()> {
    enable_raw_mode()?;
    TAKEN.store(true, Ordering::SeqCst);
    execute!(stdout(), EnterAlternateScreen, EnableBracketedPaste)
}

fn give_back() {
    if TAKEN.swap(false, Ordering::SeqCst) {
        // After a resize, tmux would carry rows of the alternate screen over to the shell's.
        let _ = execute!(stdout(), Clear(ClearType::All), DisableBracketedPaste, LeaveAlternateScreen, cursor::Show);
        let _ = disable_raw_mode();
    }
}

/// Keys, pastes and resizes, each with the time when it came, however much later it is handled.
pub fn input() -> mpsc::UnboundedReceiver<(io::Result<Event>, Instant)> {
    let (sender, receiver) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        loop {
            let event = crossterm::event::read();
            let failed = event.is_err();
            if sender.send((event, Instant::now())).is_err() || failed {
                return;
            }
        }
    });
    receiver
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use rustix::fs::{Mode, OFlags};
    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
    use rustix::termios::{LocalModes, tcgetattr};

    use super::*;

    /// The test runs itself again on a terminal of its own, and panics there.
    #[test]
    fn a_panic_is_reported_on_a_terminal_that_was_given_back() {
        const INSIDE: &str = "ABIDE_TEST_PANICS";
        if std::env::var_os(INSIDE).is_some() {
            let _screen = Screen::enter().unwrap();
            panic!("on purpose");
        }
        let far_end = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&far_end).and_then(|()| unlockpt(&far_end)).unwrap();
        let (name, flags) = (ptsname(&far_end, Vec::new()).unwrap(), OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC);
        let line = || rustix::fs::open(&name, flags, Mode::empty()).unwrap();
        let mut child = std::process::Command::new(std::env::current_exe().unwrap())
            .args(["--nocapture", "a_panic_is_reported_on_a_terminal"])
            .env_clear()
            .env(INSIDE, "1")
            .stdin(line())
            .stdout(line())
            .stderr(line())
            .spawn()
            .unwrap();
        let (mut far_end, mut printed) = (std::fs::File::from(far_end), Vec::new());
        // The end of a terminal's output is an error.
        let _ = far_end.read_to_end(&mut printed);
        assert!(!child.wait().unwrap().success());
        let printed = String::from_utf8_lossy(&printed);
        let (before, after) = printed.split_once("\x1b[?2004l\x1b[?1049l").unwrap();
        assert!(before.contains("\x1b[?1049h") && after.contains("on purpose") && !after.contains("\x1b[?1049"));
        assert!(tcgetattr(&far_end).unwrap().local_modes.contains(LocalModes::ICANON | LocalModes::ECHO));
    }
}
