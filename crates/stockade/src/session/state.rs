//! The part of a session that its own threads use too.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use stockade_fs::lock;
use stockade_policy::Settings;

use super::approval::Enforcer;
use super::jobs::Jobs;
use super::prewarm::Prewarm;
use super::resources::SessionResources;
use super::shells::Shells;
use crate::config::Config;
use crate::run::Execution;
use crate::state::homes::{self, HomeOf};
use crate::state::live_status::{LiveStatus, StatusFile};
use crate::timeline::{Activity, Writer};
use crate::{ApprovalPolicy, Error, ErrorCode, Mode, ReviewedCall, Sandbox};

pub struct SessionState {
    pub workspace: PathBuf,
    /// Where its commands see that.
    pub workspace_at: PathBuf,
    /// The same, unless it works in a fork that is a copy.
    pub placed_at: PathBuf,
    /// The mode that the session was opened with.
    pub mode: Mode,
    /// The settings that it was opened with, the earliest source first.
    pub layers: Vec<Settings>,
    pub jobs: Jobs,
    pub shells: Shells,
    /// Set if the session is in the state folder, where other processes can watch it.
    pub timeline: Option<Arc<Writer>>,
    status: StatusFile,
    /// The commands that have been reported, and are yet to be cleared up.
    ended: Mutex<Vec<Execution>>,
    /// `None` once closed. It is held while a command starts, so that none starts under a policy
    /// that has just been replaced.
    prewarm: Mutex<Option<Prewarm>>,
}

impl SessionState {
    pub fn open(
        id: &str,
        mut sandbox: Sandbox,
        timeline: Option<Arc<Writer>>,
    ) -> Result<Self, Error> {
        let config = Config::load_for_run(&sandbox)?;
        let policy = config.resolve()?;
        let resources = Arc::new(SessionResources::create(&config, &policy, HomeOf::Session(id))?);
        let shells = Shells::open(resources.home.folder());
        // A repository that appears above it later must not move the session.
        let (workspace_at, placed_at) =
            (config.places.workspace_at(), config.places.placed_at().to_owned());
        sandbox.workspace_at = Some(placed_at.clone());
        let workspace = config.places.workspace;
        sandbox.workspace.get_or_insert_with(|| workspace.clone());
        // Approvals are given for this mode, whatever a policy file says later.
        let mut prewarm = Prewarm::new(sandbox.mode(policy.mode).record(), resources);
        prewarm.replenish()?;
        Ok(Self {
            workspace,
            workspace_at,
            placed_at,
            mode: policy.mode,
            layers: config.layers,
            jobs: Jobs::default(),
            shells,
            timeline,
            status: StatusFile::new(&config.places.state, id),
            ended: Mutex::default(),
            prewarm: Mutex::new(Some(prewarm)),
        })
    }

    /// Lets `work` use the session's options and its spare. No command starts meanwhile.
    pub fn exclusive<T>(
        &self,
        work: impl FnOnce(&mut Prewarm) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let closed = || Error::new(ErrorCode::Closed, "the session is closed");
        let mut prewarm = lock(&self.prewarm);
        // Until their sandboxes are gone, another gets a second cache layer, which lacks what they
        // have downloaded. So has a spare that was built while they ran.
        let has_freed = lock(&self.ended).drain(..).count() > 0;
        let prewarm = prewarm.as_mut().ok_or_else(closed)?;
        if has_freed {
            prewarm.discard();
        }
        work(prewarm)
    }

    /// Call it before the command's result is given out.
    pub fn keep_ended(&self, execution: Execution) {
        lock(&self.ended).push(execution);
    }

    /// Adds something other than a command to the timeline.
    pub fn note(&self, activity: Activity) {
        crate::audit::note_changes(&activity.id, &activity.changes, activity.more_changes);
        if let Some(timeline) = &self.timeline {
            timeline.note(activity);
        }
    }

    /// Like the timeline, it is kept only for a session that other processes can watch.
    pub fn change_status(&self, change: impl FnOnce(&mut LiveStatus)) {
        if self.timeline.is_some() {
            self.status.change(change);
        }
    }

    /// Ends every command, waits for them, and frees the namespaces.
    pub fn close(&self) {
        let prewarm = lock(&self.prewarm).take();
        self.status.remove();
        self.jobs.stop_all();
        lock(&self.ended).clear();
        if let Some(home) = prewarm.map(|it| it.resources.home.clone()) {
            homes::close(home);
        }
        if let Some(timeline) = &self.timeline {
            timeline.close();
        }
    }
}

impl Enforcer for SessionState {
    /// Closing the way to every public host ends the connections that used it.
    fn apply(&self, policy: ApprovalPolicy) -> Result<(), Error> {
        let any_host = policy == ApprovalPolicy::Network;
        let applied = self.exclusive(|prewarm| {
            let any_host = any_host && prewarm.resources.proxy.is_some();
            match prewarm.approved.get().any_host == any_host {
                true => Ok(()),
                false => prewarm.configure(|given| given.any_host = any_host).map(drop),
            }
        });
        // Nothing may go on under a network that could not be closed.
        applied.inspect_err(|_| self.abort())
    }

    fn abort(&self) {
        self.jobs.cancel_all();
    }

    fn approved_for_session(&self, call: &ReviewedCall, revision: u64) {
        self.change_status(|status| {
            status.approved.retain(|it| it.0 == revision);
            status.approved.push((revision, call.summary()));
        });
    }
}
