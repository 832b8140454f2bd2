//! Access that is given beyond a sandbox's own options.

use std::path::Path;
use std::sync::{Arc, Mutex};

use stockade_fs::lock;
use stockade_policy::{GrantKind, Host, Located, Settings, Source, Target};

use crate::calls::unknown_kind;
use crate::host::RealHost;
use crate::{Error, Grant};

impl Grant {
    /// Takes the arguments of `stockade allow`: a kind such as `read` or `host`, and its targets.
    /// A relative path starts at the current folder.
    pub fn of_kind(kind: &str, targets: &[impl AsRef<str>]) -> Result<Self, Error> {
        let kind = GrantKind::of_word(kind).ok_or_else(|| unknown_kind(kind, |kind| kind.word))?;
        match (kind.target, targets.is_empty()) {
            (Target::Nothing, true) => return Self::new(&[kind.flag]),
            (Target::Nothing, false) => {
                return Err(Error::invalid(format!("{} takes no target", kind.word)));
            }
            (_, true) => return Err(Error::invalid(format!("{} needs a target", kind.word))),
            _ => {}
        }
        let mut words = Vec::new();
        for target in targets.iter().map(AsRef::as_ref) {
            let target =
                if kind.target == Target::Path { absolute(target)? } else { target.into() };
            words.extend([kind.flag.to_owned(), target]);
        }
        Self::new(&words)
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().filter(|it| it.0.target == Target::Path).map(|it| Path::new(&it.1))
    }

    /// Adds it to `settings`.
    pub(crate) fn add_to(&self, settings: &mut Settings) {
        for (kind, target) in &self.0 {
            // `new` has checked it.
            let _ = kind.add(settings, target);
        }
    }

    /// The approver must see where a path really leads.
    pub(crate) fn check(&self, workspace: &Path) -> Result<(), Error> {
        let is_inside = |path: &Path| path.starts_with(workspace);
        for path in self.paths() {
            let Located { real, links, .. } = RealHost::without_variables().locate(path);
            if links.iter().any(|(link, _)| is_inside(link)) {
                return Err(Error::invalid(format!(
                    "{path:?} leads to {real:?}; name the real path"
                )));
            }
        }
        Ok(())
    }
}

/// Symlinks stay as they were typed, so that the command finds them too, unless `..` follows one.
fn absolute(typed: &str) -> Result<String, Error> {
    if typed.is_empty() {
        return Err(Error::invalid("a path is needed, and this one is empty"));
    }
    let host = RealHost::new();
    let user = stockade_policy::User::find(&host).map_err(Error::invalid)?;
    let current = std::env::current_dir().map_err(Error::io("find the current folder"))?;
    let mut path = std::path::PathBuf::new();
    for name in &user.expand(Path::new(typed), &current) {
        path.push(name);
        if name == ".." {
            path = host.locate(&path).real;
        }
    }
    path.into_os_string().into_string().map_err(|it| Error::invalid(format!("{it:?} is not UTF-8")))
}

/// What people have allowed since a run or a session began. A session's commands share one.
#[derive(Clone, Debug, Default)]
pub struct ApprovedGrants {
    given: Arc<Mutex<Given>>,
    /// Held from reading the settings until the network has them, so that older ones never follow.
    pub turn: Arc<Mutex<()>>,
}

/// Their present state.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Given {
    pub settings: Settings,
    /// Whether a session's approval policy allows every public host.
    pub any_host: bool,
}

impl ApprovedGrants {
    pub fn get(&self) -> Given {
        lock(&self.given).clone()
    }

    /// Makes a change, and takes it back if `apply` then fails.
    pub fn change<T>(
        &self,
        change: impl FnOnce(&mut Given),
        apply: impl FnOnce() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (_turn, before) = (lock(&self.turn), self.get());
        change(&mut lock(&self.given));
        apply().inspect_err(|_| *lock(&self.given) = before)
    }

    pub fn layers(&self) -> impl Iterator<Item = Settings> {
        let Given { settings, any_host } = self.get();
        let mut any = Settings { source: Source::Flag, ..Settings::default() };
        any.network.hosts.push("*".into());
        any_host
            .then_some(any)
            .into_iter()
            .chain([Settings { source: Source::Approval, ..settings }])
    }
}
