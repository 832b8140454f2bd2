//! Finds what a command would find at a path, and whether it may have it.
//!
//! A path is first followed by name and judged. What it led to is then opened without following
//! any symlink, so a swap between the two steps makes the call fail.

use std::ffi::OsString;
use std::os::fd::BorrowedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use stockade_fs::{CheckedPath, FileKind};
use stockade_guard::{Guard, ProtectionPlan};
use stockade_policy::files::{Access, Effect, system};
use stockade_policy::{Decision, Evidence, Host, Kind, Operation, Policy, Source, within};

use crate::session::state::SessionState;
use crate::timeline::Activity;
use crate::{Error, ErrorCode, Session, inspect};

/// The kernel takes no longer path.
const MAX_PATH_BYTES: usize = 4096;

/// The file system as a session's commands see it at this moment.
pub struct FileView<'a> {
    pub policy: &'a Policy,
    pub host: &'a dyn Host,
    /// `None` if nothing was view.
    pub found: Option<&'a ProtectionPlan>,
    /// The session's `/tmp`, if it has one of its own.
    pub tmp: Option<BorrowedFd<'a>>,
    pub guard: Option<&'a Guard>,
    pub(in crate::session) state: &'a SessionState,
}

/// A path that may be used.
pub struct Target {
    /// With no symlink in it.
    pub real: PathBuf,
    /// What a command reads in place of the host's file.
    pub replacement: Option<Arc<[u8]>>,
}

impl Session {
    /// Lets `work` use the files. No command starts meanwhile, and no other call uses them, so two
    /// edits of a file don't lose one another.
    pub(crate) fn files<T>(
        &self,
        work: impl FnOnce(&FileView<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let state = &self.inner.state;
        let outcome = state.exclusive(|prewarm| {
            let resources = prewarm.resources.clone();
            let spare = prewarm.current()?;
            work(&FileView {
                policy: &spare.context.policy,
                // The spare's cache is good only for what is watched.
                host: &spare.context.host.without_cache(),
                found: spare.guard.as_ref().map(Guard::plan),
                tmp: resources.shared.tmp(),
                guard: spare.guard.as_ref(),
                state,
            })
        });
        if let Err(Error { denial: Some(denial), .. }) = &outcome {
            state.note(Activity::of_refusal(denial));
        }
        outcome
    }
}

impl<'a> FileView<'a> {
    /// The rest of a path that lies in the session's own `/tmp`.
    fn in_tmp<'p>(&self, path: &'p Path) -> Option<&'p Path> {
        let (at, rule) = self.tmp.and(self.policy.files.rule_for(path))?;
        path.strip_prefix(at).ok().filter(|_| rule.effect == Effect::Temporary && at == "/tmp")
    }

    pub fn checked_path<'p>(&self, real: &'p Path) -> CheckedPath<'p>
    where
        'a: 'p,
    {
        self.tmp
            .zip(self.in_tmp(real))
            .map_or_else(|| CheckedPath::new(real), |(tmp, rest)| CheckedPath::under(tmp, rest))
    }

    pub fn kind(&self, path: &Path) -> Option<Kind> {
        let files = &self.policy.files;
        if self.in_tmp(path).is_none() || files.links.contains_key(path) {
            return self.host.kind(path);
        }
        if files.has_rules_under(path) {
            return Some(Kind::Folder);
        }
        Some(match self.checked_path(path).status().ok()?.kind {
            FileKind::Folder => Kind::Folder,
            FileKind::Symlink => Kind::Link,
            FileKind::Socket => Kind::Socket,
            FileKind::File | FileKind::Other => Kind::File,
        })
    }

    /// A relative path starts at the workspace.
    pub fn judge(&self, access: Access, path: &Path) -> Result<Target, Error> {
        let bytes = path.as_os_str().as_encoded_bytes();
        if bytes.is_empty() || bytes.len() > MAX_PATH_BYTES || bytes.contains(&0) {
            return Err(Error::invalid("a path has 1 to 4096 bytes, and no NUL"));
        }
        let (files, places) = (&self.policy.files, &self.policy.places);
        let path = places.user.expand(path, &places.workspace);
        let found = files.placement.over(&HostView::Inside(self)).locate(&path);
        let decide = |path| {
            inspect::decide_file(&HostView::Literal(self), self.policy, self.found, access, path)
        };
        let closed = |rule| Decision::deny(rule, &Source::BuiltIn, None);
        let is_seen = |link: &Path| {
            self.in_tmp(link).is_some() || files.shows_host(link) || files.links.contains_key(link)
        };
        if found.links.iter().any(|(link, _)| !is_seen(link) || system::is_virtual(link)) {
            let decision = Some(self.policy.decide_file(self.host, access, &path).1)
                .filter(|decision| !decision.allowed);
            return Err(refusal(decision.unwrap_or(closed(OWN_TO_COMMANDS)), access, &path));
        }

        let real = found.real;
        let effect = files.effect_at(&real);
        let decision = match (effect, access) {
            _ if self.in_tmp(&real).is_some() => {
                // What the session lacks and the host has is the host's, and needs a grant.
                let needed =
                    if access == Access::Read { &real } else { real.parent().unwrap_or(&real) };
                (self.kind(needed).is_none() && self.host.kind(needed).is_some())
                    .then(|| decide(&real))
            }
            _ if system::is_virtual(&real) => Some(closed(OWN_TO_COMMANDS)),
            // Closing a descriptor of the database would drop this process's locks on it.
            _ if within(&real, &places.state.join(crate::state::SESSIONS)) => {
                Some(closed("the session store"))
            }
            (Some(Effect::Temporary), _) => Some(
                Some(decide(&real)).filter(|it| !it.allowed).unwrap_or(closed(OWN_TO_COMMANDS)),
            ),
            (Some(Effect::PrivateCopy(_) | Effect::Layered), Access::Write) => {
                let grant = real.to_str().map(|path| ["--allow-write".into(), path.into()]);
                let rule = "commands change only a private copy of it";
                Some(Decision::deny(rule, &Source::BuiltIn, grant))
            }
            _ => Some(decide(&real)),
        };
        if let Some(decision) = decision.filter(|decision| !decision.allowed) {
            return Err(refusal(decision, access, &real));
        }
        let replacement = match effect {
            Some(Effect::Generated(content) | Effect::PrivateCopy(content)) => {
                Some(content.clone())
            }
            _ => None,
        };
        Ok(Target { real, replacement })
    }
}

const OWN_TO_COMMANDS: &str = "each command has its own /proc, /dev and temporary folders but /tmp";

pub fn refusal(decision: Decision, access: Access, path: &Path) -> Error {
    let (verb, operation) = if access == Access::Read {
        ("read", Operation::Read)
    } else {
        ("write", Operation::Write)
    };
    let remedy = decision
        .grant
        .as_ref()
        .map_or("no grant allows it".into(), |grant| format!("allow it with {}", grant.join(" ")));
    let message = format!("cannot {verb} {path:?}: {}; {remedy}", decision.rule);
    let denial = decision.denial(operation, path.to_string_lossy().into(), Evidence::Observed);
    Error { denial: denial.map(Box::new), ..Error::new(ErrorCode::Denied, message) }
}

/// The host, as a path is followed through it.
enum HostView<'a> {
    /// With the session's `/tmp` in place of the host's.
    Inside(&'a FileView<'a>),
    /// With no symlink to follow, so that a decision is about the very path that will be opened.
    Literal(&'a FileView<'a>),
}

impl HostView<'_> {
    fn host(&self) -> &dyn Host {
        let (Self::Inside(files) | Self::Literal(files)) = self;
        files.host
    }
}

impl Host for HostView<'_> {
    fn variables(&self) -> &[(OsString, OsString)] {
        self.host().variables()
    }

    fn ids(&self) -> (u32, u32) {
        self.host().ids()
    }

    fn kind(&self, path: &Path) -> Option<Kind> {
        match self {
            Self::Inside(files) => files.kind(path),
            Self::Literal(files) => files.host.kind(path),
        }
    }

    fn link_target(&self, path: &Path) -> Option<PathBuf> {
        let Self::Inside(files) = self else { return None };
        files
            .policy
            .files
            .links
            .get(path)
            .cloned()
            .or_else(|| files.checked_path(path).read_link().ok())
    }

    fn entries(&self, folder: &Path) -> Option<Vec<(OsString, Kind)>> {
        self.host().entries(folder)
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        self.host().read(path)
    }
}
