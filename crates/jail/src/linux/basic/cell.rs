//! The caller's side of a sandbox: starts the broker's thread and, from it, the processes.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use rustix::net::Shutdown;
use rustix::process::{self, PidfdFlags};

use stockade_policy::files::Files;

use super::broker::Emulated;
use super::ledger::Ledger;
use super::needs::NESTING_REMEDY;
use super::{command, filter, walls, warden};
use crate::error::Doing;
use crate::linux::broker::{self, Broker, InitLink, Serving};
use crate::linux::cgroup::Cgroup;
use crate::linux::commons::USUAL_DESCRIPTORS;
use crate::linux::failure::vanished;
use crate::linux::landlock;
use crate::linux::message::{Channel, Failure, Notice, Request, Shared, Start};
use crate::linux::meter::Tree;
use crate::linux::program::Program;
use crate::linux::running::{Keeper, Running};
use crate::linux::signals::{self, with_all_blocked};
use crate::linux::sys::{self, Errno, Stack};
use crate::linux::terminal::{Seat, Terminal};
use crate::signals::Signals;
use crate::{Error, Handlers, Launch, Role};

const PREPARE: &str = "prepare the sandbox";

/// Dropping it kills everything inside.
pub struct Cell {
    channel: Channel<Request, Notice>,
    /// Until it is reaped.
    warden: Option<i32>,
    serving: Serving<Emulated>,
    /// Its private folders, and where to find the rest of its private files.
    /// They are slow to measure and may be on disk, so they count only under a limit of the user's.
    private: Option<([PathBuf; 2], Arc<Ledger>)>,
    // The processes read these, so they are freed only after `drop` has seen them go.
    inheritance: Arc<warden::Inheritance>,
    program: Box<Program>,
    stack: Arc<Stack>,
}

impl Cell {
    /// Runs the command, or nothing at all if any part of its confinement fails.
    pub fn start(
        (mut level, files): (Emulated, Files),
        launch: &Launch<'_>,
        handlers: Handlers,
    ) -> Result<Running<Self>, Error> {
        let is_foreground = launch.role == Role::Foreground;
        let terminal = is_foreground.then(|| Terminal::find(launch)).flatten();
        let apart = if launch.role == Role::OwnTerminal { Seat::Leader } else { Seat::Detached };
        let seat = terminal.as_ref().map_or(apart, |terminal| terminal.seat);
        let mut program = Box::new(Program::new(launch, seat)?);
        let signals = is_foreground.then(Signals::catch).transpose()?;
        if let Some(signals) = &signals {
            (program.ignored, program.blocked) = signals::inherited(signals);
        }
        // The warden stops ignoring it, to learn how its children end.
        let mut of_children = [libc::SIG_DFL; 4];
        let _ = sys::disposition(libc::SIGCHLD, &mut of_children);
        program.ignored |=
            u64::from(of_children[0] == libc::SIG_IGN) * sys::signal_bit(libc::SIGCHLD);
        let cgroup = Cgroup::create(&launch.limits);

        let abi = landlock::abi();
        let store = handlers.recorder.as_ref().map(|recorder| recorder.store());
        let outer = level.walls(abi, &files, launch.stdio, store).doing("set up Landlock")?;
        let inner = walls::inner(abi).doing("set up Landlock")?;
        // ABI 1 refuses every rename between folders, which the broker has to make.
        let walls_broker = abi >= landlock::USABLE_ABI;
        let (channel, init_end) = Channel::pair().doing(PREPARE)?;
        let (command, command_end) = Channel::<Start, Notice>::pair().doing(PREPARE)?;
        let host = process::pidfd_open(process::getpid(), PidfdFlags::empty()).doing(PREPARE)?;
        let inheritance = Arc::new(warden::Inheritance {
            supervisor: init_end.inherited(),
            host: host.as_raw_fd(),
            init: AtomicI32::new(0),
            init_stack: Stack::new().doing(PREPARE)?,
            command_stack: Stack::new().doing(PREPARE)?,
            command: command::Inheritance {
                supervisor: command_end.inherited(),
                outer: (!walls_broker).then_some(outer.0),
                inner: inner.0,
                filter: filter::build(abi, level.holds_sockets(host.as_fd())),
                descriptor_limit: USUAL_DESCRIPTORS.get().copied(),
                shared: Arc::default(),
            },
        });
        let private = launch.limits.memory.map(|_| level.private_files());
        let init = InitLink::new(&channel, &inheritance.command.shared).doing(PREPARE)?;
        let broker = Broker::new((level, files, init), launch.stdio, handlers)?;
        let serving = Serving::new(broker).doing(PREPARE)?;
        let stack = Arc::new(Stack::new().doing(PREPARE)?);
        let mut cell =
            Self { channel, warden: None, serving, private, inheritance, program, stack };

        let entries = cgroup.iter().flat_map(Cgroup::entries);
        let fds: Vec<_> =
            launch.stdio.into_iter().chain(entries).map(|fd| fd.as_raw_fd()).collect();
        // SAFETY: the cell keeps the program.
        command.send(unsafe { Shared::new(&*cell.program) }, &fds).doing("pass on stdio")?;

        let (tell, told) = mpsc::channel();
        let (given, stack) = (cell.inheritance.clone(), cell.stack.clone());
        let (broker, bell) = (cell.serving.broker.clone(), cell.serving.bell.clone());
        let work = move || {
            let warden = drop_privileges(walls_broker.then_some(&outer)).and_then(|()| {
                // SAFETY: this thread has every signal blocked, and the cell keeps the stack and
                // the inheritance. With no exit signal, the host's own `wait` calls pass it over.
                unsafe { sys::spawn(0, &stack, warden::main, &*given) }.doing("start the warden")
            });
            drop((init_end, command_end, host, outer, inner));
            let pid = warden.as_ref().ok().map(|&(pid, _)| pid);
            match warden.and_then(|_| confinement(&command)) {
                Ok(listener) => {
                    let _ = tell.send((pid, Ok(())));
                    broker.level.init.store(given.init.load(SeqCst), SeqCst);
                    broker.serve(listener, bell);
                }
                Err(failure) => drop(tell.send((pid, Err(failure)))),
            }
        };
        let thread = std::thread::Builder::new().name("stockade-broker".into());
        cell.serving.first =
            Some(with_all_blocked(|_| thread.spawn(work)).doing("start the broker")?);
        let started;
        (cell.warden, started) = told.recv().map_err(|_| vanished())?;
        started?;
        // Until it exec'd it had the host's memory, and so could not be traced if the host can't.
        let command::Inheritance { shared, filter, .. } = &cell.inheritance.command;
        if !shared.is_tracing.load(SeqCst) {
            // SAFETY: the cell keeps the inheritance.
            cell.request(Request::Trace(unsafe { Shared::new(&filter[..]) }));
        }
        Ok(Running::start(cell, launch.limits, cgroup, signals, terminal))
    }

    /// Waits for the broker's last call. Call it once the command has ended.
    pub fn stop_broker(&mut self) -> &Broker<Emulated> {
        self.serving.stop();
        &self.serving.broker
    }

    /// What a signal could still do to a call, as `isolation.missing` lists it.
    pub fn missing(&self) -> Option<&'static str> {
        self.inheritance.command.shared.missing()
    }

    fn broadcast(&self, signal: i32) {
        // Without the warden, init's id may be another's by now.
        for pid in self.warden.iter().flat_map(|_| Tree::under(self.init(), u64::MAX).pids()) {
            let _ = sys::kill(pid as i32, signal);
        }
    }
}

/// Of the calling thread alone, and of the processes that it starts.
fn drop_privileges(ruleset: Option<&sys::Fd>) -> Result<(), Error> {
    (0..).map_while(|capability| sys::drop_from_bounding_set(capability).ok()).for_each(drop);
    broker::drop_capabilities().doing("drop capabilities")?;
    sys::no_new_privileges().doing("set no_new_privs")?;
    let restricted = ruleset.map(|ruleset| sys::landlock_restrict(ruleset.0));
    restricted.transpose().map(drop).doing("enforce Landlock")
}

/// Waits until the command has exec'd, which closes its channel, and gives its filter's listener.
fn confinement(command: &Channel<Start, Notice>) -> Result<OwnedFd, Error> {
    let mut listener = None;
    while let Some(received) = command.receive().doing("hear from the sandbox")? {
        match received.into_owned() {
            (Notice::Failed(Failure::Stage(stage, errno @ (Errno::BUSY | Errno::NOSYS))), _) => {
                return Err(Error::new(stage, errno).remedy(NESTING_REMEDY));
            }
            (Notice::Failed(Failure::Stage(stage, errno)), _) => {
                return Err(Error::new(stage, errno));
            }
            (_, mut fds) => listener = fds.pop(),
        }
    }
    listener.ok_or_else(vanished)
}

impl Keeper for Cell {
    fn init(&self) -> i32 {
        self.inheritance.init.load(SeqCst)
    }

    fn channel(&self) -> &Channel<Request, Notice> {
        &self.channel
    }

    fn request(&self, request: Request) {
        if let Request::Broadcast(signal) = request {
            return self.broadcast(signal);
        }
        let _ = self.channel.send(request, &[]);
        if let Request::Terminate = request {
            [libc::SIGTERM, libc::SIGCONT].into_iter().for_each(|signal| self.broadcast(signal));
        }
    }

    fn bytes_in_files(&self) -> u64 {
        let Some((folders, ledger)) = &self.private else { return 0 };
        let (mut waiting, mut bytes) = ([&folders[..], &ledger.temporaries()].concat(), 0);
        while let Some(path) = waiting.pop() {
            let Ok(found) = path.symlink_metadata() else { continue };
            bytes += found.blocks() * 512;
            let entries = found.is_dir().then(|| path.read_dir()).into_iter().flatten().flatten();
            waiting.extend(entries.flatten().map(|entry| entry.path()));
        }
        bytes
    }

    fn kill(&mut self) {
        let Some(warden) = self.warden.take() else { return };
        // The channel closes once both init and the warden have gone, and so everything else.
        let _ = rustix::net::shutdown(&self.channel, Shutdown::Write);
        while let Ok(Some(_)) = self.channel.receive() {}
        sys::reap(warden);
    }
}

impl Drop for Cell {
    fn drop(&mut self) {
        self.kill();
        self.stop_broker();
    }
}
