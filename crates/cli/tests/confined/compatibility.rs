//! Programs behave as they do bare.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::fixture::Project;

#[test]
fn arguments_arrive_byte_for_byte() {
    let arguments = [&b""[..], b"a b", b"'\"$(x)!\n", b"--json", b"\xff\xfe"];
    let p = Project::new();
    let output = p
        .stockade(&["run", "--", "printf", "%s|"])
        .args(arguments.map(OsStr::from_bytes))
        .output()
        .unwrap();
    assert_eq!(output.stdout, [arguments.join(&b'|'), b"|".into()].concat());
}

#[test]
fn exit_status_is_a_shells() {
    let p = Project::new();
    p.host("echo 'exit $1' > script; chmod +x script");
    for (argv, code) in [
        (&["./script", "7"][..], 7),
        (&["sh", "-c", "kill -SEGV $$"], 139),
        (&["no-such-program"], 127),
        (&["./README.md"], 126),
        (&["./src"], 126),
    ] {
        assert_eq!(p.cli(&[&["run", "--"], argv].concat()).code, code, "{argv:?}");
    }
    assert_eq!(p.cli(&["run", "-c", "[[ $BASH ]] && exit 3"]).code, 3);
}

#[test]
fn umask_limits_and_signal_dispositions_are_inherited() {
    let p = Project::new();
    let show = "grep -E '^(SigIgn|SigBlk|Umask|Max open)' -h /proc/self/status /proc/self/limits";
    for setting in
        ["env", "umask 027; ulimit -Sn 100; env --ignore-signal=PIPE,HUP,CHLD --block-signal=USR2"]
    {
        assert_eq!(
            p.host(&format!("{setting} stockade run -- {show}")),
            p.host(&format!("{setting} {show}"))
        );
    }
}

#[test]
fn stdin_is_the_callers_own_pipe_and_a_closed_stdout_ends_the_command() {
    let p = Project::new();
    let script = "printf 'a\\nb\\n' | { readlink /proc/self/fd/0; stockade run -c 'readlink /proc/self/fd/0; read x'; cat; }";
    let lines: Vec<_> = p.host(script).lines().map(String::from).collect();
    assert_eq!(lines[1..], [&lines[0], "b"]);
    assert_eq!(p.host("stockade run -- yes | head -1; echo ${PIPESTATUS[0]}"), "y\n141\n");
}

#[test]
fn ptys_shared_memory_and_dev_fd_work() {
    let script = r#"diff <(echo a) <(echo a); (echo x > /dev/stdout) | cat; python3 -c '
import asyncio, multiprocessing as m, os, time
from multiprocessing import shared_memory
assert os.ttyname(os.openpty()[1]).startswith("/dev/pts/")
assert m.Pool(2).map(abs, [-1]) == [1]; m.Manager().dict()
shared_memory.SharedMemory(create=True, size=9).unlink()
asyncio.run(asyncio.to_thread(time.sleep, 0.01))'"#;
    Project::new().run(&[], script).ok();
}

#[test]
fn user_and_folder_are_the_callers() {
    let p = Project::new();
    let script = "id -un; id -g; pwd; stat -c %U a.txt";
    assert_eq!(
        p.host(&format!("cd src; stockade run -c '{script}; test -e ../README.md'")),
        p.host(&format!("cd src; {script}"))
    );
    assert_eq!(p.run(&["--cwd", "src"], "ls").ok(), "a.txt\n");
    assert_eq!(p.host("cd /; stockade run -w $WS --cwd src -- ls"), "a.txt\n");
}

#[test]
fn archive_of_another_users_files_unpacks() {
    Project::as_caller()
        .run(&[], "tar cf a.tar --owner=4321 src; mkdir out; tar xf a.tar -C out")
        .ok();
}

#[test]
fn command_has_the_callers_cores() {
    let p = Project::new();
    for caller in ["", "taskset -c $(taskset -cp $$ | grep -o '[0-9]*$')"] {
        let cores =
            |inside| p.host(&format!("{caller} {inside} grep Cpus_allowed /proc/self/status"));
        assert_eq!(cores("stockade run --"), cores(""));
    }
}
