//! A command's life under this back end. On a Mac, Seatbelt really confines it.

mod caches;
mod fixture;
mod programs;

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use stockade_policy::{IsolationLevel, Limits};

use self::fixture::{Project, eventually, is_alive};
use super::scratch::{Scratch, remove};
use super::spawn::Suspended;
use super::tree::Marks;
use crate::monitor::TerminalUse;
use crate::{Ending, Role};

/// Ends a script once `sleep` is running in a process group of its own, with the script's stdout.
const STRAGGLER: &str = "set -m; bash -c 'echo $$ > pid; while :; do sleep 1; done' & until [ -s pid ]; do sleep 0.01; done";

#[test]
fn arguments_variables_stdio_and_status_arrive_untouched() {
    let mut p = Project::new();
    p.settings.env = vec![
        ("DYLD_X".into(), Some("a 'b' $c".into())),
        ("PS1".into(), Some("> ".into())),
        ("ODD".into(), Some("\"\n.".into())),
    ];
    let script = r#"printf '[%s]' "$@" "$ODD"; echo no >&2; exit 7"#;
    let done = p.argv(&["bash", "-c", script, "name", "--", "", "$(x) *"]);
    assert_eq!(
        (done.outcome.status.code(), &*done.out, &*done.err),
        (Some(7), "[--][][$(x) *][\"\n.]", "no\n")
    );
    // macOS itself keeps these from its own programs.
    assert!(cfg!(target_os = "macos") || p.run(r#"printf %s "$DYLD_X""#).out == "a 'b' $c");
    assert_eq!(p.argv(&["printenv", "PS1"]).out, "> \n");
    assert_eq!(p.argv(&["no-such-program"]).outcome.status.code(), Some(127));
    assert_eq!(p.run("kill -9 $$").outcome.status.signal(), Some(9));
}

#[test]
fn nothing_runs_if_the_profile_is_refused_or_leave_is_not_given() {
    let p = Project::new();
    let hold = |profile| {
        p.launch(&p.policy(), &["touch", "ran"], Role::Background, |launch| {
            Suspended::new(profile, &Marks::new("suspended"), launch, TerminalUse::Detached, None)
        })
    };
    let refused = hold("(nonsense").err().unwrap().to_string();
    assert!(refused.starts_with("cannot apply the Seatbelt profile: sandbox-exec"), "{refused}");
    drop(hold("(version 1)(allow default)").unwrap());
    assert!(!p.ws.join("ran").exists());
    assert!(super::probe().0.iter().all(|check| check.remedy.is_none()));
    assert!(super::built_in(IsolationLevel::Full).is_err());
}

#[test]
fn descriptors_that_the_host_left_open_are_not_inherited() {
    let p = Project::new();
    let leaked = rustix::io::dup(File::create(p.ws.join("log")).unwrap()).unwrap();
    assert!(!p.run(&format!("echo x >&{}", leaked.as_raw_fd())).outcome.status.success());
    assert_eq!(fs::read(p.ws.join("log")).unwrap(), b"");
}

#[test]
fn a_straggler_that_left_the_group_is_killed_and_not_waited_for() {
    let p = Project::new();
    assert!(p.run(STRAGGLER).outcome.status.success());
    eventually(|| !is_alive(&p.ws.join("pid")));
}

#[test]
fn a_timeout_ends_a_tree_that_ignores_sigterm() {
    let mut p = Project::new();
    p.settings.limits.timeout = Some(Duration::from_millis(200));
    assert_eq!(p.run("trap '' TERM; sleep 1000 & wait").outcome.ending, Some(Ending::TimedOut));
}

#[test]
fn a_command_that_stops_itself_can_still_be_cancelled() {
    let p = Project::new();
    let mut running = p.start(&["bash", "-c", "echo $$ > pid; kill -STOP $$"], Role::Background);
    eventually(|| p.ws.join("pid").exists());
    running.process.cancel();
    assert_eq!(running.wait().outcome.ending, Some(Ending::Cancelled));
}

#[test]
fn limits_count_the_whole_tree() {
    let mut p = Project::new();
    p.settings.limits = Limits { processes: Some(5), ..Limits::default() };
    assert_eq!(p.run("sleep 0.1; true").outcome.ending, None);
    let done = p.run("set -m; for n in 1 2 3 4 5 6; do sleep 1000 & done; wait");
    assert_eq!(done.outcome.ending, Some(Ending::Processes));
    p.settings.limits = Limits { memory: Some(20 << 20), ..Limits::default() };
    let done = p.run("(x=$(printf %30000000s); sleep 1000; true) & wait");
    assert_eq!(done.outcome.ending, Some(Ending::Memory));
}

#[test]
fn the_watchdog_kills_the_group_once_its_host_has_gone() {
    let p = Project::new();
    let argv = ["bash", "-c", "sleep 1000 & echo $! > pid; wait"];
    let start = |launch: &crate::Launch<'_>| {
        Suspended::new(
            "(version 1)(allow default)",
            &Marks::new("dog"),
            launch,
            TerminalUse::Detached,
            None,
        )
    };
    let suspended = p.launch(&p.policy(), &argv, Role::Background, start).unwrap();
    let (first, mut watchdog) = (suspended.pid, suspended.watchdog().unwrap());
    suspended.release();
    eventually(|| is_alive(&p.ws.join("pid")));
    // The kernel does the same when the host dies.
    drop(watchdog.0.as_mut().unwrap().stdin.take());
    eventually(|| !is_alive(&p.ws.join("pid")));
    rustix::process::waitpid(Some(first), rustix::process::WaitOptions::empty()).unwrap();
}

#[test]
fn a_foreground_command_gets_the_hosts_signals() {
    let p = Project::new();
    let running = p.start(
        &["bash", "-c", "trap 'exit 9' USR1; touch ready; while :; do sleep 0.01; done"],
        Role::Foreground,
    );
    eventually(|| p.ws.join("ready").exists());
    rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::USR1)
        .unwrap();
    assert_eq!(running.wait().outcome.status.code(), Some(9));
}

#[test]
fn the_temporary_folder_goes_however_it_was_left() {
    let p = Project::new();
    fs::write(p.ws.join("precious"), "").unwrap();
    let script = r#"ws=$PWD; cd "$TMPDIR"; echo "$TMPDIR"; ln -s "$ws" link; mkdir -p 1/2 shut/in; touch shut/in/f
        mkdir -p "$(printf 'd/%.0s' {1..300})"; chmod 0 shut/in shut; touch frozen "$ws/ready"
        until [ -e "$ws/go" ]; do sleep 0.01; done"#;
    let running = p.start(&["bash", "-ec", script], Role::Background);
    eventually(|| p.ws.join("ready").exists());
    let tmp = fs::read_to_string(p.root.join("out")).unwrap();
    if cfg!(target_os = "macos") {
        let mut freeze = std::process::Command::new("chflags");
        assert!(
            freeze
                .args(["uchg", "frozen", "1/2", "."])
                .current_dir(tmp.trim())
                .status()
                .unwrap()
                .success()
        );
    }
    fs::write(p.ws.join("go"), "").unwrap();
    assert!(running.wait().outcome.status.success());
    assert!(
        tmp.contains("/scratch/")
            && !fs::exists(tmp.trim()).unwrap()
            && p.ws.join("precious").exists()
    );
}

#[test]
fn a_killed_runs_folder_is_removed_and_a_live_ones_is_not() {
    let p = Project::new();
    let all = p.root.join("scratch");
    let live = Scratch::create(&all, "live").unwrap();
    fs::create_dir_all(all.join("killed/tmp")).unwrap();
    let _next = Scratch::create(&all, "next").unwrap();
    assert!(live.path.exists() && !all.join("killed").exists());
    remove(&all.join("killed")).unwrap();
}

#[test]
fn the_home_folder_has_toolchains_scrubbed_settings_and_kept_caches() {
    let p = Project::new();
    p.write_at_home(".cargo/bin/tool", "program");
    p.write_at_home(".npmrc", "fund=false\n//r.example/:_authToken=hunter2\n");
    p.write_at_home(".npm/_logs/old", "");
    p.write_at_home("diary", "");
    let done = p.run("cat ~/.cargo/bin/tool ~/.npmrc; ls ~/diary; echo 1 > ~/.npm/a; echo 2 | tee ~/.cache/b > ~/Library/Caches/b; mkdir ~/new; touch ~/new/c");
    assert!(
        done.out.starts_with("programfund=false")
            && !done.out.contains("hunter2")
            && !done.out.contains("diary"),
        "{}",
        done.out
    );
    assert_eq!(done.discarded, [p.home.join("new/c")]);
    assert_eq!(p.run("echo >> ~/.npmrc").discarded, [p.home.join(".npmrc")]);
    assert_eq!(p.run("cat ~/.npm/a ~/.cache/b ~/Library/Caches/b ~/new/c").out, "1\n2\n2\n");
    assert!([".npm/a", "Library", "new"].iter().all(|name| !p.home.join(name).exists()));
    assert_eq!(super::Layer::clear(&p.root.join("layers")).unwrap(), 0);
    assert_eq!(p.run("cat ~/.npm/a").out, "");
}
