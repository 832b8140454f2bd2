//! Many sessions of one server, all busy at once.

use std::collections::HashMap;

use serde_json::json;

use crate::fixture::{Project, eventually, is_basic, repeats};
use crate::sessions::rpc_client::RpcClient;

#[test]
fn concurrent_sessions_never_cross_and_leave_nothing_behind() {
    let (count, commands) =
        (repeats("STOCKADE_TEST_SESSIONS", 6), repeats("STOCKADE_TEST_COMMANDS", 60));
    let p = Project::new();
    let mut rpc = RpcClient::of(&mut p.stockade(&["serve"]));
    let own = format!("/proc/{}", rpc.server.0.id());
    let descriptors = || std::fs::read_dir(format!("{own}/fd")).unwrap().count();
    let resident = || {
        let status = std::fs::read_to_string(format!("{own}/status")).unwrap();
        let line = status.lines().find(|line| line.starts_with("RssAnon")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap()
    };
    let open = |rpc: &mut RpcClient, number: usize| {
        p.host(&format!("git init -q ~/{number}; echo {number} > ~/{number}/name"));
        let workspace = p.home.join(number.to_string());
        rpc.ok("session.open", json!({ "approval": "allow", "workspace": workspace }))["session"]
            .take()
    };
    let first = open(&mut rpc, count);
    rpc.ok("exec", json!({ "session": first, "script": "echo > file" }));
    rpc.ok("session.close", json!({ "session": first }));
    let idle = descriptors();
    let sessions: Vec<_> = (0..count).map(|number| open(&mut rpc, number)).collect();

    // Each answer rests on the session's workspace, its /tmp, and the call's stdin and environment.
    let script =
        "read name < name; read given; last=none; test -e /tmp/last && read last < /tmp/last
        echo $given > /tmp/last; echo $name $last $given; echo $TURN >&2; exit $((TURN % 7))";
    // With basic isolation, one name in /tmp is one session's.
    let last = p.fill(if is_basic() { "/tmp/$TAG-$name" } else { "/tmp/last" });
    let script = &script.replace("/tmp/last", &last);
    let send = |rpc: &mut RpcClient, number: usize, turn: usize| {
        let argv = ["/bin/sh", "-c", script];
        let (stdin, env) = (format!("{number}-{turn}\n"), json!({ "TURN": turn.to_string() }));
        let call = json!({ "session": sessions[number], "argv": argv, "stdin": stdin, "env": env });
        (rpc.send("exec", call), (number, turn))
    };
    let mut running: HashMap<_, _> = (0..count).map(|number| send(&mut rpc, number, 0)).collect();
    let (mut done, mut sizes) = (0, Vec::new());
    while !running.is_empty() {
        let message = rpc.next();
        rpc.received.clear();
        let Some((number, turn)) = message["id"].as_u64().and_then(|id| running.remove(&id)) else {
            continue;
        };
        let last = turn.checked_sub(1).map_or("none".into(), |last| format!("{number}-{last}"));
        let report = &message["result"];
        assert_eq!(
            json!([report["stdout"]["text"], report["stderr"]["text"], report["exit_code"]]),
            json!([format!("{number} {last} {number}-{turn}\n"), format!("{turn}\n"), turn % 7]),
            "{message}"
        );
        running.extend((turn + 1 < commands / count).then(|| send(&mut rpc, number, turn + 1)));
        done += 1;
        sizes.extend((done % (commands / 10) == 0).then(|| (resident(), descriptors())));
    }
    println!("KiB and descriptors after each tenth of {done} commands: {sizes:?}");
    // Bounded buffers fill during the first half.
    assert!(sizes[sizes.len() - 1].0 < sizes[sizes.len() / 2].0 * 9 / 8 + 8192, "{sizes:?}");
    for session in &sessions {
        rpc.ok("session.close", json!({ "session": session }));
    }
    // The server keeps four spare inotify instances.
    eventually("the sessions' descriptors are closed", || descriptors() <= idle + 4);
}
