//! The paths that an operation may change, as they are just before it.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use stockade_fs::{Identity, as_bytes};
use stockade_jail::Operation;

use super::open_files::OpenFiles;
use super::step::OpenStep;
use crate::node::Node;
use crate::paths::{self, Name};

/// A path that an operation may change, and what is there now.
pub(super) type PathState = (Name, Option<Node>);

pub(super) fn file_of(node: &Option<Node>) -> Option<Identity> {
    node.as_ref().filter(|node| node.is_file()).map(|node| node.stamp.identity())
}

/// The file that the operation empties, replaces or deletes.
pub(super) fn destroyed_by(operation: Operation<'_>, targets: &[PathState]) -> Option<Identity> {
    let destroys = matches!(
        operation,
        Operation::Open { truncates: true } | Operation::Replace | Operation::Rename(_)
    );
    file_of(&targets[0].1).filter(|_| destroys)
}

impl OpenStep {
    pub fn path_state(&self, path: &Path) -> io::Result<PathState> {
        Ok((paths::name_of(&self.config.store.workspace, path), Node::look(path)?))
    }

    /// The operation's own path comes first. Gives `None` if the operation is bound to fail.
    pub fn look(
        &self,
        path: &Path,
        operation: Operation<'_>,
    ) -> io::Result<Option<Vec<PathState>>> {
        let name = paths::name_of(&self.config.store.workspace, path);
        // What the step has not made in a new folder isn't there, or the call will fail.
        let is_free = matches!(operation, Operation::Create | Operation::OpenNew)
            && paths::above(&name)
                .next_back()
                .and_then(|it| self.edits.get(it))
                .is_some_and(|it| it.before.is_none())
            && !self.edits.contains_key(&name);
        let mut targets = vec![(name, if is_free { None } else { Node::look(path)? })];
        let (is_taken, mut below) = (targets[0].1.is_some(), BTreeMap::new());
        match operation {
            Operation::Create | Operation::OpenNew | Operation::Link(_) if is_taken => {
                return Ok(None);
            }
            Operation::Open { .. } | Operation::Attributes if !is_taken => return Ok(None),
            Operation::Rename(from) if as_bytes(from) == as_bytes(path) => return Ok(None),
            Operation::Link(from) => targets.push(self.path_state(from)?),
            Operation::Rename(from) | Operation::Exchange(from) => {
                targets.push(self.path_state(from)?);
                self.add_below(&targets[1], Some(&targets[0].0), &mut below);
                // A rename onto a full folder fails, and what is in that must not pass for absent.
                let moved = matches!(operation, Operation::Exchange(_)).then_some(&targets[1].0);
                self.add_below(&targets[0], moved, &mut below);
            }
            Operation::Transfer => self.add_below(&targets[0], None, &mut below),
            _ => {}
        }
        below.retain(|name, _| targets.iter().all(|target| target.0 != *name));
        targets.extend(below);
        Ok(Some(targets))
    }

    /// Adds what is in a folder, and the paths that it will have under `moved`.
    pub fn add_below(
        &self,
        (top, node): &PathState,
        moved: Option<&Name>,
        targets: &mut BTreeMap<Name, Option<Node>>,
    ) {
        let is_into_itself = moved.is_some_and(|moved| paths::is_within(moved, top));
        if is_into_itself || !node.as_ref().is_some_and(Node::is_folder) {
            return;
        }
        stockade_fs::walk(&self.absolute(top), |rest, _| {
            let name = paths::join(top, rest);
            if let Ok(node) = Node::look(&self.absolute(&name)) {
                targets.insert(name, node);
                if let Some(moved) = moved {
                    targets.entry(paths::join(moved, rest)).or_default();
                }
            }
            true
        });
    }

    /// Whether somebody else has changed one of the paths since the step did.
    ///
    /// A file that stays open counts only if the operation destroys its content, or each append to
    /// a log that both sides write would be a step.
    pub fn has_foreign_change(
        &self,
        targets: &[PathState],
        destroyed: Option<Identity>,
        open: &OpenFiles,
    ) -> bool {
        targets.iter().any(|(name, now)| match (self.edits.get(name).map(|it| &it.after), now) {
            (None, _) | (Some(None), None) => false,
            (Some(Some(known)), Some(now)) if known.is_file() && now.is_file() => {
                // The known result of a mixed file may be the other's version.
                let (file, is_mixed) = (now.stamp.identity(), self.edits[name].is_mixed);
                !known.stamp.is_same_file(&now.stamp)
                    || match open.has(&file) {
                        true => is_mixed && destroyed == Some(file),
                        false => is_mixed || !self.is_unwritten(name, known, now),
                    }
            }
            (Some(Some(known)), Some(now)) => known.kind != now.kind,
            _ => true,
        })
    }

    /// The broker doesn't see a command set a file's times to other than the present.
    fn is_unwritten(&self, name: &[u8], known: &Node, now: &Node) -> bool {
        let has_digest = |digest| self.read(name, now).is_some_and(|(found, _)| found == digest);
        now.stamp.is_unwritten_since(&known.stamp)
            && (now.stamp.modified == known.stamp.modified || known.digest().is_none_or(has_digest))
    }
}
