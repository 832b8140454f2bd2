//! Watches and steers a user's sessions and recorded runs, from any process.

mod workspaces;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stockade_history::History;

pub use self::workspaces::RecordedWorkspace;
use crate::audit::Trail;
use crate::history::read_record;
use crate::session::listed::ListedRun;
use crate::session::store::ControlCommand;
use crate::state::process_lock::ProcessLock;
use crate::state::{WorkspaceState, watchers};
use crate::timeline::{Activity, ActivityState, Database, Page, Selection, Tail};
use crate::{
    AuditEntry, Decider, Error, ErrorCode, Grant, GrantChange, GrantScope, Sandbox, Sessions,
    SqliteStore, Store,
};

const PAGE: usize = 50;

/// The timelines of every session and workspace in a state folder, as `stockade ui` shows them.
///
/// Commands' output reaches the state folder only while a client exists. A live session then
/// hands over that of its latest commands too.
pub struct ControlClient {
    state: PathBuf,
    database: Arc<Database>,
    store: Arc<SqliteStore>,
    _watching: ProcessLock,
}

impl ControlClient {
    /// Starts watching this sandbox's state folder.
    pub fn open(sandbox: &Sandbox) -> Result<Self, Error> {
        let state = crate::state::folder(sandbox)?;
        let (store, database) = (SqliteStore::open(&state)?, Database::at(&state));
        database.stamp()?;
        let lock = ProcessLock::new(&watchers(&state));
        let lock = lock.map_err(Error::io(&format!("lock a file in {state:?}")))?;
        Ok(Self { _watching: lock, state, database, store })
    }

    /// A folder that no command can read, short of `full-access`.
    pub fn state_folder(&self) -> &Path {
        &self.state
    }

    /// The sessions, with their policies and requests.
    pub fn sessions(&self) -> Sessions {
        Sessions::in_folder(self.store.clone(), self.state.clone(), Decider::Console)
    }

    /// Differs once anything that a client shows has changed. It is cheap enough to poll.
    pub fn stamp(&self) -> Result<u64, Error> {
        let mut hasher = DefaultHasher::new();
        (self.store.stamp()?, self.store.live()?, self.database.stamp()?, self.kept_stamp())
            .hash(&mut hasher);
        // Remembering a grant writes to neither database, and takes its question away.
        self.sessions().pending()?.len().hash(&mut hasher);
        ListedRun::live(&self.state).iter().for_each(|(run, _)| run.stamp().hash(&mut hasher));
        Ok(hasher.finish())
    }

    /// A session's timeline. That of a listed run is its workspace's, but for its denials. `page` is the `older` of the page before.
    pub fn timeline(
        &self,
        session: &str,
        selection: Selection,
        page: Option<u64>,
    ) -> Result<Page, Error> {
        if let Some((run, about)) = ListedRun::find(&self.state, session) {
            let none = Page { activities: Vec::new(), older: None };
            return match selection {
                Selection::Denials => Ok(Page { activities: run.log(), ..none }),
                _ => match self.kept_runs(&about.workspace, selection, page) {
                    Err(error) if error.code == ErrorCode::NotFound => Ok(none),
                    kept => kept,
                },
            };
        }
        let workspace = crate::session::store::find(&*self.store, session)?.workspace;
        let history = History::kept_in(&WorkspaceState::at(&self.state, &workspace).folder);
        let mut activities =
            self.database.latest(session, selection, page.unwrap_or(u64::MAX), PAGE + 1)?;
        let older = (activities.len() > PAGE).then(|| activities[PAGE - 1].started_us);
        activities.truncate(PAGE);
        let running = if page.is_none() { self.database.running(session)? } else { Vec::new() };
        Ok(self::page(history.as_ref(), activities, running, selection, older))
    }

    /// What a command has printed past `offset`, or the end of that.
    pub fn output(&self, run: &str, offset: u64) -> Result<Tail, Error> {
        self.database.output(run, offset)
    }

    /// Starts ending a running command, as [`Session::cancel`](crate::Session::cancel) does.
    pub fn stop(&self, run: &str) -> Result<(), Error> {
        let is_running = || {
            Ok(self.database.activity(run)?.is_some_and(|it| it.state == ActivityState::Running))
        };
        match self.database.owner_of(run)? {
            Some(owner) if is_running()? => {
                self.store.send(&owner, &ControlCommand::Stop(run.into()), is_running).map(drop)
            }
            _ => Err(Error::new(ErrorCode::NotFound, format!("no run {run:?} is in progress"))),
        }
    }

    /// Remembers a denial's grant for a workspace's repository. `session` is where it was refused.
    pub fn remember(
        &self,
        workspace: &str,
        session: Option<&str>,
        grant: &[String],
    ) -> Result<GrantChange, Error> {
        let parsed = Grant::new(grant)?;
        parsed.check(workspace.as_ref())?;
        let (sandbox, scope) = (self.sandbox_in(workspace), GrantScope::Repository);
        let change = sandbox.remember_for(&parsed, scope, (session, Decider::Console))?;
        let activity = Activity::of_grant(grant.into());
        match session.and_then(|id| ListedRun::find(&self.state, id)) {
            Some((run, _)) => run.note(&activity),
            // The grant holds, whatever becomes of the note.
            None => drop(self.database.add(session.unwrap_or(workspace), activity)),
        }
        Ok(change)
    }

    fn sandbox_in(&self, workspace: impl Into<PathBuf>) -> Sandbox {
        Sandbox::new().workspace(workspace).state_folder(&self.state)
    }

    /// Widens a live session or a listed run by a denial's grant. Nobody is asked: this call is the approval.
    pub fn grant(&self, session: &str, grant: &[String]) -> Result<(), Error> {
        let parsed = Grant::new(grant)?;
        let note = |workspace: &Path| {
            let entry = AuditEntry::of_grant(grant.into(), None, Decider::Console);
            Trail::new(&self.state, workspace).of_session(session, None).note(entry);
        };
        if let Some((run, about)) = ListedRun::find(&self.state, session) {
            run.grant(&self.sandbox_in(&about.workspace), &parsed)?;
            note(about.workspace.as_ref());
            return Ok(());
        }
        let is_live = || Ok(self.store.live()?.iter().any(|it| it == session));
        if is_live()? && self.store.send(session, &ControlCommand::Grant(grant.into()), is_live)? {
            note(&crate::session::store::find(&*self.store, session)?.workspace);
            return Ok(());
        }
        Err(Error::new(ErrorCode::Closed, format!("session {session:?} is not live")))
    }
}

/// Adds those of `more` that are wanted and new, and reads from the history what it has of each.
fn page(
    history: Option<&History>,
    mut activities: Vec<Activity>,
    more: Vec<Activity>,
    selection: Selection,
    older: Option<u64>,
) -> Page {
    activities.extend(more);
    activities.sort_by(|one, other| (other.started_us, &other.id).cmp(&(one.started_us, &one.id)));
    activities.dedup_by(|one, other| one.id == other.id);
    let history = history.filter(|_| activities.iter().any(|it| it.is_in_history));
    let finder = history.and_then(|history| Some((history, history.finder().ok()?)));
    let record = |id: &str| {
        finder.as_ref().and_then(|(history, find)| read_record(history, &find(id).ok()?).ok())
    };
    for activity in activities.iter_mut().filter(|it| it.is_in_history) {
        let Some((report, changes)) = record(&activity.id) else {
            activity.error = Some("Its record is no longer kept.".into());
            continue;
        };
        if let Some(report) = report {
            activity.set_report(&report);
        }
        activity.set_changes(&changes);
        activity.is_in_history = false;
    }
    activities.retain(|activity| activity.is_among(selection));
    Page { activities, older }
}
