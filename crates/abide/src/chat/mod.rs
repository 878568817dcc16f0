//! `abide chat`: one job's conversation on the whole terminal.

mod approval;
mod commands;
mod desktop;
mod draw;
mod editor;
mod items;
mod keys;
mod link;
mod markdown;
mod present;
mod screen;
mod settings;
mod state;
mod timeline;
mod transcript;
mod wrap;

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use abide_core::{Ask, Kind, NewJob};
use anyhow::Result;
use futures::{FutureExt, StreamExt};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep_until, timeout};

use crate::cli::{new_job, status_line};
use crate::client::Client;
use crate::exit::Wrong;
use crate::terminal::{note, say};
use keys::Wish;
use screen::Screen;
use state::State;

/// Drawing after each of a burst of events would make the chat fall behind.
const FRAME: Duration = Duration::from_millis(25);
/// An order given just before leaving should arrive, but a server that is away must not hold the person.
const PARTING_PATIENCE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Chat {
    /// The job to talk to. Without one, the first message starts a chat.
    #[arg(conflicts_with_all = ["agent", "model", "dir", "ask"])]
    job: Option<String>,
    /// An agent from the settings, or claude, codex or opencode.
    #[arg(long, short)]
    agent: Option<String>,
    /// PROVIDER/MODEL, such as ollama/qwen3. For a vendor agent, the vendor's own name.
    #[arg(long, short)]
    model: Option<String>,
    /// The folder to work in.
    #[arg(long, short = 'C', default_value = ".")]
    dir: PathBuf,
    /// Which calls wait for an approval: sensitive, changes, always or never.
    #[arg(long, value_name = "LEVEL", value_parser = crate::settings::word::<Ask>)]
    ask: Option<Ask>,
}

impl Chat {
    pub async fn run(self, client: &Client, json: bool) -> Result<ExitCode> {
        if json || !screen::is_there() {
            let why = if json { "prints no JSON" } else { "needs a terminal" };
            let advice = "In a script, use `abide run --chat`, `abide say` and `abide watch`";
            return Err(Wrong(format!("`abide chat` {why}. {advice}")).into());
        }
        let (agent, model, ask, kind) = (self.agent, self.model, self.ask, Some(Kind::Chat));
        let new = NewJob { agent, model, ask, kind, ..new_job(client, &self.dir)? };
        if client.login.is_none() && !new.dir.is_dir() {
            return Err(Wrong(format!("there is no folder {}", new.dir.display())).into());
        }
        let mut state = State::new(client, new);
        if let Some(job) = &self.job {
            state.open(client.job(job).await?);
        }
        let ended = AssertUnwindSafe(converse(&mut state)).catch_unwind().await;
        part(&mut state).await;
        let code = ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        if let Some(job) = &state.job {
            let goes_on = if state.is_working() { " It goes on without you." } else { "" };
            note(format!("Job {0}: {1}.{goes_on}\nCome back with `abide chat {0}`.", job.head.id, status_line(job)));
        }
        Ok(code)
    }
}

async fn converse(state: &mut State) -> Result<ExitCode> {
    let mut signals = futures::stream::SelectAll::new();
    for kind in [SignalKind::hangup(), SignalKind::interrupt(), SignalKind::quit(), SignalKind::terminate()] {
        let (mut signal, code) = (signal(kind)?, 128 + kind.as_raw_value() as u8);
        signals.push(futures::stream::poll_fn(move |cx| signal.poll_recv(cx)).map(move |()| code).boxed());
    }
    let mut screen = Screen::enter()?;
    let (mut input, mut drawn) = (screen::input(), Instant::now());
    let mut due = Some(drawn);
    loop {
        let digit_due = state.digit_due().map(Into::into);
        tokio::select! {
            biased;
            Some(code) = signals.next() => return Ok(ExitCode::from(code)),
            () = sleep_until(due.unwrap_or(drawn)), if due.is_some() => {
                screen.draw(|frame| draw::draw(state, frame))?;
                drawn = Instant::now();
                due = state.is_moving().then(|| drawn + present::TICK);
                continue;
            }
            Some((event, at)) = input.recv() => match state.take_input(event?, at) {
                Some(Wish::Leave) => return Ok(ExitCode::SUCCESS),
                Some(Wish::Suspend) => screen.suspend()?,
                Some(Wish::Redraw) => screen.clear()?,
                None => {}
            },
            () = sleep_until(digit_due.unwrap_or(drawn)), if digit_due.is_some() => state.confirm_digit(),
            news = state.link.next() => state.take_news(news)?,
        }
        due = Some(drawn + FRAME);
    }
}

/// Prints whatever was written and not sent.
async fn part(state: &mut State) {
    let settle = async {
        while !state.link.unanswered.is_empty() {
            let news = state.link.next().await;
            let _ = state.take_news(news);
        }
    };
    let _ = timeout(PARTING_PATIENCE, settle).await;
    for text in state.link.unanswered.iter().filter_map(|(order, _)| order.words()) {
        note("The server did not confirm this, so it may not have arrived:");
        say(text);
    }
    state.drop_approval();
    if !state.editor.text().trim().is_empty() {
        note("Not sent:");
        say(state.editor.text());
    }
}
