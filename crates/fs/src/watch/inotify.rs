//! The watcher's system calls on Linux.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::time::Duration;

use rustix::event::{EventfdFlags, epoll, eventfd};
pub use rustix::fs::inotify::remove_watch as remove;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use super::{EventKind, Interest, WatchEvent, WatchId};
use crate::as_path;

/// More than the kernel queues by default, and a bound on one call's work under a flood.
const MAX_EVENTS: usize = 32_768;

const KINDS: [(ReadFlags, EventKind); 5] = [
    (ReadFlags::MODIFY, EventKind::Written),
    (ReadFlags::CLOSE_WRITE, EventKind::Closed),
    (ReadFlags::MOVE_SELF, EventKind::Moved),
    (ReadFlags::IGNORED, EventKind::Unwatched),
    (ReadFlags::QUEUE_OVERFLOW, EventKind::Overflow),
];

pub fn open() -> Option<OwnedFd> {
    inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()
}

pub fn add(queue: BorrowedFd<'_>, path: &Path, interest: Interest) -> rustix::io::Result<WatchId> {
    use WatchFlags as Flags;
    let flags = match interest {
        Interest::Writes => Flags::MODIFY | Flags::CLOSE_WRITE,
        Interest::NewFiles => Flags::CREATE | Flags::MOVED_TO | Flags::CLOSE_WRITE | Flags::ONLYDIR,
        Interest::AllChanges => {
            (Flags::ALL_EVENTS - Flags::ACCESS - Flags::OPEN - Flags::CLOSE_NOWRITE)
                | Flags::ONLYDIR
        }
    };
    inotify::add_watch(queue, path, flags | Flags::DONT_FOLLOW)
}

pub fn read(queue: BorrowedFd<'_>, visit: &mut dyn FnMut(WatchEvent<'_>)) -> bool {
    let (mut buffer, mut count) = ([MaybeUninit::uninit(); 8192], 0);
    let mut reader = inotify::Reader::new(queue, &mut buffer);
    while count < MAX_EVENTS || !reader.is_buffer_empty() {
        let Ok(event) = reader.next() else { return true };
        let kind = KINDS.iter().find(|(flag, _)| event.events().contains(*flag));
        visit(WatchEvent {
            watch: event.wd(),
            name: as_path(event.file_name().unwrap_or_default().to_bytes()).as_os_str(),
            kind: kind.map_or(EventKind::Other, |&(_, kind)| kind),
            is_folder: event.events().contains(ReadFlags::ISDIR),
        });
        count += 1;
    }
    false
}

/// Closing an inotify instance waits tens of milliseconds for the kernel, and a process can't exit
/// while any of its threads does. So the last reference is left in a socket that only holds itself,
/// for the kernel's garbage collector to close.
pub fn close_later(queue: OwnedFd) {
    let Ok((sender, holder)) = UnixDatagram::pair() else { return };
    let fds = [queue.as_fd(), holder.as_fd()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(&fds));
    let _ = sendmsg(&sender, &[IoSlice::new(&[0])], &mut control, SendFlags::DONTWAIT);
    // Closing the sender, last, starts the collector.
    drop((queue, holder, sender));
}

/// An epoll instance, and the timer and the eventfd that are in it beside `queue`.
pub fn open_poller(queue: Option<BorrowedFd<'_>>) -> io::Result<[OwnedFd; 3]> {
    let poll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
    let flags = TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK;
    let timer = time::timerfd_create(TimerfdClockId::Monotonic, flags)?;
    let waker = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
    for source in queue.into_iter().chain([timer.as_fd(), waker.as_fd()]) {
        epoll::add(&poll, source, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
    }
    Ok([poll, timer, waker])
}

pub fn set_timer(timer: &OwnedFd, delay: Option<Duration>) -> io::Result<()> {
    // A zero stops the timer.
    let delay = delay.map_or(Duration::ZERO, |delay| delay.max(Duration::from_nanos(1)));
    let it_value = Timespec::try_from(delay).map_err(io::Error::other)?;
    let once = Itimerspec { it_interval: Timespec::default(), it_value };
    Ok(time::timerfd_settime(timer, TimerfdTimerFlags::empty(), &once).map(drop)?)
}
