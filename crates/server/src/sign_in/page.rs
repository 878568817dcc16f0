//! What a browser sees while it is not signed in.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use maud::html;

use super::Destination;
use crate::pages::frame::document;

pub(crate) fn show(to: &Destination, trouble: Option<&str>) -> Response {
    let body = html! {
        body {
            main.sign-in.stack.roomy {
                .row { img src="/assets/icon.svg" alt="" width="32" height="32"; h1 { "Sign in to abide" } }
                @if let Some(trouble) = trouble { p.callout.warn role="alert" { (trouble) } }
                p { "In a terminal, run " code { "abide open" } ". It signs this browser in." }
                form.panel.stack method="post" action="/sign-in" {
                    input type="hidden" name="to" value=(to.0);
                    label.field {
                        "Or paste a link or your token"
                        input type="password" name="secret" required autocomplete="current-password" aria-describedby="hint";
                    }
                    p #hint .muted {
                        "For a phone, get a link with " code { "abide open --print" } ". The server's owner gives out tokens."
                    }
                    button.primary { "Sign in" }
                }
            }
        }
    };
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], document("Sign in", body)).into_response()
}
