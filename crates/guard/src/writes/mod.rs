//! Judges each write that the broker is about to make.
//!
//! One rule holds throughout: a protected file, an index or a ref gets only bytes that were judged,
//! as a new file that the command has never had open. So whatever is in one is the user's, or has
//! passed here, and can be trusted in turn.

mod copies;
mod dispatch;
mod files;
mod host_paths;
mod index_and_refs;
mod log;
mod merge_back;
mod merges;
mod moves;
mod read_only;
mod remotes;
mod removals;
mod repository;
mod review;
mod source;
mod staging;
mod trust;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rustix::io::Errno;
use stockade_fs::{Context, Identity, Shortage, Stamp, TaskQueue, lock};
use stockade_jail::{Judge, PrivateCopy, Recorder, Verdict, Write};

pub(crate) use self::copies::Copies;
pub(crate) use self::log::VerdictLog;
pub(crate) use self::merge_back::{merge_back, refuse_dropped};
pub use self::remotes::{AskRemote, Remote};
use crate::git::Repository;
use crate::protected::Protected;
use crate::tracker::Tracker;
use crate::{ProtectionPlan, Result, Scope};

/// While a command writes, the survey is repeated this often, for what the host has set up meanwhile.
const SURVEY_EVERY: Duration = Duration::from_millis(250);
/// In a large tree the pause is so many times as long as the survey.
const SURVEY_PAUSE_FACTOR: u32 = 100;

/// And at once if git's config has changed, which is looked at no more often than this.
const CHECK_EVERY: Duration = Duration::from_millis(1);

fn next_survey(last_took: Duration) -> Instant {
    Instant::now() + SURVEY_EVERY.max(last_took * SURVEY_PAUSE_FACTOR)
}

fn refused() -> io::Error {
    Errno::ACCESS.into()
}

/// The judge of one run.
pub(crate) struct WriteJudge {
    lock_folder: PathBuf,
    is_in_session: bool,
    /// What [`JudgeState`] knows, for the quick first look that each write gets.
    protected: Mutex<Arc<Protected>>,
    schedule: Mutex<SurveySchedule>,
    pub state: Mutex<JudgeState>,
    pub tasks: Arc<TaskQueue>,
}

struct SurveySchedule {
    scope: Arc<Scope>,
    /// The workspace's git config. `None` if the command may change it, and so decides what git runs.
    config_path: Option<PathBuf>,
    /// When the next survey is.
    due: Instant,
    /// The workspace's git config as the last one saw it, and when that was last compared.
    config: Option<Stamp>,
    checked: Instant,
}

impl SurveySchedule {
    fn new(scope: Arc<Scope>, protected: &Protected, due: Instant) -> Self {
        let common = Repository::of(&protected.work_tree).map(|it| it.common);
        let path = common.unwrap_or_else(|| protected.work_tree.join(".git")).join("config");
        let (config, checked) = (Stamp::at(&path), Instant::now());
        let config_path = Some(path).filter(|path| !protected.write_grants.contains(path));
        Self { scope, config_path, due, config, checked }
    }
}

/// What the verdicts depend on. One write is judged at a time.
pub(crate) struct JudgeState {
    pub protected: Arc<Protected>,
    pub log: VerdictLog,
    /// Outside a session, the copies are merged only at the end.
    pub copies: copies::Copies,
    /// The git folders that the command has made.
    pub made: Vec<Identity>,
    /// Those that it is about to, and whether each would be a clone.
    making: BTreeMap<PathBuf, bool>,
    /// The files that no command may read.
    hidden: BTreeSet<Identity>,
    /// Git's lock files that are this command's.
    locks: BTreeSet<PathBuf>,
    /// The content of protected files that this command has replaced, and may put back.
    displaced: BTreeSet<crate::git::store::Oid>,
    staging: staging::Staging,
    removals: removals::Removals,
    repositories: BTreeMap<PathBuf, trust::RepositoryCache>,
    remotes: remotes::RemoteQueries,
}

impl WriteJudge {
    pub fn new(
        scope: Arc<Scope>,
        (plan, survey_time): (&ProtectionPlan, Duration),
        hidden: BTreeSet<Identity>,
        ask: Arc<dyn AskRemote>,
        recorder: Option<Arc<dyn Recorder>>,
        tracker: Arc<Tracker>,
    ) -> Result<Self> {
        let (protected, tasks) = (
            Arc::new(plan.protected.clone()),
            Arc::new(TaskQueue::new().doing("guard", &scope.workspace)?),
        );
        let state = JudgeState {
            protected: protected.clone(),
            log: VerdictLog::new(scope.clone(), tasks.clone(), recorder, tracker)?,
            copies: copies::Copies::of(plan),
            made: Vec::new(),
            making: BTreeMap::new(),
            hidden,
            locks: BTreeSet::new(),
            displaced: BTreeSet::new(),
            staging: Default::default(),
            removals: Default::default(),
            repositories: BTreeMap::new(),
            remotes: remotes::RemoteQueries::new(ask, tasks.clone()),
        };
        Ok(Self {
            lock_folder: scope.shared_state.clone(),
            is_in_session: scope.own.is_of_session(),
            schedule: Mutex::new(SurveySchedule::new(scope, &protected, next_survey(survey_time))),
            protected: Mutex::new(protected),
            state: Mutex::new(state),
            tasks,
        })
    }

    /// Judges by a later survey, of another scope. Call it on the supervisor's thread.
    pub fn follow(&self, scope: Arc<Scope>, plan: &ProtectionPlan, hidden: BTreeSet<Identity>) {
        // A write that is still being judged may wait for that thread.
        while self.schedule.try_lock().is_err() || self.state.try_lock().is_err() {
            self.tasks.start_waiting();
            std::thread::sleep(CHECK_EVERY);
        }
        let mut schedule = lock(&self.schedule);
        *schedule = SurveySchedule::new(scope, &plan.protected, schedule.due);
        self.with(|state| {
            let mut protected = plan.protected.clone();
            protected.has_removals = state.protected.has_removals;
            protected.commands.extend(state.protected.commands.iter().chain(&state.made));
            protected.extend(Protected::clone(&state.protected));
            (state.protected, state.hidden) = (Arc::new(protected), hidden);
        });
    }

    fn with<T>(&self, work: impl FnOnce(&mut JudgeState) -> T) -> T {
        let mut state = lock(&self.state);
        let result = work(&mut state);
        *lock(&self.protected) = state.protected.clone();
        result
    }

    /// Takes in the hooks folders, includes and links that the host has added since the last survey.
    fn survey_if_due(&self) {
        let (mut schedule, started) = (lock(&self.schedule), Instant::now());
        let is_due = started >= schedule.checked + CHECK_EVERY;
        let config = schedule.config_path.as_deref().filter(|_| is_due);
        let Some(config) = config.map(Stamp::at) else { return };
        schedule.checked = started;
        if started < schedule.due && config == schedule.config {
            return;
        }
        let scope = schedule.scope.clone();
        if let Some(Ok(later)) = self.tasks.run(move || ProtectionPlan::new(&scope)) {
            self.with(|state| Arc::make_mut(&mut state.protected).extend(later.protected));
        }
        schedule.due = next_survey(started.elapsed());
        schedule.config = config;
    }

    /// Call it when the command's whole tree is dead.
    pub fn finish(&self) -> MutexGuard<'_, JudgeState> {
        let mut state = lock(&self.state);
        state.note_made();
        state.publish_closed(true);
        state.report_removals();
        state
    }
}

impl Judge for WriteJudge {
    fn lock_folder(&self) -> &Path {
        &self.lock_folder
    }

    fn concerns(&self, write: &Write<'_>) -> bool {
        if lock(&self.protected).area.contains(write.path) {
            self.survey_if_due();
        }
        dispatch::concerns(&lock(&self.protected).clone(), write)
    }

    fn judge(&self, write: &Write<'_>) -> Verdict {
        let shortage = Shortage::watch();
        let verdict = self.with(|state| state.judge(write)).unwrap_or_else(Verdict::Fail);
        // A file that could not be opened has been taken for absent.
        match shortage.check(write.path) {
            Ok(()) => verdict,
            Err(_) => Verdict::Fail(Errno::NFILE.into()),
        }
    }

    fn publish_copy(&self, path: &Path, copy: &dyn PrivateCopy) {
        self.with(|state| state.publish_copy(path, copy));
    }

    fn refresh_copy(&self, path: &Path, copy: &dyn PrivateCopy) {
        if self.is_in_session {
            self.with(|state| state.refresh_copy(path, copy));
        }
    }

    fn settle(&self) -> bool {
        self.with(|state| state.publish_closed(false))
    }
}
