use std::fs::{self, File};
use std::io::Read;

use abide_keeper::{Cut, Dialogue, Ending, Heard, Keeper, MAX_LINE_BYTES, State};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Signal;

use crate::rig::{AWAIT_GO, Rig, exit, held, launch, runs, signal, text, until};

tests![
    each_number_is_fed_once_and_in_order_across_servers,
    a_huge_line_passes_both_ways_and_a_deaf_command_blocks_nothing,
    a_command_that_closes_its_input_goes_on,
    only_whole_lines_are_read_and_stderr_is_apart,
    the_bells_ring_for_a_line_and_for_the_end,
    what_the_command_left_is_ended_before_its_exit_is_known,
    output_past_a_limit_ends_the_command_with_a_cause,
    a_lost_keeper_leaves_its_lines_readable,
    a_release_frees_all_but_the_claim,
];

fn talk(rig: &Rig, script: &str) -> Keeper {
    launch(&rig.folder(), &rig.order(script).in_dialogue(Dialogue::default()))
}

/// All the lines from `offset` to the command's end.
fn rest(keeper: &Keeper, mut offset: u64) -> Vec<String> {
    keeper.wait().unwrap();
    let mut all = Vec::new();
    while let Heard::Lines(lines, next) = keeper.lines(offset).unwrap() {
        all.extend(lines);
        offset = next;
    }
    assert_eq!(keeper.lines(offset).unwrap(), Heard::End);
    all
}

fn next(keeper: &Keeper, offset: u64) -> (Vec<String>, u64) {
    until("a line", || match keeper.lines(offset).unwrap() {
        Heard::Lines(lines, offset) => Some((lines, offset)),
        Heard::NotYet | Heard::End => None,
    })
}

fn rings(bell: &File, within_s: i64) -> bool {
    let limit = Timespec { tv_sec: within_s, tv_nsec: 0 };
    poll(&mut [PollFd::new(bell, PollFlags::IN)], Some(&limit)).unwrap() > 0
}

fn each_number_is_fed_once_and_in_order_across_servers() {
    let rig = Rig::new();
    let first = talk(&rig, "cat");
    first.send(1, "one").unwrap();
    let (lines, offset) = next(&first, 0);
    assert_eq!(lines, ["one"]);
    drop(first);
    // What a server leaves that dies while it writes a line, and one that dies before it tells the keeper.
    let input = rig.folder().path().join("input");
    fs::write(input.join(".tmpHalf"), "tw").unwrap();
    fs::write(input.join("3"), "three\n").unwrap();

    let second = held(&rig.folder());
    for (number, line) in [(1, "one again"), (3, "three again"), (2, "two"), (2, "two again")] {
        second.send(number, line).unwrap();
    }
    assert!(second.send(4, "four\nfive").is_err());
    second.close_input().unwrap();
    assert_eq!(rest(&second, offset), ["two", "three"]);
    assert_eq!(exit(&second).ending, Ending::Status(0));
    second.send(4, "too late").unwrap();
}

fn a_huge_line_passes_both_ways_and_a_deaf_command_blocks_nothing() {
    let rig = Rig::new();
    let keeper = talk(&rig, &format!("{AWAIT_GO}; echo awake; head -n 1; exec sleep 600"));
    let line = "é0123456789".repeat(2 << 20);
    keeper.send(1, &line).unwrap();
    rig.touch("go");
    let (mut lines, offset) = next(&keeper, 0);
    if lines.len() == 1 {
        lines.extend(next(&keeper, offset).0);
    }
    assert!(lines == ["awake", &line]);
    keeper.send(2, &line).unwrap();
    keeper.end().unwrap();
    assert_eq!(exit(&keeper).cut, Some(Cut::Request));
}

fn a_command_that_closes_its_input_goes_on() {
    let rig = Rig::new();
    let keeper = talk(&rig, &format!("exec <&-; echo closed; {AWAIT_GO}; echo done"));
    let (_, offset) = next(&keeper, 0);
    keeper.send(1, "unheard").unwrap();
    rig.touch("go");
    assert_eq!(rest(&keeper, offset), ["done"]);
    assert_eq!(exit(&keeper).fault, None);
}

fn only_whole_lines_are_read_and_stderr_is_apart() {
    let rig = Rig::new();
    let keeper = talk(&rig, &format!("printf 'a\\nb'; echo oops >&2; {AWAIT_GO}; echo c; seq 3000000; printf torn"));
    assert_eq!(next(&keeper, 0), (vec!["a".to_owned()], 2));
    assert_eq!(keeper.lines(2).unwrap(), Heard::NotYet);
    rig.touch("go");
    // More than a command's output may be before its middle is dropped.
    let lines = rest(&keeper, 2);
    assert_eq!((lines.len(), &*lines[0], &*lines[3_000_000]), (3_000_001, "bc", "3000000"));
    assert_eq!(text(&keeper), "oops\n");
}

fn the_bells_ring_for_a_line_and_for_the_end() {
    let rig = Rig::new();
    let keeper = talk(&rig, "cat");
    let (mut output, end) = (keeper.output_bell().unwrap(), keeper.exit_bell().unwrap());
    assert!(!rings(&output, 0));
    keeper.send(1, "one").unwrap();
    assert!(rings(&output, 60));
    assert_eq!(output.read(&mut [0; 8]).unwrap(), 1);
    assert!(!rings(&output, 0) && !rings(&end, 0));
    keeper.close_input().unwrap();
    assert!(rings(&end, 60) && rings(&output, 60));
    assert!(matches!(keeper.state().unwrap(), State::Exited(_)));
}

fn what_the_command_left_is_ended_before_its_exit_is_known() {
    let rig = Rig::new();
    let apart = if cfg!(all(target_os = "linux", not(feature = "portable"))) { "setsid" } else { "" };
    let keeper = talk(&rig, &format!("{apart} sh -c 'trap \"\" TERM; echo $$ >left; exec sleep 600' & read x; exit 3"));
    let left = rig.pid("left");
    keeper.close_input().unwrap();
    let exit = exit(&keeper);
    assert_eq!((exit.ending, exit.cut, runs(left)), (Ending::Status(3), None, false));
}

fn output_past_a_limit_ends_the_command_with_a_cause() {
    let rig = Rig::new();
    let keeper = talk(&rig, &format!("echo kept; head -c {} /dev/zero; echo; exec sleep 600", MAX_LINE_BYTES + 1));
    assert_eq!(rest(&keeper, 0), ["kept"]);
    assert_eq!(exit(&keeper).fault.unwrap(), "it printed a line of more than 64 MiB");

    let order = rig.order("yes; exec sleep 600").in_dialogue(Dialogue { max_output_bytes: 1 << 20 });
    let keeper = launch(&rig.site.folder("job", "v2").unwrap(), &order);
    assert_eq!(exit(&keeper).fault.unwrap(), "it printed more than 1 MiB in all");
}

fn a_lost_keeper_leaves_its_lines_readable() {
    let rig = Rig::new();
    let keeper = talk(&rig, "echo $PPID >keeper; echo said; cat");
    let bell = keeper.exit_bell().unwrap();
    next(&keeper, 0);
    signal(rig.pid("keeper"), Signal::KILL);
    assert!(rings(&bell, 60));
    assert_eq!(rest(&keeper, 0), ["said"]);
    assert_eq!(keeper.state().unwrap(), State::Lost);
}

fn a_release_frees_all_but_the_claim() {
    let rig = Rig::new();
    let secret = rig.folder().secret().unwrap();
    let keeper = talk(&rig, "echo said; exec sleep 600");
    assert_eq!((secret.len(), rig.folder().secret().unwrap()), (32, secret));
    next(&keeper, 0);
    keeper.send(2, "waits for the first").unwrap();
    keeper.end().unwrap();
    rig.folder().release().unwrap();
    assert!(["input", "stdout", "output", "secret"].iter().all(|name| !rig.folder().path().join(name).exists()));
    assert_eq!(held(&rig.folder()).lines(0).unwrap(), Heard::End);
}
