//! Secrets reach neither the model nor anything that abide writes.

use crate::rig::*;

fn is_nowhere(rig: &Rig, secret: &str) {
    lacks(rig.model.told(), secret);
    for file in [rig.home.join("abide.db"), rig.home.join("abide.db-wal"), rig.scratch.path().join("server.log")] {
        assert!(!String::from_utf8_lossy(&std::fs::read(&file).unwrap()).contains(secret), "{secret} is in {file:?}");
    }
}

#[test]
fn results_and_blobs_lose_every_kind_of_secret() {
    let mut rig = Rig::new();
    rig.write("from-command", "command-key-1111");
    rig.write("from-file", "file-key-2222\n");
    rig.set("providers.local.api_key_command", "cat from-command");
    rig.set("providers.filed.api_key_file", rig.project.join("from-file"));
    rig.set("providers.filed.base_url", rig.model.url.replace("//", "//me:url-password-3333@"));
    rig.set("providers.varied.api_key_env", "VARIED_KEY");
    rig.export("VARIED_KEY", "variable-key-4444");
    rig.export("DEPLOY_TOKEN", "passed-on-5555");
    rig.set("agents.default.pass_env", ["DEPLOY_TOKEN"]);
    rig.set(
        "agents.default.env",
        json!({"DB_PASSWORD": "set-here-6666", "SHORT_KEY": "the", "REGION": "europe-west-1"}),
    );
    rig.start();
    let token = rig.token();
    let secrets = ["command-key-1111", "file-key-2222", "url-password-3333", "variable-key-4444", &token];
    rig.write("notes", format!("{} https://ci:unlisted-7777@git.example/repo the end", secrets.join(" ")));
    let print = "seq 10000; cat notes; seq 10000; cat notes; echo $DEPLOY_TOKEN $DB_PASSWORD $REGION";
    rig.model.script([shell(print), call("read_file", json!({"path": "notes"})), text("Finished.")]);
    rig.reaches(&rig.submit(), "done");
    has(rig.model.told(), "https://ci:[redacted]@git.example/repo the end[redacted] [redacted] europe-west-1");
    for secret in secrets.into_iter().chain(["passed-on-5555", "set-here-6666", "unlisted-7777"]) {
        is_nowhere(&rig, secret);
    }
}

#[test]
fn tails_evidence_notifications_and_the_servers_log_lose_them_too() {
    let (mut rig, gate) = (Rig::new(), Gate::default());
    rig.set("agents.default.env", json!({"MY_TOKEN": "hidden-8888"}));
    rig.set("notifications.command", "cat >> notified; echo it failed with hidden-8888 >&2; exit 1");
    let job = rig.begin([
        background("echo shown $MY_TOKEN; sleep 4199"),
        gate.before(call("output_of", json!({"unit": "u1"}))),
        Gate::default().before(text("Finished.")),
    ]);
    let spool = rig.home.join(format!("run/{job}/c1-1/output"));
    until("it has printed", || String::from_utf8_lossy(&std::fs::read(&spool).unwrap_or_default()).contains("8888"));
    gate.open();
    until("the model has the tail", || rig.model.told().contains("shown [redacted]"));
    rig.reboot();
    has(str(&rig.reaches(&job, "needs_review")["uncertain"][0]["evidence"]), "shown [redacted]");
    until("the failure is logged", || rig.log().contains("it failed with [redacted]"));
    has(rig.read("notified"), "shown [redacted]");
    is_nowhere(&rig, "hidden-8888");
}

#[test]
fn an_mcp_servers_key_reaches_no_error() {
    let mut rig = Rig::new();
    rig.set("mcp.tickets", json!({"command": "echo bad key $API_KEY >&2", "env": {"API_KEY": "dummy-41007"}}));
    let said = rig.wrong(&["run", "Work."]);
    has(&said, "tickets");
    lacks(said + &rig.cli(&["doctor"]).stdout, "dummy-41007");
}
