//! The user's denies, read as their author meant them.

use std::path::{Path, PathBuf};

use super::grants::{GLOB_MARKS, glob_for};
use super::{Builder, Effect, Rule, system};
use crate::decision::Source;
use crate::error::{Invalid, refuse};
use crate::host::within;
use crate::settings::Settings;

impl Builder<'_> {
    pub(super) fn denies(&mut self, layers: &[Settings]) -> Result<(), Invalid> {
        for Settings { deny, source, .. } in layers {
            for typed in deny {
                for path in self.interpretations(typed, source)? {
                    self.deny(&path, typed, source)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn exists(&self, typed: impl AsRef<Path>, source: &Source) -> bool {
        self.host.locate(&self.absolute(typed.as_ref(), source)).kind.is_some()
    }

    /// A path that exists means itself. What else could hide nothing is put right, or refused.
    fn interpretations(&self, typed: &Path, source: &Source) -> Result<Vec<PathBuf>, Invalid> {
        let text = typed.to_str().filter(|_| typed.is_absolute() || !self.exists(typed, source));
        let Some(text) = text else { return Ok(vec![typed.into()]) };
        if typed.is_absolute() && self.exists(typed, source) {
            return Ok(self.anchored_paths(text, source));
        }
        let is_pattern = |word: &str| word.contains(GLOB_MARKS) || self.exists(word, source);
        let mut parts = vec![text];
        if text.contains(',') && !text.contains(['{', '[']) {
            parts.extend(text.split(',').filter(|part| !part.trim().is_empty()));
        } else if text.trim().contains(' ') && text.split_whitespace().all(is_pattern) {
            parts.extend(text.split_whitespace());
        }
        let mut interpretations = Vec::new();
        for part in parts.into_iter().map(|part| part.trim().trim_matches(['"', '\''])) {
            if part.starts_with('!') {
                refuse!(
                    "--deny {typed:?}: a deny has no exceptions, so `!` means nothing ({source})"
                );
            }
            if part.contains('\\') && self.exists(part.replace('\\', "/"), source) {
                refuse!("--deny {typed:?}: write `/` between folders ({source})");
            }
            if part.starts_with('^') || part.contains("\\.") && part.ends_with('$') {
                refuse!("--deny {typed:?}: write a glob, not a regular expression ({source})");
            }
            interpretations.extend(part.contains("\\ ").then(|| part.replace("\\ ", " ").into()));
            match self.expanded(part) {
                Ok(Some(path)) => interpretations.push(path),
                Ok(None) if part.starts_with('/') => {
                    interpretations.extend(self.anchored_paths(part, source))
                }
                Ok(None) => interpretations.push(part.into()),
                Err(name) => refuse!(
                    "--deny {typed:?}: ${name} is not expanded here; write the path, or start it with ~ ({source})"
                ),
            }
        }
        Ok(interpretations)
    }

    /// Only variables that name the user's folders are read, since a cloned project's file applies.
    fn expanded<'t>(&self, text: &'t str) -> Result<Option<PathBuf>, &'t str> {
        let (first, rest) = text.split_once('/').unwrap_or((text, ""));
        let name = first.strip_prefix('$').map(|name| name.trim_matches(['{', '}']));
        let is_name = |name: &&str| name.bytes().all(|it| it.is_ascii_uppercase() || it == b'_');
        let folder = match name.filter(is_name) {
            None => return Ok(None),
            Some("HOME") => &self.places.user.home,
            Some("PWD") => &self.places.current,
            Some(name) => {
                self.host.path_variable(name).filter(|_| name.starts_with("XDG_")).ok_or(name)?
            }
        };
        Ok(Some(folder.join(rest)))
    }

    /// A leading slash starts at the root folder, or as in `.gitignore` at the workspace.
    fn anchored_paths(&self, text: &str, source: &Source) -> Vec<PathBuf> {
        let workspace = &self.places.workspace;
        let base = match source {
            Source::File(file) => file.parent().filter(|folder| {
                within(folder, workspace)
                    || within(workspace, folder) && file.ends_with("stockade.toml")
            }),
            _ => None,
        };
        let rest = text.trim_matches('/');
        let top = rest.split('/').next().unwrap_or_default();
        let inside = self.absolute(&base.unwrap_or(workspace).join(rest), source);
        let has = |folder: &Path| self.host.kind(&folder.join(top)).is_some();
        let outside = self.host.locate(text.as_ref()).real;
        let is_systems = top == rest
            && (within(workspace, &outside)
                || base.is_some_and(has)
                    && (system::is_reserved(&outside) || system::TEMPORARY.contains(&text)));
        match (has(Path::new("/")), base) {
            _ if rest.is_empty() || rest.starts_with("**") => vec![text.into()],
            (true, Some(_)) if is_systems => vec![inside],
            (true, _) if !base.is_some_and(has) => vec![text.into()],
            _ => vec![text.into(), inside],
        }
    }

    /// A name with glob marks is a glob, unless a path of that very name exists.
    fn deny(&mut self, path: &Path, typed: &Path, source: &Source) -> Result<(), Invalid> {
        let text = path.to_string_lossy();
        if text.is_empty() {
            refuse!("--deny needs a path or a glob, and was given an empty one ({source})");
        }
        let found = self.host.locate(&self.absolute(path, source));
        if within(&self.places.workspace, &found.real) {
            refuse!("--deny {typed:?} hides the whole workspace ({source})");
        }
        let name = Some(text.trim_end_matches('/')).filter(|it| !it.contains('/'));
        let own = path.strip_prefix(&self.places.workspace).unwrap_or(path).to_string_lossy();
        if found.kind.is_none() && own.contains(GLOB_MARKS) {
            let glob = name.map_or_else(|| self.anchored(path, source), String::from);
            self.files.deny_globs.push(glob);
            return Ok(());
        }
        // A name that isn't here may be further down.
        self.files
            .deny_globs
            .extend(name.filter(|_| found.kind.is_none()).map(|it| glob_for(it.as_ref())));
        let reason = format!("--deny {}", typed.display()).into();
        let rule =
            Rule { effect: Effect::Denied, kind: found.kind, reason, source: source.clone() };
        self.restrict(found, rule);
        Ok(())
    }

    /// A glob whose leading plain folders are replaced by their real path.
    pub(super) fn anchored(&mut self, typed: &Path, source: &Source) -> String {
        if typed.starts_with("**") {
            return format!("/{}", typed.display());
        }
        // The workspace's own path may have glob marks in it.
        let workspace = &*self.places.workspace;
        let (base, typed) =
            typed.strip_prefix(workspace).map_or((Path::new(""), typed), |rest| (workspace, rest));
        let is_plain = |part: &&std::ffi::OsStr| !part.to_string_lossy().contains(GLOB_MARKS);
        let plain: PathBuf = base.iter().chain(typed.iter().take_while(is_plain)).collect();
        let rest: PathBuf = typed.iter().skip_while(is_plain).collect();
        let folder = self.host.locate(&self.absolute(&plain, source)).real;
        let glob = format!("{}/{}", glob_for(&folder).trim_end_matches('/'), rest.display());
        self.files.deny_folders.push(folder);
        glob
    }
}
