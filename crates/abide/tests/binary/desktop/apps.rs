//! A GTK app, worked and judged through its accessibility tree. The model is scripted.

use std::process::Stdio;

use super::displays::{Person, Process};
use super::rig_with;
use crate::rig::*;

const START: &str = "/usr/bin/python3 app.py > app.log 2>&1 &";
const AWAIT_APP: &str = "xdotool search --sync --onlyvisible --name '^Other$' > /dev/null
    until dbus-send --bus=$AT_SPI_BUS_ADDRESS --print-reply --dest=org.a11y.atspi.Registry /org/a11y/atspi/accessible/root \
        org.a11y.atspi.Accessible.GetChildren | grep -q struct; do sleep 0.05; done";
/// The pointer, the focus and the order of the windows.
const NOTE_DISPLAY: &str = "echo $(xdotool getmouselocation getwindowfocus search --onlyvisible --name .) >> display";

fn with_app(desktop: &str) -> Rig {
    let rig = rig_with(desktop);
    rig.write("app.py", include_str!("app.py"));
    rig
}

fn desktop(arguments: Value) -> Say {
    call("desktop", arguments)
}

/// The number in front of the first line that has the text.
fn number(asked: &Asked, text: &str) -> u32 {
    let number = |line: &str| line.split_whitespace().next()?.trim_end_matches(':').parse().ok();
    asked.told().lines().filter(|line| line.contains(text)).find_map(number).unwrap_or_default()
}

fn in_window(title: &'static str, element: &'static str, arguments: Value) -> Say {
    depending(move |asked| {
        let mut arguments = arguments.clone();
        arguments["window"] = number(asked, &format!(": \"{title}\" (")).into();
        arguments["element"] = number(asked, element).into();
        desktop(arguments)
    })
}

fn read() -> Say {
    in_window("Files", "", json!({"action": "read"}))
}

fn press(element: &'static str) -> Say {
    in_window("Files", element, json!({"action": "press"}))
}

fn set_text(element: &'static str, text: &str) -> Say {
    in_window("Files", element, json!({"action": "set_text", "text": text}))
}

fn click(x: u32, y: u32) -> Say {
    desktop(json!({"action": "click", "x": x, "y": y}))
}

fn typing(text: &str) -> Say {
    desktop(json!({"action": "type", "text": text}))
}

/// A step returns once its input is sent, and the app acts on it a little later.
fn after(effect: &str) -> Say {
    shell(&format!("until grep -qx '{effect}' effects; do sleep 0.05; done"))
}

/// "turn" renames a button before it approves.
fn answer(rig: &Rig, job: &str, questions: &[(&str, &str)]) {
    for &(reason, decision) in questions {
        let held = rig.reaches(job, "needs_approval");
        assert!(str(&held["reason"]).contains(reason), "{reason}: {}\n{}", held["reason"], rig.model.told());
        lacks(str(&held["reason"]), "swordfish");
        if decision == "turn" {
            let before = rig.effects().len();
            rig.write("turn", "");
            rig.awaits_effects(before + 1);
        }
        let decision = decision.replace("turn", "approve");
        rig.post(&format!("/approvals/{}", str(&held["approvals"][0]["id"])), json!({"decision": decision}));
    }
}

#[test]
#[ignore = "needs Xvfb, AT-SPI and GTK: run scripts/test-extras"]
fn an_app_is_worked_without_the_pointer_or_the_focus() {
    let mut rig = with_app("own");
    rig.set("agents.default.sandbox", "isolated");
    let job = rig.begin([
        shell(&format!("{START}\n{AWAIT_APP}")),
        desktop(json!({"action": "windows"})),
        click(340, 40),
        shell(NOTE_DISPLAY),
        read(),
        set_text("text \"Name\"", "Zoë✓"),
        press("\"Keep\""),
        press("\"Off\""),
        press("menu \"File\""),
        set_text("\"Keep\"", "no"),
        set_text("password text", "swordfish"),
        press("\"Delete\""),
        press("\"Move to Trash\""),
        press("text \"Name\""),
        press("\"Share\""),
        press("page tab \"Bills\""),
        read(),
        press("\"Pay\""),
        after("Pay"),
        shell(NOTE_DISPLAY),
        text("Finished."),
    ]);
    let questions = [
        ("types into a password field (\"Secret\" in Files)", "approve"),
        ("deletes (\"Delete\" in Files)", "decline"),
        ("deletes (\"Move to Trash\"", "approve"),
        ("deletes (\"Delete\" in Files), if Enter in the field presses that", "decline"),
        ("sends (\"Share\"", "turn"),
    ];
    answer(&rig, &job, &questions);
    // The bus and the numbers outlive the server.
    rig.reaches(&job, "needs_approval");
    rig.restart();
    assert!(rig.running("--nofork"));
    answer(&rig, &job, &[("pays (\"Pay\"", "approve")]);
    rig.reaches(&job, "done");
    assert_eq!(rig.effects(), ["Name=Zoë✓", "Keep", "Secret=swordfish", "Trash", "turned", "Pay"]);
    let (told, display) = (rig.model.told(), rig.read("display"));
    let (before, later) = display.trim().split_once('\n').unwrap();
    has(before, "x:340 y:40");
    assert_eq!(before, later);
    for part in
        ["\"Name\": \"Zoë✓\"", "is disabled", "name one of its items", "text cannot be set", "or it has changed"]
    {
        has(&told, part);
    }
    ["swordfish", "●", "Elsewhere"].iter().for_each(|part| lacks(&told, part));
    until("the bus ends", || !rig.running("--nofork"));
}

#[test]
#[ignore = "needs Xvfb, AT-SPI and GTK: run scripts/test-extras"]
fn clicks_and_keys_are_judged_by_the_element_that_they_reach() {
    let mut rig = with_app("own");
    let job = rig.begin([
        shell(&format!("{START}\n{AWAIT_APP}")),
        click(120, 140),
        click(40, 140),
        click(40, 60),
        typing("a"),
        after("Name=a"),
        typing("\tswordfish"),
        desktop(json!({"action": "key", "keys": "Enter"})),
        click(40, 100),
        typing("s"),
        after("Secret=s"),
        click(200, 180),
        click(15, 20),
        shell("until [ $(xdotool search --onlyvisible --class files | wc -l) = 3 ]; do sleep 0.05; done"),
        click(40, 55),
        after("Trash"),
        desktop(json!({"action": "windows"})),
        read(),
        press("\"Ask\""),
        shell("xdotool search --sync --onlyvisible --name Question"),
        // GTK 3 answers nobody while it runs a dialog for a press.
        click(150, 145),
        text("Finished."),
    ]);
    let questions = [
        ("deletes (\"Delete\" in Files)", "decline"),
        ("types into a password field (\"Secret\" in Files), if that has the focus", "decline"),
        ("sends (\"Send\" in Files)", "decline"),
        ("types into a password field (\"Secret\" in Files)", "approve"),
        ("sends (\"Share\"", "turn"),
        ("deletes (\"Move to Trash\"", "approve"),
        ("cannot say what the step would touch", "decline"),
    ];
    answer(&rig, &job, &questions);
    rig.reaches(&job, "done");
    assert_eq!(rig.effects(), ["Keep", "Name=a", "Secret=s", "turned", "Trash"]);
    has(rig.model.told(), "may have changed since it was approved");
}

#[test]
#[ignore = "needs Xvfb, AT-SPI and GTK: run scripts/test-extras"]
fn a_text_that_goes_on_into_a_password_field_is_held_or_cut_there() {
    let mut rig = rig_with("own");
    rig.write("app.py", include_str!("login.py"));
    let job = rig.begin([
        shell(&format!("{START}\n{AWAIT_APP}")),
        click(150, 15),
        typing("alice"),
        // An app that is behind with its keys would answer before it has taken the Enter.
        shell("until grep -qsx alice typed; do sleep 0.05; done"),
        typing("\nswordfish\n"),
        after("alice"),
        // In the same place, it could come soon enough to be a double click.
        click(120, 15),
        typing("2\nswordfish"),
        typing("3\nhunter2\n"),
        after("Secret=hunter2"),
        text("Finished."),
    ]);
    let reason = "types into a password field (in App.py), if that has the focus";
    answer(&rig, &job, &[(reason, "decline"), (reason, "approve")]);
    rig.reaches(&job, "done");
    has(rig.model.told(), "a password field, which takes a step of its own, after character 1 of 11");
    assert_eq!(rig.effects(), ["alice", "alice3", "Secret=hunter2"]);
}

#[test]
#[ignore = "needs Xephyr, AT-SPI and GTK: run scripts/test-extras"]
fn on_the_persons_display_the_permissions_apply_and_a_harm_always_waits() {
    let (person, mut rig) = (Person::with_window_manager(), with_app("person"));
    let user = rig.scratch.path().join("user");
    let session = format!("unix:path={}/bus", user.display());
    rig.export("DISPLAY", &person.display);
    rig.export("DBUS_SESSION_BUS_ADDRESS", &session);
    rig.export("XDG_RUNTIME_DIR", user.to_str().unwrap());
    let mut daemon = rig.program("dbus-daemon", &["--session", "--nofork", "--address", &session]);
    let _daemon = Process(daemon.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    until("the session has a bus", || user.join("bus").exists());
    let runs = |rig: &Rig, script: &str| assert!(rig.program("bash", &["-c", script]).status().unwrap().success());
    let address = "dbus-send --print-reply=literal --dest=org.a11y.Bus /org/a11y/bus org.a11y.Bus.GetAddress | xargs";
    runs(&rig, &format!("{START}\nAT_SPI_BUS_ADDRESS=$({address})\n{AWAIT_APP}"));
    runs(&rig, &format!("xdotool search --name '^Other$' windowactivate --sync; {NOTE_DISPLAY}"));
    rig.set("agents.default.ask", "never");
    rig.set("desktop.hold", "50ms");
    rig.set("desktop.permission", "always");
    let rule = json!({"window": "Files", "action": "type", "permission": "never"});
    rig.set("desktop.rules", [rule, json!({"window": "Other", "action": "look", "permission": "never"})]);
    let other = rig.program("xdotool", &["search", "--name", "^Other$"]).output().unwrap().stdout;
    let other: u32 = String::from_utf8(other).unwrap().trim().parse().unwrap();
    let job = rig.begin([
        calls([desktop(json!({"action": "screenshot"})), desktop(json!({"action": "windows"}))]),
        read(),
        desktop(json!({"action": "read", "window": other})),
        set_text("text \"Name\"", "no"),
        press("\"Keep\""),
        click(120, 160),
        press("\"Delete\""),
        text("Finished."),
    ]);
    answer(&rig, &job, &[("deletes (\"Delete\"", "decline"), ("deletes (\"Delete\"", "approve")]);
    rig.reaches(&job, "done");
    rig.awaits_effects(2);
    assert_eq!(rig.effects(), ["Keep", "Delete"]);
    ["let you look at this window", "let you type into this window"]
        .iter()
        .for_each(|part| has(rig.model.told(), part));
    lacks(rig.model.told(), "Elsewhere");
    runs(&rig, NOTE_DISPLAY);
    let display = rig.read("display");
    assert_eq!(display.lines().next(), display.lines().nth(1));
}
