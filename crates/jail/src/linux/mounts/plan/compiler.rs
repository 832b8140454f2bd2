//! Turns one rule at a time into files and mounts.

use std::ffi::CString;
use std::path::Path;
use std::sync::Arc;

use stockade_policy::Kind;
use stockade_policy::files::{Effect, Files, Rule, system};

use super::update::has_mask_under;
use super::{
    DEVICE, FILES, MASK_FILE, MountPlan, PINS, READ_ONLY, ROOT, Step, WRITABLE, copy_path,
    link_name, mask, under, unmade_name,
};
use crate::linux::mounts::facts::HostFacts;
use crate::linux::sys::c_string;
use crate::{Error, Mask};

/// Files are created first, and collected in the plan; `mounts` follow them.
pub struct Compiler<'a> {
    pub files: &'a Files,
    pub host: &'a HostFacts,
    pub plan: &'a mut MountPlan,
    pub mounts: Vec<Step>,
}

impl Compiler<'_> {
    pub fn base(&mut self) -> Result<(), Error> {
        let folders = [FILES, ROOT, PINS, c"links"].map(|path| (path, 0o755));
        for (path, mode) in folders.into_iter().chain([(c"mask-folder", 0)]) {
            self.plan.steps.push(Step::Folder { path: path.into(), mode });
        }
        self.plan.steps.push(Step::File { path: MASK_FILE.into(), mode: 0, content: None });
        self.plan.created.insert("/".into(), None);
        let (from, attributes) = match self.files.effect_at(Path::new("/")) {
            Some(Effect::Write) => (c"/", WRITABLE),
            Some(_) => (c"/", READ_ONLY),
            None => (FILES, WRITABLE),
        };
        self.plan.follows_base = from == FILES;
        self.mounts.push(Step::Bind { from: from.into(), to: ROOT.into(), attributes });
        self.devices()
    }

    pub fn rule(&mut self, path: &Path, rule: &Rule) -> Result<(), Error> {
        let in_host_folder = self.is_in_host_folder(path);
        // Nothing is ever created on the host to mount over.
        if rule.kind.is_none() && (in_host_folder || rule.effect.shows_host()) {
            return Ok(());
        }
        let kind = rule.kind.unwrap_or(Kind::Folder);
        let own = under(FILES, path)?;
        match &rule.effect {
            Effect::Read | Effect::Socket | Effect::Layered => {
                self.show(self.source(path)?, path, kind, READ_ONLY)
            }
            Effect::Write => self.show(self.source(path)?, path, kind, WRITABLE),
            Effect::Kept(from) => self.show(c_string(from)?, path, kind, WRITABLE),
            Effect::Device => self.show(c_string(path)?, path, kind, DEVICE),
            Effect::Protected if in_host_folder => {
                self.show(under(ROOT, path)?, path, kind, READ_ONLY)
            }
            Effect::Temporary | Effect::Discarded => {
                let is_shared = system::TEMPORARY.iter().any(|folder| path == Path::new(folder));
                self.folder(path, if is_shared { 0o1777 } else { 0o700 })?;
                if self.show_lasting(path)? {
                    return Ok(());
                }
                self.show(own, path, Kind::Folder, WRITABLE)
            }
            Effect::Generated(content) => {
                self.file(path, 0o644, Some(content.clone()))?;
                self.plan.created.insert(path.to_owned(), Some(content.clone()));
                // Anywhere else it is among the private files already, and as writable as they are.
                if in_host_folder { self.show(own, path, Kind::File, READ_ONLY) } else { Ok(()) }
            }
            Effect::PrivateCopy(content) if in_host_folder => self.private_copy(path, content),
            Effect::Secret
                if self.host.closed_secrets.contains(&*self.files.placement.to_host(path)) =>
            {
                Ok(())
            }
            Effect::Secret | Effect::Denied if in_host_folder => self.hide(path, kind),
            Effect::Secret | Effect::Denied | Effect::Protected | Effect::PrivateCopy(_) => Ok(()),
        }
    }

    /// The host's path for what is to be mounted at `path`.
    pub fn source(&self, path: &Path) -> Result<CString, Error> {
        c_string(&*self.files.placement.to_host(path))
    }

    /// Keeps a way to the host's folder in which a granted path is yet to be made, outside the
    /// command's root. The command gets only the folders that lead there.
    pub fn missing_grant(&mut self, path: &Path, existing: &Path) -> Result<(), Error> {
        let name = unmade_name(self.plan.unmade.len())?;
        self.plan.unmade.push(path.into());
        let path = &*self.files.placement.to_sandbox(path);
        if let Some(folder) = path.parent().filter(|_| !self.is_in_host_folder(path)) {
            self.folder(folder, 0o755)?;
        }
        self.plan.steps.push(Step::Folder { path: name.clone(), mode: 0o755 });
        self.mounts.push(Step::Bind { from: c_string(existing)?, to: name, attributes: WRITABLE });
        Ok(())
    }

    fn hide(&mut self, path: &Path, kind: Kind) -> Result<(), Error> {
        let (to, inode) = (under(ROOT, path)?, self.files.inodes.get(path).copied());
        let is_secret = self.files.effect_at(path) == Some(&Effect::Secret);
        let step = if kind == Kind::Folder && self.files.has_rules_under(path) {
            // It can be passed through to what is granted inside, but not listed.
            self.folder(path, 0o111)?;
            Step::Bind { from: under(FILES, path)?, to, attributes: READ_ONLY }
        } else if let Some(copy) = self.files.redacted.get(path).filter(|_| is_secret) {
            let on_host = self.files.placement.to_host(path);
            let [file, mask] =
                self.plan.masks.add((&on_host, path), &Mask::Copy(copy.clone()), inode)?;
            self.plan.steps.push(file);
            mask
        } else if inode.is_some() {
            Step::Mask { from: MASK_FILE.into(), to, inode, attributes: READ_ONLY }
        } else {
            mask(to, kind)
        };
        self.mount_at(path, step);
        Ok(())
    }

    /// In a cache, the layer may have covered the host's file already.
    fn mount_at(&mut self, path: &Path, step: Step) {
        let effect_at = |path: &Path| self.files.effect_at(path);
        let is_optional = path.parent().and_then(effect_at) == Some(&Effect::Layered)
            && !effect_at(path).is_some_and(Effect::shows_host);
        self.mounts.push(if is_optional { Step::IfPresent(Box::new(step)) } else { step });
    }

    /// Git replaces a file by renaming a lock file beside it, and follows a symlink to do so.
    fn private_copy(&mut self, path: &Path, content: &Arc<[u8]>) -> Result<(), Error> {
        let on_host = self.files.placement.to_host(path);
        if let Some(index) = self.plan.copies.iter().position(|copy| *copy == on_host) {
            return self.show(link_name(index)?, path, Kind::File, READ_ONLY);
        }
        let index = self.plan.copies.len();
        self.plan.copies.push(on_host.into_owned());
        self.file(&copy_path(index), 0o644, Some(content.clone()))?;
        self.plan
            .steps
            .push(Step::Link { path: link_name(index)?, target: c_string(copy_path(index))? });
        self.show(link_name(index)?, path, Kind::File, READ_ONLY)
    }

    /// Mounts `from` at `path`, making the mount point unless the host has it.
    pub fn show(
        &mut self,
        from: CString,
        path: &Path,
        kind: Kind,
        attributes: u64,
    ) -> Result<(), Error> {
        if !self.is_in_host_folder(path) {
            match kind {
                Kind::Folder => self.folder(path, 0o755)?,
                _ => self.file(path, 0o644, None)?,
            }
        }
        let to = under(ROOT, path)?;
        if kind == Kind::Folder && from != to && has_mask_under(self.files, path) {
            self.mount_at(path, mask(to.clone(), kind));
        }
        self.mount_at(path, Step::Bind { from, to, attributes });
        Ok(())
    }

    pub fn is_in_host_folder(&self, path: &Path) -> bool {
        let Some(folder) = path.parent() else { return false };
        let rule = self.files.rule_for(folder);
        rule.is_some_and(|(at, rule)| {
            rule.effect.shows_host() && system::is_virtual(at) == system::is_virtual(folder)
        })
    }

    /// Where to create a private file, unless it is there already. Its folders are created.
    fn claim(&mut self, path: &Path) -> Result<Option<CString>, Error> {
        if self.plan.created.contains_key(path) {
            return Ok(None);
        }
        self.plan.created.insert(path.to_owned(), None);
        path.parent().map_or(Ok(()), |folder| self.folder(folder, 0o755))?;
        under(FILES, path).map(Some)
    }

    pub fn folder(&mut self, path: &Path, mode: u32) -> Result<(), Error> {
        let step = self.claim(path)?.map(|path| Step::Folder { path, mode });
        self.plan.steps.extend(step);
        Ok(())
    }

    pub fn file(
        &mut self,
        path: &Path,
        mode: u32,
        content: Option<Arc<[u8]>>,
    ) -> Result<(), Error> {
        let step = self.claim(path)?.map(|path| Step::File { path, mode, content });
        self.plan.steps.extend(step);
        Ok(())
    }

    pub fn link(&mut self, path: &Path, target: &Path) -> Result<(), Error> {
        let target = c_string(target)?;
        let step = self.claim(path)?.map(|path| Step::Link { path, target });
        self.plan.steps.extend(step);
        Ok(())
    }
}
