//! Changes a file's mode, owner, times and extended attributes, none of which Landlock covers.

mod acl;

use std::os::fd::AsRawFd;

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW};
use rustix::fs::{self, AtFlags, CWD, Gid, Mode, Timespec, Timestamps, UTIME_NOW, Uid, XattrFlags};
use rustix::io::{Errno, Result};

use super::{Answer, Broker, Caller, Calls, Named, Object, Target, View, known_flags};
use crate::{Change, Operation};

const MAX_XATTR_BYTES: u64 = 1 << 16;

/// How a call names its file.
#[derive(Clone, Copy)]
pub enum By {
    /// The first argument, a descriptor.
    Descriptor,
    /// The first argument, a path.
    Path,
    /// The same, where a symlink stands for itself.
    Link,
    /// A folder's descriptor and a path, with these flags.
    At(i32),
}
use By::{At, Descriptor, Link, Path};

impl By {
    fn of_utimensat(caller: &Caller) -> Self {
        if caller.args[1] == 0 { Descriptor } else { At(caller.int(3)) }
    }
}

const FCHMODAT2: libc::c_long = 452;

impl<L: 'static> Broker<L>
where
    Self: View,
{
    /// The calls that can change what a file's mode allows.
    pub const MODE_CALLS: &'static Calls<L> = &[
        (libc::SYS_fchmod, |b, c| b.change_mode(c, Descriptor, 1)),
        (libc::SYS_fchmodat, |b, c| b.change_mode(c, At(0), 2)),
        (FCHMODAT2, |b, c| b.change_mode(c, At(c.int(3)), 2)),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_chmod, |b, c| b.change_mode(c, Path, 1)),
        (libc::SYS_setxattr, |b, c| b.set_xattr(c, Path)),
        (libc::SYS_lsetxattr, |b, c| b.set_xattr(c, Link)),
        (libc::SYS_fsetxattr, |b, c| b.set_xattr(c, Descriptor)),
        (libc::SYS_removexattr, |b, c| b.remove_xattr(c, Path)),
        (libc::SYS_lremovexattr, |b, c| b.remove_xattr(c, Link)),
        (libc::SYS_fremovexattr, |b, c| b.remove_xattr(c, Descriptor)),
    ];

    /// The others, which mounts can be left to decide.
    pub const ATTRIBUTE_CALLS: &'static Calls<L> = &[
        (libc::SYS_fchown, |b, c| b.change_owner(c, Descriptor, 1)),
        (libc::SYS_fchownat, |b, c| b.change_owner(c, At(c.int(4)), 2)),
        (libc::SYS_utimensat, |b, c| b.change_times(c, By::of_utimensat(c), 2, Some(1))),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_chown, |b, c| b.change_owner(c, Path, 1)),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_lchown, |b, c| b.change_owner(c, Link, 1)),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_utime, |b, c| b.change_times(c, Path, 1, None)),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_utimes, |b, c| b.change_times(c, Path, 1, Some(1000))),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_futimesat, |b, c| {
            b.change_times(c, if c.args[1] == 0 { Descriptor } else { At(0) }, 2, Some(1000))
        }),
    ];

    /// With `AT_EMPTY_PATH` and no path, the descriptor's own file.
    pub fn object_or_itself(
        &self,
        caller: &Caller,
        named: Named,
        flags: i32,
        follows: bool,
    ) -> Result<Object> {
        match named.from {
            Some(fd) if named.path.is_empty() && flags & AT_EMPTY_PATH != 0 => self.hold(fd),
            _ => self.object(caller, &named, follows),
        }
    }

    fn target(&self, caller: &Caller, by: By) -> Result<Object> {
        self.writable(caller, self.find(caller, by)?)
    }

    /// The file that a call names.
    pub fn find(&self, caller: &Caller, by: By) -> Result<Object> {
        match by {
            // `AT_FDCWD` is no descriptor.
            Descriptor if caller.int(0) < 0 => Err(Errno::BADF),
            Descriptor => self.hold(caller.descriptor(caller.int(0))?),
            Path | Link => {
                self.object(caller, &Named::of(caller, AT_FDCWD, 0)?, matches!(by, Path))
            }
            At(flags) => {
                known_flags(flags, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW)?;
                let named = Named::of(caller, caller.int(0), 1)?;
                self.object_or_itself(caller, named, flags, flags & AT_SYMLINK_NOFOLLOW == 0)
            }
        }
    }

    fn change(
        &self,
        caller: &Caller,
        object: &Object,
        make: impl FnOnce() -> Result<()>,
    ) -> Result<Answer> {
        self.recorded(Target::Object(caller, object), Operation::Attributes, make)
            .map(|()| Answer::Done)
    }

    fn change_mode(&self, caller: &Caller, by: By, index: usize) -> Result<Answer> {
        let (object, mode) = (self.target(caller, by)?, caller.args[index] as u32);
        if mode & 0o111 != 0 && object.kind().is_file() {
            drop(self.lending.write());
        }
        if self.permit(caller, &object.path, Change::Mode(Some(mode & 0o7777)))? {
            let (handle, mode) = (object.fd.as_raw_fd().to_string(), Mode::from_raw_mode(mode));
            self.change(caller, &object, || {
                fs::chmodat(&self.descriptors, handle, mode, AtFlags::empty())
            })?;
        }
        Ok(Answer::Done)
    }

    fn change_owner(&self, caller: &Caller, by: By, index: usize) -> Result<Answer> {
        let [user, group] = [index, index + 1].map(|at| caller.int(at) as u32);
        self.set_owner(caller, &self.target(caller, by)?, user, group)
    }

    /// -1 leaves an id as it is.
    pub fn set_owner(
        &self,
        caller: &Caller,
        object: &Object,
        user: u32,
        group: u32,
    ) -> Result<Answer> {
        let [user, group] = [user, group].map(|id| Some(id).filter(|&id| id != u32::MAX));
        // Another group changes who else may write it.
        let is_regrouped = group.is_some_and(|it| it != object.status.stx_gid);
        if is_regrouped && !self.permit(caller, &object.path, Change::Mode(None))? {
            return Ok(Answer::Done);
        }
        let (user, group) = (user.map(Uid::from_raw), group.map(Gid::from_raw));
        self.change(caller, object, || {
            fs::chownat(&object.fd, "", user, group, AtFlags::EMPTY_PATH)
        })
    }

    /// Each time is seconds and then, if there is a `unit`, a fraction in so many nanoseconds.
    fn change_times(
        &self,
        caller: &Caller,
        by: By,
        index: usize,
        unit: Option<i64>,
    ) -> Result<Answer> {
        if caller.args[index] == 0 {
            let object = self.find(caller, by)?;
            // Anyone who may write a file may set its times to the present, as `touch /dev/null` does.
            return match matches!(by, Descriptor) && object.kind().is_char_device() {
                true => Ok(Answer::Done),
                false => self.touch(caller, &self.writable(caller, object)?),
            };
        }
        let bytes = caller.bytes(index, if unit.is_some() { 32 } else { 16 })?;
        let mut words = bytes.as_chunks().0.iter().map(|&word| i64::from_ne_bytes(word));
        let mut time = || Timespec {
            tv_sec: words.next().unwrap_or(0),
            tv_nsec: unit.map_or(0, |unit| words.next().unwrap_or(0).saturating_mul(unit)),
        };
        let times = Timestamps { last_access: time(), last_modification: time() };
        let object = self.target(caller, by)?;
        fs::utimensat(CWD, object.handle(), &times, AtFlags::empty()).map(|()| Answer::Done)
    }

    fn touch(&self, caller: &Caller, object: &Object) -> Result<Answer> {
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        let times = Timestamps { last_access: now, last_modification: now };
        let make = || fs::utimensat(CWD, object.handle(), &times, AtFlags::empty());
        self.recorded(Target::Object(caller, object), Operation::Touch, make).map(|()| Answer::Done)
    }

    /// `utimensat` where mounts decide it. Only the recorder needs to know, so what fails here is
    /// left to the kernel.
    pub fn record_touch(&self, caller: &Caller) -> Answer {
        let is_wanted = self.recorder.is_some() && caller.args[2] == 0;
        let object = is_wanted.then(|| self.find(caller, By::of_utimensat(caller)).ok()).flatten();
        object.and_then(|object| self.touch(caller, &object).ok()).unwrap_or(Answer::GoOn)
    }

    fn set_xattr(&self, caller: &Caller, by: By) -> Result<Answer> {
        let size =
            Some(caller.args[3]).filter(|&size| size <= MAX_XATTR_BYTES).ok_or(Errno::TOOBIG)?;
        let (name, value) = (caller.text(1)?, caller.bytes(2, size as usize)?);
        let (object, flags) =
            (self.target(caller, by)?, XattrFlags::from_bits_retain(caller.int(4) as u32));
        if self.permit(caller, &object.path, Change::Mode(None))? {
            let is_namespaced_acl = acl::is_acl(&name) && self.root().is_some();
            self.change(caller, &object, || {
                match fs::setxattr(object.handle(), &name, &value, flags) {
                    Err(Errno::INVAL) if is_namespaced_acl => {
                        acl::set_own_part(&object, &name, &value, flags)
                    }
                    set => set,
                }
            })?;
        }
        Ok(Answer::Done)
    }

    /// Reads an ACL with the host's ids. Any other attribute, and any failure, is left to the kernel.
    pub fn get_acl(&self, caller: &Caller, by: By) -> Result<Answer> {
        let read = || {
            let name = caller.text(1).ok().filter(|name| acl::is_acl(name))?;
            let object = self.find(caller, by).ok()?;
            let mut value = vec![0; caller.args[3].min(MAX_XATTR_BYTES) as usize];
            let length = fs::getxattr(object.handle(), name, &mut value[..]).ok()?;
            caller.put(2, value.get(..length)?).ok()?;
            Some(Answer::Number(length as i32))
        };
        Ok(read().unwrap_or(Answer::GoOn))
    }

    fn remove_xattr(&self, caller: &Caller, by: By) -> Result<Answer> {
        let (name, object) = (caller.text(1)?, self.target(caller, by)?);
        // Programs remove an ACL without asking whether there is one.
        let is_absent =
            fs::getxattr(object.handle(), &name, &mut [0u8; 0][..]) == Err(Errno::NODATA);
        if is_absent || self.permit(caller, &object.path, Change::Mode(None))? {
            self.change(caller, &object, || fs::removexattr(object.handle(), name))?;
        }
        Ok(Answer::Done)
    }
}
