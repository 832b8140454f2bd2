//! Denials for programs that need what no command has: a sandbox of their own, root, or files that
//! are seen to be root's.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use stockade_policy::{Denial, Evidence, Operation, Policy};

use super::Run;

/// What was refused, and why.
type Refusal = (&'static str, &'static str);

const NESTING: &str = "sandboxes can't nest, and the command is confined already";
const NAMESPACE: Refusal = ("a new user namespace", NESTING);
const PROFILE: Refusal = ("a second Seatbelt profile", NESTING);
const USER: Refusal = ("the user id", "a command can't become root");

const CHROMIUM: &str =
    "start Chromium or Electron with --no-sandbox, which in Puppeteer is one of `args`";
const BUBBLEWRAP: &str = "run the program without bwrap, or turn its own sandbox off";
const OUTSIDE: &str = "run that step outside Stockade";

/// Two texts of a line by which a program gives up, what it was refused, and what to do.
const MESSAGES: &[([&str; 2], Refusal, &str)] = &[
    (["zygote_host", "No usable sandbox"], NAMESPACE, CHROMIUM),
    (["setuid_sandbox_host", "SUID sandbox helper binary"], NAMESPACE, CHROMIUM),
    (["The setuid sandbox", "is not running as root"], NAMESPACE, CHROMIUM),
    (["Failed to move to new namespace", "not permitted"], NAMESPACE, CHROMIUM),
    (["bwrap: No permissions to creat", "namespace"], NAMESPACE, BUBBLEWRAP),
    (["bwrap: Creating new namespace failed", "not permitted"], NAMESPACE, BUBBLEWRAP),
    (["unshare: ", "unshare failed: Operation not permitted"], NAMESPACE, OUTSIDE),
    // Rootless podman and buildah.
    (["cannot clone", "Operation not permitted"], NAMESPACE, OUTSIDE),
    (["unshare(CLONE_NEWUSER)", "Operation not permitted"], NAMESPACE, OUTSIDE),
    (
        ["sandbox_apply", "Operation not permitted"],
        PROFILE,
        "turn the program's own sandbox off, which in SwiftPM is --disable-sandbox",
    ),
    (["sudo: ", "no new privileges"], USER, OUTSIDE),
    (["sudo: ", "owned by uid"], USER, OUTSIDE),
    (["sudo", "must be owned by uid 0"], USER, OUTSIDE),
];

/// In lower case, how programs refuse a file for its owner.
const OWNER_PHRASES: &[&str] =
    &["bad owner", "owned by root", "owned by uid", "owned by nobody", "owner is not root"];

/// How many lines are looked into, from the end.
const MAX_LINES: usize = 2000;

pub fn denials(policy: &Policy, run: &Run<'_>, errors: &str) -> Vec<Denial> {
    // A line that stands in the script was quoted and not caused.
    let is_caused = |line: &&str| !run.script.contains(line.trim());
    let explain = |line| Some((known_message(line).or_else(|| wrong_owner(policy, line))?, line));
    let found = errors.lines().rev().take(MAX_LINES).filter_map(explain);
    let found = found.filter(|(_, line)| is_caused(line)).map(|(mut denial, _)| {
        denial.evidence = Evidence::Output;
        denial
    });
    found.collect()
}

fn known_message(line: &str) -> Option<Denial> {
    let (_, (target, why), advice) =
        MESSAGES.iter().find(|(texts, ..)| texts.iter().all(|text| line.contains(text)))?;
    Some(Denial::observed(Operation::Configure, *target, format!("{why}; {advice}"), None))
}

/// A complaint about the owner of a file that the host has as root's alone.
fn wrong_owner(policy: &Policy, line: &str) -> Option<Denial> {
    let lower = line.to_ascii_lowercase();
    if policy.places.user.is_root || !OWNER_PHRASES.iter().any(|it| lower.contains(it)) {
        return None;
    }
    let is_roots = |path: &Path| {
        policy.files.shows_host(path)
            && path.metadata().is_ok_and(|it| it.uid() == 0 && it.mode() & 0o022 == 0)
    };
    let words = line.split(|c: char| c.is_whitespace() || "'\"`:,()".contains(c));
    let path = words
        .filter(|it| it.starts_with('/'))
        .map(|it| it.trim_end_matches('.'))
        .find(|it| Path::new(it).canonicalize().is_ok_and(|real| is_roots(&real)))?;
    let rule = "it is root's, and under full isolation other users' files appear to be nobody's; \
                give the program a copy of it";
    let grant = ["--isolation", "basic"].map(String::from);
    Some(Denial::observed(Operation::Read, path, rule, Some(grant.into())))
}
