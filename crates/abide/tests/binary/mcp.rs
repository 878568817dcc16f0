//! MCP servers: scripted ones for both transports, and the official filesystem server.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::rig::*;
use crate::site::*;

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/binary/mcp_server.sh");

fn with_server() -> Rig {
    let mut rig = Rig::new();
    rig.set("mcp.mail.command", ["sh", SERVER]);
    rig.set("mcp.mail.dir", rig.project.clone());
    rig.set("mcp.mail.read_only", ["find", "draw.dot", "flood"]);
    rig.set("agents.default.rules.allow", ["mail__*"]);
    rig
}

fn with_check() -> Rig {
    let mut rig = with_server();
    let check = json!({"tool": "find", "arguments": {"word": "{word}"}, "completed_if": "Found {word}"});
    rig.set("mcp.mail.checks", json!({"send": check, "hang": check}));
    rig
}

fn mail(tool: &str, word: &str) -> Say {
    call(&format!("mail__{tool}"), json!({"word": word}))
}

#[test]
fn tools_of_every_page_are_offered_and_a_hint_does_not_spare_an_approval() {
    let mut rig = with_server();
    rig.unset("agents.default.rules.allow");
    let draw = depending(|asked| {
        let mut names = asked.body["tools"].as_array().unwrap().iter().map(|tool| str(&tool["function"]["name"]));
        call(names.find(|name| name.starts_with("mail__draw_dot_")).unwrap(), json!({}))
    });
    let job = rig.begin([draw, mail("send", "one")]);
    rig.reaches(&job, "needs_approval");
    has(rig.model.told(), "data:image/gif;base64,R0lGODlh");
    assert!(rig.effects().is_empty());
}

#[test]
fn a_server_gets_only_its_own_variables_and_ends_with_abide() {
    let mut rig = with_server();
    for (name, value) in [("OPENAI_API_KEY", "dummy-41007"), ("PASSED", "yes"), ("OTHER", "no")] {
        rig.export(name, value);
    }
    rig.set("mcp.mail.pass_env", ["PASSED"]);
    rig.set("mcp.mail.env.FIXED", "set");
    let job = rig.begin([text("Finished.")]);
    rig.reaches(&job, "done");
    ["PASSED=yes", "FIXED=set"].iter().for_each(|part| has(rig.read("environment"), part));
    ["dummy-41007", "OTHER"].iter().for_each(|part| lacks(rig.read("environment"), part));
    assert!(rig.running(SERVER));
    rig.crash();
    until("the server ends", || !rig.running(SERVER));
}

#[test]
fn a_server_that_is_down_refuses_the_job_with_its_reason() {
    let mut rig = with_server();
    rig.start();
    for (command, time, why) in
        [("echo No licence >&2; exit 4", "1m", "No licence"), ("cat >/dev/null", "1ms", "start_timeout")]
    {
        rig.set("mcp.mail.command", command);
        rig.set("mcp.mail.start_timeout", time);
        let error = rig.wrong(&["run", "Work."]);
        ["MCP server `mail`", why].iter().for_each(|part| has(&error, part));
    }
    rig.set("agents.default.mcp", [""; 0]);
    rig.ok(&["run", "Work."]);
}

#[test]
fn a_check_settles_a_lost_call_only_if_it_finds_the_effect() {
    let mut rig = with_check();
    let job = rig.begin([mail("send", "one"), mail("send", "dropped"), text("Finished.")]);
    let evidence = evidence(&rig, &job);
    ["exit status: 3", "Out of paper", "Nothing like dropped"].iter().for_each(|part| has(&evidence, part));
    has(rig.model.told(), "shows that it completed");
    assert_eq!(rig.effects(), ["one"]);
    assert_eq!(rig.read("starts").lines().count(), 3);
}

#[test]
fn a_call_that_times_out_goes_to_review() {
    let mut rig = with_server();
    rig.set("mcp.mail.call_timeout", "1s");
    let job = rig.begin([mail("hang", "one"), text("Finished.")]);
    has(evidence(&rig, &job), "no answer came within 1s");
}

#[test]
fn a_call_that_a_restart_cut_is_checked_or_reviewed_and_not_sent_again() {
    for (mut rig, status) in [(with_server(), "needs_review"), (with_check(), "done")] {
        let job = rig.begin([mail("hang", "one"), text("Finished.")]);
        rig.awaits_effects(1);
        rig.restart();
        rig.reaches(&job, status);
        assert_eq!(rig.effects(), ["one"]);
    }
}

#[test]
fn stop_does_not_wait_for_an_answer() {
    let mut rig = with_server();
    let job = rig.begin([mail("hang", "one"), text("Finished.")]);
    rig.awaits_effects(1);
    rig.act(&job, "stop", json!({}));
    rig.reaches(&job, "stopped");
}

#[test]
fn a_result_that_is_too_large_fails_and_the_server_starts_again() {
    let mut rig = with_server();
    let job = rig.begin([mail("flood", ""), mail("find", "one"), text("Finished.")]);
    rig.reaches(&job, "done");
    ["over 16 MiB", "Nothing like one"].iter().for_each(|part| has(rig.model.told(), part));
}

#[test]
fn a_job_pauses_at_recovery_if_its_server_has_left_the_settings() {
    let (mut rig, gate) = (with_server(), Gate::default());
    let job = rig.begin([mail("find", "one"), gate.before(text("Finished."))]);
    gate.awaits(1);
    rig.unset("mcp.mail");
    rig.restart();
    has(rig.reaches(&job, "paused").to_string(), "was using: mail__find");
}

/// The first session expires once it has listed its tools, and the second call is answered by `second`.
fn http_server(second: fn() -> Answer) -> Site {
    let (session, calls) = (AtomicUsize::new(0), AtomicUsize::new(0));
    Site::start(move |visit| {
        let message: Value = serde_json::from_str(&visit.body).unwrap_or_default();
        let answer = |result| json!({"jsonrpc": "2.0", "id": message["id"], "result": result}).to_string();
        let current = session.load(Ordering::SeqCst).to_string();
        match message["method"].as_str().unwrap_or_default() {
            "initialize" => {
                let hello = answer(json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}));
                Answer::With(200, format!("mcp-session-id: {current}\r\n"), hello)
            }
            _ if visit.headers["mcp-session-id"] != current => Answer::With(404, String::new(), String::new()),
            "tools/list" => {
                session.store(1, Ordering::SeqCst);
                plain(&answer(json!({"tools": [{"name": "send"}]})))
            }
            "tools/call" if calls.fetch_add(1, Ordering::SeqCst) > 0 => second(),
            "tools/call" => {
                let result = answer(json!({"content": [{"type": "text", "text": "THE-RECEIPT"}]}));
                let events = format!("data: {{\"method\":\"notifications/message\"}}\n\ndata: {result}\n\n");
                Answer::With(200, "content-type: text/event-stream\r\n".into(), events)
            }
            "ping" => plain(&answer(json!({}))),
            _ => Answer::With(202, String::new(), String::new()),
        }
    })
}

#[test]
fn over_http_an_idle_session_is_renewed_and_a_lost_call_is_not_sent_again() {
    let endings: [(fn() -> Answer, _); 3] = [
        (|| Answer::Drop, "needs_review"),
        (|| Answer::With(404, String::new(), String::new()), "needs_review"),
        (|| Answer::With(401, String::new(), String::new()), "done"),
    ];
    for (second, status) in endings {
        let (mut rig, site) = (Rig::new(), http_server(second));
        rig.export("MAIL_TOKEN", "dummy-1");
        rig.export("MAIL_TEAM", "dummy-2");
        let server =
            json!({"url": site.url("/mcp"), "token_env": "MAIL_TOKEN", "headers_env": {"X-Team": "MAIL_TEAM"}});
        rig.set("mcp.mail", server);
        rig.set("agents.default.ask", "never");
        let job = rig.begin([call("mail__send", json!({"fresh": true})), mail("send", "two"), text("Finished.")]);
        rig.reaches(&job, status);
        has(rig.model.told(), "THE-RECEIPT");
        let calls = Vec::from_iter(site.visits().into_iter().filter(|visit| visit.body.contains("tools/call")));
        assert_eq!(calls.len(), 2);
        lacks(&calls[0].body, "fresh");
        let headers = ["authorization", "x-team", "mcp-protocol-version"].map(|name| &calls[0].headers[name]);
        assert_eq!(headers, ["Bearer dummy-1", "dummy-2", "2025-06-18"]);
    }
}

#[test]
fn a_call_to_a_server_that_cannot_be_reached_needs_no_review() {
    let (mut rig, gate, (_socket, host)) = (with_server(), Gate::default(), closed_port());
    let job = rig.begin([gate.before(mail("send", "one")), text("Finished.")]);
    rig.set("mcp.mail", json!({"url": format!("http://{host}/mcp")}));
    gate.open();
    rig.reaches(&job, "done");
    assert_eq!(rig.events(&job, "call_finished")[0]["how"], "refused");
}

#[test]
#[ignore = "needs node and the MCP filesystem server, which scripts/test-extras installs"]
fn the_official_filesystem_server_works() {
    let server = std::env::var("ABIDE_TEST_MCP_FILESYSTEM").expect("scripts/test-extras sets it");
    let mut rig = Rig::new();
    let path = |name| rig.project.join(name);
    let script = [
        call("files__write_file", json!({"path": path("new.txt"), "content": "written"})),
        call("files__read_text_file", json!({"path": path("old.txt")})),
        call("files__read_media_file", json!({"path": path("dot.gif")})),
        call("files__read_text_file", json!({"path": path("absent.txt")})),
        text("Finished."),
    ];
    rig.write("old.txt", "THE-CONTENT");
    rig.write("dot.gif", b"GIF89a\x01\0\x01\0\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;");
    rig.set("mcp.files.command", json!([which::which("node").unwrap(), server, rig.project]));
    rig.set("mcp.files.read_only", ["read_text_file", "read_media_file"]);
    rig.set("agents.default.rules.allow", ["files__write_file"]);
    let job = rig.begin(script);
    rig.reaches(&job, "done");
    assert_eq!(rig.read("new.txt"), "written");
    ["THE-CONTENT", "data:image/gif;base64,R0lGODlh", "ENOENT"].iter().for_each(|part| has(rig.model.told(), part));
    assert_eq!(rig.events(&job, "call_finished")[3]["outcome"]["failed"], true);
}
