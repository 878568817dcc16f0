use std::time::Duration;

use abide_channels::{Retry, request, split};
use http::StatusCode;
use serde_json::json;

use crate::stand_in::{StandIn, client};

#[test]
fn a_cut_prefers_a_paragraph_then_a_line_then_a_word_then_a_grapheme() {
    let cut = |text| split::pieces(text, 12, |_| 1);
    assert_eq!(cut("one two\n\na\nb c d"), ["one two\n\n", "a\nb c d"]);
    assert_eq!(cut("one two\na b c d"), ["one two\n", "a b c d"]);
    assert_eq!(cut("a\nlonger word here"), ["a\nlonger ", "word here"]);
    assert_eq!(cut("0123456789ae\u{301}"), ["0123456789a", "e\u{301}"]);
    assert_eq!(cut(""), [""; 0]);
}

#[test]
fn pieces_fit_lose_nothing_and_are_not_needlessly_small() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let bits = ["a", "word", " ", "\n", "\n\n", "é", "\u{301}", "😀", "🇳", "\u{200d}", "\r\n"];
        let text: String = (0..random.usize(..300)).map(|_| bits[random.usize(..bits.len())]).collect();
        let limit = random.usize(4..60);
        let pieces = split::pieces(&text, limit, char::len_utf8);
        assert_eq!(pieces.concat(), text, "seed {seed}");
        assert!(pieces.iter().all(|piece| (1..=limit).contains(&piece.len())), "seed {seed}");
        assert!(pieces.iter().rev().skip(1).all(|piece| piece.len() >= (limit - 3) / 2), "seed {seed}");
    }
}

#[tokio::test]
async fn a_status_and_retry_after_say_when_to_try_again() {
    let service = StandIn::start(|seen| {
        let status = StatusCode::from_u16(seen.json()[0].as_u64().unwrap() as u16).unwrap();
        (status, [("retry-after", seen.json()[1].as_str().unwrap().to_owned())])
    })
    .await;
    let after = |seconds| Retry::After(Duration::from_secs(seconds));
    for (status, header, retry) in [
        (429, "7", after(7)),
        (429, "0", after(1)),
        (429, "99999999999", after(86_400)),
        (503, "Wed, 21 Oct 2015 07:28:00 GMT", after(1)),
        (429, "soon", Retry::Soon),
        (502, "", Retry::Soon),
        (401, "", Retry::Seldom),
        (400, "", Retry::Never),
    ] {
        let answer = request::send("It", client().post(&service.url).json(&json!([status, header]))).await.unwrap();
        let trouble = answer.trouble("It", "no\nway");
        assert_eq!((trouble.why, trouble.retry), (format!("It answered {status}: no way"), retry));
    }
    assert_eq!(service.seen().len(), 8);
}

#[tokio::test]
async fn silence_and_an_endless_answer_are_troubles_that_hold_no_url() {
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let request = client().get(format!("http://{}/SECRET", silent.local_addr().unwrap()));
    let trouble = request::send_within("It", request, Duration::from_millis(20)).await.unwrap_err();
    assert!(trouble.retry == Retry::Soon && !trouble.why.contains("SECRET"), "{trouble:?}");

    let endless = StandIn::start(|_| vec![b' '; 17 << 20]).await;
    let trouble = request::send("It", client().get(&endless.url)).await.unwrap_err();
    assert!(trouble.why.contains("more than 16 MiB"), "{trouble:?}");
}
