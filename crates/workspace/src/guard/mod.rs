//! One run, from the survey to the last repair.

mod run;

use std::io;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use stockade_policy::Denial;

pub(crate) use self::run::{Reapply, Run};
use crate::confined::Shortage;
use crate::error::Context;
use crate::masks::{Mask, merge_back};
use crate::plan::Surveyed;
use crate::state::{Journal, Memory, register};
use crate::survey::{Deny, Survey};
use crate::sweep::{Baseline, Moment, Sweep};
use crate::{Identity, Kind, OwnSecrets, Plan, Protection, Result, Scope, confined};

/// File systems stamp with a clock that lags by up to this many nanoseconds.
const CLOCK_TICK: i128 = 10_000_000;

/// Between two surveys of folders that are changing.
const PAUSE: Duration = Duration::from_millis(5);

/// Guards the folders of one run. If it is dropped unfinished, the next run finishes its work.
pub struct Guard {
    plan: Plan,
    pub(crate) run: Run,
    exempt: Vec<Identity>,
    /// No file written during the run has an earlier ctime, in nanoseconds.
    started: i128,
    watch: Option<crate::watch::Watch>,
}

/// What a session adds to the end of a run.
#[derive(Clone, Copy, Debug, Default)]
pub struct InSession {
    /// Whether its lookout saw nothing notable since before the survey, which then stands.
    pub is_quiet: bool,
    /// Whether to give the secrets that the command made.
    pub owns_secrets: bool,
}

/// What is left when a guard has finished.
#[derive(Debug)]
pub struct Finished {
    /// What was taken back or dropped.
    pub denials: Vec<Denial>,
    /// The secrets that are the command's own. `None` if they are as before, or were not asked for.
    pub own_secrets: Option<OwnSecrets>,
}

/// Finishes the work of any run that was killed in this workspace, and says what it took back.
/// [`Guard::prepare`] does so too; call this before reading a file that a command may have planted.
pub fn recover(state: &Path) -> Result<Vec<Denial>> {
    let mut denials = Vec::new();
    Journal::review(state, |baseline| finish_killed(baseline, state, &mut denials))?;
    Ok(denials)
}

fn finish_killed(baseline: Baseline, state: &Path, denials: &mut Vec<Denial>) -> Result<()> {
    let mut sweep = Sweep::new(baseline, state);
    let mut survey = Survey::new(sweep.baseline.area.clone(), Deny::default(), state);
    sweep.run(&mut survey, Moment::End)?;
    for mut denial in sweep.repairs.denials {
        denial.rule =
            format!("{} (left by run {}, which was killed)", denial.rule, sweep.baseline.run);
        denials.push(denial);
    }
    Ok(())
}

/// Another command can move a secret's folder past a survey. So a known secret counts as removed only
/// if it is missing from one during which nothing moved.
fn plan_with_every_secret(
    surveyed: &mut Surveyed,
    scope: &Scope,
    earlier: &Memory,
    live: &[Baseline],
) -> Result<(Plan, Memory)> {
    let patience = if live.is_empty() { PAUSE * 10 } else { PAUSE * 400 };
    let started = Instant::now();
    loop {
        let mut memory = earlier.clone();
        let plan = surveyed.plan(scope, &mut memory, live)?;
        let is_late = started.elapsed() > patience;
        if plan.saw_every_secret || surveyed.survey.stands() || is_late && live.is_empty() {
            return Ok((plan, memory));
        }
        if is_late {
            let cause = "a hidden file is missing, and another command keeps changing the folders; \
                         try again when that has paused";
            return Err(io::Error::other(cause)).doing("search", &scope.workspace);
        }
        std::thread::sleep(PAUSE);
        surveyed.survey.refresh();
    }
}

impl Guard {
    /// Finishes any killed run's work, and surveys `scope`. Until [`Self::arm`], dropping the guard
    /// leaves nothing to finish.
    pub fn prepare(scope: &Scope) -> Result<Self> {
        let (state, shortage) = (&scope.state, Shortage::watch());
        let (mut surveyed, mut denials) = (Surveyed::new(scope)?, Vec::new());
        let live = Journal::review(state, |baseline| finish_killed(baseline, state, &mut denials))?;
        if !denials.is_empty() {
            surveyed = Surveyed::new(scope)?;
        }
        let earlier = Memory::load(state)?;
        let (plan, memory) = plan_with_every_secret(&mut surveyed, scope, &earlier, &live)?;
        shortage.check(&scope.workspace)?;
        register::add(&scope.register, memory.identities.difference(&earlier.identities))?;
        memory.save(&earlier, state)?;
        let baseline = plan.baseline.clone();
        let masks =
            plan.protections().iter().map(|protection| Mask::new(protection, &baseline)).collect();
        let mut sweep = Sweep::new(baseline, state);
        sweep.repairs.denials = denials;
        Ok(Self {
            plan,
            exempt: scope.exempt.clone(),
            started: 0,
            run: Run {
                survey: surveyed.survey,
                sweep,
                masks,
                state: state.clone(),
                journal: None,
                memory,
            },
            watch: None,
        })
    }

    /// Records the run in the journal. Call it just before the command starts.
    pub fn arm(&mut self) -> Result<()> {
        let now = rustix::time::clock_gettime(rustix::time::ClockId::Realtime);
        self.started =
            i128::from(now.tv_sec) * 1_000_000_000 + i128::from(now.tv_nsec) - CLOCK_TICK;
        let Run { sweep, state, journal, .. } = &mut self.run;
        if !sweep.baseline.area.roots.is_empty() {
            *journal = Some(Journal::start(state, &sweep.baseline)?);
        }
        Ok(())
    }

    /// What the jail must set up for this run.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Has a session's lookout watch every surveyed folder.
    pub fn show_to(&self, lookout: &crate::Lookout) {
        let survey = &self.run.survey;
        let git_folders = crate::git::Found::in_survey(survey).git_folders;
        lookout.cover_survey(&survey.area().roots, survey.folders(), &git_folders);
    }

    /// Starts watching, and gives a descriptor that is readable when [`Self::on_events`] has work.
    /// It is readable at once, for what changed before the watch began.
    pub fn watch(&mut self) -> Result<BorrowedFd<'_>> {
        let watch = self
            .watch
            .take()
            .map_or_else(crate::watch::Watch::new, Ok)
            .doing("watch the files of", &self.run.survey.area().roots[0])?;
        Ok(std::os::fd::AsFd::as_fd(self.watch.insert(watch)))
    }

    /// Masks again, repairs and quarantines. It never waits. After an error the command is no longer
    /// confined as promised: end it, then call [`Self::finish`].
    pub fn on_events(
        &mut self,
        reapply: &mut dyn FnMut(&Protection) -> io::Result<()>,
    ) -> Result<()> {
        self.run.sweep.shortage = Shortage::watch();
        if let Some(watch) = &mut self.watch {
            return watch.on_events(&mut self.run, reapply);
        }
        self.run.catch_up(false);
        self.run.remask(reapply).and_then(|_| self.run.judge_masks()).map(drop)
    }

    /// Takes back what was planted, and merges the private copies, given by the real files' paths.
    /// Call it only when the command's whole process tree is dead.
    pub fn finish(self, private_copies: &[(PathBuf, Vec<u8>)]) -> Result<Vec<Denial>> {
        Ok(self.finish_in_session(private_copies, InSession::default())?.denials)
    }

    /// The same, for a session's command.
    pub fn finish_in_session(
        self,
        private_copies: &[(PathBuf, Vec<u8>)],
        InSession { is_quiet, owns_secrets }: InSession,
    ) -> Result<Finished> {
        let mut run = self.run;
        run.sweep.shortage = Shortage::watch();
        if let Some(mut watch) = self.watch {
            watch.read_events(&mut run);
        }
        run.catch_up(false);
        let mut outcome =
            run.forget_moved().and(run.remask(&mut |_| Ok(()))).and(run.judge_masks()).map(drop);
        let Sweep { baseline, repairs, .. } = &mut run.sweep;
        for (path, returned) in private_copies {
            let kind =
                self.plan.protections().iter().find(|it| it.path == *path).map(|it| &it.kind);
            if let Some(Kind::PrivateCopy { content }) = kind
                && content != returned
                && baseline.mounted.contains_key(path)
            {
                outcome = outcome.and(merge_back(path, content, returned, baseline, repairs));
            }
        }
        if let Some(journal) = run.journal.take() {
            if !is_quiet {
                run.survey.refresh_in(&run.sweep.baseline.area);
            }
            run.sweep.run(&mut run.survey, Moment::End)?;
            journal.clear()?;
            let made =
                run.sweep.new_git_folders.iter().filter_map(|folder| confined::status(folder).ok());
            let made: Vec<_> = made.map(|status| status.identity).collect();
            let moved = run.moved_secrets();
            run.remember(|memory| {
                memory.made.extend(made);
                memory.add_moved(moved);
            })?;
        }
        run.survey.save();
        let own_secrets = (owns_secrets && !is_quiet)
            .then(|| OwnSecrets::after_run(&run.survey, &run.memory, &self.exempt, self.started));
        outcome.map(|()| Finished { denials: run.sweep.repairs.denials, own_secrets })
    }
}
