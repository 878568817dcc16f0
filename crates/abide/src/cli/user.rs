//! `abide user`.

use std::collections::BTreeMap;

use abide_core::check_name;
use abide_engine::Right;
use abide_server::{NewUserBody, TokenBody, UserBody, UserList, UserWithToken};
use anyhow::{Context, Result};
use reqwest::Method;

use crate::client::Client;
use crate::exit::Wrong;
use crate::terminal::{note, say, say_json, time};

#[derive(clap::Subcommand)]
pub enum User {
    /// Add a person, and print their token.
    Add {
        name: String,
        #[command(flatten)]
        access: Access,
    },
    /// List the people.
    #[command(alias = "ls")]
    List,
    /// Show a person's rights, hours and tokens.
    Show { name: String },
    /// Change a person's rights or hours. What is left out stays.
    Set {
        name: String,
        #[command(flatten)]
        access: Access,
        /// Rooms that they may no longer see.
        #[arg(long, value_delimiter = ',', value_name = "ROOMS")]
        withdraw: Vec<String>,
    },
    /// Make another token for a person, and print it.
    Token {
        name: String,
        /// What it is for, such as laptop.
        #[arg(long)]
        label: Option<String>,
    },
    /// Revoke one of a person's tokens.
    Revoke {
        name: String,
        /// The token's id, from `abide user show`.
        id: String,
    },
    /// Remove a person, with all their tokens.
    #[command(alias = "rm")]
    Remove { name: String },
}

#[derive(clap::Args)]
pub struct Access {
    /// Rooms that they may only read, such as team,ops.
    #[arg(long, value_delimiter = ',', value_name = "ROOMS")]
    watch: Vec<String>,
    /// Rooms where they may also send messages, approve and stop.
    #[arg(long, value_delimiter = ',', value_name = "ROOMS")]
    act: Vec<String>,
    /// When they may act, such as "Mon-Fri 9-17", or always.
    #[arg(long)]
    hours: Option<String>,
    /// The zone of the hours, such as Europe/Berlin.
    #[arg(long, aliases = ["timezone", "tz"], value_name = "ZONE")]
    time_zone: Option<String>,
}

impl Access {
    fn body(self, withdraw: Vec<String>) -> Result<UserBody> {
        let mut rooms = BTreeMap::new();
        for (names, right) in [(self.watch, Some(Right::Watch)), (self.act, Some(Right::Act)), (withdraw, None)] {
            for room in names.iter().map(|room| room.trim()).filter(|room| !room.is_empty()) {
                if rooms.insert(room.to_owned(), right).is_some_and(|other| other != right) {
                    return Err(Wrong(format!("name the room {room} only once; --act includes watching")).into());
                }
            }
        }
        Ok(UserBody { rooms, hours: self.hours, time_zone: self.time_zone })
    }
}

/// A name is typed by a person, so it must not become a route.
fn path(name: &str, rest: &str) -> Result<String> {
    check_name("user", name.trim()).map_err(Wrong)?;
    Ok(format!("/users/{}{rest}", name.trim()))
}

impl User {
    pub async fn run(self, client: &Client, json: bool) -> Result<()> {
        match self {
            Self::Add { name, access } => {
                let UserBody { rooms, hours, time_zone } = access.body(Vec::new())?;
                let body = NewUserBody { name: name.trim().into(), rooms, hours, time_zone };
                show_token(&client.post("/users", &body).await?, json)
            }
            Self::List => {
                let list: UserList = client.get("/users").await?;
                if json {
                    return say_json(&list);
                }
                if list.users.is_empty() {
                    note("There is only the owner. Add a person with `abide user add NAME --act ROOM`.");
                }
                list.users.iter().for_each(|user| say(in_words(user)));
                Ok(())
            }
            Self::Show { name } => show(&client.get(&path(&name, "")?).await?, json),
            Self::Set { name, access, withdraw } => {
                show(&client.post(&path(&name, "")?, &access.body(withdraw)?).await?, json)
            }
            Self::Token { name, label } => {
                let body = TokenBody { label: label.unwrap_or_default() };
                show_token(&client.post(&path(&name, "/tokens")?, &body).await?, json)
            }
            Self::Revoke { name, id } => {
                let id = id.trim();
                if id.is_empty() || !id.chars().all(|c| c.is_ascii_alphanumeric()) {
                    return Err(Wrong(format!("give the token's id; `abide user show {name}` lists them")).into());
                }
                client.once(Method::DELETE, &path(&name, &format!("/tokens/{id}"))?).await?;
                note(format!("The token {id} is revoked."));
                Ok(())
            }
            Self::Remove { name } => {
                client.once(Method::DELETE, &path(&name, "")?).await?;
                note(format!("{name} is removed, and their tokens are revoked."));
                Ok(())
            }
        }
    }
}

fn in_words(user: &abide_server::User) -> String {
    let rights = [(Right::Act, "acts in"), (Right::Watch, "watches")].into_iter().filter_map(|(right, verb)| {
        let rooms = Vec::from_iter(user.rooms.iter().filter(|(_, has)| **has == right).map(|(room, _)| room.as_str()));
        (!rooms.is_empty()).then(|| format!("{verb} {}", rooms.join(", ")))
    });
    let none = user.rooms.is_empty().then(|| "no rooms".into());
    let hours = user.hours.as_ref().map(|hours| format!("hours {hours}"));
    format!("{}: {}", user.name, Vec::from_iter(rights.chain(none).chain(hours)).join("; "))
}

fn show(user: &abide_server::User, json: bool) -> Result<()> {
    if json {
        return say_json(user);
    }
    say(in_words(user));
    for token in &user.tokens {
        say(format!("Token {}  made {}  {}", token.id, time(token.created_at), token.label).trim_end());
    }
    Ok(())
}

fn show_token(made: &UserWithToken, json: bool) -> Result<()> {
    let name = &made.user.name;
    let token = made.token.as_ref().with_context(|| {
        format!("the token was lost on its way: revoke the last in `abide user show {name}`, and run `abide user token {name}`")
    })?;
    if json {
        return say_json(made);
    }
    note(format!("{}\nThis token is shown only once. {name} uses it with `abide login URL`.", in_words(&made.user)));
    say(token);
    Ok(())
}
