//! The real host, as the policy asks about it.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, FileType};
use std::io::Read;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};
use stockade_fs::Shortage;
use stockade_fs::overlay::Overlay;
use stockade_fs::watch::ChangeDetector;
use stockade_policy::files::ForkPlace;
use stockade_policy::{Host, Kind, Platform};

/// No settings file is larger.
const MAX_FILE_BYTES: u64 = 1 << 20;

const MAX_ENTRIES: usize = 2000;

/// Remembers what it has seen of each path, so one value serves one moment.
pub struct RealHost {
    pub platform: Platform,
    /// If set, a path that leads into the real tree is followed in this instead.
    pub fork: Option<Arc<ForkPlace>>,
    variables: Vec<(OsString, OsString)>,
    /// The names of those that were asked for.
    asked: RefCell<Vec<String>>,
    kinds: RefCell<HashMap<OsString, Option<Kind>>>,
    listed: RefCell<Vec<PathBuf>>,
}

impl RealHost {
    pub fn new() -> Self {
        Self::with_variables(std::env::vars_os().collect())
    }

    pub fn with_variables(variables: Vec<(OsString, OsString)>) -> Self {
        Self::with(variables, 400)
    }

    /// For questions about files alone.
    pub fn without_variables() -> Self {
        Self::with(Vec::new(), 0)
    }

    /// The same host at a new moment.
    pub fn without_cache(&self) -> Self {
        Self { fork: self.fork.clone(), ..Self::with(self.variables.clone(), 0) }
    }

    fn with(variables: Vec<(OsString, OsString)>, paths: usize) -> Self {
        Self {
            platform: Platform::NATIVE,
            fork: None,
            variables,
            asked: RefCell::default(),
            kinds: RefCell::new(HashMap::with_capacity(paths)),
            listed: RefCell::default(),
        }
    }

    /// Has `watcher` watch all that was asked about.
    pub fn watch_with(&self, watcher: &ChangeDetector) {
        let kinds = self.kinds.borrow();
        // On some kernels every write to /dev/null would be an event.
        let paths = kinds.keys().map(Path::new).filter(|path| {
            !["/dev", "/proc", "/sys"].iter().any(|top| path.parent() == Some(Path::new(top)))
        });
        watcher.cover_paths(paths, self.listed.borrow().iter().map(PathBuf::as_path));
    }

    /// Takes other variables, unless one of those that differ was asked for or `matters`.
    pub fn take_variables(
        &mut self,
        variables: &[(OsString, OsString)],
        matters: impl Fn(&OsStr, &OsStr) -> bool,
    ) -> bool {
        if self.variables == variables {
            return true;
        }
        let [old, new] = [&self.variables, variables].map(HashSet::<_>::from_iter);
        let was_asked = |name: &OsStr| self.asked.borrow().iter().any(|it| name == &**it);
        let mut differing = old.symmetric_difference(&new);
        let fits = !differing.any(|(name, value)| was_asked(name) || matters(name, value));
        fits.then(|| self.variables = variables.into()).is_some()
    }

    /// Moves on to a new moment.
    pub fn clear_cache(&self) {
        self.kinds.borrow_mut().clear();
    }
}

fn kind(of: FileType) -> Kind {
    match of {
        _ if of.is_dir() => Kind::Folder,
        _ if of.is_symlink() => Kind::Link,
        _ if of.is_socket() => Kind::Socket,
        _ if of.is_char_device() || of.is_block_device() => Kind::Device,
        _ => Kind::File,
    }
}

/// Reads a regular file of bounded size. A FIFO in its place doesn't block.
pub fn read_small(path: &Path) -> std::io::Result<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOCTTY;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    let found = file.metadata()?;
    if !found.is_file() || found.len() > MAX_FILE_BYTES {
        return Err(std::io::Error::other("it is not a regular file of at most 1 MiB"));
    }
    let mut content = Vec::with_capacity(found.len() as usize + 1);
    file.take(MAX_FILE_BYTES).read_to_end(&mut content)?;
    Ok(content)
}

impl Host for RealHost {
    fn variables(&self) -> &[(OsString, OsString)] {
        &self.variables
    }

    fn variable(&self, name: &str) -> Option<&OsStr> {
        self.asked.borrow_mut().push(name.into());
        stockade_policy::value_among(&self.variables, name)
    }

    fn ids(&self) -> (u32, u32) {
        (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw())
    }

    fn kind(&self, path: &Path) -> Option<Kind> {
        if let Some(&known) = self.kinds.borrow().get(path.as_os_str()) {
            return known;
        }
        let found = fs::symlink_metadata(path).ok().map(|found| kind(found.file_type()));
        let found = found
            .map(|it| if it == Kind::Link && Overlay::is_root(path) { Kind::Folder } else { it });
        self.kinds.borrow_mut().insert(path.into(), found);
        found
    }

    fn fork(&self) -> Option<&ForkPlace> {
        self.fork.as_deref()
    }

    fn platform(&self) -> Platform {
        self.platform
    }

    fn spelling(&self, path: &Path) -> Option<PathBuf> {
        stockade_jail::stored_spelling(path)
    }

    fn link_target(&self, path: &Path) -> Option<PathBuf> {
        fs::read_link(path).ok()
    }

    fn entries(&self, folder: &Path) -> Option<Vec<(OsString, Kind)>> {
        self.listed.borrow_mut().push(folder.into());
        let named = |entry: fs::DirEntry| Some((entry.file_name(), kind(entry.file_type().ok()?)));
        let entries = fs::read_dir(folder)
            .inspect_err(Shortage::note)
            .ok()?
            .take(MAX_ENTRIES)
            .map(|entry| named(entry.ok()?));
        entries.collect::<Option<Vec<_>>>().filter(|all| all.len() < MAX_ENTRIES)
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        // So it is among what was asked about.
        self.kind(path)?;
        read_small(path).inspect_err(Shortage::note).ok()
    }
}
