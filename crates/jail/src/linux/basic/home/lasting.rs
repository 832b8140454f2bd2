//! A session's home folder, which all its commands find through `HOME`.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use stockade_fs::state::private_folders;
use stockade_policy::files::{Effect, Files, VAR_TMP};
use stockade_policy::{Environment, Policy, within};

use super::{Home, IN_LAYER, PREPARE, tmpdir};
use crate::error::Doing;
use crate::layers::Shareable;
use crate::linux::basic::claims::ClaimLog;
use crate::linux::mounts::cache_folder::Item;
use crate::linux::mounts::layer::Layer;
use crate::linux::var_tmp;
use crate::session_home::{Given, HomeInUse, LAYER, Layout, search_own_programs};
use crate::{Error, TemporaryNames};

/// In the session's folder: the journal of each sandbox, and their caches if they have no layer.
const JOURNALS: &str = "journals";
const CACHES: &str = "caches";

pub struct InSession {
    pub home: HomeInUse,
    /// Set if the command has the session's home folder, and not only its `/var/tmp`.
    journal: Option<PathBuf>,
}

impl Drop for InSession {
    fn drop(&mut self) {
        let _ = self.journal.as_ref().map(fs::remove_file);
    }
}

impl Home {
    pub(super) fn of_session(
        policy: &mut Policy,
        name: &str,
        layer: &mut Option<Layer>,
        home: HomeInUse,
        claims: &ClaimLog,
    ) -> Result<Self, Error> {
        let (folder, turn) = (home.home.folder(), home.turn()?);
        let journals = folder.join(JOURNALS);
        // What the commands of a process that was killed have left.
        for journal in stockade_fs::children(&journals).iter().filter(|_| turn.is_alone) {
            ClaimLog::adopt(File::open(journal).doing(PREPARE)?.into()).remove_temporaries();
            fs::remove_file(journal).doing(PREPARE)?;
        }
        let shared = layer.take().map(|own| own.shared(&folder.join(LAYER)));
        *layer = shared.transpose().doing(PREPARE)?;
        let caches = match layer {
            Some(layer) => layer.folders(IN_LAYER)?.1,
            None => folder.join(CACHES),
        };
        [&journals, &caches].into_iter().try_for_each(|it| private_folders(it)).doing(PREPARE)?;
        let (tmpdir, journal) =
            (tmpdir(name).doing("find a temporary folder")?, journals.join(name));
        let mut own = Self::new(tmpdir, home.home.root(), (caches, layer.is_some()), &journal)?;
        drop(turn);
        own.join(home, claims, policy)?;
        if let Some(session) = &mut own.session {
            session.journal = Some(journal);
        }
        Ok(own)
    }

    /// Has the names that the command makes in `/var/tmp` last.
    pub(super) fn join(
        &mut self,
        home: HomeInUse,
        claims: &ClaimLog,
        policy: &mut Policy,
    ) -> Result<(), Error> {
        let folder = home.home.folder();
        let turn = home.turn()?;
        let open = || {
            let log = var_tmp::claims(folder)?;
            policy.warnings.extend(var_tmp::bring_back(folder, &log));
            Ok(Arc::new(log))
        };
        let log = claims.last_in(open).doing(PREPARE)?;
        self.journal.last_in(|| Ok(log.clone())).doing(PREPARE)?;
        drop(turn);
        let name =
            format!("stockade-{}", &folder.file_name().unwrap_or_default().to_string_lossy()[..12]);
        if let Some(lasting) = &mut policy.files.lasting {
            lasting.tmpdir = Path::new(VAR_TMP).join(name);
        }
        self.session = Some(InSession { home, journal: None });
        Ok(())
    }

    pub(super) fn is_lasting(&self) -> bool {
        self.session.as_ref().is_some_and(|it| it.journal.is_some())
    }

    pub(super) fn populate_lasting(&mut self, policy: &mut Policy) -> Result<(), Error> {
        policy.warnings.extend(self.follow_lasting(&policy.files, &[])?);
        search_own_programs(policy);
        Ok(())
    }

    /// Puts the items in place of the `earlier` ones of this command. Gives warnings.
    pub(super) fn follow_lasting(
        &self,
        files: &Files,
        earlier: &[(PathBuf, Item)],
    ) -> Result<Vec<String>, Error> {
        let Some(session) = &self.session else { return Ok(Vec::new()) };
        let cache_folder = files.kept_cache_folder().filter(|_| self.is_kept);
        let in_cache = |path: &Path| {
            let top = cache_folder.filter(|top| within(path, top) && path != *top)?;
            Some(self.caches.layer(top).join(path.strip_prefix(top).ok()?))
        };
        let (turn, mut layout) = (session.home.turn()?, Layout::default());
        for (path, item) in earlier.iter().filter(|it| !self.items.contains(it)) {
            if *item == Item::Link(path.clone()) {
                let place = in_cache(path).unwrap_or_else(|| self.inside(path));
                Given::Link(path.clone()).take_back(&place);
            }
        }
        for (path, item) in &self.items {
            let may_change = files.lasting_folder(path).is_some();
            let given = match item {
                Item::Folder => Given::Folder,
                Item::File(text) if may_change => Given::DefaultFile(text.clone()),
                Item::File(text) => Given::File(text.clone()),
                Item::Link(text) if may_change && files.links.contains_key(path) => {
                    Given::DefaultLink(text.clone())
                }
                Item::Link(text) => Given::Link(text.clone()),
            };
            match in_cache(path) {
                Some(place) => drop(given.insist(&place).doing(PREPARE)?),
                None => layout.add(path, given),
            }
        }
        layout.add_merged(files, |path, _| path.into());
        turn.set_up(files, layout)
    }
}

/// Where one of the host's symlinks leads, if that is a settings file of which the session has its own.
pub fn own_target(files: &Files, link: &Path) -> Option<PathBuf> {
    let mut target = link.parent()?.to_owned();
    for part in files.links.get(link)?.components() {
        match part {
            Component::ParentDir => drop(target.pop()),
            Component::CurDir => {}
            part => target.push(part),
        }
    }
    let is_in_home = files.lasting_folder(&target).is_some_and(|it| it != Path::new(VAR_TMP));
    let has_settings = files
        .rules()
        .any(|(path, rule)| matches!(rule.effect, Effect::Generated(_)) && within(path, &target));
    (is_in_home && has_settings).then_some(target)
}

/// Makes the session's `TMPDIR`, if the command is to have that.
pub fn make_tmpdir(files: &Files, env: &Environment, claims: &ClaimLog) -> io::Result<()> {
    let Some(tmpdir) = files.lasting_tmpdir_in(env).filter(|it| !claims.is_own(it)) else {
        return Ok(());
    };
    DirBuilder::new().mode(0o700).create(tmpdir).map(|()| claims.add(tmpdir))
}
