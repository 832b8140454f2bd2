//! Learns what a command wrote to a stderr that it shares with the caller.
//!
//! A file is read back afterwards. A pipe of its own gets another pipe put in front of it. Anything
//! else is left alone: a terminal or a socket would stop being one, and a pipe that stdout shares
//! would mix the two in another order.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::JoinHandle;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat};
use rustix::stdio::{stderr, stdout};

/// On macOS a leftover process may hold the pipe open, so the relay checks this often for the end.
const POLL_INTERVAL: Option<Timespec> = if cfg!(target_os = "linux") {
    None
} else {
    Some(Timespec { tv_sec: 0, tv_nsec: 50_000_000 })
};

/// Copies that stderr into a sink.
pub struct StderrTap<S>(Method<S>);

enum Method<S> {
    ReadBack {
        from: u64,
        sink: S,
    },
    /// The second is shared with the thread while the run lasts.
    Relay(JoinHandle<S>, Arc<()>),
}

impl<S: Write + Send + 'static> StderrTap<S> {
    /// `None` if stderr can't be tapped. Also gives what the command is to have as stderr, if not
    /// this process's own.
    pub fn start(sink: S) -> io::Result<(Option<Self>, Option<OwnedFd>)> {
        let own = fstat(stderr())?;
        let is_shared =
            fstat(stdout()).is_ok_and(|out| (out.st_dev, out.st_ino) == (own.st_dev, own.st_ino));
        let flags = fcntl_getfl(stderr())?;
        let read_back = |from, sink| (Some(Self(Method::ReadBack { from, sink })), None);
        Ok(match FileType::from_raw_mode(own.st_mode) {
            FileType::RegularFile if flags.contains(OFlags::APPEND) => {
                read_back(own.st_size as u64, sink)
            }
            FileType::RegularFile => read_back(rustix::fs::tell(stderr())?, sink),
            FileType::Fifo if !is_shared && !flags.contains(OFlags::NONBLOCK) => {
                let (reader, writer) = io::pipe()?;
                let run = Arc::new(());
                let lasts = Arc::downgrade(&run);
                let thread = std::thread::Builder::new()
                    .name("stockade-stderr".into())
                    .spawn(move || relay(reader, sink, || lasts.strong_count() == 0))?;
                (Some(Self(Method::Relay(thread, run))), Some(writer.into()))
            }
            _ => (None, None),
        })
    }

    /// Call it once every writer has ended. Of a file, only the last `file_bytes` are read back.
    pub fn finish(self, file_bytes: u64) -> Option<S> {
        match self.0 {
            Method::Relay(thread, run) => {
                drop(run);
                thread.join().ok()
            }
            Method::ReadBack { .. } if file_bytes == 0 => None,
            Method::ReadBack { from, mut sink } => {
                read_back(from, file_bytes, &mut sink).ok().map(|_| sink)
            }
        }
    }
}

fn relay<S: Write>(mut reader: io::PipeReader, mut sink: S, is_over: impl Fn() -> bool) -> S {
    let mut buffer = [0; 16 * 1024];
    // Enough to empty the largest pipe.
    let mut last_reads = 0..1024;
    loop {
        // When the real reader goes, so must this one, for the command's next write to fail.
        let mut ready = [
            PollFd::new(&reader, PollFlags::IN),
            PollFd::from_borrowed_fd(stderr(), PollFlags::empty()),
        ];
        let is_over = is_over();
        match poll(&mut ready, POLL_INTERVAL.as_ref()) {
            Ok(count) if is_over && (count == 0 || last_reads.next().is_none()) => return sink,
            Ok(0) | Err(_) => continue,
            Ok(_) => {}
        }
        let count =
            if ready[1].revents().is_empty() { reader.read(&mut buffer).unwrap_or(0) } else { 0 };
        let _ = sink.write_all(&buffer[..count]);
        if count == 0 || io::stderr().write_all(&buffer[..count]).is_err() {
            return sink;
        }
    }
}

fn read_back(from: u64, most: u64, sink: &mut impl Write) -> io::Result<u64> {
    #[cfg(target_os = "linux")]
    let mut file = File::open("/proc/self/fd/2")?;
    // On macOS `/dev/fd/2` is the same descriptor, which is open for writing alone.
    #[cfg(target_os = "macos")]
    let mut file = File::open(rustix::fs::getpath(stderr())?.to_string_lossy().as_ref())?;
    let end = file.seek(io::SeekFrom::End(0))?;
    file.seek(io::SeekFrom::Start(from.max(end.saturating_sub(most))))?;
    io::copy(&mut file.take(most), sink)
}
