//! `abide chat` on a pseudo-terminal, read through a terminal emulator.

mod terminal;

use axum::body::Body;
use futures::StreamExt;
use rustix::process::Signal;

use crate::rig::*;
use terminal::*;

fn started(script: impl IntoIterator<Item = Say>) -> Rig {
    let mut rig = Rig::new();
    rig.model.script(script);
    rig.start();
    rig
}

fn only_job(rig: &Rig) -> String {
    let jobs = rig.get("/jobs")["jobs"].take();
    assert_eq!(jobs.as_array().unwrap().len(), 1, "{jobs}");
    str(&jobs[0]["id"]).to_owned()
}

#[test]
fn a_chat_is_steered_and_rides_through_a_kill() {
    let mut rig = started([shell(SLOW), text("It is **under way**.")]);
    let mut chat = Terminal::open(&rig, &[]);
    chat.types("Do the work\r");
    chat.sees("41001");
    chat.types("half a thou");
    chat.sees("› half a thou");
    rig.crash();
    chat.sees("The server has gone");
    rig.start();
    chat.sees("↻");
    chat.types("ght\r");
    chat.sees("◆ It is under way.");
    has(rig.model.told(), "half a thought");
    chat.sees("u1 shell: echo");
    chat.sees("│ 41001");
    rig.go();
    chat.sees("│ 41002");
    chat.sees("Answered");
    assert_eq!(rig.effects(), ["once"]);
    assert_eq!(chat.text().matches("Do the work").count(), 1);

    let job = only_job(&rig);
    chat.types("/end\r");
    chat.sees("■ The job is done");
    chat.sees_marks("●↻●◆");
    chat.types(CTRL_D);
    assert_eq!(chat.finish(), 0);
    has(chat.text(), &format!("chat {job}"));
}

#[test]
fn a_reply_streams_and_a_pause_sets_it_aside() {
    let (mut rig, rest) = (Rig::new(), Gate::default());
    let gate = rest.clone();
    let scripted = axum::routing::post(async move || {
        let chunk = |text, end| json!({"choices": [{"index": 0, "delta": {"content": text}, "finish_reason": end}]});
        let first = format!("data: {}\n\n", chunk("The first half", None));
        let last = async move {
            gate.pass().await;
            format!("data: {}\n\ndata: [DONE]\n\n", chunk(", and the second.", Some("stop")))
        };
        let chunks = futures::stream::iter([first]).chain(futures::stream::once(last));
        ([("content-type", "text/event-stream")], Body::from_stream(chunks.map(anyhow::Ok)))
    });
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    rig.set("providers.local.base_url", format!("http://{}/v1", listener.local_addr().unwrap()));
    RUNTIME.spawn(axum::serve(listener, axum::Router::new().route("/v1/chat/completions", scripted)).into_future());
    rig.start();
    let mut chat = Terminal::open(&rig, &[]);
    chat.types("Hello\r");
    for pause in [ESC, CTRL_C] {
        chat.sees("◆ The first half");
        chat.types(pause);
        chat.sees("/continue or a message");
        chat.loses("The first half");
        assert_eq!(rig.reaches(&only_job(&rig), "paused")["plan"], Value::Null);
        chat.types("/continue\r");
    }
    chat.sees("◆ The first half");
    until("the mark of a resume is faint", || chat.is_faint("◇"));
    chat.types("/cancel\r");
    chat.sees("■ The turn was cancelled");
    rest.open();
    chat.types("Again\r");
    chat.sees("◆ The first half, and the second.");
    chat.sees("Answered");
    assert_eq!(chat.text().matches("The first half").count(), 1);
    chat.sees_marks("●‖◇‖◇");
}

#[test]
fn an_approval_takes_only_a_deliberate_answer() {
    let gate = Gate::default();
    let effect = |word: &str| shell(&format!("echo {word} >> effects"));
    let rig = started([gate.before(effect("one")), effect("two"), effect("three"), text("Finished.")]);
    let mut chat = Terminal::open(&rig, &["--ask", "always"]);
    chat.types("Go\r");
    gate.awaits(1);
    // The keys wait in the terminal, and the chat meets them together with the held call.
    let job = only_job(&rig);
    chat.signal(Signal::STOP);
    chat.types("1\x7f\r");
    gate.open();
    rig.reaches(&job, "needs_approval");
    chat.signal(Signal::CONT);
    chat.sees("1-3 chooses");
    chat.types("\r");
    chat.pastes("1\r");
    chat.types("2");
    chat.sees("› 1\n  2");
    chat.sees("Tab goes to the choices");
    assert_eq!(rig.events(&job, "approval_decided").len() + rig.events(&job, "notice_queued").len(), 0);
    chat.types("\t1");

    chat.sees("command: echo two");
    chat.sees("Tab goes to the choices");
    chat.types("\x7f\x7f\x7f");
    chat.sees("1-3 chooses");
    chat.types("3not 2 now\r");
    chat.sees("command: echo three");
    has(rig.model.told(), "not 2 now");
    chat.sees("1-3 chooses");
    chat.types(&format!("{DOWN}{DOWN}\r"));
    chat.sees("Finished.");
    assert_eq!(rig.effects(), ["one", "three"]);
    has(rig.events(&job, "approval_decided")[2].to_string(), r#""always":true"#);
}

#[test]
fn a_long_call_can_be_read_whole_at_any_size() {
    let lines = Vec::from_iter((1..=40).map(|line| format!("echo line-{line}."))).join("\n");
    let rig = started([shell(&lines), text("Finished.")]);
    let mut chat = Terminal::open(&rig, &["--ask", "always"]);
    chat.types("Go\r");
    chat.sees("echo line-1.");
    chat.sees("More of the call below");
    chat.types(END);
    chat.sees("echo line-40.");
    for (rows, columns) in [(1, 1), (2, 3), (4, 9), (200, 2), (1, 200), (8, 30)] {
        chat.resize(rows, columns);
    }
    chat.sees("1 Yes  2 Always  3 No");
    chat.sees("Approve this call");
    chat.resize(60, 100);
    chat.sees("echo line-1.");
    chat.sees("echo line-40.");
    rig.ok(&["approve", str(&rig.job(&only_job(&rig))["approvals"][0]["id"])]);
    chat.sees("Finished.");
    chat.loses("Approve this");
}

#[test]
fn the_input_edits_wide_and_pasted_text_and_knows_its_commands() {
    let rig = started([text("Noted.")]);
    let mut chat = Terminal::open(&rig, &[]);
    chat.types(&format!("日本x語{LEFT}\x7f"));
    chat.sees("› 日本語");
    until("the cursor is after two wide characters", || chat.cursor().1 == 6);
    chat.types("\x05\ntwo\\\r");
    chat.pastes("/end\r\n\tfour\r");
    chat.types("five\r");
    chat.sees("Answered");
    assert_eq!(rig.job(&only_job(&rig))["task"], "日本語\ntwo\n/end\n\tfour\nfive");

    chat.types("/compact\r");
    chat.sees("There is no command /compact");
    chat.types("\x01 \r/etc/hosts is odd\r/tmp is full\r");
    until("the messages are heard", || rig.model.told().contains("/tmp is full"));
    let sent = rig.events(&only_job(&rig), "notice_queued");
    let sent = Vec::from_iter(sent.iter().map(|event| str(&event["notice"]["text"])));
    assert_eq!(sent, ["/compact", "/etc/hosts is odd", "/tmp is full"]);
    chat.types("/he\t\r");
    chat.sees("Abandon this turn");
}

#[test]
fn settings_are_shown_and_changed_with_their_comments_kept() {
    let rig = started([text("Hello.")]);
    let file = rig.home.join("abide.toml");
    let read = || std::fs::read_to_string(&file).unwrap();
    std::fs::write(&file, read() + "[limits]\nsteps = 77 # mine\n").unwrap();
    let mut chat = Terminal::open(&rig, &[&rig.submit()]);
    chat.types("/settings\r");
    chat.sees("77 steps");
    chat.types("/settings set limits.steps 88\r/settings get limits.steps\r");
    chat.sees("limits.steps  88");
    has(read(), "steps = 88 # mine");
    chat.types("/settings set limits.stepz 1\r");
    chat.sees("nothing was changed");
    lacks(read(), "stepz");
}

#[test]
fn a_desktop_is_set_up_taken_over_and_handed_back() {
    let gate = Gate::default();
    let rig = started([gate.before(text("Logged in."))]);
    let mut chat = Terminal::open(&rig, &[]);
    for key in ["agents.default.desktop own", "agents.default.reflect true", "desktop.permission when idle"] {
        chat.types(&format!("/settings set {key}\r"));
    }
    chat.types("/settings set desktop.idle 5m\r/settings set desktop.hold 3s\r/settings desktop add always app=gimp\r");
    chat.types("/settings desktop add never window=My Bank action=type\r");
    chat.sees("never window=My Bank action=type");
    chat.types("/settings desktop remove 3\r");
    chat.sees("There is no rule 3");
    chat.types("\x7f1\r");
    chat.sees("Removed the rule.");
    let (settings, rule) =
        (rig.get("/settings"), json!({"window": "My Bank", "action": "type", "permission": "never"}));
    assert_eq!(settings["desktop"], json!({"permission": "when-idle", "idle": "5m", "hold": "3s", "rules": [rule]}));
    assert_eq!(settings["agents"]["default"]["reflect"], true);

    chat.types("Log in\r");
    gate.awaits(1);
    chat.types("/hand-back\r");
    chat.sees("Not handed back: nobody has taken over");
    chat.types("/take over\r");
    chat.sees("/hand-back lets it go on");
    let job = only_job(&rig);
    chat.sees(&format!("abide open {job}"));
    let shown = rig.ok(&["show", &job]);
    has(&shown, "over by owner");
    lacks(&shown, "abide resume");
    gate.open();
    chat.types("/hand\t\r");
    chat.sees("◆ Logged in.");
    has(rig.model.told(), "handed it back");
}

#[test]
fn a_program_keeps_its_lines_and_its_calls_are_marked() {
    let code = "facts.phase = 'one';\nif (facts.phase) {\n  await tools.read_file({path: 'a'});\n}\n\
                rules.set({name: 'late', when: () => facts.late, raise: 'alarm', once: true});";
    let mut rig = crate::programs::patient();
    rig.write("a", "text");
    rig.model.script([crate::programs::program(code), text("Finished.")]);
    rig.start();
    let mut chat = Terminal::open(&rig, &["--ask", "changes"]);
    chat.types("Go\r");
    chat.sees("┃     if (facts.phase) {\n┃       await tools.read_file({path: 'a'});\n┃     }");
    let job = only_job(&rig);
    for command in [&["show", &job][..], &["inbox"], &["log", &job]] {
        let printed = rig.ok(command);
        let lines = Vec::from_iter(printed.lines().map(str::trim));
        code.lines().for_each(|line| assert!(lines.contains(&line.trim()), "{line} is not in:\n{printed}"));
    }
    chat.sees("1-3 chooses");
    chat.types("1");
    chat.sees("✓ ↳ by a program, read_file: a");
    chat.sees("Finished.");
    has(rig.ok(&["log", &job]), "in c1, read_file: a");
    has(rig.ok(&["show", &job]), "Fact     phase = \"one\"\nRule     late: when () => facts.late, raise alarm, once");
}

#[test]
fn a_message_that_was_not_sent_is_kept_and_a_signal_restores_the_terminal() {
    let rig = started([text("Hello.")]);
    for (signal, code) in [(Signal::TERM, 143), (Signal::HUP, 129)] {
        let mut chat = Terminal::open(&rig, &["--agent", "nobody"]);
        chat.types("Precious words\r");
        chat.sees("✗ Not sent:");
        chat.sees("› Precious words");
        chat.signal(signal);
        assert_eq!(chat.finish(), code);
        has(chat.text(), "Not sent:\nPrecious words");
    }
}

#[test]
fn a_long_job_scrolls_to_its_start_and_goes_on_after_leaving() {
    let reads = (0..300).map(|step| call("read_file", json!({"path": format!("file-{step}.")})));
    let mut rig = Rig::new();
    (0..300).for_each(|step| rig.write(&format!("file-{step}."), "text"));
    let job = rig.begin([calls(reads), shell(SLOW), text("Finished.")]);
    rig.awaits_effects(1);
    assert!(rig.job(&job)["revision"].as_u64().unwrap() > 600);
    let mut chat = Terminal::open(&rig, &[&job[..6]]);
    chat.sees("file-299.");
    chat.sees("│ 41001");
    chat.types(PAGE_UP);
    chat.sees("file-275.");
    chat.types(HOME);
    chat.sees("● Do the work.");
    chat.sees("✓ read_file: file-0.");
    chat.types("/quit\r");
    assert_eq!(chat.finish(), 0);
    has(chat.text(), "It goes on without you");
    rig.go();
    rig.reaches(&job, "done");
}

#[test]
fn it_says_what_a_review_needs_and_why_a_turn_ended() {
    let mut rig = started([shell(SLOW), shell("true")]);
    let job = rig.submit_with(json!({"kind": "chat", "limits": {"steps": 2}}));
    rig.awaits_effects(1);
    rig.reboot();
    let chat = Terminal::open(&rig, &[&job]);
    chat.sees(&format!("run `abide review {job}`"));
    rig.ok(&["review", &job, "--completed", "Seen."]);
    chat.sees("The turn ended early");
    chat.sees(&format!("The turn ended: {}", abide_core::text::head(str(&rig.job(&job)["reason"]), 30)));
}

#[test]
fn control_codes_reach_no_terminal() {
    const CODES: &str = "\x1b]0;title\x07\x1b[5m\u{9b}5m\u{202e}";
    let command = format!("printf '\\033]0;title\\007\\033[5m\\n'; {AWAIT_GO} # {CODES}");
    let rig = started([shell(&command), text(&format!("said &#27;[5m {CODES}"))]);
    let job = rig.submit_with(json!({"task": format!("task {CODES}"), "ask": "always"}));
    let mut chat = Terminal::open(&rig, &[&job]);
    chat.sees("1-3 chooses");
    chat.types("1");
    chat.sees(r"│ \u{1b}]0;title\u{7}");
    rig.go();
    chat.sees(r"said \u{1b}[5m \u{1b}]0;title");
    chat.sees("■ Done");
    chat.types("\x0f");
    chat.pastes(&format!("pasted {CODES}"));
    chat.sees(r"› pasted \u{1b}]0;title");
    chat.signal(Signal::TERM);
    chat.finish();
    let others = ["log", "watch"].map(|command| {
        let mut terminal = Terminal::run(&rig, &[command, "--full", &job]);
        assert_eq!(terminal.finish(), 0);
        terminal.bytes()
    });
    for printed in others.into_iter().chain([chat.bytes()]) {
        has(&printed, r"\u{1b}]0;title");
        ["\x1b]", "\x07", "\x1b[5m", "\u{9b}", "\u{202e}"].into_iter().for_each(|code| lacks(&printed, code));
    }
}

#[test]
fn it_works_after_a_login() {
    let mut rig = Rig::new();
    rig.set("server.listen", format!("{}:17411", own_address()));
    rig.model.script([shell(SLOW), text("Finished.")]);
    rig.start();
    let url = rig.url();
    let laptop = Rig::new();
    let mut login = laptop.program(env!("CARGO_BIN_EXE_abide"), &["login", &url]);
    assert_eq!(Running::from(login.stdin(std::fs::File::open(rig.home.join("token")).unwrap())).finish().code, 0);
    let mut chat = Terminal::open(&laptop, &["--dir", rig.project.to_str().unwrap()]);
    chat.types("Go\r");
    chat.sees("│ 41001");
    rig.crash();
    chat.sees("The server has gone");
    chat.types("Written meanwhile\r");
    chat.sees("Written meanwhile  (sending)");
    rig.start();
    chat.sees("Finished.");
    assert_eq!(rig.model.told().matches("Written meanwhile").count(), 1);
    assert_eq!(laptop.server_info(), Value::Null);
}

#[test]
fn it_refuses_without_a_terminal_or_a_job() {
    let rig = started([]);
    has(rig.wrong(&["chat"]), "needs a terminal");
    let mut chat = Terminal::run(&rig, &["chat", "nosuchjob"]);
    assert_eq!(chat.finish(), 2);
    has(chat.text(), "nosuchjob");
}
