//! Pressing keys. A character that the layout lacks is put on a key that the keyboard does not have.

use std::collections::VecDeque;
use std::str::FromStr;
use std::thread::sleep;
use std::time::{Duration, Instant};

use abide_core::text::one_line;
use anyhow::Result;
use x11rb::connection::Connection;
use x11rb::protocol::xproto::{AtomEnum, ConnectionExt as _, KeyButMask, PropMode};
use x11rb::wrapper::ConnectionExt as _;

use super::X;

/// An app looks a key up when it gets round to the event, so the key must keep its meaning for a while.
const MEANING_LASTS: Duration = Duration::from_millis(400);
const MAX_CHORD_KEYS: usize = 6;
/// XKB keeps the layout in use in these bits of the state.
const GROUP_BITS: u16 = 0x6000;

pub const TAB: u32 = 0xff09;
pub const RETURN: u32 = 0xff0d;
pub const SPACE: u32 = 0x20;
pub const BACKSPACE: u32 = 0xff08;
pub const DELETE: u32 = 0xffff;
pub const INSERT: u32 = 0xff63;
const F1: u32 = 0xffbe;
const SHIFT: u32 = 0xffe1;
const CAPS_LOCK: u32 = 0xffe5;
/// The keysyms of keys that type nothing, and so are the same in every layout.
const FUNCTIONS: std::ops::RangeInclusive<u32> = 0xff00..=0xffff;
const UNICODE: u32 = 0x0100_0000;
const NAMES: [(&str, u32); 23] = [
    ("ctrl control controll", 0xffe3),
    ("shift shiftl", SHIFT),
    ("alt altl option", 0xffe9),
    ("super superl meta win cmd command", 0xffeb),
    ("enter return", RETURN),
    ("tab", TAB),
    ("esc escape", 0xff1b),
    ("backspace", BACKSPACE),
    ("delete del", DELETE),
    ("insert", INSERT),
    ("home", 0xff50),
    ("end", 0xff57),
    ("pageup pgup prior", 0xff55),
    ("pagedown pgdn next", 0xff56),
    ("left arrowleft", 0xff51),
    ("up arrowup", 0xff52),
    ("right arrowright", 0xff53),
    ("down arrowdown", 0xff54),
    ("menu", 0xff67),
    ("print", 0xff61),
    ("space", SPACE),
    ("plus", 0x2b),
    ("minus", 0x2d),
];

/// The keysyms of keys that are down together.
#[derive(Clone, Debug, PartialEq)]
pub struct Chord(pub Vec<u32>);

impl Chord {
    pub fn of_char(c: char) -> Self {
        Self(vec![keysym(c)])
    }
}

fn keysym(c: char) -> u32 {
    match c {
        '\n' => RETURN,
        '\t' => TAB,
        ..='\u{ff}' => c.into(),
        _ => UNICODE + u32::from(c),
    }
}

impl FromStr for Chord {
    type Err = String;

    fn from_str(keys: &str) -> Result<Self, String> {
        let keys = keys.trim();
        let keys = keys
            .strip_suffix('+')
            .filter(|rest| rest.is_empty() || rest.ends_with('+'))
            .map_or(keys.into(), |rest| format!("{rest}plus"));
        let names = Vec::from_iter(keys.split('+').map(str::trim).take(MAX_CHORD_KEYS + 1));
        if names.len() > MAX_CHORD_KEYS {
            return Err(format!("`keys` can be {MAX_CHORD_KEYS} keys at most."));
        }
        let key = |name: &str| {
            if let Ok(c) = name.parse::<char>()
                && !c.is_control()
            {
                // Ctrl+C does not mean Ctrl+Shift+C.
                return Ok(keysym(if names.len() > 1 { c.to_ascii_lowercase() } else { c }));
            }
            let plain = name.to_lowercase().replace(['_', '-', ' '], "");
            let function = plain.strip_prefix('f').and_then(|number| number.parse::<u32>().ok());
            let named =
                NAMES.iter().find(|(known, _)| known.split(' ').any(|known| known == plain)).map(|(_, key)| *key);
            named.or(function.filter(|number| (1..=24).contains(number)).map(|number| F1 + number - 1)).ok_or_else(
                || {
                    let known =
                        Vec::from_iter(NAMES.iter().filter_map(|(known, _)| known.split(' ').next())).join(", ");
                    format!(
                        "There is no key `{}`. Give a character, F1 to F24, or one of: {known}.",
                        one_line(name, 40)
                    )
                },
            )
        };
        names.iter().map(|name| key(name)).collect::<Result<_, _>>().map(Self)
    }
}

pub struct Keyboard<'a> {
    x: &'a X,
    /// Each key, with its keysyms without and with Shift.
    layout: Vec<(u8, [u32; 2])>,
    free: Vec<u8>,
    /// The keys that abide has given a meaning, the longest unused first.
    borrowed: VecDeque<(u8, u32, Instant)>,
    has_caps_lock: bool,
    is_first_layout: bool,
}

impl<'a> Keyboard<'a> {
    pub fn open(x: &'a X) -> Result<Self> {
        let (first, last) = (x.connection.setup().min_keycode, x.connection.setup().max_keycode);
        // The server answers with the layout of the keyboard that was used last, which this makes XTEST's.
        x.key(first, false)?;
        let mapping = x.connection.get_keyboard_mapping(first, last - first + 1)?.reply()?;
        // Some toolkits take the first key for none.
        let keys = (first..=last).zip(mapping.keysyms.chunks(mapping.keysyms_per_keycode.max(1).into())).skip(1);
        let free = keys.clone().filter(|(_, keysyms)| keysyms.iter().all(|keysym| *keysym == 0)).map(|(key, _)| key);
        let mut layout =
            Vec::from_iter(keys.clone().map(|(key, has)| (key, [has[0], has.get(1).copied().unwrap_or(0)])));
        // The display itself remembers them, across steps and restarts. A new layout may have taken one back since.
        let noted = x.numbers(x.root, x.atoms._ABIDE_KEYS)?;
        let noted = noted.as_chunks().0.iter().map(|[key, keysym]| (*key as u8, *keysym, Instant::now()));
        let stands =
            |(key, keysym, _): &(u8, u32, Instant)| layout.iter().any(|(own, has)| own == key && has[0] == *keysym);
        let borrowed = VecDeque::from_iter(noted.filter(stands));
        layout.retain(|(key, _)| borrowed.iter().all(|(taken, ..)| taken != key));
        let state = x.connection.query_pointer(x.root)?.reply()?.mask;
        let (has_caps_lock, is_first_layout) = (state.contains(KeyButMask::LOCK), u16::from(state) & GROUP_BITS == 0);
        Ok(Self { x, layout, free: free.collect(), borrowed, has_caps_lock, is_first_layout })
    }

    fn find(&self, keysym: u32, level: usize) -> Option<u8> {
        let found = self.layout.iter().find(|(_, has)| has[level] == keysym).map(|(key, _)| *key);
        found.filter(|_| self.is_first_layout || FUNCTIONS.contains(&keysym))
    }

    /// None if the keyboard has no key to borrow.
    pub fn keys_for(&mut self, chord: &Chord) -> Result<Option<Vec<u8>>> {
        let mut keys = Vec::new();
        for keysym in &chord.0 {
            if let Some(key) = self.find(*keysym, 0) {
                keys.push(key);
            } else if let Some((shift, key)) = self.find(SHIFT, 0).zip(self.find(*keysym, 1)) {
                keys.extend((!keys.contains(&shift)).then_some(shift).into_iter().chain([key]));
            } else {
                let Some(key) = self.borrow(*keysym)? else { return Ok(None) };
                keys.push(key);
            }
        }
        Ok(Some(keys))
    }

    fn borrow(&mut self, keysym: u32) -> Result<Option<u8>> {
        let known = self.borrowed.iter().position(|(_, meaning, _)| *meaning == keysym);
        let key = if let Some((key, ..)) = known.and_then(|place| self.borrowed.remove(place)) {
            key
        } else {
            let oldest = || {
                let (key, _, used_at) = self.borrowed.pop_front()?;
                sleep(MEANING_LASTS.saturating_sub(used_at.elapsed()));
                Some(key)
            };
            let Some(key) = self.free.pop().or_else(oldest) else { return Ok(None) };
            self.x.connection.change_keyboard_mapping(1, key, 2, &[keysym; 2])?;
            key
        };
        self.borrowed.push_back((key, keysym, Instant::now()));
        let noted = Vec::from_iter(self.borrowed.iter().flat_map(|(key, keysym, _)| [u32::from(*key), *keysym]));
        let X { connection, root, atoms, .. } = self.x;
        connection.change_property32(PropMode::REPLACE, *root, atoms._ABIDE_KEYS, AtomEnum::CARDINAL, &noted)?;
        Ok(Some(key))
    }

    /// Presses and releases them, with Caps Lock off meanwhile.
    pub fn press(&self, keys: &[u8]) -> Result<()> {
        let caps_lock = self.find(CAPS_LOCK, 0).filter(|_| self.has_caps_lock);
        for keys in [caps_lock.as_slice(), keys, caps_lock.as_slice()] {
            keys.iter().try_for_each(|key| self.x.key(*key, true))?;
            keys.iter().rev().try_for_each(|key| self.x.key(*key, false))?;
        }
        Ok(())
    }
}

impl X {
    /// Takes their meaning from the keys that were borrowed.
    pub fn return_keys(&self) -> Result<()> {
        if self.numbers(self.root, self.atoms._ABIDE_KEYS)?.is_empty() {
            return Ok(());
        }
        sleep(MEANING_LASTS);
        for (key, ..) in Keyboard::open(self)?.borrowed {
            self.connection.change_keyboard_mapping(1, key, 1, &[0])?;
        }
        self.connection.delete_property(self.root, self.atoms._ABIDE_KEYS)?;
        self.sync()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_read_as_people_write_them() {
        for (written, plain) in
            [("Ctrl + C", "control+c"), ("ctrl++", "ctrl+plus"), ("+", "plus"), ("Page_Down", "pgdn")]
        {
            assert_eq!(written.parse::<Chord>().unwrap(), plain.parse().unwrap());
        }
        assert_eq!("alt+F4".parse(), Ok(Chord(vec![0xffe9, 0xffc1])));
    }
}
