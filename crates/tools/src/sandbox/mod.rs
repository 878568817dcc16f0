//! The sandbox. One [`Layout`] says what a job can reach; bubblewrap holds its commands to it, and file tools ask it.

mod bubblewrap;
mod layout;
mod mounts;
mod places;
mod repository;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use abide_core::{JobId, Sandbox, Spec};
use abide_desktop::Display;
use abide_keeper::Order;

pub use bubblewrap::Probe;
pub use layout::Layout;
pub use repository::{holds_user_home, top_of};

use crate::variables::Variables;
use crate::{Environment, paths};

/// What the settings add to a sandbox.
#[derive(Clone, Debug, Default)]
pub struct Bounds {
    /// abide's home folders, settings and key files. They need not exist, and may be links.
    pub hidden: Vec<PathBuf>,
    /// The agent's `writable` setting.
    pub writable: Vec<PathBuf>,
}

/// What one script or program can reach besides what all of its job's commands can.
#[derive(Default)]
pub struct Opened {
    pub writable: Vec<PathBuf>,
    /// abide's own, which it may read even though the sandbox hides what is around them.
    pub readable: Vec<PathBuf>,
}

/// Opens a regular file if the job's file tools may read it. A command has no moment in which to swap it for a link.
pub fn open_readable(spec: &Spec, bounds: &Bounds, path: &Path) -> io::Result<File> {
    let real = paths::real(&spec.dir.join(path))?;
    Layout::new(spec, bounds, &Variables::of_job(spec, Vec::new()))?.check_read(&real)?;
    paths::open_regular(&real)
}

/// Puts a job's spec together with the settings as they are now. Its methods block.
pub struct Sandboxes {
    environment: Arc<dyn Environment>,
    run_dir: PathBuf,
}

impl Sandboxes {
    pub fn new(environment: Arc<dyn Environment>, run_dir: PathBuf) -> Self {
        Self { environment, run_dir }
    }

    pub fn layout(&self, spec: &Spec) -> io::Result<Layout> {
        Layout::new(spec, &self.bounds(spec), &self.variables(spec))
    }

    /// What a keeper needs to run a script in the job's sandbox.
    ///
    /// `folder` is one more that the script may write, and `display` is the job's own.
    pub fn order(
        &self,
        job: &JobId,
        spec: &Spec,
        script: Script,
        folder: Option<&Path>,
        display: Option<&Display>,
    ) -> io::Result<Order> {
        let (of_display, own_files) = display.map(Display::for_commands).unwrap_or_default();
        let mut variables = self.job_variables(job, spec);
        variables.0.extend(of_display);
        let opened = Opened { writable: Vec::from_iter(folder.map(Path::to_owned)), ..Opened::default() };
        let (mut argv, layout) = self.enter(spec, script.start, opened, &own_files, &mut variables)?;
        let bash = variables.programs("bash").find(|bash| paths::real(bash).is_ok_and(|real| layout.can_read(&real)));
        let shell = bash.map_or_else(|| "/bin/sh".to_owned(), |bash| bash.display().to_string());
        // Without `--`, a command that begins with a dash would be read as options.
        argv.extend([shell, "-c".into(), "--".into(), script.text.to_owned()]);
        argv.extend(script.arguments);
        Ok(Order::new(argv, script.start.to_owned(), variables.0.into_iter().collect(), script.timeout))
    }

    /// What a keeper needs to run a whole program in the job's folder and sandbox, for as long as it takes.
    pub fn program_order(
        &self,
        spec: &Spec,
        argv: Vec<String>,
        mut variables: Variables,
        opened: Opened,
    ) -> io::Result<Order> {
        // Otherwise bubblewrap would be the one to complain, and less clearly.
        spec.dir.metadata().map_err(|error| io::Error::other(format!("{}: {error}", spec.dir.display())))?;
        let (sandbox, _) = self.enter(spec, &spec.dir, opened, &[], &mut variables)?;
        let env = variables.0.into_iter().collect();
        Ok(Order::new([sandbox, argv].concat(), spec.dir.clone(), env, Duration::MAX))
    }

    /// The start of a command line that runs the rest in the job's sandbox, and what the rest can reach.
    fn enter(
        &self,
        spec: &Spec,
        start: &Path,
        opened: Opened,
        own_files: &[PathBuf],
        variables: &mut Variables,
    ) -> io::Result<(Vec<String>, Layout)> {
        match (spec.guard.sandbox, &spec.guard.sandbox_missing) {
            (Sandbox::Off, _) | (Sandbox::Workspace, Some(_)) => Ok((Vec::new(), Layout::unbounded())),
            (Sandbox::Workspace | Sandbox::Isolated, _) => {
                let mut bounds = self.bounds(spec);
                bounds.writable.extend(opened.writable);
                let mut layout = Layout::new(spec, &bounds, variables)?;
                opened.readable.iter().for_each(|path| layout.show(path));
                own_files.iter().try_for_each(|file| layout.show_own(file))?;
                Ok((bubblewrap::command(spec.guard.sandbox, &layout, start, variables)?, layout))
            }
        }
    }

    pub fn job_variables(&self, job: &JobId, spec: &Spec) -> Variables {
        let mut variables = self.variables(spec);
        variables.0.insert("ABIDE_JOB".to_owned(), job.to_string());
        variables
    }

    pub fn bounds(&self, spec: &Spec) -> Bounds {
        let mut bounds = self.environment.bounds(&spec.agent);
        // A command that could write its own claim could forge its result.
        bounds.hidden.push(self.run_dir.clone());
        bounds
    }

    fn variables(&self, spec: &Spec) -> Variables {
        Variables::of_job(spec, self.environment.variables(&spec.agent))
    }
}

pub struct Script<'a> {
    pub text: &'a str,
    /// From `$0` on.
    pub arguments: Vec<String>,
    pub start: &'a Path,
    pub timeout: Duration,
}
