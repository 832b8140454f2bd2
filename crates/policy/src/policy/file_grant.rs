//! The grant that answers a refused file access: the smallest that works, and never one that opens
//! everything.

use std::path::Path;

use super::Policy;
use crate::builtin::credential_stores::{CREDENTIAL_STORES, CredentialStore};
use crate::decision::{CREDENTIALS_NOTE, Decision, Source};
use crate::files::{Access, Effect, Rule, system};
use crate::host::{Host, Kind, Located, within};
use crate::settings::Mode;

/// A file that ends so is soon renamed or removed, which takes a grant of its folder.
const SHORT_LIVED_ENDINGS: &[&str] =
    &[".lock", ".lck", ".pid", ".tmp", ".temp", ".swp", ".part", "-journal", "-wal", "-shm"];
/// SQLite keeps such files beside a database.
const DATABASE_ENDINGS: &[&str] = &[".db", ".sqlite", ".sqlite3"];

impl Policy {
    /// A refusal for this reason, with its grant.
    pub(super) fn refuse_file(
        &self,
        host: &dyn Host,
        access: Access,
        found: &Located,
        reason: &str,
        source: &Source,
    ) -> Decision {
        let refuse = |rule: &str, grant| Decision::deny(rule, source, grant);
        let ruled_at = self.files.rule_for(&found.real).map(|(at, _)| at);
        if access != Access::Read
            && self.mode == Mode::ReadOnly
            && ruled_at == Some(&self.places.workspace)
        {
            return refuse(reason, Some(["--mode".into(), Mode::WorkspaceWrite.to_string()]));
        }
        let target = self.grant_target(host, access, &found.real);
        if self.opens_too_much(host, access, target) {
            let rule = format!("{reason}; it would take all of {}", target.display());
            return refuse(&rule, None);
        }
        let flag = flag(access, found.kind.filter(|_| target == found.real));
        let grant = target.to_str().map(|target| [flag.into(), target.into()]);
        if self.files.is_user_hidden(&found.real) && !reason.starts_with("files.hide") {
            refuse("files.hide", grant)
        } else if self.touches_credentials(host, target) {
            refuse(&format!("{reason}; {CREDENTIALS_NOTE}"), grant)
        } else {
            refuse(reason, grant)
        }
    }

    fn grant_target<'a>(&self, host: &dyn Host, access: Access, path: &'a Path) -> &'a Path {
        let (at, rule) = self.files.rule_for(path).unzip();
        // A rule inside a writable folder is lifted by a grant of its own path.
        let is_exception = rule.is_some_and(|rule| rule.effect != Effect::Read)
            && at
                .and_then(Path::parent)
                .is_some_and(|p| self.files.effect_at(p) == Some(&Effect::Write));
        let existing = nearest_existing(host, path);
        let smallest = match access {
            Access::Read => path,
            Access::Remove if is_exception && at == Some(path) => path,
            Access::Remove => nearest_existing(host, path.parent().unwrap_or(path)),
            // The first name that is missing, since all else is made under it.
            Access::Write => {
                path.ancestors().find(|it| it.parent() == Some(existing)).unwrap_or(existing)
            }
        };
        if is_exception || rule.is_some_and(|rule| rule.effect == Effect::Secret) {
            return smallest;
        }
        // Git needs all of its folder, whichever file it was refused first.
        let repository = existing.ancestors().find(|folder| is_git_folder(host, folder));
        let ends_with =
            |endings: &[&str]| endings.iter().any(|it| path.to_string_lossy().ends_with(it));
        let needs_folder = access == Access::Write
            && (ends_with(DATABASE_ENDINGS) || existing != path && ends_with(SHORT_LIVED_ENDINGS));
        let folder = path.parent().filter(|it| needs_folder && host.kind(it).is_some());
        let wider = repository.or(folder);
        wider.filter(|it| !self.opens_too_much(host, access, it)).unwrap_or(smallest)
    }

    fn opens_too_much(&self, host: &dyn Host, access: Access, target: &Path) -> bool {
        let is_shared = || system::TEMPORARY.iter().any(|folder| target == Path::new(folder));
        let is_systems = || system::is_reserved(target) && !system::is_virtual(target);
        // A missing folder above the state folder can't be granted.
        let holds_state = || within(&self.places.state, target) && host.kind(target).is_none();
        self.places.user.homes.iter().any(|home| within(home, target))
            || is_shared()
            || holds_state()
            || access != Access::Read && host.kind(target) == Some(Kind::Folder) && is_systems()
    }

    /// Whether a path is a credential store, lies in one or holds one, even one that is yet to be
    /// made.
    fn touches_credentials(&self, host: &dyn Host, path: &Path) -> bool {
        let is_store = |Rule { reason, source, .. }: &Rule| {
            *source == Source::BuiltIn
                && (reason.ends_with(" credentials")
                    || reason == "system secret"
                    || CREDENTIAL_STORES.iter().any(|store| store.0 == reason))
        };
        let overlaps = |store: &Path| within(store, path) || within(path, store);
        let mut usual = CREDENTIAL_STORES.iter().flat_map(|CredentialStore(.., places)| *places);
        self.files.rules().any(|(at, rule)| overlaps(at) && is_store(rule))
            || !within(path, &self.places.workspace)
                && usual.any(|&(base, name)| {
                    overlaps(&host.locate(&self.places.user.folder(host, base)).real.join(name))
                })
    }
}

fn is_git_folder(host: &dyn Host, folder: &Path) -> bool {
    [("HEAD", Kind::File), ("objects", Kind::Folder), ("refs", Kind::Folder)]
        .into_iter()
        .all(|(name, kind)| host.kind(&folder.join(name)) == Some(kind))
}

pub(super) fn flag(access: Access, kind: Option<Kind>) -> &'static str {
    match (kind, access) {
        (Some(Kind::Socket), _) => "--allow-socket",
        (Some(Kind::Device), _) => "--allow-device",
        (_, Access::Read) => "--allow-read",
        _ => "--allow-write",
    }
}

pub(super) fn nearest_existing<'a>(host: &dyn Host, path: &'a Path) -> &'a Path {
    path.ancestors().find(|path| host.kind(path).is_some()).unwrap_or(path)
}
