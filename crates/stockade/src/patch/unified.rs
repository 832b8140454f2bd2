//! Reads unified diffs, with git's headers or without.

use std::path::{Path, PathBuf};

use stockade_fs::as_path;

use super::{Action, FileChange, Format, Hunk, Line, Malformed, Mode, Role, quoted};

const GIT_HEADER: &[u8] = b"diff --git ";
const NO_FILE: &[u8] = b"/dev/null";

pub(super) fn begins(line: &[u8]) -> bool {
    line.starts_with(GIT_HEADER) || line.starts_with(b"--- ")
}

pub(super) fn parse<'a>(
    lines: &[&'a [u8]],
    first: usize,
) -> Result<Vec<FileChange<'a>>, Malformed> {
    let (mut reader, mut changes) = (Reader { lines, at: first }, Vec::new());
    // A commit's message or a model's remarks may have lines that look like a hunk's.
    let mut is_prose = true;
    while let Some(&line) = lines.get(reader.at) {
        if line.starts_with(GIT_HEADER) || reader.has_names_at(reader.at) {
            changes.push(reader.file()?);
            is_prose = false;
            continue;
        }
        is_prose |= line == b"-- "
            || ["```", "From ", "commit "].iter().any(|it| line.starts_with(it.as_bytes()));
        if line.starts_with(b"@@") || !is_prose && matches!(line, [b'+' | b'-', ..]) {
            return Err(reader.wrong("is in no hunk; a line before it lacks its space, `-` or `+`"));
        }
        if line.starts_with(b"Binary files ") && line.ends_with(b" differ") {
            return Err(reader.wrong(BINARY));
        }
        reader.at += 1;
    }
    Ok(changes)
}

/// The starts of the lines that end a hunk.
const AFTER_HUNK: &[&str] = &["@@", "--- ", "diff ", "Index: ", "```", "*** End", "EOF"];

const BINARY: &str = "changes a binary file; write the file, or use `git apply`";

struct Reader<'l, 'a> {
    lines: &'l [&'a [u8]],
    at: usize,
}

/// What the lines above a file's hunks say.
#[derive(Default)]
struct Headers {
    /// From `diff --git`, and then from `---` and `+++`. They have their prefixes.
    git: Option<[Vec<u8>; 2]>,
    names: Option<[Vec<u8>; 2]>,
    action: Option<Action>,
    to: Option<PathBuf>,
    mode: Option<Mode>,
}

impl<'a> Reader<'_, 'a> {
    fn wrong(&self, cause: &str) -> Malformed {
        let at = self.at.min(self.lines.len() - 1);
        Malformed(at, format!("({}) {cause}", quoted(self.lines[at])))
    }

    fn starts_at(&self, at: usize, start: &[u8]) -> bool {
        self.lines.get(at).is_some_and(|line| line.starts_with(start))
    }

    fn has_names_at(&self, at: usize) -> bool {
        [&b"--- "[..], b"+++ ", b"@@"].iter().zip(at..).all(|(start, at)| self.starts_at(at, start))
    }

    fn file(&mut self) -> Result<FileChange<'a>, Malformed> {
        let (first, is_git) = (self.at, self.starts_at(self.at, GIT_HEADER));
        let mut headers = if is_git { self.git_headers()? } else { Headers::default() };
        if self.starts_at(self.at, b"--- ") && self.starts_at(self.at + 1, b"+++ ") {
            headers.names = Some([0, 1].map(|next| name(&self.lines[self.at + next][4..])));
            self.at += 2;
        }
        let mut hunks = Vec::new();
        while self.starts_at(self.at, b"@@") {
            hunks.push(self.hunk(is_git)?);
        }
        let mode = headers.mode;
        let unnamed = || Malformed(first, format!("({}) names no file", quoted(self.lines[first])));
        let (path, action) = headers.resolve().ok_or_else(unnamed)?;
        // A new file has no context, so these are empty lines that lack their `+`.
        for line in
            hunks.iter_mut().flat_map(|it| &mut it.lines).filter(|_| action == Action::Create)
        {
            line.role = if line.text.is_empty() && line.role == Role::Context {
                Role::Added
            } else {
                line.role
            };
        }
        Ok(FileChange { path, action, mode, hunks, format: Format::Unified })
    }

    fn git_headers(&mut self) -> Result<Headers, Malformed> {
        let git = name_pair(&self.lines[self.at][GIT_HEADER.len()..]);
        let mut headers = Headers { git, ..Headers::default() };
        self.at += 1;
        while let Some(&line) = self.lines.get(self.at) {
            let after = |start: &str| line.strip_prefix(start.as_bytes());
            let path = |start| after(start).map(|text| as_path(&name(text)).to_owned());
            if let Some(mode) = after("new file mode ") {
                (headers.action, headers.mode) = (Some(Action::Create), Some(self.mode(mode)?));
            } else if let Some(mode) = after("deleted file mode ") {
                (headers.action, headers.mode) = (Some(Action::Delete), Some(self.mode(mode)?));
            } else if let Some(mode) = after("new mode ") {
                headers.mode = Some(self.mode(mode)?);
            } else if let Some(index) = after("index ") {
                // It ends with the mode if that stays the same.
                let mode =
                    index.split(|&it| it == b' ').nth(1).map(|it| self.mode(it)).transpose()?;
                headers.mode = headers.mode.or(mode.filter(|it| *it == Mode::Symlink));
            } else if let Some(from) = path("rename from ") {
                headers.action = Some(Action::MoveFrom(from));
            } else if let Some(from) = path("copy from ") {
                headers.action = Some(Action::CopyFrom(from));
            } else if let Some(to) = path("rename to ").or_else(|| path("copy to ")) {
                headers.to = Some(to);
            } else if after("GIT binary patch").or(after("Binary files ")).is_some() {
                return Err(self.wrong(BINARY));
            } else if after("old mode ")
                .or(after("similarity "))
                .or(after("dissimilarity "))
                .is_none()
            {
                break;
            }
            self.at += 1;
        }
        Ok(headers)
    }

    fn mode(&self, digits: &[u8]) -> Result<Mode, Malformed> {
        match digits.trim_ascii() {
            b"100644" | b"100664" => Ok(Mode::File),
            b"100755" => Ok(Mode::Executable),
            b"120000" => Ok(Mode::Symlink),
            _ => Err(self.wrong("has a mode that is no file's or symlink's")),
        }
    }

    fn hunk(&mut self, is_git: bool) -> Result<Hunk<'a>, Malformed> {
        let header = self.lines[self.at];
        let ranges = ranges(header);
        self.at += 1;
        let counted = ranges.and_then(|[(_, old), (_, new)]| self.counted_end((old, new), is_git));
        let (end, mut hunk) = (counted.unwrap_or_else(|| self.apparent_end()), Hunk::default());
        for line in &self.lines[self.at..end] {
            match (Line::parse(line), hunk.lines.last_mut()) {
                (Some(line), _) => hunk.lines.push(line),
                // `\ No newline at end of file`, in any language.
                (None, Some(last)) => (last.has_end, hunk.is_at_end) = (false, true),
                (None, None) => {}
            }
        }
        // Where no line is replaced, the number is that of the line before.
        let adds_only = hunk.adds_only();
        hunk.position = ranges.map(|[(start, _), _]| start.saturating_sub(usize::from(!adds_only)));
        let mut pieces = header.split(|&it| it == b'@').map(<[u8]>::trim_ascii);
        hunk.section = pieces.rfind(|it| !it.is_empty()).unwrap_or_default();
        self.at = self.next_filled(end);
        // Without true counts, a remark can't be told from a line that would be lost.
        let may_follow = self.at == self.lines.len()
            || AFTER_HUNK.iter().any(|start| self.starts_at(self.at, start.as_bytes()));
        match counted.is_some() || may_follow {
            true => Ok(hunk),
            false => Err(self.wrong("lacks its space, `-` or `+`")),
        }
    }

    fn next_filled(&self, at: usize) -> usize {
        at + self.lines[at..].iter().take_while(|line| line.is_empty()).count()
    }

    /// Where the hunk ends by its header's counts, unless those are plainly wrong.
    fn counted_end(&self, (mut old, mut new): (usize, usize), is_git: bool) -> Option<usize> {
        let mut at = self.at;
        while old > 0 || new > 0 || self.starts_at(at, b"\\") {
            if !is_git && self.has_names_at(at) {
                return None;
            }
            if !self.starts_at(at, b"\\") {
                let role = Line::parse(self.lines.get(at)?)?.role;
                old = old.checked_sub(usize::from(role != Role::Added))?;
                new = new.checked_sub(usize::from(role != Role::Removed))?;
            }
            at += 1;
        }
        let next = self.next_filled(at);
        // `git format-patch` ends with a signature.
        let goes_on =
            self.lines.get(next).is_some_and(|it| *it != b"-- " && Line::parse(it).is_some());
        (!goes_on || self.has_names_at(next)).then_some(at)
    }

    /// Where it ends by the look of its lines.
    fn apparent_end(&self) -> usize {
        let is_part = |at: &usize| {
            (Line::parse(self.lines[*at]).is_some() || self.starts_at(*at, b"\\"))
                && !self.has_names_at(*at)
        };
        let parts = (self.at..self.lines.len()).take_while(is_part);
        parts.filter(|at| !self.lines[*at].is_empty()).last().map_or(self.at, |at| at + 1)
    }
}

impl Headers {
    fn resolve(self) -> Option<(PathBuf, Action)> {
        if let (Some(to), Some(action)) = (self.to, self.action.clone()) {
            return Some((to, action));
        }
        let action = match self.names.as_ref().map(|[old, new]| [old == NO_FILE, new == NO_FILE]) {
            Some([true, true]) => return None,
            Some([true, _]) => Some(Action::Create),
            Some([_, true]) => Some(Action::Delete),
            _ => self.action,
        };
        let [old, new] = self.git.or(self.names)?;
        let [old, new] = [as_path(&old), as_path(&new)];
        let rest = |path: &Path| path.iter().skip(1).collect::<PathBuf>();
        let has_prefix = |path: &Path| {
            (path.starts_with("a") || path.starts_with("b")) && path.iter().count() > 1
        };
        let plain = |path: &Path| if has_prefix(path) { rest(path) } else { path.into() };
        let is_nested = |path: &Path| path.is_relative() && path.iter().count() > 1;
        Some(match action {
            Some(Action::Create) if old == as_path(NO_FILE) => (plain(new), Action::Create),
            Some(Action::Delete) if new == as_path(NO_FILE) => (plain(old), Action::Delete),
            // `git diff --no-prefix`
            _ if old == new => (new.into(), action.unwrap_or(Action::Update)),
            // Any two folders may have been compared.
            _ if is_nested(old) && is_nested(new) && rest(old) == rest(new) => {
                (rest(new), action.unwrap_or(Action::Update))
            }
            Some(action) => (plain(new), action),
            None if old.starts_with("a") && new.starts_with("b") && has_prefix(new) => {
                (rest(new), Action::MoveFrom(plain(old)))
            }
            None => (new.into(), Action::UpdateOr(old.into())),
        })
    }
}

/// The first line and the count, of the old side and of the new, in `@@ -1,2 +3,4 @@`.
pub(super) fn ranges(header: &[u8]) -> Option<[(usize, usize); 2]> {
    let mut words = header.strip_prefix(b"@@")?.split(|&it| it == b' ').filter(|it| !it.is_empty());
    let mut range = |sign| {
        let text = str::from_utf8(words.next()?).ok()?.strip_prefix(sign)?;
        let (start, count) = text.split_once(',').unwrap_or((text, "1"));
        start.parse().ok().zip(count.parse().ok())
    };
    Some([range('-')?, range('+')?])
}

/// A name that is quoted as in C, or ends at a tab, after which `diff` puts the date.
fn name(text: &[u8]) -> Vec<u8> {
    let plain = || text.split(|&it| it == b'\t').next().unwrap_or(text).trim_ascii().to_vec();
    unquote(text).map_or_else(plain, |(name, _)| name)
}

/// The two names after `diff --git`. Unquoted ones may have spaces, but then are equally long
/// unless other headers repeat them.
fn name_pair(text: &[u8]) -> Option<[Vec<u8>; 2]> {
    if let Some((old, rest)) = unquote(text) {
        return Some([old, name(rest.trim_ascii_start())]);
    }
    let (old, new) = text.split_at(text.len() / 2);
    Some([old.to_vec(), new.strip_prefix(b" ")?.to_vec()])
}

/// Also gives what follows the closing quote.
fn unquote(text: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let (mut rest, mut name) = (text.strip_prefix(b"\"")?, Vec::new());
    loop {
        let (byte, after) = match rest {
            [b'"', after @ ..] => return Some((name, after)),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', after @ ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), after)
            }
            [b'\\', letter, after @ ..] => {
                // These stand for the bytes 7 to 13.
                let control = b"abtnvfr".iter().position(|it| it == letter);
                (control.map_or(*letter, |at| 7 + at as u8), after)
            }
            [byte, after @ ..] => (*byte, after),
            [] => return None,
        };
        name.push(byte);
        rest = after;
    }
}
