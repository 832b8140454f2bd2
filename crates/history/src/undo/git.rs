//! Keeps a repository whole when others have used it since the runs.

use std::collections::{HashMap, HashSet};

use stockade_fs::{FileKind, as_path};

use super::plan::RevertPlan;
use crate::node::{Edit, Node};
use crate::tool_folders::{git_folder_of, object_store_of};
use crate::{Reason, Span, paths};

/// Git writes no object that it has already. So another's commit can need one that a run has made.
pub(super) fn spare_objects_in_use(span: &Span, plan: &mut RevertPlan) {
    let mut repositories = HashMap::new();
    for (name, _) in plan.actions.iter().filter(|(_, action)| action.wanted.is_none()) {
        let Some(git) = object_store_of(name) else { continue };
        let is_needed = repositories.entry(git).or_insert_with(|| {
            let stays = plan.actions.get(git).is_none_or(|action| action.wants_folder());
            let has = |entry: &[u8]| span.absolute(&paths::join(git, entry)).exists();
            stays && has(b"HEAD") && has(b"refs") && is_used(span, plan, git)
        });
        if *is_needed {
            plan.left.insert(name.clone(), Reason::InUse);
        }
    }
}

/// Whether a file that can name objects has changed since the runs began, and is not reverted.
fn is_used(span: &Span, plan: &RevertPlan, git: &[u8]) -> bool {
    let mut is_used = false;
    stockade_fs::walk(&span.absolute(git), |rest, kind| {
        is_used =
            is_used || kind == FileKind::File && is_others(span, plan, &paths::join(git, rest));
        !is_used && !matches!(rest, b"objects" | b"lfs" | b"modules" | b"hooks")
    });
    is_used
}

fn is_others(span: &Span, plan: &RevertPlan, name: &[u8]) -> bool {
    let Ok(Some(now)) = Node::look(&span.absolute(name)) else {
        return false;
    };
    let is_reverted = span.edit(name).is_some_and(|edit| match plan.actions.contains_key(name) {
        true => !plan.conflicts.contains(name),
        false => span.contents.is_alike(name, edit.before.as_ref(), Some(&now)),
    });
    span.headers.iter().any(|header| now.stamp.changed >= header.started) && !is_reverted
}

/// Git makes these as it needs them, so one that others have filled just stays.
pub(super) fn is_shared_folder(plan: &RevertPlan, name: &[u8]) -> bool {
    let stays = |git: &&[u8]| plan.actions.get(*git).is_none_or(|action| action.wants_folder());
    let is_container = |git: &[u8]| {
        let top = name[git.len() + 1..].split(|&byte| byte == b'/').next();
        matches!(top, Some(b"objects" | b"refs" | b"logs"))
    };
    git_folder_of(name).filter(stays).is_some_and(is_container)
}

/// Undoing a new loose ref only removes its file. That is not enough if git has packed it since,
/// and too much if somebody has checked it out. Gives those that are checked out.
pub(super) fn check_new_refs<'a>(
    span: &Span,
    plan: &mut RevertPlan,
    edits: &[&'a Edit],
) -> Vec<&'a Edit> {
    let read = |name: &[u8]| {
        let path = span.absolute(name);
        let file = stockade_fs::open(&path, rustix::fs::OFlags::RDONLY);
        file.and_then(|(file, _)| std::io::read_to_string(file)).unwrap_or_default()
    };
    let (mut repositories, mut checked_out) = (HashMap::new(), Vec::new());
    for &edit in edits.iter().filter(|it| it.before.is_none() && !it.is_folder()) {
        let refs = paths::above(&edit.path).find(|folder| paths::last(folder) == b"refs");
        let git = refs.filter(|it| git_folder_of(it).is_some());
        let Some(git) = git.and_then(|refs| paths::above(refs).next_back()) else { continue };
        let (packed, is_repacked, heads) = repositories.entry(git).or_insert_with(|| {
            let packed = paths::join(git, b"packed-refs");
            let trees = span.absolute(&paths::join(git, b"worktrees"));
            let trees = stockade_fs::list(&trees).unwrap_or_default().into_iter();
            let trees =
                trees.map(|(tree, _)| [git, b"/worktrees/", tree.as_encoded_bytes()].concat());
            let heads = trees.chain([git.into()]).map(|folder| paths::join(&folder, b"HEAD"));
            let heads =
                heads.filter(|it| !plan.actions.contains_key(it) && is_others(span, plan, it));
            let heads = Vec::from_iter(heads.map(|it| read(&it)));
            let refs = read(&packed);
            let refs = refs.lines().filter_map(|line| Some(line.split_once(' ')?.1.to_owned()));
            let is_repacked = !plan.actions.contains_key(&packed) && is_others(span, plan, &packed);
            (HashSet::<String>::from_iter(refs), is_repacked, heads)
        });
        let name = as_path(&edit.path[git.len() + 1..]).to_string_lossy();
        if packed.contains(&*name) {
            if *is_repacked && !plan.actions.contains_key(&edit.path) {
                plan.missing.insert(edit.path.clone(), Reason::Packed);
            }
        } else if heads.iter().any(|it| it.trim_end().strip_prefix("ref: ") == Some(&name)) {
            checked_out.extend(plan.actions.contains_key(&edit.path).then_some(edit));
        }
    }
    checked_out
}
