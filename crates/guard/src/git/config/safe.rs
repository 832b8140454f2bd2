//! Decides whether one setting that a command wrote can be kept.

use std::collections::BTreeSet;
use std::path::Path;

use stockade_fs::{as_path, resolve_from};
use stockade_policy::git_keys::{self, CreatedByCommand, PLAIN_SCHEMES, Value as Wanted};
use stockade_policy::within;

use super::{Config, Key, Section, Setting, Value};
use crate::area::Area;
use crate::git::work_tree_named;

/// The facts about a repository that the verdicts depend on.
pub(crate) struct ConfigJudge<'a> {
    git_folder: &'a Path,
    area: &'a Area,
    /// Whether the user has no settings here at all.
    fresh: bool,
    /// The remotes and submodules that the user has.
    existing: BTreeSet<Section>,
    /// The remotes that there will be.
    remotes: BTreeSet<Vec<u8>>,
    /// The keys that can't be removed, but will be left with accepted values only.
    replaced: BTreeSet<Key>,
}

impl<'a> ConfigJudge<'a> {
    /// `existing` is `None` if a command made the repository.
    pub fn new(
        git_folder: &'a Path,
        area: &'a Area,
        existing: Option<BTreeSet<Section>>,
        proposed: &Config,
    ) -> Self {
        let (fresh, existing) = (existing.is_none(), existing.unwrap_or_default());
        let (remotes, replaced) = Default::default();
        let judge = Self { git_folder, area, fresh, existing, remotes, replaced };
        let added = proposed.settings.iter().filter_map(|setting| {
            setting.key.url_of().filter(|_| judge.may_set(&setting.key, &setting.value))
        });
        let all = added.chain(judge.existing.iter().cloned());
        let remotes =
            all.filter(|(section, _)| section == "remote").map(|(_, name)| name).collect();
        let is_lasting = |it: &&Setting| matches!(judge.wanted(&it.key), Some(Wanted::Lasting(_)));
        let [accepted, refused] = [true, false].map(|verdict| {
            let settings = proposed.settings.iter().filter(is_lasting);
            let settings = settings.filter(|it| judge.may_set(&it.key, &it.value) == verdict);
            BTreeSet::from_iter(settings.map(|it| it.key.clone()))
        });
        Self { remotes, replaced: &accepted - &refused, ..judge }
    }

    pub fn may_set(&self, key: &Key, value: &Value) -> bool {
        let text = value.as_deref().unwrap_or(b"true");
        let odd_name = key.subsection.as_deref().is_some_and(|name| {
            !is_word(name) || name.split(|byte| b"/\\".contains(byte)).any(|part| part == b"..")
                // A remote's name is tried wherever a URL is given, so it could capture one.
                || (key.section == "remote" && (name.contains(&b':') || name.starts_with(b".")))
        });
        match self.wanted(key).filter(|_| !odd_name) {
            None => false,
            Some(Wanted::Text) => value.is_some(),
            Some(Wanted::Word) => is_word(text),
            Some(Wanted::OneOf(words) | Wanted::Lasting(words)) => {
                words.iter().any(|word| word.as_bytes().eq_ignore_ascii_case(text))
            }
            Some(Wanted::NewUrl) => !self.exists(key) && value.is_some() && self.is_plain_url(text),
            Some(Wanted::RemoteName) => text == b"." || self.remotes.contains(text),
            Some(Wanted::WorkTree) => work_tree_named(self.git_folder, as_path(text))
                .is_some_and(|tree| self.area.contains(&tree)),
        }
    }

    /// The URL of the user's remote stays: removing it in one run and adding it in the next would change it.
    pub fn may_remove(&self, key: &Key) -> bool {
        match self.wanted(key) {
            Some(Wanted::NewUrl) => key.section != "remote" || !self.exists(key),
            // Without it a submodule's git folder would no longer be granted.
            Some(Wanted::WorkTree) => false,
            // A change of value also asks to remove the old one.
            Some(Wanted::Lasting(_)) => self.replaced.contains(key),
            wanted => wanted.is_some(),
        }
    }

    fn exists(&self, key: &Key) -> bool {
        key.owner().is_some_and(|owner| self.existing.contains(&owner))
    }

    fn wanted(&self, key: &Key) -> Option<Wanted> {
        git_keys::safe_value(
            &key.pattern(),
            CreatedByCommand { repository: self.fresh, remote: !self.exists(key) },
        )
    }

    fn is_plain_url(&self, url: &[u8]) -> bool {
        let Ok(url) = str::from_utf8(url) else { return false };
        let (scheme, rest) = match url.split_once("://") {
            Some(parts) => parts,
            None if url.split('/').next().is_some_and(|first| first.contains(':')) => ("ssh", url),
            None => ("file", url),
        };
        let authority = rest.split('/').next().unwrap_or_default();
        let plain = is_word(url.as_bytes()) && !url.is_empty() && PLAIN_SCHEMES.contains(&scheme);
        plain
            && match scheme {
                // Git ignores the host in `file://host/path`.
                "file" => (rest == url || rest.starts_with('/')) && self.is_guarded(rest),
                "http" | "https" => true,
                // `name::address` runs a helper, and ssh passes the host to a shell in a ProxyCommand.
                _ => {
                    (!authority.contains("::")
                        || authority.rsplit('@').next().is_some_and(|host| host.starts_with('[')))
                        && authority
                            .chars()
                            .all(|c| c.is_ascii_alphanumeric() || "@:.-_~+[]".contains(c))
                        && !authority.split(['@', ':', '[']).any(|part| part.starts_with('-'))
                }
            }
    }

    /// A push to a local repository runs its hooks. The skipped folders include the state folder,
    /// where a command's cache layers are kept and nothing is checked.
    fn is_guarded(&self, path: &str) -> bool {
        let base = if self.git_folder.ends_with(".git") { self.git_folder.parent() } else { None };
        let route = resolve_from(self.git_folder, base.unwrap_or(self.git_folder).join(path));
        let is_skipped = |step: &Path| {
            !self.area.contains(step) && self.area.skip.iter().any(|skip| within(step, skip))
        };
        !path.starts_with('~')
            && !path.contains('%')
            && !is_skipped(&route.end)
            && !route.links.iter().any(|link| link.starts_with("/proc"))
    }
}

fn is_word(text: &[u8]) -> bool {
    !text.starts_with(b"-") && !text.iter().any(u8::is_ascii_control)
}
