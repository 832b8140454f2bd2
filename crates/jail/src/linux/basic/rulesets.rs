//! Two Landlock rulesets, one inside the other.
//!
//! The outer holds the broker and all that it starts to the granted folders, so that a mistake of
//! the broker's can't reach further. It is also what decides which programs can be run. The inner
//! takes every right to write from the command, and keeps its signals and tracing to itself.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::{Path, PathBuf};

use stockade_policy::files::{Effect, Files};
use stockade_policy::{Kind, within};

use super::home::is_shared;
use crate::linux::child::landlock::{allow, create};
use crate::linux::landlock::*;
use crate::linux::sys::{self, Errno, Fd, PathBeneath, c_string};

const USE_FILE: u64 = READ_FILE | WRITE_FILE | TRUNCATE;

pub fn inner(abi: u32) -> sys::Result<Fd> {
    let scoped = if abi >= SCOPE_ABI { SCOPE_SIGNALS | SCOPE_ABSTRACT_SOCKETS } else { 0 };
    create(known(abi) & !(EXECUTE | READ_FILE), scoped)
}

/// `own` are the private folders, and `store` is where the broker saves files for undo.
pub fn outer(
    abi: u32,
    files: &Files,
    own: &[PathBuf],
    stdio: [BorrowedFd<'_>; 3],
    store: Option<&Path>,
) -> sys::Result<Fd> {
    let handled = known(abi) & !RESOLVE_UNIX;
    let ruleset = create(handled, 0)?;
    let always = [("/", READ_DIR), ("/dev", USE_FILE), ("/proc", USE_FILE)];
    let ruled = files.rules().filter_map(|(path, rule)| {
        let rights = match rule.effect {
            Effect::Read | Effect::Layered if rule.kind.is_some() => READ,
            Effect::Write => WRITE,
            Effect::Temporary if is_shared(path) => WRITE,
            _ => return None,
        };
        // The broker makes it in the nearest folder that exists.
        if let Some(existing) = files.missing_grants.get(path) {
            return Some((existing.as_path(), rights));
        }
        let is_file = rule.kind != Some(Kind::Folder);
        Some((path, if is_file { rights & !(READ_DIR | CHANGE_DIR) } else { rights }))
    });
    let all = always.into_iter().map(|(path, rights)| (Path::new(path), rights)).chain(ruled);
    let all = all.chain(files.merged_folders().map(|folder| (folder, READ)));
    let mut given: Vec<(&Path, u64)> = Vec::new();
    let all = all.chain(store.map(|store| (store, WRITE & !EXECUTE)));
    for (path, rights) in all.chain(own.iter().map(|path| (path.as_path(), WRITE))) {
        if given.iter().any(|&(above, theirs)| rights & !theirs == 0 && within(path, above)) {
            continue;
        }
        given.push((path, rights));
        let path = c_string(path).map_err(|_| Errno::INVAL)?;
        allow(&ruleset, libc::AT_FDCWD, &path, rights & handled)?;
    }
    // For `/dev/stdout` and its like. Pipes and sockets take no rule, and need none.
    for fd in stdio {
        let rule = PathBeneath { allowed: USE_FILE & handled, fd: fd.as_raw_fd() };
        let _ = sys::landlock_add(ruleset.0, &rule);
    }
    Ok(ruleset)
}
