//! Works out what a command was refused, from the calls that the broker saw and from its output.
//!
//! Either source only suggests a path. It is reported if the policy refuses it and the host shows
//! that it would have worked outside.

mod collect;
pub mod error_lines;
mod links;
pub mod network;
pub mod output;
mod privileges;
pub mod relevance;
mod repository;
pub mod traced;
mod variables;

use std::fs::File;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::Access as Permission;
use rustix::io::Errno;
use stockade_jail::{Features, socket};
use stockade_policy::files::{Access, Effect};
use stockade_policy::{Decision, Denial, Evidence, Host, Kind, Operation, Policy, within};

pub use self::collect::{Sources, collect, so_far};

/// No report lists more.
pub const MAX_DENIALS: usize = 100;

/// The command that is being explained.
pub struct Run<'a> {
    /// Its script, or its arguments joined.
    pub script: &'a str,
    pub cwd: &'a Path,
    pub started: SystemTime,
    pub features: Features,
    /// Whether a broker has told of each write that it refused.
    pub sees_writes: bool,
    pub success: Success,
}

/// Whether a command did what it was meant to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Success {
    Yes,
    /// Its status is that of a filter, as after `2>&1 | tail`, or it was interrupted.
    Unknown,
    No,
}

impl Success {
    pub fn of((status, exit_code): (crate::Status, i32), script: &str) -> Self {
        match exit_code {
            // Ctrl-C is how a healthy server ends.
            130 | 143 if status != crate::Status::TimedOut => Self::Unknown,
            0 if ["2>&1 |", "2>&1|", "|&"].iter().any(|it| script.contains(it)) => Self::Unknown,
            0 => Self::Yes,
            _ => Self::No,
        }
    }
}

/// A script's words, near enough.
fn words(script: &str) -> impl Iterator<Item = &str> {
    let is_border = |c: char| c.is_whitespace() || ";&|()<>='\"".contains(c);
    script.split(is_border).filter(|word| !word.is_empty())
}

/// The host's path for one that a command has written, and that starts at `folder` if it is relative.
fn on_host(policy: &Policy, text: &str, folder: &Path) -> PathBuf {
    let places = &policy.places;
    places.placement.to_host(places.user.expand(Path::new(text), folder)).into_owned()
}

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
    // With no mounts, an agent has its own folder at its real path, in the state folder.
    let is_kept = |effect: &Effect| matches!(effect, Effect::Kept(it) if within(&found.real, it));
    if decision.allowed || policy.files.rules().any(|(_, rule)| is_kept(&rule.effect)) {
        return None;
    }
    if let Some(rule) = missing_top_folder(host, policy, access, &found.real) {
        let denial = Denial::observed(Operation::Write, found.real.to_string_lossy(), rule, None);
        return Some((denial, &[Absent, ReadOnly]));
    }
    let files = &policy.files;
    let rule = files.rule_for(&found.real);
    let is_writable = rule.is_some_and(|(_, rule)| rule.effect == Effect::Write);
    if found.kind == Some(Kind::Socket) && is_writable && is_stale_socket(&found.real) {
        return None;
    }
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
        && needed.0.is_some_and(|path| rustix::fs::access(path, needed.1) == Err(Errno::ACCESS));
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

/// A connection to it would fail outside too.
fn is_stale_socket(path: &Path) -> bool {
    let address = |(folder, name): (&Path, &str)| {
        let open = File::open(folder).ok()?;
        Some((socket::address(folder, &open, name), open))
    };
    let parts = path.parent().zip(path.file_name().and_then(|name| name.to_str()));
    parts.and_then(address).is_some_and(|(address, _open)| socket::is_stale(&address))
}

/// What to say of a write under a folder such as `/workspace`, which other sandboxes have, unless
/// the write would make that folder.
fn missing_top_folder(
    host: &dyn Host,
    policy: &Policy,
    access: Access,
    path: &Path,
) -> Option<String> {
    let top = path.ancestors().find(|it| it.parent() == Some(Path::new("/")))?;
    let makes_it = || top == path && rustix::fs::access("/", Permission::WRITE_OK).is_ok();
    (access == Access::Write && host.kind(top).is_none() && !makes_it()).then(|| {
        let (top, workspace) = (top.display(), policy.places.workspace_at());
        format!("there is no {top}; write in the workspace, which is {}", workspace.display())
    })
}

/// Takes away a write grant that would not help, because the user can't write there either.
pub fn drop_futile_grant(policy: &Policy, decision: &mut Decision) {
    let Some([flag, path]) = decision.grant.as_deref() else { return };
    let (path, workspace) = (Path::new(path), &policy.places.workspace);
    let answers = path.ancestors().map(|it| rustix::fs::access(it, Permission::WRITE_OK));
    let is_closed = || {
        matches!(
            { answers }.find(|it| *it != Err(Errno::NOENT)),
            Some(Err(Errno::ACCESS | Errno::ROFS))
        )
    };
    if flag == "--allow-write" && !within(path, workspace) && is_closed() {
        let workspace = policy.places.workspace_at().display().to_string();
        decision.rule +=
            &format!("; your user can't write there either, so use the workspace, {workspace}");
        decision.grant = None;
    }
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
pub fn tidy(path: &Path) -> PathBuf {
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
