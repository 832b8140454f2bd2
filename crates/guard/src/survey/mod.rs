//! Every folder that a command can reach, with the few names in each that matter.

mod cache;
mod flags;
mod kept;
mod keys;
mod repositories;
mod tree;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use cache::FlaggedName;
use cache::Watch;
pub(crate) use flags::Flags;
pub use kept::SessionWatch;
pub(crate) use repositories::Repositories;
use stockade_fs::watch::Mark;
use stockade_fs::{FileKind, Status, as_bytes, as_path};
use stockade_policy::secret_names::may_be_text;
use tree::SurveyTree;

use crate::area::Area;
use crate::{Deny, Scope, private_keys};

#[derive(Debug, Default)]
pub(crate) struct Survey {
    pub area: Area,
    pub deny: Deny,
    read_only: Deny,
    trees: Vec<SurveyTree>,
    /// It gets the trees when this is dropped.
    session: Option<(Arc<SessionWatch>, Mark)>,
}

impl Drop for Survey {
    fn drop(&mut self) {
        if let Some((session, checked)) = &self.session {
            session.keep(std::mem::take(&mut self.trees), *checked);
        }
    }
}

impl Survey {
    /// Surveys `area`, listing only the folders that changed since the cache in `state` was written,
    /// or since the last survey of a `session`.
    pub fn new(
        area: Area,
        [deny, read_only]: [Deny; 2],
        (state, max_folders): (&Path, usize),
        session: Option<&Arc<SessionWatch>>,
    ) -> Self {
        let (mut kept, changes) = session.map(|session| session.take()).unwrap_or_default();
        let session = session.map(|session| (session.clone(), changes.until));
        let mut roots: Vec<_> = area.roots.iter().collect();
        roots.sort();
        roots.dedup();
        let outermost = |root: &&&PathBuf| {
            !roots.iter().any(|other| other != *root && area.reaches(other, root))
        };
        let load = |root: &&PathBuf| {
            let mut tree =
                SurveyTree::new(root, &area.skip, [&deny, &read_only], (state, max_folders));
            tree.load(&mut kept);
            tree.follow(&changes);
            tree.refresh_unwatched([&deny, &read_only]);
            tree
        };
        let trees = roots.iter().filter(outermost).map(load).collect();
        Self { area, trees, deny, read_only, session }
    }

    /// Brings the survey up to date, at the cost of one `stat` a folder.
    pub fn refresh(&mut self) {
        self.trees.iter_mut().for_each(|tree| tree.refresh([&self.deny, &self.read_only]));
    }

    /// Whether no folder has changed since it was listed, or just before.
    pub fn is_current(&self) -> bool {
        self.trees.iter().all(SurveyTree::is_current)
    }

    /// Writes the caches that have fallen behind.
    pub fn save(&mut self) {
        self.trees.iter_mut().for_each(SurveyTree::save);
    }

    /// Writes the caches of a fork of these folders.
    pub fn hand_to(
        &self,
        (fork, created): (&Scope, u64),
        [deny, read_only]: &[Deny; 2],
        place: &dyn Fn(&Path) -> PathBuf,
    ) {
        for tree in &self.trees {
            let cache = (&*fork.state, usize::MAX);
            SurveyTree::new(&place(&tree.root), &fork.skip, [deny, read_only], cache)
                .take_over(tree, created);
        }
    }

    /// Whether the file at `path` was flagged when its folder was listed.
    pub fn has_flagged(&self, path: &Path) -> bool {
        let Some((folder, name)) = path.parent().zip(path.file_name()) else { return true };
        let listed = self.trees.iter().filter_map(|tree| tree.folders.get(as_bytes(folder)));
        listed.flat_map(|it| &it.entries).any(|entry| entry.name == name.as_bytes())
    }

    /// Whether it could be flagged as it is now. Anything but a plain file with one name counts.
    pub fn may_flag(&self, path: &Path) -> bool {
        match stockade_fs::status(path) {
            Ok(Status { kind: FileKind::File, shared: false, .. }) => {}
            other => return !other.is_err_and(|error| stockade_fs::is_absent(&error)),
        }
        let [folder, name] = [path.parent(), Some(path)]
            .map(|it| it.and_then(Path::file_name).unwrap_or_default().as_bytes());
        !Flags::of(folder, name, FileKind::File).is_empty()
            || self.deny.matches(path)
            || self.read_only.matches(path)
            || may_be_text(name) && private_keys::is_in_file(path)
    }

    /// The wanted folders that are not known to be watched. They count as watched from now on.
    pub fn take_unwatched(&mut self, is_wanted: impl Fn(&Path, &Area) -> bool) -> Vec<&Path> {
        let mut new = Vec::new();
        for (path, listed) in self.trees.iter_mut().flat_map(|tree| &mut tree.folders) {
            if listed.watch == Watch::Unknown {
                let is_wanted = is_wanted(as_path(path), &self.area);
                listed.watch = if is_wanted { Watch::Watched } else { Watch::Needless };
                new.extend(is_wanted.then(|| as_path(path)));
            }
        }
        new
    }

    /// Every folder, parents first.
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.trees.iter().flat_map(|tree| tree.folders.keys()).map(|path| as_path(path))
    }

    /// Each folder that holds flagged names, with those, parents first.
    pub fn flagged_folders(&self) -> impl Iterator<Item = (&Path, &[FlaggedName])> {
        self.trees.iter().flat_map(SurveyTree::flagged)
    }

    /// The paths that have one of `flags`.
    pub fn flagged(&self, flags: Flags) -> impl Iterator<Item = PathBuf> {
        self.flagged_folders().flat_map(move |(folder, entries)| {
            let found = entries.iter().filter(move |entry| entry.flags.intersects(flags));
            found.map(|entry| match &entry.name[..] {
                [] => folder.into(),
                name => folder.join(as_path(name)),
            })
        })
    }
}
