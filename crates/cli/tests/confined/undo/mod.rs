//! What a recorded run changed, and `log`, `show`, `diff` and `undo`.

mod attribution;
mod checkpoints;
mod completeness;
mod random;
mod report;
mod steps;
mod store;

use std::io::Read;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::fixture::{Background, Project, eventually};

const RECORD: &[&str] = &["--record"];
const STATE: &str = "find . -printf '%p %y %m %l\\n' | sort; find . -type f | sort | xargs cksum";

fn answer(project: &Project, arguments: &[&str]) -> Value {
    serde_json::from_str(&project.cli(&[arguments, &["--json"]].concat()).out).unwrap()
}

fn paths(changes: &Value) -> Vec<&str> {
    changes.as_array().unwrap().iter().map(|change| change["path"].as_str().unwrap()).collect()
}

/// Runs a script, undoes it, and checks that `state` prints what it did before.
#[track_caller]
fn is_undone(project: &Project, flags: &[&str], script: &str, state: &str) {
    let before = project.host(state);
    project.run(flags, script).ok();
    assert_ne!(project.host(state), before, "{script} changed nothing");
    project.cli(&["undo"]).ok();
    assert_eq!(project.host(state), before, "{script}");
}

/// Starts a script whose `pause` waits for [`resume`].
pub fn start_paused(project: &Project, name: &str, script: &str) -> Background {
    let pause =
        format!("pause() {{ echo paused; until test -e $OUTSIDE/{name}; do sleep 0.01; done; }}");
    let mut command = project
        .confined(&["--allow-read", "$OUTSIDE", "--timeout", "60"], &format!("{pause}; {script}"));
    let mut run = Background(command.stdout(Stdio::piped()).spawn().unwrap());
    run.0.stdout.as_mut().unwrap().read_exact(&mut [0; 7]).unwrap();
    run
}

pub fn resume(project: &Project, name: &str, run: Background) {
    project.write(format!("$OUTSIDE/{name}"), "");
    assert_eq!(run.code(), Some(0));
}

#[test]
fn a_run_is_recorded_unless_that_is_turned_off() {
    let project = Project::new();
    assert_eq!(project.report(&["--no-record"], "touch a")["changes"], Value::Null);
    project.cli(&["undo"]).refused("no run of this workspace is kept");
    assert_eq!(project.report(&[], "git status; mkdir d; rmdir d")["changes"], json!([]));
    assert_eq!(answer(&project, &["log"]), json!([]));
    for flags in [&[][..], &["--mode", "full-access"]] {
        is_undone(&project, flags, "rm a; echo 2 > src/a.txt", STATE);
    }
}

#[test]
fn a_wrecked_workspace_comes_back() {
    let project = Project::new();
    project.host(
        "echo unsaved > notes; chmod 700 notes; ln -s notes link; mkdir empty
        echo tracked > .npmrc; git add .npmrc; git commit -qm two; git branch credentials",
    );
    let before = project.host(STATE);
    project.run(RECORD, "rm -rf ./* .npmrc .git/objects .git/refs; echo junk > junk").ok();
    assert!(project.cli(&["undo", "--dry-run"]).ok().contains("created notes"));
    assert!(!project.has("notes"));
    assert!(project.cli(&["undo"]).ok().contains("deleted junk"));
    assert_eq!(project.host(STATE), before);
}

#[test]
fn changes_are_reported_after_a_timeout() {
    let project = Project::new();
    let report = project.report(&["--record", "--timeout", "1s"], "echo a,b > t.csv; sleep 100");
    assert_eq!(
        (&report["status"], &report["changes"][0]["mime"]),
        (&json!("timed_out"), &json!("text/csv"))
    );
    let shown = answer(&project, &["show"]);
    assert_eq!((&shown["id"], &shown["changes"]), (&report["id"], &report["changes"]));
    assert!(project.cli(&["show"]).ok().contains("timed out"));
}

#[test]
fn an_artifact_is_an_event_before_the_end() {
    let out =
        Project::new().run(&["--record", "--events"], "printf abc > plot.png; touch a.c").ok();
    let events: Vec<Value> = out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let events: Vec<_> = events.iter().filter(|event| event["kind"] != "telemetry").collect();
    let [_, artifact, _] = &events[..] else { panic!("{out}") };
    let facts = ["kind", "path", "mime", "bytes"].map(|key| &artifact[key]);
    assert_eq!(json!(facts), json!(["artifact", "plot.png", "image/png", 3]));
}

#[test]
fn a_conflict_is_named_and_changes_nothing_unless_forced() {
    let project = Project::new();
    project.run(RECORD, "echo agent > src/a.txt; touch new").ok();
    project.write("src/a.txt", "mine");
    let refused = project.cli(&["undo"]);
    assert!(
        refused.out.contains("-agent\n+mine") && refused.err.contains("--partial"),
        "{refused:?}"
    );
    refused.refused("src/a.txt");
    assert_eq!(answer(&project, &["undo"])["error"]["code"], "conflict");
    assert!(project.has("new"));
    project.cli(&["undo", "--force"]).ok();
    assert_eq!(project.read("src/a.txt"), "one\n");
    project.cli(&["undo"]).ok();
    assert_eq!(project.read("src/a.txt"), "mine");
}

#[test]
fn a_diff_is_coloured_on_a_terminal_and_carries_no_escape_of_the_commands() {
    let project = Project::new();
    project.run(RECORD, r"printf '\033]0;x\a\n' > $'\033[2Jname' # ").ok();
    for command in ["diff", "show", "log"] {
        assert!(!project.cli(&[command]).ok().contains('\x1b'));
    }
    let shown = project.host(r#"python3 -c 'import pty; pty.spawn(["stockade", "diff"])'"#);
    assert!(
        shown.contains("\x1b[32m+") && !shown.contains("\x1b]") && !shown.contains("\x1b[2J"),
        "{shown:?}"
    );
}

#[test]
fn the_state_folder_never_holds_a_secret() {
    let project = Project::new();
    project.host("echo CANARY > .env; mkdir private; echo CANARY > private/a; echo CANARY > a.db");
    let flags =
        ["--record", "--allow-read", ".env", "--deny", "private", "--deny", "*.db", "--json"];
    project.run(&flags, "cat .env; cp .env src/.env; echo PLAIN | tr A-Z a-z > plain").ok();
    project.host("echo CANARY 2 > private/b; echo CANARY 3 > b.db");
    assert!(!project.cli(&["diff"]).ok().contains("CANARY"));
    project.cli(&["undo"]).ok();
    project.host("grep -rqx plain ~/.local/state");
    assert_eq!(project.host("grep -rl CANARY ~/.local/state || true"), "");
}

#[test]
fn a_killed_run_is_undone_and_redone() {
    let project = Project::new();
    // Its copy turns out to be needless.
    project.host("yes | head -c 2000000 > large");
    let script = "exec 3<> large; rm src/a.txt; touch ready; sleep 100";
    drop(project.start(RECORD, script));
    eventually("the run is kept", || answer(&project, &["log"])[0]["interrupted"] == true);
    project.cli(&["undo"]).ok();
    assert_eq!(project.read("src/a.txt"), "one\n");
    project.cli(&["undo"]).ok();
    assert!(!project.has("src/a.txt"));
}

#[test]
fn undoing_an_older_run_cannot_assemble_a_repository_with_a_hook() {
    let project = Project::new();
    project.run(RECORD, "mkdir x; echo 'ref: refs/heads/main' > x/HEAD").ok();
    let removal = project.report(RECORD, "rm x/HEAD");
    project.run(RECORD, "mkdir x/objects x/refs x/hooks; echo evil > x/hooks/post-update").ok();
    assert!(project.has("x/hooks/post-update"));
    project.cli(&["undo", removal["id"].as_str().unwrap()]).ok();
    assert!(project.has("x/HEAD") && !project.has("x/hooks/post-update"));
}

#[test]
fn an_undo_that_is_killed_is_finished_by_the_next() {
    let project = Project::new();
    project.host("mkdir many; cd many; for i in {1..1500}; do echo $i > $i; done");
    let before = project.host(STATE);
    let id = project.report(RECORD, "rm -r many")["id"].as_str().unwrap().to_owned();
    let undo = Background(project.stockade(&["undo"]).spawn().unwrap());
    eventually("it has begun", || project.has("many"));
    drop(undo);
    project.cli(&["undo", &id]).ok();
    assert_eq!(project.host(STATE), before);
}

#[test]
fn undo_says_what_it_removes_for_good() {
    let project = Project::new();
    // What a run writes is a secret if it could have come from a host.
    project.run(&["--allow-host", "api.test"], "echo A=1 > new.env; touch other").ok();
    assert!(project.cli(&["undo", "--dry-run"]).ok().contains("deleted new.env, for good"));
    assert!(project.cli(&["undo"]).ok().contains("takes the rest back"));
}

#[test]
fn what_a_run_wrote_under_a_secrets_name_is_undone() {
    let project = Project::new();
    project.host("echo tracked > .npmrc; git add .npmrc; git commit -qm two");
    project.run(RECORD, "echo changed > .npmrc; echo made > .env").ok();
    project.cli(&["undo"]).ok();
    assert_eq!(project.read(".npmrc"), "tracked\n");
    assert!(!project.has(".env"));
}
