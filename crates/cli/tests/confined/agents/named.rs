//! `run --session`.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Stdio;

use crate::fixture::{Project, eventually, is_basic};

const ONE: &[&str] = &["--session", "one"];
const SERVER: &str = r#"python3 -c '
import socket
server = socket.create_server(("127.0.0.1", 8123))
open("ready", "w")
while True:
    with server.accept()[0] as client: client.sendall(b"hello")'"#;
const CLIENT: &str = "cat < /dev/tcp/127.0.0.1/8123";
const SOCKETS: &str = "find ~/.local/state -type s -not -path '*/standby/*'";

#[test]
fn calls_share_tmp_and_localhost_with_their_session_alone() {
    let project = Project::new();
    project.run(ONE, "echo kept > /tmp/$TAG-note").ok();
    let _server = project.start(ONE, SERVER);
    assert_eq!(project.run(ONE, &format!("cat /tmp/$TAG-note; {CLIENT}")).ok(), "kept\nhello");
    for flags in [&["--session", "two"][..], &[], &["--session", "one", "-w", "$OUTSIDE"]] {
        project.run(flags, "cat /tmp/$TAG-note").fails("No such file");
        project.run(flags, CLIENT).fails("refused");
    }
}

#[test]
fn call_has_its_own_streams_status_folder_and_options() {
    let project = Project::new();
    project.write("$OUTSIDE/a", "granted");
    assert_eq!(
        project.run(&["--session", "one", "--allow-read", "$OUTSIDE"], "cat $OUTSIDE/a").ok(),
        "granted"
    );
    project.run(ONE, "cat $OUTSIDE/a").fails("No such file");
    let done =
        project.try_host("cd src; echo in | stockade run --session one -c 'cat; pwd >&2; exit 7'");
    assert_eq!((done.code, &*done.out, done.err), (7, "in\n", project.fill("$WS/src\n")));
    assert_eq!(project.report(ONE, "touch new")["changes"][0]["path"], "new");
}

#[test]
fn signals_reach_the_command_and_a_killed_caller_ends_it() {
    let project = Project::new();
    let trapping = project.start(ONE, "trap 'exit 9' TERM; touch ready; sleep 100 & wait");
    trapping.signal("TERM");
    assert_eq!(trapping.code(), Some(9));
    let server = project.start(ONE, &format!("touch /tmp/$TAG-kept; {SERVER}"));
    server.signal("KILL");
    eventually("the server is gone", || project.run(ONE, CLIENT).code == 1);
    project.run(ONE, "test -e /tmp/$TAG-kept").ok();
}

#[test]
fn first_calls_that_race_get_one_session() {
    let project = Project::new();
    let start = |n| {
        project
            .confined(ONE, &format!("touch /tmp/$TAG-race-{n}"))
            .stdout(Stdio::null())
            .spawn()
            .unwrap()
    };
    for mut call in (0..8).map(start).collect::<Vec<_>>() {
        assert!(call.wait().unwrap().success());
    }
    assert_eq!(project.run(ONE, "ls /tmp/$TAG-race-{0..7} | wc -l").ok(), "8\n");
}

#[test]
fn holder_keeps_nothing_of_its_caller_and_ends_when_idle() {
    let project = Project::new();
    // The pipe would never end if the holder had kept descriptor 7.
    project.host("stockade run --session one -c 'touch /tmp/$TAG-note' 7>&1 | cat");
    assert_ne!(project.host(SOCKETS), "");
    project.run(&["--session", "one", "--idle", "10ms"], "test -e /tmp/$TAG-note").ok();
    eventually("the holder has ended", || project.host(SOCKETS).is_empty());
    project.run(ONE, "cat /tmp/$TAG-note").fails("No such file");
}

#[test]
fn session_starts_afresh_when_its_holder_has_died() {
    let project = Project::new();
    project.run(ONE, "touch /tmp/$TAG-note").ok();
    let socket = project.host(SOCKETS);
    let holder =
        format!("grep -lsF 'HOLDER_SOCKET={}' /proc/[0-9]*/environ | cut -d/ -f3", socket.trim());
    project.host(&format!("kill -KILL $({holder} | grep -v \"^$$\\$\")"));
    eventually("the session is new", || project.run(ONE, "! cat /tmp/$TAG-note").code == 0);
}

#[test]
fn no_command_gets_an_answer_from_the_holder() {
    let project = Project::new();
    project.run(ONE, "true").ok();
    let socket = project.host(SOCKETS);
    let (folder, name) = socket.trim().rsplit_once('/').unwrap();
    // A holder waits for a guest's terms, and hangs up on anyone else.
    let wait = format!(
        "cd {folder}; python3 -c \"import socket; s = socket.socket(socket.AF_UNIX); s.connect('{name}'); \
         s.settimeout(WAIT); assert s.recv(1), 'hung up'\""
    );
    project.try_host(&wait.replace("WAIT", "0.3")).fails("timed out");
    let wait = wait.replace("WAIT", "60");
    project.run(ONE, &wait).fails("No such file");
    project.run(&["--mode", "full-access"], &wait).fails("PermissionError");
    // Where neither Landlock nor the broker refuses the connection, the holder does.
    if cfg!(target_os = "linux") && !is_basic() {
        let tools = crate::restricted::project();
        let forbid = tools.host("command -v forbid");
        project.write("wait.sh", &wait);
        let run =
            format!("{} pidfd_getfd stockade run --mode full-access -- sh wait.sh", forbid.trim());
        project.env("STOCKADE_LANDLOCK_ABI", "8").try_host(&run).fails("AssertionError: hung up");
    }
}

#[test]
fn network_follows_each_call_and_is_not_widened_under_a_running_one() {
    let project = Project::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let _ = client.read(&mut [0; 4096]);
            let _ = client.write_all(b"HTTP/1.0 200 OK\r\n\r\nserved");
        }
    });
    let host = format!("api.test:{port}");
    let granted = ["--session", "one", "--add-host", "api.test=127.0.0.1", "--allow-host", &host];
    let fetch = format!("curl -fsS http://{host}/");
    assert_eq!(project.report(ONE, &fetch)["denials"][0]["target"], host);
    assert_eq!(project.report(&granted, &fetch)["hosts"][0]["host"], "api.test");
    project.run(ONE, &fetch).fails("403");
    let _running = project.start(ONE, "touch ready; sleep 100");
    project.run(&granted, &fetch).refused("share one network");
    project.run(&["--session", "one", "--direct-network"], "true").refused("--direct-network");
    project.run(&["--session", ""], "true").refused("needs a name");
}
