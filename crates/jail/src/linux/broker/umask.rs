//! Gives each new file the mode that the caller's umask would.
//!
//! Reading a thread's umask costs more than making a file. So the broker remembers it for a moment,
//! and sees each call that could change it.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rustix::fs::Mode;
use rustix::io::Result;
use stockade_fs::lock;

use super::caller::field;
use super::{Answer, Broker, Caller, proc_text};
use crate::linux::sys;

thread_local! {
    /// The thread's umask, if it has one of its own.
    static OWN: Cell<Option<u32>> = const { Cell::new(None) };
}

/// Thread ids take far longer to be used again.
const REMEMBERED_FOR: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Umasks {
    /// By thread.
    known: HashMap<u32, u32>,
    since: Option<Instant>,
    /// The threads that have been let go on with a `umask` call, which may not have happened yet.
    setting: HashMap<u32, u32>,
}

impl Umasks {
    fn of(&mut self, caller: &Caller) -> Result<u32> {
        if self.since.is_none_or(|since| since.elapsed() > REMEMBERED_FOR) {
            (self.known, self.since) = (HashMap::new(), Some(Instant::now()));
        }
        if let Some(&known) = self.known.get(&caller.thread) {
            return Ok(known);
        }
        let is_due = |&thread: &u32, &mut wanted: &mut u32| {
            thread != caller.thread && umask_of(thread).is_ok_and(|now| now != wanted)
        };
        self.setting.retain(is_due);
        let umask = caller.validate(umask_of(caller.thread))?;
        self.known.extend(self.setting.is_empty().then_some((caller.thread, umask)));
        Ok(umask)
    }
}

fn umask_of(thread: u32) -> Result<u32> {
    Ok(field(&proc_text(&format!("/proc/{thread}/status"))?, "Umask:", 8)? as u32)
}

/// The mode of a new file.
pub struct NewMode {
    /// To create it with.
    pub given: Mode,
    /// With the caller's umask applied.
    pub wanted: Mode,
    /// Whether the host's own umask takes more away, so that the mode has to be set afterwards.
    pub needs_correction: bool,
}

/// Docker forbids it, and the mode of each new file is then corrected afterwards.
pub(super) fn give_thread_its_own() {
    OWN.set(sys::unshare(libc::CLONE_FS).and_then(|_| sys::umask(0)).ok().map(|_| 0));
}

impl<L> Broker<L> {
    pub(super) fn set_umask(&self, caller: &Caller) -> Result<Answer> {
        let mut umasks = lock(&self.umasks);
        umasks.known.clear();
        umasks.setting.insert(caller.thread, caller.args[0] as u32 & 0o777);
        Ok(Answer::GoOn)
    }

    /// Where it can, the thread takes the caller's umask, so that a default ACL overrides it as usual.
    pub fn creation_mode(&self, caller: &Caller, mode: u64) -> Result<NewMode> {
        static HOSTS: OnceLock<u32> = OnceLock::new();
        let (mode, umask) = (mode as u32 & 0o7777, lock(&self.umasks).of(caller)?);
        let wanted = Mode::from_raw_mode(mode & !umask);
        let Some(own) = OWN.get() else {
            let hosts = *HOSTS.get_or_init(|| umask_of(std::process::id()).unwrap_or(0));
            let needs_correction = mode & !umask & hosts != 0;
            return Ok(NewMode { given: wanted, wanted, needs_correction });
        };
        if mode & own != mode & umask {
            sys::umask(umask)?;
            OWN.set(Some(umask));
        }
        Ok(NewMode { given: Mode::from_raw_mode(mode), wanted, needs_correction: false })
    }
}
