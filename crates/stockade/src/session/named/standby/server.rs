//! The standby's own side.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use stockade_jail::socket::is_outside_any_sandbox;
use stockade_jail::{SignalState, inherited_from};

use super::super::ahead::{NextCall, Shape};
use super::super::background::OwnSocket;
use super::messages::{Reply, Request};
use super::relay::Relay;
use crate::{Command, Error, NamedSession, Sandbox};

/// It looks whether its sandbox is still current after the first pause, and then ever less often.
const PAUSES: (Duration, Duration) = (Duration::from_millis(10), Duration::from_secs(2));
/// It ends so long after its last call, if the session has not ended by then.
const IDLE: Duration = Duration::from_secs(600);
/// The same while it has no sandbox, so that a workspace's watches go to the session that is in use.
const IDLE_WITHOUT_SANDBOX: Duration = Duration::from_secs(3);
/// A caller sends its request at once.
const REQUEST_WITHIN: Duration = Duration::from_secs(1);

/// How long the caller is given to exit, and then its parent to hear of that.
const EXITS_WITHIN: Timespec = Timespec { tv_sec: 0, tv_nsec: 2_000_000 };
const WAKES_WITHIN: Duration = Duration::from_micros(300);

/// One `run --session`, as its front end understands it.
pub trait Invocation: Sized {
    /// `None` for any other command line.
    fn parse(arguments: &[OsString]) -> Option<Self>;

    /// What it is to run, and where.
    fn parts(&mut self) -> (&mut Sandbox, &Command);

    /// Runs it, prints the outcome to this process's streams, and gives the exit status.
    fn run(self) -> u8;
}

struct Standby {
    relay: Relay,
    null: File,
    inherited: Option<String>,
    signals: SignalState,
}

/// What has become of a connection.
enum Outcome {
    Declined,
    Served,
    /// This process is to end. It may owe a caller its status, and its session a supervisor.
    Last(Option<(Arc<UnixStream>, u8, NamedSession)>),
}

/// The whole life of the program that [`start_standby`](super::start_standby) is given. Call it
/// before opening anything: it closes every descriptor above 2.
pub fn stand_by<I: Invocation>() -> Result<(), Error> {
    let failure = || Error::io("wait for the session's calls");
    let socket = OwnSocket::take(OwnSocket::path()?).map_err(failure())?;
    SignalState::reset_reserved();
    let listener = Arc::new(socket.listener.try_clone().map_err(failure())?);
    // A caller is told of the process that has last listened as its peer.
    rustix::net::listen(&listener, -1).map_err(io::Error::from).map_err(failure())?;
    listener.set_nonblocking(true).map_err(failure())?;
    let standby = Standby {
        inherited: inherited_from(rustix::process::getpid()),
        signals: SignalState::own(),
        relay: Relay::start(Arc::downgrade(&listener))?,
        null: File::options().read(true).write(true).open("/dev/null").map_err(failure())?,
    };
    standby.release_stdio().map_err(failure())?;
    NextCall::enable(true);
    let last = standby.serve::<I>(&socket);
    drop((socket, listener));
    NextCall::enable(false);
    if let Some((caller, code, session)) = last {
        drop(Reply::Exit(code).send(&caller));
        session.wait_for_jobs();
    }
    Ok(())
}

impl Standby {
    fn serve<I: Invocation>(
        &self,
        socket: &OwnSocket,
    ) -> Option<(Arc<UnixStream>, u8, NamedSession)> {
        let (mut last_call, mut last_ready, mut pause) = (Instant::now(), Instant::now(), PAUSES.0);
        loop {
            match NextCall::with(|next| wait(next, socket, pause))? {
                [_, true, _] => return None,
                [true, ..] => {
                    let Ok((stream, _)) = socket.listener.accept() else { continue };
                    match self.answer::<I>(stream) {
                        Outcome::Declined => continue,
                        Outcome::Served => (last_call, pause) = (Instant::now(), PAUSES.0),
                        Outcome::Last(last) => return last,
                    }
                    last_ready = last_call;
                }
                [.., true] => {
                    NextCall::with(NextCall::give_way);
                    (last_ready, pause) = (Instant::now(), PAUSES.0);
                    continue;
                }
                _ => pause = PAUSES.1.min(pause * 2),
            }
            if last_call.elapsed() > IDLE || socket.is_replaced() {
                return None;
            }
            // The next call finds out for itself why no sandbox can be built.
            NextCall::with(NextCall::replenish)?.ok()?;
            if NextCall::with(|next| {
                next.is_ready() || !next.can_build() && next.fds()[0].is_some()
            })? {
                last_ready = Instant::now();
            } else if last_ready.elapsed() > IDLE_WITHOUT_SANDBOX {
                return None;
            }
        }
    }

    fn answer<I: Invocation>(&self, stream: UnixStream) -> Outcome {
        let inspected = self.relay.inspect(&stream);
        let receive = || {
            stream.set_read_timeout(Some(REQUEST_WITHIN))?;
            Request::receive(&stream)
        };
        // The call that started this process may have ended, but nobody else could connect first.
        let is_first = !holds(NextCall::expects_any);
        let received = (is_first || is_outside_any_sandbox(&stream)).then(receive);
        let Some(Ok((request, stdio))) = received else { return Outcome::Declined };
        let Some(mut invocation) = I::parse(&request.arguments) else { return Outcome::Declined };
        let (sandbox, command) = invocation.parts();
        if !sandbox.can_be_built_ahead() || !holds(NextCall::can_build) {
            return Outcome::Declined;
        }
        sandbox.variables = Some(request.variables);
        let mut shape = Shape {
            sandbox: sandbox.clone(),
            current: request.current.into(),
            has_shell: command.shell.is_some(),
            taps_stderr: false,
        };
        let (Some(session), [stdin, stdout, stderr]) = (&sandbox.named, &stdio[..]) else {
            if !is_first {
                return Outcome::Declined;
            }
            NextCall::with(|next| next.expect(shape));
            return Outcome::Served;
        };
        // A caller that differs starts another standby, which is like it.
        let callers = inspected.recv().ok().flatten();
        let is_alike = callers.is_some() && callers == self.inherited;
        if !is_alike || !self.signals.take_over(SignalState(request.signals)) {
            return Outcome::Last(None);
        }
        let accept = || {
            std::env::set_current_dir(&shape.current)?;
            set_stdio([stdin.as_fd(), stdout.as_fd(), stderr.as_fd()])?;
            Reply::Accepted.send(&stream)
        };
        if accept().is_err() {
            return Outcome::Last(None);
        }
        drop(stdio);
        shape.taps_stderr = crate::run::needs_broker(command);
        NextCall::with(|next| next.expect(shape));
        let (session, stream) = (session.clone(), Arc::new(stream));

        let relaying = self.relay.begin(&stream);
        let code = invocation.run();
        let is_released = self.release_stdio().is_ok();
        drop(relaying);
        if !is_released || !holds(NextCall::has_ended_cleanly) {
            return Outcome::Last(Some((stream, code, session)));
        }
        drop(Reply::Exit(code).send(&stream));
        // Clearing up would take the core on which the caller is exiting.
        let _ = poll(&mut [PollFd::new(&stream, PollFlags::empty())], Some(&EXITS_WITHIN));
        std::thread::sleep(WAKES_WITHIN);
        Outcome::Served
    }

    /// What could not be written to one caller must not reach the next.
    fn release_stdio(&self) -> io::Result<()> {
        let _ = io::stdout().flush();
        set_stdio([self.null.as_fd(); 3])?;
        io::stdout().flush()
    }
}

fn set_stdio([stdin, stdout, stderr]: [BorrowedFd<'_>; 3]) -> io::Result<()> {
    Ok(dup2_stdin(stdin).and(dup2_stdout(stdout)).and(dup2_stderr(stderr))?)
}

/// Whether there is a caller, whether the session has ended, and whether its layer is wanted.
fn wait(next: &NextCall, socket: &OwnSocket, limit: Duration) -> [bool; 3] {
    let [holder, lease] = next.fds();
    let all = [Some(socket.listener.as_fd()), holder, lease];
    let watched = all.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN));
    let mut fds = Vec::from_iter(watched);
    let _ = poll(&mut fds, Timespec::try_from(limit).ok().as_ref());
    let mut ready = fds.iter().map(|fd| !fd.revents().is_empty());
    all.map(|fd| fd.and_then(|_| ready.next()) == Some(true))
}

fn holds(condition: fn(&NextCall) -> bool) -> bool {
    NextCall::with(|next| condition(next)) == Some(true)
}
