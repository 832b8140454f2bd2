//! What a session changes about the process that holds it.

use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::sys;

/// The limit on descriptors from before it was raised, which commands still get.
pub static USUAL_DESCRIPTORS: OnceLock<[u64; 2]> = OnceLock::new();

/// Each session holds some twenty descriptors, so this raises the process's soft limit.
pub fn make_room_for_descriptors() {
    USUAL_DESCRIPTORS.get_or_init(|| {
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        [current, maximum].map(|limit| limit.unwrap_or(u64::MAX))
    });
}

/// Makes a process that has just started, and is to hold a session, keep nothing of its caller's:
/// no terminal, no folder, and no descriptor above 2.
pub fn detach() -> std::io::Result<()> {
    rustix::process::setsid()?;
    std::env::set_current_dir("/")?;
    Ok(sys::close_all_but([0, 1, 2])?)
}
