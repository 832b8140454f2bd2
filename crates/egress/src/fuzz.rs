//! Targets for `fuzz/run`. Each panics if a parser breaks a promise. None opens a socket.

use crate::codec::client_hello::{self, Sniff};
use crate::codec::dns::{Query, Rcode, Reply, Rtype};
use crate::proxy::socks;
use crate::secret::{Frames, Redactor};
use crate::stream::in_memory::run_with_input;

pub use crate::proxy::http::fuzz::http;

/// A packet, as a query and as a reply.
pub fn dns(packet: &[u8]) {
    if let Some(query) = Query::parse(packet) {
        let address = [127, 0, 0, 2].into();
        let expected =
            Vec::from_iter((query.kind == Some(Rtype::A)).then_some(std::net::IpAddr::V4(address)));
        let answer = query.answer(Rcode::NOERROR, Some(address));
        assert_eq!(query.reply(&answer), Some(Reply::Addresses(expected)));
        assert_eq!(query.reply(&query.answer(Rcode::SERVFAIL, None)), Some(Reply::Failed));
        assert!(Query::parse(&answer).is_none(), "an answer would be answered");
    }
    let asked = Query::new(0x0102, "a.test", Rtype::A).expect("it is a name");
    if let Some(Reply::Addresses(found)) = asked.reply(packet) {
        assert!(found.len() <= usize::from(u16::from_be_bytes([packet[6], packet[7]])));
    }
}

/// A greeting and a request mean the same however they are cut, and the target can be named.
pub fn socks(input: &[u8]) {
    let read =
        |cut| run_with_input(input, cut, async |stream| socks::request(stream).await.ok()?.ok());
    let whole = read(0);
    assert_eq!(read(input.len() / 2), whole);
    if let Some(target) = whole.0 {
        assert_eq!(target.to_string().parse(), Ok(target));
    }
}

/// A result for a client's first bytes stands whatever follows, and however records cut a hello.
pub fn tls(input: &[u8]) {
    let whole = client_hello::sniff(input);
    for cut in (0..12).chain([input.len() / 2]).filter(|&cut| cut < input.len()) {
        let early = client_hello::sniff(&input[..cut]);
        assert!(early == Sniff::Incomplete || early == whole, "{early:?}, then {whole:?}");
    }
    let message = input.get(5..).unwrap_or_default();
    let in_records = |size| client_hello::sniff(&records(message, size));
    let sniffed = in_records(1 << 14);
    assert_ne!(sniffed, Sniff::NotTls);
    assert_eq!(in_records(7), sniffed);
}

/// A secret, a NUL and a response. However that is cut, it keeps its length and loses the secret,
/// and a frame that has the secret is passed on whole and blanked.
pub fn secret_echo(input: &[u8]) {
    let (secret, text) = input.split_at(memchr::memchr(0, input).unwrap_or(0));
    if secret.is_empty() || secret.iter().any(|it| it.is_ascii_control() || *it == b'*') {
        return;
    }
    let passed = |stream: &[u8], size, frames: Option<fn() -> Frames>| {
        let mut redactor = Redactor::default();
        redactor.add_with_encodings(secret);
        if let Some(frames) = frames {
            redactor.follow(frames());
        }
        let early = Vec::from_iter(stream.chunks(size).flat_map(|piece| redactor.pass(piece)));
        let (length, all) = (early.len(), [early, redactor.finish()].concat());
        assert_eq!(all.len(), stream.len());
        (memchr::memmem::find(&all, secret).is_some(), length < all.len())
    };
    let echo = [text, secret, text].concat();
    let length = echo.len() as u64;
    let websocket = [&[0x82, 127][..], &length.to_be_bytes(), &echo].concat();
    let grpc = [&length.to_be_bytes()[3..], &echo].concat();
    for size in [1, 1 + usize::from(input[input.len() - 1])] {
        assert!(!passed(&echo, size, None).0);
        for (frames, frame) in [(Frames::websocket as fn() -> _, &websocket), (Frames::grpc, &grpc)]
        {
            passed(&text[1..], size, Some(frames));
            assert_eq!(passed(frame, size, Some(frames)), (false, false));
        }
    }
}

/// A handshake message, in TLS records of at most `size` bytes.
pub(crate) fn records(message: &[u8], size: usize) -> Vec<u8> {
    let record =
        |part: &[u8]| [&[0x16, 3, 1], &(part.len() as u16).to_be_bytes()[..], part].concat();
    message.chunks(size).flat_map(record).collect()
}
