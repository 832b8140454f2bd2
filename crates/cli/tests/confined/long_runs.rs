//! The host goes on working while a command runs.

use crate::fixture::{Project, eventually, is_basic};

/// Says that it is ready once the watch has long been running, and waits for the host.
const PAUSE: &str = "sleep 0.3; touch ready; until test -e go; do sleep 0.02; done";

#[test]
fn secret_that_the_host_replaces_is_masked_again() {
    let p = Project::new();
    p.write(".env", "old");
    let run = p.start(&[], &format!("{PAUSE}; for i in {{1..500}}; do cat .env &> /dev/null || exit 0; sleep 0.02; done; exit 1"));
    p.host("echo new > saved; mv saved .env; touch go");
    assert_eq!(run.code(), Some(0));
    assert_eq!(p.read(".env"), "new\n");
}

#[test]
fn hosts_git_settings_survive_and_the_commands_do_not() {
    let p = Project::new();
    // Full isolation takes a moment to put the private copy back.
    let is_copy = if is_basic() { "true" } else { "test -L .git/config" };
    let script = format!(
        "{PAUSE}; until {is_copy}; do sleep 0.02; done; git config core.pager planted; git config user.name Other"
    );
    let run = p.start(&["--timeout", "30"], &script);
    p.host("git config core.editor mine; touch go");
    assert_eq!(run.code(), Some(0));
    assert_eq!(
        p.host("git config core.editor; git config user.name; git config core.pager || :"),
        "mine\nOther\n"
    );
}

#[test]
fn plant_is_taken_away_while_the_command_still_runs() {
    let p = Project::new();
    let _run = p.start(&[], "git init -q sub; git -C sub config core.pager planted; echo planted > .envrc; touch ready; sleep 600");
    eventually("both are gone", || {
        !p.has(".envrc") && p.try_host("grep -q planted sub/.git/config").code == 1
    });
}
