//! Who is calling. Loopback proves nothing: other users, web pages and the agents' own commands can reach it.

use abide_core::By;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use subtle::ConstantTimeEq;

use crate::{App, Problem};

pub(crate) async fn require_token(
    State(app): State<App>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let given = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let valid = given.is_some_and(|(scheme, token)| {
        scheme.eq_ignore_ascii_case("bearer") && token.trim().as_bytes().ct_eq(app.token.as_bytes()).into()
    });
    if !valid {
        let detail = "send `Authorization: Bearer TOKEN`, with the token from the file `token` in abide's home";
        return Err(Problem::new(StatusCode::UNAUTHORIZED, detail));
    }
    request.extensions_mut().insert(By::Person { name: "owner".into() });
    Ok(next.run(request).await)
}
