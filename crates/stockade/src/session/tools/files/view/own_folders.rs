//! Where a session's own folders are stored: its `/tmp`, its `/var/tmp` and its home.

use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use stockade_fs::{CheckedPath, lock};
use stockade_jail::TemporaryNames;
use stockade_policy::files::{Effect, Files, Lasting, VAR_TMP};

use crate::session::resources::SessionResources;

pub struct OwnFolders<'a> {
    files: &'a Files,
    tmp: Option<BorrowedFd<'a>>,
    /// Stands for `/` in the paths that last.
    lasting: BorrowedFd<'a>,
    /// Set where the temporary folders are the host's, and only some names in them the session's.
    names: Option<&'a dyn TemporaryNames>,
    /// Those that this call may have made or replaced.
    written: Mutex<Vec<PathBuf>>,
}

impl<'a> OwnFolders<'a> {
    pub(in crate::session) fn of(resources: &'a SessionResources, files: &'a Files) -> Self {
        let (tmp, names) = (resources.shared.tmp(), resources.shared.temporary_names());
        Self { files, tmp, lasting: resources.home.as_fd(), names, written: Mutex::default() }
    }

    /// The temporary folder that holds `path`, if the session's commands share it.
    fn temporary_folder(&self, path: &Path) -> Option<&Path> {
        let (at, rule) = self.files.rule_for(path)?;
        (rule.effect == Effect::Temporary && (at == "/tmp" || at == VAR_TMP)).then_some(at)
    }

    /// The name directly in a temporary folder of the host's that `path` lies under, unless that
    /// is kept privately.
    fn top_name<'p>(&self, path: &'p Path) -> Option<(&'a dyn TemporaryNames, &'p Path)> {
        let (names, folder) = self.names.zip(self.temporary_folder(path))?;
        let top = path.ancestors().find(|it| it.parent() == Some(folder))?;
        self.find(path).is_none().then_some((names, top))
    }

    /// Whether it is stored with the session's home.
    pub fn is_lasting(&self, path: &Path) -> bool {
        let is_hosts = self.names.is_some() && self.temporary_folder(path).is_some();
        !is_hosts && self.files.lasting_folder(path).is_some() && !self.leads_to_host(path)
    }

    /// Whether it is under one of the links by which a merged folder has the host's entries.
    fn leads_to_host(&self, path: &Path) -> bool {
        path.ancestors().take_while(|it| self.files.is_merged(it)).any(|link| {
            let text = self.stored(link).read_link();
            text.is_ok_and(|text| text == link || text == Lasting::host_view(link))
        })
    }

    fn stored<'p>(&self, path: &'p Path) -> CheckedPath<'p>
    where
        'a: 'p,
    {
        CheckedPath::under(self.lasting, path.strip_prefix("/").unwrap_or(path))
    }

    /// Where the session has this path, if that is not where the host has it.
    pub fn find<'p>(&self, path: &'p Path) -> Option<CheckedPath<'p>>
    where
        'a: 'p,
    {
        if self.is_lasting(path) {
            return Some(self.stored(path));
        }
        let folder = self.temporary_folder(path)?;
        let top = path.ancestors().find(|it| it.parent() == Some(folder));
        let is_written = top.is_some_and(|top| lock(&self.written).iter().any(|it| it == top));
        let is_way_down = top.is_some_and(|top| self.files.has_rules_under(top));
        let own = match self.names {
            Some(_) if is_written || is_way_down => None,
            Some(names) => names.private_folder_for(path),
            None => self.tmp.filter(|_| folder == "/tmp"),
        };
        Some(CheckedPath::under(own?, path.strip_prefix(folder).ok()?))
    }

    /// Whether it lies in one of the session's folders, whether or not anything is there.
    pub fn holds(&self, path: &Path) -> bool {
        self.find(path).is_some() || self.top_name(path).is_some()
    }

    /// Whether it is under a name in the host's temporary folder that the session can't have.
    pub fn is_anothers(&self, path: &Path) -> bool {
        self.top_name(path).is_some_and(|(names, top)| {
            !names.is_own(top)
                && !names.is_free(top)
                && !lock(&self.written).iter().any(|it| it == top)
        })
    }

    /// Call it before anything is written at a path that it holds.
    pub fn may_write(&self, path: &Path) -> bool {
        let may = !self.is_anothers(path);
        let top = self.top_name(path).filter(|_| may);
        lock(&self.written).extend(top.map(|it| it.1.into()));
        may
    }

    /// Call it when the call is over.
    pub fn claim_written(&self) {
        if let Some(names) = self.names {
            lock(&self.written).iter().for_each(|top| names.add(top));
        }
    }

    /// The path by which the rules know one that a command has printed.
    pub fn as_ruled(&self, path: PathBuf) -> PathBuf {
        let Some(lasting) = &self.files.lasting else { return path };
        let ruled = |top: &Path| Some(Path::new("/").join(path.strip_prefix(top).ok()?));
        let in_home = ruled(&lasting.root).filter(|_| self.tmp.is_none());
        let merged =
            || ruled(&Lasting::host_view("/".as_ref())).filter(|it| self.files.is_merged(it));
        in_home.or_else(merged).unwrap_or(path)
    }
}
