//! Saving a paused job's uncommitted work. Git runs under a keeper, which ends it on time even if the server dies.

mod folders;
mod named;

use std::fmt::Write;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

use abide_core::{Hash, SavedFolder, text};
use abide_engine::ports::SaveWork;
use abide_keeper::{Cut, Ending, Exit};

use crate::paths;
use crate::sandbox::{Sandboxes, Script, holds_user_home};
use crate::shell::Shell;
use crate::threads::blocking;

/// Keeps a huge or stuck repository from holding a pause.
pub const SAVE_TIME: Duration = Duration::from_secs(60);
/// Keeps a git that has to be killed from taking the whole past its time.
const ENDING_TIME: Duration = Duration::from_secs(2);
/// Keeps a filter that prints without end from filling the server's memory.
const MAX_REPORT_BYTES: u64 = 64 << 10;
/// Keeps a subject or a complaint from flooding the plan.
const MAX_LINE_CHARS: usize = 300;

pub struct Saver {
    pub shell: Arc<Shell>,
    pub sandboxes: Arc<Sandboxes>,
    pub order: SaveWork,
    pub time: Duration,
}

impl Saver {
    /// Dropping the future starts no further git.
    pub async fn save(self) -> Vec<SavedFolder> {
        let deadline = Instant::now() + self.time.saturating_sub(ENDING_TIME);
        let saver = Arc::new(self);
        let finder = saver.clone();
        let tops = match blocking(move || finder.find(deadline)).await {
            Ok(tops) => tops,
            Err(error) => return vec![not_saved(&saver.order.spec.dir, error.to_string())],
        };
        let finder = saver.clone();
        let mut workers = blocking(move || folders::subagents(&finder.order)).await;
        let mut saved = Vec::new();
        for top in tops {
            let (saver, subagents) = (saver.clone(), workers.remove(&top).into_iter().flatten().collect());
            let save =
                move || saver.save_one(&top, deadline).unwrap_or_else(|error| not_saved(&top, error.to_string()));
            saved.push(SavedFolder { subagents, ..blocking(save).await });
        }
        saved.retain(|folder| folder.branch.is_some() || folder.not_saved.is_some() || folder.unpushed_count > 0);
        saved
    }

    fn find(&self, deadline: Instant) -> io::Result<Vec<PathBuf>> {
        let layout = self.sandboxes.layout(&self.order.spec)?;
        let writable = self.sandboxes.bounds(&self.order.spec).writable;
        Ok(folders::worked_in(&self.order, &layout, writable, self.shell.first_command_at(&self.order.job), deadline))
    }

    fn save_one(&self, top: &Path, deadline: Instant) -> io::Result<SavedFolder> {
        let SaveWork { job, spec, pause, write, .. } = &self.order;
        let timeout = deadline.saturating_duration_since(Instant::now());
        if timeout.is_zero() {
            return Ok(not_saved(top, format!("{} before its turn", self.out_of_time())));
        }
        let only_listed = if !write {
            Some("it has uncommitted changes, and signals.save_work is false")
        } else if holds_user_home(top) && paths::real(&spec.dir)? != top {
            Some("it has uncommitted changes, but holds the whole of the user's home")
        } else {
            None
        };
        let began = self.shell.first_command_at(job).and_then(|at| at.duration_since(UNIX_EPOCH).ok());
        let mut arguments = vec![
            "save".to_owned(),
            escaped(top),
            format!("abide/wip/{job}"),
            // Worktrees share their branches, so the folder is part of the mark.
            format!("Abide-Pause: {job} {pause} {}", text::head(Hash::of(top.as_os_str().as_bytes()).as_str(), 12)),
            if only_listed.is_some() { "list" } else { "write" }.to_owned(),
            began.map(|began| began.as_secs().to_string()).unwrap_or_default(),
            ".".to_owned(),
        ];
        arguments.extend(self.secrets_in(top).iter().map(|secret| format!(":(exclude,literal){}", escaped(secret))));
        let script = Script { text: include_str!("save.sh"), arguments, start: Path::new("/"), timeout };
        let order = self.sandboxes.order(job, spec, script, None, None)?;
        let (exit, report) = self.shell.run_aside(job, &order, MAX_REPORT_BYTES)?;
        Ok(self.read(top, &exit, &report, only_listed.unwrap_or_default()))
    }

    /// In the sandbox they would look deleted, and without it the token would be committed.
    fn secrets_in(&self, top: &Path) -> Vec<PathBuf> {
        let hidden = self.sandboxes.bounds(&self.order.spec).hidden;
        let inside = |path: &PathBuf| Some(paths::real(path).ok()?.strip_prefix(top).ok()?.to_owned());
        hidden.iter().filter_map(inside).collect()
    }

    fn read(&self, top: &Path, exit: &Exit, report: &str, only_listed: &str) -> SavedFolder {
        let mut folder = not_saved(top, self.failure(exit, report));
        for line in report.lines() {
            match line.split_once(' ').unwrap_or((line, "")) {
                ("@unpushed-count", count) => folder.unpushed_count = count.parse().unwrap_or_default(),
                ("@unpushed", commit) => folder.unpushed.push(text::one_line(commit, MAX_LINE_CHARS)),
                ("@clean", _) => folder.not_saved = None,
                ("@changed", _) => folder.not_saved = Some(only_listed.to_owned()),
                ("@in-the-way", name) => {
                    let name = text::one_line(name, MAX_LINE_CHARS);
                    folder.not_saved = Some(format!("the branch `{name}` is in the way of abide/wip/…; rename it"));
                }
                ("@branch", name) => {
                    (folder.branch, folder.not_saved) = (Some(text::one_line(name, MAX_LINE_CHARS)), None);
                }
                _ => {}
            }
        }
        folder
    }

    /// The reason that stands if the report reaches no conclusion.
    fn failure(&self, exit: &Exit, report: &str) -> String {
        match (exit.cut, &exit.ending) {
            (Some(Cut::Timeout), _) => format!("{}, and git was ended", self.out_of_time()),
            (Some(Cut::Request), _) => "git was stopped".to_owned(),
            (None, Ending::NotStarted(cause)) => format!("git could not be started: {cause}"),
            (None, Ending::Status(_) | Ending::Signal(_) | Ending::Unkillable) => {
                let said: Vec<&str> = report.lines().filter(|line| !line.starts_with('@')).collect();
                format!("git failed: {}", text::one_line(text::tail(&said.join(" "), MAX_LINE_CHARS), MAX_LINE_CHARS))
            }
        }
    }

    fn out_of_time(&self) -> String {
        format!("the {} that all folders share ran out", text::duration(self.time))
    }
}

fn not_saved(dir: &Path, why: String) -> SavedFolder {
    // The journal holds only UTF-8.
    SavedFolder { dir: dir.to_string_lossy().into_owned().into(), not_saved: Some(why), ..SavedFolder::default() }
}

/// As `printf %b` reads it.
fn escaped(path: &Path) -> String {
    path.as_os_str().as_bytes().iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "\\0{byte:03o}");
        text
    })
}
