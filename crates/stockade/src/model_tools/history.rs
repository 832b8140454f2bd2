//! `diff` and `undo`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Arguments, Context, Work, reply, unasked};
use crate::{Error, ErrorCode, Mode, Undone, printable};

/// Shows what one call changed in the workspace, as a unified diff.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Diff {
    /// The id of its run. Default: the latest call that changed something.
    id: Option<String>,
}

impl Arguments for Diff {
    fn plan(self, _: &Context) -> Result<Work, Error> {
        unasked(move |context| {
            let diff = context.session.diff(self.id.as_deref())?;
            let left_out =
                diff.left_out.iter().map(|it| format!("left out {}: {}", it.path, it.reason));
            let left_out: String = left_out.map(|line| printable(&line) + "\n").collect();
            let text = format!("run {}\n{}{left_out}", diff.id, diff.diff);
            Ok(reply::whole(text, &diff, "read the files, or use git diff with a path"))
        })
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
    fn plan(self, context: &Context) -> Result<Work, Error> {
        // The library would ask to widen the sandbox for it.
        if context.session.mode() == Mode::ReadOnly {
            let message = "cannot undo in read-only mode; the user can run `stockade undo`";
            return Err(Error::new(ErrorCode::Denied, message));
        }
        let undo = self.id.map_or_else(crate::Undo::previous, crate::Undo::run);
        let undo = self.paths.into_iter().flatten().fold(undo, crate::Undo::path);
        context.approved(undo, |_, undone| reply::success(render(&undone), &undone))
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
