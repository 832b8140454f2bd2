//! The traits through which the crates above hear of a command's system calls, and decide them.

pub mod judge;
pub mod network;
pub mod observer;
pub mod recorder;
pub mod requester;
pub mod secret_tracker;

use std::sync::Arc;

use self::judge::Judge;
use self::observer::PathObserver;
use self::recorder::Recorder;
use self::requester::GrantRequester;
use self::secret_tracker::SecretTracker;
use crate::stdio::OutputSink;

/// Who hears of a command's system calls.
#[derive(Default)]
pub struct Handlers {
    /// Is told of the paths of each call that the broker refuses. With [`traces`](crate::BuildContext::traces), of
    /// each path that the command names.
    pub observer: Option<Box<dyn PathObserver>>,
    /// Is asked about each denial that the observer finds, before that stands.
    pub requester: Option<Arc<dyn GrantRequester>>,
    /// Is asked about each write, if there is a broker.
    pub judge: Option<Arc<dyn Judge>>,
    /// Is given each change of the host's files to make, likewise.
    pub recorder: Option<Arc<dyn Recorder>>,
    /// Is asked about secrets that appear during the run, likewise.
    pub secrets: Option<Arc<dyn SecretTracker>>,
    /// Is given what each process writes to its stderr, likewise.
    pub stderr: Option<OutputSink>,
}
