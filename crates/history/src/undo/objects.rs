//! Leaves new git objects in place if anybody else has used their repository.
//!
//! Git writes no object that it has already. So another's commit can need one that a run has made.

use std::collections::HashMap;

use stockade_fs::FileKind;

use super::plan::Plan;
use crate::Span;
use crate::folders::object_store_of;
use crate::node::{Node, Reason};
use crate::paths::{self, Name};

pub(super) fn spare_those_in_use(span: &Span, plan: &mut Plan) {
    let mut repositories = HashMap::new();
    for (name, _) in plan.steps.iter().filter(|(_, step)| step.wanted.is_none()) {
        let Some(git) = object_store_of(name) else { continue };
        let is_needed = repositories.entry(git).or_insert_with(|| {
            let stays = plan.steps.get(git).is_none_or(|step| step.wants_folder());
            let has =
                |entry: &[u8]| paths::absolute(span.workspace(), &paths::join(git, entry)).exists();
            stays && has(b"HEAD") && has(b"refs") && is_used(span, plan, git)
        });
        if *is_needed {
            plan.left.insert(name.clone(), Reason::InUse);
        }
    }
}

/// Whether a file that can name objects has changed since the runs began, and is not reverted.
fn is_used(span: &Span, plan: &Plan, git: &[u8]) -> bool {
    let started = span.headers.iter().map(|header| header.started).min().unwrap_or(0);
    let is_others = |name: &Name| {
        let Ok(Some(now)) = Node::look(&paths::absolute(span.workspace(), name)) else {
            return false;
        };
        let own = span.edits.binary_search_by(|edit| edit.path.cmp(name)).map(|at| &span.edits[at]);
        let is_reverted = own.is_ok_and(|edit| match plan.steps.contains_key(name) {
            true => !plan.conflicts.contains(name),
            false => span.contents.is_alike(name, edit.before.as_ref(), Some(&now)),
        });
        now.stamp.changed >= started && !is_reverted
    };
    let mut is_used = false;
    paths::walk(&paths::absolute(span.workspace(), git), |rest, kind| {
        is_used = is_used || kind == FileKind::File && is_others(&paths::join(git, rest));
        !is_used && !matches!(rest, b"objects" | b"lfs" | b"modules" | b"hooks")
    });
    is_used
}
