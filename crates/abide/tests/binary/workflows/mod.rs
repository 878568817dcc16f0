//! Workflows, from their files to their endings.

mod files;
mod pauses;
mod starts;
mod steps;

use crate::rig::*;

/// It replaces the file in one step, as a running server may be reading it.
pub fn define(rig: &Rig, name: &str, text: &str) {
    let folder = rig.home.join("workflows");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join(".new"), text).unwrap();
    std::fs::rename(folder.join(".new"), folder.join(format!("{name}.toml"))).unwrap();
}

fn begin(rig: &Rig, name: &str) -> String {
    str(&rig.post(&format!("/workflows/{name}/runs"), json!({"dir": rig.project}))["id"]).to_owned()
}

fn step(rig: &Rig, run: &str, id: &str) -> Value {
    let run = rig.get(&format!("/runs/{run}"));
    run["steps"].as_array().unwrap().iter().find(|step| step["id"] == id).unwrap().clone()
}

#[track_caller]
fn step_reaches(rig: &Rig, run: &str, id: &str, status: &str) -> Value {
    let mut now = Value::Null;
    until(&format!("step {id} is {status}"), || {
        now = step(rig, run, id);
        now["status"] == status || !now["ended_at"].is_null()
    });
    assert_eq!(now["status"], status, "{now:#}");
    now
}

/// Oldest first.
fn runs(rig: &Rig, query: &str) -> Vec<Value> {
    rig.get(&format!("/runs?{query}"))["runs"].as_array().unwrap().iter().rev().cloned().collect()
}
