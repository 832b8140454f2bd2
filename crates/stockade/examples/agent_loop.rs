//! An agent's loop with approvals on the terminal, in a temporary project.
//!
//! It has no tool of its own, and a script stands in for the model. Run it with
//! `cargo run --example agent_loop`, and answer `y`, `a`, `n` or `q`. With the argument `allow`, it
//! asks nothing.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use stockade::{Answer, ApprovalDecision, ApprovalRequest, Sandbox, Session, Toolset, printable};

static IS_ABORTED: AtomicBool = AtomicBool::new(false);

/// A real agent sends the instructions, the tools and the results so far to a model's API, which
/// answers with a tool's name and arguments, or with none when it has finished.
fn model(offered: &Toolset, results: &[String]) -> Option<(&'static str, Value)> {
    let script = [
        ("write_file", json!({ "path": "greet.sh", "content": "echo Helo, world\n" })),
        ("bash", json!({ "command": "git init -q && sh greet.sh" })),
        ("edit_file", json!({ "path": "greet.sh", "old": "Helo", "new": "Hello" })),
        ("bash", json!({ "command": "sh greet.sh" })),
        ("git", json!({ "args": ["status", "--short"] })),
        ("read_file", json!({ "path": "/etc/shadow" })),
    ];
    let is_offered = |name| offered.tools.iter().any(|tool| tool.name == name);
    script.into_iter().nth(results.len()).filter(|(name, _)| is_offered(*name))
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

    let (tools, mut results) = (session.tools(), Vec::new());
    while let Some((name, arguments)) = model(&tools, &results)
        && !IS_ABORTED.load(Ordering::Relaxed)
    {
        let result = session.call_tool(name, arguments)?;
        result.text.lines().for_each(|line| println!("> {}", printable(line)));
        results.push(result.text);
    }
    Ok(())
}
