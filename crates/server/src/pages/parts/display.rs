//! A job's display. display.js draws it, and display-input.js passes a person's mouse and keyboard on to it.

use abide_core::{Desktop, JobHead, JobView};
use maud::{Markup, html};

use crate::pages::Viewer;

/// Those that a phone's keyboard lacks, by their names in the API.
const KEYS: [(&str, &str); 8] = [
    ("Enter", "Enter"),
    ("Tab", "Tab"),
    ("Backspace", "⌫"),
    ("Esc", "Esc"),
    ("Left", "←"),
    ("Up", "↑"),
    ("Down", "↓"),
    ("Right", "→"),
];

/// Whether the job has a desktop that they may know about. The person's display is the owner's alone.
pub fn concerns(viewer: &Viewer, head: &JobHead) -> bool {
    head.guard.desktop.is_some_and(|desktop| desktop != Desktop::Person || viewer.is_owner())
}

pub fn display(viewer: &Viewer, JobView { head, state }: &JobView) -> Markup {
    if !concerns(viewer, head) || head.guard.desktop == Some(Desktop::Browser) || state.status.is_ended() {
        return Markup::default();
    }
    let is_own = head.guard.desktop == Some(Desktop::Own);
    let is_usable = is_own && state.taken_over.is_some() && viewer.may_act(head);
    html! {
        // Shown on the person's display, a picture of it could give the agent windows that it may not see.
        details #display .fold.usable[is_usable] open[is_own] data-address={ "/api/v1/jobs/" (head.id) "/desktop" } {
            summary { @if is_own { "Its display" } @else { "Your display" } }
            #screen .stack data-keep {
                p.muted role="status" {}
                canvas hidden role="img" aria-label="What the display shows now" {}
                @if is_own { (controls()) }
            }
        }
    }
}

fn controls() -> Markup {
    html! {
        .controls.stack {
            p.error role="alert" {}
            .row {
                textarea.grow rows="1" aria-label="Type on the display" placeholder="Type or paste here" aria-describedby="display-help"
                    autocapitalize="off" autocomplete="off" autocorrect="off" spellcheck="false" {}
                .row.keys role="group" aria-label="Keys" {
                    @for (name, sign) in KEYS { button type="button" data-press=(name) aria-label={ "Press " (name) } { (sign) } }
                }
                form.row {
                    input required aria-label="Other keys" placeholder="ctrl+l" autocapitalize="off" autocomplete="off" spellcheck="false";
                    button { "Press" }
                }
            }
            p #display-help .meta {
                span.mouse { "Click, drag, scroll and type in the picture. " kbd { "Shift-Esc" } " gives the keyboard back to this page. " }
                span.touch { "Tap to click, swipe to scroll, and hold to drag or to right-click. Pinch to zoom. " }
                "abide keeps nothing of what you type."
            }
        }
    }
}
