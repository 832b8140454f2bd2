//! The host's processes are out of reach, and the command's end with the run.

use std::os::unix::process::CommandExt;

use crate::fixture::{Project, SIGNAL_REFUSED, eventually, finish, is_basic, oldest_abi};

/// A daemon that holds a lock for as long as it lives.
const DAEMON: &str =
    "setsid -f flock held sh -c 'trap \"\" TERM HUP; touch locked; sleep 600' <&- >&- 2>&-
                      until test -e locked; do sleep 0.01; done";

fn is_daemon_gone(p: &Project) -> bool {
    p.try_host("flock -n held true").code == 0
}

#[test]
fn host_processes_cannot_be_signalled_slowed_or_read() {
    for abi in [oldest_abi(), "99"] {
        let p = Project::new().env("STOCKADE_LANDLOCK_ABI", abi);
        let mut victim = p.start_on_host("touch ready; exec sleep 600");
        let pid = victim.0.id();
        for (script, why) in [
            ("kill -0 $0", SIGNAL_REFUSED),
            ("prlimit -p $0 --core=0", &["No such process"]),
            ("renice -n 19 -p $0", &["No such process"]),
            ("cat /proc/$0/environ", &["No such file"]),
        ] {
            let script = script.replace("$0", &pid.to_string());
            p.host(&script);
            p.run(&[], &script).fails_with_one_of(why);
        }
        p.run(&[], &format!("kill {pid}")).fails_with_one_of(SIGNAL_REFUSED);
        assert!(victim.0.try_wait().unwrap().is_none());
    }
}

#[test]
fn signal_to_every_process_stays_inside() {
    // In a PID namespace of the test's own.
    let script = "sleep 600 & stockade run -c 'sleep 600 & kill -KILL -1; wait $! || echo $?'; kill $!; wait $! || echo $?";
    for abi in [oldest_abi(), "99"] {
        let p = Project::new().env("STOCKADE_LANDLOCK_ABI", abi);
        p.write("inside.sh", script);
        assert_eq!(p.host("unshare -rpf --mount-proc bash -e inside.sh"), "137\n143\n");
    }
}

#[test]
fn host_processes_are_not_listed() {
    let p = Project::new();
    assert_eq!(p.run(&[], "echo /proc/[0-9]*").ok(), "/proc/2\n");
    assert_eq!(p.run(&["--proc", "empty"], "ls -A /proc").ok(), "");
}

#[test]
fn signal_to_the_own_group_stays_inside() {
    for abi in [oldest_abi(), "99"] {
        let p = Project::new().env("STOCKADE_LANDLOCK_ABI", abi);
        let script = "setsid -w bash -c 'stockade run -c \"kill -TERM 0\"; echo alive $?'";
        assert_eq!(p.host(script), "alive 143\n");
    }
}

#[test]
fn init_cannot_be_inspected() {
    let script = r#"exec python3 -c 'import ctypes, os
libc = ctypes.CDLL(None)
init = os.getppid()
print(libc.open(b"/proc/%d/environ" % init, 0), libc.ptrace(0x4206, init, 0, 0), libc.syscall(438, os.pidfd_open(init), 3, 0))'"#;
    for abi in [oldest_abi(), "99"] {
        assert_eq!(
            Project::new().env("STOCKADE_LANDLOCK_ABI", abi).run(&[], script).ok(),
            "-1 -1 -1\n"
        );
    }
}

#[test]
fn inits_limits_cannot_be_lowered() {
    let script = "prlimit --pid $$ --core=0:0; echo own; prlimit --pid $PPID --core=0:0";
    let done = Project::new().run(&[], script);
    assert_eq!(done.out, "own\n");
    done.fails("prlimit: ");
}

#[test]
fn daemon_does_not_outlive_the_run() {
    let p = Project::new();
    p.run(&[], DAEMON).ok();
    assert!(p.has("locked") && is_daemon_gone(&p));
}

#[test]
fn nothing_outlives_a_stockade_that_is_killed() {
    let p = Project::new();
    let run = p.start(&[], &format!("{DAEMON}; touch ready; sleep 600"));
    assert!(!is_daemon_gone(&p));
    run.signal("KILL");
    eventually("the daemon is gone", || is_daemon_gone(&p));
}

#[test]
fn signals_are_forwarded_to_the_command_alone() {
    let p = Project::new();
    for signal in ["TERM", "INT", "HUP", "USR1", "WINCH"] {
        let script = format!("sleep 600 & trap 'kill -0 $! && exit 9' {signal}; touch ready; wait");
        let run = p.start_command(&mut p.stockade(&[
            "run",
            "--",
            "env",
            "--default-signal",
            "bash",
            "-c",
            &script,
        ]));
        run.signal(signal);
        assert_eq!(run.code(), Some(9), "{signal}");
    }
}

#[test]
fn signal_to_stockades_group_reaches_the_commands_group() {
    let p = Project::new();
    let script =
        "trap : USR1; sh -c 'trap \"exit 9\" USR1; touch ready; while :; do sleep 0.05; done'";
    let run = p.start_command(p.confined(&[], script).process_group(0));
    p.host(&format!("kill -USR1 -- -{}", run.0.id()));
    assert_eq!(run.code(), Some(9));
}

#[test]
fn command_has_no_capabilities_and_cannot_gain_any() {
    let status = Project::new()
        .run(&[], "grep -E '^(Cap[^B]|NoNew|Seccomp:)' /proc/self/status | cut -f2 | xargs")
        .ok();
    assert_eq!(status, format!("{}1 2\n", "0000000000000000 ".repeat(4)));
    // Emptying the bounding set takes a capability, which only a user namespace gives.
    let bounds = Project::new().run(&[], "grep CapBnd /proc/self/status | cut -f2").ok();
    assert!(is_basic() || bounds == "0000000000000000\n", "{bounds}");
}

#[test]
fn kernel_settings_are_not_writable_even_for_root() {
    // Nothing is written, even if it opens.
    for setting in ["/proc/sys/kernel/core_pattern", "/proc/sys/kernel/hostname"] {
        Project::as_caller().run(&[], &format!(": >> {setting}")).fails(setting);
    }
    // Permissions refuse those to anyone but the real root, so the mount is looked at too.
    if cfg!(target_os = "linux") && !is_basic() {
        let options = Project::new().host("unshare -r stockade run -- findmnt -no OPTIONS /proc");
        assert!(options.starts_with("ro,"), "{options}");
    }
}

#[test]
fn host_shared_memory_is_out_of_reach() {
    // In an IPC namespace of the test's own.
    let script = "unshare -ri bash -ec 'ipcmk -M 4096 > /dev/null; stockade run -c \"ipcrm -m 0\" || echo refused; ipcrm -m 0'";
    assert_eq!(Project::new().host(script), "refused\n");
}

#[test]
fn own_shared_memory_works() {
    Project::new().run(&[], "ipcmk -M 4096").ok();
}

/// Runs a script in an IPC namespace of the test's own. `objects` counts what is in it.
fn with_own_ipc(p: &Project, script: &str) -> String {
    p.write("ipc.sh", &format!("objects() {{ ipcs | grep -c ^0x || :; }}\n{script}"));
    p.host("unshare -ri bash -e ipc.sh")
}

#[test]
fn own_system_v_objects_work_apart_from_the_hosts_and_are_removed() {
    let p = Project::new();
    p.write("ipc.py", include_str!("processes/system_v.py"));
    let script = "python3 -c 'import ctypes; c = ctypes.CDLL(None)
c.shmget(0x5354, 64, 0o1666); c.semget(0x5354, 1, 0o1666); c.msgget(0x5354, 0o1666)'
        before=$(cat /proc/sysvipc/*); stockade run -- python3 ipc.py
        test \"$before\" = \"$(cat /proc/sysvipc/*)\"; objects";
    assert_eq!(with_own_ipc(&p, script), "done\n3\n");
}

#[test]
fn system_v_objects_are_removed_when_stockade_is_killed() {
    let script = "mkfifo made; stockade run --isolation basic -c 'ipcmk -M 64 -S 1 -Q; echo > made; sleep 600' > /dev/null &
        read < made; objects; kill -KILL $!
        until test $(objects) = 0; do sleep 0.02; done";
    assert_eq!(with_own_ipc(&Project::new(), script), "3\n");
}

#[test]
fn system_v_objects_last_for_a_session_under_basic_isolation() {
    let script = "export STOCKADE_ISOLATION=basic; count='ipcs | grep -c ^0x || :'
        stockade run --session one -- ipcmk -M 64 > /dev/null
        stockade run --session one -c \"$count\"; stockade run -c \"$count\"; objects
        stockade run --session one --idle 1ms -- true
        until test $(objects) = 0; do sleep 0.02; done";
    assert_eq!(with_own_ipc(&Project::new(), script), "1\n0\n1\n");
}

#[test]
fn callers_stopped_job_is_not_hung_up_on() {
    let script = "setsid -w bash -c 'sleep 600 & trap \"kill -KILL $!\" EXIT
        until ps -o comm= $! | grep -q sleep; do :; done; kill -STOP $!
        until ps -o stat= $! | grep -q T; do :; done; stockade run -- true; ps -o stat= $! | cut -c1'";
    assert_eq!(Project::new().host(script), "T\n");
}

#[test]
fn nothing_outlives_a_process_group_that_is_killed() {
    let p = Project::new();
    let script = format!("{DAEMON}; touch ready; sleep 600");
    let run = p.start_command(p.confined(&[], &script).process_group(0));
    p.host(&format!("kill -KILL -- -{}", run.0.id()));
    eventually("the daemon is gone", || is_daemon_gone(&p));
}

#[test]
fn caller_whose_session_lies_outside_its_pid_namespace_can_run_commands() {
    let inside = "test \"$(cut -d' ' -f5,6 /proc/self/stat)\" = '0 0'; stockade run -- echo ran";
    let p = Project::new();
    p.write("inside.sh", inside);
    let enter = "unshare -rpf --mount-proc bash -e inside.sh";
    assert_eq!(p.host(enter), "ran\n");
    let on_terminal = format!("import pty; pty.spawn({:?}.split())", enter);
    assert_eq!(finish(p.command("python3").args(["-c", &on_terminal])).ok(), "ran\r\n");
}
