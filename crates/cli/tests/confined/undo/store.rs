//! What is kept, and what is freed.

use super::{answer, paths};
use crate::fixture::Project;

#[test]
fn many_small_runs_leave_an_earlier_deletion_undoable() {
    let project = Project::new();
    let id = project.report(&[], "rm README.md")["id"].take();
    project.host("for i in {1..25}; do stockade run -- touch $i; done");
    project.cli(&["undo", id.as_str().unwrap()]).ok();
    assert!(project.has("README.md"));
}

#[test]
fn every_kept_run_can_be_rolled_back_in_turn() {
    let project = Project::new();
    project.write("$ROOT/home/.config/stockade/config.toml", "[history]\nruns = 3");
    project.host("for i in {1..5}; do stockade run -- touch $i; done");
    let log = answer(&project, &["log"]);
    let kept = Vec::from_iter(log.as_array().unwrap().iter().map(|run| paths(&run["changes"])));
    assert_eq!(kept, [["5"], ["4"], ["3"]]);
    for run in log.as_array().unwrap() {
        project.cli(&["undo", run["id"].as_str().unwrap()]).ok();
    }
    assert_eq!(project.host("echo [1-5]"), "1 2\n");
}

#[test]
fn build_output_is_dropped_first_and_a_checkpoint_is_told_of_its_loss() {
    let project = Project::new();
    project.write("$ROOT/home/.config/stockade/config.toml", "[history]\nsize = '1MiB'\nruns = 1");
    project.host("mkdir node_modules; for file in a b c node_modules/d; do head -c 400K /dev/urandom > $file; done");
    project.cli(&["checkpoint", "start"]).ok();
    let first = project.report(&[], "rm a")["id"].take();
    assert_eq!(project.run(&[], "rm node_modules/d").err, "");
    assert!(
        project.run(&[], "rm b").err.contains("dependencies and build output that the checkpoint")
    );
    project.cli(&["undo", "--to", "start"]).refused("node_modules");
    project.cli(&["undo", "--dry-run", first.as_str().unwrap()]).ok();
    assert!(project.run(&[], "rm c").err.contains("runs that the checkpoint \"start\" needs"));
    project.cli(&["undo", "--to", "start"]).refused("were dropped");
    project.cli(&["undo"]).ok();
}

#[test]
fn state_of_a_workspace_that_is_gone_is_freed_after_a_while() {
    let project = Project::new();
    let histories =
        || project.host("cd ~/.local/state/stockade/workspaces; ls -d */history | cut -d- -f1");
    project.host(
        "for name in plain talked; do mkdir $OUTSIDE/$name; echo 1 > $OUTSIDE/$name/a; done
        stockade run -w $OUTSIDE/plain -- rm a; stockade run -- touch a
        stockade run -w $OUTSIDE/talked --agent codex -c 'rm a; echo 1 > $CODEX_HOME/conversation'; rmdir $OUTSIDE/*",
    );
    assert_eq!(answer(&project, &["gc"])[0]["days_left"], 14);
    project.cli(&["undo", "-w", "$OUTSIDE/plain"]).ok();
    assert_eq!(project.read("$OUTSIDE/plain/a"), "1\n");

    project.host("rm -r $OUTSIDE/plain; stockade gc; stockade run -- true");
    assert_eq!(histories(), "plain\nproject\ntalked\n");
    project.host("find ~/.local/state -exec touch -h -d '15 days ago' {} +; stockade run -- true; stockade run -- true");
    assert_eq!(histories(), "project\n");
    let conversations =
        || project.host("find ~/.local/state -name conversation -o -name 'plain-*' | wc -l");
    assert!(project.cli(&["gc", "--now"]).ok().contains("conversations"));
    assert_eq!(conversations(), "1\n");
    project.cli(&["gc", "--purge"]).ok();
    assert_eq!((conversations(), histories()), ("0\n".into(), "project\n".into()));
}

#[test]
fn on_a_full_disk_a_deletion_frees_the_space_and_says_so() {
    let project = Project::new();
    project.write(
        "$ROOT/script",
        "mount -t tmpfs -o size=8m none $OUTSIDE; cd $OUTSIDE; mkdir w; cd w
        export STOCKADE_STATE_DIR=$OUTSIDE/state; test $1 = fresh || stockade run -- touch a
        cat /dev/zero > big 2>&- || :; stockade run -- rm big; head -c 6M /dev/zero > again",
    );
    for state in ["used", "fresh"] {
        let done = project.try_host(&format!("unshare -Urm bash -e $ROOT/script {state}"));
        assert!(done.code == 0 && done.err.contains("can't be undone"), "{state}: {done:?}");
    }
}

#[test]
fn a_record_that_was_asked_for_is_refused_if_only_the_stores_disk_is_full() {
    let project = Project::new();
    let script = "mount -t tmpfs -o size=200k none $OUTSIDE
        STOCKADE_STATE_DIR=$OUTSIDE/state stockade run --record -- rm README.md";
    project.try_host(&format!("unshare -Urm bash -ec '{script}'")).refused("No space left");
    assert!(project.has("README.md"));
}
