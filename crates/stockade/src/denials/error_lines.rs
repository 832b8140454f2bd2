//! Finds the lines of output that complain about a path, in any language.
//!
//! A complaint is told from a listing by the name of an error, or else by its shape.

use stockade_policy::files::Access;

use super::FailureKind::{self, Absent, Busy, Forbidden, ReadOnly};

/// Longer lines are data, not messages.
const MAX_LINE: usize = 8192;
const MAX_PATHS: usize = 6;

/// In lower case: the English for each error, and the names that no language translates.
const PHRASES: &[(&str, FailureKind)] = &[
    ("permission denied", Forbidden),
    ("operation not permitted", Forbidden),
    ("accessdenied", Forbidden),
    ("eacces", Forbidden),
    ("[errno 13]", Forbidden),
    ("(os error 13)", Forbidden),
    ("read-only file system", ReadOnly),
    ("erofs", ReadOnly),
    ("resource busy", Busy),
    ("ebusy", Busy),
    ("no such file", Absent),
    ("nosuchfile", Absent),
    ("enoent", Absent),
    ("[errno 2]", Absent),
    ("(os error 2)", Absent),
    ("directory nonexistent", Absent),
    ("does not exist", Absent),
    ("not found", Absent),
    ("cannot find module", Absent),
    ("can't cd", Absent),
    ("cannot connect", Absent),
];

const REMOVING: &[&str] = &["remove", "unlink", "rmdir", "rename", "move", "delete"];
const WRITING: &[&str] =
    &["create", "touch", "write", "writing", "mkdir", "tee", "changing", "setting", "lock"];

/// Words that shells and tools put right before an unquoted path.
const LEADS: &[&str] = &[
    "cannot create ",
    "cannot open ",
    "can't read ",
    "can't cd to ",
    "open ",
    "stat ",
    "mkdir ",
    "remove ",
    "dial unix ",
];

const QUOTES: &[(char, char)] = &[
    ('\'', '\''),
    ('"', '"'),
    ('‘', '’'),
    ('`', '\''),
    ('`', '`'),
    ('“', '”'),
    ('„', '“'),
    ('„', '”'),
    ('”', '”'),
    ('«', '»'),
    ('»', '«'),
    ('「', '」'),
];

/// Why a line is taken for a complaint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    /// It names this error.
    Named(FailureKind),
    /// It has the form `program: path: reason`, or `label: 'path' reason`.
    Diagnostic,
    /// It is a sentence, which tells little unless the command failed.
    Sentence,
}

/// One line's claim.
#[derive(Debug, PartialEq, Eq)]
pub struct ErrorLine<'a> {
    pub line: &'a str,
    pub sign: Sign,
    /// What the words around the path say was tried, if they do.
    pub access: Option<Access>,
    /// What may be the path, the likeliest first.
    pub paths: Vec<&'a str>,
}

pub fn error_lines(text: &str) -> impl DoubleEndedIterator<Item = ErrorLine<'_>> {
    text.split(['\n', '\r']).filter(|line| line.len() <= MAX_LINE).filter_map(|line| {
        let mut found =
            named_error(line).or_else(|| diagnostic(line)).or_else(|| sentence(line))?;
        found.paths.retain(|path| !path.is_empty() && !path.contains('\0'));
        found.paths.dedup();
        found.paths.truncate(MAX_PATHS);
        (!found.paths.is_empty()).then_some(found)
    })
}

fn named_error(line: &str) -> Option<ErrorLine<'_>> {
    let lower = line.to_ascii_lowercase();
    let (at, failure) = PHRASES
        .iter()
        .filter(|it| lower.contains(it.0))
        .find_map(|&(phrase, failure)| Some((lower.find(phrase)?, failure)))?;
    let mut paths = all_quoted(line);
    // "cat: some file: Permission denied", Java's "some file (Permission denied)", and zsh's
    // "permission denied: some file".
    let before =
        line[..at].trim_end_matches([' ', ':', '(']).rsplit_once(": ").map(|(_, last)| last);
    let after = line[at..].split_once(": ").map(|(_, last)| last.trim());
    let alone = line[..at].strip_suffix(": ").filter(|start| !start.contains(": "));
    let unquoted =
        before.or(alone.filter(|_| after.is_none())).or(after).filter(|_| paths.is_empty());
    paths.extend(
        unquoted.map(|text| LEADS.iter().find_map(|lead| text.strip_prefix(lead)).unwrap_or(text)),
    );
    // The first word names the program.
    paths.extend(path_words(line.trim_start().split_once(' ').map_or("", |(_, rest)| rest)));

    let said = paths
        .iter()
        .take(MAX_PATHS)
        .fold(lower, |said, path| said.replace(&path.to_ascii_lowercase(), " "));
    let says = |verbs: &[&str]| {
        said.split(|c: char| !c.is_ascii_alphabetic()).any(|word| verbs.contains(&word))
    };
    let access = match failure {
        _ if failure == Busy || says(REMOVING) => Some(Access::Remove),
        _ if failure == ReadOnly || says(WRITING) => Some(Access::Write),
        _ => None,
    };
    Some(ErrorLine { line, sign: Sign::Named(failure), access, paths })
}

fn diagnostic(line: &str) -> Option<ErrorLine<'_>> {
    let fields: Vec<_> = line.split(": ").flat_map(|it| it.split('：')).map(str::trim).collect();
    let [label, middle @ .., last] = &fields[..] else { return None };
    // Data has quoted keys, and `set -x` starts with a plus.
    if !label.starts_with(|c: char| c.is_alphabetic() || "./".contains(c)) {
        return None;
    }
    let mut paths = Vec::new();
    for &field in middle.iter().filter(|_| last.contains(char::is_alphabetic)) {
        paths.extend(all_quoted(field).into_iter().chain([field]).chain(path_words(field)));
    }
    if is_wordy(last) {
        paths.extend(all_quoted(last).into_iter().filter(|path| path.starts_with(['/', '.'])));
    }
    // Java's "FileNotFoundException: some file (reason)".
    paths.extend(last.rsplit_once(" (").filter(|_| line.contains("Exception: ")).map(|it| it.0));
    (!paths.is_empty()).then_some(ErrorLine { line, sign: Sign::Diagnostic, access: None, paths })
}

fn sentence(line: &str) -> Option<ErrorLine<'_>> {
    let first = line.split_whitespace().next()?;
    let is_made_of =
        |least, marks: &str| first.len() >= least && first.chars().all(|c| marks.contains(c));
    // Columns, a trace or a diff, `ls -l`, `git log`, and the lines of `env` and `grep`.
    let is_listing = line.trim().contains('\t')
        || line.trim().contains("  ")
        || first.starts_with(['+', '-'])
        || is_made_of(10, "-dlcbpsrwxStT.+@")
        || is_made_of(7, "0123456789abcdef")
        || first.trim_end_matches(':').contains(['=', ':']);
    if is_listing || !is_wordy(line) {
        return None;
    }
    let paths = all_quoted(line).into_iter().chain(path_words(line)).collect();
    Some(ErrorLine { line, sign: Sign::Sentence, access: None, paths })
}

/// Whether a text has two plain words. Some scripts put no space between theirs.
fn is_wordy(text: &str) -> bool {
    let words = text.split_whitespace().map(|word| word.trim_end_matches([':', ',', '.', '!']));
    words.filter(|word| word.len() > 1 && word.chars().all(char::is_alphabetic)).nth(1).is_some()
        || text.chars().filter(|&c| c >= '\u{e00}' && c.is_alphabetic()).nth(3).is_some()
}

/// The words that look like paths, without the punctuation around them.
fn path_words(text: &str) -> impl Iterator<Item = &str> {
    let is_border = |c: char| c.is_whitespace() || "()[]<>,;：，。（）".contains(c);
    let is_quote = |c: char| QUOTES.iter().any(|&(open, close)| c == open || c == close);
    text.split(is_border)
        .map(move |word| word.trim_end_matches([':', '.', '!']).trim_matches(is_quote))
        .map(|word| word.trim_start_matches("unix://").trim_start_matches("file://"))
        .filter(|word| word.contains(['/', '.', '_']) && !word.contains("://"))
}

fn all_quoted(text: &str) -> Vec<&str> {
    let used = QUOTES.iter().filter(|(open, _)| text.contains(*open));
    // French puts a space inside its quotation marks.
    let found = used.flat_map(|&(open, close)| quoted(text, open, close).take(MAX_PATHS));
    found.map(str::trim).collect()
}

/// Takes out the escape sequences that colour text on a terminal.
pub fn without_escapes(text: &str) -> String {
    let mut parts = text.split("\x1b[");
    let first = parts.next().unwrap_or_default();
    let rest = parts.map(|it| it.split_once(|c| ('@'..='~').contains(&c)).map_or("", |it| it.1));
    [first].into_iter().chain(rest).collect()
}

/// The texts between quotes. An apostrophe inside a word opens none.
fn quoted(line: &str, open: char, close: char) -> impl Iterator<Item = &str> {
    let starts = line.match_indices(open).filter(move |(at, _)| {
        !line[..*at].ends_with(|c: char| c.is_ascii_graphic() && !"([=".contains(c))
    });
    starts.filter_map(move |(at, mark)| Some(line[at + mark.len()..].split_once(close)?.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn path_is_found_in_the_words_of_common_programs() {
        for (line, path, access) in [
            ("cat: my file: Permission denied", "my file", None),
            ("bash: line 1: /a/b: Read-only file system", "/a/b", Some(Access::Write)),
            ("sh: 1: cannot create new: Directory nonexistent", "new", Some(Access::Write)),
            ("zsh: permission denied: .env", ".env", None),
            ("rm: cannot remove ‘a b’: Device or resource busy", "a b", Some(Access::Remove)),
            (
                "python3: can't open file '/a/write.py': [Errno 2] No such file or directory",
                "/a/write.py",
                None,
            ),
            ("Error: EACCES: permission denied, open '.env'", ".env", None),
            ("error: open(\"a.pem\"): Permission denied", "a.pem", None),
            ("java.io.FileNotFoundException: /a/b (No such file or directory)", "/a/b", None),
            ("open /a/b: no such file or directory", "/a/b", None),
        ] {
            let found = error_lines(line).next().unwrap();
            assert_eq!((found.paths[0], found.access), (path, access), "{line}");
        }
    }

    #[test]
    fn complaint_is_known_by_its_shape_in_any_language() {
        for line in [
            "cat: /a/b: Keine Berechtigung",
            "ls: Zugriff auf '/a/b' nicht möglich: Datei oder Verzeichnis nicht gefunden",
            "head: impossible d'ouvrir «\u{a0}/a/b\u{a0}» en lecture\u{a0}: Permission non accordée",
            "ls: '/a/b' にアクセスできません: そのようなファイルやディレクトリはありません",
            "bash：/a/b：权限不够",
            "grep: /a/b: Отказано в доступе",
            "Schwerwiegend: '/a/b' scheint kein Git-Repository zu sein",
            "java.io.FileNotFoundException: /a/b (Permiso denegado)",
            "PermissionError: [Errno 13] Permesso negato: '/a/b'",
            "\x1b[1;31mFehler\x1b[0m: \x1b[1m/a/b\x1b[0m: Keine Berechtigung",
        ] {
            let text = without_escapes(line);
            let found = error_lines(&text).next().unwrap_or_else(|| panic!("{line}"));
            assert!(found.sign != Sign::Sentence && found.paths.contains(&"/a/b"), "{found:?}");
        }
    }

    #[test]
    fn listing_is_no_complaint() {
        for line in [
            "/a/b",
            "compiled /a/b",
            "/a/b:",
            "?? a.key",
            "\tnew file:   a.key",
            "docs  a.key  src",
            "lrwxrwxrwx 1 ada ada 4 Jan 12 10:00 link -> /a/b",
            "---------- 1 ada ada 0 Jan 12 10:00 a.key",
            "OLDPWD=/a/b and more",
            "origin\t/a/b (fetch)",
            "+ echo look at /a/b",
            "1f0bd59 Stop tracking a.key",
            "README.md:3:copy the file a.key here",
            "  \"path\": \"/a/b\",",
            "path: '/a/b'",
        ] {
            assert_eq!(error_lines(line).next(), None, "{line}");
        }
    }

    #[test]
    fn no_text_makes_it_panic() {
        let parts = [
            "é",
            "İ",
            "‘",
            "’",
            "'",
            "\"",
            ": ",
            " ",
            "/",
            "(",
            "\0",
            "ENOENT",
            "Permission denied",
            "open ",
        ];
        let mut seed = 1u64;
        let found = (0..20_000).filter(|_| {
            let mut next = || {
                seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                parts[(seed >> 33) as usize % parts.len()]
            };
            error_lines(&(0..8).map(|_| next()).collect::<String>()).next().is_some()
        });
        assert!(found.count() > 1000);
    }
}
