//! The library's sessions over a command.

mod faults;
mod over_ssh;
mod through_wsl;

use std::process::Command;

use stockade::{ApprovalPolicy, RemoteSession, RemoteSessionBuilder};

use crate::fixture::{Project, eventually};

/// Takes a lock that is freed only when all of it has ended, and then says so.
const HOLD: &str = "setsid flock held sh -c 'touch ready; sleep 600' & wait";

fn allowing(project: &Project, transport: Command) -> RemoteSessionBuilder {
    RemoteSession::builder(transport).workspace(project.fill("$WS")).approval(ApprovalPolicy::Allow)
}

fn wait_until_held(project: &Project) {
    eventually("the command has the lock", || project.has("ready"));
    assert_eq!(project.try_host("flock -n --conflict-exit-code 75 held true").code, 75);
}

fn wait_until_freed(project: &Project) {
    eventually("the command has ended", || project.try_host("flock -n held true").code == 0);
}
