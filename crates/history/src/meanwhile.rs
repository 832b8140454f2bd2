//! What other runs, begun and kept during a long one, did to each path.

use std::collections::HashMap;

use super::tree::{Edit, Name, Node, alike};

/// For each path, the state that an unbroken series of their edits starts from, and ends at.
#[derive(Default)]
pub(super) struct Meanwhile(HashMap<Name, [Option<Node>; 2]>);

impl Meanwhile {
    /// Call it with the runs' edits in turn.
    pub fn add(&mut self, edit: &Edit) {
        let untouched = || [edit.before.clone(), edit.before.clone()];
        let [_, reached] = self.0.entry(edit.path.clone()).or_insert_with(untouched);
        if alike(reached.as_ref(), edit.before.as_ref()) {
            reached.clone_from(&edit.after);
        }
    }

    /// Whether they explain this edit of the long run in full.
    pub fn accounts_for(&self, own: &Edit) -> bool {
        self.0.get(&own.path).is_some_and(|[from, reached]| {
            alike(from.as_ref(), own.before.as_ref()) && alike(reached.as_ref(), own.after.as_ref())
        })
    }
}
