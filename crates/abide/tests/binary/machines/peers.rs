//! Looking at a peer's jobs and signalling them, and who may.

use super::*;

#[test]
fn a_peer_looks_and_signals_only_as_far_as_the_other_allows() {
    let ([mut a, mut b], gate) = (peers(["a", "b"]), Gate::default());
    b.unset("signals.allow_peers");
    a.start();
    ["down", "cannot reach the peer b"].iter().for_each(|part| has(a.ok(&["peer", "list"]), part));
    has(a.wrong(&["ls", "--peer", "c"]), "[peers.c]");
    let job = b.begin([gate.before(text("Finished."))]);
    ["ok", "only look"].iter().for_each(|part| has(a.ok(&["peer", "list"]), part));
    has(a.ok(&["ls", "--peer", "B"]), &job);
    has(a.ok(&["show", &job[..5], "--peer", "b"]), "Do the work.");
    until("the dashboard shows it", || {
        a.send(a.anonymous("GET", "/").bearer_auth(a.token())).1.to_string().contains(&job)
    });
    has(a.wrong(&["pause", &job, "--peer", "b"]), "add \"a\" to signals.allow_peers in abide.toml on b");

    b.set("signals.allow_peers", ["a"]);
    b.set("signals.max_per_root", 2);
    a.ok(&["pause", &job, "--peer", "b", "--reason", "DEPLOY"]);
    assert_eq!(b.reaches(&job, "paused")["paused"]["by"]["name"], "a");
    a.ok(&["resume", &job, "--peer", "b"]);
    has(a.cli(&["pause", &job, "--peer", "b"]).stderr, "signals.max_per_root in abide.toml on b");
    b.act(&job, "pause", json!({"plan": false}));
    a.ok(&["drop", &job, "--peer", "b", "--yes"]);
    assert_eq!(b.get("/jobs")["jobs"], json!([]));
}

#[test]
fn a_peer_is_known_by_its_token_alone_and_is_never_the_owner() {
    let [mut a, mut b] = peers(["a", "b"]);
    let job = b.begin([Gate::default().before(text("Finished."))]);
    let as_peer = |method: &str, path: &str| {
        let request = b.anonymous(method, &path.replace("{id}", &job)).bearer_auth(format!("{SECRET}-1"));
        b.send(request.json(&json!({})))
    };
    let open = ["GET /jobs", "GET /jobs/{id}", "DELETE /jobs/{id}", "POST /jobs/{id}/pause", "POST /jobs/{id}/resume"];
    for (path, methods) in b.get("/openapi.json")["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            if !open.contains(&&*format!("{method} {}", &path["/api/v1".len()..])) && !path.ends_with("-all") {
                assert_eq!(as_peer(&method, path).0, 403, "{method} {path}");
            }
        }
    }
    assert_eq!([as_peer("GET", "/").0, as_peer("GET", "/metrics").0], [403; 2]);
    assert_eq!(as_peer("GET", "/api/v1/peer").1["knows_you_as"], "a");

    // A person who pastes the other's owner token does not make this server its owner.
    a.export("PAIR_1", &b.token());
    a.start();
    has(a.cli(&["ls", "--peer", "b"]).stderr, "not that of one peer");
    has(a.cli(&["doctor"]).stdout, "problem  peer b");
}

#[test]
fn an_agent_on_a_peer_needs_its_own_rights_as_well() {
    let ([mut a, mut b], gate) = (peers(["a", "b"]), Gate::default());
    let target = b.begin([gate.before(text("Finished."))]);
    gate.awaits(1);
    a.start();
    let signal = |action: &str| {
        a.model.script([call("signal", json!({"action": action, "job": target, "peer": "b"})), text("Sent.")]);
        let job = a.submit();
        a.reaches(&job, "done");
        str(&a.events(&job, "call_finished")[0]["outcome"]["text"]).to_owned()
    };
    has(signal("pause"), "signals.allow_agents in abide.toml on b");
    lacks(signal("list"), &target);
    b.set("signals.allow_agents", ["default@a"]);
    has(signal("list"), &target);
    has(signal("pause"), "is now pausing");
    assert_eq!(b.reaches(&target, "paused")["paused"]["by"]["agent"], "default");
    b.unset("signals.allow_peers");
    has(signal("resume"), "signals.allow_peers");
}
