//! What the [broker](crate::linux::broker) does under basic isolation in place of namespaces.
//!
//! It also gets the calls that read a file, or that name a socket or a process. The rules say what
//! the command may [`reach`], and [`files`] acts on that.

mod access;
mod datagrams;
mod files;
mod home_paths;
mod interfaces;
mod listings;
mod processes;
mod reach;
mod reading;
mod socket_names;
mod socket_tables;
mod sockets;
mod system_v;
mod temporary;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicI32;
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use libc::c_long;
use rustix::fs::CWD;
use rustix::io::{Errno, Result};
use stockade_fs::lock;
use stockade_policy::files::{Effect, Files, Rule};
use stockade_policy::{Policy, ProcView};

pub use self::processes::SIGNALLING;
use super::caches::Caches;
use super::claims::ClaimLog;
use super::home::{Home, Moved};
use super::peers::Peers;
use super::{BasicResources, rulesets};
use crate::linux::broker::sockets::{Held, can_borrow};
use crate::linux::broker::{Broker, Calls, Identity, kind, status};
use crate::linux::{landlock, sys};
use crate::{Error, NetworkObserver};

type Basic = Broker<BasicView>;

const CALLS: [&Calls<BasicView>; 11] = [
    reading::CALLS,
    Basic::OPENING_CALLS,
    access::CALLS,
    temporary::CALLS,
    Basic::NAME_CALLS,
    Basic::MODE_CALLS,
    Basic::ATTRIBUTE_CALLS,
    sockets::CALLS,
    socket_names::CALLS,
    processes::CALLS,
    system_v::CALLS,
];

/// The system calls that always come here.
pub fn numbers() -> Vec<c_long> {
    CALLS.into_iter().flatten().map(|(number, _)| *number).collect()
}

/// The filter's rules for a command that has its own loopback address.
pub fn loopback_rules() -> Vec<libc::sock_filter> {
    [datagrams::rules(), interfaces::rule()].concat()
}

/// Each hidden file, with the path of its rule.
type Hidden = HashMap<Identity, PathBuf>;

pub struct BasicView {
    /// Whether the command may have changed its private home folder.
    has_written: Mutex<bool>,
    /// Whether a cache has been written through the host's own path for it.
    has_taken_over: Mutex<bool>,
    /// The private folders.
    own: Vec<PathBuf>,
    tmpdir: PathBuf,
    moved: Vec<Moved>,
    drafts: Mutex<Vec<home_paths::Draft>>,
    /// Stands for `/` in the paths of the [`listings`].
    listings: PathBuf,
    /// Held while one is written.
    listing: Mutex<()>,
    /// The names in the temporary folders for which the command has been led to the private folder.
    private_names: Mutex<BTreeSet<PathBuf>>,
    /// Has what this command claims in the temporary folders, in case Stockade is killed.
    journal: Arc<ClaimLog>,
    /// Stands for `/` in the paths of the private home folder.
    root: PathBuf,
    caches: Mutex<Caches>,
    /// The hidden files, which stay so under any name.
    hidden: RwLock<Hidden>,
    /// One that was no longer where the survey had found it.
    displaced: Option<PathBuf>,
    /// Each private copy as it stands, by the real file's path.
    copies: Mutex<BTreeMap<PathBuf, File>>,
    /// The secrets whose copies the command has opened.
    pub read_copies: Mutex<BTreeSet<PathBuf>>,
    /// The far sides of the pseudo-terminals that the command has made.
    terminals: Mutex<Vec<OwnedFd>>,
    /// Where the command's sockets can't be borrowed, a copy of each that the broker has made, until
    /// that is a stream in use or is closed.
    held: Option<Mutex<Vec<Held>>>,
    noted: Option<Arc<socket_names::NotedNames>>,
    /// Held while a number is chosen for a socket.
    numbering: Mutex<()>,
    pub network: Option<Arc<dyn NetworkObserver>>,
    shared: BasicResources,
    has_proc: bool,
    pub traces: bool,
    abi: u32,
    init: AtomicI32,
    /// Set if it can see and signal other commands' processes.
    pub(super) peers: Option<Peers>,
}

impl BasicView {
    pub(super) fn new(policy: &Policy, home: &Home, shared: BasicResources) -> io::Result<Self> {
        let mut own = vec![home.tmpdir.clone(), home.root.clone()];
        own.extend(policy.files.kept_cache_folder().map(|path| home.caches.layer(path)));
        let (hidden, displaced) = find_hidden(&policy.files, |_| true);
        for (path, rule) in policy.files.rules() {
            match &rule.effect {
                Effect::Layered => own.push(home.caches.layer(path)),
                Effect::Kept(folder) => own.push(folder.clone()),
                _ => {}
            }
        }
        let holds_sockets = !can_borrow();
        let view = Self {
            has_written: Mutex::new(policy.files.lasting.is_some()),
            has_taken_over: Mutex::default(),
            own,
            tmpdir: home.tmpdir.clone(),
            moved: home.moved.clone(),
            drafts: Mutex::default(),
            listings: home.listings(),
            listing: Mutex::default(),
            private_names: Mutex::default(),
            journal: home.journal.clone(),
            root: home.root.clone(),
            caches: Mutex::new(home.caches.clone()),
            hidden: RwLock::new(hidden),
            displaced,
            copies: Mutex::default(),
            read_copies: Mutex::default(),
            terminals: Mutex::default(),
            held: holds_sockets.then(Mutex::default),
            noted: holds_sockets.then(Arc::default),
            numbering: Mutex::default(),
            network: None,
            shared,
            has_proc: policy.proc != ProcView::Empty,
            traces: false,
            abi: landlock::abi(),
            init: AtomicI32::new(0),
            peers: None,
        };
        view.add_copies(&policy.files).map(|()| view)
    }

    fn add_copies(&self, files: &Files) -> io::Result<()> {
        let mut copies = lock(&self.copies);
        for (path, rule) in files.rules() {
            if let Effect::PrivateCopy(text) = &rule.effect
                && !copies.contains_key(path)
            {
                copies.insert(path.into(), files::memory(text)?);
            }
        }
        Ok(())
    }

    fn is_hidden(&self, identity: &Identity) -> bool {
        self.hidden.read().unwrap_or_else(PoisonError::into_inner).contains_key(identity)
    }

    /// The files that are hidden once the `new` rules have replaced the `old`.
    pub fn hidden_under(&self, old: &Files, new: &Files) -> std::result::Result<Hidden, Error> {
        let hides = |files: &Files, path: &Path| matches!(files.rule_for(path), Some((at, rule)) if at == path && is_mask(rule));
        let (mut hidden, moved) = find_hidden(new, |path| !hides(old, path));
        let earlier = self.hidden.read().unwrap_or_else(PoisonError::into_inner).clone();
        hidden.extend(earlier.into_iter().filter(|(_, path)| hides(new, path)));
        check(moved.as_deref()).map(|()| hidden)
    }

    pub fn follow(&self, hidden: Hidden, files: &Files) -> io::Result<()> {
        *self.hidden.write().unwrap_or_else(PoisonError::into_inner) = hidden;
        *lock(&self.has_written) = true;
        lock(&self.read_copies).retain(|path| files.redacted.contains_key(path));
        self.add_copies(files)
    }

    /// Fails if a hidden file has moved since the survey.
    pub fn check_hidden(&self) -> std::result::Result<(), Error> {
        check(self.displaced.as_deref())
    }

    pub fn has_written(&self) -> bool {
        *lock(&self.has_written)
    }

    /// A session's lasting home is no command's to answer for.
    pub fn private_files(&self, files: &Files) -> ([PathBuf; 2], Arc<ClaimLog>) {
        let root = if files.lasting.is_some() { PathBuf::new() } else { self.root.clone() };
        ([self.tmpdir.clone(), root], self.shared.claims.clone())
    }

    /// The Landlock ruleset for the broker's own threads.
    pub fn ruleset(
        &self,
        abi: u32,
        files: &Files,
        stdio: [BorrowedFd<'_>; 3],
        store: Option<&Path>,
    ) -> Result<sys::Fd> {
        let Caches(caches) = &*lock(&self.caches);
        let apart = self.own.iter().filter(|path| path.parent() != Some(caches));
        let own: Vec<_> = [caches].into_iter().chain(apart).cloned().collect();
        rulesets::outer(abi, files, &own, stdio, store)
    }

    /// Each private copy's content, by the real file's path.
    pub fn private_copies(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let read = |(path, copy): (&PathBuf, _)| Some((path.clone(), files::content(copy).ok()?));
        lock(&self.copies).iter().filter_map(read).collect()
    }
}

fn is_mask(rule: &Rule) -> bool {
    matches!(rule.effect, Effect::Secret | Effect::Denied) && rule.kind.is_some()
}

/// The files that the rules hide at the `wanted` paths, and one that is no longer where it was found.
fn find_hidden(files: &Files, wanted: impl Fn(&Path) -> bool) -> (Hidden, Option<PathBuf>) {
    let (mut hidden, mut moved) = (Hidden::new(), None);
    for (path, _) in files.rules().filter(|(path, rule)| is_mask(rule) && wanted(path)) {
        let inode = files.inodes.get(path);
        match status(CWD, path.as_os_str()) {
            Ok(found) if inode.is_none_or(|&inode| inode == found.stx_ino) => {
                hidden.extend(kind(&found).is_file().then(|| (Identity::of(&found), path.into())));
            }
            // What lies in no folder that is shown need not be there.
            _ if !path.parent().is_some_and(|it| files.shows_host(it)) => {}
            _ => moved = Some(path.to_owned()),
        }
    }
    (hidden, moved)
}

fn check(moved: Option<&Path>) -> std::result::Result<(), Error> {
    moved.map_or(Ok(()), |path| Err(Error::new(format!("hide {path:?}"), Errno::NOENT).stale(true)))
}
