//! The dialog that starts a job.

use std::collections::HashSet;

use abide_core::DEFAULT_AGENT;
use abide_engine::ports::JobQuery;
use maud::{Markup, html};

use super::Viewer;
use crate::Problem;

const RECENT_JOBS: usize = 30;

/// The folders to offer, the likeliest first.
pub(super) async fn recent_dirs(viewer: &Viewer) -> Result<Vec<String>, Problem> {
    let recent = viewer.jobs(JobQuery { limit: RECENT_JOBS, ..JobQuery::default() }).await?.jobs;
    let dirs = recent.into_iter().filter(|job| job.head.parent.is_none()).map(|job| job.head.dir);
    let mut seen = HashSet::new();
    let dirs = dirs.chain(viewer.app.engine.rooms().await?.into_iter().map(|room| room.dir));
    Ok(dirs.map(|dir| dir.display().to_string()).filter(|dir| seen.insert(dir.clone())).collect())
}

pub(super) async fn dialog(viewer: &Viewer) -> Result<Markup, Problem> {
    // It is kept as it is while the page is live, so a stream need not send it.
    if viewer.is_stream {
        return Ok(html! { div #dialogs data-keep {} });
    }
    let engine = &viewer.app.engine;
    let dirs = recent_dirs(viewer).await?;
    Ok(html! {
        div #dialogs data-keep {
            dialog #new-job aria-labelledby="new-job-title" {
                form.stack data-send="POST /api/v1/jobs" data-go="/jobs/{id}" {
                    h2 #new-job-title { "Start a job" }
                    label.field { "Task" textarea #new-task name="task" rows="4" required autofocus data-draft {} }
                    label.field {
                        "Folder"
                        input name="dir" list="dirs" required value=[dirs.first()] placeholder="/srv/project" autocapitalize="off" spellcheck="false";
                    }
                    datalist #dirs { @for dir in &dirs { option value=(dir) {} } }
                    .row {
                        label.field.grow {
                            "Agent"
                            select name="agent" { @for agent in engine.agents() { option selected[agent.name == DEFAULT_AGENT] { (agent.name) } } }
                        }
                        label.field.grow {
                            "Kind"
                            select name="kind" { option value="task" { "Task: ends with its answer" } option value="chat" { "Chat: stays open" } }
                        }
                    }
                    label.choice { input type="checkbox" name="worktree"; "Work in a git worktree of its own" }
                    p.error role="alert" {}
                    .row { button.push type="button" data-closes { "Back" } button.primary { "Start" } }
                }
            }
        }
    })
}
