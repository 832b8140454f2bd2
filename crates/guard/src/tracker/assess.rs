//! Decides which mask a file needs now, and keeps that until the file changes.

use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use rustix::fs::OFlags;
use stockade_fs::{FileKind, Identity, as_bytes, changed_at};
use stockade_jail::{Gone, Mask, has_writer};
use stockade_policy::secret_names::{SecretName, may_be_text};

use super::{LATER, Masked, Tracker, TrackerState};
use crate::Scope;
use crate::area::{is_installed, is_searched_for_keys};
use crate::checksum::checksum;
use crate::git::{self, Tracking};
use crate::own_secrets::checksum_at;
use crate::private_keys::{self, BY_CONTENT};
use crate::secrets::copies::copy_of;
use crate::secrets::stand_in;
use crate::secrets::{adds_no_secret, content, name_of, rule};

pub(super) fn is_in_git(path: &Path) -> bool {
    let mut below = path.iter().skip_while(|name| !name.as_bytes().ends_with(b".git"));
    below.any(|name| name == "refs")
}

impl TrackerState {
    pub(super) fn has_written(&self, path: &Path) -> bool {
        self.written.contains(&checksum(as_bytes(path)))
    }

    /// Ends the checks of a file that is gone, as an editor's temporary one soon is.
    fn note_absent(&mut self, path: &Path) {
        let Some(masked) = self.masked.get_mut(path) else { return };
        (masked.unconfirmed, masked.tracked) = (None, None);
        if masked.version.is_none() && !masked.is_planned {
            self.masked.remove(path);
        }
    }

    /// Forgets the other paths of a file that has been masked, where they no longer exist.
    fn note_renames(&mut self, identity: Identity) {
        let is_former = |path: &PathBuf, it: &mut Masked| {
            !it.is_planned && it.version.is_some_and(|it| it.0 == identity) && !path.exists()
        };
        self.renamed.extend(self.masked.extract_if(is_former).map(|it| it.0));
    }
}

impl Tracker {
    /// The rule, if the host has made this path or a folder above it, and the user has denied that.
    pub(super) fn denial(&self, state: &TrackerState, path: &Path) -> Option<String> {
        let bounds = self.bounds();
        let above =
            path.ancestors().take_while(|it| !bounds.deny.is_empty() && bounds.area.contains(it));
        let is_hosts = |it: &&Path| {
            !state.has_written(it) && changed_at(it).is_some_and(|it| it >= bounds.since)
        };
        bounds.deny.rule(above.filter(|it| bounds.deny.matches(it)).find(is_hosts)?)
    }

    /// With `searches`, a file under any name is searched for a key.
    pub(super) fn assess(
        &self,
        state: &mut TrackerState,
        path: &Path,
        searches: bool,
    ) -> Result<Option<Mask>, Gone> {
        let unfinished = state.unfinished.remove(path);
        let (bounds, masked) = (self.bounds(), state.masked.get(path));
        let may_be_key = || searches && may_be_text(as_bytes(path)) && !state.has_written(path);
        let name =
            name_of(path).or_else(|| (masked.is_some() || may_be_key()).then_some(BY_CONTENT));
        let is_planned = masked.is_some_and(|it| it.is_planned);
        let denial =
            (bounds.scope.has_broker && !is_planned).then(|| self.denial(state, path)).flatten();
        if name.is_none() && denial.is_none() || !is_planned && !bounds.area.contains(path) {
            return Ok(None);
        }
        let Some((status, changed)) = stockade_fs::status(path).ok().zip(changed_at(path)) else {
            state.note_absent(path);
            return Err(Gone);
        };
        let version = Some((status.identity, changed));
        let is_current = |it: &&Masked| {
            it.version == version && it.tracked.is_none_or(|at| at.elapsed() < LATER * 5)
        };
        if let Some(masked) = masked.filter(is_current) {
            return Ok(Some(masked.mask.clone()));
        }
        let is_new = masked.is_none()
            && denial.is_none()
            && !bounds.known.contains(&status.identity)
            && !state.open.contains_key(&status.identity);
        let is_unfinished = || is_new && bounds.scope.own.is_being_written(path, status.identity);
        let was_unfinished = is_unfinished();
        let (earlier, unconfirmed) = masked.map(|it| (it.mask.clone(), it.unconfirmed)).unzip();
        let planned_rule = masked.filter(|_| is_planned).map(|it| it.rule.clone());
        let found = match (denial, name) {
            (Some(rule), _) => Some((Mask::Closed, rule, false)),
            (_, Some(name)) if status.kind == FileKind::File => {
                let is_whole = self.is_whole(path);
                let is_secret = is_planned
                    || self.is_secret(state, (path, name), (status.identity, changed), is_whole);
                is_secret.then(|| {
                    let mask = match earlier {
                        Some(earlier) if !is_whole || bounds.closed.contains(path) => earlier,
                        _ => self.mask_of((path, name), is_planned),
                    };
                    (mask, planned_rule.unwrap_or_else(|| rule(name)), !is_whole)
                })
            }
            _ => return Ok(earlier.filter(|_| is_planned)),
        };
        if found.is_some() && (was_unfinished || is_unfinished()) {
            // It may yet turn out to be the host's, so the supervisor looks at it again.
            state.unfinished.insert(path.into(), unfinished.unwrap_or_else(Instant::now));
            return Ok(None);
        }
        let Some((mask, rule, is_partial)) = found else {
            state.masked.remove(path);
            // One that went while it was being read only seems harmless.
            return path.exists().then_some(None).ok_or(Gone);
        };
        let (version, unconfirmed) = match is_partial {
            true => (None, unconfirmed.flatten().or(Some(Instant::now()))),
            false => (version, None),
        };
        let may_be_tracked = mask == Mask::Closed && !is_planned && !is_partial;
        let tracked = (may_be_tracked && Tracking::around(path).lists(path)).then(Instant::now);
        let masked = Masked { mask: mask.clone(), rule, version, unconfirmed, tracked, is_planned };
        state.note_renames(status.identity);
        state.masked.insert(path.into(), masked);
        Ok(Some(mask))
    }

    /// Searches the file too. `None` if it has no mask and needs none.
    pub(super) fn reassess(&self, state: &mut TrackerState, path: &Path) -> Option<Option<Mask>> {
        let was_masked = state.masked.contains_key(path);
        self.assess(state, path, true).unwrap_or_default().map(Some).or(was_masked.then_some(None))
    }

    pub(super) fn is_whole(&self, path: &Path) -> bool {
        let opened = stockade_fs::open(path, OFlags::RDONLY);
        opened.map_or(true, |(file, size)| size > 0 && has_writer(file.as_fd()) != Some(true))
    }

    fn is_secret(
        &self,
        state: &mut TrackerState,
        (path, name): (&Path, SecretName),
        (identity, changed): (Identity, u64),
        is_whole: bool,
    ) -> bool {
        let bounds = self.bounds();
        let Scope { is_open, has_broker, grants, own, .. } = &*bounds.scope;
        let is_own = || {
            let mut sums = Vec::from_iter(own.get(&identity));
            // Undo puts a command's content back as a new file.
            let is_new = is_whole && !bounds.known.contains(&identity);
            sums.extend(state.own.iter().filter(|it| is_new || *it.0 == identity).map(|it| *it.1));
            !sums.is_empty() && checksum_at(path).is_some_and(|sum| sums.contains(&sum))
        };
        if *is_open
            || !has_broker
            || state.ordinary.get(&identity) == Some(&changed)
            || state.open.contains_key(&identity)
            || state.calls.iter().any(|call| call.1 == path)
            || grants.iter().any(|grant| grant.path == path)
            || !bounds.known.contains(&identity)
                && (is_installed(path, &bounds.area) || is_in_git(path))
            || name == BY_CONTENT
                && !(is_searched_for_keys(path, &bounds.area) && private_keys::is_in_file(path))
            || is_own()
        {
            return false;
        }
        if !is_whole {
            return true;
        }
        let mut tracking = Tracking::around(path);
        let is_secret = content::confirms(path, name)
            && !tracking.holds(path)
            && !adds_no_secret(&mut tracking, path, name);
        state.ordinary.extend((!is_secret).then_some((identity, changed)));
        is_secret
    }

    /// Git has not been told of a new secret, and would commit its copy.
    fn mask_of(&self, (path, name): (&Path, SecretName), is_planned: bool) -> Mask {
        let (bounds, mut tracking) = (self.bounds(), Tracking::around(path));
        // A stand-in is a new file once its folder has been renamed.
        if bounds.scope.fork.is_some() && stand_in::is_stand_in(path) {
            return stand_in::copy_in(path).map_or(Mask::Closed, Mask::Copy);
        }
        let is_apart = |tracking: &mut Tracking| {
            is_planned
                || tracking.locate(path).is_none()
                || !tracking.lists(path) && git::is_ignored(&bounds.scope.git, path)
        };
        let syntax = name.syntax.filter(|_| is_apart(&mut tracking));
        syntax
            .and_then(|syntax| copy_of(&bounds.scope, (path, syntax), &mut tracking))
            .map_or(Mask::Closed, Mask::Copy)
    }
}
