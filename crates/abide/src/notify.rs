//! Runs `notifications.command`.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::time::Duration;

use abide_core::{Notification, text};
use anyhow::{Context, Result, ensure};
use tokio::io::AsyncWriteExt;

/// A command that hangs would hold up every later notification.
const TIME_LIMIT: Duration = Duration::from_secs(30);

pub async fn run(argv: &[String], secrets: &BTreeSet<String>, notification: &Notification) -> Result<()> {
    let (program, arguments) = argv.split_first().context("notifications.command is empty")?;
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true);
    for secret in secrets {
        command.env_remove(secret);
    }
    let mut child = command.spawn().with_context(|| format!("cannot run {program}"))?;
    let (mut stdin, line) =
        (child.stdin.take().context("it has no stdin")?, format!("{}\n", serde_json::to_string(notification)?));
    // A command is free not to read it.
    let feed = async move { stdin.write_all(line.as_bytes()).await };
    let finishing = tokio::time::timeout(TIME_LIMIT, async { tokio::join!(feed, child.wait_with_output()).1 });
    // It may well have done its work and left a child on its stderr, so it is not run again.
    let Ok(output) =
        finishing.await.inspect_err(|_| tracing::warn!("{program} took over {TIME_LIMIT:?}, and was ended"))
    else {
        return Ok(());
    };
    let output = output?;
    ensure!(
        output.status.success(),
        "{program} failed ({}): {}",
        output.status,
        text::one_line(&String::from_utf8_lossy(&output.stderr), 300)
    );
    Ok(())
}
