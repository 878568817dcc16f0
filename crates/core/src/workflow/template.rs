//! Filling in templates. A value is put in once, as text, and is never read as a template itself.

use std::collections::BTreeSet;
use std::io::Cursor;
use std::sync::LazyLock;

use minijinja::machinery::{Instruction, Token, get_compiled_template, tokenize};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value, context};

use super::reads::{other_template, reads};
use super::*;
use crate::{Job, text};

/// A template is filled in while its run decides, so a loop without end must not hold that up.
const FUEL: u64 = 1_000_000;
/// A template is parsed, compiled and filled in by recursion, so each of these keeps the stack from overflowing.
const MAX_TOKENS_IN_TAG: usize = 200;
const MAX_OPEN_BRACKETS: usize = 12;
const MAX_BLOCK_TAGS: usize = 80;
const MAX_RECURSION: usize = 60;
/// What a condition may come to and be false, since a command's output and a typed input are text.
const FALSE_WORDS: [&str; 7] = ["", "false", "no", "off", "0", "[]", "{}"];

static TEMPLATES: LazyLock<Environment> = LazyLock::new(|| {
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.set_fuel(Some(FUEL));
    templates.set_recursion_limit(MAX_RECURSION);
    // With it a loop could nest a value without end, or put one inside itself.
    templates.remove_global("namespace");
    templates.set_syntax(SyntaxConfig::builder().keep_trailing_newline(true).build().expect("the usual delimiters"));
    templates.set_formatter(|out, _, value| {
        Ok(match value.as_str() {
            Some(text) => out.write_str(text),
            None if value.is_none() || value.is_undefined() => Ok(()),
            None => write!(out, "{}", serde_json::to_string(value).map_err(invalid)?),
        }?)
    });
    templates.add_filter("fromjson", |text: &str| {
        serde_json::from_str::<serde_json::Value>(text).map(|value| Value::from(Serde(value))).map_err(invalid)
    });
    templates.add_filter("number", number);
    templates.add_filter("truth", truth);
    templates
});

fn number(value: Value) -> Result<Value, Error> {
    let Some(text) = value.as_str().map(str::trim) else { return Ok(value) };
    let wrong = || invalid(format!("`{}` is not a number; compare texts with `| string`", text::one_line(text, 40)));
    let fraction = || text.parse::<f64>().ok().filter(|number| number.is_finite()).map(Value::from);
    text.parse::<i64>().ok().map(Value::from).or_else(fraction).ok_or_else(wrong)
}

/// Any other text stays as it is, for `input.name or "nobody"`.
fn truth(value: Value) -> Value {
    match value.as_str() {
        Some(text) if is_among(text, &FALSE_WORDS) => false.into(),
        Some(text) if is_among(text, &["true", "yes", "on"]) => true.into(),
        Some(_) | None => value,
    }
}

fn is_among(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text.trim()))
}

fn invalid(why: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, why.to_string())
}

/// A condition as a template. People write one with or without the braces.
pub(super) fn of_condition(condition: &str) -> String {
    let braced = condition.trim().strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
    let mut source = format!("{{{{ ({}) }}}}", braced.unwrap_or(condition));
    if check_size(&source).is_ok() {
        for (end, filter) in reads(&source).into_iter().rev().filter_map(|read| Some((read.end, read.filter?))) {
            source.insert_str(end, &format!("|{filter}"));
        }
    }
    source
}

fn check_size(source: &str) -> Result<(), (usize, String)> {
    let (mut tokens, mut brackets, mut blocks) = (0, 0_usize, 0);
    for (token, span) in tokenize(source, false, SyntaxConfig::default()).map_while(Result::ok) {
        match token {
            Token::TemplateData(_) | Token::VariableStart => (tokens, brackets) = (0, 0),
            Token::BlockStart => (tokens, brackets, blocks) = (0, 0, blocks + 1),
            Token::BracketOpen | Token::ParenOpen | Token::BraceOpen => brackets += 1,
            Token::BracketClose | Token::ParenClose | Token::BraceClose => brackets = brackets.saturating_sub(1),
            _ => {}
        }
        tokens += 1;
        let limits = [
            (tokens, MAX_TOKENS_IN_TAG, "words and signs in one tag"),
            (brackets, MAX_OPEN_BRACKETS, "brackets inside each other"),
            (blocks, MAX_BLOCK_TAGS, "tags of the form {% … %}"),
        ];
        if let Some((_, most, what)) = limits.into_iter().find(|(count, most, _)| count > most) {
            return Err((span.start_line as usize, format!("it has more than {most} {what}")));
        }
    }
    Ok(())
}

/// The names that a template reads, such as `input.topic`; or what is wrong, and on which of its lines.
pub(super) fn names(source: &str) -> Result<BTreeSet<String>, (usize, String)> {
    check_size(source)?;
    let template = TEMPLATES.template_from_str(source).map_err(|error| (error.line().unwrap_or(1), words(&error)))?;
    // These are otherwise looked up only when they are reached, perhaps hours into a run.
    let instructions = &get_compiled_template(&template).instructions;
    if let Some((line, tag)) = other_template(source) {
        return Err((line, format!("there are no other templates for `{tag}` to read")));
    }
    let mut names = BTreeSet::from_iter(template.undeclared_variables(true));
    // MiniJinja's own list ends at a bracket, and a name with a dash can only be written in one.
    let is_cut = |name: &String| name.match_indices('.').any(|(dot, _)| names.contains(&name[..dot]));
    names.extend(Vec::from_iter(reads(source).into_iter().map(|read| read.name).filter(is_cut)));
    for (at, instruction) in (0..).map_while(|at| Some((at, instructions.get(at)?))) {
        let (kind, name) = match instruction {
            Instruction::ApplyFilter(name, ..) => ("filter", *name),
            Instruction::PerformTest(name, ..) => ("test", *name),
            Instruction::CallMethod(name, _) if !matches!(*name, "cycle" | "changed") => {
                let problem = format!("values have no method `{name}`; use a filter, such as `| trim` or `| lower`");
                return Err((instructions.get_line(at).unwrap_or(1), problem));
            }
            _ => continue,
        };
        if TEMPLATES.render_str(&format!("{{{{ name is {kind} }}}}"), context!(name)).is_ok_and(|is| is == "false") {
            return Err((instructions.get_line(at).unwrap_or(1), format!("there is no {kind} `{name}`")));
        }
    }
    let is_global = |name: &String| TEMPLATES.globals().any(|(global, _)| global == name);
    Ok(names.into_iter().filter(|name| !is_global(name)).collect())
}

fn words(error: &Error) -> String {
    error.detail().map_or_else(|| error.kind().to_string(), |detail| format!("{}: {detail}", error.kind()))
}

impl Job {
    /// `place` is the step that it belongs to. It sees only the steps before that, so that timing changes nothing.
    pub(crate) fn fill_in(&self, key: &str, source: &str, place: Option<usize>) -> Result<String, String> {
        let progress = self.progress.as_ref().ok_or("only a run has templates")?;
        let wrong = |why: String| format!("its `{key}` could not be filled in: {why}");
        let names = names(source).map_err(|(_, why)| wrong(why))?;
        let before = place.map(|place| comes_before(&progress.edges, place));
        let is_read = |id: &str| names.iter().any(|name| name == "steps" || name.split('.').take(2).eq(["steps", id]));
        let steps = progress
            .all()
            .filter(|(at, spec, _)| is_read(&spec.id) && before.as_ref().is_none_or(|before| before[*at]));
        let known = context! {
            input => Serde(&*progress.input),
            steps => Value::from_pairs(steps.map(|(_, spec, step)| (spec.id.as_str(), readable(spec, step)))),
            run => context! { id => self.id.as_str(), workflow => progress.workflow.name.as_str(), dir => self.spec.dir.to_str() },
        };
        let mut room = vec![0; MAX_VALUE_BYTES];
        let mut filled = Cursor::new(&mut room[..]);
        let result = TEMPLATES
            .template_from_str(source)
            .and_then(|template| template.render_captured_to(known.clone(), &mut filled).map(drop));
        let size_bytes = filled.position() as usize;
        let is_missing = |name: &&String| {
            name.split('.')
                .try_fold(known.clone(), |value, key| value.get_attr(key))
                .ok()
                .is_none_or(|value| value.is_undefined())
        };
        match result {
            Ok(()) => Ok(String::from_utf8_lossy(&room[..size_bytes]).into_owned()),
            Err(_) if size_bytes == MAX_VALUE_BYTES => Err(wrong("it would be over 1 MiB".into())),
            Err(error) => Err(wrong(match names.iter().find(is_missing) {
                Some(name) if error.kind() == ErrorKind::UndefinedError => format!("`{name}` has no value"),
                Some(_) | None => words(&error),
            })),
        }
    }

    pub(crate) fn holds(&self, condition: &str, place: usize) -> Result<bool, String> {
        let value = self.fill_in("if", &of_condition(condition), Some(place))?;
        Ok(!is_among(&value, &FALSE_WORDS))
    }
}

pub(super) const STEP_FIELDS: [&str; 4] = ["output", "status", "reason", "job"];
pub(super) const RUN_FIELDS: [&str; 3] = ["id", "workflow", "dir"];

fn readable(spec: &StepSpec, step: &StepProgress) -> Value {
    let status = if let Stage::Ended(status) = step.stage { status } else { StepStatus::Pending };
    let too_long = || invalid(format!("the output of step `{}` is over 1 MiB; pass it on in a file", spec.id)).into();
    context! {
        output => step.output.as_ref().map_or_else(too_long, |output| Value::from(Serde(&**output))),
        status => status.to_string(),
        reason => step.reason.as_deref().unwrap_or_default(),
        job => step.job.as_ref().map_or("", JobId::as_str),
    }
}
