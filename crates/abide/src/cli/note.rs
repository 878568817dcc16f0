//! `abide note`.

use abide_core::{NoteId, text};
use abide_server::NoteList;
use anyhow::Result;

use crate::client::Client;
use crate::exit::Wrong;
use crate::terminal::{indent, note, say, say_json};

#[derive(clap::Subcommand)]
pub enum Note {
    /// List the notes, accepted or proposed.
    #[command(alias = "ls")]
    List {
        /// Only this agent's.
        #[arg(long)]
        agent: Option<String>,
    },
    /// Remove a note. Jobs that have begun keep it.
    #[command(alias = "rm")]
    Remove { id: String },
}

impl Note {
    pub async fn run(self, client: &Client, json: bool) -> Result<()> {
        match self {
            Self::List { agent } => {
                let mut list: NoteList = client.get("/notes").await?;
                list.notes.retain(|note| agent.as_ref().is_none_or(|agent| *agent == note.agent));
                if json {
                    return say_json(&list);
                }
                if list.notes.is_empty() {
                    note("No notes. An agent with `reflect = true` may propose one when a job ends.");
                }
                list.notes.iter().for_each(|note| say(in_words(note)));
            }
            Self::Remove { id } => {
                let wrong = || Wrong(abide_engine::Error::no_note(text::one_line(&id, 80)).to_string());
                let id = NoteId::parse(&id).ok_or_else(wrong)?;
                client.once(reqwest::Method::DELETE, &format!("/notes/{id}")).await?;
                note(format!("Note {id} is removed."));
            }
        }
        Ok(())
    }
}

pub fn in_words(abide_core::Note { id, agent, text, job, task, accepted_at, .. }: &abide_core::Note) -> String {
    let text = indent(text);
    match accepted_at {
        Some(_) => format!("Note {id}, in the instructions of {agent}:\n{text}"),
        None => format!(
            "Note {id}, proposed by {agent} after job {job} ({task}):\n{text}\n\
             `abide approve {id}` adds it to that agent's instructions, and `abide decline {id}` rejects it."
        ),
    }
}
