//! Starts the transport, and opens a session through it.

use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::caller::{Approver, Caller, Sink, parse};
use super::link::Link;
use super::{Opened, RemoteForks, RemoteSession, wsl};
use crate::rpc::protocol::VERSION;
use crate::rpc::protocol::params::OpenParams;
use crate::threads::interrupt;
use crate::{Answer, ApprovalPolicy, ApprovalRequest, Error, Event, printable};

const LINK_TIMEOUT: Duration = Duration::from_secs(60);

/// The options of a [`RemoteSession`]. The flags of `stockade serve` give the rest.
#[must_use]
pub struct RemoteSessionBuilder {
    transport: Command,
    workspace: Option<String>,
    workspace_at: Option<String>,
    fork: Option<String>,
    fork_from: Option<String>,
    resume: Option<String>,
    approval: Option<ApprovalPolicy>,
    policy: Option<String>,
    approver: Option<Approver>,
    sink: Option<Sink>,
    link_timeout: Duration,
    ask: Option<bool>,
    listen: Option<bool>,
    ask_timeout: Option<Duration>,
}

/// As [`RemoteSession::on_this_machine`].
impl Default for RemoteSessionBuilder {
    fn default() -> Self {
        Self::new(wsl::local_transport())
    }
}

impl RemoteSessionBuilder {
    pub(super) fn new(mut transport: Command) -> Self {
        wsl::ask_for_windows_paths(&mut transport);
        let (workspace, resume, approval, policy, approver, sink) = Default::default();
        let (link_timeout, (ask, listen, ask_timeout)) = (LINK_TIMEOUT, Default::default());
        Self {
            transport,
            workspace,
            workspace_at: None,
            fork: None,
            fork_from: None,
            resume,
            approval,
            policy,
            approver,
            sink,
            link_timeout,
            ask,
            listen,
            ask_timeout,
        }
    }

    /// The project's folder on the far side. The default is the server's own.
    pub fn workspace(self, folder: impl Into<String>) -> Self {
        Self { workspace: Some(folder.into()), ..self }
    }

    /// As [`Sandbox::workspace_at`](crate::Sandbox::workspace_at).
    pub fn workspace_at(self, path: impl Into<String>) -> Self {
        Self { workspace_at: Some(path.into()), ..self }
    }

    /// As [`Sandbox::fork`](crate::Sandbox::fork).
    pub fn fork(self, name: impl Into<String>) -> Self {
        Self { fork: Some(name.into()), ..self }
    }

    /// As [`Sandbox::fork_from`](crate::Sandbox::fork_from).
    pub fn fork_from(self, parent: impl Into<String>) -> Self {
        Self { fork_from: Some(parent.into()), ..self }
    }

    /// Takes up an earlier session of that machine, such as one whose link was lost.
    pub fn resume(self, id: impl Into<String>) -> Self {
        Self { resume: Some(id.into()), ..self }
    }

    /// The approval policy. The default is a resumed session's own, else the server's.
    pub fn approval(self, policy: ApprovalPolicy) -> Self {
        Self { approval: Some(policy), ..self }
    }

    /// The text of a policy file. Its relative paths start at the workspace.
    pub fn policy(self, toml: impl Into<String>) -> Self {
        Self { policy: Some(toml.into()), ..self }
    }

    /// Called with each request, on a thread of its own. `None` leaves the answer to
    /// [`RemoteSession::respond`], or to `stockade approve` on the far side.
    pub fn approver(
        self,
        approver: impl Fn(&ApprovalRequest) -> Option<Answer> + Send + Sync + 'static,
    ) -> Self {
        Self { approver: Some(Arc::new(approver)), ..self }
    }

    /// As [`Sandbox::ask`](crate::Sandbox::ask). The approver gets the questions.
    pub fn ask(self) -> Self {
        Self { ask: Some(true), ..self }
    }

    /// As [`SessionBuilder::listen`](crate::SessionBuilder::listen).
    pub fn listen(self) -> Self {
        Self { listen: Some(true), ..self }
    }

    /// As [`Sandbox::ask_timeout`](crate::Sandbox::ask_timeout).
    pub fn ask_timeout(self, timeout: Duration) -> Self {
        Self { ask_timeout: Some(timeout), ..self }
    }

    /// Called with every command's events, in order. A slow sink never holds a command up.
    pub fn on_event(self, sink: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        Self { sink: Some(Arc::new(sink)), ..self }
    }

    /// How long the link may carry nothing before both sides give it up, connecting included. An
    /// idle link is kept alive. The default is 60 s.
    pub fn link_timeout(self, timeout: Duration) -> Self {
        Self { link_timeout: timeout, ..self }
    }

    fn parse_policy(&self) -> Result<Option<Map<String, Value>>, Error> {
        let policy = self.policy.as_deref().map(toml::from_str).transpose();
        policy.map_err(|cause: toml::de::Error| {
            Error::invalid(format!("the policy is not TOML: {}", cause.message()))
        })
    }

    /// Starts the transport, and checks what answers.
    fn connect(&mut self) -> Result<Opened, Error> {
        let (link, uncaused) = Link::open(&mut self.transport, self.link_timeout)?;
        let (approver, sink) = (self.approver.take(), self.sink.take());
        let caller = Caller { link, session: String::new(), approver, sink };
        // From here on, a failure drops this and so ends the transport.
        let mut opened =
            Opened { caller, workspace: Default::default(), fork: None, isolation: None };

        let mut hello: Map<_, _> = opened.caller.request("hello", json!({}))?;
        let mut take = |key| hello.remove(key).unwrap_or_default();
        let (protocol, version): (u32, String) =
            (parse(take("protocol"))?, parse(take("version"))?);
        if protocol != VERSION {
            return Err(Error::invalid(format!(
                "Stockade {} speaks protocol {protocol}, this library {VERSION}; install matching versions",
                printable(&version)
            )));
        }
        opened.isolation = parse(take("isolation"))?;

        if opened.caller.sink.is_some() || opened.caller.approver.is_some() {
            let caller = opened.caller.clone();
            interrupt::spawn(move || caller.serve_uncaused(uncaused))?;
        }
        Ok(opened)
    }

    /// Starts the transport and opens no session, to manage the workspace's forks under the policy.
    pub fn forks(mut self) -> Result<RemoteForks, Error> {
        let policy = self.parse_policy()?;
        Ok(RemoteForks { opened: self.connect()?, workspace: self.workspace, policy })
    }

    /// Starts the transport, and sets up the sandbox on the far side.
    pub fn open(mut self) -> Result<RemoteSession, Error> {
        let policy = self.parse_policy()?;
        let mut opened = self.connect()?;
        let (workspace, id, approval) = (self.workspace, self.resume, self.approval);
        let (ask, listen) = (self.ask, self.listen);
        let ask_timeout_ms =
            self.ask_timeout.map(|it| it.as_millis().try_into().unwrap_or(u64::MAX));
        let params = OpenParams {
            workspace,
            workspace_at: self.workspace_at,
            fork: self.fork,
            fork_from: self.fork_from,
            id,
            approval,
            policy,
            ask,
            listen,
            ask_timeout_ms,
        };
        let state: Value = opened.caller.request("session.open", params)?;
        opened.caller.session = parse(state["session"].clone())?;
        opened.workspace = parse(state["workspace"].clone())?;
        opened.fork = parse(state["fork"].clone())?;
        Ok(RemoteSession(Arc::new(opened)))
    }
}
