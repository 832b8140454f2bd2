//! `search` and `glob`.

use schemars::JsonSchema;
use serde::Deserialize;

use super::files::{PAGE_BYTES, count};
use super::{Arguments, Context, Work, reply, unasked};
use crate::{Error, Match, Matches, Paths, Session, ToolResult};

const DEFAULT_MATCHES: usize = 100;
const DEFAULT_PATHS: usize = 200;

/// Finds lines by a regular expression, as ripgrep does, and gives `path:line:text`. It passes over
/// binary files, `.git` and what ignore files exclude.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    /// In ripgrep's syntax. It matches within one line.
    pattern: String,
    /// A folder or a file. The default is the workspace.
    path: Option<String>,
    /// Only the files that match this, such as `*.py` or `src/**/*.{ts,tsx}`.
    glob: Option<String>,
    /// Takes the pattern as plain text.
    literal: Option<bool>,
    /// Matches letters in either case.
    ignore_case: Option<bool>,
    /// Lines to show before and after each match.
    context: Option<usize>,
    /// Gives only the paths of the files that match.
    files_only: Option<bool>,
    /// Also searches what ignore files exclude.
    ignored: Option<bool>,
    /// The most matches to give. The default is 100.
    limit: Option<usize>,
}

impl Search {
    fn run(self, session: &Session) -> Result<ToolResult, Error> {
        let search = crate::Search {
            pattern: self.pattern,
            path: self.path.filter(|it| !it.is_empty()).map(Into::into),
            glob: self.glob.filter(|it| !it.is_empty()),
            limit: self.limit.or(Some(DEFAULT_MATCHES)),
            literal: self.literal == Some(true),
            ignore_case: self.ignore_case == Some(true),
            context: self.context.unwrap_or(0),
            files_only: self.files_only == Some(true),
            dotfiles: true,
            ignored: self.ignored == Some(true),
        };
        let Matches { mut matches, truncated } = session.search(&search)?;
        let show =
            |it: &Match| if search.files_only { format!("{}\n", it.path) } else { lines_of(it) };
        let (text, truncated) = page(&mut matches, truncated, ["match", "matches"], show);
        Ok(reply::unabridged(text, Matches { matches, truncated }))
    }
}

fn lines_of(Match { path, line, text, before, after }: &Match) -> String {
    let texts = before.iter().chain([text]).chain(after);
    let numbered = (line - before.len() as u64..).zip(texts).map(|(number, text)| {
        let mark = if number == *line { ':' } else { '-' };
        format!("{path}{mark}{number}{mark}{text}\n")
    });
    numbered.collect()
}

/// Keeps the results that fit a page. Gives their text, and whether there are more.
fn page<T>(
    results: &mut Vec<T>,
    truncated: bool,
    nouns: [&str; 2],
    show: impl Fn(&T) -> String,
) -> (String, bool) {
    let (mut text, mut kept) = (String::new(), 0);
    for shown in results.iter().map(show) {
        if text.len() + shown.len() > PAGE_BYTES as usize {
            break;
        }
        (text, kept) = (text + &shown, kept + 1);
    }
    let (is_full, first) = (kept < results.len(), count(kept as u64, nouns));
    results.truncate(kept);
    let advice = "narrow the pattern or `path`";
    text += &match (is_full, truncated) {
        (true, _) => format!("(only {first} fit, and there are more; {advice})"),
        (_, true) => {
            format!("(stopped after {first}, and there are more; {advice}, or raise `limit`)")
        }
        _ if kept == 0 => format!("(no {})", nouns[1]),
        _ => String::new(),
    };
    (text, is_full || truncated)
}

impl Arguments for Search {
    fn plan(self, _: &Context) -> Result<Work, Error> {
        unasked(move |context| self.run(&context.session))
    }
}

/// Finds files by name, sorted. It passes over `.git` and what ignore files exclude.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Glob {
    /// Such as `src/**/*.rs`. One without `/` matches a name at any depth.
    pattern: String,
    /// The folder that the pattern starts at. The default is the workspace.
    path: Option<String>,
    /// Also finds what ignore files exclude.
    ignored: Option<bool>,
    /// The most paths to give. The default is 200.
    limit: Option<usize>,
}

impl Arguments for Glob {
    fn plan(self, _: &Context) -> Result<Work, Error> {
        let glob = crate::Glob {
            pattern: self.pattern,
            path: self.path.filter(|it| !it.is_empty()).map(Into::into),
            limit: self.limit.or(Some(DEFAULT_PATHS)),
            dotfiles: true,
            ignored: self.ignored == Some(true),
        };
        unasked(move |context| {
            let Paths { mut paths, truncated } = context.session.glob(&glob)?;
            let (text, truncated) =
                page(&mut paths, truncated, ["file", "files"], |it| format!("{it}\n"));
            Ok(reply::unabridged(text, Paths { paths, truncated }))
        })
    }
}
