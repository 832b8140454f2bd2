//! Compiles a change of the rules to steps for a sandbox whose command is running.
//!
//! What is to appear at a path is built outside the command's root, masks and all, and then moved
//! into place in one step. The mounts that the command uses under that path are moved along, so
//! that its current folder stays the one that gets new masks.
//!
//! A folder that is taken back is never unmounted, which would uncover its secrets for a process
//! that is in it. It is moved under [`REVOKED`], where no path leads and nothing is written.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString, OsStr};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::io::Errno;
use stockade_policy::files::{Effect, Files, Rule, system};
use stockade_policy::{Kind, Source, within};

use super::late_steps::{following_no_link, in_both, lenient, point, unmount};
use super::{Compiler, FILES, MountPlan, READ_ONLY, ROOT, Step, WRITABLE, pin, under};
use crate::Error;
use crate::linux::mounts::facts::HostFacts;
use crate::linux::sys::c_string;

/// Where the host's root folder is while an update is prepared.
pub const HOST: &CStr = c"host";
const REVOKED: &str = "/.stockade-revoked";

/// The steps for one change of policy.
#[derive(Debug, Default)]
pub struct Update {
    /// These need [`HOST`], and change nothing that the command relies on.
    pub preparing: Vec<Step>,
    /// What undoes them.
    pub discarding: Vec<Step>,
    pub replacements: Vec<Replacement>,
    has_second_mount: bool,
}

/// Changes what the command finds at one path.
#[derive(Debug)]
pub struct Replacement {
    pub steps: Vec<Step>,
    /// Whether the command would keep what it may no longer have, if they failed.
    pub revokes: bool,
}

struct Updater<'a> {
    old: &'a Files,
    compiler: Compiler<'a>,
    /// The workspace's own path, if the change turns that from a symlink into a second mount.
    second_mount: Option<&'a Path>,
    update: Update,
}

impl MountPlan {
    /// The steps from the `old` rules, which are in force, to the `new`.
    pub fn update(&mut self, old: &Files, new: &Files, host: &HostFacts) -> Result<Update, Error> {
        let has_second_mount = self.began_with_second_mount || new.needs_second_mount();
        let own = new.placement.to_own(&new.workspace);
        let second_mount = (has_second_mount && !self.has_second_mount).then_some(&*own);
        // That mount begins as a clone of the first, which has the masks that no rule tells of.
        let old = &*old.as_mounted(has_second_mount || self.has_second_mount);
        let new = &*new.as_mounted(has_second_mount);
        let built = std::mem::take(&mut self.steps);
        // Any folder or mount point may have been removed since it was made.
        let points = Vec::from_iter(
            self.created.extract_if(|path, it| it.is_none() && path.parent().is_some()),
        );
        let compiler = Compiler { files: new, host, plan: self, mounts: Vec::new() };
        let mut updater = Updater { old, compiler, second_mount, update: Update::default() };
        let compiled = updater.all().map(|()| updater.update);
        self.steps = built;
        self.created.extend(points);
        compiled.map(|update| Update { has_second_mount, ..update })
    }

    /// Call it once the update's replacements are to be applied.
    pub fn commit(&mut self, update: &Update) {
        if update.has_second_mount && !self.has_second_mount {
            self.masks.note_second_mount(&self.placement);
        }
        self.has_second_mount = update.has_second_mount;
    }
}

impl<'a> Updater<'a> {
    fn all(&mut self) -> Result<(), Error> {
        let (old, new) = (self.old, self.compiler.files);
        let mut tops = BTreeSet::new();
        for (path, _) in old.rules().chain(new.rules()).filter(|(path, _)| differs(old, new, path))
        {
            // A hidden folder has another mask if anything in it is granted.
            let around = path.parent().and_then(|folder| new.rule_for(folder));
            let is_masked = |(at, rule): &(&Path, &Rule)| {
                matches!(rule.effect, Effect::Secret | Effect::Denied)
                    && self.compiler.is_in_host_folder(at)
            };
            tops.insert(around.filter(is_masked).map_or(path, |it| it.0));
        }
        // By path, whether all that is under it has its new rules.
        let mut settled = BTreeMap::new();
        for top in tops {
            if top.ancestors().find_map(|it| settled.get(it)) != Some(&true) {
                let carried = self.replace(top)?;
                settled.insert(top, true);
                settled.extend(carried.into_iter().map(|path| (path, false)));
            }
        }
        let mut steps = Vec::new();
        for (link, target) in new.links.iter().filter(|it| !old.links.contains_key(it.0)) {
            if !self.compiler.is_in_host_folder(link) && !system::is_virtual(link) {
                let target = c_string(target)?;
                steps.extend(
                    self.private(link, |path| Step::Link { path, target: target.clone() })?,
                );
            }
        }
        for (path, &kind) in new.pins.iter().filter(|it| !old.pins.contains_key(it.0)) {
            steps.push(Step::IfPresent(Box::new(pin(path, kind)?)));
        }
        self.update.replacements.push(Replacement { steps, revokes: false });
        for (path, existing) in &new.missing_grants {
            if !old.missing_grants.contains_key(path) {
                let shown = new.placement.to_sandbox(path);
                let folder = shown.parent().filter(|_| !self.compiler.is_in_host_folder(&shown));
                let made = folder.map(|it| self.mount_point(it, Kind::Folder)).transpose()?;
                self.update.preparing.extend(made.into_iter().flatten());
                self.compiler.missing_grant(path, existing)?;
                self.take_compiled(None)?;
            }
        }
        Ok(())
    }

    /// Gives the mounts under `top` that stay as they are.
    fn replace(&mut self, top: &'a Path) -> Result<Vec<&'a Path>, Error> {
        let (old, new) = (self.old, self.compiler.files);
        let [was, is] = [old, new].map(|files| own_rule(files, top));
        let kind = is.and_then(|it| it.kind).or(was.and_then(|it| it.kind)).unwrap_or(Kind::Folder);
        let (in_host_folder, place) = (self.compiler.is_in_host_folder(top), under(ROOT, top)?);
        let was_shown = was.is_some_and(|it| it.effect.shows_host() || it.effect == Effect::Socket);
        let carried = self.carried(top);
        let takes_back = was_shown && !in_host_folder && !new.shows_host(top);
        let needs_room = !carried.is_empty() || takes_back && kind == Kind::Folder;
        let is_device_folder =
            new.effect_at(top) == Some(&Effect::Write) && top.starts_with("/dev");
        if top.parent().is_none()
            || is_device_folder
            || needs_room && !self.compiler.plan.follows_base
        {
            return Err(Error::new(
                format!("change {top:?} while the command runs"),
                Errno::NOTSUP,
            ));
        }
        let staged = self.stage(top, kind, &carried)?;

        if !takes_back {
            let is_mounted = |(path, rule): &(&Path, &Rule)| {
                let is_private =
                    path.parent().is_some_and(|it| within(it, top) && !old.shows_host(it));
                is_private && (rule.effect.shows_host() || rule.effect == Effect::Socket)
            };
            let covered =
                old.rules().filter(is_mounted).map(|(path, rule)| (path.into(), rule.kind));
            self.compiler.plan.covered.extend(covered);
        }

        let mut steps = Vec::new();
        let mut parked = Vec::new();
        for path in &carried {
            let (from, to) = (under(ROOT, path)?, self.revoked_place(&mut steps)?);
            // Nothing is there if the folder has been deleted.
            let back = Step::Move { from: to.clone(), to: from.clone() };
            parked.push(Step::IfPresent(Box::new(Step::Repeat(Box::new(back)))));
            steps.push(match self.second_mount == Some(path) {
                true => Step::Bind { from: under(ROOT, &new.workspace)?, to, attributes: WRITABLE },
                false => Step::IfPresent(Box::new(Step::MoveAway { from, to })),
            });
        }
        if was.is_some_and(|it| it.effect == Effect::Socket) {
            steps.push(lenient(unmount(&socket_place(top))?));
        }
        if takes_back {
            steps.extend(self.take_back(top, was.and_then(|it| it.kind), staged.is_none())?);
            let covered = self.compiler.plan.covered.clone().into_iter();
            for (path, kind) in covered.filter(|it| within(&it.0, top)) {
                steps.extend(self.take_back(&path, kind, true)?.into_iter().map(lenient));
            }
        } else if staged.is_none() && in_host_folder {
            steps.push(Step::IfPresent(Box::new(unmount(top)?)));
        }
        if let Some(from) = staged {
            if !in_host_folder {
                steps.extend(self.mount_point(top, kind)?);
            }
            // What has gone needs no mask.
            let step = Step::Move { from, to: place };
            steps.push(if new.shows_host(top) { step } else { Step::IfPresent(Box::new(step)) });
        }
        let revokes =
            !parked.is_empty() || old.shows_host(top) && !new.shows_host(top) || takes_back;
        steps.extend(parked);
        self.update.replacements.push(Replacement { steps, revokes });
        Ok(carried)
    }

    /// Frees a path in a private folder. With no `kind`, the command may have made either there.
    fn take_back(
        &mut self,
        top: &Path,
        kind: Option<Kind>,
        removes: bool,
    ) -> Result<Vec<Step>, Error> {
        let mut steps = Vec::new();
        for is_folder in [true, false] {
            if kind.is_some_and(|kind| (kind == Kind::Folder) != is_folder) {
                continue;
            }
            let step = match is_folder {
                true => {
                    let (from, to) = (under(ROOT, top)?, self.revoked_place(&mut steps)?);
                    Step::Repeat(Box::new(Step::MoveAway { from, to }))
                }
                false => unmount(top)?,
            };
            steps.push(if kind.is_some() { step } else { Step::IfPresent(Box::new(step)) });
            if removes {
                steps.extend(in_both(top, |path| Step::Remove { path, is_folder })?);
            }
        }
        Ok(steps)
    }

    /// Builds what is to be at `top`, and gives its name. `None` if no mount is needed there.
    fn stage(
        &mut self,
        top: &Path,
        kind: Kind,
        carried: &[&Path],
    ) -> Result<Option<CString>, Error> {
        let (new, in_host_folder) = (self.compiler.files, self.compiler.is_in_host_folder(top));
        let attributes = match new.effect_at(top) {
            Some(Effect::Write | Effect::Temporary | Effect::Discarded) => WRITABLE,
            _ => READ_ONLY,
        };
        match own_rule(new, top) {
            Some(Rule { effect: Effect::Socket, kind: Some(_), .. }) => self.socket(top)?,
            Some(Rule { effect: Effect::Protected, kind: Some(_), .. }) if in_host_folder => {
                self.compiler.show(self.compiler.source(top)?, top, kind, READ_ONLY)?;
            }
            Some(Rule { effect: Effect::Generated(content), .. }) if !in_host_folder => {
                self.generated(top, content)?;
            }
            Some(rule) => self.compiler.rule(top, rule)?,
            None => {}
        }
        if self.compiler.mounts.is_empty() {
            let was_mask = !self.old.shows_host(top);
            let from = match (in_host_folder, new.has_rules_under(top)) {
                (true, false) if was_mask || kind != Kind::Folder => None,
                (true, _) => Some(self.compiler.source(top)?),
                (false, true) => Some(under(FILES, top)?),
                (false, false) => None,
            };
            let Some(from) = from else { return self.take_compiled(None).map(|()| None) };
            self.compiler.show(from, top, kind, attributes)?;
        }
        // A mask under it would stay behind when the mount is moved.
        self.compiler.mounts.drain(..self.compiler.mounts.len() - 1);
        // It is made on an empty file. Whichever file has the name by then is to be hidden.
        if let [Step::Mask { inode, .. }] = &mut self.compiler.mounts[..] {
            *inode = None;
        }
        for (path, rule) in new.rules().filter(|(path, _)| *path != top && within(path, top)) {
            match rule.effect {
                _ if carried.iter().any(|it| within(path, it)) => {}
                Effect::Socket if rule.kind.is_some() => self.socket(path)?,
                // An earlier update has mounted it on an empty file.
                Effect::Generated(ref content)
                    if !differs(self.old, new, path)
                        && !self.compiler.plan.created.contains_key(path) =>
                {
                    self.generated(path, content)?;
                }
                _ => self.compiler.rule(path, rule)?,
            }
        }
        for path in carried {
            let first = self.compiler.mounts.len();
            self.compiler.show(c"mask-folder".into(), path, Kind::Folder, READ_ONLY)?;
            // The host may have deleted it.
            let masks = self.compiler.mounts.split_off(first);
            self.compiler.mounts.extend(masks.into_iter().map(|it| Step::IfPresent(Box::new(it))));
        }
        let staged = self.fresh_name()?;
        self.update.preparing.push(point(staged.clone(), kind));
        self.update
            .discarding
            .push(lenient(Step::Repeat(Box::new(Step::Detach { path: staged.clone() }))));
        self.take_compiled(Some((&under(ROOT, top)?, &staged)))?;
        Ok(Some(staged))
    }

    fn generated(&mut self, path: &Path, content: &Arc<[u8]>) -> Result<(), Error> {
        let (from, content) = (self.fresh_name()?, Some(content.clone()));
        self.update.preparing.push(Step::File { path: from.clone(), mode: 0o644, content });
        self.compiler.show(from, path, Kind::File, READ_ONLY)
    }

    /// Landlock can't be told of another socket. So it is shown in a folder whose sockets are all
    /// allowed, and a symlink leads there.
    fn socket(&mut self, path: &Path) -> Result<(), Error> {
        let (place, link) = (socket_place(path), self.fresh_name()?);
        let (from, to) = (under(HOST, &self.old.placement.to_host(path))?, under(ROOT, &place)?);
        let mut steps = self.mount_point(&place, Kind::File)?;
        steps.push(Step::Link { path: link.clone(), target: c_string(&place)? });
        self.update.discarding.push(lenient(unmount(&place)?));
        self.update.preparing.extend(steps.into_iter().chain([Step::Bind {
            from,
            to,
            attributes: READ_ONLY,
        }]));
        self.compiler.show(link, path, Kind::File, READ_ONLY)
    }

    /// The topmost mounts under `top` that the new rules have too.
    fn carried(&self, top: &Path) -> Vec<&'a Path> {
        let (old, new, mut carried) = (self.old, self.compiler.files, Vec::<&Path>::new());
        for (path, rule) in old.rules().filter(|(path, _)| *path != top && within(path, top)) {
            let is_mount = matches!(
                rule.effect,
                Effect::Layered | Effect::Kept(_) | Effect::Temporary | Effect::Discarded
            ) || matches!(rule.effect, Effect::Read | Effect::Write)
                && (has_mask_under(old, path)
                    || !path.parent().is_some_and(|it| old.shows_host(it)));
            // The host has nothing to mount it on.
            let has_place = rule.kind.is_some() || !self.compiler.is_in_host_folder(path);
            let was_mounted = match rule.effect {
                Effect::Kept(_) | Effect::Temporary | Effect::Discarded => {
                    rule.kind.is_none_or(|it| it == Kind::Folder)
                }
                _ => rule.kind == Some(Kind::Folder),
            };
            if is_mount
                && was_mounted
                && has_place
                && !differs(old, new, path)
                && !carried.iter().any(|it| within(path, it))
            {
                carried.push(path);
            }
        }
        carried
    }

    /// Moves what the compiler has made to the preparing steps, with its mounts at another path.
    fn take_compiled(&mut self, moved: Option<(&CStr, &CStr)>) -> Result<(), Error> {
        let adapt = |path: &CStr| {
            let bytes = path.to_bytes();
            let rest =
                moved.and_then(|(from, to)| Some((to, bytes.strip_prefix(from.to_bytes())?)));
            let joined = match rest {
                Some((to, rest @ ([] | [b'/', ..]))) => [to.to_bytes(), rest].concat(),
                _ if bytes.starts_with(b"/") => [HOST.to_bytes(), bytes].concat(),
                _ => bytes.into(),
            };
            CString::new(joined).unwrap_or_default()
        };
        for step in std::mem::take(&mut self.compiler.plan.steps) {
            self.update.preparing.push(following_no_link(step)?);
        }
        let mounts = self.compiler.mounts.drain(..);
        self.update.preparing.extend(mounts.map(|step| step.with_paths(&adapt)));
        Ok(())
    }

    /// The steps that make a private file and its folders, which the command may have removed.
    fn private(&mut self, path: &Path, make: impl Fn(CString) -> Step) -> Result<Vec<Step>, Error> {
        let is_private = |it: &&Path| it.parent().is_some() && !self.compiler.is_in_host_folder(it);
        let folders = Vec::from_iter(path.ancestors().skip(1).take_while(is_private));
        let mut steps = Vec::new();
        for folder in folders.into_iter().rev() {
            steps.extend(in_both(folder, |path| point(path, Kind::Folder))?);
            self.compiler.plan.created.entry(folder.into()).or_default();
        }
        steps.extend(in_both(path, make)?);
        self.compiler.plan.created.entry(path.into()).or_default();
        Ok(steps)
    }

    fn mount_point(&mut self, path: &Path, kind: Kind) -> Result<Vec<Step>, Error> {
        self.private(path, |path| point(path, kind))
    }

    fn fresh_name(&mut self) -> Result<CString, Error> {
        self.compiler.plan.later_names += 1;
        c_string(format!("later-{}", self.compiler.plan.later_names))
    }

    /// It lies in the command's root, which is read-only, so that `..` leads no further.
    fn revoked_place(&mut self, steps: &mut Vec<Step>) -> Result<CString, Error> {
        let place = Path::new(REVOKED).join(OsStr::from_bytes(self.fresh_name()?.to_bytes()));
        let folder = Step::Folder { path: under(FILES, Path::new(REVOKED))?, mode: 0 };
        steps
            .extend([Step::IfAbsent(Box::new(folder)), point(under(FILES, &place)?, Kind::Folder)]);
        under(ROOT, &place)
    }
}

/// Whether a mount at `path` has a mask under it, so that moving it away uncovers nothing.
pub(super) fn has_mask_under(files: &Files, path: &Path) -> bool {
    let around = path.parent().and_then(|folder| files.rule_for(folder));
    around.is_some_and(|(at, rule)| {
        rule.source != Source::BuiltIn
            && matches!(rule.effect, Effect::Read | Effect::Write)
            && at.parent().is_some()
    })
}

fn own_rule<'a>(files: &'a Files, path: &Path) -> Option<&'a Rule> {
    files.rule_for(path).filter(|(at, _)| *at == path).map(|(_, rule)| rule)
}

fn differs(old: &Files, new: &Files, path: &Path) -> bool {
    !Effect::is_like(old.effect_at(path), new.effect_at(path))
}

fn socket_place(path: &Path) -> PathBuf {
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(path);
    Path::new(system::GENERATED).join(format!("socket-{hash:x}"))
}
