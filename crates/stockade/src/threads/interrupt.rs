//! Lets an async caller that has gone away end the blocking work done for it.

use std::sync::{Arc, Mutex};

use super::lock;
use crate::{Error, ErrorCode};

/// Raised at most once.
#[derive(Default)]
pub struct Interrupt(Mutex<State>);

#[derive(Default)]
struct State {
    is_raised: bool,
    action: Option<Box<dyn FnOnce() + Send>>,
}

impl Interrupt {
    pub fn is_raised(&self) -> bool {
        lock(&self.0).is_raised
    }

    /// Sets what raising does. If that has happened, it is done now.
    pub fn on_raise(&self, action: impl FnOnce() + Send + 'static) {
        let mut state = lock(&self.0);
        if state.is_raised { action() } else { state.action = Some(Box::new(action)) }
    }
}

struct RaiseOnDrop(Arc<Interrupt>);

impl Drop for RaiseOnDrop {
    fn drop(&mut self) {
        let mut state = lock(&self.0.0);
        state.is_raised = true;
        if let Some(action) = state.action.take() {
            action();
        }
    }
}

/// Does `work` on a thread of its own. Dropping the future raises the interrupt.
pub async fn on_thread<T: Send + 'static>(
    work: impl FnOnce(&Arc<Interrupt>) -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let raise = RaiseOnDrop(Arc::default());
    let interrupt = raise.0.clone();
    let (sender, receiver) = futures_channel::oneshot::channel();
    spawn(move || drop(sender.send(work(&interrupt))))?;
    let result = receiver.await;
    lock(&raise.0.0).action = None;
    result.unwrap_or_else(|_| {
        Err(Error::new(ErrorCode::Io, "the thread that made the call has panicked"))
    })
}

pub fn spawn(work: impl FnOnce() + Send + 'static) -> Result<(), Error> {
    let thread = std::thread::Builder::new().name("stockade".into());
    thread.spawn(work).map(drop).map_err(Error::io("start a thread"))
}
