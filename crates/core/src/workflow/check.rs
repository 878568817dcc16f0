//! What can be found wrong with a workflow before it runs.

use std::collections::{BTreeSet, VecDeque};

use super::reads::reads;
use super::template::{RUN_FIELDS, STEP_FIELDS};
use super::*;
use crate::text;

/// Every commit of a run writes each step's status.
const MAX_STEPS: usize = 500;
/// Each attempt is journaled.
const MAX_RETRIES: u32 = 100;
/// The longest that a keeper lets a command run.
pub(crate) const LONGEST_COMMAND: Duration = Duration::from_hours(7 * 24);
/// A value under one of these names would not reach the command.
const SHELLS_OWN: &str = "_ BASH BASHPID EPOCHREALTIME EPOCHSECONDS IFS LINENO OLDPWD OPTIND PPID PS1 PS2 PS4 PWD RANDOM \
                          SECONDS SHLVL SRANDOM";

#[derive(Clone, Debug, PartialEq)]
pub struct Flaw {
    /// The step's place among the steps.
    pub step: Option<usize>,
    /// As the file has it, such as `needs` or `env.TEXT`.
    pub key: String,
    /// Within that key's text, from 1.
    pub line: usize,
    pub problem: String,
}

impl Workflow {
    pub fn check(&self) -> Vec<Flaw> {
        let flaw = |step, key: &str, problem| Flaw { step, key: key.to_owned(), line: 1, problem };
        if !(1..=MAX_STEPS).contains(&self.steps.len()) {
            return vec![flaw(None, "steps", format!("a workflow has from 1 to {MAX_STEPS} [[steps]]"))];
        }
        let (edges, mut flaws) = (self.edges(), Vec::new());
        for (at, step) in self.steps.iter().enumerate() {
            flaws.extend(self.problems_of(at, step).into_iter().map(|(key, problem)| flaw(Some(at), &key, problem)));
        }
        if let Some(cycle) = (0..edges.len()).find_map(|at| cycle_from(&edges, at)) {
            // The step that names a later one is the one that was written with `needs`.
            let ids = Vec::from_iter(cycle.iter().map(|at| self.steps[*at].id.as_str()));
            let problem =
                format!("these steps wait for each other in a cycle: {} needs {}", ids.join(" needs "), ids[0]);
            flaws.push(flaw(Some(cycle[0]), "needs", problem));
        }
        for (step, key, source) in self.templates() {
            let before = step.map(|at| comes_before(&edges, at));
            let line_of = |name: &str| source.lines().position(|line| line.contains(name)).map_or(1, |at| at + 1);
            let problems = match template::names(&source) {
                Ok(names) => Vec::from_iter(
                    names
                        .iter()
                        .filter_map(|name| Some((line_of(name), self.check_name(name, before.as_deref()).err()?))),
                ),
                Err(problem) => vec![problem],
            };
            flaws.extend(
                problems
                    .into_iter()
                    .map(|(line, problem)| Flaw { line, ..flaw(step, &key, format!("bad template: {problem}")) }),
            );
        }
        flaws.sort_by_key(|flaw| flaw.step);
        flaws
    }

    /// The input with the defaults under it. It is refused if it lacks what a step is sure to read.
    pub fn complete(&self, given: Map<String, Value>) -> Result<Map<String, Value>, String> {
        let mut input = self.defaults.clone();
        input.extend(given);
        check_value("a run's input", &Value::Object(input.clone()))?;
        let (mut missing, mut tested) = (BTreeSet::new(), BTreeSet::new());
        for (step, key, source) in self.templates() {
            let may_be_skipped = key != "if" && step.is_some_and(|at| self.steps[at].condition.is_some());
            for read in reads(&source) {
                let Some(name) = input_in(&read.name) else { continue };
                if read.is_tested {
                    tested.insert(name.to_owned());
                } else if read.is_sure && !may_be_skipped && !input.contains_key(name) {
                    missing.insert(name.to_owned());
                }
            }
        }
        match Vec::from_iter(missing.difference(&tested).map(String::as_str))[..] {
            [] => Ok(input),
            ref names => Err(format!("the workflow {} needs the input `{}`", self.name, names.join("`, `"))),
        }
    }

    /// The inputs that its templates name.
    pub fn input_names(&self) -> BTreeSet<String> {
        let names = self.templates().into_iter().flat_map(|(.., source)| template::names(&source).unwrap_or_default());
        names.filter_map(|name| input_in(&name).map(str::to_owned)).collect()
    }

    fn templates(&self) -> Vec<(Option<usize>, String, String)> {
        let mut all = Vec::new();
        for (at, step) in self.steps.iter().enumerate() {
            all.extend(
                step.condition.iter().map(|condition| (Some(at), "if".into(), template::of_condition(condition))),
            );
            all.extend(step.task.templates().into_iter().map(|(key, source)| (Some(at), key, source.to_owned())));
        }
        all.extend(self.output.iter().map(|output| (None, "output".into(), output.clone())));
        all
    }

    fn problems_of(&self, at: usize, step: &StepSpec) -> Vec<(String, String)> {
        let mut problems = Vec::new();
        let mut note =
            |is_wrong: bool, key: &str, problem: String| problems.extend(is_wrong.then(|| (key.to_owned(), problem)));
        let (id, (kind, named)) = (text::one_line(&step.id, 80), step.task.heading());
        let is_name =
            (1..=64).contains(&step.id.len()) && step.id.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        note(!is_name, "id", format!("`{id}` is not an id: use up to 64 letters, digits, _ and -"));
        note(self.steps[..at].iter().any(|other| other.id == step.id), "id", format!("two steps have the id `{id}`"));
        for unknown in step.needs.iter().filter_map(|need| self.place_of(need).err()) {
            note(true, "needs", unknown);
        }
        note(named.trim().is_empty(), kind, format!("`{kind}` is empty"));
        note(step.condition.as_ref().is_some_and(|it| it.trim().is_empty()), "if", "`if` is empty".into());
        note(step.retries > MAX_RETRIES, "retries", format!("`retries` can be {MAX_RETRIES} at most"));
        note(step.timeout.is_some_and(|time| time.0.is_zero()), "timeout", "`timeout` must be more than zero".into());
        match &step.task {
            StepTask::Shell { command, env } => {
                let bare = command.replace(' ', "");
                let reads = |root| ['.', '['].iter().any(|next| bare.contains(&format!("{{{{{root}{next}")));
                let problem = "`shell` is never a template: set env = { NAME = \"{{ … }}\" }, and use \"$NAME\"";
                note(["input", "steps", "run"].into_iter().any(reads), kind, problem.into());
                let too_long = step.timeout.is_some_and(|time| time.0 > LONGEST_COMMAND);
                note(too_long, "timeout", "a command's `timeout` can be 7 days at most".into());
                for name in env.keys() {
                    let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
                        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
                    note(
                        !is_name,
                        &format!("env.{name}"),
                        format!("`{}` is not a variable's name", text::one_line(name, 80)),
                    );
                    let problem = format!("the shell sets `{name}` itself, so choose another name");
                    note(SHELLS_OWN.split(' ').any(|own| own == name), &format!("env.{name}"), problem);
                }
            }
            StepTask::Agent { agent: name, .. }
            | StepTask::WaitSignal { name }
            | StepTask::EmitSignal { name, .. }
            | StepTask::Send { channel: name, .. } => {
                let is_name = !name.contains("{{") && text::one_line(name, MAX_SIGNAL_NAME_CHARS) == *name;
                note(!is_name, kind, format!("`{kind}` must be a short name, and is not a template"))
            }
            StepTask::Sleep { .. } => note(step.timeout.is_some(), "timeout", "a `sleep` takes no `timeout`".into()),
            StepTask::Ask { .. } | StepTask::ResumeJob { .. } | StepTask::Follow { .. } => {}
        }
        problems
    }

    fn place_of(&self, id: &str) -> Result<usize, String> {
        self.steps.iter().position(|step| step.id == id).ok_or_else(|| {
            let hint = match self.steps.iter().find(|step| step.id.starts_with(&format!("{id}-"))) {
                Some(dashed) => format!("in a template, an id with a dash is written steps[\"{}\"]", dashed.id),
                None => format!(
                    "the steps are {}",
                    text::one_line(&Vec::from_iter(self.steps.iter().map(|step| &*step.id)).join(", "), 300)
                ),
            };
            format!("unknown step `{}`; {hint}", text::one_line(id, 80))
        })
    }

    fn check_name(&self, name: &str, before: Option<&[bool]>) -> Result<(), String> {
        let among = |field: Option<&&str>, fields: &[&str]| match field {
            Some(field) if !fields.contains(field) => {
                Err(format!("`{name}` is unknown; there are {}", fields.join(", ")))
            }
            Some(_) | None => Ok(()),
        };
        match Vec::from_iter(name.split('.'))[..] {
            ["input", ..] | ["steps"] => Ok(()),
            ["run", ref rest @ ..] => among(rest.first(), &RUN_FIELDS),
            ["steps", id, ref rest @ ..] => {
                let place = self.place_of(id)?;
                if before.is_some_and(|before| !before[place]) {
                    return Err(format!("it reads step `{id}`, which may not have ended by then; add it to `needs`"));
                }
                among(rest.first(), &STEP_FIELDS)
            }
            _ => Err(format!("`{name}` is unknown; a template reads input.NAME, steps.ID.output and run.id")),
        }
    }
}

/// `topic`, of `input.topic.title`.
fn input_in(name: &str) -> Option<&str> {
    name.strip_prefix("input.")?.split('.').next()
}

/// The shortest way from a step back to itself.
fn cycle_from(edges: &[Vec<usize>], start: usize) -> Option<Vec<usize>> {
    let (mut came_from, mut unseen) = (vec![None; edges.len()], VecDeque::from([start]));
    while let Some(at) = unseen.pop_front() {
        for &next in &edges[at] {
            if next == start {
                let mut cycle = Vec::from_iter(std::iter::successors(Some(at), |at| came_from[*at]));
                cycle.reverse();
                return Some(cycle);
            }
            if came_from[next].is_none() {
                came_from[next] = Some(at);
                unseen.push_back(next);
            }
        }
    }
    None
}
