//! What a job can do at each place. Of the places that hold a path, the innermost decides.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use abide_core::{Sandbox, Spec};

use super::places::{self, Kind};
use super::{Bounds, repository};
use crate::paths::Trace;
use crate::variables::Variables;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Write,
    Read,
    /// A command finds an empty folder of its own there.
    Blank,
    /// It is abide's. A command finds it empty and read-only.
    Secret,
}

/// All of its paths are free of links, and so must be those that it is asked about.
#[derive(Clone)]
pub struct Layout {
    pub(super) places: BTreeMap<PathBuf, Access>,
    /// The links that lead to the places which were opened, and what each holds.
    pub(super) links: BTreeMap<PathBuf, PathBuf>,
    /// They are created before a command starts, since only what exists can be mounted.
    pub(super) caches: Vec<(PathBuf, Kind)>,
    agent: String,
}

impl Layout {
    pub fn unbounded() -> Self {
        let places = BTreeMap::from([("/".into(), Access::Write)]);
        Self { places, links: BTreeMap::new(), caches: Vec::new(), agent: String::new() }
    }

    /// What every sandbox starts from.
    pub(super) fn base(agent: &str) -> Self {
        let places = [("/", Access::Read), ("/dev", Access::Blank), ("/proc", Access::Blank)];
        Self {
            places: places.map(|(path, access)| (path.into(), access)).into(),
            agent: agent.into(),
            ..Self::unbounded()
        }
    }

    pub fn new(spec: &Spec, bounds: &Bounds, variables: &Variables) -> io::Result<Self> {
        let isolated = match spec.guard.sandbox {
            Sandbox::Off => return Ok(Self::unbounded()),
            Sandbox::Workspace => false,
            Sandbox::Isolated => true,
        };
        let trace = |path: &PathBuf| Trace::of(path);
        let project = trace(&spec.dir);
        let chosen: Vec<Trace> = bounds.writable.iter().map(trace).collect();
        let temporary: Vec<Trace> = places::temporary(variables).map(|path| trace(&path)).collect();
        let caches = if isolated { Vec::new() } else { places::caches(variables) };
        let caches: Vec<(Trace, Kind)> = caches.iter().map(|(path, kind)| (trace(path), *kind)).collect();

        // A link that the agent could have made must not open the place that it leads to.
        let wanted = || [&project].into_iter().chain(&chosen).chain(&temporary).chain(caches.iter().map(|c| &c.0));
        let is_sound = |place: &&Trace| {
            let is_planted = |link: &Path| wanted().any(|open| link.starts_with(&open.real));
            place.error.is_none() && !place.real.starts_with("/proc") && !place.links.iter().any(|l| is_planted(&l.0))
        };

        // Where two steps name the same place, the later one wins.
        let mut layout = Self::base(&spec.agent);
        temporary.iter().filter(is_sound).for_each(|place| layout.open(place, Access::Write));
        for (place, kind) in caches.iter().filter(|(place, _)| is_sound(&place)) {
            layout.open(place, Access::Write);
            layout.caches.push((place.real.clone(), *kind));
        }
        places::sockets().iter().for_each(|path| layout.blank(path));
        if isolated {
            places::user_homes(variables).for_each(|path| layout.blank(&path));
        }
        chosen.iter().chain([&project]).filter(is_sound).for_each(|place| layout.open(place, Access::Write));
        let secrets: Vec<Trace> = bounds.hidden.iter().map(trace).collect();
        layout.places.extend(secrets.iter().map(|secret| (secret.real.clone(), Access::Secret)));
        if is_sound(&&project) {
            layout.open_repository(&project.real);
        }
        for place in places::needed(variables, !isolated).iter().map(trace).filter(|place| is_sound(&place)) {
            layout.reveal(&place);
        }
        secrets.iter().try_for_each(|secret| layout.keep_the_way_to(secret))?;
        layout.check_project(&spec.dir, &project)?;
        Ok(layout)
    }

    fn open(&mut self, place: &Trace, access: Access) {
        self.places.insert(place.real.clone(), access);
        self.links.extend(place.links.iter().cloned());
    }

    pub(super) fn show(&mut self, path: &Path) {
        let place = Trace::of(path);
        self.links.extend(place.links);
        if !self.can_read(&place.real) {
            self.places.insert(place.real, Access::Read);
        }
    }

    fn blank(&mut self, path: &Path) {
        let real = Trace::of(path).real;
        // Some service accounts have `/` as their home.
        if real.parent().is_some() {
            self.places.insert(real, Access::Blank);
        }
    }

    fn reveal(&mut self, place: &Trace) {
        self.links.extend(place.links.iter().cloned());
        if self.access(&place.real) == Access::Blank && !place.real.starts_with("/dev") {
            self.places.insert(place.real.clone(), Access::Read);
        }
    }

    /// Shows one file or socket of abide's making, in a folder that is hidden.
    pub(super) fn show_own(&mut self, file: &Path) -> io::Result<()> {
        let place = Trace::of(file);
        // Otherwise a link that a command has put in its place would show anything at all.
        if let Some((link, _)) = place
            .links
            .iter()
            .find(|(link, _)| Some(link.as_path()) == file.parent() || link.file_name() == file.file_name())
        {
            return Err(io::Error::other(format!("the sandbox cannot show {}, which is a link", link.display())));
        }
        self.places.insert(place.real, Access::Read);
        Ok(())
    }

    fn open_repository(&mut self, project: &Path) {
        let Some(top) = repository::top_of(project) else { return };
        if self.is_secret(top) || (top != project && repository::holds_user_home(top)) {
            return;
        }
        // Git would take the files that it cannot see for deleted.
        if self.access(top) == Access::Blank {
            self.places.insert(top.to_owned(), Access::Read);
        }
        if let Some(data) = repository::git_data(top).filter(|data| !self.is_secret(data)) {
            self.places.insert(data, Access::Write);
        }
    }

    fn check_project(&self, dir: &Path, project: &Trace) -> io::Result<()> {
        let problem = match (self.access(&project.real), &project.error, project.links.first()) {
            (Access::Write, ..) => return Ok(()),
            (Access::Secret, ..) => "is abide's own, which the sandbox hides. Start the job in another folder".into(),
            (_, Some(error), _) => format!("cannot be reached: {error}"),
            (_, None, Some((link, _))) => format!(
                "is reached through the link {}, which an agent can replace. Start the job in the folder's real path",
                link.display()
            ),
            (_, None, None) => "cannot be opened to a sandbox. Start the job in another folder".into(),
        };
        Err(io::Error::other(format!("the job's folder {} {problem}", dir.display())))
    }

    /// An agent that replaced a link to a secret would unhide it, and have abide read a file of the agent's making.
    fn keep_the_way_to(&mut self, secret: &Trace) -> io::Result<()> {
        if let Some(error) = &secret.error
            && secret.real.parent().is_some_and(|folder| self.can_write(folder))
        {
            return Err(io::Error::other(format!("the sandbox cannot hide {}: {error}", secret.real.display())));
        }
        for (link, _) in &secret.links {
            let Some(folder) = link.parent().filter(|folder| self.can_write(folder)) else { continue };
            // A link cannot be mounted on, so its folder is made read-only, unless the job is meant to write there.
            if self.places.insert(folder.to_owned(), Access::Read).is_some() {
                return Err(io::Error::other(format!(
                    "abide reaches {} through the link {}, which the agent could replace. Give abide the real path, or \
                     move the link out of {}",
                    secret.real.display(),
                    link.display(),
                    folder.display()
                )));
            }
        }
        Ok(())
    }

    pub(super) fn access(&self, real: &Path) -> Access {
        real.ancestors().find_map(|place| self.places.get(place)).copied().unwrap_or(Access::Secret)
    }

    fn is_secret(&self, real: &Path) -> bool {
        self.access(real) == Access::Secret
    }

    pub fn can_read(&self, real: &Path) -> bool {
        matches!(self.access(real), Access::Write | Access::Read)
    }

    pub fn can_write(&self, real: &Path) -> bool {
        self.access(real) == Access::Write
    }

    pub fn check_read(&self, real: &Path) -> io::Result<()> {
        let why = match self.access(real) {
            Access::Write | Access::Read => return Ok(()),
            Access::Blank => format!("the sandbox hides it. The setting is agents.{}.sandbox", self.agent),
            Access::Secret => "it is abide's own, which the sandbox hides".to_owned(),
        };
        Err(io::Error::other(why))
    }

    pub fn check_write(&self, real: &Path) -> io::Result<()> {
        self.check_read(real)?;
        if self.can_write(real) {
            return Ok(());
        }
        let (real, agent) = (real.display(), &self.agent);
        Err(io::Error::other(format!(
            "{real} is read-only in the sandbox. A person can add its folder to agents.{agent}.writable"
        )))
    }
}
