//! What the model is told about each tool. The schemas keep to the keywords that every provider accepts.

use std::sync::LazyLock;

use abide_core::ToolSpec;
use serde_json::{Map, Value, json};

/// A parameter's name, JSON type and description.
pub type Parameter = (&'static str, &'static str, &'static str);

const PATH: Parameter = ("path", "string", "The file, absolute or relative to the job's folder");
pub const FRESH: Parameter = ("fresh", "boolean", "Run it again even if it already ran before a restart");

static SPECS: LazyLock<[ToolSpec; 7]> = LazyLock::new(|| {
    [
        mutating(
            "shell",
            "Run a bash command in the job's folder. Returns its stdout and stderr, and its exit status unless that \
             is 0. Each call is a new shell, with no stdin and no terminal. A process started with & runs on until \
             the job ends; send its output to a file. In a sandbox, a command cannot see or signal another \
             command's processes, so use `background` for what you may want to end.",
            &[("command", "string", "The command")],
            &[
                ("background", "boolean", "Return at once, and let it run beside you as a unit"),
                ("timeout_s", "integer", "Seconds after which it is ended. Default: 3600, or a week in the background"),
                FRESH,
            ],
        ),
        read_only(
            "read_file",
            "Read a text file, or look at a PNG, JPEG, GIF or WebP image. A long file comes in parts, and each part \
             says how to go on.",
            &[PATH],
            &[("offset", "integer", "The first line, counted from 1"), ("limit", "integer", "The most lines to read")],
        ),
        mutating(
            "write_file",
            "Create a file, or replace all of its content. Missing folders are created.",
            &[PATH, ("content", "string", "The whole content")],
            &[FRESH],
        ),
        mutating(
            "edit_file",
            "Replace one piece of text in a file. The file's line ends are kept.",
            &[
                PATH,
                ("old", "string", "The exact text to replace, with enough around it to occur only once"),
                ("new", "string", "The text to put in its place"),
            ],
            &[FRESH],
        ),
        read_only(
            "search",
            "Search the content of files. Returns path:line:text for each matching line. Skips binary files and \
             what .gitignore lists.",
            &[("pattern", "string", "A regular expression, matched within one line")],
            &[
                ("path", "string", "The folder or file to search. Default: the job's folder"),
                ("glob", "string", "Only files that match, such as *.rs or src/**/*.ts"),
                ("ignore_case", "boolean", "Match upper and lower case alike"),
            ],
        ),
        mutating(
            "http",
            "Make an HTTP request. Returns the status, the headers and the body. GET, HEAD and OPTIONS follow \
             redirects. Private and local addresses are refused unless the settings allow them.",
            &[("url", "string", "The address, starting with http:// or https://")],
            &[
                ("method", "string", "GET, HEAD, OPTIONS, POST, PUT, PATCH or DELETE. Default: GET"),
                ("headers", "object", "Header names and their values, such as Content-Type"),
                ("body", "string", "The request's body"),
                FRESH,
            ],
        ),
        mutating(
            "program",
            include_str!("program/description.txt").trim_end(),
            &[("code", "string", "JavaScript, with top-level await")],
            &[("background", "boolean", "Return at once"), FRESH],
        ),
    ]
});

pub fn specs() -> Vec<ToolSpec> {
    SPECS.to_vec()
}

pub fn find(name: &str) -> Option<&'static ToolSpec> {
    SPECS.iter().find(|tool| tool.name == name)
}

pub fn mutating(name: &str, description: &str, required: &[Parameter], optional: &[Parameter]) -> ToolSpec {
    ToolSpec { read_only: false, ..read_only(name, description, required, optional) }
}

pub fn read_only(name: &str, description: &str, required: &[Parameter], optional: &[Parameter]) -> ToolSpec {
    let property = |(name, kind, about): &Parameter| ((*name).to_owned(), json!({"type": kind, "description": about}));
    let properties: Map<String, Value> = required.iter().chain(optional).map(property).collect();
    let required: Vec<&str> = required.iter().map(|(name, ..)| *name).collect();
    ToolSpec {
        name: name.to_owned(),
        description: description.to_owned(),
        parameters: json!({"type": "object", "properties": properties, "required": required}),
        read_only: true,
    }
}
