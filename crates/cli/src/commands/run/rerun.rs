//! Asks whether to allow what a failed command was refused, and to run it again.

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::stdio::{stderr, stdin};
use rustix::termios::{self, OptionalActions, QueueSelector, Termios};
use stockade::{Denial, printable};

use crate::print;

/// No answer in this time is a no.
const ANSWER_WITHIN: Timespec = Timespec { tv_sec: 30, tv_nsec: 0 };
/// Time for the terminal to reply to the command's last queries, which it does by typing.
const SETTLE: Duration = Duration::from_millis(150);
/// Ends an unfinished escape sequence, and undoes hidden text and another character set.
const PLAIN_TEXT: &str = "\x18\x1b[0m\x1b(B\x0f";

/// How long a person allows something for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Allowed {
    Once,
    Always,
}

/// A terminal on which a person can be asked, as it was before the command ran.
pub struct Terminal(Termios);

impl Terminal {
    /// `None` if any stream is elsewhere: a pager would get the keys, and a file the output twice.
    pub fn find() -> Option<Self> {
        let is_whole = io::stdout().is_terminal() && io::stderr().is_terminal();
        is_whole.then(|| termios::tcgetattr(stdin()).ok()).flatten().map(Self)
    }

    /// Call it once the command and all that it started have ended.
    pub fn ask(&self, offered: &[&Denial]) -> Option<Allowed> {
        // A job in the background would be stopped for reading.
        if termios::tcgetpgrp(stdin()).ok()? != stockade_jail::ids::group()? {
            return None;
        }
        termios::tcsetattr(stdin(), OptionalActions::Now, &self.0).ok()?;
        io::stderr().write_all(PLAIN_TEXT.as_bytes()).ok()?;
        termios::tcdrain(stderr()).ok()?;
        std::thread::sleep(SETTLE);
        // Only what is typed after the question can answer it.
        termios::tcflush(stdin(), QueueSelector::IFlush).ok()?;
        let lines = offered.iter().filter_map(|denial| denial.allow_line());
        let grants: Vec<_> = lines.map(|line| line.replace("stockade allow ", "")).collect();
        let grants = printable(&grants.join(", "));
        let question = format!("stockade: allow {grants} and run again? [o]nce, [a]lways, [N]o: ");
        io::stderr().write_all(question.as_bytes()).ok()?;
        let Some(line) = read_line() else {
            let _ = termios::tcflush(stdin(), QueueSelector::IFlush);
            let _ = io::stderr().write_all(b"\n");
            print::note("no answer, so nothing was allowed");
            return None;
        };
        match &*line.trim().to_ascii_lowercase() {
            "o" | "once" | "y" | "yes" => Some(Allowed::Once),
            "a" | "always" => Some(Allowed::Always),
            _ => None,
        }
    }
}

/// Reads no further than the line's end, since the rest is for the command.
fn read_line() -> Option<String> {
    let (mut line, mut byte) = (Vec::new(), [0]);
    while !b"\n\r".contains(&byte[0]) {
        let mut ready = [PollFd::from_borrowed_fd(stdin(), PollFlags::IN)];
        poll(&mut ready, Some(&ANSWER_WITHIN)).ok().filter(|&count| count > 0)?;
        rustix::io::read(stdin(), &mut byte).ok().filter(|&count| count > 0)?;
        line.extend(byte);
    }
    Some(String::from_utf8_lossy(&line).into())
}
