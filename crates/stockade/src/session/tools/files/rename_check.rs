//! Notices that a secret's folder was moved during a read.
//!
//! A command may move such a folder, since the mask moves with it. But the policy knows the secret
//! by the path at which the survey saw it.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use stockade_policy::files::Effect;

use super::FileView;
use crate::{Error, ErrorCode, Session};

/// The folders may be busy for other reasons.
const ATTEMPTS: usize = 5;

/// The inode and ctime of each movable folder above a file with a secret's name. Renaming a folder
/// changes its ctime.
type Stamps = Vec<Option<(u64, i64, i64)>>;

/// Those of each file that a call has read.
#[derive(Default)]
pub struct RenameCheck {
    /// As they were before the present view was taken.
    earlier: HashMap<PathBuf, Stamps>,
    now: HashMap<PathBuf, Stamps>,
}

impl RenameCheck {
    fn stamps(files: &FileView<'_>, real: &Path) -> Stamps {
        let is_secret = real.ancestors().any(stockade_guard::has_secret_name);
        let is_movable = |folder: &&Path| {
            folder.parent().and_then(|above| files.policy.files.effect_at(above))
                == Some(&Effect::Write)
        };
        let stamp = |folder: &Path| {
            folder.symlink_metadata().ok().map(|it| (it.ino(), it.ctime(), it.ctime_nsec()))
        };
        real.ancestors().skip(1).filter(|_| is_secret).filter(is_movable).map(stamp).collect()
    }

    /// Notes the folders above a file that has just been opened.
    pub fn note(&mut self, files: &FileView<'_>, real: &Path) {
        self.now.insert(real.into(), Self::stamps(files, real));
    }

    /// Fails unless they are as at the last attempt. Nothing that was read may be used until then.
    pub fn check(&self) -> Result<(), Error> {
        let has_changed = |(path, stamps): &(&PathBuf, &Stamps)| {
            !stamps.is_empty() && self.earlier.get(*path) != Some(stamps)
        };
        let Some((real, _)) = self.now.iter().find(has_changed) else { return Ok(()) };
        let message =
            format!("cannot read {real:?}: the folders above it keep changing; try again");
        Err(Error::new(ErrorCode::Busy, message))
    }
}

impl Session {
    /// Repeats `read`, on a new view of the files, until no folder has moved under it. Then gives
    /// its outcome to `finish`.
    pub(crate) fn with_stable_files<R, T>(
        &self,
        read: impl Fn(&FileView<'_>, &mut RenameCheck) -> Result<R, Error>,
        finish: impl Fn(&FileView<'_>, R) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (mut attempts, mut rename_check) = (1..ATTEMPTS, RenameCheck::default());
        loop {
            let outcome = self.files(|files| {
                let outcome = read(files, &mut rename_check);
                rename_check.check()?;
                finish(files, outcome?)
            });
            match outcome {
                Err(error) if error.code == ErrorCode::Busy && attempts.next().is_some() => {}
                outcome => return outcome,
            }
            rename_check.earlier = std::mem::take(&mut rename_check.now);
        }
    }
}
