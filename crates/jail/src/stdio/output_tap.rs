//! Learns what a command wrote to a stdout or stderr that it shares with the caller.
//!
//! A file is read back afterwards, and a pipe gets another pipe put in front of it. Anything else is
//! left alone: a terminal or a socket would stop being one. But a reader waits until every writer is
//! gone, so a socket gets a pipe too if the command's processes may outlast it.

use std::fs::File;
use std::io::{self, PipeReader, Read, Seek};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat};
use rustix::io::ioctl_fionread;
use rustix::pipe::PIPE_BUF;

/// On macOS a leftover process may hold the pipe open, as may a shell's, so the relay checks this
/// often for the end.
const POLL_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };
/// What a pipe holds by default. One read takes it all, and so cuts no write in two.
const CHUNK: usize = 64 * 1024;
/// Enough to empty the largest pipe.
const LAST_READS: usize = 1024;
/// Past this much, output is a flood. It is also the largest pipe that any user may have.
const BULK_AFTER: usize = 1 << 20;
/// How much of the end of a file is read back.
const FILE_BYTES: u64 = 256 * 1024;
/// How long the output of a command that was ended waits for a reader that has stopped reading.
const LAST_WAIT: Duration = Duration::from_secs(1);

/// Is given output, in the order in which it was written. It may miss the middle of a flood.
pub type OutputSink = Arc<dyn Fn(&[u8]) + Send + Sync>;

/// Copies one such stream into a sink.
pub struct OutputTap {
    own: BorrowedFd<'static>,
    sink: OutputSink,
    method: Method,
}

enum Method {
    ReadBack {
        from: u64,
    },
    /// Many commands write nothing, and need no thread.
    Waiting(Arc<Relay>),
    /// The channel closes when the thread is done. If it was told to end, it gives the relay back.
    Relaying(Arc<AtomicBool>, mpsc::Receiver<Arc<Relay>>),
    Ended,
}

/// Whether [`OutputTap`] could not read what a person or a program will read from this stream.
pub fn is_beyond_tap(own: BorrowedFd<'_>) -> bool {
    match fstat(own).map(|it| FileType::from_raw_mode(it.st_mode)) {
        Ok(FileType::Socket) => true,
        Ok(FileType::Fifo) => fcntl_getfl(own).is_ok_and(|it| it.contains(OFlags::NONBLOCK)),
        _ => rustix::termios::isatty(own),
    }
}

/// Whether two streams lead to one place, as after `2>&1`.
pub fn is_same_file(one: BorrowedFd<'_>, other: BorrowedFd<'_>) -> bool {
    let identity = |fd| fstat(fd).map(|it| (it.st_dev, it.st_ino));
    identity(one).is_ok() && identity(one) == identity(other)
}

impl OutputTap {
    /// `None` if this process's `own` stream can't be tapped. Also gives what the command is to
    /// have in its place.
    pub fn start(
        own: BorrowedFd<'static>,
        sink: OutputSink,
        may_be_outlasted: bool,
    ) -> io::Result<(Option<Self>, Option<OwnedFd>)> {
        let (found, flags) = (fstat(own)?, fcntl_getfl(own)?);
        let (method, end) = match FileType::from_raw_mode(found.st_mode) {
            FileType::RegularFile if flags.contains(OFlags::APPEND) => {
                (Method::ReadBack { from: found.st_size as u64 }, None)
            }
            FileType::RegularFile => (Method::ReadBack { from: rustix::fs::tell(own)? }, None),
            kind @ (FileType::Fifo | FileType::Socket)
                if may_be_outlasted || kind.is_fifo() && !flags.contains(OFlags::NONBLOCK) =>
            {
                let (reader, writer) = io::pipe()?;
                let relay = Relay { reader, own, sink: sink.clone(), may_be_outlasted };
                (Method::Waiting(Arc::new(relay)), Some(writer.into()))
            }
            _ => return Ok((None, None)),
        };
        Ok((Some(Self { own, sink, method }), end))
    }

    /// Call [`Self::on_ready`] when this can be read.
    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        match &self.method {
            Method::Waiting(relay) => Some(relay.reader.as_fd()),
            _ => None,
        }
    }

    /// Starts relaying, if the command has written anything.
    pub fn on_ready(&mut self) {
        let Method::Waiting(relay) = &self.method else { return };
        if ioctl_fionread(&relay.reader) == Ok(0) {
            self.method = Method::Ended;
            return;
        }
        let (is_over, (alive, done)) = (Arc::<AtomicBool>::default(), mpsc::channel());
        let (shared, flag) = (relay.clone(), is_over.clone());
        let work = move || {
            shared.run(&flag);
            if flag.load(SeqCst) {
                drop(alive.send(shared));
            }
        };
        match std::thread::Builder::new().name("stockade-output".into()).spawn(work) {
            Ok(_) => self.method = Method::Relaying(is_over, done),
            // No output may be lost for want of a thread.
            Err(_) if relay.copy(&mut vec![0; CHUNK]).is_some() => {}
            Err(_) => self.method = Method::Ended,
        }
    }

    /// Passes on what has been written. `was_ended` says that the writers did not end by themselves.
    /// Gives the pipe that any others still write to.
    pub fn finish(mut self, was_ended: bool) -> Option<PipeReader> {
        if self.fd().is_some_and(|reader| ioctl_fionread(reader) != Ok(0)) {
            self.on_ready();
        }
        let relay = match self.method {
            Method::ReadBack { from } => read_back(self.own, from, &self.sink).ok().and(None),
            Method::Relaying(is_over, done) => {
                is_over.store(true, SeqCst);
                done.recv_timeout(if was_ended { LAST_WAIT } else { Duration::MAX }).ok()
            }
            Method::Waiting(relay) => Some(relay),
            Method::Ended => None,
        };
        Arc::into_inner(relay?).map(|relay| relay.reader)
    }
}

struct Relay {
    reader: PipeReader,
    own: BorrowedFd<'static>,
    sink: OutputSink,
    may_be_outlasted: bool,
}

impl Relay {
    fn run(&self, is_over: &AtomicBool) {
        let (mut buffer, mut last_reads, mut total) = (vec![0; CHUNK], 0..LAST_READS, 0);
        loop {
            // When the real reader goes, so must this one, for the command's next write to fail.
            let mut ready = [
                PollFd::new(&self.reader, PollFlags::IN),
                PollFd::from_borrowed_fd(self.own, PollFlags::empty()),
            ];
            let is_over = is_over.load(SeqCst);
            let is_checked = self.may_be_outlasted || !cfg!(target_os = "linux");
            let pause = if is_over { Timespec::default() } else { POLL_INTERVAL };
            match poll(&mut ready, is_checked.then_some(&pause)) {
                Ok(count) if is_over && (count == 0 || last_reads.next().is_none()) => return,
                Ok(0) | Err(_) => continue,
                Ok(_) if !ready[1].revents().is_empty() => return,
                Ok(_) => {}
            }
            let Some(count) = self.pass_bulk(total).or_else(|| self.copy(&mut buffer)) else {
                return;
            };
            let before: usize = total;
            total = before.saturating_add(count);
            if before <= BULK_AFTER && total > BULK_AFTER {
                self.enlarge_pipes();
            }
        }
    }

    /// Fewer switches between the three processes make up for the relay.
    fn enlarge_pipes(&self) {
        #[cfg(target_os = "linux")]
        for pipe in [self.reader.as_fd(), self.own] {
            let _ = rustix::pipe::fcntl_setpipe_size(pipe, BULK_AFTER);
        }
    }

    /// Moves a flood on without copying it. Its end stays in the pipe, since errors come last.
    #[cfg(target_os = "linux")]
    fn pass_bulk(&self, total: usize) -> Option<usize> {
        const LEFT: usize = 4 * PIPE_BUF;
        let waiting = (total > BULK_AFTER).then(|| ioctl_fionread(&self.reader))?.ok()? as usize;
        let count = waiting.checked_sub(LEFT).filter(|&count| count >= LEFT)?;
        let flags = rustix::pipe::SpliceFlags::empty();
        rustix::pipe::splice(&self.reader, None, self.own, None, count, flags).ok()
    }

    #[cfg(not(target_os = "linux"))]
    fn pass_bulk(&self, _: usize) -> Option<usize> {
        None
    }

    /// `None` once either side has gone.
    fn copy(&self, buffer: &mut [u8]) -> Option<usize> {
        let count = (&self.reader).read(buffer).ok().filter(|&count| count > 0)?;
        let mut rest = &buffer[..count];
        (self.sink)(rest);
        // Other programs may share the pipe, and only a short write keeps its lines whole.
        while !rest.is_empty() {
            let last_line =
                rest.get(..PIPE_BUF).and_then(|it| it.iter().rposition(|&b| b == b'\n'));
            match rustix::io::write(self.own, last_line.map_or(rest, |end| &rest[..=end])) {
                Ok(written) => rest = &rest[written..],
                Err(rustix::io::Errno::INTR) => {}
                // Another holder of the pipe has made it non-blocking.
                Err(rustix::io::Errno::AGAIN) => {
                    let _ = poll(&mut [PollFd::from_borrowed_fd(self.own, PollFlags::OUT)], None);
                }
                Err(_) => return None,
            }
        }
        Some(count)
    }
}

fn read_back(own: BorrowedFd<'_>, from: u64, sink: &OutputSink) -> io::Result<()> {
    let end = fstat(own)?.st_size as u64;
    if end <= from {
        return Ok(());
    }
    #[cfg(target_os = "linux")]
    let mut file = File::open(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&own)))?;
    // On macOS `/dev/fd/2` is the same descriptor, which is open for writing alone.
    #[cfg(target_os = "macos")]
    let mut file = File::open(rustix::fs::getpath(own)?.to_string_lossy().as_ref())?;
    file.seek(io::SeekFrom::Start(from.max(end.saturating_sub(FILE_BYTES))))?;
    let mut text = Vec::new();
    file.take(FILE_BYTES).read_to_end(&mut text).map(|_| sink(&text))
}
