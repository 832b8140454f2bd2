//! A substitute for the home folder, and for the other paths that Linux would mount something on.
//!
//! Each lies at its own path under one root: a private folder as a folder, a settings file as its
//! copy, a cache as a link to the workspace's, and all else as a link to the host's. The variables
//! that name them, `HOME` first, are pointed there.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use stockade_fs::state::private_folders;
use stockade_policy::files::{Effect, Files};
use stockade_policy::{Policy, Source, within};

use super::layer::Layer;
use super::warm::warm;
use crate::error::Doing;
use crate::session_home::{Given, HomeInUse, Layout, search_own_programs};
use crate::{Error, discarded};

const CREATE: &str = "create the command's home folder";

/// Under a session's root, the `TMPDIR` that lasts.
const LASTING_TMPDIR: &str = "/stockade-tmp";

/// Caches that serve read-only. A command with no network and no clone of one gets the host's.
const SERVE_OFFLINE: &[&str] = &[".cargo/registry", ".cargo/git", "go/pkg", ".m2/repository"];

/// Of a command's files, so many are looked at for the report.
const MAX_LISTED: usize = 1000;

pub struct Home {
    pub root: PathBuf,
    /// The folders elsewhere that the links lead to, and that the command may write.
    pub kept: Vec<PathBuf>,
    /// The files and links that were put there, by the host's path.
    given: BTreeSet<PathBuf>,
}

impl Home {
    /// `root` is used unless the command has its `session`'s home.
    pub fn populate(
        root: PathBuf,
        policy: &mut Policy,
        layer: Option<&Layer>,
        session: Option<&HomeInUse>,
    ) -> Result<Self, Error> {
        let root = session.map_or(root, |session| session.home.root());
        let mut home = Self { root, kept: Vec::new(), given: BTreeSet::new() };
        if let Some(layer) = layer {
            warm_caches(policy, layer).doing("clone the package caches")?;
        }
        let mut layout = home.lay_out(policy, layer).doing(CREATE)?;
        for (name, real) in &policy.files.placeholders.variables {
            policy.env.set(name, home.place(real));
        }
        let Some(session) = session else {
            private_folders(&home.root).doing(CREATE)?;
            let mut items = layout.0.iter();
            items
                .try_for_each(|(path, it)| it.insist(&home.place(path)).map(drop))
                .doing(CREATE)?;
            return Ok(home);
        };
        layout.add_merged(&policy.files, |path, _| path.into());
        layout.add(Path::new(LASTING_TMPDIR), Given::Folder);
        policy.warnings.extend(session.turn()?.set_up(&policy.files, layout)?);
        search_own_programs(policy);
        if let Some(lasting) = &mut policy.files.lasting {
            lasting.tmpdir = home.place(Path::new(LASTING_TMPDIR));
            home.kept.extend((!lasting.is_read_only).then(|| home.root.clone()));
        }
        Ok(home)
    }

    fn lay_out(&mut self, policy: &Policy, layer: Option<&Layer>) -> io::Result<Layout> {
        let is_offline = !policy.direct_network && policy.network.is_closed();
        let (placeholders, mut layout) = (&policy.files.placeholders, Layout::default());
        for (path, effect) in &placeholders.paths {
            if self.is_under_link(path) {
                continue;
            }
            let cache = layer.filter(|_| *effect == Effect::Layered).map(|layer| layer.place(path));
            let serves = is_offline && SERVE_OFFLINE.iter().any(|end| path.ends_with(end));
            let given = match (effect, cache.as_ref()) {
                (Effect::Layered, own)
                    if serves && path.exists() && own.is_none_or(|own| is_empty(own)) =>
                {
                    Given::Link(path.clone())
                }
                (Effect::Kept(folder), _) | (_, Some(folder)) => {
                    private_folders(folder)?;
                    self.kept.push(folder.clone());
                    Given::Link(folder.clone())
                }
                (Effect::Discarded | Effect::Temporary | Effect::Layered, _) => Given::Folder,
                (Effect::Generated(copy) | Effect::PrivateCopy(copy), _) => {
                    match policy.files.lasting_folder(path) {
                        Some(_) => Given::DefaultFile(copy.clone()),
                        None => Given::File(copy.clone()),
                    }
                }
                _ => Given::Link(path.clone()),
            };
            self.given.extend((given != Given::Folder).then(|| path.clone()));
            layout.add(path, given);
        }
        for (link, real) in &placeholders.links {
            if self.is_under_link(link) || layout.0.contains_key(link) {
                continue;
            }
            let has_stand_in =
                placeholders.paths.iter().any(|(path, _)| within(real, path) || within(path, real));
            layout.add(
                link,
                Given::DefaultLink(if has_stand_in { self.place(real) } else { real.clone() }),
            );
            self.given.insert(link.clone());
        }
        Ok(layout)
    }

    fn place(&self, path: &Path) -> PathBuf {
        self.root.iter().chain(path.iter().skip(1)).collect()
    }

    /// Such a path has no place: that would lie outside of here.
    fn is_under_link(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.given.contains(above))
    }

    fn still_holds(&self, path: &Path, content: &[u8]) -> bool {
        let place = self.place(path);
        place.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() == content.len() as u64)
            && fs::read(place).is_ok_and(|now| now == content)
    }

    /// What the command has written in its home folder, by the host's path. Call it when it has ended.
    pub fn written(&self, files: &Files) -> Vec<PathBuf> {
        let is_folder =
            |path: &Path| self.place(path).symlink_metadata().is_ok_and(|it| it.is_dir());
        // A link in place of any folder above would lead to the host's names.
        let homes = discarded::homes(files).filter(|home| home.ancestors().all(is_folder));
        let (mut pending, mut written): (Vec<PathBuf>, _) =
            (homes.map(Into::into).collect(), Vec::new());
        let is_scrap =
            |path: &Path| match files.placeholders.paths.iter().find(|(at, _)| at == path) {
                Some((_, Effect::Generated(copy))) => self.still_holds(path, copy),
                Some(_) => true,
                None => self.given.contains(path) || discarded::is_ignored(files, path),
            };
        for _ in 0..MAX_LISTED {
            let Some(folder) = pending.pop() else { break };
            let entries = fs::read_dir(self.place(&folder)).into_iter().flatten().flatten();
            for path in entries
                .map(|entry| folder.join(entry.file_name()))
                .filter(|path| !is_scrap(path))
                .take(MAX_LISTED - written.len())
            {
                if is_folder(&path) { pending.push(path) } else { written.push(path) }
            }
        }
        written.sort();
        written
    }
}

/// What the user hides of a cache is hidden in its clone too, which may be older than that rule.
fn warm_caches(policy: &mut Policy, layer: &Layer) -> io::Result<()> {
    let (placeholders, mut hidden) = (&policy.files.placeholders, Vec::new());
    for cache in &placeholders.caches {
        let mut kept = placeholders.paths.iter().filter(|it| it.1 == Effect::Layered);
        let Some((top, _)) = kept.find(|(top, _)| within(cache, top)) else { continue };
        let place = |path: &Path| {
            PathBuf::from_iter(layer.place(top).iter().chain(path.iter().skip(top.iter().count())))
        };
        warm(policy, cache, &place(cache), &layer.note(cache))?;
        let closed = policy.files.rules().filter(|(path, rule)| {
            let is_users = rule.effect == Effect::Denied || rule.source != Source::BuiltIn;
            is_users && !rule.effect.shows_host() && within(path, cache)
        });
        hidden.extend(closed.map(|(path, _)| (place(path), Effect::Denied)));
    }
    policy.files.placeholders.state_rules.extend(hidden);
    Ok(())
}

fn is_empty(folder: &Path) -> bool {
    fs::read_dir(folder).map_or(true, |mut entries| entries.next().is_none())
}
