//! Where keys come from, and where they must not go.

use abide_agents::{Api, KeySource};
use abide_core::{Failure, FailureKind};
use serde_json::json;
use tempfile::TempDir;

use crate::rig::{APIS, Answer, Rig};
use crate::streams::sse;

const KEY: &str = "sk-dummy-41007";

async fn with_key_file(api: Api) -> (Rig, TempDir) {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("key"), format!(" {KEY}\r\n")).unwrap();
    let mut rig = Rig::new(api).await;
    rig.provider.key = KeySource::File(dir.path().join("key"));
    (rig, dir)
}

fn sh(script: &str) -> KeySource {
    KeySource::Command(vec!["sh".into(), "-c".into(), script.into()])
}

#[tokio::test]
async fn a_key_is_trimmed_and_sent_in_its_formats_headers() {
    for api in APIS {
        let (rig, _dir) = with_key_file(api).await;
        let headers = rig.sent(rig.request([])).await.headers;
        assert_eq!(headers["authorization"], format!("Bearer {KEY}"));
        assert_eq!(headers.get("x-api-key").map(String::as_str), (api == Api::Anthropic).then_some(KEY));
        assert_eq!(format!("{:?}", rig.provider.key().await), "Ok(Some(Secret(..)))");
    }
}

#[tokio::test]
async fn a_wrong_key_names_its_setting() {
    let (mut rig, _dir) = with_key_file(Api::OpenaiChat).await;
    let Failure { kind, message, .. } = rig.outcome(Answer::json(401, "{}")).await.unwrap_err();
    assert!(kind == FailureKind::Setting && message.contains("(providers.local.api_key_file)"), "{message}");
    rig.provider.key = KeySource::None;
    let Failure { kind, message, .. } = rig.outcome(Answer::json(401, "{}")).await.unwrap_err();
    assert!(kind == FailureKind::Setting && message.contains("No key was sent"), "{message}");
}

#[tokio::test]
async fn a_key_that_the_server_echoes_is_taken_out() {
    let (rig, _dir) = with_key_file(Api::OpenaiChat).await;
    let echo = json!({"error": {"message": format!("Incorrect key: {KEY}")}});
    for answer in [
        Answer::json(401, &echo),
        Answer::json(500, echo.to_string().replace('-', "\\u002d")),
        Answer::stream(sse([echo.clone()])),
        Answer::new(200, "text/plain", format!("Authorization: Bearer {KEY}")),
        // Here the message is cut in the middle of where the key was.
        Answer::json(400, format!("{} {KEY}", "x".repeat(490))),
    ] {
        let message = rig.outcome(answer).await.unwrap_err().message;
        assert!(message.contains("[key]") && !message.contains("sk-"), "{message}");
    }
}

#[tokio::test]
async fn a_key_does_not_follow_a_redirect() {
    let (rig, _dir) = with_key_file(Api::Anthropic).await;
    let elsewhere = Rig::new(Api::Anthropic).await;
    let failure =
        rig.outcome(Answer::json(307, "").header("location", &elsewhere.provider.base_url)).await.unwrap_err();
    assert_eq!((failure.kind, elsewhere.received().len()), (FailureKind::Setting, 0));
}

#[tokio::test]
async fn a_commands_key_is_remembered_until_it_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let mut rig = Rig::new(Api::OpenaiChat).await;
    // `cat` would wait for ever if stdin were open.
    rig.provider.key = sh(&format!("cat; cd '{}'; printf x >> runs; cat runs; echo", dir.path().display()));
    let (first, second) = tokio::join!(rig.provider.key(), rig.provider.key());
    assert_eq!([first.unwrap().unwrap().expose(), second.unwrap().unwrap().expose()], ["x", "x"]);

    let expired = rig.outcome(Answer::json(401, "{}")).await.unwrap_err();
    let wrong = rig.outcome(Answer::json(401, "{}")).await.unwrap_err();
    assert_eq!((expired.kind, wrong.kind), (FailureKind::Transient, FailureKind::Setting));
    assert!(wrong.message.contains("providers.local.api_key_command"));
    let sent: Vec<_> = rig.received().iter().map(|received| received.headers["authorization"].clone()).collect();
    assert_eq!(sent, ["Bearer x", "Bearer xx"]);
}

#[tokio::test]
async fn a_key_that_cannot_be_read_says_why_and_shows_nothing() {
    let (mut rig, dir) = with_key_file(Api::OpenaiChat).await;
    for (source, cause) in [
        (
            KeySource::Env("ABIDE_TEST_UNSET".into()),
            "started without ABIDE_TEST_UNSET. Export it and run `abide restart`",
        ),
        (KeySource::Env(KEY.into()), "not the key itself"),
        (KeySource::File(dir.path().join("missing")), "cannot be read"),
        (KeySource::Command(vec![]), "names no program"),
        (KeySource::Command(vec![dir.path().join("missing").display().to_string()]), "cannot be started"),
        (sh(&format!("echo {KEY}; echo {KEY} >&2; exit 3")), "exit status: 3"),
        (sh(&format!("echo {KEY}; echo user: me")), "more than a key"),
        (sh("true"), "is empty"),
        (sh("exec yes"), "longer than 16 KiB"),
    ] {
        rig.provider.key = source;
        let Failure { kind, message, .. } = rig.ask(rig.request([])).await.unwrap_err();
        assert!(kind == FailureKind::Setting && message.contains(cause) && !message.contains(KEY), "{message}");
    }
    assert!(rig.received().is_empty());
    assert!(!format!("{:?}", sh(KEY)).contains(KEY));
}

#[tokio::test]
async fn a_key_command_that_hangs_is_given_up() {
    let mut rig = Rig::new(Api::OpenaiChat).await;
    rig.provider.key = sh("exec sleep 3600");
    tokio::time::pause();
    assert!(rig.provider.key().await.unwrap_err().contains("did not arrive within 30s"));
}

/// The environment belongs to the whole process, so this test runs itself again in one of its own.
#[tokio::test]
async fn loopback_works_with_a_key_variable_a_proxy_and_no_certificates() {
    let mut rig = Rig::new(Api::OpenaiChat).await;
    if std::env::var_os("ABIDE_TEST_KEY").is_some() {
        rig.provider.key = KeySource::Env("ABIDE_TEST_KEY".into());
        assert_eq!(rig.sent(rig.request([])).await.headers["authorization"], format!("Bearer {KEY}"));
        return;
    }
    let empty = tempfile::tempdir().unwrap();
    let output = tokio::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "keys::loopback_works_with_a_key_variable_a_proxy_and_no_certificates"])
        .env_clear()
        .env("ABIDE_TEST_KEY", KEY)
        .env("http_proxy", rig.provider.base_url.trim_end_matches("/v1"))
        .env("SSL_CERT_DIR", empty.path())
        .output()
        .await
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "{report}");
    assert!(rig.received().is_empty(), "the proxy was used");
}
