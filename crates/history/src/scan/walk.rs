//! Looks at every name in the workspace, one level of folders at a time, on several threads.

use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};

use rustix::io::Errno;
use stockade_fs::{self as confined, Context, Folder, Result, Unlocked, as_bytes};

use super::capture::{NO_FOLLOW, is_racy, stamp_of};
use super::{Place, Scan, folders};
use crate::tree::{self, Listing, Name, Node, Stamp, Tree};

/// Paths are held whole, so a chain of folders costs the square of its depth.
const LONGEST_PATH: usize = 32 << 10;

/// With less work than this in a level, starting a thread costs more than it saves.
const ENTRIES_FOR_A_THREAD: usize = 256;
const MOST_THREADS: usize = 8;

/// Called with each folder and its inode before the folder is read.
pub(crate) type Enter<'a> = &'a (dyn Fn(&Name, u64) + Sync);

impl Scan<'_> {
    pub fn everything(&self, enter: Enter<'_>) -> Result<Tree> {
        let unlocked = Mutex::new(Vec::new());
        let walked = self.levels(&|place| self.visit(place, enter, &unlocked));
        // A folder is locked again after those in it.
        unlocked
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner)
            .into_iter()
            .rev()
            .for_each(drop);
        walked
    }

    fn levels(&self, visit: &(dyn Fn(&Place) -> Result<Visited> + Sync)) -> Result<Tree> {
        let hidden = self.rules.hidden.contains(&[][..]);
        let mut level = vec![Place { path: Name::default(), hidden, rebuildable: false }];
        let mut listings = Vec::new();
        while !level.is_empty() {
            let size = |it: &Place| self.old.get(&it.path).map_or(16, |old| old.entries.len() + 4);
            let threads = level.iter().map(size).sum::<usize>() / ENTRIES_FOR_A_THREAD;
            let visited = in_parallel(&level, threads, visit)?;
            level.clear();
            for (path, listing, below) in visited {
                listings.push((path, listing));
                level.extend(below);
            }
        }
        Ok(listings.into_iter().collect())
    }

    fn visit(
        &self,
        place: &Place,
        enter: Enter<'_>,
        unlocked: &Mutex<Vec<Unlocked>>,
    ) -> Result<Visited> {
        let (path, old) = (self.absolute(&place.path), self.old.get_key_value(&place.path));
        let (mut place, old) = (
            Place { path: old.map_or(&place.path, |it| it.0).clone(), ..*place },
            old.map(|it| it.1),
        );
        let mut opened = self.open(&place, old, enter);
        // A command can lock a folder to hide what it did there.
        if opened.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
            && let Some(open) = Unlocked::new(&path)
        {
            unlocked.lock().unwrap_or_else(PoisonError::into_inner).push(open);
            opened = self.open(&place, old, enter);
        }
        let listing = match opened {
            Ok((folder, stamp, names)) => {
                let holds = |name: &str| folder.status(name.as_ref()).is_ok();
                place.rebuildable |= folders::is_rebuildable(tree::split(&place.path).1, holds);
                self.entries(&place, &folder, stamp, names, old)?
            }
            Err(error) if place.path.is_empty() => return Err(error).doing("list", &path),
            Err(error) if confined::is_absent(&error) => Arc::default(),
            // It is somebody else's, so no command could change what is in it.
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                old.cloned().unwrap_or_default()
            }
            Err(error) => return Err(error).doing("list", &path),
        };
        let below = listing.entries.iter().filter(|(_, node)| node.is_folder()).map(|(name, _)| {
            let hidden = place.hidden || self.is_hidden(&place.path, name);
            Place { path: tree::join(&place.path, name), hidden, ..place }
        });
        let below = below.filter(|it| it.path.len() <= LONGEST_PATH && !self.is_store(&it.path));
        let below = below.collect();
        Ok((place.path, listing, below))
    }

    fn is_store(&self, path: &[u8]) -> bool {
        let (store, workspace) = (&self.rules.store.path, self.rules.workspace);
        as_bytes(store).ends_with(path)
            && store.strip_prefix(workspace).is_ok_and(|it| as_bytes(it) == path)
    }

    /// Opens a folder, and lists it unless its stamp shows that the names are the old ones.
    fn open(
        &self,
        place: &Place,
        old: Option<&Arc<Listing>>,
        enter: Enter<'_>,
    ) -> io::Result<(Folder, Stamp, Option<Vec<Name>>)> {
        let path = self.absolute(&place.path);
        let folder = Folder::open(&path)?;
        let mut stamp = stamp_of(&rustix::fs::statat(&folder, ".", NO_FOLLOW)?);
        if self.rules.watched {
            enter(&place.path, stamp.inode);
            stamp = stamp_of(&rustix::fs::fstat(&folder)?);
        }
        if old.is_some_and(|old| old.stamp == stamp) {
            return Ok((folder, stamp, None));
        }
        let stamp = if is_racy(&stamp) { Stamp::default() } else { stamp };
        let mut names: Vec<Name> = Vec::new();
        confined::Listing::open(&path)?
            .each(|name, _| names.push(name.as_encoded_bytes().into()))?;
        names.sort_unstable();
        names.dedup();
        Ok((folder, stamp, Some(names)))
    }

    fn entries(
        &self,
        place: &Place,
        folder: &Folder,
        stamp: Stamp,
        names: Option<Vec<Name>>,
        old: Option<&Arc<Listing>>,
    ) -> Result<Arc<Listing>> {
        let old = old.cloned().unwrap_or_default();
        let mut known: Vec<(&Name, Option<&Node>)> =
            old.entries.iter().map(|(name, node)| (name, Some(node))).collect();
        let added = names.iter().flatten().filter(|name| old.get(name).is_none());
        known.extend(added.map(|name| (name, None)));
        let look = |chunk: &&[(&Name, Option<&Node>)]| {
            let mut edits = Vec::new();
            for &(name, before) in *chunk {
                // Where case is ignored, a name that was respelled would still be found.
                let is_listed = names.as_ref().is_none_or(|it| it.binary_search(name).is_ok());
                let stat = is_listed.then(|| rustix::fs::statat(folder, &**name, NO_FOLLOW));
                let after = match stat {
                    Some(Ok(stat)) => self.node(place, name, &stat, before)?,
                    None | Some(Err(Errno::NOENT)) => None,
                    Some(Err(_)) => continue,
                };
                if before != after.as_ref() {
                    edits.push((name.clone(), after));
                }
            }
            Ok(edits)
        };
        let chunks: Vec<_> = known.chunks(16 * ENTRIES_FOR_A_THREAD).collect();
        let mut edits = in_parallel(&chunks, chunks.len(), &look)?.concat();
        if edits.is_empty() && old.stamp == stamp {
            return Ok(old);
        }
        edits.sort_unstable_by(|one, other| one.0.cmp(&other.0));
        Ok(Arc::new(old.edited(stamp, &edits)))
    }
}

/// A folder's path, its listing, and the folders in it.
type Visited = (Name, Arc<Listing>, Vec<Place>);

/// Gives the results in no order.
fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    threads: usize,
    act: &(dyn Fn(&T) -> Result<R> + Sync),
) -> Result<Vec<R>> {
    if threads.min(items.len()) < 2 {
        return items.iter().map(act).collect();
    }
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let next = AtomicUsize::new(0);
    let work = || {
        let taken = std::iter::from_fn(|| items.get(next.fetch_add(1, Relaxed)));
        taken.map(act).collect::<Result<Vec<R>>>().inspect_err(|_| next.store(items.len(), Relaxed))
    };
    std::thread::scope(|scope| {
        // If no thread can be started, this one does it all.
        let helpers: Vec<_> = (1..threads.min(cores).min(MOST_THREADS))
            .filter_map(|_| std::thread::Builder::new().spawn_scoped(scope, work).ok())
            .collect();
        let mut results = work()?;
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(results)
    })
}
