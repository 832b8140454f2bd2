//! Learns what a command wrote to a stderr that it shares with the caller.
//!
//! A file is read back afterwards. A pipe of its own gets another pipe put in front of it. Anything
//! else is left alone: a terminal or a socket would stop being one, and a pipe that stdout shares
//! would mix the two in another order.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::thread::JoinHandle;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat};
use rustix::stdio::{stderr, stdout};

use super::capture::Capture;

/// How much is searched for denials.
const KEPT: u64 = 256 * 1024;

pub enum Overheard {
    Nothing,
    File { from: u64 },
    Relay(JoinHandle<Capture>),
}

impl Overheard {
    /// Also returns what the command is to have as stderr, if not this process's own.
    pub fn start() -> io::Result<(Self, Option<OwnedFd>)> {
        let own = fstat(stderr())?;
        let is_shared =
            fstat(stdout()).is_ok_and(|out| (out.st_dev, out.st_ino) == (own.st_dev, own.st_ino));
        let flags = fcntl_getfl(stderr())?;
        Ok(match FileType::from_raw_mode(own.st_mode) {
            FileType::RegularFile if flags.contains(OFlags::APPEND) => {
                (Self::File { from: own.st_size as u64 }, None)
            }
            FileType::RegularFile => (Self::File { from: rustix::fs::tell(stderr())? }, None),
            FileType::Fifo if !is_shared && !flags.contains(OFlags::NONBLOCK) => {
                let (reader, writer) = io::pipe()?;
                let thread = std::thread::Builder::new()
                    .name("stockade-stderr".into())
                    .spawn(|| relay(reader))?;
                (Self::Relay(thread), Some(writer.into()))
            }
            _ => (Self::Nothing, None),
        })
    }

    /// Call it once every writer has ended.
    pub fn finish(self, has_failed: bool) -> String {
        match self {
            Self::Relay(thread) => {
                thread.join().map(|capture| capture.finish().text).unwrap_or_default()
            }
            Self::File { from } if has_failed => read_back(from).unwrap_or_default(),
            _ => String::new(),
        }
    }
}

fn relay(mut reader: io::PipeReader) -> Capture {
    let (mut capture, mut buffer) = (Capture::new(KEPT), [0; 16 * 1024]);
    loop {
        // When the real reader goes, so must this one, for the command's next write to fail.
        let mut ready = [
            PollFd::new(&reader, PollFlags::IN),
            PollFd::from_borrowed_fd(stderr(), PollFlags::empty()),
        ];
        if poll(&mut ready, None).is_err() {
            continue;
        }
        let count =
            if ready[1].revents().is_empty() { reader.read(&mut buffer).unwrap_or(0) } else { 0 };
        capture.push(&buffer[..count]);
        if count == 0 || io::stderr().write_all(&buffer[..count]).is_err() {
            return capture;
        }
    }
}

fn read_back(from: u64) -> io::Result<String> {
    let mut file = File::open("/proc/self/fd/2")?;
    let end = file.seek(io::SeekFrom::End(0))?;
    let from = from.max(end.saturating_sub(KEPT));
    let mut bytes = vec![0; end.saturating_sub(from) as usize];
    file.read_exact_at(&mut bytes, from)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}
