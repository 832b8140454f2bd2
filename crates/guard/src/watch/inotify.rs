//! An inotify instance, a timer and a bell behind one descriptor.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{EventfdFlags, epoll, eventfd};
use rustix::fs::inotify::{self, ReadFlags, WatchFlags};
use rustix::io::Errno;
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use stockade_fs::as_path;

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
    pub bell: Arc<OwnedFd>,
    /// `None` if the user has no instances left.
    queue: Option<stockade_fs::Inotify>,
    watches: HashSet<WatchId>,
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
        let (queue, bell) = (
            stockade_fs::Inotify::new(),
            eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
        );
        for source in queue.iter().map(AsFd::as_fd).chain([timer.as_fd(), bell.as_fd()]) {
            epoll::add(&poll, source, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
        }
        Ok(Self {
            poll,
            timer,
            bell: Arc::new(bell),
            watches: HashSet::new(),
            exhausted: queue.is_none(),
            queue,
        })
    }

    /// Watches for new and written files in `folder`.
    pub fn add(&mut self, folder: &Path) -> Option<WatchId> {
        let arrivals = WatchFlags::CREATE | WatchFlags::MOVED_TO | WatchFlags::CLOSE_WRITE;
        self.watch(folder, arrivals | WatchFlags::ONLYDIR)
    }

    pub fn add_file(&mut self, file: &Path) -> Option<WatchId> {
        self.watch(file, WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE)
    }

    fn watch(&mut self, path: &Path, flags: WatchFlags) -> Option<WatchId> {
        let added = inotify::add_watch(self.queue.as_ref()?, path, flags | WatchFlags::DONT_FOLLOW);
        self.watches.extend(added);
        self.exhausted |= matches!(added, Err(Errno::NOSPC | Errno::NOMEM));
        added.ok()
    }

    pub fn drain(&mut self) -> Vec<Notice> {
        let (mut notices, mut buffer) = (Vec::new(), [MaybeUninit::uninit(); 8192]);
        let _ = rustix::io::read(&self.bell, &mut [0; 8]);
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
        match self.queue.take() {
            Some(queue) if self.watches.len() > 128 => queue.discard(),
            Some(queue) => {
                self.watches.iter().for_each(|&watch| _ = inotify::remove_watch(&queue, watch))
            }
            None => {}
        }
    }
}
