//! A connection as two halves, plain or inside TLS, with look-ahead and a count of its bytes.

#[cfg(target_os = "linux")]
mod splice;

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, Join, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::watch;

use crate::error::malformed;
use crate::traffic::Meter;

/// The most that one read takes, and so about the most that a stalled connection holds.
const PIECE: usize = 32 * 1024;

pub struct Wire {
    pub source: Source,
    pub sink: Sink,
}

pub struct Source {
    end: End<OwnedReadHalf, dyn AsyncRead + Send + Unpin>,
    ahead: Vec<u8>,
    until_end: Option<watch::Receiver<()>>,
}

pub struct Sink(End<OwnedWriteHalf, dyn AsyncWrite + Send + Unpin>);

enum End<Half, Layered: ?Sized> {
    Tcp(Half, Arc<Meter>),
    Tls(Box<Layered>),
}

impl Wire {
    pub fn tcp(stream: TcpStream, meter: Arc<Meter>) -> Self {
        // The client has made its own choice about batching; a second delay only adds latency.
        let _ = stream.set_nodelay(true);
        let (reader, writer) = stream.into_split();
        let source = Source::new(End::Tcp(reader, Arc::clone(&meter)));
        Self { source, sink: Sink(End::Tcp(writer, meter)) }
    }

    pub fn tls(stream: impl AsyncRead + AsyncWrite + Send + 'static) -> Self {
        let (reader, writer) = tokio::io::split(stream);
        Self {
            source: Source::new(End::Tls(Box::new(reader))),
            sink: Sink(End::Tls(Box::new(writer))),
        }
    }

    pub fn joined(self) -> Join<Source, Sink> {
        tokio::io::join(self.source, self.sink)
    }

    /// Closes with a reset, so that the peer doesn't take a failure for the end of the data.
    pub fn abort(self) {
        if let End::Tcp(writer, _) = self.sink.0 {
            let _ = socket2::SockRef::from(writer.as_ref()).set_linger(Some(Default::default()));
            writer.forget();
        }
    }
}

impl Source {
    fn new(end: End<OwnedReadHalf, dyn AsyncRead + Send + Unpin>) -> Self {
        Self { end, ahead: Vec::new(), until_end: None }
    }

    /// Keeps `token` until the peer has sent its last byte.
    pub fn hold_until_end(&mut self, token: watch::Receiver<()>) {
        self.until_end = Some(token);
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
            ready!(self.poll_end(context, &mut piece))?;
            self.ahead.extend_from_slice(piece.filled());
            Poll::Ready(Ok(!piece.filled().is_empty()))
        })
        .await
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

    /// Copies `limit` bytes, or fewer if the end comes first, and says how many.
    pub async fn copy(&mut self, sink: &mut Sink, limit: u64) -> io::Result<u64> {
        let mut left = limit;
        let mut busy = false;
        while left > 0 {
            let most = usize::try_from(left).unwrap_or(usize::MAX);
            if busy && self.ahead.is_empty() {
                left -= self.splice(sink, most).await? as u64;
                busy = false;
            } else if !self.ahead.is_empty() || self.fill().await? {
                let piece = self.take(most);
                sink.send(&piece).await?;
                left -= piece.len() as u64;
                busy = piece.len() == PIECE;
            } else {
                break;
            }
        }
        Ok(limit - left)
    }

    #[cfg_attr(not(target_os = "linux"), allow(unused_variables, reason = "only Linux splices"))]
    async fn splice(&mut self, sink: &mut Sink, most: usize) -> io::Result<usize> {
        match (&self.end, &sink.0) {
            #[cfg(target_os = "linux")]
            (End::Tcp(from, read), End::Tcp(to, written)) => {
                let count = |bytes| {
                    read.read(bytes);
                    written.wrote(bytes);
                };
                splice::burst(from.as_ref(), to.as_ref(), most, count).await
            }
            _ => Ok(0),
        }
    }

    fn poll_end(&mut self, context: &mut Context, into: &mut ReadBuf) -> Poll<io::Result<()>> {
        let before = into.filled().len();
        match &mut self.end {
            End::Tcp(reader, meter) => {
                ready!(Pin::new(reader).poll_read(context, into))?;
                meter.read(into.filled().len() - before);
            }
            End::Tls(reader) => match ready!(Pin::new(reader).poll_read(context, into)) {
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

impl AsyncRead for Source {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        into: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if self.ahead.is_empty() {
            return self.poll_end(context, into);
        }
        into.put_slice(&self.take(into.remaining()));
        Poll::Ready(Ok(()))
    }
}

impl Sink {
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
            End::Tcp(writer, _) => Pin::new(writer),
            End::Tls(writer) => Pin::new(&mut **writer),
        }
    }
}

impl AsyncWrite for Sink {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let count = ready!(self.writer().poll_write(context, bytes))?;
        if let End::Tcp(_, meter) = &self.0 {
            meter.wrote(count);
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
