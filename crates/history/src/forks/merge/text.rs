//! Merges a file that both sides have changed.

use std::collections::HashMap;

use diffy::{ConflictStyle, MergeOptions};
use stockade_fs::Context;

use super::{MERGED, Merge};
use crate::Result;
use crate::node::Node;

/// A larger file is not taken for text.
const MAX_BYTES: u64 = 8 << 20;

/// A merge takes the square of the lines that a side has changed, and seconds for so many.
const MAX_CHANGED_LINES: usize = 30_000;

/// How long git makes a conflict marker.
const MARKER_BYTES: usize = 7;
const MARKERS: [(u8, &str); 3] = [(b'<', " ours"), (b'=', ""), (b'>', " theirs")];

/// The base, the real tree's and the fork's. There is no base if both sides have added the path.
type Sides<'a> = (Option<&'a Node>, &'a Node, &'a Node);

pub(super) enum Merged {
    Clean(Node),
    /// Text with both sides' lines between markers.
    Marked(Node),
    /// It is not text, or too much of it has changed.
    Impossible,
}

/// `node` with the real tree's permissions and attributes, but for those that the fork has changed.
pub(super) fn with_merged_mode(node: Node, (base, ours, theirs): Sides<'_>) -> Node {
    // What both have added is never opened to more readers than the user chose.
    let changed = base.map_or(theirs.mode & (ours.mode >> 2) & 0o111, |it| it.mode ^ theirs.mode);
    let is_kept =
        base.map_or(theirs.attributes.is_empty(), |it| it.attributes == theirs.attributes);
    Node {
        mode: ours.mode & !changed | theirs.mode & changed,
        owner: ours.owner,
        attributes: if is_kept { ours } else { theirs }.attributes.clone(),
        ..node
    }
}

impl Merge {
    pub(super) fn merge_files(&mut self, name: &[u8], sides: Sides<'_>) -> Result<Merged> {
        let ((base, ours, theirs), contents) = (sides, &self.changes.span.contents);
        let like = |node| with_merged_mode(node, sides);
        let is_base = |node| base.is_some_and(|base| contents.holds_same(name, base, node));
        if is_base(ours) {
            return Ok(Merged::Clean(like(theirs.clone())));
        }
        if is_base(theirs) || contents.holds_same(name, ours, theirs) {
            return Ok(Merged::Clean(like(ours.clone())));
        }
        let text = |node: &Node| {
            let bytes = (node.stamp.size <= MAX_BYTES)
                .then(|| contents.open(name, node).ok()?.bytes().ok());
            bytes.flatten().filter(|bytes| !bytes.contains(&0))
        };
        let (Some(base), Some(own), Some(other)) =
            (base.map_or(Some(Vec::new()), text), text(ours), text(theirs))
        else {
            return Ok(Merged::Impossible);
        };
        if is_rewritten(&base, &own) || is_rewritten(&base, &other) {
            return Ok(Merged::Impossible);
        }
        let merged = merge_text([&base, &own, &other]);
        let path = self.fork.folder.join(MERGED).join(stockade_fs::unique());
        let (Ok(bytes) | Err(bytes)) = &merged;
        stockade_fs::state::save(&path, bytes)?;
        let node = self.changes.span.contents.add_file(&path).doing("read", &path)?.map(like);
        Ok(node.map_or(
            Merged::Impossible,
            if merged.is_ok() { Merged::Clean } else { Merged::Marked },
        ))
    }
}

/// Whether too many lines differ. It counts pairs of neighbours, so that a new order counts too.
fn is_rewritten(before: &[u8], after: &[u8]) -> bool {
    let lines = [before, after].map(|it| Vec::from_iter(it.split_inclusive(|&byte| byte == b'\n')));
    let mut surplus = HashMap::<_, isize>::new();
    for (lines, sign) in lines.iter().zip([1, -1]) {
        lines.windows(2).for_each(|pair| *surplus.entry(pair).or_default() += sign);
    }
    let count = |sign: isize| surplus.values().map(|it| (it * sign).max(0) as usize).sum::<usize>();
    let (removed, added) = (count(1), count(-1));
    // Lines that were added or removed in one place cost nothing.
    removed.min(added) > 1 && removed + added > MAX_CHANGED_LINES
}

/// The library ends each marker with LF, and puts it on the last line of a side that has no final
/// line break. So it is given markers longer than any text, which can then be found and mended.
pub fn merge_text(
    sides @ [base, ours, theirs]: [&[u8]; 3],
) -> std::result::Result<Vec<u8>, Vec<u8>> {
    let runs = sides.into_iter().flat_map(|text| text.chunk_by(u8::eq));
    let runs = runs.filter(|run| MARKERS.iter().any(|marker| marker.0 == run[0]));
    let length = runs.map(<[u8]>::len).fold(MARKER_BYTES, usize::max) + 1;
    let mut options = MergeOptions::new();
    options.set_conflict_style(ConflictStyle::Merge).set_conflict_marker_length(length);
    let first = ours.split_inclusive(|&byte| byte == b'\n').next();
    let end: &[u8] = if first.is_some_and(|it| it.ends_with(b"\r\n")) { b"\r\n" } else { b"\n" };
    let marker =
        |(byte, label): (u8, &str), length| [&vec![byte; length], label.as_bytes()].concat();
    let markers = MARKERS.map(|it| (marker(it, length), marker(it, MARKER_BYTES)));
    let mend = |line: &[u8]| {
        let split = markers.iter().find_map(|(long, short)| {
            Some((line.strip_suffix(b"\n")?.strip_suffix(&long[..])?, short))
        });
        match split {
            Some(([], marker)) => [marker, end].concat(),
            Some((text, marker)) => [text, end, marker, end].concat(),
            None => line.into(),
        }
    };
    let marked = |text: Vec<u8>| text.split_inclusive(|&it| it == b'\n').flat_map(mend).collect();
    options.merge_bytes(base, ours, theirs).map_err(marked)
}
