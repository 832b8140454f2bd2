//! `stockade fork`.

use std::io::{self, IsTerminal};

use serde_json::json;
use stockade::{AppliedFork, AppliedRef, ApplyFork, Error, ErrorCode, Fork, Sandbox};

use super::history::{age, show_diff};
use crate::arguments::{self, Apply, Each, NamedFork};
use crate::print;

/// So many changes are listed for each fork, and before one is dropped.
const LISTED: usize = 5;

pub fn fork(action: arguments::Fork, json: bool) -> Result<u8, Error> {
    match action {
        arguments::Fork::List(workspace) => {
            let none = "There are no forks. `stockade run --fork NAME` makes one.";
            print::list(json, &workspace.sandbox().forks()?, none, print_fork);
            Ok(0)
        }
        arguments::Fork::Create { fork: NamedFork { name, workspace }, from } => {
            let fork = workspace.sandbox().create_fork(&name, from.as_deref())?;
            let place = fork.copy.as_ref().map(|path| format!(", as a copy at {path}"));
            let text = format!("Made the fork {name}{}", place.unwrap_or_default());
            print::result(json, &fork, || print::line(&text));
            Ok(0)
        }
        arguments::Fork::Diff { fork: NamedFork { name, workspace }, patch } => {
            show_diff(&workspace.sandbox().diff_fork(&name, patch)?, patch, json)
        }
        arguments::Fork::Apply(arguments) => apply(arguments, json),
        arguments::Fork::Drop { names, force, workspace } => {
            let sandbox = workspace.sandbox();
            let outcomes = names.iter().map(|name| drop_fork(&sandbox, name, force, json));
            let errors = outcomes.filter_map(Result::err);
            errors
                .reduce(|all, next| Error::new(all.code, format!("{all}; {next}")))
                .map_or(Ok(()), Err)?;
            if json {
                print::json(&json!({ "dropped": names }));
            }
            Ok(0)
        }
    }
}

fn print_fork(fork: &Fork) {
    let Fork { name, changes, .. } = fork;
    let marks = [
        fork.in_use.then(|| ", in use".into()),
        fork.parent.as_ref().map(|parent| format!(", from {parent}")),
        fork.copy.as_ref().map(|path| format!(", a copy at {path}")),
    ];
    let (age, size) = (age(fork.time), print::size(fork.bytes));
    let marks = String::from_iter(marks.into_iter().flatten());
    print::line(&format!("{name:<16}  {age:>10}  {size:>10}  {:>4} changed{marks}", changes.len()));
    changes.iter().take(LISTED).for_each(|change| print::line(&format!("  {change}")));
    if changes.len() > LISTED {
        print::line(&format!("  and {} more", changes.len() - LISTED));
    }
    for name in fork.refs.iter().take(LISTED) {
        print::line(&format!("  commits on {}", short(name)));
    }
    if let Some(error) = &fork.error {
        print::line(&format!("  its changes are unknown: {error}"));
    }
}

fn short(name: &str) -> &str {
    name.strip_prefix("refs/heads/").or(name.strip_prefix("refs/")).unwrap_or(name)
}

/// On a terminal, it asks before it discards work.
fn drop_fork(sandbox: &Sandbox, name: &str, force: bool, json: bool) -> Result<(), Error> {
    let can_ask = !json && io::stdin().is_terminal() && io::stderr().is_terminal();
    match sandbox.drop_fork(name, force) {
        Err(error) if error.code == ErrorCode::Conflict && can_ask => {
            sandbox.forks()?.iter().filter(|fork| fork.name == name).for_each(print_fork);
            if !print::confirm(&format!("That was never applied. Discard the fork {name}?")) {
                return Err(Error::new(ErrorCode::Conflict, format!("the fork {name:?} is kept")));
            }
            sandbox.drop_fork(name, true)?;
        }
        dropped => dropped?,
    }
    if !json {
        print::line(&format!("Dropped the fork {name}"));
    }
    Ok(())
}

/// It exits with 1 if there is a conflict.
fn apply(Apply { fork, markers, dry_run, allow_write }: Apply, json: bool) -> Result<u8, Error> {
    let sandbox = fork.workspace.sandbox().each(allow_write, Sandbox::allow_write);
    let applied =
        sandbox.apply_fork(&ApplyFork::new(fork.name).markers(markers).dry_run(dry_run))?;
    print::result(json, &applied, || print_applied(&applied));
    Ok(u8::from(!applied.conflicts.is_empty()))
}

fn print_applied(applied: &AppliedFork) {
    let AppliedFork { fork, changes, refs, conflicts, left_out, .. } = applied;
    match (changes.is_empty() && refs.is_empty(), applied.dry_run) {
        (true, _) if conflicts.is_empty() && left_out.is_empty() => {
            print::line(&format!("The real tree has all of the fork {fork} already."))
        }
        (true, _) => {}
        (_, true) => print::line(&format!("Would apply the fork {fork}")),
        (_, false) => print::line(&format!("Applied the fork {fork}")),
    }
    changes.iter().for_each(|change| print::line(&format!("  {change}")));
    refs.iter().for_each(|it| print_ref(it, applied.dry_run));
    conflicts.iter().for_each(|path| print::line(&format!("  conflict in {path}")));
    left_out.iter().for_each(|it| print::line(&format!("  left out {}: {}", it.path, it.reason)));
    for it in &applied.denials {
        print::note(&format!("took back {} ({})", it.target, it.rule));
    }
    if let Some(id) = &applied.id {
        print::line(&format!("`stockade undo {id}` takes this back."));
    }
}

fn print_ref(AppliedRef { name, id, instead_of, repository, .. }: &AppliedRef, dry_run: bool) {
    let (name, id) = (short(name), id.get(..12).unwrap_or(id));
    let text = match instead_of.as_deref().map(short) {
        _ if dry_run => format!(
            "commits of {name} up to {id}, which get another branch unless they follow from yours"
        ),
        None => format!("{name} is at {id}"),
        Some("stash") => format!("{name} is the fork's stash, for `git stash apply {name}`"),
        Some(own) => format!(
            "{name} has the commits of the fork's {own}, and yours stays. Their changes are in your files, \
             so `git merge -s ours --no-commit {name}` makes your next commit their merge"
        ),
    };
    let place = Some(repository).filter(|it| *it != ".git").map(|it| format!("{it}: "));
    print::line(&format!("  {}{text}", place.unwrap_or_default()));
}
