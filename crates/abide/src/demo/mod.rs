//! `abide demo`: a real job in a scratch folder, whose real server is killed in mid-command.

mod model;
mod own;
mod room;
mod script;

use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use abide_core::{JobView, NewJob, Status};
use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::cli::{Follower, Steps, Update};
use crate::client::Client;
use crate::exit::INTERRUPTED;
use crate::home::Home;
use crate::launch;
use crate::terminal::{note, say};
use model::{EFFECTS, EFFECTS_FILE};

/// The script takes about five seconds, so past this something is wrong.
const TIME_LIMIT: Duration = Duration::from_secs(120);
/// A kill waits for this long a silence, so that the steps before it are on the screen.
const QUIET: Duration = Duration::from_millis(500);

struct Demo {
    home: Home,
    project: PathBuf,
    server: Option<Child>,
    /// Whether the server gets the person's environment, which holds their keys and leads to their logins.
    inherits: bool,
}

pub async fn run(agent: Option<String>, open: bool) -> Result<ExitCode> {
    let agent = agent.map(|name| own::Agent::find(name, &Home::find()?)).transpose()?;
    let [mut interrupt, mut terminate, mut hangup] =
        [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?];
    let scratch = tempfile::Builder::new().prefix("abide-demo-").tempdir()?;
    let mut demo = Demo {
        home: Home::at(&scratch.path().join("home")),
        project: scratch.path().join("billing"),
        server: None,
        inherits: agent.is_some(),
    };
    demo.home.create()?;
    std::fs::create_dir(&demo.project)?;
    let playing = async {
        match &agent {
            Some(agent) => tokio::time::timeout(own::TIME_LIMIT, demo.play_with(agent)).await,
            None if open => Ok(demo.play_room().await),
            None => tokio::time::timeout(TIME_LIMIT, demo.play()).await,
        }
    };
    let result = tokio::select! {
        result = playing => result.context("the demo did not finish").flatten().map(|()| ExitCode::SUCCESS),
        _ = async { tokio::select! { _ = interrupt.recv() => {} _ = terminate.recv() => {} _ = hangup.recv() => {} } } => {
            Ok(ExitCode::from(INTERRUPTED))
        }
    };
    demo.clean_up().await?;
    scratch.close()?;
    result
}

impl Demo {
    async fn play(&mut self) -> Result<()> {
        note(
            "The model in this demo is scripted: its replies are fixed. The server, the commands and the kill are real.\n",
        );
        let url = model::serve().await?;
        let settings = format!(
            "server.listen = '127.0.0.1:0'\nproviders.scripted.base_url = '{url}'\nagents.default.model = 'scripted/demo'\n"
        );
        std::fs::write(self.home.settings(), settings)?;
        self.start_server().await?;

        let client = Client::new(self.home.clone())?;
        let task = "File the invoice, deploy the release, and send the email.".to_owned();
        let job = self.submit(&client, &NewJob { task, dir: self.project.clone(), ..NewJob::default() }).await?;
        let ended = self.follow_and_kill(&client, &job).await?;

        say(format!(
            "\n{}\n\nLines in {EFFECTS_FILE}, where each command appended one:",
            ended.state.answer.unwrap_or_default()
        ));
        let counts = EFFECTS.map(|effect| count(&self.project, effect));
        EFFECTS.iter().zip(counts).for_each(|(effect, count)| say(format!("  {effect:8} {count}")));
        ensure!(ended.state.status == Status::Done, "the job ended as {}", ended.state.status);
        ensure!(counts.iter().all(|count| *count == 1), "an effect was lost or repeated");
        say("Each effect happened once, and the command that the kill fell into was never interrupted.");
        Ok(())
    }

    async fn submit(&self, client: &Client, request: &NewJob) -> Result<JobView> {
        let job: JobView = client.post("/jobs", request).await?;
        note(format!("Job {}: {}", job.head.id, job.head.task));
        Ok(job)
    }

    async fn follow_and_kill(&mut self, client: &Client, job: &JobView) -> Result<JobView> {
        let mut updates = follow(client, job);
        let mut steps = Steps::new(&job.head.id, job.head.created_at, 0);
        let mut killed = false;
        loop {
            match tokio::time::timeout(QUIET, updates.recv()).await {
                Ok(update) => match update.context("the job's events ended")?? {
                    Update::State(job) if job.state.status.is_ended() => {
                        ensure!(
                            killed,
                            "the job ended before the server was killed: {}",
                            job.state.answer.unwrap_or_default()
                        );
                        return Ok(*job);
                    }
                    Update::ServerGone { .. } => {}
                    update => steps.show(&update),
                },
                Err(_) if !killed && count(&self.project, "deploy") > 0 => {
                    let pid = self.kill_server().await?;
                    steps.print(
                        Timestamp::now(),
                        &format!("*** kill -9 {pid}: the server is dead, in the middle of the deploy"),
                    );
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    steps.print(Timestamp::now(), "*** starting a new server");
                    self.start_server().await?;
                    killed = true;
                }
                Err(_) => {}
            }
        }
    }

    async fn start_server(&mut self) -> Result<()> {
        let old = self.home.server_info();
        let mut command = Command::new(std::env::current_exe()?);
        if !self.inherits {
            command.env_clear().env("HOME", &self.project).envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        }
        for variable in crate::telemetry::VARIABLES {
            command.env_remove(variable);
        }
        command.arg("serve").env("ABIDE_HOME", &self.home.data);
        // In a group of its own, Ctrl-C reaches only the demo, which then cleans up in order.
        command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        self.server = Some(command.kill_on_drop(true).spawn()?);
        launch::wait_for_server(&self.home, old.as_ref()).await.map(drop)
    }

    async fn kill_server(&mut self) -> Result<u32> {
        let Some(mut server) = self.server.take() else { return Ok(0) };
        let pid = server.id().unwrap_or_default();
        server.kill().await?;
        Ok(pid)
    }

    /// Commands outlive their server, so an interrupted demo has to end them itself.
    async fn clean_up(&mut self) -> Result<()> {
        self.kill_server().await?;
        let site = abide_keeper::Site::open(&self.home.run_dir())?;
        let folders = self.home.run_dir().read_dir()?.flatten().filter(|entry| entry.path().is_dir());
        let names = Vec::from_iter(folders.filter_map(|folder| folder.file_name().into_string().ok()));
        for job in names.iter().filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric())) {
            site.clear(job)?;
        }
        Ok(())
    }
}

fn follow(client: &Client, job: &JobView) -> UnboundedReceiver<Result<Update>> {
    let (sender, updates) = unbounded_channel();
    let mut follower = Follower::new(client, job.head.id.clone());
    follower.revives = false;
    tokio::spawn(async move { while sender.send(follower.next().await).is_ok() {} });
    updates
}

fn count(project: &Path, effect: &str) -> usize {
    std::fs::read_to_string(project.join(EFFECTS_FILE))
        .unwrap_or_default()
        .lines()
        .filter(|line| *line == effect)
        .count()
}
