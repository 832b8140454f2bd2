//! Targets for `fuzz/run`. Each panics if a parser breaks a promise. None opens a socket.

use std::io::Cursor;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use tokio::io::AsyncReadExt;

use crate::dns::{A, Code, Query, Reply};
use crate::inbound::socks;
use crate::tunnel::hello::{self, Opening};
use crate::wire::Wire;

pub use crate::http::fuzz::http;

/// Gives `talk` a peer in memory that sends `input` in two pieces, and returns what it was sent.
pub(crate) fn converse<T>(
    input: &[u8],
    cut: usize,
    talk: impl AsyncFnOnce(&mut Wire) -> T,
) -> (T, Vec<u8>) {
    let (first, second) = input.split_at(cut.min(input.len()));
    let source = Cursor::new(first.to_vec()).chain(Cursor::new(second.to_vec()));
    let (sink, mut peer) = tokio::io::duplex(usize::MAX);
    let whole = pin!(async {
        let outcome = talk(&mut Wire::tls(tokio::io::join(source, sink))).await;
        let mut sent = Vec::new();
        peer.read_to_end(&mut sent).await.expect("memory can be read");
        (outcome, sent)
    });
    match whole.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(done) => done,
        Poll::Pending => panic!("it waits for a peer that has left"),
    }
}

/// A packet, as a query and as a reply.
pub fn dns(packet: &[u8]) {
    if let Some(query) = Query::parse(packet) {
        let address = [127, 0, 0, 2].into();
        let expected = Vec::from_iter((query.kind == A).then_some(std::net::IpAddr::V4(address)));
        let answer = query.answer(Code::Found, Some(address));
        assert_eq!(query.reply(&answer), Some(Reply::Addresses(expected)));
        assert_eq!(query.reply(&query.answer(Code::TryAgain, None)), Some(Reply::Failed));
        assert!(Query::parse(&answer).is_none(), "an answer would be answered");
    }
    if let Some(Reply::Addresses(found)) = Query::new([1, 2], "a.test", A).reply(packet) {
        assert!(found.len() <= usize::from(u16::from_be_bytes([packet[6], packet[7]])));
    }
}

/// A greeting and a request mean the same however they are cut, and the target can be named.
pub fn socks(input: &[u8]) {
    let read = |cut| converse(input, cut, async |wire| socks::request(wire).await.ok()?.ok());
    let whole = read(0);
    assert_eq!(read(input.len() / 2), whole);
    if let Some(target) = whole.0 {
        assert_eq!(target.to_string().parse(), Ok(target));
    }
}

/// A verdict on a client's first bytes stands whatever follows, and however records cut a hello.
pub fn tls(input: &[u8]) {
    let whole = hello::read(input);
    for cut in (0..12).chain([input.len() / 2]).filter(|&cut| cut < input.len()) {
        let early = hello::read(&input[..cut]);
        assert!(early == Opening::Incomplete || early == whole, "{early:?}, then {whole:?}");
    }
    let message = input.get(5..).unwrap_or_default();
    let in_records = |size| {
        let record =
            |part: &[u8]| [&[0x16, 3, 1], &(part.len() as u16).to_be_bytes()[..], part].concat();
        hello::read(&message.chunks(size).flat_map(record).collect::<Vec<_>>())
    };
    let verdict = in_records(1 << 14);
    assert_ne!(verdict, Opening::NotTls);
    assert_eq!(in_records(7), verdict);
}
