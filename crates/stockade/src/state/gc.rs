//! Frees the state of workspaces that are gone, and the homes of sessions that are long over.
//!
//! A drive that is not mounted and a project that has moved look gone too. So what can't be made
//! again, or keeps a secret hidden, goes only when the user says so.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use serde::Serialize;
use stockade_fs::RunLock;
use stockade_fs::state::disk_bytes;
use stockade_history::{Forks, History};
use stockade_jail::{Layer, SessionHome};

use crate::state::{OWNER, WorkspaceState, homes};
use crate::{Error, ErrorCode, Sandbox};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// A workspace that was just deleted is the one most in need of undo.
const GRACE: Duration = Duration::from_secs(14 * 24 * 60 * 60);

/// A session that is resumed later than this starts with a new home folder.
const HOME_LIFE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

/// The automatic pass stops after this long, and the next run goes on with it.
const AUTOMATIC_TIME: Duration = Duration::from_millis(20);

/// In a workspace's state folder. Its mtime is when that was first seen to be gone.
const GONE: &str = "gone";

/// In the state folder. Its mtime is the end of the last whole pass.
const COLLECTED: &str = "collected";

/// These can be made again, whoever they belong to.
const CACHES: [&str; 2] = ["layers", "survey"];

/// These are freed with them once the workspace is known to be gone.
const DISPOSABLE: [&str; 8] = [
    "arrivals",
    "audit",
    "own",
    "history",
    "named",
    "running",
    "trusted.toml",
    super::remembered::FILE,
];

/// What the user would miss, and what it is called.
const IRREPLACEABLE: [(&str, &str); 3] =
    [("forks", "forks"), ("quarantine", "quarantine"), ("agents", "agents' conversations")];

/// What [`Sandbox::gc`] frees.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Collect {
    now: bool,
    purge: bool,
}

/// What became of the state of one workspace that is gone, or of its old sessions' homes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Collected {
    /// Where it was. `None` if only an earlier Stockade has used it, which didn't note that. Only
    /// its caches are freed then.
    pub workspace: Option<String>,
    /// The disk space that was freed.
    pub freed_bytes: u64,
    /// How long its state is still kept.
    pub days_left: Option<u64>,
    /// What stays until it is purged.
    pub kept: Vec<String>,
}

impl Collect {
    /// The history and the caches of each workspace that has been gone for 14 days.
    pub fn new() -> Self {
        Self::default()
    }

    /// However short a time it has been gone.
    pub fn now(self, now: bool) -> Self {
        Self { now, ..self }
    }

    /// Its quarantine and its agents' conversations too.
    pub fn purge(self, purge: bool) -> Self {
        Self { purge, ..self }
    }

    /// The space that was freed, if the session's home in `folder` was due and nobody has it open.
    fn home(self, folder: &Path, workspace: Option<&Path>) -> Result<Option<u64>, Error> {
        let age = SessionHome::last_used(folder).and_then(|time| time.elapsed().ok());
        let is_older = |limit| age.is_some_and(|age| age >= limit);
        if !(is_older(HOME_LIFE) || (self.now || is_older(GRACE)) && workspace.is_some_and(is_gone))
        {
            SessionHome::tidy(folder, homes::HANDLERS);
            return Ok(None);
        }
        let bytes = disk_bytes(folder);
        let deleted = SessionHome::delete(folder, homes::HANDLERS)
            .map_err(Error::io(&format!("remove {folder:?}")));
        Ok(deleted?.then_some(bytes))
    }

    fn workspace(self, state: &WorkspaceState) -> Result<Option<Collected>, Error> {
        let (workspace, marker) = (state.workspace(), state.folder.join(GONE));
        if !workspace.as_deref().is_none_or(is_gone) || RunLock::is_any(&state.folder) {
            drop(fs::remove_file(marker));
            return Ok(None);
        }
        let name = workspace.as_ref().map(|path| path.to_string_lossy().into());
        let mut collected =
            Collected { workspace: name, freed_bytes: 0, days_left: None, kept: Vec::new() };
        if !marker.exists() {
            drop(fs::write(&marker, ""));
        }
        // It may have been back and in use since it was first missed.
        let used = History::kept_in(&state.folder).and_then(|history| history.changed());
        let age =
            modified(&marker).max(used).and_then(|time| time.elapsed().ok()).unwrap_or_default();
        let own = CACHES.iter().chain(DISPOSABLE.iter().filter(|_| workspace.is_some()));
        let mut names =
            Vec::from_iter(own.map(|name| state.folder.join(name)).filter(|it| it.exists()));
        if age < GRACE && !self.now {
            collected.days_left = Some((GRACE - age).as_secs().div_ceil(DAY.as_secs()));
            return Ok(Some(collected)
                .filter(|_| workspace.is_some() && (self.purge || !names.is_empty())));
        }
        let before = disk_bytes(&state.folder);
        if Layer::clear(&state.layers()).map_err(|cause| Error::new(ErrorCode::Io, cause))? > 0 {
            return Ok(None);
        }
        let is_used = |name: &str| match name {
            "forks" => {
                !Forks::new(Path::new("/"), &state.folder).names().is_ok_and(|it| it.is_empty())
            }
            _ => state.folder.join(name).read_dir().is_ok_and(|mut it| it.next().is_some()),
        };
        let irreplaceable = IRREPLACEABLE
            .iter()
            .filter(|(name, _)| is_used(name) && workspace.is_some() && !self.purge);
        collected.kept = irreplaceable.map(|(_, what)| (*what).into()).collect();
        let others = state.folder.read_dir().into_iter().flatten().flatten();
        let is_needed = |it: &fs::DirEntry| {
            !(names.contains(&it.path())
                || it.file_name() == OWNER
                || it.file_name() == GONE
                || fs::remove_dir(it.path()).is_ok())
        };
        if workspace.is_some() && (self.purge || others.filter(is_needed).count() == 0) {
            names = vec![state.folder.clone()];
        } else if let Some(workspace) = &workspace {
            state.register(workspace);
        }
        for path in &names {
            let removed = fs::remove_file(path).or_else(|_| stockade_fs::state::remove_tree(path));
            removed.map_err(Error::io(&format!("remove {path:?}")))?;
        }
        collected.freed_bytes = before.saturating_sub(disk_bytes(&state.folder));
        Ok(Some(collected).filter(|it| !(names.is_empty() && it.kept.is_empty())))
    }
}

impl Sandbox {
    /// Frees the state of the workspaces that are gone, and the homes of sessions that have been
    /// closed for 30 days, in all of this sandbox's state folder. Each day, the end of a run does so too.
    pub fn gc(&self, collect: Collect) -> Result<Vec<Collected>, Error> {
        let state = crate::state::folder(self)?;
        let mut collected = WorkspaceState::all(&state)
            .iter()
            .filter_map(|it| collect.workspace(it).transpose())
            .collect::<Result<Vec<_>, _>>()?;
        for (folder, workspace) in homes::all(&state) {
            let Some(freed_bytes) = collect.home(&folder, workspace.as_deref())? else { continue };
            let workspace = workspace.map(|path| path.to_string_lossy().into());
            match collected.iter_mut().find(|it| it.workspace == workspace) {
                Some(same) => same.freed_bytes += freed_bytes,
                None => collected.push(Collected {
                    workspace,
                    freed_bytes,
                    days_left: None,
                    kept: Vec::new(),
                }),
            }
        }
        collected.sort_by(|one, other| one.workspace.cmp(&other.workspace));
        Ok(collected)
    }
}

/// What fails here is left for `stockade gc` to tell of.
pub fn collect_if_due(state: &Path) {
    let (marker, started) = (state.join(COLLECTED), Instant::now());
    if modified(&marker).is_some_and(|time| time.elapsed().is_ok_and(|age| age < DAY)) {
        return;
    }
    for workspace in WorkspaceState::all(state) {
        let has_freed = Collect::new()
            .workspace(&workspace)
            .is_ok_and(|it| it.is_some_and(|it| it.freed_bytes > 0));
        if has_freed && started.elapsed() > AUTOMATIC_TIME {
            return;
        }
    }
    for (folder, workspace) in homes::all(state) {
        let freed = Collect::new().home(&folder, workspace.as_deref());
        if freed.is_ok_and(|it| it.is_some()) && started.elapsed() > AUTOMATIC_TIME {
            return;
        }
    }
    drop(fs::File::create(marker).and_then(|file| file.set_modified(SystemTime::now())));
}

fn is_gone(path: &Path) -> bool {
    path.symlink_metadata()
        .is_err_and(|it| matches!(it.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory))
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}
