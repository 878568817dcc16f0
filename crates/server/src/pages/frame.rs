//! The document around a page.

use maud::{DOCTYPE, Markup, html};

use super::Viewer;
use super::parts::sentence;
use crate::Problem;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Tab {
    #[default]
    Live,
    Rooms,
    Runs,
    Inbox,
    Usage,
    Settings,
}

#[derive(Default)]
pub(super) struct Frame {
    pub title: String,
    pub tab: Tab,
    pub body: Markup,
    /// The address of its stream, if it is live.
    pub stream: Option<String>,
    /// It is a conversation, which opens at its end and stays there.
    pub follows: bool,

    // For a stream.
    /// Elements inside one with `data-keep`, by id. Each is sent only when it has changed.
    pub parts: Vec<(&'static str, Markup)>,
    /// What is new or has changed since the cursor.
    pub additions: Vec<Markup>,
    pub cursor: Option<u64>,
    /// It changes without any commit.
    pub is_moving: bool,
}

impl Frame {
    pub fn problem(problem: &Problem) -> Self {
        let body = html! {
            .stack.narrow {
                h1 { (problem.title) }
                p { (sentence(&problem.detail)) }
                p { a href="/" { "Back to what is live" } }
            }
        };
        Self { title: problem.title.clone(), body, ..Self::default() }
    }
}

/// For a visitor who may not be signed in.
pub(crate) fn document(title: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1, viewport-fit=cover, interactive-widget=resizes-content";
                meta name="theme-color" content="#ffffff" media="(prefers-color-scheme: light)";
                meta name="theme-color" content="#17181d" media="(prefers-color-scheme: dark)";
                title { (title) " · abide" }
                link rel="icon" href="/assets/icon.svg";
                link rel="apple-touch-icon" href="/assets/icon-192.png";
                link rel="manifest" href="/assets/manifest.webmanifest";
                script src="/assets/early.js" {}
                link rel="stylesheet" href="/assets/base.css";
                link rel="stylesheet" href="/assets/jobs.css";
                link rel="stylesheet" href="/assets/owner.css";
                link rel="stylesheet" href="/assets/runs.css";
                script type="module" src="/assets/app.js" {}
            }
            (body)
        }
    }
}

/// For a visit that reached no page, such as one to a job that was dropped.
pub(crate) fn refusal(problem: &Problem) -> Markup {
    document(&problem.title, html! { body { main.sign-in { (Frame::problem(problem).body) } } })
}

pub(super) async fn whole(viewer: &Viewer, frame: Frame) -> Markup {
    let tabs = [
        (Tab::Live, "/", "Live", true),
        (Tab::Rooms, "/rooms", "Rooms", true),
        (Tab::Runs, "/runs", "Runs", viewer.is_owner()),
        (Tab::Inbox, "/inbox", "Inbox", true),
        (Tab::Usage, "/usage", "Usage", viewer.is_owner()),
        (Tab::Settings, "/settings", "Settings", viewer.is_owner()),
    ];
    let needs_you = needs_you(viewer).await;
    let body = html! {
        body data-stream=[&frame.stream] data-follows[frame.follows] {
            a.skip href="#main" { "Skip to the content" }
            header.top {
                nav aria-label="Main" {
                    a.brand href="/" aria-label="abide" { img src="/assets/icon.svg" alt="" width="20" height="20"; span { "abide" } }
                    @for (tab, path, name, _) in tabs.iter().filter(|(.., is_shown)| *is_shown) {
                        a href=(path) aria-current=[(*tab == frame.tab).then_some("page")] {
                            (name) @if *tab == Tab::Inbox { " " (needs_you) }
                        }
                    }
                    form.push data-send="POST /sign-out" data-go="/" data-confirm="Sign out of this browser? Jobs go on." {
                        button.quiet aria-label="Sign out" title={ "Signed in as " (viewer.name()) } {
                            span.wide-only { "Sign out" }
                            svg.narrow-only viewBox="0 0 16 16" aria-hidden="true" { path d="M6 2H3v12h3M10 5l3 3-3 3M13 8H6" {} }
                        }
                    }
                }
                #connection role="status" {}
            }
            main #main tabindex="-1" { div #page { (frame.body) } }
            dialog #confirm aria-labelledby="confirm-question" {
                form.stack method="dialog" {
                    p #confirm-question {}
                    .row { button.push value="no" autofocus { "Back" } button.primary value="yes" { "Go on" } }
                }
            }
            #toasts aria-live="polite" {}
        }
    };
    document(&frame.title, body)
}

pub(super) async fn needs_you(viewer: &Viewer) -> Markup {
    let notes = crate::inbox::proposed(&viewer.app, &viewer.caller).await.map_or(0, |notes| notes.len());
    let count = viewer.needs_you().await.map_or(0, |jobs| jobs.len()) + notes;
    html! { span #needs-you .count.urgent { @if count > 0 { (count) span.unseen { " need you" } } } }
}
