//! An agent's loop with approvals on the terminal, in a temporary project.
//!
//! A fixed plan stands in for the model. Run it with `cargo run --example agent_loop`, and answer
//! `y`, `a`, `n` or `q`. With the argument `allow`, it asks nothing.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use stockade::{
    Answer, ApprovalDecision, ApprovalRequest, Command, EditFile, Error, ErrorCode, Git, Report,
    Sandbox, Session, WriteFile, printable,
};

static IS_ABORTED: AtomicBool = AtomicBool::new(false);

/// A tool call, as a model would make it.
enum Step {
    Shell(&'static str),
    Write(&'static str, &'static str),
    Edit(&'static str, &'static str, &'static str),
    Read(&'static str),
    Git(&'static [&'static str]),
}

const PLAN: &[Step] = &[
    Step::Write("greet.sh", "echo Helo, world\n"),
    Step::Shell("git init -q && sh greet.sh"),
    Step::Edit("greet.sh", "Helo", "Hello"),
    Step::Shell("sh greet.sh"),
    Step::Git(&["status", "--short"]),
    Step::Read("/etc/shadow"),
];

/// Gives the text that would go back to the model.
fn carry_out(session: &Session, step: &Step) -> Result<String, Error> {
    let told = |report: Report| {
        format!("{}{}exit code {}", report.stdout.text, report.stderr.text, report.exit_code)
    };
    Ok(match *step {
        Step::Shell(script) => told(session.call(Command::shell(script))?),
        Step::Write(path, text) => {
            session.call(WriteFile::new(path, text)).map(|()| "written".into())?
        }
        Step::Edit(path, old, new) => {
            format!("{} replaced", session.call(EditFile::new(path, old, new))?)
        }
        Step::Read(path) => session.read_text(path, 0, None)?.content,
        Step::Git(arguments) => told(session.call(Git::new(arguments.iter().copied())?)?),
    })
}

fn ask(request: &ApprovalRequest) -> Option<Answer> {
    print!("{}", request.prompt());
    io::stdout().flush().ok()?;
    let reply = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    println!();
    let decision = ApprovalDecision::from_reply(&reply);
    IS_ABORTED.store(decision == ApprovalDecision::Abort, Ordering::Relaxed);
    Some(decision.into())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (project, state) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let sandbox = Sandbox::new().workspace(project.path()).state_folder(state.path());
    let session = Session::builder(sandbox).approver(ask).open()?;
    println!("{}", session.permissions(&std::env::args().nth(1).unwrap_or_default())?);

    for step in PLAN.iter().take_while(|_| !IS_ABORTED.load(Ordering::Relaxed)) {
        let result = match carry_out(&session, step) {
            Ok(text) => text,
            // The model can do something about these.
            Err(error)
                if matches!(
                    error.code,
                    ErrorCode::Denied | ErrorCode::NotApproved | ErrorCode::NotFound
                ) =>
            {
                error.message
            }
            Err(error) => return Err(error.into()),
        };
        result.lines().for_each(|line| println!("> {}", printable(line)));
    }
    Ok(())
}
