//! The command's private folders, which it finds through `HOME`, `TMPDIR` and their like.
//!
//! Nothing can be mounted over the real home folder, so a copy of its layout lies under `root`:
//! symlinks to what is granted, the stand-ins for settings files, and links to the cache layers.
//! It is in the workspace's layer, so its path is the same from one run to the next, and one
//! that no command has changed is used again. A session has its own, which [`lasting`] sets up.

mod lasting;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::mem::take;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::Access;
use stockade_policy::files::{Effect, Files, system};
use stockade_policy::{Environment, Policy, Source, within};

use super::caches::Caches;
use super::claims::{ClaimLog, Made, PRIVATE_PREFIX};
use crate::TemporaryNames;
use crate::error::Doing;
use crate::linux::broker::Identity;
use crate::linux::mounts::cache_folder::Item;
use crate::linux::mounts::layer::Layer;
use crate::linux::mounts::plan::MountPlan;
use crate::linux::mounts::scratch::{Leftovers, Scratch};
use crate::session_home::HomeInUse;
use crate::{Error, PrivateFiles, discarded};
use stockade_fs::state::remove_tree;

/// The layer's folders for basic isolation, apart from the overlays'.
const IN_LAYER: &str = "basic";
const PREPARE: &str = "prepare the private home folder";

/// Under this key the journal has a hash of the items, until a command writes among them.
pub const INTACT: &[u8] = b"intact";

/// A variable that is pointed at a place under the root.
#[derive(Clone)]
pub struct Moved {
    pub name: OsString,
    pub original: PathBuf,
    pub substitute: PathBuf,
}

pub struct Home {
    pub tmpdir: PathBuf,
    pub moved: Vec<Moved>,
    /// Stands for `/`.
    pub root: PathBuf,
    pub caches: Caches,
    /// Tells the next run what to remove from the temporary folders, if Stockade is killed.
    pub journal: Arc<ClaimLog>,
    /// What was put under the root, and the caches that nobody has yet.
    plan: MountPlan,
    /// The same, each folder before what is in it.
    items: Vec<(PathBuf, Item)>,
    /// The folders that have their like under the root.
    tops: Vec<PathBuf>,
    is_kept: bool,
    has_tmpdir: bool,
    session: Option<lasting::InSession>,
}

impl Home {
    /// Makes the folders, and points the policy's variables at them.
    pub fn build(
        policy: &mut Policy,
        name: &str,
        layer: &mut Option<Layer>,
        session: Option<(HomeInUse, &ClaimLog)>,
    ) -> Result<Self, Error> {
        let has_home = policy.files.lasting.as_ref().is_some_and(|it| it.has_home);
        let mut home = match session {
            Some((home, claims)) if has_home => {
                Self::of_session(policy, name, layer, home, claims)?
            }
            Some((home, claims)) => {
                let mut own = Self::for_one_run(name, layer.as_ref())?;
                own.join(home, claims, policy).map(|()| own)?
            }
            None => Self::for_one_run(name, layer.as_ref())?,
        };
        let moved = moved_variables(policy);
        home.lay_out(&policy.files, &moved).doing(PREPARE)?;
        match has_home {
            true => home.populate_lasting(policy)?,
            false => home.populate(&policy.files).doing(PREPARE)?,
        }
        for (name, path) in moved {
            let original = policy.env.get(&name).map_or(path.clone(), |it| it.value.clone().into());
            let substitute = home.inside(&path);
            policy.env.set(&name, &substitute);
            home.moved.push(Moved { name, original, substitute });
        }
        if policy.env.get("TMPDIR").is_none() {
            policy.env.set("TMPDIR", &home.tmpdir);
        }
        Ok(home)
    }

    fn for_one_run(name: &str, layer: Option<&Layer>) -> Result<Self, Error> {
        let kept = layer.map(|layer| layer.folders(IN_LAYER)).transpose()?;
        let tmpdir = tmpdir(name).doing("find a temporary folder")?;
        let (base, caches) = match kept {
            Some(kept) => kept,
            None => {
                let base = tmpdir.with_extension("home");
                DirBuilder::new().mode(0o700).create(&base).doing(PREPARE)?;
                (base.clone(), base)
            }
        };
        Self::new(tmpdir, base.join("files"), (caches, layer.is_some()), &base.join("journal"))
    }

    fn new(
        tmpdir: PathBuf,
        root: PathBuf,
        (caches, is_kept): (PathBuf, bool),
        journal: &Path,
    ) -> Result<Self, Error> {
        let journal = File::options().read(true).append(true).create(true).open(journal);
        Ok(Self {
            tmpdir,
            moved: Vec::new(),
            root,
            caches: Caches(caches),
            journal: Arc::new(ClaimLog::adopt(journal.doing(PREPARE)?.into())),
            plan: MountPlan::default(),
            items: Vec::new(),
            tops: Vec::new(),
            is_kept,
            has_tmpdir: false,
            session: None,
        })
    }

    /// Has the listings that the broker gives in place of the host's folders.
    pub fn listings(&self) -> PathBuf {
        self.tmpdir.with_extension("listed")
    }

    fn inside(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// It waits for the start, so that a session's spare has nothing among the host's files.
    pub fn make_tmpdir(
        &mut self,
        files: &Files,
        env: &Environment,
        claims: &ClaimLog,
    ) -> Result<(), Error> {
        if files.lasting_tmpdir_in(env).is_some_and(|it| !claims.is_own(it)) {
            // Another first call may be making it.
            let made =
                self.caches.lock().and_then(|_lock| lasting::make_tmpdir(files, env, claims));
            made.doing("make a temporary folder")?;
        }
        DirBuilder::new().mode(0o700).create(&self.tmpdir).doing("make a temporary folder")?;
        self.has_tmpdir = true;
        if let Some(made) = Identity::at(&self.tmpdir) {
            self.journal.claim(Made::Temporary, &self.tmpdir, made);
        }
        Ok(())
    }

    /// Lists the items.
    fn lay_out(&mut self, files: &Files, moved: &[(OsString, PathBuf)]) -> io::Result<()> {
        let _lock = files.lasting.as_ref().map(|_| self.caches.lock()).transpose()?;
        self.plan.created.insert("/".into(), None);
        let tops = moved.iter().map(|(_, path)| match files.rule_for(path) {
            Some((cache, rule)) if rule.effect == Effect::Layered => cache,
            _ => path,
        });
        let tops: BTreeSet<_> = tops.chain(files.kept_cache_folder()).collect();
        let is_inner = |path: &Path| path.ancestors().skip(1).any(|above| tops.contains(above));
        self.tops = tops.iter().filter(|top| !is_inner(top)).map(Into::into).collect();
        self.tops.clone().iter().try_for_each(|top| self.place(files, top))
    }

    fn populate(&mut self, files: &Files) -> io::Result<()> {
        // What a run that was killed has left.
        self.journal.remove_temporaries();
        // Nothing tells whether a command has changed these.
        if let Some(top) = files.kept_cache_folder().filter(|_| self.is_kept) {
            self.populate_cache_folder(top)?;
        }
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(&self.items).to_ne_bytes();
        if self.journal.get(INTACT).is_some_and(|earlier| earlier == hash) {
            return Ok(());
        }
        self.journal.clear()?;
        remove_tree(&self.root)?;
        Item::Folder.create(&self.root)?;
        self.items.iter().try_for_each(|(path, item)| item.create(&self.inside(path)))?;
        self.journal.set(INTACT, &hash)
    }

    /// Adds what is new under other rules. Call it while the broker makes no write. A link to what
    /// is no longer granted gives way, and a private folder is set aside for a link.
    pub fn follow(&mut self, files: &Files) -> io::Result<()> {
        self.journal.set(INTACT, &[])?;
        let (created, unmade) = (take(&mut self.plan.created), self.plan.unmade_caches.clone());
        let earlier = take(&mut self.items);
        self.plan.created.insert("/".into(), None);
        self.tops.clone().iter().try_for_each(|top| self.place(files, top))?;
        self.plan.unmade_caches = unmade;
        if self.is_lasting() {
            return self.follow_lasting(files, &earlier).map(drop).map_err(io::Error::other);
        }
        let cache_folder = files.kept_cache_folder().filter(|_| self.is_kept);
        // The command may have put a symlink anywhere on the way.
        let place = |path: &Path| {
            let in_cache = cache_folder.and_then(|top| Some((top, path.strip_prefix(top).ok()?)));
            let place = match in_cache.filter(|it| it.0 != path) {
                Some((top, rest)) => self.caches.layer(top).join(rest),
                None => self.inside(path),
            };
            let is_plain = |folder: &Path| fs::canonicalize(folder).is_ok_and(|it| it == folder);
            place.parent().is_some_and(is_plain).then_some(place)
        };
        for (path, item) in earlier.iter().filter(|it| !self.items.contains(it)) {
            if let Some(place) = place(path).filter(|_| *item == Item::Link(path.clone())) {
                let _ = fs::remove_file(place);
            }
        }
        for (path, item) in self.items.iter().filter(|it| !earlier.contains(it)) {
            let Some(place) = place(path) else { continue };
            let is_folder = place.symlink_metadata().is_ok_and(|it| it.is_dir());
            if is_folder && *item != Item::Folder {
                fs::rename(&place, self.root.join(stockade_fs::unique()))?;
            }
            item.put(&place)?;
        }
        for (path, content) in created {
            self.plan.created.entry(path).or_insert(content);
        }
        Ok(())
    }

    fn populate_cache_folder(&mut self, top: &Path) -> io::Result<()> {
        let own = self.caches.layer(top);
        // A link to a cache that the host no longer has would lead nowhere.
        for entry in fs::read_dir(&own)?
            .flatten()
            .filter(|it| it.file_type().is_ok_and(|it| it.is_symlink()))
        {
            let ruled = top.join(entry.file_name());
            let is_ours = |target: PathBuf| target == ruled || target == self.caches.layer(&ruled);
            if !self.plan.created.contains_key(&ruled)
                && fs::read_link(entry.path()).is_ok_and(is_ours)
            {
                fs::remove_file(entry.path())?;
            }
        }
        let mut inside = self.items.extract_if(.., |(path, _)| within(path, top) && path != top);
        inside.try_for_each(|(path, item)| {
            item.put(&own.join(path.strip_prefix(top).unwrap_or(&path)))
        })
    }

    fn place(&mut self, files: &Files, path: &Path) -> io::Result<()> {
        let rule = files.rule_for(path);
        let rule = rule.filter(|(at, _)| system::is_virtual(at) == system::is_virtual(path));
        let own_rule = rule.filter(|(at, _)| *at == path).map(|(_, rule)| rule);
        match rule.map(|(_, rule)| &rule.effect) {
            Some(Effect::Layered) => {
                let layer = self.caches.layer(path);
                if layer.symlink_metadata().is_err() {
                    if own_rule.is_some_and(|rule| rule.kind.is_none()) {
                        self.plan.unmade_caches.push(path.to_owned());
                        return Ok(());
                    }
                    symlink(path, &layer)?;
                }
                self.add(path, Item::Link(layer))
            }
            Some(Effect::Kept(folder)) => self.add(path, Item::Link(folder.clone())),
            Some(Effect::Generated(text)) => self.add(path, Item::File(text.clone())),
            Some(Effect::Read) if has_cache_under(files, path) => {
                let mut entries = fs::read_dir(path).into_iter().flatten().flatten();
                return entries.try_for_each(|entry| self.place(files, &entry.path()));
            }
            Some(effect) if effect.shows_host() || *effect == Effect::Socket => {
                self.add(path, Item::Link(path.into()))
            }
            _ if files.links.contains_key(path) => {
                let own = lasting::own_target(files, path).map(|target| self.inside(&target));
                self.add(path, Item::Link(own.unwrap_or_else(|| path.into())));
            }
            effect => {
                if self.is_kept && files.kept_cache_folder() == Some(path) {
                    Item::Folder.put(&self.caches.layer(path))?;
                    self.add(path, Item::Link(self.caches.layer(path)));
                } else if own_rule.is_some()
                    && matches!(effect, Some(Effect::Discarded | Effect::Temporary))
                {
                    self.add(path, Item::Folder);
                }
                let ruled = files.rules().map(|(path, _)| path);
                let all = ruled.chain(files.links.keys().map(PathBuf::as_path));
                let below = all.filter(|it| within(it, path));
                let names: BTreeSet<_> =
                    below.filter_map(|it| it.strip_prefix(path).ok()?.iter().next()).collect();
                return names.into_iter().try_for_each(|name| self.place(files, &path.join(name)));
            }
        }
        Ok(())
    }

    fn add(&mut self, path: &Path, item: Item) {
        if self.plan.created.contains_key(path) {
            return;
        }
        if let Some(folder) = path.parent() {
            self.add(folder, Item::Folder);
        }
        let content = if let Item::File(text) = &item { Some(text.clone()) } else { None };
        self.plan.created.insert(path.to_owned(), content);
        self.items.push((path.to_owned(), item));
    }

    /// Lists what is thrown away, and keeps the caches that this command was the first to make.
    pub fn private_files(&self, files: &Files, layer: Option<&Layer>) -> PrivateFiles {
        let Some(Ok(base)) = self.root.parent().map(File::open) else {
            return PrivateFiles::default();
        };
        let scratch = Scratch::new(base.into());
        let left = Leftovers::new(&scratch, &self.plan);
        let keep = |layer| {
            let name = |cache: &Path| Path::new(IN_LAYER).join(Caches::name(cache));
            left.keep_caches_as(layer, (files, self.session.as_ref().map(|it| &it.home)), name)
                .err()
        };
        let mut in_tmpdir = stockade_fs::children(&self.tmpdir);
        in_tmpdir.retain(|path| discarded::is_missed(files, path));
        in_tmpdir.sort();
        PrivateFiles {
            discarded: [left.discarded_from_homes(files), in_tmpdir].concat(),
            unkept: layer.and_then(keep),
            ..PrivateFiles::default()
        }
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        let intact = self.journal.get(INTACT).filter(|_| self.is_kept);
        if intact.is_none() && !self.is_lasting() {
            let _ = remove_tree(if self.is_kept { &self.root } else { &self.caches.0 });
        }
        if self.has_tmpdir {
            let _ = fs::remove_dir(&self.tmpdir).or_else(|_| remove_tree(&self.tmpdir));
        }
        if self.journal.has_temporary(&self.listings()) {
            let _ = remove_tree(&self.listings());
        }
        let _ = self
            .journal
            .clear()
            .and_then(|()| self.journal.set(INTACT, &intact.unwrap_or_default()));
    }
}

/// Its path is short, as the sockets made in it need.
fn tmpdir(name: &str) -> io::Result<PathBuf> {
    let is_writable = |folder: &&&str| rustix::fs::access(**folder, Access::WRITE_OK).is_ok();
    let folder =
        system::TEMPORARY.iter().find(is_writable).ok_or(io::ErrorKind::ReadOnlyFilesystem)?;
    Ok(fs::canonicalize(folder)?.join(format!("{PRIVATE_PREFIX}{name}")))
}

fn has_cache_under(files: &Files, folder: &Path) -> bool {
    files.rules().any(|(path, rule)| rule.effect == Effect::Layered && within(path, folder))
}

/// The variables that name a place where the command must not find the host's files, with its path.
fn moved_variables(Policy { env, files, places, .. }: &Policy) -> Vec<(OsString, PathBuf)> {
    let real = |path: &Path| match (path.strip_prefix(&places.user.home), places.user.homes.first())
    {
        (Ok(rest), Some(home)) => home.iter().chain(rest).collect(),
        _ => path.iter().collect::<PathBuf>(),
    };
    let moved = env.iter().filter_map(|(name, variable)| {
        let bytes = variable.value.as_encoded_bytes();
        let is_one_path = bytes.starts_with(b"/") && !bytes.contains(&b':') && name != "PATH";
        let path = is_one_path.then(|| real(Path::new(&variable.value)))?;
        let is_ours = variable.source == Source::BuiltIn;
        let moves = match files.rule_for(&path).map(|(at, rule)| (at, &rule.effect)) {
            _ if path.parent().is_none() || path.iter().any(|part| part == "..") => false,
            _ if within(&path, Path::new(system::GENERATED)) => true,
            Some((_, Effect::Layered | Effect::Generated(_) | Effect::Kept(_))) => true,
            Some((_, Effect::Write)) => false,
            Some((at, Effect::Discarded | Effect::Temporary)) if is_ours && !is_shared(at) => true,
            _ => has_cache_under(files, &path),
        };
        moves.then(|| (name.to_owned(), path))
    });
    moved.collect()
}

/// Whether programs know this temporary folder by its path, and not by a variable.
pub fn is_shared(folder: &Path) -> bool {
    system::TEMPORARY.iter().any(|shared| folder.as_os_str() == *shared)
}
