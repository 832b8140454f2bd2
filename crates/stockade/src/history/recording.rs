//! The recording of one command.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use stockade_guard::Guard;
use stockade_history::{Account, Ended, History, Limits, Originals, Start, Watching};
use stockade_jail::{Operation, Recorder};
use stockade_policy::files::Effect;
use stockade_policy::{Mode, Policy, within};

use super::packages;
use crate::config::survey::secrets;
use crate::sandbox::SnapshotObserver;
use crate::state::WorkspaceState;
use crate::{Change, Error, ErrorCode, Progress, Report};

/// How a run's changes are to become known.
#[derive(Clone, Copy)]
pub enum ChangeSource<'a> {
    /// From the broker.
    Broker { is_background: bool },
    /// A file tool makes them.
    Direct,
    /// From a snapshot.
    Scan(Option<&'a SnapshotObserver>),
}

/// A run that is being recorded. It is empty if the run can change nothing.
pub struct Recording(Option<stockade_history::Recording>);

impl Recording {
    /// Call it before the guard is armed.
    pub fn begin(
        (policy, guard): (&Policy, Option<&Guard>),
        (id, command): (&str, &str),
        how: ChangeSource<'_>,
    ) -> Result<Self, Error> {
        let roots = roots(policy);
        if roots.is_empty() {
            return Ok(Self(None));
        }
        let tell = |stockade_history::Progress { files, bytes }| {
            if let ChangeSource::Scan(Some(snapshot_observer)) = how {
                snapshot_observer.0(Progress { files, bytes });
            }
        };
        let watching = match how {
            ChangeSource::Broker { is_background } => {
                Watching::Broker { is_background, describe_call: crate::agents::describe_call }
            }
            ChangeSource::Direct => Watching::Direct,
            ChangeSource::Scan(_) => Watching::Scan(&tell),
        };
        let (secrets, limits) = (secrets(policy, &roots, guard), limits(policy));
        let history =
            History::new(&policy.places.workspace, &WorkspaceState::of_files(&policy.places));
        let start = Start { id, command, roots, secrets, limits, watching };
        let recording = stockade_history::Recording::begin(&history, start);
        Ok(Self(Some(recording.map_err(Error::unrecordable)?)))
    }

    /// Whether the run could change nothing when it began.
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Covers what a later policy lets the run change.
    pub fn follow(&self, policy: &Policy, guard: &Guard) {
        if let Some(recording) = &self.0 {
            let roots = roots(policy);
            let secrets = secrets(policy, &roots, Some(guard));
            recording.extend(roots, &secrets);
        }
    }

    /// Fails if a record could hardly be kept.
    pub fn require_room(&self) -> Result<(), Error> {
        self.0.iter().try_for_each(|it| it.require_room()).map_err(Error::unrecordable)
    }

    /// What the broker hands each change to.
    pub fn recorder(&self) -> Option<Arc<dyn Recorder>> {
        self.0.as_ref()?.recorder()
    }

    /// For the history's own changes.
    pub fn inner(&self) -> Option<&stockade_history::Recording> {
        self.0.as_ref()
    }

    /// Whether changes at this path are recorded.
    pub fn covers(&self, path: &Path) -> bool {
        self.recorder().is_some_and(|it| it.covers(path))
    }

    /// Has `make` carry out an operation of a file tool.
    pub fn record(
        &self,
        path: &Path,
        operation: Operation<'_>,
        mut make: impl FnMut() -> std::io::Result<()>,
    ) -> std::io::Result<()> {
        match self.0.as_ref().filter(|_| self.covers(path)) {
            Some(recording) => recording.record(path, operation, make),
            None => make(),
        }
    }

    /// Adds what another program has done to the `originals`.
    pub fn add_since(
        &self,
        originals: Originals,
        account: impl Fn(&Path, &[u8], &[u8]) -> Account,
    ) -> Result<(), Error> {
        let added = self.0.as_ref().map_or(Ok(()), |it| it.add_since(originals, account));
        added.map_err(unreadable)
    }

    /// Keeps a run that has no report, and gives its changes.
    pub fn finish(self) -> Vec<Change> {
        let Some(Ok(ended)) = self.0.map(|recording| recording.end()) else { return Vec::new() };
        let changes = Change::all(&ended.span.summary());
        ended.keep(String::new);
        changes
    }

    /// Keeps the run, and adds what it changed to `report`. Call it after the guard has finished.
    /// The command has run, so a failure is only a warning.
    pub fn complete(self, report: &mut Report, workspace: &Path) {
        keep(self.0.map(|recording| recording.end()), report, workspace);
    }

    /// The same for a call whose processes go on, and are recorded as this job from now on.
    pub fn hand_over(
        &mut self,
        (id, command): (&str, &str),
        report: &mut Report,
        workspace: &Path,
    ) {
        keep(self.0.as_mut().map(|recording| recording.hand_over(id, command)), report, workspace);
    }
}

fn keep(ended: Option<stockade_history::Result<Ended>>, report: &mut Report, workspace: &Path) {
    match ended.transpose() {
        Ok(Some(ended)) => {
            report.packages = packages::installed(&ended.span, workspace);
            let changes = Change::all(&ended.span.summary());
            let warnings =
                ended.keep(|| serde_json::to_string(&report.for_storage()).unwrap_or_default());
            report.warnings.extend(warnings);
            report.changes = Some(changes);
        }
        Ok(None) => report.changes = Some(Vec::new()),
        Err(error) => report.warnings.push(format!("its changes are unknown: {error}")),
    }
}

/// Those of these real `paths` that are recorded, as they are before another program changes them.
pub fn originals(
    (policy, guard): (&Policy, Option<&Guard>),
    paths: &[&Path],
) -> Result<Originals, Error> {
    let roots = roots(policy);
    let is_recorded = |path: &&Path| roots.iter().any(|root| within(path, root));
    let paths = Vec::from_iter(paths.iter().copied().filter(is_recorded));
    let secrets = secrets(policy, &roots, guard);
    Originals::take(&policy.places.workspace, &paths, &secrets, &limits(policy)).map_err(unreadable)
}

fn unreadable(cause: std::io::Error) -> Error {
    Error::new(ErrorCode::Io, format!("cannot record the edit: {cause}"))
}

/// Each place of the host's that a command may write to. Under full access, those that are named.
pub fn roots(policy: &Policy) -> Vec<PathBuf> {
    let is_open = policy.mode == Mode::FullAccess;
    let ruled = policy.files.rules().filter(|(_, rule)| rule.effect == Effect::Write && !is_open);
    let granted = policy.files.grants.iter().filter(|grant| grant.rule.effect == Effect::Write);
    let mut roots = Vec::from_iter(
        ruled.map(|it| it.0).chain(granted.map(|grant| &*grant.path)).map(Path::to_owned),
    );
    roots.extend(is_open.then(|| policy.places.workspace.clone()));
    roots.sort_unstable();
    roots.dedup_by(|inner, outer| within(inner, outer));
    roots
}

fn limits(policy: &Policy) -> Limits {
    let (set, usual) = (policy.limits.history, Limits::default());
    Limits {
        runs: set.runs.map(|runs| runs.try_into().unwrap_or(usize::MAX)),
        bytes: set.bytes.unwrap_or(usual.bytes),
        file_bytes: set.file_bytes.unwrap_or(usual.file_bytes),
        // Each step would save the command's own files again, and so use up its limit.
        steps_at_pauses: policy.limits.disk.is_none(),
    }
}
