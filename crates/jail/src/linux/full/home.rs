//! A sandbox's part in its session's lasting folders.

use std::path::{Path, PathBuf};

use stockade_policy::Environment;
use stockade_policy::files::{Files, Lasting, VAR_TMP};

use super::FullJail;
use crate::Error;
use crate::linux::mounts::facts::HostFacts;
use crate::linux::mounts::plan::{MountPlan, ROOT, Step, under};
use crate::session_home::{Given, Layout};

impl FullJail {
    /// Makes the mount points for new rules, and hides the host's side of what is no longer merged.
    pub(super) fn follow_in_home(&mut self, old: &Files, new: &Files) -> Result<(), Error> {
        let Some(home) = &self.home else { return Ok(()) };
        let layout = MountPlan::layout_for(new, &HostFacts::gather(new, self.layer.as_ref()))?;
        home.turn()?.add(new, &layout)?;
        for folder in old.merged_folders().filter(|it| !new.is_merged(it)) {
            let path = under(ROOT, &Lasting::host_view(folder))?;
            self.apply(&[Step::Repeat(Box::new(Step::Detach { path }))])?;
        }
        Ok(())
    }

    /// Makes the session's `TMPDIR`, if the command is to have that.
    pub(super) fn make_lasting_tmpdir(&self, env: &Environment) -> Result<(), Error> {
        let Some((home, tmpdir)) = self.home.as_ref().zip(self.files.lasting_tmpdir_in(env)) else {
            return Ok(());
        };
        let mut layout = Layout::default();
        if self.files.lasting_folder(tmpdir).is_some() {
            layout.add(tmpdir, Given::Folder);
        }
        home.turn()?.add(&self.files, &layout).map(drop)
    }
}

/// Where the user has granted the host's `/var/tmp`, a session's `TMPDIR` is its `/tmp`.
pub fn lasting_tmpdir(files: &Files) -> PathBuf {
    let own = Path::new(VAR_TMP).join("stockade");
    if files.lasting_folder(&own).is_some() { own } else { "/tmp".into() }
}
