//! Works out what a command was refused, from its error text or from a trace.
//!
//! Either source only suggests a path. It is reported if the policy refuses it and the host shows
//! that it would have worked outside.

pub mod error_lines;
pub mod network;
pub mod output;
pub mod traced;
pub mod variables;

use std::path::{Component, Path, PathBuf};

use rustix::fs::Access as Permission;
use stockade_policy::files::{Access, Effect};
use stockade_policy::{Denial, Evidence, Host, Kind, Operation, Policy};

/// No report lists more.
pub const MAX_DENIALS: usize = 100;

/// How a refusal looks from inside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// ENOENT: the path isn't in the sandbox.
    Absent,
    /// EACCES or EPERM: a mask, or Landlock.
    Forbidden,
    /// EROFS.
    ReadOnly,
    /// EBUSY: a mount point.
    Busy,
}

/// The denial, if `access` to this absolute path is one, and how it would have failed.
fn confirm(
    host: &dyn Host,
    policy: &Policy,
    access: Access,
    path: &Path,
    evidence: Evidence,
) -> Option<(Denial, &'static [FailureKind])> {
    use FailureKind::{Absent, Busy, Forbidden, ReadOnly};
    let (found, decision) = policy.decide_file(host, access, path);
    if decision.allowed {
        return None;
    }
    let files = &policy.files;
    let rule = files.rule_for(&found.real);
    let is_hidden = rule.is_some_and(|(_, rule)| {
        matches!(rule.effect, Effect::Secret | Effect::Denied) && rule.kind.is_some()
    });
    // Inside a hidden folder every name gets the same answer, which tells nothing of what is there.
    let works_bare = is_hidden
        || found.kind.is_some()
        || access == Access::Write
            && found.real.parent().is_some_and(|folder| host.kind(folder) == Some(Kind::Folder));
    let needed = match access {
        Access::Read => (Some(found.real.as_path()), Permission::READ_OK),
        Access::Write if found.kind.is_some() => (Some(found.real.as_path()), Permission::WRITE_OK),
        _ => (found.real.parent(), Permission::WRITE_OK),
    };
    let is_refused_bare = !is_hidden
        && needed.0.is_some_and(|path| {
            rustix::fs::access(path, needed.1) == Err(rustix::io::Errno::ACCESS)
        });
    let links_are_there = found
        .links
        .iter()
        .all(|(link, _)| files.shows_host(link) || files.links.contains_key(link));
    let failures: &[FailureKind] = match rule {
        _ if !links_are_there => &[Absent],
        Some((at, _)) if is_hidden && files.shows_host(at.parent()?) => {
            &[Forbidden, ReadOnly, Busy]
        }
        Some((_, rule))
            if rule.effect.shows_host() || matches!(rule.effect, Effect::Generated(_)) =>
        {
            &[Forbidden, ReadOnly, Busy]
        }
        _ if access == Access::Read => &[Absent],
        _ => &[Absent, ReadOnly],
    };
    // Where a symlink that the command can't see leads is none of its business.
    let target = if links_are_there { found.real } else { tidy(path) };
    let operation = match (found.kind, access) {
        (Some(Kind::Socket), _) => Operation::Connect,
        (_, Access::Read) => Operation::Read,
        _ => Operation::Write,
    };
    let denial = decision.denial(operation, target.to_string_lossy().into(), evidence);
    denial.filter(|_| works_bare && !is_refused_bare).map(|denial| (denial, failures))
}

/// The denial for a write that the broker refused because it would have been thrown away.
pub fn lost_write(host: &dyn Host, policy: &Policy, path: &Path) -> Option<Denial> {
    let (_, decision) = policy.decide_file(host, Access::Write, path);
    decision.denial(Operation::Write, path.to_string_lossy().into(), Evidence::Observed)
}

/// The denial for a secret whose copy was read.
pub fn read_copy(host: &dyn Host, policy: &Policy, path: &Path) -> Denial {
    let (target, (_, decision)) =
        (path.to_string_lossy(), policy.decide_file(host, Access::Read, path));
    let rule = if decision.allowed { "a secret" } else { &decision.rule };
    let grant = vec!["--allow-read".into(), target.to_string()];
    Denial::observed(
        Operation::Read,
        target,
        format!("{rule}; it read a copy without the secrets"),
        Some(grant),
    )
}

/// Resolves `.` and `..` by name.
fn tidy(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut tidy, part| {
        if part == Component::ParentDir {
            tidy.pop();
        } else {
            tidy.push(part)
        }
        tidy
    })
}

/// Adds a denial, unless the list is full or has it already.
pub fn record(denials: &mut Vec<Denial>, denial: Denial) {
    let is_same =
        |known: &Denial| (known.operation, &known.target) == (denial.operation, &denial.target);
    if denials.len() < MAX_DENIALS && !denials.iter().any(is_same) {
        denials.push(denial);
    }
}
