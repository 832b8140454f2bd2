//! Lists a process's children, and ends a tree from its roots.

use std::ffi::CStr;
use std::fmt::Arguments;
use std::io::Write;
use std::os::fd::RawFd;

use crate::linux::sys::{self, Fd, signal_bit};

/// After this many rounds, a child is taken to be held back by a tracer further down.
const PATIENT_ROUNDS: u32 = 50;
const MAX_DEPTH: u32 = 32;

/// Opens a path of `/proc`, whose last name may be one of its links.
pub fn open_in(proc: RawFd, path: Arguments<'_>, flags: i32) -> sys::Result<Fd> {
    let mut buffer = [0; 64];
    let _ = buffer.as_mut_slice().write_fmt(path);
    let path = CStr::from_bytes_until_nul(&buffer).or(Err(sys::Errno::NAMETOOLONG))?;
    Fd::from(sys::openat2(proc, path, &[(flags | libc::O_CLOEXEC) as u64, 0, 0]))
}

/// Hands `visit` the children of `parent` and, `depth` levels down, first theirs.
pub fn visit_children(proc: RawFd, parent: i32, depth: u32, visit: &dyn Fn(i32)) {
    let Ok(file) = open_in(proc, format_args!("{parent}/task/{parent}/children"), libc::O_RDONLY)
    else {
        return;
    };
    let (mut chunk, mut pid) = ([0u8; 512], 0);
    while let Ok(count @ 1..) = sys::read(file.0, &mut chunk) {
        for byte in &chunk[..count] {
            if byte.is_ascii_digit() {
                pid = pid * 10 + i32::from(byte - b'0');
            } else if let child @ 2.. = std::mem::take(&mut pid) {
                if depth > 0 {
                    visit_children(proc, child, depth - 1, visit);
                }
                visit(child);
            }
        }
    }
}

/// Calls `kill` with a depth, for at most `rounds`, until no process is left. Tells whether that is so.
pub fn kill_in_rounds(
    rounds: u32,
    mut is_any_left: impl FnMut() -> bool,
    kill: impl Fn(u32),
) -> bool {
    for round in 0..rounds {
        if !is_any_left() {
            return true;
        }
        kill(if round >= PATIENT_ROUNDS { MAX_DEPTH } else { 0 });
        let moment = libc::timespec { tv_sec: 0, tv_nsec: 2_000_000 };
        let _ = sys::take_signal(&signal_bit(libc::SIGCHLD), &moment);
    }
    false
}
