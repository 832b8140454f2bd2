//! The file tool that applies a patch.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::path::{Component, Path, PathBuf};

use stockade_fs::{FileInfo, FileKind, as_bytes, as_path, is_absent};

use super::rename_check::RenameCheck;
use super::transaction::Transaction;
use super::{FileView, MAX_BYTES, failed, too_large};
use crate::patch::{self, Action, FileChange, Format, Mode};
use crate::session::approval::{Field, Need, Permit, ToolCall};
use crate::session::tools::{Reviewable, Tool};
use crate::{Error, ErrorCode, Patch, PatchKind, Patched, PatchedFile, Session};

/// Of all the files that one patch changes, before and after. They are held in memory.
const MAX_TOTAL_BYTES: usize = 256 << 20;
/// The log names no more.
const NAMED_FILES: usize = 3;

impl Patch {
    fn parse(&self) -> Result<Vec<FileChange<'_>>, Error> {
        patch::parse(&self.patch).map_err(|cause| Error::invalid(format!("bad patch: {cause}")))
    }

    fn plan(&self, view: &FileView<'_>, checks: &mut RenameCheck) -> Result<Plan, Error> {
        let folder = self.path.clone().unwrap_or_default();
        let mut planner = Planner {
            view,
            checks,
            folder,
            gone_links: HashMap::new(),
            plan: Plan::default(),
            bytes: 0,
        };
        let changes = self.parse()?;
        changes.iter().try_for_each(|change| planner.foresee(change))?;
        changes.iter().try_for_each(|change| planner.add(change))?;
        planner.plan.check(view).map(|()| planner.plan)
    }
}

/// The outcome, worked out in memory.
#[derive(Default)]
struct Plan {
    /// By real path.
    slots: BTreeMap<PathBuf, Slot>,
    files: Vec<PatchedFile>,
}

struct Planner<'a> {
    view: &'a FileView<'a>,
    checks: &'a mut RenameCheck,
    folder: PathBuf,
    /// The real path of each symlink that the patch takes away, by its name in the patch.
    gone_links: HashMap<PathBuf, PathBuf>,
    plan: Plan,
    bytes: usize,
}

/// A path that the patch names.
#[derive(Default)]
struct Slot {
    on_disk: Option<FileInfo>,
    before: Option<Version>,
    after: Option<Version>,
    /// Whether `after` is another file than `before`.
    is_replaced: bool,
    /// Whether the patch has yet to move `before` away.
    is_leaving: bool,
}

#[derive(Clone, Default, PartialEq, Eq)]
struct Version {
    /// A symlink's are its target.
    bytes: Vec<u8>,
    is_symlink: bool,
    /// `None` leaves it to the umask.
    mode: Option<u32>,
}

impl Planner<'_> {
    /// A file or a folder may be made where any part of the patch takes something away.
    fn foresee(&mut self, change: &FileChange<'_>) -> Result<(), Error> {
        let name = match &change.action {
            Action::MoveFrom(name) => name,
            Action::Delete => &change.path,
            _ => return Ok(()),
        };
        let (real, slot) = self.slot(name, false)?;
        slot.is_leaving |= change.action != Action::Delete;
        if slot.before.as_ref().is_some_and(|it| it.is_symlink) {
            self.gone_links.insert(name.clone(), real);
        }
        Ok(())
    }

    fn real_path(&self, name: &Path, follows: bool) -> Result<PathBuf, Error> {
        let link = name.ancestors().skip(1).find_map(|above| self.gone_links.get_key_value(above));
        let below = link.and_then(|(above, real)| Some(real.join(name.strip_prefix(above).ok()?)));
        // That one is judged when it is written, once the symlink has gone.
        if let Some(real) = below.filter(|it| !it.components().any(|it| it == Component::ParentDir))
        {
            return Ok(real);
        }
        let path = self.folder.join(name);
        let real = self.view.writable_name(&path)?;
        match follows && !self.plan.slots.get(&real).is_some_and(|it| it.is_replaced) {
            true => self.view.writable_file(&path),
            false => Ok(real),
        }
    }

    fn slot(&mut self, name: &Path, follows: bool) -> Result<(PathBuf, &mut Slot), Error> {
        let real = self.real_path(name, follows)?;
        if !self.plan.slots.contains_key(&real) {
            let slot = Slot::read(self.view, &real, self.checks)?;
            self.spend(slot.before.as_ref().map_or(0, |it| it.bytes.len()))?;
            self.plan.slots.insert(real.clone(), slot);
        }
        Ok((real.clone(), self.plan.slots.entry(real).or_default()))
    }

    fn spend(&mut self, bytes: usize) -> Result<(), Error> {
        self.bytes += bytes;
        if self.bytes <= MAX_TOTAL_BYTES {
            return Ok(());
        }
        let cause = format!("the patch's files have over {} MiB; split it", MAX_TOTAL_BYTES >> 21);
        Err(Error::new(ErrorCode::TooLarge, cause))
    }

    fn add(&mut self, change: &FileChange<'_>) -> Result<(), Error> {
        let refusal = |code, path: &Path, cause: &str| {
            Error::new(code, format!("cannot patch {path:?}: {cause}; nothing was changed"))
        };
        let missing = |path| refusal(ErrorCode::NotFound, path, "there is no such file");
        let invalid = |cause: &str| refusal(ErrorCode::InvalidInput, &change.path, cause);
        let is_update = matches!(change.action, Action::Update | Action::UpdateOr(_));
        let follows = is_update && change.mode != Some(Mode::Symlink);
        let mut name = &change.path;
        if let Action::UpdateOr(other) = &change.action
            && self.slot(name, follows)?.1.after.is_none()
            && self.slot(other, follows)?.1.after.is_some()
        {
            name = other;
        }
        let (mut from, mut source) = (None, None);
        if let Action::MoveFrom(path) | Action::CopyFrom(path) = &change.action {
            let is_moved = matches!(change.action, Action::MoveFrom(_));
            let (real, slot) = self.slot(path, false)?;
            source = Some(slot.take_source(is_moved, change.format).ok_or_else(|| missing(path))?);
            from = is_moved.then_some(real);
        }
        let (real, slot) = self.slot(name, follows)?;
        // `diff -N` and models name a new file on both sides.
        let adds_only = change.format == Format::Unified
            && matches!(&change.hunks[..], [hunk] if hunk.position == Some(0) && hunk.adds_only());
        let is_new =
            !(is_update || change.action == Action::Delete) || slot.after.is_none() && adds_only;
        if is_new && slot.after.is_some() && !slot.is_leaving && change.format == Format::Unified {
            return Err(invalid("it exists already"));
        }
        let old = match is_new {
            true => source.unwrap_or_default(),
            false => slot.after.clone().ok_or_else(|| missing(name))?,
        };
        if is_update && change.hunks.is_empty() && change.mode.is_none() {
            return Err(invalid("the patch has no hunk for it"));
        }
        let bytes = patch::apply(change, &old.bytes).map_err(|cause| invalid(&cause))?;
        let (size, existed) = (bytes.len(), slot.after.is_some());
        let kind = if change.action == Action::Delete {
            if !change.hunks.is_empty() && !bytes.is_empty() && bytes != patch::BYTE_ORDER_MARK {
                return Err(invalid("it has lines that the patch doesn't delete"));
            }
            slot.after = None;
            PatchKind::Deleted
        } else {
            slot.after = Some(Version { bytes, ..old }.with_mode(change.mode));
            slot.is_replaced |= is_new;
            match from {
                Some(_) => PatchKind::Moved,
                None if is_update && existed => PatchKind::Modified,
                None => PatchKind::Created,
            }
        };
        let (path, from) = (self.view.shown(&real), from.map(|it| self.view.shown(&it)));
        self.plan.files.push(PatchedFile { path, kind, from });
        self.spend(size)
    }
}

impl Plan {
    fn changed(&self) -> impl Iterator<Item = (&PathBuf, &Slot)> {
        self.slots.iter().filter(|(_, slot)| slot.before != slot.after)
    }

    /// Fails if a change is bound to be refused.
    fn check(&self, view: &FileView<'_>) -> Result<(), Error> {
        for (real, slot) in self.changed() {
            let path = view.checked_path(real);
            path.require_open_parent().map_err(failed("patch", real))?;
            match &slot.after {
                None => drop(view.removable("patch", real)?),
                Some(after) if after.is_symlink => view.require_unrelated(real)?,
                Some(_) if slot.before.as_ref().is_some_and(|it| !it.is_symlink) => {
                    path.require_writable().map_err(failed("patch", real))?
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    fn carry_out(&self, view: &FileView<'_>, changes: &mut Transaction<'_>) -> Result<(), Error> {
        changes.keep_backups()?;
        let mut staged = Vec::new();
        for (real, after) in
            self.changed().filter_map(|(real, it)| Some((real, it.after.as_ref()?)))
        {
            staged.push(match after.is_symlink {
                true => changes.stage_symlink(real, as_path(&after.bytes))?,
                false => changes.stage_file(real, after.mode, |it| it.write_all(&after.bytes))?,
            });
        }
        for (real, slot) in self.changed().filter(|(_, slot)| slot.after.is_none()) {
            slot.on_disk.map(|old| changes.remove(real, old)).transpose()?;
            Self::remove_emptied(view, real, changes);
        }
        staged.into_iter().try_for_each(|file| changes.install(file))
    }

    /// As git does, so that a file can take the place of a folder.
    fn remove_emptied(view: &FileView<'_>, real: &Path, changes: &mut Transaction<'_>) {
        let workspace = &view.policy.places.workspace;
        for folder in real.ancestors().skip(1).take_while(|it| it.starts_with(workspace)) {
            let names = view.checked_path(folder).open_folder().and_then(|it| it.entries(1));
            let empty =
                names.is_ok_and(|it| it.is_empty()).then(|| view.removable("patch", folder));
            let Some(Ok((folder, info))) = empty else { break };
            if changes.remove(&folder, info).is_err() {
                break;
            }
        }
    }

    fn call(&self) -> String {
        let names = Vec::from_iter(self.files.iter().take(NAMED_FILES).map(|it| &*it.path));
        match self.files.len() - names.len() {
            0 => format!("patch {}", names.join(", ")),
            more => format!("patch {} and {more} more", names.join(", ")),
        }
    }
}

impl Slot {
    fn read(view: &FileView<'_>, real: &Path, checks: &mut RenameCheck) -> Result<Self, Error> {
        let path = view.checked_path(real);
        let info = match path.info() {
            Err(error) if is_absent(&error) => return Ok(Self::default()),
            found => found.map_err(failed("patch", real))?,
        };
        let (bytes, mode) = match info.kind {
            // The patch may empty it.
            FileKind::Folder => return Ok(Self::default()),
            FileKind::Symlink => (path.read_link().map(|target| as_bytes(&target).into()), None),
            _ if info.size > MAX_BYTES => return Err(too_large("patch", real, "use a command")),
            _ => (view.open(real, checks)?.part(0, MAX_BYTES), Some(info.mode)),
        };
        let (bytes, is_symlink) = (bytes.map_err(failed("patch", real))?, mode.is_none());
        let before = Some(Version { bytes, is_symlink, mode });
        Ok(Self { on_disk: Some(info), after: before.clone(), before, ..Self::default() })
    }

    /// Git moves and copies the files that were there before the patch, so that two can swap names.
    fn take_source(&mut self, is_moved: bool, format: Format) -> Option<Version> {
        let is_overtaken = self.is_replaced || self.after.is_none() || !is_moved;
        self.is_leaving &= !is_moved;
        match self.before.as_ref().filter(|_| format == Format::Unified && is_overtaken) {
            Some(before) => Some(before.clone()),
            None if is_moved => self.after.take(),
            None => self.after.clone(),
        }
    }
}

impl Version {
    fn with_mode(self, mode: Option<Mode>) -> Self {
        let (is_symlink, mode) = match mode {
            None => return self,
            Some(Mode::Symlink) => (true, None),
            Some(Mode::File) => (false, self.mode.map(|it| it & !0o111)),
            // Whoever may read it may run it.
            Some(Mode::Executable) => {
                (false, Some(self.mode.map_or(0o755, |it| it | (it & 0o444) >> 2)))
            }
        };
        Self { is_symlink, mode, ..self }
    }
}

impl Reviewable for Patch {
    fn describe(&self, _: &Session) -> Result<ToolCall<'_>, Error> {
        if self.patch.len() as u64 > MAX_BYTES {
            return Err(too_large("apply", "the patch".as_ref(), "split it"));
        }
        // A long patch is shown only in part, but all that it touches must be seen.
        let named = |change: &FileChange<'_>| match (&change.action, change.path.display()) {
            (Action::Create, path) => format!("create {path}"),
            (Action::Update, path) => format!("change {path}"),
            (Action::UpdateOr(other), path) => {
                format!("change {path}, or else {}", other.display())
            }
            (Action::Delete, path) => format!("delete {path}"),
            (Action::MoveFrom(from), path) => format!("move {} to {path}", from.display()),
            (Action::CopyFrom(from), path) => format!("copy {} to {path}", from.display()),
        };
        let files = Vec::from_iter(self.parse()?.iter().map(|it| crate::printable(&named(it))));
        let mut fields =
            Vec::from_iter(self.path.iter().map(|it| ("path", Field::Text(as_bytes(it)))));
        fields.push(("files", Field::Plain(files.join("\n").into())));
        fields.push(("patch", Field::Content(&self.patch)));
        Ok(ToolCall {
            name: "fs.patch",
            fields,
            need: Need::Acts,
            mode: None,
            purpose: "apply a patch",
        })
    }

    fn precheck(&self, session: &Session) -> Result<(), Error> {
        session.with_stable_files(|files, checks| self.plan(files, checks), |_, _| Ok(()))
    }
}

impl Tool for Patch {
    type Output = Patched;

    fn execute(self, session: &Session, _: Permit) -> Result<Patched, Error> {
        session.with_stable_files(
            |files, checks| self.plan(files, checks),
            |files, plan| {
                files.transaction(&plan.call(), |changes| plan.carry_out(files, changes))?;
                Ok(Patched { files: plan.files })
            },
        )
    }
}
