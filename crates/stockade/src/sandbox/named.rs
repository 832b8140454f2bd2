//! The option of a [`Sandbox`] that joins a named session.

use std::ffi::OsString;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use super::Sandbox;

const DEFAULT_IDLE: Duration = Duration::from_secs(600);

/// A `/tmp` and a loopback that commands of one workspace share, whichever process runs them.
#[derive(Clone, Debug)]
#[must_use]
pub struct NamedSession {
    pub(crate) name: String,
    pub(crate) holder: Vec<OsString>,
    pub(crate) idle: Duration,
    /// Each supervises what one call has left running.
    pub(crate) jobs: Arc<Mutex<Vec<JoinHandle<()>>>>,
}

impl NamedSession {
    /// `holder` is a program, with its arguments, that calls [`crate::hold_session`] and does
    /// nothing else, such as `["stockade", "hold"]`. It is started if nobody holds the session.
    pub fn new(
        name: impl Into<String>,
        holder: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        let holder = holder.into_iter().map(Into::into).collect();
        Self { name: name.into(), holder, idle: DEFAULT_IDLE, jobs: Arc::default() }
    }

    /// How long the session outlasts its last command. The default is ten minutes.
    pub fn idle(self, idle: Duration) -> Self {
        Self { idle, ..self }
    }

    /// Whether a command [in a shell](crate::Command::in_shell) has left processes running. This
    /// process supervises them, so they end with it or with the session.
    pub fn has_jobs(&self) -> bool {
        stockade_fs::lock(&self.jobs).iter().any(|job| !job.is_finished())
    }

    /// Waits until those have ended.
    pub fn wait_for_jobs(&self) {
        let jobs = std::mem::take(&mut *stockade_fs::lock(&self.jobs));
        jobs.into_iter().for_each(|job| drop(job.join()));
    }
}

impl Sandbox {
    /// Runs commands in a named session, and records them.
    pub fn session(self, session: NamedSession) -> Self {
        Self { named: Some(session), ..self.record() }
    }

    /// A sandbox that waits would keep a fork from being dropped, and an agent's run is long anyway.
    /// A policy file under `/dev` or `/proc` may be one of the caller's descriptors.
    #[cfg(target_os = "linux")]
    pub(crate) fn can_be_built_ahead(&self) -> bool {
        let is_descriptor =
            |path: &std::path::PathBuf| path.starts_with("/dev") || path.starts_with("/proc");
        self.fork.is_none() && self.agent.is_none() && !self.configs.iter().any(is_descriptor)
    }

    /// Whether the flags that made the two would lead to the same sandbox.
    pub(crate) fn has_options_of(&self, other: &Self) -> bool {
        fn options(sandbox: &Sandbox) -> impl PartialEq + use<> {
            let Sandbox {
                workspace,
                workspace_at,
                fork,
                fork_parent,
                state,
                configs,
                traces,
                asks,
                ask_timeout,
                records,
                publishes,
                settings,
                agent,
                named,
                session_policy,
                // No flag sets these.
                variables: _,
                asker: _,
                recorder: _,
                snapshot_observer: _,
                warning_observer: _,
                backend: _,
                approved: _,
            } = sandbox.clone();
            let (agent, named) = (agent.map(|it| it.name), named.map(|it| (it.name, it.idle)));
            let places = (workspace, workspace_at, fork, fork_parent, state, configs);
            let switches = (traces, asks, ask_timeout, records, publishes);
            (places, switches, settings, agent, named, session_policy)
        }
        options(self) == options(other)
    }
}
