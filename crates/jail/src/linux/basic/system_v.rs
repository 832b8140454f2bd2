//! The System V objects of one run or session, which lie among the host's.
//!
//! Each is made under a random key and noted in the claim log, with the key that the command gave
//! it. So the commands' keys are their own, and a note outlives its object harmlessly. They are
//! removed when the last Stockade process closes the log, by a [`janitor`] in case that is killed.

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::sync::atomic::AtomicI32;

use libc::{IPC_CREAT, IPC_EXCL, IPC_PRIVATE};
use rustix::io::{Errno, Result};

use super::claims::{ClaimLog, replay};
use super::loopback::random;
use super::peers::byte_lock;
use crate::linux::broker::errno;
use crate::linux::child::janitor;
use crate::linux::sys::{self, Stack};

/// The first byte of an object's key in the log, before its kind and id.
const OBJECT: u8 = b'V';
/// Has the kind and the random key of an object that is being made.
const INTENT: &[u8] = b"making";
const JANITOR: &[u8] = b"janitor";
/// Of each kind. The host has room for 4,096 segments in all.
const MAX_OBJECTS: usize = 1024;
/// In a segment's mode, it says that the segment goes once nobody has it attached.
const SHM_DEST: u32 = 0o1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Memory,
    Semaphores,
    Queue,
}

impl Kind {
    const ALL: [Self; 3] = [Self::Memory, Self::Semaphores, Self::Queue];

    fn get(self, key: i32, size: u64, flags: i32) -> Result<i32> {
        let found = match self {
            Self::Memory => sys::shmget(key, size, flags),
            Self::Semaphores => sys::semget(key, size, flags),
            Self::Queue => sys::msgget(key, flags),
        };
        found.map(|id| id as i32)
    }

    fn remove(self, id: i32) -> Result<()> {
        let removed = match self {
            Self::Memory => sys::remove_segment(id),
            Self::Semaphores => sys::remove_semaphores(id),
            Self::Queue => sys::remove_queue(id),
        };
        removed.map(drop)
    }

    /// The list of this kind, in `/proc`.
    pub fn table(self) -> &'static str {
        ["/proc/sysvipc/shm", "/proc/sysvipc/sem", "/proc/sysvipc/msg"][self as usize]
    }

    pub fn of_table(path: &std::path::Path) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| path.as_os_str() == kind.table())
    }
}

pub struct Object {
    kind: Kind,
    pub id: i32,
    host_key: i32,
    /// The command's.
    key: i32,
    /// The Stockade process that made it.
    creator: i32,
}

fn log_key(kind: Kind, id: i32) -> Vec<u8> {
    [&[OBJECT, kind as u8][..], &id.to_ne_bytes()].concat()
}

impl Object {
    fn parse(key: &[u8], value: &[u8]) -> Option<Self> {
        let (&[OBJECT, kind, a, b, c, d], &[host_key, key, creator]) = (key, value.as_chunks().0)
        else {
            return None;
        };
        let [id, host_key, key, creator] =
            [[a, b, c, d], host_key, key, creator].map(i32::from_ne_bytes);
        Some(Self { kind: *Kind::ALL.get(usize::from(kind))?, id, host_key, key, creator })
    }

    fn has_key(&self) -> bool {
        self.kind.get(self.host_key, 0, 0) == Ok(self.id)
    }

    /// Whether its id still means it. A segment that has been removed can be attached while it lasts.
    fn exists(&self) -> bool {
        // SAFETY: all zeros is a valid value of this C struct.
        let mut found: libc::shmid_ds = unsafe { std::mem::zeroed() };
        self.has_key()
            || self.kind == Kind::Memory
                && sys::segment_at(self.id, &mut found) == Ok(self.id as usize)
                && u32::from(found.shm_perm.mode) & SHM_DEST != 0
                && found.shm_cpid == self.creator
    }

    /// The key that the command is to see.
    pub fn shown_key(&self) -> i32 {
        if self.has_key() { self.key } else { IPC_PRIVATE }
    }

    /// What `IPC_STAT` gives.
    pub fn status(&self) -> Result<Vec<u8>> {
        let mut found = [0; 128];
        let length = match self.kind {
            Kind::Memory => {
                sys::segment_status(self.id, &mut found).and(Ok(size_of::<libc::shmid_ds>()))
            }
            Kind::Semaphores => {
                sys::semaphores_status(self.id, &mut found).and(Ok(size_of::<libc::semid_ds>()))
            }
            Kind::Queue => {
                sys::queue_status(self.id, &mut found).and(Ok(size_of::<libc::msqid_ds>()))
            }
        };
        found[..4].copy_from_slice(&self.shown_key().to_ne_bytes());
        Ok(found[..length?].into())
    }
}

/// Removes the objects in a claim log, without allocating.
fn remove_all(log: RawFd) {
    let mut intent = None;
    replay(log, 0, |key, value| {
        if let Some(object) = Object::parse(key, value).filter(Object::has_key) {
            let _ = object.kind.remove(object.id);
        } else if key == INTENT {
            intent = <[u8; 5]>::try_from(value).ok();
        }
    });
    if let Some([kind, key @ ..]) = intent
        && let Some(kind) = Kind::ALL.get(usize::from(kind))
    {
        let _ = kind.get(i32::from_ne_bytes(key), 0, 0).and_then(|id| kind.remove(id));
    }
}

impl ClaimLog {
    /// The commands' own object with this id.
    pub fn object(&self, kind: Kind, id: i32) -> Option<Object> {
        let key = log_key(kind, id);
        Object::parse(&key, &self.get(&key)?).filter(Object::exists)
    }

    fn noted(&self, kind: Kind) -> Vec<Object> {
        self.find_all(|key, value| Object::parse(key, value).filter(|it| it.kind == kind))
    }

    /// A lock belongs to one opening of the file.
    fn reopen(&self) -> Result<File> {
        File::open(format!("/proc/self/fd/{}", self.as_fd().as_raw_fd())).map_err(errno)
    }

    /// Does what `shmget`, `semget` or `msgget` would in an IPC namespace.
    pub fn get_object(&self, kind: Kind, key: i32, size: u64, flags: i32) -> Result<i32> {
        let alone = self.reopen()?;
        alone.lock().map_err(errno)?;
        let (objects, is_named) = (self.noted(kind), key != IPC_PRIVATE);
        match objects.iter().find(|it| is_named && it.key == key && it.has_key()) {
            Some(_) if flags & IPC_CREAT != 0 && flags & IPC_EXCL != 0 => Err(Errno::EXIST),
            Some(found) => match kind.get(found.host_key, size, flags & !IPC_CREAT) {
                // It has just been removed.
                Err(Errno::NOENT) if flags & IPC_CREAT != 0 => self.make(kind, key, size, flags),
                found => found,
            },
            None if is_named && flags & IPC_CREAT == 0 => Err(Errno::NOENT),
            None if objects.len() >= MAX_OBJECTS && !self.forget_gone(&objects) => {
                Err(Errno::NOSPC)
            }
            None => self.make(kind, key, size, flags),
        }
    }

    /// Tells whether any was.
    fn forget_gone(&self, objects: &[Object]) -> bool {
        let gone = objects.iter().filter(|it| !it.exists());
        gone.filter(|it| self.set(&log_key(it.kind, it.id), &[]).is_ok()).count() > 0
    }

    fn make(&self, kind: Kind, key: i32, size: u64, flags: i32) -> Result<i32> {
        self.start_janitor()?;
        let made = loop {
            let host_key = i32::from_ne_bytes(random()?);
            if host_key != IPC_PRIVATE && kind.get(host_key, 0, 0) == Err(Errno::NOENT) {
                let intent = [&[kind as u8][..], &host_key.to_ne_bytes()].concat();
                self.set(INTENT, &intent).map_err(errno)?;
                break kind
                    .get(host_key, size, flags | IPC_CREAT | IPC_EXCL)
                    .map(|id| (id, host_key));
            }
        };
        if let Ok((id, host_key)) = made {
            let value = [host_key, key, std::process::id() as i32].map(i32::to_ne_bytes);
            self.set(&log_key(kind, id), value.as_flattened()).map_err(errno)?;
        }
        self.set(INTENT, &[]).map_err(errno).and(made).map(|(id, _)| id)
    }

    pub fn remove_object(&self, object: Object) -> Result<()> {
        object.kind.remove(object.id).map(|()| _ = self.forget_gone(&[object]))
    }

    fn start_janitor(&self) -> Result<()> {
        if self.get(JANITOR).is_some() {
            return Ok(());
        }
        // All that share the log have this one opening of it. No init has the id 0.
        sys::await_lock(self.as_fd().as_raw_fd(), &byte_lock(libc::F_WRLCK, 0))?;
        let (own, stack) = (self.reopen()?, Stack::new()?);
        let arguments = janitor::Arguments {
            file: own.as_raw_fd(),
            lock: byte_lock(libc::F_RDLCK, 0),
            job: remove_all,
            stack: Stack::new()?,
            errno: AtomicI32::new(libc::ECANCELED),
        };
        // SAFETY: the broker's threads have every signal blocked, and with `CLONE_VFORK` this
        // returns once the child has exited.
        let (pid, _) =
            unsafe { sys::spawn(libc::CLONE_VFORK, &stack, janitor::start, &arguments) }?;
        sys::reap(pid);
        match arguments.errno.into_inner() {
            0 => self.set(JANITOR, &[1]).map_err(errno),
            failure => Err(Errno::from_raw_os_error(failure)),
        }
    }

    pub fn remove_objects(&self) {
        if self.get(JANITOR).is_some() {
            remove_all(self.as_fd().as_raw_fd());
        }
    }

    /// The kind's table, with only the commands' rows.
    pub fn own_table(&self, kind: Kind) -> Option<String> {
        let table = std::fs::read_to_string(kind.table()).ok()?;
        let mut rows = table.split_inclusive('\n');
        let heading = rows.next()?.to_owned();
        let own = rows.filter_map(|row| {
            let (_, rest) = row.trim_start().split_once(' ')?;
            let object = self.object(kind, rest.split_whitespace().next()?.parse().ok()?)?;
            Some(format!("{:10} {rest}", object.shown_key()))
        });
        Some(heading + &String::from_iter(own))
    }

    /// How much memory the segments take, attached or not.
    pub fn bytes_in_segments(&self) -> u64 {
        const RESIDENT: usize = 14;
        let table =
            self.get(JANITOR).and_then(|_| self.own_table(Kind::Memory)).unwrap_or_default();
        table
            .lines()
            .filter_map(|row| row.split_whitespace().nth(RESIDENT)?.parse::<u64>().ok())
            .sum()
    }
}
