//! What outlives a process, and what other processes can see: sessions' policies and pending requests.

mod mailbox;
mod sqlite;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::Duration;

pub use mailbox::{ControlCommand, Mailbox, Recipient};
use serde::{Deserialize, Serialize};
pub use sqlite::SqliteStore;

use crate::session::approval::ApprovalPolicy;
use crate::{Answer, ApprovalRequest, Error, ErrorCode};

/// How soon a waiting or running session sees what another process wrote.
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// What is kept of a session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionRecord {
    /// Names the session. Later ones sort after earlier ones.
    pub id: String,
    /// Its workspace.
    pub workspace: PathBuf,
    /// Its approval policy.
    pub approval: ApprovalPolicy,
    /// Goes up each time that the approval policy is set.
    pub revision: u64,
    /// The policy that it was opened with, as JSON, which applies again when it is resumed.
    pub policy: Option<String>,
    /// When it was first opened, in milliseconds since 1970.
    pub created_ms: u64,
}

/// Keeps sessions and their pending requests. The default is [`SqliteStore`].
///
/// Whoever can write to a store can approve anything, so it must be out of every command's reach.
/// Each method must take effect wholly or not at all.
///
/// Later releases may add fields to the records, so keep them serialised with `serde`. Any method
/// that they add will have a default.
pub trait Store: Send + Sync {
    /// Marks a session as live in this process. A new one is added; of a known one only `policy`
    /// is replaced. Returns the session's requests that no live process waits for, with any answer
    /// taken off them.
    fn hold(&self, session: &SessionRecord) -> Result<Vec<ApprovalRequest>, Error>;

    /// Undoes one [`hold`](Self::hold). The session and its requests are kept.
    fn release(&self, session: &str) -> Result<(), Error>;

    /// Removes a session that no process holds, with its requests. The default refuses.
    fn remove_session(&self, session: &str) -> Result<(), Error> {
        Err(Error::invalid(format!("the store of session {session} can't remove its record")))
    }

    /// The ids of the sessions that a running process holds.
    fn live(&self) -> Result<Vec<String>, Error>;

    /// One session. This is called before every call, so it should be quick.
    fn session(&self, id: &str) -> Result<Option<SessionRecord>, Error>;

    /// Every session, oldest first.
    fn sessions(&self) -> Result<Vec<SessionRecord>, Error>;

    /// Sets a session's policy, raises its `revision`, and takes any `once` or `session` answer
    /// off its requests.
    fn set_approval(&self, session: &str, approval: ApprovalPolicy) -> Result<(), Error>;

    /// Adds a request without an answer.
    fn add_request(&self, request: &ApprovalRequest) -> Result<(), Error>;

    /// The requests without an answer, oldest first.
    fn requests(&self) -> Result<Vec<ApprovalRequest>, Error>;

    /// Answers a request. Returns false if it is gone or has an answer already.
    fn answer(&self, request: &str, answer: &Answer) -> Result<bool, Error>;

    /// The answer that a request has.
    fn answer_to(&self, request: &str) -> Result<Option<Answer>, Error>;

    /// Removes a request and its answer.
    fn remove_request(&self, request: &str) -> Result<(), Error>;
}

pub fn find(store: &dyn Store, id: &str) -> Result<SessionRecord, Error> {
    store
        .session(id)?
        .ok_or_else(|| Error::new(ErrorCode::NotFound, format!("there is no session {id:?}")))
}

/// Checks an answer against its request, and stores it.
pub fn answer(store: &dyn Store, request: &ApprovalRequest, answer: &Answer) -> Result<(), Error> {
    answer.check(request)?;
    if store.answer(&request.id, answer)? { Ok(()) } else { Err(not_pending(&request.id)) }
}

pub fn not_pending(id: &str) -> Error {
    let message = format!("request {id:?} is not pending: it is unknown, answered or out of time");
    Error::new(ErrorCode::NotFound, message)
}
