//! Compares the writable folders with a run's baseline, and takes back what was planted.

mod baseline;
pub(crate) mod checkouts;
mod files;
mod finding;
pub(crate) mod pending;
pub(crate) mod repository;

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub(crate) use baseline::Baseline;
pub(crate) use finding::{Finding, Repairs};

use crate::Result;
use crate::confined::{self, Listing, Shortage, Unlocked};
use crate::error::Context;
use crate::git::{Found, common_folder};
use crate::obeyed;
use crate::survey::{Changes, Marks, Survey};

/// Git writes a file of the work tree in steps. One that looks wrong for this long is not mid-write.
pub(crate) const SETTLING: Duration = Duration::from_millis(20);

/// One repair can uncover another, as when a symlink stood in the place of a folder.
const MOST_ROUNDS: usize = 6;

/// Each folder to be locked again holds a descriptor. Any more stay open to their owner.
const MOST_RELOCKED: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Moment {
    /// The command is running, and git may be halfway through something.
    Running,
    /// Its whole process tree is dead.
    End,
}

pub(crate) struct Sweep {
    pub baseline: Baseline,
    pub repairs: Repairs,
    /// The paths that the last sweep's verdicts rest on. A folder stands for the names in it too.
    pub examined: BTreeSet<PathBuf>,
    /// The files that looked wrong too recently to act on, and since when.
    pub suspects: BTreeMap<PathBuf, Instant>,
    /// The git folders that the last sweep saw and the baseline lacks.
    pub new_git_folders: Vec<PathBuf>,
    /// From before the files were looked at.
    pub shortage: Shortage,
    past: files::Past,
}

impl Sweep {
    pub fn new(baseline: Baseline, state: &std::path::Path) -> Self {
        Self {
            repairs: Repairs::new(state, &baseline.run),
            baseline,
            examined: BTreeSet::new(),
            suspects: BTreeMap::new(),
            new_git_folders: Vec::new(),
            shortage: Shortage::watch(),
            past: files::Past::default(),
        }
    }

    /// Sweeps with an up-to-date survey. A repair that fails doesn't keep the others from being made.
    pub fn run(&mut self, survey: &mut Survey, moment: Moment) -> Result<()> {
        let (_unlocked, mut outcome) = self.unlock(survey);
        for _ in 0..MOST_ROUNDS {
            let findings = self.find(survey, moment);
            self.check_shortage()?;
            if findings.is_empty() {
                break;
            }
            for finding in &findings {
                outcome = outcome.and(self.repairs.apply(finding));
            }
            for folder in
                findings.iter().filter_map(|finding| finding.path.parent()).collect::<BTreeSet<_>>()
            {
                survey.rescan(folder, false, &mut Changes::default());
            }
            findings
                .iter()
                .for_each(|finding| survey.rescan(&finding.path, true, &mut Changes::default()));
        }
        outcome
    }

    /// A verdict on files that could not be opened is void. The next run then finishes the job.
    pub fn check_shortage(&self) -> Result<()> {
        self.baseline.area.roots.first().map_or(Ok(()), |root| self.shortage.check(root))
    }

    /// Surveys the folders that the command locked. Git can still use one that it can't list.
    fn unlock(&self, survey: &mut Survey) -> (Vec<Unlocked>, Result<()>) {
        let (mut unlocked, mut tried, mut outcome) = (Vec::new(), BTreeSet::new(), Ok(()));
        loop {
            let locked = survey.marked(Marks::LOCKED).map(|(path, _)| path);
            let locked: Vec<_> = locked
                .filter(|path| self.baseline.area.contains(path) && tried.insert(path.clone()))
                .collect();
            if locked.is_empty() {
                return (unlocked, outcome);
            }
            for path in locked {
                match Unlocked::new(&path) {
                    Some(folder) if unlocked.len() >= MOST_RELOCKED => folder.leave_open(),
                    folder => unlocked.extend(folder),
                }
                survey.rescan(&path, false, &mut Changes::default());
                // A folder that stays forbidden is another user's, so the command did not make it.
                if let Err(error) = Listing::open(&path)
                    && error.kind() != ErrorKind::PermissionDenied
                    && !confined::is_absent(&error)
                {
                    outcome = Err(error).doing("search", &path);
                }
            }
        }
    }

    fn find(&mut self, survey: &Survey, moment: Moment) -> Vec<Finding> {
        let baseline = &self.baseline;
        let mut found = Found::in_survey(survey);
        found.work_trees.extend(baseline.enclosing.clone());
        // The common folder of a linked work tree needs no `HEAD`, so the survey can miss it.
        let linked = found
            .git_folders
            .iter()
            .filter(|it| it.parent().is_some_and(|above| above.ends_with("worktrees")));
        let commons: Vec<_> = linked
            .filter_map(|it| {
                common_folder(it)
                    .map(|route| route.end)
                    .filter(|end| it.parent() == Some(&end.join("worktrees")))
            })
            .collect();
        found.git_folders.extend(commons);
        found.git_folders.extend(baseline.git_folders.iter().cloned());
        found.git_folders.retain(|folder| baseline.area.contains(folder));
        self.new_git_folders =
            found.git_folders.difference(&baseline.git_folders).cloned().collect();

        let mut findings: Vec<_> = found
            .git_folders
            .iter()
            .flat_map(|it| repository::inspect(it, baseline, moment))
            .collect();
        let pointers = found.pointers.iter().filter(|pointer| baseline.is_new(pointer));
        findings.extend(pointers.filter_map(|it| repository::inspect_pointer(it, baseline)));
        let links = found.links.iter().filter(|link| baseline.is_new(link));
        findings.extend(links.map(|link| Finding::new(link, repository::LINK)));

        self.examined.clear();
        if moment == Moment::Running {
            let guarded = |folder: &PathBuf| {
                repository::GUARDED.iter().map(|(name, _)| folder.join(name)).collect::<Vec<_>>()
            };
            self.examined.extend(
                found.git_folders.iter().flat_map(guarded).chain(found.pointers.iter().cloned()),
            );
        } else {
            let deep = survey.marked(Marks::TOO_DEEP).filter(|(path, _)| baseline.is_new(path));
            findings.extend(
                deep.map(|(path, _)| Finding::new(&path, "a folder too deep to be checked")),
            );
        }
        let mut in_files = self.find_in_files(survey, &found, moment);
        if moment == Moment::Running {
            in_files.extend(findings.extract_if(.., |finding| finding.may_be_halfway()));
            in_files = self.settled(in_files);
        }
        findings.extend(in_files);
        findings
    }

    fn find_in_files(&mut self, survey: &Survey, found: &Found, moment: Moment) -> Vec<Finding> {
        let baseline = &self.baseline;
        let (past, examined) = (&mut self.past, &mut self.examined);
        let mut check = files::Check {
            baseline,
            found,
            moment,
            past,
            examined,
            of_git: BTreeSet::new(),
            findings: BTreeMap::new(),
        };
        let mut candidates = obeyed::candidates(survey, found, baseline);
        candidates.extend(baseline.tracked.values().map(|(obeyed, _)| obeyed.clone()));
        obeyed::walk(candidates, &mut check);
        if moment == Moment::End {
            // Not earlier: `git switch` removes files first and moves `HEAD` last.
            check.removals();
        }
        if moment == Moment::End && check.findings.is_empty() {
            return checkouts::inspect(&check.of_git, found, baseline, check.past);
        }
        check.findings.into_values().collect()
    }

    /// The findings that have stood for [`SETTLING`]. The others become suspects.
    fn settled(&mut self, mut findings: Vec<Finding>) -> Vec<Finding> {
        let (now, earlier) = (Instant::now(), std::mem::take(&mut self.suspects));
        findings.retain(|finding| !repository::is_unwritten(&finding.path));
        findings.retain(|finding| {
            let since = earlier.get(&finding.path).copied().unwrap_or(now);
            let is_settled = now - since >= SETTLING;
            self.suspects.extend((!is_settled).then(|| (finding.path.clone(), since)));
            is_settled
        });
        findings
    }
}
