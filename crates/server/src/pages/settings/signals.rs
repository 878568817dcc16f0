//! `[signals]`: pausing and resuming.

use maud::{Markup, html};

use super::{change_form, dialog, field, list, opener};
use crate::SignalsView;

const ENABLED: &str = "Allow pausing and resuming";
const WIND_DOWN: &str = "Time to write a plan";
const SAVE_WORK: &str = "Save work in git at a pause";
const ALLOW_AGENTS: &str = "Agents that may signal any job";
const MAX_PER_ROOT: &str = "Agents' signals a day for one request";

pub(super) fn section(signals: &SignalsView) -> Markup {
    let SignalsView { enabled, wind_down, allow_agents, max_per_root, save_work } = signals;
    let fields = html! {
        .helped {
            label.choice { input type="checkbox" name="enabled" checked[*enabled]; (ENABLED) }
            p.meta { "Without it nobody can pause or resume a job, not even you." }
        }
        label.choice { input type="checkbox" name="save_work" checked[*save_work]; (SAVE_WORK) }
        (field(
            WIND_DOWN,
            html! { "Such as " code { "90s" } " or " code { "2m" } ". After it, abide writes the pausing job's plan itself." },
            html! { input name="wind_down" value=(wind_down) required autocapitalize="off" autocomplete="off"; },
        ))
        (field(ALLOW_AGENTS, html! { "One a line, or " code { "*" } " for all." }, list("allow_agents", allow_agents, "")))
        (field(
            MAX_PER_ROOT,
            html! { "Keeps agents from pausing and resuming each other for ever. People have no limit." },
            html! { input type="number" name="max_per_root" value=(max_per_root) required min="0" max=(u32::MAX); },
        ))
    };
    let yes = |on: &bool| if *on { "Yes" } else { "No" };
    let body = html! {
        dl.panel.entries {
            div { dt { (ENABLED) } dd { (yes(enabled)) } }
            div { dt { (SAVE_WORK) } dd { (yes(save_work)) } }
            div { dt { (WIND_DOWN) } dd { (wind_down) } }
            div { dt { (ALLOW_AGENTS) } dd { @if allow_agents.is_empty() { "None" } @else { (allow_agents.join(", ")) } } }
            div { dt { (MAX_PER_ROOT) } dd { (max_per_root) } }
        }
        (dialog("change-signals", "Change signals", change_form(&["signals"], signals, fields)))
    };
    let about = "How jobs are paused and resumed, and by whom. Changes apply at once.";
    super::section("signals", "Signals", about, opener("change-signals", "Change", "Change signals"), body)
}
