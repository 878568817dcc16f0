//! `abide demo --open`: a room at work, to be watched in the dashboard.

use std::convert::Infallible;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::Json;
use axum::response::sse::{Event, Sse};
use futures::{Stream, StreamExt, stream};
use serde_json::{Value, json};

use super::script::{self, LEAD, REQUEST, Reply};
use super::{Demo, model};
use crate::cli::Open;
use crate::client::Client;
use crate::home::random;
use crate::launch::POLL;
use crate::terminal::note;

/// The name labels every page of it.
const ROOM: &str = "scripted-demo";
/// About as fast as a real model writes.
const WORD_TIME: Duration = Duration::from_millis(45);
/// The kill comes when the audit has done this many days, by when the person has had a look.
const DAYS_BEFORE_KILL: usize = 12;
/// Long enough to see the dashboard say that it is reconnecting.
const DOWNTIME: Duration = Duration::from_secs(2);

const FILES: [(&str, &str); 6] = [
    (".gitignore", "reports/\n"),
    ("CHANGELOG.md", include_str!("billing/CHANGELOG.md")),
    ("audit.sh", include_str!("billing/audit.sh")),
    ("may.txt", include_str!("billing/may.txt")),
    ("test.sh", include_str!("billing/test.sh")),
    ("total.sh", include_str!("billing/total.sh")),
];

impl Demo {
    /// Returns only if the person shuts its server down.
    pub(super) async fn play_room(&mut self) -> Result<()> {
        note(
            "The model in this demo is scripted, and its prices are made up. The server, the commands, the edits and \
             the kill are real, and all in a scratch folder.\n",
        );
        self.make_project().await?;
        let url = model::listen(axum::routing::post(async |Json(request)| Sse::new(words(&request)))).await?;
        self.write_settings(&url, "127.0.0.1:0")?;
        self.start_server().await?;
        // The browser has to find the next server where this one is.
        let server = self.home.server_info().context("the server has gone")?;
        self.write_settings(&url, server.url.trim_start_matches("http://"))?;

        let client = Client::new(self.home.clone())?;
        client.post::<Value>(&format!("/rooms/{ROOM}/messages"), &json!({"text": REQUEST})).await?;
        Open { job: None, room: Some(ROOM.into()), print: false }.run(&client, false).await?;
        note(format!(
            "For another link: ABIDE_HOME={} abide open\n\nThe coder will ask you to approve a push. Ctrl-C ends the demo.",
            self.home.data.display()
        ));

        let audit = self.project.join("reports/audit.log");
        let under_way = async {
            while std::fs::read_to_string(&audit).unwrap_or_default().lines().count() < DAYS_BEFORE_KILL {
                tokio::time::sleep(POLL * 10).await;
            }
        };
        tokio::select! {
            ended = self.server_ends() => return ended,
            () = under_way => {}
        }
        note(format!("*** kill -9 {}: the server is dead, in the middle of the audit", self.kill_server().await?));
        tokio::time::sleep(DOWNTIME).await;
        self.start_server().await?;
        note("*** a new server has taken over");
        self.server_ends().await
    }

    async fn server_ends(&mut self) -> Result<()> {
        let status = self.server.as_mut().context("the server has gone")?.wait().await?;
        ensure!(status.success(), "the demo's server ended ({status})");
        Ok(())
    }

    fn origin(&self) -> std::path::PathBuf {
        self.project.with_file_name("origin.git")
    }

    async fn make_project(&self) -> Result<()> {
        for (name, content) in FILES {
            std::fs::write(self.project.join(name), content)?;
        }
        let origin = self.origin().display().to_string();
        for arguments in [
            &["init", "--bare", &origin][..],
            &["init"],
            &["config", "user.name", "abide demo"],
            &["config", "user.email", "demo@example.com"],
            &["remote", "add", "origin", &origin],
            &["add", "."],
            &["commit", "-m", "Release 1.4.1"],
        ] {
            let mut git = tokio::process::Command::new("git");
            // The person's own settings could sign the commit, run hooks, or name another repository.
            git.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).env("GIT_CONFIG_NOSYSTEM", "1");
            git.args(arguments).current_dir(&self.project).stdin(Stdio::null()).kill_on_drop(true);
            let ran = git.output().await.context("this demo needs git: install it, or run plain `abide demo`")?;
            ensure!(ran.status.success(), "git {} failed: {}", arguments[0], String::from_utf8_lossy(&ran.stderr));
        }
        Ok(())
    }

    fn write_settings(&self, url: &str, listen: &str) -> Result<()> {
        let model = "scripted/demo";
        let agent = |description| json!({"model": model, "description": description, "writable": [self.origin()]});
        let settings = json!({
            "server": {"listen": listen},
            "providers": {"scripted": {"base_url": url}},
            "models": {model: {"price": {"input": 3, "output": 15}}},
            "agents": {
                "default": {"model": model},
                LEAD: agent("Splits the work, and reviews it"),
                "coder": agent("Fixes and tests code"),
                "auditor": agent("Checks the figures"),
                "writer": agent("Writes for customers"),
            },
            "rooms": {ROOM: {"lead": LEAD, "agents": [LEAD, "coder", "auditor", "writer"], "dir": self.project}},
        });
        crate::home::write_private(&self.home.settings(), toml::to_string(&settings)?.as_bytes())
    }
}

/// The script's reply, a word at a time, as Chat Completions streams it.
fn words(request: &Value) -> impl Stream<Item = Result<Event, Infallible>> + use<> {
    let Reply { text, call } = script::reply(request);
    let mut deltas = Vec::from_iter(text.split_inclusive(' ').map(|word| json!({"content": word})));
    deltas.extend(call.map(|(name, arguments)| {
        let function = json!({"name": name, "arguments": arguments.to_string()});
        json!({"tool_calls": [{"index": 0, "id": hex::encode(random::<8>()), "type": "function", "function": function}]})
    }));
    let usage = json!({"prompt_tokens": request.to_string().len() / 4, "completion_tokens": deltas.len() * 2});
    let last = json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": usage});
    let chunks = deltas.into_iter().map(|delta| json!({"choices": [{"index": 0, "delta": delta}]})).chain([last]);
    stream::iter(chunks.map(|chunk| chunk.to_string()).chain(["[DONE]".to_owned()])).then(async |data| {
        tokio::time::sleep(WORD_TIME).await;
        Ok(Event::default().data(data))
    })
}
