//! Decides a command's `connect` calls before the kernel makes them, where a broker hands them over.
//!
//! This confines nothing: each connection is checked again when it is accepted. It lets a refusal
//! name its port, fail at once, and wait for a person.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::SyncSender;

use stockade_policy::network::Endpoint;

use crate::layout::SANDBOX_IP;
use crate::state::{SharedState, Waiter};

/// Whether the call needs no decision: it is allowed for good, or stays in the sandbox.
pub fn lets_pass(shared: &SharedState, destination: SocketAddr) -> bool {
    let target = shared.fake_ips.to_name(destination.into());
    if destination.ip() == SANDBOX_IP || target.port == 0 {
        return true;
    }
    if shared.rules().connect(&target).allowed {
        return !shared.has_once_grants();
    }
    target.host.is_localhost() && !shared.is_for_the_host(&target)
}

/// A refused connection to `localhost` goes on too, and finds only the sandbox's own.
pub async fn decide(
    shared: Arc<SharedState>,
    target: Endpoint,
    is_gone: Arc<AtomicBool>,
    reply: SyncSender<bool>,
) {
    let is_local = target.host.is_localhost();
    let (own, port) = (Arc::clone(&shared), target.port);
    // A test may poll for its own server on a port that the host has in use too.
    let is_own = move || is_local && own.published.is_the_commands(&own, port);
    let is_wanted = is_own.clone();
    let is_waiting = move || !is_gone.load(Relaxed) && !is_wanted();
    let once = shared.ask_about(&target, Waiter { is_waiting, on_wait: || () }).await;
    let may_go_on = match shared.refusal(&target) {
        Some(_) if is_own() => true,
        Some(denial) if is_local => {
            shared.tentative.add_port(&shared, port, denial);
            true
        }
        Some(denial) => {
            shared.refuse(denial);
            false
        }
        None => true,
    };
    let arrival = once.map(|once| shared.expect(target, once));
    let _ = reply.send(may_go_on);
    if let Some(arrival) = arrival {
        arrival.await;
    }
}
