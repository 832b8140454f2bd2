//! How the rules of a running command follow a change of the user's grants and restrictions.
//!
//! Only the places that the change is about get new rules. Elsewhere a new survey would take what
//! the command has made meanwhile for the user's, and hide or protect it.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;
use std::path::Path;

use super::{Effect, Files, Rule};
use crate::decision::Source;
use crate::host::within;

/// The reason of a rule for a repository's folder outside the work tree.
pub const GIT_FOLDER: &str = "the git folder";
/// The reason of a rule for a file that has the sandbox's CA.
pub const AUTHORITY: &str = "the sandbox's CA";

/// The difference between the rules in force, and newly resolved ones.
pub struct FilesChange<'a> {
    old: &'a Files,
    new: &'a Files,
    /// Each path that the user has named in either, and whether the change is about it.
    named: BTreeMap<&'a Path, bool>,
}

impl Effect {
    /// Whether both are mounted or refused alike, whatever content they have.
    pub fn is_like(one: Option<&Self>, other: Option<&Self>) -> bool {
        one.map(discriminant) == other.map(discriminant)
    }
}

impl Files {
    /// Each grant and restriction: its path, what it does, and whether it has any effect yet.
    fn asked(&self) -> BTreeSet<(&Path, &'static str, bool)> {
        let granted = self.grants.iter().map(|it| (&*it.path, &it.rule));
        let restricted = self.rules().filter(|(_, rule)| {
            rule.source != Source::BuiltIn
                && matches!(rule.effect, Effect::Secret | Effect::Denied | Effect::Protected)
                || rule.effect == Effect::Socket
        });
        let has_effect = |rule: &Rule| rule.kind.is_some() || rule.effect == Effect::Write;
        granted.chain(restricted).map(|(at, it)| (at, it.effect.word(), has_effect(it))).collect()
    }

    /// The files that have the sandbox's CA. New rules have any only if it has just been made.
    pub fn with_authority(&self) -> impl Iterator<Item = &Path> {
        self.rules().filter(|(_, rule)| rule.reason == AUTHORITY).map(|it| it.0)
    }

    /// Whether these new rules ask for no change to `other`. Neither needs to have been surveyed.
    pub fn asks_the_same(&self, other: &Self) -> bool {
        self.asked() == other.asked()
            && self.has_same_globs(other)
            && self.with_authority().next().is_none()
    }

    fn has_same_globs(&self, other: &Self) -> bool {
        self.deny_globs == other.deny_globs && self.read_only_globs == other.read_only_globs
    }
}

impl<'a> FilesChange<'a> {
    /// Both must have been surveyed.
    pub fn between(old: &'a Files, new: &'a Files) -> Self {
        let [before, after] = [old, new].map(|files| {
            let of_git = files.rules().filter(|(_, rule)| rule.reason == GIT_FOLDER);
            let mut asked = files.asked();
            asked.extend(of_git.map(|(at, rule)| (at, rule.effect.word(), true)));
            asked
        });
        let mut named = BTreeMap::from([(&*old.workspace, false)]);
        named.extend(before.union(&after).map(|it| (it.0, false)));
        for (path, is_changed) in &mut named {
            // A grant needs a rule of its own once a wider one has gone.
            let [had_rule, has_rule] = [old, new].map(|it| it.rules.contains_key(path.as_os_str()));
            *is_changed =
                has_rule && !had_rule || !Effect::is_like(old.effect_at(path), new.effect_at(path));
        }
        for &(path, ..) in before.symmetric_difference(&after) {
            // A grant can lift a protection of the folder around it.
            let around = [old, new].into_iter().filter_map(|files| files.rule_for(path));
            let around =
                around.filter(|it| matches!(it.1.effect, Effect::Secret | Effect::Protected));
            named.extend(around.map(|it| it.0).chain([path]).map(|it| (it, true)));
        }
        named.extend(new.with_authority().map(|it| (it, true)));
        Self { old, new, named }
    }

    /// Whether what holds at this path stays as it is.
    pub fn keeps(&self, path: &Path) -> bool {
        let is_matched = |files: &Files| {
            matches!(files.effect_at(path), Some(Effect::Denied | Effect::Protected))
        };
        path.ancestors().find_map(|it| self.named.get(it)) != Some(&true)
            && (self.old.has_same_globs(self.new) || is_matched(self.old) == is_matched(self.new))
    }

    /// The rules from now on.
    pub fn files(&self) -> Files {
        let Self { old, new, .. } = self;
        let mut files = Files {
            rules: self.merged(&old.rules, &new.rules),
            longest: old.longest.max(new.longest),
            inodes: self.merged(&old.inodes, &new.inodes),
            missing_grants: self.merged(&old.missing_grants, &new.missing_grants),
            pins: self.merged(&old.pins, &new.pins),
            // The command's git has not been told of a new secret, and would commit a copy of it.
            redacted: self.merged(&old.redacted, &BTreeMap::new()),
            ..(*new).clone()
        };
        files.links.extend(old.links.clone());
        let is_above_change = |pin: &Path| self.named.iter().any(|it| *it.1 && within(it.0, pin));
        files.pins.extend(new.pins.clone().into_iter().filter(|pin| is_above_change(&pin.0)));
        // Stockade's own files stay, with the content that the command has been given.
        for (path, rule) in old.rules().filter(|(path, _)| !self.keeps(path)) {
            let now = files.rules.get(path.as_os_str()).map(|it| &it.effect);
            let is_private = || !path.parent().is_some_and(|folder| old.shows_host(folder));
            let stays = match rule.effect {
                Effect::Generated(_) | Effect::Kept(_) if now.is_none() => {
                    is_private()
                        && !new.is_granted(path, false)
                        && new.effect_at(path) != Some(&Effect::Denied)
                }
                Effect::Generated(_) | Effect::PrivateCopy(_) | Effect::Layered => {
                    Effect::is_like(Some(&rule.effect), now)
                }
                _ => false,
            };
            if stays {
                files.rules.insert(path.into(), rule.clone());
            }
        }
        files
    }

    fn merged<K: AsRef<Path> + Ord + Clone, V: Clone>(
        &self,
        old: &BTreeMap<K, V>,
        new: &BTreeMap<K, V>,
    ) -> BTreeMap<K, V> {
        let kept = old.iter().filter(|it| self.keeps(it.0.as_ref()));
        let taken = new.iter().filter(|it| !self.keeps(it.0.as_ref()));
        kept.chain(taken).map(|(path, value)| (path.clone(), value.clone())).collect()
    }
}
