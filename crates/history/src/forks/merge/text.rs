//! Merges a file that both sides have changed.

use diffy::{ConflictStyle, MergeOptions};
use stockade_fs::Context;

use super::{MERGED, Merge};
use crate::Result;
use crate::node::Node;

/// A larger file is not taken for text.
const MAX_BYTES: u64 = 8 << 20;

/// The merged file, or else the one with conflict markers if it is text.
type Merged = std::result::Result<Node, Option<Node>>;

impl Merge {
    /// `base` is `None` if both sides have added the file.
    pub(super) fn merge_files(
        &mut self,
        name: &[u8],
        (base, ours, theirs): (Option<&Node>, &Node, &Node),
    ) -> Result<Merged> {
        let contents = &self.changes.span.contents;
        let keeps = |own: &dyn Fn(&Node, &Node) -> bool| base.is_some_and(|base| own(base, theirs));
        let mode = if keeps(&|a, b| a.mode == b.mode) { ours.mode } else { theirs.mode };
        let attributes = if keeps(&|a, b| a.attributes == b.attributes) { ours } else { theirs };
        let like = |node: Node| Node {
            mode,
            owner: ours.owner,
            attributes: attributes.attributes.clone(),
            ..node
        };
        let is_base = |node| base.is_some_and(|base| contents.holds_same(name, base, node));
        if is_base(ours) {
            return Ok(Ok(like(theirs.clone())));
        }
        if is_base(theirs) || contents.holds_same(name, ours, theirs) {
            return Ok(Ok(like(ours.clone())));
        }
        let text = |node: &Node| {
            let bytes = (node.stamp.size <= MAX_BYTES)
                .then(|| contents.open(name, node).ok()?.bytes().ok());
            bytes.flatten().filter(|bytes| !bytes.contains(&0))
        };
        let (Some(base), Some(own), Some(other)) =
            (base.map_or(Some(Vec::new()), text), text(ours), text(theirs))
        else {
            return Ok(Err(None));
        };
        let merged = MergeOptions::new()
            .set_conflict_style(ConflictStyle::Merge)
            .merge_bytes(&base, &own, &other);
        let is_clean = merged.is_ok();
        let bytes = merged.unwrap_or_else(with_markers_on_own_lines);
        let path = self.fork.folder.join(MERGED).join(stockade_fs::unique());
        stockade_fs::state::save(&path, &bytes)?;
        let node = self.changes.span.contents.add_file(&path).doing("read", &path)?.map(like);
        Ok(node.clone().filter(|_| is_clean).ok_or(node))
    }
}

/// A side that ends without a line break would have the next marker on its last line.
fn with_markers_on_own_lines(mut text: Vec<u8>) -> Vec<u8> {
    for marker in [&b">>>>>>> theirs\n"[..], b"=======\n"] {
        if let Some(at) = memchr::memmem::rfind(&text, marker).filter(|&at| text[at - 1] != b'\n') {
            text.insert(at, b'\n');
        }
    }
    text
}
