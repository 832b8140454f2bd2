use serde_json::json;

use super::peer::{Peer, assert_holds};
use crate::fixture::Project;

const RULES: &str = "[[rules]]\ncommand = ['echo']\ndecision = 'allow'\n\
                     [[rules]]\ncommand = ['git', 'tag']\ndecision = 'deny'\n";

#[test]
fn rules_spare_a_prompt_only_if_they_cover_the_whole_script() {
    let project = Project::new();
    project.write("$OUTSIDE/rules.toml", RULES);
    let mut peer = Peer::open(&project, "on", &["--config", "$OUTSIDE/rules.toml"]);
    assert_eq!(peer.sh("echo a && echo $(echo b) | echo c"), "a\nc\n");
    assert_eq!(peer.stdout("exec", json!({ "argv": ["echo", "; x"] })), "; x\n");
    for script in ["echo a; touch f", "echo $(touch f)", "echo a > f", "A=1 echo a", "echo 'a"] {
        peer.decisions.push_back("deny");
        peer.refused("exec", json!({ "script": script }), "not_approved");
    }
    assert!(!project.has("f"));
}

#[test]
fn untrusted_workspace_file_can_deny_under_any_policy_and_cannot_allow() {
    let project = Project::new();
    project.write("stockade.toml", &format!("approval = 'allow'\n{RULES}"));
    let mut peer = Peer::with(&project, json!({}), &[]);
    peer.decisions.push_back("deny");
    peer.refused("exec", json!({ "script": "echo a" }), "not_approved");
    peer.ok("session.set_approval", json!({ "approval": "allow" }));
    assert_holds(
        &peer.refused("exec", json!({ "script": "true && git tag a" }), "denied")["message"],
        "git tag",
    );
    peer.refused("git", json!({ "args": ["tag", "a"] }), "denied");

    project.cli(&["trust"]).ok();
    assert_eq!(peer.ok("session.open", json!({}))["approval"], "allow");
}

#[test]
fn script_too_deep_for_the_rules_is_asked_about() {
    let project = Project::new();
    project.write("stockade.toml", RULES);
    let mut peer = Peer::open(&project, "allow", &[]);
    peer.refused("exec", json!({ "script": "eval eval eval git tag a" }), "denied");
    peer.decisions.push_back("deny");
    peer.refused("exec", json!({ "script": "eval eval eval eval git tag a" }), "not_approved");
    assert_eq!(project.host("git tag"), "");
}

#[test]
fn rule_that_could_never_match_is_an_error() {
    let project = Project::new();
    let mut peer = Peer::start(&project, &[]);
    for command in [json!([]), json!(["git push"])] {
        let policy = json!({ "policy": { "rules": [{ "command": command, "decision": "deny" }] } });
        assert_holds(
            &peer.refused("session.open", policy, "invalid_input")["message"],
            "single words",
        );
    }
}
