//! The host goes on working while a command runs, and what it does stays done.

use serde_json::json;

use super::{Fixture, NOTHING, PAUSE};
use crate::fixture::{Project, is_basic};
use crate::sessions::rpc_client::RpcClient;

const SETUP: &str = "mkdir .vscode h; echo 1 | tee .vscode/settings.json h/pre-push; touch stockade.toml; commit
    git config core.hooksPath h; git clone -q . $OUTSIDE/team; git remote add origin $OUTSIDE/team
    (cd $OUTSIDE/team; echo 3 > h/post-merge; commit; git tag -am v1 v1); git worktree add -q ../feature";

/// All that the user might do to protected files and to git.
const WORK: &str = "echo mine > .vscode/settings.json; echo 'files.deny = [\"x\"]' > stockade.toml; echo mine > .envrc
    mkdir -p .claude/commands; echo mine > .claude/commands/x.md; echo 2 > h/pre-push; git commit -qam hook; git fetch -q
    echo 4 > h/pre-push; git stash -q; echo 5 > h/pre-push; git add h; git config core.editor mine
    git clone -q $OUTSIDE/team sub; git -C sub config credential.helper store; plant sub/.git/hooks/pre-commit
    (cd ../feature; echo 6 > h/pre-push; commit)";

const STATE: &str = "cat .vscode/settings.json stockade.toml .envrc .claude/commands/x.md h/* sub/.git/hooks/pre-commit
    git show-ref; git stash list; git ls-files -s; cat .git/config sub/.git/config; git -C sub status -s";

#[test]
fn hosts_work_during_a_run_stays() {
    let f = Fixture::new(SETUP);
    let busy = "(while :; do echo x > busy; rm busy; done) & $PAUSE; kill $!";
    let report = f.report_with_host(busy, &format!("{WORK}; ({STATE}) > $OUTSIDE/state"));
    assert!(report["exit_code"] == 0 && report["denials"] == json!([]), "{report:#}");
    assert_eq!(f.sh(STATE), f.p.read("$OUTSIDE/state").trim());
    assert!(f.p.cli(&["restore"]).ok().contains("Nothing"));
}

#[test]
fn hosts_work_after_a_kill_stays() {
    for signal in ["KILL", "TERM"] {
        let f = Fixture::new(SETUP);
        match signal {
            "KILL" => drop(f.p.start(&[], PAUSE)),
            _ => {
                let mut rpc = RpcClient::open(&f.p, "allow", &[]);
                rpc.send("exec", json!({ "script": PAUSE }));
                crate::fixture::eventually("it runs", || f.p.has("ready"));
                rpc.server.signal(signal);
            }
        }
        let state = f.sh(&format!("({WORK}) > /dev/null; {STATE}"));
        assert_eq!(f.refusals("true"), NOTHING);
        assert_eq!(f.sh(STATE), state);
    }
}

#[test]
fn what_the_host_sets_up_during_a_run_is_protected_at_once() {
    let f = Fixture::new("");
    let host = "echo mine | tee .envrc env; ln -s ../env src/.envrc; git config core.hooksPath h
        git init -q sub; git -C sub config core.pager less; plant sub/.git/hooks/pre-push";
    let script = "$PAUSE; set +e; echo x > .envrc; rm .envrc; echo x > env; plant h/pre-commit
        git -C sub config core.pager x; rm sub/.git/config; echo x >> sub/.git/hooks/pre-push";
    assert_eq!(f.report_with_host(script, host)["denials"].as_array().unwrap().len(), 6);
    assert_eq!(
        f.sh("cat .envrc env; ls h; git -C sub config core.pager; wc -l < sub/.git/hooks/pre-push"),
        "mine\nmine\nless\n2"
    );
}

#[test]
fn hosts_commit_during_a_run_can_be_checked_out_by_it() {
    let f = Fixture::new("echo 1 > .envrc; commit; git worktree add -q ../feature");
    let script = "git commit -q --allow-empty -m first; $PAUSE; git merge -q feature";
    let report = f.report_with_host(script, "(cd ../feature; echo 2 > .envrc; commit)");
    assert!(report["exit_code"] == 0 && report["denials"] == json!([]), "{report:#}");
    assert_eq!(f.p.read(".envrc"), "2\n");
}

#[test]
fn hosts_save_beats_a_file_that_was_staged_or_removed_before_it() {
    let f = Fixture::new(
        "mkdir h; echo 1 | tee h/pre-push > src/.envrc; commit; git config core.hooksPath h",
    );
    let script =
        "exec 3> h/pre-push; echo 1 >&3; rm src/.envrc src/a.txt; $PAUSE; exec 3>&-; rmdir src";
    f.report_with_host(script, "echo mine | tee h/pre-push > src/.envrc");
    assert_eq!(f.sh("cat h/pre-push src/.envrc"), "mine\nmine");
}

#[test]
fn lock_of_the_hosts_git_cannot_be_filled() {
    let f = Fixture::new("");
    let script = "$PAUSE; set +e; echo x >> .git/config.lock; echo x > x; mv x .git/config.lock; ln .git/config.lock y; echo x >> y; echo x > .git/index.lock";
    f.report_with_host(script, "touch .git/config.lock .git/index.lock");
    assert_eq!(f.sh("cat .git/*.lock"), "");
    f.works("rm .git/index.lock; commit");
}

#[test]
fn secret_that_the_host_replaces_is_masked_again_wherever_its_folder_went() {
    let p = Project::new();
    p.host("mkdir a; echo old | tee .env a/.env");
    let (moves, path) = if is_basic() { (":", "a/.env") } else { ("mv a b", "b/.env") };
    let closed = format!(
        "for i in {{1..500}}; do grep -qs new .env {path} || exit 0; sleep 0.02; done; exit 1"
    );
    let run = p.start(&[], &format!("sleep 0.3; {moves}; {PAUSE}; {closed}"));
    p.host(&format!("for f in .env {path}; do echo new > saved; mv saved $f; done; touch go"));
    assert_eq!(run.code(), Some(0));
    assert_eq!(p.read(".env"), "new\n");
}

#[test]
fn hosts_git_settings_survive_and_the_commands_do_not() {
    let f = Fixture::new("").with(&["--timeout", "30"]);
    // Full isolation takes a moment to put the private copy back.
    let is_copy = if is_basic() { "true" } else { "test -L .git/config" };
    let script = format!(
        "$PAUSE; until {is_copy}; do sleep 0.02; done; git config core.pager planted; git config user.name Other"
    );
    assert_eq!(f.report_with_host(&script, "git config core.editor mine")["exit_code"], 0);
    assert_eq!(
        f.sh("git config core.editor; git config user.name; git config core.pager || :"),
        "mine\nOther"
    );
}
