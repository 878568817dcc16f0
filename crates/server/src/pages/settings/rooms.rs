//! Rooms: those in the file, and those that were added through the API.

use abide_core::Room;
use maud::{Markup, html};
use serde_json::json;

use super::{add_form, buttons, change_form, dialog, dialog_id, field, opener, remove_form};
use crate::{RoomView, SettingsView};

pub(super) fn section(settings: &SettingsView, rooms: &[Room]) -> Markup {
    let body = html! {
        @if rooms.is_empty() {
            p.empty { "There is no room yet." }
        } @else {
            ul.panel.plain.entries { @for room in rooms { (entry(settings, room)) } }
        }
        (dialog("new-room", "Add a room", add_form("rooms", fields(settings, &RoomView::default()))))
    };
    let about = "A lasting conversation with a team of agents. A new folder applies only to new jobs.";
    super::section("rooms", "Rooms", about, opener("new-room", "Add a room", "Add a room"), body)
}

fn entry(settings: &SettingsView, room: &Room) -> Markup {
    let (name, in_file) = (&room.name, settings.rooms.get(&room.name));
    let (id, title) = (dialog_id("room", name), format!("Change the room {name}"));
    let forms = match in_file {
        Some(view) => {
            let question = format!(
                "Remove {name} from the file? Its jobs go on. Its messages and people's rights in it come back if you add it again."
            );
            html! {
                (change_form(&["rooms", name], view, fields(settings, view)))
                (remove_form(["rooms", name], view, "Remove this room", &question))
            }
        }
        None => added_forms(settings, room),
    };
    html! {
        li {
            div {
                .row { h3 { a href={ "/rooms/" (name) } { (name) } } @if in_file.is_none() { span.count { "not in the file" } } }
                p.row.meta {
                    span { (room.lead) " (lead)" @for agent in room.agents.iter().skip(1) { ", " (agent) } }
                    code { (room.dir.display()) }
                }
            }
            (opener(&id, "Change", &title))
            (dialog(&id, &title, forms))
        }
    }
}

fn added_forms(settings: &SettingsView, Room { name, lead, agents, dir }: &Room) -> Markup {
    let view = RoomView { lead: Some(lead.clone()), agents: agents.clone(), dir: dir.display().to_string() };
    html! {
        form.stack data-send="POST /api/v1/rooms" data-body=(json!({"name": name})) data-done="Saved." {
            (fields(settings, &view))
            p.meta { "This room was added by a command or through the API, so it is saved in the store." }
            (buttons("Save"))
        }
        form.removal data-send={ "DELETE /api/v1/rooms/" (name) } data-done="Removed."
            data-confirm={ "Remove " (name) "? Its messages are deleted for good, and its jobs are stopped." } {
            button.danger { "Remove this room" }
            p.error role="alert" {}
        }
    }
}

fn fields(settings: &SettingsView, room: &RoomView) -> Markup {
    // Its own come first and in their order, since the first one may be the lead.
    let agents =
        Vec::from_iter(room.agents.iter().chain(settings.agents.keys().filter(|name| !room.agents.contains(name))));
    html! {
        (field(
            "Folder",
            html! { "The project's folder, on the server's machine." },
            html! { input name="dir" value=(room.dir) required placeholder="/srv/project" autocapitalize="off" spellcheck="false"; },
        ))
        fieldset.choices {
            legend { "Agents" }
            @for name in &agents {
                label.choice { input type="checkbox" name="agents" value=(name) checked[room.agents.contains(name)] data-list; (name) }
            }
        }
        (field("Lead", html! { "Answers the messages that name nobody. It is always in the room." }, html! {
            select name="lead" {
                option value="" { "The first of its agents" }
                @for name in agents { option value=(name) selected[room.lead.as_ref() == Some(name)] { (name) } }
            }
        }))
    }
}
