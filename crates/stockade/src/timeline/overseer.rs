//! Watches and steers a user's sessions and recorded runs, from any process.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::book::Book;
use super::orders::Directive;
use super::{Activity, Page, Progression, Selection, Tail};
use crate::store::{Holder, POLL_INTERVAL};
use crate::{Error, ErrorCode, Grant, Sandbox, Sessions, SqliteStore, Store};

pub(super) const PAGE: usize = 50;
/// How long a process has to carry out an order.
const PATIENCE: Duration = Duration::from_secs(30);

/// The timelines of every session and workspace in a state folder, as `stockade ui` shows them.
///
/// Commands' output reaches the state folder only while an overseer exists. A live session then
/// hands over that of its latest commands too.
pub struct Overseer {
    pub(super) state: PathBuf,
    pub(super) book: Arc<Book>,
    store: Arc<SqliteStore>,
    _watching: Holder,
}

impl Overseer {
    /// Starts watching this sandbox's state folder.
    pub fn open(sandbox: &Sandbox) -> Result<Self, Error> {
        let state = crate::state::folder(sandbox)?;
        let (store, book) = (SqliteStore::open(&state)?, Book::at(&state));
        book.stamp()?;
        Ok(Self { _watching: book.watch()?, state, book, store })
    }

    /// A folder that no command can read, short of `full-access`.
    pub fn state_folder(&self) -> &std::path::Path {
        &self.state
    }

    /// The sessions, with their policies and requests.
    pub fn sessions(&self) -> Sessions {
        Sessions::in_store(self.store.clone())
    }

    /// Differs once anything that an overseer shows has changed. It is cheap enough to poll.
    pub fn stamp(&self) -> Result<u64, Error> {
        let mut hasher = DefaultHasher::new();
        (self.store.stamp()?, self.store.live()?, self.book.stamp()?, self.kept_stamp())
            .hash(&mut hasher);
        Ok(hasher.finish())
    }

    /// A session's timeline. `page` is the `older` of the page before.
    pub fn timeline(
        &self,
        session: &str,
        selection: Selection,
        page: Option<u64>,
    ) -> Result<Page, Error> {
        crate::store::find(&*self.store, session)?;
        let mut activities =
            self.book.latest(session, selection, page.unwrap_or(u64::MAX), PAGE + 1)?;
        let older = (activities.len() > PAGE).then(|| activities[PAGE - 1].started_us);
        activities.truncate(PAGE);
        let running = if page.is_none() { self.book.running(session)? } else { Vec::new() };
        Ok(Page::of(activities, running, selection, older))
    }

    /// What a command has printed past `offset`, or the end of that.
    pub fn output(&self, run: &str, offset: u64) -> Result<Tail, Error> {
        self.book.output(run, offset)
    }

    /// Starts ending a running command, as [`Session::cancel`](crate::Session::cancel) does.
    pub fn stop(&self, run: &str) -> Result<(), Error> {
        let is_running =
            || Ok(self.book.activity(run)?.is_some_and(|it| it.state == Progression::Running));
        match self.book.owner_of(run)? {
            Some(owner) if is_running()? => {
                self.order(&owner, &Directive::Stop(run.into()), is_running).map(drop)
            }
            _ => Err(Error::new(ErrorCode::NotFound, format!("no run {run:?} is in progress"))),
        }
    }

    /// Widens a live session by a denial's grant. Nobody is asked: this call is the approval.
    pub fn grant(&self, session: &str, grant: &[String]) -> Result<(), Error> {
        Grant::new(grant)?;
        let is_live = || Ok(self.store.live()?.iter().any(|it| it == session));
        if is_live()? && self.order(session, &Directive::Grant(grant.into()), is_live)? {
            return Ok(());
        }
        Err(Error::new(ErrorCode::Closed, format!("session {session:?} is not live")))
    }

    /// False if whoever was to obey has gone.
    fn order(
        &self,
        owner: &str,
        order: &Directive,
        is_there: impl Fn() -> Result<bool, Error>,
    ) -> Result<bool, Error> {
        let (number, start) = (self.book.order(owner, order)?, Instant::now());
        while start.elapsed() < PATIENCE {
            std::thread::sleep(POLL_INTERVAL);
            match self.book.reply_to(number)? {
                Some(reply) if reply.is_empty() => return Ok(true),
                Some(reply) => return Err(Error::invalid(reply)),
                None if !is_there()? => return Ok(false),
                None => {}
            }
        }
        self.book.withdraw(number)?;
        Err(Error::new(ErrorCode::Busy, "its process has not answered; it may be suspended"))
    }
}

impl Page {
    /// Adds those of `more` that are wanted and new.
    pub(super) fn of(
        mut activities: Vec<Activity>,
        more: Vec<Activity>,
        selection: Selection,
        older: Option<u64>,
    ) -> Self {
        activities.extend(more);
        activities.retain(|activity| activity.is_among(selection));
        activities
            .sort_by(|one, other| (other.started_us, &other.id).cmp(&(one.started_us, &one.id)));
        activities.dedup_by(|one, other| one.id == other.id);
        Self { activities, older }
    }
}
