//! Finds where a path leads, for a caller that judges the answer before using it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::overlay::Overlay;
use crate::{Inputs, aliases};

/// The kernel's own bound on symlinks in one lookup.
const MAX_LINKS: usize = 40;

/// Where a path leads, and how.
#[derive(Debug, Default)]
pub struct Route {
    /// Free of symlinks and `..` when it was looked up. It need not exist.
    pub end: PathBuf,
    /// The symlinks on the way.
    pub links: Vec<PathBuf>,
    /// The folders left again through `..`. Replacing one with a symlink would change the end.
    pub turns: Vec<PathBuf>,
}

/// Follows an absolute path. In a loop of symlinks it ends at one of them.
pub fn resolve(path: &Path) -> Route {
    resolve_from(path, path)
}

/// The same for a path that may start at `folder`. If that is in a fork, so is the end of any path
/// that leads into the real tree, as it is for the fork's commands.
pub fn resolve_from(folder: &Path, path: impl AsRef<Path>) -> Route {
    let route = follow(&folder.join(path), Overlay::of(folder).as_deref());
    let stored = |path: PathBuf| aliases::stored(&path).unwrap_or(path);
    let all = |paths: Vec<PathBuf>| paths.into_iter().map(stored).collect();
    match cfg!(target_os = "macos") {
        true => Route { end: as_stored(&route.end), ..route },
        false => Route { end: stored(route.end), links: all(route.links), turns: all(route.turns) },
    }
}

/// On macOS a name in another case leads to the same file, and `realpath` gives the stored one.
fn as_stored(path: &Path) -> PathBuf {
    let stored = path.ancestors().find_map(|above| Some((above, above.canonicalize().ok()?)));
    let Some((above, mut stored)) = stored else { return path.into() };
    stored.extend(path.iter().skip(above.iter().count()));
    stored
}

fn follow(path: &Path, overlay: Option<&Overlay>) -> Route {
    let on_host = |path: &Path| overlay.map_or(path.into(), |it| it.to_overlay(path));
    let path = &on_host(path);
    let reversed = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
    let mut route = Route::default();
    // Most paths have no symlink in them, which one look shows.
    let is_plain = match super::status(path) {
        Ok(status) => status.kind != super::FileKind::Symlink,
        Err(error) => error.kind() == std::io::ErrorKind::NotFound,
    };
    if is_plain && !path.iter().any(|name| name == "..") {
        route.end = path.components().collect();
        return route;
    }
    let mut pending = reversed(&overlay.map_or(path.into(), |it| it.to_origin(path)));
    while let Some(name) = pending.pop() {
        if name == ".." {
            route.turns.push(on_host(&route.end));
            route.end.pop();
        } else if name != "." {
            route.end.push(name);
            if route.links.len() < MAX_LINKS
                && let Ok(target) = std::fs::read_link(on_host(&route.end))
            {
                route.links.push(on_host(&route.end));
                route.end.pop();
                pending.extend(reversed(&target));
            }
        }
    }
    route.end = on_host(&route.end);
    route.links.iter().chain(&route.turns).chain([&route.end]).for_each(|it| Inputs::note(it));
    route
}
