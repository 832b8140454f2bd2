//! Reads dotenv files, and copies them without their secrets.
//!
//! Their dialects differ, so a line that one of them could take for part of a value is no variable.

use super::{Known, Redacted, STAND_IN, is_mere_text, is_plain_url};
use crate::credentials::{has_credential, has_token, is_credential_name, is_switch};

/// Bundlers put these variables into the code that every visitor gets.
#[rustfmt::skip]
const PUBLIC_PREFIXES: &[&str] = &[
    "EXPO_PUBLIC_", "GATSBY_", "NEXT_PUBLIC_", "NUXT_PUBLIC_", "PUBLIC_", "REACT_APP_", "STORYBOOK_", "VITE_", "VUE_APP_",
];

/// People give that prefix to real secrets too.
const NEVER_PUBLIC: &[&str] = &["PASS", "PRIVATE", "SECRET", "SERVICE_ROLE", "TOKEN"];

/// With one of these words in its name, a number is harmless.
#[rustfmt::skip]
const NUMBERS: &[&str] = &[
    "CONCURRENCY", "COUNT", "INTERVAL", "LIMIT", "MAX", "MIN", "PORT", "RETRIES", "SIZE", "THREADS", "TIMEOUT", "TTL",
    "WORKERS",
];

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "0.0.0.0", "127.0.0.1", "debug", "dev", "development", "error", "info", "local", "localhost", "prod", "production",
    "staging", "test", "testing", "trace", "utc", "warn", "warning",
];

/// Programs check a URL's scheme when they start.
#[rustfmt::skip]
const SCHEMES: &[&str] = &[
    "amqp", "amqps", "http", "https", "mongodb", "mysql", "postgres", "postgresql", "redis", "rediss", "smtp", "ws", "wss",
];

#[rustfmt::skip]
const DIRENV_COMMANDS: &[&str] = &[
    "PATH_add", "dotenv", "dotenv_if_exists", "layout", "path_add", "source_env", "source_env_if_exists", "source_up",
    "source_up_if_exists", "strict_env", "use", "watch_file",
];

enum Line<'a> {
    Variable(Variable<'a>),
    Other(&'a str),
}

struct Variable<'a> {
    is_exported: bool,
    name: &'a str,
    /// With its quotes.
    written: &'a str,
    value: &'a str,
}

/// The last value that a file gives to `name`.
pub fn value_of<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let values = lines(text.trim_start_matches('\u{feff}')).filter_map(|line| match line {
        Line::Variable(variable) if variable.name == name => Some(variable.value),
        _ => None,
    });
    values.last()
}

fn lines(mut text: &str) -> impl Iterator<Item = Line<'_>> {
    std::iter::from_fn(move || {
        text = Some(text.trim_start()).filter(|text| !text.is_empty())?;
        let line = &text[..line_end(text)];
        let declared = line.strip_prefix("export ").map(str::trim_start);
        let name = declared.unwrap_or(line).split_once('=').map(|it| it.0.trim_end());
        let Some((name, at)) = name.filter(|name| is_name(name)).zip(line.find('=')) else {
            text = &text[line.len()..];
            return Some(Line::Other(line.trim_end()));
        };
        let rest = text[at + 1..].trim_start_matches([' ', '\t']);
        let (written, value) = match rest.chars().next().filter(|it| "\"'`".contains(*it)) {
            Some(quote) => {
                let mut closing = rest.match_indices(quote).skip(1).map(|it| it.0);
                let end = closing.find(|&at| !rest[..at].ends_with('\\'));
                end.map_or((rest, rest), |end| (&rest[..=end], &rest[1..end]))
            }
            None => {
                let whole = &rest[..line_end(rest)];
                let value = if whole.contains('\n') { whole } else { without_comment(whole) };
                (value, value)
            }
        };
        text = &rest[written.len()..];
        text = &text[line_end(text)..];
        Some(Line::Variable(Variable { is_exported: declared.is_some(), name, written, value }))
    })
}

/// A line goes on after a backslash, and to the end of a PEM block.
fn line_end(text: &str) -> usize {
    let mut ends = text.match_indices('\n').map(|it| it.0);
    let is_block = text.lines().next().is_some_and(|first| first.contains("-----BEGIN"));
    let from = if is_block { text.find("-----END").unwrap_or(text.len()) } else { 0 };
    ends.find(|&at| at >= from && !text[..at].trim_end_matches('\r').ends_with('\\'))
        .unwrap_or(text.len())
}

fn without_comment(value: &str) -> &str {
    let start =
        value.match_indices('#').find(|it| it.0 == 0 || value[..it.0].ends_with([' ', '\t']));
    value[..start.map_or(value.len(), |it| it.0)].trim_end()
}

/// The last line of a block of base64 ends in `=` too.
fn is_name(name: &str) -> bool {
    name.starts_with(|it: char| it.is_ascii_alphabetic() || it == '_')
        && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"_.-".contains(&it))
        && !has_token(name)
}

impl Variable<'_> {
    fn is_harmless(&self, example: &str) -> bool {
        let Self { name, value, written, .. } = *self;
        let is_number = value.parse::<u16>().is_ok()
            && name.split('_').any(|word| NUMBERS.iter().any(|it| word.eq_ignore_ascii_case(it)));
        let host = value.split_once("://").and_then(|it| it.1.split([':', '/']).next());
        let is_local = matches!(host, Some("localhost" | "127.0.0.1")) && is_plain_url(value);
        let is_word = WORDS.iter().any(|word| value.eq_ignore_ascii_case(word));
        let is_public = PUBLIC_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            && !NEVER_PUBLIC.iter().any(|word| name.contains(word))
            && !value.contains('\n')
            && (written != value || !value.contains(' '))
            && !has_credential(value);
        is_switch(value)
            || is_public
            || (is_number || is_local || is_word) && !is_credential_name(name)
            || value_of(example, name) == Some(value)
    }

    /// Whether it is made of other variables and of paths, as `$PWD/bin:$PATH` is.
    fn is_derived(&self) -> bool {
        self.value.starts_with('$') && !self.value.contains(":-") && is_mere_text(self.value)
    }

    fn stand_in(&self) -> String {
        match self.value.split_once("://").filter(|it| SCHEMES.contains(&it.0)) {
            Some((scheme, _)) => format!("{scheme}://{STAND_IN}.invalid"),
            None => STAND_IN.into(),
        }
    }
}

pub(super) fn redact(text: &str, is_script: bool, known: Known<'_>) -> Redacted {
    let mut copy = Redacted::default();
    for line in lines(text) {
        match line {
            Line::Variable(variable) => {
                let given = known.stand_ins.iter().find(|(name, _)| name == variable.name);
                let is_kept = given.is_none()
                    && (variable.is_harmless(known.example) || is_script && variable.is_derived());
                let value = match given {
                    Some((_, stand_in)) => stand_in.clone(),
                    None if is_kept => variable.written.into(),
                    None => variable.stand_in(),
                };
                let export = if variable.is_exported { "export " } else { "" };
                copy.text += &format!("{export}{}={value}\n", variable.name);
                copy.lacks_any |= !is_kept;
            }
            Line::Other(line) if is_mere_text(line) => {
                let command = line.split(' ').next().filter(|it| DIRENV_COMMANDS.contains(it));
                if is_script && command.is_some() {
                    copy.text += &format!("{}\n", without_comment(line));
                }
            }
            Line::Other(_) => copy.lacks_any = true,
        }
    }
    copy
}
