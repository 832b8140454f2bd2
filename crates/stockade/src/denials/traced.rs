//! Denials among the system calls that `--trace` sees.

use std::collections::HashSet;
use std::sync::mpsc;

use stockade_jail::{Call, PathObserver, Purpose};
use stockade_policy::files::{Access, Effect};
use stockade_policy::{Denial, Evidence, Policy};

use super::{FailureKind, MAX_DENIALS, confirm};
use crate::host::RealHost;

/// An observer for the jail, and where its denials arrive.
pub fn observer(policy: Policy) -> (PathObserver, mpsc::Receiver<Denial>) {
    let (sender, receiver) = mpsc::channel();
    let (host, mut told) = (RealHost::without_variables(), HashSet::new());
    let observe = move |call: &Call| {
        if let Some(denial) = judge(&host, &policy, call)
            && told.len() < MAX_DENIALS
            && told.insert((denial.operation, denial.target.clone()))
        {
            let _ = sender.send(denial);
        }
    };
    (Box::new(observe), receiver)
}

/// The denial, if the policy refuses this call and the host would not have.
pub fn judge(host: &RealHost, policy: &Policy, call: &Call) -> Option<Denial> {
    let access = match call.purpose {
        Purpose::Look | Purpose::Read => Access::Read,
        Purpose::Write | Purpose::Create => Access::Write,
        Purpose::Remove => Access::Remove,
    };
    host.clear_cache();
    let (denial, failures) = confirm(host, policy, access, &call.path, Evidence::Observed)?;
    let is_there = call.finds(&call.path);
    // The private folders hold files of the command's own, and the folders that lead to the grants.
    let is_private = matches!(
        policy.files.effect_at(&call.path),
        Some(Effect::Temporary | Effect::Discarded | Effect::Generated(_))
    );
    let succeeds = match call.purpose {
        Purpose::Look => is_there,
        Purpose::Read => is_there && failures == [FailureKind::Absent],
        // `mkdir -p` tries each folder on the way.
        Purpose::Create if is_there => true,
        Purpose::Create | Purpose::Write | Purpose::Remove => {
            is_private
                && !policy.files.would_lose(&call.path)
                && call.path.parent().is_some_and(|folder| call.finds(folder))
        }
    };
    (!succeeds).then_some(denial)
}
