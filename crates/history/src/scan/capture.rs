//! Turns one name into a node, and stores its content if it is new.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::{AtFlags, FileType, OFlags, Stat};
use stockade_fs::{self as confined, Folder, Result, as_bytes};

use super::{Place, Progress, Scan, folders};
use crate::tree::{self, Content, Node, Reason, Stamp};

pub(super) const NO_FOLLOW: AtFlags = AtFlags::SYMLINK_NOFOLLOW;

/// A larger file is copied by the kernel, or shares its blocks with the copy.
const READ_WHOLE: u64 = 64 << 10;

const SECOND: u64 = 1_000_000_000;

// The widths of `stat`'s fields differ between platforms.
#[allow(clippy::unnecessary_cast)]
pub(crate) fn stamp_of(stat: &Stat) -> Stamp {
    let nanos = |seconds: u64, nanos: u64| seconds.wrapping_mul(SECOND).wrapping_add(nanos);
    Stamp {
        inode: stat.st_ino as u64,
        size: stat.st_size as u64,
        modified: nanos(stat.st_mtime as u64, stat.st_mtime_nsec as u64),
        changed: nanos(stat.st_ctime as u64, stat.st_ctime_nsec as u64),
    }
}

/// Whether a change made now could get the same ctime. The kernel's clock for files moves in ticks
/// of up to 10 ms, and some file systems keep only whole seconds, or even ones.
pub(super) fn is_racy(stamp: &Stamp) -> bool {
    let tick = if stamp.changed.is_multiple_of(SECOND) { 2 * SECOND } else { SECOND / 50 };
    crate::state::now().abs_diff(stamp.changed) < tick
}

#[allow(clippy::unnecessary_cast)]
fn node_of(stat: &Stat, content: Content) -> Node {
    let is_folder = content == Content::Folder;
    Node {
        mode: stat.st_mode as u32 & 0o7777,
        owner: (stat.st_uid, stat.st_gid),
        stamp: if is_folder { Stamp::default() } else { stamp_of(stat) },
        linked: !is_folder && stat.st_nlink > 1,
        racy: false,
        content,
    }
}

impl Scan<'_> {
    /// Gives `None` if the name has gone meanwhile.
    pub(super) fn node(
        &self,
        place: &Place,
        name: &[u8],
        stat: &Stat,
        old: Option<&Node>,
    ) -> Result<Option<Node>> {
        let unchanged = old.filter(|old| old.stamp == stamp_of(stat));
        let content = match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => return self.file(place, name, stat, old),
            FileType::Directory => Content::Folder,
            FileType::Fifo => Content::Fifo,
            FileType::Symlink => match unchanged.filter(|old| !old.racy) {
                Some(old) => old.content.clone(),
                None => return Ok(self.symlink(place, name, stat)),
            },
            _ => Content::Unkept(Reason::Special),
        };
        Ok(Some(node_of(stat, content)))
    }

    fn symlink(&self, place: &Place, name: &[u8], stat: &Stat) -> Option<Node> {
        let racy = is_racy(&stamp_of(stat));
        let folder = Folder::open(&self.absolute(&place.path)).ok()?;
        let target = folder.read_link(confined::as_path(name).as_os_str()).ok()?;
        Some(Node { racy, ..node_of(stat, Content::Symlink(as_bytes(&target).into())) })
    }

    fn file(
        &self,
        place: &Place,
        name: &[u8],
        stat: &Stat,
        old: Option<&Node>,
    ) -> Result<Option<Node>> {
        let stamp = stamp_of(stat);
        let unkept = |reason| Ok(Some(node_of(stat, Content::Unkept(reason))));
        if place.hidden || self.is_hidden(&place.path, name) {
            return unkept(Reason::Hidden);
        }
        let is_suspect = || self.suspects.get(&place.path).is_some_and(|it| it.contains(name));
        match old.filter(|old| old.stamp == stamp).map(|old| (&old.content, old.racy)) {
            Some((Content::Unkept(Reason::Secret), _)) => return unkept(Reason::Secret),
            _ if place.rebuildable => return unkept(Reason::Rebuildable),
            Some((kept @ Content::File(_), false)) if !is_suspect() => {
                return Ok(Some(node_of(stat, kept.clone())));
            }
            _ if stamp.size > self.rules.limits.file_bytes => return unkept(Reason::TooLarge),
            // A hidden file stays so under the name that it gets when its folder is moved.
            _ if (stat.st_nlink > 1
                || old.is_none_or(|it| it.unkept() == Some(Reason::Secret)))
                && self.old_secrets().contains(&stamp.identity()) =>
            {
                return unkept(Reason::Secret);
            }
            _ if stat.st_nlink > 1 && self.is_link_to_hidden(stat) => {
                return unkept(Reason::Secret);
            }
            _ => {}
        }
        let relative = tree::join(&place.path, name);
        let path = self.absolute(&relative);
        if self.rules.secrets.iter().any(|secrets| secrets.hides(self.rules.workspace, &path)) {
            return unkept(Reason::Hidden);
        }
        let file = match confined::open(&path, OFlags::RDONLY) {
            Ok((file, _)) => file,
            Err(error) if confined::is_absent(&error) => return Ok(None),
            Err(_) => return unkept(Reason::Unreadable),
        };
        let Ok(stat) = rustix::fs::fstat(&file) else { return unkept(Reason::Unreadable) };
        let (racy, is_config) = (is_racy(&stamp_of(&stat)), is_git_config(&relative));
        let mut node = node_of(&stat, Content::Unkept(Reason::Secret));
        if super::secrets::is_secret(&path, &relative)
            || (is_config && stockade_guard::has_credentials(&path))
        {
            return Ok(Some(node));
        }
        let may_turn_secret = is_config || stockade_guard::has_secret_name(&path);
        node.content = match self.store(&file, &path, &mut node.stamp, may_turn_secret, old) {
            Err(_) if !self.rules.strict => Content::Unkept(Reason::NoRoom),
            stored => stored?,
        };
        node.racy = racy && node.blob().is_some();
        Ok(Some(node))
    }

    fn store(
        &self,
        file: &File,
        path: &Path,
        stamp: &mut Stamp,
        may_turn_secret: bool,
        old: Option<&Node>,
    ) -> Result<Content> {
        let old = old.and_then(Node::blob);
        if !self.make_room(stamp.size, old.map_or(0, |(_, size)| size)) {
            return Ok(Content::Unkept(Reason::NoRoom));
        }
        let (hash, size) = if stamp.size <= READ_WHOLE || may_turn_secret {
            let mut bytes = Vec::with_capacity(stamp.size as usize);
            if file.take(stamp.size).read_to_end(&mut bytes).is_err() {
                return Ok(Content::Unkept(Reason::Unreadable));
            }
            // What was read must be what was judged.
            let is_judged = || {
                let now = Folder::parent_of(path)
                    .and_then(|(folder, name)| Ok(rustix::fs::statat(folder, name, NO_FOLLOW)?));
                now.is_ok_and(|now| stamp_of(&now) == *stamp)
            };
            if may_turn_secret && !is_judged() {
                return Ok(Content::Unkept(Reason::Secret));
            }
            let blob = (blake3::hash(&bytes).into(), bytes.len() as u64);
            if old != Some(blob) {
                self.rules.store.add_bytes(&blob.0, &bytes)?;
            }
            blob
        } else {
            self.rules.store.add_file(file, stamp.size)?
        };
        stamp.size = size;
        let files = self.read_files.fetch_add(1, Relaxed) + 1;
        let bytes = self.read_bytes.fetch_add(size, Relaxed) + size;
        self.rules.progress.inspect(|tell| tell(Progress { files, bytes }));
        Ok(Content::File(hash))
    }

    fn make_room(&self, size: u64, replaced: u64) -> bool {
        let kept = self.kept_bytes.get_or_init(|| AtomicU64::new(tree::kept_bytes(self.old)));
        let grow = |kept: u64| {
            let total = kept.saturating_sub(replaced).saturating_add(size);
            (size <= replaced || total <= self.rules.limits.bytes).then_some(total)
        };
        kept.fetch_update(Relaxed, Relaxed, grow).is_ok()
    }

    pub(super) fn is_hidden(&self, folder: &[u8], name: &[u8]) -> bool {
        self.hidden_names.get(folder).is_some_and(|names| names.contains(name))
    }

    #[allow(clippy::unnecessary_cast)]
    fn is_link_to_hidden(&self, stat: &Stat) -> bool {
        let find = || super::secrets::linked(self.rules.secrets, self.rules.workspace);
        self.linked_secrets.get_or_init(find).contains(&(stat.st_dev as u64, stat.st_ino as u64))
    }

    fn old_secrets(&self) -> &HashSet<(u64, u64, u64)> {
        self.old_secrets.get_or_init(|| {
            let secrets = self.old.values().flat_map(|listing| listing.secrets());
            secrets.map(|node| node.stamp.identity()).collect()
        })
    }
}

/// The sandbox shows these without their credentials.
fn is_git_config(path: &[u8]) -> bool {
    matches!(tree::split(path).1, b"config" | b"config.worktree")
        && folders::git_folder_of(path).is_some()
}
