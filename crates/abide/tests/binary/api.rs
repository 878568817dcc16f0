//! The HTTP API's own rules.

use futures::StreamExt;
use sse_core::{SseEvent, SseStream};

use crate::rig::*;

#[test]
fn every_documented_route_needs_the_token() {
    let mut rig = Rig::new();
    rig.start();
    assert_eq!(rig.send(rig.anonymous("GET", "/healthz")).0, 200);
    let document = rig.get("/openapi.json");
    let routes = document["paths"].as_object().unwrap();
    assert!(routes.contains_key("/api/v1/jobs/{id}/review"));
    for (path, methods) in routes {
        for method in methods.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            assert_eq!(rig.send(rig.anonymous(&method, path)).0, 401, "{method} {path}");
            assert_eq!(rig.send(rig.anonymous(&method, path).bearer_auth("wrong")).0, 401, "{method} {path}");
        }
    }
    for reference in document.to_string().split("#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(document["components"]["schemas"][name].is_object(), "{name} is not defined");
    }
}

#[test]
fn a_wrong_request_gets_a_problem_that_names_the_cause() {
    let mut rig = Rig::new();
    rig.start();
    let dir = &rig.project;
    for (body, status, cause) in [
        (json!({"dir": dir}), 422, "task"),
        (json!({"task": " ", "dir": dir}), 422, "empty"),
        (json!({"task": 5, "dir": dir}), 422, "task"),
        (json!({"task": "x", "dir": "here"}), 422, "absolute"),
        (json!({"task": "x", "dir": dir.join("nowhere")}), 422, "nowhere"),
        (json!({"task": "x", "dir": dir, "agnet": "a"}), 422, "agnet"),
        (json!({"task": "x", "dir": dir, "agent": "nobody"}), 422, "nobody"),
        (json!({"task": "x", "dir": dir, "model": "nowhere/x"}), 422, "providers.nowhere.base_url"),
        (json!({"task": "x".repeat(2 << 20), "dir": dir}), 413, "1 MiB"),
        (json!([]), 422, "JSON object"),
    ] {
        let (answered, problem) = rig.try_post("/jobs", body);
        assert_eq!((answered, &problem["status"]), (status, &json!(status)), "{problem}");
        has(str(&problem["detail"]), cause);
    }
    for (path, status) in [("/jobs/nosuch", 404), ("/nowhere", 404), ("/jobs?status=busy", 422), ("/jobs?after=x", 422)]
    {
        let response = RUNTIME.block_on(async { rig.request("GET", path).send().await }).unwrap();
        assert_eq!(response.status(), status, "{path}");
        assert_eq!(response.headers()["content-type"], "application/problem+json");
    }
    assert_eq!(rig.get("/jobs")["jobs"], json!([]));
}

#[test]
fn an_idempotency_key_holds_across_a_crash_and_a_race() {
    let mut rig = Rig::new();
    rig.start();
    let post = |rig: &Rig, task: &str| {
        rig.send(
            rig.request("POST", "/jobs")
                .header("idempotency-key", "k")
                .json(&json!({"task": task, "dir": rig.project})),
        )
    };
    let racers = std::thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(|| post(&rig, "One."))).map(|racer| racer.join().unwrap())
    });
    rig.restart();
    let again = post(&rig, "One.").1;
    assert!(racers.iter().all(|(status, job)| *status == 201 && job["id"] == again["id"]), "{racers:?}");
    assert_eq!(post(&rig, "Another.").0, 422);
    assert_eq!(rig.get("/jobs")["jobs"].as_array().unwrap().len(), 1);
}

#[test]
fn a_stream_resumes_from_its_cursor_with_no_gap_or_double() {
    let mut rig = Rig::new();
    let job = rig.begin([shell(SLOW), text("Finished.")]);
    let read_until = |rig: &Rig, seen: &mut Vec<Value>, last: &str| {
        let request = rig.request("GET", &format!("/jobs/{job}/events?after=0")).header("accept", "text/event-stream");
        RUNTIME.block_on(async {
            let mut events =
                SseStream::new(request.header("last-event-id", seen.len()).send().await.unwrap().bytes_stream());
            while seen.last().is_none_or(|event| event["type"] != last) {
                let SseEvent::Message(event) = events.next().await.unwrap().unwrap() else { continue };
                seen.push(serde_json::from_str(&event.data).unwrap());
                assert_eq!(*event.last_event_id.unwrap(), seen.len().to_string());
            }
        });
    };
    let mut seen = Vec::new();
    read_until(&rig, &mut seen, "call_started");
    rig.restart();
    rig.go();
    read_until(&rig, &mut seen, "ended");
    assert_eq!(seen, rig.events(&job, ""));
}

#[test]
fn the_list_comes_in_pages() {
    let mut rig = Rig::new();
    rig.start();
    let ids = [rig.submit(), rig.submit(), rig.submit()];
    let first = rig.get("/jobs?limit=2");
    let second = rig.get(&format!("/jobs?limit=2&after={}", first["next"]));
    assert_eq!([&second["jobs"][0], &first["jobs"][1], &first["jobs"][0]].map(|job| str(&job["id"]).to_owned()), ids);
    assert_eq!(second["next"], Value::Null);
}
