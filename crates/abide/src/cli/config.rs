//! `abide config`.

use anyhow::Result;

use crate::home::Home;
use crate::settings;
use crate::terminal::{note, say, say_json};

#[derive(clap::Subcommand)]
pub enum Config {
    /// Print a setting, or all of them, defaults included.
    Get { key: Option<String> },
    /// Change a setting, and keep the file's comments.
    Set {
        /// Such as agents.default.model.
        key: String,
        /// Text, a number, true or false, or a TOML list or table.
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Remove a setting or a whole table.
    Unset { key: String },
    /// Print the path of the settings file.
    Path,
}

impl Config {
    pub fn run(self, home: &Home, json: bool) -> Result<()> {
        match self {
            Self::Get { key } => match settings::get(&home.settings(), key.as_deref())? {
                value if json => say_json(&value)?,
                toml::Value::String(text) => say(text),
                toml::Value::Table(table) => say(toml::to_string(&table)?.trim_end()),
                value => say(value),
            },
            Self::Set { key, value } => home.create().and_then(|()| change(home, &key, Some(&value)))?,
            Self::Unset { key } => change(home, &key, None)?,
            Self::Path if json => say_json(&home.settings())?,
            Self::Path => say(home.settings().display()),
        }
        Ok(())
    }
}

fn change(home: &Home, key: &str, value: Option<&str>) -> Result<()> {
    settings::set(&home.settings(), key, value)?;
    if key.starts_with("server") && home.has_server() {
        note("This takes effect after `abide restart`.");
    }
    Ok(())
}
