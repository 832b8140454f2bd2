//! Compiles a resolved policy to a plain list of operations, and carries the list out.
//!
//! This is the one crate with `unsafe` code.

mod backend;
mod cancel;
mod check;
mod discarded;
mod error;
mod fallback;
mod handlers;
pub mod ids;
mod launch;
mod layer_lease;
mod layers;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(target_os = "macos", test))]
#[cfg_attr(
    not(target_os = "macos"),
    allow(dead_code, unused_imports, reason = "built for its tests")
)]
mod macos;
mod monitor;
pub mod seatbelt;
mod session_home;
pub mod socket;
mod spelling;
pub mod stdio;
mod wrapped;

pub use backend::{
    Backend, BuildContext, Features, Network, OverlayLayers, PendingSandbox, Relay,
    SharedResources, TemporaryNames,
};
pub use cancel::Cancel;
pub use check::Check;
pub use error::Error;
pub use fallback::{fall_back, is_fallback, no_mounts_over_aliases};
pub use handlers::Handlers;
pub use handlers::judge::{Change, Judge, NO_BROKER, Opening, PrivateCopy, Source, Verdict, Write};
pub use handlers::network::NetworkObserver;
pub use handlers::observer::{Call, PathObserver, Purpose};
pub use handlers::recorder::{CALL_BEGINS, CALL_ENDS, Operation, Recorder};
pub use handlers::requester::{GrantRequester, HeldCall};
pub use handlers::secret_tracker::{Gone, Mask, SavePart, SecretTracker};
pub use launch::{EXTRA_FD, Ending, Launch, Outcome, Role, Usage, make_arguments_public};
pub use layer_lease::{LayerLease, first_free_layer, reclaim as reclaim_layers};
#[cfg(target_os = "linux")]
use linux as native;
#[cfg(target_os = "linux")]
pub use linux::{GroupWitness, SignalState, Waiter, inherited_from};
#[cfg(target_os = "macos")]
use macos as native;
pub use monitor::confinement::{Confinement, PolicySwitch, PrivateFiles};
pub use monitor::signals::{Signals, with_signals_blocked};
pub use monitor::{Event, Monitor};
pub use native::{
    Layer, best_level, built_in, clear_var_tmp, detach, has_writer, mount_overlay, probe,
    without_sigpipe,
};
pub use session_home::{HomeHandlers, SessionHome, is_pinned};
pub use spelling::stored_spelling;
pub use wrapped::{Wrapper, Wrapping};
