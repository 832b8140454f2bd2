//! The stub resolver. It passes no query on: it answers allowed names with addresses of its own.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use stockade_policy::network::Host;
use tokio::net::UdpSocket;
use tokio::sync::Semaphore;

use crate::dns::{A, AAAA, Code, Query};
use crate::gate::Gate;
use crate::{bounds, outbound};

pub async fn answer_look_ups(gate: Arc<Gate>, socket: UdpSocket) -> io::Result<()> {
    let socket = Arc::new(socket);
    let slots = Arc::new(Semaphore::new(bounds::LOOK_UPS));
    let mut packet = [0; 512];
    loop {
        let Ok((length, client)) = socket.recv_from(&mut packet).await else { continue };
        let Some(query) = Query::parse(&packet[..length]) else { continue };
        let Ok(slot) = Arc::clone(&slots).try_acquire_owned() else {
            let _ = socket.send_to(&query.answer(Code::TryAgain, None), client).await;
            continue;
        };
        let (gate, socket) = (Arc::clone(&gate), Arc::clone(&socket));
        tokio::spawn(async move {
            let answer = match look_up(&gate, &query).await {
                Ok(address) => query.answer(Code::Found, address),
                Err(code) => query.answer(code, None),
            };
            drop(slot);
            socket.send_to(&answer, client).await
        });
    }
}

async fn look_up(gate: &Gate, query: &Query) -> Result<Option<Ipv4Addr>, Code> {
    let host = query.name.parse().ok().filter(|host: &Host| host.name().is_some());
    let host = host.ok_or(Code::NoSuchName)?;
    if host.is_localhost() {
        return Ok(Some(Ipv4Addr::LOCALHOST));
    }
    let wants_address = matches!(query.kind, A | AAAA);
    if let Some(denial) = gate.rules().look_up(&host) {
        // Reverse and service look-ups aren't attempts to connect.
        if wants_address {
            gate.refuse(denial);
        }
        return Err(Code::NoSuchName);
    }
    if !wants_address {
        return Ok(None);
    }
    match outbound::exists(gate, &host).await {
        Ok(true) if query.kind == AAAA => Ok(None),
        Ok(true) => gate.doors.address_for(gate, &host).map(Some).ok_or(Code::TryAgain),
        Ok(false) => Err(Code::NoSuchName),
        Err(_) => Err(Code::TryAgain),
    }
}
