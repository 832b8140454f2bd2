//! `read_file`, `write_file`, `edit_file` and `apply_patch`.

use base64::prelude::{BASE64_STANDARD, Engine};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Arguments, Context, Work, reply, unasked};
use crate::{
    EditFile, Error, ErrorCode, Lines, PatchKind, PatchedFile, ReadLines, Session, ToolResult,
    WriteFile, printable,
};

/// About 10,000 tokens.
pub const PAGE_BYTES: u64 = 40 << 10;
const PAGE_LINES: u64 = 2000;
const MAX_LINE_BYTES: u64 = 2000;

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    Utf8,
    Base64,
}

/// Reads a text file as numbered lines, up to 2,000 or 40 KiB a call. The numbers are not in the
/// file. A PNG, JPEG, GIF or WebP file of up to 1 MiB comes as an image.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Read {
    /// Absolute, or relative to the workspace.
    path: String,
    /// The line to start at, from 1. With `max_bytes` or base64 it is a byte, from 0.
    offset: Option<u64>,
    /// The most lines to read.
    limit: Option<u64>,
    /// Reads up to this many exact bytes instead of lines, as for a very long line.
    max_bytes: Option<u64>,
    /// base64 reads a file that isn't text.
    encoding: Option<Encoding>,
}

impl Read {
    fn read(self, session: &Session) -> Result<ToolResult, Error> {
        let is_bytes = self.max_bytes.is_some() || self.encoding == Some(Encoding::Base64);
        if is_bytes && self.limit.is_some() {
            return Err(Error::invalid(
                "`limit` counts lines, so give it without `max_bytes` or base64",
            ));
        }
        let read = if is_bytes { self.bytes(session) } else { self.lines(session) };
        let may_be_image = match &read {
            Ok(result) => result.text.contains(char::REPLACEMENT_CHARACTER),
            Err(error) => error.code == ErrorCode::InvalidInput,
        };
        match may_be_image.then(|| reply::image(session, &self.path)).flatten() {
            Some(image) => {
                Ok(ToolResult { images: vec![image], ..reply::success("(an image)", ()) })
            }
            None => read,
        }
    }

    fn lines(&self, session: &Session) -> Result<ToolResult, Error> {
        let first = self.offset.unwrap_or(1).max(1);
        let wanted = ReadLines::new(&self.path)
            .offset(first - 1)
            .limit(self.limit.unwrap_or(PAGE_LINES).clamp(1, PAGE_LINES));
        let page =
            session.read_lines(&wanted.max_line_bytes(MAX_LINE_BYTES).max_bytes(PAGE_BYTES))?;
        let (mut text, mut content, next) =
            (String::new(), String::new(), page.next_offset.map(|it| it + 1));
        for (line, number) in page.lines.iter().zip(first..=u64::MAX) {
            content += &format!("{line}\n");
            text += &match page.cut.iter().find(|cut| cut.line == number).map(|it| it.rest_offset) {
                Some(rest) => {
                    format!("{number:6}\t{line}… (cut; read on with offset {rest} and max_bytes)\n")
                }
                None => format!("{number:6}\t{line}\n"),
            };
        }
        content.truncate(content.len() - usize::from(page.lacks_final_newline));
        let whole = page
            .total_lines
            .map_or(format!("{} bytes", page.size), |it| count(it, ["line", "lines"]));
        text += &match next {
            Some(next) => format!("(the file has {whole}; read on with offset {next})"),
            None if page.total_lines == Some(0) => "(empty)".into(),
            None if page.lines.is_empty() => format!("(the file has only {whole})"),
            None => String::new(),
        };
        let Lines { total_lines, cut, size, .. } = page;
        let data = json!({
            "content": content, "next_offset": next, "total_lines": total_lines, "cut": cut, "size": size
        });
        Ok(reply::unabridged(text, data))
    }

    fn bytes(&self, session: &Session) -> Result<ToolResult, Error> {
        let offset = self.offset.unwrap_or(0);
        let most = self.max_bytes.unwrap_or(u64::MAX).clamp(1, PAGE_BYTES);
        let (content, next_offset, size) = if self.encoding == Some(Encoding::Base64) {
            let chunk = session.read_bytes(&self.path, offset, Some(most))?;
            (BASE64_STANDARD.encode(chunk.content), chunk.next_offset, chunk.size)
        } else {
            let chunk = session.read_text(&self.path, offset, Some(most))?;
            (chunk.content, chunk.next_offset, chunk.size)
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

/// A number with its noun, in the singular or the plural.
pub fn count(number: u64, nouns: [&str; 2]) -> String {
    format!("{number} {}", nouns[usize::from(number != 1)])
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
    /// Its permission bits in octal, such as "755" for a script.
    mode: Option<String>,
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
        let octal = |digits: String| {
            u32::from_str_radix(digits.trim_start_matches("0o"), 8).map_err(|_| {
                Error::invalid(format!("the mode {digits:?} is not octal, as \"755\" is"))
            })
        };
        let mode = self.mode.map(octal).transpose()?;
        context.approved(WriteFile { mode, ..WriteFile::new(self.path, content) }, done)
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

/// Changes, creates, moves or deletes several files at once: all of them, or none if a part fails.
/// It takes a unified diff, as `git diff` writes, or a patch that starts with `*** Begin Patch`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    /// Its paths are relative to the workspace. A hunk is found by its lines, so its numbers may be off.
    patch: String,
}

impl Arguments for Patch {
    fn plan(self, context: &Context) -> Result<Work, Error> {
        let line = |PatchedFile { path, kind, from }: &PatchedFile| {
            printable(&match (kind, from) {
                (_, Some(from)) => format!("moved {from} to {path}"),
                (PatchKind::Created, _) => format!("created {path}"),
                (PatchKind::Deleted, _) => format!("deleted {path}"),
                _ => format!("modified {path}"),
            })
        };
        context.approved(crate::Patch::new(self.patch), move |_, patched| {
            reply::success(Vec::from_iter(patched.files.iter().map(line)).join("\n"), patched)
        })
    }
}
