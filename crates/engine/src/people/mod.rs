//! The people besides the owner: their rights, hours and tokens.

mod hours;

use std::collections::BTreeMap;

use abide_core::{By, Hash, Job, OWNER, check_name, text};
pub use hours::Hours;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use utoipa::ToSchema;

use crate::nodes::Lock;
use crate::ports::{Document, Posting, Receipt, Shelf, StoreError};
use crate::shared::Shared;
use crate::{Engine, Error};

/// A request with a person's token reads them all.
const MAX_PEOPLE: usize = 1000;
const MAX_TOKENS: usize = 20;
const MAX_LABEL_BYTES: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Right {
    Watch,
    /// It includes watching.
    Act,
}

/// As it is stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Person {
    pub name: String,
    pub rooms: BTreeMap<String, Right>,
    pub hours: Option<Hours>,
    pub tokens: Vec<Token>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    pub id: String,
    pub label: String,
    pub created_at: Timestamp,
    pub hash: Hash,
}

/// What it leaves out stays as it is.
#[derive(Default)]
pub struct PersonChange {
    /// None withdraws the right.
    pub rooms: BTreeMap<String, Option<Right>>,
    /// As typed. `always` removes them.
    pub hours: Option<String>,
    pub time_zone: Option<String>,
    /// A new token's label and hash.
    pub token: Option<(String, Hash)>,
    /// The id of a token.
    pub revoke: Option<String>,
}

impl Person {
    /// Says why not.
    pub fn check_may_act(&self, room: &str, now: Timestamp) -> Result<(), String> {
        let name = &self.name;
        if self.rooms.get(room) != Some(&Right::Act) {
            return Err(format!(
                "{name} may not act in the room {room}; the owner can allow it with `abide user set {name} --act {room}`"
            ));
        }
        match &self.hours {
            Some(hours) if !hours.contain(now).map_err(|why| format!("{name}'s hours cannot be checked: {why}"))? => {
                Err(format!("it is outside {name}'s access hours ({hours})"))
            }
            _ => Ok(()),
        }
    }

    fn set_hours(&mut self, typed: Option<String>, time_zone: Option<String>) -> Result<(), String> {
        let Some(typed) =
            typed.or_else(|| self.hours.as_ref().filter(|_| time_zone.is_some()).map(|old| old.times.clone()))
        else {
            return time_zone.map_or(Ok(()), |_| Err("a time zone goes with hours; give those too".into()));
        };
        let time_zone = time_zone.or_else(|| self.hours.take().map(|old| old.time_zone));
        let always = ["always", "any", "24/7"].contains(&typed.trim().to_lowercase().as_str());
        self.hours = (!always).then(|| Hours::new(&typed, time_zone.as_deref())).transpose()?;
        Ok(())
    }
}

pub(crate) struct People {
    /// One change at a time, or a slower one could bring a revoked token back.
    changing: Lock,
    changed: watch::Sender<()>,
}

impl People {
    pub fn new() -> Self {
        Self { changing: Lock::new("people"), changed: watch::Sender::default() }
    }

    pub fn note_change(&self) {
        self.changed.send_replace(());
    }
}

impl Engine {
    pub async fn people(&self) -> Result<Vec<Person>, Error> {
        self.documents(Shelf::People).await
    }

    pub async fn person(&self, name: &str) -> Result<Person, Error> {
        let unknown = || format!("there is no user `{}`; `abide user list` lists them", text::one_line(name, 80));
        let person = self.people().await?.into_iter().find(|person| person.name.eq_ignore_ascii_case(name));
        person.ok_or_else(|| Error::NotFound(unknown()))
    }

    /// Marked before a change to anyone is answered.
    pub fn people_changes(&self) -> watch::Receiver<()> {
        self.0.people.changed.subscribe()
    }

    pub async fn add_person(
        &self,
        name: &str,
        change: PersonChange,
        receipt: Option<Receipt>,
    ) -> Result<Person, Error> {
        check_name("user", name).map_err(Error::invalid)?;
        if [OWNER, &By::Abide.to_string()].iter().any(|taken| taken.eq_ignore_ascii_case(name)) {
            return Err(Error::invalid(format!("the name `{name}` is taken; choose another")));
        }
        let (engine, new) = (self.clone(), Person { name: name.into(), ..Person::default() });
        let adding = async move {
            let people = engine.people().await?;
            if let Some(Person { name, .. }) = people.iter().find(|old| old.name.eq_ignore_ascii_case(&new.name)) {
                return Err(Error::conflict(format!("{name} is a user already; use `abide user set {name}`")));
            }
            if people.len() >= MAX_PEOPLE {
                return Err(Error::conflict(format!("there are {MAX_PEOPLE} users; remove one first")));
            }
            engine.changed_person(new, change).await
        };
        self.write_person(adding, receipt).await?;
        self.person(name).await
    }

    pub async fn change_person(
        &self,
        name: &str,
        change: PersonChange,
        receipt: Option<Receipt>,
    ) -> Result<Person, Error> {
        let (engine, named) = (self.clone(), name.to_owned());
        let changing = async move { engine.changed_person(engine.person(&named).await?, change).await };
        self.write_person(changing, receipt).await?;
        self.person(name).await
    }

    pub async fn remove_person(&self, name: &str) -> Result<(), Error> {
        let (engine, name) = (self.clone(), name.to_owned());
        self.write_person(async move { Ok(Document::remove(Shelf::People, &engine.person(&name).await?.name)) }, None)
            .await
    }

    async fn changed_person(&self, mut person: Person, change: PersonChange) -> Result<Document, Error> {
        for (room, right) in change.rooms {
            // A right can be withdrawn after its room has left the settings.
            if person.rooms.remove(&room).is_none() {
                self.room(&room).await?;
            }
            person.rooms.extend(right.map(|right| (room, right)));
        }
        person.set_hours(change.hours, change.time_zone).map_err(Error::invalid)?;
        let name = &person.name;
        if let Some(id) = change.revoke {
            let unknown = || format!("{name} has no token with that id; `abide user show {name}` lists them");
            let at = person.tokens.iter().position(|token| token.id == id).ok_or_else(|| Error::NotFound(unknown()))?;
            person.tokens.remove(at);
        }
        if let Some((label, hash)) = change.token {
            if label.len() > MAX_LABEL_BYTES {
                return Err(Error::invalid(format!("the label is over {MAX_LABEL_BYTES} bytes")));
            }
            if person.tokens.len() >= MAX_TOKENS {
                return Err(Error::conflict(format!("{name} has {MAX_TOKENS} tokens; revoke one first")));
            }
            person.tokens.push(Token {
                id: self.0.ports.host.new_id().to_string(),
                label,
                created_at: self.now(),
                hash,
            });
        }
        Ok(Document::put(Shelf::People, name, &person))
    }

    /// Commits a room's removal together with the end of all rights in it, so that a new room of that name has none.
    pub(crate) async fn post_withdrawing(&self, room: &str, mut posting: Posting) -> Result<(), Error> {
        let (engine, room) = (self.clone(), room.to_owned());
        let withdrawing = async move {
            for mut person in engine.people().await? {
                if person.rooms.remove(&room).is_some() {
                    posting.documents.push(Document::put(Shelf::People, &person.name, &person));
                }
            }
            Ok(posting)
        };
        self.write_people(withdrawing, None).await
    }

    async fn write_person(
        &self,
        document: impl Future<Output = Result<Document, Error>> + Send + 'static,
        receipt: Option<Receipt>,
    ) -> Result<(), Error> {
        self.write_people(async { Ok(Posting { documents: vec![document.await?], ..Posting::default() }) }, receipt)
            .await
    }

    /// In a task of its own, so that a caller who hangs up does not free the lock before the commit.
    async fn write_people(
        &self,
        posting: impl Future<Output = Result<Posting, Error>> + Send + 'static,
        receipt: Option<Receipt>,
    ) -> Result<(), Error> {
        let shared = self.0.clone();
        self.detached(async move {
            let _changing = shared.people.changing.take(&shared).await?;
            if shared.carried_out(receipt.as_ref()).await?.is_some() {
                return Ok(());
            }
            let posted = shared.post(Posting { receipt, ..posting.await? }).await;
            shared.people.note_change();
            Ok(posted?)
        })
        .await
    }
}

impl Shared {
    /// Why the person who asked for this job may not act now.
    pub async fn missing_access(&self, job: &Job) -> Result<Option<String>, StoreError> {
        let lineage = &job.spec.lineage;
        let (Some(name), Some(room)) = (lineage.requester.as_ref().filter(|name| *name != OWNER), lineage.room())
        else {
            return Ok(None);
        };
        let documents = self.ports.store.documents(Shelf::People).await?;
        let mut people = documents.into_iter().filter_map(|document| serde_json::from_value::<Person>(document).ok());
        Ok(match people.find(|person| person.name == *name) {
            Some(person) => {
                let checked = person.check_may_act(room, self.ports.host.now());
                checked.err().map(|why| format!("{name} asked for it, and {why}"))
            }
            None => Some(format!("{name} asked for it, and is no longer a user")),
        })
    }
}
