//! What one call of a hook leaves for a later one, under `hooks/` in the state folder.
//!
//! | Folder | Holds |
//! |---|---|
//! | `calls/` | Each shell call until the agent runs it |
//! | `edits/` | The files as they were, until the agent has edited them |
//! | `projects/` | The folder of each conversation whose agent doesn't repeat it |

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stockade_fs::{as_bytes, as_path};

use crate::state::{self, id, short_hash};
use crate::{Error, ErrorCode, Sandbox};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Nothing tells a hook that a call was refused, and a prompt may stay open over a weekend.
const CALLS_LAST: Duration = DAY.saturating_mul(4);
const PROJECTS_LAST: Duration = DAY.saturating_mul(90);

/// A shell call that a hook has accepted.
#[derive(Debug, Serialize, Deserialize)]
pub struct WaitingCall {
    /// Where the paths among the options start.
    pub folder: PathBuf,
    /// The arguments of `stockade` that run it.
    pub arguments: Vec<String>,
}

pub fn folder() -> Result<PathBuf, Error> {
    Ok(state::folder(&Sandbox::new())?.join("hooks"))
}

fn path_of(kind: &str, key: &str) -> Result<PathBuf, Error> {
    Ok(folder()?.join(kind).join(short_hash(key.as_bytes())))
}

fn failure(cause: impl ToString) -> Error {
    Error::new(ErrorCode::Io, cause.to_string())
}

/// Also removes the files beside it that are older than `lasts`.
fn save(path: &Path, content: &[u8], lasts: Duration) -> Result<(), Error> {
    for other in stockade_fs::state::list(path.parent().unwrap_or(path)).map_err(failure)? {
        let age = other.metadata().and_then(|it| it.modified()).map(|it| it.elapsed());
        if matches!(age, Ok(Ok(age)) if age > lasts) {
            drop(fs::remove_file(other));
        }
    }
    stockade_fs::state::save(path, content).map_err(failure)
}

fn read(path: &Path) -> Result<Option<Vec<u8>>, Error> {
    stockade_fs::state::load(path, |content| Some(Some(content.to_vec()))).map_err(failure)
}

impl WaitingCall {
    /// Gives its id.
    pub(super) fn store(&self) -> Result<String, Error> {
        let (id, content) = (id::new(), serde_json::to_vec(self).map_err(failure)?);
        save(&path_of("calls", &id)?, &content, CALLS_LAST).map(|()| id)
    }

    /// Each can be taken once.
    pub fn take(id: &str) -> Result<Self, Error> {
        let path = path_of("calls", id)?;
        let content = fs::read(&path).and_then(|content| fs::remove_file(&path).map(|()| content));
        let content = content.map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => {
                Error::invalid(format!("no call {id:?} is waiting; give the plain command again"))
            }
            _ => failure(format!(
                "cannot change {path:?}: {cause}; if the agent's own sandbox is on, \
                 the user must turn it off, since Stockade can't run inside it"
            )),
        })?;
        serde_json::from_slice(&content).map_err(failure)
    }
}

pub fn save_originals(call: &str, content: &[u8]) -> Result<(), Error> {
    save(&path_of("edits", call)?, content, CALLS_LAST)
}

/// They stay if another call may have the same name.
pub fn originals(call: &str, is_unique: bool) -> Result<Option<Vec<u8>>, Error> {
    let path = path_of("edits", call)?;
    read(&path).inspect(|_| drop(is_unique.then(|| fs::remove_file(&path))))
}

pub fn note_project(session: &str, project: Option<&Path>) -> Result<(), Error> {
    let Some(project) = project else { return Ok(()) };
    save(&path_of("projects", session)?, as_bytes(project), PROJECTS_LAST)
}

/// If no event has named it, it is where the `first` call was made.
pub fn project(session: &str, first: Option<&Path>) -> Result<Option<PathBuf>, Error> {
    match read(&path_of("projects", session)?)? {
        Some(noted) => Ok(Some(as_path(&noted).into())),
        None => note_project(session, first).map(|()| None),
    }
}
