//! The keeper's promises, with bubblewrap between it and the command.

use std::fs::{self, File};

use abide_core::{Finding, Sandbox};
use abide_engine::ports::{Attempt, Output, Tools};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::rig::{Rig, evidence, finished, until};
use crate::sandbox::enter;
use crate::shell::AWAIT_GO;

tests![
    results_say_how_the_command_ended,
    a_command_outlives_its_server,
    children_outlive_the_command_and_end_with_the_job,
    a_stop_ends_a_grandchild_that_ignores_it,
    the_survivors_of_a_lost_keeper_are_found_and_ended,
];

/// Pids mean nothing outside the sandbox, so a lock shows whether the command's processes live.
const HOLD: &str = "exec 9>held; flock 9";

fn lives(rig: &Rig) -> bool {
    File::open(rig.path("held")).unwrap().try_lock().is_err()
}

async fn attempt(rig: &mut Rig, command: &str) -> Attempt {
    enter(rig, Sandbox::Workspace).await;
    rig.prepare("shell", json!({"command": command})).await.unwrap()
}

/// Lets go of the attempt once it is ready, as a dying server would.
async fn abandon(rig: &Rig, attempt: &Attempt) {
    tokio::select! {
        finding = rig.run(attempt) => panic!("it ended: {finding:?}"),
        () = until("the command", || rig.path("ready").exists()) => {}
    }
}

async fn results_say_how_the_command_ended(rig: &mut Rig) {
    enter(rig, Sandbox::Workspace).await;
    // The sandbox's init is still exiting when the command has ended, and must not be taken for a leftover.
    for _ in 0..30 {
        assert_eq!(rig.sh("basename $PWD").await, "project\n");
    }
    assert_eq!(rig.sh("trap '' TERM; kill 0; echo on").await, "on\n");
    assert_eq!(rig.sh(&format!("echo ran #{}", "x".repeat(131_061))).await, "ran\n");
    rig.fails("shell", json!({"command": "printf out; exit 3"}), "out\n[The command failed with exit status 3.]").await;
    rig.fails("shell", json!({"command": "kill -KILL $$"}), "signal 9 (SIGKILL)").await;
    // On a busy machine the timeout can come before the command has made this file.
    rig.write("held", "");
    rig.fails("shell", json!({"command": format!("{HOLD}; sleep 300"), "timeout_s": 1}), "timed out").await;
    assert!(!lives(rig));
}

async fn a_command_outlives_its_server(rig: &mut Rig) {
    let attempt = attempt(rig, &format!("echo a; touch ready; {AWAIT_GO}; echo b")).await;
    abandon(rig, &attempt).await;
    rig.restart();
    assert_eq!(rig.tools.settle(&attempt).await, Finding::Running);
    rig.write("go", "");
    assert_eq!(rig.run(&attempt).await, Finding::Finished(Output::ok("a\nb\n")));
}

async fn children_outlive_the_command_and_end_with_the_job(rig: &mut Rig) {
    let attempt = attempt(rig, &format!("{HOLD}; ({AWAIT_GO}; touch later; sleep 300) &")).await;
    assert!(finished(rig.run(&attempt).await).text.contains("left processes running"));
    rig.write("go", "");
    until("the child", || rig.path("later").exists()).await;
    assert!(lives(rig));
    rig.tools.clean_up(&attempt.call.job).await;
    assert!(!lives(rig));
}

async fn a_stop_ends_a_grandchild_that_ignores_it(rig: &mut Rig) {
    let grandchild = "setsid bash -c 'trap \"\" TERM; touch ready; sleep 300'";
    let attempt = attempt(rig, &format!("{HOLD}; trap 'echo tidied; exit' TERM; {grandchild} & wait")).await;
    let kill = CancellationToken::new();
    let (finding, ()) = tokio::join!(rig.tools.run(&attempt, kill.clone()), async {
        let _kills = kill.drop_guard_ref();
        until("the grandchild", || rig.path("ready").exists()).await;
    });
    assert_eq!(finished(finding), Output::failed("tidied\n[The command was stopped before it finished.]"));
    assert!(!lives(rig));
}

async fn the_survivors_of_a_lost_keeper_are_found_and_ended(rig: &mut Rig) {
    let attempt = attempt(rig, &format!("{HOLD}; trap '' TERM; touch ready; {AWAIT_GO}")).await;
    abandon(rig, &attempt).await;
    let claim: Value = serde_json::from_slice(&fs::read(rig.run_dir.join("job/c1-1/claim")).unwrap()).unwrap();
    kill_process(Pid::from_raw(claim["pid"].as_i64().unwrap() as i32).unwrap(), Signal::KILL).unwrap();
    let evidence = evidence(rig.run(&attempt).await);
    assert!(evidence.contains("may still be running") && lives(rig), "{evidence}");
    rig.tools.kill_all(&attempt.call.job).await;
    assert!(!lives(rig));
}
