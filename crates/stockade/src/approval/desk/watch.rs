//! Brings other processes' changes to desks on which no caller is waiting.

use super::Desk;
use crate::rounds::Rounds;
use crate::store::POLL_INTERVAL;

pub static WATCHED: Rounds<Desk> = Rounds::new(POLL_INTERVAL, |desks| {
    for desk in desks.iter().filter(|desk| desk.owner.is_busy() || desk.awaits(None)) {
        // The session's next call reports a failure.
        let _ = desk.policy();
    }
});
