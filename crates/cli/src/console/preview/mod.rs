//! A file that a run left, in a form that the page can show. The page parses no format itself.

#[cfg(fuzzing)]
pub mod fuzz;
mod html;
mod markdown;
mod references;
mod table;

use std::io::Read;

use serde::Serialize;
use stockade::Error;
use stockade::front_end::ChangeSetView;

use self::references::References;

/// Of any other file, the start is shown.
const TEXT_BYTES: u64 = 512 << 10;
const PAGE_BYTES: u64 = 16 << 20;

#[derive(Serialize)]
pub struct Preview {
    #[serde(flatten)]
    content: Content,
    /// There is more of it.
    is_cut: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Content {
    Text(String),
    Table(Vec<Vec<String>>),
    Markdown(Vec<markdown::Token>),
    Html(String),
}

/// A byte order mark decides the encoding.
fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into()
}

pub fn preview(changes: ChangeSetView, path: &str, mime: &str) -> Result<Preview, Error> {
    let is_page = matches!(mime, "text/html" | "application/xhtml+xml");
    let (limit, mut bytes) = (if is_page { PAGE_BYTES } else { TEXT_BYTES }, Vec::new());
    let read = changes.open(path)?.take(limit + 1).read_to_end(&mut bytes);
    let is_long = read.map_err(super::failed(format!("read {path:?}")))? as u64 > limit;
    let (text, references) =
        (decode(&bytes), References::new(path, move |it| changes.open_referenced(it).ok()));
    let (content, is_cut) = match mime {
        _ if is_page => {
            let html = html::sanitized(&text, references);
            (Content::Html(html.map_err(super::failed(format!("show {path:?}")))?), false)
        }
        "text/markdown" => {
            let (tokens, is_cut) = markdown::tokens(&text, references);
            (Content::Markdown(tokens), is_cut)
        }
        "text/csv" | "text/tab-separated-values" => {
            let (rows, is_cut) = table::rows(&text, is_long);
            (Content::Table(rows), is_cut)
        }
        _ => (Content::Text(text.replace("\r\n", "\n")), false),
    };
    Ok(Preview { content, is_cut: is_cut || is_long })
}
