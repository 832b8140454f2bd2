//! Moves bulk data between sockets without copying it.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::io::Errno;
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::time::timeout;

const PIPE_BYTES: usize = 1024 * 1024;
/// A user's pipes share an allowance of pages, so few are lent, and only while data flows.
static PIPES: Semaphore = Semaphore::const_new(8);
const PAUSE: Duration = Duration::from_millis(50);

/// Moves up to `most` bytes until the sender pauses or ends, and says how many. That is none if no
/// pipe is to be had.
pub async fn burst(
    from: &TcpStream,
    to: &TcpStream,
    most: usize,
    count: impl Fn(usize),
) -> io::Result<usize> {
    let Ok(_lent) = PIPES.try_acquire() else { return Ok(0) };
    let Ok((outlet, inlet)) = pipe() else { return Ok(0) };
    let flags = SpliceFlags::MOVE | SpliceFlags::NONBLOCK;
    let mut moved = 0;
    while moved < most {
        let wanted = PIPE_BYTES.min(most - moved);
        let fill = || Ok(splice(from, None, &inlet, None, wanted, flags)?);
        let Ok(filled) = timeout(PAUSE, from.async_io(Interest::READABLE, fill)).await else {
            break;
        };
        let mut held = filled?;
        if held == 0 {
            break;
        }
        while held > 0 {
            let empty = || Ok(splice(&outlet, None, to, None, held, flags)?);
            let sent = to.async_io(Interest::WRITABLE, empty).await?;
            count(sent);
            moved += sent;
            held -= sent;
        }
    }
    Ok(moved)
}

fn pipe() -> Result<(OwnedFd, OwnedFd), Errno> {
    let (outlet, inlet) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
    // Past the user's allowance the pipe stays small, which is slower but sound.
    let _ = fcntl_setpipe_size(&inlet, PIPE_BYTES);
    Ok((outlet, inlet))
}
