//! The user's base folders, each listed once. Most of the hundreds of toolchains and credential
//! stores that could be in them are not, and a listing says so without a system call for each.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::host::{Base, Host, User};

struct Folder {
    base: Base,
    path: PathBuf,
    /// `None` if it can't be listed.
    names: Option<BTreeSet<OsString>>,
    /// False for the usual place of a folder that a variable has moved.
    is_in_use: bool,
}

pub struct BaseFolders(Vec<Folder>);

impl BaseFolders {
    pub fn list(host: &dyn Host, user: &User) -> Self {
        let mut folders: Vec<Folder> = Vec::new();
        for base in [Base::Home].into_iter().chain(Base::XDG) {
            let usual = user.homes.iter().map(|home| (home.join(base.spelling().1), false));
            for (path, is_in_use) in [(user.folder(host, base), true)].into_iter().chain(usual) {
                if folders.iter().any(|known| known.base == base && known.path == path) {
                    continue;
                }
                let found = host.locate(&path);
                let entries = found.kind.map_or(Some(Vec::new()), |_| host.entries(&found.real));
                let names = entries.map(|all| all.into_iter().map(|(name, _)| name).collect());
                folders.push(Folder { base, path, names, is_in_use });
            }
        }
        Self(folders)
    }

    /// Where `path` under `base` may exist. `anywhere` adds the places that a program uses if it
    /// ignores HOME or the XDG variables.
    pub fn find(&self, base: Base, path: &str, anywhere: bool) -> impl Iterator<Item = PathBuf> {
        let first = Path::new(path).iter().next();
        let may_have = move |folder: &&Folder| {
            folder.names.as_ref().zip(first).is_none_or(|(names, first)| names.contains(first))
        };
        let folders = self
            .0
            .iter()
            .filter(move |folder| folder.base == base && (anywhere || folder.is_in_use));
        folders.filter(may_have).map(move |folder| folder.path.join(path))
    }
}
