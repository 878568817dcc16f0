//! `abide diff`, and where a job's worktree is.

use std::io::{ErrorKind, IsTerminal, Write};

use abide_core::JobId;
use abide_server::{DIFF_WARNING, WorktreeView};
use anyhow::{Context, Result};
use reqwest::Method;

use crate::client::{Client, job_path};
use crate::terminal::{note, say, say_json};

#[derive(clap::Args)]
pub struct Diff {
    job: String,
    /// List the files, and how much of each changed.
    #[arg(long)]
    stat: bool,
}

impl Diff {
    pub async fn run(self, client: &Client, json: bool) -> Result<()> {
        let response = client.once(Method::GET, &job_path(&self.job, &format!("/diff?stat={}", self.stat))?).await?;
        let warning = response.headers().get(DIFF_WARNING).and_then(|value| value.to_str().ok()).map(str::to_owned);
        let bytes = response.bytes().await?;
        if json {
            return say_json(&serde_json::json!({"diff": String::from_utf8_lossy(&bytes), "warning": warning}));
        }
        warning.iter().for_each(note);
        let mut stdout = std::io::stdout();
        if bytes.is_empty() {
            let unchanged = "The job has changed no files, apart from any that git ignores.";
            note(if warning.is_some() { "The diff is empty." } else { unchanged });
            for child in client.job(&self.job).await?.state.children {
                note(format!("It gave work to {}: `abide diff {}`", child.agent, child.id));
            }
        } else if stdout.is_terminal() {
            say(String::from_utf8_lossy(&bytes).trim_end_matches('\n'));
        } else if let Err(error) = stdout.write_all(&bytes).and_then(|()| stdout.flush())
            && error.kind() != ErrorKind::BrokenPipe
        {
            return Err(error).context("cannot write the output");
        }
        Ok(())
    }
}

/// Where the job's own worktree is, if it has one.
pub async fn worktree(client: &Client, job: &JobId) -> Result<Option<String>> {
    let tree: Option<WorktreeView> = client.get(&job_path(job.as_str(), "/worktree")?).await?;
    Ok(tree.map(|tree| format!("{}, on the branch {} of {}", tree.path.display(), tree.branch, tree.source.display())))
}
