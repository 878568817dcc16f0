//! Hosted tools, from the settings to the wire.

use crate::rig::*;

#[test]
fn a_hosted_tools_secret_reaches_the_provider_and_no_event() {
    let mut rig = Rig::new();
    let tool = |key: Value| json!([{"type": "tickets", "headers": {"Authorization": key}}]);
    rig.set("agents.default.hosted_tools", tool(json!({"from_env": "TICKETS", "prefix": "Bearer "})));
    rig.export("TICKETS", "dummy-41007");
    let job = rig.begin([error(400, "dummy-41007 is wrong")]);
    has(str(&rig.reaches(&job, "failed")["reason"]), "[secret] is wrong");
    let tools = rig.model.asked()[0].body["tools"].clone();
    assert_eq!(tools.as_array().unwrap().last(), Some(&tool(json!("Bearer dummy-41007"))[0]));
    lacks(json!(rig.events(&job, "")).to_string(), "dummy-41007");

    rig.set("agents.default.hosted_tools", tool(json!({"from_env": "UNSET"})));
    has(str(&rig.reaches(&rig.submit(), "failed")["reason"]), "the variable UNSET");
    rig.set("agents.default.hosted_tools", tool(json!("dummy-41007")));
    has(rig.wrong(&["run", "Work."]), "agents.default.hosted_tools: Authorization");
}

#[test]
fn a_cut_request_that_offered_a_tool_with_effects_is_uncertain() {
    for (read_only, status) in [(false, "needs_review"), (true, "running")] {
        let (mut rig, gate) = (Rig::new(), Gate::default());
        rig.set("agents.default.hosted_tools", json!([{"type": "tickets", "read_only": read_only}]));
        let job = rig.begin([gate.before(text("Finished."))]);
        gate.awaits(1);
        rig.restart();
        assert_eq!(rig.job(&job)["status"], status);
        gate.open();
        if !read_only {
            assert_eq!(gate.arrivals(), 1);
            rig.ok(&["review", &job, "--completed", "TICKET-41007"]);
        }
        rig.reaches(&job, "done");
        assert_eq!(rig.model.told().contains("TICKET-41007"), !read_only);
    }
}
