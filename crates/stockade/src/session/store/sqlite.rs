//! The default store: one SQLite file that all of a user's processes share.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use rusqlite::{Connection, Params, Row, Transaction, TransactionBehavior, params};
use stockade_fs::lock;

use super::{SessionRecord, Store};
use crate::session::approval::ApprovalPolicy;
use crate::state::SESSIONS;
use crate::state::database::{Failure, connect, json, select, stamp, text};
use crate::state::id::now_ms;
use crate::state::process_lock::{ProcessLock, is_alive};
use crate::{Answer, ApprovalRequest, Error, ErrorCode};

const FILE: &str = "sessions.db";

/// A request that no process has taken over for a week is dropped.
const ABANDONED_AFTER_MS: u64 = 7 * 24 * 3600 * 1000;

const UNHELD: &str = "(session, holder) NOT IN (SELECT session, holder FROM holds)";

const SELECT_SESSIONS: &str =
    "SELECT id, workspace, approval, revision, policy, created_ms FROM sessions";

const MIGRATIONS: &[&str] = &[
    "
    CREATE TABLE sessions (
        id TEXT PRIMARY KEY, workspace BLOB NOT NULL, approval TEXT NOT NULL,
        revision INTEGER NOT NULL, policy TEXT, created_ms INTEGER NOT NULL
    ) STRICT, WITHOUT ROWID;
    CREATE TABLE holds (session TEXT NOT NULL, holder TEXT NOT NULL) STRICT;
    CREATE TABLE requests (
        id TEXT PRIMARY KEY, session TEXT NOT NULL, holder TEXT NOT NULL,
        created_ms INTEGER NOT NULL, answer TEXT, approves INTEGER, body TEXT NOT NULL
    ) STRICT;
",
    "
    CREATE TABLE commands (
        number INTEGER PRIMARY KEY AUTOINCREMENT, owner TEXT NOT NULL,
        created_ms INTEGER NOT NULL, body TEXT NOT NULL, reply TEXT
    ) STRICT;
",
];

/// A process has one connection to each store, however many sessions it holds.
static OPEN: Mutex<Vec<Weak<SqliteStore>>> = Mutex::new(Vec::new());

/// A [`Store`] in Stockade's state folder, where `stockade approve` finds it.
pub struct SqliteStore {
    folder: PathBuf,
    inner: Mutex<Inner>,
}

struct Inner {
    db: Connection,
    /// Made when this process first holds a session.
    holder: Option<ProcessLock>,
}

impl SqliteStore {
    /// Opens the store in a state folder, and creates it if need be.
    pub fn open(state_folder: impl AsRef<Path>) -> Result<Arc<Self>, Error> {
        let folder = state_folder.as_ref().join(SESSIONS);
        let mut open = lock(&OPEN);
        open.retain(|store| store.strong_count() > 0);
        if let Some(store) = open.iter().filter_map(Weak::upgrade).find(|it| it.folder == folder) {
            return Ok(store);
        }
        let made = stockade_fs::state::private_folders(&folder);
        let db = made.map_err(Failure::from).and_then(|()| connect(&folder.join(FILE), MIGRATIONS));
        let db = db.map_err(|cause| failed("open", &folder, cause))?;
        let store = Arc::new(Self { folder, inner: Mutex::new(Inner { db, holder: None }) });
        open.push(Arc::downgrade(&store));
        Ok(store)
    }

    pub(super) fn select<T>(
        &self,
        query: &str,
        params: impl Params,
        read: fn(&Row<'_>) -> Result<T, Failure>,
    ) -> Result<Vec<T>, Error> {
        select(&lock(&self.inner).db, query, params, read)
            .map_err(|it| failed("read", &self.folder, it))
    }

    /// One transaction, which is given this process's name as a holder.
    pub(super) fn change<T>(
        &self,
        work: impl FnOnce(&Transaction<'_>, &str) -> Result<T, Failure>,
    ) -> Result<T, Error> {
        let Inner { db, holder } = &mut *lock(&self.inner);
        let attempt = || {
            let change = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let result = work(&change, holder.as_ref().map_or("", |holder| &holder.name))?;
            change.commit()?;
            Ok(result)
        };
        attempt().map_err(|cause| failed("write to", &self.folder, cause))
    }

    pub(crate) fn stamp(&self) -> Result<(i64, u64), Error> {
        stamp(&lock(&self.inner).db).map_err(|cause| failed("read", &self.folder, cause))
    }

    fn dead_holders(&self) -> Result<Vec<String>, Error> {
        let mut dead = Vec::new();
        for name in self.select("SELECT DISTINCT holder FROM holds", [], text)? {
            if !is_alive(&self.folder, &name)
                .map_err(|it| failed("read", &self.folder, it.into()))?
            {
                dead.push(name);
            }
        }
        Ok(dead)
    }
}

fn failed(step: &str, folder: &Path, cause: Failure) -> Error {
    let path = folder.join(FILE);
    Error::new(ErrorCode::Io, format!("cannot {step} the session store {path:?}: {cause}"))
}

fn drop_abandoned(db: &Transaction<'_>) -> Result<usize, Failure> {
    let long_ago = now_ms().saturating_sub(ABANDONED_AFTER_MS) as i64;
    Ok(db.execute(&format!("DELETE FROM requests WHERE created_ms < ? AND {UNHELD}"), [long_ago])?)
}

fn record(row: &Row<'_>) -> Result<SessionRecord, Failure> {
    Ok(SessionRecord {
        id: row.get(0)?,
        workspace: OsString::from_vec(row.get(1)?).into(),
        approval: row.get_ref(2)?.as_str()?.parse()?,
        revision: row.get::<_, i64>(3)? as u64,
        policy: row.get(4)?,
        created_ms: row.get::<_, i64>(5)? as u64,
    })
}

impl Store for SqliteStore {
    fn hold(&self, session: &SessionRecord) -> Result<Vec<ApprovalRequest>, Error> {
        if let holder @ None = &mut lock(&self.inner).holder {
            let made = ProcessLock::new(&self.folder);
            *holder = Some(made.map_err(|cause| failed("lock", &self.folder, cause.into()))?);
        }
        let dead = self.dead_holders()?;
        self.change(|db, holder| {
            for name in dead {
                db.execute("DELETE FROM holds WHERE holder = ?", [name])?;
            }
            let SessionRecord { id, workspace, approval, revision, policy, created_ms } = session;
            db.execute(
                "INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?)
                 ON CONFLICT DO UPDATE SET policy = excluded.policy",
                params![
                    id,
                    workspace.as_os_str().as_bytes(),
                    approval.to_string(),
                    *revision as i64,
                    policy,
                    *created_ms as i64
                ],
            )?;
            drop_abandoned(db)?;
            let take_over = format!(
                "UPDATE requests SET holder = ?, answer = NULL WHERE session = ? AND {UNHELD} \
                 AND body ->> 'denial' IS NULL RETURNING body"
            );
            let left = select(db, &take_over, [holder, id], json)?;
            db.execute("INSERT INTO holds VALUES (?, ?)", [id, holder])?;
            Ok(left)
        })
    }

    fn release(&self, session: &str) -> Result<(), Error> {
        let query = "DELETE FROM holds WHERE rowid = (SELECT rowid FROM holds WHERE session = ? AND holder = ?)";
        self.change(|db, holder| Ok(db.execute(query, [session, holder])?)).map(drop)
    }

    fn remove_session(&self, session: &str) -> Result<(), Error> {
        const ROWS: [&str; 4] = [
            "sessions WHERE id",
            "holds WHERE session",
            "requests WHERE session",
            "commands WHERE owner",
        ];
        self.change(|db, _| {
            for rows in ROWS {
                db.execute(&format!("DELETE FROM {rows} = ?"), [session])?;
            }
            Ok(())
        })
    }

    fn live(&self) -> Result<Vec<String>, Error> {
        let dead = serde_json::Value::from(self.dead_holders()?).to_string();
        let query = "SELECT DISTINCT session FROM holds WHERE holder NOT IN (SELECT value FROM json_each(?))";
        self.select(query, [dead], text)
    }

    fn session(&self, id: &str) -> Result<Option<SessionRecord>, Error> {
        Ok(self.select(&format!("{SELECT_SESSIONS} WHERE id = ?"), [id], record)?.pop())
    }

    fn sessions(&self) -> Result<Vec<SessionRecord>, Error> {
        self.select(&format!("{SELECT_SESSIONS} ORDER BY created_ms, id"), [], record)
    }

    fn set_approval(&self, session: &str, approval: ApprovalPolicy) -> Result<(), Error> {
        self.change(|db, _| {
            let query = "UPDATE sessions SET approval = ?, revision = revision + 1 WHERE id = ?";
            db.execute(query, [&approval.to_string(), session])?;
            Ok(db.execute(
                "UPDATE requests SET answer = NULL WHERE session = ? AND approves",
                [session],
            )?)
        })?;
        // A checkpoint syncs the log, so that a power failure doesn't bring a wider policy back.
        self.select("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(())).map(drop)
    }

    fn add_request(&self, request: &ApprovalRequest) -> Result<(), Error> {
        self.change(|db, holder| {
            // A user who opens no session leaves questions too.
            request.denial.as_ref().map(|_| drop_abandoned(db)).transpose()?;
            let body = serde_json::to_string(request)?;
            let values =
                params![request.id, request.session, holder, request.created_ms as i64, body];
            db.execute("INSERT INTO requests VALUES (?, ?, ?, ?, NULL, NULL, ?)", values)?;
            Ok(())
        })
    }

    fn requests(&self) -> Result<Vec<ApprovalRequest>, Error> {
        self.select("SELECT body FROM requests WHERE answer IS NULL ORDER BY rowid", [], json)
    }

    fn answer(&self, request: &str, answer: &Answer) -> Result<bool, Error> {
        self.change(|db, _| {
            let query =
                "UPDATE requests SET answer = ?, approves = ? WHERE id = ? AND answer IS NULL";
            let values =
                params![serde_json::to_string(answer)?, answer.decision.approves(), request];
            Ok(db.execute(query, values)? == 1)
        })
    }

    fn answer_to(&self, request: &str) -> Result<Option<Answer>, Error> {
        let query = "SELECT answer FROM requests WHERE id = ? AND answer IS NOT NULL";
        Ok(self.select(query, [request], json)?.pop())
    }

    fn remove_request(&self, request: &str) -> Result<(), Error> {
        self.change(|db, _| Ok(db.execute("DELETE FROM requests WHERE id = ?", [request])?))
            .map(drop)
    }
}
