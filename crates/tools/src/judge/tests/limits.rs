use abide_core::Judgement;

use super::Machine;

const LONGEST: usize = 128 * 1024 - 1;

/// As many of `open` and of `close` as the longest command has room for.
fn filled(head: &str, open: &str, close: &str, tail: &str) -> String {
    let times = (LONGEST - head.len() - tail.len() - 1) / (open.len() + close.len());
    format!("{head}{}a{}{tail}", open.repeat(times), close.repeat(times))
}

/// The parser neither panicked nor ran into the deadline.
#[track_caller]
fn assert_finishes(machine: &Machine, command: &str) {
    let judgement = machine.judge(command);
    let gave_up = matches!(&judgement, Judgement::Sensitive(why) if why.starts_with("could not be judged"));
    assert!(!gave_up, "{:?}", command.chars().take(200).collect::<String>());
}

#[test]
fn what_does_not_parse_is_held() {
    Machine::new().check("could not be parsed", &["echo 'a", "if a; then b", "ls )", "sh -c 'echo \"a'", "echo $(ls"]);
}

#[test]
fn deep_nesting_is_held() {
    let machine = Machine::new();
    for (open, close) in [
        ("( ", " )"),
        ("{ ", ";}"),
        ("$(", ")"),
        ("\"$(", ")\""),
        ("${a:-", "}"),
        ("$((", "))"),
        ("{a,", ""),
        ("`$(", ""),
    ] {
        machine.check("nested too deeply", &[&filled("", open, close, "")]);
    }
    let nest = |open: &str, close: &str, times| format!("{}ls{}", open.repeat(times), close.repeat(times));
    machine
        .check("nested too deeply", &[&nest("eval ", "", 40), &nest("env ", "", 40), &nest("if a; then ", "; fi", 40)]);
    machine.check("Ordinary", &[&nest("( ", " )", 30), &nest("echo $(", ")", 12)]);
}

#[test]
fn a_long_command_is_judged_to_its_end() {
    let machine = Machine::new();
    for (head, part, tail) in [
        ("", "ls a;", ""),
        ("", "a|", ""),
        ("", "a&&", ""),
        ("cat ", "a ", ""),
        ("cat <<E\n", "fn a() { \"it's\" }\n", "\nE"),
    ] {
        machine.check("git push", &[&filled(head, part, "", &format!("{tail}\ngit push"))]);
    }
}

#[test]
fn a_short_command_cannot_multiply() {
    let machine = Machine::new();
    machine.check("too much text", &[&format!("a=aa;{}", "a=$a$a;".repeat(60))]);
    let calls: String = (1..25).map(|n| format!("f{n}() {{ f{0}; f{0}; f{0}; }};", n - 1)).collect();
    let loops = format!("{}ls{}", "for a in 1 2 3 4 5 6; do ".repeat(25), "; done".repeat(25));
    machine.check("git push", &[&format!("{calls} f24; git push"), &format!("{loops}; git push")]);
}

#[test]
fn awkward_shapes_overflow_no_stack_and_finish() {
    let machine = Machine::new();
    for (head, open, close, tail) in [
        ("", "! ", "", ""),
        ("", "time ", "", ""),
        ("", "case a in a) ", "", ""),
        ("", "if a; then b; el", "", ""),
        ("[[ ", "! ", "", " ]]"),
        ("[[ ", "a && ", "", " ]]"),
        ("echo $((", "!", "", "))"),
        ("echo $((", "1+", "", "))"),
        ("((", "a=", "", "))"),
        ("echo ", "${a:-')'", "}", ""),
        ("echo ", "$(echo ')' ", ")", ""),
        ("echo ", "$(a)", "", ""),
        ("echo ", "`a`", "", ""),
        ("echo ", "{a,')'", "", ""),
        ("echo ", "$a", "", ""),
        ("", "a[", "", ""),
        ("", "cd a;", "", ""),
        ("touch ", "a/", "", ""),
        ("cat ", "<<a ", "", ""),
        ("find ", "a ", " -exec a {} +", ""),
        ("", "`$(')' ", "", ""),
        ("[[ ", "( ')' && ", "", ""),
        ("echo ", "\"${a:-\"}\"", "", ""),
        ("echo ", "${a:-'}'", "", ""),
        ("", "`(", "", ""),
        ("", "\"`", "", ""),
        ("", "`${a:-", "", ""),
    ] {
        assert_finishes(&machine, &filled(head, open, close, tail));
    }
    assert_finishes(&machine, &format!("{}{}", "`$(".repeat(8), "a;".repeat(2000)));
}

#[test]
fn many_backquotes_hide_nothing() {
    let (machine, notes) = (Machine::new(), "Use `rm a` or `b`.\n".repeat(9));
    machine.check("Ordinary", &[&format!("cat > a <<'E'\n{notes}E"), &format!("echo '{notes}' \"`ls -l`\" `pwd`")]);
    machine.check("deletes files", &[&format!("cat > a <<E\n{notes}E"), &format!("sh <<'E'\necho \"{notes}\"\nE")]);
    machine.check("use $( ) instead", &[&notes]);
}

#[test]
fn jumbled_syntax_is_always_judged() {
    let pieces: Vec<_> = "$( ) ( (( )) ${ } { ` ' \" \\ $ <<E \nE\n < > & | ; é a = [[ ]] ~ * # $' sh -c eval git \
     find -exec xargs env - coproc case in <( $(( ')' '}'"
        .split(' ')
        .chain([" "; 8])
        .collect();
    let (machine, mut random) = (Machine::new(), fastrand::Rng::with_seed(7));
    for _ in 0..1000 {
        let command: String = (0..random.usize(1..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        assert_finishes(&machine, &command);
        // Backtracking would not get through this.
        assert_finishes(&machine, &command.repeat(40));
    }
}
