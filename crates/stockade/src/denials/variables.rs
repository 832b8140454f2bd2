//! Denials for the withheld variables that a failure mentions.

use stockade_policy::{Denial, Evidence, Host, Operation, Policy};

use super::{Run, Success};

const HINTS: &[&str] = &[
    "defined", "env", "keyerror", "missing", "must", "need", "required", "set", "unbound",
    "variable",
];

/// Those that the script expands, or that the output names as a whole word.
pub fn mentioned<'a>(
    withheld: &'a [String],
    run: &'a Run<'_>,
    output: &'a str,
) -> impl Iterator<Item = &'a String> {
    let is_part = |it: char| it.is_alphanumeric() || it == '_';
    let has = move |text: &str, name: &str, starts: &dyn Fn(&str) -> bool| {
        text.match_indices(name)
            .any(|(at, _)| starts(&text[..at]) && !text[at + name.len()..].starts_with(is_part))
    };
    let has_failed = run.success == Success::No;
    withheld.iter().filter(move |name| {
        // Any other name is an ordinary word too, or a log's level.
        let is_meant = |line: &str| {
            let line = line.to_ascii_lowercase();
            has_failed && name.contains('_')
                || !name.contains(char::is_lowercase) && HINTS.iter().any(|it| line.contains(it))
        };
        let is_told = |line: &str| has(line, name, &|it| !it.ends_with(is_part)) && is_meant(line);
        let is_expanded = has(run.script, name, &|it| it.ends_with('$') || it.ends_with("${"));
        // What a command that may have succeeded was looking for, it prints too.
        let is_sought = !has_failed
            && !is_expanded
            && run.script.contains(*name)
            && run.script.contains("grep");
        has_failed && is_expanded
            || !is_sought && output.contains(*name) && output.lines().any(is_told)
    })
}

pub fn denial(host: &dyn Host, policy: &Policy, name: &str) -> Option<Denial> {
    policy.env.decide(host, name.as_ref()).denial(Operation::Env, name.into(), Evidence::Output)
}
