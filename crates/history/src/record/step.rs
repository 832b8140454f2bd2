//! What one step has changed so far, by path, and by file.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::io::Errno;
use stockade_fs::{Identity, Shortage, as_bytes};
use stockade_jail::Operation;

use super::open_files::OpenFiles;
use super::saving::{Budget, SaveMode};
use crate::Reason;
use crate::config::RunConfig;
use crate::node::{Digest, Edit, FileContent, Node};
use crate::paths::{self, Name, Unlocking};
use crate::store::{Journal, StepHeader};

pub(super) struct OpenStep {
    pub config: Arc<RunConfig>,
    pub journal: Journal,
    pub edits: HashMap<Name, Edit>,
    pub files: HashMap<Identity, TrackedFile>,
    pub budget: Budget,
    /// Set once the command has ended, and would not notice a folder being unlocked.
    pub unlocking: Option<Unlocking>,
}

/// A regular file that the step has come across.
#[derive(Default)]
pub(super) struct TrackedFile {
    /// The paths that it is known to be at.
    pub names: Vec<Name>,
    /// As it was first seen. `None` if the step has made it.
    pub original: Option<Node>,
    /// Those that it was at when the step began.
    pub first_names: Vec<Name>,
    pub is_written: bool,
    /// Its bytes at the last close, if they have been read.
    pub result: Option<(Digest, Vec<u8>)>,
    /// As it was when it lost the last of those names.
    pub last: Option<Node>,
    /// Nothing can have touched it since it was last looked at.
    pub is_final: bool,
}

/// A path that an operation may change, and what is there now.
pub(super) type PathState = (Name, Option<Node>);

fn file_of(node: &Option<Node>) -> Option<Identity> {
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
    pub fn new(config: Arc<RunConfig>, header: StepHeader) -> Self {
        let (edits, files, budget, unlocking) = Default::default();
        Self {
            journal: Journal::new(&config.store, header),
            config,
            edits,
            files,
            budget,
            unlocking,
        }
    }

    pub fn absolute(&self, name: &[u8]) -> PathBuf {
        self.config.store.absolute(name)
    }

    fn path_state(&self, path: &Path) -> io::Result<PathState> {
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
    fn add_below(
        &self,
        (top, node): &PathState,
        moved: Option<&Name>,
        targets: &mut BTreeMap<Name, Option<Node>>,
    ) {
        let is_into_itself = moved.is_some_and(|moved| paths::is_within(moved, top));
        if is_into_itself || !node.as_ref().is_some_and(Node::is_folder) {
            return;
        }
        paths::walk(&self.absolute(top), |rest, _| {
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

    /// The broker doesn't see a command set a file's times.
    fn is_unwritten(&self, name: &[u8], known: &Node, now: &Node) -> bool {
        let has_digest = |digest| self.read(name, now).is_some_and(|(found, _)| found == digest);
        now.stamp.is_unwritten_since(&known.stamp)
            && (now.stamp.modified == known.stamp.modified || known.digest().is_none_or(has_digest))
    }

    fn track(&mut self, (name, now): &PathState) {
        if self.edits.contains_key(name) {
            return;
        }
        let mut before = now.clone();
        if let Some(identity) = file_of(now) {
            let first = || TrackedFile { original: now.clone(), ..TrackedFile::default() };
            let file = self.files.entry(identity).or_insert_with(first);
            file.names.push(name.clone());
            before = file.original.clone().or(before);
            file.first_names.extend(file.original.is_some().then(|| name.clone()));
        }
        self.edits
            .insert(name.clone(), Edit::new(name.clone(), before, now.clone(), stockade_fs::now()));
    }

    /// Saves what the operation would destroy, has it made, and looks at the result. Gives the file
    /// that is at its path then.
    pub fn change(
        &mut self,
        targets: Vec<PathState>,
        operation: Operation<'_>,
        make: &mut dyn FnMut() -> io::Result<()>,
        open: &mut OpenFiles,
    ) -> io::Result<Option<Identity>> {
        let shortage = Shortage::watch();
        targets.iter().for_each(|target| self.track(target));
        let (own, mut is_moved) = (file_of(&targets[0].1), false);
        match operation {
            Operation::Open { truncates } => self.begin_writing(&targets[0], truncates),
            Operation::Attributes => self.mark_aliases(&targets[0]),
            Operation::Rename(_) if own == file_of(&targets[1].1) => {}
            Operation::Replace | Operation::Rename(_) => is_moved = self.release(&targets[0]),
            Operation::Transfer => {
                targets.iter().for_each(|target| self.save(target, SaveMode::Copy))
            }
            _ => {}
        }
        targets.iter().for_each(|target| self.journal.note(&self.edits[&target.0], true));
        self.journal.flush();

        // With no descriptor to spare, the file is not given up.
        let is_ready = shortage.check(&self.config.store.path).or(Err(Errno::NFILE.into()));
        if let Err(error) = is_ready.and_then(|()| make()) {
            if let Some(file) = own.filter(|_| is_moved) {
                self.unsave(file);
            }
            targets.iter().for_each(|target| {
                self.journal.note(&self.edits[&target.0], own.is_some_and(|it| open.has(&it)))
            });
            return Err(error);
        }
        let tops = if matches!(operation, Operation::Transfer) { 1 } else { 2 };
        let (mut results, mut folders) = (Vec::with_capacity(targets.len()), HashSet::new());
        let has_tree = targets.len() > tops;
        // Its result is taken later.
        let look = if operation == Operation::OpenNew {
            Node::look_without_attributes
        } else {
            Node::look
        };
        for (at, (name, earlier)) in targets.into_iter().enumerate() {
            // A symlink may have taken the place of its folder.
            let is_reached =
                at < tops || paths::above(&name).next_back().is_some_and(|it| folders.contains(it));
            let now = is_reached.then(|| look(&self.absolute(&name)).unwrap_or(earlier)).flatten();
            folders
                .extend(now.as_ref().filter(|it| has_tree && it.is_folder()).map(|_| name.clone()));
            results.push((name, now));
        }
        if operation == Operation::Transfer {
            let mut below = BTreeMap::new();
            self.add_below(&results[0], None, &mut below);
            below.keys().for_each(|name| self.track(&(name.clone(), None)));
            results.extend(below);
        }
        let own = file_of(&results[0].1);
        let is_opened = matches!(operation, Operation::Open { .. } | Operation::OpenNew);
        if let Some(new) =
            own.filter(|_| matches!(operation, Operation::Create | Operation::OpenNew))
        {
            // The number of an inode that is gone can be used again.
            self.files.remove(&new);
        }
        let is_whole = !is_opened && own.is_some_and(|file| !self.files.contains_key(&file));
        self.settle(results, |file| open.has(file) || is_opened && own == Some(*file))
            .iter()
            .for_each(|gone| open.forget(gone));
        if let Some(file) = own.filter(|_| is_whole) {
            self.take_result(&file);
        }
        Ok(own)
    }

    /// Sets what is at each path now. Gives the files that have lost their last known name.
    fn settle(
        &mut self,
        results: Vec<PathState>,
        is_open: impl Fn(&Identity) -> bool,
    ) -> Vec<Identity> {
        let mut left = Vec::new();
        for (name, now) in results {
            let (old, new) = (file_of(&self.edits[&name].after), file_of(&now));
            if let Some(file) = old.filter(|_| old != new).and_then(|old| self.files.get_mut(&old))
            {
                file.names.retain(|known| *known != name);
                file.last = self.edits[&name].after.clone().filter(|it| it.links > 1);
                left.extend(old);
            }
            match new.zip(now.clone()) {
                Some((identity, node)) => {
                    let made = || TrackedFile { is_written: true, ..TrackedFile::default() };
                    let file = self.files.entry(identity).or_insert_with(made);
                    if !file.names.contains(&name) {
                        file.names.push(name);
                    }
                    self.set_result(node, is_open(&identity));
                }
                None => {
                    let Some(edit) = self.edits.get_mut(&name) else { continue };
                    edit.after = now;
                    self.journal.note(edit, false);
                }
            }
        }
        // Its other names have one link less.
        for identity in &left {
            let name = self.files.get(identity).and_then(|it| it.names.first());
            let known = name.and_then(|name| self.edits.get(name)?.after.clone());
            if let Some((known, (_, now))) = known.zip(self.look_at(identity)) {
                self.set_result(Node { links: now.links, ..known }, is_open(identity));
            }
        }
        left.retain(|file| self.files.get(file).is_some_and(|it| it.names.is_empty()));
        for identity in &left {
            self.drop_result(identity);
            // It may turn up under another name.
            let file = self.files.get(identity);
            if file.is_some_and(|it| it.original.as_ref().is_none_or(|it| it.links == 1)) {
                self.files.remove(identity);
            }
        }
        left
    }

    /// Gives a file's new state to each of its paths.
    pub fn set_result(&mut self, mut node: Node, is_open: bool) {
        let Some(file) = self.files.get(&node.stamp.identity()) else { return };
        if let Some(content) = node.content_mut() {
            content.digest = file.result.as_ref().map(|result| result.0);
        }
        for name in &file.names {
            let Some(edit) = self.edits.get_mut(name) else { continue };
            edit.after = Some(node.clone());
            // The journal has it as pending already.
            if !is_open {
                self.journal.note(edit, false);
            }
        }
    }

    fn begin_writing(&mut self, target: &PathState, truncates: bool) {
        self.save(target, if truncates { SaveMode::Copy } else { SaveMode::CopyIfSmall });
        self.mark_aliases(target);
        let Some(identity) = file_of(&target.1) else { return };
        self.drop_result(&identity);
        self.files.entry(identity).and_modify(|file| file.is_written = true);
    }

    /// Takes over a file that the step before has left open.
    pub fn reopen(&mut self, name: &[u8]) {
        let Ok(target @ (_, Some(_))) = self.path_state(&self.absolute(name)) else { return };
        self.track(&target);
        self.begin_writing(&target, false);
        self.journal.note(&self.edits[&target.0], true);
    }

    fn mark_aliases(&mut self, (_, now): &PathState) {
        let file = file_of(now).and_then(|it| self.files.get(&it));
        let file = file.filter(|file| file.original.as_ref().is_some_and(|it| it.links > 1));
        if let Some(edit) = file.and_then(|file| self.edits.get_mut(file.first_names.first()?)) {
            edit.has_aliases = true;
            self.journal.note(edit, true);
        }
    }

    /// Somebody else has written to a file while the command had it open.
    pub fn mark_mixed(&mut self, identity: &Identity) {
        for name in self.files.get(identity).map_or(&[][..], |file| &file.names) {
            let Some(edit) = self.edits.get_mut(name).filter(|edit| !edit.is_mixed) else {
                continue;
            };
            edit.is_mixed = true;
            self.journal.note(edit, true);
        }
    }

    /// Saves a file that is about to lose a name, unless the step has given it another. Tells
    /// whether it was saved just now.
    fn release(&mut self, target: &PathState) -> bool {
        let Some(file) = file_of(&target.1).and_then(|it| self.files.get(&it)) else {
            return false;
        };
        let is_new = |name: &Name| *name != target.0 && !file.first_names.contains(name);
        let is_needed = file.original.as_ref().and_then(Node::unsaved).is_some()
            && !file.names.iter().any(is_new);
        if is_needed {
            self.save(target, SaveMode::Move);
        }
        is_needed
    }

    fn save(&mut self, (name, now): &PathState, mode: SaveMode) {
        let Some((identity, now)) = file_of(now).zip(now.as_ref()) else { return };
        let Some(TrackedFile { original: Some(original), first_names, is_written, .. }) =
            self.files.get(&identity)
        else {
            return;
        };
        // One that was passed over when it was opened can be saved while it is unchanged.
        if original.unsaved().is_none()
            || *is_written && original.stamp.version() != now.stamp.version()
        {
            return;
        }
        let RunConfig { store, secrets, .. } = &*self.config;
        let mut names = first_names.iter().chain((!first_names.contains(name)).then_some(name));
        let forbidden = names.find_map(|name| secrets.forbid(&store.workspace, name, original));
        let (content, size) = match forbidden.map_or_else(|| self.store(name, now, mode), Err) {
            Ok(stored) => stored,
            Err(reason) => (FileContent::unsaved(reason), now.stamp.size),
        };
        self.set_original(identity, &content, size);
    }

    fn set_original(&mut self, identity: Identity, content: &FileContent, size: u64) {
        let Some(TrackedFile { original: Some(original), first_names, .. }) =
            self.files.get_mut(&identity)
        else {
            return;
        };
        (original.kind, original.stamp.size) = (crate::node::NodeKind::File(content.clone()), size);
        for name in first_names {
            let Some(edit) = self.edits.get_mut(name) else { continue };
            edit.before = Some(original.clone());
            self.journal.note(edit, true);
        }
    }

    /// The file has stayed, so the store may not have it as another name.
    fn unsave(&mut self, identity: Identity) {
        let Some(TrackedFile { original: Some(original), is_written, .. }) =
            self.files.get(&identity)
        else {
            return;
        };
        if let Some(Ok(place)) = original.content().map(|content| content.saved) {
            self.journal.discard(place);
        }
        let reason = if *is_written { Reason::TooLarge } else { Reason::Uncopied };
        self.set_original(identity, &FileContent::unsaved(reason), original.stamp.size);
    }

    pub fn preserve(&mut self, name: &[u8]) -> io::Result<()> {
        let target = self.path_state(&self.absolute(name))?;
        self.track(&target);
        self.save(&target, SaveMode::CopyAlways);
        let reason = self.edits[&target.0].before.as_ref().and_then(Node::unsaved);
        reason.map_or(Ok(()), |reason| Err(io::Error::other(reason.describe())))
    }
}
