//! What protects Stockade's own processes.

#![cfg(target_os = "linux")]

use std::fs;

use crate::fixture::{Project, eventually, is_basic, landlock_abi};

#[test]
fn binary_is_position_independent_and_static_unless_asked_otherwise() {
    let headers = Project::new().host("readelf -hlW \"$(command -v stockade)\"");
    assert!(
        headers.lines().any(|line| line.split_whitespace().take(2).eq(["Type:", "DYN"])),
        "{headers}"
    );
    let is_dynamic = option_env!("STOCKADE_LINK") == Some("dynamic");
    assert_eq!(headers.contains("INTERP"), is_dynamic, "{headers}");
}

fn filters(pid: u32) -> u32 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let count = status.lines().find_map(|line| line.strip_prefix("Seccomp_filters:"));
    count.unwrap().trim().parse().unwrap()
}

fn only_child(pid: u32) -> u32 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    lists.collect::<String>().trim().parse().unwrap()
}

#[test]
fn init_and_the_reaper_have_a_filter_that_the_command_does_not_inherit() {
    let p = Project::new();
    let run = p.start(&[], "touch ready; exec sleep 600");
    let (mut pid, inherited) = (run.0.id(), filters(run.0.id()));
    let expected = if is_basic() {
        &["the reaper", "init", "the command"][..]
    } else {
        &["init", "the command"]
    };
    for name in expected {
        pid = only_child(pid);
        // A broker that guards sockets needs a second one.
        let own = 1 + u32::from(*name == "the command" && !is_basic() && landlock_abi() < 9);
        eventually(&format!("{name} has only its own filters"), || filters(pid) == inherited + own);
    }
}
