//! The walk through a script's structure, down to its simple commands.

use std::mem;
use std::rc::Rc;

use rable::{ListItem, ListOperator, Node, NodeKind};

use super::command::Cover;
use super::parse::unmasked;
use super::{Function, Judged, Reader, Text, blurred};
use crate::judge::places::Touch;
use crate::judge::{DOWNLOAD, UNKNOWN};

impl Reader<'_> {
    pub(super) fn script(&mut self, script: &str) -> Judged<Text> {
        let nodes = self.parse(script)?;
        self.nested(|reader| nodes.iter().try_fold("".into(), |output, node| Ok(joined(output, reader.node(node)?))))
    }

    fn node(&mut self, node: &Node) -> Judged<Text> {
        self.spend(1)?;
        match &node.kind {
            NodeKind::Command { assignments, words, redirects } => self.simple(assignments, words, redirects),
            NodeKind::List { items } => self.list(items),
            NodeKind::Pipeline { commands, .. } => {
                commands.iter().try_fold(self.scope.input.clone(), |input, command| {
                    self.subshell(|reader| {
                        reader.scope.input = input;
                        reader.node(command)
                    })
                })
            }
            NodeKind::Subshell { body, redirects } => self.subshell(|r| r.compound(redirects, |r| r.node(body))),
            NodeKind::BraceGroup { body, redirects } => self.compound(redirects, |reader| reader.node(body)),
            NodeKind::If { redirects, .. } => self.compound(redirects, |reader| reader.branches(node)),
            NodeKind::While { condition, body, redirects } | NodeKind::Until { condition, body, redirects } => {
                self.compound(redirects, |reader| reader.node(condition).and_then(|_| reader.maybe(body)))
            }
            NodeKind::For { var, words, body, redirects } | NodeKind::Select { var, words, body, redirects } => {
                self.compound(redirects, |reader| reader.each(var, words.as_deref().unwrap_or_default(), body))
            }
            NodeKind::ForArith { init, cond, incr, body, redirects } => self.compound(redirects, |reader| {
                reader.document(&format!("{init} {cond} {incr}"))?;
                reader.maybe(body)
            }),
            NodeKind::Case { word, patterns, redirects } => self.compound(redirects, |reader| {
                reader.word(word)?;
                patterns.iter().try_fold("".into(), |output, case| {
                    reader.arguments(&case.patterns)?;
                    case.body.iter().try_fold(output, |output, body| Ok(joined(output, reader.maybe(body)?)))
                })
            }),
            NodeKind::ConditionalExpr { body, redirects } => self.compound(redirects, |reader| reader.test(body)),
            NodeKind::ArithmeticCommand { raw_content, redirects, .. } => {
                self.compound(redirects, |reader| reader.document(raw_content).map(|_| "".into()))
            }
            NodeKind::Negation { pipeline } | NodeKind::Time { pipeline, .. } => self.nested(|r| r.node(pipeline)),
            NodeKind::Coproc { command, .. } => self.subshell(|reader| reader.nested(|reader| reader.node(command))),
            NodeKind::Function { name, body } => {
                self.spend(node.span.end.saturating_sub(node.span.start))?;
                self.read_if_uncalled(name)?;
                self.functions.insert(name.clone(), Function { body: Some(Rc::new((**body).clone())), called: false });
                Ok("".into())
            }
            NodeKind::Empty | NodeKind::Comment { .. } => Ok("".into()),
            _ => Err("uses shell syntax that abide cannot judge".into()),
        }
    }

    fn simple(&mut self, assignments: &[Node], words: &[Node], redirects: &[Node]) -> Judged<Text> {
        let words = self.arguments(words)?;
        let variables = self.scope.variables.clone();
        for assignment in assignments {
            let assignment = self.word(assignment)?;
            self.assign(&assignment);
        }
        let output = self.redirected(redirects, |reader| reader.command(&words, Cover::Own))?;
        if !assignments.is_empty() && !words.is_empty() {
            self.scope.variables = variables;
        }
        Ok(output)
    }

    fn list(&mut self, items: &[ListItem]) -> Judged<Text> {
        let (mut output, mut before) = (Text::from(""), None);
        for item in items {
            let printed = match (before, item.operator) {
                (_, Some(ListOperator::Background)) => self.subshell(|reader| reader.node(&item.command)),
                (Some(ListOperator::And | ListOperator::Or), _) => self.maybe(&item.command),
                _ => self.node(&item.command),
            };
            (output, before) = (joined(output, printed?), item.operator);
        }
        Ok(output)
    }

    fn maybe(&mut self, node: &Node) -> Judged<Text> {
        let outer = mem::replace(&mut self.scope.conditional, true);
        let output = self.node(node);
        self.scope.conditional = outer;
        output
    }

    /// Each `elif` is an `if` inside the one before, and is not counted as a level.
    fn branches(&mut self, first: &Node) -> Judged<Text> {
        let (mut output, mut next) = (Text::from(""), Some(first));
        while let Some(node) = next {
            match &node.kind {
                NodeKind::If { condition, then_body, else_body, redirects }
                    if redirects.is_empty() || std::ptr::eq(node, first) =>
                {
                    self.node(condition)?;
                    (output, next) = (joined(output, self.maybe(then_body)?), else_body.as_deref());
                }
                _ => return Ok(joined(output, self.maybe(node)?)),
            }
        }
        Ok(output)
    }

    fn each(&mut self, variable: &str, words: &[Node], body: &Node) -> Judged<Text> {
        let mut values = self.arguments(words)?;
        if values.is_empty() {
            values.push(UNKNOWN.into());
        }
        let mut output = Text::from("");
        for value in &values {
            let last = !self.can_repeat();
            self.set(variable, if last { UNKNOWN } else { value });
            output = joined(output, self.node(body)?);
            if last {
                break;
            }
        }
        Ok(output)
    }

    fn test(&mut self, expression: &Node) -> Judged<Text> {
        let mut left_to_read = vec![expression];
        while let Some(node) = left_to_read.pop() {
            match &node.kind {
                NodeKind::BinaryTest { left, right, .. }
                | NodeKind::CondAnd { left, right }
                | NodeKind::CondOr { left, right } => left_to_read.extend([&**right, &**left]),
                NodeKind::UnaryTest { operand, .. }
                | NodeKind::CondNot { operand }
                | NodeKind::CondParen { inner: operand } => left_to_read.push(operand),
                _ => drop(self.word(node)?),
            }
        }
        Ok("".into())
    }

    fn compound(&mut self, redirects: &[Node], read: impl FnOnce(&mut Self) -> Judged<Text>) -> Judged<Text> {
        self.nested(|reader| reader.redirected(redirects, read))
    }

    /// No allow rule for a command covers its redirects.
    fn redirected(&mut self, redirects: &[Node], read: impl FnOnce(&mut Self) -> Judged<Text>) -> Judged<Text> {
        let outer = self.scope.input.clone();
        for redirect in redirects {
            match &redirect.kind {
                NodeKind::HereDoc { content, quoted, .. } => {
                    self.spend(content.len())?;
                    self.scope.input = if *quoted { unmasked(content).into() } else { self.document(content)?.into() };
                }
                NodeKind::Redirect { op, target, .. } => {
                    let target = self.word(target)?;
                    let harm = match op.as_str() {
                        "<<<" => {
                            self.scope.input = target.into();
                            None
                        }
                        "<" => {
                            self.scope.input = blurred(&target).into();
                            self.touch(Touch::Read, &target)?
                        }
                        ">&" | "<&" | ">&-" if target.bytes().all(|byte| byte.is_ascii_digit()) => None,
                        _ => self.touch(Touch::Write, &target)?,
                    };
                    self.flag(harm);
                }
                _ => {}
            }
        }
        let output = read(self);
        self.scope.input = outer;
        output
    }

    /// Reads a function where it is called, since its folder and variables are those of that moment.
    pub(super) fn call(&mut self, name: &str, arguments: &[String]) -> Judged<Text> {
        let can_repeat = self.can_repeat();
        let function = self.functions.get_mut(name).filter(|function| can_repeat || !function.called);
        let Some(body) = function.and_then(|function| function.body.take()) else { return Ok(UNKNOWN.into()) };
        let outer = self.scope.variables.clone();
        self.set_arguments(arguments);
        let output = self.node(&body);
        for name in POSITIONAL.into_iter().chain(["@", "*"]) {
            self.set(name, outer.get(name).map_or(UNKNOWN, |value| value));
        }
        if let Some(function) = self.functions.get_mut(name).filter(|function| function.body.is_none()) {
            *function = Function { body: Some(body), called: true };
        }
        output
    }

    pub(super) fn set_arguments(&mut self, arguments: &[String]) {
        for (index, name) in POSITIONAL.into_iter().enumerate() {
            self.set(name, arguments.get(index).map_or(UNKNOWN, String::as_str));
        }
        let all = if arguments.is_empty() { UNKNOWN.into() } else { arguments.join(" ") };
        self.set("@", &all);
        self.set("*", &all);
    }

    /// A function may be called in a way that cannot be seen, so each is read at least once.
    pub(super) fn uncalled_functions(&mut self) -> Judged<()> {
        loop {
            let uncalled = self.functions.iter().filter(|(_, function)| !function.called);
            let mut names: Vec<String> = uncalled.map(|(name, _)| name.clone()).collect();
            if names.is_empty() {
                return Ok(());
            }
            self.spend(self.functions.len())?;
            names.sort();
            names.iter().try_for_each(|name| self.read_if_uncalled(name))?;
        }
    }

    fn read_if_uncalled(&mut self, name: &str) -> Judged<()> {
        if self.functions.get(name).is_some_and(|function| !function.called) {
            self.subshell(|reader| reader.call(name, &[]))?;
        }
        Ok(())
    }
}

const POSITIONAL: [&str; 9] = ["1", "2", "3", "4", "5", "6", "7", "8", "9"];

/// What two commands print together.
fn joined(first: Text, second: Text) -> Text {
    if first.is_empty() {
        second
    } else if second.is_empty() {
        first
    } else if first.contains(DOWNLOAD) {
        DOWNLOAD.into()
    } else {
        blurred(&second).into()
    }
}
