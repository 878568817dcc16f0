//! The command line, as a person uses it.

use rustix::process::{Pid, Signal, kill_process};

use crate::rig::*;

#[test]
fn run_starts_a_server_and_prints_the_answer_alone() {
    let rig = Rig::new();
    let write = call("write_file", json!({"path": "a/out.txt", "content": "walrus"}));
    rig.model.script([write, shell("tr a-z A-Z < a/out.txt"), text("Written.")]);
    let ran = rig.cli(&["run", "Write a/out.txt"]);
    assert_eq!((ran.code, ran.stdout.as_str()), (0, "Written.\n"), "{ran:?}");
    has(&ran.stderr, "✓ shell: tr a-z A-Z");
    has(rig.model.told(), "WALRUS");

    let listed: Value = serde_json::from_str(&rig.ok(&["ls", "--json"])).unwrap();
    let prefix = &str(&listed["jobs"][0]["id"])[..4];
    has(rig.ok(&["show", prefix]), "Written.");
    has(rig.ok(&["log", prefix, "--full"]), "WALRUS");
    has(rig.ok(&["watch", prefix]), "write_file: a/out.txt");
    assert_eq!(rig.ok(&["wait", prefix]), "Written.\n");
    rig.ok(&["shutdown"]);
    assert!(!rig.home.join("server.json").exists());
    until("the server is gone", || !rig.running("serve"));
}

#[test]
fn run_rides_through_a_kill_and_starts_the_server_again() {
    let rig = Rig::new();
    rig.model.script([shell(SLOW), text("Finished.")]);
    let run = rig.spawn(&["run", "Work."]);
    rig.awaits_effects(1);
    kill_process(Pid::from_raw(rig.server_info()["pid"].as_i64().unwrap() as i32).unwrap(), Signal::KILL).unwrap();
    rig.go();
    let ran = run.finish();
    assert_eq!((ran.code, ran.stdout.as_str()), (0, "Finished.\n"), "{ran:?}");
    assert_eq!(ran.stderr.matches("abide restarted").count(), 1);
    assert_eq!(rig.effects(), ["once"]);
}

#[test]
fn ctrl_c_detaches_and_says_how_to_come_back() {
    let rig = Rig::new();
    rig.model.script([shell(SLOW), text("Finished.")]);
    let run = rig.spawn(&["run", "Work."]);
    until("the step is shown", || run.stderr().contains("shell: echo"));
    run.signal(Signal::INT);
    let ran = run.finish();
    let job = str(&rig.get("/jobs")["jobs"][0]["id"]).to_owned();
    assert_eq!(ran.code, 130);
    has(&ran.stderr, &format!("abide wait {job}"));
    has(&ran.stderr, &format!("abide stop {job}"));
    rig.go();
    assert_eq!(rig.ok(&["wait", &job]), "Finished.\n");
}

#[test]
fn commands_that_start_together_share_one_server() {
    let rig = Rig::new();
    let runs = [(); 4].map(|()| rig.spawn(&["run", "--detach", "Work."]));
    for ran in runs.map(Running::finish) {
        assert_eq!(rig.ok(&["wait", ran.stdout.trim()]), "Finished.\n");
    }
}

#[test]
fn a_wrong_call_exits_2_and_names_the_cause() {
    let mut rig = Rig::new();
    has(rig.wrong(&["show", "nosuch"]), "nosuch");
    has(rig.wrong(&["show", "../shutdown"]), "letters and digits");
    has(rig.wrong(&["run", "--dir", "nowhere", "Work."]), "nowhere");
    has(rig.wrong(&["config", "set", "recovery.max_age", "soon"]), "not a duration");
    rig.set("recovery.max_in_a_rwo", 5);
    for command in [&["serve"][..], &["restart"], &["run", "Work."]] {
        has(rig.wrong(command), "`max_in_a_rwo`; did you mean `max_in_a_row`?");
    }
}

#[test]
fn config_reads_defaults_and_writes_values() {
    let rig = Rig::new();
    assert_eq!(rig.ok(&["config", "get", "limits.stop_grace"]), "10s\n");
    rig.ok(&["config", "set", "agents.reader.tools", "['read_file']"]);
    assert_eq!(rig.ok(&["config", "get", "agents.reader.tools", "--json"]), "[\"read_file\"]\n");
}

#[test]
fn control_codes_never_reach_the_terminal() {
    let rig = Rig::new();
    rig.model.script([shell("printf '\\033[2J'; false # \u{1b}]0;x\u{7}"), text("\u{1b}[31mred\u{9b}")]);
    let ran = rig.cli(&["run", "Task \u{1b}[1m"]);
    let job = str(&rig.get("/jobs")["jobs"][0]["id"]).to_owned();
    let looks = [&["ls"][..], &["show", &job], &["show", &job, "--json"], &["log", &job, "--full"], &["watch", &job]];
    for printed in looks.map(|command| rig.ok(command)).into_iter().chain([ran.stdout, ran.stderr]) {
        assert!(!printed.contains(['\u{1b}', '\u{7}', '\u{9b}']), "{printed:?}");
    }
}

#[test]
fn the_demo_survives_its_kill_and_leaves_nothing_behind() {
    let mut rig = Rig::new();
    let temporary = rig.project.clone();
    rig.export("TMPDIR", temporary.to_str().unwrap());
    let ran = rig.cli(&["demo"]);
    assert_eq!(ran.code, 0, "{ran:?}");
    ["scripted", "kill -9", "kept running"].iter().for_each(|part| has(&ran.stderr, part));
    has(ran.stdout, "deploy   1");

    let demo = rig.spawn(&["demo"]);
    until("the server is killed", || demo.stderr().contains("kill -9"));
    demo.signal(Signal::INT);
    assert_eq!(demo.finish().code, 130);
    assert_eq!((temporary.read_dir().unwrap().count(), rig.home.read_dir().unwrap().count()), (0, 1));
    assert!(!rig.running("serve") && !rig.running("sleep"));
}
