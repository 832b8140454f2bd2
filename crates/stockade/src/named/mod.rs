//! Sessions that separate processes join by name.
//!
//! A holder process keeps the shared namespaces and serves the network. It runs nothing: a caller
//! borrows the namespaces and supervises its own command, so streams, signals and the terminal are
//! those of any other run.

mod guest;
mod holder;
mod terms;
mod wire;

use std::ffi::OsString;
use std::time::Duration;

pub use self::guest::{Link, join};
pub use self::holder::hold_session;
use crate::Sandbox;

const DEFAULT_IDLE: Duration = Duration::from_secs(600);

/// A `/tmp` and a loopback that commands of one workspace share, whichever process runs them.
#[derive(Clone, Debug)]
#[must_use]
pub struct NamedSession {
    name: String,
    holder: Vec<OsString>,
    idle: Duration,
}

impl NamedSession {
    /// `holder` is a program, with its arguments, that calls [`hold_session`] and does nothing
    /// else, such as `["stockade", "hold"]`. It is started if nobody holds the session.
    pub fn new(
        name: impl Into<String>,
        holder: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        let holder = holder.into_iter().map(Into::into).collect();
        Self { name: name.into(), holder, idle: DEFAULT_IDLE }
    }

    /// How long the session outlasts its last command. The default is ten minutes.
    pub fn idle(self, idle: Duration) -> Self {
        Self { idle, ..self }
    }
}

impl Sandbox {
    /// Runs commands in a named session, and records them.
    pub fn session(self, session: NamedSession) -> Self {
        Self { named: Some(session), ..self.record() }
    }
}
