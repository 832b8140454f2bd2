//! Instructions that `git rebase --continue` and its like would carry out later.

use std::path::{Path, PathBuf};

use super::{Baseline, Finding};
use crate::confined::{self, Content};
use crate::git::config::Config;

const RULE: &str = "pending rebase instructions";

/// Where git keeps an unfinished rebase, cherry-pick, revert or `am`.
pub(crate) const FOLDERS: &[&str] = &["rebase-apply", "rebase-merge", "sequencer"];

/// The files in them that can name a program, or a file to write.
const FILES: &[&str] =
    &["apply-opt", "git-rebase-todo", "opts", "strategy", "strategy_opts", "todo"];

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

/// The instructions in one of [`FOLDERS`] that would run something, by file.
pub(crate) fn instructions(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let read = FILES
        .iter()
        .map(|name| folder.join(name))
        .filter_map(|path| Some((Content::read(&path).ok()?, path)));
    read.flat_map(|(content, path)| {
        let risky = parts(&path, &content.bytes).filter(|part| is_risky(&path, part));
        risky.map(|part| (path.clone(), part.trim_ascii().to_vec())).collect::<Vec<_>>()
    })
    .collect()
}

/// Takes out the instructions that were not there when the run began.
pub(super) fn inspect(folder: &Path, baseline: &Baseline) -> Vec<Finding> {
    let check = |path: PathBuf| {
        let finding = Finding::new(&path, RULE);
        let content = match Content::read(&path) {
            Ok(content) if !content.is_symlink() => content,
            Err(error) if confined::is_absent(&error) => return None,
            _ => return Some(finding),
        };
        let is_users =
            |part: &[u8]| baseline.pending.contains(&(path.clone(), part.trim_ascii().to_vec()));
        let kept =
            parts(&path, &content.bytes).filter(|part| !is_risky(&path, part) || is_users(part));
        let kept = kept.collect::<Vec<_>>().concat();
        let whole = kept.len() == content.bytes.len();
        (!whole || confined::has_second_name(&path)).then(|| {
            if !whole && path.ends_with("strategy") {
                finding
            } else {
                finding.replaced_by(content.with_bytes(kept))
            }
        })
    };
    FILES
        .iter()
        .map(|name| folder.join(name))
        .filter(|path| baseline.is_new(path))
        .filter_map(check)
        .collect()
}

/// A to-do list is judged line by line, and any other file whole.
fn parts<'a>(path: &Path, bytes: &'a [u8]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let by_line = confined::as_bytes(path).ends_with(b"todo");
    bytes.split_inclusive(move |&byte| by_line && byte == b'\n')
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
