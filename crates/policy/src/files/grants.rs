//! The rules that the user asked for: the workspace and grants.

use std::path::{Path, PathBuf};

use super::{Builder, Effect, Grant, Rule, system};
use crate::builtin::secret_names::secret_name;
use crate::decision::Source;
use crate::error::{Invalid, refuse};
use crate::host::{Kind, Located, within};
use crate::settings::{Mode, Settings};

/// With one of these, a path that doesn't exist is a glob.
pub const GLOB_MARKS: [char; 4] = ['*', '?', '[', '{'];

impl Builder<'_> {
    pub(super) fn workspace(&mut self, mode: Mode) {
        let (effect, reason) = match mode {
            Mode::ReadOnly => (Effect::Read, "the workspace is read-only"),
            Mode::WorkspaceWrite | Mode::FullAccess => (Effect::Write, "the workspace"),
        };
        self.files.workspace.clone_from(&self.places.workspace);
        self.files.links.extend(self.places.links.iter().cloned());
        self.files
            .insert(&self.places.workspace, Rule::built_in(effect, Some(Kind::Folder), reason));
        if mode == Mode::FullAccess {
            for path in ["/", "/dev/shm"].map(|path| self.host.locate(Path::new(path))) {
                if path.kind == Some(Kind::Folder) {
                    let rule = Rule::built_in(Effect::Write, path.kind, "full access");
                    self.files.insert(&path.real, rule);
                }
            }
        }
    }

    /// Writes come first, so that a read grant inside a writable folder takes nothing away.
    pub(super) fn grants(&mut self, layers: &[Settings]) -> Result<(), Invalid> {
        type List = fn(&Settings) -> &Vec<PathBuf>;
        let lists: [(List, Effect, &'static str); 4] = [
            (|layer| &layer.write, Effect::Write, "--allow-write"),
            (|layer| &layer.read, Effect::Read, "--allow-read"),
            (|layer| &layer.sockets, Effect::Socket, "--allow-socket"),
            (|layer| &layer.devices, Effect::Device, "--allow-device"),
        ];
        for (list, effect, flag) in lists {
            for layer in layers {
                for path in list(layer) {
                    match self.grant(path, effect.clone(), flag, &layer.source) {
                        // It was checked when it was stored, and must not stop every later run.
                        Err(why) if layer.source == Source::Remembered => self.warnings.push(why.0),
                        granted => granted?,
                    }
                }
            }
        }
        Ok(())
    }

    fn grant(
        &mut self,
        typed: &Path,
        effect: Effect,
        flag: &str,
        source: &Source,
    ) -> Result<(), Invalid> {
        if typed.as_os_str().is_empty() {
            refuse!("{flag} needs a path, and was given an empty one ({source})");
        }
        let found = self.host.locate(&self.absolute(typed, source));
        let Located { real, kind, .. } = &found;
        let trusted = !self.could_be_planted(&found);
        // What was approved is a path, not what a command has since pointed it at.
        if !trusted && matches!(source, Source::Approval | Source::Remembered) {
            self.warnings.push(format!("{flag} {typed:?} is ignored: it now leads to {real:?}"));
            return Ok(());
        }
        if within(real, &self.places.state) {
            refuse!(
                "{flag} {typed:?} would expose Stockade's state folder, which can't be granted"
            );
        }
        // A policy file applies on every run, long after anyone looked at where its paths lead.
        if !trusted && *source != Source::Flag && !within(real, &self.places.workspace) {
            refuse!(
                "{source} grants {typed:?}, which leads to {real:?} through a symlink that a \
                 command could have planted; name the real path"
            );
        }
        match (&effect, kind) {
            (Effect::Socket, Some(Kind::Socket)) => {}
            (Effect::Device, Some(Kind::Device | Kind::Folder)) if is_device_path(real) => {}
            (Effect::Socket, Some(_)) => refuse!("{flag} {typed:?}: not a socket"),
            (Effect::Device, Some(_)) => refuse!("{flag} {typed:?}: not a device under /dev"),
            (_, Some(Kind::Socket)) => refuse!("{flag} {typed:?}: a socket needs --allow-socket"),
            _ if system::DEVICES.iter().any(|device| real == Path::new(device)) => return Ok(()),
            (_, Some(_)) if system::is_virtual(real) => {
                refuse!(
                    "{flag} {typed:?}: the sandbox has its own /proc and /dev; a device needs --allow-device"
                )
            }
            _ => {}
        }
        let reason = format!("{flag} {}", typed.display()).into();
        let rule = Rule { effect, kind: *kind, reason, source: source.clone() };
        self.files.grants.push(Grant { path: real.clone(), rule: rule.clone(), trusted });
        let missing = || format!("{flag} {typed:?} grants nothing, because it does not exist");
        // A secret may yet be saved there. A policy file serves machines that lack some paths.
        let may_appear = real.parent().is_some_and(|it| within(it, &self.places.workspace))
            && typed.parent().is_none_or(|it| it == Path::new("") || self.exists(it, source))
            && real.file_name().is_some_and(|it| secret_name(b"", it.as_encoded_bytes()).is_some());
        if kind.is_none() && rule.effect == Effect::Read && *source == Source::Flag && !may_appear {
            self.warnings.push(missing());
        }
        if kind.is_some() {
            self.files.show(found, rule);
        } else if self.files.effect_at(real) == Some(&Effect::Write)
            && rule.effect != Effect::Socket
        {
            // It only lifts a protection.
        } else if let Some(existing) =
            self.creatable_under(real).filter(|_| rule.effect == Effect::Write)
        {
            self.files.missing_grants.insert(real.clone(), existing);
            self.files.show(found, rule);
        } else if rule.effect != Effect::Read {
            self.warnings.push(missing());
        }
        Ok(())
    }

    /// The nearest folder above a missing path, if a command could make the path there.
    fn creatable_under(&self, path: &Path) -> Option<PathBuf> {
        let (existing, kind) = path.ancestors().find_map(|it| Some((it, self.host.kind(it)?)))?;
        let holds_state = within(&self.places.state, path);
        (kind == Kind::Folder && !system::is_virtual(path) && !holds_state).then(|| existing.into())
    }

    /// Adds a restriction that a command can't get around by moving a folder or a symlink.
    pub(super) fn restrict(&mut self, found: Located, rule: Rule) {
        if found.kind.is_some() {
            self.files.pin_parents(&found.real);
            for (link, _) in &found.links {
                if self.files.effect_at(link) == Some(&Effect::Write) {
                    self.files.pin_parents(link);
                    self.files.pins.insert(link.clone(), Kind::Link);
                }
            }
        }
        self.files.insert(&found.real, rule);
    }

    pub(super) fn absolute(&self, typed: &Path, source: &Source) -> PathBuf {
        let from = match source {
            Source::File(file) => file.parent().unwrap_or(file),
            _ => &self.places.current,
        };
        self.places.user.expand(typed, from)
    }

    /// Whether the way to a path leads through a symlink in the workspace, or in a folder that was
    /// granted for writing.
    pub(super) fn could_be_planted(&self, found: &Located) -> bool {
        let writable = self.files.grants.iter().filter(|grant| grant.rule.effect == Effect::Write);
        let mut open = writable.map(|grant| &grant.path).chain([&self.places.workspace]);
        open.any(|folder| found.links.iter().any(|(link, _)| within(link, folder)))
    }
}

fn is_device_path(path: &Path) -> bool {
    let ours = ["/dev/pts", "/dev/ptmx", "/dev/shm"].map(Path::new);
    path.parent().is_some_and(|parent| within(parent, Path::new("/dev")))
        && !ours.iter().any(|folder| within(path, folder))
}

/// A glob that matches this path. A glob is text, so a byte that is not becomes a wildcard.
pub fn glob_for(path: &Path) -> String {
    let mut glob = String::new();
    for chunk in path.as_os_str().as_encoded_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            glob.extend("\\*?[]{}".contains(character).then_some('\\'));
            glob.push(character);
        }
        glob.extend(chunk.invalid().iter().map(|_| '?'));
    }
    glob
}
