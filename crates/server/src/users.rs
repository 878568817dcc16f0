//! The people besides the owner, and their tokens.

use std::collections::BTreeMap;

use abide_core::Hash;
use abide_engine::{Hours, Person, PersonChange, Right, Token};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::extract::{IdempotencyKey, Posted};
use crate::{App, Caller, Problem};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Me {
    pub name: String,
    pub owner: bool,
    pub rooms: BTreeMap<String, Right>,
    pub hours: Option<Hours>,
}

/// Get whose token this is, and what they may do.
#[utoipa::path(get, path = "/me", responses((status = 200, body = Me), (status = "default", body = Problem)))]
pub(crate) async fn me(State(app): State<App>, Extension(caller): Extension<Caller>) -> Result<Json<Me>, Problem> {
    let (rooms, hours) = match caller.person() {
        Some(person) => (person.rooms.clone(), person.hours.clone()),
        None => (app.engine.rooms().await?.into_iter().map(|room| (room.name, Right::Act)).collect(), None),
    };
    Ok(Json(Me { name: caller.name().into(), owner: caller.is_owner(), rooms, hours }))
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct User {
    pub name: String,
    pub rooms: BTreeMap<String, Right>,
    pub hours: Option<Hours>,
    /// Oldest first.
    pub tokens: Vec<TokenView>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct TokenView {
    pub id: String,
    pub label: String,
    pub created_at: Timestamp,
}

impl From<Person> for User {
    fn from(Person { name, rooms, hours, tokens }: Person) -> Self {
        let tokens = tokens.into_iter().map(|Token { id, label, created_at, .. }| TokenView { id, label, created_at });
        Self { name, rooms, hours, tokens: tokens.collect() }
    }
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct UserWithToken {
    #[serde(flatten)]
    pub user: User,
    /// Shown only this once, so it is null in the answer to a repeated request.
    pub token: Option<String>,
}

impl UserWithToken {
    fn new(person: Person, token: String) -> (StatusCode, Json<Self>) {
        let is_new = person.tokens.iter().any(|known| known.hash == Hash::of(&token));
        (StatusCode::CREATED, Json(Self { user: person.into(), token: is_new.then_some(token) }))
    }
}

/// With this much chance in it, a plain hash is safe to store.
fn new_token() -> Result<String, Problem> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|why| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, format!("cannot make a token: {why}")))?;
    Ok(format!("abide_{}", hex::encode(bytes)))
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct UserList {
    pub users: Vec<User>,
}

/// List the users.
#[utoipa::path(get, path = "/users", responses((status = 200, body = UserList), (status = "default", body = Problem)))]
pub(crate) async fn list_users(State(app): State<App>) -> Result<Json<UserList>, Problem> {
    Ok(Json(UserList { users: app.engine.people().await?.into_iter().map(User::from).collect() }))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewUserBody {
    pub name: String,
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, Option<String>>)]
    pub rooms: BTreeMap<String, Option<Right>>,
    /// When they may act, such as `Mon-Fri 9-17`. Default: always.
    pub hours: Option<String>,
    pub time_zone: Option<String>,
}

/// Add a user, with a first token.
#[utoipa::path(post, path = "/users", params(IdempotencyKey), request_body = NewUserBody,
    responses((status = 201, body = UserWithToken), (status = "default", body = Problem)))]
pub(crate) async fn add_user(
    State(app): State<App>,
    Posted(NewUserBody { name, rooms, hours, time_zone }, receipt): Posted<NewUserBody>,
) -> Result<(StatusCode, Json<UserWithToken>), Problem> {
    let token = new_token()?;
    let change = PersonChange { rooms, hours, time_zone, token: Some((String::new(), Hash::of(&token))), revoke: None };
    Ok(UserWithToken::new(app.engine.add_person(&name, change, receipt).await?, token))
}

/// Get a user.
#[utoipa::path(get, path = "/users/{name}", params(("name" = String, Path)),
    responses((status = 200, body = User), (status = "default", body = Problem)))]
pub(crate) async fn show_user(State(app): State<App>, Path(name): Path<String>) -> Result<Json<User>, Problem> {
    Ok(Json(app.engine.person(&name).await?.into()))
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UserBody {
    /// `watch` or `act`. Null withdraws a right.
    #[schema(value_type = BTreeMap<String, Option<String>>)]
    pub rooms: BTreeMap<String, Option<Right>>,
    /// `always` removes them.
    pub hours: Option<String>,
    pub time_zone: Option<String>,
}

/// Change a user's rights or hours. What is left out stays.
#[utoipa::path(post, path = "/users/{name}", params(("name" = String, Path), IdempotencyKey), request_body = UserBody,
    responses((status = 200, body = User), (status = "default", body = Problem)))]
pub(crate) async fn set_user(
    State(app): State<App>,
    Path(name): Path<String>,
    Posted(UserBody { rooms, hours, time_zone }, receipt): Posted<UserBody>,
) -> Result<Json<User>, Problem> {
    let change = PersonChange { rooms, hours, time_zone, ..PersonChange::default() };
    Ok(Json(app.engine.change_person(&name, change, receipt).await?.into()))
}

/// Remove a user, with all their tokens.
#[utoipa::path(delete, path = "/users/{name}", params(("name" = String, Path)),
    responses((status = 204), (status = "default", body = Problem)))]
pub(crate) async fn remove_user(State(app): State<App>, Path(name): Path<String>) -> Result<StatusCode, Problem> {
    app.engine.remove_person(&name).await?;
    Ok(StatusCode::NO_CONTENT)
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TokenBody {
    /// What it is for, such as `laptop`.
    pub label: String,
}

/// Make another token for a user.
#[utoipa::path(post, path = "/users/{name}/tokens", params(("name" = String, Path), IdempotencyKey), request_body = TokenBody,
    responses((status = 201, body = UserWithToken), (status = "default", body = Problem)))]
pub(crate) async fn add_token(
    State(app): State<App>,
    Path(name): Path<String>,
    Posted(TokenBody { label }, receipt): Posted<TokenBody>,
) -> Result<(StatusCode, Json<UserWithToken>), Problem> {
    let token = new_token()?;
    let change = PersonChange { token: Some((label, Hash::of(&token))), ..PersonChange::default() };
    Ok(UserWithToken::new(app.engine.change_person(&name, change, receipt).await?, token))
}

/// Revoke a token, and end its streams.
#[utoipa::path(delete, path = "/users/{name}/tokens/{token}",
    params(("name" = String, Path), ("token" = String, Path, description = "The token's id.")),
    responses((status = 204), (status = "default", body = Problem)))]
pub(crate) async fn revoke_token(
    State(app): State<App>,
    Path((name, token)): Path<(String, String)>,
) -> Result<StatusCode, Problem> {
    app.engine.change_person(&name, PersonChange { revoke: Some(token), ..PersonChange::default() }, None).await?;
    Ok(StatusCode::NO_CONTENT)
}
