//! `abide workflow check`.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use abide_core::text;
use anyhow::Result;
use serde_json::json;

use crate::exit::Wrong;
use crate::home::Home;
use crate::settings::LiveSettings;
use crate::terminal::{note, say, say_json};
use crate::workflows::{WorkflowFile, is_toml};

pub fn run(home: &Home, named: Option<&str>, json: bool) -> Result<ExitCode> {
    let live = LiveSettings::open(home.settings())?;
    let files = match named.map(|name| (name, Path::new(name))) {
        None => live.workflows.all(),
        Some((name, path)) if name.contains('/') || is_toml(path) && path.exists() => {
            vec![Arc::new(WorkflowFile::read(path, live.base()))]
        }
        Some((name, _)) => {
            vec![live.workflows.find(super::start::name_in(name)).map_err(|why| Wrong(why.to_string()))?]
        }
    };
    let settings = live.valid();
    let checked = Vec::from_iter(files.iter().map(|file| (file, file.problems(&settings))));
    let ok = checked.iter().all(|(_, problems)| problems.is_empty());
    if json {
        let workflows = checked.iter().map(|(file, problems)| {
            let definition = problems.is_empty().then_some(&file.workflow);
            json!({"name": file.name, "file": file.path.to_string_lossy(), "problems": problems, "definition": definition})
        });
        say_json(&json!({"ok": ok, "workflows": Vec::from_iter(workflows)}))?;
    } else if checked.is_empty() {
        note(format!("No workflows. Write one as NAME.toml in {}.", live.workflows.folder().display()));
    } else {
        for (file, problems) in &checked {
            problems.iter().for_each(note);
            if problems.is_empty() {
                say(format!("{} is valid, with {}.", file.name, text::count(file.workflow.steps.len(), "step")));
            }
        }
    }
    Ok(ExitCode::from(if ok { 0 } else { 2 }))
}
