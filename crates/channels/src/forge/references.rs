//! What GitHub or GitLab would take for a person, an issue or a commit, and notify or link back from.

use percent_encoding::percent_decode_str;
use reqwest::Url;

/// A link with one of these in its path leaves a note at the other end.
const NOTED: [&str; 9] =
    ["issues", "pull", "pulls", "merge_requests", "work_items", "epics", "discussions", "commit", "compare"];
/// A line has to fit in a comment.
const MAX_ADDRESS_BYTES: usize = 2000;

pub fn is_reference(word: &str) -> bool {
    let is_numbered = |(at, _): (usize, &str)| {
        let before = &word.as_bytes()[..at];
        match before {
            [.., b'#' | b'!' | b'&'] | [.., b'g' | b'G', b'h' | b'H', b'-'] => true,
            // An outside tracker's key, such as PROJ-12.
            [.., b'A'..=b'Z', b'A'..=b'Z' | b'0'..=b'9' | b'_', b'-'] => true,
            // GitLab's [issue:12].
            [.., b':' | b'/'] => before.contains(&b'['),
            _ => false,
        }
    };
    let is_commit = |part: &str| {
        part.len() >= 7 && part.bytes().all(|c| c.is_ascii_hexdigit()) && part.bytes().any(|c| c.is_ascii_digit())
    };
    word.contains('@')
        || word.match_indices(|c: char| c.is_ascii_digit()).any(is_numbered)
        || word.split(|c: char| !c.is_ascii_alphanumeric()).any(is_commit)
}

/// The form in which a web address can stand between `<` and `>` and do nothing until it is clicked, if it has one.
pub fn quiet_address(address: &str) -> Option<String> {
    let mut url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let path = percent_decode_str(url.path()).decode_utf8_lossy().to_lowercase();
    if path.split('/').any(|segment| NOTED.contains(&segment)) {
        url.host_str().filter(|host| *host == "github.com")?;
        // GitHub's own way to link without a backlink.
        url.set_host(Some("redirect.github.com")).ok()?;
    }
    let address = String::from(url);
    let may_hold_entity = address.contains('&') && address.contains(';');
    let is_plain = !may_hold_entity && !address.contains(['<', '>', '`', '\\', '|', '[', ']', ' ']);
    (is_plain && address.len() <= MAX_ADDRESS_BYTES).then_some(address)
}
