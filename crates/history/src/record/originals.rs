//! Decides when a step must save a file as it first saw it.

use std::io;

use stockade_fs::Identity;

use super::saving::SaveMode;
use super::step::{OpenStep, TrackedFile};
use super::targets::{PathState, file_of};
use crate::Reason;
use crate::config::RunConfig;
use crate::node::{FileContent, Node, NodeKind};
use crate::paths::Name;

impl OpenStep {
    pub fn begin_writing(&mut self, target: &PathState, truncates: bool) {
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

    pub fn mark_aliases(&mut self, (_, now): &PathState) {
        let file = file_of(now).and_then(|it| self.files.get(&it));
        let file = file.filter(|file| file.original.as_ref().is_some_and(|it| it.links > 1));
        if let Some(edit) = file.and_then(|file| self.edits.get_mut(file.first_names.first()?)) {
            edit.has_aliases = true;
            self.journal.note(edit, true);
        }
    }

    /// Saves a file that is about to lose a name, unless the step has given it another. Tells
    /// whether it was saved just now.
    pub fn release(&mut self, target: &PathState) -> bool {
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

    pub fn save(&mut self, (name, now): &PathState, mode: SaveMode) {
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
        (original.kind, original.stamp.size) = (NodeKind::File(content.clone()), size);
        for name in first_names {
            let Some(edit) = self.edits.get_mut(name) else { continue };
            edit.before = Some(original.clone());
            self.journal.note(edit, true);
        }
    }

    /// The file has stayed, so the store may not have it as another name.
    pub fn unsave(&mut self, identity: Identity) {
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
