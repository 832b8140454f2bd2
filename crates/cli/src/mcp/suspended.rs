//! Calls that wait for the client to come back with an answer.
//!
//! The `requestState` that the client holds is a random name for a call that stays here. It carries
//! nothing that could be altered, and taking the call spends it.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rmcp::ErrorData;
use rmcp::model::CallToolRequestParams;
use stockade::{ApprovalRequest, Error};

use super::call::Call;
use super::failed;

/// A client need never come back. Past this many, the oldest call is withdrawn.
const MAX_CALLS: usize = 64;

#[derive(Default)]
pub struct SuspendedCalls(Mutex<VecDeque<Entry>>);

struct Entry {
    state: String,
    call: Call,
    request: ApprovalRequest,
    params: CallToolRequestParams,
}

impl SuspendedCalls {
    /// Gives the state that takes the call up again.
    pub fn put(
        &self,
        call: Call,
        request: ApprovalRequest,
        params: CallToolRequestParams,
    ) -> Result<String, Error> {
        let mut random = [0; 32];
        getrandom::fill(&mut random).map_err(failed("get random bytes"))?;
        let state = BASE64_URL_SAFE_NO_PAD.encode(random);
        let mut entries = self.entries();
        if entries.len() == MAX_CALLS {
            entries.pop_front();
        }
        entries.push_back(Entry { state: state.clone(), call, request, params });
        Ok(state)
    }

    /// The retry must name the same tool with the same arguments.
    pub fn take(
        &self,
        state: &str,
        retry: &CallToolRequestParams,
    ) -> Result<(Call, ApprovalRequest), ErrorData> {
        let mut entries = self.entries();
        let found = entries.iter().position(|Entry { state: given, params, .. }| {
            given == state && params.name == retry.name && params.arguments == retry.arguments
        });
        let entry = found.and_then(|at| entries.remove(at)).ok_or_else(|| {
            let message = "requestState is unknown, used already or another call's; \
                           make the call again without it";
            ErrorData::invalid_params(message, None)
        })?;
        Ok((entry.call, entry.request))
    }

    fn entries(&self) -> MutexGuard<'_, VecDeque<Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
