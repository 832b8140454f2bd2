//! A command's stdin, stdout and stderr.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use rustix::fs::{FileType, Mode, OFlags};
use rustix::pty;
use rustix::stdio;
use rustix::termios::{self, Winsize};
use stockade_policy::Policy;
use stockade_policy::files::{Effect, Files};

use super::capture::Capture;
use super::feed::Feed;
use super::overheard::Overheard;
use crate::command::Input;
use crate::{Command, Output};

/// What a pipe holds by default.
const CHUNK: usize = 64 * 1024;
/// Enough to empty the largest pipe.
const LAST_READS: usize = 1024;
/// Of a file given as stdin.
const LARGEST_COPY: u64 = 64 << 20;

/// The command's ends. Where there is none, it gets this process's own.
pub struct Ends([Option<OwnedFd>; 3]);

impl Ends {
    pub fn fds(&self) -> [BorrowedFd<'_>; 3] {
        let own = [stdio::stdin(), stdio::stdout(), stdio::stderr()];
        std::array::from_fn(|index| self.0[index].as_ref().map_or(own[index], AsFd::as_fd))
    }
}

/// A pseudo-terminal for one command.
pub struct Pty {
    master: File,
    /// The command's side. macOS can't size a pty until it is open.
    end: OwnedFd,
    pub device: PathBuf,
}

impl Pty {
    pub fn open((rows, columns): (u16, u16)) -> io::Result<Self> {
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let master = rustix::fs::open("/dev/ptmx", flags, Mode::empty())?;
        pty::grantpt(&master).and_then(|()| pty::unlockpt(&master))?;
        let device: PathBuf =
            pty::ptsname(&master, Vec::new())?.to_string_lossy().into_owned().into();
        #[cfg(target_os = "linux")]
        let end =
            pty::ioctl_tiocgptpeer(&master, pty::OpenptFlags::from_bits_retain(flags.bits()))?;
        #[cfg(not(target_os = "linux"))]
        let end = rustix::fs::open(&device, flags, Mode::empty())?;
        resize(&master, rows, columns)?;
        Ok(Self { master: without_waiting(master)?, end, device })
    }
}

pub fn resize(terminal: impl AsFd, rows: u16, columns: u16) -> io::Result<()> {
    Ok(termios::tcsetwinsize(
        terminal,
        Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 },
    )?)
}

fn without_waiting(fd: impl Into<OwnedFd>) -> io::Result<File> {
    let file = File::from(fd.into());
    rustix::fs::fcntl_setfl(&file, OFlags::NONBLOCK)?;
    Ok(file)
}

#[cfg(target_os = "linux")]
fn nameless_file() -> io::Result<File> {
    Ok(rustix::fs::memfd_create("stdin", rustix::fs::MemfdFlags::CLOEXEC)?.into())
}

/// Its name is gone before anything is written to it.
#[cfg(not(target_os = "linux"))]
fn nameless_file() -> io::Result<File> {
    let path = std::env::temp_dir().join(format!("stockade-{}", super::id::new()));
    let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let file = rustix::fs::open(&path, flags, Mode::empty())?;
    std::fs::remove_file(path).map(|()| file.into())
}

/// Whether stdin is a file that the policy protects inside a writable folder. `/dev/stdin` opens it
/// again past its mask, and Landlock allows whatever the folder does.
fn is_stdin_exposed(files: &Files) -> bool {
    let is_file = rustix::fs::fstat(stdio::stdin())
        .is_ok_and(|found| FileType::from_raw_mode(found.st_mode).is_file());
    let is_writable = |path| files.effect_at(path) == Some(&Effect::Write);
    let path = is_file.then(|| std::fs::read_link("/proc/self/fd/0").ok()).flatten();
    path.as_deref().is_some_and(|path| !is_writable(path) && path.ancestors().any(is_writable))
}

/// Leaves the caller's offset as it was, for another attempt at the run or a loop around it.
fn copy_of_stdin() -> io::Result<File> {
    let (mut own, mut copy) = (File::from(stdio::stdin().try_clone_to_owned()?), nameless_file()?);
    if own.metadata()?.len() > LARGEST_COPY {
        return Err(io::Error::other("stdin is a protected file of over 64 MiB; use a pipe"));
    }
    let offset = own.stream_position()?;
    let copied = io::copy(&mut (&own).take(LARGEST_COPY), &mut copy);
    own.seek(io::SeekFrom::Start(offset)).and(copied)?;
    copy.rewind().map(|()| copy)
}

/// Stockade's ends.
pub struct Streams {
    /// Writes to the command's stdin or pty, without waiting.
    pub input: Option<File>,
    outputs: [Option<File>; 2],
    /// macOS drops a pty's unread output when the command's side is closed for the last time.
    kept_open: Option<OwnedFd>,
    captures: [Capture; 2],
    overheard: Overheard,
    buffer: Vec<u8>,
}

impl Streams {
    pub fn open(command: &Command, pty: Option<&Pty>, policy: &Policy) -> io::Result<(Self, Ends)> {
        let mut streams = Self {
            input: None,
            outputs: [None, None],
            kept_open: None,
            captures: [policy.limits.output_or_default(); 2].map(Capture::new),
            overheard: Overheard::Nothing,
            buffer: Vec::new(),
        };
        if let Some(Pty { master, end, .. }) = pty {
            (streams.input, streams.outputs[0]) =
                (Some(master.try_clone()?), Some(master.try_clone()?));
            streams.kept_open = cfg!(target_os = "macos").then(|| end.try_clone()).transpose()?;
            return Ok((
                streams,
                Ends([end.try_clone()?, end.try_clone()?, end.try_clone()?].map(Some)),
            ));
        }
        let mut ends = Ends([streams.stdin(&command.stdin, &policy.files)?, None, None]);
        if command.captures {
            for (output, end) in streams.outputs.iter_mut().zip(&mut ends.0[1..]) {
                let (reader, writer) = io::pipe()?;
                (*output, *end) = (Some(without_waiting(reader)?), Some(writer.into()));
            }
        } else {
            (streams.overheard, ends.0[2]) = Overheard::start()?;
        }
        Ok((streams, ends))
    }

    fn stdin(&mut self, input: &Input, files: &Files) -> io::Result<Option<OwnedFd>> {
        Ok(Some(match input {
            Input::Inherited if is_stdin_exposed(files) => copy_of_stdin()?.into(),
            Input::Inherited => return Ok(None),
            Input::Empty => File::open("/dev/null")?.into(),
            Input::Open => {
                let (reader, writer) = io::pipe()?;
                self.input = Some(without_waiting(writer)?);
                reader.into()
            }
            // A file needs nobody to feed it.
            Input::Bytes(bytes) => {
                let mut file = nameless_file()?;
                file.write_all(bytes).and_then(|()| file.rewind())?;
                file.into()
            }
        }))
    }

    /// The outputs that are still open.
    pub fn fds(&self) -> [Option<BorrowedFd<'_>>; 2] {
        self.outputs.each_ref().map(|output| output.as_ref().map(AsFd::as_fd))
    }

    /// Takes what one stream has ready, and tells whether there was anything.
    pub fn read(&mut self, stream: usize, feed: Option<&Feed>) -> bool {
        let Some(output) = &mut self.outputs[stream] else { return false };
        // Most commands write little, and clearing a large buffer would cost more than they do.
        let size = self.buffer.len().max(1024);
        self.buffer.resize(size, 0);
        match output.read(&mut self.buffer) {
            Ok(count @ 1..) => {
                self.captures[stream].push(&self.buffer[..count]);
                feed.inspect(|feed| feed.output(stream, &self.buffer[..count]));
                self.buffer.resize(if count == size { CHUNK } else { size }, 0);
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return false,
            _ => self.outputs[stream] = None,
        }
        self.outputs[stream].is_some()
    }

    /// Stdout and stderr, and the text of a stderr that was not captured, once every writer has ended.
    pub fn finish(&mut self, has_failed: bool, feed: Option<&Feed>) -> ([Output; 2], String) {
        // A writer that has outlived the command must not keep its report waiting.
        let mut reads = 0..LAST_READS;
        while (self.read(0, feed) | self.read(1, feed)) && reads.next().is_some() {}
        self.kept_open = None;
        let captures = std::mem::replace(&mut self.captures, [0; 2].map(Capture::new));
        (
            captures.map(Capture::finish),
            std::mem::replace(&mut self.overheard, Overheard::Nothing).finish(has_failed),
        )
    }
}
