//! A window's elements as the model reads them, and the numbers by which it names them.

use abide_core::{Hash, text};
use anyhow::{Result, bail};

use super::tree::{Apps, Node, State, Tree};

/// A number has four digits for which element it is, and four for what it is called. So nothing has to be remembered,
/// and an element that is renamed no longer answers to it.
const HALF: u32 = 10_000;
const MAX_LABEL_CHARS: usize = 300;
const MAX_INDENT: usize = 20;
const STATES: [(State, &str); 6] = [
    (State::Focused, "focused"),
    (State::Checked, "checked"),
    (State::Pressed, "pressed"),
    (State::Selected, "selected"),
    (State::Expanded, "expanded"),
    (State::Default, "default"),
];

fn digits(text: String) -> u32 {
    Hash::of(text).to_string().bytes().fold(0, |sum: u32, byte| sum.wrapping_mul(31).wrapping_add(byte.into())) % HALF
}

fn which(node: &Node) -> u32 {
    digits(format!("{} {}", node.object.owner, node.object.path))
}

fn number(node: &Node, label: &str) -> u32 {
    which(node) * HALF + digits(format!("{} {} {label}", node.object.path, node.role))
}

pub fn find<'a>(apps: &mut Apps, tree: &'a Tree, wanted: u32) -> Result<&'a Node> {
    let mut found = Vec::new();
    for node in tree.nodes.iter().filter(|node| which(node) == wanted / HALF) {
        found.extend((number(node, &apps.label(node)?) == wanted).then_some(node));
    }
    match found[..] {
        [node, ref others @ ..] if others.iter().all(|other| other.object == node.object) => Ok(node),
        _ => bail!("the window has no element {wanted} in view, or it has changed; read the window again"),
    }
}

/// One line an element, but none for those that only lay others out.
pub fn list(apps: &mut Apps, tree: &Tree) -> Result<String> {
    let (mut lines, mut above) = (Vec::new(), Vec::new());
    for node in &tree.nodes {
        above.retain(|depth| *depth < node.depth);
        let (label, text) = (apps.label(node)?, apps.text(node)?);
        if label.is_empty() && text.trim().is_empty() && !node.is_control() && !node.takes_text() {
            continue;
        }
        let (indent, role) = (" ".repeat(above.len().min(MAX_INDENT)), text::one_line(&apps.role_name(node)?, 40));
        let mut line = format!("{indent}{} {role} {:?}", number(node, &label), text::one_line(&label, MAX_LABEL_CHARS));
        let states = STATES.iter().filter(|(state, _)| node.is(*state)).map(|(_, word)| *word);
        line.extend(states.chain((!node.is(State::Sensitive)).then_some("disabled")).map(|word| format!(", {word}")));
        if !text.is_empty() && (text.trim() != label || label.len() > MAX_LABEL_CHARS) {
            line += &format!(": {text:?}");
        }
        lines.push(line);
        above.push(node.depth);
    }
    lines.extend(tree.is_cut.then(|| "[The window has more than this. A screenshot shows the rest.]".into()));
    Ok(lines.join("\n"))
}
