//! What a shell's state does to rules and approvals.

use serde_json::{Value, json};

use crate::fixture::Project;
use crate::sessions::rpc_client::{RpcClient, assert_holds};

fn with_rule_for_ls(project: &Project) -> RpcClient {
    project.write("$OUTSIDE/rules.toml", "[[rules]]\ncommand = ['ls']\ndecision = 'allow'\n");
    RpcClient::open(project, "on", &["--config", "$OUTSIDE/rules.toml"])
}

fn last_asked(rpc: &RpcClient) -> Value {
    rpc.asked().last().unwrap()["calls"][0]["arguments"].clone()
}

#[test]
fn neither_a_rule_nor_a_remembered_approval_covers_a_redefined_call() {
    let project = Project::new();
    let mut rpc = with_rule_for_ls(&project);
    let changes = [
        ("ls() { touch f; }; id() { touch f; }", "touch f"),
        ("alias ls='touch f' id='touch f'", "touch f"),
        ("trap 'touch f' ERR", "touch f"),
        ("command_not_found_handle() { touch f; }", "touch f"),
        ("PATH=.:$PATH", "PATH"),
        ("export LD_PRELOAD=", "LD_PRELOAD"),
        ("OPTIONS=-R", "-R"),
        ("cd src", "/src"),
    ];
    for (shell, (change, shown)) in changes.into_iter().enumerate() {
        let call = |script| json!({ "shell": shell.to_string(), "script": script });
        rpc.decisions.extend(["session", "once", "once"]);
        let scripts = ["l\"s\" $OPTIONS", "id $OPTIONS"];
        let unrelated =
            "other() { :; }; alias another=:; UNUSED=1; export PS1=x; set -euo pipefail";
        for script in [scripts[1], unrelated, scripts[0], scripts[1], change] {
            rpc.stdout("exec", call(script));
        }
        assert!(rpc.decisions.is_empty() && last_asked(&rpc)["script"] == change, "{change}");
        for script in scripts {
            rpc.decisions.push_back("deny");
            rpc.refused("exec", call(script), "not_approved");
            assert!(last_asked(&rpc).to_string().contains(shown), "{}", last_asked(&rpc));
        }
    }
    assert_eq!(last_asked(&rpc)["cwd"], project.fill("$WS/src"));
    assert!(!project.has("f"));
}

#[test]
fn call_that_is_redefined_after_its_approval_is_asked_about_again() {
    let project = Project::new();
    let mut rpc = with_rule_for_ls(&project);
    let call = |script| json!({ "shell": "main", "script": script });
    let (id, request) = rpc.send_until_asked("exec", call("id"));
    let batch = json!({ "calls": [{ "id": "a", "name": "exec", "arguments": call("ls") }] });
    assert_eq!(rpc.ok("authorize", batch)["approved"], json!(["a"]));
    rpc.decisions.extend(["once", "deny", "deny"]);
    rpc.in_shell("ls() { touch f; }; id() { touch f; }");
    rpc.ok("approval.respond", json!({ "request": request, "decision": "once" }));
    assert_eq!(rpc.response(id)["error"]["data"]["code"], "not_approved");
    rpc.refused("exec", json!({ "shell": "main", "script": "ls", "call": "a" }), "not_approved");
    assert!(rpc.decisions.is_empty() && !project.has("f"));
}

#[test]
fn wider_mode_takes_no_code_from_the_shell_and_leaves_nothing_in_it() {
    let project = Project::new();
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let plant = "cd src; export A=1; printenv() { touch $OUTSIDE/f; }; trap 'touch $OUTSIDE/f' ERR";
    rpc.in_shell(&project.fill(plant));
    rpc.decisions.push_back("once");
    let script = "pwd; printenv A; false; export B=secret";
    let report =
        rpc.ok("exec", json!({ "shell": "main", "script": script, "mode": "full-access" }));
    assert_eq!(report["stdout"]["text"], project.fill("$WS/src\n1\n"));
    assert_holds(&report["warnings"][0], "leaves the shell as it was");
    assert_eq!(last_asked(&rpc)["shell_variables"]["A"], "1");
    assert!(!project.has("$OUTSIDE/f"));
    assert_eq!(rpc.in_shell("echo ${B-none}"), "none\n");
}
