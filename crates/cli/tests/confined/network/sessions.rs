//! A session's network, as approvals change it.

use serde_json::json;

use super::Site;
use crate::fixture::eventually;
use crate::sessions::rpc_client::RpcClient;

#[test]
fn refused_host_can_be_approved_and_stays_reachable_under_every_policy() {
    let site = Site::new();
    let mut rpc = site.with_flags("", |flags| RpcClient::open(&site.project, "allow", flags));
    let get = site.fill("curl -fsS http://api.test:$HTTP/hello");
    let refused = rpc.ok("exec", json!({ "script": get }));
    assert_eq!(site.requests(), "");

    rpc.decisions.extend(["once", "once"]);
    rpc.ok("session.grant", json!({ "grant": refused["denials"][0]["grant"] }));
    for approval in ["network", "on", "allow"] {
        rpc.ok("session.set_approval", json!({ "approval": approval }));
        assert_eq!(rpc.sh(&get), "hello\n");
    }
    rpc.try_sh(&get.replace("api.", "other.")).fails("403");
}

/// A short name is resolved only while it may be reached. Behind a proxy, nothing is looked up.
#[test]
fn network_policy_opens_every_host_until_another_terminal_closes_it() {
    let site = Site::new().env("all_proxy", "http://127.0.0.1:$HTTP").env("no_proxy", "");
    let mut rpc = site.with_flags("", |flags| RpcClient::open(&site.project, "allow", flags));
    let refused = rpc.ok("exec", json!({ "script": "getent hosts wiki" }));
    // That is getent's status for a name that is not found.
    assert_eq!(refused["exit_code"], 2, "{refused:#}");

    site.project.cli(&["permissions", "network"]).ok();
    let script = "while getent hosts wiki; do touch open; sleep 0.02; done; touch closed";
    rpc.ok("exec", json!({ "script": script, "background": true }));
    eventually("the name resolves", || site.project.has("open"));
    assert!(!site.project.has("closed"));
    site.project.cli(&["permissions", "allow"]).ok();
    eventually("the running job has lost it", || site.project.has("closed"));
}
