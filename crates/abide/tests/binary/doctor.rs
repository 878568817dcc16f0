//! `abide doctor`.

use std::os::unix::fs::PermissionsExt;

use axum::http::{HeaderMap, StatusCode};

use crate::rig::*;

/// A provider that lists its models for one key.
fn provider() -> String {
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    let list = async |headers: HeaderMap| {
        if headers["authorization"] == "Bearer right-key-1234" { StatusCode::OK } else { StatusCode::UNAUTHORIZED }
    };
    RUNTIME
        .spawn(axum::serve(listener, axum::Router::new().route("/v1/models", axum::routing::get(list))).into_future());
    url
}

/// Its PATH leads to no vendor's program that the machine may have.
fn rig() -> Rig {
    let mut rig = Rig::new();
    rig.export("PATH", &rig.project.display().to_string());
    rig
}

fn finds(rig: &Rig, code: i32, part: &str) -> String {
    let ran = rig.cli(&["doctor"]);
    assert_eq!(ran.code, code, "{ran:?}");
    has(&ran.stdout, part);
    ran.stdout
}

#[test]
fn it_checks_the_providers_in_use_and_starts_no_server() {
    let mut rig = rig();
    rig.set("providers.local.base_url", provider());
    rig.set("providers.local.api_key_env", "LOCAL_KEY");
    finds(&rig, 1, "LOCAL_KEY is not set");
    rig.export("LOCAL_KEY", "wrong-key-1234");
    lacks(finds(&rig, 1, "refuses the key"), "wrong-key-1234");
    rig.export("LOCAL_KEY", "right-key-1234");
    let report: Value = serde_json::from_str(&rig.ok(&["doctor", "--json"])).unwrap();
    let checks = report["checks"].as_array().unwrap();
    let names = Vec::from_iter(checks.iter().map(|check| str(&check["name"])));
    assert_eq!(
        names,
        [
            "settings",
            "store",
            "disk",
            "server",
            "provider local",
            "agent claude",
            "agent codex",
            "agent opencode",
            "sandbox"
        ]
    );
    assert_eq!(checks[4]["status"], "ok");
    assert_eq!(rig.home.read_dir().unwrap().count(), 1);
    rig.set("retention.lgos", "1d");
    finds(&rig, 2, "did you mean `logs`");
}

#[test]
fn it_checks_the_server_and_the_store() {
    let mut rig = rig();
    rig.start();
    finds(&rig, 0, "It answers at");
    rig.crash();
    let store = rig.home.join("abide.db");
    std::fs::set_permissions(&store, std::fs::Permissions::from_mode(0o644)).unwrap();
    finds(&rig, 1, "chmod");
    rusqlite::Connection::open(&store).unwrap().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    let mut bytes = std::fs::read(&store).unwrap();
    bytes[16_384..32_768].fill(0xff);
    std::fs::write(&store, bytes).unwrap();
    finds(&rig, 1, "abide restore");
}

#[test]
fn it_shows_each_vendors_version_beside_the_tested_one() {
    let mut rig = rig();
    let install = |rig: &Rig, name: &str, script: &str| {
        // Another process writes it: a file that this one had open while it forked could not be run.
        let write = format!("printf '#!/bin/sh\\n%s\\n' \"$0\" > {name}; /bin/chmod +x {name}");
        assert!(rig.program("/bin/sh", &["-c", &write, script]).status().unwrap().success());
    };
    let tested = abide_vendors::facts(abide_core::Vendor::Codex).tested;
    finds(&rig, 0, &format!("ok       agent codex: It is not installed (tested: {tested})"));
    rig.set("agents.coder", json!({"vendor": "codex", "model": "elsewhere/large"}));
    finds(&rig, 1, "problem  agent coder: `codex` is not on the PATH");
    install(&rig, "codex", "exit 3");
    has(finds(&rig, 1, "--version` failed with exit status: 3"), "warning  agent codex");
    install(&rig, "codex", "echo codex-cli 0.1.0");
    has(finds(&rig, 0, &format!("is version 0.1.0 (tested: {tested})")), "warning  agent coder");
    install(&rig, "codex", &format!("echo codex-cli {tested}"));
    finds(&rig, 0, "ok       agent coder");

    // A vendor's program is enough to work with.
    std::fs::remove_file(rig.home.join("abide.toml")).unwrap();
    finds(&rig, 0, "warning  model");
}
