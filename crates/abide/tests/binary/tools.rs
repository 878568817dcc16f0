//! What the tools get from the rest of abide, and give to it.

use crate::rig::*;

#[test]
fn a_command_gets_the_callers_path_and_the_agents_variables_and_no_secret() {
    let mut rig = Rig::new();
    [("LOCAL_KEY", "dummy-41007"), ("PASSED", "yes"), ("OTHER", "no")]
        .iter()
        .for_each(|(name, value)| rig.export(name, value));
    rig.set("providers.local.api_key_env", "LOCAL_KEY");
    rig.set("agents.default.pass_env", ["PASSED"]);
    rig.set("agents.default.env.FIXED", "set");
    rig.model.script([shell("cat; env > seen"), text("Finished.")]);
    rig.start();
    rig.export("PATH", "/callers/own:/usr/bin:/bin");
    rig.ok(&["run", "Work."]);
    ["PATH=/callers/own:", "PASSED=yes", "FIXED=set"].iter().for_each(|part| has(rig.read("seen"), part));
    ["dummy-41007", "OTHER", &rig.token()].iter().for_each(|part| lacks(rig.read("seen"), part));
}

#[test]
fn long_output_is_kept_whole_and_its_middle_can_be_read() {
    let mut rig = Rig::new();
    let whole: String = (1..=100_000).map(|number| format!("{number}\n")).collect();
    let middle = call("read_result", json!({"call": "c1", "offset": whole.find("\n50000\n"), "limit": 7}));
    let job = rig.begin([shell("seq 100000"), middle, text("Finished.")]);
    rig.reaches(&job, "done");
    let told = rig.model.asked()[1].told();
    ["\n2\n3\n", "read_result", "99999\n100000"].iter().for_each(|part| has(&told, part));
    lacks(told, "\n50000\n");
    has(rig.model.told(), "\n50000\n");
    let hash = rig.events(&job, "call_finished")[0]["outcome"]["whole"]["hash"].clone();
    assert_eq!(rig.get(&format!("/jobs/{job}/blobs/{}", str(&hash))), whole);
}

#[test]
fn an_image_is_saved_and_reaches_the_model_after_a_restart() {
    let (mut rig, gate) = (Rig::new(), Gate::default());
    rig.write("dot.gif", b"GIF89a\x01\0\x01\0\0\0\0,\0\0\0\0\x01\0\x01\0\0\x02\x02D\x01\0;");
    let job = rig.begin([call("read_file", json!({"path": "dot.gif"})), gate.before(text("Finished."))]);
    gate.awaits(1);
    std::fs::remove_file(rig.project.join("dot.gif")).unwrap();
    rig.restart();
    gate.open();
    rig.reaches(&job, "done");
    has(rig.model.told(), "data:image/gif;base64,R0lGODlh");
}
