//! A session: one sandbox for many calls, with approvals in front of it.

mod builder;
mod directory;
mod engine;
mod launch;
mod watcher;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use builder::SessionBuilder;
pub use directory::{SessionSummary, Sessions};
use engine::Engine;
pub use engine::Observer;
pub use launch::Launch;
pub use watcher::Notice;
use watcher::Watcher;

use crate::approval::{Desk, Permit};
use crate::front_end::Activity;
use crate::interrupt::{self, Interrupt};
use crate::tools::files::Files;
use crate::{
    Answer, ApprovalPolicy, ApprovalRequest, ApprovalStatus, Error, Mode, Reviewable, Sandbox, Tool,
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
pub struct Session(Arc<Parts>, Option<Watcher>);

struct Parts {
    desk: Arc<Desk>,
    engine: Arc<Engine>,
}

impl Drop for Parts {
    fn drop(&mut self) {
        self.desk.close(false);
        self.engine.runtime.close();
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
    permit: Permit,
}

impl Session {
    /// Starts to describe a session whose commands run in this sandbox.
    pub fn builder(sandbox: Sandbox) -> SessionBuilder {
        SessionBuilder::new(sandbox)
    }

    /// Names it, for [`SessionBuilder::resume`] and for other processes.
    pub fn id(&self) -> &str {
        &self.0.engine.session
    }

    /// The project's folder.
    pub fn workspace(&self) -> &Path {
        self.0.engine.runtime.workspace()
    }

    /// The mode of a command that names none.
    pub fn mode(&self) -> Mode {
        self.0.engine.runtime.mode()
    }

    /// The timeout that the options or the policy files gave it, if any.
    pub fn timeout(&self) -> Option<Duration> {
        stockade_policy::latest(self.0.engine.runtime.settings(), |layer| layer.limits.timeout)
    }

    /// Approves a call and runs it.
    pub fn call<T: Tool>(&self, tool: T) -> Result<T::Output, Error> {
        self.call_until(tool, &Interrupt::default())
    }

    /// Approves a call, by policy, by rule, from memory, or by asking and waiting for the answer.
    pub fn approve<T: Tool>(&self, tool: T) -> Result<Approved<T>, Error> {
        self.approve_until(tool, &Interrupt::default())
    }

    /// Runs an approved call, unless the approval has been revoked: by setting the approval policy,
    /// by an abort or by closing the session.
    pub fn run<T: Tool>(&self, approved: Approved<T>) -> Result<T::Output, Error> {
        self.run_until(approved, &Interrupt::default())
    }

    /// Reviews a batch in one request, and gives the ids of the calls that may run.
    pub fn authorize(&self, calls: &[(&str, &dyn Reviewable)]) -> Result<Vec<String>, Error> {
        self.authorize_until(calls, &Interrupt::default())
    }

    /// Takes up, once, the approval that [`authorize`](Self::authorize) gave this id. The call must
    /// be the one that was reviewed.
    pub fn claim<T: Tool>(&self, id: &str, tool: T) -> Result<Approved<T>, Error> {
        let permit = self.0.desk.claim(id, &tool.describe(self)?)?;
        Ok(Approved { tool, permit })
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
        self.0.desk.policy().map(Into::into)
    }

    /// Sets the approval policy, and forgets all that was approved, even if it stays the same.
    pub fn set_approval(&self, policy: ApprovalPolicy) -> Result<ApprovalStatus, Error> {
        self.0.desk.set_policy(policy).map(|()| policy.into())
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

    /// The requests without an answer, oldest first. They include those left by a restart.
    pub fn pending(&self) -> Result<Vec<ApprovalRequest>, Error> {
        self.0.desk.pending()
    }

    /// Answers a pending request.
    pub fn respond(&self, request: &str, answer: impl Into<Answer>) -> Result<(), Error> {
        self.0.desk.respond(request, &answer.into())
    }

    /// Ends one command, by the run id in its events. Its output so far is kept.
    pub fn cancel(&self, run: &str) -> Result<(), Error> {
        self.0.engine.runtime.cancel(run)
    }

    /// Denies what is pending, revokes what is approved and has not started, and ends what runs.
    pub fn abort(&self) {
        self.0.desk.abort();
    }

    /// Withdraws its requests, ends its commands and frees its sandbox. It can be resumed later.
    pub fn close(&self) {
        self.end(true);
    }

    pub(crate) fn end(&self, withdraw: bool) {
        self.0.desk.close(withdraw);
        self.0.engine.runtime.close();
    }

    pub(crate) fn awaits(&self, request: &str) -> bool {
        self.0.desk.awaits(Some(request))
    }

    pub(crate) fn sandbox(&self) -> Result<Sandbox, Error> {
        self.0.engine.runtime.alone(|sandbox| Ok(sandbox.clone()))
    }

    pub(crate) fn files<T>(
        &self,
        work: impl FnOnce(&Files<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let runtime = &self.0.engine.runtime;
        runtime.files(work).inspect_err(|error| {
            error.denial.iter().for_each(|denial| runtime.note(Activity::of_refusal(denial)));
        })
    }

    fn call_until<T: Tool>(&self, tool: T, interrupt: &Interrupt) -> Result<T::Output, Error> {
        let Approved { tool, permit } = self.approve_until(tool, interrupt)?;
        tool.carry_out(Launch::new(self, permit, interrupt))
    }

    fn approve_until<T: Tool>(&self, tool: T, interrupt: &Interrupt) -> Result<Approved<T>, Error> {
        let asked = |request: &ApprovalRequest| self.tell(Notice::Asked(request));
        let permit =
            self.0.desk.approve(&tool.describe(self)?, &|| tool.vet(self), &asked, interrupt)?;
        Ok(Approved { tool, permit })
    }

    fn run_until<T: Tool>(
        &self,
        approved: Approved<T>,
        interrupt: &Interrupt,
    ) -> Result<T::Output, Error> {
        // Another process may have set the policy since.
        self.0.desk.policy()?;
        approved.tool.carry_out(Launch::new(self, approved.permit, interrupt))
    }

    fn authorize_until(
        &self,
        calls: &[(&str, &dyn Reviewable)],
        interrupt: &Interrupt,
    ) -> Result<Vec<String>, Error> {
        let calls = calls.iter().map(|(id, call)| Ok((*id, call.describe(self)?)));
        let asked = |request: &ApprovalRequest| self.tell(Notice::Asked(request));
        self.0.desk.authorize(&calls.collect::<Result<Vec<_>, Error>>()?, &asked, interrupt)
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Session").field(&self.id()).finish()
    }
}
