//! A display that only its job uses.

use std::path::Path;

use super::displays::*;
use super::puppet::*;
use super::*;
use crate::programs::program;

/// It leaves what it gets in the file `keys`.
const XEV: &str = "LC_ALL=C.UTF-8 xev -geometry 150x150+220+50 -event keyboard -event structure > keys";

fn rig_of(size: &str, sandbox: &str) -> Rig {
    let mut rig = rig_with("own");
    rig.set("desktop.size", size);
    rig.set("agents.default.sandbox", sandbox);
    rig.set("agents.default.ask", "never");
    rig
}

fn display_of(rig: &Rig, agent: &Puppet) -> String {
    str(&rig.get(&format!("/jobs/{}/desktop", agent.job))["display"]["name"]).to_owned()
}

/// Opens a window with what the job's commands are given.
fn open_editor(rig: &Rig, agent: &Puppet) -> App {
    agent.does(shell("echo -n $DISPLAY > display; cat $XAUTHORITY > authority"));
    assert_eq!(rig.read("display"), display_of(rig, agent));
    let authority = std::fs::read(rig.project.join("authority")).unwrap();
    let scheme = authority.windows(8).position(|part| part == b"COOKIE-1").unwrap();
    App::open(connect(&rig.read("display"), authority[scheme + 10..].to_vec()), EDITOR)
}

fn open_xev(rig: &Rig, agent: &Puppet) {
    agent.does(background(XEV));
    until("xev is shown", || rig.read("keys").contains("MapNotify"));
}

fn awaits_text(rig: &Rig, text: &str) {
    until("xev has decoded the keys", || typed_in_xev(&rig.read("keys")).chars().count() >= text.chars().count());
    assert_eq!(typed_in_xev(&rig.read("keys")), text);
}

fn fetch(request: reqwest::RequestBuilder) -> (u16, String, Vec<u8>) {
    RUNTIME.block_on(async {
        let answer = request.send().await.unwrap();
        let tag = answer.headers().get("etag").map(|tag| tag.to_str().unwrap().to_owned());
        (answer.status().as_u16(), tag.unwrap_or_default(), answer.bytes().await.unwrap().into())
    })
}

#[test]
#[ignore = "needs X11: run scripts/test-extras"]
fn every_action_reaches_a_window_and_none_the_persons_display() {
    let (person, mut rig) = (Person::sits_down(), rig_of("400x300", "workspace"));
    let theirs = person.opens(EDITOR);
    rig.export("DISPLAY", &person.display);
    rig.start();
    let agent = Puppet::start(&rig);
    has(agent.result(), "Desktop: your own display, which is empty");
    has(agent.does(click(1, 1)), "your display is empty");
    let app = open_editor(&rig, &agent);

    let picture = agent.looks();
    assert_eq!((picture.size, picture.at(100, 100), picture.at(300, 100)), ((400, 300), EDITOR.colour, [0; 3]));
    has(agent.result(), "Desktop: your own display, 400x300. The focus is in \"Notes\" (Editor).");
    let saved = rig.events(&agent.job, "call_finished").pop().unwrap()["outcome"]["media"][0]["hash"].take();
    assert_eq!(fetch(rig.request("GET", &format!("/jobs/{}/blobs/{}", agent.job, str(&saved)))).2, agent.images()[0]);
    has(
        agent.does(desktop(json!({"action": "windows"}))),
        &format!("{}: \"Notes\" (Editor), 150x150 at 20,50", app.id),
    );

    let gets = |step: Value| {
        let before = app.got().len();
        has(agent.does(desktop(step)), "Done, in \"Notes\" (Editor).");
        app.got().split_off(before)
    };
    let clicks = |button, count| {
        [format!("press {button} at 30,60"), format!("release {button} at 30,60")].map(|event| vec![event; count])
    };
    assert_eq!(gets(json!({"action": "move", "x": 30, "y": 60})), ["move 30,60"]);
    for (step, button, count) in [
        (json!({"action": "click", "x": 30, "y": 60}), 1, 1),
        (json!({"action": "click", "x": 30, "y": 60, "button": "right", "count": 2}), 3, 2),
        (json!({"action": "scroll", "x": 30, "y": 60, "direction": "down"}), 5, 3),
        (json!({"action": "scroll", "x": 30, "y": 60, "direction": "left", "count": 1}), 6, 1),
    ] {
        let mut got = gets(step);
        got.retain(|event| event != "move 30,60");
        got.sort();
        assert_eq!(got, clicks(button, count).concat());
    }
    let drag = gets(json!({"action": "drag", "x": 40, "y": 70, "to_x": 140, "to_y": 170, "seconds": 0}));
    assert_eq!(drag[..4], ["move 40,70", "press 1 at 40,70", "move 65,95", "move 90,120"]);
    assert_eq!(drag.last().unwrap(), "release 1 at 140,170");
    let chord = gets(json!({"action": "key", "keys": "Ctrl+Shift+T"}));
    assert_eq!(chord, ["down ffe3", "down ffe1", "down t", "up t", "up ffe1", "up ffe3"]);
    has(agent.does(click(400, 10)), "outside the screenshot");
    assert!(!app.is_anything_pressed());

    let code =
        "print(await tools.desktop({action: 'click', x: 99, y: 98})); await tools.desktop({action: 'screenshot'})";
    has(agent.does(program(code)), "Done, in \"Notes\" (Editor).");
    assert_eq!(app.got().pop().unwrap(), "release 1 at 99,98");
    assert_eq!(Picture::of(&agent.images()[0]).at(100, 100), EDITOR.colour);

    let socket = format!("/tmp/.X11-unix/X{}", &display_of(&rig, &agent)[1..]);
    assert!(Path::new(&socket).exists());
    agent.finishes(&rig);
    until("the display ends with its job", || !Path::new(&socket).exists());
    assert_eq!(theirs.got(), [""; 0]);
}

#[test]
#[ignore = "needs X11 and bubblewrap: run scripts/test-extras"]
fn an_isolated_app_gets_any_text_on_a_large_display_that_outlives_the_server() {
    let mut rig = rig_of("3136x400", "isolated");
    rig.start();
    let agent = Puppet::start(&rig);
    open_xev(&rig, &agent);
    let (picture, display) = (agent.looks(), display_of(&rig, &agent));
    assert_eq!((picture.size, picture.at(170, 90), picture.at(300, 90)), ((1568, 200), [255; 3], [0; 3]));
    has(agent.does(click(170, 90)), "Done, in \"Event Tester\"");

    // Together they need more keys than the keyboard has free.
    let mut typed = String::new();
    for (index, text) in
        ["Hi, <W>orld_1!\t\"ä\" Äß é€\n", "Привет λΩ", "日本語 한글 🙂👍🏽", "שלום ñÑ e\u{301}ä"].iter().enumerate()
    {
        if index == 2 {
            rig.restart();
        }
        has(agent.does(types(text)), "Done");
        typed += &text.replace('\n', "\r");
        awaits_text(&rig, &typed);
    }
    assert_eq!(display_of(&rig, &agent), display);
    rig.ok(&["stop", "--now", &agent.job]);
    rig.reaches(&agent.job, "stopped");
    assert!(!rig.running(&display));
}

#[test]
#[ignore = "needs X11: run scripts/test-extras"]
fn a_person_watches_the_display_and_logs_in_on_it_through_the_api() {
    let mut rig = rig_of("400x300", "workspace");
    rig.start();
    let agent = Puppet::start(&rig);
    let [screen, input] = ["screen", "input"].map(|route| format!("/jobs/{}/desktop/{route}", agent.job));
    assert_eq!(fetch(rig.request("GET", &screen)).0, 409);
    let app = open_editor(&rig, &agent);
    let (_, tag, png) = fetch(rig.request("GET", &screen));
    assert_eq!(Picture::of(&png).at(100, 100), EDITOR.colour);
    assert_eq!(fetch(rig.request("GET", &screen).header("if-none-match", &tag)).0, 304);
    open_xev(&rig, &agent);
    let (_, _, png) = fetch(rig.request("GET", &screen).header("if-none-match", &tag));
    assert_eq!(Picture::of(&png).at(340, 180), [255; 3]);

    let on_xev = json!({"action": "click", "x": 340, "y": 180});
    assert_eq!(rig.try_post(&input, on_xev.clone()).0, 409);
    agent.begins(slow_drag());
    app.awaits("press", 1);
    assert_eq!(rig.act(&agent.job, "desktop/take-over", json!({}))["status"], "paused");
    app.awaits("release", 1);
    until("the drag's end is journaled", || crate::programs::results(&rig, &agent.job).concat().contains("Cut short"));
    rig.restart();
    rig.post(&input, on_xev);
    rig.post(&input, json!({"action": "type", "text": "pässw0rd-41007"}));
    awaits_text(&rig, "pässw0rd-41007");
    assert_eq!(rig.try_post(&input, json!({"action": "screenshot"})).0, 422);

    rig.act(&agent.job, "desktop/hand-back", json!({}));
    has(agent.result(), "Cut short: the job was stopped or taken over");
    assert_eq!(rig.try_post(&input, json!({"action": "key", "keys": "a"})).0, 409);
    has(agent.does(click(100, 100)), "a person has had the display");
    agent.looks();
    has(agent.does(click(100, 100)), "Done");
    assert_eq!(app.all("press"), ["press 1 at 60,100", "press 1 at 100,100"]);
    lacks(json!(rig.events(&agent.job, "")).to_string() + &rig.log(), "w0rd-41007");
    rig.ok(&["stop", "--now", &agent.job]);
    rig.reaches(&agent.job, "stopped");
}
