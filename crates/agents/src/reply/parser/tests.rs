//! Seeded properties of all three parsers.

use serde_json::json;

use super::*;

const RECORDINGS: [(Api, &str); 6] = [
    (Api::OpenaiChat, include_str!("../../../tests/recordings/chat_completions.sse")),
    (Api::OpenaiChat, include_str!("../../../tests/recordings/chat_completions.truncated.sse")),
    (Api::OpenaiResponses, include_str!("../../../tests/recordings/responses.sse")),
    (Api::OpenaiResponses, include_str!("../../../tests/recordings/responses.truncated.sse")),
    (Api::Anthropic, include_str!("../../../tests/recordings/anthropic_messages.sse")),
    (Api::Anthropic, include_str!("../../../tests/recordings/anthropic_messages.truncated.sse")),
];

fn parse<'a>(api: Api, chunks: impl IntoIterator<Item = &'a [u8]>) -> Option<(Vec<Part>, Finish, Counts)> {
    let mut parser = Parser::new(api, true);
    for chunk in chunks {
        if parser.push(Bytes::copy_from_slice(chunk), |_| {}).ok()? {
            break;
        }
    }
    parser.finish().ok().map(|(parts, finish)| (parts, finish, parser.counts))
}

#[test]
fn any_split_of_the_bytes_gives_the_same_reply() {
    for (api, recording) in RECORDINGS {
        let plain = recording.replace("txt", "tëxt🦭");
        let expected = parse(api, [plain.as_bytes()]).unwrap();
        assert!(matches!(&expected.0[..], [Part::Call(call)] if call.arguments.contains("out.tëxt🦭")));
        let spellings = [
            plain.clone(),
            format!("\u{feff}{}", plain.replace('\n', "\r\n")),
            plain.replace("data: ", ": comment\ndata:").replace('\n', "\r"),
        ];
        for seed in 0..90 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut rest = spellings[rng.usize(..spellings.len())].as_bytes();
            let longest = [1, 7, 500][rng.usize(..3)];
            let chunks = std::iter::from_fn(|| rest.split_off(..rng.usize(1..=longest).min(rest.len().max(1))));
            assert_eq!(parse(api, chunks).as_ref(), Some(&expected), "{api:?}, seed {seed}");
        }
    }
}

#[test]
fn a_stream_cut_anywhere_gives_the_whole_reply_or_none() {
    for (api, recording) in RECORDINGS {
        let (parts, finish, _) = parse(api, [recording.as_bytes()]).unwrap();
        let mut rng = fastrand::Rng::with_seed(1);
        let line_ends = recording.match_indices('\n').map(|(at, _)| at + 1);
        for end in line_ends.chain(std::iter::repeat_with(|| rng.usize(..recording.len())).take(50)) {
            if let Some(cut) = parse(api, [&recording.as_bytes()[..end]]) {
                assert_eq!((&cut.0, cut.1), (&parts, finish), "{api:?}, {end} bytes");
            }
        }
    }
}

/// Replaces one value somewhere in `value` with one of another type.
fn garble(value: &mut Value, rng: &mut fastrand::Rng) {
    let mut children: Vec<_> = match value {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    if !children.is_empty() && rng.u8(..5) > 0 {
        return garble(children.swap_remove(rng.usize(..children.len())), rng);
    }
    *value = json!([null, -1, u64::MAX, "", "x", [], [1], {}])[rng.usize(..8)].take();
}

#[test]
fn values_of_the_wrong_type_never_panic_or_add_a_call_that_could_run() {
    for seed in 0..600 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let (api, recording) = RECORDINGS[rng.usize(..RECORDINGS.len())];
        let events = recording.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok());
        let stream: String = events
            .map(|mut event: Value| {
                if rng.u8(..4) == 0 {
                    garble(&mut event, &mut rng);
                }
                format!("data: {event}\n\n")
            })
            .collect();
        let parts = parse(api, [stream.as_bytes()]).map(|(parts, ..)| parts).unwrap_or_default();
        let runnable = parts.iter().filter(|part| matches!(part, Part::Call(call) if call.tool == "write_file"));
        assert!(runnable.count() <= 1, "seed {seed}");
    }
}
