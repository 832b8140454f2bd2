//! The ignore file that keeps git from seeing hidden files as new ones.

use stockade_fs::resolve;
use stockade_policy::within;

use crate::area::Area;
use crate::git::{self, Tracking};
use crate::{Hidden, Kind, Protection, Scope};

pub(super) fn excludes(
    scope: &Scope,
    protections: &[Protection],
    tracking: &Tracking,
    writable: &Area,
    usable: &[std::path::PathBuf],
) -> Option<Vec<u8>> {
    let hidden = || protections.iter().filter(|it| it.is_hidden());
    let untracked = hidden().filter(|it| it.kind != Kind::Hidden(Hidden::TrackedEdit));
    let mut relative = untracked
        .filter_map(|it| {
            let in_tree = tracking.locate(&it.path).map(|(_, relative)| relative);
            in_tree.or(it.path.strip_prefix(&scope.workspace).ok())
        })
        .peekable();
    relative.peek()?;
    let config = git::Repository::of(&scope.workspace)
        .and_then(|it| git::config::Config::read(&it.common.join("config")));
    let own =
        config.and_then(|config| config.last("core", "excludesfile")?.path(scope.home.as_deref()));
    // The workspace's settings are not trusted to name a file outside it.
    let own =
        own.filter(|path| within(&resolve(&scope.workspace.join(path)).end, &scope.workspace));
    // The command gets this text, so it must not come from a file that the command could choose.
    let route = own
        .as_ref()
        .or(scope.git.excludes.as_ref())
        .map(|path| resolve(&scope.workspace.join(path)))
        .filter(|route| {
            !route.links.iter().any(|link| writable.contains(link))
                && !hidden().any(|it| within(&route.end, &it.path))
        });
    let inherited = route.and_then(|route| stockade_fs::read(&route.end, git::config::LIMIT).ok());
    Some(git::excludes(
        inherited.unwrap_or_default(),
        relative,
        &usable.iter().filter_map(|it| it.file_name()).collect(),
    ))
}
