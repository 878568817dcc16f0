//! `abide service`, and staying awake.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::rig::*;

/// It has each character that a unit or a property list gives a meaning to.
fn with_awkward_home() -> Rig {
    let mut rig = Rig::new();
    let home = rig.scratch.path().join("a $HOME & 100%u <é>");
    std::fs::rename(&rig.home, &home).unwrap();
    rig.export("ABIDE_HOME", home.to_str().unwrap());
    rig.home = home;
    rig
}

fn install(rig: &Rig, manager: &str) -> PathBuf {
    rig.ok(&["service", "install", "--no-start", "--manager", manager]).trim().into()
}

#[test]
fn the_service_gets_the_shells_keys_from_a_private_file_and_keeps_its_commands() {
    let mut rig = Rig::new();
    rig.set("providers.local.api_key_env", "LOCAL_KEY");
    rig.export("LOCAL_KEY", "dummy-KEY-0123");
    let file = install(&rig, "systemd");
    let (unit, record) = (std::fs::read_to_string(&file).unwrap(), rig.home.join("service.json"));
    assert!(file.ends_with(".config/systemd/user/abide.service"));
    has(&unit, "\nKillMode=process\n");
    lacks(&unit, "dummy-KEY");
    assert_eq!(record.metadata().unwrap().permissions().mode() & 0o077, 0);

    rig.env.pop();
    install(&rig, "systemd");
    let command = unit.lines().find_map(|line| line.strip_prefix("ExecStart=")).unwrap();
    rig.start_as(rig.program("sh", &["-c", &format!("exec {command}")]));
    rig.reaches(&rig.submit(), "done");
    assert_eq!(rig.model.asked()[0].headers["authorization"], "Bearer dummy-KEY-0123");

    let mut other = Rig::new();
    other.export("HOME", rig.scratch.path().join("user").to_str().unwrap());
    has(other.wrong(&["service", "install", "--no-start"]), "--name");
    rig.ok(&["service", "uninstall"]);
    assert!(!file.exists() && !record.exists());
    has(rig.wrong(&["service", "uninstall"]), "no service");
}

#[test]
#[ignore = "needs systemd-analyze and Python: scripts/test-extras"]
fn systemd_accepts_the_unit_and_a_parser_the_property_list() {
    let mut rig = with_awkward_home();
    let (unit, record) = (install(&rig, "systemd"), rig.home.join("service.json"));
    rig.export("XDG_RUNTIME_DIR", rig.scratch.path().to_str().unwrap().to_owned().as_str());
    let verify = |rig: &Rig| {
        Running::from(&mut rig.program("systemd-analyze", &["--user", "verify", unit.to_str().unwrap()])).finish()
    };
    let verified = verify(&rig);
    assert_eq!((verified.code, &*verified.stderr, &*verified.stdout), (0, "", ""));
    rig.export("SYSTEMD_LOG_LEVEL", "debug");
    has(verify(&rig).stdout, &format!("Environment: ABIDE_HOME={}\n", rig.home.display()));

    rig.ok(&["service", "uninstall"]);
    let (job, to_json) = (
        install(&rig, "launchd"),
        "import json, plistlib, sys; print(json.dumps(plistlib.load(open(sys.argv[1], 'rb'))))",
    );
    let parsed = Running::from(&mut rig.program("python3", &["-c", to_json, job.to_str().unwrap()])).finish();
    let job: Value = serde_json::from_str(&parsed.stdout).unwrap_or_else(|_| panic!("{parsed:?}"));
    assert_eq!(job["ProgramArguments"], json!([env!("CARGO_BIN_EXE_abide"), "serve", "--service", record]));
    assert_eq!([&job["AbandonProcessGroup"], &job["KeepAlive"]["SuccessfulExit"]], [true, false]);
}

#[test]
fn sleep_is_held_off_only_while_a_job_runs_and_never_after_the_server() {
    let (mut rig, gate) = (Rig::new(), Gate::default());
    rig.set("server.keep_awake", ["cat", "-u"]);
    let job = rig.begin([gate.before(text("Finished."))]);
    let becomes = |rig: &Rig, is_held: bool| until("the hold changes", || rig.running("-u") == is_held);
    becomes(&rig, true);
    rig.crash();
    becomes(&rig, false);
    rig.start();
    becomes(&rig, true);
    rig.act(&job, "pause", json!({"plan": false}));
    becomes(&rig, false);
    lacks(rig.log(), "cannot hold off");
}
