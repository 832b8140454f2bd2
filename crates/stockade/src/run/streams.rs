//! A command's stdin, stdout and stderr.

mod transcript;

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::ioctl_fionread;
use rustix::stdio::{stderr, stdin, stdout};
use stockade_jail::stdio::{self, OutputSink, OutputTap, Pty};
use stockade_policy::Policy;
use stockade_policy::files::{Effect, Files};

use self::transcript::Transcript;
use super::capture::Capture;
use super::events::EventStream;
use crate::command::Input;
use crate::{Command, Output};

/// What a pipe holds by default.
const CHUNK: usize = 64 * 1024;
/// Enough to empty the largest pipe.
const LAST_READS: usize = 1024;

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
    let path = stdio::stdin_path().map(|path| files.placement.to_host(path));
    path.as_deref().is_some_and(|path| !is_writable(path) && path.ancestors().any(is_writable))
}

/// Whether only the broker can read what the command writes to stderr.
pub fn needs_broker(command: &Command) -> bool {
    !command.captures && command.tty.is_none() && is_beyond_tap(command, stderr())
}

/// What a shell leaves running must not hold the caller's pipe or socket open.
fn is_beyond_tap(command: &Command, own: BorrowedFd<'_>) -> bool {
    if command.shell.is_some() { own.is_terminal() } else { stdio::is_beyond_tap(own) }
}

/// Stdout and stderr as captured, and their text where they were not.
pub struct Written {
    pub captured: [Output; 2],
    pub tapped: [String; 2],
}

/// Stockade's ends.
pub struct Streams {
    /// Writes to the command's stdin or pty, without waiting.
    pub input: Option<File>,
    pub is_terminal: bool,
    /// Whether some output goes where only a person or another program reads it.
    pub has_unread_output: bool,
    needs_broker: bool,
    outputs: [Option<File>; 2],
    pty_guard: Option<OwnedFd>,
    captures: [Capture; 2],
    /// Of the streams that the command inherits.
    taps: [Option<OutputTap>; 2],
    transcripts: [Transcript; 2],
    buffer: Vec<u8>,
}

impl Streams {
    pub fn open(command: &Command, pty: Option<Pty>, policy: &Policy) -> io::Result<(Self, Ends)> {
        let mut streams = Self {
            input: None,
            is_terminal: pty.is_some(),
            has_unread_output: false,
            needs_broker: needs_broker(command),
            outputs: [None, None],
            pty_guard: None,
            captures: [policy.limits.output_or_default(); 2].map(Capture::new),
            taps: [None, None],
            transcripts: [(); 2].map(|()| Transcript::new()),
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
            if command.interleaves {
                ends.0[2] = ends.0[1].as_ref().map(OwnedFd::try_clone).transpose()?;
            }
        } else {
            streams.has_unread_output = streams.needs_broker || is_beyond_tap(command, stdout());
            let in_shell = command.shell.is_some();
            (streams.taps[1], ends.0[2]) =
                OutputTap::start(stderr(), streams.transcripts[1].sink(), in_shell)?;
            if stdio::is_same_file(stdout(), stderr()) {
                // One pipe for both keeps their order.
                ends.0[1] = ends.0[2].as_ref().map(OwnedFd::try_clone).transpose()?;
            } else {
                (streams.taps[0], ends.0[1]) =
                    OutputTap::start(stdout(), streams.transcripts[0].sink(), in_shell)?;
            }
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
            // A file needs nobody to feed it.
            Input::Bytes(bytes) => stdio::anonymous_file(&bytes[..])?.into(),
        }))
    }

    /// Where the broker is to put what it reads of stderr, if it has to.
    pub fn sink_for_broker(&self) -> Option<OutputSink> {
        self.needs_broker.then(|| self.transcripts[1].sink())
    }

    /// The lines that have come to an inherited stderr since the last call.
    pub fn new_errors(&self) -> String {
        self.transcripts[1].take_new()
    }

    /// The outputs to wait on.
    pub fn fds(&self) -> [Option<BorrowedFd<'_>>; 2] {
        std::array::from_fn(|stream| {
            let tapped = || self.taps[stream].as_ref().and_then(OutputTap::fd);
            self.outputs[stream].as_ref().map(AsFd::as_fd).or_else(tapped)
        })
    }

    /// Takes what one stream has ready, and tells whether there was anything.
    pub fn read(&mut self, stream: usize, events: Option<&EventStream>) -> bool {
        if let Some(tap) = &mut self.taps[stream] {
            tap.on_ready();
        }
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

    /// Call it once every writer has ended. `was_ended` says that the command did not end by itself.
    pub fn finish(&mut self, was_ended: bool, events: Option<&EventStream>) -> Written {
        // A writer that has outlived the command must not keep its report waiting.
        let mut reads = 0..LAST_READS;
        while (self.read(0, events) | self.read(1, events)) && reads.next().is_some() {}
        self.pty_guard = None;
        self.take(was_ended)
    }

    /// What has been written so far, by a call whose processes go on.
    pub fn hand_over(&mut self, events: Option<&EventStream>) -> Written {
        for stream in 0..2 {
            let waiting = self.outputs[stream].as_ref().and_then(|it| ioctl_fionread(it).ok());
            // A terminal counts only the first part of what it holds.
            let more = if self.is_terminal { CHUNK as u64 } else { 0 };
            let end = self.captures[stream].bytes + waiting.unwrap_or(0) + more;
            while self.captures[stream].bytes < end && self.read(stream, events) {}
        }
        self.take(false)
    }

    /// From then on, what would be passed on to the caller's streams is captured.
    fn take(&mut self, was_ended: bool) -> Written {
        for (tap, output) in self.taps.iter_mut().zip(&mut self.outputs) {
            if let Some(reader) = tap.take().and_then(|tap| tap.finish(was_ended)) {
                *output = stdio::non_blocking(reader).ok();
            }
        }
        let captured = self.captures.each_mut().map(Capture::take);
        Written { captured, tapped: self.transcripts.each_ref().map(Transcript::finish) }
    }
}
