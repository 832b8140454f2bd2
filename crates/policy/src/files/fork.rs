//! A fork's place on the host.
//!
//! A policy is resolved for the real tree's paths, with the fork's files at them. Its rules then move
//! to where the host has those files. Mounts show them at the real tree's paths again.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::mounted::moved;
use super::{Effect, Files, GIT_FOLDER, Rule, glob_for};
use crate::host::{Host, Kind, Located, Platform};

/// Where the host has a fork's files.
#[derive(Debug)]
pub struct ForkPlace {
    /// Its name.
    pub name: String,
    /// Its own part of the state folder.
    pub state: PathBuf,
    /// The folder that has the real tree's absolute paths under it.
    pub root: PathBuf,
    /// What it was made of: the workspace, and then a git folder outside that.
    pub trees: Vec<PathBuf>,
    /// The real tree's secrets, for which it has stand-ins.
    pub stand_ins: Vec<PathBuf>,
    /// Whether commands see it at the real tree's paths.
    pub is_mounted: bool,
}

impl ForkPlace {
    /// Where the fork has a path of the real tree. Any other stays as it is.
    pub fn to_fork<'a>(&self, path: impl Into<Cow<'a, Path>>) -> Cow<'a, Path> {
        let path = path.into();
        match self.trees.iter().any(|tree| path.starts_with(tree)) {
            true => Cow::Owned(self.root.iter().chain(path.iter().skip(1)).collect()),
            false => path,
        }
    }

    /// The reverse.
    pub fn to_origin<'a>(&self, path: impl Into<Cow<'a, Path>>) -> Cow<'a, Path> {
        let path = path.into();
        let origin = path.strip_prefix(&self.root).map(|rest| Path::new("/").join(rest));
        origin.map_or(path, Cow::Owned)
    }

    /// The host as it would be with the fork in place of the real tree.
    pub fn over<'a>(&'a self, host: &'a dyn Host) -> impl Host + 'a {
        ForkHost { host, fork: self }
    }

    pub(super) fn located(&self, Located { real, kind, links }: Located) -> Located {
        let links = links.into_iter().map(|(link, text)| (self.to_fork(link).into_owned(), text));
        Located { real: self.to_fork(real).into_owned(), kind, links: links.collect() }
    }
}

struct ForkHost<'a> {
    host: &'a dyn Host,
    fork: &'a ForkPlace,
}

impl Host for ForkHost<'_> {
    fn variables(&self) -> &[(OsString, OsString)] {
        self.host.variables()
    }

    fn ids(&self) -> (u32, u32) {
        self.host.ids()
    }

    fn kind(&self, path: &Path) -> Option<Kind> {
        self.host.kind(&self.fork.to_fork(path))
    }

    fn link_target(&self, path: &Path) -> Option<PathBuf> {
        Some(self.fork.to_origin(self.host.link_target(&self.fork.to_fork(path))?).into_owned())
    }

    fn entries(&self, folder: &Path) -> Option<Vec<(OsString, Kind)>> {
        self.host.entries(&self.fork.to_fork(folder))
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        self.host.read(&self.fork.to_fork(path))
    }

    fn platform(&self) -> Platform {
        self.host.platform()
    }

    fn spelling(&self, path: &Path) -> Option<PathBuf> {
        Some(self.fork.to_origin(self.host.spelling(&self.fork.to_fork(path))?).into_owned())
    }
}

impl Files {
    /// Gives the fork's files the rules that the real tree's paths have.
    pub(crate) fn move_to_fork(&mut self, fork: &ForkPlace) {
        for tree in &fork.trees {
            // The state folder is closed, so each needs a rule of its own.
            match self.rule_for(tree) {
                Some((_, rule)) if rule.effect == Effect::Denied || rule.effect.shows_host() => {
                    self.rules
                        .insert(tree.into(), Rule { kind: Some(Kind::Folder), ..rule.clone() });
                }
                _ => {
                    self.insert(tree, Rule::built_in(Effect::Read, Some(Kind::Folder), GIT_FOLDER))
                }
            }
            self.longest = self.longest.max(tree.as_os_str().len());
            self.pin_parents(tree);
        }
        let to_fork = |path: &Path| fork.to_fork(path).into_owned();
        self.respell(to_fork);
        self.longest += fork.root.as_os_str().len();
        self.missing_grants =
            self.missing_grants.iter().map(|(path, it)| (to_fork(path), to_fork(it))).collect();
        let paths = self.grants.iter_mut().map(|grant| &mut grant.path);
        let lists = [&mut self.deny_folders, &mut self.program_folders, &mut self.user_hidden];
        for path in paths.chain(lists.into_iter().flatten()).chain(&mut self.cache_folder) {
            *path = to_fork(path);
        }
        for globs in [&mut self.deny_globs, &mut self.read_only_globs] {
            let absolute = globs.iter().filter(|glob| glob.starts_with('/'));
            globs.extend(Vec::from_iter(absolute.map(|glob| glob_for(&fork.root) + glob)));
        }
    }

    /// The table by the real tree's paths, at which a fork is mounted.
    pub(super) fn in_origin(&self, fork: &ForkPlace) -> Self {
        let mut files = self.clone();
        fork.trees.iter().for_each(|tree| files.remove_under(tree));
        files.respell(|path| fork.to_origin(path).into_owned());
        Self { placement: self.placement.without_fork(), ..files }
    }

    fn respell(&mut self, new: impl Fn(&Path) -> PathBuf) {
        let places = |path: &Path| vec![new(path)];
        self.rules = moved(&self.rules, places);
        self.links = moved(&self.links, places);
        self.pins = moved(&self.pins, places);
        self.inodes = moved(&self.inodes, places);
        self.redacted = moved(&self.redacted, places);
        self.workspace = new(&self.workspace);
    }
}
