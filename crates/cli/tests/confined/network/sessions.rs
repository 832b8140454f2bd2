//! A session's network, as approvals change it.

use serde_json::json;

use super::Site;
use crate::fixture::eventually;
use crate::sessions::peer::Peer;

#[test]
fn refused_host_can_be_approved_and_stays_reachable_under_every_policy() {
    let site = Site::new();
    let mut peer = site.with_flags("", |flags| Peer::open(&site.project, "allow", flags));
    let get = site.fill("curl -fsS http://api.test:$HTTP/hello");
    let refused = peer.ok("exec", json!({ "script": get }));
    assert_eq!(site.requests(), "");

    peer.decisions.extend(["once", "once"]);
    peer.ok("session.grant", json!({ "grant": refused["denials"][0]["grant"] }));
    for approval in ["network", "on", "allow"] {
        peer.ok("session.set_approval", json!({ "approval": approval }));
        assert_eq!(peer.sh(&get), "hello\n");
    }
    peer.try_sh(&get.replace("api.", "other.")).fails("403");
}

/// Only a name that may be reached is resolved.
#[test]
fn network_policy_opens_every_host_until_another_terminal_closes_it() {
    let site = Site::new();
    let mut peer = site.with_flags("", |flags| Peer::open(&site.project, "allow", flags));
    let refused = peer.ok("exec", json!({ "script": "getent hosts api.test" }));
    // That is getent's status for a name that is not found.
    assert_eq!(refused["exit_code"], 2, "{refused:#}");

    site.project.cli(&["permissions", "network"]).ok();
    let script = "while getent hosts api.test; do touch open; sleep 0.02; done; touch closed";
    peer.ok("exec", json!({ "script": script, "background": true }));
    eventually("the name resolves", || site.project.has("open"));
    assert!(!site.project.has("closed"));
    site.project.cli(&["permissions", "allow"]).ok();
    eventually("the running job has lost it", || site.project.has("closed"));
}
