//! Tells a session, in one system call, that nothing it has looked at has changed since.
//!
//! A user gets few inotify instances, so every lookout of the process shares one. It has no thread:
//! the queue is read when someone asks, and an overflow counts as a change of everything.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use stockade_fs::close_later;

use super::inotify::WatchId;
use super::quota::Quota;

/// Changes made by another machine, or by a virtual machine's host, raise no event on these:
/// NFS, SMB, CIFS, SMB2, FUSE and virtiofs, 9p, Ceph, AFS, VirtualBox's and Lustre.
const REMOTE: &[u32] = &[
    0x6969,
    0x517b,
    0xff53_4d42,
    0xfe53_4d42,
    0x6573_5546,
    0x0102_1997,
    0x00c3_6400,
    0x6b41_4653,
    0x786f_4256,
    0x0bd0_0bd0,
];

/// So many watches are not counted against the user's limit.
const UNCOUNTED: usize = 128;

static POST: Mutex<Option<Post>> = Mutex::new(None);

/// How much a lookout had seen at some moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Generation(u64);

#[derive(Default)]
struct Interest {
    /// The surveyed folders.
    folders: HashSet<WatchId>,
    /// Single names, or with an empty name the whole folder.
    names: HashMap<WatchId, HashSet<OsString>>,
    tally: Generation,
    /// Whether something could not be watched.
    is_blind: bool,
}

#[derive(Default)]
struct Post {
    queue: Option<OwnedFd>,
    /// Forgotten whenever a folder moves or goes.
    known: HashMap<PathBuf, WatchId>,
    interests: HashMap<u64, Interest>,
    last_key: u64,
    quota: Option<Quota>,
}

/// Watches for one session.
#[derive(Debug)]
pub struct Watcher(u64);

fn post() -> MutexGuard<'static, Option<Post>> {
    POST.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Default for Watcher {
    fn default() -> Self {
        let mut post = post();
        let post = post.get_or_insert_default();
        post.queue = post
            .queue
            .take()
            .or_else(|| inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok());
        post.last_key += 1;
        post.interests.insert(post.last_key, Interest::default());
        Self(post.last_key)
    }
}

impl Watcher {
    fn with<T>(&self, work: impl FnOnce(&mut Post, &mut Interest) -> T) -> T {
        let mut post = post();
        let post = post.get_or_insert_default();
        post.drain();
        let mut interest = post.interests.remove(&self.0).unwrap_or_default();
        let result = work(post, &mut interest);
        post.interests.insert(self.0, interest);
        result
    }

    /// Two equal tallies mean that nothing covered has changed in between.
    pub fn tally(&self) -> Generation {
        self.with(|_, interest| {
            if interest.is_blind {
                interest.count();
            }
            interest.tally
        })
    }

    /// Watches these paths, and everything directly in these folders. What is new to the lookout
    /// counts as changed, since it was not watched while the caller looked at it.
    pub fn cover_paths<'a>(
        &self,
        paths: impl Iterator<Item = &'a Path>,
        folders: impl Iterator<Item = &'a Path>,
    ) {
        let named = paths.filter_map(|path| path.parent().zip(path.file_name()));
        self.with(|post, interest| {
            for (folder, name) in named.chain(folders.map(|folder| (folder, OsStr::new("")))) {
                let Some(id) = post.watch(folder, interest) else { continue };
                let names = interest.names.entry(id).or_default();
                if !names.contains(name) {
                    names.insert(name.into());
                    interest.count();
                }
            }
        });
    }

    pub(crate) fn cover_survey<'a>(
        &self,
        (roots, shared_state): (&[PathBuf], &Path),
        folders: impl Iterator<Item = &'a Path>,
    ) {
        let is_remote = |root: &PathBuf| {
            rustix::fs::statfs(root).is_ok_and(|fs| REMOTE.contains(&(fs.f_type as u32)))
        };
        self.with(|post, interest| {
            let folders = Vec::from_iter(folders);
            let count = post.known.len()
                + folders.iter().filter(|it| !post.known.contains_key(**it)).count();
            let is_allowed = count <= UNCOUNTED
                || post.quota.get_or_insert_with(|| Quota::new(shared_state)).allows(count);
            interest.is_blind |= roots.iter().any(is_remote) || !is_allowed;
            for folder in folders.into_iter().filter(|_| is_allowed) {
                let Some(id) = post.watch(folder, interest) else { continue };
                if interest.folders.insert(id) {
                    interest.count();
                }
            }
        });
    }
}

impl Interest {
    fn count(&mut self) {
        self.tally.0 += 1;
    }

    fn has(&self, id: WatchId) -> bool {
        self.folders.contains(&id) || self.names.contains_key(&id)
    }

    fn note(&mut self, id: WatchId, name: &OsStr, flags: ReadFlags) {
        // An event with no name is about the folder itself.
        let is_named = |names: &HashSet<OsString>| {
            name.is_empty() || names.contains(name) || names.contains(OsStr::new(""))
        };
        if self.folders.contains(&id)
            || flags.contains(ReadFlags::QUEUE_OVERFLOW)
            || self.names.get(&id).is_some_and(is_named)
        {
            self.count();
        }
        if flags.contains(ReadFlags::IGNORED) {
            self.folders.remove(&id);
            self.names.remove(&id);
        }
    }
}

impl Post {
    fn watch(&mut self, folder: &Path, interest: &mut Interest) -> Option<WatchId> {
        if let Some(&id) = self.known.get(folder) {
            return Some(id);
        }
        let changes = WatchFlags::ALL_EVENTS
            - WatchFlags::ACCESS
            - WatchFlags::OPEN
            - WatchFlags::CLOSE_NOWRITE;
        let flags = changes | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
        match self
            .queue
            .as_ref()
            .map_or(Err(Errno::MFILE), |queue| inotify::add_watch(queue, folder, flags))
        {
            Ok(id) => return Some(*self.known.entry(folder.into()).or_insert(id)),
            // The folder above sees it come, or become readable.
            Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => {}
            Err(_) => interest.is_blind = true,
        }
        None
    }

    fn drain(&mut self) {
        let (Some(queue), mut buffer) = (&self.queue, [MaybeUninit::uninit(); 8192]) else {
            return;
        };
        let (mut reader, mut left) =
            (inotify::Reader::new(queue, &mut buffer), super::inotify::MOST_EVENTS);
        while let Ok(event) = reader.next() {
            left -= 1;
            // A flood must not keep the caller here.
            let flags = if left == 0 { ReadFlags::QUEUE_OVERFLOW } else { event.events() };
            if flags
                .intersects(ReadFlags::MOVE_SELF | ReadFlags::IGNORED | ReadFlags::QUEUE_OVERFLOW)
            {
                self.known.clear();
            }
            let name = OsStr::from_bytes(event.file_name().unwrap_or_default().to_bytes());
            let id = if left == 0 { -1 } else { event.wd() };
            self.interests.values_mut().for_each(|interest| interest.note(id, name, flags));
            if left == 0 {
                break;
            }
        }
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let mut slot = post();
        let Some(post) = slot.as_mut() else { return };
        let own = post.interests.remove(&self.0).unwrap_or_default();
        if post.interests.is_empty() {
            return slot.take().and_then(|post| post.queue).into_iter().for_each(close_later);
        }
        let unwanted = own
            .folders
            .iter()
            .chain(own.names.keys())
            .filter(|&&id| !post.interests.values().any(|other| other.has(id)));
        for (&id, queue) in unwanted.zip(post.queue.iter().cycle()) {
            let _ = inotify::remove_watch(queue, id);
        }
    }
}
