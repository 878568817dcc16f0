//! Which vendor programs are installed, and in which versions.

use std::process::Stdio;
use std::time::Duration;

use abide_core::{Vendor, text};
use abide_vendors::facts;
use futures::future::join_all;
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::{Check, Level};
use crate::settings::Settings;

/// Keeps a program that takes `--version` for a prompt, or waits for a terminal, from holding the report.
const PATIENCE: Duration = Duration::from_secs(20);
/// Keeps one that prints without end from filling the memory.
const MAX_OUTPUT_BYTES: u64 = 64 << 10;

/// A check for each vendor agent, and whether any of their programs is installed.
pub async fn check(settings: &Settings) -> (Vec<Check>, bool) {
    let checks = settings.named_agents().filter_map(|(name, agent, is_set)| {
        let (vendor, title) = (agent.vendor()?, format!("agent {name}"));
        Some(async move {
            let (level, detail) = match crate::vendors::find(vendor, agent.vendor_command(), None) {
                Ok(argv) => examine(vendor, &argv, agent.variables()).await,
                Err(missing) if is_set => return (Level::Problem.of(&title, format!("{missing}.")), false),
                Err(_) => {
                    let (tested, install) = (facts(vendor).tested, facts(vendor).install);
                    let detail = format!("It is not installed (tested: {tested}). To use it, run `{install}`.");
                    return (Level::Ok.of(&title, detail), false);
                }
            };
            (if level == Level::Problem && !is_set { Level::Warning } else { level }.of(&title, detail), true)
        })
    });
    let (checks, installed): (_, Vec<bool>) = join_all(checks).await.into_iter().unzip();
    (checks, installed.contains(&true))
}

async fn examine(vendor: Vendor, argv: &[String], variables: Vec<(String, String)>) -> (Level, String) {
    let (program, tested) = (&argv[0], facts(vendor).tested);
    match version(argv, variables).await {
        Ok(found) if vendor == Vendor::Acp => (Level::Ok, format!("{program} is version {found}.")),
        Ok(found) if found == tested => (Level::Ok, format!("{program} is version {found} (tested: {tested}).")),
        Ok(found) => {
            let advice = "If its jobs misbehave, install the tested version.";
            (Level::Warning, format!("{program} is version {found} (tested: {tested}). {advice}"))
        }
        // The protocol does not ask its agents for a `--version`.
        Err(_) if vendor == Vendor::Acp => (Level::Ok, format!("{program} is installed, and tells no version.")),
        Err(why) => (Level::Problem, format!("`{program} --version` {why} (tested: {tested}). Try it by hand.")),
    }
}

/// An error finishes "`PROGRAM --version` …".
async fn version(argv: &[String], variables: Vec<(String, String)>) -> Result<String, String> {
    let mut command = Command::new(&argv[0]);
    // Away from the current folder, whose own settings a program might load.
    command.args(&argv[1..]).arg("--version").envs(variables).current_dir("/").kill_on_drop(true);
    let asking = async {
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let mut output = Vec::new();
        if let Some(stdout) = child.stdout.take() {
            stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut output).await?;
        }
        std::io::Result::Ok((child.wait().await?, output))
    };
    match tokio::time::timeout(PATIENCE, asking).await {
        Err(_) => Err(format!("did not end within {}", text::duration(PATIENCE))),
        Ok(Err(error)) => Err(format!("cannot be run: {error}")),
        Ok(Ok((status, _))) if !status.success() => Err(format!("failed with {status}")),
        Ok(Ok((_, output))) => {
            let output = String::from_utf8_lossy(&output);
            let mut words = output.split_whitespace().map(|word| word.trim_start_matches('v'));
            let found = words.find(|word| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('.'));
            found.map(|found| text::one_line(found, 40)).ok_or_else(|| "printed no version".into())
        }
    }
}
