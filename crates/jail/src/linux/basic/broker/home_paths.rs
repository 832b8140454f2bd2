//! Gives programs the substitute home folder's path, and leaves the real one in the workspace.

use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use rustix::io::Result;
use stockade_policy::files::Effect;
use stockade_policy::within;

use super::{Basic, files};
use crate::linux::broker::{Answer, Caller, Entry, Named, Object, Reach, View};
use crate::linux::broker::{errno, kind, proc_text};

/// Java, ssh and others take the home folder from here.
const PASSWD: &str = "/etc/passwd";
const HOME_FIELD: usize = 5;

/// pnpm notes its store's path here, and refuses to work with any other.
const PNPM_RECORD: &str = "node_modules/.modules.yaml";
/// Where that store is under each variable's folder. The last is a usual `store-dir`.
const PNPM_STORES: &[(&str, &str)] = &[
    ("PNPM_HOME", "store"),
    ("XDG_DATA_HOME", "pnpm/store"),
    ("HOME", ".local/share/pnpm/store"),
    ("HOME", ".pnpm-store"),
];

fn is_pnpm(caller: &Caller) -> bool {
    let line = proc_text(&format!("/proc/{}/cmdline", caller.thread)).unwrap_or_default();
    let mut programs = line.split(['\0', ' ']).filter(|it| !it.starts_with('-')).take(2);
    programs.any(|path| path.rsplit('/').next().is_some_and(|name| name.starts_with("pnpm")))
}

impl Basic {
    /// What a file reads as, if it names the real home folder where the substitute is needed.
    pub(super) fn with_substitute_home(
        &self,
        caller: &Caller,
        object: &Object,
        reach: &Reach,
    ) -> Option<Vec<u8>> {
        let text = || match reach {
            Reach::StandIn(text) => String::from_utf8(text.to_vec()).ok(),
            Reach::Read | Reach::Write => self.text_of(object),
            _ => None,
        };
        if object.path.as_os_str() == PASSWD {
            return self.passwd_with_substitute(&text()?).map(String::into_bytes);
        }
        let text = (object.path.ends_with(PNPM_RECORD) && is_pnpm(caller)).then(text)??;
        let stores = self.pnpm_stores();
        Some(
            stores.fold(text, |text, (real, substitute)| respell(&text, &real, &substitute)).into(),
        )
    }

    fn text_of(&self, object: &Object) -> Option<String> {
        let file = object.kind().is_file().then(|| self.reopen(&object.fd, OFlags::RDONLY))?;
        String::from_utf8(files::content(&file.ok()?.into()).ok()?).ok()
    }

    fn passwd_with_substitute(&self, text: &str) -> Option<String> {
        let home = self.level.moved.iter().find(|it| it.name == "HOME")?.substitute.to_str()?;
        let user = rustix::process::geteuid().as_raw().to_string();
        let line = |line: &str| {
            let mut fields = Vec::from_iter(line.split(':'));
            let listed = fields.get(HOME_FIELD).filter(|_| fields[2] == user);
            if listed.is_some_and(|listed| !self.files.shows_host(listed.as_ref())) {
                fields[HOME_FIELD] = home;
            }
            fields.join(":")
        };
        (!home.contains([':', '\n'])).then(|| text.split_inclusive('\n').map(line).collect())
    }

    /// Each as the host spells it, and as the command does.
    fn pnpm_stores(&self) -> impl Iterator<Item = (String, String)> {
        PNPM_STORES.iter().filter_map(|(name, store)| {
            let moved = self.level.moved.iter().find(|it| it.name == *name)?;
            let spelled = |folder: &PathBuf| folder.join(store).into_os_string().into_string().ok();
            spelled(&moved.original).zip(spelled(&moved.substitute))
        })
    }

    /// Gives the host's spelling to a file that is about to become pnpm's record.
    pub(super) fn restore_home_in(&self, caller: &Caller, from: &Entry, to: &Path) -> Result<()> {
        if !to.ends_with(PNPM_RECORD) || !from.status.is_some_and(|it| kind(&it).is_file()) {
            return Ok(());
        }
        let named = || from.folder.try_clone().map(|it| Named::within(it, &from.name));
        let object = self.object(caller, &named().map_err(errno)?, false)?;
        let is_own = self.reach_to_read(&object)? == Reach::Write;
        let Some(text) = self.text_of(&object).filter(|_| is_own) else { return Ok(()) };
        let stores = self.pnpm_stores();
        let new =
            stores.fold(text.clone(), |it, (real, substitute)| respell(&it, &substitute, &real));
        if new != text
            && let Answer::Sole(file, _) | Answer::Staged(file, _) =
                self.open_existing(caller, object, OFlags::WRONLY | OFlags::TRUNC)?
        {
            File::from(file).write_all(new.as_bytes()).map_err(errno)?;
        }
        Ok(())
    }

    /// The host's own path for a symlink's `target`, if the link at `place` outlasts the substitute.
    pub(super) fn lasting_target(
        &self,
        target: &Path,
        place: &dyn Fn() -> Option<PathBuf>,
    ) -> Option<OsString> {
        let real = within(target, &self.level.root).then(|| self.as_ruled(target))?;
        let is_hosts = matches!(self.files.effect_at(&real), Some(Effect::Read | Effect::Write));
        (is_hosts && self.files.effect_at(&place()?) == Some(&Effect::Write)).then(|| real.into())
    }
}

/// Replaces a path where it starts a value, since the substitute's path ends in the real one.
fn respell(text: &str, from: &str, to: &str) -> String {
    let starts = [" ", "\"", "'"].into_iter();
    starts.fold(text.into(), |text, start| {
        text.replace(&[start, from].concat(), &[start, to].concat())
    })
}
