//! Signing a browser in and out. A session stands for the token that made it, and the access check judges that token.

mod page;
mod sessions;

use abide_core::Hash;
use axum::body::Body;
use axum::extract::rejection::FormRejection;
use axum::extract::{DefaultBodyLimit, Path, Request, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, Json, Router};
use futures::StreamExt;
use serde::{Deserialize, Serialize};
pub(crate) use sessions::Kind;
use sessions::Pass;
pub use sessions::Sessions;
use utoipa::ToSchema;

use crate::access::credential;
use crate::extract::Posted;
use crate::safety::{self, text};
use crate::{App, Caller, Problem};

const LINK_PATH: &str = "/sign-in/";
/// It goes into a link, and into a header that a proxy limits.
const MAX_DESTINATION_BYTES: usize = 2000;
/// Anyone can send this form.
const MAX_FORM_BYTES: usize = 32 << 10;
const SPENT: &str = "That link has been used, or has expired. Run abide open for a new one.";

/// The token that a request's cookie stands for.
#[derive(Clone)]
pub(crate) struct SessionToken(pub Hash);

/// A path on this server, so that signing in never leads to another site.
struct Destination(String);

impl Destination {
    fn parse(to: &str) -> Option<Self> {
        // To a browser, a backslash is a slash.
        let is_plain = to.len() <= MAX_DESTINATION_BYTES && to.bytes().all(|c| c.is_ascii_graphic() && c != b'\\');
        (is_plain && to.starts_with('/') && !to.starts_with("//")).then(|| Self(to.to_owned()))
    }

    fn or_home(to: &str) -> Self {
        Self::parse(to).unwrap_or_else(|| Self("/".into()))
    }

    fn in_query(query: &str) -> Self {
        let to = form_urlencoded::parse(query.as_bytes()).find(|(name, _)| name == "to");
        Self::or_home(&to.unwrap_or_default().1)
    }
}

pub(crate) fn router() -> Router<App> {
    Router::new()
        .route("/sign-in", get(async || page::show(&Destination::or_home("/"), None)).post(paste))
        .route("/sign-in/{code}", get(follow))
        .route("/sign-out", post(sign_out))
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
}

/// Stands before the access check. A request with a bearer token passes untouched, as no other site can send one.
pub(crate) async fn admit(State(app): State<App>, mut request: Request, next: Next) -> Result<Response, Problem> {
    if credential(request.headers()).is_some() {
        return Ok(next.run(request).await);
    }
    safety::check_host(&app, &request)?;
    let session = session(&app, request.headers());
    if let Some((_, token)) = &session {
        safety::check_origin(&app, &request)?;
        request.extensions_mut().insert(SessionToken(token.clone()));
    }
    let uri = request.uri().clone();
    let is_page = request.method().is_safe() && !uri.path().starts_with("/api/") && uri.path() != "/metrics";
    let wants_html = text(request.headers(), "accept").is_some_and(|accept| accept.contains("text/html"));
    let response = next.run(request).await;
    if is_page && response.status() == StatusCode::UNAUTHORIZED {
        return Ok(page::show(&Destination::or_home(uri.path_and_query().map_or("/", |to| to.as_str())), None));
    }
    if let Some(problem) = response.extensions().get().filter(|_| is_page && wants_html) {
        return Ok((response.status(), crate::pages::frame::refusal(problem)).into_response());
    }
    let is_stream = text(response.headers(), "content-type") == Some("text/event-stream");
    Ok(match session.filter(|_| is_stream) {
        Some((secret, _)) => {
            response.map(|body| Body::from_stream(body.into_data_stream().take_until(app.sessions.ended(secret))))
        }
        None => response,
    })
}

/// Its secret, and its token.
fn session(app: &App, headers: &HeaderMap) -> Option<(String, Hash)> {
    let secret = crate::pages::cookie(headers, &app.sessions.cookie_name())?;
    Some((secret.to_owned(), app.sessions.find(Kind::Session, secret)?.token))
}

/// The id of the session that the request is let in by.
pub(crate) fn session_id(app: &App, headers: &HeaderMap) -> Option<Hash> {
    session(app, headers).filter(|_| credential(headers).is_none()).map(|(secret, _)| Hash::of(secret))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LinkBody {
    /// The path of the page to arrive at. Default: `/`.
    pub to: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Link {
    pub url: String,
    pub expires_in_s: u64,
}

/// Get a link that signs one browser in as the holder of this bearer token. Each request makes a new one.
#[utoipa::path(post, path = "/sign-in-links", request_body = LinkBody,
    responses((status = 201, body = Link), (status = "default", body = Problem)))]
pub(crate) async fn make_link(
    State(app): State<App>,
    headers: HeaderMap,
    Posted(LinkBody { to }, _): Posted<LinkBody>,
) -> Result<(StatusCode, Json<Link>), Problem> {
    // Otherwise a session could outlast its own expiry and sign-out.
    let needs_token = || Problem::new(StatusCode::FORBIDDEN, "a link needs a bearer token: run `abide open`");
    let token = credential(&headers).ok_or_else(needs_token)?;
    let mut query = String::new();
    if let Some(to) = to {
        let wrong = format!("`to` is a path on this server, such as /inbox, of up to {MAX_DESTINATION_BYTES} bytes");
        let Destination(to) = Destination::parse(&to).ok_or_else(|| Problem::invalid(wrong))?;
        query =
            format!("?to={}", form_urlencoded::byte_serialize(to.as_bytes()).collect::<String>().replace("%2F", "/"));
    }
    let code = app.sessions.issue(Kind::Link, token, None).await.map_err(unsaved)?;
    let url = format!("{}{LINK_PATH}{code}{query}", app.public_url);
    Ok((StatusCode::CREATED, Json(Link { url, expires_in_s: Kind::Link.lifetime().as_secs().unsigned_abs() })))
}

async fn follow(
    State(app): State<App>,
    Path(code): Path<String>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let to = Destination::in_query(uri.query().unwrap_or_default());
    // A look ahead must not use the link up, and another site's image or frame must not sign anyone in.
    let is_embedded = text(&headers, "sec-fetch-dest").is_some_and(|place| place != "document");
    if method != Method::GET || is_embedded || headers.contains_key("sec-purpose") {
        return Ok(page::show(&to, None));
    }
    let token = app.sessions.take(Kind::Link, &code).await.map_err(unsaved)?.map(|link| link.token);
    if let Some(response) = begin(&app, &headers, token, &to).await? {
        return Ok(response);
    }
    // A second click in the browser that used it.
    Ok(match valid(&app, session(&app, &headers).map(|(_, token)| token)).await? {
        Some(_) => Redirect::to(&to.0).into_response(),
        None => page::show(&to, Some(SPENT)),
    })
}

#[derive(Deserialize)]
struct Pasted {
    /// A link or a token.
    secret: String,
    #[serde(default)]
    to: String,
}

async fn paste(
    State(app): State<App>,
    headers: HeaderMap,
    form: Result<Form<Pasted>, FormRejection>,
) -> Result<Response, Problem> {
    let Form(Pasted { secret, to }) = form.map_err(|wrong| Problem::new(wrong.status(), wrong.body_text()))?;
    let mut to = Destination::or_home(&to);
    let (token, trouble) = match secret.trim().rsplit_once(LINK_PATH) {
        Some((_, rest)) => {
            let (code, query) = rest.split_once('?').unwrap_or((rest, ""));
            if to.0 == "/" {
                to = Destination::in_query(query);
            }
            (app.sessions.take(Kind::Link, code).await.map_err(unsaved)?.map(|link| link.token), SPENT)
        }
        None => {
            (Some(Hash::of(secret.trim())), "That is not a link or a valid token. Check that you copied all of it.")
        }
    };
    Ok(begin(&app, &headers, token, &to).await?.unwrap_or_else(|| page::show(&to, Some(trouble))))
}

async fn valid(app: &App, token: Option<Hash>) -> Result<Option<Hash>, Problem> {
    let Some(token) = token else { return Ok(None) };
    Ok(Caller::with_token(app, &token).await?.map(|_| token))
}

/// None unless the token is valid.
async fn begin(
    app: &App,
    headers: &HeaderMap,
    token: Option<Hash>,
    to: &Destination,
) -> Result<Option<Response>, Problem> {
    let Some(token) = valid(app, token).await? else { return Ok(None) };
    // Its cookie is about to be replaced, after which nobody could sign it out.
    let push = end(app, headers).await?.filter(|earlier| earlier.token == token).and_then(|earlier| earlier.push);
    let secret = app.sessions.issue(Kind::Session, token, push).await.map_err(unsaved)?;
    let cookie = cookie(app, headers, &secret, Kind::Session.lifetime().as_secs());
    Ok(Some(([(header::SET_COOKIE, cookie)], Redirect::to(&to.0)).into_response()))
}

async fn end(app: &App, headers: &HeaderMap) -> Result<Option<Pass>, Problem> {
    let Some((secret, _)) = session(app, headers) else { return Ok(None) };
    app.sessions.take(Kind::Session, &secret).await.map_err(unsaved)
}

async fn sign_out(State(app): State<App>, headers: HeaderMap) -> Result<Response, Problem> {
    end(&app, &headers).await?;
    Ok((StatusCode::NO_CONTENT, [(header::SET_COOKIE, cookie(&app, &headers, "", 0))]).into_response())
}

/// With `Strict`, a link in a chat would arrive signed out.
fn cookie(app: &App, headers: &HeaderMap, secret: &str, max_age_s: i64) -> String {
    // A form says where the browser is, and a link is always on the public URL.
    let secure = if text(headers, "origin").unwrap_or(&app.public_url).starts_with("https:") { "; Secure" } else { "" };
    format!("{}={secret}; Path=/; Max-Age={max_age_s}; HttpOnly; SameSite=Lax{secure}", app.sessions.cookie_name())
}

pub(crate) fn unsaved(error: std::io::Error) -> Problem {
    let detail = format!("cannot save sessions.json in abide's home: {error}. Check the server's disk, and try again");
    Problem::new(StatusCode::SERVICE_UNAVAILABLE, detail)
}
