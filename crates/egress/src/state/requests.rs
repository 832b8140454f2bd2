//! Holds requests, and connections that carry more than requests, to the request rules.

use std::io;

use stockade_fs::lock;
use stockade_policy::network::{Endpoint, Network, RequestLine};

use super::{ConnectError, Connection, Reply, SharedState};

/// What a connection carries once the proxy reads no more requests from it.
pub enum Passage {
    Bytes,
    WebSocket(RequestLine),
    /// A WebSocket that a person allowed this once.
    Approved,
}

impl Passage {
    pub(super) fn is_allowed(&self, rules: &Network, target: &Endpoint) -> bool {
        match self {
            Self::Bytes => !rules.judges(target),
            Self::WebSocket(request) => rules.request(request).allowed,
            Self::Approved => true,
        }
    }
}

impl SharedState {
    /// Whether the proxy must read the requests for `target`.
    pub fn inspects(&self, target: &Endpoint) -> bool {
        self.secrets.has_any_for(target) || self.rules().judges(target)
    }

    /// Reports a connection whose requests can't be read, for the reason `why`.
    pub fn refuse_passage(&self, target: &Endpoint, why: &str) -> ConnectError {
        let mut denial = self.rules().refused_passage(target, why);
        if self.secrets.has_any_for(target) {
            denial.grant = None;
        }
        self.refuse(denial)
    }
}

impl Connection {
    /// Fails if the rules, as they are by now, don't allow it.
    pub fn open_passage(&self, passage: Passage) -> io::Result<()> {
        *lock(&self.passage) = Some(passage);
        if self.is_allowed() { Ok(()) } else { Err(io::ErrorKind::PermissionDenied.into()) }
    }

    /// Judges `request`, and gives a person the chance to allow it. True if they did so just this
    /// once. `note` follows the rule of a denial.
    pub async fn admit(&self, request: &RequestLine, note: &str) -> Result<bool, ConnectError> {
        let refusal = || {
            let mut denial = request.denial(self.shared.rules().request(request))?;
            denial.rule.push_str(note);
            Some(denial)
        };
        let Some(denial) = refusal() else { return Ok(false) };
        let reply = Box::pin(self.shared.ask(denial, self.waiter())).await;
        match refusal() {
            None => Ok(false),
            // A deny may have come meanwhile, and has no grant.
            Some(denial) if reply == Reply::Once && denial.grant.is_some() => Ok(true),
            Some(denial) => Err(self.shared.refuse(denial)),
        }
    }
}
