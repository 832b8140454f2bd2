//! Ties requests and events to the call that caused them, among many at once.

use std::sync::Arc;

use super::Session;
use crate::{ApprovalRequest, Event};

pub type Watcher = Arc<dyn Fn(Notice<'_>) + Send + Sync>;

/// What a [watched](Session::watched) call is doing.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Notice<'a> {
    /// It waits for an answer to this request.
    Asked(&'a ApprovalRequest),
    /// Its foreground command did this.
    Event(&'a Event),
}

impl Session {
    /// The same session. Calls made through this handle and its clones also tell `watcher` what they
    /// are doing, on the thread that makes the call.
    #[doc(hidden)]
    pub fn watched(&self, watcher: impl Fn(Notice<'_>) + Send + Sync + 'static) -> Self {
        Self(self.0.clone(), Some(Arc::new(watcher)))
    }

    pub(super) fn tell(&self, notice: Notice<'_>) {
        self.1.iter().for_each(|watcher| watcher(notice));
    }
}
