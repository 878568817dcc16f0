//! Programs that run other commands.

use crate::judge::args::Args;
use crate::judge::{DOWNLOAD, UNKNOWN, listed};

const SHELLS: &str = "sh bash dash ash zsh ksh mksh";
/// Their code is not read, but one that is handed a download is seen.
const INTERPRETERS: &str = "python python2 python3 node ruby perl php fish";
/// Each start folder and each `-exec` of a `find` makes a command. This keeps their product small.
const MAX_FIND_BYTES: usize = 1 << 18;
/// What `fd` and `parallel` replace with a path, or with a part of one.
const PLACEHOLDERS: [&str; 7] = ["{}", "{.}", "{/}", "{//}", "{/.}", "{1}", "{2}"];

/// Wrappers that only change how a command runs: their options with a value, and their operands before the command.
const PLAIN: &[(&str, &str, usize)] = &[
    ("command builtin nohup setsid busybox unbuffer chronic", "", 0),
    ("exec", "-a", 0),
    ("env", "-u --unset -C --chdir -S --split-string", 0),
    ("time", "-f --format -o --output", 0),
    ("timeout", "-s --signal -k --kill-after", 1),
    ("nice ionice", "-n --adjustment -c --class", 0),
    ("stdbuf", "-i -o -e", 0),
    ("taskset chrt", "", 1),
    ("flock", "-w --timeout -E", 1),
    ("watch", "-n --interval", 0),
    ("xargs", "-a --arg-file -d --delimiter -E -I -L -n --max-args -P --max-procs -s --max-chars", 0),
];

/// Wrappers that do something of their own: the subcommands that make them one, and their options with a value.
const OTHERS: &[(&str, &str, &str)] = &[
    ("sudo doas pkexec", "", "-u --user -g --group -C -D --chdir -h -p -R -T -U"),
    ("npx bunx pnpx uvx", "", "-p --package -c --call --from --with --python"),
    ("npm pnpm yarn bun bundle", "exec dlx x", "-p --package -c --call -w --workspace"),
    ("uv poetry pipenv pdm pipx conda", "run", "--with -p --python --project --extra --group -n --name"),
    ("strace ltrace", "", "-o -e -p -s"),
    ("xvfb-run", "", "-s -n -f -e"),
];

pub enum Inner<'a> {
    /// The command's own last words.
    Rest(&'a [String]),
    Built(Vec<String>),
    /// With `$1` and so on, unless it keeps those of its shell.
    Script(String, Option<&'a [String]>),
}

#[derive(Default)]
pub struct Runs<'a> {
    pub inner: Vec<Inner<'a>>,
    /// The folder that they run in, if it is another.
    pub dir: Option<&'a str>,
    /// Whether it does nothing but run them, and so needs no allow rule of its own.
    pub transparent: bool,
    /// Whether a `cd` or an assignment in them lasts.
    pub same_shell: bool,
    /// How many of the command's last words belong to them.
    pub handed_on: usize,
}

impl<'a> Runs<'a> {
    fn only(inner: Inner<'a>, handed_on: usize) -> Self {
        Self { inner: vec![inner], transparent: true, handed_on, ..Self::default() }
    }
}

/// `input` is what the command is fed.
pub fn runs<'a>(name: &str, args: &'a [String], input: &str) -> Runs<'a> {
    let script = |text: &str| Runs::only(Inner::Script(text.into(), None), args.len());
    match name {
        "eval" => Runs { same_shell: true, ..script(&args.join(" ")) },
        "trap" => match Args::leading(args, "").1 {
            [action, _, ..] if action != "-" => Runs { transparent: false, ..script(action) },
            _ => Runs::default(),
        },
        "source" | "." => match args.first() {
            Some(file) if file.contains(DOWNLOAD) => script(DOWNLOAD),
            Some(file) if file == "/dev/stdin" => script(input),
            _ => Runs::default(),
        },
        "su" => Args::parse(args, "-c --command -s")
            .values("-c --command")
            .next()
            .map_or_else(Runs::default, |text| Runs { transparent: false, ..script(text) }),
        "find" => find(args),
        "fd" | "fdfind" => fd(args),
        "parallel" => parallel(args, input),
        "git" => git(args),
        _ if listed(SHELLS, name) => shell(args, input),
        _ if listed(INTERPRETERS, name) => {
            let (options, rest) = Args::leading(args, "-c -e -E -m -p -r --eval");
            let code = options.values("-c -e -E -m -p -r --eval").next().or(rest.first().map(String::as_str));
            if code.filter(|code| *code != "-").unwrap_or(input) == DOWNLOAD {
                script(DOWNLOAD)
            } else if options.has("-m") {
                let module = args.iter().position(|arg| arg == "-m").map_or(&[][..], |at| &args[at + 1..]);
                Runs { transparent: false, ..Runs::only(Inner::Rest(module), module.len()) }
            } else {
                Runs::default()
            }
        }
        _ => plain(name, args).or_else(|| other(name, args)).unwrap_or_default(),
    }
}

fn shell<'a>(args: &'a [String], input: &str) -> Runs<'a> {
    let (options, rest) = Args::leading(args, "-o -O --rcfile --init-file");
    let (script, arguments) = match rest {
        _ if options.has("-n --version --help") => return Runs::default(),
        [script, rest @ ..] if options.has("-c") => (script.as_str(), rest.get(1..).unwrap_or_default()),
        [file, ..] if file.contains(DOWNLOAD) => (DOWNLOAD, rest),
        [file, rest @ ..] if listed("- /dev/stdin", file) => (input, rest),
        _ if rest.is_empty() || options.has("-s") => (input, rest),
        _ => return Runs::default(),
    };
    Runs::only(Inner::Script(script.into(), Some(arguments)), args.len())
}

fn plain<'a>(name: &str, args: &'a [String]) -> Option<Runs<'a>> {
    let (_, valued, operands) = PLAIN.iter().find(|(names, ..)| listed(names, name))?;
    let (options, rest) = Args::leading(args, valued);
    let rest = rest.get(*operands..)?;
    let inner = match (name, rest) {
        ("env", _) if options.has("-S --split-string") => {
            let words = options.values("-S --split-string").chain(rest.iter().map(String::as_str));
            Inner::Script(words.collect::<Vec<_>>().join(" "), None)
        }
        (_, []) => return None,
        ("command", _) if options.has("-v -V") => return None,
        ("flock", [option, script]) if listed("-c --command", option) => Inner::Script(script.clone(), None),
        ("watch", _) => Inner::Script(rest.join(" "), None),
        ("xargs", _) => Inner::Built(match options.values("-I").find(|mark| !mark.is_empty()) {
            Some(mark) => rest.iter().map(|word| word.replace(mark, UNKNOWN)).collect(),
            None => [rest, &[UNKNOWN.into()]].concat(),
        }),
        _ => Inner::Rest(rest),
    };
    let dir = options.values("-C --chdir").next();
    Some(Runs { dir, same_shell: listed("command builtin", name), ..Runs::only(inner, rest.len()) })
}

fn other<'a>(name: &str, args: &'a [String]) -> Option<Runs<'a>> {
    let (_, subcommands, valued) = OTHERS.iter().find(|(names, ..)| listed(names, name))?;
    let args = match args.split_first() {
        _ if subcommands.is_empty() => args,
        Some((first, rest)) if listed(subcommands, first) => rest,
        _ => return None,
    };
    let (options, rest) = Args::leading(args, valued);
    let inner = options.values("-c --call").find(|script| !script.is_empty());
    let inner = inner.map_or(Inner::Rest(rest), |script| Inner::Script(script.into(), None));
    Some(Runs { transparent: false, ..Runs::only(inner, rest.len()) })
}

fn git(args: &[String]) -> Runs<'_> {
    let Some((subcommand, args)) = args.split_first() else { return Runs::default() };
    let script = |text: &str| Inner::Script(text.into(), None);
    let (inner, handed_on) = match (subcommand.as_str(), Args::leading(args, "").1) {
        ("rebase", _) => (Args::parse(args, "-x --exec -X -s").values("-x --exec").map(script).collect(), 0),
        ("submodule", [action, rest @ ..]) if action == "foreach" => match Args::leading(rest, "").1 {
            [only] => (vec![script(only)], 1),
            words => (vec![Inner::Rest(words)], words.len()),
        },
        ("bisect", [action, words @ ..]) if action == "run" => (vec![Inner::Rest(words)], words.len()),
        _ => (Vec::new(), 0),
    };
    Runs { inner, handed_on, ..Runs::default() }
}

fn fd(args: &[String]) -> Runs<'_> {
    let commands = args.split(|arg| arg == ";").filter_map(|part| {
        part.iter().position(|arg| listed("-x --exec -X --exec-batch", arg)).map(|at| &part[at + 1..])
    });
    Runs { inner: commands.map(|words| Inner::Built(filled(words))).collect(), ..Runs::default() }
}

fn parallel<'a>(args: &'a [String], input: &str) -> Runs<'a> {
    let valued =
        "-j --jobs -P -n -N -L -a --arg-file -d -C --colsep --halt --joblog --results --timeout --delay --retries";
    let rest = Args::leading(args, valued).1;
    let (command, values) = rest.split_at(rest.iter().take_while(|word| !word.starts_with(":::")).count());
    // Without a command, each value is one.
    let script = match (command, values) {
        ([], []) => input.into(),
        ([], [_, values @ ..]) => values.join("\n"),
        _ => filled(command).join(" "),
    };
    Runs::only(Inner::Script(script, None), rest.len())
}

/// With unknown text for each placeholder, or at the end if there is none.
fn filled(words: &[String]) -> Vec<String> {
    let fill = |word: &String| PLACEHOLDERS.iter().fold(word.clone(), |word, mark| word.replace(mark, UNKNOWN));
    let filled: Vec<_> = words.iter().map(fill).collect();
    if filled == words { [words, &[UNKNOWN.into()]].concat() } else { filled }
}

/// What a `find` may come upon: anything in each of its start folders.
pub fn found(args: &[String]) -> Vec<String> {
    let args = args.iter().skip_while(|arg| listed("-H -L -P", arg));
    let folders = args.take_while(|arg| !arg.starts_with(['-', '(', '!']));
    let found: Vec<_> = folders.map(|folder| format!("{folder}/{UNKNOWN}")).collect();
    if found.is_empty() { vec![format!("./{UNKNOWN}")] } else { found }
}

fn find(args: &[String]) -> Runs<'_> {
    let mut found = found(args);
    let length = |words: &[String]| words.iter().map(String::len).sum::<usize>();
    if length(&found).saturating_mul(length(args)) > MAX_FIND_BYTES {
        found = vec![UNKNOWN.into()];
    }
    let commands = args.split(|arg| arg == ";" || arg == "+").filter_map(|part| {
        part.iter().position(|arg| listed("-exec -execdir -ok -okdir", arg)).map(|at| &part[at + 1..])
    });
    let with = |words: &[String], path: &str| Inner::Built(words.iter().map(|word| word.replace("{}", path)).collect());
    Runs {
        inner: commands.flat_map(|words| found.iter().map(move |path| with(words, path))).collect(),
        ..Runs::default()
    }
}
