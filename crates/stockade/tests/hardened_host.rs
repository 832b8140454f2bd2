//! A host that isn't dumpable. That is a state of the whole process, so it has this binary alone.

#![cfg(target_os = "linux")]

use rustix::process::{self, DumpableBehavior, Gid, Uid};
use stockade::{Command, Sandbox};

#[test]
fn host_that_is_not_dumpable_can_run_commands_and_stays_so() {
    if process::geteuid().is_root() {
        rustix::thread::set_thread_gid(Gid::from_raw(65534)).unwrap();
        rustix::thread::set_thread_uid(Uid::from_raw(65534)).unwrap();
    }
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable).unwrap();
    let (ws, state) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let sandbox = Sandbox::new().workspace(ws.path()).state_folder(state.path());
    assert_eq!(sandbox.run(&Command::shell("echo ran")).unwrap().stdout.text, "ran\n");
    assert_eq!(process::dumpable_behavior(), Ok(DumpableBehavior::NotDumpable));
}
