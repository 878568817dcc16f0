use abide_channels::{Account, Ntfy, Outgoing, Retry, Service};
use axum::Json;
use http::StatusCode;
use serde_json::json;

use crate::stand_in::{StandIn, client};

#[tokio::test]
async fn a_long_text_arrives_whole_within_both_of_ntfys_limits() {
    let api = StandIn::start(|_| StatusCode::OK).await;
    let account = Account { api_url: Some(api.url.clone()), token: Some("tk_1".into()), ..Account::default() };
    let service = Ntfy::new(account, client()).unwrap();
    let (text, link) = ("é".repeat(5000) + &"\u{1}\"".repeat(3000), Some("https://abide.test/jobs/1".to_owned()));
    for part in service.parts(&Outgoing { text: text.clone(), link: link.clone(), ..Outgoing::default() }) {
        service.send("builds", &part, "k").await.unwrap();
    }
    let mut whole = String::new();
    for seen in api.seen() {
        let body = seen.json();
        let message = body["message"].as_str().unwrap();
        assert!(message.len() < 4096 && seen.body.len() < 8192);
        assert_eq!((seen.uri.path(), &body["topic"], &body["click"]), ("/", &json!("builds"), &json!(link)));
        assert_eq!(seen.headers["authorization"], "Bearer tk_1");
        whole += message;
    }
    assert_eq!(whole, text);
}

#[tokio::test]
async fn a_spent_quota_is_waited_out() {
    let refusal = json!({"code": 42908, "http": 429, "error": "limit reached: daily message quota reached"});
    let api = StandIn::start(move |_| (StatusCode::TOO_MANY_REQUESTS, Json(refusal.clone()))).await;
    let service = Ntfy::new(Account { api_url: Some(api.url.clone()), ..Account::default() }, client()).unwrap();
    let trouble = service.send("builds", &json!({}), "k").await.unwrap_err();
    assert!(trouble.why.contains("daily message quota"), "{trouble}");
    assert_eq!(trouble.retry, Retry::After(std::time::Duration::from_secs(3600)));
}
