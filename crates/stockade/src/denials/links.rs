//! Denials for the workspace's symlinks that lead out of the grants.
//!
//! Such a link just looks broken, and a program that follows it names the package, not the path.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};

use stockade_policy::files::Access;
use stockade_policy::{Denial, Evidence, Host, Kind, Policy, within};

use super::error_lines::{ErrorLine, error_lines};
use super::{Run, Success, confirm, tidy, words};

/// The search ends after this many names, which takes a few milliseconds.
const MAX_ENTRIES: usize = 10_000;
const MAX_FOLDERS: usize = 300;
const MAX_LINKS: usize = 100;

/// Folders of packages, with the programs that load from them.
const PACKAGE_FOLDERS: &[(&str, &[&str])] = &[
    ("node_modules", &["node", "npm", "npx", "pnpm", "pnpx", "yarn", "bun", "deno", "tsc"]),
    ("site-packages", &["python", "pytest", "pip", "uv", "poetry", "tox"]),
    ("vendor", &["php", "composer", "go", "cargo", "ruby", "bundle"]),
];
/// These may start any of them, as may a script.
const LAUNCHERS: &[&str] = &["make", "just", "task"];
/// Large, and never what a command names.
const SKIPPED: &[&str] = &[".git", ".pnpm", ".cache", "target", "__pycache__"];

/// The links that a failed command may have needed: those that it names or that a `known` denial
/// lies behind, and else those among the packages of a program that it runs.
pub fn denials(
    host: &dyn Host,
    policy: &Policy,
    run: &Run<'_>,
    output: &str,
    known: &[Denial],
) -> Vec<Denial> {
    let links = search(policy, run.cwd);
    let complaints: Vec<_> = error_lines(if links.is_empty() { "" } else { output }).collect();
    let (has_failed, mut named, mut likely) = (run.success == Success::No, Vec::new(), Vec::new());
    for link in links {
        let Some((mut denial, _)) = confirm(host, policy, Access::Read, &link, Evidence::Output)
        else {
            continue;
        };
        let found = host.locate(&link);
        if within(&found.real, &policy.places.workspace) || found.kind == Some(Kind::Socket) {
            continue;
        }
        let inside = link.strip_prefix(&policy.places.workspace).unwrap_or(&link);
        denial.rule += &format!("; the symlink {} leads there", inside.display());
        let name = link.file_name().unwrap_or_default().to_string_lossy();
        let is_behind = |it: &Denial| {
            within(it.target.as_ref(), &found.real) || within(it.target.as_ref(), &link)
        };
        let is_package = is_loaded(&link, run.script);
        // `ls` and `git status` name a link too, but not in a sentence or between quotes.
        let is_told = |line: &ErrorLine<'_>| has_name(line.line, &name);
        if is_package && known.iter().any(is_behind)
            || has_failed && known.is_empty() && complaints.iter().any(is_told)
            || is_package && complaints.iter().any(is_told)
        {
            named.push(denial);
        } else if has_failed
            && (is_package || has_name(run.script, &name) && !has_name(output, &name))
        {
            denial.rule += ", and the command may have needed it";
            likely.push(denial);
        }
    }
    if named.is_empty() && known.is_empty() { likely } else { named }
}

/// Whether the name stands in the text by itself, or as a part of a path.
fn has_name(text: &str, name: &str) -> bool {
    let is_part = |c: char| c.is_alphanumeric() || "_-".contains(c);
    text.match_indices(name).any(|(at, _)| {
        !text[..at].ends_with(is_part) && !text[at + name.len()..].starts_with(is_part)
    })
}

/// Whether the link is among the packages of a program that the script may start.
fn is_loaded(link: &Path, script: &str) -> bool {
    let mut folders = PACKAGE_FOLDERS.iter().filter(|it| link.iter().any(|name| name == it.0));
    folders.any(|(folder, programs)| {
        words(script).any(|word| {
            let name = word.rsplit('/').next().unwrap_or(word);
            let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
            programs.contains(&name)
                || LAUNCHERS.contains(&name)
                || word.starts_with("./")
                || word.ends_with(".sh")
                || word.contains(&format!("{folder}/.bin/"))
        })
    })
}

/// The symlinks nearest to `cwd`, and among the packages that it can load.
fn search(policy: &Policy, cwd: &Path) -> Vec<PathBuf> {
    let workspace = &policy.places.workspace;
    let mut folders = VecDeque::from([cwd.to_owned()]);
    folders.extend((cwd != workspace).then(|| workspace.clone()));
    let (mut links, mut entries) = (Vec::new(), 0..MAX_ENTRIES);
    for _ in 0..MAX_FOLDERS {
        let Some(folder) = folders.pop_front() else { break };
        let holds_packages = |path: &Path| PACKAGE_FOLDERS.iter().any(|it| path.ends_with(it.0));
        let listing = fs::read_dir(&folder).into_iter().flatten().flatten();
        for (entry, _) in listing.zip(&mut entries) {
            let (path, name) = (entry.path(), entry.file_name());
            let Ok(kind) = entry.file_type() else { continue };
            let is_scope = name.as_encoded_bytes().starts_with(b"@");
            if kind.is_symlink() {
                links.push(path);
            } else if !kind.is_dir() || path == cwd || !policy.files.shows_host(&path) {
                continue;
            } else if holds_packages(&path) || is_scope {
                folders.push_front(path);
            // What a package links to inside itself is its own affair.
            } else if !folder.ancestors().take(2).any(holds_packages)
                && !SKIPPED.iter().any(|it| name == *it)
            {
                folders.push_back(path);
            }
        }
    }
    // Most links stay inside, as all of pnpm's own do, and their text alone shows it.
    links.retain(|link| {
        let leads_to = fs::read_link(link).map(|text| tidy(&link.with_file_name(text)));
        leads_to.is_ok_and(|path| !within(&policy.places.placement.to_host(path), workspace))
    });
    links.truncate(MAX_LINKS);
    links
}
