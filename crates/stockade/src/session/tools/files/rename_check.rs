//! Notices that a secret's folder was moved during a read.
//!
//! A command may move such a folder, since the mask moves with it. But the policy knows the secret
//! by the path at which the survey saw it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use stockade_policy::files::Effect;

use super::FileView;
use crate::{Error, ErrorCode, Session};

/// The folders may be busy for other reasons.
const ATTEMPTS: usize = 5;

/// The inode and ctime of each movable folder above a file with a secret's name. Renaming a folder
/// changes its ctime.
#[derive(Default, PartialEq, Eq)]
pub struct RenameCheck(Vec<Option<(u64, i64, i64)>>);

impl RenameCheck {
    fn of(files: &FileView<'_>, real: &Path) -> Self {
        let is_secret = real.ancestors().any(stockade_guard::has_secret_name);
        let is_movable = |folder: &&Path| {
            folder.parent().and_then(|above| files.policy.files.effect_at(above))
                == Some(&Effect::Write)
        };
        let stamp = |folder: &Path| {
            folder.symlink_metadata().ok().map(|it| (it.ino(), it.ctime(), it.ctime_nsec()))
        };
        Self(real.ancestors().skip(1).filter(|_| is_secret).filter(is_movable).map(stamp).collect())
    }

    /// Fails unless the folders are as at the last check, which came before this view was taken.
    pub fn check(&mut self, files: &FileView<'_>, real: &Path) -> Result<(), Error> {
        let earlier = std::mem::replace(self, Self::of(files, real));
        let message =
            || format!("cannot read {real:?}: the folders above it keep changing; try again");
        if *self == earlier { Ok(()) } else { Err(Error::new(ErrorCode::Busy, message())) }
    }
}

impl Session {
    /// Repeats `work`, on a new view of the files, until no folder has moved under it.
    pub(crate) fn with_stable_files<T>(
        &self,
        work: impl Fn(&FileView<'_>, &mut RenameCheck) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (mut attempts, mut rename_check) = (1..ATTEMPTS, RenameCheck::default());
        loop {
            match self.files(|files| work(files, &mut rename_check)) {
                Err(error) if error.code == ErrorCode::Busy && attempts.next().is_some() => {}
                outcome => return outcome,
            }
        }
    }
}
