//! Markdown from a model or a person. Its HTML stays text, its images become links, and only web and mail links are live.

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Alignment, Event, HeadingLevel, LinkType, Options, Parser, Tag, TagEnd};

pub fn markdown(text: &str) -> Markup {
    // For each link or image that is open, its address if that is to follow as text.
    let mut open: Vec<Option<String>> = Vec::new();
    let events = Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).flat_map(|event| {
        let label = matches!(event, Event::Start(Tag::Image { .. })).then(|| Event::Text("Image: ".into()));
        let event = match event {
            Event::Html(text) | Event::InlineHtml(text) => Some(Event::Text(text)),
            Event::Start(Tag::HtmlBlock) => Some(Event::Start(Tag::Paragraph)),
            Event::End(TagEnd::HtmlBlock) => Some(Event::End(TagEnd::Paragraph)),
            Event::Start(Tag::Link { link_type, dest_url, id, .. } | Tag::Image { link_type, dest_url, id, .. }) => {
                let is_live = !open.contains(&None) && (link_type == LinkType::Email || is_safe(&dest_url));
                open.push((!is_live).then(|| abide_core::text::one_line(&dest_url, 200)));
                // The address shows before a click, since a link's text can say anything.
                is_live.then(|| Event::Start(Tag::Link { link_type, title: dest_url.clone(), dest_url, id }))
            }
            Event::End(TagEnd::Link | TagEnd::Image) => Some(
                open.pop().flatten().map_or(Event::End(TagEnd::Link), |url| Event::Text(format!(" ({url})").into())),
            ),
            Event::Start(Tag::Heading { level, .. }) => Some(Event::Start(Tag::Heading {
                level: lower(level),
                id: None,
                classes: Vec::new(),
                attrs: Vec::new(),
            })),
            Event::End(TagEnd::Heading(level)) => Some(Event::End(TagEnd::Heading(lower(level)))),
            // An alignment would be an inline style, which the pages' policy forbids.
            Event::Start(Tag::Table(columns)) => Some(Event::Start(Tag::Table(vec![Alignment::None; columns.len()]))),
            Event::SoftBreak => Some(Event::HardBreak),
            other => Some(other),
        };
        event.into_iter().chain(label)
    });
    let mut rendered = String::new();
    pulldown_cmark::html::push_html(&mut rendered, events);
    html! { .prose { (PreEscaped(rendered)) } }
}

/// Its first words, without the markup.
pub fn preview(text: &str) -> String {
    const CHARS: usize = 240;
    let words = Parser::new(abide_core::text::head(text, CHARS * 4)).map(|event| match event {
        Event::Text(text) | Event::Code(text) | Event::Html(text) | Event::InlineHtml(text) => text,
        Event::End(TagEnd::Heading(_)) => ": ".into(),
        Event::SoftBreak | Event::HardBreak | Event::Start(Tag::Paragraph | Tag::Item | Tag::CodeBlock(_)) => {
            " ".into()
        }
        _ => "".into(),
    });
    abide_core::text::one_line(&words.fold(String::new(), |all, more| all + &more), CHARS)
}

fn is_safe(url: &str) -> bool {
    url.split_once(':')
        .is_some_and(|(scheme, _)| ["http", "https", "mailto"].iter().any(|safe| scheme.eq_ignore_ascii_case(safe)))
}

/// Below the page's own headings.
fn lower(level: HeadingLevel) -> HeadingLevel {
    if level <= HeadingLevel::H2 { HeadingLevel::H3 } else { HeadingLevel::H4 }
}

#[cfg(test)]
mod tests {
    #[test]
    fn nothing_but_harmless_markup_gets_through() {
        for (text, expected) in [
            ("**a** <script>x</script>", "<p><strong>a</strong> &lt;script&gt;x&lt;/script&gt;</p>"),
            ("<img src=x onerror=y>", "<p>&lt;img src=x onerror=y&gt;</p>"),
            (
                "[a](javascript:x) [b]( JaVa&#9;Script:x) [c](/sign-out) [d](//e.example)",
                "<p>a (javascript:x) b (JaVa Script:x) c (/sign-out) d (//e.example)</p>",
            ),
            (
                "![a](https://e.example/x)",
                r#"<p><a href="https://e.example/x" title="https://e.example/x">Image: a</a></p>"#,
            ),
            ("![a](data:image/png,x)", "<p>Image: a (data:image/png,x)</p>"),
            ("```\"><b>\n<i>\n```", "<pre><code class=\"language-&quot;&gt;&lt;b&gt;\">&lt;i&gt;\n</code></pre>"),
            ("# a {#page}", "<h3>a {#page}</h3>"),
        ] {
            let rendered = super::markdown(text).into_string();
            assert_eq!(
                rendered.replace("\n</div>", "</div>"),
                format!(r#"<div class="prose">{expected}</div>"#),
                "{text}"
            );
        }
        assert!(!super::markdown("a|b\n-:|:-\n1|2").into_string().contains("style"));
    }
}
