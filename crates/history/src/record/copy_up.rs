//! In a fork, the first change of a file copies it to the upper layer, where it has a new identity.

use stockade_fs::Stamp;
use stockade_fs::overlay::Overlay;
use stockade_jail::Operation;

use super::step::OpenStep;
use super::targets::{PathState, file_of};
use crate::node::Node;

impl OpenStep {
    /// Call it after the operation. The step goes on as if the file had always had that identity.
    pub(super) fn follow_copy_up(&mut self, targets: &[PathState], operation: Operation<'_>) {
        // Which target's file is now at which target's path.
        let kept: &[(usize, usize)] = match operation {
            Operation::Open { .. } | Operation::Attributes => &[(0, 0)],
            Operation::Rename(_) | Operation::Link(_) => &[(1, 0)],
            Operation::Exchange(_) => &[(0, 1), (1, 0)],
            _ => &[],
        };
        for &(was, is) in kept {
            let path = self.absolute(&targets[is].0);
            let now = Overlay::of(&path).and_then(|_| Stamp::at(&path));
            let Some((old, new)) = file_of(&targets[was].1).zip(now) else { continue };
            if old == new.identity() {
                continue;
            }
            let Some(mut file) = self.files.remove(&old) else { continue };
            let renumber = |node: &mut Node| {
                if node.stamp.identity() == old {
                    (node.stamp.inode, node.stamp.born) = (new.inode, new.born);
                }
            };
            file.original.iter_mut().for_each(renumber);
            for name in &file.names {
                self.edits.get_mut(name).into_iter().flat_map(|it| it.nodes()).for_each(renumber);
            }
            self.files.insert(new.identity(), file);
        }
    }
}
