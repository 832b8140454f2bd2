//! Asking through the client, or through `stockade approve`.

use serde_json::{Value, json};

use super::{Client, HANDSHAKE, ON, ROUNDS, accept, answer_from_a_terminal, assert_fails, pending};
use crate::fixture::{Project, eventually};
use crate::sessions::api_server::{ApiServer, with_api};
use crate::sessions::rpc_client::assert_holds;

const COUNT: &str = "printf x >> count";

#[test]
fn only_an_accepted_form_runs_the_call() {
    for version in [HANDSHAKE, ROUNDS] {
        let project = Project::new();
        let mut client = Client::asking(&project, version);
        for reply in [
            json!({ "action": "decline", "content": { "decision": "once" } }),
            json!({ "action": "cancel" }),
            json!({ "action": "maybe" }),
            accept("deny"),
            accept("abort"),
            accept("always"),
        ] {
            assert_fails(&client.answer(COUNT, reply), "not_approved");
        }
        assert!(!project.has("count"));
        for reply in [json!({ "action": "accept" }), accept("once"), accept("session")] {
            assert_eq!(client.answer(COUNT, reply)["isError"], false);
        }
        client.ok("bash", json!({ "command": COUNT }));
        assert_eq!(project.read("count"), "xxxx");
    }
}

#[test]
fn every_tool_that_changes_files_asks_and_reading_does_not() {
    let project = Project::new();
    let mut client = Client::asking(&project, ROUNDS);
    client.answer(COUNT, accept("once"));
    for (name, arguments) in [
        ("bash", json!({ "command": COUNT, "background": true })),
        ("write_file", json!({ "path": "count", "content": "" })),
        ("edit_file", json!({ "path": "count", "old": "x", "new": "y" })),
        ("git", json!({ "args": ["add", "count"] })),
        ("undo", json!({})),
    ] {
        assert_eq!(client.call(name, arguments)["resultType"], "input_required", "{name}");
    }
    assert_eq!(client.ok("read_file", json!({ "path": "count" }))["content"], "x");
    assert_eq!(
        client.ok("git", json!({ "args": ["status", "-s"] }))["stdout"]["text"],
        "?? count\n"
    );
    client.ok("diff", json!({}));
}

#[test]
fn state_works_once_unaltered_and_for_its_own_call_and_server() {
    let project = Project::new();
    let (mut client, mut other) =
        (Client::asking(&project, ROUNDS), Client::asking(&project, ROUNDS));
    let state = client.bash(COUNT)["requestState"].take();
    let text = state.as_str().unwrap();
    let flipped = format!("{}{}", if text.starts_with('A') { 'B' } else { 'A' }, &text[1..]);
    let request = pending(&project)[0]["request"].clone();
    let refused = |response: Value| assert_eq!(response["error"]["code"], -32602, "{response:#}");
    for forged in [json!(flipped), json!(text[1..]), json!(format!("{text}=")), json!(""), request]
    {
        refused(client.retry(COUNT, &forged, accept("once")));
    }
    refused(client.retry("touch other", &state, accept("once")));
    refused(other.retry(COUNT, &state, accept("once")));
    let unasked = client.send(json!({
        "name": "bash",
        "arguments": { "command": COUNT },
        "inputResponses": { "approval": accept("once") },
    }));
    assert_eq!(client.result(unasked)["resultType"], "input_required");
    assert!(!project.has("count") && !project.has("other"));

    assert_eq!(client.retry(COUNT, &state, accept("once"))["result"]["isError"], false);
    refused(client.retry(COUNT, &state, accept("once")));
    let declined = client.bash(COUNT)["requestState"].take();
    client.retry(COUNT, &declined, json!({ "action": "decline" }));
    refused(client.retry(COUNT, &declined, accept("once")));
    assert_eq!(project.read("count"), "x");
}

#[test]
fn a_retry_without_an_answer_is_asked_again_with_new_state() {
    let project = Project::new();
    let mut client = Client::asking(&project, ROUNDS);
    let first = client.bash(COUNT)["requestState"].take();
    let second = client.retry(COUNT, &first, Value::Null)["result"]["requestState"].take();
    assert_eq!(client.retry(COUNT, &first, accept("once"))["error"]["code"], -32602);
    assert!(!project.has("count"));
    client.retry(COUNT, &second, accept("once"));
    assert_eq!(project.read("count"), "x");
}

#[test]
fn an_answer_that_comes_too_late_runs_nothing() {
    let project = Project::new();
    let flags = ["--approval", "on", "--approval-timeout", "1s"];
    let mut client = Client::with(&project, &flags, ROUNDS, json!({ "elicitation": {} }));
    let state = client.bash(COUNT)["requestState"].take();
    eventually("the request runs out of time", || pending(&project).is_empty());
    assert_fails(&client.retry(COUNT, &state, accept("once"))["result"], "not_approved");

    let mut client = Client::asking(&project, ROUNDS);
    let state = client.bash(COUNT)["requestState"].take();
    answer_from_a_terminal(&project, "once");
    assert_fails(&client.retry(COUNT, &state, accept("deny"))["result"], "not_approved");
    assert!(!project.has("count"));
}

#[test]
fn a_client_that_shows_no_form_waits_for_stockade_approve() {
    let links_only = json!({ "elicitation": { "url": {} } });
    for (version, capabilities) in
        [(HANDSHAKE, json!({})), (ROUNDS, json!({})), (ROUNDS, links_only)]
    {
        let project = Project::new();
        let mut client = Client::with(&project, ON, version, capabilities);
        client.meta["progressToken"] = 1.into();
        let id = client.start(COUNT);
        let note = client.rpc.until(|it| it["params"]["message"] != "running");
        assert_holds(&note["message"], "stockade approve");
        answer_from_a_terminal(&project, "deny");
        assert_fails(&client.result(id), "not_approved");
        assert!(!project.has("count"));
        let id = client.start(COUNT);
        answer_from_a_terminal(&project, "once");
        assert_eq!(client.result(id)["isError"], false);
        assert_eq!(project.read("count"), "x");
    }
}

#[test]
fn a_form_that_the_client_fails_to_show_is_left_to_stockade_approve() {
    let project = Project::new();
    let mut client = Client::asking(&project, HANDSHAKE);
    let (id, form) = (client.start(COUNT), client.next_form());
    client.write(json!({ "id": form["id"], "error": { "code": -32603, "message": "no screen" } }));
    answer_from_a_terminal(&project, "once");
    assert_eq!(client.result(id)["isError"], false);
}

#[test]
fn cancelling_withdraws_the_request_and_its_form() {
    let project = Project::new();
    let mut client = Client::asking(&project, HANDSHAKE);
    let (id, form) = (client.start(COUNT), client.next_form());
    client.cancel(id);
    let withdrawn = client.rpc.until(|message| message["method"] == "notifications/cancelled");
    assert_eq!(withdrawn["requestId"], form["id"]);
    client.write(json!({ "id": form["id"], "result": accept("once") }));
    eventually("the request is withdrawn", || pending(&project).is_empty());
    assert_fails(&client.call("read_file", json!({ "path": "count" })), "not_found");
}

#[test]
fn a_policy_file_or_the_user_can_turn_approval_on() {
    let project = Project::new();
    let mut client = Client::with(&project, &[], ROUNDS, json!({ "elicitation": {} }));
    client.ok("bash", json!({ "command": "true" }));
    project.cli(&["permissions", "on"]).ok();
    assert_eq!(client.bash("true")["resultType"], "input_required");

    project.write("stockade.toml", "approval = 'on'");
    let mut client = Client::with(&project, &[], ROUNDS, json!({ "elicitation": {} }));
    assert_eq!(client.bash("true")["resultType"], "input_required");
}

#[test]
fn refusal_is_put_to_the_client_under_ask() {
    for version in [HANDSHAKE, ROUNDS] {
        let (project, api) = (Project::new(), ApiServer::start());
        let flags = with_api(&["--ask"]);
        let mut client = Client::with(&project, &flags, version, json!({ "elicitation": {} }));
        let allowed = client.answer(&api.fetch, accept("once"));
        assert_eq!(allowed["structuredContent"]["stdout"]["text"], "hello", "{allowed:#}");
        let refused = client.answer(&api.fetch, json!({ "action": "decline" }));
        assert_eq!(refused["structuredContent"]["denials"][0]["target"], api.host, "{refused:#}");
        assert_eq!(api.connections(), 1);
    }
}
