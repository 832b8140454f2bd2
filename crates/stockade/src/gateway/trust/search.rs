//! Finds and reads the files that the user's variables and settings name.

use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};

use stockade_fs::CheckedPath;
use stockade_policy::files::Effect;
use stockade_policy::{Base, Host, Kind, Located, Policy, User, within};

/// Many times the size of a system's bundle.
const MAX_BYTES: u64 = 16 << 20;

/// Where a settings file's path starts.
#[derive(Clone, Copy)]
pub enum Start {
    Root,
    User(Base),
    Workspace,
    /// The folder that this variable names, or the file itself.
    Variable(&'static str),
    /// The folder above the `bin` that has this program.
    PrefixOf(&'static str),
}

/// What a search needs of a policy, and can keep for later.
pub struct Folders {
    user: User,
    workspace: PathBuf,
    writable: Vec<PathBuf>,
}

impl Folders {
    pub fn of(Policy { places, files, .. }: &Policy) -> Self {
        let granted = files.grants.iter().filter(|grant| grant.rule.effect == Effect::Write);
        let own = [places.workspace.clone(), places.origin().into()];
        let writable = granted.map(|grant| grant.path.clone()).chain(own).collect();
        Self { user: places.user.clone(), workspace: places.workspace.clone(), writable }
    }
}

pub struct Search<'a> {
    pub host: &'a dyn Host,
    pub folders: &'a Folders,
    /// That of the command which is to trust what is found. With none it is the proxy, which takes
    /// nothing that a command could have written or chosen.
    pub policy: Option<&'a Policy>,
}

/// The text of a settings file.
pub struct SettingsText {
    pub text: String,
    /// Whether a command could have written it.
    pub is_writable: bool,
}

impl Search<'_> {
    /// As the command has it, or else as the user does.
    pub fn variable(&self, name: &str) -> Option<&OsStr> {
        let given = self.policy.and_then(|policy| policy.env.get(name));
        given.map(|it| it.value.as_os_str()).or_else(|| self.host.variable(name))
    }

    pub fn path(&self, start: Start, rest: &str) -> Option<PathBuf> {
        let start = match start {
            Start::Root => "/".into(),
            Start::User(base) => self.folders.user.folder(self.host, base),
            Start::Workspace => self.folders.workspace.clone(),
            Start::Variable(name) => self.expand(self.variable(name)?.as_ref()),
            Start::PrefixOf(program) => self.program(program)?.parent()?.parent()?.into(),
        };
        Some(if rest.is_empty() { start } else { start.join(rest) })
    }

    pub fn expand(&self, path: &Path) -> PathBuf {
        let in_home = path.strip_prefix("${HOME}").map(|rest| Path::new("~").join(rest));
        self.folders.user.expand(in_home.as_deref().unwrap_or(path), &self.folders.workspace)
    }

    fn program(&self, name: &str) -> Option<PathBuf> {
        let folders = std::env::split_paths(self.variable("PATH")?).filter(|it| it.is_absolute());
        let mut found = folders.map(|folder| self.host.locate(&folder.join(name)));
        found.find(|it| it.kind == Some(Kind::File)).map(|it| it.real)
    }

    pub fn is_writable(&self, found: &Located) -> bool {
        found.way().any(|path| self.folders.writable.iter().any(|folder| within(path, folder)))
    }

    /// The file at `path`, if it may be used. One that a command could have chosen must be one that
    /// it can read anyway.
    pub fn file(&self, path: &Path, is_chosen: bool) -> Option<Located> {
        let found = Some(self.host.locate(path)).filter(|it| it.kind == Some(Kind::File))?;
        let may_use = match (self.policy, is_chosen || self.is_writable(&found)) {
            (None, is_chosen) => !is_chosen,
            (Some(policy), true) => policy.files.shows_host(&found.real),
            (Some(policy), false) => policy.files.effect_at(&found.real) != Some(&Effect::Denied),
        };
        may_use.then_some(found)
    }

    /// The file that a variable names.
    pub fn named_by(&self, name: &'static str) -> Option<Located> {
        self.file(&self.path(Start::Variable(name), "")?, false)
    }

    pub fn settings(&self, start: Start, rest: &str) -> Option<SettingsText> {
        let found = self.file(&self.path(start, rest)?, false)?;
        let text = String::from_utf8_lossy(&self.host.read(&found.real)?).replace('\u{feff}', "");
        Some(SettingsText { text, is_writable: self.is_writable(&found) })
    }

    /// The paths in a folder.
    pub fn entries(&self, folder: &Path) -> Vec<PathBuf> {
        let found = self.host.locate(folder);
        let entries = found.kind.and_then(|_| self.host.entries(&found.real)).unwrap_or_default();
        let mut paths = Vec::from_iter(entries.iter().map(|(name, _)| folder.join(name)));
        paths.sort();
        paths
    }
}

/// Also gives how much of it to read.
pub fn open(file: &Located) -> Option<(File, usize)> {
    let (file, info) = CheckedPath::new(&file.real).open().ok()?;
    Some((file, info.size.min(MAX_BYTES) as usize))
}

pub fn read(file: &Located) -> Option<Vec<u8>> {
    CheckedPath::new(&file.real).read(0, MAX_BYTES).ok().map(|it| it.0)
}

/// Adds `file` unless `files` has it under some name.
pub fn add_once(files: &mut Vec<Located>, file: Located) {
    if files.iter().all(|other| other.real != file.real) {
        files.push(file);
    }
}
