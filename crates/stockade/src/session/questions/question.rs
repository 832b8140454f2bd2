//! When a grant is waited for, and when it is refused at once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::ApprovalRequest;
use crate::ask::Reply;
use crate::session::store::Store;

/// After a no, or no answer, the same grant is refused at once for this long. It doubles each time.
pub const QUIET: Duration = Duration::from_secs(60);
/// No wait is longer, which keeps every deadline in the clock's range.
const MAX_WAIT: Duration = Duration::from_secs(365 * 24 * 3600);

/// All that has been asked about one grant.
pub struct Question {
    /// The request whose answer has not been taken.
    pub request: Option<(ApprovalRequest, Arc<dyn Store>)>,
    pub wait_until: Instant,
    pub quiet_until: Instant,
    /// Whether the audit trail says so of the latest wait.
    pub has_timed_out: bool,
    /// How often it has been asked since the last yes.
    pub rounds: u32,
    pub polled: Instant,
    /// When the run was last known to have taken the grant.
    pub followed: Option<Instant>,
    /// How many answers it has had, and the latest.
    pub answers: (u64, Reply),
}

impl Question {
    pub fn new() -> Self {
        let now = Instant::now();
        Self {
            request: None,
            wait_until: now,
            quiet_until: now,
            has_timed_out: false,
            rounds: 0,
            polled: now,
            followed: None,
            answers: (0, Reply::No),
        }
    }

    pub fn wait(&mut self, time: Duration) {
        self.has_timed_out = false;
        self.wait_until = Instant::now() + time.min(MAX_WAIT);
        self.quiet_until = self.wait_until + QUIET * (1 << self.rounds.saturating_sub(1).min(6));
    }

    pub fn settle(&mut self, reply: Reply) -> Reply {
        self.wait(Duration::ZERO);
        if reply != Reply::No {
            (self.rounds, self.quiet_until) = (0, self.wait_until);
        }
        self.answers = (self.answers.0 + 1, reply);
        reply
    }
}
