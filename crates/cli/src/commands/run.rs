//! `stockade run`.

#[cfg(target_os = "linux")]
pub mod named;
mod rerun;

use stockade::{Command, Denial, Error, Grant, GrantScope, NamedSession, Report, Sandbox, Status};

use self::rerun::{Allowed, Terminal};
use crate::arguments::{Each, Run};
use crate::print;

/// More than this would bury the command's own output.
const BRIEF: usize = 5;

/// What one command line asks for.
pub struct Call {
    sandbox: Sandbox,
    command: Command,
    session: Option<NamedSession>,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    has_shell: bool,
    json: bool,
    events: bool,
    traces: bool,
    /// Whether a person at the terminal may be offered what was refused.
    offers: bool,
}

pub fn run(arguments: Run, json: bool) -> Result<u8, Error> {
    let call = Call::new(arguments, json)?;
    match call.session.clone() {
        #[cfg(target_os = "linux")]
        Some(session) => named::run(call, &session),
        _ => supervise(call),
    }
}

impl Call {
    fn new(arguments: Run, json: bool) -> Result<Self, Error> {
        let open = |name| {
            Ok::<_, Error>(NamedSession::new(name, [super::agents::own_program()?, "hold".into()]))
        };
        let session: Option<_> = arguments.session.map(open).transpose()?;
        let session = session.map(|it| arguments.idle.into_iter().fold(it, NamedSession::idle));
        let (has_shell, events, traces) =
            (arguments.shell.is_some(), arguments.events, arguments.trace);
        let command =
            arguments.script.map_or_else(|| Command::new(arguments.program), Command::shell);
        let command =
            arguments.cwd.into_iter().fold(command, Command::cwd).inherit_stdin().foreground();
        let command = arguments.shell.into_iter().fold(command, Command::in_shell);
        let command = arguments.start_in.into_iter().fold(command, Command::start_in);
        let command = if json || events { command } else { command.inherit_output() };
        let offers = !json && !arguments.no_offer && !arguments.options.wraps_agent();
        let sandbox = arguments
            .options
            .sandbox()
            .on_warning(print::warning)
            .when(traces, Sandbox::trace)
            .when(arguments.record, Sandbox::record)
            .each(session.clone(), Sandbox::session)
            .when(arguments.no_record, Sandbox::no_record);
        Ok(Self { sandbox, command, session, has_shell, json, events, traces, offers })
    }
}

fn supervise(call: Call) -> Result<u8, Error> {
    let Call { mut sandbox, command, json, .. } = call;
    if call.events {
        return Ok(sandbox.run_with_events(&command, |event| print::json(&event))?.exit_code as u8);
    }
    let terminal = call.offers.then(Terminal::find).flatten();
    let mut given = Vec::new();
    loop {
        let report = sandbox.run(&command)?;
        let most = if call.traces { usize::MAX } else { BRIEF };
        print::result(json, &report, || {
            summarise(&report);
            if call.session.is_some() {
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
