//! The network and the host's Unix sockets.

use std::io::Write;
use std::net::TcpListener;

use crate::fixture::{Background, Project};

fn serve(p: &Project, address: &str) -> Background {
    p.start_on_host(&format!(
        "exec python3 -c 'from socket import *\ns = socket(AF_UNIX); s.bind(\"{address}\"); s.listen(); open(\"ready\", \"w\")\n\
         while True: s.accept()[0].send(b\"hello\")'"
    ))
}

fn connect(address: &str) -> String {
    format!(
        "python3 -c 'from socket import *; s = socket(AF_UNIX); s.connect(\"{address}\"); print(s.recv(9).decode())'"
    )
}

#[test]
fn host_loopback_is_reached_only_with_direct_network() {
    let p = Project::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let script = format!("cat < /dev/tcp/localhost/{}", listener.local_addr().unwrap().port());
    p.run(&[], &script).fails("Connection refused");
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
    listener.set_nonblocking(false).unwrap();
    std::thread::spawn(move || listener.accept().unwrap().0.write_all(b"hello"));
    assert_eq!(p.run(&["--direct-network"], &script).ok(), "hello");
}

#[test]
fn own_servers_work_on_both_loopbacks_and_on_unix_sockets() {
    let script = r#"python3 -c 'from socket import *
for family, address in [(AF_INET, ("127.0.0.1", 0)), (AF_INET6, ("::1", 0)), (AF_UNIX, "s"), (AF_UNIX, "/tmp/s"), (AF_UNIX, "\0s")]:
    s = socket(family); s.bind(address); s.listen(); socket(family).connect(s.getsockname())
print([name for _, name in if_nameindex()])'"#;
    assert_eq!(Project::new().run(&[], script).ok(), "['lo']\n");
}

#[test]
fn host_socket_in_a_granted_folder_needs_its_own_grant() {
    let p = Project::new();
    for path in ["$WS/host.sock", "$OUTSIDE/host.sock"] {
        let _server = serve(&p, path);
        for flags in [["--allow-write", "$OUTSIDE"], ["--mode", "full-access"]] {
            p.run(&flags, &connect(path)).fails("PermissionError");
        }
        assert_eq!(p.run(&["--allow-socket", path], &connect(path)).ok(), "hello\n");
    }
}

#[test]
fn host_socket_made_during_the_run_is_out_of_reach() {
    let p = Project::new();
    let run = p.start(
        &[],
        &format!(
            "touch ready; until test -e go; do sleep 0.02; done; {} 2> error",
            connect("late.sock")
        ),
    );
    let _server = serve(&p, "late.sock");
    p.write("go", "");
    assert_eq!(run.code(), Some(1));
    assert!(p.read("error").contains("PermissionError"));
}

#[test]
fn abstract_host_socket_is_out_of_reach_even_with_direct_network() {
    let p = Project::new();
    let _server = serve(&p, "\\0$ROOT");
    assert_eq!(p.host(&connect("\\0$ROOT")), "hello\n");
    p.run(&[], &connect("\\0$ROOT")).fails("ConnectionRefused");
    p.run(&["--direct-network"], &connect("\\0$ROOT")).fails("PermissionError");

    let old = p.env("STOCKADE_LANDLOCK_ABI", "5").report(&["--direct-network"], "true");
    assert!(old["isolation"]["missing"].to_string().contains("abstract sockets"));
}

#[test]
fn direct_network_follows_resolv_conf_into_run() {
    // In a namespace of the test's own, laid out as systemd-resolved does.
    let script = r#"unshare -rm bash -ec '
        mkdir $ROOT/etc; cp -r /etc/passwd /etc/ld.so.cache $ROOT/etc; ln -s ../run/resolve/stub.conf $ROOT/etc/resolv.conf
        mount --bind $ROOT/etc /etc; mount -t tmpfs run /run; mkdir /run/resolve; echo nameserver > /run/resolve/stub.conf
        touch /run/resolve/other; stockade run --direct-network -c "cat /etc/resolv.conf; ls /run/resolve"'"#;
    assert_eq!(Project::new().host(script), "nameserver\nstub.conf\n");
}
