//! Matches a request's path, in each of the ways that servers read one.
//!
//! A path is passed on as it was sent, since signatures cover its spelling. Where servers differ on
//! what it means, a grant must cover every reading, and a deny needs only one.

use percent_encoding::percent_decode_str;

/// A pattern's `*`. No decoded path holds a control character.
const STAR: &str = "\0";
const ANY_SEGMENTS: &str = "\0\0";

// A reading is a set of these.
/// An escaped `?` or `#` ends the path, as behind a gateway that decodes it.
const ENDS_AT_MARK: usize = 1;
/// An escaped slash divides segments.
const SPLITS: usize = 2;
/// Doubled and trailing slashes don't count.
const DROPS_EMPTY: usize = 4;
/// The escaped slash of npm's `@scope%2fname` divides segments. It is the highest bit.
const SPLITS_SCOPED: usize = 8;
const READINGS: usize = 16;

/// The decoded segments of each reading, or of one if they can't differ.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Path(Vec<Vec<String>>);

/// A path in which `*` is any part of a segment, and `**` any number of segments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathPattern(Path);

impl Path {
    /// An error says why the path is too unclear to be judged.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        Self::read(text, decode)
    }

    fn read(
        text: &str,
        decode: fn(&str) -> Result<String, &'static str>,
    ) -> Result<Self, &'static str> {
        let rest = text.strip_prefix('/').ok_or("the path doesn't start with a slash")?;
        if rest.contains(['?', '#']) {
            return Err("the path has a query or a fragment");
        }
        let segments = rest.split('/').map(decode).collect::<Result<Vec<_>, _>>()?;
        // A URL parser takes what follows for a host.
        if segments.join("/").starts_with('/') {
            return Err("the path starts with two slashes");
        }
        let is_plain = segments.iter().all(|it| !it.is_empty() && !it.contains(['/', '?', '#']));
        let readings = match is_plain {
            true => vec![segments],
            false => (0..READINGS).map(|reading| reread(&segments, reading)).collect(),
        };
        let is_dots = |it: &String| it.contains('.') && it.chars().all(|c| matches!(c, '.' | ' '));
        if readings.iter().flatten().any(is_dots) {
            return Err("the path has a dot segment");
        }
        Ok(Self(readings))
    }

    fn reading(&self, reading: usize) -> &[String] {
        &self.0[reading % self.0.len()]
    }
}

impl PathPattern {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let with_stars = |segment: &str| match segment.contains("**") && segment != "**" {
            true => Err("`**` stands alone between slashes"),
            false => Ok(segment.split('*').map(decode).collect::<Result<Vec<_>, _>>()?.join(STAR)),
        };
        Path::read(text, with_stars).map(Self)
    }

    /// As a grant. A scoped name may be taken for one segment or for two.
    pub fn covers(&self, path: &Path) -> bool {
        let fits = |reading| matches(self.0.reading(reading), path.reading(reading));
        match self.readings_with(path) {
            1 => fits(0),
            _ => (0..SPLITS_SCOPED).all(fits) || (SPLITS_SCOPED..READINGS).all(fits),
        }
    }

    /// As a deny, which also holds for a server that ignores case and a name's trailing dots.
    pub fn denies(&self, path: &Path) -> bool {
        let folded = |segments: &[String]| {
            let fold = |it: &String| it.trim_end_matches(['.', ' ']).to_uppercase().to_lowercase();
            Vec::from_iter(segments.iter().map(fold))
        };
        (0..self.readings_with(path)).any(|reading| {
            let (pattern, path) = (self.0.reading(reading), path.reading(reading));
            matches(pattern, path) || matches(&folded(pattern), &folded(path))
        })
    }

    fn readings_with(&self, path: &Path) -> usize {
        self.0.0.len().max(path.0.len())
    }
}

/// Refuses what servers take apart in too many ways.
fn decode(segment: &str) -> Result<String, &'static str> {
    let is_escape = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    if !segment.split('%').skip(1).all(is_escape) {
        return Err("the path has a broken escape");
    }
    let decoded = percent_decode_str(segment).decode_utf8().or(Err("the path is not UTF-8"))?;
    if decoded.split('%').skip(1).any(is_escape) {
        Err("the path is escaped twice")
    } else if decoded.contains(|c: char| c.is_control() || matches!(c, '\\' | ';')) {
        Err("the path has a backslash, a semicolon or a control character")
    } else {
        Ok(decoded.into_owned())
    }
}

fn reread(segments: &[String], reading: usize) -> Vec<String> {
    let mut read = Vec::new();
    for segment in segments {
        let mark = segment.find(['?', '#']).filter(|_| reading & ENDS_AT_MARK != 0);
        let segment = &segment[..mark.unwrap_or(segment.len())];
        let is_scoped = segment.starts_with('@') && segment.matches('/').count() == 1;
        match reading & if is_scoped { SPLITS_SCOPED } else { SPLITS } {
            0 => read.push(segment.to_owned()),
            _ => read.extend(segment.split('/').map(str::to_owned)),
        }
        if mark.is_some() {
            break;
        }
    }
    read.retain(|segment| reading & DROPS_EMPTY == 0 || !segment.is_empty());
    read
}

fn matches(pattern: &[String], path: &[String]) -> bool {
    let fits = |pattern: &String, segment: &String| {
        let is_star = |byte: &u8| STAR.as_bytes().contains(byte);
        pattern.is_empty() == segment.is_empty()
            && wildcard(pattern.as_bytes(), segment.as_bytes(), is_star, u8::eq)
    };
    wildcard(pattern, path, |segment| segment == ANY_SEGMENTS, fits)
}

/// Only the latest star is ever widened, so the time is at most the product of the lengths.
fn wildcard<T>(
    pattern: &[T],
    items: &[T],
    is_star: impl Fn(&T) -> bool,
    fits: impl Fn(&T, &T) -> bool,
) -> bool {
    let (mut at, mut item, mut after_star) = (0, 0, None);
    while item < items.len() {
        match (pattern.get(at), after_star) {
            (Some(part), _) if is_star(part) => (at, after_star) = (at + 1, Some((at + 1, item))),
            (Some(part), _) if fits(part, &items[item]) => (at, item) = (at + 1, item + 1),
            (_, Some((again, from))) => {
                (at, item, after_star) = (again, from + 1, Some((again, from + 1)));
            }
            (_, None) => return false,
        }
    }
    pattern[at..].iter().all(is_star)
}
