//! Gives a fork's commits a place among the real tree's refs, once their objects are there.
//!
//! The user's own git does it, in a sandbox. So it takes git's locks, suits any format of refs and
//! index, and has each write judged and recorded as a command's is.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use stockade_history::{Merge, RefUpdate};

use crate::history::Recording;
use crate::run::{self, Unshared};
use crate::sandbox::OuterRecorder;
use crate::{AppliedFork, AppliedRef, Command, LeftOut, Mode, Sandbox};

const BRANCHES: &str = "refs/heads/";
const TAGS: &str = "refs/tags/";
const HEAD: &str = "HEAD";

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

const TAG_KEPT: &str = "a tag of the real tree's is never replaced";

const TIMEOUT: Duration = Duration::from_secs(600);
/// Room for a million branches and tags.
const MAX_BYTES: u64 = 256 << 20;

impl AppliedRef {
    pub(super) fn new(update: &RefUpdate, workspace: &Path) -> Self {
        let folder = update.git_folder.strip_prefix(workspace).unwrap_or(&update.git_folder);
        let (name, id) = (update.name.clone(), update.id.clone());
        Self { name, id, instead_of: None, repository: folder.to_string_lossy().into() }
    }
}

/// The error is what git or the sandbox said.
type Result<T> = std::result::Result<T, String>;

/// What became of one of the fork's refs.
#[derive(Clone)]
enum Carried {
    Moved(AppliedRef),
    /// The real tree has those commits already.
    Known,
    /// So it has, and its tag of that name points elsewhere.
    TagKept,
}

pub struct Commits<'a> {
    sandbox: Sandbox,
    workspace: &'a Path,
    fork: &'a str,
    recording: &'a Recording,
}

/// One of the real tree's repositories.
struct Repository<'a> {
    commits: &'a Commits<'a>,
    folder: &'a Path,
    /// What each branch and tag points at, and whether a work tree has it checked out.
    refs: BTreeMap<String, (String, bool)>,
    /// What its own work tree has checked out: a branch, or else its `HEAD` as a fork names that.
    current: String,
    /// The branches of the fork's own that this apply has used.
    given: BTreeSet<String>,
}

impl<'a> Commits<'a> {
    pub fn new(
        sandbox: &Sandbox,
        workspace: &'a Path,
        fork: &'a str,
        recording: &'a Recording,
    ) -> Self {
        let recorder = recording.recorder().map(OuterRecorder);
        let sandbox =
            Sandbox { recorder, agent: None, asks: false, publishes: false, ..sandbox.clone() };
        let sandbox = sandbox.workspace(workspace).mode(Mode::WorkspaceWrite).no_record();
        Self { sandbox: sandbox.max_output(MAX_BYTES), workspace, fork, recording }
    }

    /// What fails is left out, and is tried again by the next apply.
    pub fn carry(&self, merge: &mut Merge, applied: &mut AppliedFork) {
        let mut refs = merge.refs.clone();
        // A commit on no branch may be on one of those that come first.
        refs.sort_by_key(|it| (it.git_folder.clone(), !it.name.starts_with("refs/")));
        for updates in refs.chunk_by(|one, other| one.git_folder == other.git_folder) {
            let outcomes = match Repository::open(self, &updates[0].git_folder) {
                Ok(repository) => repository.carry_all(updates, merge),
                Err(why) => vec![Err(why); updates.len()],
            };
            for (update, outcome) in updates.iter().zip(outcomes) {
                let AppliedRef { name, repository, .. } = AppliedRef::new(update, self.workspace);
                let path = format!("{repository}/{name}");
                match outcome {
                    Ok(Carried::Known) => {}
                    Ok(Carried::Moved(moved)) => applied.refs.push(moved),
                    Ok(Carried::TagKept) => {
                        applied.left_out.push(LeftOut { path, reason: TAG_KEPT.into() })
                    }
                    Err(reason) => {
                        merge.skip_commits(&update.git_folder);
                        applied.left_out.push(LeftOut { path, reason });
                    }
                }
            }
        }
    }

    fn message(&self) -> String {
        format!("stockade fork apply {}", self.fork)
    }
}

impl<'a> Repository<'a> {
    fn open(commits: &'a Commits<'a>, folder: &'a Path) -> Result<Self> {
        let (refs, current, given) = Default::default();
        let mut this = Self { commits, folder, refs, current, given };
        let format = "--format=%(refname) %(objectname) %(if)%(worktreepath)%(then)+%(else)-%(end)";
        for line in this.git(&["for-each-ref", format, BRANCHES, TAGS])?.lines() {
            if let [name, id, mark] = Vec::from_iter(line.split(' '))[..] {
                this.refs.insert(name.into(), (id.into(), mark == "+"));
            }
        }
        this.current = match this.git(&["symbolic-ref", HEAD]) {
            Ok(branch) => branch,
            Err(_) => {
                let own = this.git(&["rev-parse", "--absolute-git-dir"])?;
                let name = Path::new(&own).strip_prefix(folder).unwrap_or("".as_ref()).join(HEAD);
                let name = name.to_string_lossy().into_owned();
                this.refs.insert(name.clone(), (this.git(&["rev-parse", HEAD])?, true));
                name
            }
        };
        Ok(this)
    }

    fn git(&self, arguments: &[&str]) -> Result<String> {
        self.git_with(arguments, String::new())
    }

    fn git_with(&self, arguments: &[&str], input: String) -> Result<String> {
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
        let command = Command::new(words).cwd(workspace).timeout(TIMEOUT).stdin(input);
        let report =
            run::start(sandbox, &command, (&Unshared, None)).and_then(|mut it| it.wait(None, None));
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

    /// Fails unless it has every object that these need.
    fn require_objects(&self, updates: &[RefUpdate]) -> Result<()> {
        let ids = updates.iter().map(|it| format!("{}\n", it.id)).collect();
        self.git_with(&["rev-list", "--objects", "--quiet", "--stdin", "--not", "--all"], ids)?;
        Ok(())
    }

    /// Whether it is a branch or a tag that the fork has made. One that the user deleted stays so.
    fn is_new(&self, RefUpdate { name, existed, .. }: &RefUpdate) -> bool {
        let is_named = name.starts_with(BRANCHES) || name.starts_with(TAGS);
        is_named && !existed && !self.refs.contains_key(name)
    }

    fn carry_all(mut self, updates: &[RefUpdate], merge: &mut Merge) -> Vec<Result<Carried>> {
        let is_whole = self.require_objects(updates).is_ok();
        if !is_whole && let Some(recording) = self.commits.recording.inner() {
            // What is still missing is named for each ref.
            drop(merge.write_all_objects(self.folder, recording));
        }
        let created =
            if is_whole { self.create_at_once(updates) } else { vec![false; updates.len()] };
        let carry = |(update, is_created): (&RefUpdate, bool)| {
            if is_created {
                return Ok(Carried::Moved(AppliedRef::new(update, self.commits.workspace)));
            }
            if !is_whole {
                self.require_objects(std::slice::from_ref(update))?;
            }
            self.carry(update)
        };
        updates.iter().zip(created).map(carry).collect()
    }

    /// Makes all the new refs in one call or none, since a fetch can bring thousands of tags. Tells
    /// which it has made.
    fn create_at_once(&mut self, updates: &[RefUpdate]) -> Vec<bool> {
        let is_new = |it: &RefUpdate| self.is_new(it) && it.name != self.current;
        let created = Vec::from_iter(updates.iter().map(is_new));
        let new = Vec::from_iter(updates.iter().filter(|it| is_new(it)));
        let commands = new.iter().map(|it| format!("create {}\0{}\0", it.name, it.id)).collect();
        let arguments = ["update-ref", "-m", &self.commits.message(), "-z", "--stdin"];
        if new.is_empty() || self.git_with(&arguments, commands).is_err() {
            return vec![false; updates.len()];
        }
        self.refs.extend(new.iter().map(|it| (it.name.clone(), (it.id.clone(), false))));
        created
    }

    fn carry(&mut self, update @ RefUpdate { name, id, .. }: &RefUpdate) -> Result<Carried> {
        let (ours, is_tag) = (self.refs.get(name).map(|it| it.0.clone()), name.starts_with(TAGS));
        let can_move = match &ours {
            Some(ours) if ours == id => return Ok(Carried::Known),
            Some(ours) => !is_tag && self.is_ancestor(ours, id),
            None => self.is_new(update),
        };
        let applied = AppliedRef::new(update, self.commits.workspace);
        if can_move && self.move_ref(name, id).is_ok() {
            return Ok(Carried::Moved(applied));
        }
        let commit = self.git(&["rev-parse", &format!("{id}^{{commit}}")])?;
        let holders =
            ["for-each-ref", "--count=1", "--contains", &commit, BRANCHES, "refs/remotes/"];
        let is_held = !self.git(&holders)?.is_empty()
            || !self.current.starts_with(BRANCHES) && self.is_ancestor(&commit, HEAD);
        if is_held {
            return Ok(if is_tag { Carried::TagKept } else { Carried::Known });
        }
        let own = self.own_branch(&commit);
        self.move_ref(&own, &commit)?;
        self.given.insert(own.clone());
        Ok(Carried::Moved(AppliedRef {
            name: own,
            id: commit,
            instead_of: Some(name.clone()),
            ..applied
        }))
    }

    /// The fork's first name that is free, or that an earlier apply has left behind `commit`.
    fn own_branch(&self, commit: &str) -> String {
        let first = format!("{BRANCHES}fork-{}", self.commits.fork);
        let is_ours = |name: &str| {
            let latest = self.git(&["log", "--walk-reflogs", "-1", "--format=%gs", name, "--"]);
            latest.is_ok_and(|it| it == self.commits.message())
        };
        let fits = |name: &String| match self.refs.get(name) {
            Some((id, is_checked_out)) => {
                !(*is_checked_out || self.given.contains(name))
                    && self.is_ancestor(id, commit)
                    && is_ours(name)
            }
            None => !self.refs.keys().any(|other| other.starts_with(&format!("{name}/"))),
        };
        let later = (2..).map(|number| format!("{first}-{number}"));
        [first.clone()].into_iter().chain(later).find(fits).unwrap_or_default()
    }

    /// Fails, and changes nothing, unless the ref is where it was seen and no work is in the way.
    fn move_ref(&mut self, name: &str, id: &str) -> Result<()> {
        let (old, is_checked_out) = self.refs.get(name).cloned().unwrap_or_default();
        let is_current = self.current == name;
        if is_checked_out && !is_current || !old.is_empty() && self.is_busy() {
            return Err("the branch is in use".into());
        }
        let message = self.commits.message();
        let target = if name.starts_with("refs/") { name } else { HEAD };
        let update = || self.git(&["update-ref", "-m", &message, target, id, &old]);
        if is_current {
            let empty = || self.git(&["hash-object", "-t", "tree", "--stdin"]);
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
