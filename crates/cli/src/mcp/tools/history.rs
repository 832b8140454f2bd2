//! `diff` and `undo`.

use schemars::JsonSchema;
use serde::Deserialize;
use stockade::{Error, ErrorCode, Mode, Session, Undone, printable};

use super::{Arguments, Work, approved, unasked};
use crate::mcp::{blocking, reply};

/// Shows what one call changed in the workspace, as a unified diff.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Diff {
    /// The id of its run. Default: the latest call that changed something.
    id: Option<String>,
}

impl Arguments for Diff {
    async fn plan(self, session: Session) -> Result<Work, Error> {
        unasked(blocking(move || {
            let diff = session.diff(self.id.as_deref())?;
            Ok(reply::success(format!("run {}\n{}", diff.id, diff.diff), &diff))
        }))
    }
}

/// Reverts what one call changed in the workspace. If one of those files has changed since, it fails
/// and changes nothing. With no id, each call goes one further back. To bring the changes back, give
/// the id of the undo.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Undo {
    /// The id of its run. Default: the latest call that changed something and has not been undone.
    id: Option<String>,
    /// Revert only these paths, and what is below them.
    paths: Option<Vec<String>>,
}

impl Arguments for Undo {
    async fn plan(self, session: Session) -> Result<Work, Error> {
        // The library would ask to widen the sandbox for it.
        if session.mode() == Mode::ReadOnly {
            let message = "cannot undo in read-only mode; the user can run `stockade undo`";
            return Err(Error::new(ErrorCode::Denied, message));
        }
        let undo = self.id.map_or_else(stockade::Undo::previous, stockade::Undo::run);
        let undo = self.paths.into_iter().flatten().fold(undo, stockade::Undo::path);
        let done = |_, undone: Undone| async move { Ok(reply::success(render(&undone), &undone)) };
        approved(session, undo, done).await
    }
}

fn render(undone: &Undone) -> String {
    let lines = [format!("undid run {}: {}", undone.undoes, undone.command)]
        .into_iter()
        .chain(undone.changes.iter().map(|change| format!("  {change}")))
        .chain(undone.left_out.iter().map(|it| format!("left out {}: {}", it.path, it.reason)))
        .chain(undone.id.iter().map(|id| format!("undoing run {id} brings the changes back")))
        .chain(undone.denials.iter().map(|it| format!("denied {it}")))
        .chain(undone.warnings.iter().map(|warning| format!("warning: {warning}")));
    lines.map(|line| printable(&line) + "\n").collect()
}
