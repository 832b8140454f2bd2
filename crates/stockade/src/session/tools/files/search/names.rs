//! Selects paths by a glob, in the manner of ripgrep's `--glob`.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};

use crate::Error;

const MARKS: [char; 5] = ['*', '?', '[', '{', '\\'];

pub struct NameFilter {
    matcher: GlobMatcher,
    /// Whether it matches a name at any depth, and not a path.
    is_name: bool,
    is_negated: bool,
    /// The folder that all of its matches lie in.
    folder: String,
    /// How many names a match has at most.
    depth: usize,
    pub spells_dot: bool,
}

/// The folders at the start of a pattern that have no wildcard, and the rest.
pub fn split_folder(pattern: &str) -> (&str, &str) {
    let plain = &pattern[..pattern.find(MARKS).unwrap_or(pattern.len())];
    pattern.split_at(plain.rfind('/').map_or(0, |at| at + 1))
}

impl NameFilter {
    pub fn new(typed: &str) -> Result<Self, Error> {
        let invalid =
            |cause: &dyn std::fmt::Display| Error::invalid(format!("bad glob {typed:?}: {cause}"));
        let (pattern, is_negated) = typed.strip_prefix('!').map_or((typed, false), |it| (it, true));
        let is_name = !pattern.trim_end_matches('/').contains('/');
        let mut pattern = pattern.trim_start_matches("./").trim_start_matches('/').to_owned();
        if pattern.is_empty() || pattern.split('/').any(|name| name == "..") {
            return Err(invalid(&"it is empty or has `..`; give the folder as `path`"));
        }
        // A final slash stands for all that is in the folder.
        let is_folder = pattern.ends_with('/');
        if is_folder {
            pattern = format!("{}{pattern}**", if is_name { "**/" } else { "" });
        }
        let glob =
            GlobBuilder::new(&pattern).literal_separator(true).empty_alternates(true).build();
        let is_name = is_name && !is_folder;
        let has_any_depth = is_name || pattern.contains("**");
        Ok(Self {
            matcher: glob.map_err(|cause| invalid(cause.kind()))?.compile_matcher(),
            is_name,
            is_negated,
            folder: split_folder(&pattern).0.into(),
            depth: if has_any_depth { usize::MAX } else { pattern.split('/').count() },
            spells_dot: !is_negated && pattern.split(['/', '{', ',']).any(|it| it.starts_with('.')),
        })
    }

    /// Whether the pattern, less any `!`, matches this path from the top.
    pub fn matches(&self, path: &Path) -> bool {
        self.matcher.is_match(path.file_name().filter(|_| self.is_name).unwrap_or(path.as_os_str()))
    }

    pub fn selects_file(&self, path: &Path) -> bool {
        self.matches(path) != self.is_negated
    }

    pub fn may_select_in(&self, folder: &Path) -> bool {
        if self.is_negated {
            return !self.matches(folder);
        }
        (folder.starts_with(&self.folder) || Path::new(&self.folder).starts_with(folder))
            && (self.depth == usize::MAX || folder.iter().count() < self.depth)
    }
}
