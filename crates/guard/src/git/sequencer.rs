//! Instructions that `git rebase --continue` and its like would carry out later.

use std::path::Path;

use super::config::Config;

/// Is set for every command whose writes are judged.
pub const MARKER: &str = "STOCKADE_CONFINED";

/// After this, the rest of a line runs only in a sandbox.
const ONLY_CONFINED: &[u8] = b"exec test -n \"$STOCKADE_CONFINED\" || exit 0; ";

/// Any other strategy is a `git-merge-<name>` program.
const STRATEGIES: &[&str] = &["octopus", "ort", "ours", "recursive", "resolve", "subtree"];

const APPLY_OPTIONS: &[&str] = &[
    "--directory=",
    "--exclude=",
    "--ignore-",
    "--include=",
    "--reject",
    "--whitespace=",
    "-C",
    "-p",
    "-q",
];

/// What may be written at `path` for `proposed`, where it has `present`. `None` if nothing may.
pub(crate) fn sanitized(path: &Path, proposed: &[u8], present: &[u8]) -> Option<Vec<u8>> {
    if !stockade_fs::as_bytes(path).ends_with(b"todo") {
        return (proposed == present || !is_risky(path, proposed)).then(|| proposed.into());
    }
    let is_users = |line: &[u8]| present.split(|&it| it == b'\n').any(|it| it == line.trim_ascii());
    let mut kept = Vec::new();
    for line in proposed.split_inclusive(|&byte| byte == b'\n') {
        if is_risky(path, line) && !is_users(line) && !line.starts_with(ONLY_CONFINED) {
            let line = line.trim_ascii_start();
            let name_end = line.iter().position(u8::is_ascii_whitespace).unwrap_or(line.len());
            kept.extend(ONLY_CONFINED);
            kept.extend(line[name_end..].strip_prefix(b" ").unwrap_or(&line[name_end..]));
        } else {
            kept.extend(line);
        }
    }
    Some(kept)
}

fn is_risky(path: &Path, part: &[u8]) -> bool {
    let is_builtin = |name: &[u8]| STRATEGIES.iter().any(|strategy| strategy.as_bytes() == name);
    let mut words = part.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let unquoted = |word: &[u8]| String::from_utf8_lossy(word).trim_matches(['\'', '"']).to_owned();
    match path.file_name().and_then(|name| name.to_str()) {
        Some("strategy") => !is_builtin(part.strip_suffix(b"\n").unwrap_or(part)),
        Some("strategy_opts") => {
            !part.iter().all(|byte| byte.is_ascii_alphanumeric() || b" \n\"'-=%/._".contains(byte))
        }
        Some("apply-opt") => {
            !words.all(|word| APPLY_OPTIONS.iter().any(|known| unquoted(word).starts_with(known)))
        }
        Some("opts") => Config::parse(part.to_vec()).is_none_or(|config| {
            let custom = |name: &str, value: Option<&[u8]>| {
                name == "strategy" && !value.is_some_and(is_builtin)
            };
            config
                .settings
                .iter()
                .any(|it| it.key.section != "options" || custom(&it.key.name, it.value.as_deref()))
        }),
        _ => words
            .next()
            .is_some_and(|command| command.starts_with(b"exec") || command.starts_with(b"x")),
    }
}
