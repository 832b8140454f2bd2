//! Gives programs the substitute home folder's path, and leaves the real one in the workspace.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use rustix::io::Result;
use stockade_fs::lock;
use stockade_policy::files::Effect;
use stockade_policy::within;

use super::{Basic, files};
use crate::linux::broker::{Answer, Caller, Object, Reach, View, errno, proc_text};
use crate::linux::lease::has_writer;

/// Java, ssh and others take the home folder from here.
const PASSWD: &str = "/etc/passwd";
const HOME_FIELD: usize = 5;

/// pnpm notes its store's path in this file of `node_modules`, and refuses to work with any other.
const PNPM_RECORD: &[u8] = b".modules.yaml";
const MAX_RECORD_BYTES: u64 = 64 << 20;
/// Where that store is under each variable's folder. The last is a usual `store-dir`.
const PNPM_STORES: &[(&str, &str)] = &[
    ("PNPM_HOME", "store"),
    ("XDG_DATA_HOME", "pnpm/store"),
    ("HOME", ".local/share/pnpm/store"),
    ("HOME", ".pnpm-store"),
];

/// What pnpm is writing, and the file that it is for.
pub struct Draft {
    text: File,
    record: File,
}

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
        let is_record = object.path.file_name()?.as_bytes() == PNPM_RECORD;
        let text = (is_record && is_pnpm(caller)).then(text)??;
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

    /// If pnpm has opened its record to write it anew, it gets a draft in memory instead.
    pub(super) fn draft_record(
        &self,
        caller: &Caller,
        (path, flags): (&Path, OFlags),
        answer: Answer,
    ) -> Result<Answer> {
        // Some versions write it under a longer name first.
        let is_record = path.file_name().is_some_and(|it| it.as_bytes().starts_with(PNPM_RECORD));
        match answer {
            Answer::Sole(record, closes) | Answer::File(record, closes)
                if is_record && flags.contains(OFlags::TRUNC) && is_pnpm(caller) =>
            {
                let memory = files::memory(&[]).map_err(errno)?;
                let (given, text) =
                    (self.reopen(&memory, flags)?, self.reopen(&memory, OFlags::RDONLY)?);
                lock(&self.level.drafts).push(Draft { text: text.into(), record: record.into() });
                Ok(Answer::Sole(given, closes))
            }
            other => Ok(other),
        }
    }

    /// Writes the drafts that pnpm has closed, in the host's spelling. Tells whether any is left.
    pub fn write_drafts(&self) -> bool {
        let mut drafts = lock(&self.level.drafts);
        let is_closed = |draft: &mut Draft| has_writer(draft.text.as_fd()) != Some(true);
        for Draft { text, mut record } in drafts.extract_if(.., is_closed) {
            let text = io::read_to_string(text.take(MAX_RECORD_BYTES)).unwrap_or_default();
            let for_host = |text: String, (real, substitute): (String, String)| {
                respell(&text, &substitute, &real)
            };
            // pnpm installs afresh where it finds no record.
            let _ = record.write_all(self.pnpm_stores().fold(text, for_host).as_bytes());
        }
        !drafts.is_empty()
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
