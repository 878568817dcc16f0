//! The tools through their port, with real files, keepers and commands.
#![allow(clippy::unwrap_used)]

/// Lists a module's tests. Each is async, and gets a rig of its own.
macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub fn tests() -> Vec<libtest_mimic::Trial> {
            let name = |test| format!("{}::{test}", module_path!());
            vec![$(libtest_mimic::Trial::test(name(stringify!($test)), || Ok($crate::rig::with($test)))),*]
        }
    };
}

mod bounds;
mod changes;
mod reading;
mod rig;
mod sandbox;
mod sandboxed_commands;
mod saving;
mod shell;
mod vendors;

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

/// What the tests that download packages need of the machine's own environment.
const DOWNLOAD_VARIABLES: [&str; 4] = ["CARGO", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "HTTPS_PROXY"];

/// Ignored, because they need bubblewrap: run scripts/test-extras.
fn needing_bubblewrap() -> Vec<libtest_mimic::Trial> {
    let tests = [sandbox::tests(), sandboxed_commands::tests()].into_iter().flatten();
    tests.map(|test| test.with_ignored_flag(true)).collect()
}

fn main() -> ExitCode {
    let mut args = std::env::args_os().skip(1).peekable();
    if args.next_if(|mode| mode == abide_keeper::MODE).is_some() {
        return abide_keeper::main(args);
    }
    // The tools read this process's environment, so it starts again with a known one.
    if std::env::var_os("PROVIDER_KEY").is_none_or(|key| key != "dummy") {
        let mut again = Command::new(std::env::current_exe().unwrap());
        again.args(args).env_clear().envs([("PROVIDER_KEY", "dummy"), ("PATH", "/usr/bin:/bin"), ("LC_TIME", "C")]);
        again.envs(DOWNLOAD_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        again.env("OUTER_PATH", std::env::var_os("PATH").unwrap_or_default());
        panic!("{}", again.env("HOME", rig::HOME).exec());
    }
    let tests = [
        bounds::tests(),
        changes::tests(),
        reading::tests(),
        saving::tests(),
        shell::tests(),
        vendors::tests(),
        needing_bubblewrap(),
    ];
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), tests.into_iter().flatten().collect()).exit_code()
}
