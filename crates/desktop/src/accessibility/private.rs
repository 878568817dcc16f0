//! The bus of a job's own display: a dbus-daemon and AT-SPI's registry, each under a keeper. Everything here blocks.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use abide_core::{JobId, text};
use abide_keeper::{Claim, Folder, Order, Site, State};
use anyhow::{Context, Result, bail};

use super::bus::Bus;
use super::tree::REGISTRY;
use crate::Display;
use crate::display::Own;

/// Both run outside the sandbox, and any other folder may be some job's project.
const FOLDERS: [&str; 6] =
    ["/usr/bin", "/usr/local/bin", "/run/current-system/sw/bin", "/usr/libexec", "/usr/lib", "/usr/lib/at-spi2-core"];
/// Keeps a program that hangs from holding a job for ever.
const START_TIME: Duration = Duration::from_secs(60);
const START_POLL: Duration = Duration::from_millis(20);
/// It names no services, so no client can have the daemon start a program outside the sandbox.
const CONFIG: &str = r#"<busconfig>
  <listen>ADDRESS</listen>
  <auth>EXTERNAL</auth>
  <policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy>
</busconfig>"#;
/// Qt, Chromium and Firefox keep no tree unless they are told to.
const SWITCHES: [&str; 3] = ["QT_LINUX_ACCESSIBILITY_ALWAYS_ON", "ACCESSIBILITY_ENABLED", "GNOME_ACCESSIBILITY"];

/// The daemon and the registry.
pub fn programs() -> Result<[String; 2]> {
    let find =
        |name: &str| FOLDERS.iter().map(|folder| format!("{folder}/{name}")).find(|file| Path::new(file).is_file());
    let found = find("dbus-daemon").zip(find("at-spi2-registryd"));
    Ok(found.context("the system's packages `dbus-daemon` and `at-spi2-core` are not both installed")?.into())
}

/// It is called once for each X server, when that answers. Without its programs the display has no bus.
pub fn start(site: &Site, job: &JobId, display: &Display) -> Result<()> {
    let (Some(own), Ok([daemon, registry])) = (&display.own, programs()) else { return Ok(()) };
    let folder = |name| site.folder(job.as_str(), &format!("{name}-{}", display.name.trim_start_matches(':')));
    let config = own.folder.join("bus.conf");
    fs::write(&config, CONFIG.replace("ADDRESS", &address(own)))?;
    let argv = vec![daemon, "--nofork".into(), format!("--config-file={}", config.display())];
    launch(&folder("bus")?, argv, Vec::new(), || Bus::open(&address(own)).is_ok())?;
    let is_ready = || Bus::open(&address(own)).and_then(|mut bus| bus.process_of(REGISTRY)).is_ok_and(|pid| pid != 0);
    launch(&folder("registry")?, vec![registry], display.for_commands().0, is_ready)
}

fn launch(folder: &Folder, argv: Vec<String>, env: Vec<(String, String)>, is_ready: impl Fn() -> bool) -> Result<()> {
    let (name, began) = (argv[0].clone(), Instant::now());
    folder.launch(&Order::new(argv, "/".into(), env, Duration::MAX))?;
    let Claim::Held(keeper) = folder.claim()? else { bail!("the job is being stopped") };
    while !is_ready() {
        if keeper.state()? != State::Running || began.elapsed() > START_TIME {
            let said = text::one_line(&String::from_utf8_lossy(&keeper.output(2000)?.head), 500);
            folder.end()?;
            bail!("{name} did not start: {said}");
        }
        thread::sleep(START_POLL);
    }
    Ok(())
}

/// The variables that apps on an own display need, and the socket that a sandbox must show them.
pub fn for_commands(display: &Display) -> (Vec<(String, String)>, Vec<PathBuf>) {
    let Some(own) = display.own.as_ref().filter(|own| socket(own).exists()) else { return Default::default() };
    // As the session bus too, it keeps an app from handing its work to a copy that runs on the person's display.
    let buses = ["AT_SPI_BUS_ADDRESS", "DBUS_SESSION_BUS_ADDRESS"].map(|name| (name.to_owned(), address(own)));
    (buses.into_iter().chain(SWITCHES.map(|name| (name.into(), "1".into()))).collect(), vec![socket(own)])
}

pub fn connect(own: &Own) -> Result<Bus> {
    programs()?;
    Bus::open(&address(own))
}

/// Beside the X server's, in a folder that sandboxes hide. A path in the job's own folder can be too long for a socket.
fn socket(own: &Own) -> PathBuf {
    own.socket.with_file_name(format!("bus-{}", own.socket.file_name().unwrap_or_default().display()))
}

fn address(own: &Own) -> String {
    format!("unix:path={}", socket(own).display())
}
