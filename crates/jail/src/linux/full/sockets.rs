//! Tells the observer of a command's sockets.

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_JSET, BPF_K, BPF_LD, BPF_W, sock_filter};
use rustix::io::Result;

use super::broker::Full;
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

impl Full {
    /// Gives an answer only to a connection that has to wait for a decision.
    pub(super) fn observe_sockets(&self, caller: &Caller) -> Option<Result<Answer>> {
        let observer = self.level.network.as_ref()?;
        let address = || sockets::inet_address(&sockets::address_bytes(caller).ok()?);
        match caller.number {
            libc::SYS_socket => observer.prepare(),
            libc::SYS_connect => {
                let to = address().filter(|&to| !observer.lets_pass(to) && is_tcp(caller))?;
                let wait =
                    |(connect, _)| sockets::await_decision(caller, observer.clone(), to, connect);
                return Some(self.connection(caller).and_then(wait));
            }
            libc::SYS_bind => {
                observer
                    .serves(address().filter(|at| at.port() != 0 && is_tcp(caller))?.port(), true);
            }
            libc::SYS_listen => sockets::note_listener(&**observer, &sockets::borrow(caller).ok()?),
            _ => {}
        }
        None
    }
}

fn is_tcp(caller: &Caller) -> bool {
    sockets::protocol(caller).is_some_and(|name| name.starts_with("TCP"))
}
