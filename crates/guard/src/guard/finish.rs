//! Ends a run: merges the private copies, stores what later runs must know, and reports.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use stockade_fs::{Identity, Shortage, changed_at, lock};
use stockade_policy::Denial;

use super::Guard;
use crate::mounts::parent_identity;
use crate::protected::git_files;
use crate::state::own_files;
use crate::survey::{Flags, Survey};
use crate::writes::{merge_back, refuse_dropped};
use crate::{Hidden, Kind, Protection, Result, git};

/// No warning names more files.
const MAX_NAMED: usize = 10;

/// What is left when a guard has finished.
#[derive(Debug, Default)]
pub struct Finished {
    /// What was refused or dropped.
    pub denials: Vec<Denial>,
    /// Where there is no broker, the protected files that have appeared. They may be the user's.
    pub appeared: Vec<PathBuf>,
    /// The secrets that were hidden during the run.
    pub new_secrets: Vec<Protection>,
    /// What the user should know.
    pub warnings: Vec<String>,
    /// Drop it when nobody waits any longer.
    pub survey: SpentSurvey,
}

/// A survey that is no longer needed. A large one takes a while to free.
#[derive(Debug, Default)]
pub struct SpentSurvey {
    _survey: Survey,
}

impl Guard {
    /// Judges what is still staged, and merges the private copies, given by the real files' paths.
    /// Call it only when the command's whole process tree is dead.
    pub fn finish(
        mut self,
        private_copies: &[(PathBuf, Vec<u8>)],
        owns_secrets: bool,
    ) -> Result<Finished> {
        self.close_tasks();
        self.git_wrapper = None;
        let (mut finished, shortage) = (Finished::default(), Shortage::watch());
        // A secret that the host has just replaced is remembered too.
        self.watch = None;
        let mut outcome = self.on_changes(&mut |_| Ok(()));
        if let Some((judge, _run_lock)) = self.writing.take() {
            drop(judge.finish());
            let state = &mut *lock(&judge.state);
            for (path, returned) in private_copies {
                let given = state.copies.base(path).or_else(|| self.given_copy(path));
                if let Some(given) = given.filter(|given| given != returned) {
                    let merged =
                        merge_back(path, given, returned, &state.protected, &mut state.log);
                    outcome =
                        outcome.and(merged.map(|it| refuse_dropped(path, it, &mut state.log)));
                }
            }
            outcome = outcome.and(state.log.store_rejected());
            finished.denials = std::mem::take(&mut state.log.denials);
            let moved = self.moved_secrets();
            self.remember(|known_files| {
                known_files.made.extend(&state.made);
                known_files.add_moved(moved);
            })?;
            finished.appeared = self.appeared()?;
        }
        outcome = outcome.and(self.finish_tracking(owns_secrets, &mut finished));
        self.surveys.survey.save();
        self.surveys.programs.save();
        outcome?;
        shortage.check(&self.scope.workspace)?;
        Ok(Finished { survey: SpentSurvey { _survey: self.surveys.survey }, ..finished })
    }

    /// What a private copy began as, unless the host has moved its repository away.
    fn given_copy(&self, path: &Path) -> Option<&[u8]> {
        self.plan.copies.get(path).filter(|known| parent_identity(path) == Some(**known))?;
        let mut all = self.earlier_copies.iter().chain(self.plan.protections());
        match &all.find(|it| it.path == path)?.kind {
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
        let mut hidden = known_files.hidden.keys().filter(|path| survey.area.contains(path));
        if hidden.all(|path| identity(path).is_some()) {
            return Vec::new();
        }
        survey.refresh();
        let found =
            survey.flagged(Flags::SECRET).filter_map(|path| identity(&path).map(|it| (path, it)));
        found.filter(|(_, it)| known_files.identities.contains(it)).collect()
    }

    /// With no broker, a session's command `owns` whatever has appeared while it ran.
    fn finish_tracking(&mut self, owns: bool, finished: &mut Finished) -> Result<()> {
        let Some(tracker) = self.tracker.clone() else { return Ok(()) };
        tracker.close();
        self.remember_new_secrets()?;
        finished.new_secrets = tracker.hidden().into_iter().map(|it| it.0).collect();
        let made = tracker.made();
        let kept = made.iter().filter(|_| self.knows_no_secret());
        match own_files::keep(&self.scope, self.started, kept.map(|it| (&*it.0, it.1, it.2))) {
            Err(error) if error.is_disk_full() => {}
            kept => kept?,
        }
        if owns && !self.scope.has_broker {
            self.surveys.survey.refresh();
            let found = self.surveys.survey.flagged(Flags::SECRET | Flags::KEY);
            let is_new = |path: &PathBuf| {
                changed_at(path) >= Some(self.started)
                    && !self.known_files.hidden.contains_key(path)
                    && stockade_fs::status(path)
                        .is_ok_and(|it| !self.known_files.identities.contains(&it.identity))
            };
            found.filter(is_new).for_each(|path| self.scope.own.add(&path));
        }
        finished
            .warnings
            .extend(self.left_out_of_git(&tracker.additions(), made.iter().map(|it| &*it.0)));
        Ok(())
    }

    /// The warning, if `git add` has passed over files only because Stockade told it to.
    fn left_out_of_git<'a>(
        &'a self,
        additions: &BTreeSet<Vec<String>>,
        made: impl Iterator<Item = &'a Path>,
    ) -> Option<String> {
        additions.first()?;
        let hidden = self.plan.protections().iter();
        let hidden =
            hidden.filter(|it| matches!(it.kind, Kind::Hidden(why) if why != Hidden::TrackedEdit));
        let hidden = Vec::from_iter(hidden.map(|it| &*it.path));
        let has_hidden_name = |path: &&Path| {
            let name = path.file_name().filter(|it| it.as_encoded_bytes().starts_with(b"."));
            let is_nested = |it: &Path| it.parent() != Some(&self.scope.workspace);
            name.is_some()
                && path.exists()
                && hidden.iter().any(|it| it.file_name() == name && is_nested(it))
        };
        let is_asked = |name: &Path| {
            let fits = |asked: &String| {
                let asked = Path::new(asked.trim_start_matches("./").trim_start_matches(":/"));
                let mut tails =
                    (0..name.iter().count()).map(|at| PathBuf::from_iter(name.iter().skip(at)));
                asked == Path::new(".")
                    || asked.is_absolute()
                    || asked.to_string_lossy().contains('*')
                    || tails.any(|it| it.starts_with(asked))
            };
            additions.iter().any(|paths| paths.is_empty() || paths.iter().any(fits))
        };
        let names = hidden.iter().copied().chain(made.filter(has_hidden_name)).filter_map(|path| {
            let name = path.strip_prefix(&self.scope.workspace).ok().filter(|it| is_asked(it))?;
            let mut tracking = git::Tracking::around(path);
            (tracking.locate(path).is_some()
                && !tracking.lists(path)
                && !git::is_ignored(&self.scope.git, path))
            .then(|| match hidden.contains(&path) {
                true => format!("{name:?}"),
                false => format!("{name:?} (for its name alone, until the next run)"),
            })
        });
        let names = Vec::from_iter(names.take(MAX_NAMED + 1));
        let more = if names.len() > MAX_NAMED { " and more" } else { "" };
        (!names.is_empty()).then(|| {
            format!(
                "`git add` left out what is hidden: {}{more}; `--allow-read` with its path lets a secret be added, and `.gitignore` ends this warning",
                names[..names.len().min(MAX_NAMED)].join(", ")
            )
        })
    }
}
