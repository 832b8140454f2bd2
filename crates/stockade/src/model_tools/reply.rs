//! Results: data for programs, text for the model, and pictures.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::json;

use crate::{Error, Image, Report, Session, ToolResult};

/// More than this is no use to a model.
const MAX_TEXT_BYTES: usize = 64 << 10;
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
pub fn success(text: impl Into<String>, data: impl Serialize) -> ToolResult {
    let mut text = text.into();
    if text.len() > MAX_TEXT_BYTES {
        let boundary = |near| (0..=near).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0);
        let middle = boundary(MAX_TEXT_BYTES / 2)..boundary(text.len() - MAX_TEXT_BYTES / 2);
        text.replace_range(middle.clone(), &format!("\n[{} bytes left out]\n", middle.len()));
    }
    unabridged(text, data)
}

pub fn unabridged(text: impl Into<String>, data: impl Serialize) -> ToolResult {
    let data = serde_json::to_value(data).unwrap_or_default();
    ToolResult { text: text.into(), images: Vec::new(), data, is_error: false }
}

/// For a text that would mislead without its middle, as a diff does: losing that is a failure.
pub fn whole(text: String, data: impl Serialize, advice: &str) -> ToolResult {
    let is_error = text.len() > MAX_TEXT_BYTES;
    let note = format!("the output is over {} KiB, so it was cut; {advice}", MAX_TEXT_BYTES >> 10);
    let text = if is_error { format!("error: {note}\n{text}") } else { text };
    ToolResult { is_error, ..success(text, data) }
}

impl From<&Error> for ToolResult {
    fn from(error: &Error) -> Self {
        let advice = error.denial.as_ref().and_then(|denial| denial.advice_for_model());
        let text = advice.map_or(error.message.clone(), |it| format!("{}; {it}", error.message));
        Self { is_error: true, ..success(text, json!({ "error": error })) }
    }
}

pub fn report(session: &Session, report: Report) -> ToolResult {
    conclude(success(render(&report), &report), session, &report)
}

pub fn render(report: &Report) -> String {
    match report.changes.as_deref() {
        None | Some([]) => report.render(),
        Some(_) => format!("{}id for diff and undo: {}\n", report.render(), report.id),
    }
}

/// Adds the small images that a command made, and says whether it failed.
pub fn conclude(mut result: ToolResult, session: &Session, report: &Report) -> ToolResult {
    result.is_error |= report.exit_code != 0;
    let images = report.changes.iter().flatten().filter(|change| {
        change.artifact
            && change.bytes.is_some_and(|bytes| bytes <= MAX_IMAGE_BYTES)
            && IMAGE_FORMATS.iter().any(|(mime, ..)| change.mime.as_deref() == Some(mime))
    });
    result.images.extend(images.take(MAX_IMAGES).filter_map(|change| image(session, &change.path)));
    result
}

/// The file as an image, if it is a small one and the policy lets it be read.
pub fn image(session: &Session, path: &str) -> Option<Image> {
    let whole = session.read_bytes(path, 0, Some(MAX_IMAGE_BYTES)).ok();
    let bytes = whole.filter(|chunk| chunk.next_offset.is_none())?.content;
    let (mime, ..) = IMAGE_FORMATS
        .iter()
        .find(|(_, at, mark)| bytes.get(*at..).is_some_and(|rest| rest.starts_with(mark)))?;
    Some(Image { mime: (*mime).into(), data: BASE64_STANDARD.encode(bytes) })
}
