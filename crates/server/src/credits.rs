//! The workspace's credits.

use abide_engine::ports::LedgerLine;
use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::extract::{IdempotencyKey, Params, Posted, check_reason};
use crate::{App, Problem};

const DEFAULT_LINES: u32 = 20;
const MAX_LINES: u32 = 100_000;
/// The ledger takes no more in one line.
const MAX_AMOUNT: f64 = 1e6;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Credits {
    pub enabled: bool,
    pub balance: f64,
    /// Newest first.
    pub ledger: Vec<LedgerLine>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Lines {
    /// How many lines of the ledger. Default: 20.
    limit: Option<u32>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TopUpBody {
    /// Negative to take credits back.
    pub amount: f64,
    pub note: Option<String>,
}

async fn credits(app: &App, limit: u32) -> Result<Json<Credits>, Problem> {
    let ledger = app.engine.ledger(limit.clamp(1, MAX_LINES)).await?;
    Ok(Json(Credits {
        enabled: app.engine.uses_credits(),
        balance: ledger.first().map_or(0.0, |line| line.balance),
        ledger,
    }))
}

/// Get the balance and the ledger.
#[utoipa::path(get, path = "/credits", params(Lines), responses((status = 200, body = Credits), (status = "default", body = Problem)))]
pub(crate) async fn show(State(app): State<App>, Params(lines): Params<Lines>) -> Result<Json<Credits>, Problem> {
    credits(&app, lines.limit.unwrap_or(DEFAULT_LINES)).await
}

/// Top the credits up.
#[utoipa::path(post, path = "/credits", params(IdempotencyKey), request_body = TopUpBody,
    responses((status = 200, body = Credits), (status = "default", body = Problem)))]
pub(crate) async fn top_up(
    State(app): State<App>,
    Posted(body, receipt): Posted<TopUpBody>,
) -> Result<Json<Credits>, Problem> {
    if body.amount == 0.0 || body.amount.abs() > MAX_AMOUNT {
        return Err(Problem::invalid(format!("the amount must not be zero, or over {MAX_AMOUNT}")));
    }
    app.engine.top_up(body.amount, check_reason(body.note)?, receipt).await?;
    credits(&app, 1).await
}
