//! Stands in for the watch where there is no inotify: it looks at everything, now and then.
//!
//! That is on macOS, whose rules hold for a path whichever file has it, so nothing is masked again.

pub(crate) mod lookout;
#[cfg(test)]
mod tests;
mod ticker;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use self::ticker::Ticker;
use crate::Result;
use crate::guard::{Reapply, Run};
use crate::sweep::Moment;

const PAUSE: Duration = Duration::from_millis(100);

/// Sweeps are spaced so that they take at most this fraction of the time.
const DUTY: u32 = 8;

pub(crate) struct Watch {
    ticker: Ticker,
    next_sweep: Instant,
}

impl Watch {
    pub fn new() -> io::Result<Self> {
        Ok(Self { ticker: Ticker::new(PAUSE)?, next_sweep: Instant::now() })
    }

    pub fn on_events(&mut self, run: &mut Run, _: &mut Reapply<'_>) -> Result<()> {
        self.read_events(run);
        let start = Instant::now();
        if start < self.next_sweep || run.sweep.baseline.area.roots.is_empty() {
            return Ok(());
        }
        run.survey.refresh();
        run.forget_moved()?;
        // The command can pull a file from under a repair. The next sweep, or the last, tries again.
        drop(run.sweep.run(&mut run.survey, Moment::Running));
        self.next_sweep = Instant::now() + start.elapsed() * DUTY;
        Ok(())
    }

    pub fn read_events(&mut self, _: &mut Run) {
        self.ticker.clear();
    }
}

impl AsFd for Watch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.ticker.as_fd()
    }
}
