//! Stands in for macOS in tests on Linux. It confines nothing, and marks a tree by a variable.

use std::ffi::CStr;
use std::os::fd::{BorrowedFd, RawFd};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{fs, io};

use rustix::process::Pid;

use super::tree::Marks;
use crate::Usage;

pub const RSS_UNIT: u64 = 1024;

pub fn confiner(profile: &str, marks: &Marks) -> Command {
    let mut command = Command::new("/usr/bin/env");
    match profile.starts_with("(version 1)") {
        true => command.arg(format!("MARK={}", marks.names()[0])),
        false => command.args(["/bin/sh", "-c", "echo 'sandbox-exec: no version' >&2; exit 65"]),
    };
    command
}

fn read(process: Pid, file: &str) -> String {
    let bytes = fs::read(format!("/proc/{}/{file}", process.as_raw_nonzero()));
    String::from_utf8_lossy(&bytes.unwrap_or_default()).into()
}

pub fn is_marked(process: Pid, marks: &Marks) -> bool {
    read(process, "environ").contains(marks.names()[0])
}

pub fn processes() -> Vec<Pid> {
    let names = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name());
    names.filter_map(|name| Pid::from_raw(name.to_str()?.parse().ok()?)).collect()
}

pub fn usage(process: Pid) -> Usage {
    let pages = read(process, "statm").split(' ').nth(1).and_then(|pages| pages.parse().ok());
    Usage { memory: pages.unwrap_or(0) * rustix::param::page_size() as u64, ..Usage::default() }
}

/// The running test's.
pub static USER_FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

pub fn user_folders() -> Vec<PathBuf> {
    USER_FOLDERS.lock().unwrap().clone()
}

pub fn clone_tree(from: &Path, to: &Path) -> io::Result<()> {
    let status = Command::new("cp").arg("-a").args([from, to]).status()?;
    if status.success() { Ok(()) } else { Err(io::ErrorKind::Other.into()) }
}

pub fn thaw(_: BorrowedFd<'_>, _: &CStr) {}

pub struct Descriptors;

impl Descriptors {
    pub fn new() -> Self {
        Self
    }

    pub fn each(&mut self, visit: impl FnMut(RawFd)) -> io::Result<()> {
        (3..1024).for_each(visit);
        Ok(())
    }
}
