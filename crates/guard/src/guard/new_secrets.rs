//! Hides the secrets that appear during a run, and settles which files stay usable after it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use stockade_fs::{Context, changed_at};

use super::{Finished, Guard};
use crate::mounts::{Mounting, Reapply};
use crate::secrets::name_of;
use crate::state::{hidden_index, own_files};
use crate::survey::Flags;
use crate::{Hidden, Kind, Result, git, own_secrets, private_keys};

/// No warning names more files.
const MOST_NAMED: usize = 10;

impl Guard {
    /// Gives each of these files, and those whose events are held back, the mask that it needs.
    pub(super) fn mask_new_secrets(
        &mut self,
        mut paths: Vec<PathBuf>,
        reapply: &mut Reapply<'_>,
    ) -> Result<()> {
        let (Some(tracker), Some(watch)) = (self.tracker.clone(), &mut self.watch) else {
            return Ok(());
        };
        paths.dedup();
        let seen = paths.len();
        let (due, held) = tracker.due(watch.waker());
        let mut has_changed = false;
        for (number, path) in paths.iter().chain(&due).enumerate() {
            let needed = tracker.look_at(path);
            if let Some(mask) = &needed {
                has_changed = true;
                match reapply(Mounting::Mask(path, mask.as_ref())) {
                    Err(error) if stockade_fs::is_absent(&error) => {}
                    masked => masked.doing("hide", path)?,
                }
            }
            if number < seen && (needed.is_some() || name_of(path).is_some()) {
                watch.publish(path);
            }
        }
        watch
            .wake_after(tracker.release(held))
            .doing("watch the files of", &self.scope.workspace)?;
        if has_changed { self.remember_new_secrets() } else { Ok(()) }
    }

    fn remember_new_secrets(&mut self) -> Result<()> {
        let renamed = Vec::from_iter(self.tracker.iter().flat_map(|it| it.renamed()));
        let hidden = self.tracker.iter().flat_map(|it| it.hidden());
        let hidden = Vec::from_iter(hidden.filter(|it| it.0.kind == Kind::Hidden(Hidden::Secret)));
        let keys =
            hidden.iter().filter(|it| it.2 && !self.known_files.hidden.contains_key(&it.0.path));
        keys.into_iter().try_for_each(|it| hidden_index::add_key(&self.scope, &it.0.path))?;
        self.remember(|known_files| {
            known_files.hidden.retain(|path, _| !renamed.contains(path));
            known_files.identities.extend(hidden.iter().map(|it| it.1));
            known_files.hidden.extend(hidden.into_iter().map(|it| (it.0.path, it.1)));
        })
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

    /// With no broker, a session's command `owns` whatever has appeared while it ran.
    pub(super) fn finish_tracking(&mut self, owns: bool, finished: &mut Finished) -> Result<()> {
        let Some(tracker) = self.tracker.clone() else { return Ok(()) };
        tracker.close();
        self.remember_new_secrets()?;
        finished.arrived = tracker.hidden().into_iter().map(|it| it.0).collect();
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
        let names = Vec::from_iter(names.take(MOST_NAMED + 1));
        let more = if names.len() > MOST_NAMED { " and more" } else { "" };
        (!names.is_empty()).then(|| {
            format!(
                "`git add` left out what is hidden: {}{more}; `--allow-read` with its path lets a secret be added, and `.gitignore` ends this warning",
                names[..names.len().min(MOST_NAMED)].join(", ")
            )
        })
    }
}
