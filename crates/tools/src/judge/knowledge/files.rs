//! Which of a command's arguments are files that it reads, writes or deletes.

use super::runners::found;
use super::{DISCARDS, Effect, touches};
use crate::judge::args::{Args, is_option};
use crate::judge::places::Touch;
use crate::judge::{listed, reason};

#[derive(Clone, Copy)]
enum Operands {
    Deleted,
    Written,
    /// Each is replaced, unless an option has it only printed or checked.
    Packed,
    /// The last is written, and the others are read.
    Copied,
    /// The first is a mode or an owner, and the others are written.
    Marked,
    /// The first is a pattern or a program, unless an option gave one. The others are read, or written with `-i`.
    Filtered,
    /// They are text, or files whose contents it does not see.
    Mentioned,
    Read,
}

/// Programs, what they do to their operands, their options that name something written, and their others with a value.
const PROGRAMS: &[(&str, Operands, &str, &str)] = &[
    ("rm rmdir unlink rimraf trash trash-put", Operands::Deleted, "", ""),
    ("shred", Operands::Deleted, "", "-n -s"),
    ("touch truncate", Operands::Written, "", "-d -r -t -s --size --reference"),
    ("mkdir mkfifo tee sponge", Operands::Written, "", "-m --mode"),
    ("mv", Operands::Written, "-t --target-directory", "-S"),
    ("cp ln install", Operands::Copied, "-t --target-directory", "-S -m --mode -o -g"),
    ("rsync", Operands::Copied, "", "-e --exclude --include --filter"),
    ("chmod chown chgrp chattr", Operands::Marked, "", ""),
    ("sed", Operands::Filtered, "", "-e --expression -f --file"),
    ("perl", Operands::Filtered, "", "-e -E -M -I"),
    ("awk gawk", Operands::Filtered, "", "-F -v -f"),
    ("jq yq", Operands::Filtered, "", "-f"),
    (
        "grep egrep fgrep rg ag",
        Operands::Filtered,
        "",
        "-e --regexp -f --file -A -B -C -m -g --glob -t --type --include --exclude --exclude-dir",
    ),
    ("sort gcc g++ cc c++ clang rustc go pandoc", Operands::Read, "-o --output", ""),
    ("unzip", Operands::Read, "-d", "-x"),
    ("patch", Operands::Read, "-d --directory -o --output", "-p"),
    ("gzip gunzip bzip2 bunzip2 xz unxz", Operands::Packed, "", "-S --suffix -T --threads"),
    ("ssh-keygen", Operands::Read, "-f", "-t -b -N -C"),
    (
        "echo printf test [ : ls stat file du tree fd basename dirname realpath readlink which type cd pushd export \
         local declare readonly virtualenv venv",
        Operands::Mentioned,
        "",
        "",
    ),
];

/// After one of these comes text or a pattern, in most programs.
const TEXT_OPTIONS: &str = "-m --message --title --body --grep --exclude --ignore --ignore-pattern";

pub fn effects(name: &str, args: &[String]) -> Vec<Effect> {
    match name {
        "find" if args.iter().any(|arg| arg == "-delete") => {
            found(args).into_iter().map(|path| Effect::Touch(Touch::Delete, path)).collect()
        }
        "find" => Vec::new(),
        "dd" => {
            touches(Touch::Write, args.iter().filter_map(|arg| arg.strip_prefix("of="))).chain(named(args)).collect()
        }
        "git" => git(args),
        "tar" => tar(args),
        _ => match PROGRAMS.iter().find(|(names, ..)| listed(names, name)) {
            Some((_, operands, writing, valued)) => {
                known(name, *operands, &Args::parse(args, &format!("{writing} {valued}")), writing)
            }
            None => named(args).collect(),
        },
    }
}

fn known(name: &str, kind: Operands, args: &Args, writing: &str) -> Vec<Effect> {
    let (all, none) = (args.operands.as_slice(), &[][..]);
    let after_first = all.get(1..).unwrap_or_default();
    let (read, written) = match kind {
        Operands::Deleted => return touches(Touch::Delete, all.iter().copied()).collect(),
        Operands::Packed if args.has("-c --stdout --to-stdout -t --test -l --list") => (all, none),
        Operands::Written | Operands::Packed => (none, all),
        Operands::Copied if name == "install" && args.has("-d") => (none, all),
        Operands::Copied if args.has(writing) => (all, none),
        Operands::Copied if all.len() == 1 => (all, &["."][..]),
        Operands::Copied => all.split_at(all.len().saturating_sub(1)),
        // In `chmod -x file` the mode looks like an option.
        Operands::Marked => (none, if all.len() == 1 { all } else { after_first }),
        Operands::Filtered => {
            let given = args.has("-e --expression --regexp -f --file") && !listed("jq yq", name);
            let files = match all {
                _ if given => all,
                // BSD's `-i` takes its suffix as a word of its own.
                ["", _, files @ ..] if name == "sed" && args.has("-i") => files,
                _ => after_first,
            };
            if listed("sed perl yq", name) && args.has("-i --in-place") { (none, files) } else { (files, none) }
        }
        Operands::Mentioned => (none, none),
        Operands::Read => (all, none),
    };
    let written = written.iter().copied().chain(args.values(writing));
    touches(Touch::Read, read.iter().copied()).chain(touches(Touch::Write, written)).collect()
}

/// Any argument of a program that is not known may be a file that it reads, also as `--key=FILE` or `@FILE`.
fn named(args: &[String]) -> impl Iterator<Item = Effect> {
    let before = [""].into_iter().chain(args.iter().map(String::as_str));
    let paths = before.zip(args).filter_map(|(before, arg)| {
        let (option, value) = arg.split_once('=').unwrap_or((before, arg));
        let is_text = listed(TEXT_OPTIONS, option) || is_option(value) || value.contains("://");
        // A sentence can end in a file's name, but a path with spaces in it seldom begins with a word.
        let is_prose = value.contains(char::is_whitespace) && !value.starts_with(['/', '.']);
        (!is_text && !is_prose).then(|| value.trim_start_matches('@'))
    });
    touches(Touch::Read, paths)
}

fn git(args: &[String]) -> Vec<Effect> {
    let parsed = Args::parse(args, "-b -B --branch --depth -o --origin -c --config --reference --filter -j");
    let folder = match parsed.operands.as_slice() {
        ["clone", _, folder, ..] | ["init", folder, ..] | ["worktree", "add" | "remove", folder, ..] => folder,
        ["checkout", operands @ ..] if !parsed.has("-b -B --orphan --help") => {
            return checkout(operands).into_iter().chain(named(args)).collect();
        }
        ["show" | "cat-file", objects @ ..] => {
            let paths = objects.iter().filter_map(|object| Some(object.rsplit_once(':')?.1));
            return touches(Touch::Read, paths).chain(named(args)).collect();
        }
        ["clone" | "init", ..] => ".",
        ["commit" | "status" | "check-ignore" | "ls-files" | "rm" | "log" | "grep" | "tag", ..] => return Vec::new(),
        _ => return named(args).collect(),
    };
    touches(Touch::Write, [folder]).collect()
}

fn checkout(operands: &[&str]) -> Option<Effect> {
    match operands {
        [] => None,
        // No branch has a wildcard in its name, and only paths can follow the first operand.
        [only] if !only.contains(['*', '?', '[']) => Some(Effect::Checkout((*only).into())),
        [.., path] => Some(Effect::Harm(reason(DISCARDS, &format!("git checkout {path}")))),
    }
}

fn tar(args: &[String]) -> Vec<Effect> {
    // The first word holds options even without a dash.
    let mut args = args.to_vec();
    if let Some(first) = args.first_mut().filter(|first| !is_option(first)) {
        first.insert(0, '-');
    }
    let args = Args::parse(&args, "-f --file -C --directory --exclude");
    let written = if args.has("-x --extract") && !args.has("-O --to-stdout") {
        args.values("-C --directory").last().or(Some("."))
    } else {
        args.values("-f --file").last().filter(|_| args.has("-c --create -r --append -u --update"))
    };
    touches(Touch::Write, written).chain(touches(Touch::Read, args.operands.iter().copied())).collect()
}
