//! `stockade run`.

use stockade::{Command, Error, Limit, Report, Status};

use crate::arguments::Run;
use crate::print;

/// More than this would bury the command's own output.
const BRIEF: usize = 5;

pub fn run(arguments: Run, json: bool) -> Result<u8, Error> {
    let command = arguments.script.map_or_else(|| Command::new(arguments.program), Command::shell);
    let command =
        arguments.cwd.into_iter().fold(command, Command::cwd).inherit_stdin().foreground();
    let report =
        arguments.options.sandbox().run(&if json { command } else { command.inherit_output() })?;
    if json {
        print::json(&report);
    } else {
        summarise(&report);
    }
    Ok(report.exit_code as u8)
}

/// Says what the command's own output can't.
fn summarise(report: &Report) {
    report.warnings.iter().for_each(|warning| print::note(warning));
    match (report.status, report.limit) {
        (Status::TimedOut, _) => print::note("the command was ended at its --timeout"),
        (_, Some(Limit::Memory)) => print::note("the command was ended for exceeding --memory"),
        (_, Some(Limit::Processes)) => {
            print::note("the command was ended for exceeding --max-processes")
        }
        _ => {}
    }
    if !report.discarded.is_empty() {
        let more = if report.discarded.len() > BRIEF { ", and more" } else { "" };
        let paths = report.discarded[..report.discarded.len().min(BRIEF)].join(", ");
        print::note(&format!("not kept, because the home folder is private: {paths}{more}"));
    }
}
