//! Checks the parts of a repository that no mount protected.

use std::path::{Path, PathBuf};

use super::{Baseline, Finding, Moment, pending};
use crate::confined::{self, Content, FileKind, has_second_name, resolve};
use crate::git::config::Config;
use crate::git::{common_folder, common_of, pointer_route};
use crate::obeyed::{HOOKS, is_sample};

pub(crate) const CONFIG: &str = "git config";
pub(crate) const POINTER: &str = "git's pointer to a repository";
pub(crate) const REMOTES: &str = "git's old files of remotes";
pub(crate) const LINK: &str = "a symlink that git would write through";

/// The names in a git folder that git obeys. A folder covers everything in it.
pub(crate) const GUARDED: [(&str, &str); 6] = [
    ("config", CONFIG),
    ("config.worktree", CONFIG),
    ("hooks", HOOKS),
    ("commondir", POINTER),
    ("remotes", REMOTES),
    ("branches", REMOTES),
];

/// What is wrong in one git folder.
pub(crate) fn inspect(folder: &Path, baseline: &Baseline, moment: Moment) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, kind) in confined::list(folder).unwrap_or_default() {
        let guarded = GUARDED.iter().find(|(guarded, _)| name.eq_ignore_ascii_case(guarded));
        // A rebase that is still running needs its instructions.
        let is_pending = moment == Moment::End
            && pending::FOLDERS.iter().any(|it| name.eq_ignore_ascii_case(it));
        if guarded.is_none() && !is_pending && kind != FileKind::Symlink {
            continue;
        }
        let path = folder.join(name);
        if !baseline.is_new(&path) {
            continue;
        }
        match guarded.map(|(_, rule)| *rule) {
            rule if kind == FileKind::Symlink => {
                findings.push(Finding::new(&path, rule.unwrap_or(LINK)))
            }
            None => findings.extend(pending::inspect(&path, baseline)),
            Some(CONFIG) => findings.extend(new_config(&path, folder, baseline)),
            Some(POINTER) if is_linked_work_tree(folder, baseline) => {
                findings.extend(unlinked(&path))
            }
            Some(POINTER) if moment == Moment::Running && is_unwritten(&path) => {}
            Some(POINTER) => findings.push(Finding::new(&path, POINTER)),
            Some(rule) => {
                let entries = confined::list(&path)
                    .unwrap_or_default()
                    .into_iter()
                    .map(|(name, _)| path.join(name));
                let harmless = |entry: &PathBuf| {
                    rule == HOOKS && (is_sample(entry) || is_from_template(entry, baseline))
                };
                let planted = entries.filter(|entry| !harmless(entry) && baseline.is_new(entry));
                let written = planted.filter(|entry| moment == Moment::End || !is_unwritten(entry));
                findings.extend(written.map(|entry| Finding::new(&entry, rule)));
            }
        }
    }
    findings
}

/// What is wrong with a `.git` file or symlink.
pub(crate) fn inspect_pointer(pointer: &Path, baseline: &Baseline) -> Option<Finding> {
    if is_sound_pointer(pointer, baseline) {
        unlinked(pointer)
    } else {
        Some(Finding::new(pointer, POINTER))
    }
}

/// Puts a copy in the place of a pointer that could be rewritten through another name.
fn unlinked(pointer: &Path) -> Option<Finding> {
    has_second_name(pointer).then(|| Finding {
        replacement: Content::read(pointer).ok(),
        ..Finding::new(pointer, &format!("{POINTER}, which has a second name"))
    })
}

/// Whether a `.git` file or symlink leads nowhere, or straight to a folder that is checked itself.
fn is_sound_pointer(pointer: &Path, baseline: &Baseline) -> bool {
    let Ok(content) = Content::read(pointer) else {
        return confined::status(pointer).is_err_and(|error| confined::is_absent(&error));
    };
    if !content.is_symlink() && !content.bytes.starts_with(b"gitdir:") {
        return true;
    }
    let to_file = content.is_symlink() && !resolve(pointer).end.is_dir();
    !to_file
        && pointer_route(pointer).is_some_and(|route| {
            route.links.iter().all(|link| link == pointer)
                && route.turns.iter().all(|turn| pointer.starts_with(turn))
                && (baseline.area.contains(&route.end) || baseline.git_folders.contains(&route.end))
        })
}

/// Whether `commondir` is what `git worktree add` writes.
fn is_linked_work_tree(folder: &Path, baseline: &Baseline) -> bool {
    common_folder(folder).is_some_and(|route| {
        route.links.is_empty()
            && route.turns.iter().all(|turn| folder.starts_with(turn))
            && folder.parent() == Some(&route.end.join("worktrees"))
            && baseline.area.contains(&route.end)
    })
}

fn new_config(path: &Path, folder: &Path, baseline: &Baseline) -> Option<Finding> {
    let finding = Finding::new(path, CONFIG);
    let parsed = Content::read(path)
        .ok()
        .and_then(|content| Some((Config::parse(content.bytes.clone())?, content)));
    let Some((config, content)) = parsed else { return Some(finding) };
    // A new `config.worktree` overrides the user's `config`, so it is judged as a change to that.
    let common = common_of(folder).join("config");
    let trusted = (!baseline.is_new(&common))
        .then(|| Config::read(&resolve(&common).end).unwrap_or_default());
    let judge = baseline.judge(folder, trusted.as_ref(), &config);
    let kept = config.filtered(|key, value| judge.may_set(key, value));
    (!kept.dropped.is_empty() || has_second_name(path)).then(|| Finding {
        dropped: kept.dropped,
        ..finding.replaced_by(content.with_bytes(kept.text))
    })
}

fn is_from_template(hook: &Path, baseline: &Baseline) -> bool {
    baseline.templates.iter().any(|template| {
        let original = hook
            .file_name()
            .and_then(|name| Content::read(&template.join("hooks").join(name)).ok());
        let same = |(original, copy): (Content, Content)| {
            original.same_as(&copy) && (!copy.is_symlink() || copy.bytes.starts_with(b"/"))
        };
        original.zip(Content::read(hook).ok()).is_some_and(same) && !has_second_name(hook)
    })
}

/// Git makes a file first and fills it a moment later. An empty one does nothing.
pub(super) fn is_unwritten(path: &Path) -> bool {
    confined::read(path, 0).is_ok()
}
