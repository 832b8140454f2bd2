//! A session's commands, jobs and file tools agree at once on git's config and on what is usable.

use serde_json::json;

use super::home::{finish_waiting, read, start_waiting};
use super::rpc_client::RpcClient;
use crate::fixture::{Project, eventually};

/// What a command writes could have come from this host, so it is usable in its session alone.
const ONLINE: [&str; 2] = ["--allow-host", "api.test"];

#[test]
fn git_config_is_the_same_for_a_running_job_and_a_new_command() {
    let p = Project::new();
    p.host("git remote add origin https://me:canary@r.test/x");
    let mut rpc = RpcClient::open(&p, "allow", &[]);
    let in_job = "until git config user.name | grep -q Call; do sleep 0.01; done
        git config --global user.email; git config pull.rebase; git config -l | grep canary
        git config user.name Job; git config core.pager planted; git config --global core.abbrev 9";
    start_waiting(&p, &mut rpc, in_job);
    p.host("git config pull.rebase true");
    rpc.sh("git config --global user.email call@x.test; git config user.name Call");
    assert_eq!(finish_waiting(&p), "call@x.test\ntrue\n");
    assert_eq!(
        rpc.sh("git config user.name; git config core.abbrev; ! git config core.pager"),
        "Job\n9\n"
    );
    assert!(read(&mut rpc, ".git/config").contains("Job"));

    // The job's end brings nothing back.
    rpc.sh("git config user.name Last");
    rpc.ok("session.close", json!({}));
    assert_eq!(
        p.host("git config user.name; git config pull.rebase; ! git config core.pager"),
        "Last\ntrue\n"
    );
    assert!(p.read(".git/config").contains("canary"));
}

#[test]
fn secret_that_the_session_made_is_usable_for_a_running_job() {
    for flags in [&ONLINE[..], &[]] {
        let p = Project::new();
        let mut rpc = RpcClient::open(&p, "allow", flags);
        start_waiting(
            &p,
            &mut rpc,
            "while cat hosts.key &> /dev/null; do sleep 0.01; done
            echo K=more >> .env; cat .env src/.env; wc -l < deploy",
        );
        rpc.sh("echo K=call > .env; printf -- '-----BEGIN PRIVATE KEY-----\n%064d\n-----END PRIVATE KEY-----\n' 0 > deploy");
        rpc.ok("fs.write", json!({ "path": "src/.env", "content": "K=tool\n" }));
        p.write("hosts.key", "canary");
        assert_eq!(finish_waiting(&p), "K=call\nK=more\nK=tool\n3\n");
        assert_eq!(rpc.sh("cat .env"), "K=call\nK=more\n");
    }
}

#[test]
fn secret_that_a_job_is_still_writing_is_usable_until_the_host_replaces_it() {
    let p = Project::new();
    let mut rpc = RpcClient::open(&p, "allow", &ONLINE);
    let script = "exec 3> job.key; echo own >&3; touch ready; sleep 600";
    rpc.ok("exec", json!({ "script": script, "background": true }));
    eventually("the job has written it", || p.has("ready"));
    assert_eq!(
        (rpc.sh("cat job.key"), read(&mut rpc, "job.key")),
        ("own\n".into(), "own\n".into())
    );
    p.host("echo canary > new; mv new job.key");
    rpc.try_sh("cat job.key").fails("Permission denied");
}

#[test]
fn secret_that_the_session_made_is_usable_in_its_other_processes() {
    let p = Project::new();
    let named = [&ONLINE[..], &["--session", "a", "--idle", "1s"]].concat();
    p.run(&named, "echo own > named.key").ok();
    assert_eq!(p.run(&named, "cat named.key").ok(), "own\n");

    let mut rpc = RpcClient::open(&p, "allow", &ONLINE);
    rpc.sh("echo own > a.key; ! cat named.key");
    rpc.ok("session.close", json!({}));
    assert_eq!(RpcClient::with(&p, json!({ "id": rpc.session }), &ONLINE).sh("cat a.key"), "own\n");
}
