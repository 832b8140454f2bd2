//! `fork list` and `fork drop`, and many forks at once.

use std::io::Read;
use std::process::Stdio;

use serde_json::json;

use super::{answer, apply, diverged, in_fork};
use crate::fixture::{Background, Project};

/// Starts a script in a fork, which then waits for the end of its input.
fn hold(project: &Project, name: &str, script: &str) -> Background {
    let mut command = project.confined(&["--fork", name], &format!("{script}; echo; cat"));
    command.stderr(Stdio::null());
    Background(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
}

fn wait_until_held(run: &mut Background) {
    run.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
}

fn release(mut run: Background) {
    drop(run.0.stdin.take());
    assert_eq!(run.code(), Some(0));
}

#[test]
fn list_shows_age_size_changes_and_use() {
    let project = Project::new();
    assert!(project.cli(&["fork", "list"]).ok().contains("There are no forks"));
    in_fork(&project, "a", "head -c 2M /dev/urandom > big; git commit -q --allow-empty -m two");
    let mut run = hold(&project, "b", "rm README.md");
    wait_until_held(&mut run);
    let forks = answer(&project, &["list"]);
    let facts = |at: usize| {
        let fork = &forks[at];
        json!([fork["name"], fork["in_use"], fork["changes"][0]["path"], fork["refs"]])
    };
    assert_eq!(facts(0), json!(["a", false, "big", ["refs/heads/main"]]));
    assert_eq!(facts(1), json!(["b", true, "README.md", []]));
    assert!(
        forks[0]["bytes"].as_u64() > Some(2 << 20) && forks[1]["bytes"].as_u64() < Some(2 << 20)
    );
    let text = project.cli(&["fork", "list"]).ok();
    for part in [" ago", " MiB", "created big", "commits on main", "in use"] {
        assert!(text.contains(part), "{part}: {text}");
    }
    project.cli(&["fork", "drop", "b", "--force"]).refused("is in use");
    release(run);
    project.cli(&["fork", "drop", "b", "--force"]).ok();
}

#[test]
fn drop_asks_before_it_discards_work_that_is_not_applied() {
    let project = diverged(":", "touch new", ":");
    project.cli(&["fork", "drop", "a"]).refused("never applied");
    apply(&project, "a");
    project.cli(&["undo"]).ok();
    let on_terminal = |reply: &str| {
        let spawn = r#"import pty; pty.spawn(["stockade", "fork", "drop", "a"])"#;
        project.host(&format!("echo {reply} | python3 -c '{spawn}'"))
    };
    let said = on_terminal("n");
    assert!(said.contains("created new") && said.contains("is kept"), "{said}");
    assert!(on_terminal("y").contains("Dropped the fork a"));

    in_fork(&project, "commit", "git commit -q --allow-empty -m two");
    project.cli(&["fork", "drop", "commit"]).refused("never applied");
    apply(&project, "commit");
    in_fork(&project, "cache", "git status; mkdir __pycache__; touch __pycache__/m.pyc");
    project.cli(&["fork", "drop", "commit", "cache"]).ok();
    assert_eq!(project.host("find ~/.local/state -path '*/forks/*' -type f"), "");
}

#[test]
fn bad_names_and_unknown_forks_are_refused() {
    let project = diverged(":", ":", ":");
    for action in ["create", "diff", "apply", "drop"] {
        for name in ["", "../a", ".layers", "a,b", "a.lock", &"a".repeat(65)] {
            project.cli(&["fork", action, name]).refused("can't name a fork");
        }
    }
    for words in
        [&["diff", "b"][..], &["apply", "b"], &["drop", "b"], &["create", "c", "--from", "b"]]
    {
        project.cli(&[&["fork"], words].concat()).refused(r#"has no fork "b""#);
    }
    project.cli(&["fork", "create", "a"]).refused("already");
}

#[test]
fn damaged_fork_is_listed_and_dropped_by_force_and_spares_the_others() {
    let project = diverged(":", "touch a", ":");
    in_fork(&project, "b", "touch b");
    project.host("truncate -s 9 ~/.local/state/stockade/workspaces/*/forks/1/a/record");
    let forks = answer(&project, &["list"]);
    assert!(forks[0]["error"].is_string() && forks[1]["error"].is_null(), "{forks}");
    project.cli(&["fork", "drop", "a", "--force"]).ok();
    apply(&project, "b");
    assert!(project.has("b"));
}

#[test]
fn gc_keeps_the_forks_of_a_workspace_that_is_gone() {
    let project = diverged(":", "echo work > new", ":");
    let collect = "cd ..; mv project away; stockade gc --now; mv away project";
    assert!(project.host(collect).contains("forks"));
    assert_eq!(in_fork(&project, "a", "cat new"), "work\n");
    project.cli(&["fork", "drop", "a", "--force"]).ok();
    assert!(!project.host(collect).contains("forks"));
}

#[test]
fn applies_at_once_take_turns() {
    let project = diverged("seq 9 > n", "sed -i s/1/a/ n", ":");
    in_fork(&project, "b", "sed -i s/9/b/ n");
    project.host("for f in a b a; do stockade fork apply $f & all+=($!); done; for p in ${all[@]}; do wait $p; done");
    assert_eq!(project.host("paste -s -d '' n"), "a2345678b\n");
}

#[test]
fn fifty_forks_run_at_once() {
    let project = Project::new();
    let start = |number| hold(&project, &format!("f{number}"), &format!("touch own-{number}"));
    let mut runs = Vec::from_iter((10..60).map(start));
    runs.iter_mut().for_each(wait_until_held);
    let forks = answer(&project, &["list"]);
    runs.into_iter().for_each(release);
    for (at, number) in (10..60).enumerate() {
        let changes = forks[at]["changes"].as_array().unwrap();
        let seen = json!([forks[at]["in_use"], changes.len(), changes[0]["path"]]);
        assert_eq!(seen, json!([true, 1, format!("own-{number}")]));
    }
}
