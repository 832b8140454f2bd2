//! Reads patches, and applies their hunks to bytes. It touches no file.

mod apply;
pub mod apply_patch;
#[cfg(test)]
mod tests;
mod unified;

use std::path::PathBuf;

pub use self::apply::{apply, has_crlf_ends};

pub const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// What a patch does to one file.
#[derive(Debug)]
pub struct FileChange<'a> {
    /// Where the result goes, or what is deleted.
    pub path: PathBuf,
    pub action: Action,
    /// What it is to be afterwards, if the patch says.
    pub mode: Option<Mode>,
    pub hunks: Vec<Hunk<'a>>,
    pub format: Format,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    Create,
    Update,
    /// Updates this other path instead, if only that exists. `diff -u` names two files.
    UpdateOr(PathBuf),
    Delete,
    MoveFrom(PathBuf),
    CopyFrom(PathBuf),
}

/// The modes that git knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    File,
    Executable,
    Symlink,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Unified,
    /// Codex's, which starts with `*** Begin Patch`.
    ApplyPatch,
}

#[derive(Debug, Default)]
pub struct Hunk<'a> {
    /// How many lines come before it, if the patch says.
    pub position: Option<usize>,
    /// Lines that come before it, in this order.
    pub anchors: Vec<&'a [u8]>,
    /// What a unified diff's header says of its place, such as its function.
    pub section: &'a [u8],
    pub lines: Vec<Line<'a>>,
    pub is_at_end: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    pub role: Role,
    /// Without its LF.
    pub text: &'a [u8],
    pub has_end: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Context,
    Removed,
    Added,
}

impl Hunk<'_> {
    pub fn adds_only(&self) -> bool {
        self.lines.iter().all(|line| line.role == Role::Added)
    }
}

impl<'a> Line<'a> {
    /// Editors and models strip the space of an empty line of context.
    fn parse(line: &'a [u8]) -> Option<Self> {
        let (role, text) = match line {
            [] | [b'\r'] => (Role::Context, line),
            [b' ', text @ ..] => (Role::Context, text),
            [b'-', text @ ..] => (Role::Removed, text),
            [b'+', text @ ..] => (Role::Added, text),
            _ => return None,
        };
        Some(Self { role, text, has_end: true })
    }
}

/// Reads either format. An error names the patch's line.
pub fn parse(patch: &[u8]) -> Result<Vec<FileChange<'_>>, String> {
    let patch = patch.strip_prefix(BYTE_ORDER_MARK).unwrap_or(patch);
    let mut lines =
        Vec::from_iter(patch.strip_suffix(b"\n").unwrap_or(patch).split(|&it| it == b'\n'));
    let first = lines.iter().position(|line| unified::begins(line) || apply_patch::begins(line));
    let Some(first) = first else {
        return Err(
            "it is neither a unified diff, with `--- FILE` and `+++ FILE` lines, nor a patch \
                    that starts with `*** Begin Patch`"
                .into(),
        );
    };
    // A header ends in CR only if the whole patch was saved with CRLF.
    if lines[first].ends_with(b"\r") {
        lines.iter_mut().for_each(|line| *line = without_return(line));
    }
    let parse = if apply_patch::begins(lines[first]) { apply_patch::parse } else { unified::parse };
    match parse(&lines, first) {
        Ok(changes) if changes.is_empty() => {
            Err("it changes no file; each hunk must start with an `@@` line".into())
        }
        Ok(changes) => Ok(changes),
        Err(Malformed(at, cause)) => Err(format!("line {} of the patch {cause}", at + 1)),
    }
}

/// The index of a line, and what completes "line N of the patch …".
struct Malformed(usize, String);

fn without_return(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r").unwrap_or(line)
}

/// The start of a line, for a message.
fn quoted(line: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(&line[..line.len().min(160)]))
}
