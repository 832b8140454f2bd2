//! A session's view of the kept runs, and undo as a call that needs approval.

use stockade_policy::files::Effect;
use stockade_policy::within;

use super::{Reviewable, Tool};
use crate::history::Requester;
use crate::session::approval::Permit;
use crate::session::approval::{Field, Need, ToolCall};
use crate::timeline::Activity;
use crate::{
    Change, Checkpoint, Compare, Diff, Error, KeptRun, Mode, Session, Undo, Undone, printable,
};

/// An approver is shown this many of the run's changes.
const SHOWN: usize = 50;

impl Session {
    /// The kept runs of its workspace, the latest first.
    pub fn log(&self) -> Result<Vec<KeptRun>, Error> {
        self.sandbox()?.log()
    }

    /// The kept run whose id is `id` or starts with it, or else the latest.
    pub fn show(&self, id: Option<&str>) -> Result<KeptRun, Error> {
        self.sandbox()?.show(id)
    }

    /// What that run changed, line by line.
    pub fn diff(&self, id: Option<&str>) -> Result<Diff, Error> {
        self.compare(&id.map_or_else(Compare::latest, Compare::run))
    }

    /// What one run or many changed. A file outside the workspace is shown only if it is granted.
    pub fn compare(&self, compare: &Compare) -> Result<Diff, Error> {
        self.sandbox()?.compare_for(compare, Requester::Session)
    }

    /// Names the workspace's present place in its history. A name that is taken moves here.
    pub fn checkpoint(&self, name: &str) -> Result<Checkpoint, Error> {
        self.sandbox()?.checkpoint(name)
    }

    /// Its workspace's checkpoints, the earliest first.
    pub fn checkpoints(&self) -> Result<Vec<Checkpoint>, Error> {
        self.sandbox()?.checkpoints()
    }

    /// Approves an undo and carries it out, as [`call`](Self::call) does.
    pub fn undo(&self, undo: Undo) -> Result<Undone, Error> {
        self.call(undo)
    }
}

impl Reviewable for Undo {
    fn describe(&self, session: &Session) -> Result<ToolCall<'_>, Error> {
        let plan = session.sandbox()?.plan_undo(self)?;
        let ids = Vec::from_iter(plan.runs.iter().map(|run| run.id.clone()));
        // A run that ends while a person decides must not be undone in the place of these.
        self.reviewed.get_or_init(|| (ids.clone(), plan.paths.clone()));
        let all = Change::all(&plan.span.summary());
        let mut changes: Vec<_> = all.iter().take(SHOWN).map(ToString::to_string).collect();
        changes.extend((all.len() > SHOWN).then(|| format!("and {} more", all.len() - SHOWN)));
        let mut fields = match &plan.runs[..] {
            [run] => vec![
                ("id", Field::Plain(run.id.clone().into())),
                ("command", Field::Plain(printable(&run.command).into())),
            ],
            _ => vec![("runs", Field::Plain(ids.into()))],
        };
        fields.push(("changes", Field::Plain(changes.into())));
        let paths = Vec::from_iter(
            plan.paths.iter().map(|it| printable(&it.to_string_lossy()).to_string()),
        );
        fields.extend((!paths.is_empty()).then(|| ("paths", Field::Plain(paths.into()))));
        let flags = [("force", self.force), ("partial", self.partial), ("dry_run", self.dry_run)];
        fields.extend(flags.iter().filter(|it| it.1).map(|it| (it.0, Field::Plain(true.into()))));
        // Another run may have had grants that this session lacks.
        let outside =
            Vec::from_iter(plan.touched().filter(|path| !within(path, session.workspace())));
        let is_granted = |files: &super::files::FileView<'_>| {
            Ok(outside
                .iter()
                .all(|path| files.policy.files.effect_at(path) == Some(&Effect::Write)))
        };
        let need = match session.mode() {
            _ if self.dry_run => Need::Reads,
            Mode::ReadOnly => Need::Widens,
            _ if !outside.is_empty() && !session.files(is_granted)? => Need::Widens,
            _ => Need::Acts,
        };
        Ok(ToolCall { name: "undo", fields, need, mode: None, purpose: "undo a run" })
    }
}

impl Tool for Undo {
    type Output = Undone;

    fn execute(self, session: &Session, _: Permit) -> Result<Undone, Error> {
        let state = &session.inner.state;
        let undone = state.exclusive(|it| it.sandbox.undo_for(&self, Requester::Session))?;
        if let Some(activity) = Activity::of_undo(&undone) {
            state.note(activity);
        }
        Ok(undone)
    }
}
