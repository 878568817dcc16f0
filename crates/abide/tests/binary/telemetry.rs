//! Metrics, and traces as a collector gets them.

use std::sync::Arc;

use axum::Json;
use axum::http::HeaderMap;
use parking_lot::Mutex;

use crate::rig::*;

/// Its address, and the spans that it has been sent with the right header.
fn collector() -> (String, Arc<Mutex<Vec<Value>>>) {
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let (url, spans) = (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<Vec<Value>>>::default());
    let kept = spans.clone();
    let take = async move |headers: HeaderMap, Json(body): Json<Value>| {
        assert_eq!(headers["x-team"], "a b");
        kept.lock().extend(body["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap().clone());
    };
    RUNTIME
        .spawn(axum::serve(listener, axum::Router::new().route("/v1/traces", axum::routing::post(take))).into_future());
    (url, spans)
}

#[test]
fn metrics_need_the_token_and_count_what_happened() {
    let mut rig = Rig::new();
    let job = rig.begin([shell("exit 3"), call("made_up", json!({})), text("Finished.")]);
    rig.reaches(&job, "done");
    assert_eq!(rig.send(rig.anonymous("GET", "/metrics")).0, 401);
    let metrics = || rig.send(rig.anonymous("GET", "/metrics").bearer_auth(rig.token())).1;
    until("the turn is counted", || str(&metrics()).contains("abide_turn_duration_seconds_count"));
    for line in [
        r#"abide_jobs{status="done"} 1"#,
        r#"abide_jobs{status="needs_review"} 0"#,
        r#"abide_model_tokens_total{model="local/scripted",type="output"} 30"#,
        r#"abide_model_request_duration_seconds_bucket{model="local/scripted",outcome="ok",le="+Inf"} 3"#,
        r#"abide_tool_call_duration_seconds_count{tool="shell",outcome="failed"} 1"#,
        r#"abide_tool_call_duration_seconds_count{tool="unknown",outcome="refused"} 1"#,
    ] {
        has(str(&metrics()), &format!("{line}\n"));
    }
}

#[test]
fn a_turn_is_one_trace_across_a_crash_and_holds_no_text() {
    let (mut rig, (url, spans)) = (Rig::new(), collector());
    rig.export("OTEL_EXPORTER_OTLP_ENDPOINT", &url);
    rig.export("OTEL_EXPORTER_OTLP_HEADERS", "x-team=a%20b");
    let job = rig.begin([shell(SLOW), text("Finished.")]);
    until("the first request is exported", || spans.lock().len() == 1);
    rig.awaits_effects(1);
    rig.restart();
    rig.go();
    until("the turn is exported", || spans.lock().len() == 4);
    let spans = spans.lock().clone();
    let names = Vec::from_iter(spans.iter().map(|span| str(&span["name"])));
    assert_eq!(names, ["chat scripted", "execute_tool shell", "chat scripted", "invoke_agent default"]);
    for span in &spans[..3] {
        assert_eq!((&span["traceId"], &span["parentSpanId"]), (&spans[3]["traceId"], &spans[3]["spanId"]));
    }
    let all = json!(spans).to_string();
    has(&all, r#"{"key":"gen_ai.usage.output_tokens","value":{"intValue":"10"}}"#);
    has(&all, &job);
    ["Do the work", "effects", "Finished"].iter().for_each(|text| lacks(&all, text));
}

#[test]
fn a_collector_that_hangs_holds_no_job_up() {
    let (mut rig, gate) = (Rig::new(), Gate::default());
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    silent.set_nonblocking(true).unwrap();
    rig.set("telemetry.otlp_endpoint", format!("http://{}", silent.local_addr().unwrap()));
    let job = rig.begin([shell("true"), gate.before(text("Finished."))]);
    let mut connection = None;
    until("an export begins", || {
        connection = silent.accept().ok();
        connection.is_some()
    });
    gate.open();
    rig.reaches(&job, "done");
}
