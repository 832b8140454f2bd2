//! The options of a [`Sandbox`] that say what is recorded and kept.

use std::fmt;
use std::num::NonZeroU64;
use std::sync::Arc;

use super::Sandbox;

/// How much a snapshot has stored so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Files read.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
}

/// Who is told of a snapshot's progress.
#[derive(Clone)]
pub struct SnapshotObserver(pub Arc<dyn Fn(Progress) + Send + Sync>);

impl fmt::Debug for SnapshotObserver {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("SnapshotObserver")
    }
}

/// The recorder of a larger step, of which a run is a part.
#[cfg(unix)]
#[derive(Clone)]
pub struct OuterRecorder(pub Arc<dyn stockade_jail::Recorder>);

#[cfg(unix)]
impl fmt::Debug for OuterRecorder {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("OuterRecorder")
    }
}

impl Sandbox {
    /// Records each command even where that takes a copy of the workspace, because there is no
    /// broker, and shows it in the console while it runs. With a broker, runs are recorded anyway.
    pub fn record(self) -> Self {
        Self { records: Some(true), ..self }
    }

    /// Doesn't report or keep what commands change. Sessions always do.
    pub fn no_record(self) -> Self {
        Self { records: Some(false), ..self }
    }

    /// Keeps only so many runs. By default the latest 1,000 are kept, and all of the last 30 days.
    pub fn history_runs(self, count: NonZeroU64) -> Self {
        self.with(|settings| settings.limits.history.runs = Some(count.get()))
    }

    /// How much is kept for this workspace in all. The default is 4 GiB.
    pub fn history_size(self, bytes: u64) -> Self {
        self.with(|settings| settings.limits.history.bytes = Some(bytes))
    }

    /// The largest file that is copied when it is only opened for writing. The default is 100 MiB.
    pub fn history_file_size(self, bytes: u64) -> Self {
        self.with(|settings| settings.limits.history.file_bytes = Some(bytes))
    }

    /// Calls `tell`, from any thread, after each file that a snapshot stores. One is taken only
    /// where there is no broker.
    pub fn on_snapshot(self, tell: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { snapshot_observer: Some(SnapshotObserver(Arc::new(tell))), ..self }
    }
}
