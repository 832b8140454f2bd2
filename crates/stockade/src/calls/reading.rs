//! What the file tools that read take and give.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A part of a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Chunk<T> {
    /// What was read.
    pub content: T,
    /// Where the rest starts, if there is more.
    pub next_offset: Option<u64>,
    /// The whole file's size in bytes.
    pub size: u64,
}

/// A name in a folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Entry {
    /// Invalid UTF-8 is replaced with U+FFFD.
    pub name: String,
    /// What it is. A symlink is not followed.
    pub kind: EntryKind,
    /// The size of a file that isn't hidden.
    pub bytes: Option<u64>,
    /// Its permission bits.
    #[serde(default)]
    pub mode: u32,
    /// When it was last written, in milliseconds since 1970.
    #[serde(default)]
    pub modified_ms: i64,
}

/// What is at a path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Metadata {
    /// Where the path leads, from the workspace if it lies in it.
    pub path: String,
    /// What it is.
    pub kind: EntryKind,
    /// The size of a file.
    pub bytes: Option<u64>,
    /// Its permission bits.
    pub mode: u32,
    /// When it was last written, in milliseconds since 1970.
    pub modified_ms: i64,
    /// The text of a symlink.
    pub target: Option<String>,
}

/// What a name in a folder is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum EntryKind {
    /// A regular file.
    File,
    /// A folder.
    Folder,
    /// A symlink.
    Symlink,
    /// A socket, a FIFO or a device.
    Other,
}

/// Which lines of a file to read.
#[derive(Clone, Debug)]
#[must_use]
pub struct ReadLines {
    pub(crate) path: PathBuf,
    pub(crate) offset: u64,
    pub(crate) limit: Option<u64>,
    pub(crate) max_line_bytes: Option<u64>,
    pub(crate) max_bytes: Option<u64>,
}

impl ReadLines {
    /// The first 2,000 lines, or as many as fit in 1 MiB.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), offset: 0, limit: None, max_line_bytes: None, max_bytes: None }
    }

    /// Skips this many lines.
    pub fn offset(self, offset: u64) -> Self {
        Self { offset, ..self }
    }

    /// Reads at most this many.
    pub fn limit(self, lines: u64) -> Self {
        Self { limit: Some(lines), ..self }
    }

    /// Shortens longer lines.
    pub fn max_line_bytes(self, bytes: u64) -> Self {
        Self { max_line_bytes: Some(bytes), ..self }
    }

    /// Stops before the line that would exceed this in all. A first line that does is shortened.
    pub fn max_bytes(self, bytes: u64) -> Self {
        Self { max_bytes: Some(bytes), ..self }
    }
}

/// Some lines of a file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Lines {
    /// Without line ends or a byte order mark. Invalid UTF-8 is replaced with U+FFFD.
    pub lines: Vec<String>,
    /// Whether the last of them is the file's last, and has no line end.
    pub lacks_final_newline: bool,
    /// The offset that reads on, if there is more.
    pub next_offset: Option<u64>,
    /// How many lines the file has. Unknown if over 64 MiB follow these.
    pub total_lines: Option<u64>,
    /// The lines that were shortened.
    pub cut: Vec<CutLine>,
    /// The whole file's size in bytes.
    pub size: u64,
}

/// A line of which only the start was read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct CutLine {
    /// Its number, from 1.
    pub line: u64,
    /// The byte of a UTF-8 file at which the rest of it starts.
    pub rest_offset: u64,
}
