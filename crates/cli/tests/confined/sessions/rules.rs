use serde_json::json;

use super::rpc_client::{RpcClient, assert_holds};
use crate::fixture::Project;

const RULES: &str = "[[rules]]\ncommand = ['echo']\ndecision = 'allow'\n\
                     [[rules]]\ncommand = ['git', 'tag']\ndecision = 'deny'\n";

#[test]
fn rules_spare_a_prompt_only_if_they_cover_the_whole_script() {
    let project = Project::new();
    project.write("$OUTSIDE/rules.toml", RULES);
    let mut rpc = RpcClient::open(&project, "on", &["--config", "$OUTSIDE/rules.toml"]);
    assert_eq!(rpc.sh("echo a && echo $(echo b) | echo c"), "a\nc\n");
    assert_eq!(rpc.stdout("exec", json!({ "argv": ["echo", "; x"] })), "; x\n");
    for script in ["echo a; touch f", "echo $(touch f)", "echo a > f", "A=1 echo a", "echo 'a"] {
        rpc.decisions.push_back("deny");
        rpc.refused("exec", json!({ "script": script }), "not_approved");
    }
    assert!(!project.has("f"));
}

#[test]
fn untrusted_workspace_file_can_deny_under_any_policy_and_cannot_allow() {
    let project = Project::new();
    project.write("stockade.toml", &format!("approval = 'allow'\n{RULES}"));
    let mut rpc = RpcClient::with(&project, json!({}), &[]);
    rpc.decisions.push_back("deny");
    rpc.refused("exec", json!({ "script": "echo a" }), "not_approved");
    rpc.ok("session.set_approval", json!({ "approval": "allow" }));
    assert_holds(
        &rpc.refused("exec", json!({ "script": "true && git tag a" }), "denied")["message"],
        "git tag",
    );
    rpc.refused("git", json!({ "args": ["tag", "a"] }), "denied");

    project.cli(&["trust"]).ok();
    assert_eq!(rpc.ok("session.open", json!({}))["approval"], "allow");
}

#[test]
fn script_too_deep_for_the_rules_is_asked_about() {
    let project = Project::new();
    project.write("stockade.toml", RULES);
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    rpc.refused("exec", json!({ "script": "eval eval eval git tag a" }), "denied");
    rpc.decisions.push_back("deny");
    rpc.refused("exec", json!({ "script": "eval eval eval eval git tag a" }), "not_approved");
    assert_eq!(project.host("git tag"), "");
}

#[test]
fn rule_that_could_never_match_is_an_error() {
    let project = Project::new();
    let mut rpc = RpcClient::start(&project, &[]);
    for command in [json!([]), json!(["git push"])] {
        let policy = json!({ "policy": { "rules": [{ "command": command, "decision": "deny" }] } });
        assert_holds(
            &rpc.refused("session.open", policy, "invalid_input")["message"],
            "single words",
        );
    }
}
