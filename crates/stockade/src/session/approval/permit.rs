//! The proof that a call may run. Only this module's parent can make one.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::audit::AuditedCall;
use crate::threads::interrupt::Interrupt;

/// A call's approval, which holds until its session's generation changes.
#[derive(Debug)]
pub struct Approval {
    pub(super) generation: u64,
    pub(in crate::session) call: AuditedCall,
}

/// An approval that has been spent. No tool runs without one.
pub struct Permit {
    /// Is set by the session's next abort, or by its end.
    pub(super) is_aborted: Arc<AtomicBool>,
    pub(super) interrupt: Arc<Interrupt>,
}

impl Permit {
    /// Call it once an abort can find the call's command. `cancel` is called now if there has been
    /// one since the permit was given, and else if the caller goes away.
    pub(crate) fn on_cancel(self, cancel: impl FnOnce() + Send + 'static) {
        match self.is_aborted.load(Ordering::SeqCst) {
            true => cancel(),
            false => self.interrupt.on_raise(cancel),
        }
    }
}
