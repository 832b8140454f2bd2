//! Who is there to answer. Each keeps a file locked, so a run needs no database to tell.

use std::path::{Path, PathBuf};

use crate::Error;
use crate::state::process_lock::{ProcessLock, living};
use crate::state::{SESSIONS, short_hash};

/// While this exists, a refused connection or write waits for an answer.
#[must_use]
pub struct Listener {
    _lock: ProcessLock,
}

impl Listener {
    /// For one session's questions, or for all.
    pub(crate) fn new(state: &Path, session: Option<&str>) -> Result<Self, Error> {
        let lock = ProcessLock::new(&folder(state, session));
        Ok(Self { _lock: lock.map_err(Error::io(&format!("lock a file in {state:?}")))? })
    }

    pub(super) fn is_any(state: &Path, session: Option<&str>) -> bool {
        let is_any = |session| !living(&folder(state, session)).is_empty();
        is_any(None) || session.is_some() && is_any(session)
    }
}

impl std::fmt::Debug for Listener {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("Listener")
    }
}

fn folder(state: &Path, session: Option<&str>) -> PathBuf {
    let name = session.map_or("all".into(), |id| short_hash(id.as_bytes()));
    state.join(SESSIONS).join("listeners").join(name)
}
