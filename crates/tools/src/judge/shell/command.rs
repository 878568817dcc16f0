//! One simple command: what the rules say of it, what it does, and what it runs in its turn.

use std::mem;

use super::words::is_assignment;
use super::{Judged, Reader, Text, blurred};
use crate::judge::args::{Args, is_option};
use crate::judge::knowledge::runners::{self, Inner};
use crate::judge::knowledge::{self, DISCARDS, DOWNLOADERS, Effect};
use crate::judge::places::is_checked_out_as_path;
use crate::judge::{DOWNLOAD, UNKNOWN, listed, program, reason};

/// What `mktemp` is taken to name its file.
const SCRATCH_NAME: &str = "tmp.XXXXXXXXXX";

/// Which allow rule a command needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Cover {
    Own,
    /// The rule for its wrapper spells it out too, as `sudo apt-get install` does.
    Wrapper,
}

impl Reader<'_> {
    pub(super) fn command(&mut self, words: &[String], cover: Cover) -> Judged<Text> {
        let Some((first, args)) = words.split_first() else { return Ok("".into()) };
        self.spend(words.len() + self.scope.input.len() / 64)?;
        let name = program(first);
        if self.functions.contains_key(first) {
            // It may share its name with a program, so it is judged as both.
            self.call(first, args)?;
        }
        if name == "git" && args.first().is_some_and(|arg| is_option(arg)) {
            return self.git(words, cover);
        }
        let runs = runners::runs(name, args, &self.scope.input);
        let needs_rule = !(runs.transparent || self.functions.contains_key(first));
        let allowed = self.apply_rules(words) || cover == Cover::Wrapper;
        self.uncovered |= needs_rule && !allowed;
        if !allowed {
            self.effects(name, &words[..words.len() - runs.handed_on])?;
        }
        if runs.inner.is_empty() {
            return self.builtin(name, args);
        }
        let read = |reader: &mut Self| {
            runs.dir.map_or(Ok(()), |dir| reader.enter(dir))?;
            runs.inner.iter().try_fold("".into(), |_, inner| reader.inner(words, inner, allowed))
        };
        if runs.same_shell { self.nested(read) } else { self.subshell(|reader| reader.nested(read)) }
    }

    /// Says whether an allow rule covers the command.
    fn apply_rules(&mut self, words: &[String]) -> bool {
        let ruled = self.rules.for_command(words);
        self.verdict.denied = self.verdict.denied.take().or(ruled.denied);
        self.verdict.held = self.verdict.held.take().or(ruled.held);
        self.verdict.allowed |= ruled.allowed;
        ruled.allowed
    }

    /// Judges git without the options before its subcommand.
    fn git(&mut self, words: &[String], cover: Cover) -> Judged<Text> {
        let (options, rest) = Args::leading(&words[1..], "-C -c --git-dir --work-tree --namespace --config-env");
        let cover = if self.apply_rules(words) { Cover::Wrapper } else { cover };
        self.subshell(|reader| {
            options.values("-C --work-tree").try_for_each(|dir| reader.enter(dir))?;
            reader.nested(|reader| reader.command(&[&words[..1], rest].concat(), cover))
        })
    }

    fn effects(&mut self, name: &str, words: &[String]) -> Judged<()> {
        for effect in knowledge::effects(name, words, &self.scope.input) {
            if self.verdict.harm.is_some() {
                break;
            }
            self.verdict.harm = match effect {
                Effect::Harm(why) => Some(why),
                Effect::Touch(touch, path) => self.touch(touch, &path)?,
                Effect::Checkout(word) => {
                    self.spend(self.scope.dir.iter().count())?;
                    is_checked_out_as_path(&self.scope.dir, &word)
                        .then(|| reason(DISCARDS, &format!("git checkout {word}")))
                }
            };
        }
        Ok(())
    }

    fn inner(&mut self, outer: &[String], inner: &Inner, allowed: bool) -> Judged<Text> {
        match inner {
            Inner::Rest(words) => {
                let assignments = words.iter().take_while(|word| is_assignment(word)).count();
                words[..assignments].iter().for_each(|word| self.assign(word));
                let words = &words[assignments..];
                let spelt_out = self.rules.allows_through(outer, outer.len() - words.len());
                self.command(words, if spelt_out { Cover::Wrapper } else { Cover::Own })
            }
            Inner::Built(words) => {
                self.spend(words.iter().map(String::len).sum())?;
                self.command(words, Cover::Own)
            }
            Inner::Script(script, _) if script.contains(DOWNLOAD) => {
                self.uncovered |= !allowed;
                self.flag((!allowed).then(|| reason("runs code that it has just downloaded", program(&outer[0]))));
                Ok(UNKNOWN.into())
            }
            Inner::Script(script, arguments) => {
                if let Some(arguments) = arguments {
                    self.set_arguments(arguments);
                }
                // A script that came as the input has used it up.
                if **script == *self.scope.input {
                    self.scope.input = "".into();
                }
                self.script(script)
            }
        }
    }

    /// Follows the commands that change the shell's state, or whose output is plain. Returns what is printed.
    fn builtin(&mut self, name: &str, args: &[String]) -> Judged<Text> {
        let operands = || Args::leading(args, "").1;
        match name {
            "cd" | "pushd" | "popd" => match operands().first() {
                Some(dir) if dir != "-" => self.enter(dir)?,
                None if name == "cd" => self.enter(&self.variable("HOME"))?,
                _ => mem::swap(&mut self.scope.dir, &mut self.scope.previous_dir),
            },
            "export" | "local" | "declare" | "typeset" | "readonly" => args.iter().for_each(|arg| self.assign(arg)),
            "read" | "unset" | "mapfile" | "readarray" => args.iter().for_each(|arg| self.set(arg, UNKNOWN)),
            "shift" => self.set_arguments(&[]),
            "echo" => return Ok(operands().join(" ").into()),
            "printf" => {
                let format = args.first().is_some_and(|format| format.contains('%'));
                return Ok(args[usize::from(format)..].join("\n").replace("\\n", "\n").into());
            }
            "cat" if args.is_empty() => return Ok(self.scope.input.clone()),
            "pwd" => return Ok(self.variable("PWD")),
            "which" => return Ok(format!("{UNKNOWN}/{}", operands().join(" ")).into()),
            "mktemp" => return Ok(self.scratch_file(args).into()),
            _ if listed(DOWNLOADERS, name) => return Ok(DOWNLOAD.into()),
            _ => return Ok(blurred(&self.scope.input).into()),
        }
        Ok("".into())
    }

    fn scratch_file(&self, args: &[String]) -> String {
        let args = Args::parse(args, "-p --suffix");
        let name = args.operands.first().copied().unwrap_or(SCRATCH_NAME);
        match args.values("-p --tmpdir").find(|dir| !dir.is_empty()) {
            Some(dir) => format!("{dir}/{name}"),
            None if args.operands.is_empty() || args.has("-t --tmpdir") => {
                format!("{}/{name}", self.variable("TMPDIR"))
            }
            None => name.into(),
        }
    }
}
