//! What basic isolation does by other means than full, and could get wrong in other ways.

use crate::fixture::{Project, eventually};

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
fn only_its_own_names_in_tmp_are_the_commands_and_they_go_with_it() {
    let p = Project::new();
    let hosts = tempfile::Builder::new().tempfile_in("/tmp").unwrap().into_temp_path();
    let hosts = format!("/tmp/$TAG-{}", hosts.file_name().unwrap().to_str().unwrap());
    p.host(&format!("echo canary > {hosts}"));
    for script in ["cat $0", "echo x > $0", "rm $0", "touch f; mv f $0"] {
        p.run(BASIC, &script.replace("$0", &hosts)).fails("No such file");
    }
    p.run(BASIC, "mkdir /tmp/.$TAG").fails("Read-only");
    assert_eq!(p.host(&format!("cat {hosts}; rm {hosts}")), "canary\n");

    let make = "mkdir /tmp/$TAG-a; echo own > /tmp/$TAG-a/f; mv /tmp/$TAG-a /tmp/$TAG-b";
    assert_eq!(p.run(BASIC, &format!("{make}; cat /tmp/$TAG-b/f")).ok(), "own\n");
    assert!(!p.has("/tmp/$TAG-b"));
    // After a kill, the next run clears up.
    drop(p.start(BASIC, &format!("{make}; touch ready; sleep 600")));
    assert!(p.has("/tmp/$TAG-b"));
    p.host("flock ~/.local/state/stockade/workspaces/*/layers/0/lock true");
    eventually("it is gone", || {
        p.run(BASIC, "true").ok();
        !p.has("/tmp/$TAG-b")
    });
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
