//! What the settings hide from an agent.

use crate::rig::*;

#[test]
#[ignore = "needs bubblewrap: run scripts/test-extras"]
fn an_agent_cannot_reach_the_token_the_store_or_a_key() {
    let mut rig = Rig::new();
    let (token, key) = (rig.home.join("token"), rig.scratch.path().join("key"));
    std::fs::write(&key, "dummy-41007").unwrap();
    rig.export("OTHER_SECRET", "dummy-41008");
    rig.set("providers.local.api_key_file", &key);
    rig.set("agents.default.ask", "never");
    let look = format!(
        "cat {} {} /proc/*/environ > seen; ls {} >> seen; echo ran >> effects",
        token.display(),
        key.display(),
        rig.home.display()
    );
    let job = rig.begin([shell(&look), call("read_file", json!({"path": token})), text("Finished.")]);
    assert_eq!(rig.reaches(&job, "done")["sandbox_missing"], Value::Null);
    assert_eq!(rig.effects(), ["ran"]);
    for secret in [&rig.token(), "dummy-41007", "dummy-41008", "abide.db"] {
        lacks(rig.read("seen") + &rig.model.told(), secret);
    }
}

#[test]
fn an_agents_md_that_links_to_the_token_is_left_out() {
    let mut rig = Rig::new();
    rig.start();
    std::os::unix::fs::symlink(rig.home.join("token"), rig.project.join("AGENTS.md")).unwrap();
    rig.reaches(&rig.submit(), "done");
    lacks(rig.model.told(), &rig.token());
}

#[test]
fn without_bubblewrap_workspace_says_so_and_isolated_refuses() {
    let mut rig = Rig::new();
    rig.export("PATH", "/nowhere");
    rig.model.script([shell("echo ran >> effects"), text("Finished.")]);
    let ran = rig.cli(&["run", "Work."]);
    has(&ran.stderr, "WITHOUT a sandbox");
    assert_eq!(rig.effects(), ["ran"]);
    let job = str(&rig.get("/jobs")["jobs"][0]["id"]).to_owned();
    has(rig.ok(&["show", &job]), "WITHOUT a sandbox");
    rig.set("agents.default.sandbox", "isolated");
    has(rig.wrong(&["run", "Work."]), "`isolated` sandbox cannot run");
}
