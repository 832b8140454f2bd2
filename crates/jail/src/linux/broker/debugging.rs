//! A process has one tracer. So init lets go of one that a debugger inside asks for.

use std::time::Duration;

use libc::{PTRACE_ATTACH, PTRACE_SEIZE, PTRACE_TRACEME, sock_filter};
use rustix::io::Result;

use super::{Answer, Broker, Caller, View};
use crate::linux::child::message::InitRequest;
use crate::linux::child::tracer::RESTART;
use crate::linux::seccomp::{TO_BROKER, check_argument, when};

/// A process stops at once, unless it is waiting for the debugger itself, as after `vfork`.
const ATTEMPTS: u32 = 2000;
const PAUSE: Duration = Duration::from_micros(500);

/// Hands over the requests that start a trace.
pub fn rule() -> Vec<sock_filter> {
    let starts = [PTRACE_TRACEME as _, PTRACE_ATTACH as _, PTRACE_SEIZE as _];
    check_argument(libc::SYS_ptrace, 0, when(libc::BPF_JEQ, &starts, TO_BROKER))
}

/// It judges nothing: the kernel decides whether the caller may trace.
pub fn ptrace<L>(broker: &Broker<L>, caller: &Caller) -> Result<Answer>
where
    Broker<L>: View,
{
    let is_traced = |thread| {
        let id = broker.id_for_init(thread);
        id.is_some_and(|id| broker.init.ask(InitRequest::Release(id)).is_ok())
    };
    if caller.args[0] == PTRACE_TRACEME as u64 {
        // It can stop for init only on its way out of this call, which it then makes again.
        let own = caller.own_ids(broker.root().is_some())?.1 as i32;
        return if is_traced(own) { Err(RESTART) } else { Ok(Answer::GoOn) };
    }
    caller.may_take_long();
    for _ in (0..ATTEMPTS).take_while(|_| is_traced(caller.int(1))) {
        std::thread::sleep(PAUSE);
    }
    Ok(Answer::GoOn)
}
