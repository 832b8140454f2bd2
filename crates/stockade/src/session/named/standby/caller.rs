//! The side of the process that the agent waits for.

use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::stdio::{stderr, stdin, stdout};
use stockade_jail::socket::{is_outside_any_sandbox, send_bytes};
use stockade_jail::{GroupWitness, Signals};

use super::super::background;
use super::messages::{RESUMED, Reply, Request};
use crate::state::{self, short_hash};
use crate::{Error, Sandbox};

/// A standby that takes longer has been stopped, or surveys a very large tree.
const ACCEPTS_WITHIN: Duration = Duration::from_secs(5);
/// The shortest commands are over by then. An earlier signal counts as one for the whole group.
const WITNESS_AFTER: Duration = Duration::from_millis(10);

/// The folder and the name of the socket, or `None` if no standby could do as this process would.
/// A command can be on the caller's terminal only as the caller's child.
fn socket(session: &OsStr, request: &Request) -> Option<(PathBuf, String)> {
    if [stdin(), stdout(), stderr()].iter().any(IsTerminal::is_terminal) {
        return None;
    }
    let own =
        request.variables.iter().filter(|it| it.0.as_encoded_bytes().starts_with(b"STOCKADE_"));
    let parts = [env!("CARGO_PKG_VERSION").as_ref(), session, &request.current].into_iter();
    let parts = parts.chain(own.flat_map(|(name, value)| [&**name, value]));
    let name = short_hash(&Vec::from_iter(parts.map(OsStr::as_encoded_bytes)).join(&0));
    Some((state::folder(&Sandbox::new()).ok()?.join("standby"), name))
}

/// Has a standby carry out these `arguments`, which name `session`, and gives their exit status.
/// With `None`, nothing has been run.
pub fn hand_to_standby(session: &OsStr, arguments: &[OsString]) -> Option<Result<u8, Error>> {
    let request = Request::new(arguments).ok()?;
    let (folder, name) = socket(session, &request)?;
    // Landlock keeps a caller from inspecting a process that is less confined than itself.
    let stream = background::connect(&folder, &name).ok().filter(is_outside_any_sandbox)?;
    let signals = Signals::catch().ok()?;
    stream.set_write_timeout(Some(ACCEPTS_WITHIN)).ok()?;
    let is_sent = request.send(&stream, &[stdin(), stdout(), stderr()]).is_ok();
    if !(is_sent && is_accepted(&stream, &signals)) {
        signals.take().into_iter().for_each(|signal| signals.raise(signal));
        return None;
    }
    Some(wait(&stream, &signals).map_err(Error::io("hear from the command's supervisor")))
}

/// Waits until either can be read, and says whether the stream can.
fn has_reply(stream: &UnixStream, signals: &Signals, limit: Option<Duration>) -> bool {
    let mut fds = [PollFd::new(stream, PollFlags::IN), PollFd::new(signals, PollFlags::IN)];
    let limit = limit.and_then(|limit| Timespec::try_from(limit).ok());
    poll(&mut fds, limit.as_ref()).is_ok() && !fds[0].revents().is_empty()
}

fn is_accepted(stream: &UnixStream, signals: &Signals) -> bool {
    let deadline = Instant::now() + ACCEPTS_WITHIN;
    while !has_reply(stream, signals, Some(deadline.saturating_duration_since(Instant::now()))) {
        signals.take().into_iter().for_each(|signal| signals.raise(signal));
        if Instant::now() >= deadline {
            // From then on it can't accept.
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
    Reply::receive(stream).is_ok()
}

fn wait(stream: &UnixStream, signals: &Signals) -> io::Result<u8> {
    let (mut witness, mut due) = (None, Some(Instant::now() + WITNESS_AFTER));
    let pass_on = |witness: &Option<GroupWitness>, last: Option<u8>| {
        let mark = |signal| match witness.as_ref().is_none_or(|it| it.has_had(signal)) {
            true => (signal | Signals::FOR_GROUP) as u8,
            false => signal as u8,
        };
        let caught = signals.take().into_iter().map(mark);
        // If the standby has gone, the next reply tells.
        drop(send_bytes(stream, &Vec::from_iter(caught.chain(last))));
    };
    loop {
        if !has_reply(stream, signals, due.map(|it| it.saturating_duration_since(Instant::now()))) {
            pass_on(&witness, None);
            if due.take_if(|due| *due <= Instant::now()).is_some() {
                witness = GroupWitness::start().ok();
            }
            continue;
        }
        match Reply::receive(stream)? {
            Reply::Accepted => {}
            Reply::Stop(signal) => {
                signals.stop(signal.into(), false);
                pass_on(&witness, Some(RESUMED));
            }
            Reply::Raise(signal) => signals.raise(signal.into()),
            Reply::Exit(code) => return Ok(code),
        }
    }
}

/// Starts a standby for later calls like this one, unless there is one. `program` must call
/// [`stand_by`](super::stand_by). Without one, they are only slower.
pub fn start_standby(sandbox: &Sandbox, arguments: &[OsString], program: &[OsString]) {
    let start = || {
        let session = sandbox.named.as_ref().filter(|_| sandbox.can_be_built_ahead())?;
        let request = Request::new(arguments).ok()?;
        let (folder, name) = socket(session.name.as_ref(), &request)?;
        let spawn = |command: &mut std::process::Command| command.spawn().map(drop);
        let (stream, is_new) =
            background::connect_or_start((&folder, &name), program, spawn).ok()?;
        is_new.then(|| request.send(&stream, &[]))
    };
    start();
}
