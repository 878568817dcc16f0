//! A scripted model that splits work, hands it over and reruns it, also where it may not.

use abide_core::*;
use abide_engine::ports::ModelRequest;
use serde_json::json;

use super::settings::AGENTS;
use crate::model::{call, new_target, replies_so_far};
use crate::tools::{READ, SHELL};
use crate::world::World;

/// Enough to try one rerun too many.
const MAX_REPLIES: usize = 9;
const MAX_FAIR_REPLIES: usize = 3;

pub fn work(world: &World, request: &ModelRequest) -> Vec<Part> {
    let so_far = replies_so_far(world, &request.job);
    let texts = request.conversation.iter().map(|it| if let Entry::User(text) = &**it { text.as_str() } else { "" });
    let texts: Vec<&str> = texts.collect();
    let is_child = texts[0].starts_with("part ");
    let reviews = texts.last().is_some_and(|text| text.contains("All of your jobs have ended"));
    let split = if reviews {
        55
    } else if so_far > 0 {
        6
    } else if is_child {
        25
    } else {
        60
    };
    let passes_on = if texts[0].contains("handed the message") {
        60
    } else if is_child {
        2
    } else {
        15
    };

    let teammate = || world.pick(&AGENTS);
    let start_jobs = || {
        world.saw("split");
        let part = |_| json!({"agent": teammate(), "task": format!("part {}", unique(world))});
        let parts = Vec::from_iter((0..world.pick(&[1, 1, 2, 2, 3])).map(part));
        call(builtin::START_JOBS, json!({"jobs": parts}).to_string())
    };
    if so_far < if world.setup.stormy { MAX_REPLIES } else { MAX_FAIR_REPLIES } {
        if world.chance(if so_far == 0 { passes_on } else { 2 }) {
            return vec![call(builtin::HAND_OVER, json!({"agent": teammate()}).to_string())];
        } else if world.chance(split) {
            return if world.chance(10) { vec![start_jobs(), start_jobs()] } else { vec![start_jobs()] };
        } else if world.chance(if so_far == 0 { 60 } else { 20 }) {
            return vec![call(world.pick(&[SHELL, READ]), new_target(world).to_string())];
        }
    }
    vec![Part::text(format!("answer {}", unique(world)))]
}

/// No other text of the run contains it.
fn unique(world: &World) -> String {
    format!("<{}>", new_target(world)["command"].as_str().unwrap_or_default())
}
