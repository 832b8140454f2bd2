//! The sessions' lasting home folders, each under `homes/` in the state folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use stockade_fs::{as_bytes, as_path};
use stockade_jail::{HomeHandlers, SessionHome};
use stockade_policy::Places;

use super::{OWNER, short_hash};
use crate::Error;

const HOMES: &str = "homes";

pub const HANDLERS: HomeHandlers = HomeHandlers {
    merge: stockade_guard::merge_user_settings,
    clear_var_tmp: stockade_jail::clear_var_tmp,
};

/// How long the threads of a session that has just been closed may take to let go of its home.
const CLOSING_TIME: Duration = Duration::from_millis(500);

/// Whose home it is.
#[derive(Clone, Copy)]
pub enum HomeOf<'a> {
    /// The session with this id.
    Session(&'a str),
    /// The workspace's session with this name.
    Named(&'a str),
}

fn folder(state: &Path, key: &[u8]) -> PathBuf {
    state.join(HOMES).join(short_hash(key))
}

pub fn open(places: &Places, owner: HomeOf<'_>) -> Result<Arc<SessionHome>, Error> {
    let key = match owner {
        HomeOf::Session(id) => id.into(),
        HomeOf::Named(name) => {
            [as_bytes(&places.to_fork(&places.workspace)), b"\0", name.as_bytes()].concat()
        }
    };
    let folder = folder(&places.state, &key);
    let home = SessionHome::open(folder.clone(), HANDLERS)
        .map_err(Error::io(&format!("open the session's home folder in {folder:?}")))?;
    if !folder.join(OWNER).exists() {
        // Without it, the home is only freed later.
        drop(stockade_fs::state::save(&folder.join(OWNER), as_bytes(&places.workspace)));
    }
    Ok(home)
}

/// Lets go of a home once the threads of its session's commands have, so that it is left in order
/// even if the process ends next.
pub fn close(home: Arc<SessionHome>) {
    let started = Instant::now();
    while Arc::strong_count(&home) > 1 && started.elapsed() < CLOSING_TIME {
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Deletes a closed session's home and `/var/tmp`. If another process has the session open, that
/// does so when it closes it.
pub fn forget(state: &Path, session: &str) -> Result<(), Error> {
    let folder = folder(state, session.as_bytes());
    let deleted = SessionHome::delete_when_closed(&folder)
        .and_then(|()| SessionHome::delete(&folder, HANDLERS).map(drop));
    deleted.map_err(Error::io(&format!("delete the session's home folder in {folder:?}")))
}

/// Each home's folder, with its workspace.
pub fn all(state: &Path) -> Vec<(PathBuf, Option<PathBuf>)> {
    let with_workspace = |folder: PathBuf| {
        let workspace = std::fs::read(folder.join(OWNER)).ok().map(|it| as_path(&it).into());
        (folder, workspace)
    };
    stockade_fs::children(&state.join(HOMES)).into_iter().map(with_workspace).collect()
}
