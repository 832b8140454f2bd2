//! Reads dotenv files, and copies them without their secrets.
//!
//! Their dialects differ, so a line that one of them could take for part of a value is no variable.

use std::collections::HashMap;

use super::{Known, PLACEHOLDER, Redacted, is_plain_text, is_plain_url};
use crate::builtin::credentials::{has_credential, has_token, is_credential_name, is_switch};

/// Bundlers put these variables into the code that every visitor gets.
#[rustfmt::skip]
const PUBLIC_PREFIXES: &[&str] = &[
    "EXPO_PUBLIC_", "GATSBY_", "NEXT_PUBLIC_", "NUXT_PUBLIC_", "PUBLIC_", "REACT_APP_", "STORYBOOK_", "VITE_", "VUE_APP_",
];

/// People give that prefix to real secrets too.
const NEVER_PUBLIC: &[&str] =
    &["PASS", "PRIVATE", "SECRET", "SERVICE_ROLE", "TOKEN", "_PIN", "_PW"];

/// With one of these words in its name, a number is harmless, unless that is a credential's name.
#[rustfmt::skip]
const NUMBERS: &[&str] = &[
    "CONCURRENCY", "COUNT", "DELAY", "INTERVAL", "LIMIT", "MAX", "MIN", "PORT", "RATE", "RATIO", "RETRIES", "SIZE",
    "TEMPERATURE", "THREADS", "TIMEOUT", "VERSION", "WORKERS",
];

/// With one of these at the end of its name, it is harmless in any case.
#[rustfmt::skip]
const UNITS: &[&str] = &[
    "BYTES", "DAYS", "EXPIRY", "HOURS", "LENGTH", "LIFETIME", "MB", "MINUTES", "MS", "ROUNDS", "SECONDS", "SECS", "TOKENS",
    "TTL",
];

#[rustfmt::skip]
const WORDS: &[&str] = &[
    "*", "0.0.0.0", "127.0.0.1", "debug", "dev", "development", "error", "es256", "hs256", "hs512", "info", "json", "local",
    "localhost", "prod", "production", "rs256", "staging", "test", "testing", "trace", "utc", "warn", "warning",
];

/// With one of these at the end of its name, a few plain words are harmless.
const SETTINGS: &[&str] =
    &["LANG", "LOCALE", "PREFIX", "REGION", "SETTINGS_MODULE", "TIMEZONE", "TIME_ZONE", "TZ"];

/// Programs check a URL's scheme when they start. It may join several of these with `+` or `:`.
#[rustfmt::skip]
const SCHEMES: &[&str] = &[
    "aiomysql", "aiosqlite", "amqp", "amqps", "asyncpg", "file", "http", "https", "jdbc", "libsql", "mariadb", "mongodb",
    "mssql", "mysql", "mysql2", "nats", "pg8000", "postgres", "postgresql", "psycopg", "psycopg2", "pymysql", "pyodbc",
    "redis", "rediss", "s3", "smtp", "smtps", "sqlite", "sqlite3", "sqlserver", "srv", "ws", "wss",
];

#[rustfmt::skip]
const DIRENV_COMMANDS: &[&str] = &[
    "PATH_add", "dotenv", "dotenv_if_exists", "layout", "path_add", "source_env", "source_env_if_exists", "source_up",
    "source_up_if_exists", "strict_env", "use", "watch_file",
];

enum Line<'a> {
    Assignment(Assignment<'a>),
    Other(&'a str),
}

struct Assignment<'a> {
    is_exported: bool,
    name: &'a str,
    /// With its quotes.
    written: &'a str,
    value: &'a str,
}

/// The last value that a file gives to `name`.
pub fn value_of<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    values(text).remove(name)
}

/// The same for every name.
fn values(text: &str) -> HashMap<&str, &str> {
    let pairs = lines(text.trim_start_matches('\u{feff}')).filter_map(|line| match line {
        Line::Assignment(variable) => Some((variable.name, variable.value)),
        Line::Other(_) => None,
    });
    pairs.collect()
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
        Some(Line::Assignment(Assignment { is_exported: declared.is_some(), name, written, value }))
    })
}

/// A line goes on after a backslash, and to the end of a PEM block.
fn line_end(text: &str) -> usize {
    let mut ends = text.match_indices(['\n', '\r']).map(|it| it.0);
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

/// The items of a list with commas, or of a JSON array of strings.
fn items(value: &str) -> impl Iterator<Item = &str> {
    let inside = value.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(value);
    inside.split(',').map(|item| item.trim().trim_matches('"'))
}

/// A URL's scheme, if it is a known one, and what follows the `://`.
fn split_url(value: &str) -> Option<(&str, &str)> {
    value.split_once("://").filter(|it| it.0.split(['+', ':']).all(|it| SCHEMES.contains(&it)))
}

fn is_plain_words(value: &str) -> bool {
    let is_plain = |word: &str| {
        let digits = word.bytes().filter(u8::is_ascii_digit).count();
        word.len() <= 16 && digits <= 1 && word.bytes().all(|it| it.is_ascii_alphanumeric())
    };
    value.len() <= 64 && value.split(['/', '.', '-', '_']).all(is_plain)
}

/// A plain URL of this machine, or of a database's file.
fn is_local(value: &str) -> bool {
    let file = match split_url(value) {
        Some((scheme, path)) if scheme.starts_with("sqlite") => Some(path),
        _ => value.strip_prefix("file:"),
    };
    let host = value.split_once("://").and_then(|it| it.1.split([':', '/']).next());
    file.is_some_and(is_plain_words)
        || matches!(host, Some("localhost" | "127.0.0.1")) && is_plain_url(value)
}

/// It is of the value's own type, since programs check that when they start.
fn placeholder(value: &str) -> String {
    let is_address = |(user, host): (&str, &str)| !user.contains(':') && is_plain_words(host);
    match split_url(value) {
        Some((scheme, _)) => format!("{scheme}://{PLACEHOLDER}.invalid"),
        None if value.starts_with("[\"") => {
            // Following arrays within arrays would let a file overflow the stack.
            let first = items(&value[1..]).next().filter(|it| !it.starts_with('['));
            format!("'[\"{}\"]'", placeholder(first.unwrap_or_default()))
        }
        None if value.starts_with("{\"") => format!("'{{\"{PLACEHOLDER}\": \"\"}}'"),
        None if value.contains('.') && value.split_once('@').is_some_and(is_address) => {
            format!("{PLACEHOLDER}@example.com")
        }
        None => PLACEHOLDER.into(),
    }
}

impl Assignment<'_> {
    fn is_harmless(&self, example: &HashMap<&str, &str>) -> bool {
        let Self { name, value, written, .. } = *self;
        let upper = format!("_{}", name.to_ascii_uppercase());
        let ends_in = |list: &[&str]| {
            list.iter().any(|it| upper.strip_suffix(it).is_some_and(|it| it.ends_with('_')))
        };
        let is_number = value.len() <= 10 && value.bytes().all(|it| b"0123456789.".contains(&it));
        let is_word = |item: &str| WORDS.iter().any(|word| item.eq_ignore_ascii_case(word));
        let is_setting = is_number && upper.split('_').any(|word| NUMBERS.contains(&word))
            || ends_in(SETTINGS) && is_plain_words(value)
            || items(value).all(|item| is_word(item) || is_local(item));
        // Stripe's publishable keys start so.
        let is_publishable = value.starts_with("pk_") && !value.contains(char::is_whitespace);
        let is_public = PUBLIC_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            && !NEVER_PUBLIC.iter().any(|word| upper.contains(word))
            && !value.contains('\n')
            && !value.contains("$(")
            && (written != value || !value.contains(' ') || !value.contains(['=', '`', ';', '&']))
            && (is_publishable || !has_credential(value));
        is_switch(value)
            || is_public
            || is_number && ends_in(UNITS)
            || is_setting && !is_credential_name(name)
            || example.get(name) == Some(&value)
    }

    /// Whether it is made of other variables and of paths, as `$PWD/bin:$PATH` is.
    fn is_derived(&self) -> bool {
        let is_path = |part: &str| {
            let rest = part.strip_prefix("$(pwd)").or(part.strip_prefix('$'));
            let (variable, path) = rest.map(|it| it.split_once('/').unwrap_or((it, "")))?;
            let variable = variable.trim_matches(['{', '}']);
            let is_variable = variable.bytes().all(|it| it.is_ascii_uppercase() || it == b'_');
            Some(is_variable && is_plain_words(path))
        };
        !self.written.starts_with('\'') && self.value.split(':').all(|it| is_path(it) == Some(true))
    }
}

pub(super) fn redact(text: &str, is_script: bool, known: Known<'_>) -> Redacted {
    let (mut copy, example) = (Redacted::default(), values(known.example));
    for line in lines(text) {
        match line {
            Line::Assignment(variable) => {
                let given = known.placeholders.iter().find(|(name, _)| name == variable.name);
                let is_kept = given.is_none()
                    && (variable.is_harmless(&example) || is_script && variable.is_derived());
                let value = match given {
                    Some((_, given)) => given.clone(),
                    None if is_kept => variable.written.into(),
                    None => placeholder(variable.value),
                };
                let export = if variable.is_exported { "export " } else { "" };
                copy.text += &format!("{export}{}={value}\n", variable.name);
                copy.lacks_any |= !is_kept;
            }
            Line::Other(line) if is_plain_text(line) => {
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
