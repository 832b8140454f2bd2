//! Carries out a plan's steps: most in init, and some beside it in the command's process.
//!
//! Every path is opened without following symlinks and then used by descriptor, so a command in
//! another sandbox can't redirect a mount by swapping a folder meanwhile.

use std::ffi::CStr;
use std::io::Write;
use std::os::fd::RawFd;

use libc::{AT_FDCWD, AT_RECURSIVE, O_PATH};

use super::message::{Failure, SharedRef, Stage};
use crate::linux::mounts::plan::{PINS, Step};
use crate::linux::sys::{self, Errno, Fd};

const CLONE: u32 = libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC;

pub struct Mounts {
    scratch: Fd,
    host_root: Option<Fd>,
    /// The top of the stack of pinned folders.
    pins: Option<Fd>,
}

impl Mounts {
    /// Mounts the scratch file system.
    pub fn begin(needs_host_root: bool) -> Result<Self, Failure> {
        let host = sys::open(AT_FDCWD, c"/", O_PATH, 0).stage("open the root folder")?;
        let private = libc::mount_attr { propagation: libc::MS_PRIVATE as _, ..attributes(0) };
        sys::mount_setattr(host.0, AT_RECURSIVE, &private).stage("make the mounts private")?;
        // Cloned later, it would have the scratch file system on top.
        let host_root = needs_host_root.then(|| clone_tree(&host)).transpose();
        let host_root = host_root.stage("clone the root folder")?;
        // Attached on top of the root, it is in the namespace but covers nothing: an absolute path
        // starts from the mount below it.
        let scratch = file_system(c"tmpfs", &[&[(c"mode", Some(c"755"))]], libc::MOUNT_ATTR_NOSUID)
            .and_then(|scratch| sys::move_mount(scratch.0, host.0).map(|_| scratch))
            .stage("mount the private file system")?;
        Ok(Self { host_root, ..Self::in_scratch(scratch) })
    }

    pub fn in_scratch(scratch: Fd) -> Self {
        Self { scratch, host_root: None, pins: None }
    }

    /// Unmounts the scratch file system, and all that is in it.
    pub fn discard(self) -> Result<(), Failure> {
        let detached = sys::fchdir(self.scratch.0).and_then(|_| sys::detach(c"."));
        detached.map(drop).stage("unmount the private file system")
    }

    /// Makes the scratch file system the root, and unmounts the host's tree. That already lies
    /// outside the command's root and takes the kernel a while, so the command gets ready meanwhile.
    pub fn switch_root(&self) -> Result<(), Failure> {
        sys::fchdir(self.scratch.0)
            .and_then(|_| sys::pivot_root(c".", c"."))
            .stage("switch to the new root")?;
        sys::detach(c".").map(drop).stage("unmount the host's folders")
    }

    pub fn scratch(&self) -> RawFd {
        self.scratch.0
    }

    pub fn apply(&mut self, steps: &[Step]) -> Result<(), Failure> {
        // SAFETY: the supervisor keeps the steps until it has read the answer.
        let failed = |step, errno| Failure::Step(unsafe { SharedRef::new(step) }, errno);
        steps.iter().try_for_each(|step| {
            self.step(self.scratch.0, step).map(drop).map_err(|errno| failed(step, errno))
        })
    }

    /// A name that is made or removed starts at `at`.
    fn step(&mut self, at: RawFd, step: &Step) -> sys::Result {
        let scratch = self.scratch.0;
        let find = |path: &CStr| sys::open(scratch, path, O_PATH, 0);
        match step {
            Step::Folder { path, mode } => sys::mkdirat(at, path, *mode),
            Step::File { path, mode, content: None } => {
                sys::mknodat(at, path, libc::S_IFREG | mode)
            }
            Step::File { path, mode, content: Some(content) } => {
                create(at, path, *mode, content).map(|_| 0)
            }
            Step::Unread { path, content } => {
                let time = |tv_nsec| libc::timespec { tv_sec: 0, tv_nsec };
                sys::set_times(
                    create(scratch, path, 0o444, content)?.0,
                    &[time(0), time(libc::UTIME_OMIT)],
                )
            }
            Step::Link { path, target } => sys::symlinkat(target, at, path),
            // The target is opened first, since dropping an unattached mount makes the kernel wait.
            Step::Bind { from, to, attributes } => self.bind(from, &find(to)?, *attributes),
            Step::Mask { from, to, inode, attributes } => match (find(to)?, inode) {
                (file, Some(inode)) if sys::identity(file.0)?.1 != *inode => Err(Errno::NOENT),
                (file, _) => self.bind(from, &file, *attributes),
            },
            // The folder is held, so a command can't put another secret's mask in this one's place.
            Step::Unmask { from, folder, name } => {
                let folder = find(folder)?;
                if sys::identity(sys::open(folder.0, name, O_PATH, 0)?.0)?
                    != sys::identity(find(from)?.0)?
                {
                    return Err(Errno::NOENT);
                }
                self.detach(folder.0, name)
            }
            Step::Mount { kind, options, to, attributes } => {
                sys::move_mount(file_system(kind, &[options], *attributes)?.0, find(to)?.0)
            }
            Step::Overlay { lower, upper, work, options, to } => {
                // By descriptor, no character in a path can be taken for a separator.
                let (lower, upper, work) = (find(lower)?, find(upper)?, find(work)?);
                let mut names = [[0; 32]; 3];
                let [first, second, third] = &mut names;
                let folders = [
                    (c"lowerdir", Some(descriptor_path(&lower, first))),
                    (c"upperdir", Some(descriptor_path(&upper, second))),
                    (c"workdir", Some(descriptor_path(&work, third))),
                ];
                sys::move_mount(file_system(c"overlay", &[&folders, options], 0)?.0, find(to)?.0)
            }
            Step::Pin { path } => self.pin(&find(path)?),
            Step::Resize { path, bytes } => {
                let context = Fd::from(sys::fspick(find(path)?.0))?;
                sys::fs_string(context.0, c"size", bytes)?;
                match sys::fs_reconfigure(context.0) {
                    Err(Errno::INVAL) => Ok(0),
                    other => other,
                }
            }
            Step::Seal { path } => {
                sys::mount_setattr(find(path)?.0, 0, &attributes(libc::MOUNT_ATTR_RDONLY))
            }
            Step::Move { from, to } => sys::move_mount(find(from)?.0, find(to)?.0),
            Step::MoveAway { from, to } => {
                let (mount, place) = (find(from)?, find(to)?);
                match sys::move_mount(mount.0, place.0) {
                    Err(Errno::NOENT) => self.detach(mount.0, c"."),
                    moved => moved,
                }
            }
            Step::Detach { path } => self.detach(at, path),
            Step::Remove { path, is_folder } => {
                sys::unlinkat(at, path, if *is_folder { libc::AT_REMOVEDIR } else { 0 })
            }
            Step::Inside { folder, step } => self.step(find(folder)?.0, step),
            Step::Repeat(step) => loop {
                match self.step(at, step) {
                    Ok(_) => {}
                    // No mount is left there.
                    Err(Errno::INVAL) => break Ok(0),
                    failed => break failed,
                }
            },
            Step::IfPresent(step) => match self.step(at, step) {
                Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(0),
                other => other,
            },
            Step::IfAbsent(step) => match self.step(at, step) {
                Err(Errno::EXIST) => Ok(0),
                other => other,
            },
            Step::FirstOf(choices) => {
                let mut result = Err(Errno::INVAL);
                for steps in choices {
                    result =
                        result.or_else(|_| steps.iter().try_fold(0, |_, step| self.step(at, step)));
                }
                result
            }
        }
    }

    fn detach(&self, folder: RawFd, name: &CStr) -> sys::Result {
        let detached = sys::fchdir(folder).and_then(|_| sys::detach(name));
        sys::fchdir(self.scratch.0).and(detached)
    }

    fn bind(&mut self, from: &CStr, to: &Fd, set: u64) -> sys::Result {
        let cloned = self.host_root.take_if(|_| from == c"/");
        let tree =
            cloned.map_or_else(|| clone_tree(&sys::open(self.scratch.0, from, O_PATH, 0)?), Ok)?;
        sys::mount_setattr(tree.0, AT_RECURSIVE, &attributes(set))?;
        sys::move_mount(tree.0, to.0)
    }

    /// The kernel won't rename a folder that is a mount point anywhere in the namespace. So a
    /// second view of it, outside the command's root, gets something mounted on it. Mounting in
    /// the command's own view would make renames into the folder fail with EXDEV.
    fn pin(&mut self, folder: &Fd) -> sys::Result {
        // A folder with the host's mounts under it can only be cloned with them.
        let clone = |fd: &Fd| Fd::from(sys::open_tree(fd.0, CLONE)).or_else(|_| clone_tree(fd));
        let below =
            self.pins.take().map_or_else(|| sys::open(self.scratch.0, PINS, O_PATH, 0), Ok)?;
        let (view, cover) = (clone(folder)?, clone(&below)?);
        sys::move_mount(view.0, below.0)?;
        sys::move_mount(cover.0, view.0)?;
        self.pins = Some(cover);
        Ok(0)
    }
}

/// Mounts a session's `/tmp`, in the namespace that its sandboxes start from.
pub fn shared_tmp(at: &CStr) -> sys::Result<Fd> {
    let tmp = file_system(c"tmpfs", &[&[(c"mode", Some(c"1777"))]], libc::MOUNT_ATTR_NOSUID)?;
    sys::move_mount(tmp.0, sys::open(AT_FDCWD, at, O_PATH, 0)?.0).map(|_| tmp)
}

/// A private copy of this process's mounts, which is attached nowhere.
pub fn clone_root() -> sys::Result<Fd> {
    let tree = clone_tree(&sys::open(AT_FDCWD, c"/", O_PATH, 0)?)?;
    let private = libc::mount_attr { propagation: libc::MS_PRIVATE as _, ..attributes(0) };
    sys::mount_setattr(tree.0, AT_RECURSIVE, &private).map(|_| tree)
}

fn create(folder: RawFd, path: &CStr, mode: u32, content: &[u8]) -> sys::Result<Fd> {
    let file = sys::open(folder, path, libc::O_WRONLY | libc::O_CREAT | libc::O_EXCL, mode)?;
    if sys::write(file.0, content)? < content.len() { Err(Errno::NOSPC) } else { Ok(file) }
}

fn clone_tree(at: &Fd) -> sys::Result<Fd> {
    Fd::from(sys::open_tree(at.0, CLONE | AT_RECURSIVE as u32))
}

fn attributes(set: u64) -> libc::mount_attr {
    libc::mount_attr { attr_set: set, attr_clr: 0, propagation: 0, userns_fd: 0 }
}

fn descriptor_path<'a>(fd: &Fd, buffer: &'a mut [u8; 32]) -> &'a CStr {
    let _ = write!(&mut buffer[..], "/proc/self/fd/{}", fd.0);
    CStr::from_bytes_until_nul(buffer).unwrap_or_default()
}

fn file_system(
    kind: &CStr,
    options: &[&[(&CStr, Option<&CStr>)]],
    attributes: u64,
) -> sys::Result<Fd> {
    let context = Fd::from(sys::fsopen(kind))?;
    sys::fs_string(context.0, c"source", kind)?;
    for &(key, value) in options.iter().copied().flatten() {
        match value {
            Some(value) => sys::fs_string(context.0, key, value)?,
            None => sys::fs_flag(context.0, key)?,
        };
    }
    sys::fs_create(context.0)?;
    Fd::from(sys::fsmount(context.0, attributes))
}
