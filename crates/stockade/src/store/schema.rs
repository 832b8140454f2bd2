//! The database's format, and how a connection to it is set up.

use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, TransactionBehavior};

use super::sqlite::Failure;

/// The step at index N turns version N into N + 1. Steps are only ever added.
pub const MIGRATIONS: &[&str] = &["
    CREATE TABLE sessions (
        id TEXT PRIMARY KEY, workspace BLOB NOT NULL, approval TEXT NOT NULL,
        revision INTEGER NOT NULL, policy TEXT, created_ms INTEGER NOT NULL
    ) STRICT, WITHOUT ROWID;
    CREATE TABLE holds (session TEXT NOT NULL, holder TEXT NOT NULL) STRICT;
    CREATE TABLE requests (
        id TEXT PRIMARY KEY, session TEXT NOT NULL, holder TEXT NOT NULL,
        created_ms INTEGER NOT NULL, answer TEXT, approves INTEGER, body TEXT NOT NULL
    ) STRICT;
"];

/// How long to wait for another process's write.
const PATIENCE: Duration = Duration::from_secs(10);

pub fn connect(path: &Path, migrations: &[&str]) -> Result<Connection, Failure> {
    let mut db = Connection::open(path)?;
    db.busy_timeout(PATIENCE)?;
    let found = version(&db, migrations.len())?;
    // SQLite doesn't wait for the lock that changing the journal mode takes.
    let start = Instant::now();
    while let Err(error) = db.pragma_update(None, "journal_mode", "WAL") {
        if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || start.elapsed() > PATIENCE
        {
            return Err(error.into());
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA cache_size = -256; PRAGMA journal_size_limit = 4194304")?;
    if found < migrations.len() {
        let change = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for step in &migrations[version(&change, migrations.len())?..] {
            change.execute_batch(step)?;
        }
        change.pragma_update(None, "user_version", migrations.len() as u32)?;
        change.commit()?;
    }
    Ok(db)
}

fn version(db: &Connection, known: usize) -> Result<usize, Failure> {
    let found = db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize;
    if found > known {
        let advice = "upgrade Stockade, or set STOCKADE_STATE_DIR to another folder";
        return Err(format!("its format is version {found}, newer than {known}; {advice}").into());
    }
    Ok(found)
}
