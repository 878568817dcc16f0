//! The settings. Each is changed in a dialog, which sends only what the person changed, with what it was before.

mod agents;
mod desktop;
mod rooms;
mod signals;

use axum::http::HeaderMap;
use axum::response::Response;
use maud::{Markup, html};
use serde::Serialize;
use serde_json::json;

use super::Viewer;
use super::frame::{Frame, Tab};
use super::page::{self, Page};
use crate::{Problem, settings};

const SAVE: &str = "POST /api/v1/settings";

struct Settings;

pub(super) async fn show(viewer: Viewer, headers: HeaderMap) -> Response {
    page::show(viewer, &headers, Settings).await
}

impl Page for Settings {
    async fn render(&mut self, viewer: &Viewer) -> Result<Frame, Problem> {
        // A form must go on holding the values that the person saw, so the stream leaves them alone.
        let content = if viewer.is_stream { Markup::default() } else { content(viewer).await? };
        let body = html! { div #settings .stack.roomy.narrow data-keep { (content) } };
        Ok(Frame {
            title: "Settings".into(),
            tab: Tab::Settings,
            body,
            stream: Some("/settings".into()),
            ..Frame::default()
        })
    }
}

async fn content(viewer: &Viewer) -> Result<Markup, Problem> {
    let rooms = viewer.app.engine.rooms().await?;
    Ok(match settings::read(&viewer.app).await {
        Ok(settings) => html! {
            header.stack {
                h1 { "Settings" }
                p.muted { "Saved in " code { (settings.file) } ", with its comments kept. Providers, keys, variables and limits are changed there." }
            }
            (agents::section(&settings))
            (rooms::section(&settings, &rooms))
            (agents::asking(&settings))
            (desktop::section(&settings.desktop))
            (signals::section(&settings.signals))
        },
        Err(problem) => html! {
            h1 { "Settings" }
            .callout.bad.stack role="alert" {
                h2 { "The settings file has an error" }
                p { code { (problem.detail) } }
                p { "Mend it in an editor, and " a href="/settings" { "reload this page" } ". Until then nothing can be saved here and new jobs are refused. Running jobs keep the last valid settings, but may do nothing on your display." }
            }
        },
    })
}

fn section(id: &str, title: &str, about: &str, action: Markup, body: Markup) -> Markup {
    html! {
        section.stack id=(id) aria-labelledby={ (id) "-title" } {
            .setting-head {
                div { h2 id={ (id) "-title" } { (title) } p.meta { (about) } }
                (action)
            }
            (body)
        }
    }
}

/// The id of a dialog, which stays the same when others come and go.
fn dialog_id(kind: &str, name: &str) -> String {
    format!("{kind}-{}", String::from_iter(form_urlencoded::byte_serialize(name.as_bytes())))
}

fn opener(dialog: &str, text: &str, label: &str) -> Markup {
    html! { button id={ "open-" (dialog) } type="button" data-opens=(dialog) aria-label=(label) { (text) } }
}

fn dialog(id: &str, title: &str, forms: Markup) -> Markup {
    html! {
        dialog.setting id=(id) aria-labelledby={ "title-" (id) } {
            .stack { h2 id={ "title-" (id) } { (title) } (forms) }
        }
    }
}

fn buttons(label: &str) -> Markup {
    html! {
        p.error role="alert" {}
        .row { button.push type="button" data-closes { "Back" } button.primary { (label) } }
    }
}

fn change_form(key: &[&str], was: &impl Serialize, fields: Markup) -> Markup {
    html! {
        form.stack data-send=(SAVE) data-key=(json!(key)) data-was=(json!(was)) data-done="Saved." { (fields) (buttons("Save")) }
    }
}

fn add_form(table: &str, fields: Markup) -> Markup {
    html! {
        form.stack data-send=(SAVE) data-key=(json!([table])) data-done="Added." {
            label.field { "Name" input name="name" required maxlength="64" autocapitalize="off" autocomplete="off" spellcheck="false"; }
            (fields)
            (buttons("Add"))
        }
    }
}

fn remove_form(key: [&str; 2], was: &impl Serialize, label: &str, question: &str) -> Markup {
    let body = json!({"changes": [{"key": key, "from": was, "to": null}]});
    html! {
        form.removal data-send=(SAVE) data-body=(body) data-confirm=(question) data-done="Removed." {
            button.danger { (label) }
            p.error role="alert" {}
        }
    }
}

/// A control with a line of help, which is not part of its name.
fn field(label: &str, help: Markup, control: Markup) -> Markup {
    html! { .helped { label.field { (label) (control) } p.meta { (help) } } }
}

/// One entry a line.
fn list(name: &str, entries: &[String], example: &str) -> Markup {
    html! {
        textarea.code name=(name) rows=(entries.len().clamp(2, 8)) placeholder=(example) autocapitalize="off" spellcheck="false" data-list {
            (entries.join("\n"))
        }
    }
}

fn words<T: PartialEq>(choices: &[(T, &'static str)], chosen: T) -> &'static str {
    choices.iter().find(|(own, _)| *own == chosen).map_or("", |(_, words)| words)
}

fn select<T: PartialEq + Serialize>(name: &str, choices: &[(T, &str)], chosen: T) -> Markup {
    html! {
        select name=(name) {
            @for (own, words) in choices { option value=(json!(own).as_str().unwrap_or_default()) selected[*own == chosen] { (words) } }
        }
    }
}
