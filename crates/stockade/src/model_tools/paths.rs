//! `stat`, `list_folder`, `make_folder`, `move_path` and `remove_path`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Arguments, Context, Work, reply, unasked};
use crate::{Entry, EntryKind, Error, MakeFolder, Metadata, MovePath, RemovePath, printable};

/// A longer list is better searched.
const MAX_ENTRIES: usize = 500;

/// Tells whether a path is a file, a folder or a symlink, and gives its size, mode and time.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Stat {
    /// Absolute, or relative to the workspace.
    path: String,
}

impl Arguments for Stat {
    fn plan(self, _: &Context) -> Result<Work, Error> {
        unasked(move |context| {
            let found = context.session.lstat(&self.path)?;
            let Metadata { path, kind, bytes, mode, modified_ms, target } = &found;
            let what = match (kind, bytes, target) {
                (_, Some(bytes), _) => format!("a file of {bytes} bytes"),
                (_, _, Some(target)) => format!("a symlink to {target}"),
                (EntryKind::Folder, ..) => "a folder".into(),
                _ => "a socket, a FIFO or a device".into(),
            };
            let seconds = modified_ms / 1000;
            let text =
                format!("{path} is {what}, with mode {mode:03o}, modified at Unix time {seconds}");
            Ok(reply::success(printable(&text), &found))
        })
    }
}

/// Lists the first 500 names in a folder. A folder's name ends in `/`, and a symlink's in `@`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {
    /// The default is the workspace.
    path: Option<String>,
}

impl Arguments for List {
    fn plan(self, _: &Context) -> Result<Work, Error> {
        unasked(move |context| {
            let path = self.path.as_deref().filter(|it| !it.is_empty()).unwrap_or(".");
            let mut entries = context.session.list(path)?;
            let more = entries.len().saturating_sub(MAX_ENTRIES);
            entries.truncate(MAX_ENTRIES);
            let line =
                |Entry { name, kind, bytes, .. }: &Entry| match (printable(name), kind, bytes) {
                    (name, EntryKind::Folder, _) => format!("{name}/"),
                    (name, EntryKind::Symlink, _) => format!("{name}@"),
                    (name, _, Some(bytes)) => format!("{name} ({bytes} bytes)"),
                    (name, ..) => name,
                };
            let mut lines = Vec::from_iter(entries.iter().map(line));
            lines.extend(entries.is_empty().then(|| "(empty)".into()));
            lines.extend((more > 0).then(|| format!("({more} more; find them with glob)")));
            Ok(reply::success(
                lines.join("\n"),
                json!({ "entries": entries, "truncated": more > 0 }),
            ))
        })
    }
}

/// Makes a folder and those above it. Writing a file makes its folders too.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Make {
    /// Absolute, or relative to the workspace.
    path: String,
}

impl Arguments for Make {
    fn plan(self, context: &Context) -> Result<Work, Error> {
        let text = format!("made {}", printable(&self.path));
        context.approved(MakeFolder::new(self.path), |_, ()| reply::success(text, json!({})))
    }
}

/// Moves or renames a file or a folder. Missing folders are made.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Move {
    /// Absolute, or relative to the workspace.
    path: String,
    /// Its whole new path.
    to: String,
    /// Replaces a file that is there.
    overwrite: Option<bool>,
}

impl Arguments for Move {
    fn plan(self, context: &Context) -> Result<Work, Error> {
        let text = printable(&format!("moved {} to {}", self.path, self.to));
        let call = MovePath::new(self.path, self.to).overwrite(self.overwrite == Some(true));
        context.approved(call, |_, ()| reply::success(text, json!({})))
    }
}

/// Removes a file, a symlink or a folder.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Remove {
    /// Absolute, or relative to the workspace.
    path: String,
    /// Also removes a folder that isn't empty.
    recursive: Option<bool>,
}

impl Arguments for Remove {
    fn plan(self, context: &Context) -> Result<Work, Error> {
        let text = format!("removed {}", printable(&self.path));
        let call = RemovePath::new(self.path).recursive(self.recursive == Some(true));
        context.approved(call, |_, ()| reply::success(text, json!({})))
    }
}
