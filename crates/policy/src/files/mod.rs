//! What a command sees of the file system: rules by path, of which the deepest decides.

mod base_folders;
mod change;
mod defaults;
mod denies;
mod fork;
mod grants;
mod lasting;
mod macos;
mod mounted;
mod placement;
mod placement_checks;
pub(crate) mod places;
mod restrictions;
mod rule;
pub mod system;
mod without_mounts;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use crate::builtin::toolchains::DISPOSABLE_PATHS;
pub use crate::host::ForkPlace;
pub use change::{AUTHORITY, FilesChange, GIT_FOLDER};
pub use grants::{GLOB_MARKS, glob_for};
pub use lasting::{HostEntry, Lasting, VAR_TMP};
pub use macos::{DATA_VOLUME, KeyRule};
pub use placement::Placement;
pub(crate) use restrictions::READ_ONLY_KEY;
pub use rule::{Access, Effect, Grant, Rule};
pub use without_mounts::Placeholders;

use crate::environment::Environment;
use crate::error::Invalid;
use crate::host::{Host, Kind, Located, Platform, within};
use crate::settings::{Mode, Settings};
use places::Places;

/// The rules for files, by real path.
#[derive(Clone, Debug, Default)]
pub struct Files {
    /// In byte order, which puts every folder before what is in it.
    rules: BTreeMap<OsString, Rule>,
    /// No rule's path is longer, so the folders of a deep path need not all be looked up.
    longest: usize,
    /// The host's symlinks that lead to those paths, with their text.
    pub links: BTreeMap<PathBuf, PathBuf>,
    /// Paths that can't be renamed or removed, though a folder stays writable inside.
    pub pins: BTreeMap<PathBuf, Kind>,
    /// The inode that some rules are meant for. Another at the path means that folders have moved.
    pub inodes: BTreeMap<PathBuf, u64>,
    /// The secrets that read as a copy with this content, where the back end can do that.
    pub redacted: BTreeMap<PathBuf, Arc<[u8]>>,
    /// The user's cache folder. It starts empty, and a back end may keep what is written there.
    cache_folder: Option<PathBuf>,
    /// The folders that are shown for PATH's sake, in which the user may keep a secret too.
    pub program_folders: Vec<PathBuf>,
    /// Whether a grant reveals a credential store, or a part of one.
    pub(crate) reveals_credentials: bool,
    /// The paths that were granted for writing and don't exist yet, each with the nearest folder
    /// above it that does.
    pub missing_grants: BTreeMap<PathBuf, PathBuf>,
    /// What the user granted.
    pub grants: Vec<Grant>,
    /// The user's denies as globs: absolute, or a bare name that matches at any depth.
    pub deny_globs: Vec<String>,
    /// The globs of `files.read_only`, in the same form.
    pub read_only_globs: Vec<String>,
    /// The folders that the globs of both start from.
    pub deny_folders: Vec<PathBuf>,
    /// On macOS, the key files that are hidden by name alone.
    pub keys: KeyRule,
    /// On macOS, what the rules would have mounted.
    pub placeholders: Placeholders,
    /// Set where a session keeps the home folder and `/var/tmp`.
    pub lasting: Option<Lasting>,
    /// The paths of `files.hide`.
    user_hidden: Vec<PathBuf>,
    /// The private home folder.
    home: PathBuf,
    /// The workspace, by its real path.
    pub workspace: PathBuf,
    /// Where a command sees it.
    pub placement: Placement,
    /// What lies beside it, if commands see it elsewhere and the folder above it too.
    siblings: Vec<PathBuf>,
}

impl Files {
    pub(crate) fn resolve(
        host: &dyn Host,
        places: &Places,
        env: &Environment,
        mode: Mode,
        direct_network: bool,
        layers: &[Settings],
    ) -> Result<(Self, Vec<String>), Invalid> {
        let mut build = Builder { files: Self::default(), host, places, warnings: Vec::new() };
        build.workspace(mode);
        build.grants(layers)?;
        let is_macos = host.platform() == Platform::Macos;
        if mode != Mode::FullAccess {
            if is_macos {
                build.macos_system(env)
            } else {
                build.system(direct_network)
            }
            let bases = base_folders::BaseFolders::list(host, &places.user);
            build.toolchains(env, &bases);
            build.secrets(&bases);
        }
        if is_macos {
            build.macos_secrets(mode);
        }
        build.restrictions(layers, mode)?;
        build.denies(layers)?;
        build.placement(mode)?;
        let Files { missing_grants, rules, .. } = &mut build.files;
        let is_granted = |rule: &Rule| rule.effect == Effect::Write;
        missing_grants.retain(|path, _| rules.get(path.as_os_str()).is_some_and(is_granted));
        Ok((build.files, build.warnings))
    }

    pub(crate) fn add_readable(
        &mut self,
        host: &dyn Host,
        places: &Places,
        path: &Path,
        reason: &'static str,
    ) {
        let mut build = Builder { files: std::mem::take(self), host, places, warnings: Vec::new() };
        build.readable(host.locate(path), reason);
        *self = build.files;
    }

    /// Every rule, folders before what is in them.
    pub fn rules(&self) -> impl Iterator<Item = (&Path, &Rule)> {
        self.rules.iter().map(|(path, rule)| (Path::new(path), rule))
    }

    /// The rule that decides for a real path.
    pub fn rule_for(&self, path: &Path) -> Option<(&Path, &Rule)> {
        let mut above = path.ancestors().skip_while(|it| it.as_os_str().len() > self.longest);
        let found = above.find_map(|path| self.rules.get_key_value(path.as_os_str()));
        found.map(|(path, rule)| (Path::new(path), rule))
    }

    /// What that rule does.
    pub fn effect_at(&self, path: &Path) -> Option<&Effect> {
        self.rule_for(path).map(|(_, rule)| &rule.effect)
    }

    /// Whether the host's own file is what a command finds at this path.
    pub fn shows_host(&self, path: &Path) -> bool {
        self.effect_at(path).is_some_and(Effect::shows_host)
    }

    /// The user's cache folder, unless a later rule has taken its place.
    pub fn kept_cache_folder(&self) -> Option<&Path> {
        let rule = self.rule_for(self.cache_folder.as_deref()?);
        rule.filter(|(at, rule)| {
            Some(*at) == self.cache_folder.as_deref() && rule.effect == Effect::Temporary
        })
        .map(|it| it.0)
    }

    /// Whether any rule lies strictly under this folder.
    pub fn has_rules_under(&self, folder: &Path) -> bool {
        let mut from = folder.as_os_str().to_owned();
        from.push("/");
        self.rules.range(from..).next().is_some_and(|(path, _)| within(Path::new(path), folder))
            || self.placement.has_fork_under(folder)
    }

    /// Whether this is a private folder on the way to something of the host's. Moved, it would take
    /// that to a path where none of its rules apply.
    pub fn leads_to_host(&self, folder: &Path) -> bool {
        let is_hosts = |(path, rule): (&Path, &Rule)| {
            let is_mounted = match rule.effect {
                Effect::Write | Effect::Kept(_) => true,
                _ => {
                    rule.kind.is_some()
                        && (rule.effect.shows_host() || rule.effect == Effect::Socket)
                }
            };
            is_mounted && path != folder && within(path, folder)
        };
        self.placement.path().is_some_and(|shown| within(shown, folder))
            || self.placement.has_fork_under(folder) && !self.shows_host(folder)
            || self.has_rules_under(folder)
                && !self.shows_host(folder)
                && self.rules().any(is_hosts)
    }

    /// Whether a new name here would be thrown away although it looks lasting: one with no leading
    /// dot in the private home folder, or one beside a workspace that lies deep in a temporary folder.
    pub fn would_lose(&self, path: &Path) -> bool {
        let (Some((at, rule)), Some(folder)) = (self.rule_for(path), path.parent()) else {
            return false;
        };
        let is_dotted = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b".");
        let looks_lasting = match rule.effect {
            Effect::Discarded if at == self.home => {
                path.iter().nth(at.iter().count()).is_some_and(|name| !is_dotted(name))
            }
            Effect::Temporary => {
                folder != at && within(&self.placement.to_own(&self.workspace), folder)
            }
            _ => false,
        };
        looks_lasting && at != path && !self.has_rules_under(path) && !self.replaces_settings(path)
    }

    /// Adds a rule. It yields to a deny above it, and a deny removes the rules under it.
    pub fn insert(&mut self, path: &Path, rule: Rule) {
        if self.effect_at(path) == Some(&Effect::Denied) || self.would_reveal(path, &rule) {
            return;
        }
        if rule.effect == Effect::Denied && rule.kind == Some(Kind::Folder) {
            self.rules.retain(|other, _| !within(Path::new(other), path));
            self.links.retain(|link, _| !within(link, path));
        }
        if matches!(rule.effect, Effect::Secret | Effect::Protected) {
            self.restate_grants_under(path, rule.effect == Effect::Secret);
        }
        self.longest = self.longest.max(path.as_os_str().len());
        self.rules.insert(path.into(), rule);
    }

    /// A grant inside a folder that is about to be closed needs a rule of its own, even where a
    /// wider grant had made that needless.
    fn restate_grants_under(&mut self, folder: &Path, reads_too: bool) {
        for Grant { path, rule, trusted } in self.grants.iter().filter(|g| within(&g.path, folder))
        {
            if !trusted {
                self.rules.remove(path.as_os_str());
            } else if rule.kind.is_some() && (reads_too || rule.effect != Effect::Read) {
                self.longest = self.longest.max(path.as_os_str().len());
                self.rules.entry(path.into()).or_insert_with(|| rule.clone());
            }
        }
    }

    /// Adds a rule that gives access, unless the command has that much already.
    pub fn show(&mut self, found: Located, rule: Rule) {
        self.links.extend(found.links);
        let has_it = match self.effect_at(&found.real) {
            Some(Effect::Write) => {
                matches!(rule.effect, Effect::Write | Effect::Read | Effect::Layered)
            }
            Some(Effect::Layered) => matches!(rule.effect, Effect::Read | Effect::Layered),
            Some(Effect::Read) => rule.effect == Effect::Read,
            _ => false,
        };
        if !has_it {
            self.insert(&found.real, rule);
        }
    }

    /// The same for a rule of Stockade's own.
    pub(crate) fn show_built_in(&mut self, found: Located, effect: Effect, reason: &'static str) {
        let rule = Rule::built_in(effect, found.kind, reason);
        self.show(found, rule);
    }

    /// Shows the command a file of Stockade's making. Where the folder is the host's, only a file
    /// that exists can be covered.
    pub fn generate(&mut self, found: Located, content: Vec<u8>, reason: &'static str) {
        if found.kind == Some(Kind::File) || !self.shows_host(&found.real) {
            let rule = Rule::built_in(Effect::Generated(content.into()), Some(Kind::File), reason);
            self.show(found, rule);
        }
    }

    /// Shows a settings file without its credentials, unless the user granted the file itself.
    pub fn show_scrubbed(
        &mut self,
        host: &dyn Host,
        found: Located,
        content: Vec<u8>,
        reason: &'static str,
    ) {
        let is_needless = self.is_granted(&found.real, false)
            || self.shows_host(&found.real) && host.read(&found.real).as_ref() == Some(&content);
        if is_needless {
            self.links.extend(found.links)
        } else {
            self.generate(found, content, reason)
        }
    }

    /// Whether the user granted this very path.
    pub fn is_granted(&self, path: &Path, writable: bool) -> bool {
        let names_it =
            |grant: &Grant| grant.path == path && (grant.rule.effect == Effect::Write || !writable);
        self.grants.iter().any(|grant| grant.trusted && names_it(grant))
    }

    /// Stops a command from freeing this path by renaming a folder above it.
    pub fn pin_parents(&mut self, path: &Path) {
        for parent in path.ancestors().skip(1) {
            let is_movable = |above: &Path| self.effect_at(above) == Some(&Effect::Write);
            if parent.parent().is_some_and(is_movable)
                && !self.rules.contains_key(parent.as_os_str())
            {
                self.pins.insert(parent.to_owned(), Kind::Folder);
            }
        }
    }
}

/// What the steps of [`Files::resolve`] share.
struct Builder<'a> {
    files: Files,
    host: &'a dyn Host,
    places: &'a Places,
    warnings: Vec<String>,
}
