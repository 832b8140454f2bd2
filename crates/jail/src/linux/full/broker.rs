//! The broker under full isolation, where it gets only the calls that change a file.
//!
//! It follows each path through the command's own mounts, which still decide what is there and what
//! is read-only. Landlock leaves the command no right to write but to its devices and `/proc`.

use std::collections::{BTreeSet, VecDeque};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use libc::{BPF_JEQ, BPF_JSET, ENOSYS, sock_filter};
use rustix::fs::{OFlags, StatxAttributes};
use rustix::io::{Errno, Result};
use stockade_policy::files::{Effect, Files, system};
use stockade_policy::within;

use super::host_sockets::{self, OwnSockets};
use super::owners;
use super::processes::OwnProcesses;
use crate::linux::broker::opening::{CHANGING, flags_of};
use crate::linux::broker::{
    self, Answer, Broker, Caller, Calls, Entry, Identity, Named, Object, Reach, View, trace,
};
use crate::linux::child::message::{InitRequest, SharedRef};
use crate::linux::mounts::plan::{Brokering, MountPlan, ROOT, copy_path, is_copy};
use crate::linux::seccomp::{self, TO_BROKER, UNBROKERED, check_argument, when, when_call};
use crate::{NetworkObserver, Purpose};

pub struct FullView {
    pub brokering: Brokering,
    pub root: OwnedFd,
    /// The device of the private files.
    pub scratch: (u32, u32),
    /// [`MountPlan::unmade`], and those among them that have been mounted since.
    pub unmade: Mutex<(Vec<PathBuf>, BTreeSet<PathBuf>)>,
    /// [`MountPlan::copies`].
    pub copies: Vec<PathBuf>,
    pub network: Option<Arc<dyn NetworkObserver>>,
    /// Set where Landlock can't tell them from the host's.
    pub sockets: Option<OwnSockets>,
    /// The latest files that have asked for a group which the command can't name.
    pub ungrouped: Mutex<VecDeque<Identity>>,
    /// Set if its PID namespace has other commands' too.
    pub processes: Option<OwnProcesses>,
}

pub type Full = Broker<FullView>;

const PARTS: [&Calls<FullView>; 5] = [
    &[
        (libc::SYS_openat, |b, c| b.open_unless_null(c)),
        (libc::SYS_openat2, |b, c| Ok(b.open_how(c)?.unwrap_or(Answer::GoOn))),
        (libc::SYS_utimensat, |b, c| Ok(b.record_touch(c))),
        (libc::SYS_ptrace, broker::debugging::ptrace),
    ],
    Full::OPENING_CALLS,
    Full::NAME_CALLS,
    Full::MODE_CALLS,
    Full::WATCHING_CALLS,
];

impl Brokering {
    /// The command's whole filter, if any call is to be handed over.
    pub fn filter(self) -> Option<Vec<sock_filter>> {
        let changing = |call, index| {
            check_argument(call, index, when(BPF_JSET, &[CHANGING.bits()], TO_BROKER))
        };
        let is_checked = |call: &libc::c_long| match *call {
            libc::SYS_openat | libc::SYS_ptrace | libc::SYS_utimensat => true,
            #[cfg(target_arch = "x86_64")]
            libc::SYS_open => true,
            _ => false,
        };
        let always =
            PARTS.into_iter().flatten().map(|(call, _)| *call).filter(|it| !is_checked(it));
        let mut rules = vec![broker::debugging::rule()];
        rules.extend(self.taps_stderr.then(broker::stderr_tap::rule));
        if self.writes && !self.is_needed_early() {
            let exempt = when(BPF_JEQ, &[UNBROKERED as u32], libc::SECCOMP_RET_ALLOW);
            rules.extend(
                [libc::SYS_openat, libc::SYS_openat2]
                    .map(|it| check_argument(it, 0, exempt.clone())),
            );
        }
        if self.writes {
            rules.extend([
                changing(libc::SYS_openat, 2),
                broker::locks::rule(),
                #[cfg(target_arch = "x86_64")]
                changing(libc::SYS_open, 1),
                // Times that are given can be told from a write afterwards.
                check_argument(libc::SYS_utimensat, 2, when(BPF_JEQ, &[0], TO_BROKER)),
            ]);
            // Its flags could be changed after they were read.
            if !self.is_fully_backed {
                rules.push(when_call(&[libc::SYS_openat2], seccomp::errno(ENOSYS)));
            }
            rules.push(when_call(&Vec::from_iter(always), TO_BROKER));
        }
        rules.extend(owners::rules(self.writes));
        rules.extend(self.traces.then(|| when_call(&trace::numbers(), TO_BROKER)));
        // These come first, since every command's filter has the last word on `ioctl` and `clone`.
        let first =
            [self.sockets.then(host_sockets::rules), self.writes.then(seccomp::broker_rules)];
        let first = seccomp::program(&first.map(Option::unwrap_or_default));
        (self.writes || self.traces).then(|| {
            seccomp::chain(first, seccomp::chain(seccomp::filter(), seccomp::program(&rules)))
        })
    }
}

impl FullView {
    pub fn follow(&self, unmade: Vec<PathBuf>, files: &Files) {
        let known = &mut *stockade_fs::lock(&self.unmade);
        known.0 = unmade;
        known.1.retain(|path| files.missing_grants.contains_key(path));
    }
}

impl Full {
    fn open_unless_null(&self, caller: &Caller) -> Result<Answer> {
        let path = caller.text(1)?;
        if self.level.brokering.is_backed && (path == "/dev/null" || path == "/dev/tty") {
            return Ok(Answer::GoOn);
        }
        if let Some(created) = self.create_plainly(caller, caller.int(0), &path) {
            return created;
        }
        self.open(caller, Named::from(caller, caller.int(0), path)?, caller.int(2), caller.args[3])
    }

    /// A mask moves with its folder and is lost when the host replaces its file, so the mounts and
    /// the rules each refuse what the other may not.
    fn reach(&self, path: &Path) -> Reach {
        let rule = self.files.rule_for(path);
        let Some((at, rule)) =
            rule.filter(|(at, _)| system::is_virtual(at) || !system::is_virtual(path))
        else {
            return match broker::process_of(path) {
                Some(pid) if self.is_inside(pid) => Reach::Use,
                _ if within(path, Path::new(system::GENERATED)) => Reach::Write,
                _ if within(path, Path::new("/dev")) => Reach::Use,
                _ if within(path, Path::new("/proc")) => Reach::Hidden,
                _ => Reach::Read,
            };
        };
        let above = at.parent().unwrap_or(at);
        match rule.effect {
            Effect::Read | Effect::Socket => Reach::Read,
            Effect::Device => Reach::Use,
            Effect::Protected | Effect::Generated(_) if self.files.shows_host(above) => Reach::Read,
            Effect::Denied if self.files.shows_host(above) && rule.kind.is_some() => Reach::Hidden,
            _ => Reach::Write,
        }
    }

    fn reach_of(&self, object: &Object) -> Reach {
        let bytes = object.path.as_os_str().as_bytes();
        let status = &object.status;
        let is_mask = status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT)
            && object.kind().is_file()
            && (status.stx_dev_major, status.stx_dev_minor) == self.level.scratch;
        match object.is_foreign {
            false if is_mask => Reach::Read,
            false => self.reach(&object.path),
            true if bytes.starts_with(b"/memfd:") && object.status.stx_nlink == 0 => Reach::Write,
            true if bytes.starts_with(b"/") => Reach::Absent,
            true => Reach::Write,
        }
    }
}

impl View for Full {
    fn answer(&self, caller: &Caller) -> Result<Answer> {
        // `--trace` hands over every `open`. With `O_PATH` the kernel ignores those flags.
        if flags_of(caller).is_some_and(|it| !it.intersects(CHANGING) || it.contains(OFlags::PATH))
        {
            return Ok(Answer::GoOn);
        }
        if let Some(answer) = self.observe_sockets(caller).or_else(|| self.guard_sockets(caller)) {
            return answer;
        }
        if self.level.brokering.writes
            && let Some(answer) = owners::answer(self, caller)
        {
            return answer;
        }
        let is_ours = self.level.brokering.writes || caller.number == libc::SYS_ptrace;
        let handler = broker::handler(&PARTS, caller.number).filter(|_| is_ours);
        handler.map_or(Ok(Answer::GoOn), |handler| handler(self, caller))
    }

    fn root(&self) -> Option<BorrowedFd<'_>> {
        Some(self.level.root.as_fd())
    }

    fn as_seen(&self, printed: PathBuf) -> std::result::Result<PathBuf, PathBuf> {
        let bytes = printed.as_os_str().as_bytes();
        match bytes.strip_prefix(b"/").and_then(|rest| rest.strip_prefix(ROOT.to_bytes())) {
            Some([]) => Ok("/".into()),
            Some(rest @ [b'/', ..]) => Ok(std::ffi::OsStr::from_bytes(rest).into()),
            _ => Err(printed),
        }
    }

    fn as_ruled(&self, path: &Path) -> PathBuf {
        self.files.placement.to_host(path).into_owned()
    }

    /// Init has the host's memory, which the broker could open. So has a command that is yet to start.
    fn is_inside(&self, pid: i32) -> bool {
        let folder = || format!("/proc/self/fd/{}/proc/{pid}", self.level.root.as_raw_fd());
        pid != 1 && self.level.processes.is_none_or(|own| own.has(folder()))
    }

    fn id_for_init(&self, thread: i32) -> Option<i32> {
        self.level.processes.map_or(Some(thread), |own| own.outer_id(thread))
    }

    fn open_existing(&self, caller: &Caller, object: Object, flags: OFlags) -> Result<Answer> {
        let reach = self.reach_of(&object);
        // A terminal and a file of `/proc` depend on who opens them.
        if self.level.brokering.is_backed && (object.is_foreign || reach == Reach::Use) {
            return Ok(Answer::GoOn);
        }
        match reach {
            Reach::Write | Reach::Use => {}
            Reach::Read if !broker::opening::writes(flags) => {}
            // As the kernel does, the mode comes before the mount.
            Reach::Read => {
                rustix::fs::access(object.handle(), rustix::fs::Access::WRITE_OK)?;
                return Err(Errno::ROFS);
            }
            Reach::Absent if self.is_stdio(&object, flags) => {}
            _ => return Err(Errno::ACCESS),
        }
        self.open_allowed(caller, object, flags)
    }

    fn writable(&self, _: &Caller, object: Object) -> Result<Object> {
        match self.reach_of(&object) {
            Reach::Write => Ok(object),
            // A program sets the mode of its own pseudo-terminal. The other devices are read-only.
            Reach::Use if object.kind().is_char_device() => Ok(object),
            Reach::Absent if self.is_stdio(&object, OFlags::WRONLY) && object.kind().is_file() => {
                Ok(object)
            }
            Reach::Absent => Err(Errno::PERM),
            _ => Err(Errno::ROFS),
        }
    }

    fn private_copy(&self, caller: &Caller, text: &Path) -> Option<Vec<u8>> {
        let named = is_copy(text).then(|| Named::absolute(text))?;
        let copy = self.object(caller, &named, false).ok();
        let copy = copy.filter(|it| it.kind().is_file() && !it.is_foreign && is_copy(&it.path))?;
        std::fs::read(copy.handle()).ok()
    }

    fn is_plainly_writable(&self, path: &Path) -> bool {
        self.reach(path) == Reach::Write && !self.files.would_lose(path)
    }

    fn linkable(&self, object: &Object) -> Result<()> {
        let is_own = !object.is_foreign
            && self.reach_of(object) == Reach::Write
            && !self.is_hosts_socket(&object.path, &object.status);
        if is_own { Ok(()) } else { Err(Errno::XDEV) }
    }

    fn divert_rename(
        &self,
        caller: &Caller,
        (from, to): (Entry, Entry),
        flags: rustix::fs::RenameFlags,
    ) -> Result<Option<(Entry, Entry)>> {
        let is_hosts =
            |entry: &Entry| entry.status.is_some_and(|it| self.is_hosts_socket(&entry.path, &it));
        if is_hosts(&from) || flags.contains(rustix::fs::RenameFlags::EXCHANGE) && is_hosts(&to) {
            return Err(Errno::BUSY);
        }
        owners::inherit_group(self, caller, &from, &to).map(|()| Some((from, to)))
    }

    fn tidy(&self) -> bool {
        self.level.sockets.as_ref().is_some_and(OwnSockets::settle)
    }

    fn changeable(&self, _: &Caller, entry: Entry, purpose: Purpose) -> Result<Entry> {
        let reach = self.reach(&entry.path);
        if reach != Reach::Write {
            return Err(self.errno_for(&entry.path, &reach, purpose));
        }
        let Some(status) = entry.status else {
            return self.refuse_if_lost(&entry.path).map(|()| entry);
        };
        // The kernel keeps a mount point only from those in its own namespace, which the broker isn't.
        let is_mount = status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT);
        if purpose == Purpose::Remove && (is_mount || self.files.pins.contains_key(&entry.path)) {
            return Err(Errno::BUSY);
        }
        // Under `--workspace-at`, the workspace's own path may be a symlink.
        if purpose == Purpose::Remove
            && (self.files.leads_to_host(&entry.path)
                || crate::is_pinned(&self.files, &entry.path)
                || entry.path == self.files.workspace)
        {
            return Err(Errno::BUSY);
        }
        Ok(entry)
    }

    fn renamed(&self, _: &Entry, to: &Entry, _: rustix::fs::RenameFlags) -> Result<()> {
        let mut copies = self.level.copies.iter().enumerate();
        let copy = is_copy(&to.path).then(|| copies.find(|it| copy_path(it.0) == to.path));
        if let Some(((_, path), judge)) = copy.flatten().zip(self.judge.as_ref()) {
            judge.publish_copy(path, &super::copies::CopyIn(to.folder.as_fd()));
        }
        Ok(())
    }

    fn show_granted(&self, path: &Path, is_folder: bool) -> Result<()> {
        let (unmade, shown) = &mut *stockade_fs::lock(&self.level.unmade);
        if !shown.contains(path) {
            let steps = MountPlan::show_granted((&self.files, unmade), path, is_folder)
                .or(Err(Errno::INVAL))?;
            // SAFETY: `ask` returns only once init has answered or gone.
            self.init.ask(InitRequest::Show(unsafe { SharedRef::new(&steps[..]) }))?;
            shown.insert(path.into());
        }
        Ok(())
    }
}
