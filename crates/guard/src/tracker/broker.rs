//! Answers the broker, and follows the files that the command writes.

use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::OFlags;
use stockade_fs::as_bytes;
use stockade_jail::{Change, Gone, Mask, SavePart, SecretTracker, Write, has_writer};
use stockade_policy::secret_names::{is_temporary, may_be_text};

use super::assess::is_in_git;
use super::{Tracker, WrittenFile};
use crate::area::{is_installed, is_searched_for_keys};
use crate::caller;
use crate::checksum::checksum;
use crate::secrets::name_of;

impl SecretTracker for Tracker {
    fn mask(&self, path: &Path) -> Result<Option<Mask>, Gone> {
        let state = &mut *self.state();
        let mask = self.assess(state, path, false);
        // The command may still open what it has removed itself, through a descriptor.
        mask.or_else(|gone| match state.changed.get(&checksum(as_bytes(path))) {
            Some(true) => Ok(None),
            _ => Err(gone),
        })
    }

    fn admits(&self, &Write { path, change, thread, .. }: &Write<'_>) -> bool {
        let state = &mut *self.state();
        state.calls.retain(|call| call.0 != thread || call.1 != path);
        self.settle(state);
        let source = match change {
            Change::Link(it) | Change::Rename(it) | Change::Exchange(it) => Some(it),
            _ => None,
        };
        let mut paths = [path].into_iter().chain(source.map(|it| it.path));
        if paths.any(|it| matches!(self.assess(state, it, false), Ok(Some(_)))) {
            return false;
        }
        let is_file = matches!(change, Change::Open(_) | Change::Mode(_))
            || source.is_some_and(|it| !it.is_folder);
        let bounds = self.bounds();
        if !bounds.area.contains(path) {
            return true;
        }
        let (key, is_removal) = (checksum(as_bytes(path)), matches!(change, Change::Remove { .. }));
        state.changed.insert(key, is_removal);
        if let Change::Rename(source) = change {
            state.changed.insert(checksum(as_bytes(source.path)), true);
        }
        if is_removal {
            return true;
        }
        if matches!(change, Change::Open(_)) && path.ends_with("index.lock") {
            state.additions.extend(caller::added_paths(thread));
        }
        let is_named = name_of(path).is_some();
        let is_followed = is_file
            && match is_named {
                true => !is_installed(path, &bounds.area) && !is_in_git(path),
                false => {
                    !matches!(change, Change::Mode(_))
                        && may_be_text(as_bytes(path))
                        && is_searched_for_keys(path, &bounds.area)
                        && state.may_search()
                }
            };
        state.calls.extend(
            is_followed.then(|| (thread, path.into(), bounds.scope.own.begin_writing(path))),
        );
        match is_followed && !bounds.deny.matches(path) {
            true => state.written.remove(&key),
            false => state.written.insert(key),
        };
        true
    }

    fn answered(&self, thread: u32, is_made: bool) {
        let state = &mut *self.state();
        let was_idle = state.open.is_empty();
        for (_, path, writing) in
            state.calls.extract_if(.., |call| call.0 == thread).filter(|_| is_made)
        {
            state.open.extend(WrittenFile::at(path, writing));
        }
        if was_idle && !state.open.is_empty() {
            state.wake_supervisor();
        }
    }

    fn part_in_save(&self, path: &Path) -> Option<SavePart> {
        let (state, bounds) = (self.state(), self.bounds());
        let is_secret = (name_of(path).is_some() || state.masked.contains_key(path))
            && !is_temporary(path.file_name()?.as_bytes());
        let is_open = || state.open.values().any(|open| open.path == path);
        let part = match state.changed.get(&checksum(as_bytes(path))) {
            None | Some(false) if is_secret && !is_open() => {
                if path.exists() && self.is_whole(path) {
                    SavePart::Secret
                } else {
                    SavePart::Unfinished
                }
            }
            None => SavePart::Temporary,
            Some(_) => return None,
        };
        (bounds.area.contains(path) && is_searched_for_keys(path, &bounds.area)).then_some(part)
    }

    fn may_replace_secret(&self, path: &Path) -> bool {
        let (state, name) = (self.state(), path.file_name().unwrap_or_default().to_string_lossy());
        let beside = state.masked.keys().filter(|it| *it != path && it.parent() == path.parent());
        let secrets = Vec::from_iter(beside.filter_map(|it| it.file_name()?.to_str()));
        let is_being_written = || {
            let opened = stockade_fs::open(path, OFlags::RDONLY);
            opened.is_ok_and(|(file, _)| has_writer(file.as_fd()) == Some(true))
        };
        secrets.iter().any(|it| name.contains(it)) || !secrets.is_empty() && is_being_written()
    }

    fn await_mask(&self, path: &Path) {
        let mut state = self.state();
        if self.reassess(&mut state, path).is_none() {
            return;
        }
        state.awaited.push(path.into());
        state.asked += 1;
        state.wake_supervisor();
        let turn = state.asked;
        drop(self.served.wait_while(state, |state| state.released < turn && !state.is_over));
    }
}
