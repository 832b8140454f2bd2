//! Shows what kept runs changed.

use stockade_history::DiffFormat;

use super::{HistoryView, Requester};
use crate::{Compare, Diff, Error, LeftOut, Sandbox};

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
