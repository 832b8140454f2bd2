//! Ends a run whose processes go on as another.

use super::step::OpenStep;
use super::{Ended, Recording};
use crate::Result;
use crate::scan::Scan;
use crate::store::StepHeader;

impl Recording {
    /// Ends the run so far. What follows is the background job `id`, with the files that are open.
    pub fn hand_over(&mut self, id: &str, command: &str) -> Result<Ended> {
        let state = &mut *self.shared.state();
        let (step, open) = self.shared.finish_step(state, false);
        let was_scanned = self.scan.is_some();
        let ended = state.end(step, self.scan.take());
        let (id, command, started) = (id.into(), command.into(), stockade_fs::now());
        let mut header =
            StepHeader { id, step: 1, command, started, is_background: true, ..Default::default() };
        let config = state.step.config.clone();
        self.scan = was_scanned.then(|| Scan::begin(&config, &mut header, &|_| {})).transpose()?;
        state.step = OpenStep::new(config, header);
        open.iter().for_each(|name| state.step.reopen(name));
        if was_scanned || !open.is_empty() {
            state.step.journal.flush();
        }
        ended
    }
}
