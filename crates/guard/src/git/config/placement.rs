//! Settings that name the workspace by a path, under `--workspace-at`.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use stockade_fs::{as_bytes, as_path};
use stockade_policy::files::{Placement, glob_for};

use super::{Config, Key, Setting, Value, render};

impl Config {
    /// The text with the host's spelling of each path that a command has added since `earlier`.
    /// `None` if there is no such path.
    pub fn with_host_paths(&self, earlier: &Self, placement: &Placement) -> Option<Vec<u8>> {
        let respelled = |Setting { key, value, .. }: &Setting| {
            let value = value.as_deref()?;
            let is_path = key.url_of().is_some() || key.is("core", "worktree");
            let path = value.strip_prefix(b"file://").unwrap_or(value);
            let is_known = |old: &Setting| old.key == *key && old.value.as_deref() == Some(value);
            (is_path && placement.covers(as_path(path)) && !earlier.settings.iter().any(is_known))
                .then(|| {
                    let scheme = &value[..value.len() - path.len()];
                    [scheme, as_bytes(&placement.to_host(as_path(path)))].concat()
                })
        };
        let settings = self.settings.iter();
        settings.clone().any(|it| respelled(it).is_some()).then(|| {
            render(settings.map(|it| (it.key.clone(), respelled(it).or_else(|| it.value.clone()))))
        })
    }

    /// The text in which each `includeIf "gitdir:…"` that holds for the `workspace` also holds where
    /// a command sees it. `None` if there is no such include. The text is that of the file at `path`.
    pub fn with_sandbox_includes(
        &self,
        (path, home): (&Path, &Path),
        workspace: &Path,
        placement: &Placement,
    ) -> Option<Vec<u8>> {
        let moved = |key: &Key| {
            let condition = str::from_utf8(key.subsection.as_deref()?).ok()?;
            let (keyword, pattern) = condition.split_once(':').filter(|_| key.is_include())?;
            let ignores_case = ["gitdir", "gitdir/i"].iter().position(|it| *it == keyword)? == 1;
            let pattern = absolute_pattern(pattern, path, home)?;
            let shown = glob_for(placement.path()?);
            let moved = match pattern.strip_prefix(&format!("{}/", glob_for(workspace))) {
                Some(rest) => format!("{shown}/{rest}"),
                None => {
                    let mut glob = GlobBuilder::new(&pattern);
                    let glob = glob.literal_separator(true).case_insensitive(ignores_case).build();
                    let rest = if pattern.ends_with("**") { "**" } else { ".git" };
                    let holds = glob.ok()?.compile_matcher().is_match(workspace.join(".git"));
                    holds.then(|| format!("{shown}/{rest}"))?
                }
            };
            Some(Key { subsection: Some(format!("{keyword}:{moved}").into()), ..key.clone() })
        };
        let mut settings: Vec<(Key, Value)> = Vec::new();
        for Setting { key, value, .. } in &self.settings {
            let keys = [key.clone()].into_iter().chain(moved(key));
            settings.extend(keys.map(|key| (key, value.clone())));
        }
        (settings.len() > self.settings.len()).then(|| render(settings))
    }
}

/// The pattern of a `gitdir:` condition in the file at `path`, completed as git does.
fn absolute_pattern(pattern: &str, path: &Path, home: &Path) -> Option<String> {
    let real = |folder: &Path| -> PathBuf { stockade_fs::resolve(folder).end };
    let whole = match pattern.split_once('/') {
        Some(("", _)) => pattern.into(),
        Some(("~", rest)) => format!("{}/{rest}", glob_for(&real(home))),
        Some((".", rest)) => format!("{}/{rest}", glob_for(real(path).parent()?)),
        _ => format!("**/{pattern}"),
    };
    Some(if whole.ends_with('/') { whole + "**" } else { whole })
}
