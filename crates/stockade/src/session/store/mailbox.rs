//! How other processes steer a session or a run: they write to the store, and one thread here reads it.
//!
//! Answers and approval policies are part of every [`Store`](super::Store). Commands go through the
//! default one alone, since only the `stockade` binary sends them.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rusqlite::params;
use serde::{Deserialize, Serialize};
use stockade_fs::lock;

use super::{POLL_INTERVAL, SqliteStore};
use crate::state::database::{json, text};
use crate::state::id::now_ms;
use crate::state::is_watched;
use crate::threads::{PollThread, interrupt};
use crate::{Error, ErrorCode};

/// How long a process has to reply to a command.
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);
const COMMAND_KEPT_MS: u64 = 60_000;

static MAILBOXES: PollThread<Mailbox> = PollThread::new(POLL_INTERVAL, |mailboxes| {
    for group in mailboxes.chunk_by(|one, other| one.state == other.state) {
        // With no control client there is no command, and a run need not open the store.
        let watched = group[0].state.as_deref().filter(|state| is_watched(state));
        for mailbox in group {
            mailbox.recipient.refresh();
            // A command that can't be read runs out of time.
            let _ = watched.map(|state| mailbox.deliver(state));
        }
    }
});

/// What a control client wants of a session or a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ControlCommand {
    Stop(String),
    Grant(Vec<String>),
}

/// A session, or a recorded run that is in none.
pub trait Recipient: Send + Sync {
    /// Takes up the answers and the approval policy that are in its store now.
    fn refresh(&self) {}

    /// Carries out a command, or gives `None` if that is for another recipient of the same owner.
    fn handle(&self, command: &ControlCommand) -> Option<Result<(), Error>>;
}

/// Serves its recipient until it is dropped.
pub struct Mailbox {
    /// `None` for a session in another store, which gets no commands.
    state: Option<PathBuf>,
    /// A session's id, or the workspace of a run that is in none.
    owner: String,
    opened_ms: u64,
    recipient: Arc<dyn Recipient>,
    /// The store, once it has been needed, and the number of the last command seen.
    position: Mutex<(Option<Arc<SqliteStore>>, i64)>,
}

impl Mailbox {
    pub fn open(
        state: Option<&Path>,
        owner: &str,
        recipient: Arc<dyn Recipient>,
    ) -> Result<Arc<Self>, Error> {
        let (state, owner, position) = (state.map(Into::into), owner.into(), Mutex::default());
        let mailbox = Arc::new(Self { state, owner, opened_ms: now_ms(), recipient, position });
        MAILBOXES.add(&mailbox).map(|()| mailbox)
    }

    fn deliver(&self, state: &Path) -> Result<(), Error> {
        let (store, last) = &mut *lock(&self.position);
        let store = match store {
            Some(store) => store,
            none => none.insert(SqliteStore::open(state)?),
        };
        let query = "SELECT body, number FROM commands \
            WHERE number > ? AND owner = ? AND created_ms >= ? ORDER BY number";
        let values = params![*last, self.owner, self.opened_ms as i64];
        for (command, number) in store.select(query, values, |row| Ok((json(row)?, row.get(1)?)))? {
            *last = number;
            let (store, recipient) = (store.clone(), self.recipient.clone());
            // A grant waits for the session's sandbox, and this thread serves every mailbox.
            interrupt::spawn(move || {
                let _ = recipient.handle(&command).map(|outcome| store.reply(number, &outcome));
            })?;
        }
        Ok(())
    }
}

impl SqliteStore {
    /// Sends a command, and waits for its reply. False if its recipient has gone instead.
    pub(crate) fn send(
        &self,
        owner: &str,
        command: &ControlCommand,
        is_there: impl Fn() -> Result<bool, Error>,
    ) -> Result<bool, Error> {
        let (now, start) = (now_ms(), Instant::now());
        let number = self.change(|db, _| {
            let long_ago = now.saturating_sub(COMMAND_KEPT_MS) as i64;
            db.execute("DELETE FROM commands WHERE created_ms < ?", [long_ago])?;
            let values = params![owner, now as i64, serde_json::to_string(command)?];
            db.execute("INSERT INTO commands VALUES (NULL, ?, ?, ?, NULL)", values)?;
            Ok(db.last_insert_rowid())
        })?;
        while start.elapsed() < REPLY_TIMEOUT {
            std::thread::sleep(POLL_INTERVAL);
            let query = "SELECT reply FROM commands WHERE number = ? AND reply IS NOT NULL";
            match self.select(query, [number], text)?.pop() {
                Some(reply) if reply.is_empty() => return Ok(true),
                Some(reply) => return Err(Error::invalid(reply)),
                None if !is_there()? => return Ok(false),
                None => {}
            }
        }
        self.change(|db, _| Ok(db.execute("DELETE FROM commands WHERE number = ?", [number])?))?;
        Err(Error::new(ErrorCode::Busy, "its process has not answered; it may be suspended"))
    }

    /// The reply is a failure's message, or empty.
    fn reply(&self, number: i64, outcome: &Result<(), Error>) -> Result<usize, Error> {
        let reply = outcome.as_ref().err().map_or("", |error| &error.message);
        let query = "UPDATE commands SET reply = ? WHERE number = ? AND reply IS NULL";
        self.change(|db, _| Ok(db.execute(query, params![reply, number])?))
    }
}
