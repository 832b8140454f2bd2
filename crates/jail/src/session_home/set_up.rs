//! Makes a session's lasting folders fit one sandbox, while others may be running in them.

use std::env::{join_paths, split_paths};
use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stockade_fs::state::{private_folders, remove_tree};
use stockade_fs::{FileLock, Folder, as_bytes};
use stockade_policy::files::{Effect, Files, Lasting};
use stockade_policy::{Policy, within};

use super::given::{Given, Layout, content};
use super::{SessionHome, open_lock};
use crate::Error;
use crate::error::Doing;

const GIVEN: &str = "given-1";
const PINNED: &str = "pinned";
const SANDBOXES: &str = "sandboxes";
const SET_UP: &str = "prepare the session's home folder";

/// One sandbox's use of a session's lasting folders.
pub struct HomeInUse {
    /// Dropped before the home.
    lock: FileLock,
    pub home: Arc<SessionHome>,
}

/// While this lasts, no other sandbox of the session is set up or ended.
pub struct Turn<'a> {
    home: &'a SessionHome,
    /// Whether the session has no other sandbox.
    pub is_alone: bool,
    _lock: FileLock,
}

impl HomeInUse {
    pub fn new(home: &Arc<SessionHome>) -> Result<Self, Error> {
        let lock = || {
            let _turn = FileLock::exclusive(fs::File::open(&home.folder)?)?;
            FileLock::shared(open_lock(&home.folder.join(SANDBOXES))?)
        };
        Ok(Self { lock: lock().doing(SET_UP)?, home: home.clone() })
    }

    pub fn turn(&self) -> Result<Turn<'_>, Error> {
        let turn = fs::File::open(&self.home.folder).and_then(FileLock::exclusive).doing(SET_UP)?;
        let is_alone = self.lock.try_lock().is_ok();
        self.lock.lock_shared().doing(SET_UP)?;
        Ok(Turn { home: &self.home, is_alone, _lock: turn })
    }
}

impl Turn<'_> {
    /// Puts all of `layout` in place, and takes back what earlier sandboxes needed. Gives warnings.
    pub fn set_up(&self, files: &Files, mut layout: Layout) -> Result<Vec<String>, Error> {
        let Some(lasting) = files.lasting.as_ref().filter(|it| it.has_home) else {
            return self.add(files, &layout);
        };
        let record = self.home.folder.join(GIVEN);
        let recorded = fs::read(&record).unwrap_or_default();
        if self.is_alone {
            remove_tree(&self.home.folder.join(PINNED)).doing(SET_UP)?;
        }
        if recorded == layout.encode() {
            return self.add(files, &layout);
        }
        let earlier = Layout::decode(&recorded);
        let mut in_use = Vec::new();
        for (path, given) in earlier.0.iter().rev() {
            match layout.0.get(path) {
                Some(now) if now == given || now.is_default() && given.is_default() => {}
                _ if given.is_default() => self.follow_host(lasting, path, Some(given), None),
                // Removing a mount point would take its mount from a command that is running.
                None if !self.is_alone => in_use.push((path.clone(), given.clone())),
                _ => given.take_back(&lasting.place(path)),
            }
        }
        let warnings = self.add(files, &layout)?;
        for (path, given) in layout.0.iter().filter(|it| it.1.is_default()) {
            let before = earlier.0.get(path).filter(|it| it.is_default());
            if before != Some(given) {
                self.follow_host(lasting, path, before, Some(given));
            }
        }
        layout.0.extend(in_use);
        let bytes = layout.encode();
        if bytes != recorded {
            stockade_fs::state::save(&record, &bytes).map_err(io::Error::other).doing(SET_UP)?;
        }
        Ok(warnings)
    }

    /// Puts in place what a sandbox can't do without, and leaves all else as it is.
    pub fn add(&self, files: &Files, layout: &Layout) -> Result<Vec<String>, Error> {
        let Some(lasting) = &files.lasting else { return Ok(Vec::new()) };
        self.pin(files).doing(SET_UP)?;
        if let Some(unlocked) = stockade_fs::Unlocked::new(&lasting.root) {
            unlocked.leave_open();
        }
        let mut warnings = Vec::new();
        for (path, given) in layout.0.iter().filter(|it| !it.1.is_default()) {
            let moved = given.insist(&lasting.place(path)).map_err(|cause| {
                Error::new(format!("make {path:?} in the session's home folder"), cause)
            })?;
            warnings.extend(moved.map(|name| {
                format!("the session's own {path:?} was in the sandbox's way, and is now {name:?}")
            }));
        }
        Ok(warnings)
    }

    /// Follows the host from what it had to what it has, where the session has not decided otherwise.
    fn follow_host(
        &self,
        lasting: &Lasting,
        path: &Path,
        had: Option<&Given>,
        has: Option<&Given>,
    ) {
        let place = lasting.place(path);
        let Ok((folder, name)) = Folder::parent_of(&place) else { return };
        let is_unchanged =
            had.map_or_else(|| folder.status(name).is_err(), |had| had.is_at(&folder, name));
        let merged = || {
            fn text(given: Option<&Given>) -> &[u8] {
                if let Some(Given::DefaultFile(text)) = given { text } else { &[] }
            }
            (self.home.handlers.merge)(path, [text(had), text(has), &content(&folder, name)?])
        };
        // A command that gets in the way loses only the host's change.
        let _ = match has {
            Some(has) if is_unchanged => has.make(&folder, name),
            None if is_unchanged => folder.remove(name),
            _ => merged().map_or(Ok(()), |it| Given::File(it.into()).make(&folder, name)),
        };
    }

    /// Another sandbox may lack a grant. If it moved the way there, this one would have the granted
    /// files at a path where none of their rules apply.
    fn pin(&self, files: &Files) -> io::Result<()> {
        let writable = files.rules().filter(|it| it.1.effect == Effect::Write).map(|it| it.0);
        let granted = writable.chain(files.grants.iter().map(|it| &*it.path));
        let is_movable = |path: &&Path| {
            !within(&files.workspace, path)
                && path.parent().is_some_and(|it| files.lasting_folder(it).is_some())
        };
        for path in granted.flat_map(Path::ancestors).filter(is_movable) {
            let mark = pin_mark(&self.home.folder, path);
            private_folders(&self.home.folder.join(PINNED))?;
            fs::write(mark, "")?;
        }
        Ok(())
    }
}

fn pin_mark(folder: &Path, path: &Path) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    hasher.write(as_bytes(path));
    folder.join(PINNED).join(format!("{:016x}", hasher.finish()))
}

/// Whether this path in a session's lasting folder leads to a grant of one of its sandboxes.
pub fn is_pinned(files: &Files, path: &Path) -> bool {
    let folder = files.lasting_folder(path).and(files.lasting.as_ref());
    folder.and_then(|it| it.root.parent()).is_some_and(|it| pin_mark(it, path).exists())
}

/// Without mounts, what a session installs in its home is not where the host's `PATH` looks for it.
pub fn search_own_programs(Policy { env, files, places, .. }: &mut Policy) {
    let (Some(lasting), Some(path)) = (&files.lasting, env.get("PATH")) else { return };
    let moved = |folder: PathBuf| {
        let rest = folder.strip_prefix(&places.user.home).ok().zip(places.user.homes.first());
        let real = rest.map_or_else(|| folder.clone(), |(rest, home)| home.join(rest));
        let is_own = files.effect_at(&real) == Some(&Effect::Discarded);
        if is_own { lasting.place(&real) } else { folder }
    };
    if let Ok(path) = join_paths(split_paths(&path.value).map(moved)) {
        env.set("PATH", path);
    }
}
