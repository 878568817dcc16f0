//! Chat channels, against local stand-ins for their services.

mod delivery;
mod forges;
pub mod messengers;
mod notified;
mod talk;
pub mod webhook;

use crate::rig::*;

/// A stand-in for a service, with one allowed person in one chat.
pub trait StandIn {
    /// Exports its secrets, and sets `channels.chat` apart from `dir`.
    fn set_up(&self, rig: &mut Rig);

    /// The person writes a new message.
    fn write(&self, rig: &Rig, text: &str);

    /// The person presses the button with this command, where the service has buttons.
    fn press(&self, rig: &Rig, command: &str) {
        self.write(rig, command);
    }

    /// Each message that abide has posted to that chat, with its buttons, in any form that keeps letters and digits.
    fn posted(&self) -> Vec<String>;

    /// The latest with this text in it.
    fn awaits(&self, part: &str) -> String {
        let found = || self.posted().into_iter().rfind(|message| message.contains(part));
        until(&format!("the chat is told {part:?}"), || found().is_some());
        found().unwrap()
    }

    fn count(&self, part: &str) -> usize {
        self.posted().iter().filter(|message| message.contains(part)).count()
    }
}

/// A running server with the channel `chat`, whose agent must ask before each call.
pub fn serving(service: &impl StandIn, script: impl IntoIterator<Item = Say>) -> Rig {
    let mut rig = Rig::new();
    service.set_up(&mut rig);
    rig.set("channels.chat.dir", rig.project.clone());
    rig.set("agents.default.ask", "always");
    rig.model.script(script);
    rig.start();
    rig
}

/// The newest job, once there are this many.
pub fn job_number(rig: &Rig, count: usize) -> String {
    until("a message starts a job", || rig.get("/jobs")["jobs"].as_array().unwrap().len() >= count);
    let jobs = rig.get("/jobs")["jobs"].take();
    assert_eq!(jobs.as_array().unwrap().len(), count, "{jobs:#}");
    str(&jobs[0]["id"]).to_owned()
}

/// A request, kill -9, an approval from the chat, and one answer.
pub fn answers_once_across_a_crash(service: &impl StandIn) {
    let mut rig = serving(service, [shell("echo ONCE >> effects"), text("THEANSWER")]);
    service.write(&rig, "Do THEREQUEST");
    let job = job_number(&rig, 1);
    let approval = held(&rig, &job);
    rig.restart();

    service.awaits("ONCE");
    assert_eq!(rig.effects(), [""; 0]);
    service.press(&rig, &format!("approve {approval}"));
    service.awaits("THEANSWER");
    // A chat's messages keep their order, so a second answer would come before this reply.
    service.write(&rig, "help");
    service.awaits("afresh");
    assert_eq!((service.count("THEANSWER"), rig.effects()), (1, vec!["ONCE".to_owned()]));
    assert_eq!(rig.model.told().matches("THEREQUEST").count(), 1);
    assert_eq!(job_number(&rig, 1), job);
}
