//! `[desktop]`: what agents may do on the person's display.

use abide_core::text;
use abide_desktop::{ActionKind, Permission, Rule};
use maud::{Markup, html};
use serde_json::{Value, json};

use super::{SAVE, buttons, change_form, dialog, field, opener, select, words};
use crate::DesktopSettingsView;

const PERMISSION: &str = "Permission where no rule fits";
const IDLE: &str = "You count as idle after";
const HOLD: &str = "Your mouse or keyboard holds agents for";
const LEVELS: [(Permission, &str); 6] = [
    (Permission::Never, "Never"),
    (Permission::Ask, "Ask each time"),
    (Permission::AskOncePerApp, "Ask once an app"),
    (Permission::AskOncePerJob, "Ask once a job"),
    (Permission::WhenIdle, "When you are idle"),
    (Permission::Always, "Always"),
];
const ACTIONS: [(Option<ActionKind>, &str); 9] = [
    (None, "Any action"),
    (Some(ActionKind::Look), "Look"),
    (Some(ActionKind::Move), "Move the pointer"),
    (Some(ActionKind::Click), "Click"),
    (Some(ActionKind::Drag), "Drag"),
    (Some(ActionKind::Scroll), "Scroll"),
    (Some(ActionKind::Type), "Type"),
    (Some(ActionKind::Key), "Press keys"),
    (Some(ActionKind::Focus), "Focus a window"),
];

pub(super) fn section(desktop: &DesktopSettingsView) -> Markup {
    let DesktopSettingsView { permission, idle, hold, rules } = desktop;
    let span = |name: &str, value: &str| {
        html! { input name=(name) value=(value) required autocapitalize="off" autocomplete="off"; }
    };
    let fields = html! {
        label.field { (PERMISSION) (select("permission", &LEVELS, *permission)) }
        (field(IDLE, html! { "Such as " code { "90s" } " or " code { "2m" } ", with no mouse or keyboard." }, span("idle", idle)))
        (field(HOLD, html! { "After that, an agent must take a new screenshot before it acts." }, span("hold", hold)))
    };
    let was = json!({"permission": permission, "idle": idle, "hold": hold});
    let body = html! {
        dl.panel.entries {
            div { dt { (PERMISSION) } dd { (words(&LEVELS, *permission)) } }
            div { dt { (IDLE) } dd { (idle) } }
            div { dt { (HOLD) } dd { (hold) } }
        }
        (dialog("change-desktop", "Change the use of your display", change_form(&["desktop"], &was, fields)))
        .setting-head {
            div { h3 { "Rules" } p.meta { "The rule that names the most of app, window and action decides, and of those the strictest. An exact app name beats a pattern." } }
            (opener("new-rule", "Add a rule", "Add a rule"))
        }
        @if !rules.is_empty() { ul.panel.plain.entries { @for place in 0..rules.len() { (entry(rules, place)) } } }
        (dialog("new-rule", "Add a rule", add_form(rules)))
    };
    let about = "For agents whose desktop is your display. Changes apply at once.";
    let change = opener("change-desktop", "Change", "Change the use of your display");
    super::section("desktop", "Your display", about, change, body)
}

/// The rules are changed as one list, so a list that has changed meanwhile is noticed.
fn change(from: &[Rule], to: &[Rule]) -> Value {
    json!({"changes": [{"key": ["desktop", "rules"], "from": from, "to": to}]})
}

fn entry(rules: &[Rule], place: usize) -> Markup {
    let Rule { app, window, action, permission } = &rules[place];
    let others = [&rules[..place], &rules[place + 1..]].concat();
    html! {
        li {
            div {
                strong { (words(&LEVELS, *permission)) }
                p.row.meta {
                    @if let Some(app) = app { span { "App " code { (text::spelt_out(app)) } } }
                    @if let Some(window) = window { span { "Window " code { (text::spelt_out(window)) } } }
                    span { (words(&ACTIONS, *action)) }
                }
            }
            form data-send=(SAVE) data-body=(change(rules, &others)) data-done="Removed."
                data-confirm="Remove this rule? Other rules, or the general permission, then decide in its place." {
                button.danger aria-label={ "Remove rule " (place + 1) } { "Remove" }
            }
        }
    }
}

fn add_form(rules: &[Rule]) -> Markup {
    let name = |field: &str| format!("changes.0.to.{}.{field}", rules.len());
    let pattern = |field: &str| {
        html! { input name=(name(field)) autocapitalize="off" autocomplete="off" spellcheck="false"; }
    };
    html! {
        form.stack data-send=(SAVE) data-body=(change(rules, rules)) data-done="Added." {
            p.muted { "Name at least one of app, window and action. " code { "*" } " stands for any text." }
            (field("App", html! { "Its class, such as " code { "firefox" } ", as " code { "xprop WM_CLASS" } " shows it." }, pattern("app")))
            (field("Window", html! { "A part of its title." }, pattern("window")))
            label.field { "Action" (select(&name("action"), &ACTIONS, None)) }
            label.field { "Permission" (select(&name("permission"), &LEVELS, Permission::Ask)) }
            (buttons("Add"))
        }
    }
}
