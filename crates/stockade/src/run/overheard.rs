//! Learns what a command wrote to a stderr that it shares with the caller.
//!
//! A file is read back afterwards. A pipe of its own gets another pipe put in front of it. Anything
//! else is left alone: a terminal or a socket would stop being one, and a pipe that stdout shares
//! would mix the two in another order.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::thread::JoinHandle;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat};
use rustix::stdio::{stderr, stdout};

use super::capture::Capture;

/// How much is searched for denials.
const KEPT: u64 = 256 * 1024;

/// On macOS a straggler may hold the pipe open, so the relay looks this often whether the run is over.
const LOOK_EVERY: Option<Timespec> = if cfg!(target_os = "linux") {
    None
} else {
    Some(Timespec { tv_sec: 0, tv_nsec: 50_000_000 })
};

pub enum Overheard {
    Nothing,
    File {
        from: u64,
    },
    /// The second is shared with the thread while the run lasts.
    Relay(JoinHandle<Capture>, Arc<()>),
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
                let run = Arc::new(());
                let lasts = Arc::downgrade(&run);
                let thread = std::thread::Builder::new()
                    .name("stockade-stderr".into())
                    .spawn(move || relay(reader, || lasts.strong_count() == 0))?;
                (Self::Relay(thread, run), Some(writer.into()))
            }
            _ => (Self::Nothing, None),
        })
    }

    /// Call it once every writer has ended.
    pub fn finish(self, has_failed: bool) -> String {
        match self {
            Self::Relay(thread, run) => {
                drop(run);
                thread.join().map(|capture| capture.finish().text).unwrap_or_default()
            }
            Self::File { from } if has_failed => read_back(from).unwrap_or_default(),
            _ => String::new(),
        }
    }
}

fn relay(mut reader: io::PipeReader, is_over: impl Fn() -> bool) -> Capture {
    let (mut capture, mut buffer) = (Capture::new(KEPT), [0; 16 * 1024]);
    // Enough to empty the largest pipe.
    let mut last_reads = 0..1024;
    loop {
        // When the real reader goes, so must this one, for the command's next write to fail.
        let mut ready = [
            PollFd::new(&reader, PollFlags::IN),
            PollFd::from_borrowed_fd(stderr(), PollFlags::empty()),
        ];
        let is_over = is_over();
        match poll(&mut ready, LOOK_EVERY.as_ref()) {
            Ok(count) if is_over && (count == 0 || last_reads.next().is_none()) => return capture,
            Ok(0) | Err(_) => continue,
            Ok(_) => {}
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
    #[cfg(target_os = "linux")]
    let mut file = File::open("/proc/self/fd/2")?;
    // On macOS `/dev/fd/2` is the same descriptor, which is open for writing alone.
    #[cfg(target_os = "macos")]
    let mut file = File::open(rustix::fs::getpath(stderr())?.to_string_lossy().as_ref())?;
    let end = file.seek(io::SeekFrom::End(0))?;
    let from = from.max(end.saturating_sub(KEPT));
    let mut bytes = vec![0; end.saturating_sub(from) as usize];
    file.read_exact_at(&mut bytes, from)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}
