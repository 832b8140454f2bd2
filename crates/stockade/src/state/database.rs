//! Opens and queries the SQLite databases of the state folder.

use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, Params, Row, TransactionBehavior};

pub type Failure = Box<dyn std::error::Error>;

/// How long to wait for another process's write.
const BUSY_TIMEOUT: Duration = Duration::from_secs(10);

/// The migration at index N turns version N into N + 1. Migrations are only ever added.
pub fn connect(path: &Path, migrations: &[&str]) -> Result<Connection, Failure> {
    let mut db = Connection::open(path)?;
    db.busy_timeout(BUSY_TIMEOUT)?;
    let found = version(&db, migrations.len())?;
    // SQLite doesn't wait for the lock that changing the journal mode takes.
    let start = Instant::now();
    while let Err(error) = db.pragma_update(None, "journal_mode", "WAL") {
        if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy)
            || start.elapsed() > BUSY_TIMEOUT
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

pub fn select<T>(
    db: &Connection,
    query: &str,
    params: impl Params,
    read: fn(&Row<'_>) -> Result<T, Failure>,
) -> Result<Vec<T>, Failure> {
    db.prepare_cached(query)?.query_and_then(params, read)?.collect()
}

pub fn text(row: &Row<'_>) -> Result<String, Failure> {
    Ok(row.get(0)?)
}

/// Differs after a write by any connection.
pub fn stamp(db: &Connection) -> Result<(i64, u64), Failure> {
    Ok((db.pragma_query_value(None, "data_version", |row| row.get(0))?, db.total_changes()))
}

pub fn json<T: serde::de::DeserializeOwned>(row: &Row<'_>) -> Result<T, Failure> {
    Ok(serde_json::from_str(row.get_ref(0)?.as_str()?)?)
}
