//! A pseudo-terminal with an emulator at its far end.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Child;
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Signal, ioctl_tiocsctty, kill_process, setsid};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, Winsize, tcgetattr, tcsetwinsize};

use crate::rig::{Rig, until};

pub const ESC: &str = "\x1b";
pub const CTRL_C: &str = "\x03";
pub const CTRL_D: &str = "\x04";
pub const DOWN: &str = "\x1b[B";
pub const LEFT: &str = "\x1b[D";
pub const HOME: &str = "\x1b[H";
pub const END: &str = "\x1b[F";
pub const PAGE_UP: &str = "\x1b[5~";

pub struct Terminal {
    child: Child,
    keyboard: File,
    /// The emulator, and every byte that it was given.
    shown: Arc<Mutex<(vt100::Parser, Vec<u8>)>>,
    reader: Option<JoinHandle<()>>,
}

impl Terminal {
    /// A chat that is ready for keys.
    pub fn open(rig: &Rig, arguments: &[&str]) -> Self {
        let chat = Self::run(rig, &[&["chat"], arguments].concat());
        chat.sees("›");
        chat
    }

    pub fn run(rig: &Rig, arguments: &[&str]) -> Self {
        let keyboard = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap());
        grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
        tcsetwinsize(&keyboard, Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let (name, flags) = (ptsname(&keyboard, Vec::new()).unwrap(), OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC);
        let line = rustix::fs::open(name, flags, Mode::empty()).unwrap();
        let mut command = rig.program(env!("CARGO_BIN_EXE_abide"), arguments);
        command.env("TERM", "xterm").stdin(line.try_clone().unwrap()).stdout(line.try_clone().unwrap()).stderr(line);
        #[expect(unsafe_code, reason = "the two system calls neither allocate nor lock, so they may follow a fork")]
        unsafe {
            command.pre_exec(|| Ok(setsid().and_then(|_| ioctl_tiocsctty(rustix::stdio::stdin()))?))
        };
        let shown = Arc::new(Mutex::new((vt100::Parser::new(size(24), size(80), 0), Vec::new())));
        let (mut output, kept) = (keyboard.try_clone().unwrap(), shown.clone());
        let child = command.spawn().unwrap();
        let reader = std::thread::spawn(move || {
            let mut buffer = [0; 16384];
            while let Ok(size @ 1..) = output.read(&mut buffer) {
                let (emulator, bytes) = &mut *kept.lock();
                emulator.process(&buffer[..size]);
                bytes.extend(&buffer[..size]);
            }
        });
        Self { child, keyboard, shown, reader: Some(reader) }
    }

    pub fn types(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn pastes(&mut self, text: &str) {
        assert!(self.shown.lock().0.screen().bracketed_paste());
        self.types(&format!("\x1b[200~{text}\x1b[201~"));
    }

    /// Returns when a frame has been drawn since.
    pub fn resize(&mut self, rows: u16, columns: u16) {
        let before = {
            let (emulator, bytes) = &mut *self.shown.lock();
            emulator.screen_mut().set_size(size(rows.max(2)), size(columns.max(2)));
            bytes.len()
        };
        tcsetwinsize(&self.keyboard, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        until("it is cleared and drawn again", || {
            let since = String::from_utf8_lossy(&self.shown.lock().1[before..]).into_owned();
            since.split_once("\x1b[2J").is_some_and(|(_, after)| after.contains('›'))
        });
    }

    pub fn text(&self) -> String {
        let rows = Vec::from_iter(self.shown.lock().0.screen().rows(0, u16::MAX));
        Vec::from_iter(rows.iter().map(|row| row.trim_end())).join("\n")
    }

    pub fn bytes(&self) -> String {
        String::from_utf8_lossy(&self.shown.lock().1).into_owned()
    }

    pub fn cursor(&self) -> (u16, u16) {
        self.shown.lock().0.screen().cursor_position()
    }

    /// Waits until the timeline has these marks, with no other between them.
    pub fn sees_marks(&self, marks: &str) {
        until(&format!("the timeline shows {marks:?}"), || {
            let text = self.text();
            text.lines().rfind(|row| row.starts_with('─')).is_some_and(|row| row.replace('─', "").contains(marks))
        });
    }

    /// Whether the character is on the screen, and faint wherever it is.
    pub fn is_faint(&self, character: &str) -> bool {
        let shown = self.shown.lock();
        let cells = (0..24).flat_map(|row| (0..80).map(move |column| (row, column)));
        let cells = cells.filter_map(|(row, column)| shown.0.screen().cell(row, column));
        let faint = Vec::from_iter(cells.filter(|cell| cell.contents() == character).map(|cell| cell.dim()));
        !faint.is_empty() && !faint.contains(&false)
    }

    pub fn sees(&self, text: &str) {
        until(&format!("the screen shows {text:?}"), || self.text().contains(text));
    }

    pub fn loses(&self, text: &str) {
        until(&format!("the screen no longer shows {text:?}"), || !self.text().contains(text));
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// The exit code of a program that must have left the terminal as it found it.
    pub fn finish(&mut self) -> i32 {
        until("the program ends", || self.child.try_wait().unwrap().is_some());
        self.reader.take().unwrap().join().unwrap();
        let shown = self.shown.lock();
        let screen = shown.0.screen();
        assert!(!screen.alternate_screen() && !screen.bracketed_paste() && !screen.hide_cursor());
        assert!(tcgetattr(&self.keyboard).unwrap().local_modes.contains(LocalModes::ICANON | LocalModes::ECHO));
        self.child.wait().unwrap().code().unwrap()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.text());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn size(cells: u16) -> std::num::NonZeroU16 {
    cells.try_into().unwrap()
}
