//! The `audit` method.

use super::handlers::Server;
use crate::Error;
use crate::rpc::protocol::audit::{AuditPage, AuditParams};

const MAX_ENTRIES: usize = 1000;
/// A page ends once it has more of the trail than this.
const MAX_BYTES: usize = 4 << 20;

impl Server {
    pub fn audit(&self, params: AuditParams) -> Result<AuditPage, Error> {
        let mut sandbox = self.defaults.sandbox.clone();
        let open = params.session.as_deref().and_then(|id| self.session(id).ok());
        let workspace = params.workspace.map(Into::into).or(open.map(|it| it.workspace().into()));
        sandbox.workspace = workspace.or(sandbox.workspace);
        let mut trail =
            sandbox.audit_from(params.session.as_deref(), params.cursor.unwrap_or(0))?;
        let limit = params.limit.map_or(MAX_ENTRIES, |limit| limit.get().min(MAX_ENTRIES));
        let (mut entries, mut bytes) = (Vec::new(), 0);
        loop {
            let cursor = trail.cursor();
            match trail.next().transpose()? {
                Some(entry) if entries.len() < limit && bytes < MAX_BYTES => {
                    bytes += entry.to_json().len();
                    entries.push(entry);
                }
                rest => return Ok(AuditPage { entries, next_cursor: rest.map(|_| cursor) }),
            }
        }
    }
}
