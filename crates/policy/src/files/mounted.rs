//! The rules by the paths at which they are mounted, which `--workspace-at` sets apart from the host's.
//!
//! The workspace's own path stays usable, since virtualenvs and git's files have it in them. It is a
//! symlink, so that a file has one real path. Where no symlink can be put, as among the host's
//! folders, the workspace is mounted a second time, under the same rules.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Files, GIT_FOLDER, system};
use crate::decision::Source;
use crate::host::within;

impl Files {
    /// Whether the workspace's own path has to be a folder: it lies among the host's, or the
    /// session's other commands may mount the workspace there.
    pub fn needs_second_mount(&self) -> bool {
        let own = self.placement.to_own(&self.workspace);
        let mut above = own.ancestors().skip(1);
        self.placement.is_per_command()
            || self.placement.path().is_some() && above.any(|folder| self.shows_host(folder))
    }

    /// The table that mounts are made from. [`Self::missing_grants`] keeps the host's paths.
    pub fn as_mounted(&self, has_second_mount: bool) -> Cow<'_, Self> {
        if let Some(fork) = self.placement.fork() {
            let files = self.in_origin(fork).as_mounted(has_second_mount).into_owned();
            return Cow::Owned(Self { placement: self.placement.clone(), ..files });
        }
        let Some(shown) = self.placement.path() else { return Cow::Borrowed(self) };
        let mut files = self.clone();
        files.remove_under(shown);
        let places = |path: &Path| self.placement.mount_paths(path, has_second_mount);
        files.rules = moved(&files.rules, places);
        files.links = moved(&files.links, places);
        files.pins = moved(&files.pins, places);
        files.inodes = moved(&files.inodes, places);
        files.redacted = moved(&files.redacted, places);
        files.longest += shown.as_os_str().len();
        files.workspace = shown.into();
        if !has_second_mount {
            files.links.insert(self.workspace.clone(), shown.into());
        }
        // One for a path that is yet to be made comes with that path.
        let neighbours = self.neighbours().filter(|it| !self.missing_grants.contains_key(&it.1));
        files.links.extend(neighbours);
        Cow::Owned(files)
    }

    /// The symlinks by which `../name` still leads from the workspace to a grant, or to a
    /// submodule's git folder. Each is a free name in the sandbox, with the host's path.
    pub fn neighbours(&self) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        let granted = self.rules().filter(|(_, rule)| {
            rule.effect.shows_host()
                && (rule.source != Source::BuiltIn || rule.reason == GIT_FOLDER)
        });
        let reached = granted.map(|(path, _)| path).chain(self.siblings.iter().map(|it| &**it));
        // Git would take the folder around a `.git` for the work tree.
        let reached = reached.filter(|it| !it.ends_with(".git") && !within(it, &self.workspace));
        let workspace = self.placement.to_own(&self.workspace);
        reached.filter_map(move |path| {
            let path = &self.placement.to_own(path);
            let inside =
                self.placement.path()?.ancestors().chain(std::iter::repeat(Path::new("/")));
            let (on_host, inside) =
                workspace.ancestors().zip(inside).find(|(above, _)| within(path, above))?;
            let name = path.strip_prefix(on_host).ok()?.iter().next()?;
            let link = inside.join(name);
            let is_taken = system::is_virtual(&link)
                || self.rule_for(&link).is_some()
                || self.has_rules_under(&link)
                || self.links.keys().any(|other| within(other, &link));
            (!is_taken).then(|| (link, on_host.join(name)))
        })
    }

    /// Drops what the host has at a path that the workspace covers.
    pub(super) fn remove_under(&mut self, folder: &Path) {
        self.rules.retain(|path, _| !within(Path::new(path), folder));
        self.links.retain(|path, _| !within(path, folder));
        self.pins.retain(|path, _| !within(path, folder));
        self.inodes.retain(|path, _| !within(path, folder));
        self.redacted.retain(|path, _| !within(path, folder));
    }
}

pub(super) fn moved<K: AsRef<Path> + From<PathBuf> + Ord, V: Clone>(
    table: &BTreeMap<K, V>,
    places: impl Fn(&Path) -> Vec<PathBuf>,
) -> BTreeMap<K, V> {
    let entries = table.iter().flat_map(|(path, value)| {
        places(path.as_ref()).into_iter().map(move |path| (path.into(), value.clone()))
    });
    entries.collect()
}
