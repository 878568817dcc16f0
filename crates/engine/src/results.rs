//! Long results: the model gets their head and tail, the store keeps them whole, and `read_result` reads the rest.

use abide_core::{Blob, CallId, Finding, Hash, Job, Outcome, ToolSpec, text};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::ports::{Output, Store};

pub(crate) const READ_RESULT: &str = "read_result";
const HEAD_CHARS: usize = 8_000;
/// More than the head, because a build's verdict stands at its end.
const TAIL_CHARS: usize = 12_000;
const PAGE_CHARS: usize = 20_000;

pub(crate) type Blobs = Vec<(Blob, Bytes)>;

pub fn read_result_spec() -> ToolSpec {
    ToolSpec {
        name: READ_RESULT.into(),
        description: "Read part of an earlier call's whole result, such as the middle of long output.".into(),
        parameters: json!({
            "type": "object",
            "properties": {
                "call": {"type": "string", "description": "The call's id, such as c12"},
                "offset": {"type": "integer", "description": "Characters to skip"},
                "limit": {"type": "integer", "description": format!("Characters to read, at most {PAGE_CHARS}")},
            },
            "required": ["call"],
        }),
        read_only: true,
    }
}

/// Turns a tool's finding into the journal's, and adds the bytes that it refers to to `blobs`.
pub(crate) fn for_journal(job: &Job, call: CallId, finding: Finding<Output>, blobs: &mut Blobs) -> Finding {
    match finding {
        Finding::Finished(output) => Finding::Finished(outcome(job, call, output, blobs)),
        Finding::NeverRan => Finding::NeverRan,
        Finding::Uncertain { evidence } => Finding::Uncertain { evidence },
        Finding::Running => Finding::Running,
    }
}

fn outcome(job: &Job, call: CallId, output: Output, blobs: &mut Blobs) -> Outcome {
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
    let how = match job.profile.tool(READ_RESULT) {
        Some(_) => format!("Read them with {READ_RESULT}: call {call}, offset {HEAD_CHARS}."),
        None => "To see them, send the output to a file and read that.".to_owned(),
    };
    let (head, tail) = (text::head(&text, HEAD_CHARS), text::tail(&text, TAIL_CHARS));
    let shown =
        format!("{head}\n[abide] {} characters are left out here. {how}\n{tail}", chars - HEAD_CHARS - TAIL_CHARS);
    Outcome { text: shown, failed, whole: Some(keep("text/plain; charset=utf-8".into(), text.into())), media }
}

#[derive(Deserialize)]
struct Page {
    call: CallId,
    offset: Option<usize>,
    limit: Option<usize>,
}

pub(crate) async fn read_result(store: &dyn Store, job: &Job, arguments: &Value) -> Result<String, String> {
    let page = Page::deserialize(arguments).map_err(|error| format!("Wrong arguments: {error}."))?;
    let finished = job.finished.get(&page.call).ok_or_else(|| format!("Call {} has no result.", page.call))?;
    let bytes = match &finished.outcome.whole {
        Some(whole) => {
            let found = store.blob(&job.id, &whole.hash).await.map_err(|error| error.to_string())?;
            found.ok_or_else(|| format!("The result of {} is no longer stored.", page.call))?.1
        }
        None => finished.outcome.text.clone().into(),
    };
    let whole = String::from_utf8_lossy(&bytes);
    let (total, offset) = (whole.chars().count(), page.offset.unwrap_or(0));
    if offset > total {
        return Err(format!("The result of {} has only {total} characters.", page.call));
    }
    let rest = &whole[text::head(&whole, offset).len()..];
    let part = text::head(rest, page.limit.unwrap_or(PAGE_CHARS).min(PAGE_CHARS));
    Ok(format!("{part}\n[abide] Characters {offset} to {} of {total}.", offset + part.chars().count()))
}
