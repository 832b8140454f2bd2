//! Settings that name the workspace or the home folder, where a command sees it at another path.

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

    /// The text in which no `includeIf "gitdir:…"` depends on `$HOME`, or on where the file at
    /// `path` is read from. `None` if none did.
    pub fn with_absolute_includes(&self, (path, home): (&Path, &Path)) -> Option<Vec<u8>> {
        let absolute = |key: &Key| {
            let (keyword, pattern) = folder_condition(key)?;
            let is_relative = pattern.starts_with("~/") || pattern.starts_with("./");
            let pattern = absolute_pattern(pattern, path, home).filter(|_| is_relative)?;
            Some(Key { subsection: Some(format!("{keyword}:{pattern}").into()), ..key.clone() })
        };
        let settings = self.settings.iter();
        settings.clone().any(|it| absolute(&it.key).is_some()).then(|| {
            render(
                settings.map(|it| (absolute(&it.key).unwrap_or(it.key.clone()), it.value.clone())),
            )
        })
    }

    /// The text in which each `includeIf "gitdir:…"` that holds for the `workspace` also holds where
    /// a command sees it. `None` if there is no such include. The text is that of the file at `path`.
    pub fn with_sandbox_includes(
        &self,
        (path, home): (&Path, &Path),
        workspace: &Path,
        shown: &Path,
    ) -> Option<Vec<u8>> {
        let moved = |key: &Key| {
            let (keyword, pattern) = folder_condition(key)?;
            let ignores_case = keyword == "gitdir/i";
            let pattern = absolute_pattern(pattern, path, home)?;
            let shown = glob_for(shown);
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

/// The keyword and the pattern of an include's `gitdir:` condition.
fn folder_condition(key: &Key) -> Option<(&str, &str)> {
    let condition = str::from_utf8(key.subsection.as_deref()?).ok()?.split_once(':')?;
    (key.is_include() && matches!(condition.0, "gitdir" | "gitdir/i")).then_some(condition)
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
