//! What an answer becomes on GitHub and GitLab.

use abide_channels::{GitHub, Outgoing, Service};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

use crate::forges::{MARKER, account};
use crate::stand_in::client;

fn comments(text: &str, verbatim: Option<&str>) -> Vec<String> {
    let message = Outgoing { text: text.into(), verbatim: verbatim.map(Into::into), ..Outgoing::default() };
    let parts = GitHub::new(account("http://127.0.0.1"), client()).expect("an account").parts(&message);
    let body = |part: &serde_json::Value| Some(part["body"].as_str()?.strip_prefix(MARKER)?.to_owned());
    parts.iter().map(|part| body(part).expect("a marked body")).collect()
}

/// Reads a comment as the services do, and returns its code blocks.
fn assert_harmless(comment: &str, source: &str) -> String {
    let (mut code, mut words, mut in_code, mut in_link) = (String::new(), String::new(), false, false);
    for event in Parser::new_ext(comment, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
        match &event {
            Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. }) => {
                panic!("{event:?} in {comment:?}, from {source:?}")
            }
            Event::Start(Tag::CodeBlock(_)) | Event::End(TagEnd::CodeBlock) => in_code = !in_code,
            Event::Start(Tag::Link { .. }) | Event::End(TagEnd::Link) => in_link = !in_link,
            _ => {}
        }
        match event {
            Event::Text(text) if in_code => code += &text,
            Event::Text(text) if !in_link => words += &text,
            _ => words += " ",
        }
    }
    let is_live = ["@", "#1", "!1", "://", "www."].iter().any(|sign| words.contains(sign));
    assert!(!is_live && !comment.lines().any(|line| line.starts_with('/')), "{comment:?}, from {source:?}");
    assert!(comment.len() < 65_000 && !comment.contains('\r'));
    code
}

#[test]
fn everyday_markdown_reads_the_same() {
    let text = "## Done\n\nI *did* fix **both** in `a_b.rs` and snake_case, ~~not~~ [here](<https://a.test/x?y=1&z=2>).\n\n\
                - [x] one\n  - two\n- three\n\n3. a\n4. b\n\n> said\n>\n> twice\n\n```rust\nlet a = &b; // @ada #1\n\nok\n```\n\n***";
    assert_eq!(comments(text, None), [text]);
    assert_eq!(comments("a|b\n-|-:\n`x\\|y`|2", None), ["| a | b | \n|-|-:|\n| `x\\|y` | 2 |"]);
}

#[test]
fn an_answer_cannot_reach_beyond_its_comment() {
    for (text, expected) in [
        ("Thanks @ada, (@org/team) &#64;all \\@bob", "Thanks `@ada`, (`@org/team`) `@all` `@bob`"),
        (
            "Closes #12, a/b!3 GH-4 PROJ-5 [issue:6] 9fceb02.",
            "Closes `#12`, `a/b!3` `GH-4` `PROJ-5` `[issue:6]` `9fceb02`.",
        ),
        ("ok\r/close\n&#47;merge", "ok\n\\/close\n\\/merge"),
        ("~~~suggestion\n/close\n~~~", " ```\n /close\n ```"),
        ("![a](https://a.test/p.png) \\![b](https://a.test)", "[a](<https://a.test/p.png>) \\![b](<https://a.test/>)"),
        ("a <img src=x> &lt;b&gt; &amp;#64;", "a \\<img src=x\\> \\<b\\> `&#64`;"),
        ("<!-- never closed\n\n@ada", "```html\n<!-- never closed\n\n@ada\n```"),
        ("See https://github.com/a/b/pull/1.", "See <https://redirect.github.com/a/b/pull/1>."),
        ("[it](https://git.test/a/-/%69ssues/1) [x](@all)", "it (`https://git.test/a/-/%69ssues/1`) x (`@all`)"),
        ("www.a.test/`@ada`", "`www.a.test/` `@ada`"),
    ] {
        assert_eq!(comments(text, None), [expected]);
    }
    assert_eq!(comments("```\nopen", Some("a\n```\n@b")), ["```\nopen\n```\n\n````\na\n```\n@b\n````"]);
}

#[test]
fn a_long_answer_is_cut_with_its_fences_closed() {
    let code = "/close @ada #1\n```\n".repeat(9000);
    let nested: String = code.lines().map(|line| format!(">    {line}\n")).collect();
    for parts in [comments("", Some(&code)), comments(&format!("> 1. ~~~\n{nested}"), None)] {
        assert!(parts.len() > 2);
        assert_eq!(parts.iter().map(|part| assert_harmless(part, "")).collect::<String>(), code);
    }
    for text in ["é@ada".repeat(30_000), "@ada ".repeat(30_000), "> ".repeat(50_000) + "@ada"] {
        let parts = comments(&text, None);
        parts.iter().for_each(|part| drop(assert_harmless(part, "")));
        assert_eq!(parts.concat().matches('@').count(), text.matches('@').count());
    }
}

#[test]
fn no_mixture_of_markup_gets_through() {
    let bits: Vec<_> =
        "@a,@,a,1,#,!,&#64;,&#10;,&#13;,&#32;,/close,`,``,```,~~~,~~,*,**,_,\\,[,],(,),](https://a.test),![,\
                        <b>,<!--,<,>,> ,- ,1. ,|,\n-|-\n,\n,\n,\n\n,\r, ,    ,\t,https://a.test/,www.,=,:,# "
            .split(',')
            .collect();
    let (service, mut random) = (GitHub::new(account(""), client()).unwrap(), fastrand::Rng::with_seed(8));
    for _ in 0..20_000 {
        let text: String = (0..random.usize(1..25)).map(|_| bits[random.usize(..bits.len())]).collect();
        let message = Outgoing { text: text.clone(), verbatim: Some("@z\n/close".into()), ..Outgoing::default() };
        let parts = service.parts(&message);
        let code = assert_harmless(parts[0]["body"].as_str().unwrap().strip_prefix(MARKER).unwrap(), &text);
        assert!(code.ends_with("@z\n/close\n"), "{parts:?}, from {text:?}");
    }
}
