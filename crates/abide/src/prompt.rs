//! A job's system prompt.

use std::io::Read;
use std::path::{Path, PathBuf};

use abide_core::Spec;
use abide_tools::Bounds;

use crate::settings::AgentSettings;

/// It goes into every request, so a larger one would crowd out the work.
const MAX_AGENTS_MD_BYTES: u64 = 256 << 10;

pub fn system(agent: &AgentSettings, spec: &Spec, bounds: &Bounds) -> Result<String, String> {
    let dir = &spec.dir;
    let own = || {
        let today = jiff::ZonedDateTime::now().date();
        let (dir, os) = (dir.display(), std::env::consts::OS);
        format!(
            "{}\nThe project folder is {dir}. The system is {os}. The job began on {today}.",
            include_str!("prompt.md")
        )
    };
    let mut parts = vec![agent.system_prompt.clone().unwrap_or_else(own), agent.instructions.clone()];
    for path in agents_md(dir) {
        // An agent can make it a link to the token, for the next job to read out.
        match abide_tools::open_readable(spec, bounds, &path) {
            Ok(file) => {
                parts.push(format!("The project's instructions, from {}:\n\n{}", path.display(), read(file, &path)?))
            }
            Err(error) => tracing::warn!(path = %path.display(), %error, "leaving it out of the prompt"),
        }
    }
    Ok(parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n"))
}

/// The AGENTS.md files from the repository's root down to `dir`. The nearest comes last, and so has the last word.
fn agents_md(dir: &Path) -> Vec<PathBuf> {
    let depth = dir.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    let in_folder = |folder: &Path| {
        let entries = folder.read_dir().ok()?.flatten();
        entries
            .filter(|entry| entry.file_name().eq_ignore_ascii_case("AGENTS.md"))
            .map(|entry| entry.path())
            .filter(|path| path.is_file())
            .min()
    };
    let mut found: Vec<PathBuf> = dir.ancestors().take(depth + 1).filter_map(in_folder).collect();
    found.reverse();
    found
}

fn read(file: std::fs::File, path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = file.take(MAX_AGENTS_MD_BYTES + 1).read_to_end(&mut bytes);
    if read.map_err(|error| format!("cannot read {}: {error}", path.display()))? as u64 > MAX_AGENTS_MD_BYTES {
        return Err(format!(
            "{} is over {} KiB, which is too long for a prompt",
            path.display(),
            MAX_AGENTS_MD_BYTES >> 10
        ));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
