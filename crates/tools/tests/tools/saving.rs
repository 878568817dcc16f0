use std::fs;
use std::time::Duration;

use abide_core::SavedFolder;
use abide_engine::ports::Tools;
use abide_tools::Toolbox;
use rustix::process::{Pid, test_kill_process};
use serde_json::json;

use crate::rig::{Rig, until};

tests![
    work_goes_on_a_branch_and_nothing_else_changes,
    each_pause_gets_one_branch_and_the_next_number,
    a_repository_in_any_state_is_saved,
    what_is_not_saved_is_listed_with_the_reason,
    unpushed_commits_are_listed,
    the_history_of_a_repository_without_a_remote_is_not_listed,
    every_folder_that_the_job_worked_in_is_saved,
    another_repository_counts_once_it_has_changed,
    abides_own_files_are_left_out,
    git_is_ended_when_the_time_is_up,
    a_git_that_an_earlier_server_left_is_ended,
];

const START: &str = "git init -qb main; echo 1 | tee kept changed gone >/dev/null; echo '*.log' > .gitignore
                     git add .; git commit -qm start";
/// Has `git add` hang, and say which process does.
const HANG: &str = "git config filter.hang.clean 'echo $$ > .git/hanging; exec sleep 300'
                    echo 'slow filter=hang' > .gitattributes; echo a > slow";

fn branch(saved: &[SavedFolder]) -> &str {
    match saved {
        [SavedFolder { branch: Some(branch), not_saved: None, .. }] => branch,
        other => panic!("not one saved folder: {other:?}"),
    }
}

fn reason(folder: &SavedFolder) -> &str {
    assert_eq!(folder.branch, None);
    folder.not_saved.as_ref().unwrap()
}

/// The names and contents of all files, apart from those that match a pattern.
fn snapshot(rig: &Rig, apart_from: &str) -> String {
    rig.by_hand(&format!("find . -type f -exec cksum {{}} + | LC_ALL=C sort | LC_ALL=C grep -avE '{apart_from}'"))
}

fn is_hanging(rig: &Rig) -> bool {
    rig.read(".git/hanging").trim().parse().is_ok_and(|pid| test_kill_process(Pid::from_raw(pid).unwrap()).is_ok())
}

async fn work_goes_on_a_branch_and_nothing_else_changes(rig: &mut Rig) {
    rig.by_hand(START);
    rig.by_hand(
        r#"echo staged > changed; git add changed; echo 2 > changed; rm gone; echo a > 'new file'; echo a > a.log
           touch -t 200001010000 kept .git/index.lock; mkdir -p .git/hooks
           for hook in reference-transaction post-index-change other; do
             printf '#!/bin/sh\ntouch ran; exit 1\n' > .git/hooks/$hook; chmod +x .git/hooks/$hook
           done
           git config core.fsmonitor .git/hooks/other; git config gpg.program .git/hooks/other
           git config commit.gpgSign true; git config user.useConfigOnly true; git config core.splitIndex true"#,
    );
    rig.pass("GIT_DIR", "/nonexistent");
    let written = "git/objects/|git/refs/heads/abide/";
    let before = snapshot(rig, written);
    assert_eq!(branch(&rig.save(1, true).await), "abide/wip/job");
    assert_eq!(snapshot(rig, written), before);
    assert_eq!(
        rig.by_hand("git diff --name-status --no-renames main abide/wip/job"),
        "M\tchanged\nD\tgone\nA\tnew file\n"
    );
    assert_eq!(rig.by_hand("git show abide/wip/job:changed; git rev-list --count abide/wip/job"), "2\n2\n");
}

async fn each_pause_gets_one_branch_and_the_next_number(rig: &mut Rig) {
    rig.by_hand(&format!("{START}; echo 2 > changed"));
    for (pause, name) in [(7, "job"), (7, "job"), (70, "job-2"), (70, "job-2"), (71, "job-3")] {
        assert_eq!(branch(&rig.save(pause, true).await), format!("abide/wip/{name}"));
    }
    rig.by_hand("git branch -D abide/wip/job; git branch abide/wip/job-4; git pack-refs --all");
    assert_eq!(branch(&rig.save(72, true).await), "abide/wip/job-5");
    assert_eq!(rig.by_hand("git rev-parse abide/wip/job-4"), rig.by_hand("git rev-parse main"));
}

async fn a_repository_in_any_state_is_saved(rig: &mut Rig) {
    let conflict = "git checkout -qb side; echo 2 > changed; git commit -qam side; git checkout -q main
                    echo 3 > changed; git commit -qam main; ! git merge side";
    let mut states = vec![
        ("git init -q; touch new".to_owned(), "new"),
        (format!("{START}; git checkout -q --detach; touch new"), ".gitignore changed gone kept new"),
        (format!("{START}; {conflict}"), ".gitignore changed gone kept"),
        (format!("{START}; rm gone; mkdir gone; touch gone/in; git init -q empty"), ".gitignore changed gone/in kept"),
        (format!("{START}; git sparse-checkout set --no-cone /kept; echo 2 > kept"), ".gitignore changed gone kept"),
    ];
    if cfg!(target_os = "linux") {
        states.push((r"git init -q; touch $'\377' ./-n $'a\nb'".to_owned(), r#"-n "a\nb" "\377""#));
    }
    for (number, (state, files)) in states.iter().enumerate() {
        rig.spec.dir = rig.scratch.join(format!("state {number}"));
        fs::create_dir(&rig.spec.dir).unwrap();
        rig.by_hand(state);
        let before = snapshot(rig, "git/objects/|git/refs/heads/abide/");
        assert_eq!(branch(&rig.save(1, true).await), "abide/wip/job", "{state}");
        assert_eq!(snapshot(rig, "git/objects/|git/refs/heads/abide/"), before, "{state}");
        assert_eq!(rig.by_hand("git ls-tree -r --name-only abide/wip/job").replace('\n', " ").trim(), *files);
    }
}

async fn what_is_not_saved_is_listed_with_the_reason(rig: &mut Rig) {
    assert_eq!(rig.save(1, true).await, []);
    rig.by_hand(&format!("{START}; echo 2 > changed; touch new"));
    let before = snapshot(rig, "^$");
    assert!(reason(&rig.save(1, false).await[0]).contains("has uncommitted changes, and signals.save_work is false"));
    assert_eq!(snapshot(rig, "^$"), before);
    for name in ["abide", "abide/wip"] {
        rig.by_hand(&format!("git branch {name}"));
        assert!(reason(&rig.save(1, true).await[0]).contains(&format!("`{name}` is in the way")));
        rig.by_hand(&format!("git branch -D {name}"));
    }
    rig.write(".git/index", "damaged");
    assert!(reason(&rig.save(1, true).await[0]).contains("git failed: fatal: .git/index"));
}

async fn unpushed_commits_are_listed(rig: &mut Rig) {
    rig.by_hand(&format!("{START}; git update-ref refs/remotes/origin/main HEAD; touch a.log; git init -q inner"));
    assert_eq!(rig.save(1, true).await, []);
    rig.by_hand("for n in 1 2 3 4 5 6; do git commit -q --allow-empty -m \"step $n\"; done");
    let folder = &rig.save(1, true).await[0];
    assert_eq!((&folder.branch, &folder.not_saved, folder.unpushed_count, folder.unpushed.len()), (&None, &None, 6, 5));
    assert_eq!(folder.unpushed[0], rig.by_hand("git log -1 --format='%h step 6'").trim());
    rig.by_hand(
        "git checkout -qb abide/wip/old; git commit -q --allow-empty -m old; git checkout -qb side origin/main",
    );
    assert_eq!(rig.save(1, true).await[0].unpushed_count, 6);
    rig.by_hand("git checkout -qb abide/job/other; git commit -q --allow-empty -m other; git checkout -q side");
    assert_eq!(rig.save(1, true).await[0].unpushed_count, 6);
}

async fn the_history_of_a_repository_without_a_remote_is_not_listed(rig: &mut Rig) {
    rig.by_hand(&format!("export GIT_COMMITTER_DATE=2001-01-01T00:00:00Z; {START}"));
    assert_eq!(rig.save(1, true).await, []);
    rig.sh("git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m new").await;
    assert_eq!(rig.save(1, true).await[0].unpushed, [rig.by_hand("git log -1 --format='%h new'").trim()]);
}

async fn another_repository_counts_once_it_has_changed(rig: &mut Rig) {
    rig.by_hand(&format!(
        "export GIT_COMMITTER_DATE=2001-01-01T00:00:00Z; mkdir ../o; cd ../o; {START}; echo 2 > changed
         touch ../before; until [ ../after -nt ../before ]; do touch ../after; done"
    ));
    rig.sh("git -C ../o status; cd ../o && ls").await;
    assert_eq!(rig.save(1, true).await, []);
    rig.by_hand("git clone -q ../o ../p");
    rig.sh("touch a; cp a ../p/").await;
    let saved = rig.save(1, true).await;
    assert_eq!((branch(&saved), &saved[0].dir), ("abide/wip/job", &rig.scratch.join("p")));
    rig.by_hand("git clone -q ../o ../unnamed; touch ../unnamed/new");
    rig.settings.bounds.lock().unwrap().writable = vec![rig.scratch.join("o"), rig.scratch.join("unnamed")];
    let dirs: Vec<_> = rig.save(1, true).await.into_iter().map(|folder| folder.dir).collect();
    assert_eq!(dirs, ["unnamed", "p"].map(|name| rig.scratch.join(name)));
}

async fn every_folder_that_the_job_worked_in_is_saved(rig: &mut Rig) {
    rig.by_hand(&format!(
        r#"{START}; git clone -q . ../source; git worktree add -q ../tree
           git -c protocol.file.allow=always submodule -q add "$PWD/../source" module
           for name in untouched ../written ../entered ../read; do git clone -q ../source $name; touch $name/new; done
           touch ../source/new ../before; until [ ../after -nt ../before ]; do touch ../after; done"#
    ));
    rig.ok("write_file", json!({"path": "../written/deep/file", "content": ""})).await;
    rig.ok("read_file", json!({"path": "../read/kept"})).await;
    rig.sh("cd ../entered; git clone -q ../source ../cloned; touch ../cloned/new ../tree/new; git -C ../tree status")
        .await;
    let name = if cfg!(target_os = "linux") { r"$'a/b c\377'" } else { "'a/b c\u{fffd}'" };
    rig.sh(&format!(r#"name={name}; git init -q "$name"; touch "$name/new"; rm module/gone"#)).await;
    for _ in 0..2 {
        let line = |folder: &SavedFolder| {
            let dir = folder.dir.strip_prefix(&rig.scratch).unwrap().display();
            format!("{dir} {}", branch(std::slice::from_ref(folder)))
        };
        let wanted = [
            "project abide/wip/job",
            "written abide/wip/job",
            "cloned abide/wip/job",
            "tree abide/wip/job-2",
            "project/module abide/wip/job",
            "project/a/b c\u{fffd} abide/wip/job",
        ];
        assert_eq!(rig.save(1, true).await.iter().map(line).collect::<Vec<_>>(), wanted);
    }
}

async fn abides_own_files_are_left_out(rig: &mut Rig) {
    rig.by_hand("git init -q");
    rig.abide_home("state");
    rig.abide_home("../home");
    assert_eq!(rig.save(1, true).await, []);
    rig.write("new", "");
    assert_eq!(branch(&rig.save(1, true).await), "abide/wip/job");
    assert_eq!(rig.by_hand("git ls-tree -r --name-only abide/wip/job"), "new\n");
}

async fn git_is_ended_when_the_time_is_up(rig: &mut Rig) {
    let tools = Toolbox::open(rig.run_dir.clone(), rig.settings.clone()).unwrap();
    rig.tools = tools.with_save_time(Duration::from_secs(4));
    rig.by_hand(&format!("{START}; {HANG}; git init -q ../second"));
    rig.ok("write_file", json!({"path": "../second/file", "content": ""})).await;
    let saved = rig.save(1, true).await;
    assert!(reason(&saved[0]).contains("all folders share ran out") && !is_hanging(rig), "{saved:?}");
    assert!(reason(&saved[1]).contains("before its turn"), "{saved:?}");
    assert_eq!(rig.by_hand("git branch --list 'abide/*'"), "");
}

async fn a_git_that_an_earlier_server_left_is_ended(rig: &mut Rig) {
    rig.by_hand(&format!("{START}; {HANG}"));
    let abandon = async |rig: &Rig| {
        tokio::select! {
            saved = rig.save(1, true) => panic!("it ended: {saved:?}"),
            () = until("git to hang", || is_hanging(rig)) => {}
        }
    };
    abandon(rig).await;
    rig.restart();
    rig.tools.kill_all(&rig.spec.root).await;
    assert!(!is_hanging(rig));

    abandon(rig).await;
    rig.restart();
    rig.by_hand("rm .gitattributes");
    assert_eq!(branch(&rig.save(1, true).await), "abide/wip/job");
    assert!(!is_hanging(rig));
}
