//! The `desktop` tool's description, and its arguments, checked. Each error is written for the model.

use std::time::Duration;

use abide_core::{DESKTOP_TOOL, ToolSpec, text};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::ActionKind;
use crate::accessibility::TreeStep;
use crate::x11::{Chord, Point};

/// About a minute of typing, during which the display is nobody else's.
const MAX_TEXT_CHARS: usize = 10_000;
const MAX_DRAG: Duration = Duration::from_secs(30);
const DEFAULT_DRAG_S: f64 = 0.5;
const ACTIONS: [&str; 12] =
    ["screenshot", "windows", "move", "click", "drag", "scroll", "type", "key", "focus", "read", "press", "set_text"];
/// Both are in the order of X11's buttons.
const BUTTONS: [&str; 3] = ["left", "middle", "right"];
const DIRECTIONS: [&str; 4] = ["up", "down", "left", "right"];

pub fn spec() -> ToolSpec {
    let number = |about: &str| json!({"type": "integer", "description": about});
    let one_of = |about: &str, words: &[&str]| json!({"type": "string", "enum": words, "description": about});
    let properties = json!({
        "action": one_of("What to do", &ACTIONS),
        "x": number("For move, click, drag and scroll: pixels from the screenshot's left edge"),
        "y": number("Pixels from its top edge"),
        "to_x": number("Where a drag ends"),
        "to_y": number("Where a drag ends"),
        "seconds": {"type": "number", "description": "How long a drag takes. Default: 0.5"},
        "button": one_of("For click and drag. Default: left", &BUTTONS),
        "count": number("Clicks (default 1), or notches to scroll (default 3)"),
        "direction": one_of("For scroll", &DIRECTIONS),
        "text": {"type": "string", "description": "For type and set_text: any text. A typed newline presses Enter"},
        "keys": {"type": "string", "description": "For key: such as Enter, F5 or ctrl+shift+t"},
        "window": number("For focus, read, press and set_text: a number from the list of windows"),
        "element": number("For press and set_text: the number that read gave it"),
        "fresh": {"type": "boolean", "description": "Do it again even if it was already done before a restart"},
    });
    ToolSpec {
        name: DESKTOP_TOOL.into(),
        description: "Look at an X11 display, and use its mouse and keyboard. Take a screenshot first, and again to \
                      check what an action did. Keys go to the window that has the focus. `read` lists a window's \
                      elements, and `press` and `set_text` work them without the mouse, the keyboard or the focus."
            .into(),
        parameters: json!({"type": "object", "properties": properties, "required": ["action"]}),
        read_only: false,
    }
}

/// Points are in a screenshot's pixels.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = DesktopInput)]
pub struct Arguments {
    /// `move`, `click`, `drag`, `scroll`, `type`, `key` or `focus`.
    action: String,
    x: Option<f64>,
    y: Option<f64>,
    to_x: Option<f64>,
    to_y: Option<f64>,
    seconds: Option<f64>,
    button: Option<String>,
    count: Option<f64>,
    direction: Option<String>,
    text: Option<String>,
    keys: Option<String>,
    window: Option<u32>,
    #[schema(ignore)]
    element: Option<u32>,
    #[serde(rename = "fresh")]
    #[schema(ignore)]
    _fresh: Option<bool>,
}

#[derive(Clone)]
pub enum Step {
    Screenshot,
    Windows,
    Move(Point),
    /// Button 1 is the left one.
    Click {
        at: Point,
        button: u8,
        count: u8,
    },
    Drag {
        from: Point,
        to: Point,
        button: u8,
        time: Duration,
    },
    /// X11 has a button for each direction.
    Scroll {
        at: Point,
        button: u8,
        count: u8,
    },
    Type(String),
    Key(Chord),
    Focus(u32),
    /// In the window with that number.
    Tree(u32, TreeStep),
}

impl Step {
    pub(crate) fn parse(arguments: &Value) -> Result<Self, String> {
        let wrong =
            |error: serde_json::Error| format!("The arguments are wrong: {}.", text::one_line(&error.to_string(), 300));
        Arguments::deserialize(arguments).map_err(wrong)?.try_into()
    }

    pub fn kind(&self) -> ActionKind {
        match self {
            Self::Screenshot | Self::Windows => ActionKind::Look,
            Self::Move(_) => ActionKind::Move,
            Self::Click { .. } => ActionKind::Click,
            Self::Drag { .. } => ActionKind::Drag,
            Self::Scroll { .. } => ActionKind::Scroll,
            Self::Type(_) => ActionKind::Type,
            Self::Key(_) => ActionKind::Key,
            Self::Focus(_) => ActionKind::Focus,
            Self::Tree(_, step) => step.kind(),
        }
    }

    /// Where the pointer acts.
    pub(crate) fn points(&self) -> Vec<Point> {
        match *self {
            Self::Move(at) | Self::Click { at, .. } | Self::Scroll { at, .. } => vec![at],
            Self::Drag { from, to, .. } => vec![from, to],
            Self::Screenshot | Self::Windows | Self::Type(_) | Self::Key(_) | Self::Focus(_) | Self::Tree(..) => {
                Vec::new()
            }
        }
    }
}

impl TryFrom<Arguments> for Step {
    type Error = String;

    fn try_from(given: Arguments) -> Result<Self, String> {
        let needs = |names: &str| format!("`{}` needs {names}.", given.action);
        let point = |x: Option<f64>, y: Option<f64>, names| {
            x.zip(y).map(|(x, y)| Point { x: x.round() as i32, y: y.round() as i32 }).ok_or_else(|| needs(names))
        };
        let at = || point(given.x, given.y, "`x` and `y`");
        let button = || place("button", given.button.as_deref().unwrap_or("left"), &BUTTONS);
        let count = |default: u8, max: u8| match given.count {
            None => Ok(default),
            Some(count) if (1.0..=f64::from(max)).contains(&count) && count.fract() == 0.0 => Ok(count as u8),
            Some(_) => Err(needs(&format!("a whole `count` from 1 to {max}"))),
        };
        let in_tree = |step| given.window.map(|window| Self::Tree(window, step)).ok_or_else(|| needs("`window`"));
        let element = || given.element.ok_or_else(|| needs("`element`"));
        Ok(match given.action.as_str() {
            "screenshot" => Self::Screenshot,
            "windows" => Self::Windows,
            "move" => Self::Move(at()?),
            "click" => Self::Click { at: at()?, button: button()?, count: count(1, 3)? },
            "drag" => {
                let time = Duration::try_from_secs_f64(given.seconds.unwrap_or(DEFAULT_DRAG_S)).ok();
                let wrong = || needs(&format!("`seconds` from 0 to {}", MAX_DRAG.as_secs()));
                let time = time.filter(|time| *time <= MAX_DRAG).ok_or_else(wrong)?;
                let to = point(given.to_x, given.to_y, "`to_x` and `to_y`")?;
                Self::Drag { from: at()?, to, button: button()?, time }
            }
            "scroll" => {
                let direction = given.direction.as_deref().ok_or_else(|| needs("`direction`"))?;
                let button = 3 + place("direction", direction, &DIRECTIONS)?;
                Self::Scroll { at: at()?, button, count: count(3, 100)? }
            }
            "type" => Self::Type(typable(given.text.as_deref().ok_or_else(|| needs("`text`"))?)?),
            "key" => Self::Key(given.keys.as_deref().ok_or_else(|| needs("`keys`"))?.parse()?),
            "focus" => Self::Focus(given.window.ok_or_else(|| needs("`window`"))?),
            "read" => in_tree(TreeStep::Read)?,
            "press" => in_tree(TreeStep::Press(element()?))?,
            "set_text" => {
                let text = typable(given.text.as_deref().ok_or_else(|| needs("`text`"))?)?;
                in_tree(TreeStep::SetText(element()?, text))?
            }
            other => {
                return Err(format!(
                    "There is no action `{}`. There are: {}.",
                    text::one_line(other, 80),
                    ACTIONS.join(", ")
                ));
            }
        })
    }
}

/// Counted from 1.
fn place(name: &str, word: &str, words: &[&str]) -> Result<u8, String> {
    let found = (1..).zip(words).find(|(_, known)| known.eq_ignore_ascii_case(word.trim()));
    found.map(|(place, _)| place).ok_or_else(|| format!("`{name}` must be one of: {}.", words.join(", ")))
}

fn typable(text: &str) -> Result<String, String> {
    let text = text.replace("\r\n", "\n");
    if text.chars().count() > MAX_TEXT_CHARS {
        return Err(format!("`text` can be {MAX_TEXT_CHARS} characters at most. Type it in parts."));
    }
    if text.contains(|c: char| c.is_control() && c != '\n' && c != '\t') {
        return Err("`text` holds a control character other than a newline or a tab. Use `key` for that.".into());
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrong_arguments_are_named() {
        for (arguments, expected) in [
            (json!({"action": "clik"}), "no action `clik`"),
            (json!({"action": "click", "x": 1}), "`click` needs `x` and `y`"),
            (json!({"action": "click", "x": 1, "y": 1, "count": 0}), "from 1 to 3"),
            (json!({"action": "click", "x": 1, "y": 1, "buton": "left"}), "unknown field `buton`"),
            (json!({"action": "drag", "x": 1, "y": 1, "to_x": 2, "to_y": 2, "seconds": 1e30}), "from 0 to 30"),
            (json!({"action": "scroll", "x": 1, "y": 1, "direction": "in"}), "one of: up, down"),
            (json!({"action": "type", "text": "a\u{1b}"}), "control character"),
            (json!({"action": "type", "text": "ä".repeat(10_001)}), "10000 characters at most"),
            (json!({"action": "key", "keys": "ctrl+enetr"}), "no key `enetr`"),
        ] {
            let error = Step::parse(&arguments).err().unwrap();
            assert!(error.contains(expected), "{error}");
        }
    }
}
