//! Commands and sessions in a fork.

use serde_json::json;

use crate::allow::shell::Shell;
use crate::fixture::{Project, eventually, is_basic};
use crate::sessions::rpc_client::RpcClient;

const A: &[&str] = &["--fork", "a"];

/// Each name with its type and mode, and each file's content.
const TREE: &str = "find . -path ./.git -prune -o -printf '%p %y %m %l\\n' | sort
    find . -path ./.git -prune -o -type f -print0 | sort -z | xargs -0 cksum";

/// `mv` would fall back to copying.
const RENAME: &str = "rename() { python3 -c 'import os, sys; os.rename(*sys.argv[1:])' \"$@\"; }";

#[test]
fn fork_is_the_tree_as_it_was_and_neither_side_sees_the_others_changes() {
    let p = Project::new();
    p.host(
        "echo out > .gitignore; mkdir -p out/empty ro; echo o > out/o; echo r > ro/r; chmod 555 ro
        ln -s src/a.txt link; mkfifo pipe; truncate -s 1G sparse; touch -d 2001-02-03 README.md",
    );
    let listed =
        "find . -path ./.git -prune -o -printf '%p %y %m %l %T@\\n' | grep -v '^. d' | sort";
    let before = p.host(listed);
    let report = p.report(
        A,
        &format!("{listed}; git status -s > /dev/null; test $(du -k sparse | cut -f1) -lt 9"),
    );
    assert_eq!((&report["stdout"]["text"], &report["exit_code"]), (&json!(before), &json!(0)));
    assert_eq!(report["fork"]["name"], "a");
    // Where it has no mount, the report says where it is.
    let place = report["fork"]["copy"].as_str().map_or(p.fill("$WS"), Into::into);
    assert_eq!(report["fork"]["copy"].is_string(), is_basic());
    assert_eq!(p.run(A, "pwd -P").ok(), format!("{place}\n"));

    p.host("echo host >> src/a.txt; rm out/o; echo new > new");
    p.run(
        &["--fork", "b"],
        "grep -q host src/a.txt && test -e new -a ! -e out/o && echo b > README.md",
    )
    .ok();
    p.run(A, "! grep host src/a.txt && test ! -e new -a -e out/o && ! grep -x b README.md && echo a > mine").ok();
    assert_eq!(p.run(A, "cat mine").ok(), "a\n");
    assert!(!p.has("mine") && p.read("README.md") != "b\n");
    p.host("chmod 755 ro");
}

#[test]
fn absolute_paths_lead_into_the_fork() {
    let p = Project::new();
    assert_eq!(p.run(A, "echo a > x; cat $WS/x $WS/src/../x; pwd -P").ok(), p.fill("a\na\n$WS\n"));
    assert!(!p.has("x"));
}

#[test]
fn further_forks_share_the_base_and_add_only_what_has_changed() {
    let p = Project::new();
    p.host("head -c 3M /dev/urandom > large; mkdir -p d/e; touch d/e/f g; sleep 0.1");
    let layers = "du -sk ~/.local/state/stockade/workspaces/*/forks/1/.layers | cut -f1";
    let kept = || p.host(layers).trim().parse::<u32>().unwrap();
    p.run(A, "true").ok();
    let first = kept();
    for (name, edit) in
        [("b", "rm -r d g; touch d; mkdir g"), ("c", "rm d; mkdir -p d/x; echo 1 > src/a.txt")]
    {
        p.host(edit);
        assert_eq!(p.run(&["--fork", name], TREE).ok(), p.host(TREE));
    }
    assert!(first > 3000 && kept() < first + 1000, "{first} and then {} KiB", kept());
}

#[test]
fn fork_of_a_fork_starts_from_that_ones_present_state() {
    let p = Project::new();
    p.run(A, "rm -r src; mkdir src deps; echo 1 > deps/x; rm README.md").ok();
    let mut parent = Shell::start(&p, A);
    let prepared = p.run(A, TREE).ok();
    assert_eq!(p.run(&["--fork", "b", "--fork-from", "a"], TREE).ok(), prepared);
    parent.ok("echo 2 > deps/x; touch later");
    assert_eq!(p.run(&["--fork", "c", "--fork-from", "a"], TREE).ok(), p.run(A, TREE).ok());
    parent.end();
    p.cli(&["fork", "drop", "--force", "a"]).ok();
    assert_eq!(p.run(&["--fork", "b"], TREE).ok(), prepared);
    p.run(&["--fork", "b", "--fork-from", "c"], "true").refused("was not made from \"c\"");
    p.run(&["--fork", "d", "--fork-from", "a"], "true").refused("has no fork \"a\"");
}

#[test]
fn folders_are_renamed_and_each_run_is_undone_in_a_later_mount() {
    let p = Project::new();
    p.host("mkdir -p d/e/ro; echo 1 > d/e/ro/f; echo 2 > d/g; echo 3 > d/h; ln -s g d/l; chmod 555 d/e/ro");
    let mut states = vec![p.host(TREE)];
    for script in [
        "chmod 700 README.md; mv src/a.txt src/b.txt; echo more >> d/h",
        "mkdir d/own; exec 3> d/own/log 4>> d/g; rename d moved; echo kept >&3; echo kept >&4
            cat moved/own/log moved/g | grep -c kept | grep -qx 2 && test ! -e d",
        "rename moved/e src/e; rename src lib; ln README.md second; echo over > lib/b.txt",
    ] {
        p.run(A, &format!("set -e; {RENAME}; {script}")).ok();
        states.push(p.run(A, TREE).ok());
    }
    let log = p.cli(&["log", "--fork", "a"]).ok();
    assert_eq!(log.lines().filter(|line| !line.starts_with(' ')).count(), 3, "{log}");
    for id in log.lines().filter_map(|line| line.split(' ').next()).filter(|id| !id.is_empty()) {
        p.cli(&["undo", "--fork", "a", id]).ok();
        states.pop();
        assert_eq!(Some(&p.run(A, TREE).ok()), states.last());
    }
    assert!(p.cli(&["log"]).ok().starts_with("No runs"));
    p.host("chmod 755 d/e/ro");
}

#[test]
fn git_works_and_a_checkpoint_takes_it_back() {
    let p = Project::new();
    let head = p.host("git rev-parse HEAD");
    p.run(A, "true").ok();
    p.cli(&["checkpoint", "--fork", "a", "start"]).ok();
    let script = "set -e; git switch -qc work; git mv src lib; git commit -qm move; echo x >> README.md
        git stash -q; git config user.name Forked; git gc -q; git stash pop -q; git commit -qam edit
        git worktree add -q --detach inner; git -C inner status -s; git worktree remove inner; git fsck";
    p.run(A, script).ok();
    assert_eq!(
        p.run(A, "git config user.name; git log -2 --format=%s").ok(),
        "Forked\nedit\nmove\n"
    );
    assert_eq!(
        p.host("git branch --list work; git config --local user.name | grep Forked || :"),
        ""
    );
    p.cli(&["undo", "--fork", "a", "--to", "start"]).ok();
    assert_eq!(p.run(A, "git fsck 2> /dev/null; git status -s; git rev-parse HEAD").ok(), head);
}

#[test]
fn linked_work_tree_has_a_git_folder_of_its_own() {
    let p = Project::new();
    p.host("git worktree add -q ../linked -b side");
    let flags = &["-w", "$ROOT/home/linked", "--fork", "a"];
    p.run(flags, "echo x > new; git add new; git commit -qm forked; git worktree prune").ok();
    p.host("git -C ../linked commit -q --allow-empty -m real");
    assert_eq!(p.run(flags, "git status -s; git log -1 --format=%s side").ok(), "forked\n");
    assert_eq!(p.host("git log --all --format=%s | grep -c forked || :"), "0\n");
    let hook = "echo x > $(git rev-parse --git-common-dir)/hooks/pre-commit";
    p.run(flags, hook).fails("Permission denied");
}

#[test]
fn build_stays_incremental_and_a_virtualenv_works() {
    let p = Project::new();
    p.write("Makefile", "all: a.o b.o\n%.o: %.c\n\t@cp $< $@; echo $@\n");
    p.host(
        "touch -d '1 hour ago' a.c b.c; make; python3 -m venv --without-pip .venv
        printf '#!%s\\nimport sys, own; print(sys.prefix, own.x)' $WS/.venv/bin/python > .venv/bin/tool
        chmod +x .venv/bin/tool; echo $WS/src > $(echo .venv/lib/*/site-packages)/own.pth; echo x=1 > src/own.py",
    );
    assert_eq!(p.run(A, "make -s; echo 1 >> b.c; make -s; make -s").ok(), "b.o\n");
    let p = p.env("PATH", "$WS/.venv/bin:/usr/local/bin:/usr/bin:/bin");
    p.run(A, "echo x=2 > src/own.py; test \"$(tool)\" = \"$PWD/.venv 2\"").ok();
}

#[test]
fn commands_of_one_fork_see_each_others_writes_locks_and_events() {
    let p = Project::new();
    let (mut one, mut other) = (Shell::start(&p, A), Shell::start(&p, A));
    // A second mount would remember that it is missing.
    one.refused("cat new");
    one.ok("exec 7< README.md; flock 7");
    let watch = "import ctypes, os; c = ctypes.CDLL(None); q = c.inotify_init(); c.inotify_add_watch(q, b'src', 8)
open('ready', 'w'); print(os.read(q, 99)[16:21].decode())";
    other.ok(&format!(
        "echo 1 > new; ! flock -n README.md true && echo \"{}\" | tr '|' '\\n' > w.py",
        watch.replace('\n', "|")
    ));
    one.send("cat new; python3 w.py");
    other.ok("until test -e ready; do sleep 0.01; done; echo 2 > src/a.txt");
    assert_eq!(one.receive().1.trim(), "1\na.txt");
    one.end();
    assert_eq!(other.ok("cat src/a.txt"), "2");
    other.end();
}

#[test]
fn session_has_file_tools_a_shell_and_undo_in_its_fork() {
    let p = Project::new();
    let (mut rpc, before) = (RpcClient::open(&p, "allow", A), p.host(TREE));
    rpc.ok("fs.write", json!({ "path": p.fill("$WS/src/new"), "content": "found\n" }));
    rpc.ok("fs.move", json!({ "path": "src", "to": "lib" }));
    let found = rpc.ok("fs.search", json!({ "pattern": "found" }));
    assert_eq!(found["matches"][0]["path"], "lib/new");
    rpc.ok("exec", json!({ "script": "cd lib; echo more >> new", "shell": "s" }));
    let report = rpc.ok("exec", json!({ "script": "cat new", "shell": "s" }));
    assert_eq!(report["stdout"]["text"], "found\nmore\n");
    assert_eq!(p.host(TREE), before);
    for _ in 0..3 {
        rpc.ok("undo", json!({ "previous": true }));
    }
    assert_eq!(p.run(A, TREE).ok(), before);
}

#[test]
fn named_session_is_each_forks_own_and_lets_its_fork_be_dropped() {
    let p = Project::new();
    let run = |fork: &str, script: &str| {
        let session = ["--session", "s", "--idle", "10s", "--shell", "main"];
        p.cli(&[&["run", "--fork", fork, "-c", script], &session[..]].concat()).ok()
    };
    for fork in ["a", "b"] {
        run(fork, &format!("cd src; name={fork}; echo {fork} > own"));
    }
    assert_eq!(run("a", "echo $name; cat own"), "a\na\n");
    p.cli(&["fork", "drop", "--force", "a"]).ok();
    assert_eq!(run("a", "ls src"), "a.txt\n");
}

#[test]
fn grant_reaches_a_running_fork_and_shows_no_more_of_the_real_tree() {
    let p = Project::new();
    p.host("echo notes > $OUTSIDE/n; ln -s ../documents/n up");
    let mut shell = Shell::start(&p, A);
    shell.ok("echo forked > README.md");
    shell.refused("cat $out/n");
    p.cli(&["allow", "read", "$ROOT/home"]).ok();
    assert_eq!(shell.ok("cat $out/n README.md"), "notes\nforked");
    if !is_basic() {
        assert_eq!(shell.ok("cat up $ws/README.md ../project/README.md"), "notes\nforked\nforked");
    }
    shell.end();
}

#[test]
fn fork_can_be_shown_at_another_path_only_where_it_is_mounted() {
    let p = Project::new();
    let done = p
        .run(&["--fork", "a", "--workspace-at", "/testbed"], "pwd; echo a > /testbed/x; cat $WS/x");
    if is_basic() {
        return done.refused("needs a mount");
    }
    assert_eq!((done.ok(), p.has("x")), ("/testbed\na\n".into(), false));
}

#[test]
fn fork_that_was_made_with_mounts_is_copied_for_a_command_without_them() {
    let (p, basic) = (Project::new(), ["--isolation", "basic"]);
    p.run(&["--isolation", "full", "--fork", "a"], "echo a > x").ok();
    p.run(&[A, &basic].concat(), "true").refused("--fork-from a");
    assert_eq!(
        p.run(&["--fork", "b", "--fork-from", "a", basic[0], basic[1]], "cat x").ok(),
        "a\n"
    );
    // One that has no changes yet is simply made again as a copy.
    p.run(&["--isolation", "full", "--fork", "c"], "true").ok();
    assert!(
        p.report(&["--fork", "c", basic[0], basic[1]], "test -e README.md")["fork"]["copy"]
            .is_string()
    );
    p.run(&["--isolation", "full", "--fork", "b"], "test -e x").ok();
}

#[test]
fn mount_is_never_made_twice_and_its_process_ends_with_its_last_user() {
    let (p, flags) = (Project::new(), &["--isolation", "full", "--fork", "a"]);
    let link = "~/.local/state/stockade/workspaces/*/forks/1/a/files";
    let holder = format!("$(readlink {link} | cut -d/ -f3)");
    let mut shell = Shell::start(&p, flags);
    shell.ok("echo kept > new");
    // It outlasts its caller and any process of the user's can read it, so it keeps none of their memory.
    assert_eq!(p.host(&format!("tr -d '\\0' < /proc/{holder}/environ; kill -9 {holder}")), "");
    eventually("its process is gone", || p.try_host(&format!("test -d {link}/")).code != 0);
    p.run(flags, "true").refused("end the commands that are using it");
    drop(shell);
    eventually("it is mounted again", || p.run(flags, "cat new").out == "kept\n");
    eventually("its process has ended", || p.try_host(&format!("readlink {link}")).code != 0);
}

#[test]
fn repository_of_the_real_tree_is_cloned_in_a_fork() {
    let p = Project::new();
    p.host("git clone -q . up");
    p.run(A, "git clone -q ./up lib && git -C lib fsck").ok();
}

#[test]
fn what_a_command_has_locked_is_still_forked_and_applied() {
    let p = Project::new();
    p.run(A, "mkdir d; echo 1 | tee f > d/f; chmod 0 f d/f d").ok();
    assert_eq!(p.run(&["--fork", "b", "--fork-from", "a"], "cat f d/f").ok(), "1\n1\n");
    assert!(p.cli(&["fork", "list"]).ok().contains("created d/f"));
    p.cli(&["fork", "apply", "a"]).ok();
    assert_eq!(p.host("cat f d/f"), "1\n1\n");
    assert_eq!(p.run(A, "stat -c %a f d").ok(), "0\n0\n");
    p.cli(&["fork", "drop", "a", "b", "--force"]).ok();
}

#[test]
fn gits_index_fits_the_forks_files_and_still_shows_what_was_edited() {
    let p = Project::new();
    p.host("echo one > b; git add b; sleep 0.05; touch -r b time; echo two > b; touch -r time b");
    // It goes by the index alone, and reads no file.
    for name in ["a", "b"] {
        assert_eq!(p.run(&["--fork", name], "git diff-files --name-only").ok(), "b\n");
        p.host("echo new > c; git add c");
    }
}
