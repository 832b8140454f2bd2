//! A session: one sandbox for many calls, with approvals in front of it.

pub mod approval;
mod audit;
mod builder;
mod control;
mod directory;
mod exec;
mod forget;
mod jobs;
pub mod listed;
pub mod named;
mod observer;
mod prewarm;
pub mod questions;
mod resources;
mod shells;
mod state;
pub mod store;
mod stored_place;
pub mod tools;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use stockade_fs::lock;

use self::approval::{Approval, Approvals, BoundedMap};
pub use self::builder::SessionBuilder;
pub use self::directory::{SessionKind, SessionSummary, Sessions};
pub use self::jobs::Job;
pub use self::observer::Notice;
use self::observer::{Approver, Observer};
pub use self::questions::Listener;
use self::questions::{Questions, SessionOwner};
use self::shells::ShellStates;
use self::state::SessionState;
use self::store::Mailbox;
use crate::threads::interrupt::{self, Interrupt};
use crate::{
    Answer, ApprovalPolicy, ApprovalRequest, ApprovalStatus, Error, ForkUsed, Mode, Reviewable,
    Sandbox, Tool,
};

/// The whole tool layer of one agent. Its commands share a loopback and a `/tmp`.
///
/// ```
/// use stockade::{ApprovalDecision, Command, Sandbox, Session, WriteFile};
///
/// # let (project, state) = (tempfile::tempdir()?, tempfile::tempdir()?);
/// let sandbox = Sandbox::new().workspace(project.path());
/// # let sandbox = sandbox.state_folder(state.path());
/// let session = Session::builder(sandbox).approver(|_| Some(ApprovalDecision::Once.into())).open()?;
///
/// session.call(WriteFile::new("/tmp/note", "hello"))?;
/// let approved = session.approve(Command::shell("cat /tmp/note"))?;
/// assert_eq!(session.run(approved)?.stdout.text, "hello");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Clones are the same session, and any number of threads may use it at once. Dropping the last one
/// ends its commands.
#[derive(Clone)]
pub struct Session {
    inner: Arc<Inner>,
    observer: Option<Observer>,
}

/// Only handles hold this, so that dropping the last one ends the session there and then.
struct Inner {
    id: String,
    fork: Option<ForkUsed>,
    approvals: Arc<Approvals>,
    approver: Option<Approver>,
    state: Arc<SessionState>,
    questions: Arc<Questions<SessionOwner>>,
    state_folder: PathBuf,
    /// The shells as they were when each call of a batch was reviewed.
    reviewed_shells: Mutex<BoundedMap<ShellStates>>,
    _mailbox: Arc<Mailbox>,
}

impl Inner {
    fn respond(&self, request: &str, answer: &Answer) -> Result<(), Error> {
        let Some(question) = self.question(request) else {
            return self.approvals.respond(request, answer);
        };
        let state = self.questions.place().map(|place| &*place.state);
        questions::answer(self.questions.owner.store(), state, &question, answer)
    }

    fn open_questions(&self) -> Result<Vec<ApprovalRequest>, Error> {
        self.questions.owner.pending(self.questions.place())
    }

    fn question(&self, id: &str) -> Option<ApprovalRequest> {
        self.open_questions().ok()?.into_iter().find(|it| it.id == id)
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.approvals.close(false);
        self.state.close();
    }
}

/// A call that may run once, in the session that approved it. Nothing else can be run:
///
/// ```compile_fail
/// # fn skip_approval(session: &stockade::Session) {
/// session.run(stockade::Command::shell("make"));
/// # }
/// ```
#[derive(Debug)]
#[must_use]
pub struct Approved<T> {
    tool: T,
    approval: Approval,
}

impl Session {
    /// Starts to describe a session whose commands run in this sandbox.
    pub fn builder(sandbox: Sandbox) -> SessionBuilder {
        SessionBuilder::new(sandbox)
    }

    /// Names it, for [`SessionBuilder::resume`] and for other processes.
    pub fn id(&self) -> &str {
        &self.inner.id
    }

    /// The project's folder.
    pub fn workspace(&self) -> &Path {
        &self.inner.state.workspace
    }

    /// The path at which its commands see the workspace.
    pub fn workspace_at(&self) -> &Path {
        &self.inner.state.workspace_at
    }

    /// The [fork](Sandbox::fork) that it works in, which can't be dropped until it is closed.
    pub fn fork(&self) -> Option<&ForkUsed> {
        self.inner.fork.as_ref()
    }

    /// The mode of a command that names none.
    pub fn mode(&self) -> Mode {
        self.inner.state.mode
    }

    /// The timeout that the options or the policy files gave it, if any.
    pub fn timeout(&self) -> Option<Duration> {
        stockade_policy::latest(&self.inner.state.layers, |layer| layer.limits.timeout)
    }

    /// Approves a call and runs it.
    pub fn call<T: Tool>(&self, tool: T) -> Result<T::Output, Error> {
        self.call_until(tool, &Arc::default())
    }

    /// Approves a call, by policy, by rule, from memory, or by asking and waiting for the answer.
    pub fn approve<T: Tool>(&self, tool: T) -> Result<Approved<T>, Error> {
        self.approve_until(tool, &Interrupt::default())
    }

    /// Runs an approved call, unless the approval has been revoked: by setting the approval policy,
    /// by an abort or by closing the session.
    pub fn run<T: Tool>(&self, approved: Approved<T>) -> Result<T::Output, Error> {
        self.run_until(approved, &Arc::default())
    }

    /// Reviews a batch in one request, and gives the ids of the calls that may run.
    pub fn authorize(&self, calls: &[(&str, &dyn Reviewable)]) -> Result<Vec<String>, Error> {
        self.authorize_until(calls, &Interrupt::default())
    }

    /// Takes up, once, the approval that [`authorize`](Self::authorize) gave this id. The call must
    /// be the one that was reviewed.
    pub fn claim<T: Tool>(&self, id: &str, mut tool: T) -> Result<Approved<T>, Error> {
        let reviewed = lock(&self.inner.reviewed_shells).get(id).cloned();
        tool.pin(self, &reviewed.unwrap_or_default());
        let approval = self.inner.approvals.claim(id, &tool.describe(self)?)?;
        Ok(Approved { tool, approval })
    }

    /// [`call`](Self::call) on a thread of its own, for any async runtime. Dropping the future
    /// withdraws the request, or ends the command.
    pub fn call_async<T: Tool>(
        &self,
        tool: T,
    ) -> impl Future<Output = Result<T::Output, Error>> + Send + use<T> {
        let session = self.clone();
        interrupt::on_thread(move |interrupt| session.call_until(tool, interrupt))
    }

    /// [`approve`](Self::approve), likewise.
    pub fn approve_async<T: Tool>(
        &self,
        tool: T,
    ) -> impl Future<Output = Result<Approved<T>, Error>> + Send + use<T> {
        let session = self.clone();
        interrupt::on_thread(move |interrupt| session.approve_until(tool, interrupt))
    }

    /// [`run`](Self::run), likewise.
    pub fn run_async<T: Tool>(
        &self,
        approved: Approved<T>,
    ) -> impl Future<Output = Result<T::Output, Error>> + Send + use<T> {
        let session = self.clone();
        interrupt::on_thread(move |interrupt| session.run_until(approved, interrupt))
    }

    /// [`authorize`](Self::authorize), likewise.
    pub fn authorize_async(
        &self,
        calls: Vec<(String, Box<dyn Reviewable>)>,
    ) -> impl Future<Output = Result<Vec<String>, Error>> + Send + use<> {
        let session = self.clone();
        interrupt::on_thread(move |interrupt| {
            let calls: Vec<_> = calls.iter().map(|(id, call)| (id.as_str(), &**call)).collect();
            session.authorize_until(&calls, interrupt)
        })
    }

    /// The approval policy, with words for a status line.
    pub fn approval(&self) -> Result<ApprovalStatus, Error> {
        self.inner.approvals.policy().map(Into::into)
    }

    /// Sets the approval policy, and forgets all that was approved, even if it stays the same.
    pub fn set_approval(&self, policy: ApprovalPolicy) -> Result<ApprovalStatus, Error> {
        self.inner.approvals.set_policy(policy).map(|()| policy.into())
    }

    /// Handles a front end's `permissions [on|allow|network]` command. `argument` is what follows
    /// the word, and the result is the reply to show.
    pub fn permissions(&self, argument: &str) -> Result<String, Error> {
        let status = match argument.trim() {
            "" => self.approval()?,
            word => {
                self.set_approval(word.to_ascii_lowercase().parse().map_err(Error::invalid)?)?
            }
        };
        Ok(status.to_string())
    }

    /// The requests without an answer, oldest first. They include those left by a restart, and
    /// its questions if it [listens](SessionBuilder::listen) or [asks](Sandbox::ask).
    pub fn pending(&self) -> Result<Vec<ApprovalRequest>, Error> {
        let mut pending = self.inner.approvals.pending()?;
        pending.extend(self.inner.open_questions()?);
        pending.sort_by_key(|request| request.created_ms);
        Ok(pending)
    }

    /// Answers a pending request.
    pub fn respond(&self, request: &str, answer: impl Into<Answer>) -> Result<(), Error> {
        self.inner.respond(request, &answer.into())
    }

    /// Its background jobs, oldest first: those that run, and the last 64 that have ended.
    pub fn jobs(&self) -> Vec<Job> {
        self.inner.state.jobs.background()
    }

    /// Ends one command, by the run id in its events. Its output so far is kept.
    pub fn cancel(&self, run: &str) -> Result<(), Error> {
        self.inner.state.jobs.cancel(run)
    }

    /// Denies what is pending, revokes what is approved and has not started, and ends what runs.
    pub fn abort(&self) {
        self.inner.approvals.abort();
    }

    /// Withdraws its requests, ends its commands and frees its sandbox. It can be resumed later.
    pub fn close(&self) {
        self.end(true);
    }

    pub(crate) fn end(&self, withdraw: bool) {
        self.inner.approvals.close(withdraw);
        self.inner.state.close();
    }

    pub(crate) fn awaits(&self, request: &str) -> bool {
        self.inner.approvals.awaits(Some(request)) || self.inner.question(request).is_some()
    }

    fn sandbox(&self) -> Result<Sandbox, Error> {
        self.inner.state.exclusive(|prewarm| Ok(prewarm.sandbox.clone()))
    }

    fn call_until<T: Tool>(&self, tool: T, interrupt: &Arc<Interrupt>) -> Result<T::Output, Error> {
        self.execute(self.approve_until(tool, interrupt)?, interrupt)
    }

    /// An approval lapses if another call has meanwhile changed what this one means in its shell.
    fn execute<T: Tool>(
        &self,
        approved: Approved<T>,
        interrupt: &Arc<Interrupt>,
    ) -> Result<T::Output, Error> {
        let Approved { mut tool, approval } = approved;
        if !tool.pin(self, &self.inner.state.shells.now()) {
            return self.carry_out(tool, approval, interrupt);
        }
        let call = approval.call.clone();
        let spent = self.inner.approvals.spend(approval, interrupt).map(drop);
        let lapsed =
            Error::new(crate::ErrorCode::NotApproved, "its shell has changed since its approval");
        call.end(Err(spent.as_ref().err().unwrap_or(&lapsed)));
        spent.and_then(|()| self.call_until(tool, interrupt))
    }

    pub(crate) fn approve_until<T: Tool>(
        &self,
        mut tool: T,
        interrupt: &Interrupt,
    ) -> Result<Approved<T>, Error> {
        tool.pin(self, &self.inner.state.shells.now());
        let (call, precheck) = (tool.describe(self)?, || tool.precheck(self));
        let approval = self.inner.approvals.approve(&call, &precheck, self, interrupt)?;
        Ok(Approved { tool, approval })
    }

    pub(crate) fn run_until<T: Tool>(
        &self,
        approved: Approved<T>,
        interrupt: &Arc<Interrupt>,
    ) -> Result<T::Output, Error> {
        // Another process may have set the policy since.
        self.inner.approvals.policy()?;
        self.execute(approved, interrupt)
    }

    fn authorize_until(
        &self,
        calls: &[(&str, &dyn Reviewable)],
        interrupt: &Interrupt,
    ) -> Result<Vec<String>, Error> {
        let shells = self.inner.state.shells.now();
        for (id, _) in calls {
            lock(&self.inner.reviewed_shells).insert(id.to_string(), shells.clone());
        }
        let calls = calls.iter().map(|(id, call)| Ok((*id, call.describe(self)?)));
        self.inner.approvals.authorize(&calls.collect::<Result<Vec<_>, Error>>()?, self, interrupt)
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Session").field(&self.id()).finish()
    }
}
