//! Who is calling, and what they may do. Loopback proves nothing: other users, web pages and the agents' own commands
//! can reach it.

use std::sync::Arc;

use abide_core::{By, Hash, JobHead, JobId, OWNER, Room, text};
use abide_engine::ports::Receipt;
use abide_engine::{Engine, Error, Person, Right};
use axum::http::StatusCode;
use jiff::Timestamp;

use crate::access::fits;
use crate::{App, Problem};

/// The access check puts one in each request's extensions.
#[derive(Clone)]
pub enum Caller {
    Owner,
    Person(Arc<Person>),
}

impl Caller {
    /// Whose token has this hash.
    pub async fn with_token(app: &App, hash: &Hash) -> Result<Option<Self>, Error> {
        Self::among(&app.engine, &Hash::of(&*app.token), hash).await
    }

    /// `owner` is the hash of the owner's token.
    pub(crate) async fn among(engine: &Engine, owner: &Hash, hash: &Hash) -> Result<Option<Self>, Error> {
        if fits(owner, hash) {
            return Ok(Some(Self::Owner));
        }
        let mut people = engine.people().await?.into_iter();
        let person = people.find(|person| person.tokens.iter().any(|token| fits(&token.hash, hash)));
        Ok(person.map(|person| Self::Person(person.into())))
    }

    pub(crate) async fn named(engine: &Engine, name: &str) -> Result<Option<Self>, Error> {
        if name == OWNER {
            return Ok(Some(Self::Owner));
        }
        let person = engine.people().await?.into_iter().find(|person| person.name == name);
        Ok(person.map(|person| Self::Person(person.into())))
    }

    /// None for the owner.
    pub fn person(&self) -> Option<&Person> {
        match self {
            Self::Owner => None,
            Self::Person(person) => Some(person),
        }
    }

    pub fn is_owner(&self) -> bool {
        self.person().is_none()
    }

    pub fn name(&self) -> &str {
        self.person().map_or(OWNER, |person| &person.name)
    }

    pub fn by(&self) -> By {
        By::Person { name: self.name().into() }
    }

    /// The rooms that they may watch. None for the owner, who also sees what is outside rooms.
    pub fn rooms(&self) -> Option<Vec<String>> {
        self.person().map(|person| person.rooms.keys().cloned().collect())
    }

    pub fn may_watch(&self, room: &str) -> bool {
        self.person().is_none_or(|person| person.rooms.contains_key(room))
    }

    pub fn may_watch_job(&self, job: &JobHead) -> bool {
        job.room.as_ref().map_or(self.is_owner(), |room| self.may_watch(room))
    }

    /// Says why not.
    pub fn may_act(&self, room: &str, now: Timestamp) -> Result<(), Problem> {
        let checked = self.person().map_or(Ok(()), |person| person.check_may_act(room, now));
        checked.map_err(|why| Problem::new(StatusCode::FORBIDDEN, why))
    }

    pub fn may_act_on_job(&self, job: &JobHead, now: Timestamp) -> Result<(), Problem> {
        job.room.as_ref().map_or_else(|| self.must_be_owner(), |room| self.may_act(room, now))
    }

    pub fn must_be_owner(&self) -> Result<(), Problem> {
        let refusal = || format!("only the server's owner may do this, and you are {}", self.name());
        self.is_owner().then_some(()).ok_or_else(|| Problem::new(StatusCode::FORBIDDEN, refusal()))
    }

    /// The job with this name. One that they may not watch is unknown.
    pub async fn job(&self, engine: &Engine, name: &str, right: Right) -> Result<JobId, Problem> {
        let job = engine.resolve_in(name, self.rooms().as_deref()).await?;
        if right == Right::Act && !self.is_owner() {
            let head = engine.job(&job).await?.head;
            self.may_act_on_job(&head, engine.now())?;
            // A room of that name may be another project's by now.
            if engine.was_cleared(&head).await? {
                let detail = format!("the room of job {job} was cleared or removed, so only the owner may act on it");
                return Err(Problem::new(StatusCode::FORBIDDEN, detail));
            }
        }
        Ok(job)
    }

    /// The room with this name. One that they may not watch is unknown.
    pub async fn room(&self, engine: &Engine, name: &str, right: Right) -> Result<Room, Problem> {
        if !self.may_watch(name) {
            let detail = format!("there is no room `{}`; `abide room list` lists them", text::one_line(name, 80));
            return Err(Problem::new(StatusCode::NOT_FOUND, detail));
        }
        let room = engine.room(name).await?;
        if right == Right::Act {
            self.may_act(name, engine.now())?;
        }
        Ok(room)
    }

    /// Keeps their idempotency keys apart from everyone else's, and from abide's own.
    pub async fn own(&self, engine: &Engine, receipt: Receipt) -> Result<Receipt, Error> {
        // Earlier releases stored all of the owner's keys as they came.
        if self.is_owner() && (!receipt.key.starts_with("abide/") || engine.has_receipt(&receipt).await?) {
            return Ok(receipt);
        }
        // A key is ASCII, so none can pass for one with this apostrophe.
        Ok(Receipt { key: format!("{}’s {}", self.name(), receipt.key), ..receipt })
    }
}
