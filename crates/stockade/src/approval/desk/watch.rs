//! One thread that brings other processes' changes to desks on which no caller is waiting.

use std::sync::{Arc, Mutex, Weak};

use super::Desk;
use crate::lock::lock;
use crate::store::POLL_INTERVAL;
use crate::{Error, interrupt};

/// The thread runs while this isn't empty.
static WATCHED: Mutex<Vec<Weak<Desk>>> = Mutex::new(Vec::new());

pub fn add(desk: &Arc<Desk>) -> Result<(), Error> {
    let mut watched = lock(&WATCHED);
    if watched.is_empty() {
        interrupt::spawn(watch)?;
    }
    watched.push(Arc::downgrade(desk));
    Ok(())
}

fn watch() {
    loop {
        std::thread::sleep(POLL_INTERVAL);
        let mut watched = lock(&WATCHED);
        watched.retain(|desk| desk.strong_count() > 0);
        if watched.is_empty() {
            return;
        }
        let desks: Vec<_> = watched.iter().filter_map(Weak::upgrade).collect();
        drop(watched);
        for desk in desks.iter().filter(|desk| desk.owner.is_busy() || desk.awaits(None)) {
            // The session's next call reports a failure.
            let _ = desk.policy();
        }
    }
}
