//! The options of a sandbox.

#[cfg(unix)]
mod backend;
mod history;
#[cfg(unix)]
mod named;
mod network;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use stockade_policy::{AgentPreset, Settings, Source};

#[cfg(unix)]
pub use self::backend::{Backend, Confined, Order, PathAccess};
#[cfg(unix)]
pub use self::history::OuterRecorder;
pub use self::history::{Progress, SnapshotObserver};
#[cfg(unix)]
pub use self::named::NamedSession;
pub use self::network::WarningObserver;
use crate::{Agent, IsolationLevel, Mode, ProcView, SeatbeltBase};

/// What commands may do. Each option is the flag of the same name, and adds to the policy files.
///
/// Nothing is checked or set up until it is used, and every command gets a fresh sandbox.
#[derive(Clone, Debug)]
#[must_use]
pub struct Sandbox {
    pub(crate) workspace: Option<PathBuf>,
    /// It comes ahead of the policy files'.
    pub(crate) workspace_at: Option<PathBuf>,
    pub(crate) fork: Option<String>,
    /// What that is made of, in place of the real tree.
    pub(crate) fork_parent: Option<String>,
    pub(crate) state: Option<PathBuf>,
    /// Stands for this process's environment.
    pub(crate) variables: Option<Vec<(OsString, OsString)>>,
    pub(crate) configs: Vec<PathBuf>,
    pub(crate) traces: bool,
    pub(crate) asks: bool,
    pub(crate) ask_timeout: Duration,
    /// A run or a session puts its own here.
    #[cfg(unix)]
    pub(crate) asker: std::sync::Arc<dyn crate::ask::Asker>,
    /// With `None`, runs are recorded where there is a broker.
    pub(crate) records: Option<bool>,
    /// Gets the changes of runs that are not recorded themselves.
    #[cfg(unix)]
    pub(crate) recorder: Option<OuterRecorder>,
    /// False beside a run that holds the ports which the settings publish.
    pub(crate) publishes: bool,
    pub(crate) snapshot_observer: Option<SnapshotObserver>,
    pub(crate) warning_observer: Option<WarningObserver>,
    pub(crate) settings: Settings,
    pub(crate) agent: Option<&'static AgentPreset>,
    #[cfg(unix)]
    pub(crate) backend: Option<stockade_jail::Wrapper>,
    #[cfg(unix)]
    pub(crate) named: Option<NamedSession>,
    /// What `session.open` was given. It comes after the flags.
    pub(crate) session_policy: Option<Settings>,
    /// What a person has granted during the run or the session.
    #[cfg(unix)]
    pub(crate) approved: Option<crate::grant::ApprovedGrants>,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Sandbox {
    /// The defaults: a writable workspace, read-only system folders and toolchains, no network.
    pub fn new() -> Self {
        Self {
            workspace: None,
            workspace_at: None,
            fork: None,
            fork_parent: None,
            state: None,
            variables: None,
            session_policy: None,
            #[cfg(unix)]
            approved: None,
            configs: Vec::new(),
            traces: false,
            asks: false,
            ask_timeout: Duration::from_secs(30),
            #[cfg(unix)]
            asker: std::sync::Arc::new(crate::ask::Nobody),
            records: None,
            #[cfg(unix)]
            recorder: None,
            publishes: true,
            snapshot_observer: None,
            warning_observer: None,
            settings: Settings { source: Source::Flag, ..Settings::default() },
            agent: None,
            #[cfg(unix)]
            backend: None,
            #[cfg(unix)]
            named: None,
        }
    }

    pub(crate) fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.settings);
        self
    }

    /// The project's folder. The default is the enclosing git work tree, else the current folder.
    pub fn workspace(self, folder: impl Into<PathBuf>) -> Self {
        Self { workspace: Some(folder.into()), ..self }
    }

    /// Has commands see the workspace at this absolute path, such as `/workspace`. Paths may then
    /// be given in either spelling, and are reported in the host's. It needs full isolation, and
    /// fails with [`CannotConfine`](crate::ErrorCode::CannotConfine) elsewhere.
    pub fn workspace_at(self, path: impl Into<PathBuf>) -> Self {
        Self { workspace_at: Some(path.into()), ..self }
    }

    /// Gives commands, sessions and the history the fork of this name in place of the real tree: a
    /// private copy of the whole workspace, which is made when a command or a session first uses it.
    pub fn fork(self, name: impl Into<String>) -> Self {
        Self { fork: Some(name.into()), ..self }
    }

    /// Has the [fork](Self::fork) made of this other one, and not of the real tree.
    pub fn fork_from(self, parent: impl Into<String>) -> Self {
        Self { fork_parent: Some(parent.into()), ..self }
    }

    /// Where Stockade keeps its own files, in place of `$STOCKADE_STATE_DIR`.
    pub fn state_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { state: Some(folder.into()), ..self }
    }

    /// One more policy file, which applies after the user's and the workspace's.
    pub fn config(mut self, file: impl Into<PathBuf>) -> Self {
        self.configs.push(file.into());
        self
    }

    /// Adds what a whole coding agent needs: its hosts, its login, and a folder of its own that no
    /// unconfined run reads. Its own sandbox is turned off, and its runs are recorded.
    pub fn agent(self, agent: Agent) -> Self {
        Self { agent: Some(AgentPreset::of(agent)), ..self.record() }
    }

    /// Observes file denials exactly, even those that a program swallows. File access is slower.
    pub fn trace(self) -> Self {
        Self { traces: true, ..self }
    }

    /// Has a refused connection, write or read wait while a person decides, even if nobody is
    /// listening yet. File access is slower.
    pub fn ask(self) -> Self {
        Self { asks: true, ..self }
    }

    /// How long a refused action waits for its answer. The default is 30 s.
    pub fn ask_timeout(self, timeout: Duration) -> Self {
        Self { ask_timeout: timeout, ..self }
    }

    /// File access. The network is granted separately.
    pub fn mode(self, mode: Mode) -> Self {
        self.with(|settings| settings.mode = Some(mode))
    }

    /// Makes a file or folder readable.
    pub fn allow_read(self, path: impl Into<PathBuf>) -> Self {
        self.with(|settings| settings.read.push(path.into()))
    }

    /// Makes a file or folder readable and writable.
    pub fn allow_write(self, path: impl Into<PathBuf>) -> Self {
        self.with(|settings| settings.write.push(path.into()))
    }

    /// Hides a path, or what a glob matches, whatever is granted.
    pub fn deny(self, path_or_glob: impl Into<PathBuf>) -> Self {
        self.with(|settings| settings.deny.push(path_or_glob.into()))
    }

    /// Lets commands connect to one Unix socket of the host.
    pub fn allow_socket(self, path: impl Into<PathBuf>) -> Self {
        self.with(|settings| settings.sockets.push(path.into()))
    }

    /// Adds a device such as `/dev/kvm`, or a folder of them such as `/dev/dri`.
    pub fn allow_device(self, path: impl Into<PathBuf>) -> Self {
        self.with(|settings| settings.devices.push(path.into()))
    }

    /// Gives the host's network, unfiltered.
    pub fn direct_network(self) -> Self {
        self.with(|settings| settings.direct_network = Some(true))
    }

    /// Passes a variable of this process, if it is set.
    pub fn pass_env(self, name: impl Into<OsString>) -> Self {
        self.with(|settings| settings.env.push((name.into(), None)))
    }

    /// Sets a variable.
    pub fn env(self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.with(|settings| settings.env.push((name.into(), Some(value.into()))))
    }

    /// Ends a command's whole process tree after this long.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|settings| settings.limits.timeout = Some(timeout))
    }

    /// Ends a command whose processes and private files together take more memory.
    pub fn memory(self, bytes: u64) -> Self {
        self.with(|settings| settings.limits.memory = Some(bytes))
    }

    /// Ends a command that has more processes at once.
    pub fn max_processes(self, count: u64) -> Self {
        self.with(|settings| settings.limits.processes = Some(count))
    }

    /// Ends a command whose processes, ended ones included, have together used more CPU time.
    pub fn cpu_time(self, time: Duration) -> Self {
        self.with(|settings| settings.limits.cpu_time = Some(time))
    }

    /// Lets a command use only so many cores at once. A fraction needs a cgroup.
    pub fn cpus(self, cores: f64) -> Self {
        let millicores = stockade_policy::Limits::millicores_of(cores);
        self.with(|settings| settings.limits.millicores = Some(millicores))
    }

    /// Ends a command that adds more to the disk, with what is saved to undo it.
    pub fn disk(self, bytes: u64) -> Self {
        self.with(|settings| settings.limits.disk = Some(bytes))
    }

    /// How much of each captured stream is kept, from its start and its end. The default is 1 MiB.
    pub fn max_output(self, bytes: u64) -> Self {
        self.with(|settings| settings.limits.output = Some(bytes))
    }

    /// Which mechanisms confine a command.
    pub fn isolation(self, level: IsolationLevel) -> Self {
        self.with(|settings| settings.isolation = Some(level))
    }

    /// What `/proc` shows.
    pub fn proc(self, view: ProcView) -> Self {
        self.with(|settings| settings.proc = Some(view))
    }

    /// What macOS does with an operation that the profile doesn't name. Linux ignores it.
    pub fn seatbelt_base(self, base: SeatbeltBase) -> Self {
        self.with(|settings| settings.seatbelt_base = Some(base))
    }
}
