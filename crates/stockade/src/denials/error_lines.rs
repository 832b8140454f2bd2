//! Finds the lines of error text that complain about a path.

use stockade_policy::files::Access;

use super::FailureKind::{self, Absent, Busy, Forbidden, ReadOnly};

/// Longer lines are data, not messages.
const MAX_LINE: usize = 8192;
const MAX_PATHS: usize = 6;

/// In lower case, as C, Go, Node, Java and the shells word them.
const PHRASES: &[(&str, FailureKind)] = &[
    ("permission denied", Forbidden),
    ("operation not permitted", Forbidden),
    ("accessdenied", Forbidden),
    ("eacces", Forbidden),
    ("read-only file system", ReadOnly),
    ("erofs", ReadOnly),
    ("resource busy", Busy),
    ("ebusy", Busy),
    ("no such file", Absent),
    ("nosuchfile", Absent),
    ("enoent", Absent),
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

/// One line's claim.
#[derive(Debug, PartialEq, Eq)]
pub struct ErrorLine<'a> {
    pub line: &'a str,
    pub failure: FailureKind,
    /// What the words around the path say was tried, if they do.
    pub access: Option<Access>,
    /// What may be the path, the likeliest first.
    pub paths: Vec<&'a str>,
}

pub fn error_lines(text: &str) -> impl Iterator<Item = ErrorLine<'_>> {
    text.lines().filter(|line| line.len() <= MAX_LINE).filter_map(error_line)
}

fn error_line(line: &str) -> Option<ErrorLine<'_>> {
    let lower = line.to_ascii_lowercase();
    let (at, failure) =
        PHRASES.iter().find_map(|&(phrase, failure)| Some((lower.find(phrase)?, failure)))?;
    let quotes = [('\'', '\''), ('"', '"'), ('‘', '’'), ('`', '\'')];
    let mut paths: Vec<_> =
        quotes.into_iter().flat_map(|(open, close)| quoted(line, open, close)).collect();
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
    let words = line
        .split_whitespace()
        .skip(1)
        .map(|word| word.trim_end_matches([':', ',', '.', ';', ')']));
    paths.extend(
        words
            .map(|word| word.trim_start_matches("unix://"))
            .filter(|word| word.starts_with(['/', '.'])),
    );
    paths.retain(|path| !path.is_empty() && !path.contains('\0'));
    paths.truncate(MAX_PATHS);

    let said = paths.iter().fold(lower, |said, path| said.replace(&path.to_ascii_lowercase(), " "));
    let says = |verbs: &[&str]| {
        said.split(|c: char| !c.is_ascii_alphabetic()).any(|word| verbs.contains(&word))
    };
    let access = match failure {
        _ if failure == Busy || says(REMOVING) => Some(Access::Remove),
        _ if failure == ReadOnly || says(WRITING) => Some(Access::Write),
        _ => None,
    };
    Some(ErrorLine { line, failure, access, paths })
}

/// The texts between quotes. An apostrophe inside a word opens none.
fn quoted(line: &str, open: char, close: char) -> impl Iterator<Item = &str> {
    let starts = line
        .match_indices(open)
        .filter(move |(at, _)| *at == 0 || line[..*at].ends_with([' ', '(', '[', '=']));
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
            let found = error_line(line).unwrap();
            assert_eq!((found.paths[0], found.access), (path, access), "{line}");
        }
        assert_eq!(error_line("compiled /a/b"), None);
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
            error_line(&(0..8).map(|_| next()).collect::<String>()).is_some()
        });
        assert!(found.count() > 1000);
    }
}
