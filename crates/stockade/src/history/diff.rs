//! Shows what kept runs changed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stockade_history::DiffFormat;

use super::{HistoryView, LeftOut, Requester};
use crate::{Error, Sandbox};

/// Which changes to show, and how.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Compare {
    pub(crate) id: Option<String>,
    pub(crate) since: Option<String>,
    pub(crate) patch: bool,
}

/// Changes, line by line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Diff {
    /// The run, or the checkpoint or run that the changes came after.
    pub id: String,
    /// A unified diff in git's dialect. Pass its lines through [`printable`](crate::printable) on
    /// their way to a terminal.
    pub diff: String,
    /// The files whose changes it lacks, beside git's own and installed dependencies.
    #[serde(default)]
    pub left_out: Vec<LeftOut>,
}

impl Compare {
    /// The changes of the latest kept run.
    pub fn latest() -> Self {
        Self::default()
    }

    /// Those of the run or step whose id is `id` or starts with it.
    pub fn run(id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..Self::default() }
    }

    /// The net change of all runs after this checkpoint, or else after the run with this id.
    pub fn since(checkpoint: impl Into<String>) -> Self {
        Self { since: Some(checkpoint.into()), ..Self::default() }
    }

    /// Gives exactly what `git apply` takes, binary files included.
    pub fn patch(self, patch: bool) -> Self {
        Self { patch, ..self }
    }
}

impl Sandbox {
    /// What the run whose id is `id` or starts with it changed, or else the latest.
    pub fn diff(&self, id: Option<&str>) -> Result<Diff, Error> {
        self.compare(&id.map_or_else(Compare::latest, Compare::run))
    }

    /// What one run or many changed, line by line.
    pub fn compare(&self, compare: &Compare) -> Result<Diff, Error> {
        self.compare_for(compare, Requester::User)
    }

    pub(crate) fn compare_for(
        &self,
        compare: &Compare,
        requester: Requester,
    ) -> Result<Diff, Error> {
        let view = HistoryView::of(self, requester)?;
        let history = &view.history;
        let found = match &compare.since {
            Some(name) => {
                history.end_steps().and_then(|()| Ok((name.clone(), history.since(name)?)))
            }
            None => history
                .find(compare.id.as_deref())
                .and_then(|run| Ok((run.id.clone(), history.span(&run)?))),
        };
        let (id, span) = found.map_err(Error::history)?;
        let format = if compare.patch { DiffFormat::Patch } else { DiffFormat::Review };
        let diff = span.diff(format, &|path| view.hides(path));
        Ok(Diff { id, diff: diff.text, left_out: LeftOut::all(&diff.left_out) })
    }

    /// A file as that run left it, by the `path` of its change. It is refused if the policy hides
    /// it now.
    pub fn artifact(&self, id: Option<&str>, path: &str) -> Result<std::fs::File, Error> {
        let view = HistoryView::of(self, Requester::User)?;
        let span = view.history.find(id).and_then(|run| view.history.span(&run));
        span.and_then(|span| span.open(path, &|path| view.hides(path))).map_err(Error::history)
    }
}
