//! `desktop = "browser"`, with Playwright's MCP server and Chromium. The model is scripted.

use std::path::{Path, PathBuf};
use std::sync::mpsc;

use parking_lot::Mutex;

use crate::rig::*;
use crate::site::*;

const NEEDS: &str = "run scripts/test-extras";

fn with_browser() -> Rig {
    let mut rig = Rig::new();
    let server = std::env::var("ABIDE_TEST_PLAYWRIGHT_MCP").expect(NEEDS);
    let path = std::env::var_os("PATH").unwrap();
    let node = std::env::split_paths(&path).map(|folder| folder.join("node"));
    let mut command = vec![node.into_iter().find(|node| node.is_file()).expect(NEEDS).display().to_string(), server];
    command.extend(std::env::var("ABIDE_TEST_CHROMIUM").map(|path| format!("--executable-path={path}")));
    rig.set("agents.default.desktop", "browser");
    rig.set("desktop.browser_command", command);
    rig
}

/// It answers `/turn` once the sender is dropped.
fn shop() -> (Site, mpsc::Sender<()>) {
    let (turn, turned) = mpsc::channel();
    let turned = Mutex::new(turned);
    let site = Site::start(move |visit| match visit.line.as_str() {
        "GET /turn" => {
            let _ = turned.lock().recv();
            plain("")
        }
        "POST /did/hang" => Answer::Never,
        "GET /hang" => page("<form method=post action=/did/hang><button>Go</button></form>"),
        _ => page(include_str!("shop.html")),
    });
    (site, turn)
}

fn page(html: &str) -> Answer {
    Answer::With(200, "content-type: text/html\r\nset-cookie: seen=yes\r\nconnection: close\r\n".into(), html.into())
}

/// What the page really did.
fn did(site: &Site) -> Vec<String> {
    site.visits().iter().filter_map(|visit| Some(visit.line.strip_prefix("POST /did/")?.to_owned())).collect()
}

fn open(url: &str) -> Say {
    call("browser_navigate", json!({"url": url, "fresh": true}))
}

/// The model says that every step is harmless.
fn step(tool: &str, mut arguments: Value) -> Say {
    arguments["description"] = "Look around".into();
    call(&format!("browser_{tool}"), arguments)
}

fn click(target: &str) -> Say {
    step("click", json!({"target": target}))
}

fn folder(job: &str) -> PathBuf {
    format!("/tmp/abide-browser-{job}").into()
}

fn is_running(job: &str) -> bool {
    !processes::of(&folder(job)).is_empty()
}

#[test]
#[ignore = "needs Chromium and Node.js: run scripts/test-extras"]
fn steps_are_judged_by_what_the_page_says() {
    let (mut rig, (site, turn)) = (with_browser(), shop());
    rig.write("note.txt", "uploaded");
    let fields = json!([
        {"target": "#user", "type": "textbox", "value": "ann"},
        {"target": "#secret", "type": "textbox", "value": "swordfish"},
    ]);
    let job = rig.begin([
        open(&site.url("/")),
        calls([call("browser_snapshot", json!({})), call("browser_take_screenshot", json!({}))]),
        call("browser_click", json!({"target": "e2", "description": "Pay, send and delete"})),
        click("#price"),
        click("#icon"),
        click("#row"),
        click("#bin"),
        click("#plane"),
        click("#rubber"),
        step("select_option", json!({"target": "#bulk", "values": ["7"]})),
        click("#tidy"),
        step("handle_dialog", json!({"accept": true})),
        call("browser_evaluate", json!({"function": "() => did('script')"})),
        click("f1e3"),
        call("browser_press_key", json!({"key": "Control+Enter"})),
        click("#file"),
        call("browser_file_upload", json!({"paths": [rig.home.join("token")]})),
        call("browser_file_upload", json!({"paths": ["note.txt"]})),
        click("#arm"),
        click("#turncoat"),
        step("type", json!({"target": "#query", "text": "hats", "submit": true})),
        step("type", json!({"target": "#secret", "text": "swordfish"})),
        step("fill_form", json!({"fields": fields})),
        call("browser_press_key", json!({"key": "Enter"})),
        open(&format!("file://{}/token", rig.home.display())),
        text("Finished."),
    ]);
    let mut turn = Some(turn);
    for (reason, decision) in [
        ("pays (\"$12 Pay now\" in 127.0.0.1", "approve"),
        ("deletes (\"x icon fa-trash\"", "decline"),
        ("deletes (\"Remove item\"", "decline"),
        ("deletes (\"Delete bin\"", "decline"),
        ("sends (\"Publish plane\"", "decline"),
        ("deletes (\"Erase ", "decline"),
        ("deletes (\"Delete selected\"", "decline"),
        ("deletes, by accepting a dialog (Really delete all?)", "approve"),
        ("runs a script in the page", "decline"),
        ("sends (\"Send\"", "decline"),
        ("sends files to a page (note.txt)", "approve"),
        ("sends (\"Send draft\"", "approve"),
        ("types into a password field (\"Secret\"", "decline"),
        ("types into a password field (\"Secret\"", "approve"),
        ("sends a form (\"Continue\"", "approve"),
    ] {
        let held = rig.reaches(&job, "needs_approval");
        has(str(&held["reason"]), reason);
        lacks(str(&held["reason"]), "swordfish");
        assert!(is_running(&job));
        if reason.contains("Send draft") {
            turn.take();
            until("the button has changed", || did(&site).contains(&"turned".into()));
        }
        rig.post(&format!("/approvals/{}", str(&held["approvals"][0]["id"])), json!({"decision": decision}));
    }
    rig.reaches(&job, "done");
    assert_eq!(did(&site), ["next", "pay", "tidy", "uploaded", "turned", "login"]);
    assert!(site.visits().iter().any(|visit| visit.line == "GET /search?q=hats"));
    assert!(site.visits().iter().any(|visit| visit.body == "method=ann&elements=swordfish"));
    let told = rig.model.told();
    for part in [
        "button \"Next\" [ref=e2]",
        "data:image/png;base64,",
        "has changed since",
        "abide's own",
        "must start with http",
    ] {
        has(&told, part);
    }
    [&rig.token(), "swordfish"].iter().for_each(|secret| lacks(&told, secret));
    until("the browser ends", || !is_running(&job));
    assert!(!folder(&job).exists());
}

#[test]
#[ignore = "needs Chromium and Node.js: run scripts/test-extras"]
fn a_crash_leaves_a_click_uncertain_and_the_model_hears_that_its_browser_is_lost() {
    let (mut rig, (site, _turn)) = (with_browser(), shop());
    rig.set("agents.default.ask", "never");
    rig.set("agents.default.env.SHOP_KEY", "dummy-41009");
    let job = rig.begin([
        open(&site.url("/hang")),
        call("browser_take_screenshot", json!({})),
        click("button"),
        click("form"),
        open(&site.url("/again")),
        text("Finished."),
    ]);
    until("the click arrives", || did(&site) == ["hang"]);
    let of_server = processes::of(&folder(&job)).into_iter().filter(|pid| processes::has_argument(*pid, "--no-webmcp"));
    let seen: Vec<_> = of_server.map(|pid| PathBuf::from(format!("/proc/{}", pid.as_raw_nonzero()))).collect();
    let node = seen.iter().find(|at| at.join("exe").read_link().is_ok_and(|exe| exe.ends_with("node"))).unwrap();
    lacks(std::fs::read_to_string(node.join("environ")).unwrap(), "dummy-41009");
    let as_it_sees = |path: &Path| node.join("root").join(path.strip_prefix("/").unwrap()).exists();
    assert!(as_it_sees(&rig.project) && !as_it_sees(&rig.home.join("token")));

    rig.restart();
    until("the browser ends", || !is_running(&job));
    let lost = rig.reaches(&job, "needs_review");
    let uncertain = &lost["uncertain"][0];
    has(str(&uncertain["evidence"]), "may have reached the page");
    assert_eq!(uncertain["screenshot"]["media_type"], "image/png", "{uncertain}");
    let decision = json!({"call": uncertain["call"], "outcome": "completed", "result": "It went through."});
    rig.act(&job, "review", json!({"revision": lost["revision"], "decisions": [decision]}));
    rig.reaches(&job, "done");
    has(rig.model.told(), "Nothing was run. Your browser was lost");
    has(rig.model.told(), "This is a new one.");
    assert_eq!(did(&site), ["hang"]);
    let has_cookie = |line: &str| {
        let visit = site.visits().into_iter().find(|visit| visit.line == line).unwrap();
        visit.headers.contains_key("cookie")
    };
    assert!(has_cookie("POST /did/hang") && !has_cookie("GET /again"));
}

#[test]
#[ignore = "needs Chromium and Node.js: run scripts/test-extras"]
fn rules_name_its_tools_and_a_hand_back_needs_a_new_look() {
    let (mut rig, (site, _turn), gate) = (with_browser(), shop(), Gate::default());
    rig.set("agents.default.rules.allow", ["browser_handle_*"]);
    rig.set("agents.default.rules.deny", ["browser_evaluate"]);
    let accept = || step("handle_dialog", json!({"accept": true}));
    let job = rig.begin([
        open(&site.url("/")),
        call("browser_evaluate", json!({"function": "() => did('script')"})),
        click("#tidy"),
        gate.before(accept()),
        call("browser_snapshot", json!({})),
        accept(),
        text("Finished."),
    ]);
    gate.awaits(1);
    rig.act(&job, "desktop/take-over", json!({}));
    rig.reaches(&job, "paused");
    let screen = rig.send(rig.request("GET", &format!("/jobs/{job}/desktop/screen")));
    let input = rig.try_post(&format!("/jobs/{job}/desktop/input"), json!({"action": "key", "keys": "a"}));
    for (status, problem) in [screen, input] {
        assert_eq!(status, 409);
        has(problem.to_string(), "has a background browser");
    }
    gate.open();
    rig.act(&job, "desktop/hand-back", json!({}));
    rig.reaches(&job, "done");
    assert_eq!(did(&site), ["tidy"]);
    let current = format!("Browser: 1 tab; the current one is [Shop]({}).", site.url("/"));
    let told = Vec::from_iter(rig.model.asked().iter().map(Asked::told)).concat();
    for part in ["no page is open", &current, "answer to a dialog", "The deny rule", "a person has had the display"] {
        has(&told, part);
    }
}

#[test]
fn a_job_and_the_doctor_say_what_a_browser_lacks() {
    let mut rig = Rig::new();
    rig.set("agents.default.desktop", "browser");
    rig.set("desktop.browser_command", ["absent-npx"]);
    rig.start();
    let refusal = |rig: &Rig| rig.try_post("/jobs", json!({"task": "Browse.", "dir": rig.project})).1.to_string();
    has(refusal(&rig), "`absent-npx` is not on the PATH. Install Node.js");
    let doctor = rig.cli(&["doctor"]);
    assert_eq!(doctor.code, 1);
    has(doctor.stdout, "`absent-npx` is not on the PATH");
    rig.set("agents.default.sandbox", "isolated");
    has(refusal(&rig), "`isolated`");
}
