//! A command's stdin, stdout and stderr.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::stdio::{stderr, stdin, stdout};
use stockade_jail::stdio::{self, Pty, StderrTap};
use stockade_policy::Policy;
use stockade_policy::files::{Effect, Files};

use super::capture::Capture;
use super::events::EventStream;
use crate::command::Input;
use crate::{Command, Output};

/// What a pipe holds by default.
const CHUNK: usize = 64 * 1024;
/// Enough to empty the largest pipe.
const LAST_READS: usize = 1024;
/// How much of a stderr that is not captured is searched for denials.
const TAPPED_BYTES: u64 = 256 * 1024;

/// The command's ends. Where there is none, it gets this process's own.
pub struct Ends([Option<OwnedFd>; 3]);

impl Ends {
    pub fn fds(&self) -> [BorrowedFd<'_>; 3] {
        let own = [stdin(), stdout(), stderr()];
        std::array::from_fn(|index| self.0[index].as_ref().map_or(own[index], AsFd::as_fd))
    }
}

/// Whether stdin is a file that the policy protects inside a writable folder. `/dev/stdin` opens it
/// again past its mask, and Landlock allows whatever the folder does.
fn is_stdin_exposed(files: &Files) -> bool {
    let is_writable = |path| files.effect_at(path) == Some(&Effect::Write);
    let path = stdio::stdin_path();
    path.as_deref().is_some_and(|path| !is_writable(path) && path.ancestors().any(is_writable))
}

/// Stockade's ends.
pub struct Streams {
    /// Writes to the command's stdin or pty, without waiting.
    pub input: Option<File>,
    pub is_terminal: bool,
    outputs: [Option<File>; 2],
    pty_guard: Option<OwnedFd>,
    captures: [Capture; 2],
    tap: Option<StderrTap<Capture>>,
    buffer: Vec<u8>,
}

impl Streams {
    pub fn open(command: &Command, pty: Option<Pty>, policy: &Policy) -> io::Result<(Self, Ends)> {
        let mut streams = Self {
            input: None,
            is_terminal: pty.is_some(),
            outputs: [None, None],
            pty_guard: None,
            captures: [policy.limits.output_or_default(); 2].map(Capture::new),
            tap: None,
            buffer: Vec::new(),
        };
        if let Some(pty) = pty {
            streams.input = Some(pty.master.try_clone()?);
            streams.outputs[0] = Some(pty.master.try_clone()?);
            let end = || pty.slave.try_clone().map(Some);
            let ends = Ends([end()?, end()?, end()?]);
            streams.pty_guard = pty.into_output_guard();
            return Ok((streams, ends));
        }
        let mut ends = Ends([streams.stdin(&command.stdin, &policy.files)?, None, None]);
        if command.captures {
            for (output, end) in streams.outputs.iter_mut().zip(&mut ends.0[1..]) {
                let (reader, writer) = io::pipe()?;
                (*output, *end) = (Some(stdio::non_blocking(reader)?), Some(writer.into()));
            }
        } else {
            (streams.tap, ends.0[2]) = StderrTap::start(Capture::new(TAPPED_BYTES))?;
        }
        Ok((streams, ends))
    }

    fn stdin(&mut self, input: &Input, files: &Files) -> io::Result<Option<OwnedFd>> {
        Ok(Some(match input {
            Input::Inherited if is_stdin_exposed(files) => stdio::copy_of_stdin()?.into(),
            Input::Inherited => return Ok(None),
            Input::Empty => File::open("/dev/null")?.into(),
            Input::Open => {
                let (reader, writer) = io::pipe()?;
                self.input = Some(stdio::non_blocking(writer)?);
                reader.into()
            }
            // A file needs nobody to events it.
            Input::Bytes(bytes) => stdio::anonymous_file(&bytes[..])?.into(),
        }))
    }

    /// The outputs that are still open.
    pub fn fds(&self) -> [Option<BorrowedFd<'_>>; 2] {
        self.outputs.each_ref().map(|output| output.as_ref().map(AsFd::as_fd))
    }

    /// Takes what one stream has ready, and tells whether there was anything.
    pub fn read(&mut self, stream: usize, events: Option<&EventStream>) -> bool {
        let Some(output) = &mut self.outputs[stream] else { return false };
        // Most commands write little, and clearing a large buffer would cost more than they do.
        let size = self.buffer.len().max(1024);
        self.buffer.resize(size, 0);
        match output.read(&mut self.buffer) {
            Ok(count @ 1..) => {
                self.captures[stream].push(&self.buffer[..count]);
                if let Some(events) = events {
                    events.output(stream, &self.buffer[..count]);
                }
                self.buffer.resize(if count == size { CHUNK } else { size }, 0);
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return false,
            _ => self.outputs[stream] = None,
        }
        self.outputs[stream].is_some()
    }

    /// Stdout and stderr, and the text of a stderr that was not captured, once every writer has ended.
    pub fn finish(
        &mut self,
        has_failed: bool,
        events: Option<&EventStream>,
    ) -> ([Output; 2], String) {
        // A writer that has outlived the command must not keep its report waiting.
        let mut reads = 0..LAST_READS;
        while (self.read(0, events) | self.read(1, events)) && reads.next().is_some() {}
        self.pty_guard = None;
        let captures = std::mem::replace(&mut self.captures, [0; 2].map(Capture::new));
        // Reading a file back is worth its time only after a failure.
        let file_bytes = if has_failed { TAPPED_BYTES } else { 0 };
        let tapped = self.tap.take().and_then(|tap| tap.finish(file_bytes));
        (captures.map(Capture::finish), tapped.map(|it| it.finish().text).unwrap_or_default())
    }
}
