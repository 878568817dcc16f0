//! abide's own short scripts, which run under keepers as commands do.

use std::io;

use abide_core::JobId;
use abide_keeper::{Claim, Exit, Order, Spooled, State};
use jiff::Timestamp;

use super::Shell;

impl Shell {
    /// Runs a short script of abide's own for a job, after ending any that an earlier server left. Returns its output.
    pub fn run_aside(&self, job: &JobId, order: &Order, max_bytes: u64) -> io::Result<(Exit, String)> {
        let (exit, spooled) = self.run_script(&aside(job), order, max_bytes)?;
        Ok((exit, String::from_utf8_lossy(&[spooled.head, spooled.tail].join(&b'\n')).into_owned()))
    }

    /// Runs a script that no job's clean-up ends, and leaves nothing of it. An `owner` has one at a time.
    pub fn run_apart(&self, owner: &str, order: &Order, max_bytes: u64) -> io::Result<(Exit, Spooled)> {
        let ran = self.run_script(owner, order, max_bytes);
        if let Err(error) = self.site.clear(owner) {
            tracing::warn!(owner, %error, "could not remove all that a script left");
        }
        ran
    }

    fn run_script(&self, owner: &str, order: &Order, max_bytes: u64) -> io::Result<(Exit, Spooled)> {
        self.site.clear(owner)?;
        // A name of its own keeps an earlier server's late keeper from claiming it.
        let folder = self.site.folder(owner, &Timestamp::now().as_nanosecond().to_string())?;
        folder.launch(order)?;
        let Claim::Held(keeper) = folder.claim()? else { return Err(io::Error::other("it was stopped")) };
        let waited = keeper.wait();
        // Only its own processes: if this call was abandoned, a later one may be running by now.
        if let Err(error) = keeper.end() {
            tracing::warn!(owner, %error, "could not end all that a script left");
        }
        waited?;
        let State::Exited(exit) = keeper.state()? else { return Err(io::Error::other("its keeper was lost")) };
        Ok((exit, keeper.output(max_bytes)?))
    }

    pub(super) fn end_aside(&self, job: &JobId) -> io::Result<()> {
        let aside = aside(job);
        // Most jobs have none, and need not pay for a look through all processes.
        if self.site.holds(&aside) { self.site.clear(&aside) } else { Ok(()) }
    }
}

/// Where abide's own scripts for a job are kept, so that ending them leaves the job's commands alone.
fn aside(job: &JobId) -> String {
    format!("{job}-aside")
}
