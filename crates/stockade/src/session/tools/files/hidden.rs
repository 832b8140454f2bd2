//! Knows a hidden file by its inode, under whatever name it turns up.
//!
//! The policy has each by the path at which the survey saw it. But it may have a second name, and
//! a command may have moved its folder since.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use stockade_fs::{CheckedPath, FileInfo, FileKind};
use stockade_history::Secrets;
use stockade_policy::files::{Access, Effect};
use stockade_policy::{Decision, Source};

use super::FileView;
use super::view::refusal;
use crate::Error;
use crate::config::survey;

pub struct HiddenInodes {
    surveyed: HashMap<u64, PathBuf>,
    secrets: Secrets,
    /// The paths that the user has granted by name.
    granted: Vec<PathBuf>,
    workspace: PathBuf,
}

impl HiddenInodes {
    pub fn of(view: &FileView<'_>) -> Self {
        let (policy, files) = (view.policy, &view.policy.files);
        let is_hidden =
            |path: &Path| matches!(files.effect_at(path), Some(Effect::Secret | Effect::Denied));
        let surveyed = files.inodes.iter().filter(|(path, _)| is_hidden(path));
        Self {
            surveyed: surveyed.map(|(path, inode)| (*inode, path.clone())).collect(),
            secrets: survey::secrets(policy, &["/".into()], None),
            granted: files
                .grants
                .iter()
                .filter(|it| it.trusted)
                .map(|it| it.path.clone())
                .collect(),
            workspace: policy.places.workspace.clone(),
        }
    }

    /// Whether `file`, which was found at `real`, is one of them.
    pub fn has(&self, real: &Path, file: &FileInfo) -> bool {
        // Another file system may use the same number.
        let is_elsewhere = |path: &PathBuf| {
            CheckedPath::new(path)
                .info()
                .is_ok_and(|it| it.inode == file.inode && it.device != file.device)
        };
        let is_linked =
            || file.links > 1 && self.secrets.linked(&self.workspace).contains(&file.inode);
        file.kind == FileKind::File
            && self.surveyed.get(&file.inode).map_or_else(is_linked, |path| !is_elsewhere(path))
            && !self.granted.iter().any(|path| path == real)
    }

    /// Fails if it is.
    pub fn refuse(&self, access: Access, real: &Path, file: &FileInfo) -> Result<(), Error> {
        if !self.has(real, file) {
            return Ok(());
        }
        let flag = if access == Access::Read { "--allow-read" } else { "--allow-write" };
        let grant = real.to_str().map(|path| [flag.into(), path.into()]);
        let decision =
            Decision::deny("it is another name of a hidden file", &Source::BuiltIn, grant);
        Err(refusal(decision, access, real))
    }
}
