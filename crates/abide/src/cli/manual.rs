//! `abide completions` and `abide man`.

use std::path::Path;

use anyhow::{Context, Result};
use clap::{Command, CommandFactory};
use clap_complete::Shell;

use crate::terminal::say;

pub fn completions(shell: Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut super::Cli::command(), "abide", &mut script);
    say(String::from_utf8(script)?.trim_end());
    Ok(())
}

pub fn man(dir: Option<&Path>) -> Result<()> {
    let command: Command = super::Cli::command().disable_help_subcommand(true);
    let Some(dir) = dir else {
        let mut page = Vec::new();
        clap_mangen::Man::new(command).render(&mut page)?;
        say(String::from_utf8(page)?.trim_end());
        return Ok(());
    };
    let written = std::fs::create_dir_all(dir).and_then(|()| clap_mangen::generate_to(command, dir));
    written.with_context(|| format!("cannot write the pages to {}", dir.display()))
}
