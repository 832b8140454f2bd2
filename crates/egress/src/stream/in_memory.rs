//! A stream with no socket behind it, for the fuzz targets.

use std::io::Cursor;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use tokio::io::AsyncReadExt;

use super::Stream;

/// Gives `run` a peer in memory that sends `input` in two pieces, and returns what it was sent.
pub fn run_with_input<T>(
    input: &[u8],
    cut: usize,
    run: impl AsyncFnOnce(&mut Stream) -> T,
) -> (T, Vec<u8>) {
    let (first, second) = input.split_at(cut.min(input.len()));
    let reader = Cursor::new(first.to_vec()).chain(Cursor::new(second.to_vec()));
    let (writer, mut peer) = tokio::io::duplex(usize::MAX);
    let whole = pin!(async {
        let outcome = run(&mut Stream::tls(tokio::io::join(reader, writer))).await;
        let mut sent = Vec::new();
        peer.read_to_end(&mut sent).await.expect("memory can be read");
        (outcome, sent)
    });
    match whole.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(done) => done,
        Poll::Pending => panic!("it waits for a peer that has left"),
    }
}
