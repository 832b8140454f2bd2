//! A client of `serve` or `mcp` that sends many requests before it reads.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::fixture::{Background, Project, eventually};

const CALLS: usize = 24;
const UNTIL_ENDED: &str = "trap 'touch ended' TERM; touch began; sleep 600 & wait";
/// It leaves a mark, and its reply is more than a pipe holds.
const LOUD: &str = "echo >> ran; head -c 70000 /dev/zero | tr '\\0' x";

struct Client {
    server: Background,
    output: BufReader<ChildStdout>,
}

impl Client {
    fn start(project: &Project, command: &str) -> Self {
        let mut server = project.stockade(&[command]);
        let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { output: BufReader::new(server.stdout.take().unwrap()), server: Background(server) }
    }

    fn send(&mut self, id: Option<usize>, method: &str, params: Value) {
        let mut message = json!({ "jsonrpc": "2.0", "method": method, "params": params });
        if let Some(id) = id {
            message["id"] = id.into();
        }
        let input = self.server.0.stdin.as_mut().unwrap();
        input.write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    fn response(&mut self) -> Value {
        let messages = (&mut self.output).lines().map(|line| line.unwrap().parse().unwrap());
        messages.into_iter().find(|message: &Value| message["method"].is_null()).unwrap()
    }

    fn open(project: &Project) -> (Self, Value) {
        let mut client = Self::start(project, "serve");
        client.send(Some(0), "session.open", json!({ "approval": "allow" }));
        let session = client.response()["result"]["session"].take();
        (client, session)
    }

    /// Starts a command whose output nobody reads, and waits until that is filling the pipe.
    fn fill_pipe(&mut self, method: &str, params: Value) {
        self.send(Some(1000), method, params);
        let unread = || rustix::io::ioctl_fionread(self.output.get_ref()).unwrap();
        eventually("the pipe fills", || unread() > 30 << 10);
    }
}

fn runs(project: &Project) -> usize {
    project.read("ran").lines().count()
}

#[test]
fn serve_starts_few_calls_for_a_client_that_is_not_reading_and_still_takes_a_cancellation() {
    let project = Project::new();
    let (mut client, session) = Client::open(&project);
    let exec = |script| json!({ "session": session, "script": script });
    let job = json!({ "session": session, "script": UNTIL_ENDED, "background": true });
    client.send(Some(0), "exec", job);
    let job = client.response()["result"]["job"].take();
    eventually("the job begins", || project.has("began"));
    client.fill_pipe("exec", exec(LOUD));

    (1..=CALLS).for_each(|id| client.send(Some(id), "exec", exec(LOUD)));
    // More than there are threads, and more than the pipes hold.
    let statuses = 2000..5000;
    for id in statuses.clone() {
        client.send(Some(id), "session.status", json!({ "session": session }));
    }
    client.send(None, "job.stop", json!({ "job": job }));
    eventually("the job is ended", || project.has("ended"));
    assert!(runs(&project) < CALLS / 2, "{}", runs(&project));

    for _ in 0..1 + CALLS + statuses.len() {
        let response = client.response();
        assert!(response["result"].is_object(), "{response}");
    }
    assert_eq!(runs(&project), 1 + CALLS);
}

#[test]
fn cancelling_a_session_also_cancels_the_calls_that_have_not_started() {
    let project = Project::new();
    let (mut client, session) = Client::open(&project);
    let exec = |script| json!({ "session": session, "script": script });
    client.send(Some(0), "exec", exec(UNTIL_ENDED));
    eventually("the command begins", || project.has("began"));
    client.fill_pipe("exec", exec(LOUD));
    (1..=CALLS).for_each(|id| client.send(Some(id), "exec", exec(LOUD)));
    client.send(None, "cancel", json!({ "session": session }));
    eventually("the command is ended", || project.has("ended"));

    let codes = (0..2 + CALLS).map(|_| client.response()["error"]["data"]["code"].take());
    assert!(codes.filter(|code| code == "not_approved").count() > CALLS / 2);
    assert!(runs(&project) < CALLS / 2);
}

#[test]
fn mcp_does_the_same_and_names_the_limit_of_a_message() {
    let project = Project::new();
    let mut client = Client::start(&project, "mcp");
    let info = json!({ "name": "test", "version": "1" });
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info });
    client.send(Some(0), "initialize", hello);
    client.response();
    client.send(None, "notifications/initialized", json!({}));
    let bash = |script: &str| json!({ "name": "bash", "arguments": { "command": script } });
    client.send(Some(999), "tools/call", bash(UNTIL_ENDED));
    eventually("the command begins", || project.has("began"));
    client.fill_pipe("tools/call", bash(LOUD));

    (1..=CALLS).for_each(|id| client.send(Some(id), "tools/call", bash(LOUD)));
    client.send(None, "notifications/cancelled", json!({ "requestId": 999 }));
    eventually("the command is ended", || project.has("ended"));
    assert_eq!(runs(&project), 1);
    for _ in 0..=CALLS {
        assert_eq!(client.response()["result"]["isError"], false);
    }

    let start = br#"{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":""#;
    let line = [&start[..], &vec![b'x'; 17 << 20], b"\"}}\n"].concat();
    client.server.0.stdin.as_mut().unwrap().write_all(&line).unwrap();
    let refused = client.response();
    assert!(refused["id"] == 7 && refused["error"].to_string().contains("16 MiB"), "{refused}");
    client.send(Some(8), "ping", json!({}));
    assert_eq!(client.response()["id"], 8);
}
