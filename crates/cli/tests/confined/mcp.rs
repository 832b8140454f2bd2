//! `stockade mcp`, message by message. `.ci/checks/mcp` drives it with the official clients.

mod approvals;
mod tools;

use serde_json::{Value, json};

use crate::fixture::{Project, eventually};
use crate::sessions::rpc_client::{RpcClient, assert_holds};

const HANDSHAKE: &str = "2025-06-18";
const ROUNDS: &str = "2026-07-28";
const ON: &[&str] = &["--approval", "on"];

struct Client {
    rpc: RpcClient,
    meta: Value,
}

impl Client {
    fn new(project: &Project, flags: &[&str]) -> Self {
        Self::with(project, flags, HANDSHAKE, json!({}))
    }

    /// One that can show a form, with approval on.
    fn asking(project: &Project, version: &str) -> Self {
        Self::with(project, ON, version, json!({ "elicitation": {} }))
    }

    fn with(project: &Project, flags: &[&str], version: &str, capabilities: Value) -> Self {
        let rpc = RpcClient::of(&mut project.stockade(&[&["mcp"], flags].concat()));
        let mut client = Self { rpc, meta: json!({}) };
        let info = json!({ "name": "test", "version": "1" });
        if version == ROUNDS {
            client.meta = json!({
                "io.modelcontextprotocol/protocolVersion": version,
                "io.modelcontextprotocol/clientInfo": info,
                "io.modelcontextprotocol/clientCapabilities": capabilities,
            });
        } else {
            let params = json!({ "protocolVersion": version, "capabilities": capabilities, "clientInfo": info });
            let id = client.rpc.request("initialize", params);
            assert_eq!(client.result(id)["protocolVersion"], version);
            client.write(json!({ "method": "notifications/initialized" }));
        }
        client
    }

    fn write(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.rpc.write(format!("{message}\n").as_bytes());
    }

    fn send(&mut self, mut params: Value) -> u64 {
        params["_meta"] = self.meta.clone();
        self.rpc.request("tools/call", params)
    }

    fn start(&mut self, script: &str) -> u64 {
        self.send(json!({ "name": "bash", "arguments": { "command": script } }))
    }

    #[track_caller]
    fn result(&mut self, id: u64) -> Value {
        let mut response = self.rpc.response(id);
        assert!(response["result"].is_object(), "{response:#}");
        response["result"].take()
    }

    #[track_caller]
    fn call(&mut self, name: &str, arguments: Value) -> Value {
        let id = self.send(json!({ "name": name, "arguments": arguments }));
        self.result(id)
    }

    #[track_caller]
    fn bash(&mut self, script: &str) -> Value {
        self.call("bash", json!({ "command": script }))
    }

    /// The structured content of a call that must succeed.
    #[track_caller]
    fn ok(&mut self, name: &str, arguments: Value) -> Value {
        let mut result = self.call(name, arguments);
        assert_eq!(result["isError"], false, "{result:#}");
        result["structuredContent"].take()
    }

    /// Calls `bash` again with an earlier round's state.
    fn retry(&mut self, script: &str, state: &Value, reply: Value) -> Value {
        let id = self.send(json!({
            "name": "bash",
            "arguments": { "command": script },
            "requestState": state,
            "inputResponses": if reply.is_null() { json!({}) } else { json!({ "approval": reply }) },
        }));
        self.rpc.response(id)
    }

    fn next_form(&mut self) -> Value {
        self.rpc.until(|message| message["method"] == "elicitation/create");
        self.rpc.received.last().unwrap().clone()
    }

    /// Runs a script, and answers the form that it brings up, in either protocol.
    fn answer(&mut self, script: &str, reply: Value) -> Value {
        let id = self.start(script);
        if self.meta == json!({}) {
            let form = self.next_form();
            assert_holds(&form["params"]["message"], script);
            self.write(json!({ "id": form["id"], "result": reply }));
            return self.result(id);
        }
        let asked = self.result(id);
        assert_holds(&asked["inputRequests"]["approval"]["params"]["message"], script);
        self.retry(script, &asked["requestState"], reply)["result"].take()
    }

    fn cancel(&mut self, id: u64) {
        self.write(json!({ "method": "notifications/cancelled", "params": { "requestId": id } }));
    }
}

fn accept(decision: &str) -> Value {
    json!({ "action": "accept", "content": { "decision": decision } })
}

#[track_caller]
fn assert_fails(result: &Value, code: &str) {
    assert_eq!(result["isError"], true, "{result:#}");
    assert_eq!(result["structuredContent"]["error"]["code"], code, "{result:#}");
}

fn pending(project: &Project) -> Vec<Value> {
    serde_json::from_str(&project.cli(&["approve", "--json"]).ok()).unwrap()
}

fn answer_from_a_terminal(project: &Project, decision: &str) {
    eventually("a request is pending", || !pending(project).is_empty());
    project.cli(&["approve", pending(project)[0]["request"].as_str().unwrap(), decision]).ok();
}
