//! The `http` tool, against servers on loopback.

use crate::rig::*;
use crate::site::*;

fn get(url: String) -> Say {
    call("http", json!({"url": url, "headers": {"X-Token": "dummy"}}))
}

fn post(url: String) -> Say {
    call("http", json!({"url": url, "method": "post", "body": "one"}))
}

fn trusting(hosts: &[&String]) -> Rig {
    let mut rig = Rig::new();
    rig.set("http.allow_private", hosts);
    rig.set("agents.default.rules.allow", ["http"]);
    rig
}

fn redirect(to: String) -> Answer {
    Answer::With(307, format!("location: {to}\r\n"), String::new())
}

#[test]
fn a_private_address_is_refused_however_it_is_written() {
    let (mut rig, site) = (Rig::new(), Site::start(|_| plain("")));
    let hosts = ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"];
    let gets = hosts.map(|host| get(site.url("/").replace("127.0.0.1", host)));
    let job = rig.begin([calls(gets), text("Finished.")]);
    rig.reaches(&job, "done");
    assert_eq!(rig.model.told().matches("is a private address").count(), hosts.len());
    assert!(site.visits().is_empty());
}

#[test]
fn each_redirect_is_checked_and_carries_no_header_to_another_host() {
    let (allowed, barred) = (Site::start(|_| plain("THE-BODY and more")), Site::start(|_| plain("")));
    let to = [allowed.url("/"), barred.url("/"), allowed.url("/")];
    let first = Site::start(move |visit| redirect(to[visit.number].clone()));
    let mut rig = trusting(&[&first.host, &allowed.host]);
    rig.set("http.max_body_bytes", 8);
    let job = rig.begin([get(first.url("/")), get(first.url("/")), post(first.url("/")), text("Finished.")]);
    rig.reaches(&job, "done");
    for part in ["THE-BODY\n[The body is cut", "is a private address", "HTTP 307"] {
        has(rig.model.told(), part);
    }
    assert_eq!(first.visits()[0].headers["x-token"], "dummy");
    assert!(!allowed.visits()[0].headers.contains_key("x-token"));
    assert_eq!((allowed.visits().len(), barred.visits().len()), (1, 0));
}

#[test]
fn a_get_runs_again_after_a_restart_and_a_post_is_held() {
    let site = Site::start(|visit| if visit.number == 0 { Answer::Never } else { plain("THE-BODY") });
    let mut rig = Rig::new();
    rig.set("http.allow_private", true);
    let job = rig.begin([get(site.url("/")), post(site.url("/")), text("Finished.")]);
    until("the request arrives", || site.visits().len() == 1);
    rig.restart();
    rig.reaches(&job, "needs_approval");
    has(rig.model.told(), "THE-BODY");
    assert_eq!(Vec::from_iter(site.visits().into_iter().map(|visit| visit.line)), ["GET /", "GET /"]);
}

#[test]
fn a_post_without_an_answer_goes_to_review() {
    for (path, why) in
        [("/drop", "connection broke"), ("/gateway", "504"), ("/crash", "restarted"), ("/slow", "time ran out")]
    {
        let site = Site::start(move |_| match path {
            "/drop" => Answer::Drop,
            "/gateway" => Answer::With(504, String::new(), String::new()),
            _ => Answer::Never,
        });
        let mut rig = trusting(&[&site.host]);
        rig.set("http.timeout", if path == "/slow" { "3s" } else { "1h" });
        let job = rig.begin([post(site.url(path)), text("Finished.")]);
        until("the request arrives", || site.visits().len() == 1);
        if path == "/crash" {
            rig.restart();
        }
        has(evidence(&rig, &job), why);
        assert_eq!(site.visits().len(), 1);
    }
}

#[test]
fn a_post_that_could_not_connect_needs_no_review() {
    let (_socket, host) = closed_port();
    let mut rig = trusting(&[&host]);
    let job = rig.begin([post(format!("http://{host}/")), text("Finished.")]);
    rig.reaches(&job, "done");
    assert_eq!(rig.events(&job, "call_finished")[0]["how"], "refused");
}

#[test]
fn a_declared_host_gets_the_same_key_again_also_after_a_restart() {
    let site = Site::start(|visit| match visit.number {
        0 | 4.. => Answer::Drop,
        1 => Answer::Never,
        2 => Answer::With(409, String::new(), String::new()),
        3 => plain("THE-RECEIPT"),
    });
    let mut rig = trusting(&[&site.host]);
    rig.set("http.idempotent_hosts", [&site.host]);
    let job = rig.begin([post(site.url("/a")), post(site.url("/b")), text("Finished.")]);
    until("the second sending arrives", || site.visits().len() == 2);
    rig.restart();
    has(evidence(&rig, &job), "3 times");
    has(rig.model.told(), "THE-RECEIPT");
    let sent = Vec::from_iter(
        site.visits().iter().map(|visit| format!("{} {}", visit.headers["idempotency-key"], visit.body)),
    );
    assert_eq!(sent, [1, 1, 1, 1, 2, 2, 2].map(|call| format!("abide-{job}-c{call} one")));
}
