//! The `desktop` tool, on real X servers.

mod apps;
pub mod displays;
mod own;
mod permission;
mod person;
pub mod puppet;
mod recovery;

use displays::Person;
use puppet::Puppet;

use crate::rig::*;

const LOOK_AGAIN: &str = "the person may have used the display since your last screenshot";

/// Its jobs may be refused many steps, and take their time over a program.
fn rig_with(desktop: &str) -> Rig {
    let mut rig = crate::programs::patient();
    rig.set("agents.default.desktop", desktop);
    rig.set("limits.failures_in_a_row", 100);
    rig
}

/// A running server, whose agent works on the person's display.
fn rig_for(person: &Person, permission: &str) -> Rig {
    let mut rig = rig_with("person");
    rig.export("DISPLAY", &person.display);
    rig.set("desktop.permission", permission);
    rig.set("desktop.hold", "50ms");
    rig.start();
    rig
}

/// Gives one input of the person's, and waits until abide has noticed. The agent's last screenshot must still count.
fn nudge(rig: &Rig, agent: &Puppet, person: &Person, input: &str) {
    let is_used = || rig.get(&format!("/jobs/{}/desktop", agent.job))["display"]["used_since_screenshot"] == true;
    assert!(!is_used());
    person.does(input);
    until("abide notices the person", is_used);
}

#[test]
fn a_machine_with_no_x11_says_so_and_takes_no_job() {
    let mut rig = rig_with("person");
    rig.export("PATH", "/nowhere");
    rig.export("WAYLAND_DISPLAY", "wayland-0");
    rig.set("agents.own.desktop", true);
    rig.set("agents.plain.description", "It has no desktop.");
    rig.start();
    let job = rig.submit_with(json!({"agent": "plain", "kind": "chat"}));
    has(rig.wrong(&["run", "Work."]), "abide works with X11 only");
    has(rig.wrong(&["run", "--agent", "own", "Work."]), "Xvfb is not installed");
    has(rig.wrong(&["take-over", &job]), "has no desktop");
    let doctor = rig.cli(&["doctor"]);
    assert_eq!(doctor.code, 1);
    ["X11 only", "Xvfb is not installed"].iter().for_each(|part| has(&doctor.stdout, part));
}
