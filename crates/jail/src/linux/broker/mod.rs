//! Makes, on a command's behalf, each system call that seccomp hands over.
//!
//! Another thread of the command can rewrite an argument at any time. So the broker copies it once,
//! [`walk`]s the path to a descriptor, asks the level's [`View`] and the run's [`Judge`] about the
//! descriptor's real path, and acts on that same descriptor. A call goes on in the command only
//! where every argument that was judged is a register, or where Landlock would stop a changed one.

pub mod attributes;
mod caller;
mod current;
pub mod debugging;
pub mod disk;
mod fast_path;
mod fifo;
mod granted;
mod init_link;
pub mod locks;
pub mod messages;
pub mod names;
pub mod opening;
mod recording;
mod refusals;
pub mod sockets;
pub mod stderr_tap;
pub mod trace;
mod umask;
mod verdicts;
mod view;
pub mod waiting;
mod walk;
mod watching;
mod workers;
mod write_lock;

use std::collections::BTreeSet;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, RwLock};

use libc::c_long;
use rustix::fs::OFlags;
use rustix::io::{Errno, Result};
use stockade_fs::lock;
use stockade_policy::files::{Effect, Files};

pub use self::caller::{Answer, Caller, field, proc_text, read_memory};
pub use self::init_link::InitLink;
pub use self::recording::Target;
use self::refusals::Refusals;
pub use self::view::{Reach, View};
pub use self::walk::{
    Entry, HOLD, Identity, Named, Object, former_path, is_in_proc, kind, process_of, status,
};
pub use self::workers::Serving;
use crate::error::Doing;
use crate::{Error, Handlers, Judge, Purpose, Recorder, SecretTracker};

pub type Handler<L> = fn(&Broker<L>, &Caller) -> Result<Answer>;

/// The system calls that one part of the broker answers.
pub type Calls<L> = [(c_long, Handler<L>)];

/// `L` is what the isolation level adds. What is in an `Arc` outlasts a change of policy.
pub struct Broker<L> {
    pub level: Arc<L>,
    pub files: Files,
    /// Whether the policy has changed since the command began.
    has_followed: bool,
    pub init: Arc<InitLink>,
    pub judge: Option<Arc<dyn Judge>>,
    recorder: Option<Arc<dyn Recorder>>,
    pub secrets: Option<Arc<dyn SecretTracker>>,
    disk: Option<Arc<disk::DiskMeter>>,
    instances: Arc<watching::Instances>,
    /// Held while a recorded call is made.
    recording: Arc<Mutex<()>>,
    refusals: Arc<Refusals>,
    stderr: Option<crate::stdio::OutputSink>,
    /// The files that stdio is on, and how each was opened.
    stdio: Vec<(Identity, OFlags)>,
    /// The granted folders that the command has removed.
    removed_grants: Arc<Mutex<BTreeSet<PathBuf>>>,
    /// Shared by the threads that still have a file open which the command has been given.
    /// Whoever makes a file executable waits for them, since an open one can't be run, and so
    /// does whoever tries a lock.
    lending: Arc<RwLock<()>>,
    umasks: Arc<Mutex<umask::Umasks>>,
    /// `/proc/self/fd`.
    descriptors: Arc<OwnedFd>,
}

impl<L> Broker<L> {
    pub fn new(
        (level, files, init): (L, Files, InitLink),
        &crate::Launch { stdio, limits, .. }: &crate::Launch<'_>,
        Handlers { observer, requester, judge, recorder, secrets, stderr }: Handlers,
        traces: bool,
    ) -> std::result::Result<Self, Error> {
        let describe = |fd| {
            let status = status(fd, "".as_ref()).doing("pass on stdio")?;
            Ok((Identity::of(&status), rustix::fs::fcntl_getfl(fd).doing("pass on stdio")?))
        };
        let stdio = stdio.into_iter().map(describe).collect::<std::result::Result<_, _>>()?;
        let descriptors = rustix::fs::open("/proc/self/fd", walk::HOLD, 0.into());
        let descriptors = Arc::new(descriptors.doing("prepare the broker")?);
        Ok(Self {
            level: Arc::new(level),
            files,
            has_followed: false,
            init: Arc::new(init),
            judge,
            recorder,
            secrets,
            disk: limits.disk.map(|limit| Arc::new(disk::DiskMeter::new(limit))),
            instances: Arc::default(),
            recording: Arc::default(),
            refusals: Arc::new(Refusals { observer, requester, traces, has_started: false.into() }),
            stderr,
            stdio,
            removed_grants: Arc::default(),
            lending: Arc::default(),
            umasks: Arc::default(),
            descriptors,
        })
    }

    /// The broker for the same command under other rules. A judge or a recorder is given where the
    /// command had none.
    pub fn following(&self, files: Files, Handlers { judge, recorder, .. }: Handlers) -> Self {
        Self {
            level: self.level.clone(),
            files,
            has_followed: true,
            init: self.init.clone(),
            judge: judge.or(self.judge.clone()),
            recorder: recorder.or(self.recorder.clone()),
            secrets: self.secrets.clone(),
            disk: self.disk.clone(),
            instances: self.instances.clone(),
            recording: self.recording.clone(),
            refusals: self.refusals.clone(),
            stderr: self.stderr.clone(),
            stdio: self.stdio.clone(),
            removed_grants: self.removed_grants.clone(),
            lending: self.lending.clone(),
            umasks: self.umasks.clone(),
            descriptors: self.descriptors.clone(),
        }
    }

    /// Refuses a write that would succeed, and be thrown away when the command ends.
    pub fn refuse_if_lost(&self, path: &Path) -> Result<()> {
        if !self.files.would_lose(path) {
            return Ok(());
        }
        Err(Errno::ACCESS)
    }

    /// The error that the mounts of full isolation give for a path that the rules refuse.
    pub fn errno_for(&self, path: &Path, reach: &Reach, purpose: Purpose) -> Errno {
        let has_own_rule = self.files.rule_for(path).is_some_and(|(at, _)| at == path);
        match (reach, purpose) {
            (Reach::Hidden, Purpose::Remove) if self.is_pinned(path) => Errno::BUSY,
            (Reach::Hidden, Purpose::Create) if self.is_pinned(path) => Errno::ROFS,
            (Reach::Hidden | Reach::Redacted(_), _) => Errno::ACCESS,
            (_, Purpose::Look | Purpose::Read) if self.files.has_rules_under(path) => Errno::ACCESS,
            (_, Purpose::Look | Purpose::Read) | (Reach::Unclaimed, _) => Errno::NOENT,
            (_, Purpose::Remove) if has_own_rule => Errno::BUSY,
            _ => Errno::ROFS,
        }
    }

    /// Whether moving or removing this name would free or move a path that has a rule. Where
    /// nothing was when the run began, the judge decides.
    pub fn is_pinned(&self, path: &Path) -> bool {
        let is_mount = |rule: &stockade_policy::files::Rule| {
            rule.kind.is_some() || !matches!(rule.effect, Effect::Write)
        };
        self.files.pins.contains_key(path)
            || self.files.rule_for(path).is_some_and(|(at, rule)| at == path && is_mount(rule))
            || self.files.has_rules_under(path)
    }
}

/// The handler of a call, in the first of `parts` that has it.
pub fn handler<L>(parts: &[&Calls<L>], number: c_long) -> Option<Handler<L>> {
    parts.iter().copied().flatten().find(|(known, _)| *known == number).map(|(_, it)| *it)
}

pub fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}

/// The result of a call through libc.
pub fn checked(result: impl Into<i64>) -> Result<()> {
    if result.into() < 0 { Err(errno(io::Error::last_os_error())) } else { Ok(()) }
}

/// Refuses any other flag, as the kernel does. A later kernel's could change what a call means.
pub fn known_flags(flags: i32, known: i32) -> Result<()> {
    if flags & !known == 0 { Ok(()) } else { Err(Errno::INVAL) }
}
