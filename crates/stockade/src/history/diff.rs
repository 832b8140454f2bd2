//! Shows what kept runs and forks changed.

use std::path::Path;

use stockade_history::{DiffFormat, ForkChanges, Span};

use super::{HistoryView, Requester};
use crate::{Compare, Diff, Error, LeftOut, Sandbox};

/// Changes, with what the policy lets be seen of them now.
pub struct ShownChanges {
    /// The run, the checkpoint or the fork.
    id: String,
    source: Source,
    view: HistoryView,
}

enum Source {
    Runs(Span),
    Fork(ForkChanges),
}

impl ShownChanges {
    pub fn of_runs(
        sandbox: &Sandbox,
        compare: &Compare,
        requester: Requester,
    ) -> Result<Self, Error> {
        let view = HistoryView::of(sandbox, requester)?;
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
        Ok(Self { id, source: Source::Runs(span), view })
    }

    /// `real_tree` is in no fork.
    pub fn of_fork(real_tree: &Sandbox, name: &str, changes: ForkChanges) -> Result<Self, Error> {
        let view = HistoryView::of(real_tree, Requester::User)?;
        Ok(Self { id: name.into(), source: Source::Fork(changes), view })
    }

    pub fn span(&self) -> &Span {
        match &self.source {
            Source::Runs(span) => span,
            Source::Fork(changes) => changes.span(),
        }
    }

    pub fn is_fork(&self) -> bool {
        matches!(self.source, Source::Fork(_))
    }

    pub fn hides(&self, path: &Path) -> bool {
        self.view.hides(path) || matches!(&self.source, Source::Fork(it) if it.is_private(path))
    }

    pub fn open(&self, path: &str) -> Result<std::fs::File, Error> {
        self.span().open(path, &|path| self.hides(path)).map_err(Error::history)
    }

    /// With `patch`, it is exactly what `git apply` takes.
    pub fn diff(self, patch: bool) -> Diff {
        let format = if patch { DiffFormat::Patch } else { DiffFormat::Review };
        let diff = self.span().diff(format, &|path| self.hides(path));
        let refs = match &self.source {
            Source::Fork(changes) if !patch => &changes.refs[..],
            _ => &[],
        };
        let refs = refs.iter().map(|it| format!("The fork's {} is at commit {}\n", it.name, it.id));
        let text = String::from_iter(refs.chain([diff.text]));
        Diff { id: self.id, diff: text, left_out: LeftOut::all(&diff.left_out) }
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
        Ok(ShownChanges::of_runs(self, compare, requester)?.diff(compare.patch))
    }

    /// A file as that run left it, by the `path` of its change. It is refused if the policy hides
    /// it now.
    pub fn artifact(&self, id: Option<&str>, path: &str) -> Result<std::fs::File, Error> {
        let compare = id.map_or_else(Compare::latest, Compare::run);
        ShownChanges::of_runs(self, &compare, Requester::User)?.open(path)
    }
}
