//! The file tools' bounds, which hold without bubblewrap.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use abide_core::Sandbox;
use abide_tools::open_readable;
use serde_json::json;

use crate::rig::{Rig, TOKEN, finished};

tests![
    what_is_hidden_cannot_be_read_searched_or_changed,
    only_the_open_places_can_be_written,
    isolated_hides_the_users_home,
    a_link_swapped_in_after_the_start_is_not_followed,
    a_link_that_the_agent_could_make_opens_nothing,
    a_git_file_opens_only_a_repository_that_names_it_back,
    a_layout_that_cannot_be_kept_is_refused,
    a_missing_sandbox_leaves_commands_bare_and_file_tools_bound,
];

async fn can_write(rig: &Rig, path: &Path) -> bool {
    rig.prepare("write_file", json!({"path": path.join("new"), "content": ""})).await.is_ok()
}

async fn what_is_hidden_cannot_be_read_searched_or_changed(rig: &mut Rig) {
    rig.spec.guard.sandbox = Sandbox::Workspace;
    let home = rig.abide_home("state");
    rig.write("notes", "a token");
    symlink(home.join("token"), rig.path("link")).unwrap();
    symlink(&home, rig.path("folder")).unwrap();
    let bounds = rig.settings.bounds.lock().unwrap().clone();
    for path in ["state/token", "link", "folder/token", "none/../state/token", "state/new"] {
        rig.fails("read_file", json!({"path": path}), "abide's own").await;
        rig.fails("search", json!({"pattern": "token", "path": path}), "abide's own").await;
        rig.fails("write_file", json!({"path": path, "content": ""}), "abide's own").await;
        rig.fails("edit_file", json!({"path": path, "old": "d", "new": ""}), "abide's own").await;
        assert!(open_readable(&rig.spec, &bounds, Path::new(path)).is_err());
        assert!(open_readable(&rig.spec, &bounds, &rig.path(path)).is_err());
    }
    assert!(open_readable(&rig.spec, &bounds, &rig.path("notes")).is_ok());
    assert_eq!(open_readable(&rig.spec, &bounds, Path::new("notes")).unwrap().metadata().unwrap().len(), 7);
    assert_eq!(rig.ok("search", json!({"pattern": "token", "path": ".."})).await, "notes:1:a token\n");
    rig.fails("read_file", json!({"path": "../run/site.json"}), "abide's own").await;
    rig.fails("read_file", json!({"path": "/proc/self/environ"}), "the sandbox hides it").await;

    rig.write("state/settings", format!("key = {{{TOKEN}"));
    rig.write("sub/file", "");
    symlink(home.join("settings"), rig.path(".ignore")).unwrap();
    assert!(!rig.ok("search", json!({"pattern": "x", "path": "sub"})).await.contains(TOKEN));

    rig.spec.guard.sandbox = Sandbox::Off;
    assert_eq!(rig.ok("read_file", json!({"path": "link"})).await, TOKEN);
}

async fn only_the_open_places_can_be_written(rig: &mut Rig) {
    rig.spec.guard.sandbox = Sandbox::Workspace;
    let outside = rig.outside();
    rig.pass("HOME", &outside);
    rig.write("../outside/file", "text");
    symlink(outside.join("file"), rig.path("link")).unwrap();
    assert_eq!(rig.ok("read_file", json!({"path": "link"})).await, "text");
    rig.fails("write_file", json!({"path": "link", "content": ""}), "agents.tester.writable").await;
    assert!(can_write(rig, &rig.scratch).await && can_write(rig, &outside.join(".cache")).await);
    assert!(!can_write(rig, Path::new("/usr")).await && !can_write(rig, &outside.join(".cargo/bin")).await);
    rig.settings.bounds.lock().unwrap().writable.push(outside.join("more"));
    rig.ok("write_file", json!({"path": "../outside/more/file", "content": ""})).await;
}

async fn isolated_hides_the_users_home(rig: &mut Rig) {
    rig.spec.guard.sandbox = Sandbox::Isolated;
    rig.pass("HOME", &rig.scratch);
    rig.write("../diary", "text");
    rig.fails("read_file", json!({"path": "../diary"}), "agents.tester.sandbox").await;
    rig.fails("read_file", json!({"path": "~/diary"}), "the sandbox hides it").await;
    rig.ok("write_file", json!({"path": "file", "content": ""})).await;
}

async fn a_link_swapped_in_after_the_start_is_not_followed(rig: &mut Rig) {
    rig.spec.guard.sandbox = Sandbox::Workspace;
    let home = rig.abide_home("../home");
    let attempt = rig.prepare("write_file", json!({"path": "sub/abide.toml", "content": ""})).await.unwrap();
    symlink(&home, rig.path("sub")).unwrap();
    assert!(finished(rig.run(&attempt).await).failed);
    assert_eq!(fs::read_dir(home).unwrap().count(), 1);
}

async fn a_link_that_the_agent_could_make_opens_nothing(rig: &mut Rig) {
    rig.spec.guard.sandbox = Sandbox::Workspace;
    let outside = rig.outside();
    fs::create_dir(outside.join("target")).unwrap();
    rig.pass("HOME", &rig.spec.dir);
    symlink(outside.join("target"), rig.path(".cache")).unwrap();
    assert!(!can_write(rig, &outside.join("target")).await);

    fs::remove_dir_all(&rig.spec.dir).unwrap();
    symlink(outside.join("target"), &rig.spec.dir).unwrap();
    rig.fails("write_file", json!({"path": "file", "content": ""}), "through the link").await;
    rig.fails("shell", json!({"command": "true"}), "through the link").await;
}

async fn a_git_file_opens_only_a_repository_that_names_it_back(rig: &mut Rig) {
    rig.spec.guard.sandbox = Sandbox::Workspace;
    let outside = rig.outside();
    rig.by_hand(
        "cd ../outside; for name in own other; do git init -q $name; git -C $name commit -q --allow-empty -m a; done
         git -C own worktree add -q ../../project; git -C other worktree add -q ../tree
         git -C other -c protocol.file.allow=always submodule -q add \"$PWD/own\" module",
    );
    assert!(can_write(rig, &outside.join("own/.git")).await && !can_write(rig, &outside.join("own")).await);
    rig.write("../outside/own/.git/worktrees/project/commondir", "../../../../other/.git");
    assert!(!can_write(rig, &outside.join("other/.git")).await);
    for named in ["other", "other/.git", "other/.git/worktrees/tree", "other/.git/modules/module"] {
        rig.write(".git", format!("gitdir: {}\n", outside.join(named).display()));
        assert!(!can_write(rig, &outside.join(named)).await, "{named}");
    }
    rig.spec.dir = outside.join("other/module");
    assert!(can_write(rig, &outside.join("other/.git/modules/module")).await);
    assert!(!can_write(rig, &outside.join("other/.git")).await);
}

async fn a_layout_that_cannot_be_kept_is_refused(rig: &mut Rig) {
    rig.spec.guard.sandbox = Sandbox::Workspace;
    symlink(&rig.run_dir, rig.path("link")).unwrap();
    rig.hide(rig.path("link"));
    rig.fails("shell", json!({"command": "touch ran"}), "Give abide the real path").await;
    rig.hide(&rig.spec.dir);
    rig.fails("shell", json!({"command": "touch ran"}), "Start the job in another folder").await;
    assert!(!rig.path("ran").exists());
}

async fn a_missing_sandbox_leaves_commands_bare_and_file_tools_bound(rig: &mut Rig) {
    rig.spec.guard.sandbox = Sandbox::Workspace;
    rig.spec.guard.sandbox_missing = Some("bubblewrap is not installed.".into());
    rig.abide_home("state");
    assert_eq!(rig.sh("cat state/token").await, TOKEN);
    rig.fails("read_file", json!({"path": "state/token"}), "abide's own").await;
    rig.spec.guard.sandbox = Sandbox::Isolated;
    rig.fails("shell", json!({"command": "cat state/token"}), "").await;
    assert_eq!(rig.tools.sandbox_problem(Sandbox::Off).await, None);
}
