//! The workflows' files, and what their schedules and webhooks need.

use abide_core::text;

use super::{Check, Level};
use crate::settings::LiveSettings;

pub(super) fn check(live: &LiveSettings) -> Vec<Check> {
    let (settings, files, mut checks) = (live.valid(), live.workflows.all(), Vec::new());
    for file in &files {
        let (title, card) = (format!("workflow {}", file.name), file.card(&settings));
        checks.extend(card.problems.iter().map(|problem| Level::Problem.of(&title, problem)));
        let dirs = card.schedule.iter().map(|it| &it.dir).chain(card.webhook.iter().map(|it| &it.dir));
        for dir in dirs.filter(|dir| !dir.is_dir()) {
            checks.push(Level::Problem.of(&title, format!("Its `dir` {} is not a folder.", dir.display())));
        }
        if card.webhook.is_some_and(|webhook| webhook.secret.is_none()) {
            let detail = "Its webhook's `secret_env` is not set in this shell. A server without it takes no delivery.";
            checks.push(Level::Warning.of(&title, detail));
        }
    }
    if checks.is_empty() && !files.is_empty() {
        checks.push(Level::Ok.of("workflows", format!("No flaw is found in {}.", text::count(files.len(), "file"))));
    }
    checks
}
