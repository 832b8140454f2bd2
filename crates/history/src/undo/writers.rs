//! Finds the files whose latest state is with a program that is writing them.

use std::io::Read;
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use crate::node::Node;
use crate::paths::Name;

const SQLITE: &[u8; 16] = b"SQLite format 3\0";

/// SQLite applies what it finds in these to whichever database has their name.
const SQLITE_LOGS: [&[u8]; 3] = [b"-wal", b"-journal", b"-shm"];

/// A process that has just been forked has its parent's files until it starts its program.
const RETRY_DELAYS: [Duration; 3] =
    [Duration::from_millis(1), Duration::from_millis(5), Duration::from_millis(25)];

pub(super) fn has_writer(node: &Node, path: &Path) -> bool {
    let Ok((file, _)) = node.open(path) else { return false };
    let has_one = || stockade_jail::has_writer(file.as_fd()) == Some(true);
    has_one()
        && RETRY_DELAYS.iter().all(|&pause| {
            std::thread::sleep(pause);
            has_one()
        })
}

pub(super) fn is_database(node: &Node, path: &Path) -> bool {
    let mut start = [0; SQLITE.len()];
    // Its size is a multiple of the smallest page's.
    node.stamp.size.is_multiple_of(512)
        && node.open(path).is_ok_and(|(mut file, _)| file.read_exact(&mut start).is_ok())
        && start == *SQLITE
}

pub(super) fn logs_of(database: &[u8]) -> [Name; 3] {
    SQLITE_LOGS.map(|ending| [database, ending].concat())
}
