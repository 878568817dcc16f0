//! Several servers: nodes on a real PostgreSQL, and peers.

mod chaos;
mod database;
mod duties;
mod hand_off;
mod leaving;
mod nodes;
mod peers;
mod postgres;
mod reports;

use postgres::Postgres;

use crate::rig::*;

const SECRET: &str = "The-Secret-Of-This-Pair-0123";

/// Servers with these names and one model. None is started.
fn named<const N: usize>(names: [&str; N]) -> [Rig; N] {
    let model = Model::start();
    names.map(|name| {
        let mut rig = Rig::new();
        rig.set("server.name", name);
        rig.set("providers.local.base_url", &model.url);
        rig.model = model.clone();
        rig
    })
}

/// They share the first one's project.
fn nodes<const N: usize>(postgres: &Postgres, names: [&str; N], lease: &str) -> [Rig; N] {
    let mut nodes = named(names);
    let project = nodes[0].project.clone();
    for node in &mut nodes {
        node.project = project.clone();
        node.set("server.database", postgres.url());
        node.set("server.lease", lease);
        node.set("server.shared_dirs", [&project]);
    }
    nodes
}

/// Starts them, and waits until each knows the others.
fn start_all(nodes: &mut [&mut Rig]) {
    nodes.iter_mut().for_each(|node| node.start());
    nodes.iter().for_each(|node| drop(node.get("/nodes")));
}

/// The first is the peer of each of the others, which let it signal. None is started.
fn peers<const N: usize>(names: [&str; N]) -> [Rig; N] {
    let (mut all, addresses) = (named(names), names.map(|_| format!("{}:17411", own_address())));
    for (rig, address) in all.iter_mut().zip(&addresses) {
        rig.set("server.listen", address);
    }
    for other in 1..N {
        let variable = format!("PAIR_{other}");
        for (own, peer) in [(0, other), (other, 0)] {
            all[own].export(&variable, &format!("{SECRET}-{other}"));
            let settings = json!({"url": format!("http://{}", addresses[peer]), "token_env": variable});
            all[own].set(&format!("peers.{}", names[peer]), settings);
        }
        all[other].set("signals.allow_peers", [names[0]]);
    }
    all
}

/// Unlike [`Rig::reaches`], it does not mind what the job is on the way.
fn awaits(rig: &Rig, job: &str, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
    let mut now = Value::Null;
    until(what, || {
        now = rig.job(job);
        condition(&now)
    });
    now
}

/// The pause-all reports that this server has made.
fn reports(rig: &Rig) -> Vec<Value> {
    let events = rig.get("/events?kind=signal")["events"].take();
    let reports = events.as_array().unwrap().iter().filter(|event| event["type"] == "pause_all_report");
    reports.map(|event| event["report"].clone()).collect()
}
