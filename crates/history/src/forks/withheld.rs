//! What a fork gets in place of the real tree's secrets.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use stockade_fs::{as_bytes, as_path};

use crate::Secrets;
use crate::node::Node;
use crate::paths::{self, Name};

/// The files and folders whose content must not be copied.
#[derive(Debug)]
pub struct Withheld {
    workspace: PathBuf,
    secrets: Secrets,
    /// By inode, so that neither a move nor a second name gets a file past this.
    files: HashMap<u64, Vec<u8>>,
    folders: HashSet<u64>,
    pub(super) stand_ins: Vec<Name>,
}

impl Withheld {
    /// `secrets` judges the files that have changed since the survey.
    pub fn new(workspace: &Path, secrets: Secrets) -> Self {
        let (files, folders, stand_ins) = Default::default();
        Self { workspace: workspace.into(), secrets, files, folders, stand_ins }
    }

    /// A folder is left empty. A file gets a stand-in, which reads as `copy` if there is one.
    pub fn hide(&mut self, path: &Path, copy: Option<&[u8]>) {
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => _ = self.folders.insert(found.ino()),
            Ok(found) if found.is_file() => {
                self.files.insert(found.ino(), stockade_guard::stand_in(copy));
                self.stand_ins.push(as_bytes(path).into());
            }
            _ => {}
        }
    }

    /// A file gets this content, which is its own without its credentials.
    pub fn replace(&mut self, path: &Path, content: &[u8]) {
        let differs = !stockade_fs::read(path, content.len() as u64).is_ok_and(|it| it == content);
        if let Some(found) = path.symlink_metadata().ok().filter(|it| it.is_file() && differs) {
            self.files.insert(found.ino(), content.into());
        }
    }

    pub(super) fn has_folder(&self, inode: u64) -> bool {
        self.folders.contains(&inode)
    }

    pub(super) fn replacement(&self, inode: u64) -> Option<&[u8]> {
        self.files.get(&inode).map(Vec::as_slice)
    }

    /// Whether a file that the survey didn't hide is a secret by now.
    pub(super) fn has_become_secret(&self, name: &[u8], links: u64) -> bool {
        let path = as_path(name);
        let may_be = links > 1
            || !self.secrets.globs.is_empty()
            || paths::last(name).starts_with(b"config")
            || stockade_guard::has_secret_name(path);
        let inside = paths::name_of(&self.workspace, path);
        let node = may_be.then(|| Node::look_without_attributes(path).ok().flatten()).flatten();
        node.is_some_and(|node| self.secrets.forbid(&self.workspace, &inside, &node).is_some())
    }
}
