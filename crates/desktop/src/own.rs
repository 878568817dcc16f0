//! A job's own display: an Xvfb under a keeper, among the job's other processes.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use abide_core::{JobId, text};
use abide_keeper::{Claim, Folder, Order, Site, State};
use anyhow::{Context, Result, bail};
use parking_lot::Mutex;

use crate::display::{AUTHORITY, Own, SCHEME};
use crate::{Display, Size, accessibility};

/// Xvfb runs outside the sandbox, and any other folder may be some job's project.
const SYSTEM_FOLDERS: [&str; 4] = ["/usr/bin", "/bin", "/usr/local/bin", "/run/current-system/sw/bin"];
/// Clear of the low numbers, which a person's session or ssh may want later.
const NUMBERS: std::ops::Range<u16> = 2000..50_000;
/// Keeps an Xvfb that hangs from holding a job for ever.
const START_TIME: Duration = Duration::from_secs(60);
const START_POLL: Duration = Duration::from_millis(20);
/// The file that names the display, once it answers.
const NUMBER: &str = "number";

pub fn program() -> Result<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_else(|| "/usr/bin".into());
    let folders =
        env::split_paths(&path).filter(|folder| SYSTEM_FOLDERS.iter().any(|known| folder == Path::new(known)));
    folders.map(|folder| folder.join("Xvfb")).find(|file| file.is_file()).context(
        "Xvfb is not installed: the server's PATH has none in /usr/bin or /usr/local/bin. Install the system's package \
         (`xvfb` on Debian and Ubuntu)",
    )
}

/// Its methods block.
pub struct OwnDisplays {
    site: Site,
    /// A command and a step may both be the first to need a job's display.
    starting: Mutex<HashMap<JobId, Arc<Mutex<()>>>>,
}

impl OwnDisplays {
    pub fn open(run_dir: &Path) -> io::Result<Self> {
        Ok(Self { site: Site::open(run_dir)?, starting: Mutex::default() })
    }

    pub fn find(&self, job: &JobId) -> Result<Option<Display>> {
        let number = match fs::read_to_string(self.files(job)?.path().join(NUMBER)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read?,
        };
        // A power cut can leave the file empty, and ends the display too.
        let Ok(number) = number.parse() else { return Ok(None) };
        match self.server(job, number)?.claim()? {
            Claim::Held(keeper) if keeper.state()? == State::Running => self.display(job, number).map(Some),
            Claim::Held(_) | Claim::Missing | Claim::Void => Ok(None),
        }
    }

    pub fn start(&self, job: &JobId, size: Size) -> Result<Display> {
        let starting = self.starting.lock().entry(job.clone()).or_default().clone();
        let _alone = starting.lock();
        match self.find(job)? {
            Some(display) => Ok(display),
            // Another server can take a number between the look and the start.
            None => {
                self.launch(job, size).or_else(|_| self.launch(job, size)).context("cannot start the job's display")
            }
        }
    }

    pub fn forget(&self, job: &JobId) {
        self.starting.lock().remove(job);
    }

    fn launch(&self, job: &JobId, size: Size) -> Result<Display> {
        let mut numbers = std::iter::repeat_with(|| fastrand::u16(NUMBERS)).take(NUMBERS.len());
        let number = numbers.find(|number| !socket(*number).exists()).context("every display number is in use")?;
        let (display, files, server) = (self.display(job, number)?, self.files(job)?, self.server(job, number)?);
        let authority = files.path().join(AUTHORITY);
        fs::write(&authority, authority_entry(number, files.secret()?.as_bytes()))?;
        // With `-displayfd` it leaves no lock file behind, and without `-noreset` it would restart between clients.
        let options = format!(":{number} -screen 0 {size}x24 -nolisten tcp -noreset -displayfd 1 -auth");
        let words = options.split(' ').map(str::to_owned);
        let argv = [program()?.display().to_string()].into_iter().chain(words).chain([authority.display().to_string()]);
        let env = vec![("PATH".into(), SYSTEM_FOLDERS.join(":"))];
        server.launch(&Order::new(argv.collect(), "/".into(), env, Duration::MAX))?;
        let started = await_answer(&server, &display).and_then(|()| accessibility::start(&self.site, job, &display));
        if let Err(error) = started {
            server.end()?;
            return Err(error);
        }
        fs::write(files.path().join(NUMBER), number.to_string())?;
        Ok(display)
    }

    fn display(&self, job: &JobId, number: u16) -> Result<Display> {
        let files = self.files(job)?;
        let own = Own { socket: socket(number), cookie: files.secret()?.into_bytes(), folder: files.path().to_owned() };
        Ok(Display { name: format!(":{number}"), own: Some(own) })
    }

    fn files(&self, job: &JobId) -> io::Result<Folder> {
        self.site.folder(job.as_str(), "display")
    }

    fn server(&self, job: &JobId, number: u16) -> io::Result<Folder> {
        self.site.folder(job.as_str(), &format!("display-{number}"))
    }
}

fn socket(number: u16) -> PathBuf {
    format!("/tmp/.X11-unix/X{number}").into()
}

fn await_answer(server: &Folder, display: &Display) -> Result<()> {
    let Claim::Held(keeper) = server.claim()? else { bail!("the job is being stopped") };
    let began = Instant::now();
    while let Err(error) = display.connect() {
        if keeper.state()? != State::Running {
            bail!("Xvfb ended: {}", text::one_line(&String::from_utf8_lossy(&keeper.output(2000)?.head), 500));
        }
        if began.elapsed() > START_TIME {
            return Err(error);
        }
        thread::sleep(START_POLL);
    }
    Ok(())
}

/// An X authority file: a family, here "any host", and then an address, a display, a scheme and a cookie.
fn authority_entry(number: u16, cookie: &[u8]) -> Vec<u8> {
    let mut entry = vec![0xff, 0xff];
    for field in [b"", number.to_string().as_bytes(), SCHEME.as_bytes(), cookie] {
        entry.extend((field.len() as u16).to_be_bytes());
        entry.extend(field);
    }
    entry
}
