//! Reads the reply to a prompt, whose request may be answered elsewhere meanwhile.

use std::io;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use stockade::Error;

use super::WATCH_INTERVAL;

/// How long a prompt that takes another's place is shown before a line answers it.
const KEY_GUARD: Duration = Duration::from_secs(1);

/// Lines of stdin, of which none is read before a prompt wants it.
#[derive(Default)]
pub struct Replies(Option<Receiver<(Option<String>, Instant)>>);

pub enum Reply {
    Line(String),
    EndOfInput,
    /// The request is no longer pending.
    Needless,
}

impl Replies {
    pub fn wait(&mut self, is_pending: impl Fn() -> Result<bool, Error>) -> Result<Reply, Error> {
        // A line that was meant for a prompt that has gone must not answer this one.
        let mut counts_from = self.0.as_ref().map(|_| Instant::now() + KEY_GUARD);
        loop {
            let reading = self.0.get_or_insert_with(|| {
                let (sender, receiver) = mpsc::channel();
                let read = || io::stdin().lines().next().and_then(Result::ok);
                // With no thread the sender is dropped, which counts as the end of the input.
                drop(
                    std::thread::Builder::new()
                        .spawn(move || sender.send((read(), Instant::now()))),
                );
                receiver
            });
            match reading.recv_timeout(WATCH_INTERVAL) {
                Ok((Some(line), at)) => {
                    self.0 = None;
                    if counts_from.take().is_none_or(|from| at >= from) {
                        return Ok(Reply::Line(line));
                    }
                }
                Err(RecvTimeoutError::Timeout) if is_pending()? => {}
                Err(RecvTimeoutError::Timeout) => return Ok(Reply::Needless),
                _ => return Ok(Reply::EndOfInput),
            }
        }
    }
}

/// Only what is typed after a prompt can answer it. A pipe's lines are meant in turn, and stay.
pub fn discard_typed() {
    let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
}
