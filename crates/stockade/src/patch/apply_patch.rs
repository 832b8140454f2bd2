//! Reads the format of Codex's `apply_patch`.

use super::{Action, FileChange, Format, Hunk, Line, Malformed, Role, quoted};

const BEGIN: &[u8] = b"*** Begin Patch";
const END: &[u8] = b"*** End Patch";
const END_OF_FILE: &[u8] = b"*** End of File";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Header {
    Add,
    Update,
    Delete,
    MoveTo,
}

/// What a line says is done to which path. Codex allows white space around it.
pub fn header(line: &str) -> Option<(Header, &str)> {
    let (word, path) = line.trim().strip_prefix("*** ")?.split_once(": ")?;
    let header = match word {
        "Add File" => Header::Add,
        "Update File" => Header::Update,
        "Delete File" => Header::Delete,
        "Move to" => Header::MoveTo,
        _ => return None,
    };
    Some((header, path.trim()))
}

pub(super) fn begins(line: &[u8]) -> bool {
    line.trim_ascii() == BEGIN
}

/// Whatever surrounds the patch, such as a here-document or a code fence, is passed over.
pub(super) fn parse<'a>(
    lines: &[&'a [u8]],
    begin: usize,
) -> Result<Vec<FileChange<'a>>, Malformed> {
    let end = lines.iter().rposition(|line| line.trim_ascii() == END).filter(|end| *end > begin);
    let unfinished =
        || Malformed(lines.len() - 1, "is its last, and is not `*** End Patch`".into());
    let mut changes = Vec::<FileChange<'_>>::new();
    for (at, &line) in lines[..end.ok_or_else(unfinished)?].iter().enumerate().skip(begin + 1) {
        let wrong = |cause: &str| Err(Malformed(at, format!("({}) {cause}", quoted(line))));
        let is_context = line.starts_with(b" ") && changes.last().is_some_and(has_open_hunk);
        let found = str::from_utf8(line).ok().and_then(header).filter(|_| !is_context);
        match (found, changes.last_mut()) {
            (Some((Header::MoveTo, to)), Some(last))
                if last.action == Action::Update && last.hunks.is_empty() =>
            {
                last.action = Action::MoveFrom(std::mem::replace(&mut last.path, to.into()));
            }
            (Some((Header::MoveTo, _)), _) => return wrong("must follow `*** Update File: PATH`"),
            (Some((header, path)), _) => {
                let action = match header {
                    Header::Add => Action::Create,
                    Header::Delete => Action::Delete,
                    _ => Action::Update,
                };
                let (path, format) = (path.into(), Format::ApplyPatch);
                changes.push(FileChange { path, action, mode: None, hunks: Vec::new(), format });
            }
            // Models join several patches, too.
            (None, _) if !is_context && [BEGIN, END].contains(&line.trim_ascii()) => {}
            (None, Some(last)) if last.action != Action::Delete => {
                if let Err(cause) = add_line(last, line) {
                    return wrong(cause);
                }
            }
            _ if line.trim_ascii().is_empty() => {}
            _ => {
                return wrong(
                    "is not `*** Add File: `, `*** Update File: ` or `*** Delete File: `",
                );
            }
        }
    }
    for change in changes.iter_mut().filter(|it| it.action == Action::Create) {
        // An empty line without its `+` counts, unless it only leads up to the next file.
        for Hunk { lines, .. } in &mut change.hunks {
            lines.truncate(
                lines.iter().rposition(|it| it.role == Role::Added).map_or(0, |at| at + 1),
            );
            lines.iter_mut().for_each(|line| line.role = Role::Added);
        }
    }
    Ok(changes)
}

fn has_open_hunk(change: &FileChange<'_>) -> bool {
    change.action != Action::Create && change.hunks.last().is_some_and(|it| !it.is_at_end)
}

fn add_line<'a>(change: &mut FileChange<'a>, line: &'a [u8]) -> Result<(), &'static str> {
    let is_open = change.hunks.last().is_some_and(|it| !it.is_at_end);
    if change.action == Action::Create {
        if !line.is_empty() && !line.starts_with(b"+") && line != END_OF_FILE {
            return Err("must start with `+`, as each line of a new file does");
        }
    } else if !is_open && line.trim_ascii().is_empty() {
        return Ok(());
    }
    let anchor = line.strip_prefix(b"@@");
    let is_full = |hunk: &Hunk<'_>| anchor.is_some() && !hunk.lines.is_empty();
    if !is_open || change.hunks.last().is_some_and(is_full) {
        change.hunks.push(Hunk::default());
    }
    let Some(hunk) = change.hunks.last_mut() else { return Ok(()) };
    match anchor {
        // A unified diff's header names no line of the file.
        Some(_) if super::unified::ranges(line).is_some() => {}
        Some(anchor) if matches!(anchor.trim_ascii(), b"" | b"@@") => {}
        Some(anchor) => hunk.anchors.push(anchor.strip_prefix(b" ").unwrap_or(anchor)),
        None if line.trim_ascii_end() == END_OF_FILE => hunk.is_at_end = true,
        None => {
            hunk.lines.push(Line::parse(line).ok_or("must start with a space, `-`, `+` or `@@`")?)
        }
    }
    Ok(())
}
