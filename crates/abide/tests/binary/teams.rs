//! TLS, and a command line that is logged in to another home's server.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Redirect};
use rustix::process::Signal;

use crate::rig::*;

/// Gives the server a new self-signed certificate, and returns its path.
fn certify(rig: &mut Rig, host: &str) -> String {
    let key = rcgen::KeyPair::generate().unwrap();
    let mut params = rcgen::CertificateParams::new([host.to_owned()]).unwrap();
    // As `openssl req -x509` does.
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    std::fs::write(rig.home.join("cert.pem"), params.self_signed(&key).unwrap().pem()).unwrap();
    std::fs::write(rig.home.join("key.pem"), key.serialize_pem()).unwrap();
    rig.set("server.tls_cert", "cert.pem");
    rig.set("server.tls_key", "key.pem");
    rig.home.join("cert.pem").to_str().unwrap().to_owned()
}

fn log_in(laptop: &Rig, token: &str, arguments: &[&str]) -> Ran {
    laptop.write("token", format!("{token}\n"));
    let mut command = laptop.program(env!("CARGO_BIN_EXE_abide"), &["login"]);
    Running::from(command.args(arguments).stdin(std::fs::File::open(laptop.project.join("token")).unwrap())).finish()
}

#[test]
fn the_local_command_line_follows_its_servers_certificate() {
    let mut rig = Rig::new();
    certify(&mut rig, "abide.example");
    rig.start();
    let _silent = std::net::TcpStream::connect(rig.url().strip_prefix("https://").unwrap()).unwrap();
    rig.ok(&["ls"]);
    let served = |rig: &Rig| std::fs::read(rig.home.join("server.der")).unwrap();
    let (old, server) = (served(&rig), rig.server_info());
    certify(&mut rig, "abide.example");
    rig.ok(&["ls"]);
    assert_ne!(served(&rig), old);

    std::fs::write(rig.home.join("key.pem"), rcgen::KeyPair::generate().unwrap().serialize_pem()).unwrap();
    has(rig.wrong(&["restart"]), "does not match");
    std::fs::remove_file(rig.home.join("cert.pem")).unwrap();
    has(rig.wrong(&["restart"]), "server.tls_cert: cannot read");
    assert_eq!(rig.server_info(), server);

    std::fs::write(rig.home.join("server.der"), old).unwrap();
    has(rig.cli(&["doctor"]).stdout, "invalid peer certificate");
    rig.crash();
    has(rig.wrong(&["serve"]), "server.tls_cert: cannot read");
    has(rig.wrong(&["config", "set", "server.public_url", "abide.example"]), "server.public_url");
}

#[test]
fn a_login_is_checked_and_kept_private() {
    let (mut team, laptop) = (Rig::new(), Rig::new());
    let ca = certify(&mut team, "127.0.0.1");
    team.start();
    let url = team.url();
    has(log_in(&laptop, "wrong", &[&url, "--ca", &ca]).stderr, "does not accept the token");
    let mut stranger = Rig::new();
    let other = certify(&mut stranger, "127.0.0.1");
    has(log_in(&laptop, &team.token(), &[&url, "--ca", &other]).stderr, "is not trusted");
    assert!(!laptop.home.join("login.json").exists());

    let (mut keyboard, login) = laptop.spawn_on_terminal(&["login", &url, "--ca", &ca]);
    until("it asks", || login.stderr().contains("Token:"));
    writeln!(keyboard, "{}", team.token()).unwrap();
    let said = login.finish().stderr;
    has(&said, "Logged in");
    lacks(&said, &team.token());
    assert_eq!(laptop.home.join("login.json").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    has(laptop.cli(&["doctor"]).stdout, &format!("Commands go to {url}"));
    has(laptop.cli(&["config", "get", "server.listen"]).stderr, "acts on this machine");
}

#[test]
fn a_saved_login_sends_every_command_to_the_teams_server() {
    let (mut team, mut laptop) = (Rig::new(), Rig::new());
    let address = own_address().to_string();
    team.set("server.listen", format!("{address}:17411"));
    let ca = std::fs::read_to_string(certify(&mut team, &address)).unwrap();
    team.set("agents.default.pass_env", ["COLOUR"]);
    laptop.set("agents.default.pass_env", ["COLOUR"]);
    laptop.export("COLOUR", "laptop-green");
    laptop.export("PATH", "/laptop-bin:/usr/bin:/bin");
    team.model.script([shell(SLOW), shell("echo \"seen $PATH $COLOUR\" > seen"), text("Finished.")]);
    team.start();
    let url = team.url();
    let login = json!({"url": url, "token": team.token(), "ca": ca});
    std::fs::write(laptop.home.join("login.json"), login.to_string()).unwrap();

    let run = laptop.spawn(&["run", "Work.", "--dir", team.project.to_str().unwrap()]);
    team.awaits_effects(1);
    let before = team.server_info();
    laptop.ok(&["restart"]);
    until("a new server runs", || team.server_info() != before);
    until("the job is followed", || run.stderr().contains("Limits"));
    team.crash();
    until("the follower notices", || run.stderr().contains("The server has gone"));
    team.start();
    team.go();
    has(run.finish().stdout, "Finished.");
    has(team.read("seen"), "seen /");
    lacks(team.read("seen"), "laptop");

    team.end_server(Signal::TERM);
    has(laptop.cli(&["ls"]).stderr, &format!("cannot reach the server at {url}"));
    std::fs::remove_file(team.home.join("token")).unwrap();
    team.start();
    has(laptop.wrong(&["ls"]), "revoked");
    assert!(!laptop.home.join("abide.db").exists());
    laptop.ok(&["logout"]);
    laptop.ok(&["ls"]);
    assert!(laptop.home.join("abide.db").exists());
}

#[test]
fn a_login_keeps_a_path_prefix_and_guards_the_token() {
    let laptop = Rig::new();
    let proxy = axum::Router::new().fallback(async |uri: Uri| match uri.path() {
        "/abide/api/v1/me" => axum::Json(json!({"name": "ada", "owner": false})).into_response(),
        "/old/api/v1/me" => Redirect::temporary("/abide/api/v1/me").into_response(),
        _ => StatusCode::BAD_GATEWAY.into_response(),
    });
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let port = listener.local_addr().unwrap().port();
    RUNTIME.spawn(async { axum::serve(listener, proxy).await });
    let at = |path: &str| format!("http://127.0.0.1:{port}{path}");
    has(log_in(&laptop, "dummy", &[&at("/old")]).stderr, "follows no redirect");
    has(log_in(&laptop, "dummy", &[&at("")]).stderr, "a proxy answered 502");
    has(log_in(&laptop, "dummy", &[&at("/abide/")]).stderr, "as ada");
    // This address is not loopback, and yet leads to the same listener.
    let elsewhere = format!("http://0.0.0.0:{port}/abide");
    has(log_in(&laptop, "dummy", &[&elsewhere]).stderr, "--allow-http");
    has(log_in(&laptop, "dummy", &[&elsewhere, "--allow-http"]).stderr, "as ada");
    has(laptop.wrong(&["login", &at("/abide")]), "no token");
}
