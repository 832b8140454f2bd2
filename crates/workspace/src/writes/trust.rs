//! Which content may stand at a protected path: what is there, what the user has staged, and what
//! the history of a ref has. A new commit joins that history once it has been reviewed.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use stockade_policy::within;

use super::Judging;
use crate::confined::{self, Content, as_bytes, as_path};
use crate::git::config::Config;
use crate::git::store::{self, Commit, Entry, GITLINK, Hash, History, Index, Oid, SYMLINK, TREE};
use crate::git::{Repository, linked_pointer, pointer_route, work_tree_named};
use crate::obeyed::Obeyed;
use crate::protected::{CONFIG, Class, HOOKS, is_dot_git};
use crate::secrets::is_installed;
use crate::state::Fact;

/// So many new commits are reviewed before any other ref is read, before the remote is asked, and
/// at most. The last also bounds the search for a command's commits in what a remote has.
const MOST_NEW: [usize; 3] = [8, 64, 10_000];
/// No project is deeper, and it bounds the recursion.
const MOST_DEPTH: usize = 256;
/// A merge is looked for among so many versions of a file.
const MOST_VERSIONS: usize = 24;

/// What has been read of one repository.
pub(super) struct Known {
    pub history: History,
    /// When its refs may next be read, if they have been.
    next_read: Option<Instant>,
    /// What a remote last said that it has.
    pub advertised: Option<History>,
}

/// Why git may not record something.
pub(super) enum Flaw {
    /// It has other content for this protected path.
    Plant(PathBuf, Obeyed),
    /// Objects are missing or too many, so that can't be told.
    Unreadable,
}

/// The ids that git may have given this content, allowing for a checkout's CRLF.
fn ids_of(hash: Hash, content: &Content) -> Vec<Oid> {
    let (bytes, mut ids) = (&content.bytes, vec![hash.of("blob", &content.bytes)]);
    if bytes.contains(&b'\r') {
        let kept = (0..bytes.len()).filter(|&at| !bytes[at..].starts_with(b"\r\n"));
        ids.push(hash.of("blob", &Vec::from_iter(kept.map(|at| bytes[at]))));
    }
    ids
}

fn mode_of(content: &Content) -> u32 {
    content.mode.map_or(SYMLINK, |mode| if mode & 0o100 == 0 { 0o100644 } else { 0o100755 })
}

/// Whether a file of mode `new` does no more than one of mode `trusted`. Only a hook's mode matters.
fn is_mode_of(new: u32, trusted: u32, obeyed: &Obeyed) -> bool {
    new >> 12 == trusted >> 12 && (obeyed.rule != HOOKS || new & !trusted & 0o100 == 0)
}

impl Judging {
    pub(super) fn begin_judgement(&mut self, may_ask: bool) {
        self.remotes.may_ask = may_ask;
        self.repositories.values_mut().for_each(|known| known.history.objects.renew_budget());
    }

    pub(super) fn known(&mut self, common: &Path) -> &mut Known {
        let new = || Known { history: History::new(common), next_read: None, advertised: None };
        self.repositories.entry(common.into()).or_insert_with(new)
    }

    /// Its history with every ref as it is now. The host may have moved some.
    fn with_refs(&mut self, common: &Path) -> &mut History {
        let (known, started) = (self.known(common), Instant::now());
        if known.next_read.is_none_or(|due| due <= started) {
            known.history.add(store::tips(common));
            known.next_read = Some(Instant::now() + started.elapsed() * 4);
        }
        &mut known.history
    }

    /// Where it can't be told, it is taken to be so.
    fn has_fact(&mut self, fact: fn(crate::Identity) -> Fact<'static>, folder: &Path) -> bool {
        let provenance = &mut self.log.provenance;
        let status = provenance.catch_up().and_then(|()| confined::status(folder));
        status.map_or(true, |status| provenance.has(fact(status.identity)))
    }

    pub(super) fn is_clone(&mut self, common: &Path) -> bool {
        self.has_fact(Fact::Clone, common)
    }

    fn is_reviewed(&mut self, common: &Path) -> bool {
        !is_installed(&common.join("HEAD"), &self.protected.area)
            && !self.has_fact(Fact::Unreviewed, common)
    }

    /// The workspace's own repository, unless that is `other`. A local clone has its history.
    fn main_besides(&mut self, other: &Path) -> Option<PathBuf> {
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
        let linked = confined::list(&common.join("worktrees")).unwrap_or_default().into_iter();
        let linked =
            linked.filter_map(|(name, _)| linked_pointer(&common.join("worktrees").join(name)));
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

    /// Where a checkout would put this entry and what obeys it there, if that is protected.
    pub(super) fn recorded_class(
        &self,
        trees: &[PathBuf],
        entry: &Entry,
    ) -> Option<(PathBuf, Obeyed)> {
        let (relative, mut found) = (as_path(&entry.path), None);
        for tree in trees {
            match self.protected.classify_recorded(tree, relative)? {
                Class::File(obeyed) => found = found.or(Some((tree.join(relative), obeyed))),
                Class::Leading(obeyed) if matches!(entry.mode, SYMLINK | GITLINK) => {
                    found = found.or(Some((tree.join(relative), obeyed)));
                }
                _ => {}
            }
        }
        found
    }

    pub(super) fn refuse_record(&mut self, record: &Path, flaw: Flaw) -> io::Error {
        match flaw {
            Flaw::Plant(path, obeyed) => {
                let rule = format!(
                    "{}: git would record content that is neither yours nor a remote's",
                    obeyed.rule
                );
                self.log.refuse(&path, &rule, &obeyed.path)
            }
            Flaw::Unreadable => self.log.refuse(
                record,
                "git's refs: its commits can't be checked for protected files",
                record,
            ),
        }
    }

    /// Whether a checkout could have put `content` at `path`.
    pub(super) fn trusts(&mut self, path: &Path, obeyed: &Obeyed, content: &Content) -> bool {
        let protected = self.protected.clone();
        // A repository inside `.claude` says nothing of what the project around it should obey.
        let speaks = |tree: &&Path| {
            *tree == protected.work_tree
                || within(&obeyed.owner, tree) && protected.area.contains(tree)
        };
        let mut repositories = path.ancestors().skip(1).filter(speaks).filter_map(Repository::of);
        repositories.any(|Repository { work_tree, git_folder, common }| {
            let relative = path.strip_prefix(&work_tree).unwrap_or(path);
            let ids = ids_of(Hash::used_in(&common), content);
            let wanted =
                |mode, id: &Oid| is_mode_of(mode_of(content), mode, obeyed) && ids.contains(id);
            let is_foreign = self.is_clone(&common) && self.has_fact(Fact::Project, &work_tree);
            let own = (!is_foreign && self.is_reviewed(&common)).then_some(&*common);
            // Most planted content was never stored, which spares the search.
            let is_stored = content.bytes.len() > store::LARGEST_OBJECT
                || ids.iter().any(|id| self.known(&common).history.objects.read(id).is_some());
            is_stored
                && (own.is_some() && is_staged(&git_folder, &common, relative, wanted)
                    || self.is_in_history(own, &common, relative, wanted)
                    || own.is_some()
                        && self.review_fetched(&git_folder, &common)
                        && self.is_in_history(own, &common, relative, wanted)
                    || own.is_some() && self.is_merge(&common, (path, relative), obeyed, content))
        })
    }

    fn is_in_history(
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
        own.is_some_and(|own| self.with_refs(own).has(relative, wanted))
            || self.main_besides(common).is_some_and(|main| {
                is_guarded_there(self) && self.with_refs(&main).has(relative, wanted)
            })
    }

    /// Whether it is what the file holds, merged with a change between two trusted versions.
    fn is_merge(
        &mut self,
        common: &Path,
        (path, relative): (&Path, &Path),
        obeyed: &Obeyed,
        merged: &Content,
    ) -> bool {
        let is_plain = !merged.is_symlink() && ![HOOKS, CONFIG].contains(&&*obeyed.rule);
        let Some(ours) = self.read(path).ok().filter(|it| is_plain && !it.is_symlink()) else {
            return false;
        };
        let (history, mut ids) = (self.with_refs(common), BTreeSet::new());
        history.has(relative, |_, id| ids.insert(id.clone()) && ids.len() == MOST_VERSIONS);
        let versions =
            Vec::from_iter(ids.iter().filter_map(|id| Some(history.objects.read(id)?.1)));
        let mut pairs = versions.iter().flat_map(|base| versions.iter().map(move |it| (base, it)));
        pairs.any(|(base, theirs)| {
            base != theirs
                && diffy::merge_bytes(base, &ours.bytes, theirs).is_ok_and(|it| it == merged.bytes)
        })
    }

    /// A pull of a URL moves no ref before its checkout. Tells whether it has brought anything new.
    fn review_fetched(&mut self, git_folder: &Path, common: &Path) -> bool {
        let fetched = confined::read(&git_folder.join("FETCH_HEAD"), 1 << 16).unwrap_or_default();
        let first = fetched.split(|&byte| byte == b'\t').next().and_then(store::from_hex);
        first.is_some_and(|id| {
            !self.known(common).history.has_seen(&id) && self.review(common, &id).is_ok()
        })
    }

    /// Whether git has checked out a commit that lacks `path`, which no command of this run removed.
    pub(super) fn is_checked_out_without(&mut self, path: &Path, obeyed: &Obeyed) -> bool {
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
                    && self.read(path).is_ok_and(|content| self.trusts(path, obeyed, &content));
            }
            // A merge takes the removal from its other side.
            current = commit.parents.into_iter().next_back();
        }
        false
    }

    /// Checks the new entries of a git folder's index.
    pub(super) fn review_staged(
        &mut self,
        git_folder: &Path,
        entries: Vec<Entry>,
    ) -> Result<(), Flaw> {
        let common = crate::protected::Protected::common(git_folder);
        let (trees, mut files) = (self.work_trees(&common), Vec::new());
        let head = store::head(git_folder, &common);
        let head = head.and_then(|id| self.known(&common).history.read_commit(&id)?.tree);
        for entry in entries
            .into_iter()
            .filter(|_| !is_installed(&common.join("HEAD"), &self.protected.area))
        {
            if entry.mode != TREE {
                files.push(entry);
                continue;
            }
            // A sparse index has whole folders.
            let history = &mut self.repositories.get_mut(&common).ok_or(Flaw::Unreadable)?.history;
            let before = head
                .clone()
                .and_then(|it| history.entry(it, as_path(&entry.path), &mut BTreeSet::new()));
            let before = Vec::from_iter(before.map(|(_, id)| id));
            changes(history, (&entry.path, &entry.id), &before, 0, &mut files)?;
        }
        files.iter().try_for_each(|entry| {
            self.review_entry(&common, &trees, entry).or_else(|flaw| {
                self.review_fetched(git_folder, &common).then_some(()).ok_or(flaw)?;
                self.review_entry(&common, &trees, entry)
            })
        })
    }

    fn review_entry(
        &mut self,
        common: &Path,
        trees: &[PathBuf],
        entry: &Entry,
    ) -> Result<(), Flaw> {
        let Some((path, obeyed)) = self.recorded_class(trees, entry) else { return Ok(()) };
        let (relative, hash) = (as_path(&entry.path), self.known(common).history.objects.hash());
        let wanted = |mode, id: &Oid| is_mode_of(entry.mode, mode, &obeyed) && *id == entry.id;
        let mut files = trees.iter().map(|tree| tree.join(relative));
        let is_there = files.any(|file| {
            let holds = |it: Content| ids_of(hash, &it).iter().any(|id| wanted(mode_of(&it), id));
            self.protected.classify(&file) != Class::Free && Content::read(&file).is_ok_and(holds)
        });
        let own = self.is_reviewed(common).then_some(common);
        let is_trusted = is_there
            // `git add -N` lists a file with no content.
            || entry.id == hash.of("blob", &[]) && path.exists()
            || own.is_some() && trees.iter().filter_map(|it| Repository::of(it)).any(|it| is_staged(&it.git_folder, common, relative, wanted))
            || self.is_in_history(own, common, relative, wanted)
            // A submodule's commit is judged by the protected paths in that repository.
            || entry.mode == GITLINK
                && Repository::of(&path).is_some_and(|it| it.common != common && self.review(&it.common, &entry.id).is_ok());
        if is_trusted { Ok(()) } else { Err(Flaw::Plant(path, obeyed)) }
    }

    /// Checks the commits that a ref at `tip` would add to the repository's history.
    pub(super) fn review(&mut self, common: &Path, tip: &Oid) -> Result<(), Flaw> {
        if is_installed(&common.join("HEAD"), &self.protected.area) {
            return Ok(());
        }
        let [few, some, most] = MOST_NEW;
        let (mut commits, mut is_whole) = self.new_commits(common, tip, few, false);
        if !is_whole {
            (commits, is_whole) = self.new_commits(common, tip, some, true);
        }
        if !is_whole {
            (commits, is_whole) = self.new_commits(common, tip, most, true);
            drop(self.log.provenance.catch_up());
            if self.remote_has(common, tip) {
                commits.retain(|(id, _)| self.is_authored(id));
                is_whole = true;
            }
        }
        let trees = self.work_trees(common);
        let reviewed =
            commits.iter().try_for_each(|(id, it)| self.review_commit(common, &trees, id, it));
        match reviewed.and(if is_whole { Ok(()) } else { Err(Flaw::Unreadable) }) {
            // A copy of a repository gets its refs before its objects. Its history is never trusted.
            Err(Flaw::Unreadable) if self.protected.is_commands(common) => {
                let marked = confined::status(common)
                    .and_then(|it| self.log.provenance.add(Fact::Unreviewed(it.identity)));
                marked.or(Err(Flaw::Unreadable))?;
            }
            other => other?,
        }
        for (id, _) in commits.iter().filter(|(id, _)| self.remotes.authored.contains(id)) {
            drop(self.log.provenance.add(Fact::Reviewed(id)));
        }
        self.known(common).history.add([tip.clone()]);
        Ok(())
    }

    /// The first `most` commits under `tip` that are not known, and whether those are all. Unless it
    /// `reads_refs`, some may be old.
    fn new_commits(
        &mut self,
        common: &Path,
        tip: &Oid,
        most: usize,
        reads_refs: bool,
    ) -> (Vec<(Oid, Commit)>, bool) {
        let others = reads_refs.then(|| self.main_besides(common)).flatten();
        let others =
            Vec::from_iter(reads_refs.then(|| common.to_owned()).into_iter().chain(others));
        others.iter().for_each(|other| _ = self.with_refs(other));
        let (mut commits, mut met, mut is_whole) = (Vec::new(), HashSet::new(), true);
        let mut pending = vec![tip.clone()];
        while let Some(id) = pending.pop() {
            let history = &mut self.known(common).history;
            if history.has_seen(&id) || !met.insert(id.clone()) {
                continue;
            }
            let commit = history.read_commit(&id);
            let time = commit.as_ref().map_or(i64::MAX, |commit| commit.time);
            if others.iter().any(|other| self.known(other).history.contains(&id, time)) {
                continue;
            }
            is_whole &= commit.is_some() && commits.len() < most;
            if let Some(commit) = commit.filter(|_| commits.len() < most) {
                pending.extend(commit.parents.iter().cloned());
                commits.push((id, commit));
            }
        }
        (commits, is_whole)
    }

    fn review_commit(
        &mut self,
        common: &Path,
        trees: &[PathBuf],
        id: &Oid,
        commit: &Commit,
    ) -> Result<(), Flaw> {
        let Some(tree) = &commit.tree else { return Ok(()) };
        let (history, mut entries) = (&mut self.known(common).history, Vec::new());
        let before =
            Vec::from_iter(commit.parents.iter().filter_map(|it| history.read_commit(it)?.tree));
        let reviewed = changes(history, (b"", tree), &before, 0, &mut entries)
            .and_then(|()| entries.iter().try_for_each(|it| self.review_entry(common, trees, it)));
        reviewed.or_else(|flaw| {
            let is_own = self.log.provenance.catch_up().is_err() || self.is_authored(id);
            if !is_own && self.remote_has(common, id) { Ok(()) } else { Err(flaw) }
        })
    }
}

fn is_staged(
    git_folder: &Path,
    common: &Path,
    relative: &Path,
    wanted: impl Fn(u32, &Oid) -> bool,
) -> bool {
    let (name, hash) = (as_bytes(relative), Hash::used_in(common));
    let start = Index::read(git_folder, hash, false).filter(|index| index.covers(name));
    let index = start.or_else(|| Index::read(git_folder, hash, true));
    let entries = index.map(|index| index.entries(&|listed, _| listed == name));
    entries.iter().flatten().any(|entry| wanted(entry.mode, &entry.id))
}

/// Adds the files under a tree that none of the trees `before` has.
fn changes(
    history: &mut History,
    (folder, tree): (&[u8], &Oid),
    before: &[Oid],
    depth: usize,
    found: &mut Vec<Entry>,
) -> Result<(), Flaw> {
    if before.contains(tree) {
        return Ok(());
    }
    let children = history.children(tree).filter(|_| depth < MOST_DEPTH).ok_or(Flaw::Unreadable)?;
    let earlier =
        BTreeSet::from_iter(before.iter().filter_map(|it| history.children(it)).flatten());
    for child in children.into_iter().filter(|child| !earlier.contains(child)) {
        let path = as_bytes(&as_path(folder).join(as_path(&child.path))).to_vec();
        if child.mode & 0o170000 != TREE {
            found.push(Entry { path, ..child });
            continue;
        }
        let from = Entry { path: child.path.clone(), mode: 0, id: Vec::new() };
        let named = earlier.range(from..).take_while(|it| it.path == child.path);
        let before = Vec::from_iter(named.filter(|it| it.mode == TREE).map(|it| it.id.clone()));
        changes(history, (&path, &child.id), &before, depth + 1, found)?;
    }
    Ok(())
}
