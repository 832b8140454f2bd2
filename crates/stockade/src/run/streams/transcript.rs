//! What a command wrote to the streams that are not captured, kept to be searched for denials.

use std::sync::{Arc, Mutex};

use stockade_fs::lock;
use stockade_jail::stdio::OutputSink;

use crate::run::capture::Capture;

/// How much of one stream is kept.
const BYTES: u64 = 256 * 1024;

/// The start and the end of one stream. Other threads add to it.
#[derive(Clone)]
pub struct Transcript(Arc<Mutex<Kept>>);

struct Kept {
    whole: Capture,
    /// What [`Transcript::take_new`] has not given yet.
    new: Capture,
}

impl Transcript {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Kept { whole: Capture::new(BYTES), new: Capture::new(BYTES) })))
    }

    pub fn sink(&self) -> OutputSink {
        let kept = self.0.clone();
        Arc::new(move |bytes| {
            let Kept { whole, new } = &mut *lock(&kept);
            whole.push(bytes);
            new.push(bytes);
        })
    }

    /// The lines that have been completed since the last call.
    pub fn take_new(&self) -> String {
        let new = &mut lock(&self.0).new;
        let mut text = new.take().text;
        new.push(text.split_off(text.rfind('\n').map_or(0, |end| end + 1)).as_bytes());
        text
    }

    pub fn finish(&self) -> String {
        lock(&self.0).whole.take().text
    }
}
