//! Keeps the System V calls to the commands' [own objects](crate::linux::basic::system_v).
//!
//! An id is in a register, so a call on one of those can go on.

use libc::{IPC_INFO, IPC_RMID, IPC_SET, IPC_STAT};
use rustix::io::{Errno, Result};

use super::{Basic, BasicView};
use crate::linux::basic::system_v::Kind::{self, Memory, Queue, Semaphores};
use crate::linux::broker::{Answer, Caller, Calls};

pub const CALLS: &Calls<BasicView> = &[
    (libc::SYS_shmget, |b, c| b.get_object(Memory, c, (c.args[1], c.int(2)))),
    (libc::SYS_semget, |b, c| b.get_object(Semaphores, c, (c.args[1], c.int(2)))),
    (libc::SYS_msgget, |b, c| b.get_object(Queue, c, (0, c.int(1)))),
    (libc::SYS_shmctl, |b, c| b.control_object(Memory, c, 1)),
    (libc::SYS_semctl, |b, c| b.control_object(Semaphores, c, 2)),
    (libc::SYS_msgctl, |b, c| b.control_object(Queue, c, 1)),
    (libc::SYS_shmat, |b, c| b.only_own(Memory, c)),
    (libc::SYS_semop, |b, c| b.only_own(Semaphores, c)),
    (libc::SYS_semtimedop, |b, c| b.only_own(Semaphores, c)),
    (libc::SYS_msgsnd, |b, c| b.only_own(Queue, c)),
    (libc::SYS_msgrcv, |b, c| b.only_own(Queue, c)),
];

const SHM_INFO: i32 = 14;
const SHM_INFO_BYTES: usize = 48;

impl Basic {
    fn get_object(&self, kind: Kind, caller: &Caller, (size, flags): (u64, i32)) -> Result<Answer> {
        self.level.shared.claims.get_object(kind, caller.int(0), size, flags).map(Answer::Number)
    }

    fn only_own(&self, kind: Kind, caller: &Caller) -> Result<Answer> {
        let object = self.level.shared.claims.object(kind, caller.int(0));
        object.map(|_| Answer::GoOn).ok_or(Errno::INVAL)
    }

    /// The request is in argument `index`, and its buffer in the next.
    fn control_object(&self, kind: Kind, caller: &Caller, index: usize) -> Result<Answer> {
        let claims = &self.level.shared.claims;
        let object = || claims.object(kind, caller.int(0)).ok_or(Errno::INVAL);
        let fill = |bytes: &[u8]| caller.put(index + 1, bytes).map(|()| Answer::Done);
        match (kind, caller.int(index)) {
            (_, IPC_RMID) => claims.remove_object(object()?).map(|()| Answer::Done),
            (_, IPC_STAT) => fill(&object()?.status()?),
            (_, IPC_SET)
            | (Memory, libc::SHM_LOCK | libc::SHM_UNLOCK)
            | (Semaphores, libc::GETPID..=libc::SETALL) => self.only_own(kind, caller),
            // It tells of the kernel's limits.
            (_, IPC_INFO) => Ok(Answer::GoOn),
            // These count the host's objects too.
            (Memory, SHM_INFO) => fill(&[0; SHM_INFO_BYTES]),
            (Semaphores, libc::SEM_INFO) => fill(&[0; size_of::<libc::seminfo>()]),
            (Queue, libc::MSG_INFO) => fill(&[0; size_of::<libc::msginfo>()]),
            // The rest take a place in the host's table for an id.
            _ => Err(Errno::INVAL),
        }
    }
}
