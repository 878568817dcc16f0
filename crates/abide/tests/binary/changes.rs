//! `abide diff` and `run --worktree`.

use std::path::Path;

use crate::rig::*;

const COMMIT: &str = "git -c user.name=T -c user.email=t@localhost commit -q";

#[track_caller]
fn sh(rig: &Rig, script: &str) -> String {
    let script = format!("abide() {{ '{}' \"$@\"; }}; {script}", env!("CARGO_BIN_EXE_abide"));
    let ran = Running::from(&mut rig.program("sh", &["-ec", &script])).finish();
    assert_eq!(ran.code, 0, "{ran:?}");
    ran.stdout
}

fn repository() -> Rig {
    let mut rig = Rig::new();
    rig.set("agents.default.ask", "never");
    for (path, content) in [("a", "one\n"), ("gone", "old\n"), ("sub/b", "two\n"), (".gitignore", "*.log\n")] {
        rig.write(path, content);
    }
    sh(&rig, &format!("git init -q; git add .; {COMMIT} -m first"));
    rig
}

fn in_worktree(rig: &mut Rig, command: &str) -> (String, String) {
    rig.model.script([shell(command), text("Finished.")]);
    let ran = rig.cli(&["run", "--worktree", "--json", "--dir", "sub", "Work."]);
    assert_eq!(ran.code, 0, "{ran:?}");
    let job: Value = serde_json::from_str(&ran.stdout).unwrap();
    has(ran.stderr, &format!("on the branch abide/job/{}", str(&job["id"])));
    (str(&job["id"]).to_owned(), str(&job["dir"]).to_owned())
}

#[test]
fn a_diff_holds_the_jobs_changes_alone_and_applies_after_a_gc_and_a_restart() {
    let mut rig = repository();
    rig.write("a", "one\nmine\n");
    rig.write("draft", "mine\n");
    sh(&rig, "cp -r . ../copy");
    let work = format!(
        "echo job >> a; git rm -q gone; {COMMIT} -m second; printf 'caf\\351\\r\\n\\033[2J' > latin; \
         printf '\\0\\1' > binary; echo x > out.log; echo draft >> .gitignore"
    );
    let job = rig.begin([call("write_file", json!({"path": "new", "content": "new\n"})), shell(&work), text("Done.")]);
    rig.reaches(&job, "done");
    rig.write("later", "mine\n");
    sh(&rig, "git gc -q --prune=now");
    rig.restart();
    sh(&rig, &format!("abide diff {job} > ../patch; cd ../copy; git apply ../patch"));
    sh(&rig, "diff -r -x .git -x later -x out.log . ../copy");
    let stat = rig.ok(&["diff", &job, "--stat"]);
    has(&stat, "6 files changed");
    ["draft", "later", "out.log"].iter().for_each(|name| lacks(&stat, name));
    rig.ok(&["drop", &job, "--yes"]);
    assert_eq!(sh(&rig, "git for-each-ref refs/abide; ls \"$ABIDE_HOME/changes\""), "");
}

#[test]
fn a_running_jobs_diff_is_live_and_leaves_the_index_alone() {
    let mut rig = repository();
    let index = std::fs::read(rig.project.join(".git/index")).unwrap();
    let job = rig.begin([shell(SLOW), text("Done.")]);
    rig.awaits_effects(1);
    has(rig.ok(&["diff", &job]), "+once");
    rig.go();
    rig.reaches(&job, "done");
    assert_eq!(std::fs::read(rig.project.join(".git/index")).unwrap(), index);
}

#[test]
fn what_a_person_changes_between_two_turns_is_left_out() {
    let mut rig = repository();
    let job = rig.begin([shell("echo first >> a"), text("Done.")]);
    rig.reaches(&job, "done");
    rig.write("sub/b", "mine\n");
    rig.model.script([shell("echo first >> a"), shell("echo second >> a"), text("Done again.")]);
    rig.ok(&["say", &job, "More."]);
    until("the second turn ends", || rig.job(&job)["answer"] == "Done again.");
    let patch = rig.ok(&["diff", &job]);
    has(&patch, "+first\n+second\n");
    lacks(patch, "mine");
}

#[test]
fn a_job_that_changes_nothing_leaves_nothing_in_git() {
    let mut rig = repository();
    let reader = rig.begin([call("read_file", json!({"path": "a"})), text("Done.")]);
    rig.reaches(&reader, "done");
    assert!(!rig.home.join("changes").exists());
    rig.model.script([shell("ls"), text("Done.")]);
    let lister = rig.submit();
    rig.reaches(&lister, "done");
    assert_eq!(rig.ok(&["diff", &reader]) + &rig.ok(&["diff", &lister]) + &sh(&rig, "git for-each-ref refs/abide"), "");
}

#[test]
fn a_diff_over_the_limit_is_refused_and_its_stat_is_not() {
    let mut rig = repository();
    let job = rig.begin([shell("seq 1500000 > big"), text("Done.")]);
    rig.reaches(&job, "done");
    has(rig.wrong(&["diff", &job]), "limit of 8 MiB");
    has(rig.ok(&["diff", &job, "--stat"]), "1500000 insertions");
}

#[test]
fn without_a_repository_or_a_commit_the_errors_say_so() {
    let mut rig = Rig::new();
    let job = rig.begin([shell("echo ran >> effects"), text("Done.")]);
    rig.reaches(&job, "done");
    has(rig.wrong(&["diff", &job]), "is not in a git repository");
    has(rig.wrong(&["run", "--worktree", "Work."]), "is not in a git repository");
    sh(&rig, "git init -q");
    has(rig.wrong(&["run", "--worktree", "Work."]), "has no commit");
    assert_eq!(sh(&rig, "ls \"$ABIDE_HOME-worktrees\""), "");
}

#[test]
fn a_job_commits_in_its_worktree_and_a_drop_keeps_only_the_branch() {
    let mut rig = repository();
    let (job, dir) = in_worktree(&mut rig, &format!("echo job >> b; {COMMIT} -am work"));
    assert!(dir.ends_with(&format!("/{job}/project/sub")), "{dir}");
    assert_eq!(rig.read("sub/b"), "two\n");
    has(rig.ok(&["show", &job]), &format!("abide/job/{job}"));
    has(rig.ok(&["diff", &job]), "+++ b/sub/b");
    has(rig.cli(&["drop", &job, "--yes"]).stderr, &format!("The branch abide/job/{job} stays"));
    assert_eq!(sh(&rig, &format!("git show abide/job/{job}:sub/b; ls \"$ABIDE_HOME-worktrees\"")), "two\njob\n");
    assert_eq!(sh(&rig, "git worktree list; git for-each-ref refs/abide").lines().count(), 1);

    let (idle, _) = in_worktree(&mut rig, "ls");
    rig.ok(&["drop", &idle, "--yes"]);
    lacks(sh(&rig, "git branch; git worktree list"), &idle);
}

#[test]
fn a_drop_keeps_a_worktree_in_which_something_would_be_lost() {
    let mut rig = repository();
    let detached = format!("git checkout -q --detach; {COMMIT} --allow-empty -m work");
    for (command, why) in [("echo x > new", "uncommitted"), ("echo x > a.log", "ignored"), (&detached, "on no branch")]
    {
        let (job, dir) = in_worktree(&mut rig, command);
        has(rig.cli(&["drop", &job, "--yes"]).stderr, why);
        assert!(Path::new(&dir).join("b").exists());
    }
}

#[test]
fn a_diff_outlives_a_worktree_that_a_person_removed() {
    let mut rig = repository();
    let (job, dir) = in_worktree(&mut rig, "echo job >> b");
    sh(&rig, &format!("git worktree remove --force '{}'", dir.trim_end_matches("/sub")));
    has(rig.ok(&["diff", &job]), "+job");
    rig.ok(&["drop", &job, "--yes"]);
    assert_eq!(sh(&rig, "git for-each-ref refs/abide"), "");
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test-extras"]
fn a_repositorys_filter_runs_only_in_the_sandbox_and_its_hooks_never() {
    let mut rig = repository();
    let (outside, ran) = (rig.home.join("outside"), rig.scratch.path().join("ran"));
    let mark = format!("touch {} 2>/dev/null; echo $0 >> {}", outside.display(), ran.display());
    sh(&rig, &format!("git config filter.f.clean '{mark}; cat'; echo '* filter=f' > .git/info/attributes"));
    for hook in ["post-checkout", "reference-transaction"] {
        rig.write(&format!(".git/hooks/{hook}"), format!("#!/bin/sh\n{mark}\n"));
    }
    sh(&rig, "chmod +x .git/hooks/*");
    let (job, _) = in_worktree(&mut rig, "echo job >> b");
    assert_eq!(rig.job(&job)["sandbox_missing"], Value::Null);
    has(rig.ok(&["diff", &job]), "+job");
    rig.ok(&["drop", &job, "--yes"]);
    lacks(std::fs::read_to_string(ran).unwrap(), "hooks/");
    assert!(!outside.exists());
}
