//! `stockade log`, `show`, `diff` and `undo`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::time::UNIX_EPOCH;

use stockade::{Error, KeptRun, Sandbox, Undo, printable};

use crate::arguments::{Kept, Revert};
use crate::print;

/// A command is cut to this many characters in the log.
const WIDTH: usize = 100;

pub fn log(sandbox: &Sandbox, json: bool) -> Result<u8, Error> {
    let runs = sandbox.log()?;
    if json {
        print::json(&runs);
    } else if runs.is_empty() {
        print::line("No runs are kept. `stockade run --record` keeps those that change something.");
    }
    for run in runs.iter().filter(|_| !json) {
        let cut = if run.command.chars().count() > WIDTH { "..." } else { "" };
        let command: String = run.command.chars().take(WIDTH).collect();
        let (age, count, marks) = (age(run), run.changes.len(), marks(run));
        print::line(&format!("{}  {age:>10}  {count:>4} changed{marks}  {command}{cut}", run.id));
    }
    Ok(0)
}

pub fn show(arguments: Kept, json: bool) -> Result<u8, Error> {
    let run = arguments.workspace.sandbox().show(arguments.id.as_deref())?;
    if json {
        print::json(&run);
        return Ok(0);
    }
    print::line(&format!("Run {}, {}{}", run.id, age(&run), marks(&run)));
    run.command.lines().for_each(|line| print::line(&format!("  $ {line}")));
    run.changes.iter().for_each(|change| print::line(&change.to_string()));
    if let Some(report) = &run.report {
        report
            .packages
            .iter()
            .for_each(|it| print::line(&format!("installed {} ({})", it.name, it.manager)));
        report.denials.iter().for_each(|it| print::line(&format!("denied {it}")));
        print::line(&report.ending());
    }
    Ok(0)
}

pub fn diff(arguments: Kept, json: bool) -> Result<u8, Error> {
    let diff = arguments.workspace.sandbox().diff(arguments.id.as_deref())?;
    if json {
        print::json(&diff);
        return Ok(0);
    }
    let is_terminal = io::stdout().is_terminal();
    let has_colour = is_terminal && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty());
    let (mut out, mut in_hunk) = (BufWriter::new(io::stdout().lock()), false);
    for line in diff.diff.split_terminator('\n') {
        in_hunk = line.starts_with('@') || (in_hunk && line.starts_with([' ', '+', '-', '\\']));
        let colour = match line.chars().next() {
            _ if !in_hunk => "1",
            Some('@') => "36",
            Some('+') => "32",
            Some('-') => "31",
            _ => "0",
        };
        // A pipe may end at a terminal too. It keeps only the line ends that a patch needs.
        let (text, end) =
            line.strip_suffix('\r').filter(|_| !is_terminal).map_or((line, ""), |it| (it, "\r"));
        let text = text.split('\t').map(printable).collect::<Vec<_>>().join("\t");
        let _ = match has_colour {
            true => writeln!(out, "\x1b[{colour}m{text}\x1b[0m"),
            false => writeln!(out, "{text}{end}"),
        };
    }
    Ok(0)
}

/// A dry run that finds conflicts exits with 1.
pub fn undo(Revert { run, force, dry_run }: Revert, json: bool) -> Result<u8, Error> {
    let undo = run.id.map_or_else(Undo::latest, Undo::run).force(force).dry_run(dry_run);
    let undone = run.workspace.sandbox().undo(&undo)?;
    let status = u8::from(!force && !undone.conflicts.is_empty());
    if json {
        print::json(&undone);
        return Ok(status);
    }
    let (verb, command) = (if dry_run { "Would undo" } else { "Undid" }, &undone.command);
    let command: String = command.chars().take(WIDTH).collect();
    print::line(&format!("{verb} run {}: {command}", undone.undoes));
    for mut change in undone.changes.iter().cloned() {
        let loss = change.left_out.take().map(|reason| format!(", for good: {reason}"));
        print::line(&format!("  {change}{}", loss.unwrap_or_default()));
    }
    for path in &undone.conflicts {
        print::line(&format!("  conflict: {path} had changed after that run"));
    }
    for left in &undone.left_out {
        print::line(&format!("  left out {}: {}", left.path, left.reason));
    }
    undone
        .denials
        .iter()
        .for_each(|it| print::note(&format!("took back {} ({})", it.target, it.rule)));
    undone.warnings.iter().for_each(|warning| print::note(warning));
    let losses = undone.changes.iter().filter(|change| change.left_out.is_some()).count();
    let what = if losses > 0 { "the rest" } else { "this" };
    match &undone.id {
        Some(id) if losses < undone.changes.len() => {
            print::line(&format!("`stockade undo {id}` takes {what} back."))
        }
        None if undone.changes.is_empty() => print::line("There is nothing to change."),
        _ => {}
    }
    Ok(status)
}

fn age(run: &KeptRun) -> String {
    match UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().saturating_sub(run.time) {
        seconds @ ..120 => format!("{seconds} s ago"),
        seconds @ ..7200 => format!("{} min ago", seconds / 60),
        seconds @ ..172_800 => format!("{} h ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / 86_400),
    }
}

fn marks(run: &KeptRun) -> String {
    let failed = run.exit_code.is_some_and(|code| code != 0);
    let marks = [
        (failed, ", failed"),
        (run.overlapped, ", overlapped"),
        (run.interrupted, ", interrupted"),
    ];
    marks.into_iter().filter_map(|(is_so, mark)| is_so.then_some(mark)).collect()
}
