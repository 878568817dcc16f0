//! Links, cookies, and what keeps other sites out, as a browser meets them.

use std::os::unix::fs::PermissionsExt;

use reqwest::{RequestBuilder, Response};

use crate::rig::*;

/// A client that keeps no cookie and follows no redirect by itself.
fn request(rig: &Rig, method: &str, path: &str) -> RequestBuilder {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
    client.build().unwrap().request(method.parse().unwrap(), format!("{}{path}", rig.url()))
}

fn send(request: RequestBuilder) -> Response {
    RUNTIME.block_on(async { request.send().await }).unwrap()
}

fn header<'a>(response: &'a Response, name: &str) -> &'a str {
    response.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

fn path_of(link: &str) -> &str {
    link[link.find("/sign-in/").unwrap()..].trim()
}

fn link(rig: &Rig, token: &str) -> String {
    let (status, link) = rig.send(request(rig, "POST", "/api/v1/sign-in-links").bearer_auth(token));
    assert_eq!(status, 201, "{link}");
    path_of(str(&link["url"])).to_owned()
}

#[track_caller]
fn cookie_of(response: &Response) -> String {
    assert_eq!(response.status(), 303);
    header(response, "set-cookie").split(';').next().unwrap().to_owned()
}

pub fn sign_in(rig: &Rig, token: &str) -> String {
    cookie_of(&send(request(rig, "GET", &link(rig, token))))
}

fn paste(rig: &Rig, secret: &str, to: &str) -> RequestBuilder {
    let form = form_urlencoded::Serializer::new(String::new()).extend_pairs([("secret", secret), ("to", to)]).finish();
    request(rig, "POST", "/sign-in").header("content-type", "application/x-www-form-urlencoded").body(form)
}

/// Null if the cookie signs nobody in.
fn name(rig: &Rig, cookie: &str) -> Value {
    rig.send(request(rig, "GET", "/api/v1/me").header("cookie", cookie)).1["name"].take()
}

fn stream(rig: &Rig, path: &str, cookie: &str) -> Response {
    let stream = send(request(rig, "GET", path).header("cookie", cookie).header("accept", "text/event-stream"));
    assert_eq!(header(&stream, "content-type"), "text/event-stream");
    stream
}

fn ends(stream: Response) {
    let reading = RUNTIME.spawn(stream.bytes());
    until("the stream ends", || reading.is_finished());
}

fn started() -> Rig {
    let mut rig = Rig::new();
    rig.set("rooms.team.dir", rig.project.clone());
    rig.start();
    rig
}

#[test]
fn a_link_signs_one_browser_in_and_its_session_survives_a_crash() {
    let mut rig = started();
    let job = rig.submit();
    has(rig.wrong(&["open", "nosuch"]), "no job");
    has(rig.wrong(&["open", "--room", "nosuch"]), "no room");
    has(rig.ok(&["open", "--room", "team"]), "?to=/rooms/team");
    let printed = rig.ok(&["open", &job[..4], "--print"]);
    assert!(printed.starts_with(&rig.url()), "{printed}");
    rig.restart();

    let visit = |method| request(&rig, method, path_of(&printed));
    for look in
        [visit("HEAD"), visit("GET").header("sec-purpose", "prefetch"), visit("GET").header("sec-fetch-dest", "image")]
    {
        assert_eq!(header(&send(look), "set-cookie"), "");
    }
    let click = || send(visit("GET").header("sec-fetch-site", "cross-site").header("sec-fetch-dest", "document"));
    let mut visits = std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(click)).map(|it| it.join().unwrap()));
    visits.sort_by_key(Response::status);
    assert_eq!(visits.each_ref().map(|visit| visit.status().as_u16()), [303, 401, 401, 401]);
    assert_eq!(header(&visits[0], "location"), format!("/jobs/{job}"));
    assert!(header(&visits[0], "set-cookie").ends_with("; HttpOnly; SameSite=Lax"));
    has(str(&rig.send(visit("GET")).1), "Run abide open for a new one");
    let cookie = cookie_of(&visits[0]);
    assert_eq!(header(&send(visit("GET").header("cookie", &cookie)), "location"), format!("/jobs/{job}"));

    rig.restart();
    has(str(&rig.send(request(&rig, "GET", &format!("/jobs/{job}")).header("cookie", &cookie)).1), "Do the work.");
    let (cookie_name, secret) = cookie.split_once('=').unwrap();
    let unused = link(&rig, &rig.token()).replace("/sign-in/", "");
    assert_eq!(name(&rig, &format!("{cookie_name}={unused}")), Value::Null, "a link is no session");
    let stored = std::fs::read_to_string(rig.home.join("sessions.json")).unwrap();
    [secret, &unused, &rig.token()].into_iter().for_each(|secret| lacks(&stored, secret));
    let other = started();
    lacks(sign_in(&other, &other.token()), cookie_name);
}

#[test]
fn the_browser_is_given_a_private_file_and_not_the_link() {
    let mut rig = started();
    rig.write("browser", "#!/bin/sh\necho \"$@\" >> effects\n");
    std::fs::set_permissions(rig.project.join("browser"), std::fs::Permissions::from_mode(0o755)).unwrap();
    rig.export("BROWSER", "./browser");
    rig.ok(&["open", "--print"]);
    assert!(!rig.home.join("open.html").exists());
    let link = rig.ok(&["open"]);
    rig.awaits_effects(1);
    let [file] = &rig.effects()[..] else { panic!("{:?}", rig.effects()) };
    has(std::fs::read_to_string(file).unwrap(), &format!("url={}", link.trim()));
    assert_eq!(std::fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);
    rig.export("BROWSER", "./missing");
    has(rig.cli(&["open"]).stderr, "so use the link");
}

#[test]
fn a_pasted_link_or_token_leads_to_where_the_person_was_going() {
    let rig = started();
    let (status, page) = rig.send(request(&rig, "GET", "/rooms/team?before=5"));
    assert_eq!(status, 401);
    has(str(&page), r#"name="to" value="/rooms/team?before=5""#);
    assert_eq!(rig.send(request(&rig, "GET", "/api/v1/jobs")).1["status"], 401);

    let ours = |secret: &str, to| paste(&rig, secret, to).header("origin", rig.url());
    for (secret, to, arrival) in [
        (format!(" {}\n", rig.token()), "/rooms/team?before=5", "/rooms/team?before=5"),
        (rig.ok(&["open", "--room", "team"]), "/inbox", "/inbox"),
        (rig.ok(&["open", "--room", "team"]), "/", "/rooms/team"),
        (rig.token(), "//elsewhere.example", "/"),
        (rig.token(), "/\\elsewhere.example", "/"),
        (rig.token(), "/\t/elsewhere.example", "/"),
        (rig.token(), "https://elsewhere.example", "/"),
    ] {
        let response = send(ours(&secret, to));
        assert_eq!((header(&response, "location"), name(&rig, &cookie_of(&response))), (arrival, json!("owner")));
    }
    let (status, page) = rig.send(ours("wrong", "/inbox"));
    assert_eq!(status, 401);
    ["not a link or a valid token", r#"value="/inbox""#].iter().for_each(|part| has(str(&page), part));
    assert_eq!(rig.send(ours(&"x".repeat(1 << 16), "/")).0, 413);
    assert_eq!(rig.try_post("/sign-in-links", json!({"to": "//elsewhere.example"})).0, 422);
}

#[test]
fn a_session_and_its_streams_end_with_a_sign_out_its_token_or_its_person() {
    let mut rig = started();
    let [first, second] = [(); 2].map(|()| sign_in(&rig, &rig.token()));
    let open = stream(&rig, "/", &first);
    let signed_out = send(request(&rig, "POST", "/sign-out").header("cookie", &first).header("origin", rig.url()));
    has(header(&signed_out, "set-cookie"), "Max-Age=0");
    ends(open);
    rig.restart();
    assert_eq!([name(&rig, &first), name(&rig, &second)], [Value::Null, json!("owner")]);

    let added = rig.post("/users", json!({"name": "ada", "rooms": {"team": "watch"}}));
    let token_id = rig.get("/users/ada")["tokens"][0]["id"].take();
    let tokens = [added, rig.post("/users/ada/tokens", json!({"label": "phone"}))];
    let [laptop, phone] = tokens.each_ref().map(|made| sign_in(&rig, str(&made["token"])));
    let unused = link(&rig, str(&tokens[0]["token"]));
    assert_eq!(rig.send(request(&rig, "GET", "/api/v1/users").header("cookie", &laptop)).0, 403);
    for (cookie, path) in [(laptop, format!("/users/ada/tokens/{}", str(&token_id))), (phone, "/users/ada".into())] {
        assert_eq!(name(&rig, &cookie), "ada");
        let open = stream(&rig, "/rooms/team", &cookie);
        assert!(send(rig.request("DELETE", &path)).status().is_success());
        ends(open);
        assert_eq!(name(&rig, &cookie), Value::Null);
    }
    assert_eq!(rig.send(request(&rig, "GET", &unused)).0, 401);

    std::fs::remove_file(rig.home.join("token")).unwrap();
    rig.restart();
    assert_eq!(name(&rig, &second), Value::Null);
}

#[test]
fn links_and_sessions_expire_and_are_limited_in_number() {
    let mut rig = started();
    let (cookie, unused) = (sign_in(&rig, &rig.token()), link(&rig, &rig.token()));
    let path = rig.home.join("sessions.json");
    let read = || serde_json::from_slice::<Value>(&std::fs::read(&path).unwrap()).unwrap();
    let mut stored = read();
    stored["passes"]
        .as_object_mut()
        .unwrap()
        .values_mut()
        .for_each(|pass| pass["expires_at"] = json!(jiff::Timestamp::now()));
    std::fs::write(&path, stored.to_string()).unwrap();
    rig.restart();
    assert_eq!((name(&rig, &cookie), rig.send(request(&rig, "GET", &unused)).0), (Value::Null, 401));

    std::fs::write(&path, "damaged").unwrap();
    rig.restart();
    let cookie = sign_in(&rig, &rig.token());
    (0..52).for_each(|_| drop(link(&rig, &rig.token())));
    assert_eq!((read()["passes"].as_object().unwrap().len(), name(&rig, &cookie)), (51, json!("owner")));
}

#[test]
fn a_cookie_changes_nothing_for_another_origin() {
    let rig = started();
    let (cookie, own) = (sign_in(&rig, &rig.token()), rig.url());
    let task = json!({"task": "Work.", "dir": rig.project});
    let order = || request(&rig, "POST", "/api/v1/jobs").json(&task);
    for headers in [
        &[][..],
        &[("origin", "null")],
        &[("origin", "https://elsewhere.example")],
        &[("origin", "http://127.0.0.1:1")],
        &[("origin", own.as_str()), ("sec-fetch-site", "same-site")],
    ] {
        let clear = request(&rig, "DELETE", "/api/v1/rooms/team/messages");
        for request in [order(), clear, request(&rig, "POST", "/sign-out"), paste(&rig, &rig.token(), "/")] {
            let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
            let (status, problem) = rig.send(request.header("cookie", &cookie));
            assert_eq!(status, 403, "{headers:?}");
            has(str(&problem["detail"]), "Origin");
        }
    }
    assert_eq!(rig.get("/jobs")["jobs"], json!([]));
    let ours = |request: RequestBuilder| rig.send(request.header("cookie", &cookie).header("origin", &own)).0;
    assert_eq!(ours(order().header("sec-fetch-site", "same-origin")), 201);
    assert_eq!(ours(request(&rig, "POST", "/api/v1/sign-in-links")), 403);
    assert_eq!(rig.send(order().bearer_auth(rig.token()).header("origin", "https://elsewhere.example")).0, 201);
}

#[test]
fn a_browser_must_use_a_name_that_the_server_knows() {
    let mut rig = Rig::new();
    rig.set("server.public_url", "https://abide.example");
    rig.start();
    let link = rig.ok(&["open"]);
    assert!(link.starts_with("https://abide.example/sign-in/"), "{link}");
    let arrival = send(request(&rig, "GET", path_of(&link)).header("host", "abide.example"));
    has(header(&arrival, "set-cookie"), "; Secure");
    let at = |host: &str, path| request(&rig, "GET", path).header("host", host).header("cookie", cookie_of(&arrival));
    for host in ["ABIDE.example:443", "localhost:7411", "[::1]:7411", "192.0.2.1"] {
        assert_eq!(rig.send(at(host, "/")).0, 200, "{host}");
    }
    for host in ["elsewhere.example", "localhost.example", "abide.example.example"] {
        for path in ["/", "/api/v1/jobs", "/sign-in", "/assets/app.js"] {
            has(str(&rig.send(at(host, path)).1["detail"]), "server.public_url");
        }
        assert_eq!(rig.send(at(host, "/api/v1/jobs").bearer_auth(rig.token())).0, 200);
        assert_eq!(rig.send(at(host, "/healthz")).0, 200);
    }
    // As behind a proxy that does not pass the Host on.
    let from = |origin| rig.send(paste(&rig, &rig.token(), "/").header("origin", origin)).0;
    assert_eq!([from("https://abide.example"), from("http://abide.example")], [303, 403]);
}

#[test]
fn pages_are_locked_down_and_assets_need_no_sign_in() {
    let rig = started();
    let cookie = sign_in(&rig, &rig.token());
    for (path, cookie) in [("/", cookie.as_str()), ("/", ""), ("/nowhere", &cookie), ("/sign-in/spent", "")] {
        let page = send(request(&rig, "GET", path).header("cookie", cookie));
        let policy = header(&page, "content-security-policy");
        for rule in ["default-src 'none'", "frame-ancestors 'none'", "base-uri 'none'", "form-action 'self'"] {
            has(policy, rule);
        }
        lacks(policy, "unsafe-");
        let others = ["x-content-type-options", "referrer-policy", "cache-control"].map(|name| header(&page, name));
        assert_eq!(others, ["nosniff", "same-origin", "no-store"]);
    }

    let manifest = rig.send(request(&rig, "GET", "/assets/manifest.webmanifest")).1;
    let icons = manifest["icons"].as_array().unwrap().iter().map(|icon| (str(&icon["src"]), str(&icon["type"])));
    for (path, media_type) in icons.chain([("/worker.js", "text/javascript"), ("/assets/base.css", "text/css")]) {
        let asset = send(request(&rig, "GET", path));
        has(header(&asset, "content-type"), media_type);
        let again = |tag| send(request(&rig, "GET", path).header("if-none-match", tag)).status().as_u16();
        assert_eq!([again(header(&asset, "etag")), again("\"older\"")], [304, 200]);
    }
}
