//! Asks the host all that compiling a plan depends on.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, AtFlags, CWD, accessat, lstat};
use rustix::io::Errno;
use stockade_policy::files::{Effect, Files};

use super::cache_copy::memory_holds_overlay;
use super::layer::Layer;
use crate::linux::landlock;

#[derive(Default)]
pub struct HostFacts {
    pub landlock_abi: u32,
    /// Other users' secrets in read-only folders, as `/etc/shadow` is for most. They need no mask.
    pub closed_secrets: HashSet<PathBuf>,
    /// The folder of the layer that keeps the writes to caches.
    pub layer: Option<PathBuf>,
    /// The caches that the layer has and the host doesn't.
    pub layer_only_caches: HashSet<PathBuf>,
    /// Whether the layer's file system can't hold an overlay's upper folder.
    pub layer_refuses_overlay: bool,
    /// The same for a tmpfs.
    pub memory_refuses_overlay: bool,
}

impl HostFacts {
    pub fn gather(files: &Files, layer: Option<&Layer>) -> Self {
        let mut facts = Self { landlock_abi: landlock::abi(), ..Self::default() };
        facts.layer = layer.map(|layer| layer.folder.clone());
        facts.layer_refuses_overlay = layer.is_some_and(|layer| !layer.holds_overlay());
        facts.memory_refuses_overlay = !memory_holds_overlay();
        for (path, rule) in files.rules() {
            let around = || path.parent().and_then(|folder| files.effect_at(folder));
            match (&rule.effect, rule.kind) {
                (Effect::Secret, Some(_)) if around() == Some(&Effect::Read) && is_closed(path) => {
                    facts.closed_secrets.insert(path.into());
                }
                (Effect::Layered, None) if layer.is_some_and(|layer| layer.has(path)) => {
                    facts.layer_only_caches.insert(path.into());
                }
                _ => {}
            }
        }
        facts
    }
}

/// Whether this user can neither open it nor change its mode.
fn is_closed(path: &Path) -> bool {
    let is_refused = |access| accessat(CWD, path, access, AtFlags::EACCESS) == Err(Errno::ACCESS);
    let user = rustix::process::geteuid();
    !user.is_root()
        && is_refused(Access::READ_OK)
        && is_refused(Access::EXEC_OK)
        && lstat(path).is_ok_and(|found| found.st_uid != user.as_raw())
}
