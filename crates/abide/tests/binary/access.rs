//! Every route and page, as everyone who could call it.

use std::collections::BTreeSet;

use crate::people::{Stream, User, office};
use crate::rig::*;

/// Who gets through, besides the owner.
#[derive(Clone, Copy, PartialEq)]
enum For {
    Users,
    Watchers,
    Actors,
    Nobody,
}

/// Each with the answer to whoever gets through. A POST's body is a wrong one, so that it changes nothing.
const ROUTES: &[(&str, For, u16)] = &[
    ("GET /api/v1/openapi.json", For::Users, 200),
    ("GET /api/v1/me", For::Users, 200),
    ("GET /api/v1/inbox", For::Users, 200),
    ("GET /api/v1/events", For::Users, 200),
    ("GET /api/v1/triggers", For::Users, 200),
    ("POST /api/v1/sign-in-links", For::Users, 422),
    ("GET /api/v1/push", For::Users, 409),
    ("POST /api/v1/push", For::Users, 422),
    ("DELETE /api/v1/push", For::Users, 409),
    ("GET /api/v1/jobs", For::Users, 200),
    ("POST /api/v1/jobs", For::Nobody, 422),
    ("GET /api/v1/jobs/{id}", For::Watchers, 200),
    ("GET /api/v1/jobs/{id}/events", For::Watchers, 200),
    ("GET /api/v1/jobs/{id}/live", For::Watchers, 200),
    ("GET /api/v1/jobs/{id}/blobs/{hash}", For::Watchers, 200),
    ("GET /api/v1/jobs/{id}/diff", For::Watchers, 409),
    ("GET /api/v1/jobs/{id}/worktree", For::Watchers, 200),
    ("GET /api/v1/jobs/{id}/desktop", For::Watchers, 409),
    ("GET /api/v1/jobs/{id}/desktop/screen", For::Watchers, 409),
    ("POST /api/v1/jobs/{id}/desktop/take-over", For::Actors, 422),
    ("POST /api/v1/jobs/{id}/desktop/hand-back", For::Actors, 422),
    ("POST /api/v1/jobs/{id}/desktop/input", For::Actors, 422),
    ("DELETE /api/v1/jobs/{id}", For::Actors, 409),
    ("POST /api/v1/jobs/{id}/messages", For::Actors, 422),
    ("POST /api/v1/jobs/{id}/pause", For::Actors, 422),
    ("POST /api/v1/jobs/{id}/resume", For::Actors, 422),
    ("POST /api/v1/jobs/{id}/cancel", For::Actors, 422),
    ("POST /api/v1/jobs/{id}/end", For::Actors, 422),
    ("POST /api/v1/jobs/{id}/review", For::Actors, 422),
    ("POST /api/v1/jobs/{id}/stop", For::Actors, 422),
    ("POST /api/v1/jobs/{id}/events", For::Nobody, 422),
    ("POST /api/v1/jobs/{id}/notices", For::Nobody, 422),
    ("POST /api/v1/jobs/{id}/fork", For::Nobody, 422),
    ("GET /api/v1/agents/{agent}/jobs", For::Nobody, 200),
    ("POST /api/v1/agents/{agent}/jobs", For::Nobody, 422),
    ("GET /api/v1/agents/{agent}/jobs/{id}", For::Nobody, 403),
    ("POST /api/v1/agents/{agent}/jobs/{id}/messages", For::Nobody, 422),
    ("POST /api/v1/agents/{agent}/jobs/{id}/pause", For::Nobody, 422),
    ("POST /api/v1/agents/{agent}/jobs/{id}/resume", For::Nobody, 422),
    ("POST /api/v1/approvals/{id}", For::Actors, 409),
    ("POST /api/v1/pause-all", For::Nobody, 422),
    ("POST /api/v1/resume-all", For::Nobody, 422),
    ("GET /api/v1/nodes", For::Nobody, 200),
    ("DELETE /api/v1/nodes/{name}", For::Nobody, 404),
    ("POST /api/v1/nodes/{name}/drain", For::Nobody, 422),
    ("POST /api/v1/nodes/{name}/undrain", For::Nobody, 422),
    ("GET /api/v1/peers", For::Nobody, 200),
    ("GET /api/v1/peers/{name}/jobs", For::Nobody, 404),
    ("GET /api/v1/peers/{name}/jobs/{id}", For::Nobody, 404),
    ("DELETE /api/v1/peers/{name}/jobs/{id}", For::Nobody, 404),
    ("POST /api/v1/peers/{name}/jobs/{id}/pause", For::Nobody, 422),
    ("POST /api/v1/peers/{name}/jobs/{id}/resume", For::Nobody, 422),
    ("POST /api/v1/restart", For::Nobody, 422),
    ("POST /api/v1/shutdown", For::Nobody, 422),
    ("GET /api/v1/notes", For::Nobody, 200),
    ("DELETE /api/v1/notes/{id}", For::Nobody, 404),
    ("GET /api/v1/credits", For::Nobody, 200),
    ("POST /api/v1/credits", For::Nobody, 422),
    ("GET /api/v1/settings", For::Nobody, 200),
    ("POST /api/v1/settings", For::Nobody, 422),
    ("GET /api/v1/workflows", For::Nobody, 200),
    ("POST /api/v1/workflows/{name}/runs", For::Nobody, 422),
    ("GET /api/v1/runs", For::Nobody, 200),
    ("GET /api/v1/runs/{id}", For::Nobody, 404),
    ("POST /api/v1/runs/{id}/signals", For::Nobody, 422),
    ("POST /api/v1/runs/{id}/pause", For::Nobody, 422),
    ("POST /api/v1/runs/{id}/resume", For::Nobody, 422),
    ("POST /api/v1/runs/{id}/cancel", For::Nobody, 422),
    ("GET /metrics", For::Nobody, 200),
    ("GET /", For::Users, 200),
    ("GET /inbox", For::Users, 200),
    ("GET /rooms", For::Users, 200),
    ("GET /rooms/{name}", For::Watchers, 200),
    ("GET /jobs/{id}", For::Watchers, 200),
    ("GET /jobs/{id}/changes", For::Watchers, 200),
    ("GET /jobs/{id}/review", For::Watchers, 200),
    ("GET /jobs/{id}/earlier", For::Watchers, 200),
    ("GET /jobs/{id}/steps", For::Watchers, 200),
    ("GET /jobs/{id}/results/{seq}", For::Watchers, 200),
    ("GET /runs", For::Nobody, 200),
    ("GET /runs/{id}", For::Nobody, 404),
    ("GET /runs/{id}/outputs/{step}", For::Nobody, 404),
    ("GET /usage", For::Nobody, 200),
    ("GET /settings", For::Nobody, 200),
    ("GET /api/v1/users", For::Nobody, 200),
    ("POST /api/v1/users", For::Nobody, 422),
    ("GET /api/v1/users/{name}", For::Nobody, 200),
    ("POST /api/v1/users/{name}", For::Nobody, 422),
    ("POST /api/v1/users/{name}/tokens", For::Nobody, 422),
    ("GET /api/v1/rooms", For::Users, 200),
    ("POST /api/v1/rooms", For::Nobody, 422),
    ("GET /api/v1/rooms/{name}", For::Watchers, 200),
    ("GET /api/v1/rooms/{name}/messages", For::Watchers, 200),
    ("GET /api/v1/rooms/{name}/events", For::Watchers, 200),
    ("POST /api/v1/rooms/{name}/messages", For::Actors, 422),
    // These take effect, so they come last.
    ("DELETE /api/v1/users/{name}/tokens/{token}", For::Nobody, 204),
    ("DELETE /api/v1/users/{name}", For::Nobody, 204),
    ("DELETE /api/v1/rooms/{name}/messages", For::Actors, 204),
    ("DELETE /api/v1/rooms/{name}", For::Nobody, 204),
];

#[test]
fn every_route_and_page_has_a_row() {
    let mut rig = Rig::new();
    rig.start();
    let mut served = BTreeSet::from(["GET /api/v1/openapi.json".to_owned(), "GET /metrics".to_owned()]);
    for (path, methods) in rig.get("/openapi.json")["paths"].as_object().unwrap() {
        served.extend(methods.as_object().unwrap().keys().map(|method| format!("{} {path}", method.to_uppercase())));
    }
    // No document lists the pages.
    let pages = include_str!("../../../server/src/pages/mod.rs").split(".route(").skip(1);
    served.extend(pages.map(|rest| format!("GET {}", rest.split('"').nth(1).unwrap())));
    let rows = BTreeSet::from_iter(ROUTES.iter().map(|(route, ..)| (*route).to_owned()));
    assert_eq!(Vec::from_iter(served.symmetric_difference(&rows)), [""; 0]);
}

#[test]
fn every_route_answers_owner_actor_watcher_and_stranger_by_their_rights() {
    let rig = office("always", [shell("seq 100000"), shell("true")]);
    let owner = User::owner(&rig);
    let actor = User::add(&rig, &["ada", "--act", "team"]);
    let watcher = User::add(&rig, &["wim", "--watch", "team", "--act", "other"]);
    let stranger = User::add(&rig, &["sam", "--act", "other"]);
    let spare = rig.post("/users", json!({"name": "spare"}));
    let job = actor.ask(&rig, "team", "Work.");
    let decided = held(&rig, &job);
    rig.ok(&["approve", &decided]);
    until("the call ends", || !rig.events(&job, "call_finished").is_empty());
    held(&rig, &job);
    let finished = rig.events(&job, "call_finished").remove(0);
    let hash = finished.to_string().split(r#""hash":""#).nth(1).unwrap().split('"').next().unwrap().to_owned();

    let mut wrong = Vec::new();
    for &(route, open_to, passed) in ROUTES {
        let (method, path) = route.split_once(' ').unwrap();
        let path = (path.replace("/approvals/{id}", &format!("/approvals/{decided}")).replace("{id}", &job))
            .replace("/users/{name}", "/users/spare")
            .replace("{name}", "team")
            .replace("{token}", str(&spare["tokens"][0]["id"]))
            .replace("{agent}", "default")
            .replace("{step}", "1")
            .replace("{hash}", &hash)
            .replace("{seq}", &finished["seq"].to_string())
            .replace("/earlier", "/earlier?before=5");
        let body = if path.contains("/approvals/") { json!({"decision": "decline"}) } else { json!({"wrong": 1}) };
        let [as_stranger, as_watcher, as_actor] = match open_to {
            For::Users => [passed; 3],
            For::Watchers => [404, passed, passed],
            For::Actors => [404, 403, passed],
            For::Nobody => [403; 3],
        };
        let users = [(&stranger, as_stranger), (&watcher, as_watcher), (&actor, as_actor), (&owner, passed)];
        for (user, expected) in [(None, 401)].into_iter().chain(users.map(|(user, status)| (Some(user), status))) {
            let streams = (method == "GET").then_some("text/event-stream");
            for accept in ["*/*"].into_iter().chain(streams) {
                let request = user.map_or_else(|| rig.anonymous(method, &path), |user| user.at(&rig, method, &path));
                let request = if method == "POST" { request.json(&body) } else { request };
                let status =
                    RUNTIME.block_on(async { request.header("accept", accept).send().await }).unwrap().status();
                if status != expected {
                    let name = user.map_or("no token", |user| &user.name);
                    wrong.push(format!("{route} as {name}, for {accept}: {status}, not {expected}"));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn lists_pages_and_streams_show_nothing_of_other_rooms() {
    let work = depending(|asked| if asked.told().contains("-HELD") { shell("true") } else { text("Finished.") });
    let mut rig = office("always", [work]);
    let trigger = |name: &str, room: &str| json!({"name": name, "room": room, "every": "9h", "task": "Tidy."});
    rig.set("agents.default.triggers", [trigger("hidden-trigger", "team"), trigger("own-trigger", "other")]);
    let (owner, sam) = (User::owner(&rig), User::add(&rig, &["sam", "--act", "team,other"]));
    let outside = rig.submit_with(json!({"task": "HIDDEN-OUTSIDE"}));
    let [ended, waiting] = ["HIDDEN-ENDED", "HIDDEN-HELD"].map(|task| sam.ask(&rig, "team", task));
    [&outside, &ended].into_iter().for_each(|job| drop(rig.reaches(job, "done")));
    held(&rig, &waiting);
    rig.ok(&["user", "set", "sam", "--withdraw", "team"]);
    let own = sam.ask(&rig, "other", "OWN-HELD");
    held(&rig, &own);

    let hidden = ["HIDDEN", "hidden-trigger", "/rooms/team", r#""team""#, &outside, &ended, &waiting];
    let shows_only = |shown: String, part: &str| {
        has(&shown, part);
        hidden.iter().for_each(|secret| lacks(&shown, secret));
    };
    let (own_page, own_room) = (format!("/jobs/{own}"), "/rooms/other");
    for path in ["/", "/?q=held", "/inbox", "/rooms", &own_page, own_room] {
        shows_only(str(&rig.send(sam.at(&rig, "GET", path)).1).to_owned(), "OWN-HELD");
    }
    for path in ["/", "/inbox", "/rooms", "/api/v1/events"] {
        shows_only(Stream::open(sam.at(&rig, "GET", path)).read_until("OWN-HELD"), "OWN-HELD");
    }
    shows_only(rig.send(sam.at(&rig, "GET", "/?show=ended")).1.to_string(), "Live");
    for (path, part) in [
        ("/jobs", "OWN-HELD"),
        ("/events", "OWN-HELD"),
        ("/inbox", "OWN-HELD"),
        ("/jobs?room=team", r#""jobs":[]"#),
        ("/rooms", "other"),
        ("/me", "other"),
        ("/triggers", "own-trigger"),
    ] {
        shows_only(sam.get(&rig, path).to_string(), part);
    }
    for path in ["/", "/api/v1/jobs", "/api/v1/events"] {
        let all = rig.send(owner.at(&rig, "GET", path)).1.to_string();
        ["HIDDEN-HELD", &waiting].iter().for_each(|part| has(&all, part));
    }

    // What is hidden cannot be told from what does not exist.
    let answer = |kind: &str, name: &str| {
        let (status, problem) = rig.send(sam.at(&rig, "GET", &format!("/api/v1/{kind}/{name}")));
        (status, problem.to_string().replace(name.trim_start_matches("default@"), "NAME"))
    };
    for name in [&outside, &waiting, &waiting[..8]] {
        assert_eq!(answer("jobs", name), answer("jobs", "zzzzzzzzzzzz"));
    }
    assert_eq!(answer("jobs", "default@team"), answer("jobs", "default@nowhere"));
    assert_eq!(answer("rooms", "team"), answer("rooms", "nowhere"));
}
