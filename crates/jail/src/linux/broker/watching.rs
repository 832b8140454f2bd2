//! Holds back each inotify event of the command's until its file has a mask, if it needs one.
//!
//! Mounts can't keep up with a reloader, which opens a file microseconds after it is saved. So the
//! broker has the inotify instance, and the command a socket that gives one event for each read.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use libc::{IN_CREATE, IN_DELETE, IN_IGNORED, IN_MOVED_FROM, IN_MOVED_TO};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::io::{Errno, Result, retry_on_intr};
use rustix::net::{self, AddressFamily, SendFlags, Shutdown, SocketFlags, SocketType};
use stockade_fs::lock;

use super::{Answer, Broker, Caller, Calls, Identity, Named, View, known_flags, status};
use crate::{SavePart, SecretTracker};

/// After one of these, a path may lead to new content.
const CHANGES: u32 =
    libc::IN_ALL_EVENTS & !(libc::IN_ACCESS | libc::IN_OPEN | libc::IN_CLOSE_NOWRITE);

/// The first events of a save wait this long for its end. A secret that is deleted for good looks
/// the same until then.
const MAX_SAVE: Duration = Duration::from_secs(2);
/// The same for a file that may be any new one.
const MAX_GUESS: Duration = Duration::from_millis(37);
const CHECK_EVERY: Timespec = Timespec { tv_sec: 0, tv_nsec: 250_000 };
const LONG_PAUSE: Duration = Duration::from_millis(2);

const HEADER: usize = size_of::<libc::inotify_event>();

/// By the socket that the command has. Each lasts as long as its thread.
pub(super) type Instances = Mutex<HashMap<Identity, Weak<Instance>>>;

pub(super) struct Instance {
    queue: OwnedFd,
    /// Where each watched file or folder was.
    paths: Mutex<HashMap<i32, PathBuf>>,
}

impl<L: 'static> Broker<L>
where
    Self: View,
{
    pub const WATCHING_CALLS: &'static Calls<L> = &[
        (libc::SYS_inotify_init1, |b, c| b.begin_watching(c.int(0))),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_inotify_init, |b, _| b.begin_watching(0)),
        (libc::SYS_inotify_add_watch, |b, c| b.add_watch(c)),
        (libc::SYS_inotify_rm_watch, |b, c| match b.instance(c)? {
            Some(it) => inotify::remove_watch(&it.queue, c.int(1)).map(|()| Answer::Done),
            None => Ok(Answer::GoOn),
        }),
    ];

    fn begin_watching(&self, flags: i32) -> Result<Answer> {
        let Some(secrets) = self.secrets.clone() else { return Ok(Answer::GoOn) };
        known_flags(flags, libc::IN_CLOEXEC | libc::IN_NONBLOCK)?;
        let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let (near, far) = net::socketpair(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        net::shutdown(&near, Shutdown::Read)?;
        rustix::io::ioctl_fionbio(&far, flags & libc::IN_NONBLOCK != 0)?;
        let instance = Arc::new(Instance { queue, paths: Mutex::default() });
        let mut instances = lock(&self.instances);
        instances.retain(|_, instance| instance.strong_count() > 0);
        instances.insert(Identity::of(&status(&far, "".as_ref())?), Arc::downgrade(&instance));
        let work = move || {
            while instance.relay(&near, &*secrets).is_ok() {}
            if let Some(instance) = Arc::into_inner(instance) {
                stockade_fs::close_later(instance.queue);
            }
        };
        std::thread::Builder::new()
            .name("stockade-watch".into())
            .spawn(work)
            .or(Err(Errno::NOMEM))?;
        Ok(Answer::File(far, flags & libc::IN_CLOEXEC != 0))
    }

    fn instance(&self, caller: &Caller) -> Result<Option<Arc<Instance>>> {
        let identity = Identity::of(&status(caller.descriptor(caller.int(0))?, "".as_ref())?);
        Ok(lock(&self.instances).get(&identity).and_then(Weak::upgrade))
    }

    fn add_watch(&self, caller: &Caller) -> Result<Answer> {
        let Some(instance) = self.instance(caller)? else { return Ok(Answer::GoOn) };
        let flags = WatchFlags::from_bits_retain(caller.int(2) as u32);
        let named = Named::of(caller, libc::AT_FDCWD, 1)?;
        let object = self.object(caller, &named, !flags.contains(WatchFlags::DONT_FOLLOW))?;
        // A mask never changes, so a reloader is given the events of the file under it.
        let is_masked = self.secrets.as_ref().is_some_and(|it| it.mask(&object.path) != Ok(None));
        let real =
            is_masked.then(|| stockade_fs::open(&object.path, OFlags::RDONLY).ok()).flatten();
        let handle = match &real {
            Some((file, _)) => format!("/proc/self/fd/{}", file.as_raw_fd()),
            None => object.handle(),
        };
        // Its first event must find the path.
        let mut paths = lock(&instance.paths);
        let watch = inotify::add_watch(&instance.queue, handle, flags - WatchFlags::DONT_FOLLOW)?;
        paths.insert(watch, object.path);
        Ok(Answer::Number(watch))
    }
}

/// An event, and the path of what it says has changed.
struct Event {
    bytes: Vec<u8>,
    mask: u32,
    changed: Option<PathBuf>,
}

/// How long to wait if the host seems to be halfway through saving a secret: it has taken the old
/// file away, is writing it, or has made one to rename onto it. A program that heard of that would
/// read at the worst moment.
fn wait_for_save(events: &[Event], secrets: &dyn SecretTracker) -> Option<Duration> {
    let changes = || events.iter().filter_map(|it| Some((it.changed.as_deref()?, it.mask)));
    let was_removed =
        |path: &Path| changes().any(|it| it.1 & (IN_DELETE | IN_MOVED_FROM) != 0 && it.0 == path);
    let wait = |(path, mask): (&Path, u32)| {
        let is_new = match secrets.part_in_save(path)? {
            SavePart::Unfinished => return Some(MAX_SAVE),
            // A temporary file's random name may be a secret's too, as `.env.qwerty` is.
            SavePart::Secret => mask == IN_CREATE && !was_removed(path),
            SavePart::Temporary => mask == IN_CREATE && path.exists(),
        };
        is_new.then(|| if secrets.may_replace_secret(path) { MAX_SAVE } else { MAX_GUESS })
    };
    let has_ended =
        |(path, mask)| mask == IN_MOVED_TO && secrets.part_in_save(path) == Some(SavePart::Secret);
    changes().filter_map(wait).max().filter(|_| !changes().any(has_ended))
}

impl Instance {
    /// Passes on the next events. It fails once the command has closed its end.
    fn relay(&self, socket: &OwnedFd, secrets: &dyn SecretTracker) -> Result<()> {
        let mut ready =
            [PollFd::new(&self.queue, PollFlags::IN), PollFd::new(socket, PollFlags::empty())];
        retry_on_intr(|| poll(&mut ready, None))?;
        let (mut events, mut checked, began) = (self.read()?, 0, Instant::now());
        while checked < events.len() {
            let mut is_last = began.elapsed() >= MAX_GUESS;
            // The rename may follow at once on the last thing that was seen of a save.
            let mut seen = began;
            while began.elapsed() < MAX_SAVE
                && let Some(wait) = wait_for_save(&events[checked..], secrets)
                && seen.elapsed() < wait
            {
                if wait == MAX_SAVE {
                    (seen, is_last) = (Instant::now(), false);
                }
                // Each look at a file is an event too, so a long wait can't be for events.
                if began.elapsed() < MAX_GUESS {
                    retry_on_intr(|| poll(&mut ready[..1], Some(&CHECK_EVERY)))?;
                } else {
                    std::thread::sleep(LONG_PAUSE);
                }
                events.extend(self.read().unwrap_or_default());
            }
            let changed = events[checked..].iter().filter_map(|it| it.changed.as_ref());
            for path in BTreeSet::from_iter(changed) {
                secrets.await_mask(path);
            }
            checked = events.len();
            // A save during that wait has taken the mask away again.
            if !is_last {
                events.extend(self.read().unwrap_or_default());
            }
        }
        let send = |event: &Event| net::send(socket, &event.bytes, SendFlags::NOSIGNAL);
        events.iter().try_for_each(|event| retry_on_intr(|| send(event)).map(drop))
    }

    fn read(&self) -> Result<Vec<Event>> {
        let mut buffer = [0; 8192];
        let count = rustix::io::read(&self.queue, &mut buffer)?;
        let (mut rest, mut events, mut paths) = (&buffer[..count], Vec::new(), lock(&self.paths));
        while let Some(header) = rest.first_chunk::<HEADER>() {
            let [watch, mask, _, length] =
                std::array::from_fn(|at| u32::from_ne_bytes(header.as_chunks().0[at]));
            let bytes = rest.split_off(..HEADER + length as usize).ok_or(Errno::IO)?;
            let name = bytes[HEADER..].split(|&byte| byte == 0).next().filter(|it| !it.is_empty());
            let watched = paths.get(&(watch as i32)).filter(|_| mask & CHANGES != 0);
            let changed =
                watched.map(|it| name.map_or(it.clone(), |name| it.join(OsStr::from_bytes(name))));
            events.push(Event { bytes: bytes.into(), mask, changed });
            if mask & IN_IGNORED != 0 {
                paths.remove(&(watch as i32));
            }
        }
        Ok(events)
    }
}
