//! Which files a git folder may have, whoever wrote them.

use std::path::{Path, PathBuf};

use stockade_fs::{Content, FileKind, as_path, resolve_from};

use super::{After, GitPart, Protected};
use crate::git::config::Config;
use crate::git::sequencer;

const LFS_HOOKS: [&str; 4] = ["post-checkout", "post-commit", "post-merge", "pre-push"];

/// The files in a git folder that no command could have written there.
pub(crate) fn unsafe_files(protected: &Protected, folder: &Path) -> Vec<(PathBuf, GitPart)> {
    use GitPart::{Index, Lock, Other, Ref, SharedIndex};
    let mut unsafe_files = Vec::new();
    stockade_fs::walk(folder, |rest, kind| {
        let rest = as_path(rest);
        let (path, Some(part)) = (folder.join(rest), GitPart::of(rest)) else { return false };
        let is_sound = || {
            Content::read(&path).is_ok_and(|it| is_harmless(protected, folder, (&path, part), &it))
        };
        match (kind, part) {
            (FileKind::Folder | FileKind::Socket, _) => {}
            (FileKind::File, Other | Lock | Ref | Index | SharedIndex) => {}
            _ => unsafe_files.extend((!is_sound()).then_some((path, part))),
        }
        ["hooks", "remotes", "branches"].iter().any(|name| rest == Path::new(name))
    });
    unsafe_files
}

/// Whether a repository that a command has made may have this file, whatever it had before.
pub(crate) fn is_harmless(
    protected: &Protected,
    folder: &Path,
    (path, part): (&Path, GitPart),
    content: &Content,
) -> bool {
    match part {
        GitPart::Hook => {
            is_from_template(protected, path, content) || is_lfs_hook(protected, path, content)
        }
        _ if content.is_symlink() => false,
        GitPart::Config => Config::parse(content.bytes.clone()).is_some_and(|config| {
            let judge = protected.judge(folder, None, &config);
            config.settings.iter().all(|setting| judge.may_set(&setting.key, &setting.value))
        }),
        // It must be what `git worktree add` writes.
        GitPart::CommonFolder => {
            let route = resolve_from(folder, as_path(content.bytes.trim_ascii_end()));
            content.bytes.is_empty()
                || route.links.is_empty()
                    && route.turns.iter().all(|turn| folder.starts_with(turn))
                    && folder.parent() == Some(&route.end.join("worktrees"))
                    && protected.area.contains(&route.end)
                    && protected.is_git_folder(&route.end, After::default())
        }
        GitPart::Instructions => {
            sequencer::sanitized(path, &content.bytes, b"").as_ref() == Some(&content.bytes)
        }
        GitPart::Hooks | GitPart::RemoteFile => false,
        GitPart::Index | GitPart::SharedIndex | GitPart::Ref | GitPart::Lock | GitPart::Other => {
            true
        }
    }
}

fn is_from_template(protected: &Protected, hook: &Path, copy: &Content) -> bool {
    let original =
        |template: &PathBuf| Content::read(&template.join("hooks").join(hook.file_name()?)).ok();
    protected.templates.iter().filter_map(original).any(|it| it.same_as(copy))
        && (!copy.is_symlink() || copy.bytes.starts_with(b"/"))
}

/// Whether it is a hook as Git LFS installs it. Its versions differ in how they word an error.
pub(crate) fn is_lfs_hook(protected: &Protected, hook: &Path, content: &Content) -> bool {
    let message = || {
        let name = LFS_HOOKS.into_iter().find(|name| hook.ends_with(name))?;
        let text = str::from_utf8(&content.bytes).ok()?;
        let text = text.strip_prefix("#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || { ")?;
        let text =
            text.trim_end().strip_suffix(&format!("\"; exit 2; }}\ngit lfs {name} \"$@\""))?;
        text.strip_prefix("echo >&2 \"").or(text.strip_prefix("printf >&2 \"\\n%s\\n\\n\" \""))
    };
    let is_plain =
        |message: &str| !message.replace("\\n", "").contains(['"', '$', '`', '\\', '\n']);
    protected.has_lfs && !content.is_symlink() && message().is_some_and(is_plain)
}
