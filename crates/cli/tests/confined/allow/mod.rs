//! `stockade allow`, and grants that reach a command while it runs.

#[cfg(target_os = "linux")]
mod asked_files;
#[cfg(target_os = "linux")]
mod live_files;
mod remembered;
#[cfg(target_os = "linux")]
pub mod shell;
#[cfg(target_os = "linux")]
mod workspace_at;

use crate::fixture::Project;

/// Runs `stockade allow`, which every live run must take.
#[track_caller]
fn allow(project: &Project, arguments: &str) -> String {
    let done = project.try_host(&format!("stockade allow {arguments}"));
    assert!(!done.err.contains("run"), "{arguments}: {done:?}");
    done.ok()
}
