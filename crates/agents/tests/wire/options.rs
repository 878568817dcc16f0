//! The fields of a request, apart from its conversation.

use std::sync::Arc;

use abide_agents::Api;
use abide_core::{FailureKind, Outcome, Sampling};
use serde_json::{Value, json};

use crate::rig::{APIS, Rig, call, round};

async fn fields(name: &str, api: Api, model: &str) -> Value {
    let rig = Rig::named(name, api).await;
    let mut request = rig.request([]);
    request.model = format!("{name}/{model}");
    let profile = Arc::make_mut(&mut request.profile);
    profile.sampling.max_tokens = Some(7);
    profile.tools.clear();
    profile.system.clear();
    request.calls_allowed = false;
    let mut body = rig.sent(request).await.body;
    body.as_object_mut().unwrap().retain(|name, _| !["model", "stream", "messages", "input"].contains(&name.as_str()));
    body
}

#[tokio::test]
async fn each_service_gets_its_own_fields_and_no_others() {
    let usage = json!({"include_usage": true});
    for (name, api, model, expected) in [
        ("local", Api::OpenaiChat, "anthropic/m", json!({"stream_options": usage, "max_tokens": 7})),
        ("gemini", Api::OpenaiChat, "m", json!({"stream_options": usage, "max_tokens": 7})),
        (
            "openai",
            Api::OpenaiChat,
            "m",
            json!({"stream_options": usage, "max_completion_tokens": 7, "prompt_cache_key": "job1"}),
        ),
        (
            "openrouter",
            Api::OpenaiChat,
            "openai/m",
            json!({"stream_options": usage, "max_completion_tokens": 7, "session_id": "job1"}),
        ),
        (
            "openrouter",
            Api::OpenaiChat,
            "~anthropic/m",
            json!({"stream_options": usage, "max_completion_tokens": 7, "session_id": "job1", "cache_control": {"type": "ephemeral"}}),
        ),
        (
            "openai",
            Api::OpenaiResponses,
            "m",
            json!({"store": false, "max_output_tokens": 7, "prompt_cache_key": "job1"}),
        ),
        (
            "local",
            Api::OpenaiResponses,
            "m",
            json!({"store": false, "max_output_tokens": 7, "include": ["reasoning.encrypted_content"]}),
        ),
        ("anthropic", Api::Anthropic, "m", json!({"max_tokens": 7})),
    ] {
        assert_eq!(fields(name, api, model).await, expected, "{name} {api:?}");
    }
}

#[tokio::test]
async fn the_model_splits_at_the_first_slash_and_the_path_follows_the_base_url() {
    for (api, path) in APIS.into_iter().zip(["/v1/chat/completions?v=1", "/v1/responses?v=1", "/v1/messages?v=1"]) {
        let mut rig = Rig::new(api).await;
        rig.provider.base_url += "/?v=1";
        let sent = rig.sent(rig.request([])).await;
        assert_eq!((&*sent.path, &sent.body["model"], &sent.body["stream"]), (path, &json!("org/model"), &json!(true)));
    }
}

#[tokio::test]
async fn extra_options_are_merged_last_but_cannot_replace_the_conversation() {
    for api in APIS {
        let rig = Rig::new(api).await;
        let with_extra = |extra: Value| {
            let mut request = rig.request([]);
            let extra = extra.as_object().unwrap().clone();
            Arc::make_mut(&mut request.profile).sampling =
                Sampling { temperature: Some(0.0), top_p: Some(0.5), max_tokens: None, extra };
            request
        };
        let body = rig.sent(with_extra(json!({"seed": 1, "top_p": 0.9}))).await.body;
        assert_eq!(json!([body["temperature"], body["top_p"], body["seed"]]), json!([0.0, 0.9, 1]));
        assert_eq!(body["max_tokens"], json!((api == Api::Anthropic).then_some(32_000)));
        let failure = rig.ask(with_extra(json!({"messages": [], "input": []}))).await.unwrap_err();
        assert_eq!(failure.kind, FailureKind::Setting);
    }
}

#[tokio::test]
async fn forbidding_calls_sets_the_tool_choice_and_keeps_the_tools() {
    for api in APIS {
        let rig = Rig::new(api).await;
        let mut request = rig.request([]);
        let schema = request.profile.tools[0].parameters.clone();
        let allowed = rig.sent(request.clone()).await.body;
        request.calls_allowed = false;
        Arc::make_mut(&mut request.profile).sampling.extra.insert("tool_choice".into(), "required".into());
        let forbidden = rig.sent(request).await.body;
        let (tool, none) = match api {
            Api::OpenaiChat => (
                json!({"type": "function", "function": {"name": "shell", "description": "A tool.", "parameters": schema}}),
                json!("none"),
            ),
            Api::OpenaiResponses => (
                json!({"type": "function", "name": "shell", "description": "A tool.", "parameters": schema, "strict": false}),
                json!("none"),
            ),
            Api::Anthropic => {
                (json!({"name": "shell", "description": "A tool.", "input_schema": schema}), json!({"type": "none"}))
            }
        };
        assert_eq!((&allowed["tools"][0], allowed.get("tool_choice")), (&tool, None));
        assert_eq!((&forbidden["tools"], &forbidden["tool_choice"]), (&allowed["tools"], &none));
    }
}

#[tokio::test]
async fn anthropics_breakpoints_mark_the_system_prompt_and_the_ends_of_the_last_two_requests() {
    let rig = Rig::new(Api::Anthropic).await;
    let rounds = (1..=3).flat_map(|n| round(rig.own(vec![call("", "clock", "{}")]), n, Outcome::ok("ok")));
    let sent = rig.sent(rig.request(rounds)).await;
    for marked in ["/system/0", "/messages/4/content/0", "/messages/6/content/0"] {
        assert_eq!(sent.body.pointer(marked).unwrap()["cache_control"], json!({"type": "ephemeral"}));
    }
    assert_eq!(sent.raw.matches("cache_control").count(), 3);
}

#[tokio::test]
async fn anthropics_newer_version_is_used_only_at_anthropic_and_without_sampling() {
    for (name, temperature, version) in
        [("anthropic", None, "2026-10-21"), ("anthropic", Some(0.0), "2023-06-01"), ("local", None, "2023-06-01")]
    {
        let rig = Rig::named(name, Api::Anthropic).await;
        let mut request = rig.request([]);
        Arc::make_mut(&mut request.profile).sampling.temperature = temperature;
        let sent = rig.sent(request).await;
        assert_eq!(sent.headers["anthropic-version"], version);
        assert_eq!(sent.body["tools"][0]["eager_input_streaming"] == true, name == "anthropic");
    }
}
