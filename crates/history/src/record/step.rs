//! What one step has changed so far, by path, and by file.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::io::Errno;
use stockade_fs::{Identity, Shortage};
use stockade_jail::Operation;

use super::open_files::OpenFiles;
use super::saving::{Budget, SaveMode};
use super::targets::{PathState, file_of};
use crate::config::RunConfig;
use crate::node::{Digest, Edit, Node};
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

    pub fn track(&mut self, (name, now): &PathState) {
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
        self.follow_copy_up(&targets, operation);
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

    /// Times are not undone. But a file that the step wrote must not seem to be written by another.
    pub fn touch(
        &mut self,
        targets: &[PathState],
        open: &OpenFiles,
        make: &mut dyn FnMut() -> io::Result<()>,
    ) -> io::Result<()> {
        let own = file_of(&targets[0].1).filter(|file| {
            self.files.get(file).is_some_and(|it| it.is_written && it.result.is_none())
                && !open.has(file)
                && !self.has_foreign_change(targets, None, open)
        });
        make()?;
        if let Some(file) = own {
            self.take_result(&file);
        }
        Ok(())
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
}
