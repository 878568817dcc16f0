//! A PostgreSQL of one test's own, which it may stop and start.

use std::net::Ipv4Addr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use crate::rig::own_address;

pub struct Postgres {
    folder: tempfile::TempDir,
    pub address: Ipv4Addr,
}

impl Postgres {
    pub fn new() -> Self {
        let postgres = Self { folder: tempfile::tempdir().unwrap(), address: own_address() };
        assert!(postgres.control(&[
            "init",
            "-o",
            "--no-sync --auth trust --username abide --encoding UTF8 --no-locale"
        ]));
        postgres
    }

    pub fn started() -> Self {
        let postgres = Self::new();
        postgres.start("");
        postgres
    }

    pub fn url(&self) -> String {
        format!("postgres://abide@{}:15432/postgres", self.address)
    }

    /// A file among its data.
    pub fn write(&self, name: &str, text: &str) {
        let file = self.folder.path().join(name);
        std::fs::write(&file, text).unwrap();
        std::fs::set_permissions(file, PermissionsExt::from_mode(0o600)).unwrap();
    }

    pub fn start(&self, options: &str) {
        let options = format!("-h {} -p 15432 -k '' -c dynamic_shared_memory_type=mmap {options}", self.address);
        let log = self.folder.path().join("log");
        let has_started = self.control(&["start", "-o", &options, "--log", log.to_str().unwrap()]);
        assert!(has_started, "{}", std::fs::read_to_string(log).unwrap_or_default());
    }

    /// As in a crash.
    pub fn stop(&self) {
        assert!(self.control(&["stop", "--mode", "immediate"]));
    }

    pub fn execute(&self, statement: &str) {
        assert!(program("psql").args(["--quiet", &self.url(), "--command", statement]).status().unwrap().success());
    }

    fn control(&self, arguments: &[&str]) -> bool {
        let mut command = program("pg_ctl");
        command.args(arguments).arg("--silent").arg("--pgdata").arg(self.folder.path());
        command.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null()).status().unwrap().success()
    }
}

fn program(name: &str) -> Command {
    let programs = std::env::var("ABIDE_TEST_POSTGRES").expect("scripts/test-extras sets ABIDE_TEST_POSTGRES");
    let mut command = Command::new("/usr/bin/env");
    // PostgreSQL refuses to run as root.
    command.args(["unshare", "--map-user=65534"].into_iter().filter(|_| rustix::process::geteuid().is_root()));
    command.arg(Path::new(&programs).join(name)).env_clear().env("PATH", "/usr/bin:/bin");
    command
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.control(&["stop", "--mode", "immediate"]);
    }
}
