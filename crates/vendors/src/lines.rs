//! Drives a program that speaks JSON lines on stdin and stdout.
//!
//! A line is committed in the place before it is sent, and the keeper drops one that it has seen. So each is sent once,
//! and a protocol is a plain state machine that never learns of a restart.

use std::io;
use std::marker::PhantomData;

use abide_core::{Happening, Instruction};
use abide_engine::ports::{Exchange, Output, Progress};
use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::driver::{Driver, Facts, Launch, Process, Setting};

/// Its state is journaled at each step: keep it small, and give every field a default.
pub trait Protocol: Default + Serialize + DeserializeOwned + Send + 'static {
    const FACTS: &'static Facts;

    fn launch(exchange: &Exchange, setting: &Setting) -> Result<Launch, String>;

    /// The process has just been launched. `earlier` is the last state of the job's process before it.
    fn open(&mut self, exchange: &Exchange, earlier: Option<Self>, out: &mut Out);

    fn tell(&mut self, exchange: &Exchange, instruction: Instruction, out: &mut Out);

    /// A message that is not known is skipped, and a request that is not known gets an error, so that nothing waits.
    fn hear(&mut self, exchange: &Exchange, message: Value, out: &mut Out);
}

#[derive(Debug, Default)]
pub struct Out {
    pub messages: Vec<Value>,
    pub happenings: Vec<Happening<Output>>,
}

impl Out {
    pub fn send(&mut self, message: Value) {
        self.messages.push(message);
    }

    pub fn report(&mut self, happening: Happening<Output>) {
        self.happenings.push(happening);
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Place<P: Default> {
    /// Of the first line of stdout that has not been heard.
    offset: u64,
    /// How many lines were sent before those in `outgoing`.
    sent: u64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    outgoing: Vec<Value>,
    state: P,
}

pub struct Lines<P>(pub PhantomData<fn() -> P>);

#[async_trait]
impl<P: Protocol> Driver for Lines<P> {
    fn facts(&self) -> &'static Facts {
        P::FACTS
    }

    fn launch(&self, exchange: &Exchange, setting: &Setting) -> Result<Launch, String> {
        P::launch(exchange, setting)
    }

    async fn exchange(&self, exchange: &Exchange, process: &dyn Process) -> io::Result<Option<Progress>> {
        let read = |place: &Value| Option::<Place<P>>::deserialize(place);
        let (mut place, mut out) = (read(&exchange.place)?.unwrap_or_default(), Out::default());
        for message in std::mem::take(&mut place.outgoing) {
            place.sent += 1;
            process.send(place.sent, &message.to_string()).await?;
        }
        if exchange.place.is_null() {
            place.state.open(exchange, read(&exchange.earlier_place)?.map(|earlier| earlier.state), &mut out);
        }
        for instruction in &exchange.instructions {
            place.state.tell(exchange, instruction.clone(), &mut out);
        }
        while exchange.instructions.is_empty() && out.messages.is_empty() && out.happenings.is_empty() {
            let Some((lines, offset)) = process.read(place.offset).await? else { return Ok(None) };
            place.offset = offset;
            for message in lines.iter().filter_map(|line| serde_json::from_str(line).ok()) {
                place.state.hear(exchange, message, &mut out);
            }
        }
        place.outgoing = out.messages;
        Ok(Some(Progress { place: serde_json::to_value(place)?, happenings: out.happenings }))
    }
}
