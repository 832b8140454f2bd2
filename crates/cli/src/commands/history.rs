//! `stockade log`, `show`, `diff`, `checkpoint` and `undo`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::time::UNIX_EPOCH;

use serde_json::json;
use stockade::{Compare, Error, ErrorCode, KeptRun, Sandbox, Undo, Undone, printable};

use crate::arguments::{Checkpoint, Diff, Revert, RunArguments};
use crate::print;

/// A command is cut to this many characters in the log.
const WIDTH: usize = 100;

/// So many lines of the conflicts' diff are shown when an undo is refused.
const CONFLICT_LINES: usize = 200;

pub fn log(sandbox: &Sandbox, json: bool) -> Result<u8, Error> {
    let none = "No runs are kept. A run is kept when it changes something.";
    print::list(json, &sandbox.log()?, none, |run| {
        let command = run.call.as_ref().unwrap_or(&run.command);
        print::line(&row(&run.id, run.time, run.changes.len(), &marks(run), command));
        steps(run);
    });
    Ok(0)
}

fn row(id: &str, time: u64, count: usize, marks: &str, command: &str) -> String {
    let cut = if command.chars().count() > WIDTH { "..." } else { "" };
    let command: String = command.chars().take(WIDTH).collect();
    format!("{id}  {:>10}  {count:>4} changed{marks}  {command}{cut}", age(time))
}

/// A step that was no tool call is known by its paths.
fn steps(run: &KeptRun) {
    for step in run.steps.iter().rev() {
        let paths =
            || Vec::from_iter(step.changes.iter().take(WIDTH).map(|it| &*it.path)).join(" ");
        let text = step.call.clone().unwrap_or_else(paths);
        print::line(&format!("  {}", row(&step.id, step.time, step.changes.len(), "", &text)));
    }
}

pub fn show(arguments: RunArguments, json: bool) -> Result<u8, Error> {
    let run = arguments.workspace.sandbox().show(arguments.id.as_deref())?;
    print::result(json, &run, || print_run(&run));
    Ok(0)
}

fn print_run(run: &KeptRun) {
    print::line(&format!("Run {}, {}{}", run.id, age(run.time), marks(run)));
    run.command.lines().for_each(|line| print::line(&format!("  $ {line}")));
    run.call.as_deref().unwrap_or("").lines().for_each(|line| print::line(&format!("  > {line}")));
    run.changes.iter().for_each(|change| print::line(&change.to_string()));
    if let Some(report) = &run.report {
        report.packages.iter().for_each(|it| print::line(&format!("installed {it}")));
        report.denials.iter().for_each(|it| print::line(&format!("denied {it}")));
        print::line(&report.ending());
    }
    steps(run);
}

pub fn diff(Diff { run, since, patch }: Diff, json: bool) -> Result<u8, Error> {
    let compare = since.map(Compare::since).or(run.id.map(Compare::run)).unwrap_or_default();
    show_diff(&run.workspace.sandbox().compare(&compare.patch(patch))?, patch, json)
}

/// A patch that lacks a file exits with 1.
pub fn show_diff(diff: &stockade::Diff, patch: bool, json: bool) -> Result<u8, Error> {
    match (json, patch && !io::stdout().is_terminal()) {
        (true, _) => print::json(diff),
        (_, true) => print::whole(diff.diff.as_bytes())?,
        _ => print_diff(&diff.diff, usize::MAX),
    }
    for left in diff.left_out.iter().filter(|_| patch && !json) {
        print::note(&format!("the patch lacks {}: {}", left.path, left.reason));
    }
    Ok(u8::from(patch && !diff.left_out.is_empty()))
}

fn print_diff(diff: &str, most_lines: usize) {
    let is_terminal = io::stdout().is_terminal();
    let has_colour = is_terminal && std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty());
    let (mut out, mut in_hunk) = (BufWriter::new(io::stdout().lock()), false);
    for line in diff.split_terminator('\n').take(most_lines) {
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
}

pub fn checkpoint(
    Checkpoint { name, remove, workspace }: Checkpoint,
    json: bool,
) -> Result<u8, Error> {
    let sandbox = workspace.sandbox();
    let Some(name) = name else {
        let all = sandbox.checkpoints()?;
        if json {
            print::json(&all);
        } else if all.is_empty() {
            print::line("There are no checkpoints. `stockade checkpoint NAME` makes one.");
        }
        for it in all.iter().rev().filter(|_| !json) {
            let lost = if it.lost { " (later runs were dropped for room)" } else { "" };
            print::line(&format!("{:>10}  {}{lost}", age(it.time), it.name));
        }
        return Ok(0);
    };
    let (value, text) = match remove {
        true => {
            sandbox.remove_checkpoint(&name).map(|()| (json!({ "removed": name }), "Removed"))?
        }
        false => (json!(sandbox.checkpoint(&name)?), "Made"),
    };
    print::result(json, &value, || print::line(&format!("{text} the checkpoint {name}")));
    Ok(0)
}

/// It exits with 1 if something can't be put back, or if a dry run would be refused.
pub fn undo(arguments: Revert, json: bool) -> Result<u8, Error> {
    let Revert { run, to, paths, force, partial, dry_run } = arguments;
    let start =
        std::env::current_dir().ok().filter(|_| !run.workspace.is_given()).unwrap_or_default();
    let is_path = run.id.as_ref().is_some_and(|id| id.contains('/') || start.join(id).exists());
    let undo = to.clone().map(Undo::to).or(run.id.map(Undo::run)).unwrap_or_default();
    let undo = paths.iter().map(|path| start.join(path)).fold(undo, Undo::path);
    let fork = run.workspace.fork_flag();
    let (undo, sandbox) =
        (undo.force(force).partial(partial).dry_run(dry_run), run.workspace.sandbox());
    let undone = sandbox.undo(&undo).inspect_err(|error| {
        if is_path && !json {
            print::note("to undo a path, put `--` before it");
        }
        let has_conflicts = error.code == ErrorCode::Conflict && !json;
        if let Some(Ok(plan)) = has_conflicts.then(|| sandbox.undo(&undo.clone().dry_run(true))) {
            print_diff(&plan.conflict_diff, CONFLICT_LINES);
        }
    })?;
    print::result(json, &undone, || print_undone(&undone, to.as_deref(), force, &fork));
    let is_blocked = !(force || partial || undone.conflicts.is_empty());
    Ok(u8::from(is_blocked || !undone.missing.is_empty()))
}

fn print_undone(undone: &Undone, checkpoint: Option<&str>, force: bool, fork_flag: &str) {
    let verb = if undone.dry_run { "Would undo" } else { "Undid" };
    let command: String = undone.command.chars().take(WIDTH).collect();
    match (undone.runs.len(), checkpoint) {
        _ if undone.changes.is_empty() => {}
        (1, None) => print::line(&format!("{verb} run {}: {command}", undone.undoes)),
        (1, Some(name)) => print::line(&format!("{verb} 1 run, back to {name}")),
        (count, name) => {
            print::line(&format!("{verb} {count} runs, back to {}", name.unwrap_or(&undone.undoes)))
        }
    }
    for mut change in undone.changes.iter().cloned() {
        let loss = change.left_out.take().map(|reason| format!(", for good: {reason}"));
        print::line(&format!("  {change}{}", loss.unwrap_or_default()));
    }
    let is_forced = force && undone.id.is_some();
    let fate = if is_forced { "; that is reverted too, until you undo the undo" } else { "" };
    for path in undone.conflicts.iter().take(CONFLICT_LINES) {
        print::line(&format!("  conflict: somebody else changed {path} too{fate}"));
    }
    for left in &undone.left_out {
        print::line(&format!("  left out {}: {}", left.path, left.reason));
    }
    for it in &undone.denials {
        print::note(&format!("took back {} ({})", it.target, it.rule));
    }
    undone.warnings.iter().for_each(|warning| print::note(warning));
    let losses = undone.changes.iter().filter(|change| change.left_out.is_some()).count();
    let what = if losses > 0 { "the rest" } else { "this" };
    match &undone.id {
        Some(id) if losses < undone.changes.len() => {
            print::line(&format!("`stockade undo{fork_flag} {id}` takes {what} back."))
        }
        None if undone.changes.is_empty() => print::line("There is nothing to change."),
        _ => {}
    }
    if undone.dry_run {
        print_diff(&undone.conflict_diff, usize::MAX);
    }
}

pub fn age(time: u64) -> String {
    match UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().saturating_sub(time) {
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
        (run.running, ", running"),
        (run.overlapped, ", overlapped"),
        (run.interrupted, ", interrupted"),
    ];
    marks.into_iter().filter_map(|(is_so, mark)| is_so.then_some(mark)).collect()
}
