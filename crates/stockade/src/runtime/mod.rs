//! A session's sandbox: what its commands share, a spare that is ready for the next, and its jobs.

mod cancel;
mod job;
mod spare;

use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use stockade_policy::Settings;

pub use self::job::Job;
use self::spare::Stock;
use crate::command::Input;
use crate::front_end::Activity;
use crate::history::{Recorded, Recording};
use crate::lock::lock;
use crate::resolve::Request;
use crate::run::{Premises, at_best_level, launch};
use crate::timeline::Scribe;
use crate::tools::files::Files;
use crate::{Command, Error, ErrorCode, Mode, Sandbox};

/// For a foreground command, unless the policy or the call has another.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

/// With so many running, no job is started. Each has limits of its own, which jobs would multiply.
const MOST_COMMANDS: usize = 64;

/// Dropping it ends every command.
pub struct Runtime {
    workspace: PathBuf,
    mode: Mode,
    layers: Vec<Settings>,
    shared: Arc<Shared>,
    /// Set if the session is in the state folder, where other processes can watch it.
    pub scribe: OnceLock<Arc<Scribe>>,
}

struct Shared {
    /// `None` once closed. It is held while a command starts, so that none starts under a policy
    /// that has just been replaced.
    stock: Mutex<Option<Stock>>,
    jobs: Mutex<Vec<Job>>,
}

impl Runtime {
    pub fn open(sandbox: Sandbox) -> Result<Self, Error> {
        at_best_level(|| Self::attempt(sandbox.clone()))
    }

    fn attempt(sandbox: Sandbox) -> Result<Self, Error> {
        let request = Request::gather(&sandbox)?;
        let policy = request.resolve()?;
        let premises = Arc::new(Premises::open(&request, &policy)?);
        // A repository that appears above it later must not move the session.
        let workspace = request.places.workspace;
        let sandbox =
            if sandbox.workspace.is_some() { sandbox } else { sandbox.workspace(&workspace) };
        // Approvals are given for this mode, whatever a policy file says later.
        let mut stock = Stock::new(sandbox.mode(policy.mode), premises);
        stock.replenish()?;
        let shared = Arc::new(Shared { stock: Mutex::new(Some(stock)), jobs: Mutex::default() });
        Ok(Self {
            workspace,
            mode: policy.mode,
            layers: request.layers,
            shared,
            scribe: OnceLock::new(),
        })
    }

    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    /// The mode that the session was opened with.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// The settings that the session was opened with, the earliest source first.
    pub fn settings(&self) -> &[Settings] {
        &self.layers
    }

    /// Adds something other than a command to the session's timeline.
    pub fn note(&self, activity: Activity) {
        self.scribe.get().map(|scribe| scribe.note(activity));
    }

    fn stock<T>(&self, work: impl FnOnce(&mut Stock) -> Result<T, Error>) -> Result<T, Error> {
        work(
            lock(&self.shared.stock)
                .as_mut()
                .ok_or_else(|| Error::new(ErrorCode::Closed, "the session is closed"))?,
        )
    }

    /// Changes the options for later commands, and the network at once. An error changes nothing.
    pub fn reconfigure(&self, change: impl FnOnce(Sandbox) -> Sandbox) -> Result<(), Error> {
        self.stock(|stock| stock.configure(change(stock.sandbox.clone()), stock.any_host))
    }

    /// Opens or closes the way to every public host. Closing it ends the connections that used it.
    pub fn set_any_host(&self, any_host: bool) -> Result<(), Error> {
        self.stock(|stock| {
            if stock.any_host == any_host {
                Ok(())
            } else {
                stock.configure(stock.sandbox.clone(), any_host)
            }
        })
    }

    /// Lets `work` use the session's options. No command starts meanwhile.
    pub fn alone<T>(&self, work: impl FnOnce(&Sandbox) -> Result<T, Error>) -> Result<T, Error> {
        self.stock(|stock| work(&stock.sandbox))
    }

    /// Lets `work` decide about files. No command starts meanwhile.
    pub fn files<T>(&self, work: impl FnOnce(&Files<'_>) -> Result<T, Error>) -> Result<T, Error> {
        self.stock(|stock| {
            let premises = stock.premises.clone();
            let spare = stock.current()?;
            let (context, found) = (&spare.context, spare.guard.as_ref().map(|guard| guard.plan()));
            let known = (&context.policy, spare.guard.as_ref());
            // It remembers only what the lookout watches.
            let host = context.host.afresh();
            work(&Files {
                record: &|id, call| Recorded::begin(known, (id, call), Recording::Direct),
                note: &|activity| self.note(activity),
                guard: spare.guard.as_ref(),
                policy: &context.policy,
                host: &host,
                found,
                tmp: premises.grounds.tmp(),
            })
        })
    }

    /// Starts a command. In the `background` it has no default timeout, its stdin stays open, and
    /// its output can be polled.
    pub fn start(&self, command: &Command, background: bool) -> Result<Job, Error> {
        let mut command = command.clone();
        command.mode.take_if(|mode| *mode == self.mode);
        // As for the file tools, the host's current folder has no bearing.
        command.cwd = Some(self.workspace.join(command.cwd.unwrap_or_default()));
        command.default_timeout = (!background).then_some(DEFAULT_TIMEOUT);
        command.is_background = background;
        if background && matches!(command.stdin, Input::Empty) {
            command.stdin = Input::Open;
        }
        let cancel = Job::cancel_signal()?;
        let (job, mut execution) = self.stock(|stock| {
            if background && lock(&self.shared.jobs).len() >= MOST_COMMANDS {
                let cause =
                    format!("{MOST_COMMANDS} commands are running in this session; stop one");
                return Err(Error::new(ErrorCode::Busy, cause));
            }
            let mut execution = launch(&command, || stock.take(&command))?;
            let feed = execution.feed(self.scribe.get().map(Arc::as_ref), background);
            let job = Job::new(
                feed,
                cancel.clone(),
                execution.streams.input.take(),
                command.tty.is_some(),
            );
            lock(&self.shared.jobs).push(job.clone());
            Ok((job, execution))
        })?;
        execution.owns_secrets = !background;
        let (shared, own) = (self.shared.clone(), job.clone());
        let supervise = move || {
            let result = execution.wait(Some(cancel.as_fd()), Some(&own.0.feed));
            shared.end(&own, result);
            spare::let_others_go_first();
            drop((execution, cancel));
            // If it can't be built now, the next command reports why.
            lock(&shared.stock).iter_mut().for_each(|stock| drop(stock.replenish()));
        };
        if let Err(cause) = std::thread::Builder::new().name("stockade-job".into()).spawn(supervise)
        {
            let error = Error::io("start a thread")(cause);
            self.shared.end(&job, Err(error.clone()));
            return Err(error);
        }
        // Only a background job's input stays open.
        if command.tty.is_some() && !matches!(command.stdin, Input::Open) {
            let typed =
                if let Input::Bytes(bytes) = command.stdin { bytes.to_vec() } else { Vec::new() };
            let typist = job.clone();
            std::thread::Builder::new()
                .spawn(move || typist.type_and_end(&typed))
                .map_err(Error::io("start a thread"))?;
        }
        Ok(job)
    }

    /// Starts ending one running command.
    pub fn cancel(&self, run: &str) -> Result<(), Error> {
        let jobs = lock(&self.shared.jobs);
        let job = jobs.iter().find(|job| job.id() == run);
        job.map(Job::cancel).ok_or_else(|| {
            Error::new(
                ErrorCode::NotFound,
                format!("no run {run:?} is in progress in this session"),
            )
        })
    }

    pub fn cancel_all(&self) {
        lock(&self.shared.jobs).iter().for_each(Job::cancel);
    }

    /// Ends every command, waits for them, and frees the namespaces.
    pub fn close(&self) {
        let _stock = lock(&self.shared.stock).take();
        self.cancel_all();
        let jobs = lock(&self.shared.jobs).clone();
        jobs.iter().for_each(Job::stop);
        self.scribe.get().inspect(|scribe| scribe.close());
    }
}

impl Shared {
    fn end(&self, job: &Job, result: Result<crate::Report, Error>) {
        lock(&self.jobs).retain(|other| other.id() != job.id());
        *lock(&job.0.ends) = job::Ends::default();
        job.0.feed.finish(result);
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        self.close();
    }
}
