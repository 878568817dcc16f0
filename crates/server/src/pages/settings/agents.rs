//! Agents, and what each asks about before it acts.

use abide_core::{Ask, DEFAULT_AGENT, Desktop, Sandbox, Vendor, text};
use maud::{Markup, html};

use super::{add_form, change_form, dialog, dialog_id, field, list, opener, remove_form, select, words};
use crate::{AgentView, SettingsView};

const VENDORS: [(Option<Vendor>, &str); 5] = [
    (None, "A provider's model"),
    (Some(Vendor::Claude), "Claude Code"),
    (Some(Vendor::Codex), "Codex"),
    (Some(Vendor::Opencode), "OpenCode"),
    (Some(Vendor::Acp), "An ACP program"),
];
const SANDBOXES: [(Sandbox, &str); 3] = [
    (Sandbox::Workspace, "Workspace: writes only in its folder"),
    (Sandbox::Isolated, "Isolated: also no network or home"),
    (Sandbox::Off, "Off: can do whatever you can"),
];
const DESKTOPS: [(Option<Desktop>, &str); 4] = [
    (None, "None"),
    (Some(Desktop::Own), "A display of its own"),
    (Some(Desktop::Browser), "A browser in the background"),
    (Some(Desktop::Person), "Your display"),
];
const ASKS: [(Ask, &str); 4] = [
    (Ask::Sensitive, "Before sensitive calls"),
    (Ask::Changes, "Before any change"),
    (Ask::Always, "Before every call"),
    (Ask::Never, "Never"),
];

/// The person's own come before those that are only built in.
fn in_order(settings: &SettingsView) -> Vec<(&String, &AgentView)> {
    let mut agents = Vec::from_iter(&settings.agents);
    agents.sort_by_key(|(name, agent)| (*name != DEFAULT_AGENT, !agent.in_file));
    agents
}

pub(super) fn section(settings: &SettingsView) -> Markup {
    let body = html! {
        ul.panel.plain.entries { @for (name, agent) in in_order(settings) { (entry(name, agent)) } }
        (dialog("new-agent", "Add an agent", add_form("agents", fields("", &AgentView::default()))))
    };
    let about =
        "A model, instructions, a sandbox and a desktop apply only to new jobs. Jobs that have begun keep theirs.";
    super::section("agents", "Agents", about, opener("new-agent", "Add an agent", "Add an agent"), body)
}

fn entry(name: &str, agent: &AgentView) -> Markup {
    let (id, title) = (dialog_id("agent", name), format!("Change the agent {name}"));
    let (label, question) = if agent.built_in {
        (
            "Reset this agent",
            format!("Remove all of {name}'s settings from the file? It goes back to how it is built in."),
        )
    } else {
        ("Remove this agent", format!("Remove {name} and all of its settings from the file? It can then start no job."))
    };
    let forms = html! {
        (change_form(&["agents", name], agent, fields(name, agent)))
        @if agent.in_file { (remove_form(["agents", name], agent, label, &question)) }
    };
    html! {
        li {
            div {
                .row {
                    h3 { (name) }
                    @if agent.built_in { span.count { "built in" } }
                    @if agent.sandbox == Sandbox::Off { span.count.urgent { "no sandbox" } }
                    @if agent.sandbox == Sandbox::Isolated { span.count { "isolated" } }
                    @if agent.reflect { span.count { "reflects" } }
                }
                p.row.meta {
                    @if agent.vendor.is_some() { span { (words(&VENDORS, agent.vendor)) } }
                    @if let Some(model) = &agent.model { code { (model) } } @else if agent.vendor.is_none() { span { "The default model" } }
                    @if agent.desktop.is_some() { span { (words(&DESKTOPS, agent.desktop)) } }
                    @if let Some(description) = &agent.description { span { (text::one_line(description, 160)) } }
                }
            }
            (opener(&id, "Change", &title))
            (dialog(&id, &title, forms))
        }
    }
}

fn fields(name: &str, agent: &AgentView) -> Markup {
    // An ACP program needs a `command`, which is set in the file.
    let vendors =
        Vec::from_iter(VENDORS.into_iter().filter(|(own, _)| *own != Some(Vendor::Acp) || *own == agent.vendor));
    let if_empty =
        if name == DEFAULT_AGENT { "abide chooses by the keys that it finds" } else { "the default is used" };
    html! {
        label.field { "Runs on" (select("vendor", &vendors, agent.vendor)) }
        (field(
            "Model",
            html! { "Such as " code { "ollama/qwen3" } ", or a vendor program's own name for one. If empty, " (if_empty) "." },
            html! { input name="model" value=[&agent.model] autocapitalize="off" autocomplete="off" spellcheck="false"; },
        ))
        (field(
            "Description",
            html! { "Tells its teammates what to ask it for." },
            html! { input name="description" value=[&agent.description] autocomplete="off"; },
        ))
        // A browser drops the first line end in a textarea.
        label.field { "Instructions" textarea name="instructions" rows="5" { "\n" (agent.instructions.as_deref().unwrap_or_default()) } }
        label.field { "Sandbox" (select("sandbox", &SANDBOXES, agent.sandbox)) }
        (field(
            "Desktop",
            html! { "On your display it needs permission, which is set under Your display. Not for a vendor's program." },
            select("desktop", &DESKTOPS, agent.desktop),
        ))
        .helped {
            label.choice { input type="checkbox" name="reflect" checked[agent.reflect]; "Reflect when a job ends" }
            p.meta { "It may then propose a note for its instructions, which waits in your inbox. Not for a vendor's program." }
        }
        @if !agent.other_keys.is_empty() { p.meta { "Also set in the file, and left as it is: " code { (agent.other_keys.join(", ")) } } }
    }
}

pub(super) fn asking(settings: &SettingsView) -> Markup {
    let body =
        html! { ul.panel.plain.entries { @for (name, agent) in in_order(settings) { (asking_entry(name, agent)) } } };
    let about = "Which calls wait for your approval. Rules apply at once, and the rest only to new jobs.";
    super::section("asking", "Asking before acting", about, Markup::default(), body)
}

fn asking_entry(name: &str, agent: &AgentView) -> Markup {
    let (id, title, rules) = (dialog_id("asking", name), format!("Change when {name} asks"), &agent.rules);
    let fields = html! {
        (field("Asks", html! { "Applies only to new jobs." }, select("ask", &ASKS, agent.ask)))
        (field("Allow rules", html! { "One a line. These calls are not sensitive." }, list("rules.allow", &rules.allow, "Such as: cargo *")))
        (field("Ask rules", html! { "These are sensitive, even if an allow rule fits." }, list("rules.ask", &rules.ask, "Such as: make deploy")))
        (field("Deny rules", html! { "These never run, whatever else is set." }, list("rules.deny", &rules.deny, "Such as: read_file(secrets/**)")))
    };
    html! {
        li {
            div {
                h3 { (name) }
                p.row.meta {
                    span { @if agent.ask == Ask::Never { "Never asks" } @else { (words(&ASKS, agent.ask)) } }
                    @for (kind, rules) in [("allow rule", &rules.allow), ("ask rule", &rules.ask), ("deny rule", &rules.deny)] {
                        @if !rules.is_empty() { span { (text::count(rules.len(), kind)) } }
                    }
                }
            }
            (opener(&id, "Change", &title))
            (dialog(&id, &title, change_form(&["agents", name], agent, fields)))
        }
    }
}
