//! An inotify instance and a timer behind one descriptor.

use std::ffi::OsString;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use rustix::event::epoll;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use stockade_fs::{as_path, close_later};

/// More than the kernel queues by default, and a bound on one call's work under a flood.
pub(super) const MOST_EVENTS: usize = 32_768;

/// The kernel's number for a watched folder. It stays the same when the folder is moved.
pub(super) type WatchId = i32;

pub(super) struct Notice {
    pub folder: WatchId,
    pub name: OsString,
    pub flags: ReadFlags,
}

pub(super) struct Inotify {
    poll: OwnedFd,
    timer: OwnedFd,
    /// `None` if the user has no instances left.
    queue: Option<OwnedFd>,
    /// Whether a folder could not be watched.
    pub exhausted: bool,
}

impl Inotify {
    pub fn new() -> io::Result<Self> {
        let poll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let timer = time::timerfd_create(
            TimerfdClockId::Monotonic,
            TimerfdFlags::CLOEXEC | TimerfdFlags::NONBLOCK,
        )?;
        let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        for source in queue.iter().chain([&timer]) {
            epoll::add(&poll, source, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
        }
        Ok(Self { poll, timer, exhausted: queue.is_none(), queue })
    }

    /// Watches for new files in `folder`.
    pub fn add(&mut self, folder: &Path) -> Option<WatchId> {
        let arrivals = WatchFlags::CREATE | WatchFlags::MOVED_TO;
        let flags = arrivals | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
        let added = inotify::add_watch(self.queue.as_ref()?, folder, flags);
        self.exhausted |= matches!(added, Err(Errno::NOSPC | Errno::NOMEM));
        added.ok()
    }

    pub fn drain(&mut self) -> Vec<Notice> {
        let (mut notices, mut buffer) = (Vec::new(), [MaybeUninit::uninit(); 8192]);
        let Some(queue) = &self.queue else { return notices };
        let mut reader = inotify::Reader::new(queue, &mut buffer);
        while (notices.len() < MOST_EVENTS || !reader.is_buffer_empty())
            && let Ok(event) = reader.next()
        {
            let name = as_path(event.file_name().unwrap_or_default().to_bytes()).into();
            notices.push(Notice { folder: event.wd(), name, flags: event.events() });
        }
        notices
    }

    /// Makes the descriptor readable after `delay`, if any, and not because of any earlier call.
    pub fn wake_after(&self, delay: Option<Duration>) -> io::Result<()> {
        // A zero stops the timer.
        let delay = delay.map_or(Duration::ZERO, |delay| delay.max(Duration::from_nanos(1)));
        let it_value = Timespec::try_from(delay).map_err(io::Error::other)?;
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        Ok(time::timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once).map(drop)?)
    }
}

impl AsFd for Inotify {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.poll.as_fd()
    }
}

impl Drop for Inotify {
    fn drop(&mut self) {
        self.queue.take().into_iter().for_each(close_later);
    }
}
