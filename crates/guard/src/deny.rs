//! The user's globs, which deny a path or make it read-only.

use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use stockade_policy::files::glob_for;

use crate::{Error, Result};

/// The compiled globs.
#[derive(Clone, Debug, Default)]
pub struct Deny {
    /// Each compiled glob, with the pattern that the user wrote.
    globs: Vec<(String, String)>,
    set: Option<GlobSet>,
}

impl Deny {
    /// A relative pattern starts at `workspace`.
    pub fn new(patterns: &[String], workspace: &Path) -> Result<Self> {
        if patterns.is_empty() {
            return Ok(Self::default());
        }
        let (mut builder, mut globs) = (GlobSetBuilder::new(), Vec::new());
        let ignores_case = stockade_fs::aliases::covers(workspace);
        let invalid = |pattern: &str, error: globset::Error| Error::Glob {
            pattern: pattern.into(),
            reason: error.kind().to_string(),
        };
        for pattern in patterns {
            let trimmed = pattern.trim_end_matches('/');
            let (mut base, mut rest) = (workspace, trimmed.trim_start_matches("./"));
            while let Some(below) = rest.strip_prefix("../") {
                (base, rest) = (base.parent().unwrap_or(base), below);
            }
            let prefix = match (trimmed.starts_with('/'), trimmed.contains('/')) {
                (true, _) => String::new(),
                (_, true) => format!("{}/", glob_for(base).trim_end_matches('/')),
                _ => "**/".into(),
            };
            // `dir/**` hides the folder whole, and `app/[id]` may be a path as well as a glob.
            let rest = rest.strip_suffix("/**").unwrap_or(rest);
            let mut spellings = vec![rest.to_owned(), glob_for(rest.as_ref())];
            spellings.dedup();
            for glob in spellings.iter().map(|spelling| format!("{prefix}{spelling}")) {
                let built = GlobBuilder::new(&glob)
                    .literal_separator(true)
                    .backslash_escape(true)
                    .case_insensitive(ignores_case)
                    .build();
                builder.add(built.map_err(|error| invalid(pattern, error))?);
                globs.push((glob, pattern.clone()));
            }
        }
        let set = builder.build().map_err(|error| invalid(&patterns.join(" "), error))?;
        Ok(Self { globs, set: Some(set) })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.set.is_none()
    }

    /// Whether one denies this very path.
    pub fn matches(&self, path: &Path) -> bool {
        self.set.as_ref().is_some_and(|set| set.is_match(path))
    }

    /// The first that matches this very path, as the user wrote it.
    pub(crate) fn pattern(&self, path: &Path) -> Option<&str> {
        let first = *self.set.as_ref()?.matches(path).first()?;
        Some(&self.globs.get(first)?.1)
    }

    /// The rule that denies this very path.
    pub(crate) fn rule(&self, path: &Path) -> Option<String> {
        self.pattern(path).map(|pattern| format!("denied by {pattern}"))
    }

    pub(crate) fn globs(&self) -> impl Iterator<Item = &str> {
        self.globs.iter().map(|(glob, _)| glob.as_str())
    }
}
