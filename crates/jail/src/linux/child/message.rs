//! What the supervisor and its children say to each other.

use std::marker::PhantomData;
use std::mem::{MaybeUninit, zeroed};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};

use super::program::Program;
use crate::linux::mounts::plan::{MountPlan, Step};
use crate::linux::sys::{self, Errno};

/// The most descriptors that travel with one message.
pub const MAX_FDS: usize = 16;

/// A value in the memory that the processes share.
#[derive(Debug)]
pub struct SharedRef<T: ?Sized>(*const T);

impl<T: ?Sized> SharedRef<T> {
    /// # Safety
    /// `value` stays where it is, unchanged, for as long as any receiver may look at it.
    pub unsafe fn new(value: &T) -> Self {
        Self(value)
    }

    pub fn get(&self) -> &T {
        // SAFETY: promised to `new`.
        unsafe { &*self.0 }
    }
}

impl<T: ?Sized> Clone for SharedRef<T> {
    fn clone(&self) -> Self {
        *self
    }
}
impl<T: ?Sized> Copy for SharedRef<T> {}

/// Supervisor to init.
#[derive(Clone, Copy)]
pub enum InitRequest {
    /// Make the mounts that nearly every policy starts with.
    Base(SharedRef<[Step]>),
    /// Make the other mounts, and then let the command go on.
    Build(SharedRef<MountPlan>),
    /// Make more mounts while the command runs.
    Apply(SharedRef<[Step]>),
    /// The same, for the broker.
    Show(SharedRef<[Step]>),
    /// Trace the command, whose calls this filter hands to the broker.
    Trace(SharedRef<[libc::sock_filter]>),
    /// Stop tracing this thread.
    Release(i32),
    /// Pass on a signal that the supervisor got.
    /// With whether it is known to have been sent to the caller's whole group.
    Forward(i32, bool),
    /// Signal every process.
    Broadcast(i32),
    /// Kill every process, and end.
    Kill,
    /// Leave the supervisor's process group.
    Detach,
    /// Take the command's processes to be gone when the seccomp listener that comes with this
    /// hangs up, since not all of them are init's descendants.
    AwaitHangUp,
}

/// Init or the command to the supervisor.
#[derive(Clone, Copy)]
pub enum Notice {
    /// A request or a stage of set-up is complete.
    Done,
    Failed(Failure),
    /// The command was stopped by this signal.
    Stopped(i32),
    /// The command has ended, and other processes are left.
    Exited(End),
    /// No process is left.
    Ended(End),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct End {
    /// The command's wait status.
    pub status: i32,
    /// That of the last process to end after it.
    pub last_status: i32,
    pub cpu_micros: u64,
    /// The peak resident size of the largest process, in KiB.
    pub largest_kib: u64,
}

/// What could not be done, and why.
#[derive(Clone, Copy)]
pub enum Failure {
    Stage(&'static str, Errno),
    Step(SharedRef<Step>, Errno),
}

/// Adds the stage to a failed system call.
pub trait Stage<T> {
    fn stage(self, stage: &'static str) -> Result<T, Failure>;
}

impl<T> Stage<T> for sys::Result<T> {
    fn stage(self, stage: &'static str) -> Result<T, Failure> {
        self.map_err(|errno| Failure::Stage(stage, errno))
    }
}

/// Init to the command, twice: with the scratch file system, for the command's share of the mounts,
/// and then to say that all of them are made.
pub type PlanRef = SharedRef<MountPlan>;

/// The command to init: how its share of the mounts went.
pub type MountResult = Result<(), Failure>;

/// Supervisor to the command, with its stdio, any extra file, and the `cgroup.procs` files to join.
pub type Start = SharedRef<Program>;

/// One end of a socket pair that carries `Out` one way and `In` the other.
///
/// Values travel as their bytes. That is sound because both ends come from [`Channel::pair`] in one
/// address space, and the command's end closes before the user's program starts.
pub struct Channel<Out, In> {
    socket: OwnedFd,
    types: PhantomData<fn(Out) -> In>,
}

/// A flag that the kernel ignores. It tells a filter that a message is sent before any broker listens.
pub const OWN_MESSAGE: i32 = libc::MSG_RST;

#[repr(C)]
struct Rights {
    header: libc::cmsghdr,
    fds: [RawFd; MAX_FDS],
}

/// A message, and the descriptors that came with it.
pub struct Received<In> {
    pub message: In,
    fds: [RawFd; MAX_FDS],
    count: usize,
}

impl<In> Received<In> {
    pub fn fds(&self) -> &[RawFd] {
        &self.fds[..self.count]
    }

    /// For the supervisor, which may use libc.
    pub fn into_owned(self) -> (In, Vec<OwnedFd>) {
        // SAFETY: the kernel has just made these descriptors, and nothing else knows of them.
        let fds = self.fds().iter().map(|&fd| unsafe { OwnedFd::from_raw_fd(fd) }).collect();
        (self.message, fds)
    }
}

impl<Out: Copy, In: Copy> Channel<Out, In> {
    pub fn pair() -> sys::Result<(Self, Channel<In, Out>)> {
        let (near, far) =
            socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        // The command's stdio takes 0 to 2, which are free if the host has closed its own.
        let above_stdio = |fd: OwnedFd| match fd.as_raw_fd() {
            0..=2 => rustix::io::fcntl_dupfd_cloexec(fd, 3),
            _ => Ok(fd),
        };
        Ok((
            Self { socket: above_stdio(near)?, types: PhantomData },
            Channel { socket: above_stdio(far)?, types: PhantomData },
        ))
    }

    pub fn send(&self, mut message: Out, fds: &[RawFd]) -> sys::Result<()> {
        // SAFETY: all zeros is a valid value of this C struct.
        let mut rights: Rights = unsafe { zeroed() };
        rights.fds.get_mut(..fds.len()).ok_or(Errno::TOOMANYREFS)?.copy_from_slice(fds);
        let length = size_of::<libc::cmsghdr>() + size_of_val(fds);
        rights.header.cmsg_len = length as _;
        (rights.header.cmsg_level, rights.header.cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
        // Only this call can still be made once the last filter is in place.
        if fds.is_empty() {
            let flags = libc::MSG_NOSIGNAL | OWN_MESSAGE;
            let send = || sys::send(self.as_raw_fd(), &message, flags);
            return rustix::io::retry_on_intr(send).map(drop);
        }
        self.transfer(libc::SYS_sendmsg, &mut message, &mut rights, length).map(drop)
    }

    /// Waits for a message. `None` means that the other end is closed.
    pub fn receive(&self) -> sys::Result<Option<Received<In>>> {
        let mut message = MaybeUninit::<In>::uninit();
        // SAFETY: all zeros is a valid value of this C struct.
        let mut rights: Rights = unsafe { zeroed() };
        let size = loop {
            // A peer that closed with messages unread is reported once, before those that it sent.
            match self.transfer(libc::SYS_recvmsg, &mut message, &mut rights, size_of::<Rights>()) {
                Err(Errno::CONNRESET) => {}
                other => break other?,
            }
        };
        let bytes: usize = rights.header.cmsg_len as _;
        let count = bytes.saturating_sub(size_of::<libc::cmsghdr>()) / size_of::<RawFd>();
        // SAFETY: the other end sent the bytes of one whole `In`.
        let message = (size == size_of::<In>()).then(|| unsafe { message.assume_init() });
        Ok(message.map(|message| Received { message, fds: rights.fds, count }))
    }

    fn transfer<T>(
        &self,
        call: libc::c_long,
        value: &mut T,
        rights: &mut Rights,
        length: usize,
    ) -> sys::Result {
        let mut data = libc::iovec { iov_base: (value as *mut T).cast(), iov_len: size_of::<T>() };
        // SAFETY: all zeros is a valid value of this C struct.
        let mut header: libc::msghdr = unsafe { zeroed() };
        (header.msg_iov, header.msg_iovlen) = (&mut data, 1);
        (header.msg_control, header.msg_controllen) = ((rights as *mut Rights).cast(), length as _);
        let sending = libc::MSG_NOSIGNAL | OWN_MESSAGE;
        let flags = if call == libc::SYS_sendmsg { sending } else { libc::MSG_CMSG_CLOEXEC };
        loop {
            // SAFETY: the header points at `value` and `rights`, with lengths within their sizes.
            match unsafe { sys::transfer(call, self.as_raw_fd(), &mut header, flags) } {
                Err(Errno::INTR) => {}
                other => return other,
            }
        }
    }

    /// The same end, for another thread.
    pub fn duplicate(&self) -> sys::Result<Self> {
        Ok(Self { socket: rustix::io::fcntl_dupfd_cloexec(&self.socket, 3)?, types: PhantomData })
    }

    /// The same end, for a process that has inherited the descriptor. It is never closed there.
    pub fn inherited(&self) -> std::mem::ManuallyDrop<Self> {
        // SAFETY: `ManuallyDrop` keeps the copy from closing the descriptor a second time.
        let socket = unsafe { OwnedFd::from_raw_fd(self.as_raw_fd()) };
        std::mem::ManuallyDrop::new(Self { socket, types: PhantomData })
    }
}

impl<Out, In> AsRawFd for Channel<Out, In> {
    fn as_raw_fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }
}

impl<Out, In> AsFd for Channel<Out, In> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
