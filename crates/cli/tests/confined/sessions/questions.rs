//! A refusal that waits for a person's answer.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};
use stockade::{
    Allow, ApprovalDecision, ApprovalPolicy, Command, Grant, GrantScope, RemoteSession, Sandbox,
    Session,
};

use super::api_server::{ApiServer, with_api};
use super::rpc_client::{RpcClient, assert_holds};
use crate::fixture::{Background, Project, eventually};

/// No test waits this out, so a refusal that is not immediate shows as a question.
const ASK: &[&str] = &["--ask", "--ask-timeout", "1h"];
const ASK_BRIEFLY: &[&str] = &["--ask", "--ask-timeout", "100ms"];
pub const PAUSE: &str = "touch paused; until rm go 2>/dev/null; do sleep 0.02; done";

pub fn pending(project: &Project) -> Vec<Value> {
    serde_json::from_str(&project.cli(&["approve", "--json"]).ok()).unwrap()
}

#[track_caller]
fn only_question(project: &Project) -> Value {
    eventually("a question is pending", || !pending(project).is_empty());
    let [question] = <[Value; 1]>::try_from(pending(project)).unwrap();
    question
}

#[track_caller]
fn answer(project: &Project, word: &str) -> Value {
    let question = only_question(project);
    project.cli(&["approve", question["request"].as_str().unwrap(), word]).ok();
    question
}

pub struct Run(Background);

impl Run {
    pub fn start(project: &Project, flags: &[&str], script: &str) -> Self {
        let flags = with_api(&[flags, &["--json"]].concat());
        Self(Background(project.confined(&flags, script).stdout(Stdio::piped()).spawn().unwrap()))
    }

    pub fn report(mut self) -> Value {
        serde_json::from_reader(self.0.0.stdout.take().unwrap()).unwrap()
    }

    #[track_caller]
    pub fn output(self) -> String {
        let report = self.report();
        assert_eq!(report["exit_code"], 0, "{report:#}");
        report["stdout"]["text"].as_str().unwrap().into()
    }
}

pub fn wait_for_pause(project: &Project) {
    eventually("it pauses", || std::fs::remove_file(project.ws.join("paused")).is_ok());
}

#[test]
fn each_answer_lasts_as_long_as_it_says() {
    let (project, api) = (Project::new(), ApiServer::start());
    let fetch = &api.fetch;
    let run = Run::start(&project, ASK, &format!("{fetch}; {fetch}; {fetch}"));
    let question = only_question(&project);
    assert_eq!(question["denial"]["grant"], json!(["--allow-host", api.host]));
    assert_eq!(question["workspace"], project.fill("$WS"));
    assert_holds(&question["calls"][0]["arguments"]["command"], fetch);
    assert!(project.cli(&["sessions"]).ok().contains(question["session"].as_str().unwrap()));
    assert_eq!(api.connections(), 0);
    answer(&project, "once");
    answer(&project, "run");
    assert_eq!(run.output(), "hello".repeat(3));
    assert_eq!(project.cli(&["sessions", "--all", "--json"]).ok(), "[]\n");

    // The retry is refused with no second question.
    let run = Run::start(&project, ASK, &format!("! {fetch}; ! {fetch}"));
    answer(&project, "no");
    assert_eq!(run.report()["denials"][0]["target"], api.host);
    assert_eq!((api.connections(), pending(&project).len()), (3, 0));

    let run = Run::start(&project, ASK, fetch);
    answer(&project, "always");
    assert_eq!(run.output(), "hello");
    assert_eq!(project.run(&with_api(&[]), fetch).ok(), "hello");
}

#[test]
fn burst_has_one_question_which_a_grant_answers_too() {
    let (project, api) = (Project::new(), ApiServer::start());
    let run =
        Run::start(&project, ASK, &format!("for _ in 1 2 3 4; do {} & done; wait", api.fetch));
    only_question(&project);
    project.cli(&["allow", "host", &api.host]).ok();
    assert_eq!(run.output(), "hello".repeat(4));
}

#[test]
fn question_outlasts_its_run_and_a_late_answer_counts() {
    let (project, api) = (Project::new(), ApiServer::start());
    let [asking, plain] = [ASK_BRIEFLY, &[]].map(with_api);
    project.report(&asking, &api.fetch);
    let report = project.report(&asking, &api.fetch);
    let question = answer(&project, "once");
    let hint = format!("stockade approve {}", question["request"].as_str().unwrap());
    assert_holds(&report["warnings"].to_string().into(), &hint);
    assert_eq!(api.connections(), 0);
    assert_eq!(project.run(&plain, &format!("{0}; ! {0}", api.fetch)).ok(), "hello");

    let run = Run::start(&project, ASK_BRIEFLY, &format!("! {0}; {PAUSE}; {0}; {0}", api.fetch));
    wait_for_pause(&project);
    answer(&project, "session");
    project.write("go", "");
    assert_eq!(run.output(), "hellohello");

    assert_ne!(project.run(&asking, &api.fetch).code, 0);
    answer(&project, "always");
    assert!(project.cli(&["allow", "--list"]).ok().contains(&api.host));
    assert!(pending(&project).is_empty());

    project.cli(&["allow", "--remove", "host", &api.host]).ok();
    assert_ne!(project.run(&asking, &api.fetch).code, 0);
    only_question(&project);
    project.cli(&["allow", "host", &api.host]).ok();
    assert!(pending(&project).is_empty());
}

#[test]
fn watcher_moves_on_from_a_question_that_is_answered_elsewhere() {
    let (project, api) = (Project::new(), ApiServer::start());
    let watch = |flags: &[&str]| {
        let mut watch = project.stockade(&[&["approve", "--watch"], flags].concat());
        let mut watch = watch.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(watch.stdout.take().unwrap()).lines().map(Result::unwrap);
        (Background(watch), lines)
    };
    let (_json, mut lists) = watch(&["--json"]);
    assert_eq!(lists.next().unwrap(), "[]");
    let (_text, mut lines) = watch(&[]);
    let run = Run::start(&project, &[], &api.fetch);
    assert!(lists.next().unwrap().contains(&api.host) && lines.next().unwrap().contains(&api.host));
    answer(&project, "once");
    assert!(lines.any(|line| line == "It is no longer pending."));
    assert_eq!((lists.next().unwrap(), run.output()), ("[]".into(), "hello".into()));
}

#[test]
fn approver_in_rust_gets_questions_once_it_listens() {
    let (project, api) = (Project::new(), ApiServer::start());
    let (fetch, yes) = (Command::shell(&api.fetch), |_: &_| Some(ApprovalDecision::Once.into()));
    let (workspace, state) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let sandbox = Sandbox::new().workspace(workspace.path()).state_folder(state.path());
    let local = Session::builder(sandbox.add_host("api.test=127.0.0.1")).approver(yes);
    assert_ne!(local.clone().open().unwrap().call(fetch.clone()).unwrap().exit_code, 0);
    assert_eq!(local.listen().open().unwrap().call(fetch.clone()).unwrap().stdout.text, "hello");

    let server = project.stockade(&[&["serve"], &with_api(&[])[..]].concat());
    let remote = RemoteSession::builder(server).approval(ApprovalPolicy::Allow).approver(yes);
    let remote = remote.listen().open().unwrap();
    assert_eq!(remote.call(fetch).unwrap().stdout.text, "hello");
    let grant = Grant::new(&["--allow-host", &api.host]).unwrap();
    let change = remote.call(Allow::remember(grant, GrantScope::Global)).unwrap();
    assert_eq!((change.grants.len(), remote.remembered().unwrap()), (1, change.grants));
}

#[test]
fn refusal_waits_only_while_somebody_listens() {
    let (project, api) = (Project::new(), ApiServer::start());
    assert_ne!(project.run(&with_api(&[]), &api.fetch).code, 0);
    assert_eq!(project.host("find ~/.local/state -name '*.db'"), "");

    let mut watch = project.stockade(&["approve", "--watch"]);
    let mut watch = Background(watch.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    eventually("it listens", || !project.host("find ~/.local -path '*listeners*.lock'").is_empty());
    let run = Run::start(&project, &[], &format!("# \u{1b}[2J\nAllow=? {}", api.fetch));
    let lines = BufReader::new(watch.0.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
    let shown = Vec::from_iter(lines.take(5)).join("\n");
    assert!(shown.contains(&format!("connect to {}", api.host)), "{shown}");
    assert!(shown.contains("# \\u{1b}[2J\n      | Allow=?"), "{shown}");
    writeln!(watch.0.stdin.as_mut().unwrap(), "y").unwrap();
    assert_eq!(run.output(), "hello");

    drop(watch);
    assert_ne!(project.run(&with_api(&[]), &api.fetch).code, 0);
    assert_eq!((api.connections(), pending(&project).len()), (1, 0));
}

#[test]
fn denied_host_is_not_offered_and_open_questions_are_bounded() {
    let (project, api) = (Project::new(), ApiServer::start());
    let denying = with_api(&[ASK, &["--deny-host", "api.test"]].concat());
    assert_ne!(project.run(&denying, &api.fetch).code, 0);
    assert!(pending(&project).is_empty());
    let port = api.host.split_once(':').unwrap().1;
    let many = format!("curl -s --parallel --parallel-immediate 'http://n[1-24].test:{port}/'");
    assert_ne!(project.run(ASK_BRIEFLY, &many).code, 0);
    assert_eq!(pending(&project).len(), 16);
}

#[test]
fn command_can_neither_see_nor_answer_its_question() {
    let (project, api) = (Project::new(), ApiServer::start());
    project.host("cp $ROOT/bin/stockade own");
    let attempt = "! ./own approve $(cat id) once; ./own approve --json || true";
    let run = Run::start(&project, ASK, &format!("{} & {PAUSE}; {attempt}", api.fetch));
    let id = only_question(&project)["request"].as_str().unwrap().to_owned();
    project.write("id", &id);
    project.write("go", "");
    assert!(!run.output().contains(&id));
    assert_eq!((api.connections(), &only_question(&project)["request"]), (0, &json!(id)));
}

#[test]
fn timeout_says_what_went_to_waiting() {
    let (project, api) = (Project::new(), ApiServer::start());
    let mut rpc =
        RpcClient::with(&project, json!({ "approval": "allow", "ask": true }), &with_api(&[]));
    // The question is open before the command starts, so no speed of the machine matters.
    rpc.send_until_asked("exec", json!({ "script": api.fetch, "background": true }));
    let report = rpc.ok("exec", json!({ "script": api.fetch, "timeout_ms": 300 }));
    assert_eq!(report["status"], "timed_out");
    assert_holds(&report["warnings"].to_string().into(), "of its timeout went to waiting");
}

#[test]
fn only_a_client_that_opts_in_gets_questions() {
    let (project, api) = (Project::new(), ApiServer::start());
    let flags = with_api(&[]);
    let mut listening =
        RpcClient::with(&project, json!({ "approval": "allow", "listen": true }), &flags);
    listening.decisions.extend(["once", "session"]);
    assert_eq!([(); 3].map(|()| listening.sh(&api.fetch)), ["hello"; 3]);
    assert_eq!(listening.asked().len(), 2);
    assert_eq!(listening.asked()[0]["denial"]["target"], api.host);

    let mut other = RpcClient::open(&project, "allow", &flags);
    other.decisions.push_back("once");
    assert_ne!(other.try_sh(&api.fetch).code, 0);
    let mut watch = project.stockade(&["approve", "--watch"]);
    let _watch = Background(watch.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap());
    eventually("it listens", || !project.host("find ~/.local -path '*listeners*.lock'").is_empty());
    let call = other.send("exec", json!({ "script": api.fetch }));
    let request = only_question(&project)["request"].take();
    assert_eq!(other.ok("session.status", json!({}))["pending"], json!([]));
    other.refused(
        "approval.respond",
        json!({ "request": request, "decision": "once" }),
        "not_found",
    );
    answer(&project, "once");
    assert_eq!(other.response(call)["result"]["stdout"]["text"], "hello");
    assert!(other.asked().is_empty());
}

#[test]
fn remembering_through_the_protocol_needs_approval() {
    let project = Project::new();
    project.write("$OUTSIDE/a", "notes");
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let grant = json!({ "grant": ["--allow-read", project.outside] });
    rpc.decisions.extend(["deny", "once", "deny", "once"]);
    rpc.refused("grants.remember", grant.clone(), "not_approved");
    assert_eq!(rpc.ok("grants.list", json!({}))["grants"], json!([]));
    rpc.ok("grants.remember", grant.clone());
    assert_eq!(rpc.ok("grants.list", json!({}))["grants"][0]["kind"], "read");
    assert_eq!(rpc.sh(&project.fill("cat $OUTSIDE/a")), "notes");
    rpc.refused("grants.forget", grant.clone(), "not_approved");
    assert_eq!(project.run(&[], "cat $OUTSIDE/a").ok(), "notes");
    rpc.ok("grants.forget", grant.clone());
    assert_ne!(rpc.try_sh(&project.fill("cat $OUTSIDE/a")).code, 0);

    let (_, request) = rpc.send_until_asked("session.grant", grant);
    project.cli(&["approve", &request, "always"]).refused("only a refusal's grant");
}

#[test]
fn named_session_keeps_an_answer_for_its_later_calls() {
    let (project, api) = (Project::new(), ApiServer::start());
    let run = Run::start(&project, &[ASK, &["--session", "one"]].concat(), &api.fetch);
    let question = answer(&project, "run");
    assert_holds(&question["calls"][0]["arguments"]["command"], &api.fetch);
    assert_eq!(run.output(), "hello");
    assert_eq!(project.run(&with_api(&["--session", "one"]), &api.fetch).ok(), "hello");
    assert_ne!(project.run(&with_api(&["--session", "two"]), &api.fetch).code, 0);
}
