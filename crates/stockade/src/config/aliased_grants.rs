//! Granted folders that ignore case, such as a Windows drive beside a workspace in WSL.

use stockade_fs::aliases;
use stockade_policy::files::{Effect, Files};
use stockade_policy::{IsolationLevel, Kind};

use crate::Error;
use crate::config::Config;

/// Has their files judged by their listed names from now on. Tells whether it has found a new one.
pub fn detect(files: &Files) -> bool {
    let folders = files.grants.iter().filter(|it| it.rule.kind == Some(Kind::Folder));
    folders.filter(|it| !aliases::covers(&it.path) && aliases::detect(&it.path)).count() > 0
}

/// Refuses a hidden file that another spelling would lead to, past its mount.
pub fn check(config: &Config, files: &Files) -> Result<(), Error> {
    let exposed = files.rules().find(|(path, rule)| {
        matches!(rule.effect, Effect::Secret | Effect::Denied | Effect::Generated(_))
            && rule.kind.is_some()
            && aliases::covers(path)
            && path.parent().is_some_and(|folder| files.shows_host(folder))
    });
    match exposed.filter(|_| config.own_backend.is_none() && config.level() == IsolationLevel::Full)
    {
        Some((path, _)) => Err(Error::confining(stockade_jail::no_mounts_over_aliases(path))),
        None => Ok(()),
    }
}
