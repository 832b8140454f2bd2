//! Sessions, as a Rust program embeds them.

use std::io::Write;
use std::process::Stdio;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use stockade::front_end::{ControlClient, Page, Query, Selection};
use stockade::{
    Answer, ApprovalDecision, ApprovalPolicy, Background, Command, ErrorCode, EventKind, Job,
    Sandbox, Session, SessionBuilder, Sessions, SqliteStore, Status, WriteFile,
};
use tempfile::TempDir;

struct Project {
    workspace: TempDir,
    state: TempDir,
}

impl Project {
    fn new() -> Self {
        Self { workspace: tempfile::tempdir().unwrap(), state: tempfile::tempdir().unwrap() }
    }

    fn sandbox(&self) -> Sandbox {
        Sandbox::new().workspace(self.workspace.path()).state_folder(self.state.path())
    }

    fn session(&self) -> SessionBuilder {
        Session::builder(self.sandbox())
    }

    fn approving(&self) -> Session {
        self.session().approver(|_| Some(ApprovalDecision::Once.into())).open().unwrap()
    }

    fn has(&self, name: &str) -> bool {
        self.workspace.path().join(name).exists()
    }
}

#[test]
fn an_approval_revoked_before_the_launch_does_not_run() {
    let project = Project::new();
    let (session, other) = (project.approving(), project.approving());
    let outside = Sessions::in_store(SqliteStore::open(&project.state).unwrap());
    let approve = || session.approve(Command::shell("touch ran")).unwrap();
    let revocations: [&dyn Fn(); 3] = [
        &|| _ = session.set_approval(ApprovalPolicy::On).unwrap(),
        &|| _ = outside.set_approval(session.id(), ApprovalPolicy::On).unwrap(),
        &|| session.abort(),
    ];
    for revoke in revocations {
        let approved = approve();
        revoke();
        assert_eq!(session.run(approved).unwrap_err().code, ErrorCode::NotApproved);
    }
    assert_eq!(other.run(approve()).unwrap_err().code, ErrorCode::NotApproved);
    assert!(!project.has("ran"));

    let (early, late) = (approve(), approve());
    session.run(early).unwrap();
    assert!(project.has("ran"));
    session.close();
    assert_eq!(session.run(late).unwrap_err().code, ErrorCode::Closed);
}

#[test]
fn an_approver_that_never_returns_counts_as_a_denial() {
    let project = Project::new();
    let silent = project.session().approval_timeout(Duration::from_millis(50)).approver(|_| {
        loop {
            std::thread::park();
        }
    });
    let error = silent.open().unwrap().call(WriteFile::new("f", "x")).unwrap_err();
    assert!(
        error.code == ErrorCode::NotApproved && error.message.contains("nobody answered"),
        "{error}"
    );
    assert!(!project.has("f"));
}

#[test]
fn an_approver_may_approve_part_of_a_batch() {
    let project = Project::new();
    let only_b = |_: &_| Some(Answer::only(ApprovalDecision::Once, ["b"]));
    let session = project.session().approver(only_b).open().unwrap();
    let (a, b) = (Command::shell("touch a"), WriteFile::new("b", ""));
    assert_eq!(session.authorize(&[("a", &a), ("b", &b)]).unwrap(), ["b"]);
    assert_eq!(session.claim("a", a).unwrap_err().code, ErrorCode::NotApproved);
    session.run(session.claim("b", b).unwrap()).unwrap();
    assert!(project.has("b") && !project.has("a"));
}

#[test]
fn a_session_in_another_store_leaves_the_state_folder_without_one() {
    let (project, elsewhere) = (Project::new(), tempfile::tempdir().unwrap());
    let builder = project.session().store(SqliteStore::open(&elsewhere).unwrap());
    let id = builder.clone().approval(ApprovalPolicy::Allow).open().unwrap().id().to_owned();
    assert_eq!(
        builder.resume(id).open().unwrap().approval().unwrap().approval,
        ApprovalPolicy::Allow
    );
    assert!(!project.state.path().join("sessions").exists());
}

#[test]
fn a_sink_hears_a_command_from_its_start_to_its_finish() {
    let (project, heard) = (Project::new(), Arc::new(Mutex::new(Vec::new())));
    let sink = heard.clone();
    let builder =
        project.session().on_event(move |event| sink.lock().unwrap().push(event.kind.clone()));
    builder.approval(ApprovalPolicy::Allow).open().unwrap().call(Command::shell("echo a")).unwrap();
    let heard = heard.lock().unwrap();
    assert!(
        matches!(heard[..], [EventKind::Started { .. }, .., EventKind::Finished { .. }]),
        "{heard:?}"
    );
}

#[test]
fn dropping_a_session_ends_its_jobs() {
    let project = Project::new();
    let session = project.approving();
    let job = session.call(Background::new(Command::shell("sleep 1000"))).unwrap();
    drop(session);
    assert_eq!(job.wait().unwrap().status, Status::Cancelled);
}

#[tokio::test]
async fn dropping_a_future_withdraws_its_request_or_ends_its_command() {
    let (project, (sender, finished)) = (Project::new(), mpsc::channel());
    let sink = move |event: &stockade::Event| {
        if let EventKind::Finished { report, .. } = &event.kind {
            sender.send(report.status).unwrap();
        }
    };
    let session = project.session().on_event(sink).open().unwrap();
    let until = async |has_happened: &dyn Fn() -> bool| {
        while !has_happened() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    let command = Command::shell("touch ready; sleep 1000");
    let (is_asked, is_ready) = (|| session.pending().unwrap().len() == 1, || project.has("ready"));
    tokio::select! {
        result = session.call_async(command.clone()) => panic!("{result:?}"),
        () = until(&is_asked) => {}
    }
    until(&|| !is_asked()).await;

    session.set_approval(ApprovalPolicy::Allow).unwrap();
    let approved = session.approve_async(command).await.unwrap();
    tokio::select! {
        result = session.run_async(approved) => panic!("{result:?}"),
        () = until(&is_ready) => {}
    }
    assert_eq!(finished.recv().unwrap(), Status::Cancelled);
}

/// `cargo test` builds the examples too, unless it is given a single target.
#[test]
fn the_example_agent_does_what_its_terminal_approves() {
    let example = std::env::current_exe().unwrap().with_file_name("../examples/agent_loop");
    let run = |replies: &str| {
        let mut agent = std::process::Command::new(&example);
        let agent = agent.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut agent = agent.expect("build the example with `cargo build --examples`");
        agent.stdin.take().unwrap().write_all(replies.as_bytes()).unwrap();
        let output = agent.wait_with_output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let approved = run("y\ny\ny\ny\n");
    assert!(
        approved.contains("> Hello, world") && approved.contains("> ?? greet.sh"),
        "{approved}"
    );
    let denied = run("y\ny\nn\nq\n");
    assert!(
        denied.contains("> the call was denied\n") && !denied.contains("?? greet.sh"),
        "{denied}"
    );
}

#[test]
fn a_control_client_pages_through_every_write_once_and_in_order() {
    let project = Project::new();
    let sandbox = project.sandbox().history_runs(200.try_into().unwrap());
    let session = Session::builder(sandbox.clone()).approval(ApprovalPolicy::Allow).open().unwrap();
    (0..101).for_each(|at| session.call(WriteFile::new(format!("{at}"), "")).unwrap());
    session.close();

    let control = ControlClient::open(&sandbox).unwrap();
    let workspace = control.workspaces().unwrap().remove(0).workspace;
    for (list, name) in [
        (ControlClient::timeline as fn(&ControlClient, &str, &Query) -> _, session.id()),
        (ControlClient::kept_runs, &workspace),
    ] {
        let query = |page| Query { only: Selection::Changes, page, ..Query::default() };
        let page = |older| list(&control, name, &query(older)).unwrap();
        let pages: Vec<Page> =
            std::iter::successors(Some(page(None)), |it| Some(page(Some(it.older?)))).collect();
        assert_eq!(pages.iter().map(|it| it.rows.len()).collect::<Vec<_>>(), [50, 50, 1]);
        let calls = pages.into_iter().flat_map(|it| it.rows).map(|it| it.activity.command);
        assert!(calls.eq((0..101).rev().map(|at| format!("write {at}"))));
    }
}

#[test]
fn a_run_that_the_history_keeps_has_no_other_record() {
    let project = Project::new();
    let sandbox = project.sandbox().history_runs(1.try_into().unwrap());
    let builder = || Session::builder(sandbox.clone()).approval(ApprovalPolicy::Allow);
    let session = builder().open().unwrap();
    session.call(Command::shell("touch first-$((6 * 7)); exit 3")).unwrap();
    session.call(Command::shell("exit 4")).unwrap();
    session.close();

    let control = ControlClient::open(&sandbox).unwrap();
    let page = || control.timeline(session.id(), &Query::default()).unwrap();
    let rows = || Vec::from_iter(page().rows.into_iter().map(|it| it.activity));
    let codes = || Vec::from_iter(rows().into_iter().map(|it| Some(it.report?.exit_code)));
    assert_eq!(codes(), [Some(4), Some(3)]);
    assert_eq!(page().rows[1].files[0].change.path, "first-42");

    let later = builder().open().unwrap();
    (0..3).for_each(|at| later.call(WriteFile::new(format!("{at}"), "")).unwrap());
    assert_eq!(codes(), [Some(4), None], "the history has dropped the first");
    assert_eq!(rows()[1].error.as_deref(), Some("Its record is no longer kept."));
}

#[test]
fn a_session_keeps_its_running_jobs_and_the_last_that_ended() {
    let project = Project::new();
    let session = project.session().approval(ApprovalPolicy::Allow).open().unwrap();
    let start = |script: &str| session.call(Background::new(Command::shell(script))).unwrap();
    start("cat");
    for at in 0..70 {
        start(&format!("exit {at}")).wait().unwrap();
    }
    session.call(Command::shell("true")).unwrap();
    let jobs = session.jobs();
    let ended = (6..70).map(|at| format!("exit {at}"));
    assert!(jobs.iter().map(Job::command).eq(["cat".into()].into_iter().chain(ended)), "{jobs:?}");
    assert_eq!(jobs[64].wait().unwrap().exit_code, 69);
}
