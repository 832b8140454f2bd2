//! The caller's side of a sandbox: starts the broker's thread and, from it, the processes.

use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use rustix::net::Shutdown;
use rustix::process::{self, PidfdFlags};
use stockade_policy::files::Files;
use stockade_policy::{IsolationLevel, Policy};

use super::broker::BasicView;
use super::claims::ClaimLog;
use super::home::Home;
use super::requirements::missing;
use super::{BasicResources, filter, rulesets};
use crate::error::Doing;
use crate::linux::broker::{Broker, InitLink, Serving};
use crate::linux::child::message::{Channel, Failure, InitRequest, Notice, SharedRef, Start};
use crate::linux::child::program::Program;
use crate::linux::child::{self, basic_command, reaper};
use crate::linux::failure::vanished;
use crate::linux::landlock;
use crate::linux::mounts::layer::Layer;
use crate::linux::process::USUAL_DESCRIPTORS;
use crate::linux::signals::{is_ignored, with_all_blocked};
use crate::linux::sys::{self, Errno, Stack};
use crate::linux::tree::cgroup::Cgroup;
use crate::linux::tree::meter::Tree;
use crate::linux::tree::{self, InitHandle};
use crate::monitor::JobControl;
use crate::{Confinement, Error, Handlers, Launch, Monitor, PolicySwitch, PrivateFiles};

const PREPARE: &str = "prepare the sandbox";

/// Dropping it kills everything inside.
pub struct BasicJail {
    channel: Channel<InitRequest, Notice>,
    /// Until it is reaped.
    reaper: Option<i32>,
    serving: Serving<BasicView>,
    /// Its private folders, and where to find the rest of its private files.
    /// They are slow to measure and may be on disk, so they count only under a limit of the user's.
    private: Option<([PathBuf; 2], Arc<ClaimLog>)>,
    // The processes read these, so they are freed only after `drop` has seen them go.
    arguments: Arc<reaper::Arguments>,
    program: Box<Program>,
    stack: Arc<Stack>,
    /// Dropped before the layer, which holds it.
    home: Home,
    layer: Option<Layer>,
    resources: BasicResources,
}

impl BasicJail {
    /// Runs the command, or nothing at all if any part of its confinement fails.
    pub fn start(
        (level, files, home): (BasicView, Files, Home),
        (layer, resources): (Option<Layer>, BasicResources),
        launch: &Launch<'_>,
        handlers: Handlers,
    ) -> Result<Monitor, Error> {
        crate::stdio::refuse_folders(launch.stdio)?;
        let job = JobControl::of(launch)?;
        let mut program = Box::new(Program::new(launch, &job)?);
        // The reaper stops ignoring it, to learn how its children end.
        program.ignored |= u64::from(is_ignored(libc::SIGCHLD)) * sys::signal_bit(libc::SIGCHLD);
        let cgroup = Cgroup::create(&launch.limits)?;

        let abi = landlock::abi();
        let store = handlers.recorder.as_ref().map(|recorder| recorder.store());
        let outer = level.ruleset(abi, &files, launch.stdio, store).doing("set up Landlock")?;
        let inner = rulesets::inner(abi).doing("set up Landlock")?;
        // ABI 1 refuses every rename between folders, which the broker has to make.
        let confines_broker = abi >= landlock::USABLE_ABI;
        let (channel, init_end) = Channel::pair().doing(PREPARE)?;
        let (command, command_end) = Channel::<Start, Notice>::pair().doing(PREPARE)?;
        let host = process::pidfd_open(process::getpid(), PidfdFlags::empty()).doing(PREPARE)?;
        let (has_peers, has_loopback) = (level.peers.is_some(), resources.loopback.is_some());
        let mut filter = filter::build(abi, handlers.stderr.is_some(), has_peers, has_loopback);
        if launch.limits.disk.is_some() {
            filter = crate::linux::broker::disk::add_to(filter);
        }
        let arguments = Arc::new(reaper::Arguments {
            supervisor: init_end.inherited(),
            host: host.as_raw_fd(),
            init: AtomicI32::new(0),
            init_stack: Stack::new().doing(PREPARE)?,
            init_filter: child::filter::for_init(false),
            filter: child::filter::for_reaper(),
            command_stack: Stack::new().doing(PREPARE)?,
            command: basic_command::Arguments {
                supervisor: command_end.inherited(),
                outer: (!confines_broker).then_some(outer.0),
                inner: inner.0,
                filter,
                descriptor_limit: USUAL_DESCRIPTORS.get().copied(),
                shared: Arc::default(),
            },
        });
        let private = launch.limits.memory.map(|_| level.private_files(&files));
        let init = InitLink::new(&channel, &arguments.command.shared).doing(PREPARE)?;
        let traces = level.traces;
        let broker = Broker::new((level, files, init), launch, handlers, traces)?;
        let serving = Serving::new(broker).doing(PREPARE)?;
        let stack = Arc::new(Stack::new().doing(PREPARE)?);
        let mut jail = Self {
            channel,
            reaper: None,
            serving,
            private,
            arguments,
            program,
            stack,
            home,
            layer,
            resources,
        };

        let entries = cgroup.iter().flat_map(Cgroup::entries);
        let files = launch.stdio.into_iter().chain(launch.extra);
        let fds: Vec<_> = files.chain(entries).map(|fd| fd.as_raw_fd()).collect();
        // SAFETY: the jail keeps the program.
        command.send(unsafe { SharedRef::new(&*jail.program) }, &fds).doing("pass on stdio")?;

        let (tell, told) = mpsc::channel();
        let (given, stack) = (jail.arguments.clone(), jail.stack.clone());
        let service = jail.serving.service.clone();
        let work = move || {
            let reaper = drop_privileges(confines_broker.then_some(&outer)).and_then(|()| {
                // SAFETY: this thread has every signal blocked, and the jail keeps the stack and
                // the arguments. With no exit signal, the host's own `wait` calls pass it over.
                unsafe { sys::spawn(0, &stack, reaper::main, &*given) }.doing("start the reaper")
            });
            drop((init_end, command_end, host, outer, inner));
            let pid = reaper.as_ref().ok().map(|&(pid, _)| pid);
            match reaper.and_then(|_| confinement(&command)) {
                Ok(listener) => {
                    service.broker.get().level.begin(given.init.load(SeqCst));
                    let _ = tell.send((pid, Ok(())));
                    service.serve(listener);
                }
                Err(failure) => drop(tell.send((pid, Err(failure)))),
            }
        };
        let thread = std::thread::Builder::new().name("stockade-broker".into());
        jail.serving.first =
            Some(with_all_blocked(|_| thread.spawn(work)).doing("start the broker")?);
        let started;
        (jail.reaper, started) = told.recv().map_err(|_| vanished())?;
        started?;
        // Until it exec'd it had the host's memory, and so could not be traced if the host can't.
        let basic_command::Arguments { shared, filter, .. } = &jail.arguments.command;
        if !shared.is_tracing.load(SeqCst) {
            // SAFETY: the jail keeps the arguments.
            jail.request(InitRequest::Trace(unsafe { SharedRef::new(&filter[..]) }));
        }
        Ok(tree::monitor(jail, launch.limits, cgroup, job))
    }
}

/// Of the calling thread alone, and of the processes that it starts.
fn drop_privileges(ruleset: Option<&sys::Fd>) -> Result<(), Error> {
    (0..).map_while(|capability| sys::drop_from_bounding_set(capability).ok()).for_each(drop);
    sys::drop_capabilities().doing("drop capabilities")?;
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
                return Err(crate::linux::host::listener_failure(stage, errno.into()));
            }
            (Notice::Failed(Failure::Stage(stage, errno)), _) => {
                return Err(Error::new(stage, errno));
            }
            (_, mut fds) => listener = fds.pop(),
        }
    }
    listener.ok_or_else(vanished)
}

impl InitHandle for BasicJail {
    fn init(&self) -> i32 {
        self.arguments.init.load(SeqCst)
    }

    fn channel(&self) -> &Channel<InitRequest, Notice> {
        &self.channel
    }

    fn request(&self, request: InitRequest) {
        match request {
            InitRequest::Broadcast(signal) => self.tree(u64::MAX).signal(signal),
            _ => _ = self.channel.send(request, &[]),
        }
    }

    fn is_over_disk_limit(&self) -> bool {
        self.serving.broker().is_over_disk_limit()
    }

    /// Without the reaper, init's id may be another's by now.
    fn tree(&self, most: u64) -> Tree {
        self.reaper.map(|_| Tree::under(self.init(), most)).unwrap_or_default()
    }

    fn bytes_in_files(&self) -> u64 {
        let Some((folders, claims)) = &self.private else { return 0 };
        let (mut waiting, mut bytes) = ([&folders[..], &claims.temporaries()].concat(), 0);
        while let Some(path) = waiting.pop() {
            let Ok(found) = path.symlink_metadata() else { continue };
            bytes += found.blocks() * 512;
            let entries = found.is_dir().then(|| path.read_dir()).into_iter().flatten().flatten();
            waiting.extend(entries.flatten().map(|entry| entry.path()));
        }
        bytes + claims.bytes_in_segments()
    }
}

impl Confinement for BasicJail {
    fn isolation(&self) -> (IsolationLevel, Vec<String>) {
        let missing = missing(self.resources.loopback.is_none()).into_iter();
        let of_signals = self.arguments.command.shared.missing();
        (IsolationLevel::Basic, missing.chain(of_signals).map(Into::into).collect())
    }

    fn kill(&mut self) {
        let Some(reaper) = self.reaper.take() else { return };
        self.serving.broker().level.end();
        // The channel closes once both init and the reaper have gone, and so everything else.
        let _ = rustix::net::shutdown(&self.channel, Shutdown::Write);
        while let Ok(Some(_)) = self.channel.receive() {}
        sys::reap(reaper);
    }

    fn follow(
        &mut self,
        (_, new): (&Files, &Files),
        switch: &mut dyn PolicySwitch,
    ) -> Result<Vec<Error>, Error> {
        const FOLLOW: &str = "follow the new grants";
        let mut paused = self.serving.service.broker.pause(|| switch.while_waiting());
        let level = paused.broker.level.clone();
        let hidden = level.hidden_under(&paused.broker.files, new)?;
        self.serving.replace_threads().doing(FOLLOW)?;
        let handlers = switch.switch().doing(FOLLOW)?;
        level.follow(hidden, new).doing(FOLLOW)?;
        paused.broker = paused.broker.following(new.clone(), handlers).into();
        Ok(Vec::from_iter(self.home.follow(new).doing("update the private home folder").err()))
    }

    fn private_files(&mut self, policy: &Policy) -> PrivateFiles {
        self.serving.stop();
        let broker = self.serving.broker();
        broker.level.end();
        let left = match broker.level.has_written() {
            true => self.home.private_files(&policy.files, self.layer.as_ref()),
            false => PrivateFiles::default(),
        };
        broker.write_drafts();
        broker.finish_removals();
        let copies = broker.level.private_copies();
        let read_copies = stockade_fs::lock(&broker.level.read_copies).iter().cloned().collect();
        let (prefix, private_names) = (Some(self.home.root.clone()), broker.private_names());
        PrivateFiles { copies, read_copies, prefix, private_names, ..left }
    }
}

impl Drop for BasicJail {
    fn drop(&mut self) {
        self.kill();
        self.serving.stop();
    }
}
