//! Every refusal names its rule and its grant, and nothing else is called one.

use serde_json::json;

use crate::fixture::Project;

fn project_with_secrets() -> Project {
    let p = Project::new();
    p.host("echo K=1 | tee .env src/a.key $OUTSIDE/f; mkdir $OUTSIDE/d; ln -s documents ~/link");
    p
}

#[test]
fn rerun_with_the_grant_succeeds() {
    for trace in [&[][..], &["--trace"]] {
        for (flags, script, operation, target) in [
            (&[][..], "cat .env", "read", "$WS/.env"),
            (&[], "cd src; cat a.key", "read", "$WS/src/a.key"),
            (&[], "python3 -c 'open(\".env\").read()'", "read", "$WS/.env"),
            (&[], "node -e 'fs.readFileSync(\"$OUTSIDE/f\")'", "read", "$OUTSIDE/f"),
            (&[], "ls ../documents/d", "read", "$OUTSIDE/d"),
            (&[], "cat ~/link/f", "read", "$ROOT/home/link/f"),
            (&[], "cat $OUTSIDE/f > f", "read", "$OUTSIDE/f"),
            (&[], "cd src; cat a.key > a.key.txt", "read", "$WS/src/a.key"),
            (&[], "echo x >> .env", "write", "$WS/.env"),
            (&[], "rm .env", "write", "$WS/.env"),
            (&[], "echo x > $OUTSIDE/new", "write", "$OUTSIDE/new"),
            (&[], "python3 -c 'open(\"$OUTSIDE/new\", \"w\")'", "write", "$OUTSIDE/new"),
            (&[], "touch .git/hooks/pre-commit", "write", "$WS/.git/hooks/pre-commit"),
            (&["--allow-read", "$OUTSIDE"], "rm $OUTSIDE/f", "write", "$OUTSIDE/f"),
            (&["--mode", "read-only"], "mkdir new", "write", "$WS/new"),
        ] {
            let (p, flags) = (project_with_secrets(), [flags, trace].concat());
            let report = p.report(&flags, script);
            let [denial] = &report["denials"].as_array().unwrap()[..] else {
                panic!("{script}: {report}")
            };
            let is_judged = target.ends_with("pre-commit")
                || target == "$OUTSIDE/new"
                || (operation, target) == ("read", "$WS/.env");
            let evidence = if trace.is_empty() && !is_judged { "output" } else { "observed" };
            assert_eq!(
                json!([denial["operation"], denial["target"], denial["evidence"]]),
                json!([operation, p.fill(target), evidence]),
                "{script}"
            );
            let again = p.report(&[flags, p.grant(denial)].concat(), script);
            assert!(again["exit_code"] == 0 && again["denials"] == json!([]), "{script}: {again}");
        }
    }
}

#[test]
fn missing_file_or_quoted_message_is_no_denial() {
    let p = project_with_secrets();
    p.write("log", "cat: .env: Permission denied\n");
    for script in [
        "cat missing",
        "cat $OUTSIDE/missing",
        "echo x > $OUTSIDE/missing/f",
        "chmod 0 README.md; cat README.md",
        "echo 'cat: .env: Permission denied' >&2; false",
        "cat log; false",
        "test $(id -u) = 0 || touch /usr/refused-by-the-host-too",
        "echo $OUTSIDE/f: Permission denied >&2; false",
    ] {
        assert_eq!(p.report(&[], script)["denials"], json!([]), "{script}");
    }
}

#[test]
fn denial_tells_nothing_of_what_is_hidden() {
    let p = project_with_secrets();
    p.host("mkdir ~/.ssh; touch ~/.ssh/there; ln -s $OUTSIDE/f ~/shortcut");
    let denials = |path: &str| p.report(&[], &format!("cat ~/{path}"))["denials"].to_string();
    assert_eq!(denials(".ssh/there"), denials(".ssh/absent").replace("absent", "there"));
    assert!(denials("shortcut").contains("shortcut") && !denials("shortcut").contains("documents"));
}

#[test]
fn trace_sees_a_look_at_a_path_outside() {
    let p = project_with_secrets();
    let report = p.report(&["--trace"], "test ! -e $OUTSIDE/f || echo -n the file exists");
    assert_eq!(report["stdout"]["text"], "");
    assert_eq!(report["denials"][0]["target"], json!(p.outside.join("f")));
}

#[test]
fn trace_sees_what_a_program_swallows_and_nothing_in_ordinary_work() {
    let p = project_with_secrets();
    let swallowed = "cd src; cat a.key 2> /dev/null || cat $OUTSIDE/f 2> /dev/null || :";
    assert_eq!(p.report(&[], swallowed)["denials"], json!([]));
    let denials = &p.report(&["--trace"], swallowed)["denials"];
    assert_eq!(
        json!([denials[0]["target"], denials[1]["target"]]),
        json!([p.ws.join("src/a.key"), p.outside.join("f")])
    );
    let work = "git commit -qam x --allow-empty; git config user.name A; mkdir -p ~/.a/b $WS/c; touch ~/.a/b/f /tmp/$TAG-f; rm -r ~/.a; ls ~ /";
    assert_eq!(p.report(&["--trace"], work)["denials"], json!([]));
}

#[test]
fn failed_run_prints_its_denials_to_a_pipe_or_a_file() {
    let p = project_with_secrets();
    let line = p.fill("stockade: denied reading $WS/src/a.key (secret name *.key); allow it with --allow-read $WS/src/a.key\n");
    assert_eq!(
        p.run(&[], "cat src/a.key").err,
        format!("cat: src/a.key: Permission denied\n{line}")
    );
    assert!(p.host("stockade run -- cat src/a.key &> log || cat log").ends_with(&line));
    assert_eq!(p.run(&[], "echo plain >&2; false").err, "plain\n");
    assert_eq!(
        p.host("stockade run -c 'yes >&2' 2>&1 > /dev/null | head -1; echo ${PIPESTATUS[0]}"),
        "y\n141\n"
    );
}

#[test]
fn names_in_a_denial_stay_text() {
    let p = Project::new();
    p.write("a'\u{1b}[2J.key", "canary");
    let done = p.run(&["--trace"], "cat *.key 2> /dev/null");
    assert!(done.err.contains("a'\\''\\u{1b}[2J.key'") && !done.err.contains('\u{1b}'), "{done:?}");
}

#[test]
fn explain_gives_the_verdict_the_rule_and_the_grant() {
    let p = project_with_secrets();
    for (question, code, text) in [
        (&["read", "README.md"][..], 0, "allowed: the workspace"),
        (&["read", ".env"], 1, "--allow-read $WS/.env"),
        (&["--deny", "*.md", "read", "README.md"], 1, "no grant allows it"),
        (&["write", ".mcp.json"], 1, "--allow-write $WS/.mcp.json"),
        (&["write", "~/.bashrc"], 1, "thrown away"),
        (&["write", "/tmp/new"], 0, "private temporary folder"),
        (&["env", "API_KEY"], 1, "--env API_KEY"),
        (&["env", "API_KEY", "--env", "API_KEY"], 0, "allowed"),
        (&["env", "LANG"], 0, "allowed"),
    ] {
        let done = p.cli(&[&["explain"], question].concat());
        assert!(done.code == code && done.out.contains(&p.fill(text)), "{question:?}: {done:?}");
    }
}
