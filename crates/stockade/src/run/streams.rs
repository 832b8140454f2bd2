//! A command's stdin, stdout and stderr.

use std::fs::File;
use std::io::{self, PipeReader, Read, Seek, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::fs::{MemfdFlags, OFlags};
use rustix::stdio;

use super::capture::Capture;
use super::overheard::Overheard;
use crate::command::Input;
use crate::{Command, Output};

/// What a pipe holds by default.
const CHUNK: usize = 64 * 1024;

/// The command's ends. Where there is none, it gets this process's own.
pub struct Ends([Option<OwnedFd>; 3]);

impl Ends {
    pub fn fds(&self) -> [BorrowedFd<'_>; 3] {
        let own = [stdio::stdin(), stdio::stdout(), stdio::stderr()];
        std::array::from_fn(|index| self.0[index].as_ref().map_or(own[index], AsFd::as_fd))
    }
}

/// Stockade's ends of stdout and stderr.
pub struct Streams {
    pipes: [Option<PipeReader>; 2],
    captures: [Capture; 2],
    overheard: Overheard,
    buffer: Vec<u8>,
}

impl Streams {
    pub fn open(command: &Command, limit: u64) -> io::Result<(Self, Ends)> {
        let stdin = match &command.stdin {
            Input::Inherited => None,
            Input::Empty => Some(File::open("/dev/null")?.into()),
            // A file in memory needs nobody to feed it.
            Input::Bytes(bytes) => {
                let mut file = File::from(rustix::fs::memfd_create("stdin", MemfdFlags::CLOEXEC)?);
                file.write_all(bytes).and_then(|()| file.rewind())?;
                Some(file.into())
            }
        };
        let mut ends = Ends([stdin, None, None]);
        let mut streams = Self {
            pipes: [None, None],
            captures: [limit; 2].map(Capture::new),
            overheard: Overheard::Nothing,
            buffer: Vec::new(),
        };
        if command.captures {
            for (pipe, end) in streams.pipes.iter_mut().zip(&mut ends.0[1..]) {
                let (reader, writer) = io::pipe()?;
                rustix::fs::fcntl_setfl(&reader, OFlags::NONBLOCK)?;
                (*pipe, *end) = (Some(reader), Some(writer.into()));
            }
        } else {
            (streams.overheard, ends.0[2]) = Overheard::start()?;
        }
        Ok((streams, ends))
    }

    /// The pipes that are still open.
    pub fn fds(&self) -> [Option<BorrowedFd<'_>>; 2] {
        self.pipes.each_ref().map(|pipe| pipe.as_ref().map(AsFd::as_fd))
    }

    /// Takes what one stream has ready, and tells whether there was anything.
    pub fn read(&mut self, stream: usize) -> bool {
        let Some(pipe) = &mut self.pipes[stream] else { return false };
        if self.buffer.is_empty() {
            self.buffer = vec![0; CHUNK];
        }
        match pipe.read(&mut self.buffer) {
            Ok(count @ 1..) => self.captures[stream].push(&self.buffer[..count]),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return false,
            _ => self.pipes[stream] = None,
        }
        self.pipes[stream].is_some()
    }

    /// Stdout and stderr, and the text of a stderr that was not captured, once every writer has ended.
    pub fn finish(mut self, has_failed: bool) -> ([Output; 2], String) {
        while self.read(0) || self.read(1) {}
        (self.captures.map(Capture::finish), self.overheard.finish(has_failed))
    }
}
