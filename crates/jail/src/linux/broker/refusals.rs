//! Tells of the calls that the sandbox refuses, and holds them back while a grant is asked for.

use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use rustix::io::{Errno, Result};

use super::{Answer, Broker, Caller, View, trace};
use crate::linux::child::tracer::RESTART;
use crate::{Call, GrantRequester, HeldCall, PathObserver, Purpose};

/// The errors of a path that is hidden, read-only, pinned or not there.
const REFUSALS: [Errno; 5] = [Errno::ACCESS, Errno::PERM, Errno::ROFS, Errno::BUSY, Errno::NOENT];

pub struct Refusals {
    pub observer: Option<Box<dyn PathObserver>>,
    pub requester: Option<Arc<dyn GrantRequester>>,
    /// Whether a read is looked into although it seems to stay among the granted files.
    pub traces: bool,
    pub has_started: AtomicBool,
}

struct Held<'a> {
    caller: &'a Caller,
    has_waited: Cell<bool>,
}

impl HeldCall for Held<'_> {
    fn begin_wait(&self) {
        if !self.has_waited.replace(true) {
            self.caller.leave_pool();
        }
    }

    fn is_waiting(&self) -> bool {
        self.caller.is_interrupted() == Ok(false)
    }
}

impl<L> Broker<L>
where
    Self: View,
{
    /// Call it once the command's process has become its program.
    pub fn note_start(&self) {
        self.refusals.has_started.store(true, SeqCst);
    }

    /// Whether nothing need be told of a missing file at this real path. Programs look for files
    /// and remove them by the thousand, and mostly there are none.
    pub fn is_plainly_absent(&self, path: &Path) -> bool {
        !self.refusals.traces && self.files.shows_host(path)
    }

    /// The paths of a call that the sandbox may have refused, or be about to.
    pub(super) fn suspects(&self, caller: &Caller, answer: &Result<Answer>) -> Vec<Call> {
        let Refusals { observer, traces, .. } = &*self.refusals;
        let errno = match answer {
            _ if observer.is_none() => return Vec::new(),
            Err(errno) if REFUSALS.contains(errno) => Some(*errno),
            Ok(Answer::GoOn) if *traces && self.root().is_some() => None,
            // A copy of a secret may have been opened in its place.
            Ok(Answer::File(..)) if *traces && !self.files.redacted.is_empty() => {
                let calls = trace::calls(self, caller);
                return calls.filter(|it| self.files.redacted.contains_key(&it.path)).collect();
            }
            _ => return Vec::new(),
        };
        // Each program that asks for a user's name first tries a socket that few hosts have.
        let is_absent_on_host = |path: &Path| {
            let found = || rustix::fs::lstat(&*self.files.placement.to_host(path));
            caller.number == libc::SYS_connect && !traces && found().err() == Some(Errno::NOENT)
        };
        let is_plainly_absent = |call: &Call| {
            errno == Some(Errno::NOENT)
                && matches!(call.purpose, Purpose::Look | Purpose::Read | Purpose::Remove)
                && (self.is_plainly_absent(&call.path) || is_absent_on_host(&call.path))
                && !call.path.iter().any(|name| name == "..")
        };
        let calls = trace::calls(self, caller);
        calls.filter(|call| !is_plainly_absent(call) && !self.has_claimed(&call.path)).collect()
    }
}

impl Refusals {
    /// Whether to try the call again, because one of its paths has been granted.
    pub(super) fn settle(&self, caller: &Caller, suspects: &[Call]) -> Result<bool> {
        let Some(observer) = &self.observer else { return Ok(false) };
        let judge =
            || Vec::from_iter(suspects.iter().filter_map(|it| Some((it, observer.denial(it)?))));
        let mut denials = judge();
        let held = Held { caller, has_waited: Cell::new(false) };
        // The supervisor could take no answer while it waits for the program to start.
        let is_starting = !self.has_started.load(SeqCst)
            && [libc::SYS_execve, libc::SYS_chdir].contains(&caller.number);
        let requester = self.requester.as_ref().filter(|_| !is_starting);
        let is_granted = requester.is_some_and(|requester| {
            denials.iter().any(|(call, denial)| requester.clone().request(call, denial, &held))
        });
        if held.has_waited.get() {
            caller.rejoin_pool();
            if !is_granted && !held.is_waiting() {
                return Err(RESTART);
            }
            // The policy may have changed during the wait.
            denials = judge();
        }
        if !is_granted {
            denials.into_iter().for_each(|(_, denial)| observer.note(denial));
        }
        Ok(is_granted)
    }
}
