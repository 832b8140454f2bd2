//! What basic isolation does by other means than full, and could get wrong in other ways.

mod home_paths;
mod temporary;

use crate::fixture::Project;

const BASIC: &[&str] = &["--isolation", "basic"];

#[test]
fn path_that_changes_during_the_call_never_opens_a_secret() {
    let p = Project::new();
    p.write("race.c", include_str!("race.c"));
    p.host("cc -pthread -o race race.c; echo secret > .env; echo open > open");
    assert_eq!(p.run(BASIC, "./race").ok(), "o");
}

#[test]
fn secret_stays_hidden_under_every_name_and_its_folder_stays_put() {
    let p = Project::new();
    p.host("mkdir d; echo canary > d/a.key; ln d/a.key twin");
    let held =
        r#"python3 -c 'import os; open("/proc/self/fd/%d" % os.open("d/a.key", os.O_PATH))'"#;
    for script in ["cat twin", "cat /proc/self/cwd/d/a.key", "chmod 644 twin", held] {
        p.run(BASIC, script).fails("Permission denied");
        p.run(&[BASIC, &["--allow-read", "d/a.key", "--allow-write", "d/a.key"]].concat(), script)
            .ok();
    }
    p.run(BASIC, "mv d e").fails("busy");
}

#[test]
fn descriptor_open_for_reading_changes_nothing() {
    let p = Project::new();
    p.write("$OUTSIDE/f", "kept");
    for change in ["os.fchmod(fd, 0o600)", "os.utime(fd, (1, 1))", r#"open(f"/dev/fd/{fd}", "a")"#]
    {
        let script = format!(r#"python3 -c 'import os; fd = os.open("$OUTSIDE/f", 0); {change}'"#);
        p.run(&[BASIC, &["--allow-read", "$OUTSIDE"]].concat(), &script).fails("Read-only");
        p.run(&[BASIC, &["--allow-write", "$OUTSIDE"]].concat(), &script).ok();
    }
}

#[test]
fn folder_above_the_workspace_lists_only_the_way_down() {
    let p = Project::new();
    p.write("$OUTSIDE/f", "canary");
    p.write(
        "walk.py",
        r#"import os, pathlib
at = os.open("/", os.O_RDONLY)
for name in pathlib.Path.cwd().parts[1:]:
    assert name in os.listdir(at)
    at = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=at)
print(open(os.open("src/a.txt", 0, dir_fd=at)).read(), end="")
above = os.open("..", os.O_RDONLY, dir_fd=at)
print(sorted(os.listdir(above)))
print(open(os.open("documents/f", 0, dir_fd=above)).read())"#,
    );
    let done = p.run(BASIC, "python3 walk.py");
    assert_eq!(done.out, "one\n['project']\n");
    done.fails("No such file");
    let granted = p.run(&[BASIC, &["--allow-read", "$OUTSIDE"]].concat(), "python3 walk.py");
    assert_eq!(granted.ok(), "one\n['documents', 'project']\ncanary\n");

    let make = r#"python3 -c 'import os; os.mkdir("new", dir_fd=os.open("..", os.O_DIRECTORY))'"#;
    p.run(BASIC, make).fails("Permission denied");
    assert!(!p.has("../new"));
    assert_eq!(p.run(BASIC, "find .. -maxdepth 3 -name a.txt").ok(), "../project/src/a.txt\n");
}

#[test]
fn lock_ends_when_the_command_closes_its_file() {
    let script = r#"python3 -c 'import fcntl
for mode in "wr" * 1000:
    with open("lock", mode) as file: fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
held = open("lock"); fcntl.flock(held, fcntl.LOCK_EX); print("held", flush=True)
fcntl.flock(open("lock"), fcntl.LOCK_EX | fcntl.LOCK_NB)'"#;
    let done = Project::new().run(BASIC, script);
    assert_eq!(done.out, "held\n");
    done.fails("BlockingIOError");
}

#[test]
fn home_folder_is_as_new_however_the_last_command_changed_it() {
    let p = Project::new();
    let show = "ls -A ~; cat ~/.gitconfig";
    let new = p.run(BASIC, show).ok();
    for change in ["touch ~/.f", "echo x >> ~/.gitconfig", "ln ~/.gitconfig twin; echo x >> twin"] {
        p.run(BASIC, change).ok();
        assert_eq!(p.run(BASIC, show).ok(), new);
    }
    drop(p.start(BASIC, "touch ~/.f ready; sleep 600"));
    p.host("flock ~/.local/state/stockade/workspaces/*/layers/0/lock true");
    assert_eq!(p.run(BASIC, show).ok(), new);
    p.host("git config --global user.name Changed");
    assert!(p.run(BASIC, show).ok().contains("Changed"));
}

#[test]
fn fifos_pseudo_terminals_and_a_looser_umask_work() {
    let script = r#"mkfifo p; cat p & echo through > p; wait
        python3 -c 'import pty; pty.spawn(["sh", "-c", "echo own > /dev/tty"])'
        umask 0; touch f; mkdir d; stat -c %a f d; cat p &"#;
    assert_eq!(Project::new().run(BASIC, script).ok(), "through\nown\r\n666\n777\n");
}

#[test]
fn second_writer_of_a_fifo_does_not_wake_the_first() {
    let script = r#"mkfifo p; (echo 1 > p; touch woken) &
        for round in $(seq 20); do timeout 0.02 sh -c 'echo 2 > p' || :; done; test ! -e woken; cat p; wait $!"#;
    for flags in [&[], BASIC] {
        assert_eq!(Project::new().run(flags, script).ok(), "1\n");
    }
}

#[test]
fn socket_tables_have_the_commands_rows_and_none_of_the_hosts() {
    let p = Project::new();
    let serve = |name: &str, then: &str| {
        format!(
            r#"python3 -c 'import socket, subprocess, sys
tcp, unix = socket.create_server(("127.0.0.1", 0)), socket.socket(socket.AF_UNIX); unix.bind("\0$TAG-{name}")
subprocess.run(sys.argv[1], shell=True)' '{then}'"#
        )
    };
    let _hosts =
        p.start_on_host(&serve("host", "touch ready; while test -e src; do sleep 0.1; done"));
    let show = r#"grep -c " 0A " /proc/net/tcp; grep -o "$TAG-[a-z]*$" /proc/net/unix"#;
    assert_eq!(p.run(BASIC, &serve("own", show)).ok(), p.fill("1\n$TAG-own\n"));
    assert!(p.host(show).ends_with("-host\n"));
}

#[test]
fn proxy_serves_nobody_else_on_the_host() {
    // In a network namespace of the test's own, where the proxy is the only other listener.
    let p = Project::new();
    p.write("inside.py", r#"import fcntl, select, socket, struct, subprocess
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x49))
server = socket.create_server(("127.0.0.1", 8000))
script = "echo; read; echo own > /dev/tcp/127.0.0.1/8000"
run = subprocess.Popen("stockade run --isolation basic --allow-port 8000 -c".split() + [script], stdin=-1, stdout=-1)
run.stdout.readline()
listeners = [line.split()[1].split(":") for line in list(open("/proc/net/tcp"))[1:]]
[proxy] = [(socket.inet_ntoa(bytes.fromhex(a)[::-1]), int(port, 16)) for a, port in listeners if int(port, 16) != 8000]
stranger = socket.create_connection(proxy)
stranger.sendall(bytes(16) + socket.inet_aton("127.0.0.1") + struct.pack("!H", 8000))
select.select([stranger, server], [], [])
print(select.select([server], [], [], 0)[0])
run.communicate(b"\n")
print(server.accept()[0].recv(9))"#);
    assert_eq!(p.host("unshare -rn python3 inside.py"), "[]\nb'own\\n'\n");
}
