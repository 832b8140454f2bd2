//! `read_file`, `write_file` and `edit_file`.

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Arguments, Context, ToolResult, Work, reply, unasked};
use crate::{EditFile, Error, ErrorCode, Session, WriteFile, printable};

/// As much as the library gives of a text.
const MAX_READ_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    Utf8,
    Base64,
}

/// Reads a file, up to 1 MiB a call. A PNG, JPEG, GIF or WebP file of that size comes as an image.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Read {
    /// Absolute, or relative to the workspace.
    path: String,
    /// The byte to start at.
    offset: Option<u64>,
    /// Reads no more than this.
    max_bytes: Option<u64>,
    /// base64 reads a file that isn't text.
    encoding: Option<Encoding>,
}

impl Read {
    fn read(self, session: &Session) -> Result<ToolResult, Error> {
        let offset = self.offset.unwrap_or(0);
        let most = self.max_bytes.unwrap_or(u64::MAX).min(MAX_READ_BYTES);
        let (content, next_offset, size) = if self.encoding == Some(Encoding::Base64) {
            let chunk = session.read_bytes(&self.path, offset, Some(most))?;
            (BASE64_STANDARD.encode(chunk.content), chunk.next_offset, chunk.size)
        } else {
            match session.read_text(&self.path, offset, Some(most)) {
                Ok(chunk) => (chunk.content, chunk.next_offset, chunk.size),
                Err(error) if error.code == ErrorCode::InvalidInput && offset == 0 => {
                    let image = reply::image(session, &self.path).ok_or(error)?;
                    return Ok(ToolResult {
                        images: vec![image],
                        ..reply::success("(an image)", ())
                    });
                }
                Err(error) => return Err(error),
            }
        };
        let data = json!({ "content": content, "next_offset": next_offset, "size": size });
        // Models' APIs refuse an empty block of text.
        let mut result =
            reply::unabridged(if content.is_empty() { "(empty)" } else { &content }, data);
        if let Some(next) = next_offset {
            result.text += &format!("\n(the file has {size} bytes; read on with offset {next})");
        }
        Ok(result)
    }
}

impl Arguments for Read {
    fn plan(self, _: &Context) -> Result<Work, Error> {
        unasked(move |context| self.read(&context.session))
    }
}

/// Creates or replaces a file in one step. It keeps its mode, and missing folders are made.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Write {
    /// Absolute, or relative to the workspace.
    path: String,
    /// All of the file.
    content: String,
    /// base64 writes a file that isn't text.
    encoding: Option<Encoding>,
}

impl Arguments for Write {
    fn plan(self, context: &Context) -> Result<Work, Error> {
        let content = match self.encoding {
            Some(Encoding::Base64) => BASE64_STANDARD
                .decode(self.content)
                .map_err(|cause| Error::invalid(format!("content is not base64: {cause}")))?,
            _ => self.content.into(),
        };
        let bytes = content.len();
        let text = format!("wrote {bytes} bytes to {}", printable(&self.path));
        let done = move |_: &Session, ()| reply::success(text, json!({ "bytes": bytes }));
        context.approved(WriteFile::new(self.path, content), done)
    }
}

/// Replaces exact text in a file, in one step.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    /// Absolute, or relative to the workspace.
    path: String,
    /// The text to replace. It must occur exactly once, unless `all` is set.
    old: String,
    /// What to put in its place.
    new: String,
    /// Replaces every occurrence.
    all: Option<bool>,
}

impl Arguments for Edit {
    fn plan(self, context: &Context) -> Result<Work, Error> {
        let path = printable(&self.path);
        let edit = EditFile::new(self.path, self.old, self.new);
        let edit = if self.all == Some(true) { edit.all() } else { edit };
        context.approved(edit, move |_, count| {
            reply::success(format!("replaced {count} in {path}"), json!({ "replaced": count }))
        })
    }
}
