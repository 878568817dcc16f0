//! Running the command: one loop that spools its output, reaps its processes and hears requests to end it.

use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Pid, WaitOptions, wait};

use super::claim::Claimed;
use super::relay::Relay;
use super::signals::Signals;
use super::spawn::spawn;
use crate::files;
use crate::records::{Cut, Ending, Exit, Order};
use crate::spool::{CHUNK_BYTES, Spool};
use crate::system::{GRACE, KILL_PATIENCE, RECHECK, SWEEP_PAUSE, Tree};

/// Keeps the last lines of a filter such as `> >(tee log)`, which ends just after the command, from being lost.
const LAST_OUTPUT_WAIT: Duration = Duration::from_millis(100);
/// A shutdown signals processes one by one. This keeps a command that got its signal first from looking ordinary.
const SHUTDOWN_WAIT: Duration = Duration::from_millis(500);
/// systemd's default time from SIGTERM to SIGKILL. An older signal was not a shutdown, and must not cost a review.
const SHUTDOWN_SPAN: Duration = Duration::from_secs(90);
/// Keeps a long timeout within what `poll` takes on every system.
const LONGEST_POLL: Duration = Duration::from_secs(86_400);

pub fn run(order: Order, site: &Path, folder: &Path, claimed: Claimed, signals: Signals) -> io::Result<()> {
    let Claimed { lock: _lock, exit: exit_file, spools, end_requests, mut relay, synced } = claimed;
    let timeout = order.timeout;
    let (leader, pipes) = match synced.map_err(files::at(folder)).and_then(|()| spawn(order, folder, relay.as_mut())) {
        Ok(spawned) => spawned,
        Err(error) => {
            let ending = Ending::NotStarted(error.to_string());
            let exit = Exit {
                ending,
                cut: None,
                keeper_signalled: false,
                left_running: false,
                spool_error: None,
                fault: None,
            };
            return exit_file.record(&exit);
        }
    };
    let mut watch = Watch {
        tree: Tree::new(leader, site),
        leader,
        streams: pipes
            .into_iter()
            .zip(spools)
            .map(|(pipe, spool)| Stream { pipe: Some(pipe), spool: Some(spool) })
            .collect(),
        end_requests,
        relay,
        signals,
        ending: None,
        has_children: true,
        asked_to_end: false,
        signalled_at: None,
    };
    let exit = watch.until_exit(timeout);
    // Even without a record, what the command left running must stay within reach of a stop.
    let recorded = exit_file.record(&exit);
    // Closing its FIFOs wakes the server, which must then find the record.
    watch.relay = None;
    if exit.cut.is_none() {
        watch.keep_the_rest();
    }
    recorded
}

/// One of the command's pipes, and where it is kept.
struct Stream {
    /// `None` once every writer has closed it.
    pipe: Option<PipeReader>,
    /// `None` once the command has ended. Later output is read and dropped, so that its writers do not block.
    spool: Option<Spool>,
}

impl Stream {
    fn read(&mut self) -> usize {
        let mut chunk = vec![0; CHUNK_BYTES];
        match self.pipe.as_mut().map(|pipe| pipe.read(&mut chunk)) {
            Some(Ok(count @ 1..)) => {
                if let Some(spool) = &mut self.spool {
                    spool.append(&chunk[..count]);
                }
                return count;
            }
            Some(Err(error)) if error.kind() == io::ErrorKind::Interrupted => {}
            _ => self.pipe = None,
        }
        0
    }

    /// What is in the pipe now is the command's own, and is kept however slow the disk is.
    fn drain(&mut self) {
        let mut waiting_bytes = self.pipe.as_ref().map_or(0, |pipe| rustix::io::ioctl_fionread(pipe).unwrap_or(0));
        while waiting_bytes > 0 && self.pipe.is_some() {
            waiting_bytes = waiting_bytes.saturating_sub(self.read() as u64);
        }
    }
}

struct Watch {
    tree: Tree,
    leader: Pid,
    streams: Vec<Stream>,
    end_requests: File,
    relay: Option<Relay>,
    signals: Signals,
    ending: Option<Ending>,
    has_children: bool,
    asked_to_end: bool,
    signalled_at: Option<Instant>,
}

impl Watch {
    fn until_exit(&mut self, timeout: Duration) -> Exit {
        self.step_until(timeout, |watch| watch.ending.is_some() || watch.asked_to_end || watch.fault().is_some());
        let is_cut = self.ending.is_none() && self.fault().is_none();
        let cut = is_cut.then_some(if self.asked_to_end { Cut::Request } else { Cut::Timeout });
        if is_cut || self.relay.is_some() {
            self.end_tree();
        }
        if let Some(relay) = &mut self.relay {
            relay.finish();
        }
        let ending = self.ending.clone().unwrap_or(Ending::Unkillable);

        self.streams.iter_mut().for_each(Stream::drain);
        self.step_until(LAST_OUTPUT_WAIT, |watch| watch.streams.iter().all(|stream| stream.pipe.is_none()));
        if cut.is_none() && ending.is_termination() {
            self.step_until(SHUTDOWN_WAIT, Self::was_signalled);
        }
        let spool_errors = Vec::from_iter(self.streams.iter_mut().filter_map(|stream| stream.spool.take()?.finish()));
        let spool_error = spool_errors.first().map(|error| error.to_string());
        self.step(Some(Duration::ZERO));
        let left_running = self.tree.has_leftovers(self.has_children);
        Exit { ending, cut, keeper_signalled: self.was_signalled(), left_running, spool_error, fault: self.fault() }
    }

    fn fault(&self) -> Option<String> {
        self.relay.as_ref()?.fault.clone()
    }

    fn keep_the_rest(&mut self) {
        while self.tree.lives(self.has_children) {
            if self.asked_to_end {
                return self.end_tree();
            }
            self.step(RECHECK);
        }
    }

    fn end_tree(&mut self) {
        let began = Instant::now();
        self.tree.terminate();
        while !self.tree.is_ended(self.has_children) && began.elapsed() < GRACE + KILL_PATIENCE {
            if began.elapsed() >= GRACE {
                self.tree.kill();
            }
            self.step_until(SWEEP_PAUSE, |_| false);
        }
    }

    fn was_signalled(&self) -> bool {
        self.signalled_at.is_some_and(|at| at.elapsed() < SHUTDOWN_SPAN)
    }

    fn step_until(&mut self, limit: Duration, done: impl Fn(&Self) -> bool) {
        let began = Instant::now();
        while !done(self) {
            let left = limit.saturating_sub(began.elapsed());
            self.step(Some(left.min(LONGEST_POLL)));
            if left.is_zero() {
                break;
            }
        }
    }

    /// Waits for something to happen, and takes it in. A failed `poll` or read is tried again by the next step.
    fn step(&mut self, limit: Option<Duration>) {
        let sources = [self.signals.wake.as_fd(), self.end_requests.as_fd()].into_iter();
        let mut sources: Vec<PollFd> = sources
            .chain(self.streams.iter().filter_map(|stream| Some(stream.pipe.as_ref()?.as_fd())))
            .map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN))
            .collect();
        let own_count = sources.len();
        sources.extend(self.relay.iter().flat_map(Relay::sources));
        let _ = poll(&mut sources, limit.and_then(|limit| Timespec::try_from(limit).ok()).as_ref());
        let is_ready = |source: &PollFd| !source.revents().is_empty();
        let (own, relayed) = sources.split_at(own_count);
        let [woken, asked, have_output @ ..] = [0, 1, 2, 3].map(|index| own.get(index).is_some_and(is_ready));
        if relayed.iter().any(is_ready)
            && let Some(relay) = &mut self.relay
        {
            relay.step();
        }

        let mut discard = [0; 256];
        if woken {
            let _ = self.signals.wake.read(&mut discard);
        }
        if asked {
            self.asked_to_end |= self.end_requests.read(&mut discard).is_ok_and(|count| count > 0);
        }
        let open = self.streams.iter_mut().filter(|stream| stream.pipe.is_some());
        for (stream, _) in open.zip(have_output).filter(|(_, has_output)| *has_output) {
            stream.read();
        }
        self.reap();
        if self.signals.terminated.swap(false, Ordering::SeqCst) {
            self.signalled_at = Some(Instant::now());
        }
    }

    fn reap(&mut self) {
        loop {
            match wait(WaitOptions::NOHANG) {
                // A later child can be given the leader's pid again.
                Ok(Some((pid, status))) if pid == self.leader && self.ending.is_none() => {
                    let signal = status.terminating_signal().map(Ending::Signal);
                    self.ending = signal.or(status.exit_status().map(Ending::Status));
                }
                Ok(Some(_)) | Err(Errno::INTR) => {}
                Ok(None) => return,
                Err(_) => return self.has_children = false,
            }
        }
    }
}
