//! Decides what an undo changes, what conflicts, and what it must leave. It touches no file.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use stockade_fs::as_path;
use stockade_policy::obeyed_paths::{self, OBEYED_BY_GIT};

use crate::scan::folders::{git_folder_of, is_in_cache, is_in_rebuildable, summed_under};
use crate::tree::{self, Content, Edit, Name, Node, Reason, Stamp, Tree, alike};
use crate::{LeftOut, Run};

/// Each file is written under this name and then renamed. A killed undo can leave one behind.
pub(super) const TEMPORARY: &str = ".stockade-undo";

/// A file with one of these extensions can hold a larger one.
const ARCHIVES: &str = "7z age br bz2 enc gpg gz lz lz4 lzma rar tar tbz2 tgz txz xz z zip zst";

/// During a longer run, in nanoseconds, a person may well have saved a secret of their own.
const BRIEF_RUN: u64 = 5_000_000_000;

pub(super) struct Steps {
    /// From what is there now to what is wanted, sorted by path.
    pub edits: Vec<Edit>,
    /// Where each file is now that the run moved, and that the store doesn't hold.
    pub moved: BTreeMap<Name, Name>,
    conflicts: BTreeSet<Name>,
    left: BTreeMap<Name, Reason>,
}

struct Planner<'a> {
    now: &'a Tree,
    wanted: BTreeMap<Name, Option<Node>>,
    steps: Steps,
}

impl Steps {
    /// `attempted` is what earlier, interrupted undos of this run did.
    pub fn new(run: &Run, edits: &[Edit], attempted: &[Edit], now: &Tree) -> Self {
        let (moved, conflicts, left) = Default::default();
        let steps = Self { edits: Vec::new(), moved, conflicts, left };
        let mut planner = Planner { now, wanted: BTreeMap::new(), steps };
        planner.find_moved(edits);
        planner.revert(run, edits, attempted);
        planner.clear_folders();
        planner.restore_parents();
        let Planner { wanted, mut steps, .. } = planner;
        let edit = |(path, after): (Name, _)| Edit {
            before: tree::node_at(now, &path).cloned(),
            path,
            after,
            overlapped: false,
        };
        steps.edits = wanted.into_iter().map(edit).collect();
        steps
    }

    pub fn conflicts(&self) -> Vec<PathBuf> {
        self.conflicts.iter().map(|path| as_path(path).into()).collect()
    }

    pub fn left_out(&self) -> Vec<LeftOut> {
        let left = self.left.iter().map(|(path, &reason)| {
            let summed = matches!(reason, Reason::Rebuildable | Reason::InUse | Reason::OnlyCopy);
            let folder = summed_under(path, false).filter(|_| summed);
            LeftOut { path: as_path(folder.unwrap_or(path)).into(), reason }
        });
        left.collect::<BTreeSet<_>>().into_iter().collect()
    }
}

impl Planner<'_> {
    fn find_moved(&mut self, edits: &[Edit]) {
        let mut arrived = HashMap::new();
        for edit in edits.iter().filter(|edit| !alike(edit.before.as_ref(), edit.after.as_ref())) {
            let now = tree::node_at(self.now, &edit.path);
            if let Some(node) = now.filter(|node| node.is_file() && alike(now, edit.after.as_ref()))
            {
                arrived.entry(node.stamp.identity()).or_insert_with(Vec::new).push(&edit.path);
            }
        }
        for edit in edits {
            if let Some(before) = edit.before.as_ref().filter(|node| node.unkept().is_some())
                && tree::node_at(self.now, &edit.path).is_none()
                && let Some(from) = arrived.get_mut(&before.stamp.identity()).and_then(Vec::pop)
            {
                self.steps.moved.insert(edit.path.clone(), from.clone());
            }
        }
    }

    fn revert(&mut self, run: &Run, edits: &[Edit], attempted: &[Edit]) {
        let moved_from: BTreeSet<Name> = self.steps.moved.values().cloned().collect();
        let is_lost = |edit: &Edit| {
            let before = edit.before.as_ref();
            let is_intact =
                |node: Option<&Node>| before.zip(node).is_some_and(|(a, b)| a.holds_same(b));
            before.and_then(Node::unkept).filter(|_| {
                !self.steps.moved.contains_key(&edit.path)
                    && !is_intact(tree::node_at(self.now, &edit.path))
            })
        };
        let lost: Vec<_> = edits.iter().map(is_lost).collect();
        let losses = edits.iter().zip(&lost).filter(|(_, lost)| {
            lost.is_some_and(|it| !matches!(it, Reason::Rebuildable | Reason::Special))
        });
        let lost_stems: BTreeSet<_> = losses.map(|(edit, _)| stem(&edit.path)).collect();
        let has_loss = !lost_stems.is_empty();
        let stranded = edits.iter().zip(&lost).filter(|(_, lost)| lost.is_some());
        let stranded: BTreeSet<_> =
            stranded.filter_map(|(edit, _)| Some(edit.before.as_ref()?.stamp.identity())).collect();
        let owns_secrets = !run.overlapped
            && !run.interrupted
            && run.ended.saturating_sub(run.started) <= BRIEF_RUN;
        let halfway: HashMap<_, _> =
            attempted.iter().map(|it| (&it.path, it.after.as_ref())).collect();
        let mut used_since = HashMap::new();
        for (edit, lost) in edits.iter().zip(lost) {
            let (path, before) = (&edit.path, edit.before.as_ref());
            let now = tree::node_at(self.now, path);
            if alike(now, before) {
                // Only its ctime changed, so an edit in place can't be ruled out.
                let doubt =
                    before.and_then(Node::unkept).filter(|_| alike(before, edit.after.as_ref()));
                self.steps.left.extend(doubt.map(|reason| (path.clone(), reason)));
                continue;
            }
            let is_expected = alike(now, edit.after.as_ref())
                || halfway
                    .get(path)
                    .is_some_and(|left| alike(now, *left) && now.is_none_or(Node::is_folder));
            // What is there now and is not in the store would be gone for good.
            let destroyed = now.filter(|now| {
                !moved_from.contains(path) && !before.is_some_and(|before| before.holds_same(now))
            });
            // A secret that the run wrote has been hidden ever since.
            let written = edit.after.as_ref().and_then(Node::unkept).filter(|_| is_expected);
            // It was moved here, and something else has its old name.
            let is_original = destroyed.is_some_and(|now| stranded.contains(&now.stamp.identity()));
            let reason = match destroyed.and_then(Node::unkept).map(|now| written.unwrap_or(now)) {
                _ if lost.is_some() => lost,
                _ if run.overlapped && before.is_some_and(|node| is_obeyed(path, node)) => {
                    Some(Reason::Obeyed)
                }
                // The user may have made it meanwhile, and it could never be brought back.
                Some(Reason::Hidden) => Some(Reason::Hidden),
                Some(Reason::Secret) if !owns_secrets => Some(Reason::Secret),
                Some(reason) if !is_expected => Some(reason),
                Some(Reason::Special) => None,
                Some(_) if (has_loss || is_original) && !is_in_cache(tree::split(path).0) => {
                    Some(Reason::OnlyCopy)
                }
                Some(Reason::Rebuildable) => None,
                // It may have been moved in from outside the workspace.
                Some(Reason::TooLarge | Reason::NoRoom | Reason::Unreadable) => {
                    if before.is_some() {
                        self.steps.conflicts.insert(path.clone());
                    }
                    before.is_none().then_some(Reason::OnlyCopy)
                }
                None if has_loss
                    && before.is_none()
                    && destroyed.is_some_and(Node::is_file)
                    && (is_archive(path) || lost_stems.contains(stem(path))) =>
                {
                    Some(Reason::OnlyCopy)
                }
                _ if before.is_none()
                    && self.is_needed_object(path, run, edits, &mut used_since) =>
                {
                    Some(Reason::InUse)
                }
                _ => None,
            };
            let is_rebuilt = reason == Some(Reason::Rebuildable)
                || is_in_rebuildable(self.now, tree::split(path).0);
            if !is_expected && !is_rebuilt && lost.is_none() {
                self.steps.conflicts.insert(path.clone());
            }
            match reason {
                Some(reason) => _ = self.steps.left.insert(path.clone(), reason),
                None => _ = self.wanted.insert(path.clone(), edit.before.clone()),
            }
        }
        // A file stays where it is if it can't go back.
        let moved = std::mem::take(&mut self.steps.moved).into_iter();
        let stuck: BTreeMap<_, _>;
        (self.steps.moved, stuck) = moved.partition(|(to, _)| self.wanted.contains_key(to));
        for from in stuck.into_values() {
            self.wanted.remove(&from);
            self.steps.left.insert(from, Reason::OnlyCopy);
        }
        let leftovers =
            attempted.iter().filter(|it| tree::split(&it.path).1 == TEMPORARY.as_bytes());
        let leftovers = leftovers
            .filter(|it| tree::node_at(self.now, &it.path).is_some_and(|it| !it.is_folder()));
        self.wanted.extend(leftovers.map(|edit| (edit.path.clone(), None)));
    }

    /// Whether `path` is an object in a repository whose refs or index changed after the run.
    fn is_needed_object<'p>(
        &self,
        path: &'p [u8],
        run: &Run,
        edits: &[Edit],
        used_since: &mut HashMap<&'p [u8], bool>,
    ) -> bool {
        let is_object = |path: &[u8]| tree::above(path).any(|it| tree::split(it).1 == b"objects");
        git_folder_of(path).filter(|git| is_object(&path[git.len()..])).is_some_and(|git| {
            let is_later = |(path, node): (Name, &Node)| {
                let own = edits.binary_search_by(|edit| edit.path.cmp(&path)).map(|at| &edits[at]);
                node.stamp.changed > run.ended
                    && !is_object(&path[git.len()..])
                    && !own.is_ok_and(|it| {
                        [&it.before, &it.after].iter().any(|it| alike(it.as_ref(), Some(node)))
                    })
            };
            *used_since
                .entry(git)
                .or_insert_with(|| tree::below(self.now, git).into_iter().any(is_later))
        })
    }

    /// A folder that must go takes along what was put in it later, unless that can't be stored.
    fn clear_folders(&mut self) {
        let doomed = |(path, wanted): (&Name, &Option<Node>)| {
            let goes = self.now.contains_key(path) && !wanted.as_ref().is_some_and(Node::is_folder);
            goes.then(|| path.clone())
        };
        let doomed: BTreeSet<Name> = self.wanted.iter().filter_map(doomed).collect();
        for folder in doomed.iter().filter(|path| !tree::above(path).any(|it| doomed.contains(it)))
        {
            for (path, node) in tree::below(self.now, folder) {
                if self.wanted.contains_key(&path) || self.steps.left.contains_key(&path) {
                    continue;
                }
                let parent = if node.is_folder() { &path } else { tree::split(&path).0 };
                if !is_in_rebuildable(self.now, parent) {
                    self.steps.conflicts.insert(path.clone());
                } else if !is_in_cache(parent) {
                    self.steps.left.insert(path, Reason::OnlyCopy);
                    continue;
                }
                match node
                    .unkept()
                    .filter(|it| !matches!(it, Reason::Rebuildable | Reason::Special))
                {
                    Some(reason) => _ = self.steps.left.insert(path, reason),
                    None => _ = self.wanted.insert(path, None),
                }
            }
        }
        let staying = self.steps.left.keys().filter(|path| tree::node_at(self.now, path).is_some());
        let holders: Vec<_> = staying.flat_map(|path| tree::above(path)).map(Name::from).collect();
        for folder in holders {
            let wanted = self.wanted.get(&folder);
            if wanted.is_some_and(|wanted| !wanted.as_ref().is_some_and(Node::is_folder))
                && self.wanted.remove(&folder).flatten().is_some()
            {
                self.steps.left.insert(folder, Reason::OnlyCopy);
            }
        }
    }

    /// What comes back needs real folders above it. A symlink in their place is never followed.
    fn restore_parents(&mut self) {
        let returning = self.wanted.iter().filter(|(_, wanted)| wanted.is_some());
        for path in returning.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            for folder in tree::above(&path) {
                let now = tree::node_at(self.now, folder);
                if self.wanted.get(folder).map_or(now, Option::as_ref).is_some_and(Node::is_folder)
                {
                    continue;
                }
                self.steps.conflicts.insert(folder.into());
                if let Some(reason) = now.and_then(Node::unkept) {
                    self.wanted.remove(&path);
                    self.steps.left.insert(path.clone(), reason);
                    if let Some(from) = self.steps.moved.remove(&path) {
                        let holders = tree::above(&from).chain([&*from]);
                        holders.for_each(|it| _ = self.wanted.remove(it));
                    }
                    break;
                }
                self.wanted.insert(folder.into(), Some(plain_folder()));
            }
        }
    }
}

/// A file's name without its extensions, which a converted or compressed copy keeps.
fn stem(path: &[u8]) -> &[u8] {
    let name = tree::split(path).1;
    let dot = name.iter().skip(1).position(|&byte| byte == b'.');
    dot.map_or(name, |at| &name[..=at])
}

fn is_archive(path: &[u8]) -> bool {
    let extension = as_path(path).extension().unwrap_or_default();
    ARCHIVES.split(' ').any(|known| extension.eq_ignore_ascii_case(known))
}

fn plain_folder() -> Node {
    let owner = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    let stamp = Stamp::default();
    Node { content: Content::Folder, mode: 0o755, owner, stamp, linked: false, racy: false }
}

/// Whether git, an agent or an editor would obey this, or be led elsewhere by it.
fn is_obeyed(path: &[u8], node: &Node) -> bool {
    let path = path.to_ascii_lowercase();
    let names: Vec<_> = path.split(|&byte| byte == b'/').collect();
    let in_git = names.iter().position(|name| *name == b".git").is_some_and(|at| {
        let is_guarded = |name: &&[u8]| OBEYED_BY_GIT.iter().any(|it| it.as_bytes() == *name);
        let own = names[at + 1..].iter().take_while(|name| !matches!(**name, b"refs" | b"logs"));
        at + 1 == names.len()
            || matches!(node.content, Content::Symlink(_))
            || own.into_iter().any(is_guarded)
    });
    in_git || (0..names.len()).any(|at| obeyed_paths::match_at(&names[at..]).is_some())
}
