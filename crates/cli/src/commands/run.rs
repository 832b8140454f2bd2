//! `stockade run`.

use std::io::IsTerminal;

use stockade::{Command, Error, Evidence, Limit, NamedSession, Report, Sandbox, Status};

use crate::arguments::{Each, Run};
use crate::print;

/// More than this would bury the command's own output.
const BRIEF: usize = 5;

pub fn run(arguments: Run, json: bool) -> Result<u8, Error> {
    let command = arguments.script.map_or_else(|| Command::new(arguments.program), Command::shell);
    let command =
        arguments.cwd.into_iter().fold(command, Command::cwd).inherit_stdin().foreground();
    let sandbox = arguments
        .options
        .sandbox()
        .on_warning(print::warning)
        .when(arguments.trace, Sandbox::trace)
        .when(arguments.record, Sandbox::record);
    let sandbox = match arguments.session {
        Some(name) => {
            let session = NamedSession::new(name, [super::agents::own_program()?, "hold".into()]);
            sandbox.session(arguments.idle.into_iter().fold(session, NamedSession::idle))
        }
        None => sandbox,
    };
    let sandbox = sandbox.when(arguments.no_record, Sandbox::no_record);
    if arguments.events {
        return Ok(sandbox.run_with_events(&command, |event| print::json(&event))?.exit_code as u8);
    }
    let report = sandbox.run(&if json { command } else { command.inherit_output() })?;
    print::result(json, &report, || {
        summarise(&report);
        denials(&report, arguments.trace);
    });
    crate::interrupt::pass_on(&report);
    Ok(report.exit_code as u8)
}

/// Says what the command's own output can't.
fn summarise(report: &Report) {
    report.warnings.iter().for_each(|warning| print::warning(warning));
    match (report.status, report.limit) {
        (Status::TimedOut, _) => print::note("the command was ended at its --timeout"),
        (_, Some(Limit::Memory)) => print::note("the command was ended for exceeding --memory"),
        (_, Some(Limit::Processes)) => {
            print::note("the command was ended for exceeding --max-processes")
        }
        _ => {}
    }
    let changes = report.changes.iter().flatten();
    for change in changes.filter(|change| change.left_out.is_some()).take(BRIEF) {
        print::note(&change.to_string());
    }
    if !report.discarded.is_empty() {
        let more = if report.discarded.len() > BRIEF { ", and more" } else { "" };
        let paths = report.discarded[..report.discarded.len().min(BRIEF)].join(", ");
        print::note(&format!("not kept, because the home folder is private: {paths}{more}"));
    }
}

/// A successful run tells only of what Stockade itself saw or took back.
fn denials(report: &Report, was_traced: bool) {
    let has_failed = report.exit_code != 0;
    let shown: Vec<_> = report
        .denials
        .iter()
        .filter(|denial| has_failed || denial.evidence == Evidence::Observed)
        .collect();
    let most = if was_traced { shown.len() } else { BRIEF };
    for denial in shown.iter().take(most) {
        print::note(&format!("denied {denial}"));
    }
    if shown.len() > most {
        print::note(&format!("and {} more denials; --json lists them", shown.len() - most));
    }
    let may_be_refused = has_failed && report.status == Status::Exited && shown.is_empty();
    if may_be_refused && !was_traced && std::io::stderr().is_terminal() {
        print::note(
            "if the sandbox got in the way, run it again with --trace to see what was refused",
        );
    }
}
