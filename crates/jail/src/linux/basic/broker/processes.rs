//! Keeps the calls that name a process by its id to the command's own, and `kill` to its peers too.

use std::sync::atomic::Ordering::SeqCst;

use libc::*;
use rustix::io::{Errno, Result};

use super::{Basic, BasicView};
use crate::linux::broker::{Answer, Caller, Calls, proc_text};
use crate::linux::sys;

/// Any process of the same user's could be slowed, or ended by a limit.
pub const CALLS: &Calls<BasicView> = &[
    (SYS_prlimit64, |b, c| b.only_inside(c.int(0))),
    (SYS_sched_setaffinity, |b, c| b.only_inside(c.int(0))),
    (SYS_sched_setattr, |b, c| b.only_inside(c.int(0))),
    (SYS_sched_setparam, |b, c| b.only_inside(c.int(0))),
    (SYS_sched_setscheduler, |b, c| b.only_inside(c.int(0))),
    (SYS_setpriority, |b, c| b.only_one_inside(c, PRIO_PROCESS as i32)),
    (SYS_ioprio_set, |b, c| b.only_one_inside(c, IOPRIO_WHO_PROCESS)),
];

/// These come here only where Landlock can't keep signals inside, and `kill` for peers.
pub const SIGNALLING: &[c_long] =
    &[SYS_kill, SYS_tkill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo];

const IOPRIO_WHO_PROCESS: i32 = 1;
/// A parent may end while the line of descent is being read.
const ATTEMPTS: usize = 4;

struct Stat {
    parent: i32,
    group: i32,
}

impl Stat {
    fn of(pid: i32) -> Result<Self> {
        // The name, in parentheses, may hold any byte.
        let text = proc_text(&format!("/proc/{pid}/stat"))?;
        let fields: Vec<_> =
            text.rsplit(')').next().unwrap_or_default().split(' ').take(4).collect();
        let field = |index: usize| {
            fields.get(index).and_then(|it| it.parse::<i32>().ok()).ok_or(Errno::SRCH)
        };
        Ok(Self { parent: field(2)?, group: field(3)? })
    }
}

/// Whether this process or thread descends from an init, which adopts every orphan inside.
fn descends(pid: i32, is_init: impl Fn(i32) -> bool) -> bool {
    let attempt = || -> Result<bool> {
        let mut above = Stat::of(pid)?.parent;
        while above > 1 && !is_init(above) {
            above = Stat::of(above)?.parent;
        }
        Ok(above > 1)
    };
    (0..ATTEMPTS).find_map(|_| attempt().ok()).unwrap_or(false)
}

impl BasicView {
    /// Call it once the command has exec'd, and no longer has the host's memory.
    pub fn begin(&self, init: i32) {
        self.init.store(init, SeqCst);
        if let Some(peers) = &self.peers {
            peers.announce(init);
        }
    }

    pub fn end(&self) {
        if let Some(peers) = &self.peers {
            peers.withdraw(self.init.load(SeqCst));
        }
    }
}

impl Basic {
    pub(super) fn descends_from_init(&self, pid: i32) -> bool {
        let init = self.level.init.load(SeqCst);
        descends(pid, |above| above == init)
    }

    pub(super) fn is_peer(&self, pid: i32) -> bool {
        self.level.peers.as_ref().is_some_and(|peers| descends(pid, |above| peers.has(above)))
    }

    fn only_inside(&self, pid: i32) -> Result<Answer> {
        if pid == 0 || self.descends_from_init(pid) { Ok(Answer::GoOn) } else { Err(Errno::SRCH) }
    }

    /// For calls whose first argument says whether the second is a process, a group or a user.
    fn only_one_inside(&self, caller: &Caller, one_process: i32) -> Result<Answer> {
        if caller.int(0) == one_process {
            self.only_inside(caller.int(1))
        } else {
            Err(Errno::PERM)
        }
    }

    pub(super) fn signal(&self, caller: &Caller) -> Result<Answer> {
        let group = match (caller.number, caller.int(0)) {
            (number, _) if number == SYS_fcntl => return self.only_inside(caller.int(2)),
            (number, pid @ 1..) if number == SYS_kill && self.is_peer(pid) => {
                return sys::kill(pid, caller.int(1)).map(|_| Answer::Done);
            }
            (number, pid) if number != SYS_kill || pid > 0 => return self.only_inside(pid),
            (_, -1) => None,
            (_, 0) => Some(caller.validate(Stat::of(caller.thread as i32))?.group),
            (_, group) => Some(group.wrapping_neg()),
        };
        // A group may have members outside, so each one inside is signalled from here.
        let own = caller.process()? as i32;
        let is_meant = |&pid: &i32| match group {
            Some(group) => Stat::of(pid).is_ok_and(|stat| stat.group == group),
            None => pid != own,
        };
        let is_reached = |&pid: &i32| self.descends_from_init(pid) || self.is_peer(pid);
        let all = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        let all = all.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let meant = Vec::from_iter(all.filter(is_meant).filter(is_reached));
        let sent = meant.into_iter().map(|pid| sys::kill(pid, caller.int(1)));
        sent.reduce(|first, second| first.or(second))
            .unwrap_or(Err(Errno::SRCH))
            .map(|_| Answer::Done)
    }
}
