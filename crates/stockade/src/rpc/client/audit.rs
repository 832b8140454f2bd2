//! Reads a remote session's audit trail.

use super::RemoteSession;
use crate::rpc::protocol::audit::{AuditPage, AuditParams};
use crate::{AuditEntry, Error};

impl RemoteSession {
    /// Its part of the server's [audit trail](crate::Sandbox::audit), the oldest entry first.
    pub fn audit(&self) -> Result<Vec<AuditEntry>, Error> {
        let (mut entries, mut cursor) = (Vec::new(), Some(0));
        while cursor.is_some() {
            let session = Some(self.id().into());
            let params = AuditParams { session, workspace: None, cursor, limit: None };
            let page: AuditPage = self.request("audit", params)?;
            entries.extend(page.entries);
            cursor = page.next_cursor;
        }
        Ok(entries)
    }
}
