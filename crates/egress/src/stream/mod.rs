//! A connection as two halves, plain or inside TLS, with look-ahead and a count of its bytes.

#[cfg(any(test, fuzzing))]
pub mod in_memory;
mod traffic;

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, Join, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::watch;

use crate::error::malformed;
use crate::sys;

pub use traffic::{Counters, SentRequest, Traffic, TrafficStats};

/// The most that one read takes, and so about the most that a stalled connection holds.
const PIECE: usize = 32 * 1024;

pub struct Stream {
    pub reader: Reader,
    pub writer: Writer,
}

pub struct Reader {
    transport: Transport<OwnedReadHalf, dyn AsyncRead + Send + Unpin>,
    ahead: Vec<u8>,
    /// Is kept until the peer has sent its last byte.
    pub until_end: Option<watch::Receiver<()>>,
}

pub struct Writer(Transport<OwnedWriteHalf, dyn AsyncWrite + Send + Unpin>);

enum Transport<Half, Layered: ?Sized> {
    Tcp(Half, Arc<Counters>),
    Tls(Box<Layered>),
}

impl Stream {
    pub fn tcp(stream: TcpStream, counters: Arc<Counters>) -> Self {
        // The client has made its own choice about batching; a second delay only adds latency.
        let _ = stream.set_nodelay(true);
        let (reader, writer) = stream.into_split();
        let reader = Reader::new(Transport::Tcp(reader, Arc::clone(&counters)));
        Self { reader, writer: Writer(Transport::Tcp(writer, counters)) }
    }

    pub fn tls(stream: impl AsyncRead + AsyncWrite + Send + 'static) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        Self {
            reader: Reader::new(Transport::Tls(Box::new(reader))),
            writer: Writer(Transport::Tls(Box::new(writer))),
        }
    }

    pub fn joined(self) -> Join<Reader, Writer> {
        tokio::io::join(self.reader, self.writer)
    }

    /// Closes with a reset, so that the peer doesn't take a failure for the end of the data.
    pub fn abort(self) {
        if let Transport::Tcp(writer, _) = self.writer.0 {
            let _ = socket2::SockRef::from(writer.as_ref()).set_linger(Some(Default::default()));
            writer.forget();
        }
    }
}

impl Reader {
    fn new(transport: Transport<OwnedReadHalf, dyn AsyncRead + Send + Unpin>) -> Self {
        Self { transport, ahead: Vec::new(), until_end: None }
    }

    /// What has been read and not yet taken.
    pub fn ahead(&self) -> &[u8] {
        &self.ahead
    }

    /// Takes up to `count` bytes of what is ahead.
    pub fn take(&mut self, count: usize) -> Vec<u8> {
        let rest = self.ahead.split_off(count.min(self.ahead.len()));
        std::mem::replace(&mut self.ahead, rest)
    }

    /// Reads further ahead; false at the end. Cancelling it loses nothing.
    pub async fn fill(&mut self) -> io::Result<bool> {
        std::future::poll_fn(|context| {
            // On the stack, so that a waiting connection holds no buffer.
            let mut space = [std::mem::MaybeUninit::uninit(); PIECE];
            let mut piece = ReadBuf::uninit(&mut space);
            ready!(self.poll_transport(context, &mut piece))?;
            self.ahead.extend_from_slice(piece.filled());
            Poll::Ready(Ok(!piece.filled().is_empty()))
        })
        .await
    }

    /// Whether the peer has not been seen to close. It doesn't wait.
    pub async fn is_open(&mut self) -> bool {
        tokio::select! {
            biased;
            filled = self.fill() => filled.unwrap_or(false),
            () = std::future::ready(()) => true,
        }
    }

    /// Reads until at least `count` bytes are ahead.
    pub async fn need(&mut self, count: usize) -> io::Result<&[u8]> {
        while self.ahead.len() < count {
            if !self.fill().await? {
                return Err(malformed("the connection ended early"));
            }
        }
        Ok(&self.ahead)
    }

    /// Takes exactly `count` bytes.
    pub async fn exactly(&mut self, count: usize) -> io::Result<Vec<u8>> {
        self.need(count).await?;
        Ok(self.take(count))
    }

    /// The same, for a count that the protocol fixes.
    pub async fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let bytes = self.exactly(N).await?;
        Ok(std::array::from_fn(|at| bytes[at]))
    }

    /// Copies `limit` bytes, or fewer if the end comes first, and says how many.
    pub async fn copy(&mut self, writer: &mut Writer, limit: u64) -> io::Result<u64> {
        let mut left = limit;
        let mut busy = false;
        while left > 0 {
            let max = usize::try_from(left).unwrap_or(usize::MAX);
            if busy && self.ahead.is_empty() {
                left -= self.splice(writer, max).await? as u64;
                busy = false;
            } else if !self.ahead.is_empty() || self.fill().await? {
                let piece = self.take(max);
                writer.send(&piece).await?;
                left -= piece.len() as u64;
                busy = piece.len() == PIECE;
            } else {
                break;
            }
        }
        Ok(limit - left)
    }

    async fn splice(&mut self, writer: &mut Writer, max: usize) -> io::Result<usize> {
        let (Transport::Tcp(from, read), Transport::Tcp(to, written)) =
            (&self.transport, &writer.0)
        else {
            return Ok(0);
        };
        let count = |bytes| {
            read.read(bytes);
            written.wrote(bytes);
        };
        sys::splice_burst(from.as_ref(), to.as_ref(), max, count).await
    }

    fn poll_transport(
        &mut self,
        context: &mut Context,
        into: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let before = into.filled().len();
        match &mut self.transport {
            Transport::Tcp(reader, counters) => {
                ready!(Pin::new(reader).poll_read(context, into))?;
                counters.read(into.filled().len() - before);
            }
            Transport::Tls(reader) => match ready!(Pin::new(reader).poll_read(context, into)) {
                // Many servers close without saying so in TLS. HTTP's framing shows a cut.
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {}
                result => result?,
            },
        }
        if into.filled().len() == before {
            self.until_end = None;
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Reader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        into: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if self.ahead.is_empty() {
            return self.poll_transport(context, into);
        }
        into.put_slice(&self.take(into.remaining()));
        Poll::Ready(Ok(()))
    }
}

impl Writer {
    pub async fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.write_all(bytes).await?;
        self.flush().await
    }

    /// Half-closes. It fails only if the peer has gone, which the other half will see.
    pub async fn end(&mut self) {
        let _ = self.shutdown().await;
    }

    fn writer(&mut self) -> Pin<&mut (dyn AsyncWrite + Send + Unpin)> {
        match &mut self.0 {
            Transport::Tcp(writer, _) => Pin::new(writer),
            Transport::Tls(writer) => Pin::new(&mut **writer),
        }
    }
}

impl AsyncWrite for Writer {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    /// Otherwise each TLS record, and the header of each frame of HTTP/2, takes a system call.
    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        pieces: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        let count = ready!(self.writer().poll_write_vectored(context, pieces))?;
        if let Transport::Tcp(_, counters) = &self.0 {
            counters.wrote(count);
        }
        Poll::Ready(Ok(count))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.writer().poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        self.writer().poll_shutdown(context)
    }
}
