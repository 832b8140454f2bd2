//! The network and the host's Unix sockets.

use std::io::Write;
use std::net::TcpListener;

use crate::fixture::{Background, Project, is_basic, landlock_abi};
use crate::restricted;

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
    p.run(&[], &script.replace("cat", "true")).fails("Connection refused");
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    listener.set_nonblocking(false).unwrap();
    std::thread::spawn(move || listener.accept().unwrap().0.write_all(b"hello"));
    assert_eq!(p.run(&["--direct-network"], &script).ok(), "hello");
}

#[test]
fn own_servers_work_on_localhost_and_on_unix_sockets() {
    let script = r#"python3 -c 'from socket import *
for family, address in [(AF_INET, ("localhost", 0)), (AF_INET, ("", 0)), (AF_INET6, ("::1", 0)), (AF_UNIX, "s"), (AF_UNIX, "/tmp/$TAG-s"), (AF_UNIX, "\0s")]:
    s = socket(family); s.bind(address); s.listen(); socket(family).connect(s.getsockname())
four = create_server(("", 0)); port = four.getsockname()[1]; six = create_server(("", port), family=AF_INET6)
for server, address in [(four, "127.0.0.1"), (six, "::1")]: client = create_connection((address, port)); server.accept()'"#;
    Project::new().run(&[], script).ok();
}

#[test]
fn own_datagram_socket_is_reached_by_its_path() {
    let script = r#"python3 -c 'from socket import *
server, one, other = (socket(AF_UNIX, SOCK_DGRAM) for _ in range(3))
server.bind("d"); one.sendto(b"a", "d"); other.connect("d"); other.send(b"b")
print((server.recv(1) + server.recv(1)).decode())'"#;
    let done = Project::new().run(&[], script);
    // There nothing could check a message's peer, so the socket is refused.
    if cfg!(target_os = "linux") && is_basic() && landlock_abi() < 9 {
        return done.fails("PermissionError");
    }
    assert_eq!(done.ok(), "ab\n");
}

#[test]
fn own_loopback_is_the_only_interface_and_has_udp() {
    let script = r#"python3 -c 'from socket import *
s = socket(AF_INET, SOCK_DGRAM); s.bind(("127.0.0.1", 0)); s.sendto(b"x", s.getsockname()); s.recv(1)
print([name for _, name in if_nameindex()])'"#;
    assert_eq!(Project::new().run(&[], script).ok(), "['lo']\n");
}

#[test]
fn own_server_is_out_of_the_hosts_reach() {
    // In a network namespace of the test's own.
    let p = Project::new();
    p.write("outside.py", r#"import fcntl, socket, struct, subprocess
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x49))
serve = "import socket; s = socket.create_server(('', 8000)); print(flush=True); input()"
for flags in [[], ["--direct-network"]]:
    with subprocess.Popen(["stockade", "run", *flags, "--", "python3", "-c", serve], stdin=-1, stdout=-1, text=True) as run:
        run.stdout.readline()
        listening = [row.split()[1] for row in open("/proc/net/tcp") if ":1F40 00000000" in row]
        addresses = [socket.inet_ntoa(bytes.fromhex(it[:8])[::-1]) for it in listening]
        print(any(socket.socket().connect_ex((it, 8000)) == 0 for it in ["127.0.0.1", *addresses]))
        run.communicate("\n")"#);
    assert_eq!(p.host("unshare -rn python3 outside.py"), "False\nTrue\n");
}

#[test]
fn host_server_on_every_address_is_out_of_reach() {
    // In a network namespace of the test's own.
    let p = Project::new();
    p.write("inside.py", r#"import fcntl, socket, struct, subprocess
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x49))
tcp, udp = socket.create_server(("", 8000)), socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("", 8000))
reach = "for a in 127.0.0.1 127.9.9.9 0.0.0.0 ::ffff:127.0.0.1; do : < /dev/tcp/$a/8000; echo > /dev/udp/$a/8000; done"
for flags in [[], ["--allow-host", "api.test"], ["--direct-network"]]:
    subprocess.run(["stockade", "run", *flags, "-c", reach + "; curl -sm 1 --noproxy '' localhost:8000"])
    print(len(__import__("select").select([tcp, udp], [], [], 0)[0]))"#);
    assert_eq!(p.host("unshare -rn python3 inside.py | grep -x '[0-9]'"), "0\n0\n2\n");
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
#[cfg(target_os = "linux")]
fn socket_that_a_command_has_left_refuses_connections_and_is_no_denial() {
    let p = Project::new();
    let leave = "python3 -c 'from socket import *; socket(AF_UNIX).bind(\"s\")'";
    let dial = r#"node -e "net.connect('$WS/s').on('error', it => { console.error(it.message); process.exit(1) })""#;
    for script in [&format!("{leave}; {dial}"), dial, &format!("rm s; {leave}; {dial}")] {
        let done = p.run(&[], script);
        assert!(!done.err.contains("stockade: denied"), "{done:?}");
        done.fails("ECONNREFUSED");
    }
    p.host("rm s");
    let _server = serve(&p, "s");
    p.run(&[], dial).fails("a host socket that is not granted");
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
    p.run(&["--direct-network"], &connect("\\0$ROOT"))
        .fails_with_one_of(&["Operation not permitted", "Connection refused"]);

    let p = p.env("STOCKADE_LANDLOCK_ABI", "5");
    let old = p.report(&["--direct-network"], "true");
    let is_open = p.run(&["--direct-network"], &connect("\\0$ROOT")).code == 0;
    assert_eq!(old["isolation"]["missing"].to_string().contains("abstract sockets"), is_open);
}

#[test]
fn direct_network_follows_resolv_conf_into_run() {
    // In a namespace of the test's own, laid out as systemd-resolved does.
    let script = r#"unshare -rm bash -ec '
        mkdir $ROOT/etc; cp -r /etc/passwd /etc/ld.so.cache $ROOT/etc; ln -s ../run/resolve/stub.conf $ROOT/etc/resolv.conf
        mount --bind $ROOT/etc /etc; mount -t tmpfs run /run; mkdir /run/resolve; echo nameserver > /run/resolve/stub.conf
        touch /run/resolve/other; stockade run --direct-network -c "cat /etc/resolv.conf; ! cat /run/resolve/other"'"#;
    assert_eq!(Project::new().host(script), "nameserver\n");
}

/// With `pidfd_getfd`, and as in Docker on an old kernel.
fn hosts() -> [&'static str; 2] {
    let old = "env STOCKADE_LANDLOCK_ABI=2 forbid namespaces stockade run --isolation basic";
    [if is_basic() { "stockade run --isolation basic" } else { "stockade run" }, old]
}

#[test]
fn udp_works_among_own_processes_by_every_call() {
    let p = restricted::project();
    p.write("udp.py", include_str!("sockets/udp.py"));
    for run in hosts() {
        assert_eq!(p.host(&format!("{run} -- python3 udp.py")), "done\n");
    }
}

#[test]
fn udp_reaches_no_socket_of_the_host_by_any_descriptor() {
    // In a network namespace of the test's own.
    let p = restricted::project();
    p.write("udp.py", include_str!("sockets/host_udp.py"));
    for run in hosts() {
        assert_eq!(p.host(&format!("unshare -rn python3 udp.py {run}")), "0\n");
    }
    let granted = format!("unshare -rn python3 udp.py {} --direct-network", hosts()[1]);
    assert_eq!(p.host(&granted), "3\n");
}

/// Full isolation on kernels whose Landlock knows nothing of sockets.
const BEFORE_ABI_9: [&str; 2] = [
    "env STOCKADE_LANDLOCK_ABI=2 stockade run --isolation full",
    "env STOCKADE_LANDLOCK_ABI=6 stockade run --isolation full --direct-network",
];

#[test]
fn own_unix_sockets_work_where_the_broker_makes_their_calls() {
    let p = Project::new();
    p.write("unix.py", include_str!("sockets/unix.py"));
    for run in BEFORE_ABI_9 {
        assert_eq!(p.host(&format!("{run} -- python3 unix.py")), "done\n");
    }
}

#[test]
fn broker_keeps_late_host_sockets_out_of_reach() {
    let p = Project::new();
    p.write("unix.py", include_str!("sockets/host_unix.py"));
    for run in BEFORE_ABI_9 {
        assert_eq!(p.host(&format!("python3 unix.py {run}")), "0\n");
    }
    let bare = r#"python3 unix.py sh -c 'exec "$@"'"#;
    assert_eq!(p.host(bare), "2\n");
}

#[test]
fn socket_that_an_earlier_command_left_can_be_replaced() {
    let serve = "rm -f s; python3 -c 'from socket import *
s = socket(AF_UNIX); s.bind(\"s\"); s.listen(); socket(AF_UNIX).connect(\"s\")'";
    let p = Project::new().env("STOCKADE_LANDLOCK_ABI", "2");
    p.run(&[], serve).ok();
    p.run(&[], serve).ok();
}

#[test]
fn sockets_have_the_loopbacks_usual_addresses() {
    let p = restricted::project();
    p.write(
        "names.py",
        r#"from socket import *
for family, address in [(AF_INET, "127.0.0.1"), (AF_INET6, "::1")]:
    server = create_server((address, 0), family=family)
    client = create_connection(server.getsockname()[:2])
    assert server.getsockname()[0] == address and client.getpeername() == server.getsockname()
port = (listening := create_server(("127.0.0.1", 0))).getsockname()[1]
assert f" 0100007F:{port:04X} " in open("/proc/net/tcp").read()
one, other = socket(type=SOCK_DGRAM), socket(type=SOCK_DGRAM)
one.bind(("127.0.0.1", 0)); other.bind(("127.0.0.1", 0))
one.sendto(b"", other.getsockname())
assert other.recvfrom(1)[1] == one.getsockname() == ("127.0.0.1", one.getsockname()[1])
print("done")"#,
    );
    for run in hosts() {
        assert_eq!(p.host(&format!("{run} -- python3 names.py")), "done\n");
    }
}
