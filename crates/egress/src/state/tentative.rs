//! Holds back the denials that a command's next call may correct.
//!
//! A look-up is mostly followed by a connection, which shows the port. A connection to a port that
//! the host has in use may be followed by the command's own server on it.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use stockade_fs::lock;
use stockade_policy::Denial;
use stockade_policy::network::Host;

use super::SharedState;
use crate::limits;

const HOLD_TIME: Duration = Duration::from_secs(1);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    LookUp(Host),
    Port(u16),
}

/// An entry with no denial has been reported, or corrected.
#[derive(Default)]
pub struct TentativeDenials(Mutex<BTreeMap<Subject, Option<(Denial, Instant)>>>);

impl TentativeDenials {
    pub fn add_look_up(&self, shared: &SharedState, host: &Host, denial: Denial) {
        self.add(shared, Subject::LookUp(host.clone()), denial);
    }

    pub fn add_port(&self, shared: &SharedState, port: u16, denial: Denial) {
        self.add(shared, Subject::Port(port), denial);
    }

    fn add(&self, shared: &SharedState, subject: Subject, denial: Denial) {
        let mut held = lock(&self.0);
        if held.len() < limits::TENTATIVE_DENIALS || held.contains_key(&subject) {
            held.entry(subject).or_insert(Some((denial, Instant::now())));
        } else {
            shared.refuse(denial);
        }
    }

    pub fn withdraw_look_up(&self, host: &Host) {
        lock(&self.0).entry(Subject::LookUp(host.clone())).and_modify(|held| *held = None);
    }

    pub fn withdraw_port(&self, port: u16) {
        lock(&self.0).remove(&Subject::Port(port));
    }

    /// Reports those that have waited long enough, or all if the command `has_ended`.
    pub fn flush(&self, shared: &SharedState, has_ended: bool) {
        let mut held = lock(&self.0);
        let is_due = |(_, at): &mut (Denial, Instant)| has_ended || at.elapsed() >= HOLD_TIME;
        for (denial, _) in held.values_mut().filter_map(|held| held.take_if(is_due)) {
            shared.refuse(denial);
        }
        if has_ended {
            held.clear();
        }
    }
}
