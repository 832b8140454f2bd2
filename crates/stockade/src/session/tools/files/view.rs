//! Finds what a command would find at a path, and whether it may have it.
//!
//! A path is first followed by name and judged. What it led to is then opened without following
//! any symlink, so a swap between the two steps makes the call fail.

mod own_folders;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use stockade_fs::{CheckedPath, FileKind};
use stockade_guard::{Guard, ProtectionPlan, Writing};
use stockade_policy::files::{Access, Effect, VAR_TMP, system};
use stockade_policy::{Decision, Evidence, Host, Kind, Operation, Policy, Source, within};

use self::own_folders::OwnFolders;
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
    pub guard: Option<&'a Guard>,
    own: OwnFolders<'a>,
    /// Keeps the running commands from taking what this call writes for the host's secrets.
    writing: Mutex<Vec<Writing>>,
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
            let view = FileView {
                policy: &spare.context.policy,
                // The spare's cache is good only for what is watched.
                host: &spare.context.host.without_cache(),
                found: spare.guard.as_ref().map(Guard::plan),
                own: OwnFolders::of(&resources, &spare.context.policy.files),
                guard: spare.guard.as_ref(),
                writing: Mutex::default(),
                state,
            };
            let mut outcome = work(&view);
            if let Err(Error { denial: Some(denial), .. }) = &mut outcome {
                **denial = view.policy.places.respell((**denial).clone());
            }
            view.own.claim_written();
            outcome
        });
        if let Err(Error { denial: Some(denial), .. }) = &outcome {
            state.note(Activity::of_refusal(denial));
        }
        outcome
    }
}

impl<'a> FileView<'a> {
    pub fn checked_path<'p>(&self, real: &'p Path) -> CheckedPath<'p>
    where
        'a: 'p,
    {
        self.own.find(real).unwrap_or_else(|| CheckedPath::new(real))
    }

    pub fn kind(&self, path: &Path) -> Option<Kind> {
        let files = &self.policy.files;
        if self.own.is_anothers(path) {
            return files
                .has_rules_under(path)
                .then_some(Kind::Folder)
                .or_else(|| files.links.contains_key(path).then_some(Kind::Link));
        }
        let Some(own) = self.own.find(path) else { return self.host.kind(path) };
        match own.status().map(|it| it.kind) {
            Ok(FileKind::Folder) => Some(Kind::Folder),
            Ok(FileKind::Symlink) => Some(Kind::Link),
            // In `/tmp`, a command has these mounted over whatever the session has.
            _ if !self.own.is_lasting(path) && files.links.contains_key(path) => Some(Kind::Link),
            _ if !self.own.is_lasting(path) && files.has_rules_under(path) => Some(Kind::Folder),
            Ok(FileKind::Socket) => Some(Kind::Socket),
            Ok(FileKind::File | FileKind::Other) => Some(Kind::File),
            Err(_) => None,
        }
    }

    /// Why a path in the session's own folders may not be used, if it may not.
    fn refuse_own(&self, access: Access, real: &Path) -> Option<Decision> {
        let files = &self.policy.files;
        let closed = |rule| Some(Decision::deny(rule, &Source::BuiltIn, None));
        let is_new = self.kind(real).is_none();
        let lacks = |path: &Path| self.kind(path).is_none() && self.host.kind(path).is_some();
        let is_in_home = files.lasting_folder(real).is_some_and(|it| it != Path::new(VAR_TMP));
        let only_leads_to_grants = || {
            !self.policy.places.user.homes.iter().any(|home| home == real)
                && files.leads_to_host(real)
                && files.would_lose(&real.join(".new"))
        };
        // What the session lacks and the host has is the host's, and needs a grant.
        let means_hosts = match access {
            Access::Read => lacks(real) || is_in_home && only_leads_to_grants(),
            _ if is_in_home => {
                is_new
                    && (lacks(real)
                        || real
                            .ancestors()
                            .any(|it| self.kind(it).is_none() && files.would_lose(it))
                        || matches!(files.effect_at(real), Some(Effect::Secret | Effect::Denied))
                        || SHELL_SETTINGS.iter().any(|name| real.ends_with(name)))
            }
            _ => lacks(real.parent().unwrap_or(real)),
        };
        let stays = || {
            files.lasting_folder(real) == Some(real)
                || files.leads_to_host(real)
                || stockade_jail::is_pinned(files, real)
        };
        match access {
            _ if means_hosts => Some(self.decide(access, real)).filter(|it| !it.allowed),
            Access::Read => None,
            _ if files.is_in_read_only_home(real) => closed("the home is read-only in this mode"),
            Access::Remove if stays() => closed("it leads to a granted path"),
            _ if !self.own.may_write(real) => closed("the name is not free in the host's folder"),
            _ => None,
        }
    }

    fn decide(&self, access: Access, real: &Path) -> Decision {
        inspect::decide_file(&HostView::Literal(self), self.policy, self.found, access, real)
    }

    /// A relative path starts at the workspace.
    pub fn judge(&self, access: Access, path: &Path) -> Result<Target, Error> {
        let bytes = path.as_os_str().as_encoded_bytes();
        if bytes.is_empty() || bytes.len() > MAX_PATH_BYTES || bytes.contains(&0) {
            return Err(Error::invalid("a path has 1 to 4096 bytes, and no NUL"));
        }
        let (files, places) = (&self.policy.files, &self.policy.places);
        let path = self.own.as_ruled(places.to_fork(&places.user.expand(path, &places.workspace)));
        let found = files.placement.over(&HostView::Inside(self)).locate(&path);
        let decide = |path| self.decide(access, path);
        let closed = |rule| Decision::deny(rule, &Source::BuiltIn, None);
        let is_seen = |link: &Path| {
            self.own.holds(link)
                || files.is_merged(link)
                || files.shows_host(link)
                || files.links.contains_key(link)
        };
        if found.links.iter().any(|(link, _)| !is_seen(link) || system::is_virtual(link)) {
            let decision = Some(self.policy.decide_file(self.host, access, &path).1)
                .filter(|decision| !decision.allowed);
            return Err(refusal(decision.unwrap_or(closed(OWN_TO_COMMANDS)), access, &path));
        }

        let real = found.real;
        let effect = files.effect_at(&real);
        let decision = match (effect, access) {
            (Some(Effect::Layered), Access::Write | Access::Remove) => Some(only_a_copy(&real)),
            _ if self.own.holds(&real) && effect != Some(&Effect::Denied) => {
                return match self.refuse_own(access, &real) {
                    Some(decision) => Err(refusal(decision, access, &real)),
                    None if self.own.is_anothers(&real) => {
                        Err(super::failed("open", &real)(std::io::ErrorKind::NotFound.into()))
                    }
                    None => Ok(Target { real, replacement: None }),
                };
            }
            (_, Access::Read) if files.is_merged(&real) => None,
            _ if files.is_merged(&real) => Some(closed("the host's programs are read-only")),
            _ if system::is_virtual(&real) => Some(closed(OWN_TO_COMMANDS)),
            // Closing a descriptor of the database would drop this process's locks on it.
            _ if within(&real, &places.state.join(crate::state::SESSIONS)) => {
                Some(closed("the session store"))
            }
            (Some(Effect::Temporary), _)
                if real == Path::new("/tmp") || real == Path::new(VAR_TMP) =>
            {
                Some(closed(
                    "the folder is the host's, and only the session's names in it are usable",
                ))
            }
            (Some(Effect::Temporary), _) => Some(
                Some(decide(&real)).filter(|it| !it.allowed).unwrap_or(closed(OWN_TO_COMMANDS)),
            ),
            (Some(Effect::PrivateCopy(_)), Access::Write) => Some(only_a_copy(&real)),
            _ => Some(decide(&real)),
        };
        if let Some(decision) = decision.filter(|decision| !decision.allowed) {
            return Err(refusal(decision, access, &real));
        }
        if let Some(guard) = self.guard.filter(|_| access == Access::Write) {
            stockade_fs::lock(&self.writing).extend(guard.own_secrets().begin_writing(&real));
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

const OWN_TO_COMMANDS: &str = "each command has its own /proc, /dev, $TMPDIR and cache folder";

/// No command's shell reads these, so whoever writes one means the user's.
const SHELL_SETTINGS: &[&str] =
    &[".bashrc", ".bash_profile", ".profile", ".zshrc", ".zprofile", ".zshenv"];

fn only_a_copy(real: &Path) -> Decision {
    let grant = real.to_str().map(|path| ["--allow-write".into(), path.into()]);
    Decision::deny("commands change only a private copy of it", &Source::BuiltIn, grant)
}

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
    /// With the session's own folders in place of the host's.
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
        let (hosts, found) =
            (files.policy.files.links.get(path), files.checked_path(path).read_link().ok());
        // Without mounts, the home has a link to the host's symlink in place of that.
        let own = found.clone().filter(|text| text != path && files.own.is_lasting(path));
        own.or(hosts.cloned()).or(found).map(|text| files.own.as_ruled(text))
    }

    fn spelling(&self, path: &Path) -> Option<PathBuf> {
        stockade_fs::aliases::covers(path).then(|| self.host().spelling(path))?
    }

    fn entries(&self, folder: &Path) -> Option<Vec<(OsString, Kind)>> {
        self.host().entries(folder)
    }

    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        self.host().read(path)
    }
}
