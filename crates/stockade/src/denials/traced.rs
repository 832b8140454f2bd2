//! Denials among the system calls that the broker refuses, or that `--trace` sees.

use std::collections::HashSet;
use std::sync::{Arc, mpsc};

use stockade_jail::{Call, PathObserver, Purpose};
use stockade_policy::files::{Access, Effect};
use stockade_policy::{Denial, Evidence, Host, Policy};

use super::relevance::{self, NO_FOLDER_NOTE, is_temporary_name};
use super::{FailureKind, MAX_DENIALS, confirm};
use crate::host::RealHost;

/// An observer for the jail, and where its denials arrive. It is given the `policy` in force.
pub fn observer(
    policy: impl Fn() -> Arc<Policy> + Send + 'static,
) -> (PathObserver, mpsc::Receiver<Denial>) {
    let (sender, receiver) = mpsc::channel();
    let (host, mut told) = (RealHost::without_variables(), <[_; 3]>::default());
    let observe = move |call: &Call| {
        let policy = policy();
        let Some(denial) = judge(&host, &policy, call) else { return };
        // Harmless refusals must not crowd out the others.
        let told: &mut HashSet<_> = &mut told[relevance::of(&policy, &denial) as usize];
        if told.len() < MAX_DENIALS && told.insert((denial.operation, denial.target.clone())) {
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
    let (mut denial, failures) = confirm(host, policy, access, &call.path, Evidence::Observed)?;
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
    if succeeds {
        return None;
    }
    let name = call.path.file_name().unwrap_or_default().to_string_lossy();
    let is_random =
        (call.is_exclusive || call.purpose == Purpose::Create) && is_temporary_name(&name);
    let is_in_folder = || call.path.parent().is_some_and(|it| host.locate(it).kind.is_some());
    // Such a file is renamed or removed, and the next one may have another name.
    if !is_there && (is_random || call.is_exclusive && name.contains("lock")) && is_in_folder() {
        let (_, removal) = policy.decide_file(host, Access::Remove, &call.path);
        if !removal.allowed && (is_random || removal.grant.is_some()) {
            (denial.rule, denial.grant) = (removal.rule, removal.grant);
        }
    }
    if call.purpose == Purpose::Create && is_private && !policy.files.would_lose(&call.path) {
        denial.rule += &format!("; {NO_FOLDER_NOTE}");
    }
    Some(denial)
}
