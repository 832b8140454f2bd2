//! Denials among the system calls that the broker refuses, or that `--trace` sees.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, mpsc};

use stockade_fs::lock;
use stockade_jail::{Call, PathObserver, Purpose};
use stockade_policy::files::{Access, Effect};
use stockade_policy::{Denial, Evidence, Host, Operation, Policy};

use super::relevance::{self, NO_FOLDER_NOTE, is_temporary_name};
use super::{FailureKind, MAX_DENIALS, confirm};
use crate::host::RealHost;

/// An observer for the jail, and where its denials arrive. It is given the `policy` in force.
pub fn observer(
    policy: impl Fn() -> Arc<Policy> + Send + Sync + 'static,
) -> (Box<dyn PathObserver>, mpsc::Receiver<Denial>) {
    let (sender, receiver) = mpsc::channel();
    (Box::new(Observer { policy, sender, told: Mutex::default() }), receiver)
}

struct Observer<P> {
    policy: P,
    sender: mpsc::Sender<Denial>,
    /// By their relevance, since harmless refusals must not crowd out the others.
    told: Mutex<[HashSet<(Operation, String)>; 3]>,
}

impl<P: Fn() -> Arc<Policy> + Send + Sync> PathObserver for Observer<P> {
    fn denial(&self, call: &Call) -> Option<Denial> {
        judge(&RealHost::without_variables(), &(self.policy)(), call)
    }

    fn note(&self, denial: Denial) {
        let relevance = relevance::of(&(self.policy)(), &denial);
        let told = &mut lock(&self.told)[relevance as usize];
        if told.len() < MAX_DENIALS && told.insert((denial.operation, denial.target.clone())) {
            let _ = self.sender.send(denial);
        }
    }
}

fn judge(host: &RealHost, policy: &Policy, call: &Call) -> Option<Denial> {
    let access = match call.purpose {
        Purpose::Look | Purpose::Read => Access::Read,
        Purpose::Write | Purpose::Create => Access::Write,
        Purpose::Remove => Access::Remove,
    };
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
