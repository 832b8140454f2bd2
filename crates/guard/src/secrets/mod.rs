//! Decides which of the surveyed files are hidden.

pub(crate) mod content;
pub(crate) mod copies;
mod hard_links;
mod harmless;
pub(crate) mod stand_in;

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use stockade_fs::{FileKind, Identity, Status, changed_at, resolve};
use stockade_policy::redact::{Known, redact};
use stockade_policy::secret_names::{Certainty, SecretName, is_template, secret_name};
use stockade_policy::within;

use crate::area::is_installed;
use crate::git::{Tracked, Tracking};
use crate::private_keys::{self, BY_CONTENT};
use crate::state::{KnownFiles, hidden_index, own_files};
use crate::survey::{Flags, Repositories, Survey};
use crate::{Hidden, Kind, Protection, Scope, own_secrets};

/// What a name says about the file at `path`.
pub(crate) fn name_of(path: &Path) -> Option<SecretName> {
    let mut names = stockade_fs::as_bytes(path).rsplit(|&byte| byte == b'/');
    let name = names.next()?;
    secret_name(names.next().unwrap_or_default(), name)
}

/// What a survey has found beside the secrets that it hides.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    /// If so, one has been removed, or its folder was moved past the survey.
    pub lacks_a_secret: bool,
    /// The files that only look like secrets, with their ctimes.
    pub ordinary: Vec<(Identity, u64)>,
    /// Those that commands made.
    pub own: own_secrets::OwnChecksums,
    /// Those of them that are usable in every run, with their ctimes.
    pub kept: Vec<(Identity, u64)>,
    /// The paths of all that only look like secrets.
    pub usable: Vec<PathBuf>,
    /// Those that git could add.
    pub untracked: Vec<PathBuf>,
    /// The secrets that are granted, or the session's own.
    pub revealed: Vec<Identity>,
    /// The paths that are hidden for their content alone, for the first time.
    pub new_keys: Vec<PathBuf>,
}

pub(crate) fn rule(name: SecretName) -> String {
    if name == BY_CONTENT {
        "it holds a private key".into()
    } else {
        format!("secret name {}", name.pattern)
    }
}

/// The sockets, the denied paths and the folders that could not be searched.
pub(crate) fn unconditional(scope: &Scope, survey: &Survey) -> Vec<Protection> {
    let mut found = Vec::new();
    let granted = scope.grants.iter().map(|grant| grant.path.clone());
    for path in survey.flagged(Flags::DENIED).chain(granted) {
        let mut above = path.ancestors().take_while(|above| !within(&scope.workspace, above));
        let Some(rule) = above.find_map(|above| survey.deny.rule(above)) else { continue };
        let route = resolve(&path);
        let is_reachable = route.links.is_empty() || survey.area.contains(&route.end);
        if is_reachable && stockade_fs::status(&route.end).is_ok() {
            let links = route.links.into_iter().filter(|link| survey.area.contains(link));
            found.extend(links.map(|link| Protection::new(link, Kind::Pinned, &rule)));
            found.push(Protection::new(route.end, Kind::Hidden(Hidden::Denied), rule));
        }
    }
    let sockets = survey.flagged(Flags::SOCKET);
    found.extend(sockets.map(|path| Protection::new(path, Kind::Socket, "a socket of the host")));
    for path in survey.flagged(Flags::LOCKED | Flags::TOO_DEEP) {
        if !scope.grants.iter().any(|grant| grant.path == path && grant.writable) {
            let rule = "a folder that can't be searched for secrets";
            found.extend(pin_parent(&path, survey, rule));
            found.push(Protection::new(path, Kind::Hidden(Hidden::Unsurveyed), rule));
        }
    }
    found
}

/// The built-in secrets. `known_files` gains the new ones, and loses the paths at which no file is left.
pub(crate) fn hidden(
    scope: &Scope,
    survey: &Survey,
    repositories: &Repositories,
    tracking: &mut Tracking,
    known_files: &mut KnownFiles,
) -> (Vec<Protection>, Findings) {
    let area = &survey.area;
    let known = known_files.hidden.iter().filter(|(path, _)| area.contains(path));
    let mut unseen: BTreeSet<_> = known.map(|(_, identity)| *identity).collect();
    let known = known_files.hidden.keys().filter(|path| area.contains(path));
    let by_content = |path| hidden_index::has_key(scope, path).then_some(BY_CONTENT);
    let mut candidates: BTreeMap<PathBuf, Option<SecretName>> =
        known.map(|path| (path.clone(), name_of(path).or_else(|| by_content(path)))).collect();
    if let Some(fork) = &scope.fork {
        let paths = fork.stand_ins.iter().map(|path| fork.to_fork(path).into_owned());
        candidates
            .extend(paths.filter(|it| area.contains(it)).map(|it| (it.clone(), name_of(&it))));
    }
    for path in survey.flagged(Flags::KEY) {
        candidates.entry(path).or_insert(Some(BY_CONTENT));
    }
    for path in survey.flagged(Flags::SECRET) {
        let name = name_of(&path);
        if !stockade_fs::status(&path).is_ok_and(|status| status.kind == FileKind::Symlink) {
            candidates.insert(path, name);
            continue;
        }
        let target = resolve(&path).end;
        let is_template = target.file_name().is_some_and(|name| is_template(name.as_bytes()));
        if area.contains(&target) && !is_template && !is_installed(&path, area) {
            let known = candidates.entry(target).or_insert(name);
            *known = known.filter(|it| *it != BY_CONTENT).or(name);
        }
    }
    let kept = LazyCell::new(|| own_files::load(&scope.state));
    let (mut found, mut findings) = (Vec::new(), Findings::default());
    let mut linked = Vec::new();
    for (path, name) in candidates {
        let status = stockade_fs::status(&path);
        let is_file = |it: &&Status| matches!(it.kind, FileKind::File | FileKind::Other);
        let Some(status) = status.as_ref().ok().filter(is_file) else {
            if status.map_or_else(|error| stockade_fs::is_absent(&error), |_| true) {
                known_files.hidden.remove(&path);
            }
            continue;
        };
        unseen.remove(&status.identity);
        known_files.hidden.entry(path.clone()).and_modify(|identity| *identity = status.identity);
        let known = known_files.hidden.contains_key(&path)
            || known_files.identities.contains(&status.identity);
        let identity = status.identity;
        let is_known = || known || hidden_index::has(scope, &identity);
        if let Some(fork) = scope.fork.as_ref().filter(|_| stand_in::is_stand_in(&path)) {
            known_files.hidden.insert(path.clone(), identity);
            let protection = stand_in::protection((scope, fork), (path, name), identity, tracking);
            findings.revealed.extend((!protection.is_hidden()).then_some(identity));
            found.push(protection);
            continue;
        }
        if (is_installed(&path, area) || repositories.is_ref(&path)) && !is_known() {
            continue;
        }
        // A command can't have changed a hidden file, so harmless content is the user's.
        let is_harmless = name.is_some_and(|name| {
            use Certainty::{UnlessClean, UnlessCode, UnlessHarmless};
            let is_decisive = name == BY_CONTENT
                || matches!(name.certainty, UnlessClean | UnlessCode | UnlessHarmless);
            !content::confirms(&path, name) && (is_decisive || !is_known())
        });
        let tracked = (!is_harmless).then(|| tracking.state(&path));
        let why = match tracked.map(|tracked| (tracked, name)) {
            Some((Tracked::Edited, Some(name))) if adds_no_secret(tracking, &path, name) => None,
            Some((Tracked::Edited, _)) => Some(Hidden::TrackedEdit),
            Some((Tracked::No, _)) => Some(Hidden::Secret),
            _ => None,
        };
        let Some(why) = why else {
            findings.ordinary.extend(changed_at(&path).map(|changed| (identity, changed)));
            findings.untracked.extend(is_harmless.then(|| path.clone()));
            findings.usable.push(path);
            continue;
        };
        if !is_known() && scope.own.is_being_written(&path, identity) {
            findings.revealed.push(identity);
            findings.untracked.push(path.clone());
            findings.usable.push(path);
            continue;
        }
        let of_session = scope.own.get(&identity);
        // Undo and git put a command's content back as a new file.
        let is_new = || !is_known() && !hidden_index::was_hidden_before(scope, &path, u64::MAX);
        let is_kept =
            |sum| kept.contains(&(identity, sum)) || kept.iter().any(|it| it.1 == sum) && is_new();
        let sum = (of_session.is_some() || !kept.is_empty())
            .then(|| own_secrets::checksum_at(&path))
            .flatten();
        if let Some(sum) = sum.filter(|&sum| of_session == Some(sum) || is_kept(sum)) {
            match is_kept(sum) {
                true => findings.kept.extend(changed_at(&path).map(|it| (identity, it))),
                false => findings.revealed.push(identity),
            }
            findings.own.insert(identity, sum);
            findings.untracked.push(path.clone());
            findings.usable.push(path);
            continue;
        }
        known_files.identities.insert(identity);
        if known_files.hidden.insert(path.clone(), identity).is_none() && name == Some(BY_CONTENT) {
            findings.new_keys.push(path.clone());
        }
        let rule = name.map_or_else(|| "the target of a symlink with a secret's name".into(), rule);
        if path.file_name().and_then(|name| secret_name(b"", name.as_bytes())).is_none() {
            // The survey finds secrets by name, so it would lose this one if its folder moved.
            found.extend(pin_parent(&path, survey, &rule));
        }
        let grants = || scope.grants.iter().filter(|grant| grant.path == path);
        findings.revealed.extend(grants().next().map(|_| identity));
        linked
            .extend((status.shared && grants().next().is_none()).then(|| (identity, path.clone())));
        let syntax = name.and_then(|it| it.syntax).filter(|_| why == Hidden::Secret);
        match grants().map(|grant| grant.writable).max() {
            None => found.push(Protection {
                copy: syntax.and_then(|syntax| copies::copy_of(scope, (&path, syntax), tracking)),
                inode: Some(status.identity.inode),
                ..Protection::new(path, Kind::Hidden(why), rule)
            }),
            Some(false) => found.push(Protection::new(path, Kind::ReadOnly, rule)),
            Some(true) => {}
        }
    }
    for (path, (identity, secret)) in hard_links::other_names(survey, &linked) {
        let is_granted = scope.grants.iter().any(|grant| grant.path == path);
        if !is_granted && tracking.state(&path) != Tracked::Unchanged {
            let rule = format!("a hard link to the secret {secret:?}");
            let hidden = Protection::new(path, Kind::Hidden(Hidden::Secret), rule);
            found.push(Protection { inode: Some(identity.inode), ..hidden });
        }
    }
    findings.lacks_a_secret = !unseen.is_empty();
    (found, findings)
}

/// Whether git's version of an edited file has each of its keys, as a test's source may, or each
/// of its settings that isn't plainly harmless.
pub(crate) fn adds_no_secret(tracking: &mut Tracking, path: &Path, name: SecretName) -> bool {
    let syntax = name.syntax.filter(|_| name.certainty == Certainty::UnlessClean);
    let both = (name == BY_CONTENT || syntax.is_some())
        .then(|| tracking.listed(path).zip(stockade_fs::read(path, private_keys::MAX_BYTES).ok()));
    let Some((listed, now)) = both.flatten() else { return false };
    let has_key = |key| memchr::memmem::find(&listed, key).is_some();
    let adds_no_setting = |syntax| {
        let lines = |text| <[u8]>::split_inclusive(text, |&byte| byte == b'\n');
        let known = BTreeSet::from_iter(lines(&listed));
        let added = Vec::from_iter(lines(&now).filter(|line| !known.contains(line))).concat();
        // A command can stage anything, so a long list of guesses proves nothing.
        listed.len() <= 2 * now.len()
            && redact(&added, syntax, Known::default()).is_some_and(|it| !it.lacks_any)
    };
    private_keys::keys(stockade_fs::as_bytes(path), &now).all(has_key)
        && syntax.is_none_or(adds_no_setting)
}

fn pin_parent(path: &Path, survey: &Survey, rule: &str) -> Option<Protection> {
    let parent = path.parent().filter(|parent| survey.area.contains(parent))?;
    Some(Protection::new(parent, Kind::Pinned, rule))
}

/// Whether the file at `path` is a secret that git doesn't hold, judged with no survey.
pub fn is_secret_by_name(path: &Path) -> bool {
    name_of(path).is_some_and(|name| content::confirms(path, name))
        && Tracking::around(path).state(path) != Tracked::Unchanged
}

/// Whether the name alone could make the file at `path` a secret.
pub fn has_secret_name(path: &Path) -> bool {
    name_of(path).is_some()
}

/// Whether the git config at `path` holds a password or a token.
pub fn has_credentials(path: &Path) -> bool {
    crate::git::config::Config::read(path).is_some_and(|config| config.has_credentials())
}

/// The secrets in a survey of [`Scope::program_folders`]. Those are read-only, so nothing there is
/// remembered.
pub(crate) fn in_program_folders(scope: &Scope, survey: &Survey) -> Vec<Protection> {
    let hide = |path: PathBuf| {
        let name = name_of(&path).unwrap_or(BY_CONTENT);
        let is_secret = stockade_fs::status(&path).is_ok_and(|it| it.kind == FileKind::File)
            && !scope.grants.iter().any(|grant| grant.path == path)
            && content::confirms(&path, name);
        let mut tracking = is_secret.then(|| Tracking::around(&path))?;
        if tracking.state(&path) == Tracked::Unchanged {
            return None;
        }
        let copy = name.syntax.and_then(|it| copies::copy_of(scope, (&path, it), &mut tracking));
        Some(Protection { copy, ..Protection::new(path, Kind::Hidden(Hidden::Secret), rule(name)) })
    };
    survey.flagged(Flags::SECRET | Flags::KEY).filter_map(hide).collect()
}
