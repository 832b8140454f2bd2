//! Decides where each file that comes back is taken from. One that is still there under another
//! name is linked, so that a move is undone without a copy, and hard links are joined again.

use std::cell::LazyCell;
use std::collections::HashMap;

use stockade_fs::FileKind;

use super::plan::{Plan, Step};
use super::writers::has_writer;
use crate::folders::{Use, present_use};
use crate::node::Node;
use crate::paths::{self, Name};
use crate::{Reason, Span};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Source {
    /// A new file is made.
    Copy,
    /// The file that is there has the right bytes.
    Same,
    /// The file that is there is written, because it has other names or is open.
    Overwrite,
    /// It becomes a name of the file at this path.
    Link(Name),
}

impl Source {
    pub fn name(&self) -> Option<&Name> {
        if let Self::Link(name) = self { Some(name) } else { None }
    }
}

pub(super) fn choose_sources(span: &Span, plan: &mut Plan) {
    let workspace = span.workspace();
    let file = |node: &'_ Option<Node>| node.clone().filter(Node::is_file);
    let stays = |step: &Step| {
        file(&step.now).zip(file(&step.wanted)).is_some_and(|(a, b)| a.stamp.is_same_file(&b.stamp))
    };
    let mut present = HashMap::new();
    // A path at which the file stays comes last, and so is preferred.
    for staying in [false, true] {
        let steps = plan.steps.iter().filter(|(_, step)| stays(step) == staying);
        present.extend(steps.filter_map(|(name, step)| {
            file(&step.now).map(|it| (it.stamp.inode, (name.clone(), it, !staying)))
        }));
    }
    let elsewhere = LazyCell::new(|| {
        let mut found = HashMap::new();
        paths::walk(workspace, |name, kind| {
            let status = (kind == FileKind::File)
                .then(|| paths::absolute(workspace, name).symlink_metadata());
            found.extend(
                status
                    .and_then(Result::ok)
                    .map(|it| (std::os::unix::fs::MetadataExt::ino(&it), Name::from(name))),
            );
            true
        });
        found
    });
    let find = |wanted: &Node| {
        let name = (wanted.links > 1).then(|| elsewhere.get(&wanted.stamp.inode))??;
        let node = Node::look(&paths::absolute(workspace, name)).ok()??;
        (node.looks_like(wanted) && span.contents.holds_same(name, wanted, &node))
            .then(|| (name.clone(), node, false))
    };
    for (name, step) in &mut plan.steps {
        let Some(wanted) = file(&step.wanted) else { continue };
        let own = file(&step.now).filter(|_| stays(step)).map(|now| (name.clone(), now, false));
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
        let is_open = |node: &Node| has_writer(node, &paths::absolute(workspace, name));
        step.source = match anchor {
            Some((at, node, _)) if at == *name && is_intact(&at, &node) => Source::Same,
            Some((at, node, _))
                if at == *name && (wanted.links.max(node.links) > 1 || is_open(&node)) =>
            {
                Source::Overwrite
            }
            Some((at, node, true)) if is_intact(&at, &node) => Source::Link(at),
            Some((at, _, false)) if at != *name && wanted.links > 1 => Source::Link(at),
            _ => Source::Copy,
        };
        if let (Source::Copy | Source::Overwrite, Err(reason)) = (&step.source, *copy) {
            let is_cache = present_use(workspace, name, false) == Some(Use::Cache);
            if reason == Reason::Rebuildable && is_cache {
                // The tool will make it again.
                step.wanted = None;
            } else {
                plan.missing.insert(name.clone(), reason);
            }
        }
    }
    plan.steps.retain(|_, step| step.now.is_some() || step.wanted.is_some());
}
