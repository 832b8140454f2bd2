//! One command's path: [`Prepared`] decides and confines, [`launch`] starts it, and [`Execution`]
//! supervises it and reports.

mod agent_hooks;
mod capture;
mod events;
mod execution;
mod fallback;
mod git_wrapper;
mod guard;
mod lasting;
mod launch;
mod leftovers;
mod live;
mod live_files;
mod prepared;
mod remotes;
mod requester;
mod shared;
mod spare;
mod streams;

use std::sync::Arc;

use stockade_jail::Cancel;

pub use self::events::EventStream;
pub use self::execution::Execution;
pub use self::fallback::at_best_level;
pub use self::launch::{RunKind, launch};
pub use self::prepared::Prepared;
pub use self::shared::{Opened, Shared, Unshared};
pub use self::spare::Spare;
pub use self::streams::needs_broker;
use crate::{Command, Error, Sandbox};

/// Starts a command outside a [`Session`](crate::Session), in the sandbox that is `ready` if any.
pub fn start(
    sandbox: &Sandbox,
    command: &Command,
    (shared, mut ready): (&dyn Shared, Option<Prepared>),
) -> Result<Execution, Error> {
    let mut prepare = || ready.take().map_or_else(|| Prepared::new(sandbox, command, shared), Ok);
    at_best_level(|| launch(command, RunKind::Standalone, &mut prepare))
}

/// What [`Execution::wait`] can be cancelled through.
pub fn new_cancel() -> Result<Arc<Cancel>, Error> {
    Cancel::new().map(Arc::new).map_err(Error::io("create a descriptor"))
}
