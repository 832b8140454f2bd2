//! Searches one file for lines.

use std::io::{self, Read};

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{
    BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkContextKind, SinkError,
    SinkMatch,
};

use super::parallel::{Budget, Weighed};
use crate::{Error, Match, Search};

const MAX_CONTEXT: usize = 100;
const MAX_SHOWN_BYTES: usize = 2000;
/// A file with a longer line is passed over from there on, as a binary file is.
const MAX_LINE_BYTES: usize = 64 << 20;

pub fn matcher(search: &Search) -> Result<RegexMatcher, Error> {
    let mut builder = RegexMatcherBuilder::new();
    builder.fixed_strings(search.literal).case_insensitive(search.ignore_case);
    // In this order `$` matches before CRLF, and lines still end at LF.
    builder.multi_line(true).crlf(true).line_terminator(Some(b'\n'));
    builder.build(&search.pattern).map_err(|cause| {
        // The parser draws the place on several lines, of which the last has the cause.
        let cause = cause.to_string();
        let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
        let advice = if search.literal { "" } else { "; escape it, or set `literal`" };
        Error::invalid(format!("cannot search for {:?}: {cause}{advice}", search.pattern))
    })
}

/// Each thread has its own.
pub struct LineSearch {
    matcher: RegexMatcher,
    searcher: Searcher,
    budget: Budget,
}

impl LineSearch {
    pub fn new(search: &Search, matcher: &RegexMatcher, budget: Budget) -> Self {
        let context = search.context.min(MAX_CONTEXT);
        let searcher = SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .heap_limit(Some(MAX_LINE_BYTES))
            .before_context(context)
            .after_context(context)
            .max_matches(search.files_only.then_some(1))
            .build();
        Self { matcher: matcher.clone(), searcher, budget }
    }

    /// It stops at the first match beyond the budget. `path` is asked for only if there is a match.
    pub fn in_file(
        &mut self,
        file: impl Read,
        path: impl Fn() -> String,
    ) -> io::Result<Vec<Match>> {
        let (matches, before) = Default::default();
        let (matcher, budget) = (&self.matcher, self.budget);
        let mut found = Collector { matcher, budget, path: &path, matches, before, bytes: 0 };
        match self.searcher.search_reader(matcher, file, &mut found) {
            // Any other is about the length of a line.
            Err(error) if error.raw_os_error().is_some() => Err(error),
            _ => Ok(found.matches),
        }
    }
}

struct Collector<'a> {
    matcher: &'a RegexMatcher,
    budget: Budget,
    path: &'a dyn Fn() -> String,
    matches: Vec<Match>,
    before: Vec<String>,
    /// Of all matches but the last.
    bytes: usize,
}

impl Sink for Collector<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        let line = found.bytes();
        let first = (line.len() > MAX_SHOWN_BYTES).then(|| self.matcher.find(line)).transpose();
        let start = first.map_err(io::Error::error_message)?.flatten().map_or(0, |it| it.start());
        self.bytes += self.matches.last().map_or(0, Weighed::bytes);
        self.matches.push(Match {
            path: (self.path)(),
            line: found.line_number().unwrap_or(0),
            text: excerpt(line, start),
            before: std::mem::take(&mut self.before),
            after: Vec::new(),
        });
        Ok(self.budget.holds(self.matches.len(), self.bytes))
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext<'_>) -> io::Result<bool> {
        let lines = match (context.kind(), self.matches.last_mut()) {
            (SinkContextKind::After, Some(last)) => &mut last.after,
            _ => &mut self.before,
        };
        lines.push(excerpt(context.bytes(), 0));
        Ok(true)
    }
}

/// A line without its end, or the part of a long one around the byte `at`.
fn excerpt(line: &[u8], at: usize) -> String {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    if line.len() <= MAX_SHOWN_BYTES {
        return String::from_utf8_lossy(line).into();
    }
    let start = at.saturating_sub(MAX_SHOWN_BYTES / 10).min(line.len() - MAX_SHOWN_BYTES);
    let end = start + MAX_SHOWN_BYTES;
    let part = String::from_utf8_lossy(&line[start..end]);
    let [left, right] = [start > 0, end < line.len()].map(|is_cut| if is_cut { "…" } else { "" });
    format!("{left}{}{right}", part.trim_matches(char::REPLACEMENT_CHARACTER))
}
