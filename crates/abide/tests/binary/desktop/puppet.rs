//! A job whose model does what the test tells it to, one reply at a time.

use std::cell::Cell;
use std::sync::Arc;

use base64::Engine;
use parking_lot::Mutex;

use super::displays::Picture;
use crate::rig::*;

pub fn desktop(arguments: Value) -> Say {
    call("desktop", arguments)
}

pub fn screenshot() -> Say {
    desktop(json!({"action": "screenshot"}))
}

/// A test repeats its clicks, also after a restart.
pub fn click(x: i32, y: i32) -> Say {
    desktop(json!({"action": "click", "x": x, "y": y, "fresh": true}))
}

pub fn types(text: &str) -> Say {
    desktop(json!({"action": "type", "text": text}))
}

/// It holds the button down for as long as a step may, within the editor's window.
pub fn slow_drag() -> Say {
    desktop(json!({"action": "drag", "x": 60, "y": 100, "to_x": 140, "to_y": 160, "seconds": 30}))
}

/// The gate opens once there is a reply.
type Round = (Gate, Option<Say>);

/// One for each round of the conversation, so that a request which is made again gets the same reply.
#[derive(Clone, Default)]
struct Rounds(Arc<Mutex<Vec<Round>>>);

impl Rounds {
    fn get(&self, round: usize) -> Round {
        let mut rounds = self.0.lock();
        let length = rounds.len().max(round + 1);
        rounds.resize_with(length, Default::default);
        rounds[round].clone()
    }
}

pub struct Puppet {
    pub job: String,
    model: Model,
    rounds: Rounds,
    ordered: Cell<usize>,
}

impl Puppet {
    /// No other job of the rig may still ask the model.
    pub fn start(rig: &Rig) -> Self {
        let rounds = Rounds::default();
        let shared = rounds.clone();
        rig.model.script([depending(move |asked| {
            let (rounds, round) = (shared.clone(), asked.step());
            shared.get(round).0.before(depending(move |_| rounds.get(round).1.unwrap()))
        })]);
        let puppet = Self { job: rig.submit(), model: rig.model.clone(), rounds, ordered: Cell::new(0) };
        puppet.result();
        puppet
    }

    pub fn begins(&self, say: Say) {
        let round = self.ordered.replace(self.ordered.get() + 1);
        let (gate, _) = self.rounds.get(round);
        self.rounds.0.lock()[round].1 = Some(say);
        gate.open();
    }

    /// Waits for the next request, and gives what it says after the model's last reply.
    pub fn result(&self) -> String {
        self.rounds.get(self.ordered.get()).0.awaits(1);
        let text = |content: &Value| content.as_str().map(str::to_owned);
        Vec::from_iter(self.news().iter().filter_map(text)).join("\n")
    }

    pub fn does(&self, say: Say) -> String {
        self.begins(say);
        self.result()
    }

    /// The images that the model has just been shown.
    pub fn images(&self) -> Vec<Vec<u8>> {
        let news = self.news();
        let urls =
            news.iter().filter_map(Value::as_array).flatten().filter_map(|part| part["image_url"]["url"].as_str());
        let encoded = urls.map(|url| url.strip_prefix("data:image/png;base64,").unwrap());
        encoded.map(|image| base64::engine::general_purpose::STANDARD.decode(image).unwrap()).collect()
    }

    #[track_caller]
    pub fn looks(&self) -> Picture {
        has(self.does(screenshot()), "A screenshot of");
        Picture::of(&self.images()[0])
    }

    pub fn finishes(&self, rig: &Rig) {
        self.begins(text("Finished."));
        rig.reaches(&self.job, "done");
    }

    fn news(&self) -> Vec<Value> {
        let asked = self.model.asked().pop().unwrap();
        let news = asked.messages().rsplit(|message| message["role"] == "assistant").next().unwrap();
        news.iter().map(|message| message["content"].clone()).collect()
    }
}
