//! Builds the sandbox for a named session's next call, in a process that makes one after another.
//!
//! The next call is taken to be like the last. Until it comes, the session has only lent its
//! namespaces, and the cache layer is given up to any command that wants it.

use std::cell::RefCell;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use stockade_fs::lock;
use stockade_guard::SessionWatch;
use stockade_jail::{LayerLease, first_free_layer, reclaim_layers};

use super::client::{self, NamedCall};
use super::messages::Opening;
use crate::config::Config;
use crate::run::{self, Execution, Opened, Prepared, Shared, Spare};
use crate::session::questions::{AskOptions, Questions, RunOwner, RunningCommand};
use crate::shell::NewBash;
use crate::state::live_runs::has_missed;
use crate::{Command, Error, Report, Sandbox, Status};

/// What a run that is in no [`Session`](crate::Session) needs before its sandbox is built.
pub struct Participant {
    /// The options, with `questions` as their asker.
    pub sandbox: Sandbox,
    pub questions: Arc<Questions<RunOwner>>,
    pub running: Arc<RunningCommand>,
    /// The same as in [`NamedCall`].
    pub holder: Option<UnixStream>,
}

impl Participant {
    pub fn new(sandbox: &Sandbox, command: &Command) -> Self {
        let owner = match (&sandbox.named, sandbox.agent) {
            (Some(named), _) => RunOwner::call(&named.name),
            (None, Some(preset)) => RunOwner::agent(preset.name),
            (None, None) => RunOwner::plain(),
        };
        let questions = Questions::new(owner, AskOptions::of(sandbox));
        let running = Arc::new(questions.commands.begin(command.text(), None));
        let sandbox = Sandbox { asker: questions.clone(), ..sandbox.clone() };
        Self { sandbox, questions, running, holder: None }
    }

    /// `None` unless it is in a named session.
    pub fn call(&self) -> Option<NamedCall<'_>> {
        Some(NamedCall {
            session: self.sandbox.named.as_ref()?,
            options: AskOptions::of(&self.sandbox),
            running: self.running.clone(),
            holder: Mutex::default(),
        })
    }
}

/// All that a sandbox is built for, but for the variables.
#[derive(Clone)]
pub struct Shape {
    pub sandbox: Sandbox,
    pub current: PathBuf,
    pub has_shell: bool,
    pub taps_stderr: bool,
}

impl Shape {
    fn fits(&self, other: &Self) -> bool {
        (&self.current, self.has_shell, self.taps_stderr)
            == (&other.current, other.has_shell, other.taps_stderr)
            && self.sandbox.has_options_of(&other.sandbox)
    }
}

struct Ready {
    spare: Spare,
    participant: Participant,
}

static NEXT: Mutex<Option<NextCall>> = Mutex::new(None);

/// The fields are dropped in their order, so the layer is free when the lease ends.
#[derive(Default)]
pub struct NextCall {
    ready: Option<Ready>,
    /// The last command, which is cleared away once its caller has had its answer.
    ended: Option<Execution>,
    lease: Option<LayerLease>,
    /// The folder of the cache layers, and the first that was free for the last spare.
    layer: Option<(PathBuf, u32)>,
    /// It hangs up when the session ends.
    holder: Option<UnixStream>,
    shape: Option<Shape>,
    /// `None` once it has failed to watch something.
    watcher: Option<Arc<SessionWatch>>,
    new_bash: NewBash,
    has_ended_cleanly: bool,
}

impl NextCall {
    /// Makes this process one that builds ahead, or with `false` frees all that it has built.
    pub fn enable(is_enabled: bool) {
        *lock(&NEXT) =
            is_enabled.then(|| Self { watcher: Some(Arc::default()), ..Self::default() });
    }

    /// `None` unless this process builds ahead. It is locked meanwhile.
    pub fn with<T>(work: impl FnOnce(&mut Self) -> T) -> Option<T> {
        lock(&NEXT).as_mut().map(work)
    }

    /// Says what the present call is like, or else the next.
    pub fn expect(&mut self, shape: Shape) {
        if !self.shape.as_ref().is_some_and(|last| last.fits(&shape)) {
            self.ready = None;
        }
        (self.shape, self.has_ended_cleanly) = (Some(shape), false);
    }

    pub fn expects_any(&self) -> bool {
        self.shape.is_some()
    }

    pub fn is_ready(&self) -> bool {
        self.ready.is_some()
    }

    /// False if no sandbox would ever be current.
    pub fn can_build(&self) -> bool {
        self.watcher.is_some()
    }

    /// Whether the present call has run, and has left nothing that could still use its streams.
    pub fn has_ended_cleanly(&self) -> bool {
        self.has_ended_cleanly
    }

    /// The first is readable when the session has ended, and the second when it must give way.
    pub fn fds(&self) -> [Option<BorrowedFd<'_>>; 2] {
        [self.holder.as_ref().map(AsFd::as_fd), self.lease.as_ref().map(AsFd::as_fd)]
    }

    /// Frees the cache layer.
    pub fn give_way(&mut self) {
        (self.ready, self.ended) = (None, None);
        self.lease = None;
    }

    /// Builds a sandbox, unless there is a current one. It takes no later cache layer than the last
    /// call's, and none that another process is waiting for.
    pub fn replenish(&mut self) -> Result<(), Error> {
        self.ended = None;
        // What the first build was the first to look at is watched only from then on.
        for _ in 0..3 {
            if self.is_current() {
                break;
            }
            self.ready = None;
            if self.watcher.take_if(|watcher| !watcher.detector.is_complete()).is_none() {
                self.build()?;
            }
            if self.ready.is_none() {
                self.give_way();
                break;
            }
        }
        Ok(())
    }

    fn is_current(&mut self) -> bool {
        let Some((Ready { spare, .. }, watcher)) = self.ready.as_mut().zip(self.watcher.as_ref())
        else {
            return false;
        };
        let context = &spare.prepared.context;
        !has_missed(&context.policy.places.state, context.settings_read_at)
            && self.layer.iter().all(|(layers, own)| first_free_layer(layers, *own) == *own)
            && spare.is_current(watcher)
    }

    fn build(&mut self) -> Result<(), Error> {
        let Some((shape, watcher)) = self.shape.as_ref().zip(self.watcher.as_ref()) else {
            return Ok(());
        };
        if let Some((layers, last)) = &self.layer {
            let lease = self.lease.insert(lease(layers)?);
            if lease.is_reclaimed() || first_free_layer(layers, last.saturating_add(1)) > *last {
                return Ok(());
            }
        }
        let command = Command { shell: shape.has_shell.then(String::new), ..Command::shell("") };
        let mut participant = Participant::new(&shape.sandbox, &command);
        let Some(call) = participant.call() else { return Ok(()) };
        let (taps_stderr, found) = (shape.taps_stderr, RefCell::default());
        let borrowing = Borrowing { call, watcher, taps_stderr, found };
        std::env::set_current_dir(&shape.current)
            .map_err(Error::io("enter the caller's folder"))?;
        let spare = run::at_best_level(|| Spare::new(&participant.sandbox, &command, &borrowing));
        // An idle process is to keep no file system from being unmounted.
        let _ = std::env::set_current_dir("/");
        let Found { holder, layer } = borrowing.found.into_inner();
        participant.holder = lock(&borrowing.call.holder).take();
        (self.lease, self.layer) = layer.unzip();
        let mut spare = spare?;
        self.holder = holder;
        self.ready = spare.get_ready()?.then_some(Ready { spare, participant });
        Ok(())
    }

    /// Joins the session with the sandbox that was built ahead, if that is fit for this call.
    pub fn take(
        &mut self,
        sandbox: &Sandbox,
        command: &Command,
    ) -> Option<(Participant, Prepared)> {
        (self.ended, self.lease) = (None, None);
        let earlier_layers = self.layer.as_ref().filter(|(_, own)| *own > 0 && self.is_ready());
        let _reclaimed = earlier_layers.and_then(|(layers, _)| reclaim_layers(layers));
        let (is_current, holder) = (self.is_current(), self.holder.take());
        let Ready { spare, participant } = self.ready.take().filter(|_| is_current)?;
        let mut prepared = spare.prepared;
        let context = &mut prepared.context;
        let matters = |name: &_, value: &_| context.policy.takes_variable(name, value);
        if !context.host.take_variables(sandbox.variables.as_ref()?, matters) {
            return None;
        }
        context.sandbox.variables.clone_from(&sandbox.variables);
        let begin = client::begin(command, context.policy.mode);
        let accepted = client::ask(holder?, &begin).ok()?.ok()?.accepted;
        context.policy.warnings.extend(accepted.warning);
        if let Some((shell, state)) = prepared.shell.as_mut().zip(accepted.shell) {
            (shell.state, shell.new_bash) =
                (command.takes_from(&state, false), self.new_bash.clone());
        }
        participant.running.set_text(command.text());
        Some((participant, prepared))
    }

    /// Takes a command that has ended and left no job.
    pub fn keep_ended(&mut self, mut execution: Execution, result: &Result<Report, Error>) {
        execution.monitor.release_caller();
        // The output of one that was ended may still be on its way to a reader that has stalled.
        self.has_ended_cleanly = result.as_ref().is_ok_and(|it| it.status == Status::Exited);
        self.layer = execution.context.layers.clone().map(|layers| (layers, u32::MAX));
        self.lease = self.layer.as_ref().and_then(|(layers, _)| lease(layers).ok());
        self.ended = Some(execution).filter(|_| self.lease.is_some() == self.layer.is_some());
    }
}

fn lease(layers: &Path) -> Result<LayerLease, Error> {
    LayerLease::open(layers).map_err(Error::io("offer the cache layer to other commands"))
}

/// A call whose command is not known yet.
struct Borrowing<'a> {
    call: NamedCall<'a>,
    watcher: &'a Arc<SessionWatch>,
    taps_stderr: bool,
    found: RefCell<Found>,
}

#[derive(Default)]
struct Found {
    holder: Option<UnixStream>,
    layer: Option<(LayerLease, (PathBuf, u32))>,
}

impl Shared for Borrowing<'_> {
    fn open(&self, config: &Config, command: &Command) -> Result<Opened, Error> {
        let policy = config.resolve()?;
        let join = self.call.join(config, &policy, command)?;
        let borrow = || -> std::io::Result<_> {
            let stream = client::reach(config, &self.call.session.name)?;
            let own = stream.try_clone()?;
            Ok((own, client::ask(stream, &Opening::Borrow(Box::new(join)))?))
        };
        let (stream, answered) = borrow().map_err(Error::io("reach the session's holder"))?;
        let answered = answered.map_err(|_| Error::invalid("the session has lent nothing"))?;
        self.found.borrow_mut().holder = Some(stream);
        self.call.enter(config, policy, command, answered)
    }

    fn watcher(&self) -> Option<&Arc<SessionWatch>> {
        Some(self.watcher)
    }

    fn taps_stderr(&self, _: &Command) -> bool {
        self.taps_stderr
    }

    fn before_layer(&self, layers: &Path) -> Result<(), Error> {
        let (lease, first_free) = (lease(layers)?, first_free_layer(layers, u32::MAX));
        self.found.borrow_mut().layer = Some((lease, (layers.into(), first_free)));
        Ok(())
    }
}
