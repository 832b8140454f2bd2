//! Finds each hunk's place in a file, and makes the new content.

use std::cell::Cell;
use std::collections::BTreeMap;

use super::{BYTE_ORDER_MARK, FileChange, Format, Hunk, Line, Role, quoted, without_return};

/// Long runs of equal lines could make the search take hours.
const MAX_COMPARISONS: usize = 50_000_000;
const MAX_LINES: usize = 5_000_000;

/// What two lines may differ in. Each is tried on the whole file before the next.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Tolerance {
    Nothing,
    LineEnd,
    TrailingSpace,
    Indentation,
    /// Typographic dashes, quotes and spaces stand for those of ASCII.
    Punctuation,
}

impl Tolerance {
    /// A unified diff's added lines would have the wrong indentation, so it gets less than Codex's.
    fn all(format: Format) -> &'static [Self] {
        use Tolerance::{Indentation, LineEnd, Nothing, Punctuation, TrailingSpace};
        match format {
            Format::Unified => &[Nothing, LineEnd, TrailingSpace],
            Format::ApplyPatch => &[LineEnd, TrailingSpace, Indentation, Punctuation],
        }
    }

    fn accepts(self, found: &[u8], wanted: &Line<'_>) -> bool {
        let text = found.strip_suffix(b"\n").unwrap_or(found);
        match self {
            Self::Nothing => text == wanted.text && wanted.has_end == found.ends_with(b"\n"),
            Self::LineEnd => without_return(text) == without_return(wanted.text),
            Self::TrailingSpace => text.trim_ascii_end() == wanted.text.trim_ascii_end(),
            Self::Indentation => text.trim_ascii() == wanted.text.trim_ascii(),
            Self::Punctuation => match [text, wanted.text].map(str::from_utf8) {
                [Ok(one), Ok(other)] => {
                    one.trim().chars().map(in_ascii).eq(other.trim().chars().map(in_ascii))
                }
                _ => false,
            },
        }
    }
}

fn in_ascii(character: char) -> char {
    match character {
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        '\u{2018}'..='\u{201b}' => '\'',
        '\u{201c}'..='\u{201f}' => '"',
        '\u{a0}' | '\u{2002}'..='\u{200a}' | '\u{202f}' | '\u{205f}' | '\u{3000}' => ' ',
        other => other,
    }
}

/// Whether it has line ends, and all are CRLF.
pub fn has_crlf_ends(content: &[u8]) -> bool {
    let mut ends = memchr::memchr_iter(b'\n', content).peekable();
    ends.peek().is_some() && ends.all(|at| content[..at].ends_with(b"\r"))
}

/// The content after the hunks. An error names the hunk.
pub fn apply(change: &FileChange<'_>, content: &[u8]) -> Result<Vec<u8>, String> {
    let mut all = change.hunks.iter().flat_map(|hunk| &hunk.lines);
    // Git shows the mark, and a model doesn't.
    let is_mark_known = all.any(|line| line.text.starts_with(BYTE_ORDER_MARK));
    let text = content.strip_prefix(BYTE_ORDER_MARK).filter(|_| !is_mark_known).unwrap_or(content);
    let lines = Vec::from_iter(text.split_inclusive(|&byte| byte == b'\n').take(MAX_LINES + 1));
    if lines.len() > MAX_LINES {
        return Err(format!("it has over {MAX_LINES} lines"));
    }
    let comparisons = Cell::new(0);
    let mut file = File { lines, format: change.format, placed: BTreeMap::new(), comparisons };
    let (mut cursor, mut drift) = (0, 0);
    for (number, hunk) in (1..).zip(&change.hunks) {
        let expected = hunk.position.map(|at| at.saturating_add_signed(drift));
        let failure = |cause| format!("hunk {number} of {} {cause}", change.hunks.len());
        let place = file.locate(hunk, cursor, expected).map_err(failure)?;
        drift = hunk.position.map_or(drift, |at| place.start.wrapping_sub(at) as isize);
        cursor = if place.length > 0 { place.start + place.length } else { cursor };
        file.placed.insert((place.start, place.length, number), place);
    }
    let mut result = content[..content.len() - text.len()].to_vec();
    result.extend(file.rewritten(has_crlf_ends(text)));
    Ok(result)
}

struct File<'a> {
    /// With their ends.
    lines: Vec<&'a [u8]>,
    format: Format,
    /// By start, length and number.
    placed: BTreeMap<(usize, usize, usize), Place<'a>>,
    comparisons: Cell<usize>,
}

struct Place<'a> {
    start: usize,
    /// How many of the file's lines it covers.
    length: usize,
    lines: &'a [Line<'a>],
    /// Whether the patch has shown that it knows the file's line ends.
    is_exact: bool,
}

impl<'a> File<'a> {
    fn locate(
        &self,
        hunk: &'a Hunk<'a>,
        mut cursor: usize,
        expected: Option<usize>,
    ) -> Result<Place<'a>, String> {
        for &text in &hunk.anchors {
            let anchor = [Line { role: Role::Context, text, has_end: true }];
            let missing =
                || format!("follows {}, which is not found after line {cursor}", quoted(text));
            cursor = self.find(&anchor, || cursor..self.lines.len()).ok_or_else(missing)?.start + 1;
        }
        let mut lines = &hunk.lines[..];
        if lines.is_empty() && hunk.anchors.is_empty() && !hunk.is_at_end {
            return Err("has no lines".into());
        }
        loop {
            let length = lines.iter().filter(|line| line.role != Role::Added).count();
            if length == 0 {
                let anchored = (!hunk.anchors.is_empty() && !hunk.is_at_end).then_some(cursor);
                let start = expected.or(anchored).unwrap_or(self.lines.len());
                return match start <= self.lines.len() && self.is_free(start, 0) {
                    true => Ok(Place { start, length, lines, is_exact: false }),
                    false => Err(format!(
                        "adds lines after line {start}, which is past the end or in another hunk"
                    )),
                };
            }
            let (count, last) = (self.lines.len(), self.lines.len().saturating_sub(length));
            let at_end = hunk.is_at_end.then(|| self.find(lines, || last..=last)).flatten();
            let found = at_end.or_else(|| match (expected, self.format) {
                // Models repeat the last `@@` line as context.
                (_, Format::ApplyPatch) => self.find(lines, || cursor..count).or_else(|| {
                    self.find(lines, || (cursor.saturating_sub(1)..cursor).take(hunk.anchors.len()))
                }),
                _ if hunk.is_at_end => None,
                (Some(expected), _) => {
                    self.find(lines, || nearest_first(expected.min(count), count))
                }
                (None, _) => self.find(lines, || (cursor..count).chain(0..cursor)),
            });
            match (found, lines) {
                (Some(place), _)
                    if (expected, self.format) == (None, Format::Unified) && !hunk.is_at_end =>
                {
                    return self.disambiguate(place, hunk.section);
                }
                (Some(place), _) => return Ok(place),
                // It may stand for the file's last line end, or only lead up to the next hunk.
                (None, [rest @ .., Line { role: Role::Context, text: [], .. }])
                    if length > 1 || self.format == Format::ApplyPatch =>
                {
                    lines = rest
                }
                (None, _) => return Err(self.mismatch(lines, cursor)),
            }
        }
    }

    /// For a hunk with no line number. If it matches elsewhere too, its header must name a line.
    fn disambiguate(&self, place: Place<'a>, section: &[u8]) -> Result<Place<'a>, String> {
        let count = self.lines.len();
        let other = self.find(place.lines, || (0..count).filter(|&at| at != place.start));
        let Some(other) = other.filter(|other| other.is_exact || !place.is_exact) else {
            return Ok(place);
        };
        let is_named = |line: &&[u8]| !section.is_empty() && line.trim_ascii().starts_with(section);
        let named = self.lines.iter().position(is_named);
        named.and_then(|named| self.find(place.lines, || named..count)).ok_or_else(|| {
            let (one, other) = (place.start + 1, other.start + 1);
            format!("matches at lines {one} and {other}; give it line numbers or more context")
        })
    }

    /// The first of `starts` at which the file has the old side of `lines`.
    fn find<'l, I: Iterator<Item = usize>>(
        &self,
        lines: &'l [Line<'l>],
        starts: impl Fn() -> I,
    ) -> Option<Place<'l>> {
        let old = old_side(lines);
        Tolerance::all(self.format).iter().find_map(|&tolerance| {
            let start = starts().take_while(|_| !self.is_exhausted()).find(|&start| {
                self.agreement(&old, start, tolerance) == old.len()
                    && self.is_free(start, old.len())
            })?;
            let is_exact = tolerance == Tolerance::Nothing;
            Some(Place { start, length: old.len(), lines, is_exact })
        })
    }

    /// How many of the `old` lines the file has from `start` on.
    fn agreement(&self, old: &[&Line<'_>], start: usize, tolerance: Tolerance) -> usize {
        let pairs = self.lines[start..].iter().zip(old);
        let count = pairs.take_while(|(found, wanted)| tolerance.accepts(found, wanted)).count();
        self.comparisons.set(self.comparisons.get() + count + 1);
        count
    }

    fn is_exhausted(&self) -> bool {
        self.comparisons.get() > MAX_COMPARISONS
    }

    fn is_free(&self, start: usize, length: usize) -> bool {
        let before = self.placed.range(..(start + length, 0, 0)).next_back();
        before.is_none_or(|(_, other)| other.start + other.length <= start)
    }

    /// Says where the file comes closest, and how it differs there.
    fn mismatch(&self, lines: &[Line<'_>], cursor: usize) -> String {
        let (old, loosest) = (old_side(lines), Tolerance::all(self.format).last());
        let loosest = loosest.copied().unwrap_or(Tolerance::Nothing);
        let starts = (0..self.lines.len()).rev().take_while(|_| !self.is_exhausted());
        let agreements = starts.map(|start| (self.agreement(&old, start, loosest), start));
        let (count, start) = agreements.max_by_key(|(count, _)| *count).unwrap_or((0, 0));
        if self.is_exhausted() {
            return "takes too long to find among so many like lines".into();
        }
        let Some(wanted) = old.get(count).map(|line| quoted(line.text)) else {
            let cause = match start < cursor {
                true => "which is in or before an earlier hunk",
                false => "but must reach the end of the file",
            };
            return format!("matches at line {}, {cause}", start + 1);
        };
        let line = start + count + 1;
        match self.lines.get(start + count).map(|it| quoted(it.trim_ascii_end())) {
            _ if count == 0 => format!("does not match: the file has no line {wanted}"),
            Some(found) => {
                format!("does not match: it expects {wanted}, and line {line} is {found}")
            }
            None => format!("does not match: it expects {wanted} after the file's last line"),
        }
    }

    fn rewritten(&self, is_crlf: bool) -> Vec<u8> {
        let (mut result, mut next) = (Vec::new(), 0);
        let usual_end: &[u8] = if is_crlf { b"\r\n" } else { b"\n" };
        let mut push = |text: &[u8], end: &[u8]| {
            // What was the last line is so no longer.
            if result.last().is_some_and(|last| *last != b'\n') {
                result.extend_from_slice(usual_end);
            }
            result.extend_from_slice(text);
            result.extend_from_slice(end);
        };
        for place in self.placed.values() {
            self.lines[next..place.start].iter().for_each(|line| push(line, b""));
            next = place.start;
            let first = self.lines.get(next).filter(|it| place.length > 0 && it.ends_with(b"\n"));
            let adds_return = !place.is_exact && first.map_or(is_crlf, |it| it.ends_with(b"\r\n"));
            for line in place.lines {
                match line.role {
                    Role::Context => push(self.lines[next], b""),
                    Role::Removed => {}
                    Role::Added if !line.has_end => push(line.text, b""),
                    Role::Added if adds_return => push(without_return(line.text), b"\r\n"),
                    Role::Added => push(line.text, b"\n"),
                }
                next += usize::from(line.role != Role::Added);
            }
        }
        self.lines[next..].iter().for_each(|line| push(line, b""));
        result
    }
}

fn old_side<'l>(lines: &'l [Line<'l>]) -> Vec<&'l Line<'l>> {
    lines.iter().filter(|line| line.role != Role::Added).collect()
}

/// The numbers below `count`, by their distance from `middle`.
fn nearest_first(middle: usize, count: usize) -> impl Iterator<Item = usize> {
    let pairs = (0..count).map(move |it| [Some(middle + it), middle.checked_sub(it + 1)]);
    pairs.flatten().flatten().filter(move |at| *at < count)
}
