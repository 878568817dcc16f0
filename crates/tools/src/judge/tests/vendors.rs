//! Calls as vendor programs make them.

use abide_core::Judgement::{Allowed, Denied, Ordinary, Sensitive};
use serde_json::json;

use super::Machine;

#[test]
fn every_file_of_a_patch_counts() {
    let machine =
        Machine::with(&["edit_file(docs/**)", "edit_file(~/notes)"], &["edit_file(ci.yml)"], &["edit_file(*.lock)"]);
    let patch = |paths: &[&str]| machine.call("edit_file", &json!({"path": paths[0], "paths": paths, "patch": "…"}));
    assert_eq!(patch(&["docs/a", "~/notes"]), Allowed);
    assert_eq!(patch(&["~/notes", "src/a"]), Ordinary);
    assert!(matches!(patch(&["docs/a", "~/.bashrc"]), Sensitive(why) if why.contains("outside the project")));
    assert!(matches!(patch(&["docs/a", "ci.yml"]), Sensitive(why) if why.contains("ask rule")));
    assert!(matches!(patch(&["~/.bashrc", "Cargo.lock"]), Denied(_)));
}

#[test]
fn a_command_starts_in_its_own_folder() {
    let machine = Machine::new();
    let run = |cwd: &str| machine.call("shell", &json!({"command": "echo a >b", "cwd": cwd, "description": "Note"}));
    assert_eq!(run("src"), Ordinary);
    for cwd in ["~", "out", "/etc"] {
        assert!(matches!(run(cwd), Sensitive(why) if why.contains("outside the project")), "{cwd}");
    }
}

#[test]
fn a_call_that_hides_what_it_touches_is_held() {
    assert!(matches!(Machine::new().call("shell", &json!({"command": ["rm", "a"]})), Sensitive(_)));
    assert!(matches!(Machine::with(&[], &[], &["rm"]).call("shell", &json!({})), Denied(_)));
    assert!(matches!(Machine::new().call("edit_file", &json!({"patch": "…"})), Sensitive(_)));
}

#[test]
fn a_rule_can_name_a_tool_that_only_a_vendor_has() {
    let machine = Machine::with(&["Skill"], &["Cron*"], &["WebSearch"]);
    let call = |tool| machine.call(tool, &json!({}));
    assert_eq!((call("Skill"), call("TodoWrite")), (Allowed, Ordinary));
    assert!(matches!((call("CronCreate"), call("WebSearch")), (Sensitive(_), Denied(_))));
}
