//! A call of a browser tool, checked: what is sent to the server, and what must be asked of the page first.

use abide_core::text::one_line;
use abide_desktop::Stroke;
use serde::Serialize;
use serde_json::{Value, json};
use url::Url;

use super::specs;
use crate::request::Arguments;

/// Keeps one call from having the page asked about without end.
const MAX_ITEMS: usize = 100;

pub struct Step {
    /// As the server takes them.
    pub arguments: Value,
    pub kind: Kind,
}

pub enum Kind {
    /// It changes nothing outside the browser, beyond fetching a page. It starts the browser if need be.
    Browse,
    Touch(Vec<Touch>),
    AcceptDialog,
    Upload(Vec<String>),
    Script,
}

#[derive(Serialize)]
pub struct Touch {
    /// None is the element that has the focus.
    target: Option<String>,
    /// Those that it chooses in a list.
    options: Vec<String>,
    #[serde(skip)]
    pub strokes: Vec<Stroke>,
}

impl Step {
    pub fn parse(tool: &str, arguments: &Value) -> Result<Self, String> {
        let given = Arguments(arguments);
        let spec = specs::find(tool).ok_or_else(|| format!("There is no tool named `{}`.", one_line(tool, 80)))?;
        given.refuse_unknown(tool, &spec.parameters["properties"])?;
        let set = arguments.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        let mut sent: Value = set.map(|(name, value)| (name.clone(), value.clone())).collect();
        let one = |key, options, strokes| -> Result<Kind, String> {
            Ok(Kind::Touch(vec![Touch { target: Some(given.required_name(key)?), options, strokes }]))
        };
        let kind = match tool {
            "browser_navigate" => {
                sent["url"] = address(&given.required_name("url")?)?.into();
                Kind::Browse
            }
            "browser_click" => one("target", Vec::new(), vec![Stroke::Press])?,
            "browser_drag" => one("endTarget", Vec::new(), vec![Stroke::Press])?,
            "browser_select_option" => one("target", texts(&given, "values")?, vec![Stroke::Press])?,
            "browser_type" if given.flag("submit")? == Some(true) => {
                one("target", Vec::new(), vec![Stroke::Type, Stroke::Enter])?
            }
            "browser_type" => one("target", Vec::new(), vec![Stroke::Type])?,
            "browser_fill_form" => {
                let fields = sent["fields"].as_array_mut().filter(|fields| fields.len() <= MAX_ITEMS);
                let fields = fields.ok_or_else(|| format!("`fields` must be a list of up to {MAX_ITEMS} fields."))?;
                Kind::Touch(fields.iter_mut().map(field).collect::<Result<_, _>>()?)
            }
            "browser_press_key" => {
                let strokes = Vec::from_iter(Stroke::of_key(&given.required_name("key")?));
                Kind::Touch(vec![Touch { target: None, options: Vec::new(), strokes }])
            }
            "browser_handle_dialog" if given.flag("accept")? == Some(true) => Kind::AcceptDialog,
            "browser_file_upload" => Kind::Upload(texts(&given, "paths")?),
            "browser_evaluate" => Kind::Script,
            _ => Kind::Browse,
        };
        Ok(Self { arguments: sent, kind })
    }

    /// Whether losing its answer leaves anything in doubt.
    pub fn acts(&self) -> bool {
        !matches!(self.kind, Kind::Browse)
    }
}

/// Other schemes read files, show the browser's own pages, or run a script that nobody has judged.
fn address(text: &str) -> Result<String, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.map(String::from).ok_or_else(|| {
        format!(
            "`url` must start with http:// or https://, and `{}` does not. Serve a file to open it.",
            one_line(text, 80)
        )
    })
}

fn texts(given: &Arguments, key: &str) -> Result<Vec<String>, String> {
    let read = |list: &Value| {
        let list = list.as_array().filter(|list| list.len() <= MAX_ITEMS)?;
        list.iter().map(|text| text.as_str().map(str::to_owned)).collect()
    };
    Ok(given.get(key, &format!("a list of up to {MAX_ITEMS} strings"), read)?.unwrap_or_default())
}

fn field(field: &mut Value) -> Result<Touch, String> {
    let given = Arguments(field);
    let (target, kind, value) =
        (given.required_name("target")?, given.required_name("type")?, given.required_text("value")?);
    // The server fills in a slider as it does a text, whatever the element really is.
    let strokes = vec![if matches!(kind.as_str(), "textbox" | "slider") { Stroke::Type } else { Stroke::Press }];
    let options = if kind == "combobox" { vec![value.clone()] } else { Vec::new() };
    *field = json!({"target": target, "name": target, "type": kind, "value": value});
    Ok(Touch { target: Some(target), options, strokes })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_reaches_files_or_the_servers_process() {
        for (tool, arguments, expected) in [
            ("browser_navigate", json!({"url": "file:///notes.txt"}), "must start with http"),
            ("browser_navigate", json!({"url": " FILE:/notes.txt"}), "must start with http"),
            ("browser_navigate", json!({"url": "view-source:file:///notes.txt"}), "must start with http"),
            ("browser_navigate", json!({"url": "javascript:go()"}), "must start with http"),
            ("browser_navigate", json!({"url": "data:text/html,a"}), "must start with http"),
            ("browser_tabs", json!({"action": "new", "url": "file:///notes.txt"}), "no argument `url`"),
            ("browser_snapshot", json!({"filename": "a"}), "no argument `filename`"),
            ("browser_take_screenshot", json!({"_meta": {"cwd": "/"}}), "no argument `_meta`"),
            ("browser_run_code_unsafe", json!({"code": "1"}), "no tool named"),
            ("browser_fill_form", json!({"fields": ["e1"]}), "`target` is required"),
        ] {
            let error = Step::parse(tool, &arguments).err().unwrap();
            assert!(error.contains(expected), "{tool} {arguments}: {error}");
        }
    }
}
