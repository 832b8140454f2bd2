//! A session's view of the kept runs, and undo as a call that needs approval.

use super::{Reviewable, Tool};
use crate::approval::{Call, Field, Need};
use crate::front_end::Activity;
use crate::session::Launch;
use crate::{Diff, Error, KeptRun, Mode, Session, Undo, Undone, printable};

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
        self.sandbox()?.diff(id)
    }

    /// Approves an undo and carries it out, as [`call`](Self::call) does.
    pub fn undo(&self, undo: Undo) -> Result<Undone, Error> {
        self.call(undo)
    }
}

impl Reviewable for Undo {
    fn describe(&self, session: &Session) -> Result<Call<'_>, Error> {
        let mut run = session.show(self.id.get().map(String::as_str))?;
        if self.id.get().is_none() && run.interrupted && run.undoes.is_some() {
            run = session.show(run.undoes.as_deref())?;
        }
        // A run that ends while a person decides must not be undone in this one's place.
        self.id.get_or_init(|| run.id.clone());
        let mut changes: Vec<_> = run.changes.iter().take(SHOWN).map(ToString::to_string).collect();
        changes.extend(
            (run.changes.len() > SHOWN).then(|| format!("and {} more", run.changes.len() - SHOWN)),
        );
        let mut fields = vec![
            ("id", Field::Plain(run.id.into())),
            ("command", Field::Plain(printable(&run.command).into())),
            ("changes", Field::Plain(changes.into())),
        ];
        let flags = [("force", self.force), ("dry_run", self.dry_run)];
        fields.extend(flags.iter().filter(|it| it.1).map(|it| (it.0, Field::Plain(true.into()))));
        let need = match session.mode() {
            _ if self.dry_run => Need::Reads,
            Mode::ReadOnly => Need::Widens,
            _ => Need::Acts,
        };
        Ok(Call { name: "undo", fields, need, mode: None, purpose: "undo a run" })
    }
}

impl Tool for Undo {
    type Output = Undone;

    fn carry_out(self, launch: Launch<'_>) -> Result<Undone, Error> {
        launch.directly(|runtime| {
            let undone = runtime.alone(|sandbox| sandbox.undo(&self))?;
            Activity::of_undo(&undone).into_iter().for_each(|activity| runtime.note(activity));
            Ok(undone)
        })
    }
}
