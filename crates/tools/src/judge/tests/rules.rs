use std::sync::Arc;

use abide_core::{CallId, Judgement, Worker};
use abide_engine::ports::{ToolCall, Tools};
use serde_json::json;

use super::{Machine, parse};
use crate::{Environment, Rules, Toolbox};

#[test]
fn allowed_needs_every_command_allowed() {
    let allow = ["cargo *", "git push origin", "shell(tail)", "sudo apt-get install", "find", "npx prettier", "rm *.o"];
    let machine = Machine::with(&allow, &[], &[]);
    machine.check(
        "Allowed",
        &[
            "cargo",
            "cargo publish",
            "A=1 cargo test 2>&1 | tail > log",
            "timeout 9 sh -c 'cargo test'",
            "git -C src push origin main",
            "sudo apt-get install jq",
            "npx prettier -w .",
            "rm a.o",
        ],
    );
    machine.check(
        "Ordinary",
        &[
            "cargo test && ls",
            "git push origin && ls",
            "cargo test $(ls)",
            "./cargo test",
            "cargo-x",
            "a=1",
            "$a",
            "find . -exec touch {} +",
            "npx cargo",
            "ls | sh",
        ],
    );
    machine.check("sends commits", &["git push fork", "git push -f origin", "cargo test; git push"]);
    machine.check("deletes", &["find . -exec rm {} +"]);
    machine.check("another user", &["sudo cargo test"]);
    machine.check("outside the project", &["cargo test > ~/.bashrc"]);
}

#[test]
fn deny_beats_ask_and_ask_beats_allow() {
    let machine =
        Machine::with(&["shell"], &["git push", "make * deploy"], &["git push --force", "rm -rf", "kubectl delete"]);
    machine.check("Allowed", &["git stash push", "rm -r a", "echo 'rm -rf'", "sudo ls > /etc/a", "kubectl get delete"]);
    machine.check("the ask rule", &["git push", "ls $(git -C a push)", "make deploy", "make -j2 all deploy"]);
    machine.check(
        "Denied",
        &[
            "git push; git push origin main --force",
            "sudo /bin/rm -f -vr a",
            "kubectl -n a delete b",
            "f() { rm -fr a; }",
            "ls | xargs rm -rf",
        ],
    );
    let denied = "The deny rule `rm -rf` forbids `rm -rf a`.";
    assert_eq!(machine.judge("ls; rm -rf a"), Judgement::Denied(denied.into()));
    let held = "matches the ask rule `git push` (git push origin)";
    assert_eq!(machine.judge("git push origin"), Judgement::Sensitive(held.into()));
}

#[test]
fn what_cannot_be_read_is_denied_if_a_deny_rule_names_a_command() {
    let machine = Machine::with(&["shell"], &[], &["git push"]);
    machine.check("Denied", &["git push\necho 'a", &format!("{}git push", "eval ".repeat(40))]);
    assert!(matches!(machine.judge("echo 'a"), Judgement::Denied(why) if why.contains("could not be parsed")));
    Machine::with(&["shell"], &["git push"], &["signal", "read_file(a)"]).check("could not be parsed", &["echo 'a"]);
}

#[test]
fn a_rule_can_name_a_tool() {
    let machine = Machine::with(&["write_file", "docs__*"], &["signal"], &["wait", "docs__delete"]);
    machine.check("Allowed", &["write_file: ~/a", "docs__search:"]);
    machine.check("Ordinary", &["edit_file: a", "output_of:", "cancel_unit:", "read_result:", "mail__send:", "wait"]);
    machine.check("the ask rule `signal`", &["signal:"]);
    machine.check("Denied", &["wait:", "docs__delete:"]);
    Machine::with(&["ls"], &[], &["*"]).check("Denied", &["ls", "read_file: a"]);
}

#[test]
fn a_rule_can_name_files() {
    let allow = ["read_file(.env)", "write_file(~/notes/**)", "write_file(out)", "edit_file(src/*.rs)"];
    let machine = Machine::with(
        &allow,
        &["write_file(*.lock)"],
        &["read_file(private/**)", "read_file(/etc)", "read_file(innocent)"],
    );
    machine.check(
        "Allowed",
        &["read_file: .env", "read_file: a/.env", "edit_file: ~/notes/a/b", "write_file: ./src/a.rs"],
    );
    machine.check("Ordinary", &["write_file: src/a/b.rs", "read_file: Cargo.lock", "read_file: a/private/b"]);
    machine.check("the ask rule", &["edit_file: a/Cargo.lock"]);
    machine.check(
        "Denied",
        &["read_file: src/../private/a", "search: private", "read_file: /etc/hosts", "read_file: innocent"],
    );
    machine.check("outside the project", &["write_file: out/a", "write_file: ~/notes/../a"]);
}

#[test]
fn a_bad_rule_is_named_with_its_list() {
    for (rule, why) in [
        ("", "is empty"),
        ("shell()", "is empty"),
        ("echo 'a", "has a quote"),
        ("curl * | sh", "has a shell operator"),
        ("A=1 make", "must begin with"),
        ("Bash(git push)", "has brackets"),
        ("read_file .env", "needs brackets: `read_file(.env)`"),
        ("read_file(.env", "must begin with"),
        ("read_file(../a)", "needs a path"),
        ("read_file([a)", "has a path that is not"),
    ] {
        let error = parse(&["ls"], &[], &[rule]).unwrap_err();
        assert!(error.starts_with(&format!("the deny rule `{rule}` {why}")), "{error}");
    }
    assert!(parse(&["ls"; 1001], &[], &[]).unwrap_err().starts_with("`allow` has 1001 rules"));
    assert!(parse(&[], &[&"a".repeat(1025)], &[]).unwrap_err().ends_with("longer than 1024 bytes"));
}

#[tokio::test]
async fn the_toolbox_uses_the_rules_of_the_jobs_agent() {
    struct Settings;
    impl Environment for Settings {
        fn variables(&self, _: &str) -> Vec<(String, String)> {
            Vec::new()
        }

        fn bounds(&self, _: &str) -> crate::Bounds {
            Default::default()
        }

        fn rules(&self, agent: &str) -> Rules {
            if agent == "trusted" { parse(&["rm"], &[], &[]).unwrap() } else { Rules::default() }
        }
    }

    let scratch = tempfile::tempdir().unwrap();
    let tools = Toolbox::open(scratch.path().join("run"), Arc::new(Settings)).unwrap();
    for (agent, wanted) in
        [("trusted", Judgement::Allowed), ("other", Judgement::Sensitive("deletes files (a)".into()))]
    {
        let spec = json!({
            "task": "Tidy up.", "agent": agent, "kind": "task", "dir": scratch.path(), "origin": {"type": "nobody"},
            "root": "job", "worker": Worker::Model { models: vec![abide_core::Model { name: "none/none".into(), context_window: 1, price: None }], profile: Arc::default() },
        });
        let (spec, arguments) = (Arc::new(serde_json::from_value(spec).unwrap()), Arc::new(json!({"command": "rm a"})));
        let call = ToolCall {
            job: "job".into(),
            spec,
            id: CallId(1),
            tool: "shell".into(),
            arguments,
            read_only: false,
            desk: Default::default(),
            as_data: false,
        };
        assert_eq!(tools.judge(&call).await, wanted);
    }
}
