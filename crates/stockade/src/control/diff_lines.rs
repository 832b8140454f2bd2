//! A unified diff as numbered lines, a bounded part of each file at a time.

use serde::Serialize;

/// So many lines of a file are given at first, which leaves room for the next file.
const FIRST_PART: usize = 100;
const LATER_PART: usize = 1000;
/// A longer line goes on in the next, so that a part's size is bounded too.
const LINE_BYTES: usize = 1000;

/// One file's difference.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FileDiff {
    /// A part of its lines.
    pub lines: Vec<DiffLine>,
    /// How many there are in all.
    pub total: usize,
    /// How many lines the file has gained in all.
    pub added: usize,
    /// How many it has lost.
    pub removed: usize,
}

/// A line of a diff.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct DiffLine {
    /// `added`, `removed`, `same` or `remark`.
    pub kind: &'static str,
    /// Its number before.
    pub old: Option<usize>,
    /// Its number after.
    pub new: Option<usize>,
    /// With its sign.
    pub text: String,
}

/// What a file's heading says already.
const IMPLIED: [&str; 7] = [
    "diff --git ",
    "--- ",
    "+++ ",
    "new file mode 100644",
    "deleted file mode 100644",
    "rename from ",
    "rename to ",
];

/// The first line of each side of a hunk.
fn hunk_start(line: &str) -> Option<[usize; 2]> {
    let (old, rest) = line.strip_prefix("@@ -")?.split_once(" +")?;
    let first = |range: &str| range.split([',', ' ']).next()?.parse().ok();
    Some([first(old)?, first(rest)?])
}

impl FileDiff {
    /// `text` is the diff of one file. Its part starts at the line `offset`.
    pub(super) fn parse(text: &str, offset: usize) -> Self {
        let (mut diff, mut next) = (Self::default(), None::<[usize; 2]>);
        let take = |number: &mut usize| Some(std::mem::replace(number, *number + 1));
        for line in text.split_terminator('\n') {
            let (kind, old, new) = match (&mut next, line.as_bytes().first()) {
                (Some([old, new]), Some(b' ')) => ("same", take(old), take(new)),
                (Some([old, _]), Some(b'-')) => ("removed", take(old), None),
                (Some([_, new]), Some(b'+')) => ("added", None, take(new)),
                (_, Some(b'\\')) => ("remark", None, None),
                _ => {
                    next = hunk_start(line);
                    if IMPLIED.iter().any(|start| line.starts_with(start)) {
                        continue;
                    }
                    ("remark", None, None)
                }
            };
            diff.added += usize::from(kind == "added");
            diff.removed += usize::from(kind == "removed");
            diff.add(offset, DiffLine { kind, old, new, text: String::new() }, line);
        }
        diff
    }

    fn add(&mut self, offset: usize, mut line: DiffLine, mut rest: &str) {
        let part = if offset == 0 { FIRST_PART } else { LATER_PART };
        while !rest.is_empty() {
            let end = (0..=LINE_BYTES.min(rest.len())).rfind(|&at| rest.is_char_boundary(at));
            let piece;
            (piece, rest) = rest.split_at(end.unwrap_or(rest.len()));
            if self.total >= offset && self.lines.len() < part {
                self.lines.push(DiffLine { text: piece.into(), ..line.clone() });
            }
            (self.total, line.old, line.new) = (self.total + 1, None, None);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn content_cannot_pass_for_a_header() {
        let text =
            "diff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -7,2 +9,2 @@\n same\n--- a/x\n+++ b/x\n";
        let FileDiff { lines, added, removed, .. } = FileDiff::parse(text, 1);
        let lines = Vec::from_iter(lines.iter().map(|it| (it.kind, it.old, it.new, &*it.text)));
        let wanted = [
            ("same", Some(7), Some(9), " same"),
            ("removed", Some(8), None, "--- a/x"),
            ("added", None, Some(10), "+++ b/x"),
        ];
        assert_eq!((&lines[..], added, removed), (&wanted[..], 1, 1));
    }

    #[test]
    fn parts_add_up_to_the_whole_and_each_counts_all() {
        let body = format!("+{}\n{}", "é".repeat(400_000), "+x\n".repeat(700));
        let (text, mut joined, mut offset) =
            (format!("@@ -0,0 +1,701 @@\n{body}"), String::new(), 1);
        loop {
            let part = FileDiff::parse(&text, offset);
            assert!(part.added == 701 && part.lines.len() <= LATER_PART);
            offset += part.lines.len();
            joined.extend(part.lines.into_iter().map(|line| line.text));
            if offset == part.total {
                break assert_eq!(joined, body.replace('\n', ""));
            }
        }
    }
}
