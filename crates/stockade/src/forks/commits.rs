//! Gives a fork's commits a place among the real tree's refs, once their objects are there.
//!
//! The user's own git does it, in a sandbox. So it takes git's locks, suits any format of refs and
//! index, and has each write judged and recorded as a command's is.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stockade_history::{Merge, RefUpdate};
use stockade_jail::Recorder;

use super::AppliedFork;
use crate::run::{self, Unshared};
use crate::sandbox::OuterRecorder;
use crate::{Command, LeftOut, Mode, Sandbox};

const BRANCHES: &str = "refs/heads/";

/// While one of these is in a git folder, git expects its branch to stay where it is.
const IN_PROGRESS: [&str; 7] = [
    "BISECT_LOG",
    "CHERRY_PICK_HEAD",
    "MERGE_HEAD",
    "REVERT_HEAD",
    "rebase-apply",
    "rebase-merge",
    "sequencer",
];

const TIMEOUT: Duration = Duration::from_secs(600);
/// Room for a million branches and tags.
const MAX_BYTES: u64 = 256 << 20;

/// A branch or a tag that has a fork's commits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct AppliedRef {
    /// Such as `refs/heads/main`.
    pub name: String,
    /// What it points at.
    pub id: String,
    /// The fork's ref, if that could not be moved forward and this branch was made instead.
    pub instead_of: Option<String>,
    /// Its git folder, relative to the workspace or else absolute.
    pub repository: String,
}

impl AppliedRef {
    pub(super) fn new(update: &RefUpdate, workspace: &Path) -> Self {
        let folder = update.git_folder.strip_prefix(workspace).unwrap_or(&update.git_folder);
        let (name, id) = (update.name.clone(), update.id.clone());
        Self { name, id, instead_of: None, repository: folder.to_string_lossy().into() }
    }
}

/// The error is what git or the sandbox said.
type Result<T> = std::result::Result<T, String>;

pub struct Commits<'a> {
    sandbox: Sandbox,
    workspace: &'a Path,
    fork: &'a str,
}

/// One of the real tree's repositories.
struct Repository<'a> {
    commits: &'a Commits<'a>,
    folder: &'a Path,
    /// What each branch and tag points at, and whether a work tree has it checked out.
    refs: HashMap<String, (String, bool)>,
    /// The branch that its own work tree has checked out.
    current: Option<String>,
}

impl<'a> Commits<'a> {
    pub fn new(
        sandbox: &Sandbox,
        workspace: &'a Path,
        fork: &'a str,
        recorder: Option<Arc<dyn Recorder>>,
    ) -> Self {
        let recorder = recorder.map(OuterRecorder);
        let sandbox =
            Sandbox { recorder, agent: None, asks: false, publishes: false, ..sandbox.clone() };
        let sandbox = sandbox.workspace(workspace).mode(Mode::WorkspaceWrite).no_record();
        Self { sandbox: sandbox.max_output(MAX_BYTES), workspace, fork }
    }

    /// What fails is left out, and is tried again by the next apply.
    pub fn carry(&self, merge: &mut Merge, applied: &mut AppliedFork) {
        let mut refs = merge.refs.clone();
        // A commit on no branch may be on one of those that come first.
        refs.sort_by_key(|it| (it.git_folder.clone(), it.name == "HEAD"));
        for updates in refs.chunk_by(|one, other| one.git_folder == other.git_folder) {
            let mut repository = Repository::open(self, &updates[0].git_folder);
            for update in updates {
                let carried = match &mut repository {
                    Ok(repository) => repository.carry(update),
                    Err(why) => Err(why.clone()),
                };
                match carried {
                    Ok(moved) => applied.refs.extend(moved),
                    Err(reason) => {
                        merge.skip_commits(&update.git_folder);
                        let AppliedRef { name, repository, .. } =
                            AppliedRef::new(update, self.workspace);
                        applied
                            .left_out
                            .push(LeftOut { path: format!("{repository}/{name}"), reason });
                    }
                }
            }
        }
    }
}

impl<'a> Repository<'a> {
    fn open(commits: &'a Commits<'a>, folder: &'a Path) -> Result<Self> {
        let mut repository = Self { commits, folder, refs: HashMap::new(), current: None };
        let format = "--format=%(refname) %(objectname) %(if)%(worktreepath)%(then)+%(else)-%(end)";
        for line in repository.git(&["for-each-ref", format, BRANCHES, "refs/tags/"])?.lines() {
            if let [name, id, mark] = Vec::from_iter(line.split(' '))[..] {
                repository.refs.insert(name.into(), (id.into(), mark == "+"));
            }
        }
        repository.current = repository.git(&["symbolic-ref", "HEAD"]).ok();
        Ok(repository)
    }

    fn git(&self, arguments: &[&str]) -> Result<String> {
        let Commits { sandbox, workspace, .. } = self.commits;
        // The workspace may be a linked work tree, whose index and HEAD git finds by itself.
        let is_workspaces =
            stockade_guard::common_folder_of(workspace).is_some_and(|it| it == self.folder);
        let place =
            ["--git-dir".as_ref(), self.folder.as_os_str()].into_iter().filter(|_| !is_workspaces);
        let settings = ["git", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"];
        let words = settings
            .map(AsRef::as_ref)
            .into_iter()
            .chain(place)
            .chain(arguments.iter().map(AsRef::as_ref));
        let command = Command::new(words).cwd(workspace).timeout(TIMEOUT);
        let report =
            run::start(sandbox, &command, &Unshared).and_then(|mut it| it.wait(None, None));
        let report = report.map_err(|error| error.message)?;
        if report.exit_code == 0 {
            return Ok(report.stdout.text.trim_end().into());
        }
        let refusal = report.denials.first().map(|it| format!("{} ({})", it.target, it.rule));
        Err(refusal
            .unwrap_or_else(|| report.stderr.text.lines().next().unwrap_or("git failed").into()))
    }

    fn is_ancestor(&self, earlier: &str, later: &str) -> bool {
        self.git(&["merge-base", "--is-ancestor", earlier, later]).is_ok()
    }

    /// Gives `None` if the real tree has those commits already.
    fn carry(
        &mut self,
        update @ RefUpdate { name, id, existed, .. }: &RefUpdate,
    ) -> Result<Option<AppliedRef>> {
        let ours = self.refs.get(name).map(|it| it.0.clone());
        let is_branch = name.starts_with(BRANCHES);
        if ours.as_ref().is_some_and(|ours| ours == id || is_branch && self.is_ancestor(id, ours)) {
            return Ok(None);
        }
        // The real tree may have pruned what a commit of the fork builds on.
        self.git(&["rev-list", "--objects", "--quiet", id, "--not", "--all"])?;
        let applied = AppliedRef::new(update, self.commits.workspace);
        let can_move = match &ours {
            Some(ours) => is_branch && self.is_ancestor(ours, id),
            // One that the user has deleted stays so.
            None => !existed && (is_branch || name.starts_with("refs/tags/")),
        };
        if can_move && self.move_ref(name, id).is_ok() {
            return Ok(Some(applied));
        }
        let commit = self.git(&["rev-parse", &format!("{id}^{{commit}}")])?;
        let holders =
            ["for-each-ref", "--count=1", "--contains", &commit, BRANCHES, "refs/remotes/"];
        if !self.git(&holders)?.is_empty() {
            return Ok(None);
        }
        let own = self.own_branch(&commit);
        self.move_ref(&own, &commit)?;
        Ok(Some(AppliedRef { name: own, id: commit, instead_of: Some(name.clone()), ..applied }))
    }

    /// The fork's first name that is free, or that an earlier apply has left behind `commit`.
    fn own_branch(&self, commit: &str) -> String {
        let first = format!("{BRANCHES}fork-{}", self.commits.fork);
        let fits = |name: &String| match self.refs.get(name) {
            Some((id, is_checked_out)) => !is_checked_out && self.is_ancestor(id, commit),
            None => !self.refs.keys().any(|other| other.starts_with(&format!("{name}/"))),
        };
        let later = (2..).map(|number| format!("{first}-{number}"));
        [first.clone()].into_iter().chain(later).find(fits).unwrap_or_default()
    }

    /// Fails, and changes nothing, unless the ref is where it was seen and no work is in the way.
    fn move_ref(&mut self, name: &str, id: &str) -> Result<()> {
        let (old, is_checked_out) = self.refs.get(name).cloned().unwrap_or_default();
        let is_current = self.current.as_deref() == Some(name);
        if is_checked_out && !is_current || !old.is_empty() && self.is_busy() {
            return Err("the branch is in use".into());
        }
        let message = format!("stockade fork apply {}", self.commits.fork);
        let update = || self.git(&["update-ref", "-m", &message, name, id, &old]);
        if is_current {
            let empty = || self.git(&["hash-object", "-t", "tree", "/dev/null"]);
            let tree = if old.is_empty() { empty()? } else { old.clone() };
            // It keeps what the user has staged, and fails if the commits change the same files.
            self.git(&["read-tree", "-m", "-i", &tree, id])?;
            update().inspect_err(|_| drop(self.git(&["read-tree", "-m", "-i", id, &tree])))?;
        } else {
            update()?;
        }
        self.refs.insert(name.into(), (id.into(), is_checked_out));
        Ok(())
    }

    fn is_busy(&self) -> bool {
        let mut folders = stockade_fs::children(&self.folder.join("worktrees"));
        folders.push(self.folder.into());
        folders.iter().any(|folder| IN_PROGRESS.iter().any(|name| folder.join(name).exists()))
    }
}
