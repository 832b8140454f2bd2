//! Finds files by name, and lines by a regular expression.

mod ignores;
mod lines;
mod names;
mod parallel;
pub mod walk;

use stockade_policy::Kind;
use stockade_policy::files::Access;

use self::lines::LineSearch;
pub use self::names::NameFilter;
use self::parallel::{Budget, Weighed, collect};
use self::walk::{Walk, WalkOptions};
use super::{failed, path_argument};
use crate::{Error, Glob, Match, Matches, Paths, Search, Session};

const DEFAULT_LIMIT: usize = 1000;
const MAX_LIMIT: usize = 100_000;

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
