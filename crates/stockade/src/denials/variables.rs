//! Denials for the withheld variables that a failure mentions.

use stockade_policy::{Denial, Evidence, Host, Operation, Policy};

const HINTS: &[&str] =
    &["defined", "env", "keyerror", "missing", "must", "need", "required", "set", "variable"];

/// Those that the script expands, or that the output names as a whole word.
pub fn mentioned<'a>(
    withheld: &'a [String],
    script: &'a str,
    output: &'a [&str],
) -> impl Iterator<Item = &'a String> {
    let is_part = |it: char| it.is_alphanumeric() || it == '_';
    let has = move |text: &str, name: &str, starts: &dyn Fn(&str) -> bool| {
        text.match_indices(name)
            .any(|(at, _)| starts(&text[..at]) && !text[at + name.len()..].starts_with(is_part))
    };
    withheld.iter().filter(move |name| {
        // Any other name is an ordinary word too, or a log's level.
        let is_meant = |line: &&str| {
            let line = line.to_ascii_lowercase();
            name.contains('_')
                || !name.contains(char::is_lowercase) && HINTS.iter().any(|it| line.contains(it))
        };
        let mut lines = output.iter().flat_map(|text| text.lines());
        has(script, name, &|before| before.ends_with('$') || before.ends_with("${"))
            || lines.any(|line| has(line, name, &|it| !it.ends_with(is_part)) && is_meant(&line))
    })
}

pub fn denial(host: &dyn Host, policy: &Policy, name: &str) -> Option<Denial> {
    policy.env.decide(host, name.as_ref()).denial(Operation::Env, name.into(), Evidence::Output)
}
