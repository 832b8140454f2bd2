//! The workspace, the command's folder and the state folder, checked against each other.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{ForkPlace, Placement, system};
use crate::decision::{Denial, Operation};
use crate::error::{Invalid, refuse};
use crate::host::{Base, Host, Kind, Located, User, within};

/// The folders that everything else is relative to. All paths are real ones.
#[derive(Clone, Debug)]
pub struct Places {
    /// Whose command it is.
    pub user: User,
    /// The folder that relative paths in flags start from.
    pub current: PathBuf,
    /// The project. In a resolved policy, this is where the host has its fork.
    pub workspace: PathBuf,
    /// Where a command sees it.
    pub placement: Placement,
    /// The fork that commands get in its place.
    pub fork: Option<Arc<ForkPlace>>,
    /// Stockade's own files. It may not exist yet.
    pub state: PathBuf,
    /// The symlinks through which the user named the workspace.
    pub(crate) links: Vec<(PathBuf, PathBuf)>,
}

impl Places {
    /// Checks the `requested` workspace or, failing that, the enclosing git `work_tree` or the
    /// `current` folder.
    pub fn choose(
        host: &dyn Host,
        current: PathBuf,
        requested: Option<&Path>,
        work_tree: Option<PathBuf>,
        state: Option<&Path>,
    ) -> Result<Self, Invalid> {
        let user = User::find(host)?;
        // A repository of dotfiles makes the home folder a work tree, but not a project.
        let work_tree = work_tree.filter(|tree| unsuitable(host, tree, &user).is_none());
        let named = requested.map(|path| user.expand(path, &current)).or(work_tree);
        let Located { real: workspace, mut links, .. } =
            existing_folder(host, "the workspace", named.as_deref().unwrap_or(&current))?;
        if let Some(why) = unsuitable(host, &workspace, &user) {
            refuse!(
                "{workspace:?} can't be the workspace: {why}; name a project folder with --workspace"
            );
        }

        // The shell's own name for the current folder is in logs, caches and scripts.
        let entered = host.path_variable("PWD").map(|path| host.locate(path));
        let entered = entered.filter(|it| it.real == current && within(&current, &workspace));
        links.extend(entered.into_iter().flat_map(|it| it.links));

        let state = Self::state_folder(host, &user, &current, state);
        let passes_through = state.links.iter().any(|(link, _)| within(link, &workspace));
        let state = state.real;
        if passes_through || within(&state, &workspace) || within(&workspace, &state) {
            refuse!(
                "the state folder {state:?} overlaps the workspace {workspace:?}; \
                 set STOCKADE_STATE_DIR to a folder apart from it"
            );
        }
        Ok(Self {
            user,
            current,
            workspace,
            placement: Placement::default(),
            fork: None,
            state,
            links,
        })
    }

    /// The path at which commands see the workspace.
    pub fn workspace_at(&self) -> PathBuf {
        match self.fork.as_ref().filter(|fork| !fork.is_mounted) {
            Some(copy) => copy.to_fork(&self.workspace).into_owned(),
            None => self.placed_at().into(),
        }
    }

    /// The path that `--workspace-at` names, or else the workspace's own.
    pub fn placed_at(&self) -> &Path {
        self.placement.path().unwrap_or(self.origin())
    }

    /// The real tree, even in a fork. Sessions, grants and the audit trail belong to this.
    pub fn origin(&self) -> &Path {
        self.fork.as_ref().map_or(&self.workspace, |fork| &fork.trees[0])
    }

    /// These places as they were before a policy was resolved for them.
    pub fn unresolved(&self) -> Self {
        let (workspace, placement) = (self.origin().into(), self.placement.without_fork());
        Self { workspace, placement, ..self.clone() }
    }

    /// A path as grants and reports spell it, which in a fork is the real tree's.
    pub fn to_origin(&self, path: &Path) -> PathBuf {
        self.fork.as_ref().map_or(path.into(), |fork| fork.to_origin(path).into_owned())
    }

    /// The denial with its grant for the real tree's path, and its target as the command saw it.
    pub fn respell(&self, mut denial: Denial) -> Denial {
        let Some(fork) = &self.fork else { return denial };
        // No grant makes a secret's stand-in writable.
        let target = fork.to_origin(Path::new(&denial.target));
        let is_secret = fork.stand_ins.iter().any(|it| *it == target);
        denial.grant.take_if(|_| is_secret && denial.operation == Operation::Write);
        self.respell_all(
            denial.grant.iter_mut().flatten().chain(fork.is_mounted.then_some(&mut denial.target)),
        );
        denial
    }

    /// Gives each text that is a path in the fork the real tree's spelling.
    pub fn respell_all<'a>(&self, texts: impl Iterator<Item = &'a mut String>) {
        let Some(fork) = &self.fork else { return };
        for text in texts {
            *text = fork.to_origin(Path::new(text)).to_string_lossy().into_owned();
        }
    }

    /// Where the fork has a path of the real tree.
    pub fn to_fork(&self, path: &Path) -> PathBuf {
        self.fork.as_ref().map_or(path.into(), |fork| fork.to_fork(path).into_owned())
    }

    /// Finds the state folder, which needs no workspace.
    pub fn state_folder(
        host: &dyn Host,
        user: &User,
        current: &Path,
        requested: Option<&Path>,
    ) -> Located {
        host.locate(&match requested.or(host.variable("STOCKADE_STATE_DIR").map(Path::new)) {
            Some(path) => user.expand(path, current),
            None => user.folder(host, Base::State).join("stockade"),
        })
    }

    /// The folder that a command starts in. A relative one starts from the default: the current
    /// folder if that is inside the workspace, else the workspace. The result is the host's path.
    pub fn cwd(&self, host: &dyn Host, requested: Option<&Path>) -> Result<PathBuf, Invalid> {
        if let Some(fork) = &self.fork {
            let (places, host) = (Self { fork: None, ..self.unresolved() }, &fork.over(host));
            let cwd = places.cwd(host, requested.map(|it| fork.to_origin(it)).as_deref())?;
            return existing_folder(host, "in the fork, the cwd", &cwd).map(|_| self.to_fork(&cwd));
        }
        let inside = within(&self.current, &self.workspace);
        let default = if inside { &self.current } else { &self.workspace };
        let Some(requested) = requested else { return Ok(default.clone()) };
        let host = &self.placement.over(host);
        let from_current = host.locate(&self.user.expand(requested, &self.current));
        if from_current.kind == Some(Kind::Folder) && within(&from_current.real, &self.workspace) {
            return Ok(from_current.real);
        }
        let named = self.user.expand(requested, default);
        let cwd = host.locate(&named).real;
        if !within(&cwd, &self.workspace) {
            refuse!("the cwd {cwd:?} is outside the workspace {:?}", self.workspace);
        }
        existing_folder(host, "the cwd", &named).map(|_| cwd)
    }
}

fn existing_folder(host: &dyn Host, role: &str, path: &Path) -> Result<Located, Invalid> {
    let found = host.locate(path);
    match found.kind {
        Some(Kind::Folder) => Ok(found),
        Some(_) => refuse!("{role} {path:?} is not a folder"),
        None => refuse!("{role} {path:?} does not exist or can't be reached"),
    }
}

fn unsuitable(host: &dyn Host, workspace: &Path, user: &User) -> Option<&'static str> {
    // Containers often keep a project in /home/app, so the place alone doesn't make a home.
    let is_anothers_home = || {
        (workspace == Path::new("/root")
            || workspace
                .parent()
                .is_some_and(|it| ["/home", "/Users"].map(Path::new).contains(&it)))
            && [".profile", ".ssh"].iter().any(|name| host.kind(&workspace.join(name)).is_some())
    };
    if workspace.parent().is_none() {
        Some("it is the root folder")
    } else if user.homes.iter().any(|home| home == workspace) || is_anothers_home() {
        Some("it is a home folder")
    } else if user.homes.iter().any(|home| within(home, workspace)) {
        Some("it holds your home folder")
    } else if system::is_reserved(workspace) {
        Some("it is a system folder")
    } else {
        None
    }
}
