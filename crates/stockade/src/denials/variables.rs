//! Denials for the withheld variables that a failure mentions.

use stockade_policy::{Denial, Evidence, Host, Operation, Policy};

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
        // A short or lower-case name is an ordinary word too.
        let is_distinct =
            name.contains('_') || name.len() > 3 && !name.contains(char::is_lowercase);
        has(script, name, &|before| before.ends_with('$') || before.ends_with("${"))
            || is_distinct
                && output.iter().any(|text| has(text, name, &|before| !before.ends_with(is_part)))
    })
}

pub fn denial(host: &dyn Host, policy: &Policy, name: &str) -> Option<Denial> {
    policy.env.decide(host, name.as_ref()).denial(Operation::Env, name.into(), Evidence::Output)
}
