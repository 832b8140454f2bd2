//! Targets for `fuzz/run`. Each panics if a parser breaks a promise. None opens a socket.

use crate::codec::client_hello::{self, Sniff};
use crate::codec::dns::{Query, Rcode, Reply, Rtype};
use crate::proxy::socks;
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

/// A handshake message, in TLS records of at most `size` bytes.
pub(crate) fn records(message: &[u8], size: usize) -> Vec<u8> {
    let record =
        |part: &[u8]| [&[0x16, 3, 1], &(part.len() as u16).to_be_bytes()[..], part].concat();
    message.chunks(size).flat_map(record).collect()
}
