//! `abide credits`.

use abide_core::Amount;
use abide_server::TopUpBody;
use anyhow::Result;

use crate::client::Client;
use crate::exit::Wrong;
use crate::terminal::{note, say, say_json, time};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Credits {
    /// How many lines of the ledger to show.
    #[arg(long, short = 'n', default_value_t = 20)]
    limit: u32,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Top the credits up, or with a negative amount take some back.
    Add {
        #[arg(allow_negative_numbers = true)]
        amount: f64,
        #[arg(long)]
        note: Option<String>,
    },
}

impl Credits {
    pub async fn run(self, client: &Client, json: bool) -> Result<()> {
        let credits: abide_server::Credits = match self.action {
            Some(Action::Add { amount, .. }) if !amount.is_finite() => {
                return Err(Wrong(format!("`{amount}` is not an amount")).into());
            }
            Some(Action::Add { amount, note }) => client.post("/credits", &TopUpBody { amount, note }).await?,
            None => client.get(&format!("/credits?limit={}", self.limit)).await?,
        };
        if json {
            return say_json(&credits);
        }
        for line in credits.ledger.iter().rev() {
            let what = line.job.as_ref().map_or_else(
                || format!("top-up {}", line.note.as_deref().unwrap_or_default()),
                |job| format!("job {job}"),
            );
            say(format!("{}  {:>+14.6}  {}", time(line.at), line.amount, what.trim_end()));
        }
        say(format!("Balance: {}", Amount(credits.balance)));
        if !credits.enabled {
            note("Credits are switched off; `abide config set credits.enabled true` switches them on.");
        }
        Ok(())
    }
}
