//! The browser's tools. They are Playwright's, by name, less each tool and argument that reaches files or its process.

use std::sync::LazyLock;

use abide_core::ToolSpec;
use serde_json::json;

use crate::specs::{FRESH, Parameter, mutating, read_only};

const TARGET: Parameter = ("target", "string", "A ref from the latest snapshot, such as e12, or a CSS selector");
/// A log line or a notification shows it in place of the other arguments, which may hold a password.
const ABOUT: Parameter = ("description", "string", "What this step does, in a few words, with no secret in them");

static SPECS: LazyLock<Vec<ToolSpec>> = LazyLock::new(|| {
    let mut specs = vec![
        mutating(
            "browser_navigate",
            "Open a page in your own background browser. Then read it with browser_snapshot.",
            &[("url", "string", "The address, starting with http:// or https://")],
            &[FRESH],
        ),
        mutating("browser_navigate_back", "Go back one page.", &[], &[FRESH]),
        read_only(
            "browser_snapshot",
            "Read the page as a tree of elements, with the refs that other browser tools take.",
            &[],
            &[TARGET, ("depth", "integer", "The most levels to show")],
        ),
        read_only(
            "browser_find",
            "Show only the parts of the page's snapshot that have a text.",
            &[("text", "string", "The text, in any case")],
            &[],
        ),
        read_only(
            "browser_take_screenshot",
            "Look at the page.",
            &[],
            &[("fullPage", "boolean", "All of the page, and not only what is in view")],
        ),
        read_only("browser_console_messages", "Read the page's console.", &[], &[]),
        read_only(
            "browser_wait_for",
            "Wait until a text appears or goes, or for a time.",
            &[],
            &[
                ("text", "string", "The text that is to appear"),
                ("textGone", "string", "The text that is to go"),
                ("time", "number", "The most seconds to wait, up to 30"),
            ],
        ),
        mutating(
            "browser_click",
            "Click an element.",
            &[TARGET, ABOUT],
            &[("doubleClick", "boolean", "Click twice"), ("button", "string", "left, right or middle"), FRESH],
        ),
        mutating("browser_hover", "Scroll to an element, and point at it.", &[TARGET], &[FRESH]),
        mutating(
            "browser_drag",
            "Drag one element onto another.",
            &[("startTarget", TARGET.1, TARGET.2), ("endTarget", TARGET.1, TARGET.2), ABOUT],
            &[FRESH],
        ),
        mutating(
            "browser_type",
            "Replace the text of a field.",
            &[TARGET, ("text", "string", "The text"), ABOUT],
            &[("submit", "boolean", "Press Enter afterwards"), FRESH],
        ),
        mutating(
            "browser_fill_form",
            "Fill several fields. The value of a checkbox or radio is \"true\" or \"false\", and that of a combobox is \
             an option's text.",
            &[("fields", "array", "The fields, in order"), ABOUT],
            &[FRESH],
        ),
        mutating(
            "browser_select_option",
            "Choose in a drop-down list.",
            &[TARGET, ("values", "array", "The options' texts or values"), ABOUT],
            &[FRESH],
        ),
        mutating(
            "browser_press_key",
            "Press a key in the element that has the focus.",
            &[("key", "string", "Such as Enter, PageDown or Control+a")],
            &[FRESH],
        ),
        mutating(
            "browser_handle_dialog",
            "Answer the page's alert, confirm or prompt dialog.",
            &[("accept", "boolean", "Accept it, or else dismiss it"), ABOUT],
            &[("promptText", "string", "The answer to a prompt"), FRESH],
        ),
        mutating(
            "browser_file_upload",
            "Answer the file chooser that a click has opened.",
            &[],
            &[("paths", "array", "Files in the job's folder. Leave it out to cancel"), FRESH],
        ),
        mutating(
            "browser_evaluate",
            "Run JavaScript in the page, and return its result. Prefer the other tools: this one may need approval.",
            &[("function", "string", "Such as () => document.title")],
            &[FRESH],
        ),
        mutating(
            "browser_tabs",
            "List, open, select or close tabs.",
            &[("action", "string", "list, new, select or close")],
            &[("index", "integer", "The tab to select or close"), FRESH],
        ),
    ];
    let kinds = ["textbox", "checkbox", "radio", "combobox", "slider"];
    let field = json!({"type": "object", "required": ["target", "type", "value"], "properties": {
        "target": {"type": "string", "description": TARGET.2},
        "type": {"type": "string", "enum": kinds},
        "value": {"type": "string"},
    }});
    let parameters = specs.iter_mut().filter_map(|spec| spec.parameters["properties"].as_object_mut()).flatten();
    for (name, list) in parameters.filter(|(_, parameter)| parameter["type"] == "array") {
        list["items"] = if name == "fields" { field.clone() } else { json!({"type": "string"}) };
    }
    specs
});

pub fn browser_specs() -> Vec<ToolSpec> {
    SPECS.clone()
}

pub fn find(name: &str) -> Option<&'static ToolSpec> {
    SPECS.iter().find(|tool| tool.name == name)
}
