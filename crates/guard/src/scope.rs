//! What one run can reach.

use std::path::PathBuf;
use std::sync::Arc;

use stockade_policy::files::{ForkPlace, Placement};

use crate::{OwnSecrets, UserGitConfig};

/// The places that a command can reach, and the user's settings about them. Paths are canonical.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// The workspace.
    pub workspace: PathBuf,
    /// Where the command sees it.
    pub placement: Placement,
    /// Set if the workspace is a fork.
    pub fork: Option<Arc<ForkPlace>>,
    /// Whether the command may write to it.
    pub writable: bool,
    /// Whether each write is judged when it is made. If not, what exists is mounted read-only.
    pub has_broker: bool,
    /// The paths that the user granted, existing or not. Folders are surveyed. A grant of a secret's
    /// own path reveals it, and a write grant of a protected path lifts its protection.
    pub grants: Vec<GrantedPath>,
    /// Paths inside those folders that the jail hides or never makes writable. They are not surveyed.
    pub skip: Vec<PathBuf>,
    /// Globs: a name at any depth, a path from the workspace, or an absolute path.
    pub deny: Vec<String>,
    /// Globs of the same kinds, for what a command may neither change nor create.
    pub read_only: Vec<String>,
    /// More paths that a command may neither change nor create, each with its rule.
    pub protected: Vec<(PathBuf, String)>,
    /// The folders that are shown for PATH's sake, whose top parts are searched too.
    pub program_folders: Vec<PathBuf>,
    /// The files of its session, which stay usable although they look like secrets.
    pub own: OwnSecrets,
    /// Whether nothing but a revealed file could give the command a secret.
    pub gives_no_secret: bool,
    /// Whether only what the user has denied is hidden.
    pub is_open: bool,
    /// The variables that the proxy fills in, with what stands for each.
    pub placeholders: Vec<(String, String)>,
    /// The user's home folder.
    pub home: Option<PathBuf>,
    /// From [`user_git_config`](crate::user_git_config).
    pub git: UserGitConfig,
    /// This workspace's own folder in the state folder. It is created when needed.
    pub state: PathBuf,
    /// The state folder itself, for what all workspaces share.
    pub shared_state: PathBuf,
    /// The run's id.
    pub run: String,
}

/// A path that a command can read, and perhaps write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GrantedPath {
    /// A file or a folder.
    pub path: PathBuf,
    /// Whether it can be written.
    pub writable: bool,
}
