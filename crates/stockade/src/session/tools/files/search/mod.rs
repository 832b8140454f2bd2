//! Finds files by name, and lines by a regular expression.

mod ignores;
mod lines;
mod names;
mod parallel;
pub mod walk;

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stockade_policy::Kind;
use stockade_policy::files::Access;

use self::lines::LineSearch;
pub use self::names::NameFilter;
use self::parallel::{Budget, Weighed, collect};
use self::walk::{Walk, WalkOptions};
use super::{failed, path_argument};
use crate::{Error, Session};

const DEFAULT_LIMIT: usize = 1000;
const MAX_LIMIT: usize = 100_000;

/// A search for lines. Like ripgrep it passes over ignored files, dotfiles, binary files and symlinks.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Search {
    pub(crate) pattern: String,
    pub(crate) path: Option<PathBuf>,
    pub(crate) glob: Option<String>,
    pub(crate) limit: Option<usize>,
    pub(crate) literal: bool,
    pub(crate) ignore_case: bool,
    pub(crate) context: usize,
    pub(crate) files_only: bool,
    pub(crate) dotfiles: bool,
    pub(crate) ignored: bool,
}

impl Search {
    /// `pattern` is a regular expression in ripgrep's syntax, which matches within a line.
    pub fn new(pattern: impl Into<String>) -> Self {
        Self { pattern: pattern.into(), ..Self::default() }
    }

    /// Searches this folder or file instead of the workspace.
    pub fn path(self, path: impl Into<PathBuf>) -> Self {
        Self { path: Some(path.into()), ..self }
    }

    /// Searches only the files that a [`Glob`] with this pattern finds.
    pub fn glob(self, pattern: impl Into<String>) -> Self {
        Self { glob: Some(pattern.into()), ..self }
    }

    /// Gives at most this many matches, instead of 1,000.
    pub fn limit(self, matches: usize) -> Self {
        Self { limit: Some(matches), ..self }
    }

    /// Takes the pattern as plain text.
    pub fn literal(self, literal: bool) -> Self {
        Self { literal, ..self }
    }

    /// Matches letters in either case.
    pub fn ignore_case(self, ignore_case: bool) -> Self {
        Self { ignore_case, ..self }
    }

    /// Also gives this many lines before and after each match, up to 100.
    pub fn context(self, lines: usize) -> Self {
        Self { context: lines, ..self }
    }

    /// Gives only the first match of each file.
    pub fn files_only(self, files_only: bool) -> Self {
        Self { files_only, ..self }
    }

    /// Also searches the files and folders whose names start with a dot, except `.git`.
    pub fn dotfiles(self, dotfiles: bool) -> Self {
        Self { dotfiles, ..self }
    }

    /// Also searches what ignore files exclude.
    pub fn ignored(self, ignored: bool) -> Self {
        Self { ignored, ..self }
    }
}

/// A search for files by name. It passes over ignored files, dotfiles and symlinks.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Glob {
    pub(crate) pattern: String,
    pub(crate) path: Option<PathBuf>,
    pub(crate) limit: Option<usize>,
    pub(crate) dotfiles: bool,
    pub(crate) ignored: bool,
}

impl Glob {
    /// A pattern without `/` matches a name at any depth. One that spells a leading dot finds dotfiles.
    pub fn new(pattern: impl Into<String>) -> Self {
        Self { pattern: pattern.into(), ..Self::default() }
    }

    /// Starts at this folder instead of the workspace.
    pub fn path(self, path: impl Into<PathBuf>) -> Self {
        Self { path: Some(path.into()), ..self }
    }

    /// Gives at most this many paths, instead of 1,000.
    pub fn limit(self, paths: usize) -> Self {
        Self { limit: Some(paths), ..self }
    }

    /// Also looks at the files and folders whose names start with a dot, except `.git`.
    pub fn dotfiles(self, dotfiles: bool) -> Self {
        Self { dotfiles, ..self }
    }

    /// Also finds what ignore files exclude.
    pub fn ignored(self, ignored: bool) -> Self {
        Self { ignored, ..self }
    }
}

/// A line that matches.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Match {
    /// From the workspace, if it lies in it.
    pub path: String,
    /// Its number, from 1.
    pub line: u64,
    /// Without its end. A long line is cut to 2,000 bytes around the match, with `…` for the rest.
    pub text: String,
    /// The lines just before it, less those that an earlier match has.
    pub before: Vec<String>,
    /// The lines just after it, up to the next match.
    pub after: Vec<String>,
}

/// What a search has found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Matches {
    /// By path, then by line.
    pub matches: Vec<Match>,
    /// Whether a limit left out more.
    pub truncated: bool,
}

/// What a glob has found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Paths {
    /// Sorted. Each is from the workspace, if it lies in it.
    pub paths: Vec<String>,
    /// Whether a limit left out more.
    pub truncated: bool,
}

impl Weighed for String {
    fn bytes(&self) -> usize {
        self.len()
    }
}

impl Weighed for Match {
    fn bytes(&self) -> usize {
        let texts = [&self.path, &self.text].into_iter().chain(&self.before).chain(&self.after);
        texts.map(|text| text.len() + 1).sum()
    }
}

fn budget(limit: Option<usize>) -> Budget {
    Budget::new(limit.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT))
}

impl Session {
    /// Finds the lines that match, in the files that commands can read.
    pub fn search(&self, search: &Search) -> Result<Matches, Error> {
        let mut arguments = path_argument(search.path.as_deref().unwrap_or(".".as_ref()));
        // The pattern is left out, since one may search for a secret.
        arguments["glob"] = search.glob.clone().into();
        self.audited("fs.search", arguments, || self.find_lines(search))
    }

    /// Finds the files whose paths match, among those that commands can read.
    pub fn glob(&self, glob: &Glob) -> Result<Paths, Error> {
        let mut arguments = path_argument(glob.path.as_deref().unwrap_or(".".as_ref()));
        arguments["pattern"] = glob.pattern.clone().into();
        self.audited("fs.glob", arguments, || self.find_files(glob))
    }

    fn find_lines(&self, search: &Search) -> Result<Matches, Error> {
        let (budget, path) = (budget(search.limit), search.path.as_deref());
        let matcher = lines::matcher(search)?;
        let lines = || LineSearch::new(search, &matcher, budget);
        let file = self.files(|files| {
            let real = files.judge(Access::Read, path.unwrap_or(".".as_ref()))?.real;
            Ok((files.kind(&real) != Some(Kind::Folder)).then(|| (files.shown(&real), real)))
        })?;
        if let Some((shown, real)) = file {
            let found = lines().in_file(self.open_file(&real)?, || shown.clone());
            let (matches, truncated) = budget.cut(found.map_err(failed("search", &real))?);
            return Ok(Matches { matches, truncated });
        }
        let (dotfiles, ignored) = (search.dotfiles, search.ignored);
        let options = WalkOptions::search(path, search.glob.as_deref(), dotfiles, ignored);
        let walk = &Walk::begin(self, &options)?;
        let (matches, truncated) = collect(walk, budget, || {
            let mut lines = lines();
            move |entry| {
                let Some(file) = walk.open(entry)? else { return Ok(Vec::new()) };
                lines.in_file(file, || walk.shown(entry)).map_err(failed("search", &entry.real))
            }
        })?;
        Ok(Matches { matches, truncated })
    }

    fn find_files(&self, glob: &Glob) -> Result<Paths, Error> {
        let (path, pattern) = (glob.path.as_deref(), Some(&*glob.pattern));
        let options = WalkOptions::search(path, pattern, glob.dotfiles, glob.ignored);
        let walk = &Walk::begin(self, &options)?;
        let (paths, truncated) = collect(walk, budget(glob.limit), || {
            |entry| Ok(Vec::from_iter((!entry.is_hidden()).then(|| walk.shown(entry))))
        })?;
        Ok(Paths { paths, truncated })
    }
}
