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

mod changes;
mod reading;
mod rig;
mod shell;

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let mut args = std::env::args_os().skip(1).peekable();
    if args.next_if(|mode| mode == abide_keeper::MODE).is_some() {
        return abide_keeper::main(args);
    }
    // The tools read this process's environment, so it starts again with a known one.
    if std::env::var_os("PROVIDER_KEY").is_none_or(|key| key != "dummy") {
        let mut again = Command::new(std::env::current_exe().unwrap());
        again.args(args).env_clear().envs([("PROVIDER_KEY", "dummy"), ("PATH", "/usr/bin:/bin"), ("LC_TIME", "C")]);
        panic!("{}", again.env("HOME", rig::HOME).exec());
    }
    let tests = [changes::tests(), reading::tests(), shell::tests()];
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), tests.into_iter().flatten().collect()).exit_code()
}
