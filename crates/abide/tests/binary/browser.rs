//! The dashboard in headless Chromium. The tests themselves are in browser-tests/, at the repository's root.

use std::process::Command;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../browser-tests");

fn run(name: &str) {
    let mut node = Command::new("node");
    node.args(["--test", "--test-reporter=spec", &format!("{name}.test.js")]).current_dir(FOLDER);
    let ran = node.env("ABIDE_TEST_BINARY", env!("CARGO_BIN_EXE_abide")).output().expect("Node.js is on the PATH");
    println!("{}{}", String::from_utf8_lossy(&ran.stdout), String::from_utf8_lossy(&ran.stderr));
    assert!(ran.status.success(), "browser-tests/{name}.test.js failed");
}

macro_rules! files {
    ($($name:ident),*) => {
        $(
            #[test]
            #[ignore = "needs Chromium, Node.js, Xvfb and xev: run scripts/test-extras"]
            fn $name() {
                run(stringify!($name));
            }
        )*

        #[test]
        fn no_file_of_tests_is_left_out() {
            let files = std::fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
            let mut found: Vec<String> = files.filter_map(|file| Some(file.strip_suffix(".test.js")?.into())).collect();
            found.sort();
            assert_eq!(found, [$(stringify!($name)),*]);
        }
    };
}

files![desktop, following, orders, owner, pages, programs, push, rooms, runs];
