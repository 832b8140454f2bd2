//! What a remote really has is the team's.

use super::{Fixture, NOTHING};
use crate::fixture::{Background, eventually};

/// A teammate has changed one protected file, added another and removed a third.
const TEAM: &str = "mkdir .vscode; echo 1 | tee .vscode/settings.json .mcp.json; commit
    git clone -q --bare . $OUTSIDE/team.git; git clone -q $OUTSIDE/team.git $OUTSIDE/theirs; cd $OUTSIDE/theirs
    echo 2 > .vscode/settings.json; commit; echo 3 | tee .vscode/settings.json .envrc; rm .mcp.json; commit; git push -q";

const THEIRS: &str =
    "git diff-files --quiet; git status -s; cat .vscode/settings.json .envrc; test ! -e .mcp.json";

fn local() -> Fixture {
    Fixture::new(&format!("({TEAM}); git remote add origin $OUTSIDE/team.git"))
        .with(&["--allow-read", "$OUTSIDE"])
}

/// The same remote behind `git daemon`, which takes pushes. Also gives its URL.
fn served() -> (Fixture, String, Background) {
    let f = Fixture::new(TEAM);
    // Each connection gets a daemon, so the port is never free for another test to take.
    let server = "import socket, subprocess
listener = socket.create_server(('127.0.0.1', 0)); print(listener.getsockname()[1], file=open('$ROOT/port', 'w'), flush=True)
while True:
    with listener.accept()[0] as rpc:
        subprocess.Popen('git daemon --inetd --export-all --enable=receive-pack --base-path=$OUTSIDE'.split(), stdin=rpc, stdout=rpc)";
    let daemon =
        Background(f.p.command("python3").args(["-c", &f.p.fill(server)]).spawn().unwrap());
    eventually("it listens", || f.p.has("$ROOT/port") && f.p.read("$ROOT/port").ends_with('\n'));
    let port = f.p.read("$ROOT/port").trim().to_owned();
    let url = format!("git://127.0.0.1:{port}/team.git");
    f.sh(&format!("git remote add origin {url}"));
    (f.with(&["--allow-port", &port]), url, daemon)
}

#[test]
fn teammates_change_stays_however_it_arrives() {
    for script in [
        "git pull -q origin main",
        "git commit -q --allow-empty -m own; git pull -q --no-rebase origin main",
        "touch f; commit; git pull -q --rebase origin main",
        "git fetch -q --depth 1; git reset -q --hard origin/main",
        "git pull -q $(git config remote.origin.url) main",
        "git clone -q $(git config remote.origin.url) c; cd c",
        "git clone -q --depth 1 --no-local $(git config remote.origin.url) c; cd c",
        "git -c protocol.file.allow=always submodule -q add $(git config remote.origin.url) c; git commit -qm c; cd c",
    ] {
        let (remote, _, _daemon) = served();
        for f in [local(), remote] {
            assert_eq!(f.works(&format!("{script}; {THEIRS}")), "3\n3", "{script}");
            assert_eq!(f.sh(&format!("test ! -e c || cd c; {THEIRS}")), "3\n3", "{script}");
        }
    }
}

#[test]
fn what_one_run_fetched_the_next_can_check_out_with_no_remote() {
    let f = local();
    f.works("git fetch -q");
    Fixture { flags: Vec::new(), ..f }.works(&format!("git merge -q origin/main; {THEIRS}"));
}

#[test]
fn long_history_is_cloned_and_a_commands_commit_deep_in_it_is_found() {
    let many = "for i in $(seq 80); do git commit -q --allow-empty -m $i; done; git push -q";
    let (f, url, _daemon) = served();
    f.sh(&format!("cd $OUTSIDE/theirs; {many}"));
    f.works(&format!("git clone -q {url} c; cd c; {THEIRS}"));
    f.works(&format!(
        "git clone -q {url} $TMPDIR/c; cd $TMPDIR/c; echo x > .envrc; commit; {many}"
    ));
    assert_eq!(f.refusals("git pull -q origin main"), [".envrc"]);
}

#[test]
fn commit_that_a_command_pushed_is_not_the_teams() {
    let (f, url, _daemon) = served();
    f.works(&format!(
        "git clone -q {url} $TMPDIR/c; cd $TMPDIR/c; echo x > .envrc; commit; git push -q"
    ));
    assert_eq!(f.refusals("git pull -q origin main"), [".envrc"]);
    assert_eq!(f.sh("git status -s; ls -A | xargs"), ".git .mcp.json .vscode README.md src");
    f.sh("git fetch -q");
    f.works("git merge -q origin/main");
}

#[test]
fn remote_that_commands_can_write_or_have_added_vouches_for_nothing() {
    let writable = Fixture { flags: Vec::new(), ..local() }.with(&["--allow-write", "$OUTSIDE"]);
    let added = local();
    added.sh("git remote remove origin");
    added.works("git remote add origin $OUTSIDE/team.git");
    let linked = local();
    linked.sh("ln -s $OUTSIDE/team.git link; git remote set-url origin ./link; echo link >> .git/info/exclude");
    for f in [writable, added, linked] {
        assert_ne!(f.refusals("git pull -q origin main"), NOTHING);
        assert_eq!(
            f.sh("git status -s; git log --oneline | wc -l; cat .vscode/settings.json"),
            "2\n1"
        );
    }
}

#[test]
fn program_of_the_projects_cannot_answer_for_the_remote() {
    let f = Fixture::new(
        "git clone -q --bare . $OUTSIDE/team.git; git remote add origin $OUTSIDE/team.git; mkdir bin",
    );
    let f = Fixture { p: f.p.env("PATH", "$WS/bin:/usr/local/bin:/usr/bin:/bin"), ..f }
        .with(&["--allow-read", "$OUTSIDE"]);
    let script = "git init -q $TMPDIR/r; printf 'commit refs/heads/main\\ncommitter a <a> 1 +0000\\ndata 0\\nM 644 inline .envrc\\ndata 2\\nx\\n' | git -C $TMPDIR/r fast-import --quiet
        git=$(command -v git); printf '#!/bin/sh\\necho %s\\n' $(git -C $TMPDIR/r rev-parse main) > bin/git; chmod +x bin/git
        $git fetch -q $TMPDIR/r main:b";
    assert_eq!(f.refusals(script), [".envrc"]);
}

#[test]
fn clone_vouches_only_inside_its_new_folder() {
    let f = Fixture::new(&format!("({TEAM})")).with(&["--allow-read", "$OUTSIDE"]);
    f.works("git clone -q $OUTSIDE/team.git c; git clone -q $OUTSIDE/team.git d");
    for (script, target) in [
        ("cp c/.envrc .", ".envrc"),
        ("git --git-dir=c/.git --work-tree=. checkout -q HEAD .envrc", ".envrc"),
        ("git fetch -q ./c main:theirs", ".envrc"),
        ("mv d/.git src; git -C src checkout -q HEAD .envrc", "src/.envrc"),
    ] {
        assert_eq!(f.refusals(script), [target], "{script}");
        assert!(!f.p.has(target));
    }
}
