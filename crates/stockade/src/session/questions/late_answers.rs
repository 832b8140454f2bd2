//! Answers that wait for the next attempt, which another process may make with nobody listening.
//!
//! Each is a file named after its grant. Whoever removes the file has the answer.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Place, QUIET};
use crate::session::directory::live;
use crate::session::store::Store;
use crate::state::{SESSIONS, short_hash};
use crate::{ApprovalDecision, ApprovalRequest, Error};

/// A yes must not surprise its giver much later.
const KEPT: Duration = Duration::from_secs(3600);

/// One workspace's.
pub struct LateAnswers {
    folder: PathBuf,
    state: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct LateAnswer {
    request: String,
    session: String,
    decision: ApprovalDecision,
}

impl LateAnswers {
    pub fn of(Place { state, workspace }: &Place) -> Self {
        let name = short_hash(workspace.to_string_lossy().as_bytes());
        Self { folder: state.join(SESSIONS).join("answers").join(name), state: state.clone() }
    }

    fn path(&self, grant: &[String]) -> PathBuf {
        self.folder.join(short_hash(grant.join("\0").as_bytes()))
    }

    pub fn leave(
        &self,
        grant: &[String],
        request: &ApprovalRequest,
        decision: ApprovalDecision,
    ) -> Result<(), Error> {
        let answer =
            LateAnswer { request: request.id.clone(), session: request.session.clone(), decision };
        let content = serde_json::json!(answer).to_string();
        stockade_fs::state::save(&self.path(grant), content.as_bytes()).map_err(Error::guarding)
    }

    pub fn has_any(&self) -> bool {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        files.filter(|file| read(&file.path()).is_some()).count() > 0
    }

    pub fn remove(&self, grant: &[String], request: &str) {
        let path = self.path(grant);
        if read(&path).is_some_and(|it| it.request == request) {
            drop(fs::remove_file(path));
        }
    }

    /// One that was given to the asker's own session, or a yes to one that has ended.
    pub fn claim(
        &self,
        grant: &[String],
        asker: impl FnOnce() -> Result<(String, Arc<dyn Store>), Error>,
    ) -> Result<Option<ApprovalDecision>, Error> {
        let path = self.path(grant);
        let Some(LateAnswer { session, decision, .. }) = read(&path) else { return Ok(None) };
        let (own, store) = asker()?;
        let holds = match decision.approves() {
            true => {
                (session == own || !live(&*store, Some(&self.state))?.contains(&session))
                    && fs::remove_file(path).is_ok()
            }
            false => session == own,
        };
        Ok(holds.then_some(decision))
    }
}

/// Removes one that is too old.
fn read(path: &Path) -> Option<LateAnswer> {
    let answer: LateAnswer = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    let kept = if answer.decision.approves() { KEPT } else { QUIET };
    if path.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default() < kept {
        return Some(answer);
    }
    drop(fs::remove_file(path));
    None
}
