//! Two restrictions that are milder than a deny: hidden but for grants, and read-only.

use std::path::Path;

use super::{Builder, Effect, Files, GLOB_MARKS, Rule, system};
use crate::decision::Source;
use crate::error::{Invalid, refuse};
use crate::host::{Located, within};
use crate::settings::{Mode, Settings};

/// Starts the reason of a rule that no grant lifts.
pub const READ_ONLY_KEY: &str = "files.read_only";

impl Builder<'_> {
    pub(super) fn restrictions(&mut self, layers: &[Settings], mode: Mode) -> Result<(), Invalid> {
        for layer in layers {
            for typed in &layer.hide {
                let (found, rule) =
                    self.restriction(typed, Effect::Secret, "files.hide", &layer.source)?;
                self.apply_hide(found, rule)?;
            }
        }
        for layer in layers {
            for typed in &layer.read_only {
                // `folder/**` is the folder.
                let folder = typed.parent().filter(|_| typed.ends_with("**"));
                let typed = folder.filter(|it| !it.as_os_str().is_empty()).unwrap_or(typed);
                if let Some(glob) = self.read_only_glob(typed, &layer.source) {
                    if mode == Mode::FullAccess {
                        refuse!(
                            "{READ_ONLY_KEY} {typed:?} is a glob, and full-access judges no write; list the paths ({})",
                            layer.source
                        );
                    }
                    self.files.read_only_globs.push(glob);
                    continue;
                }
                let (found, rule) =
                    self.restriction(typed, Effect::Protected, READ_ONLY_KEY, &layer.source)?;
                self.apply_read_only(found, rule);
            }
        }
        Ok(())
    }

    /// A name with glob marks is a glob. Brackets and braces may also be in a path that exists.
    fn read_only_glob(&mut self, typed: &Path, source: &Source) -> Option<String> {
        let own = typed.strip_prefix(&self.places.workspace).unwrap_or(typed).to_string_lossy();
        if !own.contains(['*', '?']) && (!own.contains(GLOB_MARKS) || self.exists(typed, source)) {
            return None;
        }
        let name = typed.to_str().map(|it| it.trim_end_matches('/')).filter(|it| !it.contains('/'));
        Some(name.map_or_else(|| self.anchored(typed, source), String::from))
    }

    fn restriction(
        &self,
        typed: &Path,
        effect: Effect,
        key: &str,
        source: &Source,
    ) -> Result<(Located, Rule), Invalid> {
        let found = self.host.locate(&self.absolute(typed, source));
        let is_glob = found.kind.is_none() && typed.to_string_lossy().contains(['*', '?']);
        if is_glob || typed.as_os_str().is_empty() {
            refuse!("{key} takes paths, and {typed:?} is not one ({source})");
        }
        let reason = format!("{key} {}", typed.display()).into();
        let rule = Rule { effect, kind: found.kind, reason, source: source.clone() };
        Ok((found, rule))
    }

    fn apply_hide(&mut self, found: Located, rule: Rule) -> Result<(), Invalid> {
        self.files.user_hidden.push(found.real.clone());
        if self.files.is_user_hidden(&self.places.workspace) {
            refuse!("{} hides the workspace; grant it too ({})", rule.reason, rule.source);
        }
        let mut rules = std::mem::take(&mut self.files.rules);
        rules.retain(|path, rule| !self.files.would_reveal(Path::new(path), rule));
        self.files.rules = rules;
        if self.files.shows_host(&found.real) && self.files.is_user_hidden(&found.real) {
            self.restrict(found, rule);
        }
        Ok(())
    }

    fn apply_read_only(&mut self, found: Located, rule: Rule) {
        for grant in &mut self.files.grants {
            if grant.rule.effect == Effect::Write && within(&grant.path, &found.real) {
                grant.rule.effect = Effect::Read;
            }
        }
        for (path, inner) in &mut self.files.rules {
            if inner.effect == Effect::Write && within(Path::new(path), &found.real) {
                *inner = Rule { effect: Effect::Read, kind: inner.kind, ..rule.clone() };
            }
        }
        if self.files.effect_at(&found.real) == Some(&Effect::Write) {
            self.restrict(found, rule);
        }
    }
}

impl Files {
    /// Whether the user hid this path, and granted nothing on the way down to it.
    pub fn is_user_hidden(&self, path: &Path) -> bool {
        self.user_hidden.iter().any(|hidden| {
            let reveals = |granted: &Path| within(granted, hidden) && within(path, granted);
            within(path, hidden)
                && !self.grants.iter().any(|grant| grant.trusted && reveals(&grant.path))
        })
    }

    /// Whether a rule would show what the user hid, as one for a toolchain does.
    pub(super) fn would_reveal(&self, path: &Path, rule: &Rule) -> bool {
        self.is_user_hidden(path)
            && (rule.effect.shows_host() || matches!(rule.effect, Effect::Generated(_)))
            && !system::is_virtual(path)
    }
}
