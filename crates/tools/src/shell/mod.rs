//! The `shell` tool: each attempt runs under a keeper, in a folder of its own.

mod scripts;
mod step;
pub(crate) mod words;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use abide_core::{Finding, Intent, JobId, PROGRAM, text};
use abide_desktop::Desktops;
use abide_engine::ports::{Attempt, Output, Peek, ToolCall};
use abide_keeper::{Claim, Ending, Exit, Folder, Keeper, OUTPUT_CAP_BYTES, Order, Site, State};
use tokio_util::sync::CancellationToken;

use crate::program;
use crate::request::Command;
use crate::sandbox::{Sandboxes, Script};
use crate::threads::{blocking, waiting};

const CLAIMS_LOST: &str = "The folder of claims was removed or replaced, so abide cannot tell whether the command ran.";
const KEEPER_LOST: &str = "The command's keeper was lost, in a reboot or to SIGKILL, before it recorded an exit.";
const SHUT_DOWN: &str = "The command was cut by a signal that its keeper got too, as when a machine shuts down.";

pub struct Shell {
    site: Site,
    sandboxes: Arc<Sandboxes>,
    desktops: Arc<Desktops>,
}

/// Where an attempt stands.
enum Standing {
    Kept(Keeper),
    Settled(Finding<Output>),
}

impl Shell {
    pub fn open(run_dir: &Path, sandboxes: Arc<Sandboxes>, desktops: Arc<Desktops>) -> io::Result<Self> {
        Ok(Self { site: Site::open(run_dir)?, sandboxes, desktops })
    }

    pub fn intent(&self) -> Result<Intent, String> {
        self.site.id().map(|site| Intent::Command { site }).map_err(|error| words::not_started(&error.to_string()))
    }

    /// With no command, the call is a program.
    pub async fn run(
        self: &Arc<Self>,
        attempt: Attempt,
        command: Option<Command>,
        kill: CancellationToken,
    ) -> Finding<Output> {
        let (shell, owned, killed) = (self.clone(), attempt.clone(), kill.clone());
        let keeper = match blocking(move || shell.start(&owned, command.as_ref(), &killed)).await {
            Ok(Standing::Kept(keeper)) => Arc::new(keeper),
            Ok(Standing::Settled(finding)) => return finding,
            Err(error) => return unreadable(error),
        };
        let (awaited, ended) = (keeper.clone(), keeper.clone());
        let followed = match kill.run_until_cancelled(waiting(move || awaited.wait())).await {
            Some(waited) => waited,
            None => blocking(move || ended.end()).await,
        };
        let shell = self.clone();
        blocking(move || match shell.judge(&attempt, &keeper)? {
            Finding::Running => {
                let cause = followed.err().map(|error| format!(": {error}")).unwrap_or_default();
                shell.uncertain(&attempt, &format!("abide lost its hold on the command{cause}."), Some(&keeper))
            }
            finding => Ok(finding),
        })
        .await
        .unwrap_or_else(unreadable)
    }

    /// Finds the attempt's keeper, or launches it.
    fn start(&self, attempt: &Attempt, command: Option<&Command>, kill: &CancellationToken) -> io::Result<Standing> {
        let folder = self.folder(attempt, attempt.number)?;
        if let Claim::Held(keeper) = folder.claim()? {
            return Ok(Standing::Kept(keeper));
        }
        if kill.is_cancelled() {
            folder.end()?;
        }
        if kill.is_cancelled() || !self.is_same_site(attempt)? {
            return self.void(attempt);
        }
        let launched = (1..attempt.number)
            .try_for_each(|earlier| self.folder(attempt, earlier)?.end())
            .and_then(|()| folder.launch(&self.order(&attempt.call, command)?));
        Ok(match launched {
            Ok(()) => match folder.claim()? {
                Claim::Held(keeper) => Standing::Kept(keeper),
                Claim::Missing | Claim::Void => Standing::Settled(self.uncertain(attempt, CLAIMS_LOST, None)?),
            },
            // The launched keeper is past claiming, so the attempt has failed even if the disk takes no void claim.
            Err(error) => match folder.void().or_else(|_| folder.claim())? {
                Claim::Held(keeper) => Standing::Kept(keeper),
                Claim::Missing | Claim::Void => {
                    Standing::Settled(Finding::Refused(words::not_started(&error.to_string())))
                }
            },
        })
    }

    fn order(&self, call: &ToolCall, command: Option<&Command>) -> io::Result<Order> {
        let Some(command) = command else { return program::order(&call.spec.limits) };
        let script =
            Script { text: &command.text, arguments: Vec::new(), start: &call.spec.dir, timeout: command.timeout };
        let display = self.desktops.for_commands(&call.job, &call.spec)?;
        let order = self.sandboxes.order(&call.job, &call.spec, script, None, display.as_ref())?;
        Ok(match &command.variables {
            Some(variables) => step::order(order, variables),
            None => order,
        })
    }

    pub fn first_command_at(&self, job: &JobId) -> Option<SystemTime> {
        self.site.first_claim_at(job.as_str())
    }

    pub fn settle(&self, attempt: &Attempt) -> Finding<Output> {
        let finding = self.void(attempt).and_then(|standing| match standing {
            Standing::Kept(keeper) => self.judge(attempt, &keeper),
            Standing::Settled(finding) => Ok(finding),
        });
        finding.unwrap_or_else(unreadable)
    }

    /// Makes sure that the attempt does not start from now on.
    fn void(&self, attempt: &Attempt) -> io::Result<Standing> {
        Ok(match self.folder(attempt, attempt.number)?.void()? {
            Claim::Held(keeper) => Standing::Kept(keeper),
            Claim::Void if self.is_same_site(attempt)? => Standing::Settled(Finding::NeverRan),
            Claim::Void | Claim::Missing => Standing::Settled(self.uncertain(attempt, CLAIMS_LOST, None)?),
        })
    }

    fn judge(&self, attempt: &Attempt, keeper: &Keeper) -> io::Result<Finding<Output>> {
        match keeper.state()? {
            State::Running => Ok(Finding::Running),
            State::Exited(Exit { ending: Ending::NotStarted(cause), .. }) => {
                Ok(Finding::Refused(words::not_started(&cause)))
            }
            State::Exited(exit) if exit.looks_like_shutdown() => self.uncertain(attempt, SHUT_DOWN, Some(keeper)),
            State::Exited(exit) if attempt.call.tool == PROGRAM => {
                Ok(Finding::Finished(program::result(keeper, &exit, &attempt.call.spec.limits)))
            }
            State::Exited(exit) => Ok(Finding::Finished(match keeper.stderr(OUTPUT_CAP_BYTES) {
                Some(stderr) => step::result(keeper.output(OUTPUT_CAP_BYTES), stderr, &exit),
                None => words::result(keeper, &exit),
            })),
            State::Lost => self.uncertain(attempt, KEEPER_LOST, Some(keeper)),
        }
    }

    fn uncertain(&self, attempt: &Attempt, cause: &str, keeper: Option<&Keeper>) -> io::Result<Finding<Output>> {
        let folder = self.folder(attempt, attempt.number)?;
        Ok(Finding::Uncertain { evidence: words::evidence(cause, attempt.started_at, &folder, keeper) })
    }

    pub fn peek(&self, attempt: &Attempt, max_chars: usize) -> io::Result<Peek> {
        let Claim::Held(keeper) = self.claim(attempt)? else { return Ok(Peek::default()) };
        // Half of what is read is the tail, and a character has up to four bytes.
        let max_bytes = max_chars as u64 * 8;
        let (output, stderr) = (keeper.output(max_bytes)?, keeper.stderr(max_bytes).transpose()?);
        let spooled = stderr.filter(|stderr| stderr.last_output_at > output.last_output_at).unwrap_or(output);
        let end = if spooled.dropped_bytes > 0 { spooled.tail } else { spooled.head };
        let tail = text::tail(&String::from_utf8_lossy(&end), max_chars).to_owned();
        Ok(Peek { tail, last_output_at: spooled.last_output_at.and_then(|at| at.try_into().ok()) })
    }

    pub fn release(&self, attempt: &Attempt) -> io::Result<()> {
        (1..=attempt.number).try_for_each(|number| self.folder(attempt, number)?.release())
    }

    pub fn kill_all(&self, job: &JobId) -> io::Result<()> {
        self.site.end_all(job.as_str()).and(self.end_aside(job))
    }

    pub fn clean_up(&self, job: &JobId) -> io::Result<()> {
        self.site.clear(job.as_str()).and(self.end_aside(job))
    }

    fn is_same_site(&self, attempt: &Attempt) -> io::Result<bool> {
        Ok(attempt.intent == Intent::Command { site: self.site.id()? })
    }

    pub fn claim(&self, attempt: &Attempt) -> io::Result<Claim> {
        self.folder(attempt, attempt.number)?.claim()
    }

    fn folder(&self, attempt: &Attempt, number: u32) -> io::Result<Folder> {
        self.site.folder(attempt.call.job.as_str(), &format!("{}-{number}", attempt.call.id))
    }
}

fn unreadable(error: io::Error) -> Finding<Output> {
    Finding::Uncertain { evidence: format!("abide could not find out what became of the command: {error}.") }
}
