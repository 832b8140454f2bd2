//! Makes, on a command's behalf, each system call that seccomp hands over.
//!
//! Another thread of the command can rewrite an argument at any time. So the broker copies it once,
//! [`walk`]s the path to a descriptor, asks what the command may [`reach`] at the descriptor's real
//! path, and acts on that same descriptor. A call goes on in the command only where every argument
//! that was judged is a register.

mod asking;
mod attributes;
mod caller;
mod names;
mod opening;
mod processes;
mod reach;
mod sockets;
mod walk;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use libc::*;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{CWD, OFlags};
use rustix::io::{Errno, Result};
use stockade_policy::files::{Effect, Files};
use stockade_policy::{Policy, ProcView};

pub use self::caller::read_memory;
use self::caller::{Answer, Caller};
pub use self::processes::SIGNALLING;
use super::caches::Caches;
use super::home::Home;
use super::ledger::{self, Identity, Ledger};
use super::{Yard, walls};
use crate::error::Doing;
use crate::linux::{landlock, sys};
use crate::{Error, Observer};

/// How soon a socket that the command has closed is let go of.
const PRUNE_AFTER: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

type Handler = fn(&mut Broker, &Caller) -> Result<Answer>;

const CALLS: [&[(c_long, Handler)]; 6] = [
    opening::CALLS,
    asking::CALLS,
    names::CALLS,
    attributes::CALLS,
    sockets::CALLS,
    processes::CALLS,
];

/// The system calls that always come here.
pub fn numbers() -> Vec<c_long> {
    CALLS.into_iter().flatten().map(|(number, _)| *number).collect()
}

pub struct Broker {
    /// Whether the command may have changed its private home folder.
    pub has_written: bool,
    files: Files,
    /// The private folders.
    own: Vec<PathBuf>,
    tmpdir: PathBuf,
    /// Has what this command claims in the temporary folders, in case Stockade is killed.
    journal: Arc<Ledger>,
    /// Stands for `/` in the paths of the private home folder.
    root: PathBuf,
    caches: Caches,
    /// The hidden files, which stay so under any name.
    hidden: HashSet<Identity>,
    /// One that was no longer where the survey had found it.
    moved: Option<PathBuf>,
    /// Each private copy as it stands, by the real file's path.
    copies: BTreeMap<PathBuf, File>,
    /// The files that stdio is on, and how each was opened.
    stdio: Vec<(Identity, OFlags)>,
    /// The far sides of the pseudo-terminals that the command has made.
    terminals: Vec<OwnedFd>,
    /// The FIFOs that threads are waiting to open.
    fifos: Vec<Weak<OwnedFd>>,
    /// Where the command's sockets can't be borrowed, those that it has yet to put to use.
    held: Option<Vec<sockets::Held>>,
    forwarded: BTreeSet<SocketAddr>,
    yard: Yard,
    has_proc: bool,
    abi: u32,
    init: i32,
    own_umask: OnceCell<u32>,
    /// `/proc/self/fd`.
    descriptors: Arc<OwnedFd>,
    observer: Option<Observer>,
}

impl Broker {
    pub(super) fn new(policy: &Policy, home: &Home, yard: Yard) -> io::Result<Self> {
        let mut own = vec![home.tmpdir.clone(), home.root.clone()];
        let (mut hidden, mut copies, mut moved) = (HashSet::new(), BTreeMap::new(), None);
        for (path, rule) in policy.files.rules() {
            match &rule.effect {
                Effect::Secret | Effect::Denied if rule.kind.is_some() => {
                    let inode = policy.files.inodes.get(path);
                    match ledger::status(CWD, path.as_os_str()) {
                        Ok(found) if inode.is_none_or(|&inode| inode == found.stx_ino) => {
                            hidden
                                .extend(walk::kind(&found).is_file().then(|| Identity::of(&found)));
                        }
                        // What lies in no folder that is shown need not be there.
                        _ if !path.parent().is_some_and(|it| policy.files.shows_host(it)) => {}
                        _ => moved = Some(path.to_owned()),
                    }
                }
                Effect::PrivateCopy(text) => {
                    drop(copies.insert(path.into(), opening::memory(text)?))
                }
                Effect::Layered => own.push(home.caches.layer(path)),
                Effect::Kept(folder) => own.push(folder.clone()),
                _ => {}
            }
        }
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        Ok(Self {
            has_written: false,
            files: policy.files.clone(),
            own,
            tmpdir: home.tmpdir.clone(),
            journal: home.journal.clone(),
            root: home.root.clone(),
            caches: home.caches.clone(),
            hidden,
            moved,
            copies,
            stdio: Vec::new(),
            terminals: Vec::new(),
            fifos: Vec::new(),
            held: None,
            forwarded: policy.network.forwarded(),
            yard,
            has_proc: policy.proc != ProcView::Empty,
            abi: landlock::abi(),
            init: 0,
            own_umask: OnceCell::new(),
            descriptors: Arc::new(rustix::fs::open("/proc/self/fd", flags, 0.into())?),
            observer: None,
        })
    }

    /// Learns the command's stdio, and whom to tell of refusals.
    pub fn meet(
        &mut self,
        stdio: [BorrowedFd<'_>; 3],
        observer: Option<Observer>,
    ) -> std::result::Result<(), Error> {
        if let Some(path) = &self.moved {
            return Err(Error::new(format!("hide {path:?}"), Errno::NOENT).stale(true));
        }
        for fd in stdio {
            let status = ledger::status(fd, "".as_ref()).doing("pass on stdio")?;
            if walk::kind(&status).is_dir() {
                return Err(Error::new("use a folder as stdin, stdout or stderr", Errno::ISDIR));
            }
            let flags = rustix::fs::fcntl_getfl(fd).doing("pass on stdio")?;
            self.stdio.push((Identity::of(&status), flags));
        }
        self.observer = observer;
        Ok(())
    }

    pub fn private_files(&self) -> ([PathBuf; 2], Arc<Ledger>) {
        ([self.tmpdir.clone(), self.root.clone()], self.yard.ledger.clone())
    }

    /// The Landlock ruleset for its own thread.
    pub fn walls(&self, abi: u32, stdio: [BorrowedFd<'_>; 3]) -> Result<sys::Fd> {
        let apart = self.own.iter().filter(|path| path.parent() != Some(&self.caches.0));
        let own: Vec<_> = [&self.caches.0].into_iter().chain(apart).cloned().collect();
        walls::outer(abi, &self.files, &own, stdio)
    }

    /// Answers until the last process is gone, or `bell` rings.
    pub fn serve(&mut self, listener: OwnedFd, init: i32, bell: BorrowedFd<'_>) {
        self.init = init;
        // From Linux 6.6, the two sides can hand one core back and forth.
        let _ = sys::wake_in_turn(listener.as_raw_fd());
        let listener = Arc::new(listener);
        loop {
            let mut ready =
                [PollFd::new(&listener, PollFlags::IN), PollFd::new(&bell, PollFlags::IN)];
            let holds_any = self.held.as_ref().is_some_and(|held| !held.is_empty());
            match poll(&mut ready, holds_any.then_some(&PRUNE_AFTER)) {
                Err(Errno::INTR) => continue,
                Ok(0) => self.prune_sockets(),
                Ok(1) if ready[0].revents().contains(PollFlags::IN) => self.answer(&listener),
                _ => return self.release_fifos(),
            }
        }
    }

    fn answer(&mut self, listener: &Arc<OwnedFd>) {
        let Ok(caller) = Caller::next(listener) else { return };
        let known = CALLS.into_iter().flatten().find(|(number, _)| *number == caller.number);
        let answer = match known {
            Some((_, handler)) => handler(self, &caller),
            None if caller.number == SYS_listen => self.listen(&caller),
            None => self.signal(&caller),
        };
        caller.reply(answer);
    }

    /// Each private copy's content, by the real file's path.
    pub fn private_copies(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let read = |(path, copy): (&PathBuf, _)| Some((path.clone(), opening::content(copy).ok()?));
        self.copies.iter().filter_map(read).collect()
    }
}

fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}

/// The result of a call through libc.
fn checked(result: impl Into<i64>) -> Result<()> {
    if result.into() < 0 { Err(errno(io::Error::last_os_error())) } else { Ok(()) }
}
