//! Lets a library user confine commands by other means.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process;
use std::sync::Arc;

use stockade_jail::{Launch, Wrapper, Wrapping};
use stockade_policy::Policy;
use stockade_policy::files::Effect;

use crate::{Error, Isolation, Sandbox};

/// Confines commands in place of the built-in back ends, with a container or a virtual machine,
/// say. Stockade still resolves the policy, captures output, keeps time, records changes, and
/// warns of protected files that appear.
///
/// ```
/// use stockade::{Backend, Confined, Error, Isolation, IsolationLevel, Order, PathAccess};
///
/// struct Podman;
///
/// impl Backend for Podman {
///     fn confine(&self, order: &Order<'_>) -> Result<Confined, Error> {
///         let mut podman = std::process::Command::new("podman");
///         podman.args(["run", "--rm", "-i", "--network=none", "--workdir"]).arg(order.cwd());
///         for (path, access) in order.paths().filter(|(path, _)| path.starts_with(order.workspace())) {
///             let path = path.display();
///             podman.arg(match access {
///                 PathAccess::Write => format!("--volume={path}:{path}"),
///                 PathAccess::Read => format!("--volume={path}:{path}:ro"),
///                 _ => format!("--volume=/dev/null:{path}:ro"),
///             });
///         }
///         podman.arg("debian").args(order.argv());
///         let missing = ["masks of files that the host replaces"];
///         Ok(Confined::new(podman, Isolation::new(IsolationLevel::Full, missing)))
///     }
/// }
///
/// let sandbox = stockade::Sandbox::new().backend(Podman);
/// ```
///
/// Host and port grants, memory and process limits, terminals, tracing and named sessions need a
/// built-in back end. With this one they are refused.
pub trait Backend: Send + Sync + 'static {
    /// Says how to run one command under its rules. After an error nothing runs.
    fn confine(&self, order: &Order<'_>) -> Result<Confined, Error>;
}

/// One command, and what it may do.
#[derive(Debug)]
pub struct Order<'a> {
    policy: &'a Policy,
    launch: &'a Launch<'a>,
}

/// What a command may do with a path and everything under it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PathAccess<'a> {
    /// Read and run the host's files.
    Read,
    /// Change them too. For a socket or a device: use it.
    Write,
    /// Nothing.
    Hidden,
    /// Write in an empty folder of its own, in place of the host's.
    Private,
    /// Write in this folder, in place of the host's.
    Folder(&'a Path),
    /// Read this content, in place of the host's.
    Content(&'a [u8]),
}

impl<'a> Order<'a> {
    /// The program and its arguments.
    pub fn argv(&self) -> &'a [OsString] {
        self.launch.argv
    }

    /// Its whole environment.
    pub fn env(&self) -> impl Iterator<Item = (&'a OsStr, &'a OsStr)> + use<'a> {
        self.launch.env.iter().map(|(name, variable)| (name, variable.value.as_os_str()))
    }

    /// The folder to start in.
    pub fn cwd(&self) -> &'a Path {
        self.launch.cwd
    }

    /// The project's folder.
    pub fn workspace(&self) -> &'a Path {
        &self.policy.places.workspace
    }

    /// Whether it may use the host's network. Otherwise it gets none.
    pub fn has_network(&self) -> bool {
        self.policy.direct_network
    }

    /// The rules for files by real path, folders before what is in them. The deepest decides, for
    /// the whole run, and a path with none above it is hidden.
    pub fn paths(&self) -> impl Iterator<Item = (&'a Path, PathAccess<'a>)> + use<'a> {
        self.policy.files.rules().map(|(path, rule)| {
            let access = match &rule.effect {
                Effect::Layered if rule.kind.is_none() => PathAccess::Private,
                Effect::Read | Effect::Protected | Effect::Layered => PathAccess::Read,
                Effect::Write | Effect::Socket | Effect::Device => PathAccess::Write,
                Effect::Secret | Effect::Denied => PathAccess::Hidden,
                Effect::Temporary | Effect::Discarded => PathAccess::Private,
                Effect::Kept(folder) => PathAccess::Folder(folder),
                Effect::Generated(text) | Effect::PrivateCopy(text) => PathAccess::Content(text),
            };
            (path, access)
        })
    }

    /// The paths that must not be renamed or removed, since that would free a protected name.
    pub fn pinned(&self) -> impl Iterator<Item = &'a Path> + use<'a> {
        self.policy.files.pins.keys().map(|path| path.as_path())
    }
}

/// A [`Backend`]'s answer.
#[derive(Debug)]
pub struct Confined {
    program: process::Command,
    isolation: Isolation,
}

impl Confined {
    /// Stockade gives `program` the command's stdio and a process group, which it signals to end
    /// the command. The report has its exit status, and `isolation`.
    pub fn new(program: process::Command, isolation: Isolation) -> Self {
        Self { program, isolation }
    }
}

impl Sandbox {
    /// Confines commands with a back end of your own, whatever the policy's `isolation` says.
    pub fn backend(self, backend: impl Backend) -> Self {
        let wrap = move |policy: &Policy, launch: &Launch<'_>| {
            let Confined { program, isolation: Isolation { level, missing } } =
                backend.confine(&Order { policy, launch }).map_err(|error| error.message)?;
            Ok(Wrapping { command: program, level, missing })
        };
        Self { backend: Some(Wrapper(Arc::new(wrap))), ..self }
    }
}
