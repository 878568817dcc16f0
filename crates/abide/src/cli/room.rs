//! `abide room`.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use abide_core::{ActionState, Ending, JobId, Message, MessageId, MessageKind, Status, check_name, text};
use abide_server::{MessageList, RoomBody, RoomEvent, RoomList, RoomMessageBody};
use anyhow::Result;
use futures::StreamExt;
use reqwest::Method;

use super::run::text_argument;
use crate::client::{Client, is_passing};
use crate::exit::{INTERRUPTED, Wrong};
use crate::terminal::{indent, note, say, say_answer, say_json, time};

const RECONNECT: Duration = Duration::from_millis(200);

#[derive(clap::Subcommand)]
pub enum Room {
    /// List the rooms.
    #[command(alias = "ls")]
    List,
    /// Add a room, or change one that is not in abide.toml.
    Add {
        name: String,
        /// Who gets a message that names nobody. Default: the first of the agents, or else `default`.
        #[arg(long)]
        lead: Option<String>,
        /// Its agents, such as coder,tester.
        #[arg(long, value_delimiter = ',')]
        agents: Vec<String>,
        /// The project's folder.
        #[arg(long, short = 'C', default_value = ".")]
        dir: PathBuf,
    },
    /// Send a message, show the work, and print the answer.
    Say {
        name: String,
        /// The message, or - to read it from stdin. @NAME sends it to that teammate.
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// Reply in the thread of this message. While its run is live, that directs the run's jobs.
        #[arg(long, short, value_name = "MESSAGE")]
        thread: Option<String>,
        /// Print the message's id, and return at once.
        #[arg(long, short)]
        detach: bool,
    },
    /// Print a room's latest messages.
    Show {
        name: String,
        #[arg(long, short = 'n', default_value = "30")]
        limit: usize,
    },
    /// Print a room's latest messages, and follow it.
    Watch { name: String },
    /// List the triggers, each with its last and next fire.
    Triggers,
    /// Delete a room's messages, and stop its jobs.
    Clear { name: String },
    /// Clear and remove a room that is not in abide.toml.
    #[command(alias = "rm")]
    Remove { name: String },
}

/// A name is typed by a person, so it must not become a route.
fn path(room: &str, rest: &str) -> Result<String> {
    check_name("room", room.trim()).map_err(Wrong)?;
    Ok(format!("/rooms/{}{rest}", room.trim()))
}

impl Room {
    pub async fn run(self, client: &Client, json: bool) -> Result<ExitCode> {
        match self {
            Self::List => list(client, json).await?,
            Self::Add { name, lead, agents, dir } => {
                let agents = agents.iter().map(|agent| agent.trim().to_owned()).collect();
                let body = RoomBody { name, lead, agents, dir: std::path::absolute(dir)? };
                let room: abide_core::Room = client.post("/rooms", &body).await?;
                if json {
                    say_json(&room)?
                } else {
                    note(format!("Ask there with `abide room say {} TEXT`.", room.name))
                }
            }
            Self::Say { name, text, thread, detach } => {
                let body = RoomMessageBody { text: text_argument(text)?, thread: thread.map(|id| id.trim().into()) };
                let message: Message = client.post(&path(&name, "/messages")?, &body).await?;
                if !detach {
                    return attend(client, &message, json).await;
                }
                if json { say_json(&message)? } else { say(&message.id) }
            }
            Self::Show { name, limit } => {
                let list: MessageList = client.get(&path(&name, &format!("/messages?limit={limit}"))?).await?;
                if json { say_json(&list)? } else { list.messages.iter().for_each(|message| say(in_words(message))) }
            }
            Self::Watch { name } => watch(client, &name, json).await?,
            Self::Triggers => super::triggers::list(client, json).await?,
            Self::Clear { name } => {
                client.once(Method::DELETE, &path(&name, "/messages")?).await?;
                note(format!("The room {name} is cleared, and its jobs are stopped."));
            }
            Self::Remove { name } => {
                client.once(Method::DELETE, &path(&name, "")?).await?;
                note(format!("The room {name} is removed, and its jobs are stopped."));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn list(client: &Client, json: bool) -> Result<()> {
    let list: RoomList = client.get("/rooms").await?;
    if json {
        return say_json(&list);
    }
    if list.rooms.is_empty() {
        note("No rooms. Add one with `abide room add NAME`.");
    }
    for room in list.rooms {
        let teammates: String = room.agents.iter().skip(1).map(|agent| format!(", {agent}")).collect();
        say(format!("{:16}  {}  {} (lead){teammates}", room.name, room.dir.display(), room.lead));
    }
    Ok(())
}

async fn watch(client: &Client, room: &str, json: bool) -> Result<()> {
    let list: MessageList = client.get(&path(room, "/messages?limit=30")?).await?;
    let (after, mut narrator) = (list.messages.last().map_or(0, |last| last.seq), Narrator::default());
    let mut show = |event: RoomEvent| {
        if json {
            say(serde_json::json!(event));
        } else if let Some(line) = narrator.tell(&event) {
            say(line);
        }
        crate::terminal::reader_is_gone().then_some(())
    };
    list.messages.into_iter().for_each(|message| _ = show(RoomEvent::Message(message)));
    follow(client, room, after, show).await
}

/// Shows the work on a message until its answer comes.
async fn attend(client: &Client, asked: &Message, json: bool) -> Result<ExitCode> {
    let (thread, mut narrator) = (asked.thread_or_own(), Narrator::default());
    note(format!(
        "Message {}. Reply in its thread with `abide room say {} --thread {thread} TEXT`.",
        asked.id, asked.room
    ));
    let following = follow(client, &asked.room, asked.seq, |event| {
        if thread_of(&event).is_some_and(|of| of != thread) {
            return None;
        }
        if let RoomEvent::Message(message) = &event
            && message.concludes.as_ref() == Some(&asked.id)
        {
            return Some(Some(message.clone()));
        }
        narrator.tell(&event).into_iter().for_each(note);
        (event == RoomEvent::Cleared).then_some(None)
    });
    let last = tokio::select! {
        last = following => last?,
        _ = tokio::signal::ctrl_c() => {
            note(format!("\nDetached; the work goes on. Come back with `abide room watch {}`.", asked.room));
            return Ok(ExitCode::from(INTERRUPTED));
        }
    };
    let Some(last) = last else { return Ok(ExitCode::FAILURE) };
    match last.kind {
        _ if json => say_json(&last)?,
        MessageKind::Answer => {
            note(format!("{}{}", heading(&last), sources(&last)));
            say_answer(&last.text)
        }
        MessageKind::Note | MessageKind::Person => note(&last.text),
    }
    let went_well = last.ending == Some(Ending::Done) || asked.reply.is_none();
    Ok(if went_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Gives `take` each event until it returns something. It rides through a restart of the server.
async fn follow<T>(
    client: &Client,
    room: &str,
    mut after: u64,
    mut take: impl FnMut(RoomEvent) -> Option<T>,
) -> Result<T> {
    loop {
        // It waits for a server that is restarting, and says so if the room is gone.
        client.get::<abide_core::Room>(&path(room, "")?).await?;
        let server = client.find_or_start().await?;
        match client.stream::<RoomEvent>(&server, &path(room, &format!("/events?after={after}"))?).await {
            Ok(mut events) => {
                while let Some(Ok(event)) = events.next().await {
                    if let RoomEvent::Message(message) = &event {
                        after = message.seq;
                    }
                    if let Some(result) = take(event) {
                        return Ok(result);
                    }
                }
            }
            Err(error) if is_passing(&error) => {}
            Err(error) => return Err(error),
        }
        tokio::time::sleep(RECONNECT).await;
    }
}

fn thread_of(event: &RoomEvent) -> Option<&MessageId> {
    match event {
        RoomEvent::Message(message) => Some(message.thread_or_own()),
        RoomEvent::Step { thread, .. } | RoomEvent::Job { thread, .. } | RoomEvent::Run { thread, .. } => Some(thread),
        RoomEvent::Cleared => None,
    }
}

/// Names an agent once, above the steps that it takes in a row.
#[derive(Default)]
struct Narrator {
    speaker: Option<JobId>,
    /// The last line about each action, and about each job itself. A new connection tells them all again.
    told: HashMap<(JobId, Option<String>), String>,
}

impl Narrator {
    fn tell(&mut self, event: &RoomEvent) -> Option<String> {
        let (job, agent, line) = match event {
            RoomEvent::Step { job, agent, action, .. } => {
                let mark = match action.state {
                    ActionState::InProgress => '…',
                    ActionState::Done => '✓',
                    ActionState::Failed => '✗',
                };
                (job, agent, format!("{mark} {}", action.text))
            }
            RoomEvent::Job { job, agent, status, reason: Some(reason), .. } => {
                (job, agent, format!("{status}: {reason}"))
            }
            RoomEvent::Job { .. } => return None,
            RoomEvent::Run { ended, jobs, .. } => {
                return self.aside(format!("{ended} of {} ended", text::count(jobs.len(), "job")));
            }
            RoomEvent::Message(message) => return self.aside(in_words(message)),
            RoomEvent::Cleared => return self.aside("The room was cleared.".into()),
        };
        let action = if let RoomEvent::Step { action, .. } = event { Some(action.id.clone()) } else { None };
        if self.told.insert((job.clone(), action), line.clone()).is_some_and(|told| told == line) {
            return None;
        }
        let is_new = self.speaker.replace(job.clone()).as_ref() != Some(job);
        Some(format!("{}    {line}", if is_new { format!("  {agent} (job {job})\n") } else { String::new() }))
    }

    fn aside(&mut self, text: String) -> Option<String> {
        self.speaker = None;
        Some(text)
    }
}

fn heading(message: &Message) -> String {
    let ending =
        message.ending.filter(|ending| *ending != Ending::Done).map(|ending| format!(" ({})", Status::from(ending)));
    let place = message.thread.as_ref().map_or_else(|| message.id.to_string(), |thread| format!("in {thread}"));
    format!("{}{}, {}, {place}", message.author, ending.unwrap_or_default(), time(message.at))
}

fn sources(message: &Message) -> String {
    if message.sources.is_empty() { String::new() } else { format!("\nSources: {}", message.sources.join("; ")) }
}

fn in_words(message: &Message) -> String {
    format!("{}\n{}", heading(message), indent(&format!("{}{}", message.text, sources(message))))
}
