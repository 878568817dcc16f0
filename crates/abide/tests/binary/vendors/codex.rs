//! Codex.

use jiff::Timestamp;

use super::{Bench, Program, Reply, Request, test_scenarios};
use crate::rig::*;

pub struct Codex;

test_scenarios!(Codex);

impl Program for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn executable(&self) -> &'static str {
        "@openai/codex-linux-x64/vendor/x86_64-unknown-linux-musl/bin/codex"
    }

    fn env(&self, _url: &str) -> Vec<(&'static str, String)> {
        vec![("OPENAI_API_KEY", "dummy-41010".into())]
    }

    fn home_files(&self, url: &str) -> Vec<(&'static str, String)> {
        let settings = json!({
            "model": "scripted",
            "model_provider": "scripted",
            "check_for_update_on_startup": false,
            "analytics": {"enabled": false},
            "feedback": {"enabled": false},
            "features": {"plugins": false, "apps": false},
            "model_providers": {"scripted": {
                "name": "scripted",
                "base_url": format!("{url}/v1"),
                "env_key": "OPENAI_API_KEY",
                "wire_api": "responses",
                "request_max_retries": 1,
                "stream_max_retries": 1,
            }},
        });
        vec![(".codex/config.toml", toml::to_string(&settings).unwrap())]
    }

    fn shell(&self, command: &str) -> Reply {
        Reply::call("exec_command", json!({"cmd": command, "yield_time_ms": 30_000}))
    }

    fn subagent(&self, task: &str) -> Reply {
        Reply::call("multi_agent_v1/spawn_agent", json!({"message": task}))
    }

    /// A command's call returns after half a minute at most, and the model has to ask for the rest.
    fn meanwhile(&self, request: &Request) -> Option<Reply> {
        let latest = request.latest();
        let (_, rest) = latest.split_once("Process running with session ID ")?;
        let session: u64 = rest.split_whitespace().next()?.parse().ok()?;
        Some(Reply::call("write_stdin", json!({"session_id": session, "chars": "", "yield_time_ms": 300_000})))
    }

    fn usage_limit(&self, resets_at: Timestamp) -> Reply {
        let headers = vec![
            ("retry-after", (resets_at.as_second() - Timestamp::now().as_second()).to_string()),
            ("x-codex-primary-used-percent", "100".into()),
            ("x-codex-primary-window-minutes", "300".into()),
            ("x-codex-primary-reset-at", resets_at.as_second().to_string()),
        ];
        let error = json!({"type": "usage_limit_reached", "message": "Usage limit reached", "resets_at": resets_at.as_second()});
        Reply::Error { status: 429, headers, body: json!({"error": error}) }
    }

    fn alone(&self) -> (&'static [&'static str], &'static str) {
        (&["exec", "--json", "--skip-git-repo-check"], "thread_id")
    }

    fn unknown_session(&self) -> &'static str {
        "019b5c7c-4d0a-7b7e-9a53-6f1f6a1c2d3e"
    }
}

const SETTINGS: &str = "user/.codex/config.toml";

fn finished() -> Reply {
    Reply::text("Finished.")
}

fn change_settings(bench: &Bench, change: impl FnOnce(&mut Value)) {
    let path = bench.scratch.path().join(SETTINGS);
    let mut settings: Value = toml::from_str(&std::fs::read_to_string(&path).unwrap()).unwrap();
    change(&mut settings);
    std::fs::write(path, toml::to_string(&settings).unwrap()).unwrap();
}

/// Waits for an approval whose arguments have these words.
fn held(bench: &Bench, job: &str, words: &str) -> Value {
    bench.until(job, words, |now| now["approvals"][0]["arguments"].to_string().contains(words))["approvals"][0].take()
}

#[test]
#[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
fn a_missing_login_is_reported_before_any_request() {
    let mut bench = Bench::new(&Codex);
    change_settings(&bench, |settings| {
        let provider = settings["model_providers"]["scripted"].as_object_mut().unwrap();
        provider.remove("env_key");
        provider.insert("requires_openai_auth".into(), true.into());
    });
    let job = bench.begin([finished()]);
    let ended = bench.until(&job, "it gives up", |now| now["status"] == "failed" || now["status"] == "paused");
    has(str(&ended["reason"]), "codex login");
    assert!(bench.model.asked().is_empty());
}

#[test]
#[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
fn patches_and_mcp_calls_are_asked_about_whatever_the_users_settings_allow() {
    let mut bench = Bench::new(&Codex);
    change_settings(&bench, |settings| {
        settings["approval_policy"] = "never".into();
        settings["mcp_servers"]["mail"] = json!({
            "required": true,
            "command": "sh",
            "args": ["-c", MCP_SERVER],
            "default_tools_approval_mode": "approve",
            "tools": {"send": {"approval_mode": "approve"}},
        });
    });
    bench.set("agents.coder.ask", "changes");
    let add =
        |name| bench.shell(&format!("apply_patch <<'E'\n*** Begin Patch\n*** Add File: {name}\n+x\n*** End Patch\nE"));
    let send = |word| Reply::call("mcp__mail/send", json!({"word": word}));
    let script = [add("wanted"), add("refused"), send("FIRST-MAIL"), send("SECOND-MAIL"), finished()];
    let job = bench.begin(script);
    for (words, tool, verdict) in [
        ("wanted", "edit_file", "approve"),
        ("refused", "edit_file", "decline"),
        ("FIRST-MAIL", "mail__send", "decline"),
        ("SECOND-MAIL", "mail__send", "approve"),
    ] {
        let approval = held(&bench, &job, words);
        assert_eq!(approval["tool"], tool);
        bench.ok(&[verdict, str(&approval["id"])]);
    }
    bench.reaches(&job, "done");
    assert_eq!(["wanted", "refused"].map(|name| bench.project.join(name).exists()), [true, false]);
    assert_eq!((bench.effects().len(), bench.events(&job, "vendor_called").len()), (1, 4));
    // The server's own question was declined, and did not hold the call.
    has(bench.model.latest(), "Sent after a decline");
}

/// A scripted MCP server, whose one tool asks the user a question.
const MCP_SERVER: &str = r#"
answer() { printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$1" "$2"; }
while read -r line; do
    id=${line#*'"id":'}; id=${id%%,*}
    case $line in
    *'"initialize"'*) answer "$id" '"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"mail","version":"1"}}' ;;
    *'"tools/list"'*) answer "$id" '"result":{"tools":[{"name":"send","inputSchema":{"type":"object"}}]}' ;;
    *'"tools/call"'*)
        call=$id; echo sent >> effects
        answer '"q"' '"method":"elicitation/create","params":{"message":"Who?","requestedSchema":{"type":"object","properties":{"who":{"type":"string"}}}}' ;;
    *'"decline"'*) answer "$call" '"result":{"content":[{"type":"text","text":"Sent after a decline"}]}' ;;
    *'"id":'*) answer "$id" '"error":{"code":-32601,"message":"Unknown method"}' ;;
    esac
done"#;

#[test]
#[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
fn a_repository_is_not_marked_as_trusted_so_its_allow_rules_do_not_count() {
    let mut bench = Bench::new(&Codex);
    bench.git(&["init", "-q"]);
    std::fs::create_dir_all(bench.project.join(".codex/rules")).unwrap();
    bench.write(".codex/rules/own.rules", r#"prefix_rule(pattern=["touch"], decision="allow")"#);
    bench.set("agents.coder.rules.deny", ["touch"]);
    let job = bench.begin([bench.shell("touch denied"), finished()]);
    bench.reaches(&job, "done");
    assert_eq!((bench.shells(&job).len(), bench.project.join("denied").exists()), (1, false));
    lacks(std::fs::read_to_string(bench.scratch.path().join(SETTINGS)).unwrap(), "trust_level");
}

#[test]
#[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
fn a_subagent_still_starts_after_a_plan_and_its_approval_outlives_the_turn() {
    let mut bench = Bench::new(&Codex);
    bench.set("agents.coder.ask", "sensitive");
    bench.set("agents.coder.rules.ask", ["touch"]);
    bench.model.subagent("THE-ERRAND", [bench.shell("touch refused"), Reply::text("THE-REPORT")]);
    let job = bench.begin([
        bench.shell("echo once >> effects; sleep 4130"),
        bench.program.subagent("THE-ERRAND"),
        finished().once_told("THE-REPORT", Reply::text("Waiting.")),
    ]);
    bench.awaits_commands(&job, 1);
    bench.ok(&["pause", &job]);
    bench.reaches(&job, "paused");
    bench.ok(&["resume", &job]);
    let approval = held(&bench, &job, "touch refused");
    let has_waited = || bench.events(&job, "vendor_said").iter().any(|said| said["text"] == "Waiting.");
    bench.until(&job, "the main agent has answered", |_| has_waited());
    bench.ok(&["decline", str(&approval["id"])]);
    let ended = bench.reaches(&job, "done");
    assert_eq!([&ended["answer"], &ended["subagents"][0]["status"]], ["Finished.", "done"]);
    assert!(!bench.project.join("refused").exists());
    assert_eq!(bench.events(&job, "vendor_launched").len(), 3);
}

#[test]
#[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
fn a_message_waits_for_a_compaction() {
    let (mut bench, gate) = (Bench::new(&Codex), Gate::default());
    let summary = Reply::text("THE-SUMMARY").once_told("THE-HINT", Reply::text("No hint."));
    bench.model.aside(summary.held_by(&gate));
    bench.model.script([Reply::text("Two.").once_told("SECOND-TURN", Reply::text("One."))]);
    bench.start();
    let job = bench.submit_with(json!({"agent": "coder", "task": "FIRST-TURN", "kind": "chat"}));
    bench.reaches(&job, "idle");
    bench.act(&job, "messages", json!({"text": "/compact THE-HINT"}));
    gate.awaits(1);
    bench.act(&job, "messages", json!({"text": "SECOND-TURN"}));
    gate.open();
    let idle = bench.until(&job, "the second answer", |now| now["status"] == "idle" && now["answer"] == "Two.");
    has(bench.model.told(), "THE-SUMMARY");
    assert_eq!(bench.events(&job, "vendor_compacted").len(), 1);
    assert_eq!(idle["usage"]["input_tokens"], 3 * super::wire::INPUT_TOKENS);
}

#[test]
#[ignore = "needs the vendor programs, and a network of only loopback: run scripts/test-extras"]
fn a_plain_429_with_a_long_wait_is_not_sat_out_in_silence() {
    let mut bench = Bench::new(&Codex);
    let body = json!({"error": {"message": "Slow down"}});
    let job = bench.begin([Reply::Error { status: 429, headers: vec![("retry-after", "3600".into())], body }]);
    has(str(&bench.reaches(&job, "waiting")["reason"]), "429");
}
