//! Who runs the command, and where their folders are.

use std::path::{Path, PathBuf};

use super::Host;
use crate::error::{Invalid, refuse};

/// A folder that other locations are relative to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    /// `$HOME`.
    Home,
    /// `$XDG_CONFIG_HOME`.
    Config,
    /// `$XDG_DATA_HOME`.
    Data,
    /// `$XDG_CACHE_HOME`.
    Cache,
    /// `$XDG_STATE_HOME`.
    State,
}

impl Base {
    pub(crate) const XDG: [Self; 4] = [Self::Config, Self::Data, Self::Cache, Self::State];

    /// Its variable, and its place under the home folder when that is unset.
    pub(crate) fn spelling(self) -> (&'static str, &'static str) {
        match self {
            Self::Home => ("HOME", ""),
            Self::Config => ("XDG_CONFIG_HOME", ".config"),
            Self::Data => ("XDG_DATA_HOME", ".local/share"),
            Self::Cache => ("XDG_CACHE_HOME", ".cache"),
            Self::State => ("XDG_STATE_HOME", ".local/state"),
        }
    }
}

/// The user that Stockade runs as.
#[derive(Clone, Debug)]
pub struct User {
    /// The home folder, as `$HOME` spells it.
    pub home: PathBuf,
    /// The real paths of the home folder and, if it differs, of the one in `/etc/passwd`.
    pub homes: Vec<PathBuf>,
    /// Whether the user id is 0.
    pub is_root: bool,
    /// `/etc/passwd` with a line added, for a user that only a directory service knows. Its
    /// socket is out of the command's reach.
    pub(crate) passwd: Option<Vec<u8>>,
}

impl User {
    /// Looks the user up in the environment and `/etc/passwd`.
    pub fn find(host: &dyn Host) -> Result<Self, Invalid> {
        let (uid, gid) = host.ids();
        let passwd = host.read(Path::new("/etc/passwd")).unwrap_or_default();
        let (text, id) = (String::from_utf8_lossy(&passwd), uid.to_string());
        let entry = text.lines().find(|line| line.split(':').nth(2) == Some(&id));
        let listed_home = entry.and_then(|line| line.split(':').nth(5)).map(Path::new);
        let listed_home = listed_home.filter(|home| home.is_absolute());
        let Some(home) = host.path_variable("HOME").or(listed_home) else {
            refuse!("cannot find your home folder; set HOME to an absolute path");
        };
        let mut homes: Vec<_> =
            [Some(home), listed_home].into_iter().flatten().map(|h| host.locate(h).real).collect();
        homes.dedup();

        let is_field = |text: &&str| !text.contains([':', '\n']);
        let name = host.variable("USER").or(host.variable("LOGNAME"));
        let name = name.and_then(|name| name.to_str()).filter(is_field);
        let passwd = name.filter(|_| entry.is_none()).map(|name| {
            let home = home.to_str().filter(is_field).unwrap_or("/");
            format!("{}\n{name}:x:{uid}:{gid}::{home}:/bin/sh\n", text.trim_end()).into_bytes()
        });
        Ok(Self { home: home.to_owned(), homes, is_root: uid == 0, passwd })
    }

    /// A base folder, wherever its variable puts it.
    pub fn folder(&self, host: &dyn Host, base: Base) -> PathBuf {
        let (variable, default) = base.spelling();
        host.path_variable(variable).map_or_else(|| self.home.join(default), Path::to_owned)
    }

    /// Makes a path that the user typed absolute, with `~` for the home folder.
    pub fn expand(&self, path: &Path, from: &Path) -> PathBuf {
        path.strip_prefix("~").map_or_else(|_| from.join(path), |rest| self.home.join(rest))
    }
}
