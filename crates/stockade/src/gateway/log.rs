//! Keeps a proxy's denials and warnings until a report takes them.

use std::sync::Mutex;

use stockade_fs::lock;
use stockade_policy::Denial;

use crate::denials::record;
use crate::sandbox::WarningObserver;

/// No report lists more.
const MAX_WARNINGS: usize = 20;

pub struct Log {
    denials: Mutex<Vec<Denial>>,
    /// Each warning so far, and whether it has been taken. None is given twice.
    warnings: Mutex<Vec<(String, bool)>>,
    observer: Option<WarningObserver>,
}

impl Log {
    pub fn new(observer: Option<WarningObserver>) -> Self {
        Self { denials: Mutex::default(), warnings: Mutex::default(), observer }
    }

    pub fn deny(&self, denial: Denial) {
        record(&mut lock(&self.denials), denial);
    }

    pub fn warn(&self, warning: String) {
        let mut warnings = lock(&self.warnings);
        let waiting = warnings.iter().filter(|(_, is_taken)| !is_taken).count();
        if waiting < MAX_WARNINGS && !warnings.iter().any(|(known, _)| *known == warning) {
            if let Some(observer) = &self.observer {
                observer.0(&warning);
            }
            warnings.push((warning, false));
        }
    }

    /// What [`Self::take`] would give.
    pub fn peek(&self) -> (Vec<Denial>, Vec<String>) {
        let warnings = lock(&self.warnings);
        let waiting = warnings.iter().filter(|(_, is_taken)| !is_taken);
        (lock(&self.denials).clone(), waiting.map(|(warning, _)| warning.clone()).collect())
    }

    pub fn take(&self) -> (Vec<Denial>, Vec<String>) {
        let take = |(warning, is_taken): &mut (String, bool)| {
            (!std::mem::replace(is_taken, true)).then(|| warning.clone())
        };
        let warnings = lock(&self.warnings).iter_mut().filter_map(take).collect();
        (std::mem::take(&mut lock(&self.denials)), warnings)
    }
}
