//! A program that a test has started, and what it prints.

use std::fs::File;
use std::io::Read;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

use super::until;

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A command that is still running.
pub struct Running {
    pub child: Child,
    output: [Arc<Mutex<Vec<u8>>>; 2],
    readers: Vec<std::thread::JoinHandle<()>>,
}

impl Running {
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.output[0].lock()).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.output[1].lock()).into_owned()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn finish(mut self) -> Ran {
        until("the command ends", || self.child.try_wait().unwrap().is_some());
        self.readers.drain(..).for_each(|reader| reader.join().unwrap());
        Ran { code: self.child.wait().unwrap().code().unwrap_or(-1), stdout: self.stdout(), stderr: self.stderr() }
    }

    /// With stdin and stderr on a new terminal, whose other end is returned for typing.
    pub fn on_terminal(mut command: Command) -> (File, Self) {
        let keyboard = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap());
        grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
        let name = ptsname(&keyboard, Vec::new()).unwrap();
        let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
        let terminal = rustix::fs::open(name, flags, rustix::fs::Mode::empty()).unwrap();
        let child =
            command.stdin(terminal.try_clone().unwrap()).stderr(terminal).stdout(Stdio::piped()).spawn().unwrap();
        (keyboard.try_clone().unwrap(), Self::reading(child, Box::new(keyboard)))
    }

    fn reading(mut child: Child, stderr: Box<dyn Read + Send>) -> Self {
        let pipes = [Box::new(child.stdout.take().unwrap()), stderr];
        let output: [Arc<Mutex<Vec<u8>>>; 2] = Default::default();
        let readers = pipes.into_iter().zip(output.clone()).map(|(mut pipe, kept)| {
            std::thread::spawn(move || {
                let mut buffer = [0; 4096];
                while let Ok(size @ 1..) = pipe.read(&mut buffer) {
                    kept.lock().extend(&buffer[..size]);
                }
            })
        });
        Self { child, readers: readers.collect(), output }
    }
}

impl From<&mut Command> for Running {
    fn from(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let stderr = Box::new(child.stderr.take().unwrap());
        Self::reading(child, stderr)
    }
}
