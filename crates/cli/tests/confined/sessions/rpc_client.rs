//! A client of `stockade serve`.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use serde_json::{Value, json};

use super::transport::over_transport;
use crate::fixture::{Background, Done, Project, TIMED_OUT, holds};

pub struct RpcClient {
    pub server: Background,
    /// Added to every request that takes one.
    pub session: Value,
    /// Given to requests for approval, in order. Without one, a request is left pending.
    pub decisions: VecDeque<&'static str>,
    /// Every message received.
    pub received: Vec<Value>,
    lines: Receiver<String>,
    sent: u64,
}

impl RpcClient {
    pub fn start(project: &Project, flags: &[&str]) -> Self {
        Self::of(&mut over_transport(project, project.stockade(&[&["serve"], flags].concat())))
    }

    pub fn of(command: &mut std::process::Command) -> Self {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (output, (sender, lines)) =
            (BufReader::new(server.stdout.take().unwrap()), mpsc::channel());
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        let (decisions, received) = Default::default();
        Self {
            server: Background(server),
            session: Value::Null,
            decisions,
            received,
            lines,
            sent: 0,
        }
    }

    /// A server with one session open.
    pub fn open(project: &Project, approval: &str, flags: &[&str]) -> Self {
        Self::with(project, json!({ "approval": approval }), flags)
    }

    pub fn with(project: &Project, params: Value, flags: &[&str]) -> Self {
        let mut rpc = Self::start(project, flags);
        rpc.session = rpc.ok("session.open", params)["session"].take();
        rpc
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.server.0.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    pub fn send(&mut self, method: &str, mut params: Value) -> u64 {
        let has_none = method.starts_with("job.")
            || method.starts_with("fork.")
            || ["hello", "session.open", "approval.respond"].contains(&method);
        if !has_none && params.get("session").is_none() {
            params["session"] = self.session.clone();
        }
        self.request(method, params)
    }

    pub fn request(&mut self, method: &str, params: Value) -> u64 {
        self.sent += 1;
        let message =
            json!({ "jsonrpc": "2.0", "id": self.sent, "method": method, "params": params });
        self.write(format!("{message}\n").as_bytes());
        self.sent
    }

    /// The bound only keeps a failure from hanging.
    #[track_caller]
    pub fn next(&mut self) -> Value {
        let line = self.lines.recv_timeout(Duration::from_secs(60)).unwrap_or_else(|cause| {
            let last = json!(self.received.last());
            match cause {
                RecvTimeoutError::Timeout => panic!("{TIMED_OUT} a message follows {last:#}"),
                RecvTimeoutError::Disconnected => panic!("the server ended after {last:#}"),
            }
        });
        let message: Value = serde_json::from_str(&line).unwrap();
        if message["method"] == "approval.requested"
            && let Some(decision) = self.decisions.pop_front()
        {
            self.send(
                "approval.respond",
                json!({ "request": message["params"]["request"], "decision": decision }),
            );
        }
        self.received.push(message.clone());
        message
    }

    /// The parameters of the next message that fits.
    #[track_caller]
    pub fn until(&mut self, fits: impl Fn(&Value) -> bool) -> Value {
        loop {
            let mut message = self.next();
            if fits(&message) {
                return message["params"].take();
            }
        }
    }

    /// Sends a request, and waits until it asks for approval.
    #[track_caller]
    pub fn send_until_asked(&mut self, method: &str, params: Value) -> (u64, String) {
        let id = self.send(method, params);
        let asked = self.until(|message| message["method"] == "approval.requested");
        (id, asked["request"].as_str().unwrap().into())
    }

    #[track_caller]
    pub fn response(&mut self, id: u64) -> Value {
        loop {
            let answers = |message: &&Value| message["id"] == id && message["method"].is_null();
            if let Some(message) = self.received.iter().rfind(answers) {
                return message.clone();
            }
            self.next();
        }
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.response(id)
    }

    #[track_caller]
    pub fn ok(&mut self, method: &str, params: Value) -> Value {
        let mut response = self.call(method, params);
        assert!(response.get("result").is_some(), "{response:#}");
        response["result"].take()
    }

    /// The error, which must have this code.
    #[track_caller]
    pub fn refused(&mut self, method: &str, params: Value, code: &str) -> Value {
        let mut response = self.call(method, params.clone());
        assert_eq!(response["error"]["data"]["code"], code, "{params}: {response:#}");
        response["error"].take()
    }

    /// The stdout of a command that must succeed.
    #[track_caller]
    pub fn stdout(&mut self, method: &str, params: Value) -> String {
        let report = self.ok(method, params);
        assert_eq!(report["exit_code"], 0, "{report:#}");
        report["stdout"]["text"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn sh(&mut self, script: &str) -> String {
        self.stdout("exec", json!({ "script": script }))
    }

    #[track_caller]
    pub fn try_sh(&mut self, script: &str) -> Done {
        Done::of_report(&self.ok("exec", json!({ "script": script })))
    }

    pub fn notified(&self, method: &str) -> Vec<&Value> {
        self.received.iter().filter(|it| it["method"] == method).map(|it| &it["params"]).collect()
    }

    pub fn asked(&self) -> Vec<&Value> {
        self.notified("approval.requested")
    }
}

#[track_caller]
pub fn assert_holds(text: &Value, part: &str) {
    assert!(text.as_str().is_some_and(|text| holds(text, part)), "wanted {part:?} in {text}");
}
