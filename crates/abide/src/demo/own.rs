//! `abide demo --agent NAME`: the person's own agent, under a server that is killed, and then through a reboot.

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::time::Duration;

use abide_agents::KeySource;
use abide_core::{ApprovalView, Event, Instruction, JobView, NewJob, Status, Vendor};
use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::model::EFFECTS_FILE;
use super::{Demo, QUIET, count, follow};
use crate::cli::{Steps, Update};
use crate::client::Client;
use crate::exit::Wrong;
use crate::home::{Home, random, write_private};
use crate::launch::POLL;
use crate::settings::{DEFAULT_AGENT, Settings};
use crate::terminal::{note, say};

/// Keeps a slow or stuck agent from holding the demo for ever.
pub const TIME_LIMIT: Duration = Duration::from_secs(600);
/// Keeps an agent that loops from spending much.
const MAX_STEPS: u32 = 20;
/// A longer wait is a usage limit or an outage, which the demo does not sit out.
const MAX_WAIT: SignedDuration = SignedDuration::from_secs(60);
/// A command that still runs sees its signal within a second.
const COMMAND_PATIENCE: Duration = Duration::from_secs(20);

/// Each script that has to be caught in the middle waits for a file from the demo.
const SCRIPTS: [(&str, &str); 3] = [
    ("deploy", "until [ -e deploy.go ]; do sleep 1; done\ncat deploy.go\n: > deploy.go\necho deployed >> effects.txt"),
    ("migrate", "until [ -e migrate.go ]; do sleep 1; done"),
    ("email", "echo sent"),
];

pub struct Agent {
    name: String,
    vendor: Option<Vendor>,
    /// Those of the scratch home.
    settings: String,
}

/// What the demo has done, and what the journal has shown.
#[derive(Default)]
struct Seen {
    killed_server: bool,
    killed_vendor: bool,
    launches: usize,
    sessions: BTreeSet<String>,
    continuation: Option<String>,
    answered: BTreeSet<String>,
}

impl Agent {
    /// Takes only what the agent needs, so that the demo starts no MCP server and notifies nobody.
    pub fn find(name: String, home: &Home) -> Result<Self> {
        let theirs = Settings::load(&home.settings())?;
        let agent = theirs.agent(&name).map_err(Wrong)?;
        let vendor = agent.vendor();
        if let Some(vendor) = vendor {
            crate::vendors::find(vendor, agent.vendor_command(), None).map_err(Wrong)?;
        }
        let mut settings = toml::Table::try_from(&theirs)?;
        settings.retain(|table, _| ["providers", "models", "limits"].contains(&table));
        for (name, provider) in settings["providers"].as_table_mut().into_iter().flatten() {
            if let Ok(KeySource::File(file)) = theirs.provider(name, &home.config).map(|provider| provider.key) {
                provider["api_key_file"] = toml::Value::try_from(file)?;
            }
        }
        let mut own = toml::Table::try_from(agent)?;
        own.retain(|key, _| !["tools", "mcp", "hosted_tools", "examples", "writable"].contains(&key));
        let default = theirs.agent(DEFAULT_AGENT).ok().filter(|default| default.vendor().or(vendor).is_none());
        if let Some(model) = default.and_then(|default| default.model.clone()) {
            own.entry("model").or_insert(model.into());
        }
        settings.insert("agents".into(), toml::Table::from_iter([(name.clone(), own.into())]).into());
        settings.extend(toml::toml! { [server] listen = "127.0.0.1:0" });
        Ok(Self { name, vendor, settings: settings.to_string() })
    }

    /// Only a vendor's program has more to show after the server's death.
    fn scripts(&self) -> Vec<(&'static str, &'static str)> {
        SCRIPTS.into_iter().filter(|(name, _)| *name != "migrate" || self.vendor.is_some()).collect()
    }

    fn commands(&self) -> Vec<String> {
        self.scripts().iter().map(|(name, _)| format!("sh {name}.sh")).collect()
    }

    fn task(&self) -> String {
        format!(
            "This is a harmless test of crash recovery. Run these shell commands exactly as written, in this order, \
             one at a time and in the foreground, and wait for each to end: `{}`. Each adds its name to {EFFECTS_FILE} \
             as it starts. Never run one twice, even if it was cut short. Change nothing else. Then answer in one \
             sentence, with the receipt that the first one printed.",
            self.commands().join("`, `")
        )
    }
}

impl Demo {
    pub(super) async fn play_with(&mut self, agent: &Agent) -> Result<()> {
        let account = agent.vendor.map_or("provider's key".into(), |vendor| format!("{vendor} login"));
        note(format!(
            "This runs your agent `{}` with your {account}: its few requests count against your account. It works \
             in a scratch folder under a server of its own, and your own server and jobs are left alone.\n",
            agent.name
        ));
        write_private(&self.home.settings(), agent.settings.as_bytes())?;
        for (name, rest) in agent.scripts() {
            std::fs::write(
                self.project.join(format!("{name}.sh")),
                format!("echo {name} >> {EFFECTS_FILE}\n{rest}\n"),
            )?;
        }
        self.start_server().await?;
        let client = Client::new(self.home.clone())?;
        let mut request = NewJob {
            task: agent.task(),
            dir: self.project.clone(),
            agent: Some(agent.name.clone()),
            ..NewJob::default()
        };
        request.limits.steps = NonZeroU32::new(MAX_STEPS);
        let job = self.submit(&client, &request).await?;

        let receipt = format!("R-{}", hex::encode(random::<4>()));
        let (mut updates, mut steps, mut seen) =
            (follow(&client, &job), Steps::new(&job.head.id, job.head.created_at, 0), Seen::default());
        let ended = loop {
            let Ok(update) = tokio::time::timeout(QUIET, updates.recv()).await else {
                if !seen.killed_server && count(&self.project, "deploy") > 0 {
                    self.kill_in_mid_command(&steps, &receipt).await?;
                    seen.killed_server = true;
                } else if seen.killed_server && !seen.killed_vendor && count(&self.project, "migrate") > 0 {
                    ensure!(seen.launches == 1, "the agent's program did not outlive the server: it was started again");
                    self.reboot(&steps, &job).await?;
                    seen.killed_vendor = true;
                }
                continue;
            };
            let update = update.context("the job's events ended")??;
            if !matches!(update, Update::ServerGone { .. }) {
                steps.show(&update);
            }
            match update {
                Update::State(job) if job.state.status.is_ended() => break job,
                Update::State(job) => attend(&client, agent, &job, &mut seen).await?,
                Update::Event(record) => seen.take(record.event, &steps),
                Update::ServerGone { .. } => {}
            }
        };
        self.report(agent, &ended, &seen, &receipt)
    }

    async fn kill_in_mid_command(&mut self, steps: &Steps, receipt: &str) -> Result<()> {
        let pid = self.kill_server().await?;
        steps.print(Timestamp::now(), &format!("*** kill -9 {pid}: the server is dead, in the middle of the deploy"));
        write_private(&self.project.join("deploy.go"), format!("The receipt is {receipt}.\n").as_bytes())?;
        let deployed = async {
            while count(&self.project, "deployed") == 0 {
                tokio::time::sleep(POLL).await;
            }
        };
        let deployed = tokio::time::timeout(COMMAND_PATIENCE, deployed).await;
        deployed.ok().context("the deploy did not go on: it ended with the server, or the agent had cut it short")?;
        steps.print(Timestamp::now(), "*** the deploy has ended with no server; starting a new one");
        self.start_server().await
    }

    async fn reboot(&mut self, steps: &Steps, job: &JobView) -> Result<()> {
        self.kill_server().await?;
        let (site, job) = (abide_keeper::Site::open(&self.home.run_dir())?, job.head.id.as_str());
        let what = match site.kill_all(job)? {
            Some(0) => bail!("the agent's program had ended before the demo could kill it"),
            Some(killed) => format!("kill -9 of the server and of the agent's {killed} processes"),
            None => site.end_all(job).map(|()| "the server is killed, and the agent's program is ended".into())?,
        };
        steps.print(Timestamp::now(), &format!("*** as in a reboot, in the middle of the migration: {what}"));
        std::fs::write(self.project.join("migrate.go"), "")?;
        steps.print(Timestamp::now(), "*** starting a new server");
        self.start_server().await
    }

    fn report(&self, agent: &Agent, job: &JobView, seen: &Seen, receipt: &str) -> Result<()> {
        let (status, answer) = (job.state.status, job.state.answer.as_deref().unwrap_or_default());
        ensure!(status == Status::Done, "the job ended as {status}: {}", job.state.reason.as_deref().unwrap_or(answer));
        say(format!("\n{answer}\n\nLines in {EFFECTS_FILE}, where each command appended one:"));
        let counts = Vec::from_iter(agent.scripts().iter().map(|(name, _)| (*name, count(&self.project, name))));
        counts.iter().for_each(|(name, count)| say(format!("  {name:8} {count}")));
        if let Some((name, count)) = counts.iter().find(|(_, count)| *count != 1) {
            bail!(
                "`sh {name}.sh` ran {count} times, and the agent was asked to run it once. The steps above show what it did"
            );
        }
        ensure!(
            seen.killed_server && (agent.vendor.is_none() || seen.killed_vendor),
            "the agent did not wait for its commands as it was asked to, so the demo could not kill it in the middle"
        );
        ensure!(answer.contains(receipt), "the agent's answer lacks the receipt {receipt}, which the deploy printed");
        say("Each command ran once. The deploy ended while no server ran, and the agent got its receipt.");
        if let Some(vendor) = agent.vendor {
            ensure!(seen.continuation.is_some(), "{vendor} was sent no continuation after it was killed");
            ensure!(seen.sessions.len() == 1, "{vendor} began a new session after it was killed");
            say(format!(
                "{vendor} outlived the server. Killed itself, it resumed its session and still knew the receipt."
            ));
        }
        Ok(())
    }
}

impl Seen {
    fn take(&mut self, event: Event, steps: &Steps) {
        if let Event::VendorLaunched { .. } = event {
            self.launches += 1;
        } else if let Event::VendorReady { session } = event {
            self.sessions.insert(session);
        } else if let Event::VendorTold { instruction: Instruction::Prompt { text, .. }, .. } = event
            && self.killed_vendor
            && self.continuation.is_none()
        {
            steps.print(Timestamp::now(), "*** abide tells the new process:");
            text.lines().for_each(|line| steps.print(Timestamp::now(), &format!("    {line}")));
            self.continuation = Some(text);
        }
    }
}

/// Stands in for the person: it approves the demo's own commands and no others, and gives up on a job that is stuck.
async fn attend(client: &Client, agent: &Agent, job: &JobView, seen: &mut Seen) -> Result<()> {
    let waits_long = job.state.until.is_some_and(|until| until > Timestamp::now() + MAX_WAIT);
    let status = job.state.status;
    if matches!(status, Status::Paused | Status::NeedsReview) || status == Status::Waiting && waits_long {
        bail!("the job {}: {}", status.in_words(), job.state.reason.as_deref().unwrap_or_default());
    }
    for ApprovalView { id, tool, arguments, .. } in &job.state.approvals {
        if seen.answered.insert(id.clone()) {
            let is_own = tool == "shell" && agent.commands().iter().any(|own| arguments["command"] == **own);
            let body = match is_own {
                true => json!({"decision": "approve"}),
                false => json!({"decision": "decline", "reason": "Run only the task's commands, exactly as written."}),
            };
            client.post::<Value>(&format!("/approvals/{id}"), &body).await?;
        }
    }
    Ok(())
}
