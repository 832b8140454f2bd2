//! The survey of one root, and its cache.
//!
//! A folder's ctime moves whenever a name in it does, and no command can set it back.

use std::collections::{BTreeSet, VecDeque};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::AtFlags;
use stockade_fs::watch::TreeChanges;
use stockade_fs::{FileKind, Folder, Listing, MAX_FOLDER_PATH, Stamp, as_bytes, as_path};
use stockade_policy::secret_names::may_be_text;
use stockade_policy::within;

use super::Flags;
use super::cache::{self, FlaggedName, ListedFolder, Listings, VERSION, Watch};
use super::keys::KeySearch;
use crate::Deny;
use crate::area::is_tools_folder;
use crate::checksum::checksum;
use crate::state::format;

/// Listing this many names again costs about as much as writing a small cache.
const WORTH_SAVING: usize = 48;

/// Those that deny, and those that make read-only.
type Globs<'a> = [&'a Deny; 2];

#[derive(Debug)]
pub(super) struct SurveyTree {
    pub root: PathBuf,
    pub folders: Listings,
    /// Those that have entries, which few do.
    flagged: BTreeSet<Vec<u8>>,
    skip: Vec<PathBuf>,
    cache: PathBuf,
    /// The cache's version, mixed with everything else that its flags depend on.
    format: u64,
    /// The work that a cache written now would spare the next run.
    unsaved: usize,
    max_folders: usize,
}

impl SurveyTree {
    /// It has no folders yet.
    pub fn new(
        root: &Path,
        skip: &[PathBuf],
        [deny, read_only]: Globs<'_>,
        (state, max_folders): (&Path, usize),
    ) -> Self {
        let skip: Vec<_> =
            skip.iter().filter(|skip| within(skip, root) && *skip != root).cloned().collect();
        let mut inputs = as_bytes(root).to_vec();
        let suffix = if deny.is_empty() && read_only.is_empty() { "" } else { "-deny" };
        let name = format!("survey/{:016x}{suffix}", checksum(&inputs));
        let skipped = Vec::from_iter(skip.iter().map(|path| as_bytes(path)));
        format::append(&(skipped, Vec::from_iter(deny.globs())), &mut inputs);
        inputs.extend(read_only.globs().flat_map(|glob| glob.bytes().chain([0])));
        let (cache, format) = (state.join(name), checksum(&inputs) ^ Flags::REVISION ^ VERSION);
        Self {
            root: root.into(),
            flagged: BTreeSet::new(),
            folders: Listings::new(),
            skip,
            cache,
            format,
            unsaved: 0,
            max_folders,
        }
    }

    /// Takes the listings of one of `kept` that is for the same, or else those in its cache.
    pub fn load(&mut self, kept: &mut Vec<Self>) {
        let is_same = |it: &Self| (&it.cache, it.format) == (&self.cache, self.format);
        if let Some(at) = kept.iter().position(is_same) {
            *self = kept.swap_remove(at);
            return;
        }
        let file = std::fs::read(&self.cache).unwrap_or_default();
        self.folders = cache::decode(self.format, &file).unwrap_or_default();
        let flagged = self.folders.iter().filter(|(_, listed)| !listed.entries.is_empty());
        self.flagged = flagged.map(|(path, _)| path.clone()).collect();
    }

    /// Has the folders with an event listed again. A key that is written into a file leaves its
    /// folder's ctime as it is.
    pub fn follow(&mut self, changes: &TreeChanges) {
        if !changes.is_whole {
            self.folders.values_mut().for_each(|it| it.watch = Watch::Unknown);
        }
        for folder in &changes.folders {
            if let Some(listed) = self.folders.get_mut(as_bytes(folder)) {
                listed.changed = 0;
            }
        }
    }

    /// The folders that hold a flagged name, parents first.
    pub fn flagged(&self) -> impl Iterator<Item = (&Path, &[FlaggedName])> {
        let listed = self.flagged.iter().filter_map(|path| self.folders.get_key_value(path));
        listed.map(|(path, listed)| (as_path(path), &listed.entries[..]))
    }

    pub fn save(&mut self) {
        if self.unsaved >= WORTH_SAVING + self.folders.len() / 16 {
            // Without a cache the next run is only slower.
            drop(stockade_fs::state::save(&self.cache, &cache::encode(self.format, &self.folders)));
            self.unsaved = 0;
        }
    }

    /// Stores the listings of `source` as its own. It is a copy of that, which was complete at
    /// `created`. A folder that has changed on either side is left to be listed again.
    pub fn take_over(mut self, source: &Self, created: u64) {
        let (Ok(from), Ok(own)) = (Folder::open(&source.root), Folder::open(&self.root)) else {
            return;
        };
        let stale = BTreeSet::from_iter(source.stale(&from, true));
        let take = |(path, listed): &(&Vec<u8>, &ListedFolder)| {
            let rest = path.strip_prefix(as_bytes(&source.root))?;
            let now = Stamp::of_stat(
                &rustix::fs::statat(&own, [b".", rest].concat(), AtFlags::SYMLINK_NOFOLLOW).ok()?,
            );
            let is_copy = now.changed < created && !stale.contains(as_path(path));
            let (changed, searched) = if is_copy { (now.changed, created) } else { (0, 0) };
            let listed = ListedFolder {
                inode: now.inode,
                changed,
                searched,
                entries: listed.entries.clone(),
                watch: Watch::Unknown,
            };
            Some(([as_bytes(&self.root), rest].concat(), listed))
        };
        let folders = Vec::from_iter(&source.folders);
        let taken =
            stockade_fs::map_chunks(&folders, |part| Vec::from_iter(part.iter().filter_map(take)));
        self.folders = taken.into_iter().flatten().collect();
        self.unsaved = self.folders.len() * 8;
        self.save();
    }

    pub fn refresh(&mut self, globs: Globs<'_>) {
        self.follow(&TreeChanges::default());
        self.refresh_unwatched(globs);
    }

    pub fn refresh_unwatched(&mut self, globs: Globs<'_>) {
        let search = &mut KeySearch::default();
        let stale = match Folder::open(&self.root) {
            Ok(root) if !self.folders.is_empty() => self.stale(&root, false),
            _ => return self.scan(&self.root.clone(), globs, search),
        };
        for path in stale {
            if self.folders.contains_key(as_bytes(&path)) {
                self.scan(&path, globs, search);
            }
        }
    }

    pub fn is_current(&self) -> bool {
        let is_listed = |path: &PathBuf| self.folders[as_bytes(path)].inode != 0;
        !Folder::open(&self.root).is_ok_and(|root| self.stale(&root, true).iter().any(is_listed))
    }

    fn stale(&self, root: &Folder, checks_watched: bool) -> Vec<PathBuf> {
        let prefix = as_bytes(&self.root.join("")).len();
        // This `stat` may pass through a symlink. Then the folder that it replaced is stale, and is
        // forgotten with all below it.
        let check = |part: &[(&Vec<u8>, &ListedFolder)]| -> Vec<PathBuf> {
            let changed = part.iter().filter(|(path, listed)| {
                let relative = path.get(prefix..).filter(|rest| !rest.is_empty()).unwrap_or(b".");
                let now = || rustix::fs::statat(root, relative, AtFlags::SYMLINK_NOFOLLOW);
                let is_same =
                    |now: Stamp| (now.inode, now.changed) == (listed.inode, listed.changed);
                listed.changed == 0 || !now().is_ok_and(|now| is_same(Stamp::of_stat(&now)))
            });
            changed.map(|(path, _)| as_path(path).into()).collect()
        };
        let is_due = |(_, listed): &(_, &ListedFolder)| {
            checks_watched || listed.watch != Watch::Watched || listed.changed == 0
        };
        let chunks =
            stockade_fs::map_chunks(&Vec::from_iter(self.folders.iter().filter(is_due)), check);
        chunks.into_iter().flatten().collect()
    }

    /// Lists `start`, and every folder below it that is not known yet.
    fn scan(&mut self, start: &Path, globs: Globs<'_>, search: &mut KeySearch) {
        let mut pending = VecDeque::from([start.to_owned()]);
        while let Some(path) = pending.pop_front() {
            let blocked = |flags| ListedFolder {
                inode: 0,
                changed: 0,
                searched: 0,
                entries: vec![FlaggedName { name: Vec::new(), flags }],
                watch: Watch::Unknown,
            };
            let listed = match (as_bytes(&path).len() <= MAX_FOLDER_PATH)
                .then(|| self.list(&path, globs, search, &mut pending))
            {
                Some(Ok(listed)) => listed,
                failed => {
                    self.forget(&path);
                    match failed {
                        Some(Err(error)) if stockade_fs::is_absent(&error) => continue,
                        None if Folder::open(&path)
                            .is_err_and(|error| stockade_fs::is_absent(&error)) =>
                        {
                            continue;
                        }
                        None => blocked(Flags::TOO_DEEP),
                        _ => blocked(Flags::LOCKED),
                    }
                }
            };
            match listed.entries.is_empty() {
                true => self.flagged.remove(as_bytes(&path)),
                false => self.flagged.insert(as_bytes(&path).to_vec()),
            };
            self.folders.insert(as_bytes(&path).to_vec(), listed);
        }
    }

    fn list(
        &mut self,
        path: &Path,
        [deny, read_only]: Globs<'_>,
        search: &mut KeySearch,
        pending: &mut VecDeque<PathBuf>,
    ) -> std::io::Result<ListedFolder> {
        let now = stockade_fs::now();
        let listing = Listing::open(path)?;
        let stamp = Stamp::of_stat(&listing.stat()?);
        // A second change within one tick would leave the same ctime.
        let changed =
            if now.saturating_sub(stamp.changed) > stamp.tick() { stamp.changed } else { 0 };
        let (mut entries, mut work) = (Vec::new(), 8);
        let in_git = crate::git::may_be_written_by_git(path, &self.root);
        let (is_tools, folder) =
            (is_tools_folder(path, &self.root), path.file_name().unwrap_or_default());
        let mut files = Vec::new();
        listing.each(|name, kind| {
            work += 1;
            let mut flags = Flags::of(folder.as_bytes(), name.as_bytes(), kind);
            if in_git && kind == FileKind::Symlink {
                flags |= Flags::GIT_LINK;
            }
            if !deny.is_empty() && deny.matches(&path.join(name)) {
                flags |= Flags::DENIED;
            }
            if !read_only.is_empty() && read_only.matches(&path.join(name)) {
                flags |= Flags::READ_ONLY;
            }
            if kind == FileKind::File
                && !is_tools
                && !flags.intersects(Flags::SECRET)
                && may_be_text(name.as_bytes())
            {
                files.push(name.to_owned());
            }
            if flags.is_empty() && kind != FileKind::Folder {
                return;
            }
            let child = path.join(name);
            if self.skip.iter().any(|skip| skip.as_os_str() == child.as_os_str()) {
                return;
            }
            if !flags.is_empty() {
                entries.push(FlaggedName { name: name.as_bytes().to_vec(), flags });
            }
            let has_room = || {
                self.max_folders == usize::MAX
                    || self.folders.len() + pending.len() < self.max_folders
                        && !is_tools_folder(&child, &self.root)
            };
            if kind == FileKind::Folder
                && !self.folders.contains_key(as_bytes(&child))
                && has_room()
            {
                pending.push_back(child);
            }
        })?;
        self.unsaved += if changed == 0 { 0 } else { work + 8 * files.len() };
        let earlier = self.folders.get(as_bytes(path)).filter(|it| it.inode == stamp.inode);
        let earlier = earlier.map_or((0, &[][..]), |it| (it.searched, &it.entries));
        entries.extend(search.entries(path, files, earlier));
        Ok(ListedFolder {
            inode: stamp.inode,
            changed,
            searched: now.saturating_sub(stamp.tick()),
            entries,
            watch: Watch::Unknown,
        })
    }

    /// Drops a folder and all below it.
    fn forget(&mut self, path: &Path) {
        // If a folder further up was moved away and back, the parent's ctime would not bring this one back.
        if let Some(parent) =
            path.parent().and_then(|parent| self.folders.get_mut(as_bytes(parent)))
        {
            parent.changed = 0;
        }
        let prefix = as_bytes(&path.join("")).to_vec();
        let below = self.folders.range(prefix.clone()..).map(|(key, _)| key);
        let mut gone: Vec<_> = below.take_while(|key| key.starts_with(&prefix)).cloned().collect();
        gone.push(as_bytes(path).to_vec());
        self.unsaved += gone.len() - 1;
        gone.iter().for_each(|key| drop(self.folders.remove(key)));
        gone.iter().for_each(|key| _ = self.flagged.remove(key));
    }
}
