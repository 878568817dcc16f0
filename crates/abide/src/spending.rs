//! Gives the dashboard what the store knows of spending.

use std::sync::Arc;

use abide_core::Statement;
use abide_engine::Error;
use abide_server::Spending;
use abide_store::SqlStore;
use futures::future::BoxFuture;
use jiff::civil::Date;

pub struct Accounts(pub Arc<SqlStore>);

impl Spending for Accounts {
    fn statement(&self, since: Date, ranked_since: Date, today: Date) -> BoxFuture<'_, Result<Statement, Error>> {
        Box::pin(async move { Ok(self.0.statement(since, ranked_since, today).await?) })
    }
}
