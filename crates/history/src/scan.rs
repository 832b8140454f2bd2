//! Where there is no broker, finds a run's changes by comparing the workspace with a snapshot.
//!
//! `scan/tree` is the latest snapshot, and `scan/blobs` has its files by their digests. A run keeps
//! the one from before it under its step's name, until it is kept.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use stockade_fs::{Context, FileKind, FileLock, Result, RunLock, Shortage, Unlocked};

use crate::config::RunConfig;
use crate::contents::Contents;
use crate::file_range::FileRange;
use crate::node::{Digest, Edit, FileContent, Node, NodeKind};
use crate::paths::{self, Name};
use crate::store::{self, HistoryStore, Journal, MAX_INLINE, StepHeader};
use crate::tool_folders::{Role, present_role};
use crate::{Reason, Secrets};

/// In nanoseconds. A file that changed so shortly before a snapshot could change again and keep its
/// ctime: some file systems have only whole seconds, or even ones.
const COARSEST_CLOCK: u64 = 2_000_000_000;

/// A file with a digest has a blob.
pub(crate) type NodeTree = BTreeMap<Name, Node>;

/// When it was taken, and what was there.
type Snapshot = (u64, NodeTree);

/// How much a snapshot has stored so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// Files read.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
}

pub(crate) struct Scan {
    before: Snapshot,
    lock: FileLock,
}

/// One pass over the workspace.
struct SnapshotPass<'a> {
    config: &'a RunConfig,
    /// Each file is judged by itself, since a survey doesn't tell where a secret has been moved.
    secrets: Secrets,
    old: &'a Snapshot,
    old_secrets: HashSet<(u64, u64, u64)>,
    progress: &'a (dyn Fn(Progress) + Sync),
    /// The files and the bytes that have been stored, and the bytes of the whole snapshot.
    counts: [AtomicU64; 3],
}

fn folder(store: &HistoryStore) -> PathBuf {
    store.path.join("scan")
}

fn blob(store: &HistoryStore, digest: &Digest) -> PathBuf {
    folder(store).join("blobs").join(blake3::Hash::from(*digest).to_hex().as_str())
}

impl Scan {
    pub fn begin(
        config: &RunConfig,
        header: &mut StepHeader,
        progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<Self> {
        let (store, folder) = (&config.store, folder(&config.store));
        stockade_fs::state::create_folder(&folder.join("blobs"))?;
        let lock = store::lock(&folder.join("lock"), FileLock::shared)?;
        let latest = store::load(&folder.join("tree")).unwrap_or_default();
        let before = SnapshotPass::take(config, &latest, progress)?;
        store::save(&folder.join(header.key()), &before)?;
        header.is_scanned = true;
        // A run that is not recorded shows only by its lock.
        let state = store.path.ancestors().nth(2).unwrap_or(&store.path);
        header.overlapped = !store.journals()?.is_empty() || RunLock::is_any(state);
        Ok(Self { before, lock })
    }

    pub fn finish(self, config: &RunConfig, journal: &mut Journal) -> Result<Vec<Edit>> {
        let (store, folder) = (&config.store, folder(&config.store));
        let after = SnapshotPass::take(config, &self.before, &|_| {})?;
        let mut edits = difference(store, &self.before.1, &after.1, journal.header.started);
        let mut others = store.records()?;
        others.retain(|record| record.ended > journal.header.started);
        journal.header.overlapped |= !others.is_empty() || store.journals()?.len() > 1;
        // If their records can't be read, a change stays this run's, so that it can be undone.
        if let Ok(span) = crate::Span::new(store, &others, None) {
            edits.retain(|own| {
                let theirs = span.edit(&own.path);
                let is_alike = |one: &Option<Node>, other: &Option<Node>| {
                    span.contents.is_alike(&own.path, one.as_ref(), other.as_ref())
                };
                !theirs.is_some_and(|it| {
                    !it.is_mixed
                        && is_alike(&it.before, &own.before)
                        && is_alike(&it.after, &own.after)
                })
            });
        }
        add_copies(journal, &mut edits, &|digest| blob(store, digest))?;
        store::save(&folder.join("tree"), &after)?;
        store::remove(&folder.join(journal.header.key()))?;
        drop(self.lock);
        drop_unused_blobs(store, &after.1)?;
        Ok(edits)
    }

    /// The changes of a run that was killed. When that was is not known, so any may be the user's.
    pub fn recover(config: &RunConfig, journal: &mut Journal) -> Result<Vec<Edit>> {
        let (store, own) = (&config.store, folder(&config.store).join(journal.header.key()));
        let Some((_, before)) = own.exists().then(|| store::load::<Snapshot>(&own)).transpose()?
        else {
            return Ok(Vec::new());
        };
        let mut edits = Self::of_killed_run(store, &before, journal.header.started)?;
        edits.iter_mut().for_each(|edit| edit.is_mixed = edit.after.is_some());
        add_copies(journal, &mut edits, &|digest| blob(store, digest))?;
        store::remove(&own).map(|()| edits)
    }

    /// Stores nothing, since what that run hid is not known.
    pub fn of_killed_run(store: &HistoryStore, before: &NodeTree, time: u64) -> Result<Vec<Edit>> {
        Ok(difference(store, before, &look(&store.workspace, &|_, node| Ok(node))?, time))
    }
}

fn drop_unused_blobs(store: &HistoryStore, tree: &NodeTree) -> Result<()> {
    let folder = folder(store);
    let Some(_lock) = store::lock(&folder.join("lock"), FileLock::try_exclusive)? else {
        return Ok(());
    };
    // Beside `blobs`, `lock` and `tree` there may be the snapshot of a run that was killed.
    if store::list(&folder)?
        .iter()
        .any(|it| it.file_name().is_some_and(|name| store.path.join("open").join(name).exists()))
    {
        return Ok(());
    }
    let used = HashSet::<PathBuf>::from_iter(
        tree.values().filter_map(|it| Some(blob(store, &it.digest()?))),
    );
    store::list(&folder.join("blobs"))?
        .iter()
        .filter(|it| !used.contains(*it))
        .try_for_each(|it| store::remove(it))
}

/// Looks at everything, and has `complete` add each file's content.
fn look(
    workspace: &Path,
    complete: &(dyn Fn(&[u8], Node) -> Result<Node> + Sync),
) -> Result<NodeTree> {
    let (mut tree, mut others, mut unlocked) = (NodeTree::new(), Vec::new(), Vec::new());
    let shortage = Shortage::watch();
    stockade_fs::list(workspace).doing("list", workspace)?;
    stockade_fs::walk(workspace, |name, kind| {
        let path = paths::absolute(workspace, name);
        match (kind == FileKind::Folder).then(|| Node::look(&path)) {
            Some(Ok(Some(node))) => {
                // A command can lock a folder to hide what it did there.
                unlocked
                    .extend((node.mode & 0o700 != 0o700).then(|| Unlocked::new(&path)).flatten());
                tree.insert(name.into(), node);
            }
            _ => others.push(Name::from(name)),
        }
        true
    });
    let look = |names: &[Name]| {
        let nodes = names
            .iter()
            .filter_map(|name| Some((name, Node::look(&paths::absolute(workspace, name)).ok()??)));
        let nodes = nodes.filter(|(_, node)| node.kind != NodeKind::Special);
        nodes
            .map(|(name, node)| Ok((name.clone(), complete(name, node)?)))
            .collect::<Result<Vec<_>>>()
    };
    let looked = stockade_fs::map_chunks(&others, look).into_iter().collect::<Result<Vec<_>>>();
    while unlocked.pop().is_some() {}
    shortage.check(workspace)?;
    tree.extend(looked?.into_iter().flatten());
    Ok(tree)
}

impl<'a> SnapshotPass<'a> {
    fn take(
        config: &'a RunConfig,
        old: &'a Snapshot,
        progress: &'a (dyn Fn(Progress) + Sync),
    ) -> Result<Snapshot> {
        let old_secrets =
            old.1.values().filter(|it| it.is_secret()).map(|it| it.stamp.version()).collect();
        let secrets = Secrets::default().and(&config.secrets);
        let pass = Self { config, secrets, old, old_secrets, progress, counts: Default::default() };
        let time = stockade_fs::now();
        let tree = look(&config.store.workspace, &|name, mut node| {
            if node.is_file() {
                node.kind = NodeKind::File(pass.content(name, &node)?);
            }
            Ok(node)
        });
        Ok((time, tree?))
    }

    fn content(&self, name: &[u8], node: &Node) -> Result<FileContent> {
        let RunConfig { store, limits, .. } = self.config;
        let (size, path) = (node.stamp.size, store.absolute(name));
        let old =
            self.old.1.get(name).filter(|old| old.stamp == node.stamp && old.digest().is_some());
        let reason = match self.secrets.forbid(&store.workspace, name, node) {
            None if old.is_none() && self.old_secrets.contains(&node.stamp.version()) => {
                Reason::Secret
            }
            None if present_role(&store.workspace, name, false) >= Some(Role::Dependencies) => {
                Reason::Rebuildable
            }
            None if size > limits.file_bytes => Reason::TooLarge,
            None if self.counts[2].fetch_add(size, Relaxed) + size > limits.bytes => {
                self.counts[2].fetch_sub(size, Relaxed);
                Reason::NoRoom
            }
            None => match old
                .filter(|_| node.stamp.changed + COARSEST_CLOCK < self.old.0)
                .and_then(Node::content)
            {
                Some(content) => return Ok(content.clone()),
                None => match node.open(&path) {
                    Ok((file, _)) => {
                        return self
                            .store(FileRange::whole(file, size), old)
                            .doing("store a copy of", &path);
                    }
                    Err(_) => Reason::Unreadable,
                },
            },
            Some(reason) => reason,
        };
        Ok(FileContent::unsaved(reason))
    }

    fn store(&self, file: FileRange, old: Option<&Node>) -> io::Result<FileContent> {
        let stored =
            |digest| FileContent { digest: Some(digest), ..FileContent::unsaved(Reason::Uncopied) };
        if let Some(digest) =
            old.and_then(Node::digest).filter(|it| file.digest().ok() == Some(*it))
        {
            return Ok(stored(digest));
        }
        // The copy is hashed, since the file may be changing.
        let temporary = folder(&self.config.store).join("blobs").join(stockade_fs::unique());
        let copy = store::create(&temporary)?;
        let digest = file.copy_to(&copy).and_then(|()| FileRange::whole(copy, file.size).digest());
        let digest = digest.inspect_err(|_| drop(fs::remove_file(&temporary)))?;
        fs::rename(temporary, blob(&self.config.store, &digest))?;
        let files = self.counts[0].fetch_add(1, Relaxed) + 1;
        (self.progress)(Progress {
            files,
            bytes: self.counts[1].fetch_add(file.size, Relaxed) + file.size,
        });
        Ok(stored(digest))
    }
}

fn difference(store: &HistoryStore, before: &NodeTree, after: &NodeTree, time: u64) -> Vec<Edit> {
    let contents = Contents::new(store, &[]);
    let names = BTreeSet::from_iter(before.keys().chain(after.keys()));
    let edit = |name: &Name| {
        let (before, after) =
            (before.get(name).filter(|it| it.kind != NodeKind::Special), after.get(name));
        // Making or removing a hard link changes the ctime under the file's other names too.
        let is_relinked = before.zip(after).is_some_and(|(before, after)| {
            before.links != after.links
                && before.stamp.version() == after.stamp.version()
                && contents.is_alike(name, Some(before), Some(after))
        });
        let is_same = is_relinked || contents.is_as_before(name, before, after);
        (!is_same).then(|| Edit::new(name.clone(), before.cloned(), after.cloned(), time))
    };
    let mut edits = Vec::from_iter(names.into_iter().filter_map(edit));
    mark_uncopied(&mut edits);
    edits
}

/// A file with no copy is not lost if it was only moved, or only got another mode.
pub(crate) fn mark_uncopied(edits: &mut [Edit]) {
    let is_destination = |edit: &&Edit| {
        let is_touched = |(before, after): (&Node, &Node)| {
            before.mode == after.mode && before.stamp.is_same_file(&after.stamp)
        };
        !edit.before.as_ref().zip(edit.after.as_ref()).is_some_and(is_touched)
    };
    let destinations = edits.iter().filter(is_destination).filter_map(|edit| edit.after.as_ref());
    let destinations = HashSet::<_>::from_iter(destinations.map(|node| node.stamp.version()));
    for node in edits.iter_mut().filter_map(|edit| edit.before.as_mut()) {
        if node.is_file() && node.digest().is_none() && destinations.contains(&node.stamp.version())
        {
            node.kind = NodeKind::File(FileContent::unsaved(Reason::Uncopied));
        }
    }
}

/// Gives the journal a copy of each file that has a blob.
pub(crate) fn add_copies(
    journal: &mut Journal,
    edits: &mut [Edit],
    blob: &dyn Fn(&Digest) -> PathBuf,
) -> Result<()> {
    for node in edits.iter_mut().flat_map(Edit::nodes) {
        let (Some(digest), size) = (node.digest(), node.stamp.size) else { continue };
        let content = match File::open(blob(&digest)).map(|file| FileRange::whole(file, size)) {
            Ok(reader) if size > MAX_INLINE => {
                let link = |to: &Path| {
                    fs::hard_link(blob(&digest), to)
                        .or_else(|_| reader.copy_to(&store::create(to)?))
                };
                journal.add_file((size, false), link)
            }
            opened => match opened.and_then(|reader| reader.bytes()) {
                Ok(bytes) => journal.add_bytes(&bytes),
                Err(_) => Ok(FileContent::unsaved(Reason::Dropped)),
            },
        };
        let content = content.doing("store a copy in", &journal.store.path)?;
        node.kind = NodeKind::File(FileContent { digest: Some(digest), ..content });
    }
    Ok(())
}
