//! One run, from the survey to its end.

mod finish;
mod follow;
mod host_changes;
mod new_repository;

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use stockade_fs::watch::ChangeDetector;
use stockade_fs::{Context, Identity, Inputs, RunLock, Shortage, earliest_ctime};
use stockade_jail::{Judge, Recorder, SecretTracker};
use stockade_policy::{Denial, Operation};

pub use self::finish::{Finished, SpentSurvey};
use crate::area::is_installed;
use crate::git_wrapper::{self, GitWrapper};
use crate::mounts::Mount;
use crate::plan::Surveys;
use crate::protected::{After, Class, git_files, is_dot_git};
use crate::secrets::name_of;
use crate::state::{KnownFiles, hidden_index, own_files};
use crate::survey::SessionWatch;
use crate::tracker::Tracker;
use crate::watch::RunWatch;
use crate::writes::{Copies, WriteJudge};
use crate::{
    AskRemote, Deny, ProtectionPlan, Quarantine, Result, Scope, own_secrets, private_keys,
};

/// Between two surveys of folders that are changing.
const PAUSE: Duration = Duration::from_millis(5);

/// Guards the folders of one run. It leaves nothing to be finished if it is dropped.
pub struct Guard {
    scope: Arc<Scope>,
    plan: ProtectionPlan,
    /// What the plan was made from, beside the survey.
    inputs: Inputs,
    surveys: Surveys,
    survey_time: Duration,
    known_files: KnownFiles,
    mounts: Vec<Mount>,
    /// The private copies of earlier plans, which the command began with.
    earlier_copies: Vec<crate::Protection>,
    watch: Option<RunWatch>,
    /// No file written during the run has an earlier ctime, in nanoseconds.
    started: u64,
    /// The same for the survey.
    surveyed_at: u64,
    /// `None` until it is armed.
    tracker: Option<Arc<Tracker>>,
    /// `None` until it is armed, and if the command can write nowhere.
    writing: Option<(Arc<WriteJudge>, Option<RunLock>)>,
    git_wrapper: Option<git_wrapper::Server>,
}

/// Another command can move a secret's folder past a survey. So a known secret counts as removed only
/// if it is missing from one during which nothing moved.
fn plan_with_every_secret(
    surveys: &mut Surveys,
    scope: &Scope,
    earlier: &KnownFiles,
) -> Result<(ProtectionPlan, KnownFiles, Inputs)> {
    let started = Instant::now();
    loop {
        let mut known_files = earlier.clone();
        let (plan, inputs) = Inputs::of(|| surveys.plan(scope, &mut known_files));
        let plan = plan?;
        if !plan.secrets.lacks_a_secret || surveys.survey.is_current() {
            return Ok((plan, known_files, inputs));
        }
        match RunLock::is_any(&scope.state) {
            false if started.elapsed() > PAUSE * 10 => return Ok((plan, known_files, inputs)),
            true if started.elapsed() > PAUSE * 400 => {
                let cause = "a hidden file is missing, and another command keeps changing the \
                             folders; try again when that has paused";
                Err(io::Error::other(cause)).doing("search", &scope.workspace)?
            }
            _ => std::thread::sleep(PAUSE),
        }
        surveys.survey.refresh();
    }
}

fn watch(Surveys { survey, programs, .. }: &mut Surveys, detector: &ChangeDetector, scope: &Scope) {
    let (denies_any, roots) = (!survey.deny.is_empty(), survey.area.roots.clone());
    let new = survey.take_unwatched(|folder, area| denies_any || !is_installed(folder, area));
    detector.cover_trees((&roots, &scope.shared_state), new.into_iter().chain(programs.folders()));
}

impl Guard {
    /// Surveys `scope`.
    pub fn prepare(scope: &Scope) -> Result<Self> {
        Self::prepare_in(scope, None)
    }

    /// The same, from the last survey of a `session`, which then watches every surveyed folder.
    pub fn prepare_in(scope: &Scope, session: Option<&Arc<SessionWatch>>) -> Result<Self> {
        let (began, surveyed_at) = (Instant::now(), earliest_ctime());
        let shortage = Shortage::watch();
        let (mut surveys, earlier) =
            (Surveys::new(scope, session)?, KnownFiles::load(&scope.state)?);
        let (plan, known_files, inputs) = plan_with_every_secret(&mut surveys, scope, &earlier)?;
        shortage.check(&scope.workspace)?;
        plan.secrets.new_keys.iter().try_for_each(|path| hidden_index::add_key(scope, path))?;
        hidden_index::add(scope, &known_files, &earlier)?;
        known_files.save(&earlier, &scope.state)?;
        if let Some(session) = session {
            watch(&mut surveys, &session.detector, scope);
        }
        let mounts = plan.protections().iter().map(Mount::new).collect();
        let scope = Arc::new(scope.clone());
        Ok(Self {
            scope,
            plan,
            inputs,
            surveys,
            survey_time: began.elapsed(),
            known_files,
            mounts,
            earlier_copies: Vec::new(),
            watch: None,
            started: 0,
            surveyed_at,
            tracker: None,
            writing: None,
            git_wrapper: None,
        })
    }

    /// For a back end that can show no private copies. Call it before [`Self::arm`]. `None` if the
    /// command has no repository of the user's to write to.
    pub fn wrap_git(&mut self) -> io::Result<Option<GitWrapper>> {
        if !self.plan.copies.keys().any(|path| self.plan.protected.area.contains(path)) {
            return Ok(None);
        }
        let server = git_wrapper::Server::bind(&self.scope.shared_state, &self.scope.run)?;
        Ok(Some(self.git_wrapper.insert(server).wrapper.clone()))
    }

    /// Call it just before the command starts. Gives the judge of its writes, if it can make any.
    /// What the judge writes for the command goes through `recorder`.
    pub fn arm(
        &mut self,
        ask: Arc<dyn AskRemote>,
        recorder: Option<Arc<dyn Recorder>>,
    ) -> Result<Option<Arc<dyn Judge>>> {
        self.started = earliest_ctime();
        let known = self.known_files.identities.clone();
        let surveyed = (self.scope.clone(), &self.plan, known, self.surveyed_at);
        self.tracker = Some(Arc::new(Tracker::new(surveyed)));
        self.begin_judging(ask, recorder)
    }

    fn begin_judging(
        &mut self,
        ask: Arc<dyn AskRemote>,
        recorder: Option<Arc<dyn Recorder>>,
    ) -> Result<Option<Arc<dyn Judge>>> {
        let can_write = !self.plan.protected.area.roots.is_empty();
        let Some(tracker) = self.tracker.clone().filter(|_| can_write) else { return Ok(None) };
        let run_lock = match RunLock::acquire(&self.scope.state) {
            // The command may be what makes room.
            Err(error) if error.is_disk_full() => None,
            acquired => Some(acquired?),
        };
        let hidden = self.mounts.iter().filter_map(Mount::hidden).collect();
        let (scope, plan) = (self.scope.clone(), (&self.plan, self.survey_time));
        let judge = Arc::new(WriteJudge::new(scope, plan, hidden, ask, recorder, tracker)?);
        if let Some(server) = &mut self.git_wrapper {
            server
                .serve(&judge, Copies::of(&self.plan))
                .doing("listen at", &server.wrapper.socket)?;
        }
        self.writing = Some((judge.clone(), run_lock));
        Ok(Some(judge))
    }

    /// What the broker is to ask about new secrets, once it is armed.
    pub fn secret_tracker(&self) -> Option<Arc<dyn SecretTracker>> {
        self.tracker.clone().map(|it| it as _)
    }

    /// The secrets that the command can read: those that are granted, and its session's own.
    pub fn revealed(&self) -> Vec<Identity> {
        self.plan.secrets.revealed.clone()
    }

    /// The files that only look like secrets, because commands made them, with their ctimes.
    pub fn kept(&self) -> Vec<(Identity, u64)> {
        self.plan.secrets.kept.clone()
    }

    /// What the jail must set up for this run.
    pub fn plan(&self) -> &ProtectionPlan {
        &self.plan
    }

    /// Stores the survey, and as that of a fork which has since been made of these folders. The fork
    /// was complete at `created`, and has each path at `place`.
    pub fn hand_survey_to(
        &mut self,
        (fork, created): (&Scope, u64),
        place: &dyn Fn(&Path) -> PathBuf,
    ) -> Result<()> {
        let globs =
            [Deny::new(&fork.deny, &fork.workspace)?, Deny::new(&fork.read_only, &fork.workspace)?];
        self.surveys.survey.save();
        self.surveys.survey.hand_to((fork, created), &globs, place);
        Ok(())
    }

    /// Whether git passes over a file by the project's and the user's own rules.
    pub fn is_ignored(&self, path: &Path) -> bool {
        crate::git::is_ignored(&self.scope.git, path)
    }

    /// Whether it would be prepared just the same now that a file in a watched folder has been
    /// written, made or removed.
    pub fn is_unaffected_by(&self, path: &Path) -> bool {
        let Surveys { survey, programs, .. } = &self.surveys;
        !(self.inputs.has(path)
            || crate::git::is_in_dot_git(path)
            || stockade_fs::aliases::covers(path)
            || survey.has_flagged(path)
            || programs.has_flagged(path)
            || survey.may_flag(path))
    }

    /// The descriptors that are readable when [`Self::on_changes`] and [`Self::run_tasks`] have work.
    pub fn poll_fds(&self) -> [Option<BorrowedFd<'_>>; 2] {
        let watch = self.watch.as_ref().map(|watch| watch.poller.as_fd());
        [watch, self.writing.as_ref().map(|it| it.0.tasks.poll_fd())]
    }

    /// Starts the work that the judge has left to this thread. It never waits.
    pub fn run_tasks(&self) {
        if let Some((judge, _)) = &self.writing {
            judge.tasks.start_waiting();
        }
    }

    /// Call it once nothing will call [`Self::run_tasks`] again, before waiting for the broker.
    pub fn close_tasks(&self) {
        if let Some((judge, _)) = &self.writing {
            judge.tasks.close();
        }
        if let Some(tracker) = &self.tracker {
            tracker.close();
        }
    }

    /// The denials so far, unless a verdict is being reached just now.
    pub fn denials(&self) -> Vec<Denial> {
        let state = self.writing.as_ref().and_then(|(judge, _)| judge.state.try_lock().ok());
        state.map_or_else(Vec::new, |state| state.log.denials.clone())
    }

    /// Whether the command could learn no secret, so that what it writes holds none.
    fn knows_no_secret(&self) -> bool {
        self.scope.gives_no_secret && self.plan.secrets.revealed.is_empty()
    }

    /// Keeps a file usable that has just been written on a command's behalf.
    pub fn adopt(&self, path: &Path) -> Result<()> {
        let looks_secret = name_of(path).is_some() || private_keys::is_in_file(path);
        let found = looks_secret
            .then(|| stockade_fs::status(path).ok().zip(own_secrets::checksum_at(path)))
            .flatten();
        let Some((status, sum)) = found.filter(|_| !self.known_files.hidden.contains_key(path))
        else {
            return Ok(());
        };
        self.scope.own.insert(status.identity, sum);
        let kept = self.knows_no_secret().then_some((path, status.identity, sum));
        Ok(own_files::keep(&self.scope, u64::MAX, kept.into_iter())?)
    }

    fn remember(&mut self, change: impl FnOnce(&mut KnownFiles)) -> Result<()> {
        let earlier = self.known_files.clone();
        change(&mut self.known_files);
        hidden_index::add(&self.scope, &self.known_files, &earlier)?;
        Ok(self.known_files.save(&earlier, &self.scope.state)?)
    }

    /// An undo can bring harmless pieces of several runs together as a repository. This quarantines
    /// what git would run from there, among the files that it has just `restored`.
    pub fn check_restored(&self, restored: &[PathBuf]) -> Result<Vec<Denial>> {
        let (protected, quarantine) = (&self.plan.protected, Quarantine::new(&self.scope.state));
        let folders = restored.iter().filter_map(|path| {
            match protected.classify_after(&self.scope.workspace.join(path), After::THOROUGH) {
                // A `.git` is judged by its name, whatever is in it.
                Class::Git(folder, _) if is_dot_git(&folder) => None,
                Class::Git(folder, _) if !protected.git_folders.contains(&folder) => Some(folder),
                _ => None,
            }
        });
        let folders = BTreeSet::from_iter(folders);
        let found = folders.iter().flat_map(|folder| git_files::unsafe_files(protected, folder));
        let taken = found.map(|(path, part)| {
            quarantine.take(&path, part.rule(), &self.scope.run)?;
            let rule = part.rule().to_owned()
                + ": it is in quarantine, and `stockade restore` puts it back";
            Ok(Denial::observed(Operation::Write, path.to_string_lossy(), rule, None))
        });
        taken.collect()
    }
}
