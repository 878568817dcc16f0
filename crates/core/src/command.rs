//! What a message in a chat asks for.

use crate::{ApprovalId, JobId};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Command<'a> {
    /// It is no command, and so is for the chat's job.
    Say(&'a str),
    /// The text may be empty.
    New(&'a str),
    Approve(Option<(&'a str, ApprovalId)>),
    Decline(Option<(&'a str, ApprovalId)>, &'a str),
    Pause(Option<&'a str>),
    Resume(Option<&'a str>),
    Stop(Option<&'a str>),
    TakeOver(Option<&'a str>),
    HandBack(Option<&'a str>),
    Status,
    Help,
}

impl<'a> Command<'a> {
    pub const HELP: &'static str = "A message starts a job, steers the one that is under way, or follows up on its answer. \
        These are commands, with or without a slash before them:\n\n\
        - `approve ID`, `decline ID REASON`: decide about a held call\n\
        - `pause`, `resume`, `stop`: for this chat's job, or add a job's id\n\
        - `take over`, `hand back`: pause an agent to use its desktop yourself, and let it go on\n\
        - `status`: what this chat's jobs are doing\n\
        - `new`, `new: TEXT`: start afresh";

    /// The job that it names.
    pub fn job(self) -> Option<&'a str> {
        match self {
            Self::Approve(approval) | Self::Decline(approval, _) => approval.map(|(job, _)| job),
            Self::Pause(job) | Self::Resume(job) | Self::Stop(job) | Self::TakeOver(job) | Self::HandBack(job) => job,
            Self::Say(_) | Self::New(_) | Self::Status | Self::Help => None,
        }
    }

    /// Some services swallow a slash. Without one, only what cannot be meant for the agent is a command.
    pub fn read(text: &'a str) -> Result<Self, String> {
        let text = text.trim();
        let bare = text.strip_prefix('`').and_then(|code| code.strip_suffix('`')).unwrap_or(text);
        let (slashed, (first, rest)) = (bare.starts_with('/'), first_verb(bare.strip_prefix('/').unwrap_or(bare)));
        // In a group, Telegram adds the bot's name.
        let verb = first.split_once('@').filter(|_| slashed).map_or(first, |(verb, _)| verb);
        let ((name, more), alone) = (first_word(rest), rest.is_empty());
        let job = (more.is_empty() && (slashed || alone || JobId::is_whole(name))).then_some((!alone).then_some(name));
        let approval = name.split_once('-').filter(|(job, _)| slashed || JobId::is_whole(job));
        let approval = approval.and_then(|(job, id)| Some((job, id.trim_end_matches([':', ',']).parse().ok()?)));
        let verb = verb.to_ascii_lowercase();
        Ok(match (verb.as_str(), job) {
            ("approve", _) if alone || approval.is_some() && more.is_empty() => Self::Approve(approval),
            ("decline", _) if approval.is_some() => Self::Decline(approval, more),
            ("decline", _) if alone || slashed => Self::Decline(None, rest),
            ("pause", Some(job)) => Self::Pause(job),
            ("resume", Some(job)) => Self::Resume(job),
            ("stop", Some(job)) => Self::Stop(job),
            ("take-over" | "take_over" | "takeover", Some(job)) => Self::TakeOver(job),
            ("hand-back" | "hand_back" | "handback", Some(job)) => Self::HandBack(job),
            ("approve" | "pause" | "resume" | "stop" | "take-over" | "hand-back", _) if slashed => {
                return Err(format!("`/{verb}` takes one id or none; `help` lists the commands"));
            }
            ("new", _) if alone || slashed => Self::New(rest),
            ("new:", _) => Self::New(rest),
            ("status", _) if alone || slashed => Self::Status,
            ("help", _) if alone || slashed => Self::Help,
            ("start", _) if slashed => Self::Help,
            _ => Self::Say(text),
        })
    }
}

/// Two of the verbs have two words.
fn first_verb(text: &str) -> (&str, &str) {
    let (first, rest) = first_word(text);
    let (second, more) = first_word(rest);
    let is_both = |verb: &&str| verb.eq_ignore_ascii_case(&format!("{first}-{second}"));
    ["take-over", "hand-back"].into_iter().find(is_both).map_or((first, rest), |verb| (verb, more))
}

/// Phones end a sentence by themselves.
fn first_word(text: &str) -> (&str, &str) {
    let (first, rest) = text.split_once(char::is_whitespace).unwrap_or((text.trim_end_matches(['.', '!']), ""));
    (first, rest.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_read_as_people_type_them_and_sentences_are_left_alone() {
        let held = Some(("0123456789ab", ApprovalId(2)));
        for (text, command) in [
            (" Stop! ", Command::Stop(None)),
            ("/pause@abide_bot 01", Command::Pause(Some("01"))),
            ("resume 0123456789ab", Command::Resume(Some("0123456789ab"))),
            ("`approve 0123456789ab-a2`", Command::Approve(held)),
            ("Decline 0123456789ab-a2: too\nrisky", Command::Decline(held, "too\nrisky")),
            ("/decline not now", Command::Decline(None, "not now")),
            ("new: Fix it.", Command::New("Fix it.")),
            ("Take over.", Command::TakeOver(None)),
            ("/takeover@abide_bot 01", Command::TakeOver(Some("01"))),
            ("hand back 0123456789ab", Command::HandBack(Some("0123456789ab"))),
            ("take over the release", Command::Say("take over the release")),
            ("/start", Command::Help),
        ] {
            assert_eq!(Command::read(text), Ok(command), "{text}");
        }
        for text in
            ["stop nginx", "approve pr-a1", "decline the offer", "new tests", "help me", "start", "/etc is full"]
        {
            assert_eq!(Command::read(text), Ok(Command::Say(text)));
        }
        assert!(Command::read("/approve all of them").is_err());
    }
}
