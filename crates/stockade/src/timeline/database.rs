//! The timelines' database. It is apart from the sessions' store, which every call reads and no
//! timeline's write may hold up.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use rusqlite::{Connection, Row, TransactionBehavior, params};
use stockade_fs::lock;

use super::buffer::{TAIL_BYTES, Update};
use super::{Activity, ActivityBuffer, ActivityState, Selection, Tail};
use crate::state::SESSIONS;
use crate::state::database::{Failure, connect, json, select, stamp, text};
use crate::state::process_lock::{ProcessLock, living};
use crate::{Error, ErrorCode};

const MIGRATIONS: &[&str] = &[
    "
    CREATE TABLE activities (
        id TEXT NOT NULL UNIQUE, owner TEXT NOT NULL, started_us INTEGER NOT NULL,
        writer TEXT, changes INTEGER NOT NULL, denials INTEGER NOT NULL, body TEXT NOT NULL
    ) STRICT;
    CREATE INDEX timeline ON activities (owner, started_us, changes, denials);
    CREATE INDEX running ON activities (owner) WHERE writer IS NOT NULL;
    CREATE TABLE output (id TEXT NOT NULL, end INTEGER NOT NULL, bytes BLOB NOT NULL) STRICT;
    CREATE INDEX tails ON output (id, end);
    CREATE TABLE orders (
        number INTEGER PRIMARY KEY AUTOINCREMENT, owner TEXT NOT NULL,
        created_ms INTEGER NOT NULL, body TEXT NOT NULL, reply TEXT
    ) STRICT;
",
    "DROP TABLE orders",
];

/// Past this, the oldest activities go, with their output.
const MAX_BYTES: i64 = 64 << 20;
/// The locks of the processes that have a running activity in the database.
const WRITERS: &str = "writers";

static OPEN: Mutex<Vec<Weak<Database>>> = Mutex::new(Vec::new());

pub struct Database {
    folder: PathBuf,
    db: Mutex<Option<Connection>>,
    writer: Mutex<Option<ProcessLock>>,
}

impl Database {
    /// Touches no file yet.
    pub fn at(state: &Path) -> Arc<Self> {
        let (folder, mut open) = (state.join(SESSIONS), lock(&OPEN));
        open.retain(|database| database.strong_count() > 0);
        open.iter().filter_map(Weak::upgrade).find(|it| it.folder == folder).unwrap_or_else(|| {
            let database =
                Arc::new(Self { folder, db: Mutex::default(), writer: Mutex::default() });
            open.push(Arc::downgrade(&database));
            database
        })
    }

    fn with<T>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T, Failure>,
    ) -> Result<T, Error> {
        let path = self.folder.join("timeline.db");
        let attempt = || match &mut *lock(&self.db) {
            Some(db) => work(db),
            none => work(none.insert(connect(&path, MIGRATIONS)?)),
        };
        attempt().map_err(|cause| {
            let advice = "it may be removed while no session is live";
            Error::new(
                ErrorCode::Io,
                format!("cannot use the timeline {path:?}: {cause}; {advice}"),
            )
        })
    }

    /// Differs after any write, and after the death of a writer.
    pub fn stamp(&self) -> Result<impl std::hash::Hash + use<>, Error> {
        Ok((self.with(|db| stamp(db))?, living(&self.folder.join(WRITERS))))
    }

    pub(super) fn write(&self, owner: &str, updates: &[Update]) -> Result<(), Error> {
        self.with(|db| {
            let db = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for Update { id, activity, output, .. } in updates {
                if let Some(activity) = activity {
                    self.put(&db, owner, activity)?;
                }
                if let Some(Tail { offset, bytes }) = output {
                    let end = *offset as i64 + bytes.len() as i64;
                    db.prepare_cached("DELETE FROM output WHERE id = ? AND end <= ?")?
                        .execute(params![id, end - TAIL_BYTES as i64])?;
                    let add = "INSERT INTO output SELECT id, ?, ? FROM activities WHERE id = ?";
                    db.prepare_cached(add)?.execute(params![end, bytes, id])?;
                }
            }
            trim(&db, MAX_BYTES)?;
            Ok(db.commit()?)
        })
    }

    /// Adds one that has ended.
    pub fn add(&self, owner: &str, activity: Activity) -> Result<(), Error> {
        self.write(owner, ActivityBuffer::new(activity).update(true).as_slice())
    }

    fn put(&self, db: &Connection, owner: &str, activity: &Activity) -> Result<(), Failure> {
        let writer = match &mut *lock(&self.writer) {
            _ if activity.state != ActivityState::Running => None,
            Some(writer) => Some(writer.name.clone()),
            none => Some(none.insert(ProcessLock::new(&self.folder.join(WRITERS))?).name.clone()),
        };
        let query = "INSERT OR REPLACE INTO activities VALUES (?, ?, ?, ?, ?, ?, ?)";
        db.prepare_cached(query)?.execute(params![
            activity.id,
            owner,
            activity.started_us as i64,
            writer,
            activity.is_among(Selection::Changes),
            activity.is_among(Selection::Denials),
            serde_json::to_string(&activity.for_storage())?
        ])?;
        Ok(())
    }

    /// The latest `count` that started before a time.
    pub fn latest(
        &self,
        owner: &str,
        selection: Selection,
        before: u64,
        count: usize,
    ) -> Result<Vec<Activity>, Error> {
        let wanted = match selection {
            Selection::All => "TRUE",
            Selection::Changes => "changes",
            Selection::Denials => "denials",
        };
        let rest =
            format!("owner = ? AND started_us < ? AND {wanted} ORDER BY started_us DESC LIMIT ?");
        self.activities(&rest, params![owner, before.min(i64::MAX as u64) as i64, count as i64])
    }

    pub fn running(&self, owner: &str) -> Result<Vec<Activity>, Error> {
        let mut found = self.activities("owner = ? AND writer IS NOT NULL", [owner])?;
        found.retain(|activity| activity.state == ActivityState::Running);
        Ok(found)
    }

    pub fn activity(&self, id: &str) -> Result<Option<Activity>, Error> {
        Ok(self.activities("id = ?", [id])?.pop())
    }

    fn activities(
        &self,
        rest: &str,
        params: impl rusqlite::Params,
    ) -> Result<Vec<Activity>, Error> {
        let read = |row: &Row<'_>| Ok((json::<Activity>(row)?, row.get::<_, Option<String>>(1)?));
        let query = format!("SELECT body, writer FROM activities WHERE {rest}");
        let rows = self.with(|db| select(db, &query, params, read))?;
        let writers = LazyCell::new(|| living(&self.folder.join(WRITERS)));
        let checked = |(activity, writer): (_, Option<String>)| match writer {
            Some(writer) if !writers.contains(&writer) => {
                Activity { state: ActivityState::Interrupted, ..activity }
            }
            _ => activity,
        };
        Ok(rows.into_iter().map(checked).collect())
    }

    /// Deletes one owner's activities, with their output.
    pub fn forget(&self, owner: &str) -> Result<(), Error> {
        const OUTPUT: &str =
            "DELETE FROM output WHERE id IN (SELECT id FROM activities WHERE owner = ?)";
        if !self.folder.exists() {
            return Ok(());
        }
        self.with(|db| {
            let db = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            db.execute(OUTPUT, [owner])?;
            db.execute("DELETE FROM activities WHERE owner = ?", [owner])?;
            Ok(db.commit()?)
        })
    }

    pub fn owner_of(&self, id: &str) -> Result<Option<String>, Error> {
        Ok(self
            .with(|db| select(db, "SELECT owner FROM activities WHERE id = ?", [id], text))?
            .pop())
    }

    pub fn output(&self, id: &str, from: u64) -> Result<Tail, Error> {
        let query = "SELECT end, bytes FROM output WHERE id = ? AND end > ? ORDER BY end";
        let read = |row: &Row<'_>| Ok((row.get::<_, i64>(0)? as u64, row.get::<_, Vec<u8>>(1)?));
        let pieces = self.with(|db| select(db, query, params![id, from as i64], read))?;
        let end = pieces.last().map_or(from, |(end, _)| *end);
        // A piece that follows a gap is a whole tail by itself, so no gap is left after this cut.
        let mut bytes: Vec<u8> = pieces.into_iter().flat_map(|(_, bytes)| bytes).collect();
        let wanted = end.saturating_sub(from).min(TAIL_BYTES as u64) as usize;
        bytes.drain(..bytes.len().saturating_sub(wanted));
        Ok(Tail { offset: end - bytes.len() as u64, bytes })
    }

    #[cfg(test)]
    pub fn trim(&self, most_bytes: i64) {
        self.with(|db| trim(db, most_bytes)).unwrap();
    }
}

/// Drops the activities that were written longest ago.
fn trim(db: &Connection, most_bytes: i64) -> Result<(), Failure> {
    const USED: &str = "SELECT (page_count - freelist_count) * page_size \
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    const DROP: &str = "DELETE FROM activities \
        WHERE rowid IN (SELECT rowid FROM activities ORDER BY rowid LIMIT 16) RETURNING id";
    while db.prepare_cached(USED)?.query_row([], |row| row.get::<_, i64>(0))? > most_bytes {
        let dropped = select(db, DROP, [], text)?;
        if dropped.is_empty() {
            break;
        }
        for id in dropped {
            db.execute("DELETE FROM output WHERE id = ?", [id])?;
        }
    }
    Ok(())
}
