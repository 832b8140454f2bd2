//! Tells a link that is idle from one that has hung. Each side sends blank lines, and listens.

use std::io::{self, BufRead, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use crate::Error;

pub const HEARTBEAT: &[u8] = b"\n";
/// Silence is counted in intervals and not by the clock, so that a process which was stopped
/// doesn't blame its peer.
const HEARTBEATS: u32 = 4;
const SHORTEST: Duration = Duration::from_millis(100);

/// How often to send a heartbeat, and to check for silence.
pub fn interval(timeout: Duration) -> Result<Duration, Error> {
    match timeout < SHORTEST {
        true => Err(Error::invalid(format!("a link's timeout must be at least {SHORTEST:?}"))),
        false => Ok(timeout / HEARTBEATS),
    }
}

/// The intervals that have ended since the peer's last byte.
#[derive(Clone, Default)]
pub struct Silence(Arc<AtomicU32>);

impl Silence {
    /// Any byte breaks the silence, so a long message on a slow link is no hang.
    pub fn broken_by<R: BufRead>(&self, input: R) -> impl BufRead + use<R> {
        ResettingReader { input, silence: self.clone() }
    }

    /// Ends an interval. True if the link has timed out, after which the input gives no more.
    pub fn tick(&self) -> bool {
        self.0.fetch_add(1, Relaxed) >= HEARTBEATS
    }
}

struct ResettingReader<R> {
    input: R,
    silence: Silence,
}

impl<R: BufRead> BufRead for ResettingReader<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        let bytes = self.input.fill_buf()?;
        let reset = |ticks| (ticks <= HEARTBEATS).then_some(0);
        Ok(self.silence.0.fetch_update(Relaxed, Relaxed, reset).map_or(&[], |_| bytes))
    }

    fn consume(&mut self, count: usize) {
        self.input.consume(count);
    }
}

impl<R: BufRead> Read for ResettingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_byte_keeps_the_link_and_none_revives_it() {
        let silence = Silence::default();
        let mut input = silence.broken_by(&b"abcd"[..]);
        for _ in 0..3 {
            assert_eq!(input.read(&mut [0]).unwrap(), 1);
            assert!((0..HEARTBEATS).all(|_| !silence.tick()));
        }
        assert!(silence.tick());
        assert_eq!(input.read(&mut [0]).unwrap(), 0);
    }
}
