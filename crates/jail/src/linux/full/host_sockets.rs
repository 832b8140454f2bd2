//! Keeps the host's Unix sockets out of reach where Landlock can't, before its ABI 9.
//!
//! The broker follows a socket's path itself, and connects or sends to the very file that it has
//! judged. A call on any other socket could be turned into such a one by a thread that swaps the
//! descriptor. So it goes on only in a process with no other thread, and is made here otherwise.

use std::collections::HashSet;
use std::ffi::OsString;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use libc::{AT_FDCWD, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JSET, BPF_K, sock_filter};
use rustix::fs::{self, Statx};
use rustix::io::{Errno, Result};
use rustix::net::{AddressFamily, SocketType, sockopt};
use stockade_fs::lock;
use stockade_policy::files::{Effect, system};

use super::broker::Full;
use super::sending;
use crate::linux::broker::sockets::{self, Held, UnixName};
use crate::linux::broker::{Answer, Caller, Identity, Named, kind, status, waiting};
use crate::linux::child::message::OWN_MESSAGE;
use crate::linux::seccomp::{self, TO_BROKER, check_argument, instruction, when, when_call};
use crate::linux::sys;

/// So many descriptors of the host's are the most that failed binds can tie up.
const MAX_BINDING: usize = 256;

/// The filter's rules.
pub fn rules() -> Vec<sock_filter> {
    let is_own = when(BPF_JSET, &[OWN_MESSAGE as u32], libc::SECCOMP_RET_ALLOW);
    // A new user namespace is left to the rule that refuses it.
    let flags = (libc::CLONE_FILES | libc::CLONE_THREAD | libc::CLONE_NEWUSER) as u32;
    let flags = vec![instruction(BPF_ALU | BPF_AND | BPF_K, flags, 0, 0)];
    let shares_table = [flags, when(BPF_JEQ, &[libc::CLONE_FILES as u32], TO_BROKER)].concat();
    let always = [libc::SYS_connect, libc::SYS_bind, libc::SYS_sendmsg, libc::SYS_sendmmsg];
    [
        check_argument(libc::SYS_sendmsg, 2, is_own),
        check_argument(libc::SYS_sendto, 5, when(BPF_JGE, &[1], TO_BROKER)),
        check_argument(libc::SYS_clone, 0, shares_table),
        when_call(&always, TO_BROKER),
    ]
    .concat()
}

/// Takes back, just before the program starts, what [`rules`] lets Stockade's own messages do.
pub fn last_filter() -> Vec<sock_filter> {
    let refusal = when(BPF_JSET, &[OWN_MESSAGE as u32], seccomp::errno(libc::EINVAL));
    seccomp::program(&[check_argument(libc::SYS_sendmsg, 2, refusal)])
}

pub struct OwnSockets {
    /// The files of those that the command has bound among the host's files.
    files: Mutex<HashSet<Identity>>,
    /// Those that it has been let go on to bind.
    binding: Mutex<Vec<Held>>,
    /// Whether two of its processes have ever shared their descriptors.
    has_shared_table: AtomicBool,
    /// With the host's network, it starts the command's abstract names.
    mark: Option<String>,
}

impl OwnSockets {
    pub fn new(direct_network: bool) -> Self {
        Self {
            files: Mutex::default(),
            binding: Mutex::default(),
            has_shared_table: AtomicBool::new(false),
            mark: direct_network.then(|| format!("stockade-{}/", &stockade_fs::unique()[14..])),
        }
    }

    /// Asks the kernel for the file of each socket that has been bound. Tells whether any is left.
    pub fn settle(&self) -> bool {
        let mut binding = lock(&self.binding);
        binding.retain(|held| {
            let is_open = held.is_open();
            // The owner of a network namespace may ask.
            let Ok(file) = sys::socket_file(held.socket.as_raw_fd()) else { return is_open };
            // SAFETY: the kernel has just made this descriptor, and nothing else knows of it.
            let file = unsafe { OwnedFd::from_raw_fd(file as i32) };
            lock(&self.files).extend(status(file, "".as_ref()).map(|it| Identity::of(&it)));
            false
        });
        !binding.is_empty()
    }

    fn has(&self, file: &Statx) -> bool {
        self.settle();
        lock(&self.files).contains(&Identity::of(file))
    }

    /// Whether nothing can change the caller's descriptors while it waits. Ask before borrowing one.
    fn has_fixed_table(&self, caller: &Caller) -> bool {
        // The folder has two links, and one for each thread.
        fs::stat(format!("/proc/{}/task", caller.thread)).is_ok_and(|it| it.st_nlink == 3)
            && !self.has_shared_table.load(SeqCst)
    }
}

/// An address for the broker to use, and the file that it leads to.
pub struct Target(pub Vec<u8>, pub Option<OwnedFd>);

/// Makes a connection, or lets the command.
pub type Connect = Box<dyn FnOnce() -> Result<Answer> + Send>;

impl Full {
    /// Whether no process of the host's makes sockets at this path.
    fn is_private(&self, path: &std::path::Path, status: &Statx) -> bool {
        (status.stx_dev_major, status.stx_dev_minor) == self.level.scratch
            || self.files.effect_at(path) == Some(&Effect::Temporary)
    }

    /// Whether this file is a socket that the command may neither reach nor give another name.
    pub(super) fn is_hosts_socket(&self, path: &std::path::Path, status: &Statx) -> bool {
        let is_hosts = |own: &OwnSockets| !self.is_private(path, status) && !own.has(status);
        kind(status).is_socket() && self.level.sockets.as_ref().is_some_and(is_hosts)
    }

    fn path_target(&self, caller: &Caller, path: OsString) -> Result<Target> {
        let object = self.object(caller, &Named::from(caller, AT_FDCWD, path)?, true)?;
        // One that is granted during the run is mounted among the generated files.
        let is_granted = self.files.effect_at(&object.path) == Some(&Effect::Socket)
            || object.path.starts_with(system::GENERATED);
        if object.is_foreign || !is_granted && self.is_hosts_socket(&object.path, &object.status) {
            let is_stale = !object.is_foreign && self.is_stale_socket(&object);
            return Err(if is_stale { Errno::CONNREFUSED } else { Errno::ACCESS });
        }
        Ok(Target(sockets::unix_address(object.handle().as_bytes()), Some(object.fd)))
    }

    /// Judges the address that is given for a socket of this family.
    pub(super) fn judge_address(
        &self,
        caller: &Caller,
        family: AddressFamily,
        address: Vec<u8>,
    ) -> Result<Target> {
        let mark = self.level.sockets.as_ref().and_then(|own| own.mark.as_deref());
        match (family, UnixName::of(&address), mark) {
            (AddressFamily::UNIX, Some(UnixName::Path(path)), _) => self.path_target(caller, path),
            (AddressFamily::UNIX, Some(UnixName::Abstract(name)), Some(mark)) => {
                Ok(Target(sockets::marked_address(mark, name), None))
            }
            // The broker may administer the command's network. With no address in a message, the
            // kernel also asks whether the socket's maker may.
            (AddressFamily::NETLINK, ..) if address.iter().skip(4).take(8).any(|&it| it != 0) => {
                Err(Errno::PERM)
            }
            _ => Ok(Target(address, None)),
        }
    }

    /// Readies a call to `connect`, and tells whether that may wait.
    pub(super) fn connection(&self, caller: &Caller) -> Result<(Connect, bool)> {
        let go_on = || Ok((Box::new(|| Ok(Answer::GoOn)) as Connect, false));
        let Some(own) = &self.level.sockets else { return go_on() };
        let is_fixed = own.has_fixed_table(caller);
        let socket = sockets::borrow(caller)?;
        let family = sockopt::socket_domain(&socket)?;
        let kinds = [SocketType::STREAM, SocketType::SEQPACKET];
        let waits = sockets::waits(&socket)? && kinds.contains(&sockopt::socket_type(&socket)?);
        if is_fixed && family != AddressFamily::UNIX && !waits {
            return go_on();
        }
        let target = self.judge_address(caller, family, sockets::address_bytes(caller)?)?;
        let (caller, init) = (caller.clone(), self.init.shared.clone());
        let connect = move || {
            let Target(address, _file) = &{ target };
            waiting::connect((&caller, &init), &socket, || sockets::connect_to(&socket, address))
        };
        Ok((Box::new(connect), waits))
    }

    /// Nothing is refused here. It learns which sockets are the command's.
    fn bind(&self, own: &OwnSockets, caller: &Caller) -> Result<Answer> {
        let address = sockets::address_bytes(caller)?;
        let Some(name) = UnixName::of(&address) else { return Ok(Answer::GoOn) };
        let socket = sockets::borrow(caller)?;
        match (name, &own.mark) {
            _ if sockopt::socket_domain(&socket)? != AddressFamily::UNIX => Ok(Answer::GoOn),
            (UnixName::Abstract(_), None) => Ok(Answer::GoOn),
            (UnixName::Abstract(name), Some(mark)) => {
                sockets::bind_to(&socket, &sockets::marked_address(mark, name))
                    .map(|()| Answer::Done)
            }
            (UnixName::Path(_), None) => {
                own.settle();
                let held = Held::new(socket, caller.process()?, caller.int(0))?;
                let binding = Some(lock(&own.binding)).filter(|it| it.len() < MAX_BINDING);
                binding.ok_or(Errno::NOBUFS)?.push(held);
                Ok(Answer::GoOn)
            }
            // In the host's network the kernel doesn't tell a socket's file, so it is made here.
            (UnixName::Path(path), Some(_)) => {
                let named = Named::from(caller, AT_FDCWD, path)?;
                let entry = self.entry(caller, &named)?;
                if self.is_private(&entry.path, &status(&entry.folder, "".as_ref())?) {
                    return Ok(Answer::GoOn);
                }
                self.bind_path(caller, &socket, &named, |_, file| _ = lock(&own.files).insert(file))
            }
        }
    }

    fn send(&self, own: &OwnSockets, caller: &Caller) -> Result<Answer> {
        let is_fixed = own.has_fixed_table(caller);
        let socket = sockets::borrow(caller)?;
        let shape = (sockopt::socket_domain(&socket)?, sockopt::socket_type(&socket)?);
        if is_fixed && shape != (AddressFamily::UNIX, SocketType::DGRAM) {
            return self.await_room(caller, socket);
        }
        sending::send(self, caller, socket, shape)
    }

    /// `None` for a call that [`rules`] doesn't hand over.
    pub(super) fn guard_sockets(&self, caller: &Caller) -> Option<Result<Answer>> {
        let own = self.level.sockets.as_ref()?;
        Some(match caller.number {
            libc::SYS_connect => self
                .connection(caller)
                .and_then(|(connect, waits)| if waits { caller.defer(connect) } else { connect() }),
            libc::SYS_bind => self.bind(own, caller),
            libc::SYS_sendto | libc::SYS_sendmsg | libc::SYS_sendmmsg => self.send(own, caller),
            libc::SYS_clone => {
                own.has_shared_table.store(true, SeqCst);
                Ok(Answer::GoOn)
            }
            _ => return None,
        })
    }
}
