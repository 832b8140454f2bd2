//! What a command changed in the workspace.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
#[cfg(unix)]
use stockade_history::{self as history, Summary};

use crate::{EventKind, printable};

/// A path that a command changed, or a folder whose changes are summed up.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Change {
    /// Relative to the workspace, or absolute if it lies outside. Invalid UTF-8 is replaced with U+FFFD.
    pub path: String,
    /// The path's bytes in hexadecimal, if they are not UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path_hex: Option<String>,
    /// What happened to it.
    pub kind: ChangeKind,
    /// Whether it is a folder, or was one until it was deleted.
    pub folder: bool,
    /// For `.git`, a dependency folder or a build folder: how many paths changed in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entries: Option<u64>,
    /// The size of a file that is there now.
    pub bytes: Option<u64>,
    /// Its MIME type, by its name.
    pub mime: Option<String>,
    /// Whether it is a file that a person would open.
    pub artifact: bool,
    /// There was no broker and another job was running, which may have made this change.
    pub overlapped: bool,
    /// Why undo can't bring the earlier content back, or some of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left_out: Option<String>,
}

/// What happened to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ChangeKind {
    /// It is new.
    Created,
    /// Its content, type, mode or target differs.
    Modified,
    /// It is gone.
    Deleted,
}

impl Change {
    pub(crate) fn as_event(&self) -> Option<EventKind> {
        let mime = self.mime.clone().filter(|_| self.artifact)?;
        Some(EventKind::Artifact { path: self.path.clone(), mime, bytes: self.bytes? })
    }

    #[cfg(unix)]
    pub(crate) fn all(summary: &Summary) -> Vec<Self> {
        summary.changes.iter().map(Self::of).collect()
    }

    #[cfg(unix)]
    pub(crate) fn of(change: &history::Change) -> Self {
        let hex = |path: &std::path::Path| {
            path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("{byte:02x}")).collect()
        };
        Self {
            path: stockade_fs::overlay::with_origin_paths(change.path.to_string_lossy().into()),
            path_hex: change.path.to_str().is_none().then(|| hex(&change.path)),
            kind: match change.kind {
                history::ChangeKind::Created => ChangeKind::Created,
                history::ChangeKind::Modified => ChangeKind::Modified,
                history::ChangeKind::Deleted => ChangeKind::Deleted,
            },
            folder: change.folder,
            entries: change.entries,
            bytes: change.bytes,
            mime: change.mime.map(Into::into),
            artifact: change.artifact,
            overlapped: change.overlapped,
            left_out: change.left_out.map(|reason| reason.describe().into()),
        }
    }
}

/// One line that is safe for a terminal, such as `created out/plot.png (image/png, 5120 bytes)`.
impl std::fmt::Display for Change {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let verb = match self.kind {
            ChangeKind::Created => "created",
            ChangeKind::Modified => "modified",
            ChangeKind::Deleted => "deleted",
        };
        write!(out, "{verb} {}{}", printable(&self.path), if self.folder { "/" } else { "" })?;
        let artifact = self.mime.as_ref().zip(self.bytes).filter(|_| self.artifact);
        let notes = [
            artifact.map(|(mime, bytes)| format!("{mime}, {bytes} bytes")),
            self.entries.map(|count| format!("{count} changed inside")),
            self.overlapped.then(|| "another job was running".into()),
            self.left_out
                .as_ref()
                .map(|reason| format!("left out of undo, so this can't be undone: {reason}")),
        ];
        let notes: Vec<String> = notes.into_iter().flatten().collect();
        if notes.is_empty() { Ok(()) } else { write!(out, " ({})", notes.join("; ")) }
    }
}
