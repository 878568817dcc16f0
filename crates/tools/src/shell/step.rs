//! A workflow's shell step: its variables, and a result that later steps can use as it is.

use std::collections::BTreeMap;
use std::io;

use abide_engine::ports::{Media, Output};
use abide_keeper::{Exit, Order, Spooled};

use super::words;

/// A script's order ends with the shell, `-c`, `--` and the script.
const SHELL_WORDS: usize = 4;

/// The values may be a stranger's. In bubblewrap's environment they could act before there is a sandbox, and in its
/// arguments any user could read them. So a shell inside reads them, quoted, from stdin, and becomes the step's.
pub fn order(mut order: Order, variables: &BTreeMap<String, String>) -> Order {
    let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let exports =
        variables.iter().map(|(name, value)| format!("export {} || exit\n", quoted(&format!("{name}={value}"))));
    let stdin = exports.chain(["exec \"$@\" </dev/null\n".to_owned()]).collect();
    let shell_at = order.argv.len() - SHELL_WORDS;
    order.argv.splice(shell_at..shell_at, ["/bin/sh", "-s", "--"].map(str::to_owned));
    Order { stdin: Some(stdin), stderr_apart: true, ..order }
}

pub fn result(stdout: io::Result<Spooled>, stderr: io::Result<Spooled>, exit: &Exit) -> Output {
    // Later steps would take a part for the whole.
    let is_damaged = !stdout.as_ref().is_ok_and(|stdout| stdout.unsaved_bytes == 0);
    let damage = is_damaged.then(|| "The command succeeded, but its output was not all saved.".to_owned());
    let (stdout, stderr) = (words::whole(stdout), words::whole(stderr));
    match words::ending(exit, "timeout").or(damage) {
        None => {
            let stderr = Some(stderr).filter(|stderr| !stderr.is_empty());
            let media = stderr.map(|text| Media { media_type: "text/plain; charset=utf-8".into(), bytes: text.into() });
            Output { media: Vec::from_iter(media), ..Output::ok(stdout.trim_end_matches('\n')) }
        }
        Some(why) => {
            let both = [&stdout, &stderr].map(|text| text.trim_end_matches('\n'));
            let mut text = both.join("\n").trim_matches('\n').to_owned();
            words::add_note(&mut text, &why);
            Output::failed(text)
        }
    }
}
