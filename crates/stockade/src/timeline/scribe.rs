//! Writes down what one session or one recorded run does, and passes orders on to it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::book::Book;
use super::orders::Directive;
use super::{Activity, ActivityKind, Progression, Trace};
use crate::lock::lock;
use crate::rounds::Rounds;
use crate::{Error, interrupt, store};

const INTERVAL: Duration = Duration::from_millis(100);
/// The output of ended commands that waits in memory for somebody to watch.
const WAITING_BYTES: usize = 512 << 10;
/// Reached only by tiny outputs, or while the book can't be written.
const MOST_TRACES: usize = 1000;

static SCRIBES: Rounds<Scribe> = Rounds::new(INTERVAL, |scribes| {
    for group in scribes.chunk_by(|one, other| Arc::ptr_eq(&one.book, &other.book)) {
        let is_watched = group[0].book.is_watched();
        group.iter().for_each(|scribe| scribe.attend(is_watched));
    }
});

/// Carries out an order, or gives `None` if that is for another holder of the same timeline.
type Obey = dyn Fn(&Directive) -> Option<Result<(), Error>> + Send + Sync;

pub struct Scribe {
    book: Arc<Book>,
    /// A session's id, or the workspace of a run that is in none.
    owner: String,
    /// A run that is in no session leaves nothing behind but its history, unless it is watched.
    needs_watcher: bool,
    opened_ms: u64,
    obey: Arc<Obey>,
    traces: Mutex<Vec<Arc<Trace>>>,
    /// The last order seen, or `None` once closed. It is held while writing.
    last_order: Mutex<Option<i64>>,
    has_written: std::sync::OnceLock<()>,
}

impl Scribe {
    pub fn of_session(
        state: &Path,
        session: &str,
        obey: impl Fn(&Directive) -> Option<Result<(), Error>> + Send + Sync + 'static,
    ) -> Result<Arc<Self>, Error> {
        Self::open(state.into(), session.into(), false, Arc::new(obey))
    }

    pub fn of_run(
        places: &stockade_policy::Places,
        obey: impl Fn(&Directive) -> Option<Result<(), Error>> + Send + Sync + 'static,
    ) -> Result<Arc<Self>, Error> {
        let owner = places.workspace.to_string_lossy().into();
        Self::open(places.state.clone(), owner, true, Arc::new(obey))
    }

    fn open(
        state: PathBuf,
        owner: String,
        needs_watcher: bool,
        obey: Arc<Obey>,
    ) -> Result<Arc<Self>, Error> {
        let scribe = Arc::new(Self {
            book: Book::at(&state),
            opened_ms: store::now_ms(),
            traces: Mutex::default(),
            last_order: Mutex::new(Some(0)),
            has_written: Default::default(),
            owner,
            needs_watcher,
            obey,
        });
        SCRIBES.add(&scribe)?;
        Ok(scribe)
    }

    pub fn begin(&self, id: &str, command: &str, cwd: &Path) -> Arc<Trace> {
        self.note(Activity {
            cwd: Some(cwd.to_string_lossy().into()),
            state: Progression::Running,
            ..Activity::new(ActivityKind::Command, id, command)
        })
    }

    pub fn note(&self, activity: Activity) -> Arc<Trace> {
        let (trace, mut traces) = (Arc::new(Trace::new(activity)), lock(&self.traces));
        if traces.len() >= MOST_TRACES
            && let Some(oldest) = traces.iter().position(|trace| trace.is_over())
        {
            traces.remove(oldest);
        }
        traces.push(trace.clone());
        trace
    }

    /// Writes what is left, and takes no more orders.
    pub fn close(&self) {
        let mut last_order = lock(&self.last_order);
        if last_order.take().is_some() {
            self.write(self.book.is_watched());
            lock(&self.traces).clear();
        }
    }

    fn attend(&self, is_watched: bool) {
        let Some(last_order) = &mut *lock(&self.last_order) else { return };
        self.write(is_watched);
        if !is_watched {
            return;
        }
        let orders = self.book.orders(&self.owner, *last_order, self.opened_ms);
        for (number, order) in orders.unwrap_or_default() {
            *last_order = number;
            let (book, obey) = (self.book.clone(), self.obey.clone());
            // A grant waits for the session's sandbox. With no thread, the order runs out of time.
            let _ = interrupt::spawn(move || drop(obey(&order).map(|it| book.reply(number, &it))));
        }
    }

    /// A failure must not touch the commands. What was not written is tried again.
    fn write(&self, is_watched: bool) {
        if self.needs_watcher && !is_watched && self.has_written.get().is_none() {
            return;
        }
        let traces = lock(&self.traces).clone();
        let (traces, news): (Vec<_>, Vec<_>) =
            traces.iter().filter_map(|trace| Some((trace, trace.news(is_watched)?))).unzip();
        if news.is_empty() {
            return;
        }
        if self.book.write(&self.owner, &news).is_ok() {
            self.has_written.get_or_init(|| ());
            traces.iter().zip(&news).for_each(|(trace, news)| trace.was_written(news));
        }
        let (mut traces, mut waiting) = (lock(&self.traces), 0);
        traces.reverse();
        traces.retain(|trace| {
            trace.private_files().is_none_or(|bytes| {
                waiting += bytes;
                bytes > 0 && waiting <= WAITING_BYTES
            })
        });
        traces.reverse();
    }
}
