//! The places that a command names. The scan is lenient: a wrong guess costs one look at a path.

use std::mem;
use std::path::{Path, PathBuf};

/// Keeps `sh -c` inside `sh -c` from using up the stack.
const MAX_DEPTH: u32 = 4;
/// Linux's limit. Keeps a long run of `cd` from building ever longer paths.
const MAX_PATH_BYTES: usize = 4096;
/// The options of `git clone`, `git init` and `git worktree add` whose value would be taken for a folder.
const TAKE_A_VALUE: [&str; 12] =
    ["-b", "-B", "--branch", "--depth", "-o", "--origin", "-c", "--config", "--filter", "--reference", "-j", "--jobs"];

pub fn places(command: &str, dir: &Path) -> Vec<PathBuf> {
    let mut places = Vec::new();
    scan(command, dir, 0, &mut places);
    places
}

pub fn join(dir: &Path, word: &str) -> PathBuf {
    let in_home = ["~", "$HOME", "${HOME}"].iter().find_map(|home| Path::new(word).strip_prefix(home).ok());
    in_home.zip(std::env::home_dir()).map_or_else(|| dir.join(word), |(rest, home)| home.join(rest))
}

fn scan(script: &str, start: &Path, depth: u32, places: &mut Vec<PathBuf>) {
    let mut dir = start.to_owned();
    let mut outer = Vec::new();
    for (words, end) in commands(script) {
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let after = |name: &str| words.iter().position(|word| *word == name).map(|at| operands(&words[at + 1..]));
        let mut here = dir.clone();
        for word in &words {
            let word = word.split_once('=').map_or(*word, |(_, value)| value);
            // A path may be gone by now, but a bare word that names nothing is most likely text.
            places.extend(Some(join(&dir, word)).filter(|place| word.contains('/') || place.exists()));
        }
        for pair in words.windows(2) {
            match *pair {
                ["-C", folder] if here.as_os_str().len() < MAX_PATH_BYTES => {
                    here = join(&here, folder);
                    places.push(here.clone());
                }
                [">", file] => places.push(join(&dir, file)),
                ["-c" | "-lc" | "-ec", inner] if depth < MAX_DEPTH => scan(inner, &dir, depth + 1, places),
                _ => {}
            }
        }
        if words.contains(&"git") {
            let made = match (after("clone").as_deref(), after("init").as_deref(), after("worktree").as_deref()) {
                (Some([source]), ..) => source.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']).next(),
                (Some([_, folder, ..]), ..) | (_, Some([folder, ..]), _) | (.., Some(["add", folder, ..])) => {
                    Some(*folder)
                }
                _ => None,
            };
            places.extend(made.map(|folder| join(&here, folder)));
        } else if let Some([folder, ..]) = after("cd").or_else(|| after("pushd")).as_deref()
            && dir.as_os_str().len() < MAX_PATH_BYTES
        {
            dir = join(&dir, folder);
            places.push(dir.clone());
        }
        match end {
            '(' => outer.push(dir.clone()),
            ')' => dir = outer.pop().unwrap_or(dir),
            _ => {}
        }
    }
}

/// The words up to a redirection that are not options.
fn operands<'a>(words: &[&'a str]) -> Vec<&'a str> {
    let mut operands = Vec::new();
    let mut words = words.iter().copied().take_while(|word| *word != ">");
    while let Some(word) = words.next() {
        if TAKE_A_VALUE.contains(&word) {
            words.next();
        } else if !word.starts_with('-') {
            operands.push(word);
        }
    }
    operands
}

/// Each simple command's words, without their quotes, and the character that ends it.
fn commands(script: &str) -> Vec<(Vec<String>, char)> {
    let (mut commands, mut words, mut word) = (Vec::new(), Vec::new(), String::new());
    let mut quote = None;
    let mut chars = script.chars().chain([';']);
    while let Some(char) = chars.next() {
        match (quote, char) {
            (Some(open), _) if open == char => quote = None,
            (None | Some('"'), '\\') => word.extend(chars.next().filter(|escaped| *escaped != '\n')),
            (None, '\'' | '"') => quote = Some(char),
            (None, ' ' | '\t' | '>' | '\n' | ';' | '&' | '|' | '(' | ')') => {
                let is_descriptor = char == '>' && word.parse::<u8>().is_ok();
                words.extend(Some(mem::take(&mut word)).filter(|word| !word.is_empty() && !is_descriptor));
                match char {
                    ' ' | '\t' => {}
                    '>' if words.last().is_some_and(|last| last == ">") => {}
                    '>' => words.push(">".to_owned()),
                    end => commands.push((mem::take(&mut words), end)),
                }
            }
            _ => word.push(char),
        }
    }
    commands
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_name_where_they_work() {
        for (command, wanted) in [
            ("cd 'a b' && cd -P c; ls /etc", &["/p/a b", "/p/a b/c", "/etc"][..]),
            ("(cd a && make); cd b", &["/p/a", "/p/b"]),
            (r"git -C /x\ y status", &["/x y"]),
            ("git clone --depth 1 -b main host:me/tool.git 2>&1 | tail", &["/p/host:me/tool.git", "/p/tool"]),
            ("cd /w\ngit clone -q /source \"the copy\"", &["/w", "/source", "/w/the copy"]),
            ("git init -b main new; git worktree add -b topic ../topic", &["/p/new", "/p/../topic"]),
            ("bash -c 'cd /inner; echo x >>log'", &["/p/cd /inner; echo x >>log", "/inner", "/inner/log"]),
            ("sed -i 1d ../o/f; cp a --target-directory=../q/", &["/p/../o/f", "/p/../q"]),
            ("echo 'cd not-here'; cd", &[]),
        ] {
            let mut places = places(command, Path::new("/p"));
            places.dedup();
            assert_eq!(places, wanted.iter().map(Path::new).collect::<Vec<_>>(), "{command}");
        }
    }
}
