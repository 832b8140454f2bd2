//! DNS queries for addresses and their answers, as a server and as a client sees them.

use std::net::{IpAddr, Ipv4Addr};

use domain::base::iana::{Class, Opcode};
use domain::base::{Message, MessageBuilder, Name, StaticCompressor};
use domain::rdata::{A, Aaaa};

pub use domain::base::iana::{Rcode, Rtype};

const TTL_SECONDS: u32 = 60;

/// A query with one question.
pub struct Query {
    pub name: String,
    /// None in any class but the Internet's, where the same number means something else.
    pub kind: Option<Rtype>,
    message: Message<Vec<u8>>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Reply {
    /// Empty if the name has no address of the kind, or doesn't exist.
    Addresses(Vec<IpAddr>),
    Truncated,
    Failed,
}

impl Query {
    /// None if `name` is no domain name.
    pub fn new(id: u16, name: &str, kind: Rtype) -> Option<Self> {
        let mut query = MessageBuilder::new_vec().question();
        query.header_mut().set_id(id);
        query.header_mut().set_rd(true);
        query.push((Name::vec_from_str(name).ok()?, kind)).ok()?;
        Some(Self { name: name.to_owned(), kind: Some(kind), message: query.into_message() })
    }

    pub fn parse(packet: &[u8]) -> Option<Self> {
        let message = Message::from_octets(packet.to_vec()).ok()?;
        let question = message.sole_question().ok()?;
        let labels = question.qname().iter().filter(|label| !label.is_root());
        // A dot inside a label must not pass for a separator.
        let labels =
            labels.map(|label| String::from_utf8_lossy(label.as_slice()).replace('.', "?"));
        let name = Vec::from_iter(labels).join(".");
        let kind = matches!(question.qclass(), Class::IN | Class::ANY).then(|| question.qtype());
        let is_query = !message.header().qr() && message.header().opcode() == Opcode::QUERY;
        is_query.then_some(Self { name, kind, message })
    }

    pub fn bytes(&self) -> &[u8] {
        self.message.as_slice()
    }

    /// Compressed, so that the longest name still fits a datagram of 512 bytes.
    pub fn answer(&self, code: Rcode, address: Option<Ipv4Addr>) -> Vec<u8> {
        let builder = MessageBuilder::from_target(StaticCompressor::new(Vec::new()));
        let answer = builder.expect("a Vec grows").start_answer(&self.message, code);
        let mut answer = answer.expect("a Vec grows");
        answer.header_mut().set_ra(true);
        let address = address.filter(|_| self.kind == Some(Rtype::A));
        if let Some((address, question)) = address.zip(self.message.first_question()) {
            answer.push((question.qname(), TTL_SECONDS, A::new(address))).expect("a Vec grows");
        }
        answer.finish().into_target()
    }

    /// None if `packet` isn't a well-formed reply to this query.
    pub fn reply(&self, packet: &[u8]) -> Option<Reply> {
        let reply = Message::from_octets(packet).ok().filter(|it| it.is_answer(&self.message))?;
        if reply.header().tc() {
            return Some(Reply::Truncated);
        } else if ![Rcode::NOERROR, Rcode::NXDOMAIN].contains(&reply.header().rcode()) {
            return Some(Reply::Failed);
        }
        let mut addresses = Vec::new();
        for record in reply.answer().ok()? {
            let record = record.ok()?;
            let (v4, v6) = (record.to_record::<A>().ok()?, record.to_record::<Aaaa>().ok()?);
            addresses.extend(v4.map(|it| IpAddr::V4(it.data().addr())));
            addresses.extend(v6.map(|it| IpAddr::V6(it.data().addr())));
        }
        Some(Reply::Addresses(addresses))
    }
}
