//! The files `workflows/NAME.toml`, which a running server follows without a restart.

mod file;
mod lines;
mod step;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use abide_core::{Refusal, check_name, text};
use abide_engine::ports::{Webhook, WorkflowCard};
pub use file::WorkflowFile;
use parking_lot::Mutex;

use crate::settings::{Settings, Stamp, nearest, stamp};

/// Each is looked at every few seconds.
const MAX_FILES: usize = 1000;

pub struct Workflows {
    /// Where relative paths in the files start.
    base: PathBuf,
    known: Mutex<BTreeMap<PathBuf, Stamped>>,
}

type Stamped = (Option<Stamp>, Arc<WorkflowFile>);

impl Workflows {
    pub fn beside_settings(base: &Path) -> Self {
        Self { base: base.to_owned(), known: Mutex::default() }
    }

    pub fn folder(&self) -> PathBuf {
        self.base.join("workflows")
    }

    /// As they are now, by name. A file that has not changed is not read again.
    pub fn all(&self) -> Vec<Arc<WorkflowFile>> {
        let entries = self.folder().read_dir().into_iter().flatten().flatten();
        // Editors keep their locks and backups under names that start with a dot.
        let paths = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
        let paths = paths.map(|entry| entry.path());
        let paths = BTreeSet::from_iter(paths.filter(|path| is_toml(path)));
        let mut known = self.known.lock();
        known.retain(|path, _| paths.contains(path));
        let file = |(number, path): (usize, PathBuf)| {
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            if number >= MAX_FILES {
                return Arc::new(WorkflowFile::refused(&path, &format!("a home may have {MAX_FILES} workflows")));
            }
            if let Err(why) = check_name("workflow", &name) {
                return Arc::new(WorkflowFile::refused(&path, &why));
            }
            let now = path.metadata().ok().and_then(|file| stamp(&file));
            match known.get(&path) {
                Some((then, file)) if now.is_some() && *then == now => file.clone(),
                Some(_) | None => {
                    let file = Arc::new(WorkflowFile::read(&path, &self.base));
                    known.insert(path, (now, file.clone()));
                    file
                }
            }
        };
        paths.into_iter().enumerate().map(file).collect()
    }

    /// A name is only compared with those in the folder, so none can lead out of it.
    pub fn find(&self, name: &str) -> Result<Arc<WorkflowFile>, Refusal> {
        let all = self.all();
        all.iter().find(|file| file.name == name).cloned().ok_or_else(|| {
            let advice = match nearest(name, all.iter().map(|file| file.name.as_str())) {
                "" => format!("write one as NAME.toml in {}", self.folder().display()),
                near => format!("did you mean `{near}`? `abide workflow list` lists them"),
            };
            Refusal::Unknown(format!("there is no workflow `{}`; {advice}", text::one_line(name, 80)))
        })
    }

    /// The variables that hold the webhooks' secrets.
    pub fn secret_variables(&self) -> Vec<String> {
        self.all().iter().filter_map(|file| Some(file.webhook.as_ref()?.secret_env.clone())).collect()
    }

    /// The links by which a workflow may lie outside the home, where a command could otherwise rewrite it.
    pub fn links(&self) -> Vec<PathBuf> {
        let files = self.all().into_iter().map(|file| file.path.clone());
        files.chain([self.folder()]).filter(|path| path.is_symlink()).collect()
    }
}

pub fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("toml"))
}

impl WorkflowFile {
    pub fn card(&self, settings: &Settings) -> WorkflowCard {
        let webhook = self.webhook.as_ref().map(|webhook| Webhook {
            secret: std::env::var(&webhook.secret_env).ok().filter(|secret| !secret.trim().is_empty()),
            dir: webhook.dir.clone(),
        });
        let (problems, schedule) = (self.problems(settings), self.schedule.clone());
        WorkflowCard { name: self.name.clone(), workflow: self.workflow.clone(), problems, schedule, webhook }
    }
}
