//! Calls that a vendor program makes and runs itself.

use abide_core::{Judgement, SubagentId, Vendor, Worker};
use abide_engine::ports::{ToolCall, Tools};
use serde_json::json;

use crate::rig::Rig;

tests![
    a_call_that_abide_could_not_make_is_judged_all_the_same,
    each_saved_folder_names_the_subagents_that_worked_in_it
];

async fn a_call_that_abide_could_not_make_is_judged_all_the_same(rig: &mut Rig) {
    let models = rig.spec.worker.models().to_vec();
    rig.spec.worker = Worker::Vendor {
        vendor: Vendor::Acp,
        models,
        reports_cost: true,
        instructions: String::new(),
        session: None,
        tools: Vec::new(),
    };
    for (tool, arguments, read_only, wanted) in [
        ("http", json!({"url": "http://localhost/a", "prompt": "Sum it up"}), true, None),
        (
            "http",
            json!({"url": "http://localhost/a?key=b", "method": "post", "x": 1}),
            false,
            Some("(POST http://localhost/a)"),
        ),
        ("http", json!({"method": "PURGE"}), false, Some("(PURGE)")),
        ("TodoWrite", json!({}), true, None),
        ("tracker__find", json!({}), true, None),
        ("EnterWorktree", json!({}), false, Some("cannot judge")),
        ("tracker__close", json!({}), false, Some("cannot judge")),
    ] {
        match (rig.tools.judge(&ToolCall { read_only, ..rig.note(tool, arguments) }).await, wanted) {
            (Judgement::Ordinary, None) => {}
            (Judgement::Sensitive(why), Some(wanted)) if why.contains(wanted) => {}
            other => panic!("{tool}: {other:?}"),
        }
    }
}

async fn each_saved_folder_names_the_subagents_that_worked_in_it(rig: &mut Rig) {
    // It stands for the program's own launch, from which on changes count.
    rig.sh("touch ../before; until [ ../after -nt ../before ]; do touch ../after; done").await;
    rig.by_hand("for name in . ../patched ../moved ../entered ../unnamed; do git init -q $name; touch $name/new; done");
    for (subagent, tool, arguments) in [
        (1, "edit_file", json!({"path": "../patched/new", "paths": ["../patched/new", "../moved/new"], "patch": "…"})),
        (2, "shell", json!({"command": "make", "cwd": "../entered", "description": "Build"})),
        (3, "shell", json!({"command": "make 2>/dev/null"})),
        (4, "shell", json!({"command": "cd ../moved && make", "timeout": 5})),
    ] {
        let call = rig.note(tool, arguments);
        rig.subagents.insert(call.id, SubagentId(subagent));
    }
    let saved = rig.save(1, true).await;
    let found = Vec::from_iter(saved.into_iter().map(|folder| (folder.dir, folder.branch.is_some(), folder.subagents)));
    let wanted = [("project", vec![3]), ("patched", vec![1]), ("moved", vec![1, 4]), ("entered", vec![2])];
    assert_eq!(
        found,
        wanted.map(|(name, ids)| (rig.scratch.join(name), true, ids.into_iter().map(SubagentId).collect()))
    );
}
