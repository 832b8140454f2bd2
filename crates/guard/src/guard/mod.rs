//! One run, from the survey to its end.

mod new_secrets;

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use stockade_fs::watch::{ChangeDetector, Watcher};
use stockade_fs::{Context, Identity, RunLock, Shortage, earliest_ctime, lock};
use stockade_jail::{Judge, Mask, Recorder, SecretTracker};
use stockade_policy::{Denial, Operation};

use crate::area::is_installed;
use crate::mounts::{Mount, Mounting, Reapply, follow_moved, parent_identity};
use crate::plan::Surveys;
use crate::protected::{After, Class, git_files, is_dot_git};
use crate::state::{KnownFiles, hidden_index};
use crate::survey::Flags;
use crate::tracker::Tracker;
use crate::watch::RunWatch;
use crate::writes::{WriteJudge, merge_back};
use crate::{AskRemote, Kind, Protection, ProtectionPlan, Quarantine, Result, Scope};

/// Between two surveys of folders that are changing.
const PAUSE: Duration = Duration::from_millis(5);

/// Guards the folders of one run. It leaves nothing to be finished if it is dropped.
pub struct Guard {
    scope: Arc<Scope>,
    plan: ProtectionPlan,
    surveys: Surveys,
    survey_time: Duration,
    known_files: KnownFiles,
    mounts: Vec<Mount>,
    watch: Option<RunWatch>,
    /// No file written during the run has an earlier ctime, in nanoseconds.
    started: u64,
    /// The same for the survey.
    surveyed_at: u64,
    /// `None` until it is armed.
    tracker: Option<Arc<Tracker>>,
    /// `None` until it is armed, and if the command can write nowhere.
    writing: Option<(Arc<WriteJudge>, Option<RunLock>)>,
}

/// What is left when a guard has finished.
#[derive(Debug, Default)]
pub struct Finished {
    /// What was refused or dropped.
    pub denials: Vec<Denial>,
    /// Where there is no broker, the protected files that have appeared. They may be the user's.
    pub appeared: Vec<PathBuf>,
    /// The secrets that were hidden during the run.
    pub arrived: Vec<Protection>,
    /// What the user should know.
    pub warnings: Vec<String>,
}

/// Another command can move a secret's folder past a survey. So a known secret counts as removed only
/// if it is missing from one during which nothing moved.
fn plan_with_every_secret(
    surveys: &mut Surveys,
    scope: &Scope,
    earlier: &KnownFiles,
) -> Result<(ProtectionPlan, KnownFiles)> {
    let started = Instant::now();
    loop {
        let mut known_files = earlier.clone();
        let plan = surveys.plan(scope, &mut known_files)?;
        if !plan.secrets.lacks_a_secret || surveys.survey.is_current() {
            return Ok((plan, known_files));
        }
        match RunLock::is_any(&scope.state) {
            false if started.elapsed() > PAUSE * 10 => return Ok((plan, known_files)),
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

impl Guard {
    /// Surveys `scope`.
    pub fn prepare(scope: &Scope) -> Result<Self> {
        let (began, surveyed_at) = (Instant::now(), earliest_ctime());
        let shortage = Shortage::watch();
        let (mut surveys, earlier) = (Surveys::new(scope)?, KnownFiles::load(&scope.state)?);
        let (plan, known_files) = plan_with_every_secret(&mut surveys, scope, &earlier)?;
        shortage.check(&scope.workspace)?;
        plan.secrets.new_keys.iter().try_for_each(|path| hidden_index::add_key(scope, path))?;
        hidden_index::add(scope, &known_files, &earlier)?;
        known_files.save(&earlier, &scope.state)?;
        let mounts = plan.protections().iter().map(Mount::new).collect();
        let scope = Arc::new(scope.clone());
        Ok(Self {
            scope,
            plan,
            surveys,
            survey_time: began.elapsed(),
            known_files,
            mounts,
            watch: None,
            started: 0,
            surveyed_at,
            tracker: None,
            writing: None,
        })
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
        let tracker =
            Arc::new(Tracker::new(self.scope.clone(), &self.plan, known, self.surveyed_at));
        self.tracker = Some(tracker.clone());
        if self.plan.protected.area.roots.is_empty() {
            return Ok(None);
        }
        let run_lock = match RunLock::acquire(&self.scope.state) {
            // The command may be what makes room.
            Err(error) if error.is_disk_full() => None,
            acquired => Some(acquired?),
        };
        let hidden = self.mounts.iter().filter_map(Mount::hidden).collect();
        let (scope, plan) = (self.scope.clone(), (&self.plan, self.survey_time));
        let writes = Arc::new(WriteJudge::new(scope, plan, hidden, ask, recorder, tracker)?);
        self.writing = Some((writes.clone(), run_lock));
        Ok(Some(writes))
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

    /// Has a session's change detector watch every surveyed folder.
    pub fn show_to(&self, detector: &ChangeDetector) {
        let survey = &self.surveys.survey;
        let is_wanted =
            |folder: &&Path| !survey.deny().is_empty() || !is_installed(folder, survey.area());
        let folders = survey.folders().filter(is_wanted).chain(self.surveys.programs.folders());
        detector.cover_trees((&survey.area().roots, &self.scope.shared_state), folders);
    }

    /// Starts watching the files that have a mount on them, and for new secrets.
    pub fn start_watching(&mut self) -> Result<()> {
        if let Some(tracker) =
            self.tracker.as_ref().filter(|_| self.watch.is_none() && Watcher::IS_SUPPORTED)
        {
            let watch = RunWatch::new(&self.scope, tracker);
            self.watch = Some(watch.doing("watch the files of", &self.scope.workspace)?);
        }
        Ok(())
    }

    /// The descriptors that are readable when [`Self::on_changes`] and [`Self::on_errands`] have work.
    pub fn bells(&self) -> [Option<BorrowedFd<'_>>; 2] {
        [self.watch.as_ref().map(AsFd::as_fd), self.writing.as_ref().map(|it| it.0.tasks.poll_fd())]
    }

    /// Mounts again what the host has replaced. It never waits. After an error the command is no
    /// longer confined as promised: end it, then call [`Self::finish`].
    pub fn on_changes(&mut self, reapply: &mut Reapply<'_>) -> Result<()> {
        let survey = &mut self.surveys.survey;
        if self.watch.as_ref().is_none_or(|watch| !watch.has_started()) {
            follow_moved(self.mounts.iter_mut(), survey);
        }
        let mut found = Vec::new();
        let replaced =
            self.watch.as_mut().and_then(|watch| watch.replaced(&self.mounts, &mut found));
        let tracker = self.tracker.as_ref().filter(|_| self.watch.is_some() && !self.scope.is_open);
        let again = &mut |mounting: Mounting<'_>| match (mounting, tracker) {
            (Mounting::Again(protection), Some(tracker)) if protection.is_secret() => {
                let mask = tracker.mask(&protection.path).ok().flatten().unwrap_or(Mask::Closed);
                reapply(Mounting::Mask(&protection.path, Some(&mask)))
            }
            _ => reapply(mounting),
        };
        let is_due = |number| replaced.as_ref().is_none_or(|replaced| replaced.contains(&number));
        let due = self.mounts.iter_mut().enumerate().filter(|(number, _)| is_due(*number));
        let mut due = Vec::from_iter(due.map(|(_, mount)| mount));
        follow_moved(due.iter_mut().map(|mount| &mut **mount), survey);
        let kept =
            Vec::from_iter(due.into_iter().map(|mount| mount.keep(replaced.is_some(), again)));
        let secrets = Vec::from_iter(kept.iter().flatten().flatten().copied());
        self.mask_new_secrets(found, reapply)?;
        if !secrets.is_empty() {
            self.remember(|known_files| known_files.identities.extend(secrets))?;
        }
        kept.into_iter().try_for_each(|kept| kept.map(drop))
    }

    /// Starts the work that the judge has left to this thread. It never waits.
    pub fn on_errands(&self) {
        if let Some((writes, _)) = &self.writing {
            writes.tasks.start_waiting();
        }
    }

    /// Call it once nothing will call [`Self::on_errands`] again, before waiting for the broker.
    pub fn close_errands(&self) {
        if let Some((writes, _)) = &self.writing {
            writes.tasks.close();
        }
        if let Some(tracker) = &self.tracker {
            tracker.close();
        }
    }

    /// The denials so far, unless a verdict is being reached just now.
    pub fn denials(&self) -> Vec<Denial> {
        let judging = self.writing.as_ref().and_then(|(writes, _)| writes.judging.try_lock().ok());
        judging.map_or_else(Vec::new, |judging| judging.log.denials.clone())
    }

    /// Judges what is still staged, and merges the private copies, given by the real files' paths.
    /// Call it only when the command's whole process tree is dead.
    pub fn finish(
        mut self,
        private_copies: &[(PathBuf, Vec<u8>)],
        owns_secrets: bool,
    ) -> Result<Finished> {
        self.close_errands();
        let (mut finished, shortage) = (Finished::default(), Shortage::watch());
        // A secret that the host has just replaced is remembered too.
        self.watch = None;
        let mut outcome = self.on_changes(&mut |_| Ok(()));
        if let Some((writes, _run_lock)) = self.writing.take() {
            drop(writes.finish());
            let judging = &mut *lock(&writes.judging);
            for (path, returned) in private_copies {
                if let Some(given) = self.given_copy(path).filter(|given| given != returned) {
                    let merged =
                        merge_back(path, given, returned, &judging.protected, &mut judging.log);
                    outcome = outcome.and(merged);
                }
            }
            outcome = outcome.and(judging.log.store_rejected());
            finished.denials = std::mem::take(&mut judging.log.denials);
            let moved = self.moved_secrets();
            self.remember(|known_files| {
                known_files.made.extend(&judging.made);
                known_files.add_moved(moved);
            })?;
            finished.appeared = self.appeared()?;
        }
        outcome = outcome.and(self.finish_tracking(owns_secrets, &mut finished));
        self.surveys.survey.save();
        self.surveys.programs.save();
        outcome?;
        shortage.check(&self.scope.workspace)?;
        Ok(finished)
    }

    /// What a private copy began as, unless the host has moved its repository away.
    fn given_copy(&self, path: &Path) -> Option<&[u8]> {
        self.plan.copies.get(path).filter(|known| parent_identity(path) == Some(**known))?;
        match &self.plan.protections().iter().find(|it| it.path == path)?.kind {
            Kind::PrivateCopy { content } => Some(content),
            _ => None,
        }
    }

    /// With no broker, nothing tells whose they are. So they are reported, and stay.
    fn appeared(&mut self) -> Result<Vec<PathBuf>> {
        if self.scope.has_broker {
            return Ok(Vec::new());
        }
        self.surveys.survey.refresh();
        let (before, after) =
            (&self.plan, self.surveys.plan(&self.scope, &mut self.known_files.clone())?);
        let folders = after.protected.git_folders.difference(&before.protected.git_folders);
        let found = folders.flat_map(|folder| git_files::unsafe_files(&before.protected, folder));
        let mut appeared = Vec::from_iter(after.files.difference(&before.files).cloned());
        appeared.extend(found.map(|(path, _)| path).filter(|path| !after.files.contains(path)));
        Ok(appeared)
    }

    /// Where hidden files are now that their folders have moved. An editor may replace one there.
    fn moved_secrets(&mut self) -> Vec<(PathBuf, Identity)> {
        let identity = |path: &Path| stockade_fs::identity(path).ok();
        let (survey, known_files) = (&mut self.surveys.survey, &self.known_files);
        let mut hidden = known_files.hidden.keys().filter(|path| survey.area().contains(path));
        if hidden.all(|path| identity(path).is_some()) {
            return Vec::new();
        }
        survey.refresh();
        let found =
            survey.flagged(Flags::SECRET).filter_map(|path| identity(&path).map(|it| (path, it)));
        found.filter(|(_, it)| known_files.identities.contains(it)).collect()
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
