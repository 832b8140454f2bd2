//! Gives the absolute paths that git writes under `--workspace-at` the host's spelling, before they
//! are judged. That spelling works in the sandbox too.

use std::path::Path;

use stockade_fs::{Content, as_bytes, as_path};
use stockade_policy::files::Placement;

use crate::git::config::Config;
use crate::protected::{Class, GitPart, Protected};

/// Whether this is a file of paths that would need no verdict but for the workspace's placement.
pub(super) fn is_path_list(protected: &Protected, path: &Path, class: &Class) -> bool {
    protected.placement.path().is_some()
        && matches!(class, Class::Git(_, GitPart::Other))
        && (path.ends_with("objects/info/alternates")
            || path.ends_with("gitdir") && path.parent().is_some_and(Protected::is_linked))
}

/// What to put at `path` for `content`, in place of the `present`.
pub(super) fn respelled(
    protected: &Protected,
    (path, class): (&Path, &Class),
    content: Content,
    present: Option<&Content>,
) -> Content {
    let placement = &protected.placement;
    if placement.path().is_none() || content.is_symlink() {
        return content;
    }
    let earlier = present.map_or(&[][..], |it| &it.bytes);
    let bytes = match class {
        Class::DotGit => Some(in_lines(&content.bytes, b"gitdir: ", placement)),
        Class::Git(_, GitPart::Config) => Config::parse(content.bytes.clone())
            .zip(Config::parse(earlier.into()))
            .and_then(|(config, earlier)| config.with_host_paths(&earlier, placement)),
        _ => is_path_list(protected, path, class).then(|| in_lines(&content.bytes, b"", placement)),
    };
    Content { bytes: bytes.unwrap_or(content.bytes), ..content }
}

/// Respells the path that follows `prefix` in each line.
fn in_lines(text: &[u8], prefix: &[u8], placement: &Placement) -> Vec<u8> {
    let lines = text.split(|&byte| byte == b'\n').map(|line| match line.strip_prefix(prefix) {
        Some(path) => [prefix, as_bytes(&placement.to_host(as_path(path)))].concat(),
        None => line.into(),
    });
    Vec::from_iter(lines).join(&b'\n')
}
