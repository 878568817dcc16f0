//! Real keepers and real commands. `--features portable` runs them on the plain Unix fallback.
#![allow(clippy::unwrap_used)]

/// Lists a module's tests.
macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub fn tests() -> Vec<libtest_mimic::Trial> {
            let name = |test| format!("{}::{test}", module_path!());
            vec![$(libtest_mimic::Trial::test(name(stringify!($test)), || Ok($test()))),*]
        }
    };
}

mod claims;
mod commands;
mod dialogues;
#[cfg(all(target_os = "linux", not(feature = "portable")))]
mod linux;
mod rig;

use std::process::ExitCode;

fn main() -> ExitCode {
    let mut args = std::env::args_os().skip(1);
    match args.next().as_deref().and_then(|mode| mode.to_str()) {
        Some(abide_keeper::MODE) => return abide_keeper::main(args),
        Some(rig::SERVER_MODE) => return rig::serve(args),
        _ => {}
    }
    let tests = [
        claims::tests(),
        commands::tests(),
        dialogues::tests(),
        #[cfg(all(target_os = "linux", not(feature = "portable")))]
        linux::tests(),
    ];
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), tests.into_iter().flatten().collect()).exit_code()
}
