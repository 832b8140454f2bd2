//! macOS: `sandbox-exec` puts a command under the [`seatbelt`](crate::seatbelt) profile.
//!
//! There are no mounts and no namespaces. A command gets a [`scratch`] folder with a substitute for
//! its [`home`], is started in [`spawn`], and is watched [`running`] until its whole [`tree`] is gone.
//!
//! All of that is plain POSIX but for [`darwin`]. With a substitute for that one module, which confines
//! nothing, the tests run on Linux too.

mod backend;
#[cfg_attr(not(target_os = "macos"), path = "tests/not_darwin.rs")]
mod darwin;
mod home;
mod layer;
mod running;
mod scratch;
mod signals;
mod spawn;
#[cfg(test)]
mod tests;
mod tree;
mod user_folders;
mod variables;
mod warm;

use std::io;

use stockade_policy::{IsolationLevel, ProcView};

pub use self::layer::Layer;
pub use self::signals::without_sigpipe;
use crate::{Backend, Check, Error};

/// What Linux's full isolation holds, and Seatbelt can't.
const MISSING: &[&str] = &[
    "a private loopback",
    "a private /tmp",
    "git's private settings",
    "hiding which paths exist",
    "host sockets that appear in writable folders",
];

/// This platform's back end for `level`.
pub fn built_in(level: IsolationLevel) -> Result<&'static dyn Backend, Error> {
    match level {
        IsolationLevel::Full => {
            Err(Error::new("use full isolation", io::Error::other("macOS has no namespaces"))
                .remedy("use `--isolation auto`, or a Linux virtual machine"))
        }
        _ => Ok(&backend::Seatbelt),
    }
}

/// The level that `auto` stands for.
pub fn best_level(_: ProcView) -> IsolationLevel {
    IsolationLevel::Basic
}

/// There is no other level to fall back on.
pub fn learn_limits() {}

/// Probes the host. Also gives the level that a command would get, if any can run, and its
/// `isolation.missing`.
pub fn probe() -> (Vec<Check>, Option<(IsolationLevel, Vec<&'static str>)>) {
    let (detail, remedy) = match spawn::trial() {
        Ok(()) => ("works".into(), None),
        Err(error) => (error.without_remedy().to_string(), Some(spawn::REMEDY.into())),
    };
    let level = remedy.is_none().then(|| (IsolationLevel::Basic, MISSING.into()));
    (vec![Check { name: "Seatbelt", detail, remedy }], level)
}

/// Leaves the caller's session, folder and descriptors behind.
pub fn detach() -> io::Result<()> {
    rustix::process::setsid()?;
    std::env::set_current_dir("/")?;
    darwin::Descriptors::new().each(|fd| {
        // SAFETY: the caller has promised that it has opened nothing.
        unsafe { libc::close(fd) };
    })
}

/// Only Linux can tell whether a file is open for writing.
pub fn has_writer(_: std::os::fd::BorrowedFd<'_>) -> Option<bool> {
    None
}

/// A session has no files in the host's `/var/tmp` here, but in the user's temporary folder, where
/// they can stay.
pub fn clear_var_tmp(home: &std::path::Path, keeps: bool) {
    if !keeps {
        scratch::remove_user_folders(home);
    }
}

/// macOS has no overlays, so its forks are clones.
pub fn mount_overlay(
    _: &crate::OverlayLayers<'_>,
) -> Result<Box<dyn crate::Backend>, crate::Error> {
    Err(crate::Error::new("mount the fork", std::io::ErrorKind::Unsupported))
}
