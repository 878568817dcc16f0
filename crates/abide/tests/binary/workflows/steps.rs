//! What each kind of step does, and what it survives.

use super::*;

const HOSTILE: &str = "it's $(touch oops) `touch oops` {{ run.id }} \\n \"Ёш\"\n'; touch oops; '";

#[test]
fn a_command_outlives_kill_9_and_its_run_keeps_its_definition_and_an_early_signal() {
    let mut rig = Rig::new();
    rig.export("REGION", "north");
    rig.set("workflows.pass_env", ["REGION"]);
    let text_of_file = format!(
        r#"
        output = "{{{{ steps.slow.output }}}}, {{{{ steps.gate.output.by }}}}"
        [[steps]]
        id = "draft"
        prompt = "Write about {{{{ input.topic }}}}"
        [[steps]]
        id = "slow"
        shell = '''printf %s "$TEXT" > post; echo once >> effects; {AWAIT_GO}; echo noise >&2; cat; echo "$REGION"; echo'''
        env.TEXT = "{{{{ steps.draft.output }}}}"
        [[steps]]
        id = "gate"
        wait_signal = "go"
        "#
    );
    define(&rig, "post", &text_of_file);
    rig.model.script([text(HOSTILE)]);
    rig.start();
    let following = rig.spawn(&["workflow", "run", "post", "-i", "topic=WALRUSES"]);
    until("the run is followed", || following.stderr().contains("Step slow began"));
    rig.awaits_effects(1);
    let run = str(&runs(&rig, "")[0]["id"]).to_owned();
    // Neither bubblewrap's arguments nor its environment has a value.
    for pid in which::which("bwrap").iter().flat_map(|bwrap| rig.processes_of(bwrap)) {
        for file in ["cmdline", "environ"] {
            let bytes = std::fs::read(format!("/proc/{}/{file}", pid.as_raw_nonzero())).unwrap_or_default();
            lacks(String::from_utf8_lossy(&bytes), "oops");
        }
    }
    rig.ok(&["workflow", "signal", &run, "go", r#"{"by": "ada"}"#]);
    define(&rig, "post", "broken");
    rig.restart();
    rig.go();

    let ran = following.finish();
    assert_eq!((ran.code, ran.stdout.as_str()), (0, "north, ada\n"), "{ran:?}");
    assert_eq!((rig.read("post").as_str(), rig.effects().len()), (HOSTILE, 1));
    assert!(!rig.project.join("oops").exists());
    has(rig.model.told(), "Write about WALRUSES");
    let stderr = rig.events(&run, "call_finished")[0]["outcome"]["media"][0]["hash"].take();
    assert_eq!(rig.get(&format!("/jobs/{run}/blobs/{}", str(&stderr))), "noise\n");
    has(rig.ok(&["show", str(&step(&rig, &run, "draft")["job"])]), &format!("{run}, as its step draft"));
    assert_eq!(rig.ok(&["show", &run]), rig.ok(&["workflow", "show", &run]));
    has(rig.ok(&["log", &run]), "Step slow ended as done");
}

#[test]
fn branches_join_and_a_step_is_retried_skipped_or_allowed_to_fail() {
    let mut rig = Rig::new();
    let file = r#"
        [[steps]]
        id = "left"
        shell = "sleep 4200 & touch left; until [ -e right ]; do sleep 0.05; done"
        [[steps]]
        id = "right"
        needs = []
        shell = "touch right; until [ -e left ]; do sleep 0.05; done; echo try >> effects; [ $(wc -l < effects) = 3 ]"
        retries = 2
        retry_delay = "1ms"
        [[steps]]
        id = "hangs"
        needs = ["left", "right"]
        shell = "sleep 4201"
        timeout = "1s"
        may_fail = true
        [[steps]]
        id = "skipped"
        if = "steps.hangs.status == 'done'"
        shell = "echo skipped >> effects"
        [[steps]]
        id = "question"
        ask = "Which colour?"
        [[steps]]
        id = "fails"
        shell = 'echo "out-$COLOUR"; echo err-$((40+2)) >&2; exit 7'
        env.COLOUR = "{{ steps.question.output }}"
    "#;
    define(&rig, "all", file);
    rig.start();
    let run = rig.ok(&["workflow", "run", "all", "--detach"]).trim().to_owned();
    let approval = rig.reaches(&run, "needs_approval")["approvals"][0]["id"].take();
    ["Which colour?", "--answer TEXT"].iter().for_each(|part| has(rig.ok(&["inbox"]), part));
    assert!(rig.running("4200") && !rig.running("4201"));
    has(str(&step(&rig, &run, "hangs")["reason"]), "timed out");
    rig.ok(&["approve", str(&approval), "--answer", "green"]);

    let ran = rig.cli(&["workflow", "wait", &run, "--json"]);
    let ended: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!((ran.code, &ended["status"]), (1, &json!("failed")));
    assert_eq!(ended["steps"][5]["output"], "out-green\nerr-42\n[The command failed with exit status 7.]");
    assert_eq!((&ended["steps"][0]["output"], &ended["steps"][3]["status"]), (&json!(""), &json!("skipped")));
    assert_eq!(rig.effects(), ["try"; 3]);
    assert!(!rig.running("4200"));
}

#[test]
fn a_command_that_a_reboot_cut_waits_for_a_review_whose_result_is_its_output() {
    let mut rig = Rig::new();
    define(&rig, "cut", "[[steps]]\nid = 'a'\nshell = 'echo $((41000+1)) >&2; echo once >> effects; sleep 4202'");
    rig.start();
    let run = begin(&rig, "cut");
    until("its stderr is live", || rig.get(&format!("/jobs/{run}/live")).to_string().contains("41001"));
    rig.awaits_effects(1);
    rig.reboot();
    has(str(&rig.reaches(&run, "needs_review")["uncertain"][0]["evidence"]), "41001");
    rig.ok(&["review", &run, "--completed", "seen"]);
    assert_eq!((rig.ok(&["wait", &run]).as_str(), rig.effects().len()), ("seen\n", 1));
    rig.ok(&["drop", &run, "--yes"]);
    has(rig.wrong(&["workflow", "show", &run]), "there is no run");
}
