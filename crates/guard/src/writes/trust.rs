//! Which content may stand at a protected path: what is there, what the user has staged, and what
//! the history of a ref has. A new commit joins that history once it has been reviewed.

use std::path::{Path, PathBuf};
use std::time::Instant;

use stockade_fs::{Content, Identity, as_bytes};
use stockade_policy::within;

use super::JudgeState;
use crate::area::is_installed;
use crate::git::config::Config;
use crate::git::store::{self, CommitGraph, HashKind, Index, Oid, SYMLINK};
use crate::git::{Repository, linked_pointer, pointer_route, work_tree_named};
use crate::protected::{Class, HOOKS, ProtectedPath, is_dot_git};
use crate::state::Fact;

/// What has been read of one repository.
pub(super) struct RepositoryCache {
    pub history: CommitGraph,
    /// When its refs may next be read, if they have been.
    next_read: Option<Instant>,
    /// What a remote last said that it has.
    pub advertised: Option<CommitGraph>,
}

/// The ids that git may have given this content, allowing for a checkout's CRLF.
pub(super) fn ids_of(hash: HashKind, content: &Content) -> Vec<Oid> {
    let (bytes, mut ids) = (&content.bytes, vec![hash.of("blob", &content.bytes)]);
    if bytes.contains(&b'\r') {
        let kept = (0..bytes.len()).filter(|&at| !bytes[at..].starts_with(b"\r\n"));
        ids.push(hash.of("blob", &Vec::from_iter(kept.map(|at| bytes[at]))));
    }
    ids
}

pub(super) fn mode_of(content: &Content) -> u32 {
    content.mode.map_or(SYMLINK, |mode| if mode & 0o100 == 0 { 0o100644 } else { 0o100755 })
}

/// Whether a file of mode `new` does no more than one of mode `trusted`. Only a hook's mode matters.
pub(super) fn is_mode_of(new: u32, trusted: u32, item: &ProtectedPath) -> bool {
    new >> 12 == trusted >> 12 && (item.rule != HOOKS || new & !trusted & 0o100 == 0)
}

impl JudgeState {
    pub(super) fn begin_judgement(&mut self, may_ask: bool) {
        self.remotes.may_ask = may_ask;
        self.repositories.values_mut().for_each(|known| known.history.objects.renew_budget());
    }

    pub(super) fn known(&mut self, common: &Path) -> &mut RepositoryCache {
        let new = || RepositoryCache {
            history: CommitGraph::new(common),
            next_read: None,
            advertised: None,
        };
        self.repositories.entry(common.into()).or_insert_with(new)
    }

    /// Its history with every ref as it is now. The host may have moved some.
    pub(super) fn with_refs(&mut self, common: &Path) -> &mut CommitGraph {
        let (known, started) = (self.known(common), Instant::now());
        if known.next_read.is_none_or(|due| due <= started) {
            known.history.add(store::tips(common));
            known.next_read = Some(Instant::now() + started.elapsed() * 4);
        }
        &mut known.history
    }

    /// Where it can't be told, it is taken to be so.
    fn has_fact(&mut self, fact: fn(Identity) -> Fact<'static>, folder: &Path) -> bool {
        let provenance = &mut self.log.provenance;
        let status = provenance.catch_up().and_then(|()| stockade_fs::status(folder));
        status.map_or(true, |status| provenance.has(fact(status.identity)))
    }

    pub(super) fn is_clone(&mut self, common: &Path) -> bool {
        self.has_fact(Fact::Clone, common)
    }

    pub(super) fn is_reviewed(&mut self, common: &Path) -> bool {
        !is_installed(&common.join("HEAD"), &self.protected.area)
            && !self.has_fact(Fact::Unreviewed, common)
    }

    /// The workspace's own repository, unless that is `other`. A local clone has its history.
    pub(super) fn main_besides(&mut self, other: &Path) -> Option<PathBuf> {
        let common = Repository::of(&self.protected.work_tree)?.common;
        (common != other && self.is_reviewed(&common)).then_some(common)
    }

    /// The work trees of a repository that the command can write, or else some folder to stand for one.
    pub(super) fn work_trees(&self, common: &Path) -> Vec<PathBuf> {
        let protected = &self.protected;
        let configured = || {
            let named =
                Config::read(&common.join("config"))?.last("core", "worktree")?.path(None)?;
            work_tree_named(common, &named)
        };
        let main = match common.parent().filter(|_| is_dot_git(common)) {
            Some(tree) => Some(tree.to_owned()),
            None => configured(),
        };
        let linked = stockade_fs::children(&common.join("worktrees"));
        let linked = linked.iter().filter_map(|folder| linked_pointer(folder));
        let leads_here = |it: &&PathBuf| pointer_route(it).is_some_and(|route| route.end == common);
        let pointers = linked.chain(
            protected.pointers.iter().filter(|it| is_dot_git(it)).filter(leads_here).cloned(),
        );
        let mut trees = Vec::from_iter(
            main.into_iter().chain(pointers.filter_map(|it| Some(it.parent()?.to_owned()))),
        );
        trees.retain(|tree| protected.area.contains(tree) || *tree == protected.work_tree);
        trees.dedup();
        if trees.is_empty() { vec![common.into()] } else { trees }
    }

    /// Whether a checkout could have put `content` at `path`.
    pub(super) fn trusts(&mut self, path: &Path, item: &ProtectedPath, content: &Content) -> bool {
        let protected = self.protected.clone();
        // A repository inside `.claude` has no say in the settings of the project around it.
        let is_authoritative = |tree: &&Path| {
            *tree == protected.work_tree
                || within(&item.owner, tree) && protected.area.contains(tree)
        };
        let mut repositories =
            path.ancestors().skip(1).filter(is_authoritative).filter_map(Repository::of);
        repositories.any(|Repository { work_tree, git_folder, common }| {
            let relative = path.strip_prefix(&work_tree).unwrap_or(path);
            let ids = ids_of(HashKind::used_in(&common), content);
            let wanted =
                |mode, id: &Oid| is_mode_of(mode_of(content), mode, item) && ids.contains(id);
            let is_foreign = self.is_clone(&common) && self.has_fact(Fact::Project, &work_tree);
            let own = (!is_foreign && self.is_reviewed(&common)).then_some(&*common);
            // Most planted content was never stored, which spares the search.
            let is_stored = content.bytes.len() > store::MAX_OBJECT
                || ids.iter().any(|id| self.known(&common).history.objects.read(id).is_some());
            is_stored
                && (own.is_some() && is_staged(&git_folder, &common, relative, wanted)
                    || self.is_in_history(own, &common, relative, wanted)
                    || own.is_some()
                        && self.review_fetched(&git_folder, &common)
                        && self.is_in_history(own, &common, relative, wanted)
                    || own.is_some() && self.is_merge(&common, (path, relative), item, content))
        })
    }

    pub(super) fn is_in_history(
        &mut self,
        own: Option<&Path>,
        common: &Path,
        relative: &Path,
        wanted: impl Fn(u32, &Oid) -> bool + Copy,
    ) -> bool {
        let is_guarded_there = |this: &Self| {
            let class = this.protected.classify_recorded(&this.protected.work_tree, relative);
            class.is_some_and(|class| class != Class::Free)
        };
        // In a repository with many refs, the search through all of them ends before it gets far.
        let is_behind_head = |own: &Path| {
            let mut history = CommitGraph::new(own);
            history.add(store::head(own, own));
            history.has(relative, wanted)
        };
        own.is_some_and(|own| self.with_refs(own).has(relative, wanted) || is_behind_head(own))
            || self.main_besides(common).is_some_and(|main| {
                is_guarded_there(self) && self.with_refs(&main).has(relative, wanted)
            })
    }

    /// A pull of a URL moves no ref before its checkout. Tells whether it has brought anything new.
    pub(super) fn review_fetched(&mut self, git_folder: &Path, common: &Path) -> bool {
        let fetched =
            stockade_fs::read(&git_folder.join("FETCH_HEAD"), 1 << 16).unwrap_or_default();
        let first = fetched.split(|&byte| byte == b'\t').next().and_then(store::from_hex);
        first.is_some_and(|id| {
            !self.known(common).history.has_seen(&id) && self.review(common, &id).is_ok()
        })
    }

    /// Whether git has checked out a commit that lacks `path`, which no command of this run removed.
    pub(super) fn is_checked_out_without(&mut self, path: &Path, item: &ProtectedPath) -> bool {
        let Some(Repository { work_tree, git_folder, common }) =
            path.ancestors().skip(1).find_map(Repository::of)
        else {
            return false;
        };
        let relative = path.strip_prefix(&work_tree).unwrap_or(path);
        let mut current = store::head(&git_folder, &common);
        while let Some(id) = current {
            let Some(commit) = self.known(&common).history.read_commit(&id) else { break };
            if !self.remotes.authored.contains(&id) {
                return commit
                    .tree
                    .is_some_and(|tree| self.known(&common).history.lacks(tree, relative))
                    && !is_staged(&git_folder, &common, relative, |_, _| true)
                    && self.read(path).is_ok_and(|content| self.trusts(path, item, &content));
            }
            // A merge takes the removal from its other side.
            current = commit.parents.into_iter().next_back();
        }
        false
    }
}

pub(super) fn is_staged(
    git_folder: &Path,
    common: &Path,
    relative: &Path,
    wanted: impl Fn(u32, &Oid) -> bool,
) -> bool {
    let (name, hash) = (as_bytes(relative), HashKind::used_in(common));
    let start = Index::read(git_folder, hash, false).filter(|index| index.covers(name));
    let index = start.or_else(|| Index::read(git_folder, hash, true));
    let entries = index.map(|index| index.entries(&|listed, _| listed == name));
    entries.iter().flatten().any(|entry| wanted(entry.mode, &entry.id))
}
