//! Brings the safe changes in a private copy back to the real config file.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use rustix::fs::OFlags;
use stockade_fs::{Context, Folder, Unlocked};
use stockade_jail::Operation;

use super::VerdictLog;
use super::repository::note_urls;
use crate::Result;
use crate::git::config::{Config, Key, merge};
use crate::protected::Protected;

/// Git holds its lock for well under a millisecond. One that outlasts this many waits is stale.
const LOCK_WAITS: u32 = 50;
const LOCK_WAIT: Duration = Duration::from_millis(4);

/// What became of the changes in a copy.
pub(crate) struct MergedBack {
    /// What the copy began as, with the changes that were allowed.
    pub base: Vec<u8>,
    pub dropped: Vec<Key>,
}

/// Tells of the changes that [`merge_back`] has dropped.
pub(crate) fn refuse_dropped(path: &Path, merged: Option<MergedBack>, log: &mut VerdictLog) {
    let Some(merged) = merged else {
        let rule = "the config file was no longer valid or had grown too large, so the command's \
                    changes were dropped";
        return log.refuse_setting(path.to_string_lossy().into(), rule, path);
    };
    for key in &merged.dropped {
        let rule = "not a safe git setting, so the change was dropped";
        log.refuse_setting(key.to_string(), rule, path);
    }
}

/// `given` is what the copy of the file at `path` began as, and `returned` what it is now. Gives
/// `None` if either file is not valid.
pub(crate) fn merge_back(
    path: &Path,
    given: &[u8],
    returned: &[u8],
    protected: &Protected,
    log: &mut VerdictLog,
) -> Result<Option<MergedBack>> {
    let git_folder = path.parent().unwrap_or(path);
    let _unlocked = Unlocked::new(git_folder);
    let folder = Folder::open(git_folder).doing("open", git_folder)?;
    let lock = ConfigLock::take(&folder, path);
    let Some((merged, base, target, own)) = Config::read(path).and_then(|target| {
        let (base, changed) = (Config::parse(given.into())?, Config::parse(returned.into())?);
        // The base stays in the copy's own spelling.
        let on_host = changed.with_host_paths(&base, &protected.placement).and_then(Config::parse);
        // The command may change or remove what it has added, until somebody else touches that.
        let added =
            log.added.iter().filter(|it| it.0.0 == path && *it.1 == target.section(&it.0.1));
        let own = BTreeSet::from_iter(added.map(|it| it.0.1.clone()));
        let judge = protected.judge_with_own(git_folder, Some(&target), &changed, &own);
        let onto = |config, changed| {
            merge(&base, changed, config, |key, value| match value {
                Some(value) => judge.may_set(key, value),
                None => judge.may_remove(key),
            })
        };
        let merged = onto(&target, on_host.as_ref().unwrap_or(&changed))?;
        Some((merged, onto(&base, &changed)?.text, target, own))
    }) else {
        return Ok(None);
    };
    if merged.text != target.text {
        let kept = Config::parse(merged.text.clone()).unwrap_or_default();
        note_urls(git_folder, &target, &kept, &mut log.provenance).doing("update", path)?;
        let rewrite = || rewrite(path, &target.text, &merged.text);
        log.record(path, Operation::Open { truncates: true }, rewrite).doing("update", path)?;
        let users = &BTreeSet::from_iter(target.with_url()) - &own;
        for section in kept.with_url().filter(|it| !users.contains(it)) {
            log.added.insert((path.into(), section.clone()), kept.section(&section));
        }
    }
    drop(lock);
    Ok(Some(MergedBack { base, dropped: merged.dropped }))
}

/// Writes in place, because a rename would detach the mounts of every other run in progress.
fn rewrite(path: &Path, old: &[u8], new: &[u8]) -> io::Result<()> {
    let (file, _) = match stockade_fs::open(path, OFlags::WRONLY) {
        Ok(opened) if !stockade_fs::status(path)?.shared => opened,
        _ => return stockade_fs::Content::read(path)?.with_bytes(new.into()).put(path),
    };
    // Newlines cover the rest of a longer file, so it is valid after the one write. Growing comes
    // first, so a full disk leaves the old text.
    let mut padded = new.to_vec();
    padded.resize(new.len().max(old.len()), b'\n');
    file.write_all_at(&vec![b'\n'; padded.len() - old.len()], old.len() as u64)?;
    file.write_all_at(&padded, 0)?;
    file.set_len(new.len() as u64)
}

/// Git's own lock on a config file.
struct ConfigLock<'a>(&'a Folder, std::ffi::OsString);

impl<'a> ConfigLock<'a> {
    fn take(folder: &'a Folder, path: &Path) -> Option<Self> {
        let mut name = path.file_name()?.to_owned();
        name.push(".lock");
        for _ in 0..LOCK_WAITS {
            match folder.write_new(&name, b"", 0o600) {
                Ok(()) => return Some(Self(folder, name)),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    std::thread::sleep(LOCK_WAIT)
                }
                Err(_) => break,
            }
        }
        None
    }
}

impl Drop for ConfigLock<'_> {
    fn drop(&mut self) {
        drop(self.0.remove(&self.1));
    }
}
