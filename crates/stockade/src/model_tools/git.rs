//! `git`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Arguments, Context, Work, reply};
use crate::Error;
use crate::session::tools::NARROW_GIT_OUTPUT;

/// Runs git in the workspace, with no pager, prompt, editor, hooks or network. It reads with status,
/// diff, log, show, grep, ls-files, blame, merge-base and rev-parse, and writes with add, commit,
/// apply, restore, reset, clean, checkout, switch, stash, mv, rm, branch, merge, rebase, cherry-pick,
/// revert and tag. Use bash for the rest.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Git {
    /// The subcommand and its arguments, such as `["log", "-3"]`. No shell reads them.
    args: Vec<String>,
    /// The patch for `apply`.
    stdin: Option<String>,
}

impl Arguments for Git {
    fn plan(self, context: &Context) -> Result<Work, Error> {
        let git = self.stdin.into_iter().fold(crate::Git::new(self.args)?, crate::Git::stdin);
        context.approved(git, |session, report| {
            let result = reply::whole(reply::render(&report), &report, NARROW_GIT_OUTPUT);
            reply::conclude(result, session, &report)
        })
    }
}
