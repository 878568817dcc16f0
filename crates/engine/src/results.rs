//! Long results: the model gets their head and tail, the store keeps them whole, and `read_result` reads the rest.

use abide_core::builtin::READ_RESULT;
use abide_core::{Blob, CallId, Finding, Hash, Job, MAX_VALUE_BYTES, Outcome, text};
use bytes::Bytes;

use crate::ports::Output;

const HEAD_CHARS: usize = 8_000;
/// More than the head, because a build's verdict stands at its end.
const TAIL_CHARS: usize = 12_000;

pub(crate) type Blobs = Vec<(Blob, Bytes)>;

/// Turns a tool's finding into the journal's, and adds the bytes that it refers to to `blobs`.
pub(crate) fn for_journal(job: &Job, call: CallId, finding: Finding<Output>, blobs: &mut Blobs) -> Finding {
    match finding {
        // Later steps read it whole, and no model does.
        Finding::Finished(output) if job.is_run() && !output.failed && output.text.len() <= MAX_VALUE_BYTES => {
            let kept = outcome(None, Output { text: String::new(), ..output }, blobs);
            Finding::Finished(Outcome { text: output.text, ..kept })
        }
        Finding::Finished(output) => {
            Finding::Finished(outcome(job.profile.tool(READ_RESULT).map(|_| call), output, blobs))
        }
        Finding::Refused(why) => Finding::Refused(why),
        Finding::NeverRan => Finding::NeverRan,
        Finding::Uncertain { evidence } => Finding::Uncertain { evidence },
        Finding::Running => Finding::Running,
    }
}

/// `readable` is the call, if the model can read the rest of its result.
pub(crate) fn outcome(readable: Option<CallId>, output: Output, blobs: &mut Blobs) -> Outcome {
    let mut keep = |media_type: String, bytes: Bytes| {
        let blob = Blob { hash: Hash::of(&bytes), media_type, size_bytes: bytes.len() as u64 };
        blobs.push((blob.clone(), bytes));
        blob
    };
    let Output { text, failed, media } = output;
    let media = media.into_iter().map(|media| keep(media.media_type, media.bytes)).collect();
    let chars = text.chars().count();
    if chars <= Output::SHOWN_CHARS {
        return Outcome { text, failed, whole: None, media };
    }
    let how = match readable {
        Some(call) => format!("Read them with {READ_RESULT}: call {call}, offset {HEAD_CHARS}."),
        None => "To see them, send the output to a file and read that.".to_owned(),
    };
    let (head, tail) = (text::head(&text, HEAD_CHARS), text::tail(&text, TAIL_CHARS));
    let shown =
        format!("{head}\n[abide] {} characters are left out here. {how}\n{tail}", chars - HEAD_CHARS - TAIL_CHARS);
    Outcome { text: shown, failed, whole: Some(keep("text/plain; charset=utf-8".into(), text.into())), media }
}
