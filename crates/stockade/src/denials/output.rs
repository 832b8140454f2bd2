//! Denials that a command's error text points to.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use stockade_policy::files::{Access, Effect};
use stockade_policy::{Denial, Evidence, Host, Policy};

use super::error_lines::{ErrorLine, error_lines};
use super::{FailureKind, confirm};

/// How many different lines are looked into.
const MAX_LINES: usize = 500;

/// After a path in a program's text, these say that it is opened for writing.
const WRITE_MODES: &[&str] = &[",'w", ",\"w", ",'a", ",\"a", ",'x", ",\"x", ").write_"];

/// The command that wrote the text.
pub struct FailedCommand<'a> {
    /// Its arguments, joined.
    pub script: &'a str,
    pub cwd: &'a Path,
}

pub fn denials(
    host: &dyn Host,
    policy: &Policy,
    command: &FailedCommand<'_>,
    stderr: &str,
) -> Vec<Denial> {
    let mut seen = HashSet::new();
    // A line that stands in the script was quoted, not caused.
    let lines = error_lines(stderr).filter(|error_line| {
        seen.insert(error_line.line) && !command.script.contains(error_line.line)
    });
    lines
        .take(MAX_LINES)
        .filter_map(|error_line| explain(host, policy, command, &error_line, stderr))
        .collect()
}

fn explain(
    host: &dyn Host,
    policy: &Policy,
    command: &FailedCommand<'_>,
    error_line: &ErrorLine<'_>,
    stderr: &str,
) -> Option<Denial> {
    error_line.paths.iter().find_map(|&text| {
        let is_written = || is_written(command.script, text) || is_written(stderr, text);
        let access = error_line
            .access
            .unwrap_or_else(|| if is_written() { Access::Write } else { Access::Read });
        meanings(host, policy, command, text, error_line.failure).into_iter().find_map(|path| {
            let (denial, failures) = confirm(host, policy, access, &path, Evidence::Output)?;
            failures.contains(&error_line.failure).then_some(denial)
        })
    })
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

/// The absolute paths that a text may stand for. The program that wrote it may have changed folder.
fn meanings(
    host: &dyn Host,
    policy: &Policy,
    command: &FailedCommand<'_>,
    text: &str,
    failure: FailureKind,
) -> Vec<PathBuf> {
    let words: Vec<_> = command
        .script
        .split(|c: char| c.is_whitespace() || ";&|()'\"".contains(c))
        .filter(|word| !word.is_empty())
        .collect();
    let moves = words.windows(2).filter(|pair| ["cd", "pushd", "-C"].contains(&pair[0])).take(8);
    let folders = moves.map(|pair| policy.places.user.expand(Path::new(pair[1]), command.cwd));
    let mut folders: Vec<_> =
        folders.filter(|folder| policy.files.shows_host(&host.locate(folder).real)).collect();
    folders.reverse();
    folders.push(command.cwd.to_owned());
    let mut paths: Vec<_> = folders.iter().map(|folder| folder.join(text)).collect();
    if failure != FailureKind::Absent && paths.iter().all(|path| host.locate(path).kind.is_none()) {
        let closed = policy.files.rules().filter(|(_, rule)| {
            matches!(rule.effect, Effect::Secret | Effect::Denied | Effect::Protected)
        });
        let mut alike = closed.map(|(path, _)| path).filter(|path| path.ends_with(text));
        paths.extend(alike.next().filter(|_| alike.next().is_none()).map(Path::to_owned));
    }
    paths
}
