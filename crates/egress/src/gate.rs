//! What every connection shares, and the check that each must pass.

use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use stockade_policy::network::{Endpoint, Network};
use stockade_policy::{Decision, Denial};
use tokio::sync::watch;

use crate::Hooks;
use crate::inbound::{Doors, Observer};
use crate::outbound::Outside;
use crate::secret::Secrets;
use crate::traffic::Ledger;

pub struct Gate {
    pub rules: watch::Sender<Arc<Network>>,
    pub hooks: Hooks,
    pub doors: Doors,
    pub observer: Option<Observer>,
    pub outside: Outside,
    pub secrets: Secrets,
    pub ledger: Ledger,
}

/// Why a client doesn't get its connection.
#[derive(Debug)]
pub enum Failure {
    Refused(Denial),
    /// It is allowed, but can't be reached. The text is shown to the client.
    Unreachable(String),
}

impl Gate {
    pub fn new(
        rules: Network,
        hooks: Hooks,
        doors: Doors,
        observer: Option<Observer>,
        outside: Outside,
        secrets: Secrets,
    ) -> Self {
        let rules = watch::Sender::new(Arc::new(rules));
        Self { rules, hooks, doors, observer, outside, secrets, ledger: Ledger::default() }
    }

    pub fn rules(&self) -> Arc<Network> {
        Arc::clone(&self.rules.borrow())
    }

    /// Reports the refusal, if `target` is refused.
    pub fn check(&self, target: &Endpoint) -> Result<(), Failure> {
        self.obey(self.rules().connect(target), target)
    }

    pub fn obey(&self, verdict: Decision, target: &Endpoint) -> Result<(), Failure> {
        target.denial(verdict).map_or(Ok(()), |denial| Err(self.refuse(denial)))
    }

    pub fn refuse(&self, denial: Denial) -> Failure {
        (self.hooks.denied)(denial.clone());
        Failure::Refused(denial)
    }
}

/// One client's connection. It remembers where it leads, to be judged again when the rules change.
pub struct Visit {
    pub gate: Arc<Gate>,
    leads_to: Mutex<Option<(Endpoint, Option<IpAddr>)>>,
}

impl Visit {
    pub fn new(gate: Arc<Gate>) -> Self {
        Self { gate, leads_to: Mutex::default() }
    }

    pub fn leads_to(&self, target: &Endpoint, address: Option<IpAddr>) {
        *lock(&self.leads_to) = Some((target.clone(), address));
    }

    pub fn is_allowed(&self) -> bool {
        match &*lock(&self.leads_to) {
            Some((target, Some(at))) => self.gate.rules().connect_at(target, *at, false).allowed,
            Some((target, None)) => self.gate.rules().connect(target).allowed,
            None => true,
        }
    }
}

/// No lock here guards a state that a panic could leave half made.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
