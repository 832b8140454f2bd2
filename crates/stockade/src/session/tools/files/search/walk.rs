//! Lists a tree as commands see it, while they may be changing it.
//!
//! Only the top is judged. Each folder below is opened from its parent's descriptor, and no symlink
//! is followed. The policy is looked up only in the folders that it has rules under, and each file
//! that is opened is compared with the hidden ones by its inode. Other calls don't wait for a walk.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stockade_fs::{FileInfo, FileKind, OpenFolder, as_bytes, as_path, is_absent};
use stockade_guard::{Deny, has_secret_name};
use stockade_policy::Kind;
use stockade_policy::files::{Access, Effect, Files, system};

use super::ignores::{self, Ignores};
use super::names::{NameFilter, split_folder};
use crate::session::tools::files::hidden::HiddenInodes;
use crate::session::tools::files::rename_check::RenameCheck;
use crate::session::tools::files::{FileView, OpenFile, failed, shown};
use crate::{Error, ErrorCode, Session};

pub struct WalkOptions<'a> {
    path: Option<&'a Path>,
    glob: Option<&'a str>,
    dotfiles: bool,
    ignored: bool,
    git_folders: bool,
}

impl<'a> WalkOptions<'a> {
    pub fn search(
        path: Option<&'a Path>,
        glob: Option<&'a str>,
        dotfiles: bool,
        ignored: bool,
    ) -> Self {
        Self { path, glob, dotfiles, ignored, git_folders: false }
    }

    pub fn everything(path: &'a Path) -> Self {
        Self { path: Some(path), glob: None, dotfiles: true, ignored: true, git_folders: true }
    }
}

pub struct Walk<'a> {
    session: &'a Session,
    pub real: PathBuf,
    top: Arc<OpenFolder>,
    files: Files,
    deny: Deny,
    hidden: HiddenInodes,
    /// Closing a descriptor of the database would drop this process's locks on it.
    session_store: PathBuf,
    names: Option<NameFilter>,
    dotfiles: bool,
    git_folders: bool,
    /// Those above the top, and the user's own list. `None` if ignored files are wanted.
    ignores: Option<(Ignores, Vec<u8>)>,
}

/// A name in a folder.
pub struct Entry {
    pub real: PathBuf,
    pub kind: FileKind,
    view: View,
    folder: Arc<OpenFolder>,
    /// Those that a folder inherits.
    ignores: Ignores,
}

/// What commands find there.
enum View {
    Same,
    Copy(Arc<[u8]>),
    /// A dotenv file without its secrets.
    Redacted(Arc<[u8]>),
    Hidden,
}

impl Entry {
    pub fn is_hidden(&self) -> bool {
        matches!(self.view, View::Hidden | View::Redacted(_))
    }

    fn name(&self) -> &OsStr {
        self.real.file_name().unwrap_or_default()
    }

    pub fn info(&self) -> io::Result<FileInfo> {
        self.folder.info(self.name())
    }

    pub fn read_link(&self) -> io::Result<PathBuf> {
        self.folder.read_link(self.name())
    }
}

/// What has gone, has been swapped or is locked is passed over.
fn reachable<T>(opened: io::Result<T>, real: &Path) -> Result<Option<T>, Error> {
    use io::ErrorKind::{InvalidInput, IsADirectory, PermissionDenied};
    match opened {
        Err(error) if is_absent(&error) => Ok(None),
        Err(error) if matches!(error.kind(), PermissionDenied | InvalidInput | IsADirectory) => {
            Ok(None)
        }
        opened => opened.map(Some).map_err(failed("read", real)),
    }
}

impl<'a> Walk<'a> {
    pub fn begin(session: &'a Session, options: &WalkOptions<'_>) -> Result<Self, Error> {
        session.files(|view| {
            let (real, glob) = start(view, options)?;
            let names = glob.as_deref().map(NameFilter::new).transpose()?;
            let (files, places) = (&view.policy.files, &view.policy.places);
            Ok(Self {
                session,
                top: view.checked_path(&real).open_folder().map_err(failed("list", &real))?.into(),
                files: files.clone(),
                deny: Deny::new(&files.deny_globs, &places.workspace).map_err(Error::guarding)?,
                hidden: HiddenInodes::of(view),
                session_store: places.state.join(crate::state::SESSIONS),
                dotfiles: options.dotfiles || names.as_ref().is_some_and(|it| it.spells_dot),
                git_folders: options.git_folders,
                ignores: (!options.ignored).then(|| ignores_above(view, &real)),
                names,
                real,
            })
        })
    }

    /// What is in the top folder, sorted by name.
    pub fn top(&self) -> Result<Vec<Entry>, Error> {
        let above = self.ignores.as_ref().map(|(above, _)| above.clone()).unwrap_or_default();
        self.list(&self.real, self.top.clone(), &above)
    }

    /// The same for a folder below it.
    pub fn enter(&self, entry: &Entry) -> Result<Vec<Entry>, Error> {
        Ok(self.try_enter(entry)?.unwrap_or_default())
    }

    /// `None` if it can't be listed.
    pub fn try_enter(&self, entry: &Entry) -> Result<Option<Vec<Entry>>, Error> {
        if entry.is_hidden() {
            return Ok(None);
        }
        let folder = reachable(entry.folder.open_folder(entry.name()), &entry.real)?;
        folder.map(|folder| self.list(&entry.real, folder.into(), &entry.ignores)).transpose()
    }

    fn list(
        &self,
        real: &Path,
        folder: Arc<OpenFolder>,
        above: &Ignores,
    ) -> Result<Vec<Entry>, Error> {
        let mut names = reachable(folder.entries(usize::MAX), real)?.unwrap_or_default();
        names.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let ignores = self.ignores_in(real, &folder, &names, above);
        let has_rules = real.parent().is_none() || self.files.has_rules_under(real);
        let entries = names.into_iter().filter_map(|(name, kind)| {
            let is_dotted = name.as_encoded_bytes().starts_with(b".");
            if is_dotted && (!self.dotfiles || !self.git_folders && name == ".git") {
                return None;
            }
            let (real, is_folder) = (real.join(name), kind == FileKind::Folder);
            let is_selected = self.names.as_ref().is_none_or(|names| match is_folder {
                true => names.may_select_in(self.relative(&real)),
                false => names.selects_file(self.relative(&real)),
            });
            (is_selected && !ignores.has(&real, is_folder)).then(|| Entry {
                view: self.view_of(&real, is_folder, has_rules),
                ignores: if is_folder { ignores.clone() } else { Ignores::default() },
                folder: folder.clone(),
                kind,
                real,
            })
        });
        Ok(entries.collect())
    }

    fn ignores_in(
        &self,
        real: &Path,
        folder: &OpenFolder,
        sorted: &[(OsString, FileKind)],
        above: &Ignores,
    ) -> Ignores {
        let Some((_, global)) = &self.ignores else { return Ignores::default() };
        let has = |name: &str| sorted.binary_search_by(|it| (*it.0).cmp(name.as_ref())).is_ok();
        above.enter(real, global, has, |name| {
            let (path, (file, info)) = (real.join(name), folder.path(name.as_ref()).open().ok()?);
            let is_visible = matches!(self.view_of(&path, false, true), View::Same)
                && !self.hidden.has(&path, &info);
            OpenFile::on_disk(file, info.size)
                .part(0, ignores::MAX_BYTES)
                .ok()
                .filter(|_| is_visible)
        })
    }

    fn view_of(&self, real: &Path, is_folder: bool, has_rules: bool) -> View {
        let is_closed = is_folder && (system::is_virtual(real) || real == self.session_store);
        if is_closed || self.deny.matches(real) {
            return View::Hidden;
        }
        let own = has_rules.then(|| self.files.rule_for(real)).flatten();
        match own.filter(|(at, _)| *at == real).map(|(_, rule)| &rule.effect) {
            Some(Effect::Generated(_)) if self.files.lasting_folder(real).is_some() => View::Same,
            Some(Effect::Generated(copy) | Effect::PrivateCopy(copy)) => View::Copy(copy.clone()),
            Some(Effect::Secret) => {
                self.files.redacted.get(real).map_or(View::Hidden, |it| View::Redacted(it.clone()))
            }
            Some(effect) if !effect.shows_host() => View::Hidden,
            _ => View::Same,
        }
    }

    /// Opens a regular file, unless commands can't read it.
    pub fn open(&self, entry: &Entry) -> Result<Option<OpenFile>, Error> {
        match &entry.view {
            View::Hidden => Ok(None),
            View::Copy(copy) | View::Redacted(copy) => Ok(Some(OpenFile::copy(copy.clone()))),
            // It may have become a secret since the walk began, so it is judged by itself.
            View::Same if has_secret_name(&entry.real) => match self.session.open_file(&entry.real)
            {
                Err(error) if matches!(error.code, ErrorCode::Closed | ErrorCode::Io) => Err(error),
                opened => Ok(opened.ok()),
            },
            View::Same => {
                let opened = reachable(entry.folder.open_file(entry.name()), &entry.real)?;
                let visible = opened.filter(|(_, info)| !self.hidden.has(&entry.real, info));
                Ok(visible.map(|(file, info)| OpenFile::on_disk(file, info.size)))
            }
        }
    }

    /// A path from the top.
    pub fn relative<'p>(&self, real: &'p Path) -> &'p Path {
        let rest = &as_bytes(real)[as_bytes(&self.real).len()..];
        as_path(rest.strip_prefix(b"/").unwrap_or(rest))
    }

    pub fn shown(&self, entry: &Entry) -> String {
        shown(&self.files.workspace, &entry.real)
    }
}

/// The top, and the glob from there. An absolute glob starts at the folder that it spells.
fn start(
    view: &FileView<'_>,
    options: &WalkOptions<'_>,
) -> Result<(PathBuf, Option<String>), Error> {
    let real = view.judge(Access::Read, options.path.unwrap_or(".".as_ref()))?.real;
    let absolute = options.glob.filter(|glob| glob.starts_with(['/', '~'])).map(split_folder);
    if let Some((folder, rest)) = absolute.filter(|(folder, _)| folder.len() > 1) {
        match view.judge(Access::Read, folder.as_ref()).map(|it| it.real) {
            Ok(spelled) if options.path.is_some() && !spelled.starts_with(&real) => {}
            Ok(spelled) if view.kind(&spelled) == Some(Kind::Folder) => {
                return Ok((
                    spelled,
                    Some(format!("/{}", if rest.is_empty() { "**" } else { rest })),
                ));
            }
            // It can't be meant as anchored at the top, which has no such folder.
            Err(refused)
                if view.kind(&real.join(folder.trim_matches('/'))).is_none()
                    && options.path.is_none() =>
            {
                return Err(refused);
            }
            _ => {}
        }
    }
    Ok((real, options.glob.map(Into::into)))
}

/// The ignore files from the top of the repository or the workspace down, and the user's own list.
fn ignores_above(view: &FileView<'_>, real: &Path) -> (Ignores, Vec<u8>) {
    let read = |path: &Path| {
        view.open(path, &mut RenameCheck::default()).ok()?.part(0, ignores::MAX_BYTES).ok()
    };
    let global = ignore::gitignore::gitconfig_excludes_path().and_then(|path| read(&path));
    let global = global.unwrap_or_default();
    let repository = real.ancestors().find(|folder| view.kind(&folder.join(".git")).is_some());
    let highest = repository.unwrap_or(&view.policy.places.workspace);
    let folders = Vec::from_iter(real.ancestors().skip(1).take_while(|it| it.starts_with(highest)));
    let above = folders.into_iter().rev().fold(Ignores::default(), |above, folder| {
        let has = |name: &str| view.kind(&folder.join(name)).is_some();
        above.enter(folder, &global, has, |name| read(&folder.join(name)))
    });
    (above, global)
}
