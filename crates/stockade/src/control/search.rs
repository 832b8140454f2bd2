//! Finds rows by their command, their files, their hosts and their status.

use super::records::Record;
use super::row::{Row, Tone};
use crate::Operation;

/// Words that must all match, in any case. Double quotes keep spaces in one.
#[derive(Debug, Default, PartialEq)]
pub struct Search(Vec<(Option<Field>, String)>);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Field {
    Command,
    File,
    Host,
    Status,
}

const PREFIXES: [(&str, Field); 4] = [
    ("command:", Field::Command),
    ("file:", Field::File),
    ("host:", Field::Host),
    ("status:", Field::Status),
];

/// The statuses that have a space in them, by their first word.
const TWO_WORDS: [&str; 2] = ["exit", "signal"];

fn normalized(text: &str) -> String {
    text.to_lowercase().replace('"', "")
}

impl Search {
    pub fn parse(text: &str) -> Self {
        let mut is_quoted = false;
        let words = text.split(|it: char| {
            is_quoted ^= it == '"';
            it.is_whitespace() && !is_quoted
        });
        let mut terms: Vec<(Option<Field>, String)> = Vec::new();
        for word in words.map(normalized).filter(|word| !word.is_empty()) {
            let prefixed = PREFIXES
                .iter()
                .find_map(|(name, field)| Some((Some(*field), word.strip_prefix(name)?)));
            match (terms.last_mut(), prefixed) {
                // A space may follow a prefix.
                (Some((_, last)), None) if last.is_empty() => *last = word,
                (Some((_, last)), None)
                    if TWO_WORDS.contains(&&**last) && word.parse::<u8>().is_ok() =>
                {
                    *last += &format!(" {word}");
                }
                (_, Some((field, rest))) => terms.push((field, rest.into())),
                _ => terms.push((None, word)),
            }
        }
        terms.retain(|(_, text)| !text.is_empty());
        Self(terms)
    }

    pub fn finds(&self, row: &Row, record: Option<&Record>) -> bool {
        self.0.iter().all(|(field, text)| {
            let mut fields =
                PREFIXES.iter().map(|it| it.1).filter(|it| field.is_none_or(|only| only == *it));
            fields.any(|field| has(row, record, field, text))
        })
    }

    /// Whether a word is part of this path.
    pub fn names(&self, path: &str) -> bool {
        let mut words = self.0.iter().filter(|(field, _)| field.is_none_or(|it| it == Field::File));
        words.any(|(_, text)| normalized(path).contains(text))
    }
}

fn has(row: &Row, record: Option<&Record>, field: Field, text: &str) -> bool {
    let (activity, is_in) = (&row.activity, |whole: &str| normalized(whole).contains(text));
    let is_refused = |operations: [Operation; 2]| {
        activity.denials.iter().any(|it| operations.contains(&it.operation) && is_in(&it.target))
    };
    match field {
        Field::Command => {
            let mut calls = record.iter().flat_map(|it| &it.steps).flat_map(|step| &step.call);
            is_in(&activity.command)
                || activity.id.eq_ignore_ascii_case(text)
                || calls.any(|it| is_in(it))
        }
        Field::File => {
            record.iter().flat_map(|it| it.paths()).any(|path| is_in(path))
                || is_refused([Operation::Read, Operation::Write])
        }
        Field::Host => {
            let mut reached = activity.report.iter().flat_map(|report| &report.hosts);
            reached.any(|it| is_in(&format!("{}:{}", it.host, it.port)))
                || is_refused([Operation::Connect, Operation::Request])
        }
        Field::Status => match text {
            "ok" | "success" | "passed" => row.tone == Tone::Good,
            "failed" | "fail" | "error" => row.tone == Tone::Bad,
            "denied" | "refused" => !activity.denials.is_empty() || row.status == "not approved",
            "undone" => row.reverted.is_some(),
            _ => format!(" {} ", normalized(&row.status)).contains(&format!(" {text} ")),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::Field::*;
    use super::*;

    #[test]
    fn words_are_split_at_spaces_outside_quotes() {
        let terms = |all: &[(Option<Field>, &str)]| {
            Search(all.iter().map(|(field, text)| (*field, text.to_string())).collect())
        };
        for (text, wanted) in [
            ("  Cargo  TEST", terms(&[(None, "cargo"), (None, "test")])),
            (
                "file:\"a b.txt\" host: x.test",
                terms(&[(Some(File), "a b.txt"), (Some(Host), "x.test")]),
            ),
            ("status:exit 2 make", terms(&[(Some(Status), "exit 2"), (None, "make")])),
            ("http://a \"open end", terms(&[(None, "http://a"), (None, "open end")])),
            ("command: \"\"", terms(&[])),
        ] {
            assert_eq!(Search::parse(text), wanted, "{text}");
        }
    }
}
