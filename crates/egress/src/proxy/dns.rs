//! The sandbox's name server. It passes no query on: it answers with fake IPs, even for a name
//! that is not allowed yet, whose connection then shows the port that it needs.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use stockade_policy::network::{Host, RefusedLookUp};
use tokio::net::UdpSocket;
use tokio::sync::Semaphore;

use super::outbound;
use crate::codec::dns::{Query, Rcode, Rtype};
use crate::limits;
use crate::state::SharedState;
use crate::stream::Stream;

pub async fn serve_udp(shared: Arc<SharedState>, socket: UdpSocket) -> io::Result<()> {
    let socket = Arc::new(socket);
    let slots = Arc::new(Semaphore::new(limits::LOOK_UPS));
    let mut packet = [0; 512];
    loop {
        let Ok((length, client)) = socket.recv_from(&mut packet).await else { continue };
        let Some(query) = Query::parse(&packet[..length]) else { continue };
        let Ok(slot) = Arc::clone(&slots).try_acquire_owned() else {
            let _ = socket.send_to(&query.answer(Rcode::SERVFAIL, None), client).await;
            continue;
        };
        let (shared, socket) = (Arc::clone(&shared), Arc::clone(&socket));
        tokio::spawn(async move {
            let answer = answer(&shared, &query).await;
            drop(slot);
            socket.send_to(&answer, client).await
        });
    }
}

/// The same over TCP, where each message follows its length.
pub async fn serve_tcp(shared: &SharedState, mut client: Stream) -> io::Result<()> {
    loop {
        let length = u16::from_be_bytes(client.reader.array().await?);
        let packet = client.reader.exactly(length.into()).await?;
        let answer =
            answer(shared, &Query::parse(&packet).ok_or(io::ErrorKind::InvalidData)?).await;
        client.writer.send(&[&(answer.len() as u16).to_be_bytes(), &answer[..]].concat()).await?;
    }
}

async fn answer(shared: &SharedState, query: &Query) -> Vec<u8> {
    match look_up(shared, query).await {
        Ok(address) => query.answer(Rcode::NOERROR, address),
        Err(code) => query.answer(code, None),
    }
}

async fn look_up(shared: &SharedState, query: &Query) -> Result<Option<Ipv4Addr>, Rcode> {
    let host = query.name.parse().ok().filter(|host: &Host| host.name().is_some());
    let host = host.ok_or(Rcode::NXDOMAIN)?;
    if host.is_localhost() {
        return Ok(Some(Ipv4Addr::LOCALHOST));
    }
    let wants_address = matches!(query.kind, Some(Rtype::A | Rtype::AAAA));
    let substitute = || match query.kind {
        Some(Rtype::AAAA) => Ok(None),
        _ => shared.fake_ips.address_for(shared, &host).map(Some).ok_or(Rcode::SERVFAIL),
    };
    if let Some(RefusedLookUp { denial, gets_address }) = shared.rules().look_up(&host) {
        if host.name().is_some_and(|it| it.eq_ignore_ascii_case(&shared.placement.host_name)) {
            return Ok(Some(Ipv4Addr::LOCALHOST));
        }
        // Reverse and service look-ups aren't attempts to connect.
        match denial.filter(|_| wants_address) {
            Some(denial) if gets_address => {
                shared.tentative.add_look_up(shared, &host, denial);
                return substitute();
            }
            Some(denial) => drop(shared.refuse(denial)),
            None => {}
        }
        return Err(Rcode::NXDOMAIN);
    }
    if !wants_address {
        return Ok(None);
    }
    match outbound::exists(shared, &host).await {
        Ok(true) => substitute(),
        Ok(false) => Err(Rcode::NXDOMAIN),
        Err(_) => Err(Rcode::SERVFAIL),
    }
}
