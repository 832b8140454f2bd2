//! Forks of a workspace.

mod commits;
mod killed;
mod lifecycle;
mod merging;
mod random;
#[cfg(target_os = "linux")]
mod running;
mod secrets;

use serde_json::Value;

use crate::fixture::Project;

/// Prints every path but git's own, with its kind, its permissions and its content.
const FILES: &str = "find . -name .git -prune -o -printf '%p %y %m %l\\n' | sort
    find . -name .git -prune -o -type f -print0 | sort -z | xargs -0r cksum";

/// Runs a script in a fork, which is made on first use.
#[track_caller]
fn in_fork(project: &Project, name: &str, script: &str) -> String {
    project.run(&["--fork", name], script).ok()
}

/// What `stockade fork` prints as JSON.
#[track_caller]
fn answer(project: &Project, arguments: &[&str]) -> Value {
    let done = project.cli(&[&["fork"], arguments, &["--json"]].concat());
    serde_json::from_str(&done.out).unwrap_or_else(|_| panic!("{done:#?}"))
}

#[track_caller]
fn apply(project: &Project, name: &str) -> String {
    project.cli(&["fork", "apply", name]).ok()
}

/// A project that starts as `set_up` leaves it, and whose fork `a` and real tree have then changed.
#[track_caller]
fn diverged(set_up: &str, theirs: &str, ours: &str) -> Project {
    let project = Project::new();
    project.host(set_up);
    in_fork(&project, "a", theirs);
    project.host(ours);
    project
}
