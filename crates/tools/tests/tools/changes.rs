use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use abide_core::{Finding, Hash};
use abide_engine::ports::Tools;
use rustix::process::geteuid;
use serde_json::json;

use crate::rig::{Rig, evidence, finished};

tests![
    a_write_creates_folders_and_takes_the_usual_mode,
    an_edit_keeps_mode_owner_and_line_ends,
    writes_go_through_links,
    what_cannot_be_changed_is_refused,
    a_file_that_changed_since_its_start_is_left_alone,
    settling_compares_the_hashes,
];

async fn a_write_creates_folders_and_takes_the_usual_mode(rig: &mut Rig) {
    let said = rig.ok("write_file", json!({"path": "a/b/c.txt", "content": "walrus"})).await;
    assert_eq!((said.as_str(), rig.read("a/b/c.txt").as_str()), ("Wrote 6 bytes to a/b/c.txt.", "walrus"));
    rig.write("usual", "");
    assert_eq!(rig.path("a/b/c.txt").metadata().unwrap().mode(), rig.path("usual").metadata().unwrap().mode());
    assert_eq!(fs::read_dir(rig.path("a/b")).unwrap().count(), 1);
}

async fn an_edit_keeps_mode_owner_and_line_ends(rig: &mut Rig) {
    rig.write("run.sh", "one\r\ntwo\r\n");
    if geteuid().is_root() {
        chown(rig.path("run.sh"), Some(4242), Some(4243)).unwrap();
    }
    fs::set_permissions(rig.path("run.sh"), Permissions::from_mode(0o751)).unwrap();
    let state = || rig.path("run.sh").metadata().map(|file| (file.mode(), file.uid(), file.gid())).unwrap();
    let before = state();
    rig.ok("edit_file", json!({"path": "run.sh", "old": "one\ntwo", "new": "1\n2\n3"})).await;
    assert_eq!((rig.read("run.sh").as_str(), state()), ("1\r\n2\r\n3\r\n", before));
}

async fn writes_go_through_links(rig: &mut Rig) {
    rig.write("real/file", "old");
    for (link, target) in [("link", "real/file"), ("dangling", "real/new/file")] {
        symlink(target, rig.path(link)).unwrap();
        rig.ok("write_file", json!({"path": link, "content": link})).await;
        assert!(rig.path(link).is_symlink() && rig.read(target) == link);
    }
}

async fn what_cannot_be_changed_is_refused(rig: &mut Rig) {
    rig.write("folder/file", "text");
    symlink("loop", rig.path("loop")).unwrap();
    File::create(rig.path("huge")).unwrap().set_len(1 << 30).unwrap();
    let refused = [
        ("folder", "a folder"),
        ("new/", "a folder"),
        ("folder/file/below", "Not a directory"),
        ("loop", "symbolic links"),
        ("huge", "64 MiB"),
    ];
    for (path, saying) in refused {
        rig.fails("write_file", json!({"path": path, "content": ""}), saying).await;
    }
    rig.fails("edit_file", json!({"path": "none", "old": "a", "new": "b"}), "does not exist").await;
    rig.fails("edit_file", json!({"path": "folder/file", "old": "t", "new": "b"}), "more than once").await;

    fs::set_permissions(rig.path("folder/file"), Permissions::from_mode(0o444)).unwrap();
    let output = rig.call("write_file", json!({"path": "folder/file", "content": ""})).await;
    assert_eq!(output.failed, !geteuid().is_root());

    fs::remove_dir_all(&rig.spec.dir).unwrap();
    rig.fails("write_file", json!({"path": "file", "content": ""}), "is gone").await;
}

async fn a_file_that_changed_since_its_start_is_left_alone(rig: &mut Rig) {
    let attempt = rig.prepare("write_file", json!({"path": "file", "content": "mine"})).await.unwrap();
    rig.write("file", "theirs");
    assert!(finished(rig.run(&attempt).await).failed);
    assert_eq!(rig.read("file"), "theirs");
}

async fn settling_compares_the_hashes(rig: &mut Rig) {
    rig.write("file", "a");
    let attempt = rig.prepare("edit_file", json!({"path": "file", "old": "a", "new": "ab"})).await.unwrap();
    rig.write(".abide-job-c1-1.tmp", "what a crash left");
    assert_eq!(rig.tools.settle(&attempt).await, Finding::NeverRan);
    assert_eq!(fs::read_dir(&rig.spec.dir).unwrap().count(), 1);

    let result = rig.run(&attempt).await;
    assert_eq!(rig.tools.settle(&attempt).await, result);
    assert_eq!(rig.read("file"), "ab");

    rig.write("file", "other");
    let found = evidence(rig.tools.settle(&attempt).await);
    assert!(found.contains("5 bytes") && found.contains(Hash::of("other").as_str()), "{found}");
    fs::remove_file(rig.path("file")).unwrap();
    assert!(evidence(rig.tools.settle(&attempt).await).contains("no longer exists"));
}
