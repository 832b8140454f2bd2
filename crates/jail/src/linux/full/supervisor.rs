//! The caller's side of a sandbox, up to the start of its command.

use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::fs::FileType;
use rustix::net::sockopt::{Timeout, set_socket_timeout};
use rustix::process::{self, PidfdFlags};
use stockade_policy::files::Files;

use super::broker::FullView;
use super::host_sockets::{self, OwnSockets};
use super::identity;
use super::namespaces::{SessionNamespaces, spawn_in};
use super::network::PendingNetwork;
use super::overlay::OverlayMount;
use super::processes::{OwnProcesses, SharedProcesses};
use crate::error::Doing;
use crate::linux::broker::{Broker, InitLink, Serving};
use crate::linux::child::message::{Channel, InitRequest, Notice, SharedRef, Start};
use crate::linux::child::program::Program;
use crate::linux::child::{command, filter, init};
use crate::linux::failure::{answer, described, explained, vanished};
use crate::linux::mounts::layer::Layer;
use crate::linux::mounts::plan::{MountPlan, Step};
use crate::linux::mounts::scratch::Scratch;
use crate::linux::process::USUAL_DESCRIPTORS;
use crate::linux::signals::with_all_blocked;
use crate::linux::sys::{self, Errno, Stack};
use crate::linux::tree::cgroup::Cgroup;
use crate::linux::tree::meter::Tree;
use crate::linux::tree::{self, InitHandle, meter};
use crate::linux::{host, landlock, seccomp};
use crate::monitor::{JobControl, TerminalUse};
use crate::{Confinement, Error, Handlers, Launch, Monitor, NetworkObserver};

/// Another command could stop this one's process while it is being set up.
const SETUP_TIMEOUT: Duration = Duration::from_secs(20);

/// A sandbox for one command. Dropping it kills everything inside.
pub struct FullJail {
    pid: i32,
    pub(super) pidfd: OwnedFd,
    init: Channel<InitRequest, Notice>,
    command: Channel<Start, Notice>,
    /// Notices that arrived while the supervisor waited for an answer.
    unread: Vec<Notice>,
    pub(super) scratch: Option<Scratch>,
    /// Where the broker's calls arrive, until it serves them.
    listener: Option<OwnedFd>,
    pub(super) serving: Option<Serving<FullView>>,
    /// Whether the command has yet to be heard to say that its network is made.
    awaits_network: bool,
    pub(super) network: Arc<PendingNetwork>,
    /// Until the broker takes it.
    pub(super) network_observer: Option<Arc<dyn NetworkObserver>>,
    // Init and the command read these, so they are freed only after `drop` has reaped init.
    base: Vec<Step>,
    pub(super) plan: Option<Box<MountPlan>>,
    program: Option<Box<Program>>,
    arguments: Box<init::Arguments>,
    _stack: Stack,
    /// The rules, until the broker takes them.
    pub(super) files: Files,
    pub(super) session: Option<Arc<SessionNamespaces>>,
    pub(super) overlay: Option<OverlayMount>,
    /// Set if it has no PID namespace of its own.
    pub(super) processes: Option<SharedProcesses>,
    /// Dropped after `scratch`, which keeps its overlays mounted.
    pub(super) layer: Option<Layer>,
    pub(super) home: Option<crate::session_home::HomeInUse>,
}

// SAFETY: the only pointers are in `unread`, and lead into values that move with the jail.
unsafe impl Send for FullJail {}

impl FullJail {
    /// Starts making the namespaces, which goes on while the caller resolves its policy.
    pub fn open(direct_network: bool) -> Result<Self, Error> {
        let jail = Self::spawn((None, None), None, !direct_network)?;
        identity::map(jail.pid).and_then(|()| jail.with_base())
    }

    /// The same, in the user namespace of a fork and from its mounts.
    pub fn open_over(overlay: &OverlayMount, direct_network: bool) -> Result<Self, Error> {
        Self::spawn((None, Some(overlay)), None, !direct_network)?.with_base()
    }

    /// The same, in the user and network namespaces of a session.
    pub fn open_in(
        session: &Arc<SessionNamespaces>,
        processes: Option<SharedProcesses>,
    ) -> Result<Self, Error> {
        Self::spawn((Some(session), session.overlay.as_ref()), processes, false)?.with_base()
    }

    fn with_base(mut self) -> Result<Self, Error> {
        self.base = MountPlan::base()?;
        // SAFETY: the jail keeps the steps. If init is gone, its last notice says why.
        let _ = self.init.send(InitRequest::Base(unsafe { SharedRef::new(&self.base[..]) }), &[]);
        Ok(self)
    }

    fn spawn(
        (session, overlay): (Option<&Arc<SessionNamespaces>>, Option<&OverlayMount>),
        processes: Option<SharedProcesses>,
        makes_network: bool,
    ) -> Result<Self, Error> {
        const PREPARE: &str = "prepare the sandbox";
        let (init, init_end) = Channel::pair().doing(PREPARE)?;
        let (command, command_end) = Channel::pair().doing(PREPARE)?;
        let (to_command, from_init) = Channel::pair().doing(PREPARE)?;
        let host = process::pidfd_open(process::getpid(), PidfdFlags::empty()).doing(PREPARE)?;
        let stack = Stack::new().doing(PREPARE)?;
        let arguments = Box::new(init::Arguments {
            supervisor: init_end.inherited(),
            to_command: to_command.inherited(),
            host: host.as_raw_fd(),
            keeper: processes.as_ref().map(SharedProcesses::ids),
            filter: filter::for_init(true),
            command_stack: Stack::new().doing(PREPARE)?,
            shared: Arc::default(),
            command: command::Arguments {
                supervisor: command_end.inherited(),
                init: from_init.inherited(),
                filter: seccomp::chain(
                    seccomp::filter(),
                    seccomp::program(&super::owners::rules(false)),
                ),
                makes_network,
                descriptor_limit: USUAL_DESCRIPTORS.get().copied(),
            },
        });
        if processes.is_some() {
            for channel in [init.as_fd(), command.as_fd()] {
                set_socket_timeout(channel, Timeout::Recv, Some(SETUP_TIMEOUT)).doing(PREPARE)?;
            }
        }
        let own_ids = if processes.is_some() { 0 } else { libc::CLONE_NEWPID };
        // With no exit signal, init stays out of the host's own SIGCHLD handling and `wait` calls.
        let flags = libc::CLONE_NEWUSER | libc::CLONE_NEWPID | libc::CLONE_PIDFD;
        // SAFETY: signals are blocked, and the jail keeps the stack and the arguments. `clone`
        // has just made the descriptor.
        let spawned = with_all_blocked(|_| unsafe {
            match (session, overlay.map(OverlayMount::namespaces)) {
                (Some(session), _) => session.spawn(own_ids, &stack, init::main, &*arguments),
                (_, Some(outer)) => spawn_in(&outer, own_ids, &stack, init::main, &*arguments),
                _ => sys::spawn(flags, &stack, init::main, &*arguments)
                    .map(|(pid, pidfd)| (pid, OwnedFd::from_raw_fd(pidfd))),
            }
        });
        let (pid, pidfd) = spawned.map_err(|errno| explained("create the namespaces", errno))?;
        Ok(Self {
            pid,
            pidfd,
            init,
            command,
            unread: Vec::new(),
            scratch: None,
            listener: None,
            serving: None,
            awaits_network: makes_network,
            network: Arc::default(),
            network_observer: None,
            base: Vec::new(),
            plan: None,
            program: None,
            arguments,
            _stack: stack,
            files: Files::default(),
            session: session.cloned(),
            overlay: overlay.cloned(),
            processes,
            layer: None,
            home: None,
        })
    }

    /// Starts making the mounts. A failure is reported by [`Self::exec`].
    pub fn send_plan(&mut self, plan: MountPlan) {
        let plan = self.plan.get_or_insert(Box::new(plan));
        // SAFETY: the jail keeps the plan. If init is gone, its last notice says why.
        let _ = self.init.send(InitRequest::Build(unsafe { SharedRef::new(&**plan) }), &[]);
    }

    /// Waits until the command has made its own network, if it is to.
    pub(super) fn await_network(&mut self) -> Result<(), Error> {
        if std::mem::take(&mut self.awaits_network)
            && let Some(socket) = answer(&self.command)?.and_then(|mut fds| fds.pop())
        {
            self.network.socket.get_or_init(|| socket);
        }
        Ok(())
    }

    /// Waits until the command's process is confined, short of running anything.
    pub fn await_confinement(&mut self) -> Result<(), Error> {
        if self.scratch.is_some() {
            return Ok(());
        }
        self.await_network()?;
        // When the command fails first, init can only say that it has ended.
        let Some(mut fds) = answer(&self.init)? else {
            return Err(answer(&self.command).err().unwrap_or_else(vanished));
        };
        self.listener = answer(&self.command)?.ok_or_else(vanished)?.pop();
        self.scratch =
            Some(Scratch::new(fds.pop().ok_or(Errno::MFILE).doing("receive the private files")?));
        if self.processes.is_some() {
            let listener = self.listener.as_ref().ok_or(Errno::MFILE).doing("watch the command")?;
            let _ = self.init.send(InitRequest::AwaitHangUp, &[listener.as_raw_fd()]);
            answer(&self.init)?.ok_or_else(vanished)?;
        }
        Ok(())
    }

    fn own_processes(&self) -> Option<OwnProcesses> {
        self.processes.as_ref().map(|shared| shared.of(self.pid))
    }

    /// Runs the command, or nothing at all if any part of its confinement fails.
    pub fn exec(mut self, launch: &Launch<'_>, handlers: Handlers) -> Result<Monitor, Error> {
        let is_shared = self.processes.is_some();
        if is_shared {
            self.await_confinement()?;
            // While it waited, another command may have signalled all that it could see.
            for pid in meter::children(self.pid as u32) {
                let _ = sys::kill(pid as i32, libc::SIGCONT);
            }
        }
        let plan =
            self.plan.as_ref().ok_or(Errno::INVAL).doing("start a sandbox without a plan")?;
        let (abi, is_early) = (plan.landlock.abi, plan.brokering.is_needed_early());
        crate::stdio::refuse_folders(launch.stdio)?;
        let mut owned_nulls = [false; 3];
        for (fd, is_owned_null) in launch.stdio.into_iter().zip(&mut owned_nulls) {
            let found = rustix::fs::fstat(fd).doing("pass on stdio")?;
            let kind = FileType::from_raw_mode(found.st_mode);
            *is_owned_null = kind.is_char_device()
                && found.st_rdev == rustix::fs::makedev(1, 3)
                && found.st_uid == process::geteuid().as_raw();
        }
        let job = JobControl::of(launch)?;
        let mut program = Program::new(launch, &job)?;
        (program.owned_nulls, program.was_exposed) = (owned_nulls, is_shared);
        if program.terminal_use == TerminalUse::Shared {
            program.filter =
                Some(seccomp::apart_from_group(abi >= landlock::SCOPE_ABI && !is_shared));
        }
        if plan.brokering.sockets {
            let last = host_sockets::last_filter();
            program.filter = Some(program.filter.take().into_iter().fold(last, seccomp::chain));
        }
        if launch.limits.are_measured() && !meter::is_available() {
            return Err(Error::new("enforce the limits", Errno::NOTSUP).remedy(host::METER_REMEDY));
        }
        let cgroup = Cgroup::create(&launch.limits)?;
        let entries = cgroup.iter().flat_map(Cgroup::entries);
        let files = launch.stdio.into_iter().chain(launch.extra);
        let fds: Vec<_> = files.chain(entries).map(|fd| fd.as_raw_fd()).collect();
        let program = self.program.insert(Box::new(program));
        // SAFETY: the jail keeps the program. If the command is gone, its last notice says why.
        match self.command.send(unsafe { SharedRef::new(&**program) }, &fds) {
            Err(Errno::PIPE) if is_shared => return Err(vanished().stale(true)),
            Err(Errno::PIPE) => {}
            sent => sent.doing("pass on stdio")?,
        }
        self.await_confinement()?;
        // Its end of the channel closes when it execs. The broker can start while it loads.
        if !is_early {
            answer(&self.command)?;
        }
        self.start_broker(launch, handlers)?;
        if is_early {
            answer(&self.command)?;
        }
        if let Some(serving) = &self.serving {
            serving.broker().note_start();
        }
        // Until then it had the host's memory, and so could not be traced if the host can't.
        if let Some(filter) = self.plan.as_ref().and_then(|plan| plan.filter.as_deref())
            && !self.arguments.shared.is_tracing.load(SeqCst)
        {
            // SAFETY: the jail keeps the plan.
            let _ = self.init.send(InitRequest::Trace(unsafe { SharedRef::new(filter) }), &[]);
        }
        if let Some(layer) = &self.layer {
            layer.tidy();
        }
        Ok(tree::monitor(self, launch.limits, cgroup, job))
    }

    fn start_broker(&mut self, launch: &Launch<'_>, handlers: Handlers) -> Result<(), Error> {
        const START: &str = "start the broker";
        let processes = self.own_processes();
        let (Some(plan), Some(scratch)) = (&self.plan, &self.scratch) else { return Ok(()) };
        let Some(_) = plan.filter else { return Ok(()) };
        let listener = self.listener.take().ok_or(Errno::MFILE).doing(START)?;
        let (brokering, root) = (plan.brokering, scratch.root().doing(START)?);
        let level = FullView {
            copies: plan.copies.clone(),
            brokering,
            root,
            scratch: scratch.device().doing(START)?,
            unmade: Mutex::new((plan.unmade.clone(), Default::default())),
            ungrouped: Mutex::default(),
            network: self.network_observer.take(),
            sockets: brokering.sockets.then(|| OwnSockets::new(brokering.direct_network)),
            processes,
        };
        let init = InitLink::new(&self.init, &self.arguments.shared).doing(START)?;
        let broker = Broker::new(
            (level, std::mem::take(&mut self.files), init),
            launch,
            handlers,
            brokering.traces,
        )?;
        let serving = self.serving.insert(Serving::new(broker).doing(START)?);
        let service = serving.service.clone();
        // If it can't give up its rights it closes the listener, and every write then fails.
        let work = move || sys::drop_capabilities().map_or((), |_| service.serve(listener));
        let thread = std::thread::Builder::new().name("stockade-broker".into());
        serving.first = Some(with_all_blocked(|_| thread.spawn(work)).doing(START)?);
        Ok(())
    }

    /// As `isolation.missing` lists it.
    pub fn missing(&self) -> impl Iterator<Item = &'static str> {
        self.plan.iter().flat_map(|plan| {
            plan.missing
                .iter()
                .copied()
                .chain(plan.filter.as_ref().and(self.arguments.shared.missing()))
        })
    }

    /// Waits for the broker's last call.
    pub fn stop_broker(&mut self) {
        let Some(mut serving) = self.serving.take() else { return };
        serving.stop();
        serving.broker().finish_removals();
    }

    pub(super) fn apply(&mut self, steps: &[Step]) -> Result<(), Error> {
        // SAFETY: the steps are kept until init has answered or gone.
        let _ = self.init.send(InitRequest::Apply(unsafe { SharedRef::new(steps) }), &[]);
        loop {
            match self.init.receive().map(|received| received.map(|received| received.message)) {
                Ok(Some(Notice::Done) | None) => return Ok(()),
                Ok(Some(Notice::Failed(failure))) => return Err(described(failure)),
                Ok(Some(other)) => self.unread.push(other),
                Err(errno) => {
                    self.kill();
                    return Err(Error::new("hear from the sandbox", errno));
                }
            }
        }
    }
}

impl InitHandle for FullJail {
    fn init(&self) -> i32 {
        self.pid
    }

    fn channel(&self) -> &Channel<InitRequest, Notice> {
        &self.init
    }

    fn request(&self, request: InitRequest) {
        match request {
            InitRequest::Broadcast(signal) if self.processes.is_some() => {
                self.tree(u64::MAX).signal(signal)
            }
            _ => _ = self.init.send(request, &[]),
        }
    }

    fn tree(&self, most: u64) -> Tree {
        self.own_processes().map_or_else(|| Tree::under(self.pid, most), |own| own.tree(most))
    }

    fn unread(&mut self) -> Option<&mut Vec<Notice>> {
        Some(&mut self.unread)
    }

    fn is_over_disk_limit(&self) -> bool {
        self.serving.as_ref().is_some_and(|serving| serving.broker().is_over_disk_limit())
    }

    fn bytes_in_files(&self) -> u64 {
        self.scratch.as_ref().map_or(0, |scratch| scratch.bytes())
    }
}

impl Drop for FullJail {
    fn drop(&mut self) {
        self.kill();
        self.stop_broker();
    }
}
