//! Denials that a command's output points to.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use stockade_policy::files::{Access, Effect};
use stockade_policy::{Denial, Evidence, Host, Policy};

use super::error_lines::{ErrorLine, Sign, error_lines};
use super::{FailureKind, Run, Success, confirm, on_host, words};

/// How many different lines that name an error are looked into, from the end, and how many others.
const MAX_LINES: usize = 500;
/// How many words of a script are taken for paths.
const MAX_WORDS: usize = 100;

/// Programs that print the files that they are given.
const PRINTERS: &[&str] = &["cat", "head", "tail", "less", "more", "grep", "rg", "sed", "awk"];

/// Programs that only print or look up the names that they are given.
const LISTERS: &[&str] = &["echo", "printf", "ls", "find", "stat", "test", "[", "status", "log"];

/// After a path in a program's text, these say that it is opened for writing.
const WRITE_MODES: &[&str] = &[",'w", ",\"w", ",'a", ",\"a", ",'x", ",\"x", ").write_"];

pub fn denials(host: &dyn Host, policy: &Policy, run: &Run<'_>, output: &str) -> Vec<Denial> {
    let (mut seen, mut counts) = (HashSet::new(), [0; 2]);
    let lines = error_lines(output).rev().filter(|found| {
        let count = &mut counts[usize::from(matches!(found.sign, Sign::Named(_)))];
        let is_new = *count < MAX_LINES
            && (found.sign != Sign::Sentence || run.success != Success::Yes)
            && seen.insert(found.line);
        *count += usize::from(is_new);
        is_new
    });
    let (folders, stored) = (folders(host, policy, run), std::cell::OnceCell::new());
    let explained = lines.filter_map(|found| {
        let denial = explain(host, policy, run, &folders, &found, output)?;
        // A line that stands in the script, or in a file that it shows, was quoted and not caused.
        let stored = stored.get_or_init(|| named_files(host, policy, run));
        let line = found.line.trim();
        (!run.script.contains(line) && !stored.contains(line)).then_some(denial)
    });
    let mut denials: Vec<_> = explained.collect();
    denials.reverse();
    denials
}

/// The refused paths among a script's words, for a failure whose output could not be read.
pub fn arguments(host: &dyn Host, policy: &Policy, run: &Run<'_>) -> Vec<Denial> {
    let opening = commands(run.script).filter(|it| !words(it).any(|word| LISTERS.contains(&word)));
    let paths =
        opening.flat_map(words).take(MAX_WORDS).map(|word| (word, on_host(policy, word, run.cwd)));
    let refused = paths.filter_map(|(word, path)| {
        let access = if is_written(run.script, word) { Access::Write } else { Access::Read };
        refusal(host, policy, run, access, &path).filter(|_| !policy.files.has_rules_under(&path))
    });
    refused.map(|(denial, _)| denial).collect()
}

fn commands(script: &str) -> impl Iterator<Item = &str> {
    script.split(['|', ';', '&', '\n'])
}

fn explain(
    host: &dyn Host,
    policy: &Policy,
    run: &Run<'_>,
    folders: &[PathBuf],
    found: &ErrorLine<'_>,
    output: &str,
) -> Option<Denial> {
    let is_weak = found.sign == Sign::Sentence && run.success != Success::No;
    found.paths.iter().filter(|text| !is_weak || text.starts_with('/')).find_map(|&text| {
        let is_written = || is_written(run.script, text) || is_written(output, text);
        let guess = || if is_written() { Access::Write } else { Access::Read };
        let access =
            if run.sees_writes { Access::Read } else { found.access.unwrap_or_else(guess) };
        meanings(host, policy, folders, text, found.sign).into_iter().find_map(|path| {
            let (denial, failures) = refusal(host, policy, run, access, &path)?;
            let fits = match found.sign {
                Sign::Named(FailureKind::ReadOnly | FailureKind::Busy)
                    if access == Access::Read =>
                {
                    false
                }
                Sign::Named(failure) => failures.contains(&failure),
                // The folders on the way to a grant are there, and are named for many reasons.
                _ => !policy.files.has_rules_under(denial.target.as_ref()),
            };
            fits.then_some(denial)
        })
    })
}

fn refusal(
    host: &dyn Host,
    policy: &Policy,
    run: &Run<'_>,
    access: Access,
    path: &Path,
) -> Option<(Denial, &'static [FailureKind])> {
    let (denial, failures) = confirm(host, policy, access, path, Evidence::Output)?;
    // Reading a secret's copy doesn't fail, and is seen.
    let has_copy = run.features.replaces_paths
        && policy.files.redacted.contains_key(Path::new(&denial.target));
    (!has_copy || access != Access::Read).then_some((denial, failures))
}

/// The text of the files that the script prints and that were there before it ran.
fn named_files(host: &dyn Host, policy: &Policy, run: &Run<'_>) -> String {
    let started = run.started.duration_since(UNIX_EPOCH).unwrap_or_default();
    let is_old = |path: &PathBuf| {
        let changed = path.metadata().map(|it| (it.ctime() as u64, it.ctime_nsec() as u32));
        changed.is_ok_and(|it| it < (started.as_secs(), started.subsec_nanos()))
    };
    let printed =
        commands(run.script).flat_map(|it| words(it).skip_while(|word| !PRINTERS.contains(word)));
    let paths =
        printed.take(MAX_WORDS).map(|word| host.locate(&on_host(policy, word, run.cwd)).real);
    let shown = paths.filter(|it| policy.files.shows_host(it) && is_old(it));
    let texts = shown.filter_map(|path| host.read(&path)).take(8);
    texts.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect()
}

/// Whether code redirects to this file, or opens it for writing. The code may spell its folder with
/// a variable, so a word counts if it ends in the same name, and has a folder where the path has one.
pub fn is_written(code: &str, path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let is_border = |c: char| c.is_whitespace() || "<>();&|,'\"`".contains(c);
    !name.is_empty()
        && code.match_indices(name).take(20).any(|(at, _)| {
            let (before, after) = (&code[..at], &code[at + name.len()..]);
            let is_whole = after.chars().next().is_none_or(is_border)
                && (before.ends_with('/') || name == path && before.ends_with(is_border));
            let start = before
                .trim_end_matches(|c: char| !c.is_whitespace() && !"<>(".contains(c))
                .trim_end();
            let end: String = after.chars().skip(1).take(12).filter(|c| *c != ' ').collect();
            let writes = start.ends_with('>')
                || start.ends_with("writeFileSync(")
                || WRITE_MODES.iter().any(|mode| end.starts_with(mode));
            is_whole && writes
        })
}

/// The folders that a relative path may start from. A program may have changed folder.
pub fn folders(host: &dyn Host, policy: &Policy, run: &Run<'_>) -> Vec<PathBuf> {
    let moves = words(run.script).zip(words(run.script).skip(1));
    let moves = moves.filter(|(word, _)| ["cd", "pushd", "-C"].contains(word)).take(8);
    let folders = moves.map(|(_, to)| on_host(policy, to, run.cwd));
    let mut folders: Vec<_> =
        folders.filter(|folder| policy.files.shows_host(&host.locate(folder).real)).collect();
    folders.reverse();
    folders.push(run.cwd.to_owned());
    folders
}

/// The absolute paths that a text may stand for.
fn meanings(
    host: &dyn Host,
    policy: &Policy,
    folders: &[PathBuf],
    text: &str,
    sign: Sign,
) -> Vec<PathBuf> {
    let expand = |folder: &PathBuf| on_host(policy, text, folder);
    let mut paths: Vec<_> = folders.iter().map(expand).collect();
    let may_be_masked = !matches!(sign, Sign::Named(FailureKind::Absent) | Sign::Sentence);
    if may_be_masked && paths.iter().all(|path| host.locate(path).kind.is_none()) {
        let closed = policy.files.rules().filter(|(path, rule)| {
            matches!(rule.effect, Effect::Secret | Effect::Denied | Effect::Protected)
                && path.as_os_str().as_encoded_bytes().ends_with(text.as_bytes())
        });
        let mut alike = closed.map(|(path, _)| path).filter(|path| path.ends_with(text));
        paths.extend(alike.next().filter(|_| alike.next().is_none()).map(Path::to_owned));
    }
    paths
}
