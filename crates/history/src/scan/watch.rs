//! Asks the kernel which names changed, so that a session need not look at the rest.
//!
//! A write through `mmap` is reported when the mapping goes, at the latest when the command ends. A
//! write through a hard link is reported under that link's name alone, so whenever a link could have
//! been made and removed unseen, everything is looked at.

use std::collections::{HashMap, HashSet};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use stockade_fs::as_path;

use super::Names;
use crate::tree::Name;

/// A user has 128 instances by default. The rest are left to the guard and to other programs.
const MOST_INSTANCES: usize = 32;

/// More than the kernel queues by default, and a bound on one call's work under a flood.
const MOST_EVENTS: usize = 32_768;

/// NFS, SMB, SMB2, CIFS, FUSE, 9P, Ceph, AFS, Lustre and VirtualBox change without the kernel knowing.
const REMOTE: [u32; 10] = [
    0x6969,
    0x517b,
    0xfe53_4d42,
    0xff53_4d42,
    0x6573_5546,
    0x0102_1997,
    0x00c3_6400,
    0x5346_414f,
    0x0bd0_0bd0,
    0x786f_4256,
];

static INSTANCES: AtomicUsize = AtomicUsize::new(0);

pub(crate) struct Watch {
    /// `None` once a folder could not be watched.
    queue: Option<OwnedFd>,
    workspace: PathBuf,
    folders: HashMap<i32, Name>,
    /// Each watched folder's inode.
    watched: HashMap<Name, u64>,
}

impl Watch {
    pub fn new(workspace: &Path) -> Option<Self> {
        let kind = rustix::fs::statfs(workspace).ok()?.f_type;
        if REMOTE.contains(&(kind as u32)) || INSTANCES.load(Relaxed) >= MOST_INSTANCES {
            return None;
        }
        let queue = Some(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?);
        INSTANCES.fetch_add(1, Relaxed);
        let (folders, watched) = Default::default();
        Some(Self { queue, workspace: workspace.into(), folders, watched })
    }

    pub fn is_complete(&self) -> bool {
        self.queue.is_some()
    }

    pub fn add(&mut self, folder: &Name, inode: u64) {
        let Some(queue) = self.queue.as_ref().filter(|_| self.watched.get(folder) != Some(&inode))
        else {
            return;
        };
        let names =
            WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE | WatchFlags::MOVE_SELF;
        let writes = WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::CLOSE_WRITE;
        let flags = names | writes | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
        match inotify::add_watch(queue, self.workspace.join(as_path(folder)), flags) {
            Ok(id) => {
                self.folders.insert(id, folder.clone());
                self.watched.insert(folder.clone(), inode);
            }
            // Its parent's watch tells when that changes.
            Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => {}
            Err(_) => self.close(),
        }
    }

    /// The names that changed since the last call, and whether they are certainly all.
    pub fn drain(&mut self) -> (Names, bool) {
        let (mut names, mut buffer) = (Names::new(), [MaybeUninit::uninit(); 8192]);
        let Some(queue) = &self.queue else { return (names, false) };
        let mut reader = inotify::Reader::new(queue, &mut buffer);
        // The new files, any of which may be a link, and the renames that are carrying one.
        let (mut new, mut moving) = (HashSet::new(), HashSet::new());
        let (mut is_all, mut is_lost, mut count) = (true, false, 0);
        loop {
            let event = match reader.next() {
                Ok(event) if count < MOST_EVENTS => event,
                Err(Errno::AGAIN) => break,
                _ => {
                    is_lost = true;
                    break;
                }
            };
            count += 1;
            let flags = event.events();
            is_lost |= flags.intersects(ReadFlags::QUEUE_OVERFLOW | ReadFlags::MOVE_SELF);
            let Some(folder) = self.folders.get(&event.wd()) else { continue };
            let name = event.file_name().filter(|_| !flags.contains(ReadFlags::ISDIR));
            let Some(name) = name.map(|name| Name::from(name.to_bytes())) else {
                is_all = false;
                if flags.contains(ReadFlags::IGNORED) {
                    self.watched.remove(folder);
                    self.folders.remove(&event.wd());
                }
                continue;
            };
            let key = (event.wd(), name.clone());
            if flags.contains(ReadFlags::CREATE) {
                new.insert(key);
            } else if flags.contains(ReadFlags::MOVED_FROM) && new.remove(&key) {
                moving.insert(event.cookie());
            } else if flags.intersects(ReadFlags::DELETE | ReadFlags::MOVED_TO) {
                is_all &= !new.remove(&key);
                new.extend(moving.remove(&event.cookie()).then_some(key));
            }
            names.entry(folder.clone()).or_default().insert(name);
        }
        if is_lost {
            self.folders.clear();
            self.watched.clear();
        }
        (names, is_all && !is_lost && moving.is_empty())
    }

    fn close(&mut self) {
        let Some(queue) = self.queue.take() else { return };
        INSTANCES.fetch_sub(1, Relaxed);
        stockade_fs::close_later(queue);
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.close();
    }
}
