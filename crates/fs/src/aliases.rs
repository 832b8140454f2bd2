//! File systems on which a file answers to other names than the one that its folder lists: in
//! another case, in another Unicode form, or as an 8.3 short name. Rules go by the listed one.
//!
//! Windows' drives in WSL are such, as are FAT, ext4's `casefold` folders, and the folders that a
//! Mac shares with a container. Nothing here does I/O for a path until [`detect`] has found one.

use std::collections::{BTreeMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use rustix::io::Errno;

use crate::{Stamp, is_absent, lock};

/// Why a path that [`stored`] fails for is refused.
pub const AMBIGUOUS: &str = "this file system may take the name for another";

const MAX_LISTINGS: usize = 4096;

/// Each workspace or granted folder that has aliases, with the highest folder around it that has them too.
static FOUND: RwLock<Vec<(PathBuf, PathBuf)>> = RwLock::new(Vec::new());

type Names = Arc<HashSet<OsString>>;

/// What each folder listed when it had this stamp.
static LISTINGS: Mutex<BTreeMap<PathBuf, (Stamp, Names)>> = Mutex::new(BTreeMap::new());

/// Whether this folder has aliases. If so, the other functions mind them from now on.
pub fn detect(folder: &Path) -> bool {
    if covers(folder) {
        return true;
    }
    if cfg!(not(target_os = "linux")) || !ignores_case(folder) {
        return false;
    }
    let device = |path: &Path| path.metadata().ok().map(|it| it.dev());
    let above = folder.ancestors().skip(1).take_while(|it| device(it) == device(folder));
    let top = above.filter(|it| ignores_case(it)).last().unwrap_or(folder);
    let folder = stored_below(top, folder).unwrap_or_else(|_| top.into());
    FOUND.write().unwrap_or_else(PoisonError::into_inner).push((folder, top.into()));
    true
}

/// Whether `path` lies where aliases have been detected.
pub fn covers(path: &Path) -> bool {
    known_part(path).is_some()
}

/// A real path with each name as its folder lists it. What doesn't exist keeps its spelling. It
/// fails if that can't be told, or if a name that doesn't exist [`is_reserved`].
pub fn stored(path: &Path) -> io::Result<PathBuf> {
    known_part(path).map_or_else(|| Ok(path.into()), |known| stored_below(&known, path))
}

/// Whether rules that are matched against this real path would hold for the file that it leads to.
pub fn is_stored(path: &Path) -> bool {
    !covers(path) || stored(path).is_ok_and(|stored| stored == path)
}

/// Fails if nothing is at a covered `path`. The kernel may remember a name, and its file's size,
/// after they have been changed through an alias.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub fn refresh(path: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if covers(path) {
        use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
        let flags = AtFlags::SYMLINK_NOFOLLOW | AtFlags::STATX_FORCE_SYNC;
        if statx(CWD, path, flags, StatxFlags::BASIC_STATS).err() == Some(Errno::NOENT) {
            return Err(Errno::NOENT.into());
        }
    }
    Ok(())
}

/// Whether a new file of this name could answer to an ASCII name that differs in more than case,
/// or could turn out to be a file that is made just before it.
pub fn is_reserved(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    let (stem, extension) = name.split_once('.').unwrap_or((&name, ""));
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    let is_short = stem.chars().count() <= 8
        && extension.chars().count() <= 3
        && stem.rsplit_once('~').is_some_and(|(_, number)| is_number(number));
    // Emoji and Persian need these, though not beside ASCII.
    let mut pairs = ['.'].into_iter().chain(name.chars()).zip(name.chars());
    is_short
        || name.ends_with(['.', ' ']) && name != "." && name != ".."
        // The long s, the Kelvin sign and the ligatures.
        || name.contains(|it| matches!(it, '\u{17f}' | '\u{212a}' | '\u{fb00}'..='\u{fb06}'))
        || pairs.any(|(before, it)| before.is_ascii() && is_ignorable(it))
}

/// Unicode's `Default_Ignorable_Code_Point`, which ext4 and HFS+ leave out when they compare.
fn is_ignorable(character: char) -> bool {
    matches!(
        u32::from(character),
        0xad | 0x34f | 0x61c | 0x115f..=0x1160 | 0x17b4..=0x17b5 | 0x180b..=0x180f
            | 0x200b..=0x200f | 0x202a..=0x202e | 0x2060..=0x206f | 0x3164 | 0xfe00..=0xfe0f
            | 0xfeff | 0xffa0 | 0xfff0..=0xfff8 | 0x1bca0..=0x1bca3 | 0x1d173..=0x1d17a
            | 0xe0000..=0xe0fff
    )
}

/// The start of a covered path that is known to be spelled as it is stored.
fn known_part(path: &Path) -> Option<PathBuf> {
    let found = FOUND.read().unwrap_or_else(PoisonError::into_inner);
    let around = found.iter().filter(|(_, top)| path.starts_with(top));
    let shared = around.filter_map(|(known, _)| known.ancestors().find(|it| path.starts_with(it)));
    shared.max().map(Path::to_owned)
}

fn stored_below(known: &Path, path: &Path) -> io::Result<PathBuf> {
    let (mut stored, mut exists) = (known.to_owned(), true);
    for name in path.iter().skip(known.iter().count()) {
        let listed = match exists.then(|| listed_name(&stored, name)) {
            Some(Err(error)) if is_absent(&error) => None,
            listed => listed.transpose()?,
        };
        exists = listed.is_some();
        if !exists && is_reserved(name) {
            return Err(Errno::INVAL.into());
        }
        stored.push(listed.as_deref().unwrap_or(name));
    }
    Ok(stored)
}

fn listed_name(folder: &Path, name: &OsStr) -> io::Result<OsString> {
    let inode = |name: &OsStr| crate::metadata(&folder.join(name)).map(|it| it.ino());
    let stamp = Stamp::of(&crate::metadata(folder)?);
    // A stamp can miss a change. That confuses only cases, unless the name is a reserved one.
    let has_name = |(then, names): &(Stamp, Names)| *then == stamp && names.contains(name);
    if name == ".." || !is_reserved(name) && lock(&LISTINGS).get(folder).is_some_and(has_name) {
        return Ok(name.into());
    }
    let wanted = inode(name)?;
    let names = Names::new(crate::list(folder)?.into_iter().map(|it| it.0).collect());
    {
        let mut listings = lock(&LISTINGS);
        if listings.len() >= MAX_LISTINGS {
            listings.clear();
        }
        listings.insert(folder.into(), (stamp, names.clone()));
    }
    let only = |fits: &dyn Fn(&OsStr) -> bool| {
        let mut fitting = names.iter().filter(|it| fits(it));
        fitting.next().filter(|_| fitting.next().is_none())
    };
    // Some file systems give each spelling an inode number of its own.
    let found = (names.get(name).or_else(|| only(&|it| it.eq_ignore_ascii_case(name))))
        .or_else(|| only(&|it| inode(it).is_ok_and(|it| it == wanted)));
    if found.is_none() {
        refresh(&folder.join(name))?;
    }
    Ok(found.ok_or(Errno::ACCESS)?.clone())
}

/// Tries a name that the folder has in another case, and failing that goes by its file system.
fn ignores_case(folder: &Path) -> bool {
    let try_name = |name: &OsStr| {
        let stamp = |name: &OsStr| Stamp::at(&folder.join(name)).map(|it| it.identity());
        let spellings = [name.to_ascii_uppercase(), name.to_ascii_lowercase()];
        let other = spellings.into_iter().find(|other| other != name)?;
        let before = stamp(name)?;
        if stamp(&other).is_none() {
            return (stamp(name) == Some(before)).then_some(false);
        }
        let listed = crate::list(folder).ok()?.into_iter();
        Some(listed.filter(|it| it.0 == name || it.0 == other).count() < 2)
    };
    // No command can take this one away meanwhile.
    try_name(".git".as_ref())
        .or_else(|| folder.read_dir().ok()?.flatten().find_map(|it| try_name(&it.file_name())))
        .unwrap_or_else(|| may_ignore_case(folder))
}

#[cfg(target_os = "linux")]
fn may_ignore_case(folder: &Path) -> bool {
    /// FAT, exFAT, NTFS, FUSE and virtiofs, 9p, CIFS, SMB2 and VirtualBox's.
    const KINDS: [u32; 8] = [
        0x4d44,
        0x2011_bab0,
        0x7366_746e,
        0x6573_5546,
        0x0102_1997,
        0xff53_4d42,
        0xfe53_4d42,
        0x786f_4256,
    ];
    const FS_CASEFOLD_FL: u32 = 0x4000_0000;
    let Ok(folder) = std::fs::File::open(folder) else { return false };
    rustix::fs::fstatfs(&folder).is_ok_and(|it| KINDS.contains(&(it.f_type as _)))
        || rustix::fs::ioctl_getflags(&folder).is_ok_and(|it| it.bits() & FS_CASEFOLD_FL != 0)
}

#[cfg(not(target_os = "linux"))]
fn may_ignore_case(_: &Path) -> bool {
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_could_pass_for_others_are_reserved() {
        let reserved = ".git.|.git |GIT~1|vscode~2|TASKS~1.JSO|TA3F0B~1|.vſcode|stoc\u{212a}ade.toml|\
                        conﬁg|.g\u{200c}it|\u{feff}.git|.git\u{ad}";
        for name in reserved.split('|') {
            assert!(is_reserved(name.as_ref()), "{name:?}");
        }
        let ordinary =
            ".|..|.GIT|a.c~|a.c.~1~|a.c~1|pkg_1.0~1.deb|a~b|straße|kapı|é|❤\u{fe0f}|می\u{200c}رود";
        for name in ordinary.split('|') {
            assert!(!is_reserved(name.as_ref()), "{name:?}");
        }
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn an_ordinary_folder_has_no_aliases_whatever_it_holds() {
        let folder = tempfile::tempdir().unwrap();
        let at = |name| folder.path().join(name);
        assert!(!detect(folder.path()));
        for name in ["1", "a", "A", ".git"] {
            std::fs::write(at(name), "").unwrap();
            assert!(!detect(folder.path()), "{name}");
        }
        std::fs::hard_link(at(".git"), at(".GIT")).unwrap();
        assert!(!detect(folder.path()));
        assert_eq!(stored(&at("GIT~1")).unwrap(), at("GIT~1"));
    }
}
