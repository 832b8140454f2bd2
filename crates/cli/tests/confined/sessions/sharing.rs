//! What the commands of a session share, and what is looked at again between them.

use serde_json::json;

use super::rpc_client::{RpcClient, assert_holds};
use crate::fixture::{Project, eventually};

/// Gives the session time to build its spare, which is what the host's next change must reach.
fn settle(rpc: &mut RpcClient) {
    rpc.sh("true");
    std::thread::sleep(std::time::Duration::from_millis(200));
}

#[track_caller]
fn assert_hidden(rpc: &mut RpcClient, path: &str) {
    let report = rpc.ok("exec", json!({ "argv": ["cat", path] }));
    assert_eq!(report["stdout"]["text"], "", "{report}");
    assert_holds(&report["denials"][0]["target"], path);
}

#[test]
fn commands_share_tmp_and_loopback_and_sessions_do_not() {
    let p = Project::new();
    let mut rpc = RpcClient::open(&p, "allow", &[]);
    let serve =
        &p.fill("echo shared > /tmp/$TAG-f; exec python3 -m http.server -b 127.0.0.1 -d /tmp 8000");
    rpc.ok("exec", json!({ "script": serve, "background": true }));
    assert_eq!(
        rpc.sh(&p.fill(
            "curl -fsS --retry 9 --retry-connrefused 127.0.0.1:8000/$TAG-f; cat /tmp/$TAG-f"
        )),
        "shared\nshared\n"
    );
    assert_eq!(rpc.sh("grep -ls 'http[.]server' /proc/[0-9]*/cmdline || :"), "");
    let tmpdir = rpc.sh("touch $TMPDIR/own; echo -n $TMPDIR");
    rpc.sh(&format!("test ! -e {tmpdir} && test -w $TMPDIR"));

    rpc.session = rpc.ok("session.open", json!({ "approval": "allow" }))["session"].take();
    rpc.try_sh(&p.fill("cat /tmp/$TAG-f")).fails("No such file");
    rpc.try_sh(": < /dev/tcp/127.0.0.1/8000").fails("Connection refused");
}

#[test]
fn unix_sockets_are_shared_and_the_hosts_stay_out_of_reach() {
    let p = Project::under("/var/tmp");
    let python = |code: &str| format!("python3 -c 'from socket import *; import time\n{code}'");
    let listen = |paths: &str| {
        python(&format!(
            "all = [(s := socket(AF_UNIX), s.bind(p), s.listen()) for p in {paths}]\nopen(\"ready\", \"w\"); time.sleep(600)"
        ))
    };
    let connect = |path: &str| python(&format!("socket(AF_UNIX).connect(\"{path}\")"));
    let _host = p.start_on_host(&format!("exec {}", listen("[\"host.sock\"]")));
    let mut rpc = RpcClient::open(&p, "allow", &[]);
    rpc.ok(
        "exec",
        json!({ "script": listen(&p.fill("[\"/tmp/$TAG-s\", \"\\0s\"]")), "background": true }),
    );
    eventually("it listens", || p.has("ready"));
    rpc.sh(&format!(
        "{} && {} && ! {}",
        connect(&p.fill("/tmp/$TAG-s")),
        connect("\\0s"),
        connect("host.sock")
    ));

    // With the workspace under /tmp, a right on /tmp would reach the host's sockets there.
    let p = Project::under("/tmp");
    let _host = p.start_on_host(&format!("exec {}", listen("[\"host.sock\"]")));
    RpcClient::open(&p, "allow", &[]).sh(&format!("! {}", connect("host.sock")));
}

#[test]
fn secret_that_appears_or_changes_between_commands_is_hidden() {
    let p = Project::new();
    p.host("echo fixture > test.pem; git add -A; git commit -qm key; echo old > src/.env");
    let mut rpc = RpcClient::open(&p, "allow", &[]);
    for (change, path) in [
        ("echo canary > .env", ".env"),
        ("mkdir -p a/b; echo canary > a/b/id_rsa", "a/b/id_rsa"),
        ("echo canary > a/b/second.key", "a/b/second.key"),
        ("echo canary > new; mv new src/.env", "src/.env"),
        ("echo canary >> test.pem", "test.pem"),
        ("mv a c; echo canary > c/b/.netrc", "c/b/.netrc"),
    ] {
        settle(&mut rpc);
        p.host(change);
        assert_hidden(&mut rpc, path);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn edit_by_the_host_or_a_file_tool_keeps_the_sandbox_that_was_built_ahead() {
    let p = Project::new();
    let mut rpc = RpcClient::open(&p, "allow", &[]);
    eventually("a command after edits has such a sandbox", || {
        rpc.sh("true");
        settle(&mut rpc);
        let before = std::time::SystemTime::now();
        p.host("echo host > src/a.txt");
        rpc.ok("fs.write", json!({ "path": "src/b.txt", "content": "tool" }));
        let report = rpc.ok("exec", json!({ "script": "cat src/*" }));
        assert_eq!(report["stdout"]["text"], "host\ntool");
        crate::agents::standby::was_built_before(&report, before)
    });
}

#[test]
fn change_to_the_users_settings_reaches_the_next_command() {
    let p = Project::new();
    let mut rpc = RpcClient::open(&p, "allow", &[]);
    settle(&mut rpc);
    p.host("git config --global user.name Changed");
    assert_eq!(rpc.sh("git config user.name"), "Changed\n");
    settle(&mut rpc);
    p.write("../.config/stockade/config.toml", "files.deny = ['$WS/README.md']");
    assert_hidden(&mut rpc, "README.md");
    settle(&mut rpc);
    p.write(".envrc", "mine");
    assert_eq!(rpc.sh("cat .envrc"), "mine");
}

#[test]
fn secret_that_a_command_made_stays_usable_until_the_host_changes_it() {
    let p = Project::new();
    // What it writes could have come from that host, so no other session sees it.
    let mut rpc = RpcClient::open(&p, "allow", &["--allow-host", "api.test"]);
    rpc.sh("mkdir a; echo own > a/.env");
    rpc.sh("mv a b; echo more >> b/.env");
    settle(&mut rpc);
    assert_eq!(rpc.sh("cat b/.env"), "own\nmore\n");
    assert_hidden(&mut RpcClient::open(&p, "allow", &[]), "b/.env");
    assert_eq!(rpc.sh("wc -l < b/.env"), "2\n");
    p.host("echo canary >> b/.env");
    assert_hidden(&mut rpc, "b/.env");

    let job =
        rpc.ok("exec", json!({ "script": "echo x > job.key", "background": true }))["job"].take();
    eventually("the job ends", || {
        rpc.ok("job.poll", json!({ "job": job, "wait_ms": 100 }))["running"] == false
    });
    assert_eq!(rpc.sh("cat job.key"), "x\n");
}

#[test]
fn plants_are_refused_in_a_warm_session() {
    let p = Project::new();
    let mut rpc = RpcClient::open(&p, "allow", &[]);
    for (script, path) in [
        ("echo x > src/.envrc", "src/.envrc"),
        ("git init -q sub; touch sub/.git/hooks/pre-commit", "sub/.git/hooks/pre-commit"),
    ] {
        settle(&mut rpc);
        rpc.try_sh(script).fails("Permission denied");
        assert!(!p.has(path));
    }
}

#[test]
fn session_works_with_no_inotify_watches_left() {
    let p = Project::new();
    let script = r#"echo 0 > /proc/sys/user/max_inotify_watches; exec stockade serve"#;
    let mut rpc = RpcClient::of(p.command("unshare").args(["-r", "sh", "-c", script]));
    rpc.session = rpc.ok("session.open", json!({ "approval": "allow" }))["session"].take();
    settle(&mut rpc);
    p.write(".env", "canary");
    assert_hidden(&mut rpc, ".env");
    rpc.sh("echo x > .envrc; sleep 0.2");
    assert!(!p.has(".envrc"));
}

#[test]
fn closing_or_killing_frees_everything() {
    let p = Project::new();
    let hold = json!({ "script": "setsid flock held sh -c 'touch ready; sleep 600' & wait", "background": true });
    let is_free = || p.try_host("flock -n held true").code == 0;
    let mut rpc = RpcClient::start(&p, &[]);
    let pid = rpc.server.0.id();
    let children = || p.host(&format!("cat /proc/{pid}/task/*/children || :"));
    for is_killed in [false, true] {
        rpc.session = rpc.ok("session.open", json!({ "approval": "allow" }))["session"].take();
        rpc.ok("exec", hold.clone());
        eventually("it holds the lock", || p.try_host("rm ready").code == 0);
        if is_killed {
            rpc.server.signal("KILL");
        } else {
            rpc.ok("session.close", json!({}));
            eventually("no process is left", || children().is_empty());
        }
        eventually("the lock is free", is_free);
    }
}

#[test]
fn two_hundred_sessions_work_at_once_with_the_usual_descriptor_limit() {
    let p = Project::new();
    let mut rpc =
        RpcClient::of(p.command("sh").args(["-c", "ulimit -Sn 1024; exec stockade serve"]));
    let open = |_| rpc.ok("session.open", json!({ "approval": "allow" }))["session"].take();
    let sessions: Vec<_> = (0..200).map(open).collect();
    for (number, session) in sessions.iter().enumerate() {
        rpc.ok(
            "exec",
            json!({ "session": session, "script": p.fill(&format!("echo {number} > /tmp/$TAG-{number}")) }),
        );
    }
    for (number, session) in sessions.iter().enumerate() {
        let seen =
            rpc.stdout("exec", json!({ "session": session, "script": p.fill(&format!("cat /tmp/$TAG-{number}; ulimit -n")) }));
        assert_eq!(seen, format!("{number}\n1024\n"));
    }
}

#[test]
fn command_cannot_point_a_flags_grant_elsewhere_for_the_next() {
    let p = Project::new();
    p.write("$OUTSIDE/f", "canary");
    p.host("mkdir ~/lib");
    for link in ["$WS/out", "$ROOT/home/lib/out"] {
        let mut rpc =
            RpcClient::open(&p, "allow", &["--allow-write", "~/lib", "--allow-read", link]);
        rpc.sh(&p.fill(&format!("ln -s $OUTSIDE {link}")));
        rpc.refused("exec", json!({ "argv": ["cat", p.outside.join("f")] }), "invalid_input");
        p.host(&format!("rm {link}"));
        rpc.sh("true");
    }
}

#[test]
fn input_of_a_foreground_terminal_ends() {
    let p = Project::new();
    let mut rpc = RpcClient::open(&p, "allow", &[]);
    for (stdin, count) in [(json!(null), "0"), (json!("a\n"), "2"), (json!("abc"), "3")] {
        let seen = rpc.stdout("exec", json!({ "script": "wc -c", "tty": true, "stdin": stdin }));
        assert!(seen.trim_end().ends_with(count), "{seen:?}");
    }
}

#[test]
fn command_that_follows_at_once_has_what_the_last_one_cached() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let script = "cache=${XDG_CACHE_HOME:-~/.cache}/pip; mkdir -p $cache; echo >> $cache/n; wc -l < $cache/n";
    for count in 1..=40 {
        assert_eq!(rpc.sh(script).trim(), count.to_string());
    }
}
