use serde_json::Value;

use super::allow;
use super::shell::Shell;
use crate::fixture::{Background, Project, eventually};

fn questions(p: &Project) -> Vec<Value> {
    serde_json::from_str(&p.cli(&["approve", "--json"]).ok()).unwrap()
}

/// Answers the one question that comes up, which must be about `path`.
#[track_caller]
pub fn answer(p: &Project, path: &str, word: &str) {
    eventually("there is a question", || !questions(p).is_empty());
    let [question] = &questions(p)[..] else { panic!("{:#?}", questions(p)) };
    assert!(question.to_string().contains(&p.fill(path)), "{question:#}");
    p.cli(&["approve", question["request"].as_str().unwrap(), word]).ok();
}

#[test]
fn read_and_write_wait_for_the_answer_and_go_on() {
    let p = Project::new();
    p.host("cd $OUTSIDE; echo a > a; echo b > b; echo c > c; echo key > $WS/app.key");
    let mut shell = Shell::start(&p, &["--ask"]);
    shell.send("cat $out/a");
    answer(&p, "$OUTSIDE/a", "run");
    assert_eq!(shell.receive(), (true, "a".into()));
    shell.ok("cat $out/a");

    shell.send("for i in $(seq 24); do echo $i >> $out/b & done; wait");
    answer(&p, "$OUTSIDE/b", "always");
    assert_eq!(shell.receive(), (true, String::new()));
    assert_eq!(p.read("$OUTSIDE/b").lines().count(), 25);
    assert_eq!(allow(&p, "--list"), p.fill("write $OUTSIDE/b (this repository)\n"));

    shell.send("cat app.key");
    answer(&p, "$WS/app.key", "once");
    assert_eq!(shell.receive(), (true, "key".into()));
    shell.ok("sleep 1");
    shell.send("cat app.key");
    answer(&p, "$WS/app.key", "no");
    assert!(!shell.receive().0);

    shell.send("echo x > $out/c");
    answer(&p, "$OUTSIDE/c", "no");
    assert_eq!((shell.receive().0, p.read("$OUTSIDE/c")), (false, "c\n".into()));
}

#[test]
fn dotenv_file_is_asked_about_although_it_has_a_copy() {
    let p = Project::new();
    p.host("echo KEY=secret > .env");
    let mut shell = Shell::start(&p, &["--ask"]);
    shell.send("cat .env");
    answer(&p, "$WS/.env", "run");
    assert_eq!(shell.receive(), (true, "KEY=secret".into()));
}

#[test]
fn plain_run_is_listed_from_its_first_denial() {
    let p = Project::new();
    let mut shell = Shell::start(&p, &[]);
    assert_eq!(p.cli(&["sessions"]).ok(), "No session is live.\n");
    shell.refused("echo x > $out/new");
    let line = p.fill("stockade allow write $OUTSIDE/new");
    eventually("the denial is listed", || p.cli(&["sessions"]).ok().contains(&line));
    shell.end();
    assert_eq!(p.cli(&["sessions"]).ok(), "No session is live.\n");
}

#[test]
fn deny_and_credential_store_are_never_asked_and_ordinary_work_is_not() {
    let p = Project::new();
    p.host("echo a > $OUTSIDE/a; mkdir ~/.ssh; echo id > ~/.ssh/id_rsa");
    let mut shell = Shell::start(&p, &["--ask", "--deny", "$OUTSIDE"]);
    for script in ["cat $out/a", "echo x > $out/a", "cat ~/.ssh/id_rsa", "echo x >> ~/.ssh/id_rsa"]
    {
        shell.refused(script);
    }
    shell.ok("echo two > src/a.txt; git commit -qam two; python3 -c 'import json'; ls ~");
    assert_eq!(questions(&p), [Value::Null; 0]);
}

#[test]
fn waiting_command_can_be_interrupted_while_others_go_on() {
    let p = Project::new();
    p.host("echo a > $OUTSIDE/a");
    let mut shell = Shell::start(&p, &["--ask", "--ask-timeout", "10m"]);
    shell.ok("cat $out/a > got & true");
    eventually("there is a question", || !questions(&p).is_empty());
    assert_eq!(
        shell.ok("echo x > other; kill $!; wait $! 2>/dev/null; echo $? $(cat got other)"),
        "143 x"
    );
}

#[test]
fn program_that_is_out_of_reach_fails_to_start_and_waits_for_nobody() {
    let p = Project::new();
    p.host("printf '#!/bin/sh\\n' > $OUTSIDE/tool; chmod +x $OUTSIDE/tool");
    let done = p.cli(&["run", "--isolation", "full", "--ask", "--", "$OUTSIDE/tool"]);
    assert!(matches!(done.code, 126 | 127) && done.err.contains("stockade allow read"), "{done:?}");
}

/// The tests' folders lie in `/tmp`, where Landlock lets the broker of basic isolation write.
#[test]
fn question_reaches_a_state_folder_that_the_broker_cannot() {
    let p = Project::new().env("STOCKADE_STATE_DIR", "$ROOT/state");
    let run = p.start_on_host(
        r#"mkdir $ROOT/state; exec unshare -Urm sh -ec 'mount --bind $ROOT/state /mnt
            STOCKADE_STATE_DIR=/mnt exec stockade run --isolation basic --ask -c "touch ready; echo x > $OUTSIDE/new"'"#,
    );
    answer(&p, "$OUTSIDE/new", "once");
    assert_eq!((run.code(), p.read("$OUTSIDE/new")), (Some(0), "x\n".into()));
}

#[test]
fn listener_is_asked_about_a_write_and_not_about_a_read() {
    let p = Project::new();
    p.host("echo a > $OUTSIDE/a");
    let mut shell = Shell::start(&p, &[]);
    shell.refused("echo x >> $out/a");
    let mut watch = p.stockade(&["approve", "--watch", "--json"]);
    let _watch = Background(watch.stdout(std::process::Stdio::null()).spawn().unwrap());
    eventually("it listens", || !p.host("find ~/.local -path '*listeners*.lock'").is_empty());
    shell.refused("cat $out/a");
    shell.send("echo x >> $out/a");
    answer(&p, "$OUTSIDE/a", "once");
    assert_eq!((shell.receive().0, p.read("$OUTSIDE/a")), (true, "a\nx\n".into()));
}
