//! A session on another machine, over any command that carries `stockade serve`'s stdio.

mod builder;
mod caller;
mod files;
mod forks;
mod job;
mod link;
pub mod message;
mod tools;
mod transport;
mod wsl;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
pub use builder::RemoteSessionBuilder;
use caller::{Caller, malformed, parse};
pub use forks::RemoteForks;
pub use job::RemoteJob;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
pub use tools::RemoteTool;
use tools::{OutgoingRequest, text};

use crate::rpc::protocol::params::*;
use crate::rpc::protocol::results::{
    Authorized, Checkpoints, Empty, Entries, ProgramPath, RememberedGrants, Runs,
};
use crate::threads::interrupt::{self, Interrupt};
use crate::{
    Answer, ApprovalPolicy, ApprovalRequest, ApprovalStatus, AuditEntry, Checkpoint, Chunk,
    Compare, Diff, Entry, Error, ForkUsed, Isolation, KeptRun, RememberedGrant, ToolResult,
    Toolset, Undo, Undone,
};

/// A [`Session`](crate::Session) on the far side of `ssh`, `podman exec`, `kubectl exec` or the
/// like. Its methods do what their namesakes do, and its paths are the far side's.
///
/// ```no_run
/// use stockade::{ApprovalPolicy, Command, RemoteSession};
///
/// let mut ssh = std::process::Command::new("ssh");
/// ssh.args(["builder", "stockade", "serve"]);
/// let session = RemoteSession::builder(ssh).workspace("/srv/app").approval(ApprovalPolicy::Allow).open()?;
/// println!("{}", session.call(Command::shell("make test"))?.stdout.text);
/// # Ok::<(), stockade::Error>(())
/// ```
///
/// If the link is lost, its commands end and every call fails with
/// [`Closed`](crate::ErrorCode::Closed). Clones are the same session, and any number of threads may
/// use it at once. Dropping the last one ends its commands and its transport.
#[derive(Clone)]
pub struct RemoteSession(Arc<Opened>);

struct Opened {
    caller: Caller,
    workspace: PathBuf,
    fork: Option<ForkUsed>,
    isolation: Option<Isolation>,
}

impl Drop for Opened {
    fn drop(&mut self) {
        self.caller.link.close();
    }
}

impl RemoteSession {
    /// Starts to describe a session whose server `transport` runs. Its three streams are taken over.
    pub fn builder(transport: std::process::Command) -> RemoteSessionBuilder {
        RemoteSessionBuilder::new(transport)
    }

    /// The same for a server on this machine: `stockade serve`, or on Windows
    /// `wsl.exe stockade serve`. `$STOCKADE_BINARY` names another binary.
    ///
    /// Behind any `wsl.exe`, the session takes and gives paths as Windows spells them.
    pub fn on_this_machine() -> RemoteSessionBuilder {
        RemoteSessionBuilder::default()
    }

    /// Names it, for [`RemoteSessionBuilder::resume`].
    pub fn id(&self) -> &str {
        &self.0.caller.session
    }

    /// The project's folder.
    pub fn workspace(&self) -> &Path {
        &self.0.workspace
    }

    /// The fork that it works in.
    pub fn fork(&self) -> Option<&ForkUsed> {
        self.0.fork.as_ref()
    }

    /// What the far side can enforce, if it can run a command at all.
    pub fn isolation(&self) -> Option<&Isolation> {
        self.0.isolation.as_ref()
    }

    /// Approves a call and runs it.
    pub fn call<T: RemoteTool>(&self, tool: T) -> Result<T::Output, Error> {
        self.call_until(tool, None, &Interrupt::default())
    }

    /// [`call`](Self::call) on a thread of its own, for any async runtime. Dropping the future
    /// denies the request, or ends the command.
    pub fn call_async<T: RemoteTool>(
        &self,
        tool: T,
    ) -> impl Future<Output = Result<T::Output, Error>> + Send + use<T> {
        let session = self.clone();
        interrupt::on_thread(move |interrupt| session.call_until(tool, None, interrupt))
    }

    /// Reviews a batch in one request, and gives the ids of the calls that may run.
    pub fn authorize(&self, calls: &[(&str, &dyn RemoteTool)]) -> Result<Vec<String>, Error> {
        let propose = |(id, tool): &(&str, &dyn RemoteTool)| {
            let OutgoingRequest { method, params } = tool.request(self.id().into(), None)?;
            Ok(ProposedCall { id: (*id).into(), name: method.into(), arguments: parse(params)? })
        };
        let calls = calls.iter().map(propose).collect::<Result<_, Error>>()?;
        let params = AuthorizeParams { session: self.id().into(), calls };
        self.request("authorize", params).map(|Authorized { approved }| approved)
    }

    /// Runs, once, the call that [`authorize`](Self::authorize) approved under this id.
    pub fn run_authorized<T: RemoteTool>(&self, id: &str, tool: T) -> Result<T::Output, Error> {
        self.call_until(tool, Some(id.into()), &Interrupt::default())
    }

    /// The job with this id, such as a report's `job`.
    pub fn job(&self, id: impl Into<String>) -> RemoteJob {
        RemoteJob { caller: self.0.caller.clone(), id: id.into() }
    }

    /// The tools to offer a model.
    pub fn tools(&self) -> Result<Toolset, Error> {
        self.request("tools.list", self.itself())
    }

    /// Approves and runs a model's call of one of them.
    pub fn call_tool(&self, name: &str, arguments: impl Into<Value>) -> Result<ToolResult, Error> {
        let (session, name, arguments) = (self.id().into(), name.into(), arguments.into());
        self.request("tools.call", ToolCallParams { session, name, arguments })
    }

    /// Reads UTF-8 text from a byte offset: `max_bytes`, or 1 MiB if that is less or not given.
    pub fn read_text(
        &self,
        path: impl AsRef<Path>,
        offset: u64,
        max_bytes: Option<u64>,
    ) -> Result<Chunk<String>, Error> {
        self.read(path.as_ref(), offset, max_bytes, Encoding::Utf8)
    }

    /// Reads bytes from an offset: `max_bytes`, or all the rest. More than 50 MiB is refused.
    pub fn read_bytes(
        &self,
        path: impl AsRef<Path>,
        offset: u64,
        max_bytes: Option<u64>,
    ) -> Result<Chunk<Vec<u8>>, Error> {
        let Chunk { content, next_offset, size } =
            self.read(path.as_ref(), offset, max_bytes, Encoding::Base64)?;
        Ok(Chunk {
            content: BASE64_STANDARD.decode(content).map_err(malformed)?,
            next_offset,
            size,
        })
    }

    /// The names in a folder, sorted.
    pub fn list(&self, path: impl AsRef<Path>) -> Result<Vec<Entry>, Error> {
        let params = ListParams { session: self.id().into(), path: Some(text(path.as_ref())?) };
        self.request("fs.list", params).map(|Entries { entries }| entries)
    }

    /// Where a command would find this program, if anywhere.
    pub fn which(&self, program: &str) -> Result<Option<PathBuf>, Error> {
        let params = WhichParams { session: self.id().into(), program: program.into() };
        self.request("fs.which", params).map(|ProgramPath { path }| path.map(Into::into))
    }

    /// The kept runs of its workspace, the latest first.
    pub fn log(&self) -> Result<Vec<KeptRun>, Error> {
        self.request("log", self.itself()).map(|Runs { runs }| runs)
    }

    /// The kept run whose id is `id` or starts with it, or else the latest.
    pub fn show(&self, id: Option<&str>) -> Result<KeptRun, Error> {
        self.request("show", RunParams { session: self.id().into(), id: id.map(Into::into) })
    }

    /// What that run changed, line by line.
    pub fn diff(&self, id: Option<&str>) -> Result<Diff, Error> {
        self.compare(&id.map_or_else(Compare::latest, Compare::run))
    }

    /// What one run or many changed.
    pub fn compare(&self, compare: &Compare) -> Result<Diff, Error> {
        let Compare { id, since, patch } = compare.clone();
        self.request(
            "diff",
            DiffParams { session: self.id().into(), id, since, patch: patch.then_some(true) },
        )
    }

    /// Names the workspace's present place in its history.
    pub fn checkpoint(&self, name: &str) -> Result<Checkpoint, Error> {
        self.request(
            "checkpoint",
            CheckpointParams { session: self.id().into(), name: name.into() },
        )
    }

    /// Its workspace's checkpoints, the earliest first.
    pub fn checkpoints(&self) -> Result<Vec<Checkpoint>, Error> {
        self.request("checkpoints", self.itself()).map(|Checkpoints { checkpoints }| checkpoints)
    }

    /// Approves an undo and carries it out, as [`call`](Self::call) does.
    pub fn undo(&self, undo: Undo) -> Result<Undone, Error> {
        self.call(undo)
    }

    /// Its audit trail, oldest first.
    pub fn audit(&self) -> Result<Vec<AuditEntry>, Error> {
        let (mut entries, mut cursor) = (Vec::new(), Some(0_u64));
        while cursor.is_some() {
            let params = json!({ "session": self.id(), "cursor": cursor });
            let mut page: Value = self.request("audit", params)?;
            entries.extend(parse::<Vec<AuditEntry>>(page["entries"].take())?);
            cursor = parse(page["next_cursor"].take())?;
        }
        Ok(entries)
    }

    /// The remembered grants that apply in its workspace.
    pub fn remembered(&self) -> Result<Vec<RememberedGrant>, Error> {
        self.request("grants.list", self.itself()).map(|RememberedGrants { grants }| grants)
    }

    /// The approval policy, with words for a status line.
    pub fn approval(&self) -> Result<ApprovalStatus, Error> {
        self.status::<ApprovalPolicy>("approval").map(Into::into)
    }

    /// Sets the approval policy, and forgets all that was approved, even if it stays the same.
    pub fn set_approval(&self, policy: ApprovalPolicy) -> Result<ApprovalStatus, Error> {
        let params = SetApprovalParams { session: self.id().into(), approval: policy };
        self.request("session.set_approval", params).map(|Empty {}| policy.into())
    }

    /// The requests without an answer, oldest first. They include those left by a lost link.
    pub fn pending(&self) -> Result<Vec<ApprovalRequest>, Error> {
        self.status("pending")
    }

    /// Answers a pending request.
    pub fn respond(&self, request: &str, answer: impl Into<Answer>) -> Result<(), Error> {
        let Answer { decision, only, .. } = answer.into();
        let params = RespondParams { request: request.into(), decision, calls: only };
        self.request("approval.respond", params).map(|Empty {}| ())
    }

    /// Ends one command, by the run id in its events. Its output so far is kept.
    pub fn cancel(&self, run: &str) -> Result<(), Error> {
        let params = CancelParams { session: self.id().into(), run: Some(run.into()) };
        self.request("cancel", params).map(|Empty {}| ())
    }

    /// Denies what is pending, revokes what is approved and has not started, and ends what runs.
    pub fn abort(&self) -> Result<(), Error> {
        self.request("cancel", self.itself()).map(|Empty {}| ())
    }

    /// Withdraws its requests, and ends its commands and its transport. It can be resumed later.
    pub fn close(&self) {
        // If this fails the link is lost, which ends the commands too.
        let _ = self.request::<Empty>("session.close", self.itself());
        self.0.caller.link.close();
    }

    /// Closes it, and deletes what the far side has stored for it.
    pub fn forget(&self) -> Result<(), Error> {
        let params = CloseParams { session: self.id().into(), forget: Some(true) };
        let outcome = self.request("session.close", params);
        self.0.caller.link.close();
        outcome.map(|Empty {}| ())
    }

    fn request<R: DeserializeOwned>(
        &self,
        method: &str,
        params: impl Serialize,
    ) -> Result<R, Error> {
        self.0.caller.request(method, params)
    }

    fn itself(&self) -> SessionParams {
        SessionParams { session: self.id().into() }
    }

    fn status<R: DeserializeOwned>(&self, field: &str) -> Result<R, Error> {
        parse(self.request::<Value>("session.status", self.itself())?[field].clone())
    }

    fn read(
        &self,
        path: &Path,
        offset: u64,
        max_bytes: Option<u64>,
        encoding: Encoding,
    ) -> Result<Chunk<String>, Error> {
        let (session, path) = (self.id().into(), text(path)?);
        let (offset, encoding) = (Some(offset), Some(encoding));
        self.request("fs.read", ReadParams { session, path, offset, max_bytes, encoding })
    }

    fn call_until<T: RemoteTool>(
        &self,
        tool: T,
        call: Option<String>,
        interrupt: &Interrupt,
    ) -> Result<T::Output, Error> {
        let OutgoingRequest { method, params } = tool.request(self.id().into(), call)?;
        T::output(self.0.caller.exchange(method, params, interrupt)?, self)
    }
}

impl fmt::Debug for RemoteSession {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("RemoteSession").field(&self.id()).finish()
    }
}
