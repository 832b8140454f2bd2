//! The file tools that move or remove a file or a folder.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use stockade_fs::{FileInfo, FileKind, as_bytes};
use stockade_policy::files::Access;

use super::hidden::HiddenInodes;
use super::transaction::Transaction;
use super::{FileView, call, failed};
use crate::session::approval::{Field, Permit, ToolCall};
use crate::session::tools::{Reviewable, Tool};
use crate::{Error, MovePath, RemovePath, Session};

impl MovePath {
    fn plan(&self, files: &FileView<'_>) -> Result<(Tree, PathBuf), Error> {
        let (top, info) = files.removable("move", &self.path)?;
        let to = files.writable_name(&self.to)?;
        let invalid =
            |cause| Err(Error::invalid(format!("cannot move {top:?} to {to:?}: {cause}")));
        match files.checked_path(&to).info().map(|it| it.kind) {
            _ if to.starts_with(&top) => return invalid("that is the same path, or lies in it"),
            Ok(FileKind::Folder) => return invalid("a folder is there; give the whole new path"),
            Ok(_) if info.kind == FileKind::Folder => return invalid("a file is there"),
            Ok(_) if !self.overwrite => {
                return invalid("a file is there; set `overwrite` to replace it");
            }
            Err(_) if info.kind != FileKind::Folder && as_bytes(&self.to).ends_with(b"/") => {
                return invalid("that names a folder; give the whole new path");
            }
            _ => {}
        }
        if info.kind != FileKind::File {
            files.require_unrelated(&to)?;
        }
        let tree = Tree::removable(files, "move", (top, info))?;
        for (path, info) in tree.at(&to).skip(1).filter(|(it, _)| !files.is_as_its_folder(it)) {
            files.require_writable(&path, info.kind)?;
        }
        Ok((tree, to))
    }
}

impl RemovePath {
    fn plan(&self, files: &FileView<'_>) -> Result<Tree, Error> {
        let (top, info) = files.removable("remove", &self.path)?;
        if !self.recursive && info.kind == FileKind::Folder {
            let first = files.checked_path(&top).open_folder().and_then(|it| it.entries(1));
            if !first.map_err(failed("remove", &top))?.is_empty() {
                let cause = "the folder is not empty; set `recursive` to remove all that is in it";
                return Err(Error::invalid(format!("cannot remove {top:?}: {cause}")));
            }
        }
        let tree = Tree::removable(files, "remove", (top, info))?;
        tree.require_open_folders(files).map(|()| tree)
    }
}

/// A path and all that is under it, each of which may go away.
struct Tree {
    top: PathBuf,
    /// By their paths from the top, which comes first. A folder comes before what is in it.
    entries: Vec<(PathBuf, FileInfo)>,
}

impl Tree {
    fn removable(
        files: &FileView<'_>,
        step: &str,
        (top, info): (PathBuf, FileInfo),
    ) -> Result<Self, Error> {
        let hidden = HiddenInodes::of(files);
        hidden.refuse(Access::Write, &top, &info)?;
        let (mut entries, mut next) = (vec![(PathBuf::new(), info)], 0);
        let in_folder = |error: Error| Error {
            message: format!("cannot {step} {top:?}, because of what it holds: {error}"),
            ..error
        };
        while let Some((rest, info)) = entries.get(next).cloned() {
            next += 1;
            if info.kind != FileKind::Folder {
                continue;
            }
            let real = joined(&top, &rest);
            let folder = files.checked_path(&real).open_folder().map_err(failed(step, &real))?;
            for (name, _) in folder.entries(usize::MAX).map_err(failed(step, &real))? {
                let path = real.join(&name);
                if !files.is_as_its_folder(&path) {
                    files.removable(step, &path).map_err(in_folder)?;
                }
                let info = folder.info(&name).map_err(failed(step, &path))?;
                hidden.refuse(Access::Write, &path, &info).map_err(in_folder)?;
                entries.push((rest.join(name), info));
            }
        }
        Ok(Self { top, entries })
    }

    /// The entries as they would be under `top`.
    fn at<'a>(
        &'a self,
        top: &'a Path,
    ) -> impl DoubleEndedIterator<Item = (PathBuf, FileInfo)> + 'a {
        self.entries.iter().map(move |(rest, info)| (joined(top, rest), *info))
    }

    /// A removal can't be taken back here, so it must not begin if permission bits would stop it.
    fn require_open_folders(&self, files: &FileView<'_>) -> Result<(), Error> {
        let mut paths = Vec::from_iter(self.at(&self.top).map(|(path, _)| path));
        paths.dedup_by(|later, earlier| later.parent() == earlier.parent());
        paths.iter().try_for_each(|path| {
            files.checked_path(path).require_open_parent().map_err(failed("remove", path))
        })
    }

    fn remove(&self, changes: &mut Transaction<'_>) -> Result<(), Error> {
        self.at(&self.top).rev().try_for_each(|(path, info)| changes.remove(&path, info))
    }

    /// Whether a rename can take it to `to`: the session's own folders are mounts of their own.
    fn can_be_renamed(&self, files: &FileView<'_>, to: &Path) -> bool {
        let device = |path: &Path| {
            path.ancestors().skip(1).find_map(|it| Some(files.checked_path(it).info().ok()?.device))
        };
        let mount = |path| {
            let rule = files.policy.files.rule_for(path);
            (device(path), rule.filter(|(_, rule)| !rule.effect.shows_host()).map(|(at, _)| at))
        };
        mount(&self.top) == mount(to)
    }

    fn copy(
        &self,
        files: &FileView<'_>,
        changes: &mut Transaction<'_>,
        to: &Path,
    ) -> Result<(), Error> {
        for ((from, info), (to, _)) in self.at(&self.top).zip(self.at(to)) {
            let source = files.checked_path(&from);
            let staged = match info.kind {
                FileKind::Folder => {
                    changes.make_folders(&to, Some(info.mode))?;
                    continue;
                }
                FileKind::Symlink => changes
                    .stage_symlink(&to, &source.read_link().map_err(failed("move", &from))?)?,
                _ => {
                    let (file, info) = source.open().map_err(failed("move", &from))?;
                    changes.hidden.refuse(Access::Read, &from, &info)?;
                    let age = Duration::from_millis(info.modified_ms.try_into().unwrap_or(0));
                    changes.stage_file(&to, Some(info.mode), |copy| {
                        io::copy(&mut file.take(info.size), copy)?;
                        copy.set_modified(SystemTime::UNIX_EPOCH + age)
                    })?
                }
            };
            changes.install(staged)?;
        }
        Ok(())
    }
}

/// `join` would leave a final slash if `rest` is empty.
pub fn joined(top: &Path, rest: &Path) -> PathBuf {
    top.iter().chain(rest).collect()
}

impl Reviewable for MovePath {
    fn describe(&self, _: &Session) -> Result<ToolCall<'_>, Error> {
        let mut call = call("fs.move", "move a file or a folder", &self.path);
        call.fields.push(("to", Field::Text(as_bytes(&self.to))));
        call.fields.extend(self.overwrite.then(|| ("overwrite", Field::Plain(true.into()))));
        Ok(call)
    }

    fn precheck(&self, session: &Session) -> Result<(), Error> {
        session.files(|files| self.plan(files).map(drop))
    }
}

impl Tool for MovePath {
    type Output = ();

    fn execute(self, session: &Session, _: Permit) -> Result<(), Error> {
        session.files(|files| {
            let (tree, to) = self.plan(files)?;
            let call = format!("move {} to {}", files.shown(&tree.top), files.shown(&to));
            files.transaction(&call, |changes| {
                let moved = tree.entries[0].1;
                if tree.can_be_renamed(files, &to) {
                    changes.rename((&tree.top, moved), &to)?;
                    // A command may have added to the folder since it was judged.
                    return Tree::removable(files, "move", (to, moved)).map(drop);
                }
                tree.require_open_folders(files)?;
                tree.copy(files, changes, &to)?;
                // Once the original begins to go, the copy is all that there is.
                changes.commit();
                tree.remove(changes)
            })
        })
    }
}

impl Reviewable for RemovePath {
    fn describe(&self, _: &Session) -> Result<ToolCall<'_>, Error> {
        let purpose = match self.recursive {
            true => "remove a path, with all that is in it",
            false => "remove a file",
        };
        let mut call = call("fs.remove", purpose, &self.path);
        call.fields.extend(self.recursive.then(|| ("recursive", Field::Plain(true.into()))));
        Ok(call)
    }

    fn precheck(&self, session: &Session) -> Result<(), Error> {
        session.files(|files| self.plan(files).map(drop))
    }
}

impl Tool for RemovePath {
    type Output = ();

    fn execute(self, session: &Session, _: Permit) -> Result<(), Error> {
        session.files(|files| {
            let tree = self.plan(files)?;
            let call = format!("remove {}", files.shown(&tree.top));
            files.transaction(&call, |changes| tree.remove(changes))
        })
    }
}
