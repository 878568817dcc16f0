//! `abide review`.

use std::io::Write;

use abide_core::{CallId, Decision, JobView, UncertainView};
use abide_server::ReviewBody;
use anyhow::Result;

use super::{look, order};
use crate::client::{Client, job_path};
use crate::exit::Wrong;
use crate::terminal::{ask, can_ask, note, say, say_json};

#[derive(clap::Args)]
pub struct Review {
    job: String,
    /// The call completed, with the result that you verified. CALL= may be left out if only one is uncertain.
    #[arg(long, value_name = "[CALL=]RESULT", allow_hyphen_values = true)]
    completed: Vec<String>,
    /// The call may run again. CALL may be left out if only one is uncertain.
    #[arg(long, value_name = "CALL", num_args = 0..=1, default_missing_value = "")]
    retry: Vec<String>,
    /// Refuse the review if the job has changed since `abide show --json` gave this revision.
    #[arg(long)]
    revision: Option<u64>,
}

impl Review {
    pub async fn run(self, client: &Client, json: bool) -> Result<()> {
        let job = client.job(&self.job).await?;
        let (id, calls) = (&job.head.id, &job.state.uncertain);
        if calls.is_empty() {
            return Err(Wrong(format!("job {id} has no call to review: its status is {}", job.state.status)).into());
        }
        if self.completed.is_empty() && self.retry.is_empty() {
            save_screenshot(client, &job).await?;
        }
        let decisions = if !self.completed.is_empty() || !self.retry.is_empty() {
            self.given(calls)?
        } else if can_ask() {
            calls.iter().map(ask_about).collect::<Result<_>>()?
        } else {
            if json {
                say_json(&job)?
            } else {
                calls.iter().for_each(|call| say(look::uncertain(call)))
            }
            return Err(Wrong(
                "there is no terminal to ask in: give `--completed CALL=RESULT` or `--retry CALL`".into(),
            )
            .into());
        };
        let body = ReviewBody { revision: self.revision.unwrap_or(job.state.revision), decisions };
        order::report(&client.post::<JobView>(&job_path(id.as_str(), "/review")?, &body).await?, json)
    }

    fn given(&self, calls: &[UncertainView]) -> Result<Vec<Decision>, Wrong> {
        let only = || match calls {
            [only] => Ok(only.call),
            _ => Err(Wrong(
                "several calls are uncertain, so name each: `--completed CALL=RESULT` or `--retry CALL`".into(),
            )),
        };
        let completed = self.completed.iter().map(|given| {
            let named = given.split_once('=').and_then(|(call, result)| Some((call.parse::<CallId>().ok()?, result)));
            let (call, result) = named.map_or_else(|| only().map(|call| (call, given.as_str())), Ok)?;
            if result.trim().is_empty() || result.parse::<CallId>().is_ok() {
                return Err(Wrong(format!(
                    "say what you found, since it becomes the result: --completed '{call}=RESULT'"
                )));
            }
            Ok(Decision::Completed { call, result: result.to_owned() })
        });
        let retried = self.retry.iter().map(|given| {
            let call = if given.is_empty() { only()? } else { given.parse().map_err(|bad| Wrong(format!("{bad}")))? };
            Ok(Decision::Retry { call })
        });
        completed.chain(retried).collect()
    }
}

/// Its address needs a token, so a viewer could not open that.
async fn save_screenshot(client: &Client, job: &JobView) -> Result<()> {
    let Some(blob) = job.state.uncertain.iter().find_map(|call| call.screenshot.as_ref()) else { return Ok(()) };
    let answer =
        client.once(reqwest::Method::GET, &job_path(job.head.id.as_str(), &format!("/blobs/{}", blob.hash))?).await?;
    let (mut file, path) = tempfile::Builder::new().prefix("abide-screenshot-").suffix(".png").tempfile()?.keep()?;
    file.write_all(&answer.bytes().await?)?;
    note(format!("The last screenshot before the step: {}", path.display()));
    Ok(())
}

fn ask_about(call: &UncertainView) -> Result<Decision> {
    note(format!("{}\n", look::uncertain(call)));
    loop {
        match ask("Check what happened. Did it complete (c), or may it run again (r)?")?.to_lowercase().as_str() {
            "c" | "completed" => match ask("What did you find? It becomes the call's result:")? {
                result if result.is_empty() => note("That cannot be empty."),
                result => return Ok(Decision::Completed { call: call.call, result }),
            },
            "r" | "retry" => return Ok(Decision::Retry { call: call.call }),
            _ => note("Type c or r, or press Ctrl-C to decide later."),
        }
    }
}
