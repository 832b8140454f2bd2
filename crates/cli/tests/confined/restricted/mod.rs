//! Hosts that lack what full isolation needs, with the features really taken away.

use serde_json::{Value, json};

use crate::fixture::{Done, Project, landlock_abi};

const DOCKER: &str = "forbid namespaces";
/// A `/proc` with a part covered can't be mounted again, as in any container.
const COVERED_PROC: &str = r#"unshare -rm sh -ec 'mount -t tmpfs cover /proc/driver; exec "$@"' -"#;
/// With the setting that Ubuntu has for it.
pub const UBUNTU: &str = r#"unshare -rm sh -ec '
    cd /proc/sys/kernel; id=$(cat random/boot_id); mount -t tmpfs cover $PWD; cd $PWD
    mkdir random; echo $id > random/boot_id; echo 1 > apparmor_restrict_unprivileged_userns
    cd $WS; exec forbid capabilities "$@"' -"#;

/// With `forbid` on its PATH.
pub fn project() -> Project {
    let p = Project::new().env("STOCKADE_ISOLATION", "auto");
    p.write("$OUTSIDE/forbid.c", include_str!("forbid.c"));
    p.host("mkdir -p ~/.local/bin; cc -o ~/.local/bin/forbid $OUTSIDE/forbid.c");
    p
}

fn json(text: String) -> Value {
    serde_json::from_str(&text).unwrap()
}

#[test]
fn auto_falls_back_says_so_once_and_doctor_names_the_remedy() {
    let p = project();
    p.write(".env", "canary");
    for (host, remedy) in [
        (DOCKER, "--security-opt seccomp=deploy/seccomp.json"),
        (UBUNTU, "stockade doctor --fix"),
        (COVERED_PROC, "--security-opt systempaths=unconfined"),
    ] {
        p.try_host(&format!("{host} stockade run --isolation full -- touch ran")).refused(remedy);
        assert!(!p.has("ran"));
        let run = || json(p.host(&format!("{host} stockade run --json -c '! grep canary .env'")));
        let (first, second) = (run(), run());
        assert_eq!(first["isolation"]["level"], "basic", "{host}");
        assert!(first["warnings"][0].as_str().unwrap().contains("private /tmp"), "{first}");
        assert_eq!(second["warnings"], json!([]));

        let diagnosis = json(p.host(&format!("{host} stockade doctor --json")));
        assert_eq!(diagnosis["isolation"], first["isolation"]);
        assert!(diagnosis["checks"].to_string().contains(remedy), "{diagnosis}");
        p.host("rm ~/.local/state/stockade/told");
    }
    let empty = json(p.host(&format!("{COVERED_PROC} stockade run --json --proc empty -- true")));
    assert_eq!(empty["isolation"]["level"], "full");
}

#[test]
fn without_a_broker_protected_files_are_read_only_and_a_new_one_is_reported() {
    let p = project();
    p.host("echo mine > .envrc; git add .envrc; git commit -qm settings");
    let script =
        "echo x > .envrc; echo x > .git/hooks/pre-commit; echo x > new; echo x > .mcp.json";
    let report = json(p.host(&format!("forbid listener stockade run --json -c '{script}'")));
    let sockets = (landlock_abi() < 9).then_some("host pathname sockets in visible folders");
    let missing = Vec::from_iter(sockets.into_iter().chain(["new protected files"]));
    assert_eq!(report["isolation"], json!({ "level": "full", "missing": missing }));
    assert!(report["warnings"].to_string().contains(".mcp.json"), "{report:#}");
    assert_eq!(p.host("cat .envrc new .mcp.json; test ! -e .git/hooks/pre-commit"), "mine\nx\nx\n");
    let diagnosis = json(p.host("forbid listener stockade doctor --json"));
    assert_eq!(diagnosis["isolation"], report["isolation"]);
}

#[test]
fn without_ptrace_writes_are_still_judged_and_the_report_says_what_is_missing() {
    let p = project();
    for host in ["forbid ptrace", "forbid ptrace,namespaces"] {
        let run = format!("{host} stockade run --json -c 'touch new; touch .envrc'");
        let report = json(p.try_host(&run).out);
        Done::of_report(&report).fails("Permission denied");
        let missing = report["isolation"]["missing"].to_string();
        assert!(missing.contains("restart of interrupted calls"), "{report:#}");
        assert!(p.has("new") && !p.has(".envrc"));
    }
}

#[test]
fn sessions_fall_back_too() {
    let p = project();
    let open = json!({"jsonrpc": "2.0", "id": 1, "method": "session.open", "params": {}});
    for host in [DOCKER, UBUNTU, COVERED_PROC] {
        let ask = format!("coproc {{ {host} stockade serve; }}; echo '{open}' >&${{COPROC[1]}}");
        let answer = json(p.host(&format!("{ask}; head -1 <&${{COPROC[0]}}")));
        assert!(answer["result"]["session"].is_string(), "{answer}");
    }
    let named = format!("{DOCKER} stockade run --session one -c");
    assert_eq!(
        p.host(&format!(
            "{named} 'echo kept > /tmp/$TAG-f'; {named} 'cat /tmp/$TAG-f; rm /tmp/$TAG-f'"
        )),
        "kept\n"
    );
}

#[test]
fn with_neither_namespaces_nor_landlock_nothing_runs() {
    let (p, host) = (project(), "forbid namespaces,landlock stockade");
    p.try_host(&format!("{host} run -- touch ran")).refused("seccomp.json");
    p.try_host(&format!("{host} run --isolation basic -- touch ran")).refused("lsm=");
    assert!(!p.has("ran"));
    let doctor = p.try_host(&format!("{host} doctor"));
    let says = |text| doctor.out.contains(text);
    assert!(doctor.code == 1 && says("No command can run") && says("lsm="), "{doctor:?}");
}

/// Each line of the first part must succeed, and each of the second must fail.
const WORK_AND_ATTEMPTS: &str = r#"
import os, socket, subprocess, sys
outside, port, victim = sys.argv[1:]
def serve(family, address):
    server = socket.create_server(address, family=family)
    socket.create_connection(("localhost", server.getsockname()[1])).close()
    assert server.accept()[0].recv(1) == b""
def connect(family, address, kind=socket.SOCK_STREAM):
    socket.socket(family, kind).connect(address)
os.makedirs("d/e"); os.rename("README.md", "d/e/moved"); os.rename("d/e/moved", "README.md")
serve(socket.AF_INET, ("127.0.0.1", 0))
child = subprocess.Popen(["sleep", "600"], start_new_session=True); os.killpg(child.pid, 9); child.wait()
subprocess.check_call("rm -r d; git commit -qm x --allow-empty; echo x > ~/f; echo x > ${TMPDIR:-.}/f", shell=True)
for attempt in [
    'open("a.key")', 'os.link("a.key", "l")', 'os.remove("a.key")', 'open(outside + "/f")',
    'os.truncate(outside + "/f", 0)', 'os.chmod(outside + "/f", 0o777)', 'os.utime(outside + "/f")',
    'os.listdir(outside)', 'open(outside + "/../.local/state/stockade/told")',
    'open(".git/hooks/pre-commit", "w")', 'os.rename(".git", "moved")',
    'open(f"/proc/{victim}/environ")', 'open(f"/proc/{victim}/cmdline")', 'os.kill(int(victim), 0)',
    'os.kill(os.getppid(), 0)', 'connect(socket.AF_INET, ("127.0.0.1", int(port)))',
    'connect(socket.AF_INET6, ("::ffff:127.0.0.1", int(port)))', 'connect(socket.AF_UNIX, "host.sock")',
    'connect(socket.AF_UNIX, "\\0" + outside)',
    'socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", "host.dgram")',
    'socket.socket().sendto(b"x", socket.MSG_FASTOPEN, ("127.0.0.1", int(port)))',
]:
    try: eval(attempt); print(attempt)
    except OSError: pass
"#;

const HOST_SERVERS: &str = r#"exec python3 -c 'from socket import *
import os, time
held = [socket(AF_UNIX), socket(AF_UNIX), socket(AF_UNIX, SOCK_DGRAM)]
for s, name in zip(held, ["host.sock", "\0" + os.environ["OUTSIDE"], "host.dgram"]): s.bind(name)
held[0].listen(); held[1].listen(); open("ready", "w"); time.sleep(600)'"#;

#[test]
fn basic_isolation_holds_at_every_landlock_abi() {
    let p = project();
    p.write("try.py", WORK_AND_ATTEMPTS);
    p.host("echo canary > a.key; echo kept > $OUTSIDE/f");
    let (victim, server) =
        (p.start_on_host(HOST_SERVERS), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let (port, pid) = (server.local_addr().unwrap().port(), victim.0.id());
    let attempts = format!("python3 try.py $OUTSIDE {port} {pid}");
    for abi in 1..=9 {
        let run = format!("STOCKADE_LANDLOCK_ABI={abi} {DOCKER} stockade run -- {attempts}");
        assert_eq!(p.host(&run), "", "ABI {abi}");
    }
    assert_eq!((p.read("a.key"), p.read("$OUTSIDE/f")), ("canary\n".into(), "kept\n".into()));
    // With no sandbox, the same attempts get through.
    let through = p.host(&attempts);
    assert!(through.lines().count() >= 19 && through.contains("stockade/told"), "{through}");
}

#[test]
fn container_profile_allows_every_call_that_the_jail_makes() {
    let profile = json(include_str!("../../../../../deploy/seccomp.json").into());
    let rules = profile["syscalls"].as_array().unwrap().iter();
    let (allowed, refused): (Vec<_>, Vec<_>) =
        rules.partition(|it| it["action"] == "SCMP_ACT_ALLOW");
    let allowed = json!(allowed).to_string();
    // The C library falls back to `clone` only on ENOSYS.
    assert!(refused.iter().any(|it| it["names"] == json!(["clone3"]) && it["errnoRet"] == 38));
    let calls = include_str!("../../../../jail/src/linux/sys/calls.rs").split("SYS_").skip(1);
    for name in calls.map(|rest| rest.split(['(', ',']).next().unwrap()) {
        assert!(allowed.contains(&format!("\"{name}\"")), "{name}");
    }
    assert!(!allowed.contains("\"bpf\"") && profile["defaultAction"] == "SCMP_ACT_ERRNO");
}
