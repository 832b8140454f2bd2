//! Results: data for programs, text for the model, and pictures.

use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{CallToolResult, ContentBlock, ImageContent};
use serde::Serialize;
use serde_json::json;
use stockade::{Error, Report, Session};

use super::blocking;

/// More than this is no use to a model.
const MAX_TEXT_BYTES: usize = 64 << 10;
/// The TypeScript client closes the connection on a message over 10 MiB.
const MAX_RESULT_BYTES: usize = 9 << 20;
const MAX_IMAGE_BYTES: u64 = 1 << 20;
const MAX_IMAGES: usize = 4;

/// The formats that models take, each with the bytes that it has at an offset. A model's API refuses
/// a whole conversation over one mislabelled image, so a file's name is not believed.
const IMAGE_FORMATS: &[(&str, usize, &[u8])] = &[
    ("image/png", 0, b"\x89PNG\r\n\x1a\n"),
    ("image/jpeg", 0, b"\xff\xd8\xff"),
    ("image/gif", 0, b"GIF87a"),
    ("image/gif", 0, b"GIF89a"),
    ("image/webp", 8, b"WEBPVP8"),
];

/// A long text loses its middle.
pub fn success(text: impl Into<String>, data: impl Serialize) -> CallToolResult {
    let mut text = text.into();
    if text.len() > MAX_TEXT_BYTES {
        let boundary = |near| (0..=near).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0);
        let middle = boundary(MAX_TEXT_BYTES / 2)..boundary(text.len() - MAX_TEXT_BYTES / 2);
        text.replace_range(middle.clone(), &format!("\n[{} bytes left out]\n", middle.len()));
    }
    unabridged(text, data)
}

pub fn unabridged(text: impl Into<String>, data: impl Serialize) -> CallToolResult {
    let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
    result.structured_content = serde_json::to_value(data).ok();
    result
}

/// Keeps a result within what clients take. In JSON a control character is six bytes.
pub fn bounded(mut result: CallToolResult) -> CallToolResult {
    if serde_json::to_vec(&result).is_ok_and(|json| json.len() > MAX_RESULT_BYTES) {
        result.structured_content = None;
        result.content.push(ContentBlock::text("(the structured content is too large to send)"));
    }
    result
}

/// A result rather than a protocol error, so that the model reads it.
pub fn failure(error: &Error) -> CallToolResult {
    let advice = error.denial.as_ref().and_then(|denial| denial.advice_for_model());
    let text = advice.map_or(error.message.clone(), |it| format!("{}; {it}", error.message));
    let mut result = success(text, json!({ "error": error }));
    result.is_error = Some(true);
    result
}

pub async fn report(session: Session, report: Report) -> Result<CallToolResult, Error> {
    conclude(success(render(&report), &report), session, &report).await
}

pub fn render(report: &Report) -> String {
    match report.changes.as_deref() {
        None | Some([]) => report.render(),
        Some(_) => format!("{}id for diff and undo: {}\n", report.render(), report.id),
    }
}

/// Adds the small images that a command made, and says whether it failed.
pub async fn conclude(
    mut result: CallToolResult,
    session: Session,
    report: &Report,
) -> Result<CallToolResult, Error> {
    result.is_error = Some(report.exit_code != 0);
    let images = report.changes.iter().flatten().filter(|change| {
        change.artifact
            && change.bytes.is_some_and(|bytes| bytes <= MAX_IMAGE_BYTES)
            && IMAGE_FORMATS.iter().any(|(mime, ..)| change.mime.as_deref() == Some(mime))
    });
    let paths: Vec<_> = images.take(MAX_IMAGES).map(|change| change.path.clone()).collect();
    if !paths.is_empty() {
        let read = move || Ok(Vec::from_iter(paths.iter().filter_map(|it| image(&session, it))));
        result.content.extend(blocking(read).await?.into_iter().map(ContentBlock::Image));
    }
    Ok(result)
}

/// The file as an image, if it is a small one and the policy lets it be read.
pub fn image(session: &Session, path: &str) -> Option<ImageContent> {
    let whole = session.read_bytes(path, 0, Some(MAX_IMAGE_BYTES)).ok();
    let bytes = whole.filter(|chunk| chunk.next_offset.is_none())?.content;
    let (mime, ..) = IMAGE_FORMATS
        .iter()
        .find(|(_, at, mark)| bytes.get(*at..).is_some_and(|rest| rest.starts_with(mark)))?;
    Some(ImageContent::new(BASE64_STANDARD.encode(bytes), *mime))
}
