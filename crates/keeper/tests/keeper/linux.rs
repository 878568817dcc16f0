use std::fs;

use abide_keeper::{Ending, State};
use rustix::process::{Resource, Rlimit, Signal, prlimit};

use crate::rig::{AWAIT_GO, Rig, exit, held, runs, signal, text, until};

tests![
    ending_reaches_a_deaf_grandchild_in_another_session,
    ending_catches_a_process_that_keeps_forking_and_exiting,
    survivors_of_a_lost_keeper_are_found_and_ended,
    a_server_started_by_a_command_does_not_end_with_that_job,
    keepers_are_launched_after_the_executable_is_replaced,
    a_disk_that_takes_no_more_costs_output_only,
    a_disk_that_takes_no_more_ends_a_dialogue,
];

const DEAF: &str = r#"(setsid env -i /bin/sh -c 'trap "" TERM; echo $$ > deaf; exec sleep 300' &)"#;

fn ending_reaches_a_deaf_grandchild_in_another_session() {
    let rig = Rig::new();
    let keeper = rig.launch(&format!("{DEAF}; sleep 300"));
    let deaf = rig.pid("deaf");
    keeper.end().unwrap();
    assert!(!runs(deaf) && !exit(&keeper).left_running);
}

fn ending_catches_a_process_that_keeps_forking_and_exiting() {
    let rig = Rig::new();
    fs::write(rig.path("hop"), "trap '' TERM; echo yes >> hopping; [ -e hop ] && { sh hop & }").unwrap();
    let keeper = rig.launch("setsid sh hop; sleep 300");
    rig.line("hopping");
    keeper.end().unwrap();
    assert!(!exit(&keeper).left_running);
}

fn survivors_of_a_lost_keeper_are_found_and_ended() {
    let rig = Rig::new();
    let neighbour = rig.site.folder("job", "c1-10").unwrap();
    let neighbour = crate::rig::launch(&neighbour, &rig.order("sleep 300"));
    let unmarked = r#"env -i /bin/sh -c 'trap "" TERM; echo $$ > child; exec sleep 300'"#;
    let keeper = rig.launch(&format!("echo $PPID > keeper; echo $$ > command; {unmarked}; true"));
    let pids = [rig.pid("command"), rig.pid("child")];
    signal(rig.pid("keeper"), Signal::KILL);
    keeper.wait().unwrap();
    assert_eq!(rig.folder().survivors(), Some(2));

    rig.folder().end().unwrap();
    assert!(!pids.into_iter().any(runs));
    assert_eq!((rig.folder().survivors(), neighbour.state().unwrap()), (Some(0), State::Running));
}

fn a_server_started_by_a_command_does_not_end_with_that_job() {
    let rig = Rig::new();
    rig.touch("launch");
    let executable = std::env::current_exe().unwrap();
    let server = format!("'{}' {} 'echo $$ > other; sleep 300'", executable.display(), crate::rig::SERVER_MODE);
    let keeper = rig.launch(&format!("{server} & sleep 300 & echo $! > child"));
    exit(&keeper);
    let pids = ["server", "other", "child"].map(|name| rig.pid(name));
    rig.site.clear("job").unwrap();
    assert_eq!(pids.map(runs), [true, true, false]);
    assert!(!keeper.is_alive().unwrap());
}

fn keepers_are_launched_after_the_executable_is_replaced() {
    let rig = Rig::new();
    // Copied by another process: a descriptor open for writing here could leak into a fork, and make the file busy.
    let copy = rig.path("copy");
    assert!(
        std::process::Command::new("cp").arg(std::env::current_exe().unwrap()).arg(&copy).status().unwrap().success()
    );
    let mut server = rig.server(&copy, "echo yes > ran");
    rig.pid("server");
    fs::remove_file(&copy).unwrap();
    fs::write(&copy, "not a program").unwrap();
    rig.touch("launch");
    rig.line("ran");
    assert_eq!(exit(&held(&rig.site.folder("served", "c1-1").unwrap())).ending, Ending::Status(0));
    server.kill().unwrap();
    server.wait().unwrap();
}

/// A limit on file size stands in for the full disk, which only root could arrange.
fn a_disk_that_takes_no_more_costs_output_only() {
    let rig = Rig::new();
    let keeper = rig.launch(&format!("echo $PPID > keeper; echo saved; {AWAIT_GO}; head -c 500000 /dev/zero; exit 4"));
    until("output", || (text(&keeper) == "saved\n").then_some(()));
    prlimit(Some(rig.pid("keeper")), Resource::Fsize, Rlimit { current: Some(1024), maximum: Some(1024) }).unwrap();
    rig.touch("go");
    let exit = exit(&keeper);
    assert!(exit.ending == Ending::Status(4) && exit.spool_error.is_some());
    let output = keeper.output(u64::MAX).unwrap();
    assert!(output.head.starts_with(b"saved\n"));
    assert_eq!(output.head.len() as u64 + output.unsaved_bytes, 500_006);
}

fn a_disk_that_takes_no_more_ends_a_dialogue() {
    let rig = Rig::new();
    let order = rig.order(&format!("echo $PPID > keeper; {AWAIT_GO}; seq 1000; exec sleep 600"));
    let keeper = crate::rig::launch(&rig.folder(), &order.in_dialogue(abide_keeper::Dialogue::default()));
    prlimit(Some(rig.pid("keeper")), Resource::Fsize, Rlimit { current: Some(1024), maximum: Some(1024) }).unwrap();
    rig.touch("go");
    assert!(exit(&keeper).fault.unwrap().contains("could not be written to disk"));
}
