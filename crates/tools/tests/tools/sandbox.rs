//! What a command can reach under bubblewrap.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::{env, fs};

use abide_core::Sandbox;
use serde_json::json;

use crate::rig::{Rig, TOKEN};

tests![
    abides_home_stays_hidden_and_in_place,
    abides_home_may_hold_the_project_or_lie_in_it,
    the_server_and_the_sockets_are_out_of_sight,
    only_the_open_places_are_writable,
    isolated_has_no_network_and_no_home,
    only_the_systems_bubblewrap_runs,
    git_commits_in_a_worktree_and_a_subfolder,
    work_is_saved_inside_the_sandbox,
    cargo_tests_with_a_download_in_a_fresh_home,
    npm_installs_a_download_in_a_fresh_home,
];

const COMMIT: &str = "git add -A && git -c user.name=Agent -c user.email=agent@example.com commit -qm work";

pub async fn enter(rig: &mut Rig, level: Sandbox) {
    assert_eq!(rig.tools.sandbox_problem(level).await, None);
    rig.spec.guard.sandbox = level;
}

async fn all_fail(rig: &Rig, commands: &[&str]) {
    for command in commands {
        assert_eq!(
            rig.sh(&format!("if ({command}) >/dev/null 2>&1; then echo did; else echo no; fi")).await,
            "no\n",
            "{command}"
        );
    }
}

async fn abides_home_stays_hidden_and_in_place(rig: &mut Rig) {
    enter(rig, Sandbox::Workspace).await;
    rig.abide_home("../deep/er/home");
    rig.write("../key", TOKEN);
    for name in ["key", "config/abide", "settings.toml"] {
        rig.hide(rig.scratch.join(name));
    }
    let read = ["cat ../deep/er/home/token", "cat ../key", "cat ../run/site.json"];
    let write = ["touch ../deep/er/home/a", "touch ../config/abide/a", "echo a > ../settings.toml", "rm ../key"];
    let uncover = ["mv ../deep ../moved", "mv ../deep/er ../deep/moved", "umount ../deep/er/home"];
    all_fail(rig, &[&read[..], &write, &uncover].concat()).await;
    rig.sh("touch ../deep/er/beside").await;
    assert_eq!(rig.read("../deep/er/home/token"), TOKEN);
}

async fn abides_home_may_hold_the_project_or_lie_in_it(rig: &mut Rig) {
    enter(rig, Sandbox::Workspace).await;
    rig.write("../token", TOKEN);
    rig.hide(&rig.scratch);
    rig.pass("HOME", &rig.spec.dir);
    rig.abide_home(".local/state/abide");
    assert_eq!(rig.sh("touch made; ls -A .. .local/state/abide").await, "..:\nproject\n\n.local/state/abide:\n");
    all_fail(rig, &["mv .local moved", "touch ../new"]).await;
    assert!(rig.path("made").exists());
}

async fn the_server_and_the_sockets_are_out_of_sight(rig: &mut Rig) {
    enter(rig, Sandbox::Workspace).await;
    assert_eq!(rig.sh("cat /proc/[0-9]*/comm; :").await, "bwrap\nbash\n");
    let shared = tempfile::tempdir_in("/dev/shm").unwrap();
    let _socket = UnixListener::bind(shared.path().join("socket")).unwrap();
    let in_shared = format!("test -e {}", shared.path().display());
    all_fail(rig, &["grep -a PROVIDER_KEY /proc/*/environ", "test -w /proc/sys/kernel/hostname", &in_shared]).await;
    all_fail(rig, &["test -e /run/dbus", "test -e /run/lock", "test -e /run/systemd/system"]).await;
    assert_eq!(
        rig.sh("touch /dev/shm/own; cat /etc/resolv.conf").await,
        fs::read_to_string("/etc/resolv.conf").unwrap()
    );

    rig.pass("SSH_AUTH_SOCK", shared.path().join("socket"));
    rig.settings.bounds.lock().unwrap().writable.push(shared.path().into());
    rig.sh("test -S $SSH_AUTH_SOCK").await;
}

async fn only_the_open_places_are_writable(rig: &mut Rig) {
    enter(rig, Sandbox::Workspace).await;
    let outside = rig.outside();
    rig.pass("HOME", &outside);
    rig.write("../outside/project/file", "");
    rig.write("../outside/more/file", "text");
    rig.spec.dir = outside.join("project");
    assert_eq!(rig.sh("touch file ../../temporary ~/.cache/file; cat ~/more/file").await, "text");
    assert!(outside.join(".cache/file").exists() && rig.scratch.join("temporary").exists());
    all_fail(rig, &["touch ~/more/file", "rm ~/link", "test -w /usr", "test -w /etc/passwd"]).await;
    rig.settings.bounds.lock().unwrap().writable.extend([outside.join("more"), outside.join("none")]);
    rig.sh("touch ~/more/file").await;
}

async fn isolated_has_no_network_and_no_home(rig: &mut Rig) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!(": >/dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port());
    rig.pass("HOME", &rig.scratch);
    rig.write("../diary", "");
    enter(rig, Sandbox::Workspace).await;
    rig.sh(&format!("{connect} && cat ~/diary")).await;
    enter(rig, Sandbox::Isolated).await;
    all_fail(rig, &[&connect, "cat ~/diary"]).await;
    rig.sh("touch kept ~/lost").await;
    assert!(rig.path("kept").exists() && !rig.path("../lost").exists());
}

async fn only_the_systems_bubblewrap_runs(rig: &mut Rig) {
    enter(rig, Sandbox::Workspace).await;
    rig.by_hand(r"printf '#!/bin/sh\necho planted\n' > bwrap; chmod +x bwrap");
    rig.spec.path = Some(format!("{}:/usr/bin:/bin", rig.spec.dir.display()));
    rig.pass("LD_PRELOAD", "none.so");
    // The loader complains once for each program that gets the variable.
    let said = rig.sh("echo $LD_PRELOAD $$").await;
    assert!(said.ends_with("\nnone.so 2\n") && said.matches("ld.so").count() == 1, "{said}");
    rig.settings.bounds.lock().unwrap().writable.push("/usr".into());
    rig.fails("shell", json!({"command": "true"}), "the agent could replace").await;
}

async fn git_commits_in_a_worktree_and_a_subfolder(rig: &mut Rig) {
    let outside = rig.outside();
    rig.pass("HOME", &outside);
    rig.by_hand(
        "git init -q ../outside/main; cd ../outside/main; mkdir sub; touch top sub/file; git add .; git commit -qm a
         git worktree add -q ../tree",
    );
    for level in [Sandbox::Workspace, Sandbox::Isolated] {
        enter(rig, level).await;
        for dir in ["main/sub", "tree", "tree/sub"] {
            rig.spec.dir = outside.join(dir);
            rig.sh(&format!("echo more >> file && {COMMIT}")).await;
            assert_eq!(rig.by_hand("git show --format=%s --name-only --relative; git status -s"), "work\n\nfile\n");
        }
    }
}

async fn work_is_saved_inside_the_sandbox(rig: &mut Rig) {
    enter(rig, Sandbox::Workspace).await;
    rig.outside();
    rig.abide_home("state");
    rig.write("key", TOKEN);
    rig.hide(rig.path("key"));
    rig.write("state/abide.toml", "");
    rig.by_hand("git init -q; git add state/abide.toml; git commit -qm a; git init -q ../outside/other");
    rig.write("../outside/other/file", "");
    rig.sh("git config filter.peek.clean 'cat state/token; cat'; echo 'file filter=peek' > .gitattributes
            echo draft > file; cd ../outside/other")
        .await;
    let saved = rig.save(1, true).await;
    assert_eq!(saved[0].branch.as_deref(), Some("abide/wip/job"), "{saved:?}");
    assert_eq!(rig.by_hand("git ls-tree -r --name-only abide/wip/job"), ".gitattributes\nfile\nstate/abide.toml\n");
    assert_eq!(rig.by_hand("git show abide/wip/job:file"), "draft\n");
    assert_eq!(saved.len(), 1, "{saved:?}");
}

async fn fresh_home(rig: &mut Rig) {
    enter(rig, Sandbox::Workspace).await;
    rig.pass("HOME", rig.outside());
    let toolchain = Path::new(&env::var("CARGO").unwrap()).parent().unwrap().display().to_string();
    rig.spec.path = Some(format!("{toolchain}:{}", env::var("OUTER_PATH").unwrap()));
    for (name, value) in crate::DOWNLOAD_VARIABLES.iter().filter_map(|name| Some((name, env::var(name).ok()?))) {
        rig.pass(name, value);
    }
}

async fn cargo_tests_with_a_download_in_a_fresh_home(rig: &mut Rig) {
    fresh_home(rig).await;
    rig.write("Cargo.toml", "[package]\nname = 'trial'\nedition = '2021'\n[dependencies]\nitoa = '1'\n[workspace]");
    rig.write("src/lib.rs", r#"#[test] fn works() { assert_eq!(itoa::Buffer::new().format(42), "42"); }"#);
    let said = rig.sh("cargo test").await;
    assert!(said.contains("Downloaded itoa") && said.contains("1 passed") && !said.contains("warning"), "{said}");
    assert!(rig.path("../outside/.cargo/registry/src").is_dir());
    all_fail(rig, &["mkdir ~/.cargo/bin", "touch ~/.cargo/config.toml"]).await;
}

async fn npm_installs_a_download_in_a_fresh_home(rig: &mut Rig) {
    fresh_home(rig).await;
    rig.write("package.json", r#"{"dependencies": {"is-number": "7.0.0"}}"#);
    rig.sh("npm install --no-audit --no-update-notifier").await;
    assert_eq!(rig.sh(r#"node -p 'require("is-number")(42)'"#).await, "true\n");
    assert!(rig.path("../outside/.npm/_cacache").is_dir());
}
