//! Listens for questions while a page is open, which shows in that it keeps polling.

use std::sync::mpsc::{self, Sender};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use stockade::Error;
use stockade::front_end::ControlClient;

/// An open page polls every second.
const CLOSED_AFTER: Duration = Duration::from_secs(3);

/// Has the way to the thread that holds the listener.
#[derive(Default)]
pub struct OpenPages(Mutex<Option<Sender<()>>>);

impl OpenPages {
    pub fn note_poll(&self, control: &ControlClient) -> Result<(), Error> {
        let mut holder = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if holder.as_ref().is_some_and(|holder| holder.send(()).is_ok()) {
            return Ok(());
        }
        let (listener, (sender, polls)) = (control.sessions().listen(None)?, mpsc::channel());
        *holder = Some(sender);
        let hold = move || {
            let _listener = listener;
            while polls.recv_timeout(CLOSED_AFTER).is_ok() {}
        };
        std::thread::Builder::new()
            .spawn(hold)
            .map(drop)
            .map_err(super::failed("start a thread".into()))
    }
}
