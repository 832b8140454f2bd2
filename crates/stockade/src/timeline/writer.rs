//! Copies what one session or one recorded run does to the database.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use stockade_fs::lock;

use super::{Activity, ActivityBuffer, ActivityKind, ActivityState, Database, DenialLog};
use crate::Error;
use crate::state::is_watched;
use crate::threads::PollThread;

const INTERVAL: Duration = Duration::from_millis(100);
/// The output of ended commands that waits in memory for somebody to watch.
const WAITING_BYTES: usize = 512 << 10;
/// Reached only by tiny outputs, or while the database can't be written.
const MAX_BUFFERS: usize = 1000;

static WRITERS: PollThread<Writer> = PollThread::new(INTERVAL, |writers| {
    for group in writers.chunk_by(|one, other| one.state == other.state) {
        let is_watched = is_watched(&group[0].state);
        group.iter().for_each(|writer| writer.write(&mut lock(&writer.mode), is_watched));
    }
});

pub struct Writer {
    state: PathBuf,
    database: Arc<Database>,
    /// A session's id, or the workspace of a run that is in none.
    owner: String,
    log: Option<Arc<dyn DenialLog>>,
    buffers: Mutex<Vec<Arc<ActivityBuffer>>>,
    /// It is held while writing.
    mode: Mutex<Writes>,
}

#[derive(PartialEq, Eq)]
enum Writes {
    /// A run that is in no session leaves nothing behind but its history, unless it is watched.
    OnceWatched,
    Always,
    Closed,
}

impl Writer {
    pub fn of_session(state: &Path, session: &str) -> Result<Arc<Self>, Error> {
        Self::open(state, session, Writes::Always, None)
    }

    pub fn of_run(
        state: &Path,
        workspace: &str,
        log: Arc<dyn DenialLog>,
    ) -> Result<Arc<Self>, Error> {
        Self::open(state, workspace, Writes::OnceWatched, Some(log))
    }

    fn open(
        state: &Path,
        owner: &str,
        mode: Writes,
        log: Option<Arc<dyn DenialLog>>,
    ) -> Result<Arc<Self>, Error> {
        let writer = Arc::new(Self {
            state: state.into(),
            database: Database::at(state),
            owner: owner.into(),
            log,
            buffers: Mutex::default(),
            mode: Mutex::new(mode),
        });
        WRITERS.add(&writer).map(|()| writer)
    }

    pub fn begin(&self, id: &str, command: &str, cwd: &Path) -> Arc<ActivityBuffer> {
        let buffer = self.note(Activity {
            cwd: Some(cwd.to_string_lossy().into()),
            state: ActivityState::Running,
            ..Activity::new(ActivityKind::Command, id, command)
        });
        buffer.log_to(self.log.clone());
        buffer
    }

    pub fn note(&self, activity: Activity) -> Arc<ActivityBuffer> {
        let (buffer, mut buffers) = (Arc::new(ActivityBuffer::new(activity)), lock(&self.buffers));
        if buffers.len() >= MAX_BUFFERS
            && let Some(oldest) = buffers.iter().position(|buffer| buffer.is_over())
        {
            buffers.remove(oldest);
        }
        buffers.push(buffer.clone());
        buffer
    }

    /// Writes what is left.
    pub fn close(&self) {
        let mut mode = lock(&self.mode);
        self.write(&mut mode, is_watched(&self.state));
        *mode = Writes::Closed;
        lock(&self.buffers).clear();
    }

    /// A failure must not touch the commands. What was not written is tried again.
    fn write(&self, mode: &mut Writes, is_watched: bool) {
        if *mode == Writes::Closed || *mode == Writes::OnceWatched && !is_watched {
            return;
        }
        let buffers = lock(&self.buffers).clone();
        let (buffers, updates): (Vec<_>, Vec<_>) =
            buffers.iter().filter_map(|buffer| Some((buffer, buffer.update(is_watched)?))).unzip();
        if updates.is_empty() {
            return;
        }
        if self.database.write(&self.owner, &updates).is_ok() {
            *mode = Writes::Always;
            buffers.iter().zip(&updates).for_each(|(buffer, update)| buffer.was_written(update));
        }
        let (mut buffers, mut waiting) = (lock(&self.buffers), 0);
        buffers.reverse();
        buffers.retain(|buffer| {
            buffer.unwritten_bytes().is_none_or(|bytes| {
                waiting += bytes;
                bytes > 0 && waiting <= WAITING_BYTES
            })
        });
        buffers.reverse();
    }
}
