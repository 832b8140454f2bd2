//! A refusal as a request.

use super::Attempt;
use crate::session::approval::{Field, Need, ToolCall};
use crate::state::id;
use crate::{ApprovalRequest, Error, Operation, printable};

/// Of each command. A script must not push what is asked off the screen.
const MAX_CHARACTERS: usize = 1000;
const MAX_LINES: usize = 12;
const MAX_COMMANDS: usize = 3;

pub(super) fn compose(
    Attempt { place, denial, words, .. }: &Attempt<'_>,
    session: String,
    commands: &[String],
) -> Result<ApprovalRequest, Error> {
    let command =
        commands.iter().take(MAX_COMMANDS).map(|it| start(it)).collect::<Vec<_>>().join("\n");
    let name = if commands.len() > 1 { "one_of_commands" } else { "command" };
    let call = ToolCall {
        name: "access",
        fields: vec![
            (name, Field::Text(command.as_bytes())),
            ("grant", Field::Words(words.iter().map(String::as_bytes).collect())),
        ],
        need: Need::Widens,
        mode: None,
        purpose: "",
    };
    let verb = match denial.operation {
        Operation::Read => "read",
        Operation::Write => "write",
        Operation::Request => "send",
        _ => "connect to",
    };
    let id = id::new();
    Ok(ApprovalRequest {
        calls: vec![call.for_review(&id, &session, usize::MAX)?],
        workspace: place.workspace.to_string_lossy().into(),
        reason: printable(&format!(
            "A command wants to {verb} {} ({}).",
            denial.target, denial.rule
        )),
        warnings: Vec::new(),
        created_ms: id::now_ms(),
        denial: Some((*denial).clone()),
        session,
        id,
    })
}

fn start(command: &str) -> String {
    let lines = command.split_inclusive('\n').take(MAX_LINES);
    let shown: String = lines.flat_map(str::chars).take(MAX_CHARACTERS).collect();
    if shown.len() < command.len() { format!("{shown} […]") } else { shown }
}
