//! The trail's files. Lines are added to one, which is given a number once it is full.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::process::{Resource, getrlimit};

/// In a workspace's state folder.
pub const FOLDER: &str = "audit";
const CURRENT: &str = "current.jsonl";
const SEGMENT_BYTES: u64 = 8 << 20;
/// So many full ones are kept.
const KEPT: usize = 8;
pub const KEPT_MIB: u64 = (KEPT as u64 * SEGMENT_BYTES) >> 20;

/// One `write` to a file in append mode, which the kernel doesn't mix with another's.
pub fn append(folder: &Path, line: &[u8]) -> io::Result<()> {
    let mut file =
        File::options().append(true).create(true).mode(0o600).open(folder.join(CURRENT))?;
    let size = file.metadata()?.len() + line.len() as u64;
    // Past `ulimit -f`, the kernel would kill this process.
    if getrlimit(Resource::Fsize).current.is_some_and(|most| size > most) {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    file.write_all(line)?;
    if size < SEGMENT_BYTES { Ok(()) } else { rotate(folder) }
}

fn rotate(folder: &Path) -> io::Result<()> {
    let (lock, current) = (File::open(folder)?, folder.join(CURRENT));
    // Another writer is at it, or a reader is opening the files. The next line tries again.
    if lock.try_lock().is_err() || !current.metadata().is_ok_and(|it| it.len() >= SEGMENT_BYTES) {
        return Ok(());
    }
    let full = numbers(folder)?;
    fs::rename(current, numbered(folder, next(&full)))?;
    full.iter().rev().skip(KEPT - 1).try_for_each(|old| fs::remove_file(numbered(folder, *old)))
}

/// Each file with its number, the oldest first. The first that was ever written has the number 0.
pub fn open_all(folder: &Path) -> io::Result<Vec<(u64, File)>> {
    let unless_missing = |opened: io::Result<File>| match opened {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    };
    let Some(lock) = unless_missing(File::open(folder))? else { return Ok(Vec::new()) };
    lock.lock_shared()?;
    let (full, mut files) = (numbers(folder)?, Vec::new());
    for &number in &full {
        files.push((number, File::open(numbered(folder, number))?));
    }
    files.extend(unless_missing(File::open(folder.join(CURRENT)))?.map(|it| (next(&full), it)));
    Ok(files)
}

fn numbers(folder: &Path) -> io::Result<Vec<u64>> {
    let number =
        |entry: fs::DirEntry| entry.file_name().to_str()?.strip_suffix(".jsonl")?.parse().ok();
    let mut numbers = Vec::from_iter(fs::read_dir(folder)?.flatten().filter_map(number));
    numbers.sort_unstable();
    Ok(numbers)
}

fn next(full: &[u64]) -> u64 {
    full.last().map_or(0, |last| last + 1)
}

fn numbered(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("{number:06}.jsonl"))
}
