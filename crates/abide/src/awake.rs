//! Holding off the machine's idle sleep while jobs run.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::host::Machine;
use crate::service::Manager;
use crate::settings::KeepAwake;

/// No machine falls asleep this soon, and each order to a resting job makes the engine busy for a moment.
const BRIEF: Duration = Duration::from_secs(1);
const END_TIME: Duration = Duration::from_secs(1);

/// Each lasts until its stdin closes, and so never outlives the server.
fn holder(setting: &KeepAwake) -> Option<Vec<String>> {
    let words: &[&str] = match setting {
        KeepAwake::With(command) => return Some(command.argv()),
        KeepAwake::Switch(true) if cfg!(target_os = "macos") => &["/usr/bin/caffeinate", "-i", "/bin/cat"],
        KeepAwake::Switch(true) if Manager::Systemd.is_running() => {
            &["systemd-inhibit", "--what=idle", "--who=abide", "--why=Jobs are running", "cat"]
        }
        KeepAwake::Switch(_) => return None,
    };
    Some(words.iter().map(|word| word.to_string()).collect())
}

/// Returns after `closing`, with nothing held.
pub async fn while_busy(mut is_busy: watch::Receiver<bool>, machine: Arc<Machine>, closing: CancellationToken) {
    let mut has_warned = false;
    while closing.run_until_cancelled(is_busy.wait_for(|is_busy| *is_busy)).await.is_some_and(|busy| busy.is_ok()) {
        let mut rests =
            std::pin::pin!(closing.run_until_cancelled(async { drop(is_busy.wait_for(|is_busy| !is_busy).await) }));
        if timeout(BRIEF, &mut rests).await.is_ok() {
            continue;
        }
        let settings = machine.settings.valid();
        let Some(command) = holder(&settings.server.keep_awake) else {
            rests.await;
            continue;
        };
        if let Err(error) = hold(&command, settings.key_variables(), &mut rests).await {
            if !std::mem::replace(&mut has_warned, true) {
                tracing::warn!("cannot hold off idle sleep (server.keep_awake): {error}");
            }
            rests.await;
        }
    }
}

/// After an error, `until` has not ended.
async fn hold(command: &[String], withheld: impl IntoIterator<Item = String>, until: impl Future) -> Result<()> {
    let [program, arguments @ ..] = command else { bail!("the command is empty") };
    let mut command = tokio::process::Command::new(program);
    withheld.into_iter().for_each(|name| _ = command.env_remove(name));
    let mut holder = command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
    let stdin = holder.stdin.take();
    tokio::select! {
        biased;
        _ = until => {}
        status = holder.wait() => bail!("`{program}` has ended early, with {}", status?),
    }
    drop(stdin);
    if timeout(END_TIME, holder.wait()).await.is_err() {
        let _ = holder.kill().await;
    }
    Ok(())
}
