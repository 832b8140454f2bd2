//! Reads the patches of Codex's `apply_patch`, far enough to know what they change.

use std::collections::HashMap;

use crate::patch::apply_patch::{Header, header};

/// What a patch does at one path.
pub struct FilePatch<'a> {
    pub path: &'a str,
    /// `None` unless the file is changed in place.
    lines: Option<Vec<&'a str>>,
}

/// Every line that could be a header counts as one, so that no file which Codex changes is missed.
pub fn parse(patch: &str) -> Vec<FilePatch<'_>> {
    let mut files = Vec::<FilePatch<'_>>::new();
    for line in patch.lines() {
        match (header(line), files.last_mut()) {
            (Some((header, path)), _) => {
                files.push(FilePatch { path, lines: (header == Header::Update).then(Vec::new) })
            }
            (_, Some(FilePatch { lines: Some(lines), .. })) => lines.push(line),
            _ => {}
        }
    }
    files
}

/// Whether these patches of one file account for each line that is gone from `before` or new in
/// `after`. Codex finds lines whatever their spaces and typographic marks, and so does this.
pub fn explains(patches: &[&FilePatch<'_>], before: &[u8], after: &[u8]) -> bool {
    let Some(lines) = Option::<Vec<_>>::from_iter(patches.iter().map(|it| it.lines.as_ref()))
    else {
        return true;
    };
    let mut balance = HashMap::<String, isize>::new();
    let mut count = |line: &str, change| {
        let kept = |c: &char| c.is_alphanumeric() || c.is_ascii_graphic() && !"-'\"".contains(*c);
        *balance.entry(line.chars().filter(kept).collect()).or_default() += change;
    };
    for (content, change) in [(before, 1), (after, -1)] {
        String::from_utf8_lossy(content).lines().for_each(|line| count(line, change));
    }
    for line in lines.into_iter().flatten() {
        match line.split_at_checked(1) {
            Some(("+", added)) => count(added, 1),
            Some(("-", removed)) => count(removed, -1),
            _ => {}
        }
    }
    balance.iter().all(|(line, count)| line.is_empty() || *count == 0)
}
