//! Markdown as a list of elements to open and close. HTML in it stays text, and a link leads nowhere.

use pulldown_cmark::{Alignment, Event, Options, Parser, Tag};
use serde::Serialize;

use super::references::References;

/// A browser lays out so many without a pause.
const MAX_TOKENS: usize = 30_000;

#[derive(Debug, Default, Serialize)]
pub struct Element {
    tag: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    src: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    class: Option<&'static str>,
}

/// In JSON it is an object, a string or null.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Token {
    Open(Element),
    Text(String),
    Close,
}

fn element(tag: &'static str) -> Element {
    Element { tag, ..Element::default() }
}

/// Where a table's next cell is.
#[derive(Default)]
struct Table {
    alignments: Vec<Alignment>,
    column: usize,
    is_in_head: bool,
}

fn open(tag: Tag<'_>, table: &mut Table, references: &mut References) -> Element {
    match tag {
        Tag::Paragraph => element("p"),
        Tag::Heading { level, .. } => {
            element(["h1", "h2", "h3", "h4", "h5", "h6"][level as usize - 1])
        }
        Tag::BlockQuote(_) => element("blockquote"),
        Tag::CodeBlock(_) | Tag::HtmlBlock | Tag::MetadataBlock(_) => element("pre"),
        Tag::List(None) => element("ul"),
        Tag::List(start) => Element { start, ..element("ol") },
        Tag::Item => element("li"),
        Tag::Emphasis => element("em"),
        Tag::Strong => element("strong"),
        Tag::Strikethrough => element("s"),
        Tag::Link { dest_url, .. } => {
            Element { title: Some(dest_url.into_string()), ..element("u") }
        }
        Tag::Image { dest_url, .. } => match references.data_url(&dest_url) {
            Some(url) => Element { src: Some(url), ..element("img") },
            None => Element {
                title: Some(dest_url.into_string()),
                class: Some("image"),
                ..element("em")
            },
        },
        Tag::Table(alignments) => {
            table.alignments = alignments;
            element("table")
        }
        Tag::TableHead | Tag::TableRow => {
            (table.column, table.is_in_head) = (0, tag == Tag::TableHead);
            element("tr")
        }
        Tag::TableCell => {
            let is_right = table.alignments.get(table.column) == Some(&Alignment::Right);
            table.column += 1;
            Element {
                class: is_right.then_some("number"),
                ..element(if table.is_in_head { "th" } else { "td" })
            }
        }
        _ => element("div"),
    }
}

/// The first tokens, and whether there are more.
pub fn tokens(text: &str, mut references: References) -> (Vec<Token>, bool) {
    let options = Options::ENABLE_TABLES
        | Options::ENABLE_FOOTNOTES
        | Options::ENABLE_STRIKETHROUGH
        | Options::ENABLE_TASKLISTS
        | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
    let (mut events, mut table, mut tokens) =
        (Parser::new_ext(text, options), Table::default(), Vec::new());
    let plain = |text: &str| Token::Text(text.into());
    let whole = |tag, text: &str| [Token::Open(element(tag)), plain(text), Token::Close];
    while let Some(event) = events.next().filter(|_| tokens.len() < MAX_TOKENS) {
        match event {
            Event::Start(Tag::FootnoteDefinition(name)) => {
                tokens.push(Token::Open(Element { class: Some("footnote"), ..element("div") }));
                tokens.extend(whole("sup", &name));
            }
            Event::Start(tag) => tokens.push(Token::Open(open(tag, &mut table, &mut references))),
            Event::End(_) => tokens.push(Token::Close),
            Event::Code(code) | Event::InlineMath(code) | Event::DisplayMath(code) => {
                tokens.extend(whole("code", &code));
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                tokens.push(plain(&text))
            }
            Event::FootnoteReference(name) => tokens.extend(whole("sup", &name)),
            Event::SoftBreak => tokens.push(plain("\n")),
            Event::HardBreak => tokens.extend(whole("br", "")),
            Event::Rule => tokens.extend(whole("hr", "")),
            Event::TaskListMarker(is_done) => {
                tokens.push(plain(if is_done { "☑ " } else { "☐ " }))
            }
        }
    }
    let is_cut = tokens.len() >= MAX_TOKENS;
    (tokens, is_cut)
}
