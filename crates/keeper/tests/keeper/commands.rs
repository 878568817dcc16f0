use std::time::Duration;

use abide_keeper::{Cut, Ending, OUTPUT_CAP_BYTES, State};
use rustix::process::{Signal, getsid};

use crate::rig::{AWAIT_GO, Rig, exit, held, launch, runs, signal, text, until};

tests![
    output_keeps_its_order_and_the_status_is_recorded,
    a_command_outlives_its_server_and_inherits_nothing_from_it,
    output_over_the_cap_loses_its_middle,
    a_timeout_ends_the_tree,
    a_child_with_the_pipe_does_not_hold_the_call,
    the_keeper_goes_when_the_last_child_does,
    ending_gives_a_grace_and_then_kills,
    a_signal_meant_for_the_server_cuts_nothing,
    a_shutdown_is_told_from_an_ordinary_signal,
    a_lost_keeper_leaves_its_output,
    a_command_that_cannot_start_says_why,
    a_keeper_is_followed_and_ended_after_its_folder_is_gone,
];

fn output_keeps_its_order_and_the_status_is_recorded() {
    let rig = Rig::new();
    let keeper = rig.launch("cat; echo one; echo two >&2; echo three; exit 7");
    let exit = exit(&keeper);
    assert_eq!((exit.ending, exit.cut, exit.left_running), (Ending::Status(7), None, false));
    assert_eq!(text(&keeper), "one\ntwo\nthree\n");
}

fn a_command_outlives_its_server_and_inherits_nothing_from_it() {
    let rig = Rig::new();
    rig.touch("launch");
    let script = format!(
        "echo $PPID > keeper; {AWAIT_GO}; echo \"secret=$SECRET\"; (echo >&9) 2>/dev/null || echo closed; kill -HUP $$"
    );
    let mut server = rig.server(&std::env::current_exe().unwrap(), &script);
    let pid = rig.pid("keeper");
    assert_eq!(getsid(Some(pid)), Ok(pid));
    server.kill().unwrap();
    server.wait().unwrap();

    let keeper = held(&rig.site.folder("served", "c1-1").unwrap());
    assert_eq!(keeper.state().unwrap(), State::Running);
    rig.touch("go");
    assert_eq!(exit(&keeper).ending, Ending::Signal(Signal::HUP.as_raw()));
    assert_eq!(text(&keeper), "secret=\nclosed\n");
}

fn output_over_the_cap_loses_its_middle() {
    let rig = Rig::new();
    let keeper = rig.launch("printf first; head -c 40000000 /dev/zero; printf last");
    assert_eq!(exit(&keeper).ending, Ending::Status(0));
    let output = keeper.output(u64::MAX).unwrap();
    assert!(output.head.starts_with(b"first") && output.tail.ends_with(b"last"));
    assert_eq!((output.head.len() + output.tail.len()) as u64, OUTPUT_CAP_BYTES);
    assert_eq!(output.dropped_bytes, 40_000_009 - OUTPUT_CAP_BYTES);
    assert!(rig.folder().path().join("output").metadata().unwrap().len() < OUTPUT_CAP_BYTES + 100_000);
}

fn a_timeout_ends_the_tree() {
    let rig = Rig::new();
    let mut order = rig.order("sleep 300 & yes");
    order.timeout = Duration::from_millis(200);
    let exit = exit(&launch(&rig.folder(), &order));
    assert_eq!((exit.cut, exit.left_running), (Some(Cut::Timeout), false));
    assert_ne!(rig.folder().survivors().map(|count| count > 0), Some(true));
}

fn a_child_with_the_pipe_does_not_hold_the_call() {
    let rig = Rig::new();
    let child = "head -c 1000000 /dev/zero && echo yes > drained; sleep 300";
    let keeper = rig.launch(&format!("({AWAIT_GO}; {child}) & echo $! > child; echo done"));
    assert!(exit(&keeper).left_running);
    rig.touch("go");
    rig.line("drained");
    assert_eq!(text(&keeper), "done\n");
    rig.folder().release().unwrap();
    assert!(runs(rig.pid("child")) && keeper.is_alive().unwrap() && !rig.folder().path().join("output").exists());

    rig.site.clear("job").unwrap();
    assert!(!runs(rig.pid("child")) && !keeper.is_alive().unwrap() && !rig.path("run/job").exists());
}

fn the_keeper_goes_when_the_last_child_does() {
    let rig = Rig::new();
    let keeper = rig.launch(&format!("({AWAIT_GO}) &"));
    exit(&keeper);
    assert!(keeper.is_alive().unwrap());
    rig.touch("go");
    until("the keeper's end", || (!keeper.is_alive().unwrap()).then_some(()));
}

fn ending_gives_a_grace_and_then_kills() {
    let rig = Rig::new();
    let keeper = rig.launch(
        r#"sh -c 'trap "" TERM; echo $$ > deaf; while :; do sleep 300 & sleep 0.02; done' &
           sh -c 'trap "echo tidied; exit" TERM; echo $$ > stopped; while :; do sleep 0.02; done' &
           wait"#,
    );
    let pids = [rig.pid("deaf"), rig.pid("stopped")];
    signal(pids[1], Signal::STOP);
    keeper.end().unwrap();
    let exit = exit(&keeper);
    assert_eq!((exit.cut, exit.left_running), (Some(Cut::Request), false));
    assert!(!pids.into_iter().any(runs) && !keeper.is_alive().unwrap());
    assert!(text(&keeper).contains("tidied"));
}

fn a_signal_meant_for_the_server_cuts_nothing() {
    let rig = Rig::new();
    let keeper = rig.launch("kill -TERM $PPID; kill -HUP $PPID; kill -INT $PPID; kill -QUIT $PPID; echo whole");
    let exit = exit(&keeper);
    assert!(exit.keeper_signalled && !exit.looks_like_shutdown());
    assert_eq!((exit.ending, text(&keeper).as_str()), (Ending::Status(0), "whole\n"));
}

fn a_shutdown_is_told_from_an_ordinary_signal() {
    assert!(exit(&Rig::new().launch("kill -TERM $PPID $$")).looks_like_shutdown());
    let alone = exit(&Rig::new().launch("kill -TERM 0"));
    assert!(alone.ending == Ending::Signal(Signal::TERM.as_raw()) && !alone.keeper_signalled);
}

fn a_lost_keeper_leaves_its_output() {
    let rig = Rig::new();
    let keeper = rig.launch(&format!("echo $PPID > keeper; echo partial; {AWAIT_GO}"));
    until("output", || (text(&keeper) == "partial\n").then_some(()));
    signal(rig.pid("keeper"), Signal::KILL);
    keeper.wait().unwrap();
    let keeper = held(&rig.folder());
    assert_eq!((keeper.state().unwrap(), text(&keeper).as_str()), (State::Lost, "partial\n"));
    assert!(rig.folder().launch(&rig.order("true")).is_err());
}

fn a_command_that_cannot_start_says_why() {
    let rig = Rig::new();
    let mut order = rig.order("true");
    order.dir = rig.path("gone");
    let ending = exit(&launch(&rig.folder(), &order)).ending;
    assert!(matches!(&ending, Ending::NotStarted(cause) if cause.contains("gone: No such file")), "{ending:?}");
}

fn a_keeper_is_followed_and_ended_after_its_folder_is_gone() {
    let rig = Rig::new();
    let keeper = rig.launch("echo kept; echo $$ > command; exec sleep 300");
    let pid = rig.pid("command");
    std::fs::remove_dir_all(rig.path("run")).unwrap();
    keeper.end().unwrap();
    assert_eq!((exit(&keeper).cut, text(&keeper).as_str(), runs(pid)), (Some(Cut::Request), "kept\n", false));
}
