//! Decides where each file that comes back is taken from. One that is still there under another
//! name is linked, so that a move is undone without a copy, and hard links are joined again.

use std::cell::LazyCell;
use std::collections::HashMap;

use stockade_fs::{FileKind, Stamp};

use super::plan::{RevertPlan, UndoAction};
use super::writers::has_writer;
use crate::node::Node;
use crate::paths::Name;
use crate::tool_folders::{Role, present_role};
use crate::{Reason, Span};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// A new file is made.
    Copy,
    /// The file that is there has the right bytes.
    Same,
    /// The file that is there is written, because it has other names or is open.
    Overwrite,
    /// It becomes a name of the file at this path.
    Link(Name),
}

impl Origin {
    pub fn name(&self) -> Option<&Name> {
        if let Self::Link(name) = self { Some(name) } else { None }
    }
}

pub(super) fn choose_origins(span: &Span, plan: &mut RevertPlan) {
    let workspace = span.workspace();
    let file = |node: &'_ Option<Node>| node.clone().filter(Node::is_file);
    let stays = |action: &UndoAction| {
        file(&action.now)
            .zip(file(&action.wanted))
            .is_some_and(|(a, b)| a.stamp.is_same_file(&b.stamp))
    };
    let mut present = HashMap::new();
    // A path at which the file stays comes last, and so is preferred.
    for staying in [false, true] {
        let actions = plan.actions.iter().filter(|(_, action)| stays(action) == staying);
        present.extend(actions.filter_map(|(name, action)| {
            file(&action.now).map(|it| (it.stamp.inode, (name.clone(), it, !staying)))
        }));
    }
    let elsewhere = LazyCell::new(|| {
        let mut found = HashMap::new();
        stockade_fs::walk(workspace, |name, kind| {
            let stamp = (kind == FileKind::File).then(|| Stamp::at(&span.absolute(name)));
            found.extend(stamp.flatten().map(|it| (it.inode, Name::from(name))));
            true
        });
        found
    });
    let find = |wanted: &Node| {
        let name = (wanted.links > 1).then(|| elsewhere.get(&wanted.stamp.inode))??;
        let node = Node::look(&span.absolute(name)).ok()??;
        (node.looks_like(wanted) && span.contents.holds_same(name, wanted, &node))
            .then(|| (name.clone(), node, false))
    };
    for (name, action) in &mut plan.actions {
        let Some(wanted) = file(&action.wanted) else { continue };
        let own = file(&action.now).filter(|_| stays(action)).map(|now| (name.clone(), now, false));
        let anchor =
            own.or_else(|| present.get(&wanted.stamp.inode).cloned()).or_else(|| find(&wanted));
        let anchor = anchor.filter(|(_, node, _)| node.stamp.is_same_file(&wanted.stamp));
        let copy = LazyCell::new(|| span.contents.open(name, &wanted).map(drop));
        // It was only moved, so whatever has been written to it since is not the runs' to take back.
        let is_moved = || wanted.unsaved() == Some(Reason::Uncopied) && copy.is_err();
        let is_lost = wanted.unsaved().is_some_and(|it| it != Reason::Uncopied);
        let is_intact = |at: &[u8], node: &Node| {
            !is_lost && span.contents.holds_same(at, &wanted, node) || is_moved()
        };
        let is_open = |node: &Node| has_writer(node, &span.absolute(name));
        action.origin = match anchor {
            Some((at, node, _)) if at == *name && is_intact(&at, &node) => Origin::Same,
            Some((at, node, _))
                if at == *name && (wanted.links.max(node.links) > 1 || is_open(&node)) =>
            {
                Origin::Overwrite
            }
            Some((at, node, true)) if is_intact(&at, &node) => Origin::Link(at),
            Some((at, _, false)) if at != *name && wanted.links > 1 => Origin::Link(at),
            _ => Origin::Copy,
        };
        if let (Origin::Copy | Origin::Overwrite, Err(reason)) = (&action.origin, *copy) {
            let is_cache = present_role(workspace, name, false) == Some(Role::Cache);
            if reason == Reason::Rebuildable && is_cache {
                // The tool will make it again.
                action.wanted = None;
            } else {
                plan.missing.insert(name.clone(), reason);
            }
        }
    }
    plan.actions.retain(|_, action| action.now.is_some() || action.wanted.is_some());
}
