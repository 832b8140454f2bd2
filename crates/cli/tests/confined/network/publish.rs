//! A command's servers, as the host's browser reaches them.

use std::fs::File;
use std::io::Read;
use std::net::{TcpListener, TcpStream};

use super::free_port;
use crate::fixture::{Background, Project, eventually};

/// Serves its address's name on each `ADDRESS=PORT`, until the file `stop` appears.
const SERVER: &str = r#"
import os, socket, sys, threading, time
def serve(server, name):
    while True: server.accept()[0].send(name.encode())
ports = []
for name, port in (it.split("=") for it in sys.argv[1:]):
    server = socket.create_server((name, int(port)), family=socket.AF_INET6 if ":" in name else socket.AF_INET)
    threading.Thread(target=serve, args=(server, name), daemon=True).start()
    ports.append(str(server.getsockname()[1]))
with open("ports", "w") as file: file.write(" ".join(ports))
open("ready", "w").close()
while not os.path.exists("stop"): time.sleep(0.01)
os._exit(0)"#;

fn start(project: &Project, flags: &[&str], addresses: &str) -> Background {
    project.write("server.py", SERVER);
    project.write("$OUTSIDE/stderr", "");
    let mut command = project.confined(flags, &format!("python3 server.py {addresses}; sleep 600"));
    project.start_command(command.stderr(File::create(project.fill("$OUTSIDE/stderr")).unwrap()))
}

fn answer(host: &str, port: u16) -> Option<String> {
    let mut said = String::new();
    TcpStream::connect((host, port)).ok()?.read_to_string(&mut said).ok().map(|_| said)
}

#[test]
fn auto_shows_a_server_on_any_address_at_both_of_localhosts_until_it_stops() {
    let project = Project::new();
    let names = ["127.0.0.1", "::1", "0.0.0.0", "::"];
    let chosen = format!("127.0.0.1={} ::1={} 0.0.0.0=0 ::=0", free_port(), free_port());
    let _run = start(&project, &["--publish", "auto"], &chosen);
    let ports = Vec::from_iter(project.read("ports").split(' ').map(|it| it.parse().unwrap()));
    for (name, &port) in names.into_iter().zip(&ports) {
        // The kernel may have chosen a port that is in use on the host.
        let (told, lead) = (project.read("$OUTSIDE/stderr"), format!("port {port} is taken"));
        let moved = told.lines().find(|line| line.contains(&lead));
        let port = moved.map_or(port, |line| line.rsplit(':').next().unwrap().parse().unwrap());
        for host in ["127.0.0.1", "::1"] {
            assert_eq!(answer(host, port).as_deref(), Some(name), "from {host}");
        }
    }
    project.write("stop", "");
    eventually("the port is free", || TcpListener::bind(("127.0.0.1", ports[0])).is_ok());
}

#[test]
fn port_can_appear_as_another() {
    let (project, port) = (Project::new(), free_port());
    let _run = start(&project, &["--publish", &format!("{port}:3000")], "127.0.0.1=3000");
    assert_eq!(answer("localhost", port).as_deref(), Some("127.0.0.1"));
}

#[test]
fn unpublished_server_is_told_of_once_and_its_line_publishes_it_live() {
    for flags in [&[][..], &["--session", "dev", "--idle", "1s"]] {
        let (project, port) = (Project::new(), free_port());
        let run = start(&project, flags, &format!("0.0.0.0={port} 127.0.0.1=0"));
        let line = format!("stockade allow publish {port}");
        eventually("it is told", || project.read("$OUTSIDE/stderr").contains(&line));
        assert_eq!(answer("localhost", port), None);
        project.host(&line);
        assert_eq!(answer("localhost", port).as_deref(), Some("0.0.0.0"));
        project.host(&line.replace("allow", "allow --remove"));
        assert_eq!(answer("localhost", port), None);
        run.signal("TERM");
        run.code();
        assert_eq!(project.read("$OUTSIDE/stderr").matches("not published").count(), 1);
    }
}

#[test]
fn stored_port_that_is_taken_is_a_warning() {
    let (project, taken) = (Project::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = taken.local_addr().unwrap().port();
    project.write("$OUTSIDE/p.toml", &format!("network.publish = [{port}, '{port}:{port}']"));
    let from_file = ["--config", "$OUTSIDE/p.toml"];
    for flags in [&from_file[..], &[&from_file[..], &["--session", "s", "--idle", "1s"]].concat()] {
        let report = project.report(flags, "true");
        let expected = format!("port {port} is not published");
        assert!(report["warnings"].to_string().contains(&expected), "{report:#}");
    }
    project.run(&["--publish", &port.to_string()], "true").refused("cannot publish port");
}
