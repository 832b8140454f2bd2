//! Shows on stderr that a large snapshot is under way.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use stockade::Progress;

use crate::print;

/// A smaller snapshot is over before anybody wonders.
const LARGE_FILES: u64 = 2000;
const LARGE_BYTES: u64 = 256 << 20;

const EVERY: Duration = Duration::from_secs(1);

pub fn show(progress: Progress) {
    static SHOWN: Mutex<Option<Instant>> = Mutex::new(None);
    if (progress.files >= LARGE_FILES || progress.bytes >= LARGE_BYTES)
        && let Ok(mut shown) = SHOWN.try_lock()
        && shown.is_none_or(|shown| shown.elapsed() >= EVERY)
    {
        *shown = Some(Instant::now());
        let (files, mebibytes) = (progress.files, progress.bytes >> 20);
        print::note(&format!("taking a snapshot for undo: {files} files, {mebibytes} MiB so far"));
    }
}
