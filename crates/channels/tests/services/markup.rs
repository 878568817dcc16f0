//! How Markdown reads on Telegram, Slack and WhatsApp, and what it cannot do there.

use abide_channels::{Button, Outgoing, Service};
use serde_json::{Value, json};

use crate::{slack, telegram, whatsapp};

const UNUSED: &str = "http://127.0.0.1:1";

fn said(text: &str) -> Outgoing {
    Outgoing { text: text.into(), ..Outgoing::default() }
}

fn buttons() -> Vec<Button> {
    ["approve", "decline"].map(|verb| Button { label: verb.into(), command: format!("{verb} a1") }).into()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().expect("a list")
}

fn string(value: &Value) -> &str {
    value.as_str().expect("a string")
}

fn units(text: &str) -> Vec<u16> {
    text.encode_utf16().collect()
}

fn span(entity: &Value) -> std::ops::Range<usize> {
    let [offset, length] = ["offset", "length"].map(|field| entity[field].as_u64().expect("a number") as usize);
    offset..offset + length
}

/// Each entity of a Telegram message, with the text that it covers.
fn entities(part: &Value) -> Vec<String> {
    let text = units(string(&part["text"]));
    let covered = |entity| String::from_utf16(&text[span(entity)]).expect("whole characters");
    list(&part["entities"]).iter().map(|entity| format!("{} {}", string(&entity["type"]), covered(entity))).collect()
}

fn whatsapp_text(part: &Value) -> &str {
    part["text"]["body"].as_str().unwrap_or_else(|| string(&part["interactive"]["body"]["text"]))
}

#[test]
fn markdown_reads_well() {
    let markdown = "# Plan\r\n\r\nIt is **done**, *nearly*: see [the log](https://a.example/log).\n\n\
        1. one `a*b`\n   - [x] inner\n2. two\n\n> quoted\n> twice\n\n```sh\nls *\n```\n\n|A|B|\n|-|-|\n|1|~~2~~|\n\n<b>&amp;";
    let parts = whatsapp::at(UNUSED).parts(&said(markdown));
    let expected = "*Plan*\n\nIt is *done*, _nearly_: see the log (https://a.example/log).\n\n\
        1. one `a*b`\n   • ☑ inner\n2. two\n\n> quoted\n> twice\n\n```ls *```\n\n*A* | *B*\n1 | ~2~\n\n<b>&";
    assert_eq!(parts, [json!({"type": "text", "text": {"body": expected, "preview_url": false}})]);
}

#[test]
fn on_telegram_names_and_commands_become_code_and_addresses_stay_whole() {
    let text = "😀 **ask @admin** or /stop@bot, not a@b.example, and/or https://a.example/-/issues/@x. \
        See /etc/hosts. [Ann](tg://user?id=1) http://a/-/stop";
    let parts = telegram::at(UNUSED).parts(&said(text));
    let code = ["@admin", "/stop@bot", "/etc/hosts", "tg://user?id=1", "/stop"].map(|text| format!("code {text}"));
    assert_eq!(entities(&parts[0]), [&["bold ask ".to_owned()], &code[..]].concat());
    assert_eq!(parts[0]["link_preview_options"]["is_disabled"], true);
}

#[test]
fn on_slack_a_mention_stays_text() {
    let message = Outgoing {
        verbatim: Some("echo ```<@U1>``` && x\r".into()),
        link: Some("http://box:7411/jobs/1".into()),
        ..said("**Hi** <!channel>")
    };
    let part = &slack::at(UNUSED).parts(&message)[0];
    let sections = json!([
        {"type": "rich_text_section", "elements": [
            {"type": "text", "text": "Hi", "style": {"bold": true}}, {"type": "text", "text": " <!channel>"}]},
        {"type": "rich_text_preformatted", "elements": [{"type": "text", "text": "echo ```<@U1>``` && x\\r"}]},
        {"type": "rich_text_section", "elements": [{"type": "link", "url": "http://box:7411/jobs/1"}]},
    ]);
    assert_eq!(part["blocks"], json!([{"type": "rich_text", "elements": sections}]));
    assert!(string(&part["text"]).starts_with("Hi &lt;!channel&gt;"));
    assert_eq!([&part["unfurl_links"], &part["unfurl_media"], &part["mrkdwn"]], [false; 3]);
}

#[test]
fn nothing_to_say_and_deep_nesting_still_make_a_message() {
    for text in ["", " \n", "\u{200b}", "[a]: b"] {
        assert_eq!(telegram::at(UNUSED).parts(&said(text))[0]["text"], "(empty)");
    }
    for opener in ["> ", "- ", "*a ", "["] {
        let text = opener.repeat(20_000) + "end";
        let parts = telegram::at(UNUSED).parts(&said(&text));
        assert!(parts.len() < 150 && string(&parts[parts.len() - 1]["text"]).ends_with("end"), "{opener}");
    }
}

fn noise(random: &mut fastrand::Rng) -> String {
    let bits = "word|longerword|😀|é|@admin|/stop|a/stop|a@admin|@|/|<!channel>|<@U1>|&|&#64;admin|tg://user?id=1|\
        [x](tg://user?id=1)|**|*|_|~~|`|```|\\|(|)|<|>|#|-|\u{30a}| | |\n|\n\n|\n- |\n> |\n```\n";
    // Few kinds make the texts that have no space to cut at, or nothing but entities.
    let share = random.u8(1..10);
    let bits: Vec<_> = bits.split('|').filter(|&bit| bit == "word" || random.u8(..10) < share).collect();
    (0..random.usize(..2500)).map(|_| bits[random.usize(..bits.len())]).collect()
}

/// Like the next two, it returns the text of all code blocks.
fn check_telegram(parts: &[Value]) -> String {
    let mut blocks = String::new();
    for part in parts {
        let (mut text, marked) = (units(string(&part["text"])), list(&part["entities"]));
        assert!(text.len() <= 4096 && marked.len() <= 100 && !string(&part["text"]).trim().is_empty());
        blocks.extend(entities(part).iter().filter_map(|entity| entity.strip_prefix("pre ")));
        for entity in marked.iter().filter(|entity| matches!(string(&entity["type"]), "code" | "pre")) {
            text[span(entity)].fill(u16::from(b' '));
        }
        let live = format!(" {}", String::from_utf16_lossy(&text).replace('\u{30a}', ""));
        assert!(!live.contains("tg://"));
        for three in live.as_bytes().windows(3).filter(|three| three[2].is_ascii_alphanumeric()) {
            let is_sign = three[1] == b'@' || three[1] == b'/' && !b"/<".contains(&three[0]);
            assert!(!is_sign || three[0].is_ascii_alphanumeric(), "{}", three.escape_ascii());
        }
    }
    blocks
}

fn check_slack(parts: &[Value]) -> String {
    let mut blocks = String::new();
    for part in parts {
        assert!(units(string(&part["text"])).len() <= 4000 && !string(&part["text"]).contains('<'));
        assert!(part["blocks"].to_string().len() < 13_000 && !list(&part["blocks"][0]["elements"]).is_empty());
        for section in list(&part["blocks"][0]["elements"]) {
            for element in list(&section["elements"]) {
                assert!(element["type"] == "text" && element["text"] != "", "{element}");
                blocks += if section["type"] == "rich_text_preformatted" { string(&element["text"]) } else { "" };
            }
        }
    }
    blocks
}

fn check_whatsapp(parts: &[Value]) -> String {
    let mut blocks = String::new();
    for part in parts {
        let text = whatsapp_text(part);
        assert!(units(text).len() <= if part["type"] == "text" { 4096 } else { 1024 });
        assert_eq!(text.matches("```").count() % 2, 0, "a fence is left open");
        blocks.extend(text.split("```").skip(1).step_by(2));
    }
    blocks.replace('\u{2060}', "")
}

#[test]
fn any_message_fits_mentions_nobody_and_keeps_its_verbatim_text() {
    type Check = fn(&[Value]) -> String;
    let services: [(&dyn Service, Check); 3] = [
        (&telegram::at(UNUSED), check_telegram),
        (&slack::at(UNUSED), check_slack),
        (&whatsapp::at(UNUSED), check_whatsapp),
    ];
    for seed in 0..120 {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let verbatim = format!("{}.", noise(&mut random));
        let message = Outgoing { verbatim: Some(verbatim.clone()), buttons: buttons(), ..said(&noise(&mut random)) };
        for (service, check) in services {
            let parts = service.parts(&message);
            assert!(check(&parts).ends_with(&verbatim));
            let with_buttons = parts.iter().position(|part| part.to_string().contains("approve a1"));
            assert_eq!(with_buttons, Some(parts.len() - 1));
        }
    }
}
