//! Deletes what is stored for a session.

use std::path::Path;

use super::store::{self, Store};
use super::{Session, Sessions};
use crate::state::{self, homes};
use crate::timeline::Database;
use crate::{Error, ErrorCode, Sandbox};

impl Session {
    /// Closes it, and deletes its record, its requests, its timeline and its home folder, so that it
    /// can't be resumed. The workspace's history and audit trail stay.
    pub fn forget(&self) -> Result<(), Error> {
        self.close();
        forget(self.inner.questions.owner.store(), &self.inner.state_folder, self.id())
    }
}

impl Sessions {
    /// Does what [`Session::forget`] does, to a session that no process holds.
    pub fn forget(&self, session: &str) -> Result<(), Error> {
        let folder = self.state.clone().map_or_else(|| state::folder(&Sandbox::new()), Ok)?;
        forget(&*self.store, &folder, session)
    }
}

/// The record goes last, so that a failure leaves a session that can be forgotten again.
pub(super) fn forget(store: &dyn Store, state: &Path, id: &str) -> Result<(), Error> {
    store::find(store, id)?;
    if store.live()?.iter().any(|live| live == id) {
        let message = format!("session {id} is open elsewhere; close it there, and then forget it");
        return Err(Error::new(ErrorCode::Busy, message));
    }
    homes::forget(state, id)?;
    Database::at(state).forget(id)?;
    store.remove_session(id)
}
