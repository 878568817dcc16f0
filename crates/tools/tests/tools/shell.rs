use std::fs;

use abide_core::Finding;
use abide_engine::ports::{Attempt, Output, Peek, Tools};
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::rig::{Rig, evidence, finished, until};

tests![
    results_say_how_the_command_ended,
    the_environment_is_an_allow_list,
    the_longest_command_runs_and_a_longer_one_is_refused,
    wrong_arguments_are_refused_by_name,
    a_running_command_is_followed_after_a_restart,
    a_peek_gives_the_tail_and_leaves_the_result_whole,
    a_settled_attempt_never_runs,
    a_kill_returns_what_was_done,
    a_kill_before_the_claim_runs_nothing,
    a_lost_keeper_is_uncertain_and_a_retry_ends_its_survivors,
    a_shutdown_is_uncertain,
    a_missing_claim_in_another_site_proves_nothing,
    a_failed_launch_is_refused,
    children_outlive_release_and_end_with_the_job,
];

/// Also gives up once the scratch folder is gone, so that a failed test leaves nothing running.
pub const AWAIT_GO: &str = "while [ ! -e go ] && [ -d ../project ]; do sleep 0.02; done";

async fn attempt(rig: &Rig, command: &str) -> Attempt {
    rig.prepare("shell", json!({"command": command})).await.unwrap()
}

async fn pid(rig: &Rig, name: &str) -> Pid {
    until(name, || rig.read(name).ends_with('\n')).await;
    Pid::from_raw(rig.read(name).trim().parse().unwrap()).unwrap()
}

/// Runs an attempt until its command has written its keeper's pid, and then lets go as a dying server would.
async fn abandon(rig: &Rig, attempt: &Attempt) -> Pid {
    tokio::select! {
        finding = rig.run(attempt) => panic!("it ended: {finding:?}"),
        keeper = pid(rig, "keeper") => keeper,
    }
}

async fn results_say_how_the_command_ended(rig: &mut Rig) {
    let shell = |command| json!({"command": command, "timeout_s": null, "fresh": true});
    assert_eq!(rig.ok("shell", shell(r"printf 'a\377'; basename $PWD >&2")).await, "a\u{fffd}project\n");
    assert!(rig.ok("shell", shell("cat")).await.contains("no output"));
    rig.fails("shell", shell("printf out; exit 3"), "out\n[The command failed with exit status 3.]").await;
    rig.fails("shell", shell("kill -KILL $$"), "signal 9 (SIGKILL)").await;
    rig.fails("shell", shell("--version"), "exit status 127").await;
    rig.fails("shell", json!({"command": "sleep 300", "timeout_s": 1.0}), "timed out").await;
    let long = rig.ok("shell", shell("head -c 16777221 /dev/zero")).await;
    assert!(long.len() > 16 << 20 && long.contains("[5 bytes dropped here"));
}

async fn the_environment_is_an_allow_list(rig: &mut Rig) {
    rig.spec.path = Some("/callers/own:/usr/bin:/bin".into());
    let listed = rig.ok("shell", json!({"command": "env"})).await;
    for line in ["PATH=/callers/own:/usr/bin:/bin", "LC_TIME=C", "PASSED_TO=tester", "ABIDE_JOB=job", "PAGER=cat"] {
        assert!(listed.lines().any(|listed| listed == line), "{line} is not in {listed}");
    }
    assert!(!listed.contains("PROVIDER_KEY"));
}

async fn the_longest_command_runs_and_a_longer_one_is_refused(rig: &mut Rig) {
    let command = |bytes: usize| json!({"command": format!("echo ran #{}", "x".repeat(bytes - 10))});
    assert_eq!(rig.ok("shell", command(131_071)).await, "ran\n");
    rig.fails("shell", command(131_072), "write_file").await;
}

async fn wrong_arguments_are_refused_by_name(rig: &mut Rig) {
    for (tool, arguments, saying) in [
        ("shell", json!({"command": null}), "`command` is required"),
        ("shell", json!({"command": ["ls"]}), "`command` must be a string"),
        ("shell", json!({"command": "a\0"}), "NUL"),
        ("shell", json!({"command": "true", "timeout_s": -1}), "`timeout_s` must be"),
        ("shell", json!({"command": "true", "timeout_s": 1e30}), "`timeout_s` can be"),
        ("shell", json!({"command": "true", "timeout": 5}), "no argument `timeout`. It takes: command, background"),
        ("shell", json!({"command": "true", "fresh": "yes"}), "`fresh` must be"),
        ("read_file", json!({"path": "a", "offset": 0}), "`offset` must be"),
        ("write_file", json!({"path": "a"}), "`content` is required"),
        ("edit_file", json!({"path": "", "old": "a", "new": "b"}), "`path` is required"),
        ("search", json!({}), "`pattern` is required"),
        ("dance", json!({}), "no tool named `dance`"),
    ] {
        let refusal = rig.prepare(tool, arguments).await.unwrap_err();
        assert!(refusal.contains(saying), "{refusal}");
    }
}

async fn a_running_command_is_followed_after_a_restart(rig: &mut Rig) {
    let attempt = attempt(rig, &format!("echo once >> effects; echo a; echo $PPID > keeper; {AWAIT_GO}; echo b")).await;
    abandon(rig, &attempt).await;
    rig.restart();
    assert_eq!(rig.tools.settle(&attempt).await, Finding::Running);
    rig.write("go", "");
    let result = Finding::Finished(Output::ok("a\nb\n"));
    assert_eq!(rig.run(&attempt).await, result);
    assert_eq!(rig.tools.settle(&attempt).await, result);
    assert_eq!(rig.read("effects"), "once\n");
}

async fn a_peek_gives_the_tail_and_leaves_the_result_whole(rig: &mut Rig) {
    let print = "printf '%01000d' 0; printf ééé";
    let attempt = attempt(rig, &format!("echo $PPID > keeper; {AWAIT_GO}; rm go; {print}; {AWAIT_GO}; echo end")).await;
    assert_eq!(rig.tools.peek(&attempt, 5).await, Peek::default());
    abandon(rig, &attempt).await;
    assert_eq!(rig.tools.peek(&attempt, 5).await, Peek::default());
    rig.write("go", "");
    let counted = || fs::read(rig.run_dir.join("job/c1-1/output")).unwrap()[8..16] == 1006_u64.to_le_bytes();
    until("the output", counted).await;
    let whole = format!("{}ééé", "0".repeat(1000));
    for (chars, tail) in [(2, "éé"), (5, "00ééé"), (2000, &whole)] {
        let peek = rig.tools.peek(&attempt, chars).await;
        assert!(peek.tail == tail && peek.last_output_at.is_some(), "{peek:?}");
    }
    rig.write("go", "");
    assert_eq!(finished(rig.run(&attempt).await), Output::ok(format!("{whole}end\n")));
}

async fn a_settled_attempt_never_runs(rig: &mut Rig) {
    let attempt = attempt(rig, "echo once >> effects").await;
    rig.restart();
    for _ in 0..2 {
        assert_eq!(rig.tools.settle(&attempt).await, Finding::NeverRan);
        assert!(finished(rig.run(&attempt).await).failed);
    }
    assert!(!finished(rig.run(&Attempt { number: 2, ..attempt }).await).failed);
    assert_eq!(rig.read("effects"), "once\n");
}

async fn a_kill_returns_what_was_done(rig: &mut Rig) {
    let attempt = attempt(rig, "echo partial; echo $$ > command; sleep 300; echo late").await;
    let kill = CancellationToken::new();
    let (finding, command) = tokio::join!(rig.tools.run(&attempt, kill.clone()), async {
        let _kills = kill.drop_guard_ref();
        pid(rig, "command").await
    });
    assert_eq!(finished(finding), Output::failed("partial\n[The command was stopped before it finished.]"));
    assert!(test_kill_process(command).is_err());
}

async fn a_kill_before_the_claim_runs_nothing(rig: &mut Rig) {
    let attempt = attempt(rig, "touch ran").await;
    let kill = CancellationToken::new();
    kill.cancel();
    assert_eq!(rig.tools.run(&attempt, kill).await, Finding::NeverRan);
    assert!(finished(rig.run(&attempt).await).failed && !rig.path("ran").exists());
}

async fn a_lost_keeper_is_uncertain_and_a_retry_ends_its_survivors(rig: &mut Rig) {
    let first = format!("trap 'touch ended; exit' TERM; exec >/dev/null 2>&1; echo $PPID > keeper; {AWAIT_GO}");
    let attempt = attempt(rig, &format!("if [ -e keeper ]; then ls ended; else echo $((6*7)); {first}; fi")).await;
    let keeper = abandon(rig, &attempt).await;
    let spooled = || fs::read(rig.run_dir.join("job/c1-1/output")).unwrap();
    until("output", || spooled().ends_with(b"42\n") && spooled()[8] > 0).await;
    kill_process(keeper, Signal::KILL).unwrap();
    for evidence in [evidence(rig.run(&attempt).await), evidence(rig.tools.settle(&attempt).await)] {
        for part in ["keeper was lost", "Started: 2", "Last output: 2", "may still be running", "so far:\n42\n"] {
            assert!(evidence.contains(part), "{part} is not in {evidence}");
        }
    }
    let retried = finished(rig.run(&Attempt { number: 2, ..attempt }).await);
    // Only Linux can find survivors.
    assert_eq!(retried.text == "ended\n", cfg!(target_os = "linux"), "{retried:?}");
}

async fn a_shutdown_is_uncertain(rig: &mut Rig) {
    let attempt = attempt(rig, "echo half; kill -TERM $PPID $$").await;
    let evidence = evidence(rig.run(&attempt).await);
    assert!(evidence.contains("shuts down") && evidence.contains("half"), "{evidence}");
    rig.fails("shell", json!({"command": "trap 'exit 1' TERM; kill -TERM $PPID $$"}), "may have been cut short").await;
}

async fn a_missing_claim_in_another_site_proves_nothing(rig: &mut Rig) {
    let attempt = attempt(rig, "echo once >> effects").await;
    finished(rig.run(&attempt).await);
    fs::remove_dir_all(&rig.run_dir).unwrap();
    for _ in 0..2 {
        assert!(evidence(rig.tools.settle(&attempt).await).contains("folder of claims"));
        evidence(rig.run(&attempt).await);
    }
    assert_eq!(rig.ok("shell", json!({"command": "cat effects"})).await, "once\n");
}

async fn a_failed_launch_is_refused(rig: &mut Rig) {
    fs::create_dir_all(rig.run_dir.join("job/c1-1/output")).unwrap();
    let attempt = attempt(rig, "touch ran").await;
    let finding = rig.run(&attempt).await;
    assert!(matches!(&finding, Finding::Refused(why) if why.contains("File exists")), "{finding:?}");
    assert!(rig.tools.settle(&attempt).await == Finding::NeverRan && !rig.path("ran").exists());
}

async fn children_outlive_release_and_end_with_the_job(rig: &mut Rig) {
    let attempt = attempt(rig, "sleep 300 & echo $! > child").await;
    assert!(finished(rig.run(&attempt).await).text.contains("left processes running"));
    rig.tools.release(&attempt).await;
    let child = pid(rig, "child").await;
    assert!(test_kill_process(child).is_ok() && !rig.run_dir.join("job/c1-1/output").exists());
    rig.restart();
    rig.tools.clean_up(&attempt.call.job).await;
    assert!(test_kill_process(child).is_err());
    assert_eq!(fs::read_dir(&rig.run_dir).unwrap().count(), 1);
}
