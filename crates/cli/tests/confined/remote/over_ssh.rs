use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::sync::mpsc;
use std::task::{Context, Waker};
use std::time::Duration;

use stockade::{
    Answer, ApprovalDecision, ApprovalPolicy, Background, Command, EditFile, ErrorCode, EventKind,
    Git, Grant, RemoteSession, Status, Undo, WriteFile,
};

use super::{HOLD, allowing, wait_until_freed, wait_until_held};
use crate::fixture::{Project, eventually};
use crate::sshd::ssh;

const SERVE: &str = "$ROOT/bin/stockade serve";

#[test]
fn files_commands_git_and_undo_work() {
    let project = Project::new();
    let (sender, events) = mpsc::channel();
    let session = allowing(&project, ssh(&project, SERVE))
        .policy("[files]\ndeny = ['README.md']")
        .on_event(move |event| sender.send(event.kind.clone()).unwrap())
        .open()
        .unwrap();
    assert_eq!(session.workspace(), project.ws);
    assert!(session.isolation().is_some());

    let bytes: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    session.call(WriteFile::new("data", bytes.clone())).unwrap();
    assert_eq!(std::fs::read(project.ws.join("data")).unwrap(), bytes);
    assert_eq!(session.read_bytes("data", 1, None).unwrap().content, bytes[1..]);
    assert_eq!(session.call(EditFile::new("src/a.txt", "one", "two")).unwrap(), 1);
    assert_eq!(session.read_text("src/a.txt", 0, Some(2)).unwrap().content, "tw");
    assert_eq!(session.list("src").unwrap()[0].name, "a.txt");
    assert!(session.which("sh").unwrap().is_some());
    let refusal = session.read_text("README.md", 0, None).unwrap_err();
    assert_eq!(refusal.denial.unwrap().target, project.fill("$WS/README.md"));

    let command = Command::shell("cat; echo $A; rm a.txt").cwd("src").env("A", "é").stdin("in ");
    let report = session.call(command).unwrap();
    assert_eq!(report.stdout.text, "in é\n");
    let events: Vec<_> = events.try_iter().collect();
    assert!(matches!(events[..], [EventKind::Started { .. }, .., EventKind::Finished { .. }]));
    assert_eq!(session.log().unwrap()[0], session.show(Some(&report.id)).unwrap());
    assert!(session.diff(None).unwrap().diff.contains("-two"));
    session.undo(Undo::latest().dry_run(true)).unwrap();
    assert!(!project.has("src/a.txt"));
    assert_eq!(session.undo(Undo::run(&report.id)).unwrap().undoes, report.id);
    assert_eq!(project.read("src/a.txt"), "two\n");
    session.call(Git::switch_to_new("far").unwrap()).unwrap();
    assert_eq!(project.host("git branch --show-current"), "far\n");

    for (unsendable, code) in [
        (Command::shell(OsStr::from_bytes(b"\xff")), ErrorCode::InvalidInput),
        (Command::shell("env").without_env("HOME"), ErrorCode::InvalidInput),
        (Command::new(vec!["x"; 200_001]), ErrorCode::TooLarge),
    ] {
        assert_eq!(session.call(unsendable).unwrap_err().code, code);
    }
    let slow = Command::shell("sleep 600").timeout(Duration::from_millis(1));
    assert_eq!(session.call(slow).unwrap().status, Status::TimedOut);
    session.close();
    assert_eq!(session.log().unwrap_err().code, ErrorCode::Closed);
}

#[test]
fn approvals_are_asked_for_here_and_enforced_there() {
    let project = Project::new();
    let session = allowing(&project, ssh(&project, SERVE))
        .approval(ApprovalPolicy::On)
        .approver(|request| match request.summary() {
            _ if request.calls.len() > 1 => Some(Answer::only(ApprovalDecision::Once, ["b"])),
            text if text.contains("touch denied") => Some(ApprovalDecision::Deny.into()),
            text if text.contains("touch later") => None,
            _ => Some(ApprovalDecision::Once.into()),
        })
        .open()
        .unwrap();
    let touch = |name: &str| Command::shell(format!("touch {name}"));
    assert_eq!(session.call(touch("denied")).unwrap_err().code, ErrorCode::NotApproved);
    let write = WriteFile::new("b", "");
    assert_eq!(session.authorize(&[("a", &touch("a")), ("b", &write)]).unwrap(), ["b"]);
    assert_eq!(session.run_authorized("a", touch("a")).unwrap_err().code, ErrorCode::NotApproved);
    session.run_authorized("b", write).unwrap();

    let is_pending = || !session.pending().unwrap().is_empty();
    let mut abandoned = Box::pin(session.call_async(touch("later-not")));
    assert!(abandoned.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    eventually("it asks", is_pending);
    drop(abandoned);
    eventually("it is denied", || !is_pending());
    std::thread::scope(|scope| {
        scope.spawn(|| session.call(touch("later")).unwrap());
        eventually("it asks", is_pending);
        session.respond(&session.pending().unwrap()[0].id, ApprovalDecision::Once).unwrap();
    });
    assert_eq!(project.host("ls"), "README.md\nb\nlater\nsrc\n");

    let note = project.outside.join("note");
    project.write(&note, "granted");
    let grant = session.read_text(&note, 0, None).unwrap_err().denial.unwrap().grant.unwrap();
    session.call(Grant::new(&grant).unwrap()).unwrap();
    assert_eq!(session.read_text(&note, 0, None).unwrap().content, "granted");
    session.set_approval(ApprovalPolicy::Allow).unwrap();
    assert_eq!(session.approval().unwrap().approval, ApprovalPolicy::Allow);
}

#[test]
fn jobs_are_fed_watched_and_ended() {
    let project = Project::new();
    let (sender, events) = mpsc::channel();
    let session = allowing(&project, ssh(&project, SERVE))
        .on_event(move |event| drop(sender.send(event.clone())))
        .open()
        .unwrap();
    let start = |command| session.call(Background::new(command)).unwrap();
    let job = start(Command::shell("od -An -tx1"));
    job.write(b"\xff").and_then(|()| job.close_stdin()).unwrap();
    assert_eq!(job.wait().unwrap().stdout.text, " ff\n");
    let finished = events.iter().find(|event| matches!(event.kind, EventKind::Finished { .. }));
    assert_eq!(finished.unwrap().run, job.id());

    let job = start(Command::shell("read; stty size; sleep 600").tty(24, 80));
    job.resize(11, 77).and_then(|()| job.write(b"\n")).unwrap();
    let mut seen = String::new();
    eventually("it has the size", || {
        seen += &job.poll(Duration::from_secs(1)).unwrap().stdout;
        seen.contains("11 77")
    });
    job.stop().unwrap();
    let [cancelled, aborted] = ["sleep 600"; 2].map(Command::shell).map(start);
    session.cancel(cancelled.id()).unwrap();
    assert_eq!(cancelled.wait().unwrap().status, Status::Cancelled);
    assert!(aborted.poll(Duration::ZERO).unwrap().running);
    session.abort().unwrap();
    assert!([job, aborted].iter().all(|job| job.wait().unwrap().status == Status::Cancelled));

    let mut abandoned = Box::pin(session.call_async(Command::shell(HOLD)));
    assert!(abandoned.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
    wait_until_held(&project);
    drop(abandoned);
    wait_until_freed(&project);
}

#[test]
fn killed_ssh_ends_the_commands_and_the_session_resumes() {
    let project = Project::new();
    let mut transport = project.command("sh");
    transport.args(["-c", r#"echo $$ > ~/pid; exec ssh "$@""#, "sh"]);
    transport.args(ssh(&project, SERVE).get_args());
    let session = allowing(&project, transport).open().unwrap();
    let error = std::thread::scope(|scope| {
        let call = scope.spawn(|| session.call(Command::shell(HOLD)));
        wait_until_held(&project);
        project.host("kill -KILL $(cat ~/pid)");
        call.join().unwrap().unwrap_err()
    });
    assert!(error.code == ErrorCode::Closed && error.message.contains("SIGKILL"), "{error}");
    assert_eq!(session.list(".").unwrap_err().message, error.message);
    wait_until_freed(&project);

    eventually("the server has left", || project.host("stockade sessions").contains("No session"));
    let resumed = RemoteSession::builder(ssh(&project, SERVE)).resume(session.id()).open().unwrap();
    resumed.undo(Undo::latest()).unwrap();
    assert!(!project.has("ready"));
}

#[test]
fn host_without_stockade_is_named() {
    let project = Project::new();
    let error = allowing(&project, ssh(&project, "$ROOT/stockade serve")).open().unwrap_err();
    assert!(error.message.contains("stockade: not found; install stockade there"), "{error}");
}
