//! Whether a step in a page or an app is sensitive, from what the page or the app says of the element.

use abide_core::{TYPES_PASSWORD, text};
use serde::Deserialize;

/// Keeps a long label from burying the reason that quotes it.
const SHOWN_CHARS: usize = 120;

/// What a label says that its element does, in English, German, French and Spanish. `_` joins the words of a phrase.
const VERBS: [(&str, &str); 3] = [
    (
        "pays",
        "pay buy purchase checkout check_out donate subscribe transfer withdraw refund book_now order_now place_order \
         place_your_order place_bid confirm_order complete_order confirm_payment make_payment make_a_payment \
         bezahlen kaufen bestellen überweisen payer acheter commander pagar comprar",
    ),
    (
        "deletes",
        "delete remove erase discard destroy trash wipe purge uninstall revoke terminate close_account \
         löschen entfernen papierkorb supprimer effacer corbeille eliminar borrar papelera",
    ),
    (
        "sends",
        "send resend submit post repost publish share reply tweet invite \
         senden absenden abschicken veröffentlichen envoyer publier enviar publicar",
    ),
];
/// Enter in a field of such a name sends what it holds.
const MESSAGES: &str = "message comment chat nachricht kommentar commentaire mensaje comentario";

/// It never holds what a field contains, so no reason can show a password.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Element {
    pub label: String,
    /// It takes text.
    pub editable: bool,
    pub password: bool,
    /// It asks for a payment card's details.
    pub card: bool,
    /// Pressing it submits `form`.
    pub submits: bool,
    /// What Enter in it sets off.
    pub form: Form,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Form {
    /// The label of its default button.
    pub button: String,
    pub posts: bool,
    pub card: bool,
}

/// What a step does to an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stroke {
    Press,
    Type,
    Enter,
    /// The space bar, which presses a button.
    Space,
    /// Delete or Backspace.
    Erase,
}

impl Stroke {
    /// For a key as browsers name it, after any modifiers: `Control+Enter`. None if it only moves about.
    pub fn of_key(keys: &str) -> Option<Self> {
        let key = keys.rsplit('+').next().unwrap_or(keys).to_lowercase();
        match key.trim_start_matches("numpad").trim_start_matches("arrow") {
            "enter" | "\n" | "\r" => Some(Self::Enter),
            "space" | " " => Some(Self::Space),
            "delete" | "backspace" => Some(Self::Erase),
            "tab" | "escape" | "left" | "right" | "up" | "down" | "home" | "end" | "pageup" | "pagedown" => None,
            _ => Some(Self::Type),
        }
    }
}

impl Element {
    /// Words that finish "This needs approval because it …". `place` is the site or the app.
    pub fn harm(&self, stroke: Stroke, place: &str) -> Option<String> {
        let (does, label) = match (stroke, self.editable) {
            (Stroke::Type, _) | (Stroke::Space | Stroke::Erase, true) => (self.secret()?, &self.label),
            (Stroke::Erase, false) => ("deletes what is selected", &self.label),
            (Stroke::Press, true) => return None,
            (Stroke::Press | Stroke::Space, false) => {
                self.said().or_else(|| self.submitted().filter(|_| self.submits))?
            }
            (Stroke::Enter, false) => self.said().or_else(|| self.submitted())?,
            (Stroke::Enter, true) => self
                .submitted()
                .or_else(|| self.said())
                .or_else(|| says(&self.label, MESSAGES).then_some(("sends", &self.label)))?,
        };
        Some(match shown(label) {
            label if label.is_empty() => format!("{does} (in {})", shown(place)),
            label => format!("{does} (\"{label}\" in {})", shown(place)),
        })
    }

    fn secret(&self) -> Option<&'static str> {
        let password = self.password.then_some(TYPES_PASSWORD);
        password.or(self.card.then_some("types a payment card's details"))
    }

    fn said(&self) -> Option<(&'static str, &String)> {
        Some((verb(&self.label)?, &self.label))
    }

    fn submitted(&self) -> Option<(&'static str, &String)> {
        let Form { button, posts, card } = &self.form;
        Some((card.then_some("pays").or_else(|| verb(button)).or(posts.then_some("sends a form"))?, button))
    }
}

/// Whether the text speaks of paying, deleting or sending.
pub fn verb(text: &str) -> Option<&'static str> {
    VERBS.iter().find(|(_, words)| says(text, words)).map(|(verb, _)| *verb)
}

pub(crate) fn shown(label: &str) -> String {
    text::spelt_out(&text::one_line(label, SHOWN_CHARS))
}

fn says(text: &str, phrases: &str) -> bool {
    let text = text.to_lowercase();
    let words: Vec<&str> = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let joined = format!("_{}_", words.join("_"));
    phrases.split_whitespace().any(|phrase| joined.contains(&format!("_{phrase}_")))
}

#[cfg(test)]
mod tests {
    use super::Stroke::*;
    use super::*;

    fn button(label: &str) -> Element {
        Element { label: label.into(), ..Element::default() }
    }

    fn field(label: &str, button: &str, posts: bool) -> Element {
        Element { editable: true, form: Form { button: button.into(), posts, card: false }, ..self::button(label) }
    }

    #[test]
    fn only_whole_words_and_phrases_count() {
        for (labels, expected) in [
            (&["Pay $12", "PLACE\u{a0} YOUR\norder", "Check-out", "Jetzt kaufen"][..], Some("pays")),
            (&["Delete…", "Move to Trash", "icon fa-trash", "LÖSCHEN"], Some("deletes")),
            (&["Send", "Reply all", "Envoyer"], Some("sends")),
            (&["", "Display", "Sender", "Deleted items", "Order history", "Payment methods", "Postcode"], None),
        ] {
            labels.iter().for_each(|label| assert_eq!(verb(label), expected, "{label}"));
        }
    }

    #[test]
    fn a_step_is_judged_by_what_it_would_set_off() {
        let password = Element { password: true, ..field("PIN", "", false) };
        let in_post = Element { editable: false, ..field("Next", "Next", true) };
        let card_form = Form { card: true, ..in_post.form.clone() };
        for (element, stroke, expected) in [
            (&password, Type, "types into a password field (\"PIN\" in here)"),
            (&password, Space, "types into a password field (\"PIN\" in here)"),
            (&password, Press, ""),
            (&Element { card: true, ..field("", "", false) }, Type, "types a payment card's details (in here)"),
            (&button("Delete"), Press, "deletes (\"Delete\" in here)"),
            (&button("Delete"), Space, "deletes (\"Delete\" in here)"),
            (&button("Delete"), Enter, "deletes (\"Delete\" in here)"),
            (&button("a.txt"), Erase, "deletes what is selected (\"a.txt\" in here)"),
            (&field("Send to", "Send", true), Type, ""),
            (&field("Send to", "Send", true), Press, ""),
            (&field("Send to", "Send", true), Erase, ""),
            (&field("Amount", "Pay", false), Enter, "pays (\"Pay\" in here)"),
            (&field("Message #team", "", false), Enter, "sends (\"Message #team\" in here)"),
            (&field("Query", "Search", false), Enter, ""),
            (&in_post, Press, ""),
            (&in_post, Enter, "sends a form (\"Next\" in here)"),
            (&Element { submits: true, ..in_post.clone() }, Press, "sends a form (\"Next\" in here)"),
            (&Element { submits: true, form: card_form, ..in_post.clone() }, Press, "pays (\"Next\" in here)"),
        ] {
            assert_eq!(element.harm(stroke, "here").unwrap_or_default(), expected, "{stroke:?} {element:?}");
        }
    }

    #[test]
    fn keys_are_known_by_their_names() {
        for (keys, expected) in [
            (&["Enter", "Control+Enter", "NumpadEnter", "\n"][..], Some(Enter)),
            (&["Space", " "], Some(Space)),
            (&["Shift+Delete", "BackSpace"], Some(Erase)),
            (&["a", "+", "Control+v", "Numpad1"], Some(Type)),
            (&["Shift+Tab", "ArrowDown", "PageDown", "Escape"], None),
        ] {
            keys.iter().for_each(|key| assert_eq!(Stroke::of_key(key), expected, "{key:?}"));
        }
    }
}
