//! Puts a session's home folder and `/var/tmp` in the place of the private ones.

use std::path::Path;

use stockade_fs::as_path;
use stockade_policy::Kind;
use stockade_policy::files::{Files, HostEntry, Lasting};

use super::{Compiler, FILES, MountPlan, READ_ONLY, Step, WRITABLE};
use crate::Error;
use crate::linux::mounts::facts::HostFacts;
use crate::linux::sys::c_string;
use crate::session_home::{Given, Layout};

impl Compiler<'_> {
    /// Shows the session's folder at `path`, and says whether it has one.
    pub(super) fn show_lasting(&mut self, path: &Path) -> Result<bool, Error> {
        let is_lasting = self.files.lasting_folder(path) == Some(path);
        let Some(lasting) = self.files.lasting.as_ref().filter(|_| is_lasting) else {
            return Ok(false);
        };
        let attributes = if self.files.is_in_read_only_home(path) { READ_ONLY } else { WRITABLE };
        self.show(c_string(lasting.place(path))?, path, Kind::Folder, attributes).map(|()| true)
    }

    /// Shows the host's side of the merged folders, which the session's links lead to.
    pub(super) fn show_merged(&mut self) -> Result<(), Error> {
        self.files.merged_folders().try_for_each(|folder| {
            self.show(c_string(folder)?, &Lasting::host_view(folder), Kind::Folder, READ_ONLY)
        })
    }
}

impl MountPlan {
    /// What the lasting folders must have: all that the steps make in the private ones they replace.
    pub fn layout(&self, files: &Files) -> Layout {
        let mut layout = Layout::default();
        let tops = files.rules().filter(|it| files.lasting_folder(it.0) == Some(it.0));
        tops.for_each(|(top, _)| layout.add(top, Given::Folder));
        for step in &self.steps {
            let (path, given) = match step {
                Step::Folder { path, .. } => (path, Given::Folder),
                Step::File { path, content, .. } => {
                    (path, content.clone().map_or(Given::MountPoint, Given::DefaultFile))
                }
                Step::Link { path, target } => {
                    (path, Given::DefaultLink(as_path(target.to_bytes()).into()))
                }
                _ => continue,
            };
            let path = path.to_bytes().strip_prefix(FILES.to_bytes()).map(as_path);
            let is_lasting =
                |it: &&Path| it.parent().is_some_and(|it| files.lasting_folder(it).is_some());
            if let Some(path) = path.filter(is_lasting) {
                layout.add(path, given);
            }
        }
        layout.add_merged(files, |path, entry| match entry {
            HostEntry::Link(text) => text.clone(),
            _ => Lasting::host_view(path),
        });
        layout
    }

    /// The same for the rules that a running command is to follow.
    pub fn layout_for(files: &Files, host: &HostFacts) -> Result<Layout, Error> {
        let (files, mut plan) = (&*files.as_mounted(files.needs_second_mount()), Self::default());
        let mut compiler = Compiler { files, host, plan: &mut plan, mounts: Vec::new() };
        files.rules().try_for_each(|(path, rule)| compiler.rule(path, rule))?;
        Ok(plan.layout(files))
    }
}
