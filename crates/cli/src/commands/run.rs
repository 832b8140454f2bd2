//! `stockade run`.

mod rerun;

use stockade::{Command, Denial, Error, Grant, GrantScope, NamedSession, Report, Sandbox, Status};

use self::rerun::{Allowed, Terminal};
use crate::arguments::{Each, Run};
use crate::print;

/// More than this would bury the command's own output.
const BRIEF: usize = 5;

pub fn run(mut arguments: Run, json: bool) -> Result<u8, Error> {
    let Some(name) = arguments.session.take() else { return supervise(arguments, None, json) };
    let session = NamedSession::new(name, [super::agents::own_program()?, "hold".into()]);
    let session = arguments.idle.into_iter().fold(session, NamedSession::idle);
    // What a shell leaves running needs this process, for whose end the caller waits.
    #[cfg(target_os = "linux")]
    if arguments.shell.is_some() {
        let failure = |cause| {
            Error::new(stockade::ErrorCode::Io, format!("cannot start a supervisor: {cause}"))
        };
        let waiter = stockade::front_end::Waiter::fork().map_err(failure)?;
        let code = supervise(arguments, Some(session.clone()), json)?;
        if session.has_jobs() {
            waiter.release(code).map_err(failure)?;
            session.wait_for_jobs();
        }
        return Ok(code);
    }
    supervise(arguments, Some(session), json)
}

fn supervise(arguments: Run, session: Option<NamedSession>, json: bool) -> Result<u8, Error> {
    let in_session = session.is_some();
    let command = arguments.script.map_or_else(|| Command::new(arguments.program), Command::shell);
    let command =
        arguments.cwd.into_iter().fold(command, Command::cwd).inherit_stdin().foreground();
    let command = arguments.shell.into_iter().fold(command, Command::in_shell);
    let command = arguments.start_in.into_iter().fold(command, Command::start_in);
    let is_plain = !json && !arguments.no_offer && !arguments.options.wraps_agent();
    let sandbox = arguments
        .options
        .sandbox()
        .on_warning(print::warning)
        .when(arguments.trace, Sandbox::trace)
        .when(arguments.record, Sandbox::record);
    let sandbox = session.into_iter().fold(sandbox, Sandbox::session);
    let mut sandbox = sandbox.when(arguments.no_record, Sandbox::no_record);
    if arguments.events {
        return Ok(sandbox.run_with_events(&command, |event| print::json(&event))?.exit_code as u8);
    }
    let command = if json { command } else { command.inherit_output() };
    let terminal = is_plain.then(Terminal::find).flatten();
    let mut given = Vec::new();
    loop {
        let report = sandbox.run(&command)?;
        let most = if arguments.trace { usize::MAX } else { BRIEF };
        print::result(json, &report, || {
            summarise(&report);
            if in_session {
                leftovers(&report);
            }
            denials(&report, most);
        });
        crate::interrupt::pass_on(&report);
        let mut offered = offers(&report, most);
        offered.retain(|denial| !given.contains(&denial.grant));
        let asked = terminal.as_ref().filter(|_| !offered.is_empty());
        let Some(allowed) = asked.and_then(|terminal| terminal.ask(&offered)) else {
            return Ok(report.exit_code as u8);
        };
        given.extend(offered.iter().map(|denial| denial.grant.clone()));
        let words: Vec<_> = offered.iter().flat_map(|it| it.grant.iter().flatten()).collect();
        let grant = Grant::new(&words)?;
        match allowed {
            Allowed::Once => sandbox = sandbox.grant(&grant),
            Allowed::Always => {
                let change = sandbox.remember(&grant, GrantScope::Repository)?;
                change.warnings.iter().for_each(|warning| print::note(warning));
            }
        }
    }
}

/// Of the `most` denials that are shown, those to offer after a command has failed by itself.
fn offers(report: &Report, most: usize) -> Vec<&Denial> {
    let has_failed = report.status == Status::Exited && report.exit_code != 0;
    let shown = report.denial_groups().into_iter().take(most).map(|group| group.first);
    shown.filter(|denial| has_failed && denial.may_be_offered()).collect()
}

/// Says what the command's own output can't.
fn summarise(report: &Report) {
    report.warnings.iter().for_each(|warning| print::warning(warning));
    match (report.status, report.limit) {
        (Status::TimedOut, _) => print::note("the command was ended at its --timeout"),
        (_, Some(_)) => print::note(&format!("the command was {}", report.ending())),
        _ => {}
    }
    let changes = report.changes.iter().flatten();
    for change in changes.filter(|change| change.left_out.is_some()).take(BRIEF) {
        print::note(&change.to_string());
    }
    if !report.discarded.is_empty() {
        let more = if report.discarded.len() > BRIEF { ", and more" } else { "" };
        let paths = report.discarded[..report.discarded.len().min(BRIEF)].join(", ");
        print::note(&format!(
            "not kept, because its folder is private to the command: {paths}{more}"
        ));
    }
}

fn leftovers(report: &Report) {
    for command in report.killed.iter().take(BRIEF) {
        print::note(&format!("killed when the command ended: {command}"));
    }
    for command in report.left_running.iter().take(BRIEF) {
        print::note(&format!(
            "still running; redirect its output to a file to see more: {command}"
        ));
    }
}

fn denials(report: &Report, most: usize) {
    let groups = report.denial_groups();
    for group in groups.iter().take(most) {
        print::note(&format!("denied {group}"));
        if let Some(line) = group.first.allow_line() {
            print::note(&format!("  or from now on with: {line}"));
        }
    }
    if groups.len() > most {
        print::note(&format!("and {} more denials; --json lists them", groups.len() - most));
    }
}
