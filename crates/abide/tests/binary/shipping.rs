//! The packages, and upgrading in place.

use std::path::Path;
use std::process::Command;

use crate::rig::*;

#[test]
fn replacing_the_binary_and_restarting_in_mid_command_loses_nothing() {
    let mut rig = Rig::new();
    let [binary, new] = ["abide", "abide.new"].map(|name| rig.scratch.path().join(name).to_str().unwrap().to_owned());
    // A descriptor of this process's could leak into another test's child, and keep the file busy.
    let upgrade = |rig: &Rig| {
        let copy = ["-c", r#"cp "$0" "$1" && mv "$1" "$2""#, env!("CARGO_BIN_EXE_abide"), &new, &binary];
        assert!(rig.program("sh", &copy).status().unwrap().success());
    };
    upgrade(&rig);
    rig.model.script([shell(SLOW), shell("echo next >> effects"), text("Finished.")]);
    rig.start_as(rig.program(&binary, &["serve"]));
    let job = rig.submit();
    rig.awaits_effects(1);
    upgrade(&rig);
    let running = || std::fs::read_link(format!("/proc/{}/exe", rig.server_info()["pid"])).unwrap();
    has(running().to_str().unwrap(), "(deleted)");
    rig.ok(&["restart"]);
    assert_eq!(running(), Path::new(&binary));
    rig.go();
    rig.reaches(&job, "done");
    assert_eq!(rig.effects(), ["once", "next"]);
    ["41001", "41002", "173"].iter().for_each(|part| has(rig.model.told(), part));
}

#[test]
fn completions_complete_and_each_command_has_a_man_page() {
    let rig = Rig::new();
    rig.write("completions", rig.ok(&["completions", "bash"]));
    let complete = r#". ./completions; COMP_WORDS=(abide service unin); COMP_CWORD=2; _abide abide unin service; echo "$COMPREPLY""#;
    assert_eq!(Running::from(&mut rig.program("bash", &["-c", complete])).finish().stdout, "uninstall\n");
    has(rig.ok(&["man"]), "ABIDE_HOME");
    rig.ok(&["man", "pages"]);
    has(rig.read("pages/abide-workflow-run.1"), r"\-\-input");
}

#[test]
#[ignore = "needs dpkg-dev: scripts/test-extras"]
fn the_tarball_and_the_deb_each_run_a_job() {
    let out = tempfile::tempdir().unwrap();
    let mut package = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/package"));
    package.env("ABIDE_PACKAGE_BINARY", env!("CARGO_BIN_EXE_abide")).env("ABIDE_PACKAGE_DIR", out.path());
    let packed = Running::from(&mut package).finish();
    let [tarball, deb] = Vec::from_iter(packed.stdout.lines())[..] else { panic!("{packed:?}") };
    for unpack in
        [format!("mkdir usr && tar -xzf {tarball} -C usr --strip-components 1"), format!("dpkg-deb -x {deb} .")]
    {
        let rig = Rig::new();
        rig.model.script([shell("echo once >> effects"), text("Finished.")]);
        let ran =
            Running::from(&mut rig.program("sh", &["-c", &format!("{unpack} && usr/bin/abide run Work.")])).finish();
        assert_eq!((&*ran.stdout, rig.effects().len()), ("Finished.\n", 1), "{ran:?}");
        has(rig.read("usr/share/bash-completion/completions/abide"), "complete -F");
        has(rig.read("usr/share/doc/abide/copyright"), "==== rusqlite");
        assert!(rig.project.join("usr/share/man/man1/abide.1.gz").exists());
    }
}
