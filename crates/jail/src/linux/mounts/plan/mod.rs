//! Compiles a policy to a plain list of steps. It does no I/O: what it must know is in [`HostFacts`].
//!
//! Everything private lives in one tmpfs, the scratch file system, which the command sees only in
//! part:
//!
//! | Path | Holds |
//! |---|---|
//! | `files/` | Private folders, generated files and mount points, each at its path in the sandbox |
//! | `stockade-root/` | The command's root, with every mount |
//! | `mask-file`, `mask-folder` | What is mounted over hidden paths |
//! | `pins/`, `layers/`, `links/`, `unmade-N/`, `later-N` | Mounts and symlinks that serve the ones above |

mod caches;
mod compiler;
mod devices;
mod lasting;
mod late_steps;
mod masks;
mod ruleset;
mod shared_tmp;
mod step;
#[cfg(test)]
mod tests;
mod update;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use stockade_policy::files::{Effect, Files, Placement, system};
use stockade_policy::{Kind, Mode, Policy, ProcView};

use self::compiler::Compiler;
pub use self::devices::REVEALING;
pub use self::ruleset::{Brokering, Ruleset};
pub use self::step::{Options, Step};
pub use self::update::HOST;
use super::facts::HostFacts;
use super::layer::LayerStep;
use crate::linux::landlock;
use crate::linux::sys::c_string;
use crate::{Error, Mask};

/// The kernel prints the command's paths under this name, which tells them from the host's.
pub const ROOT: &CStr = c"stockade-root";
pub const FILES: &CStr = c"files";
pub const PINS: &CStr = c"pins";
pub const MASK_FILE: &CStr = c"mask-file";
const LAYERS: &CStr = c"layers";

pub const TMP: &str = "/tmp";

const WRITABLE: u64 = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
pub const READ_ONLY: u64 = WRITABLE | MOUNT_ATTR_RDONLY;
/// A device can be written through a read-only mount, but its mode can't be changed.
const DEVICE: u64 = MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY;

/// What Stockade itself puts among the private files, with any content.
pub type Created = HashMap<PathBuf, Option<Arc<[u8]>>>;

/// Whose processes are in a command's PID namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Processes {
    Own,
    /// Also other commands', which it can signal.
    Unlisted,
    /// The same, and `/proc` lists them.
    Listed,
}

/// What a sandbox has beyond its policy.
pub struct PlanOptions<'a> {
    /// Where its session's `/tmp` is mounted.
    pub shared_tmp: Option<&'a CStr>,
    /// A private folder to create.
    pub tmpdir: &'a Path,
    /// The device that the command's stdio is on.
    pub terminal: Option<&'a Path>,
    /// Whether writes can go to the broker.
    pub has_broker: bool,
    /// Whether a broker is to keep the host's Unix sockets out of reach.
    pub guards_sockets: bool,
    /// Whether each call that names a path is to be observed.
    pub traces: bool,
    /// Whether its changes are recorded.
    pub records: bool,
    /// Whether each write to stderr is to be read.
    pub taps_stderr: bool,
    pub processes: Processes,
}

/// How to build one sandbox.
#[derive(Debug, Default)]
pub struct MountPlan {
    /// Whether the steps follow those of [`Self::base`], which suit any root but the host's.
    pub follows_base: bool,
    /// How many files those create.
    base_files: usize,
    /// What the supervisor carries out first.
    pub layer_steps: Vec<LayerStep>,
    pub steps: Vec<Step>,
    /// What the command's process carries out beside the first `steps`: `layers/` and `/proc`.
    pub command_steps: Vec<Step>,
    /// How many of the `steps` need none of those.
    pub steps_before_layers: usize,
    pub landlock: Ruleset,
    pub brokering: Brokering,
    /// The whole filter, if it hands calls to the broker.
    pub filter: Option<Vec<libc::sock_filter>>,
    pub created: Created,
    /// The paths that have a private copy, in the order of their folders.
    pub copies: Vec<PathBuf>,
    /// The caches that neither the host nor the layer has yet.
    pub unmade_caches: Vec<PathBuf>,
    /// The granted paths that did not exist, in the order of their `unmade-N` folders.
    pub unmade: Vec<PathBuf>,
    /// How many `later-N` names updates have taken.
    later_names: usize,
    /// The mounts in private folders that an update has covered with a wider one.
    covered: BTreeMap<PathBuf, Option<Kind>>,
    pub masks: masks::Masks,
    /// The steps have the command's paths. The methods take, and the lists above have, the host's.
    placement: Placement,
    /// Whether the workspace began with a second mount, at its own path, and whether it has one now.
    began_with_second_mount: bool,
    has_second_mount: bool,
    /// What this kernel can't enforce of the policy.
    pub missing: Vec<&'static str>,
}

impl MountPlan {
    /// The steps that need no policy, and so are carried out while it is being resolved.
    pub fn base() -> Result<Vec<Step>, Error> {
        let (files, host, mut plan) = (Files::default(), HostFacts::default(), Self::default());
        let mut compiler =
            Compiler { files: &files, host: &host, plan: &mut plan, mounts: Vec::new() };
        compiler.base()?;
        let mounts = compiler.mounts;
        Ok(plan.steps.into_iter().chain(mounts).collect())
    }

    pub fn compile(
        policy: &Policy,
        host: &HostFacts,
        options: &PlanOptions<'_>,
    ) -> Result<Self, Error> {
        let has_second_mount = policy.files.needs_second_mount();
        let plan = match policy.files.as_mounted(has_second_mount) {
            Cow::Borrowed(_) => Self::compile_mounted(policy, host, options),
            Cow::Owned(files) => {
                Self::compile_mounted(&Policy { files, ..policy.clone() }, host, options)
            }
        };
        let placement = policy.files.placement.clone();
        Ok(Self { placement, began_with_second_mount: has_second_mount, has_second_mount, ..plan? })
    }

    fn compile_mounted<'a>(
        policy: &'a Policy,
        host: &HostFacts,
        options: &PlanOptions<'_>,
    ) -> Result<Self, Error> {
        let &PlanOptions {
            shared_tmp,
            tmpdir,
            terminal,
            has_broker,
            guards_sockets,
            traces,
            records,
            taps_stderr,
            processes,
        } = options;
        let shared_tmp = shared_tmp
            .filter(|_| policy.files.effect_at(Path::new(TMP)) == Some(&Effect::Temporary));
        let is_brokered = has_broker
            && (policy.mode != Mode::FullAccess
                || records
                || guards_sockets
                || policy.limits.disk.is_some());
        let (mut landlock, brokering) =
            Ruleset::compile(policy, host.landlock_abi, shared_tmp.is_some(), is_brokered)?;
        if processes != Processes::Own {
            landlock.scoped &= !landlock::SCOPE_SIGNALS;
        }
        let (sockets, direct_network) = (is_brokered && guards_sockets, policy.direct_network);
        let missing = landlock::missing(landlock.abi, direct_network, sockets);
        let brokering = Brokering { traces, taps_stderr, sockets, direct_network, ..brokering };
        let mut plan = Self { landlock, brokering, missing, ..Self::default() };
        plan.masks.has_broker = brokering.writes;
        let mut compiler =
            Compiler { files: &policy.files, host, plan: &mut plan, mounts: Vec::new() };
        compiler.base()?;
        if compiler.plan.follows_base {
            compiler.plan.base_files = compiler.plan.steps.drain(..).len();
            compiler.mounts.clear();
        }
        terminal.map_or(Ok(()), |terminal| compiler.console(terminal))?;
        if policy.proc != ProcView::Empty {
            compiler.proc(policy.places.user.is_root, processes)?;
        }
        let mut caches = compiler.overlays(policy)?;
        caches.extend(compiler.own_cache_folder(&policy.files)?);
        // What lies in one top folder is independent of the others, so those with caches go last.
        let top = |path: &'a Path| path.iter().nth(1);
        let (late, early): (Vec<_>, Vec<_>) = (policy.files.rules())
            .filter(|(path, _)| path.parent().is_some())
            .partition(|(path, _)| caches.keys().any(|cache| top(cache) == top(path)));
        for (path, rule) in early.into_iter().chain(late) {
            match caches.get(path) {
                Some(from) => compiler.show(from.clone(), path, Kind::Folder, WRITABLE)?,
                None => compiler.rule(path, rule)?,
            }
        }
        for (link, target) in &policy.files.links {
            if !compiler.is_in_host_folder(link) && !system::is_virtual(link) {
                compiler.link(link, target)?;
            }
        }
        for (path, &kind) in &policy.files.pins {
            compiler.mounts.push(pin(path, kind)?);
        }
        for (path, existing) in &policy.files.missing_grants {
            compiler.missing_grant(path, existing)?;
        }
        compiler.show_merged()?;
        compiler.folder(tmpdir, 0o700)?;
        if policy.files.effect_at(Path::new("/")).is_none() {
            compiler.mounts.push(Step::Seal { path: ROOT.into() });
        }
        shared_tmp
            .map_or(Ok(()), |shared_tmp| compiler.share_tmp(shared_tmp, policy.limits.memory))?;
        let mounts = compiler.mounts;
        plan.steps.extend(mounts);
        plan.steps_before_layers =
            plan.steps.iter().take_while(|step| !step.needs_layers()).count();
        Ok(plan)
    }

    /// How many files the steps create in the scratch file system, with its root.
    pub fn file_count(&self) -> u64 {
        let creates = |step: &&Step| {
            matches!(
                step,
                Step::Folder { .. } | Step::File { .. } | Step::Unread { .. } | Step::Link { .. }
            )
        };
        (1 + self.base_files + self.steps.iter().chain(&self.command_steps).filter(creates).count())
            as u64
    }

    /// The steps that show a granted path, once it has been made on the host.
    pub fn show_granted(
        (files, unmade): (&Files, &[PathBuf]),
        path: &Path,
        is_folder: bool,
    ) -> Result<Vec<Step>, Error> {
        let index = unmade.iter().rposition(|it| it == path);
        let Some((index, existing)) = index.zip(files.missing_grants.get(path)) else {
            return Ok(Vec::new());
        };
        let rest = Path::new("/").join(path.strip_prefix(existing).unwrap_or(path));
        let from = under(&unmade_name(index)?, &rest)?;
        let kind = if is_folder { Kind::Folder } else { Kind::File };
        let mut steps = Vec::new();
        for path in files.placement.mount_paths(path, files.needs_second_mount()) {
            steps.extend(late_steps::in_both(&path, |path| late_steps::point(path, kind))?);
            steps.push(Step::Bind {
                from: from.clone(),
                to: under(ROOT, &path)?,
                attributes: WRITABLE,
            });
        }
        for (link, _) in files.neighbours().filter(|(_, target)| target == path) {
            let link = Step::Link { path: under(FILES, &link)?, target: c_string(path)? };
            steps.push(late_steps::following_no_link(link)?);
        }
        Ok(steps)
    }

    /// The steps that put a rule back after the host replaced the file under its mount.
    pub fn again(&self, path: &Path, effect: &Effect, kind: Kind) -> Result<Vec<Step>, Error> {
        let copy = self.copies.iter().position(|copy| copy == path);
        let step = |path: &PathBuf| {
            let to = under(ROOT, path)?;
            Ok(match (effect, copy) {
                (Effect::PrivateCopy(_), Some(index)) => {
                    Step::Bind { from: link_name(index)?, to, attributes: READ_ONLY }
                }
                (Effect::Secret | Effect::Denied, _) => mask(to, kind),
                (Effect::Generated(_), _) => {
                    Step::Bind { from: under(FILES, path)?, to, attributes: READ_ONLY }
                }
                (Effect::Write, _) => pin(path, kind)?,
                _ => Step::Bind { from: to.clone(), to, attributes: READ_ONLY },
            })
        };
        self.placement.mount_paths(path, self.has_second_mount).iter().map(step).collect()
    }

    /// The steps after which `path` has this mask, or none. `is_mounted` tells whether a private
    /// file is mounted at a path.
    pub fn change_mask(
        &mut self,
        path: &Path,
        mask: Option<&Mask>,
        is_mounted: impl Fn(&CStr, &Path) -> bool,
    ) -> Result<Vec<Step>, Error> {
        let mut steps = Vec::new();
        for at in self.placement.mount_paths(path, self.has_second_mount) {
            steps.extend(self.masks.change((path, &at), mask, |name| is_mounted(name, &at))?);
        }
        Ok(steps)
    }
}

/// Where a path of the sandbox lies under a folder of the scratch file system.
pub fn under(top: &CStr, path: &Path) -> Result<CString, Error> {
    c_string(OsStr::from_bytes(&[top.to_bytes(), path.as_os_str().as_bytes()].concat()))
}

/// Where the command finds the private copy with this index.
pub fn copy_path(index: usize) -> PathBuf {
    format!("{}/copies/{index}/config", system::GENERATED).into()
}

pub fn is_copy(path: &Path) -> bool {
    path.strip_prefix(system::GENERATED).is_ok_and(|rest| rest.starts_with("copies"))
}

fn unmade_name(index: usize) -> Result<CString, Error> {
    c_string(format!("unmade-{index}"))
}

fn link_name(index: usize) -> Result<CString, Error> {
    c_string(format!("links/{index}"))
}

/// A mask has mode 000, so without capabilities not even its owner gets in.
fn mask(to: CString, kind: Kind) -> Step {
    let from = if kind == Kind::Folder { c"mask-folder" } else { MASK_FILE };
    Step::Bind { from: from.into(), to, attributes: READ_ONLY }
}

fn pin(path: &Path, kind: Kind) -> Result<Step, Error> {
    let path = under(ROOT, path)?;
    Ok(match kind {
        Kind::Folder => Step::Pin { path },
        _ => Step::Bind { from: path.clone(), to: path, attributes: WRITABLE },
    })
}
