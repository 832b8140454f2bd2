//! What the broker asks before a refusal stands.

use stockade_policy::Denial;

use crate::Call;

/// A call of the command's that is being held back.
pub trait HeldCall {
    /// Has other threads serve the other calls. Call it before waiting for long.
    fn begin_wait(&self);
    /// False once its process has ended, or has a signal to act on.
    fn is_waiting(&self) -> bool;
}

/// Can have a refused path granted. It is called on the broker's threads, with no lock held.
pub trait GrantRequester: Send + Sync {
    /// Whether the sandbox has been widened for this call, so that it should be tried again.
    fn request(
        self: std::sync::Arc<Self>,
        call: &Call,
        denial: &Denial,
        held: &dyn HeldCall,
    ) -> bool;
}
