//! Reads what each process writes to its stderr, which may be a terminal that nothing else can read.
//!
//! The command then makes the write itself, to the descriptor that it really has. Stdout is left
//! alone, since bulk output would pay for each write.

use libc::{BPF_JEQ, STDERR_FILENO, SYS_write, SYS_writev, sock_filter};

use super::{Broker, Caller, read_memory};
use crate::linux::seccomp::{TO_BROKER, check_argument, when};

/// Of one buffer. No message is longer.
const MAX_BYTES: u64 = 8192;
/// Of one `writev`.
const MAX_BUFFERS: u64 = 8;

/// The filter's rule that hands those writes over.
pub fn rule() -> Vec<sock_filter> {
    let to_stderr = || when(BPF_JEQ, &[STDERR_FILENO as u32], TO_BROKER);
    [SYS_write, SYS_writev].map(|call| check_argument(call, 0, to_stderr())).concat()
}

impl<L> Broker<L> {
    /// Tells whether the call is such a write.
    pub(super) fn tap_stderr(&self, caller: &Caller) -> bool {
        let [_, address, count, ..] = caller.args;
        if caller.int(0) != STDERR_FILENO {
            return false;
        }
        let read = |address, length: u64| {
            let mut bytes = vec![0; length.min(MAX_BYTES) as usize];
            let count = caller.validate(read_memory(caller.thread, address, &mut bytes));
            bytes.truncate(count.unwrap_or(0));
            bytes
        };
        let text = match caller.number {
            libc::SYS_write => read(address, count),
            libc::SYS_writev => {
                let vectors = read(address, count.min(MAX_BUFFERS) * 16);
                let (pairs, _) = vectors.as_chunks::<8>().0.as_chunks::<2>();
                let buffers = pairs.iter().map(|pair| pair.map(u64::from_ne_bytes));
                buffers.flat_map(|[address, length]| read(address, length)).collect()
            }
            _ => return false,
        };
        if let Some(sink) = &self.stderr {
            sink(&text);
        }
        true
    }
}
