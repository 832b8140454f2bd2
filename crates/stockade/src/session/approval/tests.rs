use std::sync::{Arc, Mutex};

use stockade_policy::Verdict;

use super::rules::{Ruling, judge};
use super::*;
use crate::session::store::{SessionRecord, SqliteStore, Store};
use crate::threads::interrupt::Interrupt;
use crate::{ApprovalDecision, ApprovalRequest, Error, ErrorCode};

fn script(text: &str) -> ToolCall<'_> {
    let fields = vec![("script", Field::Script(text.as_bytes()))];
    ToolCall { name: "exec", fields, need: Need::Acts, mode: None, purpose: "run a command" }
}

fn ruling(call: &ToolCall<'_>, policy: ApprovalPolicy) -> &'static str {
    let rules = [
        ("cargo test", Verdict::Allow),
        ("git", Verdict::Allow),
        ("echo", Verdict::Allow),
        ("git push", Verdict::Deny),
        ("git reset", Verdict::Ask),
    ];
    let rules = rules.map(|(words, decision)| CommandRule {
        command: words.split(' ').map(String::from).collect(),
        decision,
    });
    match judge(call, policy, &rules) {
        Ruling::Run => "run",
        Ruling::Ask(_) => "ask",
        Ruling::Refuse(_) => "refuse",
    }
}

#[test]
fn the_strictest_rule_decides_and_every_command_must_be_allowed() {
    for (text, when_on, when_allow) in [
        ("cargo test -p x && git log | echo $(git status) 2>&1", "run", "run"),
        ("cargo testing", "ask", "run"),
        ("./cargo test", "ask", "run"),
        ("cargo", "ask", "run"),
        ("cargo test; rm x", "ask", "run"),
        ("echo $(rm x)", "ask", "run"),
        ("echo x > f", "ask", "run"),
        ("git $SUBCOMMAND", "ask", "run"),
        ("git -C x --no-pager push", "refuse", "refuse"),
        ("git commit -m push", "run", "run"),
        ("git reset --hard", "ask", "ask"),
        ("git reset; echo `git push`", "refuse", "refuse"),
        ("if x; then /usr/bin/git push; fi", "refuse", "refuse"),
    ] {
        assert_eq!(ruling(&script(text), ApprovalPolicy::On), when_on, "{text}");
        assert_eq!(ruling(&script(text), ApprovalPolicy::Allow), when_allow, "{text}");
    }
}

#[test]
fn no_rule_allows_a_variable_or_a_wider_sandbox() {
    let mut with_variable = script("cargo test");
    with_variable.fields.push(("env", Field::Variables(vec![(b"PATH".into(), b".".into())])));
    assert_eq!(ruling(&with_variable, ApprovalPolicy::On), "ask");
    assert_eq!(
        ruling(&ToolCall { need: Need::Widens, ..script("cargo test") }, ApprovalPolicy::Network),
        "ask"
    );
}

#[test]
fn moving_a_boundary_between_arguments_changes_the_digest() {
    let argv = |words: [&'static str; 2]| ToolCall {
        fields: vec![("argv", Field::Argv(None, words.map(str::as_bytes).into()))],
        ..script("")
    };
    assert_eq!(argv(["ab", "c"]).digest("s"), argv(["ab", "c"]).digest("s"));
    assert_ne!(argv(["ab", "c"]).digest("s"), argv(["a", "bc"]).digest("s"));
    assert_ne!(argv(["ab", "c"]).digest("s"), argv(["ab", "c"]).digest("t"));
}

/// Gives every request the same decision, as another process would.
struct Person {
    store: Arc<SqliteStore>,
    decision: ApprovalDecision,
    asked: Mutex<Vec<ApprovalRequest>>,
}

impl Enforcer for Person {
    fn apply(&self, _: ApprovalPolicy) -> Result<(), Error> {
        Ok(())
    }

    fn abort(&self) {}
}

impl Notifier for Person {
    fn asked(&self, request: &ApprovalRequest) {
        self.asked.lock().unwrap().push(request.clone());
        assert!(self.store.answer(&request.id, &self.decision.into()).unwrap());
    }

    fn resolved(&self, _: &ApprovalRequest, _: &Outcome) {}
}

fn approvals(
    state: &tempfile::TempDir,
    decision: ApprovalDecision,
) -> (Arc<Approvals>, Arc<Person>) {
    let store = SqliteStore::open(state).unwrap();
    let person = Arc::new(Person { store: store.clone(), decision, asked: Mutex::default() });
    let record = SessionRecord {
        id: "s".into(),
        workspace: "/project".into(),
        approval: ApprovalPolicy::On,
        revision: 0,
        policy: None,
        created_ms: 0,
    };
    let trail = crate::audit::Trail::new(state.path(), &record.workspace);
    (
        Approvals::open(&record, store, trail, person.clone(), Vec::new(), ReviewLimits::default())
            .unwrap(),
        person,
    )
}

#[test]
fn the_oldest_approval_is_forgotten_at_the_bound() {
    let state = tempfile::tempdir().unwrap();
    let (approvals, person) = approvals(&state, ApprovalDecision::Session);
    for number in (0..=bounded_map::BOUND).chain([bounded_map::BOUND, 1, 0]) {
        approvals
            .approve(&script(&number.to_string()), &|| Ok(()), &*person, &Interrupt::default())
            .unwrap();
    }
    assert_eq!(person.asked.lock().unwrap().len(), bounded_map::BOUND + 2);
}

#[test]
fn the_prompt_spells_out_what_a_terminal_would_obey_or_hide() {
    let state = tempfile::tempdir().unwrap();
    let (approvals, person) = approvals(&state, ApprovalDecision::Deny);
    let mut call = script("ls\r\x1b[2K\u{202e}\nAllow? rm x");
    call.fields.push(("stdin", Field::Text(b"\xff")));
    let refusal =
        approvals.approve(&call, &|| Ok(()), &*person, &Interrupt::default()).unwrap_err();
    assert_eq!(refusal.code, ErrorCode::NotApproved);

    let prompt = person.asked.lock().unwrap()[0].prompt();
    let shown =
        "      | ls\\r\\u{1b}[2K\\u{202e}\n      | Allow? rm x\n    stdin: \\xff\nAllow? [y] once";
    assert!(prompt.contains(shown), "{prompt}");
}
