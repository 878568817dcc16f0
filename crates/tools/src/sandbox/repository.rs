//! Where a project's git data is, when that is outside the project.
//!
//! The agent can rewrite a `.git` file, so the place that it names counts only if that place names it back.

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::paths;
use crate::variables::Variables;

/// Keeps a huge file in the place of one of git's small ones from being read whole.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// The working tree that holds `real`.
pub fn top_of(real: &Path) -> Option<&Path> {
    real.ancestors().find(|folder| folder.join(".git").is_file() || folder.join(".git/HEAD").exists())
}

/// A repository of dotfiles lies above every project, and belongs to none of them.
pub fn holds_user_home(top: &Path) -> bool {
    let home = Variables::of_server().path("HOME").and_then(|home| paths::real(&home).ok());
    home.is_some_and(|home| home.starts_with(top))
}

/// The folder that a commit in this working tree writes to.
pub fn git_data(top: &Path) -> Option<PathBuf> {
    let dot_git = top.join(".git");
    if dot_git.symlink_metadata().ok()?.is_dir() {
        return Some(dot_git);
    }
    let named = paths::real(&top.join(read(&dot_git)?.strip_prefix("gitdir: ")?.trim_end())).ok()?;
    let leads_to = |written: &str, place: &Path| paths::real(&named.join(written.trim())).is_ok_and(|to| to == place);
    let data = match read(&named.join("gitdir")) {
        // A worktree. Its `commondir` file is not asked, because the agent can rewrite that too.
        Some(back) if leads_to(&back, &dot_git) => named.parent().filter(|all| all.ends_with("worktrees"))?.parent()?,
        Some(_) => return None,
        // A submodule.
        None => {
            let config = read(&named.join("config"))?;
            let mut backs = config.lines().filter_map(|line| line.trim().strip_prefix("worktree = "));
            backs.any(|back| leads_to(back, top)).then_some(named.as_path())?
        }
    };
    (data.join("HEAD").is_file() && data.join("objects").is_dir()).then(|| data.to_owned())
}

fn read(real: &Path) -> Option<String> {
    std::io::read_to_string(paths::open_regular(real).ok()?.take(MAX_FILE_BYTES)).ok()
}
