//! Each method, in terms of the library.

use std::collections::HashMap;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use stockade_fs::lock;

use super::calls::Addressed;
use super::outbox::Outbox;
use super::transfers::Transfers;
use super::watchdog::WatchdogMessage;
use crate::rpc::protocol::params::*;
use crate::rpc::protocol::results::*;
use crate::rpc::protocol::{VERSION, keepalive};
use crate::session::store;
use crate::{
    Allow, Answer, ApprovalStatus, Background, Checkpoint, Chunk, Diff, Error, ErrorCode,
    GrantChange, Job, KeptRun, Polled, Report, Sandbox, Session, SessionBuilder, Tool, ToolResult,
    Toolset, Undone,
};

pub struct Server {
    pub outbox: Arc<Outbox>,
    pub defaults: SessionBuilder,
    sessions: Mutex<HashMap<String, Session>>,
    pub transfers: Transfers,
    watchdog: Sender<WatchdogMessage>,
}

fn no_session(id: &str) -> Error {
    Error::new(
        ErrorCode::NotFound,
        format!("session {id:?} is not open; open it with session.open"),
    )
}

impl Server {
    pub fn new(
        mut defaults: SessionBuilder,
        outbox: Outbox,
        watchdog: Sender<WatchdogMessage>,
    ) -> Self {
        let outbox = Arc::new(outbox);
        let observing = outbox.clone();
        defaults.observer = Some(Arc::new(move |notice| observing.observe(notice)));
        defaults.default_approval = defaults.approval.take();
        Self {
            outbox,
            defaults,
            sessions: Mutex::default(),
            transfers: Transfers::default(),
            watchdog,
        }
    }

    /// Pending requests stay in the store, as after any restart.
    pub fn shut_down(&self) {
        let sessions = std::mem::take(&mut *lock(&self.sessions));
        sessions.values().for_each(|session| session.end(false));
    }

    pub fn session(&self, id: &str) -> Result<Session, Error> {
        lock(&self.sessions).get(id).cloned().ok_or_else(|| no_session(id))
    }

    fn job(&self, id: &str) -> Result<Job, Error> {
        let job = lock(&self.sessions).values().flat_map(Session::jobs).find(|job| job.id() == id);
        job.ok_or_else(|| Error::new(ErrorCode::NotFound, format!("there is no job {id:?}")))
    }

    pub fn call<T: Tool>(
        &self,
        Addressed { session, call, tool }: Addressed<T>,
    ) -> Result<T::Output, Error> {
        let session = self.session(&session)?;
        match call {
            Some(id) => session.run(session.claim(&id, tool)?),
            None => session.call(tool),
        }
    }

    pub fn hello(&self, _: HelloParams) -> Result<Hello, Error> {
        let isolation = crate::Diagnosis::probed().isolation;
        Ok(Hello {
            version: env!("CARGO_PKG_VERSION"),
            protocol: VERSION,
            isolation,
            limits: LIMITS,
        })
    }

    pub fn keepalive(&self, params: KeepaliveParams) -> Result<Empty, Error> {
        let interval = keepalive::interval(Duration::from_millis(params.timeout_ms))?;
        let _ = self.watchdog.send(WatchdogMessage::Watch(interval));
        Ok(Empty {})
    }

    pub fn open(&self, params: OpenParams) -> Result<SessionStatus, Error> {
        if let Some(session) = params.id.as_deref().and_then(|id| self.session(id).ok()) {
            let is_elsewhere =
                |path| std::fs::canonicalize(path).ok().as_deref() != Some(session.workspace());
            let changes_asking =
                params.ask.or(params.listen).is_some() || params.ask_timeout_ms.is_some();
            if params.policy.is_some()
                || changes_asking
                || params.workspace.is_some_and(is_elsewhere)
                || params.workspace_at.is_some_and(|path| *session.workspace_at() != *path)
                || params.fork.is_some_and(|name| session.fork().is_none_or(|it| it.name != name))
            {
                let advice = "close it to change its policy or what it asks; its workspace and fork can't change";
                return Err(Error::invalid(format!(
                    "session {} is open already; {advice}",
                    session.id()
                )));
            }
            params.approval.map(|approval| session.set_approval(approval)).transpose()?;
            return state(&session);
        }
        let mut builder = self.defaults.clone();
        if params.id.is_some() || params.workspace.is_some() {
            builder.sandbox.workspace = params.workspace.map(Into::into);
        }
        if params.id.is_some() || params.workspace_at.is_some() {
            builder.sandbox.workspace_at = params.workspace_at.map(Into::into);
        }
        let Sandbox { fork, fork_parent, .. } = &mut builder.sandbox;
        builder.needs_fork = fork.is_some();
        if params.id.is_some() || params.fork.is_some() {
            (*fork, *fork_parent) = (params.fork, None);
        }
        *fork_parent = params.fork_from.or(fork_parent.take());
        if fork.is_some() {
            // Making it may copy the whole workspace, so later requests start meanwhile.
            self.outbox.flush();
        }
        builder.policy = params.policy.map(|policy| Value::Object(policy).to_string());
        builder.approval = params.approval;
        builder.listens |= params.listen == Some(true);
        let Sandbox { asks, ask_timeout, .. } = &mut builder.sandbox;
        *asks = params.ask.unwrap_or(*asks);
        *ask_timeout = params.ask_timeout_ms.map_or(*ask_timeout, Duration::from_millis);
        let session = params.id.into_iter().fold(builder, SessionBuilder::resume).open()?;
        let session =
            lock(&self.sessions).entry(session.id().into()).or_insert(session.clone()).clone();
        state(&session)
    }

    pub fn status(&self, params: SessionParams) -> Result<SessionStatus, Error> {
        state(&self.session(&params.session)?)
    }

    pub fn set_approval(&self, params: SetApprovalParams) -> Result<ApprovalStatus, Error> {
        self.session(&params.session)?.set_approval(params.approval)
    }

    pub fn permissions(&self, params: PermissionsParams) -> Result<PermissionsReply, Error> {
        let session = self.session(&params.session)?;
        let text = session.permissions(&params.argument.unwrap_or_default())?;
        Ok(PermissionsReply { text, status: session.approval()? })
    }

    pub fn grant(&self, params: GrantParams) -> Result<Empty, Error> {
        self.call(params.tool()?).map(|()| Empty {})
    }

    pub fn remember(&self, params: AllowParams) -> Result<GrantChange, Error> {
        self.call(params.tool(Allow::remember)?)
    }

    pub fn forget(&self, params: AllowParams) -> Result<GrantChange, Error> {
        self.call(params.tool(Allow::forget)?)
    }

    pub fn remembered(&self, params: SessionParams) -> Result<RememberedGrants, Error> {
        Ok(RememberedGrants { grants: self.session(&params.session)?.remembered()? })
    }

    pub fn close(&self, params: CloseParams) -> Result<Empty, Error> {
        let session = lock(&self.sessions).remove(&params.session);
        self.transfers.close_all(&params.session);
        match (session, params.forget == Some(true)) {
            (Some(session), false) => session.close(),
            (Some(session), true) => session.forget()?,
            (None, false) => return Err(no_session(&params.session)),
            (None, true) => self.defaults.forget(&params.session)?,
        }
        Ok(Empty {})
    }

    pub fn exec(&self, params: ExecParams) -> Result<Executed, Error> {
        if params.background != Some(true) {
            return Ok(Executed::Finished(self.call(params.tool()?)?.into()));
        }
        let Addressed { session, call, tool } = params.tool()?;
        let job = self.call(Addressed { session, call, tool: Background(tool) })?;
        Ok(Executed::Started { job: job.id().into() })
    }

    pub fn cancel(&self, params: CancelParams) -> Result<Empty, Error> {
        let session = self.session(&params.session)?;
        match params.run {
            Some(run) => session.cancel(&run)?,
            None => session.abort(),
        }
        Ok(Empty {})
    }

    pub fn poll(&self, params: PollParams) -> Result<Polled, Error> {
        let (job, wait) = (self.job(&params.job)?, params.wait_ms.unwrap_or(0));
        if wait > 0 && job.is_running() {
            self.outbox.flush();
        }
        job.poll(Duration::from_millis(wait))
    }

    pub fn write_to_job(&self, params: JobWriteParams) -> Result<Empty, Error> {
        let job = self.job(&params.job)?;
        if let Some(data) = params.data {
            job.write(&decode(data, params.encoding)?)?;
        }
        if params.close == Some(true) {
            job.close_stdin();
        }
        Ok(Empty {})
    }

    pub fn resize(&self, params: ResizeParams) -> Result<Empty, Error> {
        self.job(&params.job)?.resize(params.rows, params.columns).map(|()| Empty {})
    }

    pub fn signal(&self, params: SignalParams) -> Result<Empty, Error> {
        self.job(&params.job)?.signal(params.signal.number()?).map(|()| Empty {})
    }

    pub fn stop(&self, params: JobParams) -> Result<Empty, Error> {
        self.job(&params.job)?.stop();
        Ok(Empty {})
    }

    pub fn read(&self, params: ReadParams) -> Result<Chunk<String>, Error> {
        let (session, offset) = (self.session(&params.session)?, params.offset.unwrap_or(0));
        if params.encoding != Some(Encoding::Base64) {
            return session.read_text(&params.path, offset, params.max_bytes);
        }
        let Chunk { content, next_offset, size } =
            session.read_bytes(&params.path, offset, params.max_bytes)?;
        Ok(Chunk { content: BASE64_STANDARD.encode(content), next_offset, size })
    }

    pub fn write(&self, params: WriteParams) -> Result<Empty, Error> {
        self.call(params.tool()?).map(|()| Empty {})
    }

    pub fn edit(&self, params: EditParams) -> Result<Replaced, Error> {
        Ok(Replaced { replaced: self.call(params.tool())? })
    }

    pub fn list(&self, params: ListParams) -> Result<Entries, Error> {
        Ok(Entries {
            entries: self.session(&params.session)?.list(params.path.as_deref().unwrap_or("."))?,
        })
    }

    pub fn which(&self, params: WhichParams) -> Result<ProgramPath, Error> {
        let path = self.session(&params.session)?.which(&params.program)?;
        Ok(ProgramPath { path: path.map(|path| path.to_string_lossy().into()) })
    }

    pub fn git(&self, params: GitParams) -> Result<Report, Error> {
        self.call(params.tool()?)
    }

    pub fn switch(&self, params: SwitchParams) -> Result<Report, Error> {
        self.call(params.tool()?)
    }

    pub fn log(&self, params: SessionParams) -> Result<Runs, Error> {
        Ok(Runs { runs: self.session(&params.session)?.log()? })
    }

    pub fn show(&self, params: RunParams) -> Result<KeptRun, Error> {
        self.session(&params.session)?.show(params.id.as_deref())
    }

    pub fn diff(&self, params: DiffParams) -> Result<Diff, Error> {
        self.session(&params.session)?.compare(&params.compare()?)
    }

    pub fn checkpoint(&self, params: CheckpointParams) -> Result<Checkpoint, Error> {
        self.session(&params.session)?.checkpoint(&params.name)
    }

    pub fn checkpoints(&self, params: SessionParams) -> Result<Checkpoints, Error> {
        Ok(Checkpoints { checkpoints: self.session(&params.session)?.checkpoints()? })
    }

    pub fn undo(&self, params: UndoParams) -> Result<Undone, Error> {
        self.call(params.tool()?)
    }

    pub fn tools(&self, params: SessionParams) -> Result<Toolset, Error> {
        Ok(self.session(&params.session)?.tools())
    }

    pub fn call_tool(&self, params: ToolCallParams) -> Result<ToolResult, Error> {
        self.session(&params.session)?.call_tool(&params.name, params.arguments)
    }

    pub fn authorize(&self, params: AuthorizeParams) -> Result<Authorized, Error> {
        let (session, mut tools) = (self.session(&params.session)?, Vec::new());
        for call in params.calls {
            let id = call.id.clone();
            match call.tool(self, session.id()) {
                Ok(tool) => tools.push((id, tool)),
                // What a tool refuses is left out, like what a rule denies.
                Err(error) if error.code == ErrorCode::Denied => {}
                Err(error) => return Err(Error::new(error.code, format!("call {id:?}: {error}"))),
            }
        }
        let calls: Vec<_> = tools.iter().map(|(id, tool)| (id.as_str(), &**tool)).collect();
        Ok(Authorized { approved: session.authorize(&calls)? })
    }

    pub fn respond(
        &self,
        RespondParams { request, decision, calls }: RespondParams,
    ) -> Result<Empty, Error> {
        let sessions: Vec<_> = lock(&self.sessions).values().cloned().collect();
        let session = sessions
            .iter()
            .find(|it| it.awaits(&request))
            .ok_or_else(|| store::not_pending(&request))?;
        session.respond(&request, Answer { decision, only: calls, by: None }).map(|()| Empty {})
    }
}

fn state(session: &Session) -> Result<SessionStatus, Error> {
    Ok(SessionStatus {
        session: session.id().into(),
        workspace: session.workspace().to_string_lossy().into(),
        workspace_at: session.workspace_at().to_string_lossy().into(),
        fork: session.fork().cloned(),
        status: session.approval()?,
        pending: session.pending()?.into_iter().map(Into::into).collect(),
    })
}
