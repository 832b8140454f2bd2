//! Calls that change what many files mean at once: moving a folder, and making one a git folder.
//!
//! Each is judged and made while every other write waits.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::FileType;
use stockade_fs::{Content, FileKind, Identity};
use stockade_jail::{Change, Source, Verdict, Write};
use stockade_policy::within;

use super::JudgeState;
use crate::area::{is_installed, may_hold_installed};
use crate::protected::{After, Class, GitPart, Protected, git_files};
use crate::state::Fact;

/// Whether a folder that is moved so could hold protected names which no judge has seen, or
/// pointers that would lead elsewhere.
pub(super) fn brings_unjudged(protected: &Protected, from: &Path, to: &Path) -> bool {
    let area = &protected.area;
    let has_pointer =
        || protected.pointers.range(from.to_owned()..).next().is_some_and(|it| within(it, from));
    area.contains(to)
        && (!area.contains(from)
            || has_pointer()
            || may_hold_installed(from, area) && !is_installed(&to.join("file"), area))
}

/// Calls `visit` with all that is under the folder `top`, from there, until it says not to go in.
pub(super) fn walk(
    top: &Path,
    mut visit: impl FnMut(&Path, FileKind) -> io::Result<bool>,
) -> io::Result<()> {
    let mut pending = vec![PathBuf::new()];
    while let Some(folder) = pending.pop() {
        for (name, kind) in stockade_fs::list(&top.join(&folder))? {
            let path = folder.join(name);
            if visit(&path, kind)? && kind == FileKind::Folder {
                pending.push(path);
            }
        }
    }
    Ok(())
}

impl JudgeState {
    pub(super) fn rename(
        &mut self,
        write: &Write<'_>,
        class: Class,
        source: &Source<'_>,
    ) -> io::Result<Verdict> {
        let (from, to) = (source.path, write.path);
        let left = self.protected.classify(from);
        let is_link = FileType::from_raw_mode(rustix::fs::fstat(source.file)?.st_mode).is_symlink();
        let is_judged = match &class {
            Class::Free => false,
            _ if super::host_paths::is_path_list(&self.protected, to, &class) => true,
            Class::Ancestor(_) | Class::Git(_, GitPart::Other) => is_link,
            _ => true,
        };
        // Git renames its own files all the time, and none of them is a folder or a symlink.
        let is_gits_own = matches!((&left, &class), (Class::Git(one, GitPart::Other | GitPart::Lock), Class::Git(other, _)) if one == other);
        let is_plain = class == Class::Free && !brings_unjudged(&self.protected, from, to);
        // Until then, another thread could put a folder in the place of the file.
        let needs_exclusive =
            source.is_folder || is_link || !(is_judged || is_gits_own || is_plain);
        if needs_exclusive && !write.is_alone {
            return Ok(Verdict::Alone);
        }
        if source.is_folder {
            return self.move_folder(from, to).map(|()| Verdict::Allow);
        }
        if is_link && matches!(left, Class::Ancestor(_)) {
            return Err(self.refuse(from, &left));
        }
        let held_lock = self.locks.contains(from);
        self.release(from, &left)?;
        let verdict = match &class {
            Class::Ancestor(_) if !is_link && to.is_symlink() => Err(self.refuse(to, &class)),
            Class::Git(_, GitPart::Lock) if !is_link && stockade_fs::status(to).is_err() => {
                Ok(Verdict::Allow)
            }
            _ if is_judged => self.install_from(to, &class, source),
            _ => Ok(Verdict::Allow),
        };
        self.locks.extend((held_lock && verdict.is_err()).then(|| from.into()));
        verdict
    }

    /// No program swaps a protected file, so it is enough that neither side has one.
    pub(super) fn exchange(
        &mut self,
        write: &Write<'_>,
        class: Class,
        source: &Source<'_>,
    ) -> io::Result<Verdict> {
        if !write.is_alone {
            return Ok(Verdict::Alone);
        }
        let other = self.protected.classify_after(source.path, After::THOROUGH);
        for (from, to, class) in
            [(source.path, write.path, class), (write.path, source.path, other)]
        {
            if class != Class::Free || adopts(&self.protected, to) {
                return Err(self.refuse(to, &class));
            }
            if brings_unjudged(&self.protected, from, to) && from.is_dir() && !from.is_symlink() {
                self.move_folder(from, to)?;
            }
        }
        Ok(Verdict::Allow)
    }

    fn move_folder(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let protected = self.protected.clone();
        let after = After { moved: Some((to, from)), ..After::THOROUGH };
        if Protected::is_linked(from)
            || Protected::is_linked(to)
            || from.ends_with("worktrees") && protected.classify(from) != Class::Free
        {
            return Err(self.refuse(from, &Class::DotGit));
        }
        let judge = |this: &mut Self, rest: &Path, kind| {
            let [now, then] = [from, to].map(|top| top.iter().chain(rest).collect::<PathBuf>());
            match kind {
                FileKind::Folder
                    if protected.area.contains(&then) && protected.is_git_folder(&then, after) =>
                {
                    this.move_git_folder(&now, &then, after)
                }
                FileKind::Folder => Ok(true),
                _ => this.move_file(&now, &then, after).map(|()| false),
            }
        };
        if judge(self, Path::new(""), FileKind::Folder)? {
            let walked = walk(from, |rest, kind| judge(self, rest, kind));
            walked.map_err(|error| {
                let is_refusal =
                    !self.log.denials.is_empty() && error.kind() == io::ErrorKind::PermissionDenied;
                let rule = "a folder that can't be searched for protected files";
                if is_refusal { error } else { self.log.refuse(from, rule, to) }
            })?;
        }
        Ok(())
    }

    /// Tells whether its files have yet to be looked at.
    fn move_git_folder(&mut self, now: &Path, then: &Path, after: After<'_>) -> io::Result<bool> {
        let protected = self.protected.clone();
        if let class @ Class::File(_) = protected.classify_after(&then.join("HEAD"), after) {
            return Err(self.refuse(then, &class));
        }
        let was_judged =
            protected.area.contains(now) && protected.is_git_folder(now, After::default());
        if !was_judged {
            self.take_over(now, then)?;
        } else if is_installed(&now.join("HEAD"), &protected.area) {
            self.log.provenance.add(Fact::Unreviewed(stockade_fs::identity(now)?))?;
        }
        // Work trees may lie beside a git folder's own files, unless it is a `.git`.
        Ok(!crate::protected::is_dot_git(then))
    }

    fn move_file(&mut self, now: &Path, then: &Path, after: After<'_>) -> io::Result<()> {
        let protected = self.protected.clone();
        let (was, class) = (protected.classify(now), protected.classify_after(then, after));
        let top = after.moved.map_or(now, |(_, from)| from);
        let moves_with_owner = match &was {
            Class::File(item) | Class::Ancestor(item)
                if now.is_symlink() || matches!(was, Class::File(_)) =>
            {
                if !within(&item.owner, top) {
                    return Err(self.refuse(now, &was));
                }
                true
            }
            Class::Git(folder, _) if within(folder, top) => return Ok(()),
            Class::Git(_, GitPart::Hook) => return Err(self.refuse(now, &was)),
            _ => false,
        };
        let content = match &class {
            Class::Free => return Ok(()),
            // It has been judged with the rest of its git folder.
            Class::Git(folder, _) if within(&after.now(folder), top) => return Ok(()),
            Class::Ancestor(_) | Class::Git(_, GitPart::Other) if !now.is_symlink() => {
                return Ok(());
            }
            _ => self.read(now).map_err(|_| self.refuse(then, &class))?,
        };
        let is_admitted = match &class {
            Class::File(item) | Class::Ancestor(item) => {
                let is_inside = within(&after.now(&item.owner), top);
                (moves_with_owner && is_inside || self.trusts(then, item, &content))
                    && (!content.is_symlink() || self.protect_target(then, item, &content))
            }
            Class::DotGit => self.admit_pointer(then, &content, after),
            _ => false,
        };
        if !is_admitted {
            return Err(self.refuse(then, &class));
        }
        // The command may have it open, or under another name.
        if moves_with_owner { Ok(()) } else { self.log.put(&content, now) }
    }

    /// Judges a folder that the call would make a git folder. Gives the class that its path has then.
    pub(super) fn adopt(&mut self, write: &Write<'_>) -> io::Result<Option<Class>> {
        let Some(folder) = write.path.parent().filter(|_| adopts(&self.protected, write.path))
        else {
            return Ok(None);
        };
        self.take_over(folder, folder)?;
        // It must be a git folder to every run before the command goes on.
        if matches!(write.change, Change::Open(_)) {
            self.log.put(&Content { bytes: Vec::new(), mode: Some(0o644) }, write.path)?;
            self.staging.placeholders.insert(write.path.into());
        }
        let after = After { adopted: Some(folder), ..After::THOROUGH };
        Ok(Some(self.protected.classify_after(write.path, after)))
    }

    /// Accepts the files at `now` as the git folder `then`, if git would run nothing of theirs.
    fn take_over(&mut self, now: &Path, then: &Path) -> io::Result<()> {
        let protected = self.protected.clone();
        let (mut judged, mut has_history) = (Vec::new(), false);
        let walked = walk(now, |rest, kind| {
            let Some(part) = GitPart::of(rest) else { return Ok(false) };
            let path = now.join(rest);
            match (kind, part) {
                (FileKind::Folder, _) => {
                    let is_inner = protected.is_git_folder(&path, After::default());
                    has_history |= rest.starts_with("worktrees") && rest != Path::new("worktrees");
                    return Ok(!is_inner
                        || !protected.area.contains(&path)
                        || Protected::is_linked(&path));
                }
                (FileKind::File, GitPart::Other | GitPart::Lock) => {}
                (FileKind::File, GitPart::Index | GitPart::SharedIndex) => has_history = true,
                (FileKind::File, GitPart::Ref) if rest != Path::new("HEAD") => has_history = true,
                _ => judged.push((path, then.join(rest), part)),
            }
            Ok(false)
        });
        walked.map_err(|_| self.log.refuse(then, "a git folder that can't be searched", then))?;
        for (path, future, part) in judged {
            let content = self.read(&path).ok();
            let content =
                content.filter(|it| git_files::is_harmless(&protected, now, (&path, part), it));
            let content =
                content.ok_or_else(|| self.refuse(&future, &Class::Git(then.into(), part)))?;
            has_history |= part == GitPart::Ref && !content.bytes.starts_with(b"ref: refs/");
            self.log.put(&content, &path)?;
        }
        let identity = stockade_fs::identity(now)?;
        if has_history {
            self.log.provenance.add(Fact::Unreviewed(identity))?;
        }
        self.note_git_folder(identity, true)
    }

    /// Judges a folder that is about to get a `.git`, after which git runs its hooks folder.
    pub(super) fn add_work_tree(&mut self, dot_git: &Path, is_folder: bool) -> io::Result<()> {
        let (protected, tree) = (self.protected.clone(), dot_git.parent().unwrap_or(dot_git));
        let after = After { work_tree: Some(tree), ..After::THOROUGH };
        let is_new = !protected.area.roots.iter().any(|root| root == tree)
            && stockade_fs::list(tree).is_ok_and(|entries| entries.is_empty());
        // A new repository has none of another's settings.
        let applies = |(only, _): &&(Option<PathBuf>, PathBuf)| only.is_none() || !is_folder;
        for (_, hooks) in protected.relative_hooks.iter().filter(|_| !is_new).filter(applies) {
            let folder = tree.join(hooks);
            let links =
                folder.ancestors().take_while(|it| *it != tree).filter(|it| it.is_symlink());
            for path in stockade_fs::children(&folder).into_iter().chain(links.map(Path::to_owned))
            {
                let class = protected.classify_after(&path, after);
                if class != Class::Free && protected.classify(&path) == Class::Free {
                    return Err(self.refuse(&path, &class));
                }
            }
        }
        if !is_new {
            self.log.provenance.add(Fact::Project(stockade_fs::identity(tree)?))?;
        }
        self.making.extend(is_folder.then(|| (dot_git.into(), is_new)));
        Ok(())
    }

    /// Takes note of the git folders that the broker has made since the last verdict.
    pub(super) fn note_made(&mut self) {
        for (path, is_clone) in std::mem::take(&mut self.making) {
            // If it can't be noted it passes for the user's, and no remote of the command's is trusted.
            drop(stockade_fs::identity(&path).and_then(|it| self.note_git_folder(it, is_clone)));
        }
    }

    fn note_git_folder(&mut self, identity: Identity, is_clone: bool) -> io::Result<()> {
        if is_clone {
            self.log.provenance.add(Fact::Clone(identity))?;
        }
        Arc::make_mut(&mut self.protected).commands.insert(identity);
        self.made.push(identity);
        Ok(())
    }
}

fn adopts(protected: &Protected, path: &Path) -> bool {
    let parts = path.parent().filter(|it| protected.area.contains(it)).zip(path.file_name());
    parts.is_some_and(|(folder, name)| protected.would_adopt(folder, name))
}
