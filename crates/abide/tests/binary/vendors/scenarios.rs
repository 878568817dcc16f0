//! What must hold for every vendor program.

use jiff::{SignedDuration, Timestamp};
use rustix::process::{Signal, kill_process};

use super::wire::{INPUT_TOKENS, OUTPUT_TOKENS};
use super::{Bench, Reply};
use crate::rig::*;

/// Its output is computed, so that an echo of the command cannot pass for it.
const QUICK: &str = "echo once >> effects; echo $((41000+1))";

fn finished() -> Reply {
    Reply::text("Finished.")
}

/// Each stands in the text once, and in this order.
#[track_caller]
fn once_in_order(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert_eq!(text.matches(part).count(), 1, "{part:?} in:\n{text}"));
    assert!(parts.iter().map(|part| text.find(part)).is_sorted(), "{parts:?} are out of order in:\n{text}");
}

/// Every reply of the model is counted once.
#[track_caller]
fn counts_each_reply(bench: &Bench, job: &Value) {
    let replies = bench.model.asked().len() as u64;
    let usage = ["input_tokens", "output_tokens"].map(|kind| job["usage"][kind].as_u64().unwrap());
    assert_eq!(usage, [replies * INPUT_TOKENS, replies * OUTPUT_TOKENS], "for {replies} replies");
}

fn only_job(bench: &Bench) -> Value {
    bench.job(str(&bench.get("/jobs")["jobs"][0]["id"]))
}

pub fn a_turn_with_a_tool_needs_no_settings(mut bench: Bench) {
    let (name, programs) = (bench.program.name(), bench.scratch.path().join("user/bin"));
    bench.unset("agents.coder");
    bench.export("PATH", "/nowhere");
    has(bench.wrong(&["run", "--agent", name, "Work."]), "install");
    bench.ok(&["shutdown"]);

    std::fs::create_dir(&programs).unwrap();
    std::os::unix::fs::symlink(&bench.executable, programs.join(name)).unwrap();
    bench.export("PATH", &format!("{}:/usr/bin:/bin", programs.display()));
    bench.program.env(&bench.model.url).iter().for_each(|(name, value)| bench.export(name, value));
    bench.model.script([bench.shell(QUICK), finished()]);
    let ran = bench.cli(&["run", "--agent", name, "TASK-41009"]);
    assert_eq!((ran.code, ran.stdout.as_str()), (0, "Finished.\n"), "{ran:?}");
    has(&ran.stderr, "echo once");
    assert_eq!(bench.effects(), ["once"]);
    once_in_order(&bench.model.told(), &["TASK-41009", "41001"]);

    let job = only_job(&bench);
    assert_eq!((str(&job["vendor"]), str(&job["session"]).is_empty()), (name, false));
    counts_each_reply(&bench, &job);
    assert_eq!(bench.shells(str(&job["id"]))[0]["arguments"]["command"], QUICK);
    until("the program has ended", || !bench.program_runs());
}

pub fn an_approval_survives_a_restart_and_a_decline_gives_its_reason(mut bench: Bench) {
    bench.set("agents.coder.ask", "changes");
    let job = bench.begin([bench.shell("echo a >> effects"), bench.shell("echo b >> effects"), finished()]);
    let held = |bench: &Bench, command: &str| {
        let now = bench.until(&job, command, |now| now["approvals"][0]["arguments"]["command"] == command);
        assert_eq!((str(&now["status"]), str(&now["approvals"][0]["tool"])), ("needs_approval", "shell"));
        str(&now["approvals"][0]["id"]).to_owned()
    };
    let first = held(&bench, "echo a >> effects");
    bench.restart();
    assert_eq!((held(&bench, "echo a >> effects"), bench.effects().len()), (first.clone(), 0));
    bench.ok(&["approve", &first]);
    bench.ok(&["decline", &held(&bench, "echo b >> effects"), "--reason", "NOT-ON-FRIDAY"]);
    assert_eq!(bench.reaches(&job, "done")["answer"], "Finished.");
    assert_eq!(bench.effects(), ["a"]);
    has(bench.model.told(), "NOT-ON-FRIDAY");
    assert_eq!([bench.events(&job, "vendor_launched").len(), bench.shells(&job).len()], [1, 2]);
}

pub fn a_server_kill_in_mid_command_loses_and_doubles_nothing(mut bench: Bench) {
    let gate = Gate::default();
    let job = bench.begin([bench.shell(SLOW), finished().held_by(&gate)]);
    bench.awaits_commands(&job, 1);
    bench.restart();
    bench.ok(&["say", &job, "MID-TURN"]);
    // The command ends, and the program goes on, while there is no server.
    bench.crash();
    bench.go();
    gate.awaits(1);
    bench.start();
    gate.open();
    let ended = bench.reaches(&job, "done");
    assert_eq!((str(&ended["answer"]), &ended["unheard"]), ("Finished.", &json!(0)));
    assert_eq!(bench.effects(), ["once"]);
    once_in_order(&bench.model.told(), &["TASK-41009", "41002", "MID-TURN"]);
    counts_each_reply(&bench, &ended);

    let count = |kind: &str| bench.events(&job, kind).len();
    assert_eq!(["vendor_launched", "prompt_taken"].map(count), [1, 2]);
    // A message that comes too late for one reply gets another.
    let answers = bench.model.asked().iter().filter(|request| request.told().contains("41002")).count();
    assert_eq!([count("vendor_said"), count("call_finished")], [answers, count("vendor_called")]);
    let [call] = &bench.shells(&job)[..] else { panic!("the command is not in the journal once") };
    let result = bench.events(&job, "call_finished").into_iter().find(|event| event["call"] == call["call"]).unwrap();
    has(str(&result["outcome"]["text"]), "41002");
}

pub fn a_reboot_resumes_the_session_with_the_queued_messages(mut bench: Bench) {
    let job = bench.begin([bench.shell(QUICK), bench.shell("echo two >> effects; sleep 4120"), finished()]);
    bench.awaits_commands(&job, 2);
    let session = bench.job(&job)["session"].take();
    bench.ok(&["say", &job, "FIRST-MESSAGE"]);
    bench.ok(&["say", &job, "SECOND-MESSAGE"]);
    bench.reboot();
    let ended = bench.reaches(&job, "done");
    assert_eq!([&ended["answer"], &ended["session"], &ended["unheard"]], [&json!("Finished."), &session, &json!(0)]);
    assert_eq!(bench.effects(), ["once", "two"]);
    let told = bench.model.told();
    once_in_order(&told, &["41001", "FIRST-MESSAGE", "SECOND-MESSAGE"]);
    ["TASK-41009", "did not cancel", "before you repeat", "has already run", "sleep 4120"]
        .iter()
        .for_each(|part| has(&told, part));
    assert_eq!(["vendor_launched", "recovered"].map(|kind| bench.events(&job, kind).len()), [2, 1]);
}

pub fn a_crash_loses_the_subagent_and_another_is_started(mut bench: Bench) {
    bench.model.subagent("LOST-ERRAND", [bench.shell("echo lost >> effects; sleep 4121"), Reply::text("Never.")]);
    bench.model.subagent("NEXT-ERRAND", [bench.shell("echo next >> effects"), Reply::text("NEXT-REPORT")]);
    let waiting = Reply::text("Waiting.");
    let job = bench.begin([
        bench.program.subagent("LOST-ERRAND"),
        bench.program.subagent("NEXT-ERRAND").once_told("did not cancel", waiting.clone()),
        finished().once_told("NEXT-REPORT", waiting),
    ]);
    bench.awaits_commands(&job, 1);
    let subagent = bench.until(&job, "the subagent's command sleeps", |_| bench.running("4121"))["subagents"][0].take();
    assert_eq!(subagent["status"], "running");
    has(str(&subagent["task"]), "LOST-ERRAND");
    assert!(bench.shells(&job)[0]["subagent"].is_string());

    bench.processes_of(&bench.executable).into_iter().for_each(|pid| _ = kill_process(pid, Signal::KILL));
    let ended = bench.reaches(&job, "done");
    assert!(!bench.running("4121"), "the command outlived its program");
    assert_eq!(ended["answer"], "Finished.");
    let statuses = Vec::from_iter(ended["subagents"].as_array().unwrap().iter().map(|each| str(&each["status"])));
    assert_eq!(statuses, ["failed", "done"]);
    assert_eq!(bench.effects(), ["lost", "next"]);
    has(bench.model.told().split_once("did not cancel").unwrap().1, "LOST-ERRAND");
}

pub fn a_usage_limit_keeps_its_wake_time_across_a_reboot(mut bench: Bench) {
    bench.program.subscribe(&mut bench.rig);
    let (program, resets_at) = (bench.program, Timestamp::now() + SignedDuration::from_hours(1));
    let job = bench.begin([bench.shell(QUICK), Reply::depending(move |_| program.usage_limit(resets_at))]);
    let wake = bench.reaches(&job, "waiting")["until"].take();
    let late = str(&wake).parse::<Timestamp>().unwrap().duration_since(resets_at);
    assert!((-2..120).contains(&late.as_secs()), "it wakes at {wake}, and the limit ends at {resets_at}");
    until("the program has ended", || !bench.program_runs());

    bench.model.script([finished()]);
    bench.reboot();
    let now = bench.job(&job);
    assert_eq!((str(&now["status"]), &now["until"]), ("waiting", &wake));
    bench.act(&job, "pause", json!({"plan": false}));
    bench.reaches(&job, "paused");
    assert_eq!(bench.events(&job, "vendor_launched").len(), 1);

    bench.ok(&["resume", &job]);
    assert_eq!(bench.reaches(&job, "done")["answer"], "Finished.");
    assert_eq!(bench.effects(), ["once"]);
    has(bench.model.told(), "41001");
}

pub fn a_chat_has_a_second_turn_and_stop_ends_its_shells(mut bench: Bench) {
    let second = Reply::text("Two.").once_told("SECOND-TURN", Reply::text("One."));
    let third = bench.shell("echo once >> effects; setsid sleep 4122 & sleep 4123");
    bench.model.script([third.once_told("THIRD-TURN", second), finished()]);
    bench.start();
    assert_eq!(bench.ok(&["run", "--agent", "coder", "--chat", "FIRST-TURN"]), "One.\n");
    let job = str(&only_job(&bench)["id"]).to_owned();
    bench.restart();
    bench.act(&job, "messages", json!({"text": "SECOND-TURN"}));
    let idle = bench.until(&job, "the second answer", |now| now["status"] == "idle" && now["answer"] == "Two.");
    once_in_order(&bench.model.told(), &["FIRST-TURN", "SECOND-TURN"]);
    counts_each_reply(&bench, &idle);

    bench.act(&job, "messages", json!({"text": "THIRD-TURN"}));
    bench.until(&job, "both commands sleep", |_| bench.running("4122") && bench.running("4123"));
    assert_eq!(bench.events(&job, "vendor_launched").len(), 1);
    bench.ok(&["stop", &job]);
    bench.reaches(&job, "stopped");
    assert_eq!([bench.running("4122"), bench.running("4123"), bench.program_runs()], [false; 3]);
}

pub fn a_pause_writes_a_plan_and_the_job_resumes_from_it(mut bench: Bench) {
    let job = bench.begin([bench.shell("echo once >> effects; sleep 4124"), Reply::text(PLAN)]);
    bench.awaits_commands(&job, 1);
    bench.model.aside(Reply::text(PLAN));
    bench.act(&job, "pause", json!({"reason": "DEPLOY"}));
    let plan = bench.reaches(&job, "paused")["plan"].take();
    assert_eq!([&plan["by"], &plan["next_action"]], ["agent", "PLAN-MARK"], "{plan:#}");
    until("nothing of it runs", || !bench.running("4124") && !bench.program_runs());

    bench.model.script([finished(), bench.shell("echo two >> effects"), finished()]);
    bench.restart();
    bench.ok(&["resume", &job]);
    assert_eq!(bench.reaches(&job, "done")["answer"], "Finished.");
    assert_eq!(bench.effects(), ["once", "two"]);
    ["TASK-41009", "PLAN-MARK"].iter().for_each(|part| has(bench.model.told(), part));
}

pub fn a_refused_login_says_how_to_log_in(mut bench: Bench) {
    bench.model.aside(Reply::unauthorized());
    let job = bench.begin([Reply::unauthorized()]);
    let ended = bench.until(&job, "it gives up", |now| now["status"] == "failed" || now["status"] == "paused");
    let vendor = serde_json::from_value(json!(bench.program.name())).unwrap();
    has(str(&ended["reason"]), abide_vendors::facts(vendor).log_in);
    until("the program has ended", || !bench.program_runs());
}

pub fn a_session_begun_outside_is_adopted_and_an_unknown_one_is_not(mut bench: Bench) {
    bench.model.script([finished().once_told("TASK-41009", Reply::text("Noted."))]);
    let (arguments, field) = bench.program.alone();
    let mut alone = bench.rig.program(bench.executable.to_str().unwrap(), arguments);
    let ran = Running::from(alone.arg("SAID-OUTSIDE").envs(bench.program.env(&bench.model.url))).finish();
    let mut lines = ran.stdout.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let session = lines.find_map(|line| Some(line[field].as_str()?.to_owned())).unwrap_or_else(|| panic!("{ran:?}"));

    bench.start();
    assert_eq!(bench.ok(&["run", "--agent", "coder", "--session", &session, "TASK-41009"]), "Finished.\n");
    once_in_order(&bench.model.told(), &["SAID-OUTSIDE", "TASK-41009"]);
    let job = only_job(&bench);
    assert_eq!((str(&job["session"]), &job["usage"]["input_tokens"]), (session.as_str(), &json!(INPUT_TOKENS)));

    let (unknown, asked) = (bench.program.unknown_session(), bench.model.asked().len());
    let job = bench.ok(&["run", "--detach", "--agent", "coder", "--session", unknown, "Go on."]).trim().to_owned();
    let ended = bench.until(&job, "it gives up", |now| now["status"] == "failed" || now["status"] == "paused");
    has(str(&ended["reason"]), "session");
    assert_eq!(bench.model.asked().len(), asked);
}

pub fn the_workspace_sandbox_holds_the_program(mut bench: Bench) {
    bench.sandbox_with_a_read_only_home();
    let outside = bench.scratch.path().join("user/outside");
    // A script, so that only the sandbox stands in its way.
    let (home, outside_text) = (bench.home.display(), outside.display());
    bench.write("look", format!("cat {home}/token > seen; ls {home} >> seen; touch {outside_text}; {QUICK}"));
    let job = bench.begin([bench.shell("sh look"), finished()]);
    assert_eq!(bench.reaches(&job, "done")["sandbox_missing"], Value::Null);
    assert_eq!((bench.effects().len(), outside.exists()), (1, false));
    [&bench.token(), "abide.db"].iter().for_each(|secret| lacks(bench.read("seen") + &bench.model.told(), secret));

    // The session was saved outside the sandbox, so a new process finds it.
    until("the program has ended", || !bench.program_runs());
    bench.model.script([Reply::text("Again.")]);
    bench.ok(&["say", &job, "ONCE-MORE"]);
    assert_eq!(bench.reaches(&job, "done")["answer"], "Again.");
    once_in_order(&bench.model.told(), &["41001", "ONCE-MORE"]);
}

pub fn doctor_finds_the_tested_version_and_the_demo_proves_recovery(mut bench: Bench) {
    // No other copy that the machine may have is asked for its version.
    let mut doctor = bench.rig.program(env!("CARGO_BIN_EXE_abide"), &["doctor"]);
    let report = Running::from(doctor.env("PATH", "/nowhere")).finish().stdout;
    has(report, &format!("ok       agent coder: {} is version", bench.executable.display()));

    bench.set("agents.coder.sandbox", "workspace");
    let receipt = Reply::depending(|request| {
        let told = request.told();
        Reply::text(told.lines().find(|line| line.contains("The receipt is R-")).unwrap_or("I have no receipt."))
    });
    let commands = ["sh deploy.sh", "sh migrate.sh", "sh email.sh"].map(|command| bench.shell(command));
    bench.model.script(commands.into_iter().chain([receipt]));
    let ran = bench.cli(&["demo", "--agent", "coder"]);
    assert_eq!(ran.code, 0, "{}{}", ran.stderr, ran.stdout);
    ["against your account", "as in a reboot", "did not cancel"].iter().for_each(|part| has(&ran.stderr, part));
    once_in_order(&ran.stderr, &["kept running", "as in a reboot"]);
    ["migrate  1", "resumed its session"].iter().for_each(|part| has(&ran.stdout, part));
    assert!(!bench.program_runs() && !bench.running("serve"));
    let mut left = bench.scratch.path().join("tmp").read_dir().unwrap().flatten();
    assert!(left.all(|entry| !entry.file_name().to_string_lossy().starts_with("abide-demo-")));
}
