//! Tells the observer of a command's sockets. The command makes each call itself, in its own network.

use std::sync::Arc;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_W, sock_filter};
use rustix::io::Result;

use crate::NetworkObserver;
use crate::linux::broker::{Answer, Caller, sockets};
use crate::linux::seccomp::{self, TO_BROKER, check_argument, instruction, when, when_call};

const ADDRESSED: [libc::c_long; 3] = [libc::SYS_connect, libc::SYS_bind, libc::SYS_listen];

/// `filter`, which then hands these calls over too.
pub fn add_to(filter: Vec<sock_filter>) -> Vec<sock_filter> {
    // A resolver asks netlink for the interfaces, and may send its query with no `connect`.
    let families = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK].map(|it| it as u32);
    let mut of_family = vec![instruction(BPF_LD | BPF_W | BPF_ABS, seccomp::argument(0), 0, 0)];
    of_family.extend(when(BPF_JEQ, &families, TO_BROKER));
    // `SOCK_RAW` has this bit too.
    let (test, datagram) = (BPF_JMP | BPF_JSET | BPF_K, libc::SOCK_DGRAM as u32);
    let check = [vec![instruction(test, datagram, 0, of_family.len())], of_family].concat();
    let rules = [check_argument(libc::SYS_socket, 1, check), when_call(&ADDRESSED, TO_BROKER)];
    seccomp::chain(seccomp::program(&rules), filter)
}

/// None for any other call.
pub fn answer(observer: &Arc<dyn NetworkObserver>, caller: &Caller) -> Option<Result<Answer>> {
    let address = || sockets::inet_address(&sockets::address_bytes(caller).ok()?);
    match caller.number {
        libc::SYS_socket => observer.prepare(),
        libc::SYS_connect => {
            if let Some(to) = address().filter(|&to| !observer.lets_pass(to) && is_tcp(caller)) {
                let go_on = || Ok(Answer::GoOn);
                return Some(sockets::await_decision(caller, observer.clone(), to, go_on));
            }
        }
        libc::SYS_bind => {
            if let Some(at) = address().filter(|at| at.port() != 0 && is_tcp(caller)) {
                observer.serves(at.port(), true);
            }
        }
        libc::SYS_listen => {
            if let Ok(socket) = sockets::borrow(caller) {
                sockets::note_listener(&**observer, &socket);
            }
        }
        _ => return None,
    }
    Some(Ok(Answer::GoOn))
}

fn is_tcp(caller: &Caller) -> bool {
    sockets::protocol(caller).is_some_and(|name| name.starts_with("TCP"))
}
