//! Every refusal names its rule and its grant, and nothing else is called one.

use serde_json::json;

use crate::fixture::{Project, holds};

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
            assert_eq!(
                json!([denial["operation"], denial["target"]]),
                json!([operation, p.fill(target)]),
                "{script}"
            );
            assert!(trace.is_empty() || denial["evidence"] == "observed", "{script}: {report}");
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
    let line = p.fill("stockade: denied reading $WS/src/a.key (secret name *.key); allow it with --allow-read $WS/src/a.key\n\
        stockade:   or from now on with: stockade allow read $WS/src/a.key\n");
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

const REMOTE: &str =
    "git init -q --bare $OUTSIDE/team.git; git remote add origin $OUTSIDE/team.git";
const LINKED: &str = "mkdir -p $OUTSIDE/dep node_modules/@team; cd $OUTSIDE/dep
    echo '{\"main\": \"lib.js\"}' > package.json; touch lib.js; cd $WS
    ln -s $OUTSIDE/dep node_modules/@team/dep; echo 'require(\"@team/dep\")' > index.js";

/// Runs each denial's `allow` line, as a user would paste it.
#[test]
fn allow_line_of_each_denial_is_all_that_the_command_needs() {
    let git_style = "set -C; echo x > $OUTSIDE/f.lock; mv $OUTSIDE/f.lock $OUTSIDE/f";
    for (setup, script, lines) in [
        (REMOTE, "git push -q origin main", &["write $OUTSIDE/team.git"][..]),
        (REMOTE, "git fetch -q origin", &["read $OUTSIDE/team.git"]),
        (
            &format!("{REMOTE}; stockade allow read $OUTSIDE"),
            "git push -q origin main",
            &["write $OUTSIDE/team.git"],
        ),
        (":", "flock $OUTSIDE/job.lock true", &["write $OUTSIDE"]),
        ("touch $OUTSIDE/job.lock", "exec 9>> $OUTSIDE/job.lock", &["write $OUTSIDE/job.lock"]),
        ("touch $OUTSIDE/f", git_style, &["write $OUTSIDE"]),
        (
            "echo a > $OUTSIDE/f; stockade allow read $OUTSIDE",
            "sed -i s/a/b/ $OUTSIDE/f",
            &["write $OUTSIDE"],
        ),
        (":", "f=$(mktemp -p $OUTSIDE); rm $f", &["write $OUTSIDE"]),
        (
            ":",
            "python3 -c 'import sqlite3; sqlite3.connect(\"$OUTSIDE/a.db\").execute(\"create table a(b)\")'",
            &["write $OUTSIDE"],
        ),
        ("git init -q $OUTSIDE/r", "git push -q $OUTSIDE/r main:x", &["write $OUTSIDE/r"]),
        (LINKED, "node index.js", &["read $OUTSIDE/dep"]),
        (LINKED, "node index.js 2> /dev/null", &["read $OUTSIDE/dep"]),
        (
            "touch $OUTSIDE/f; ln -s documents ~/link; ln -s ~/link/f f",
            "cat f",
            &["read $ROOT/home/link/f"],
        ),
        ("touch \"$OUTSIDE/it's a\"", "cat \"$OUTSIDE/it's a\"", &[r"read '$OUTSIDE/it'\''s a'"]),
        (":", "test -n \"$API_KEY\"", &["env API_KEY"]),
    ] {
        let p = Project::new().env("API_KEY", "k");
        p.host(setup);
        let done = p.run(&[], script);
        let advised = done.err.lines().filter_map(|line| line.split_once("stockade allow "));
        let advised: Vec<_> = advised.map(|(_, rest)| rest).collect();
        assert_eq!(
            advised,
            Vec::from_iter(lines.iter().map(|it| p.fill(it))),
            "{script}: {done:?}"
        );
        assert_ne!(done.code, 0, "{script}");
        advised.iter().for_each(|rest| drop(p.host(&format!("stockade allow {rest}"))));
        let again = p.report(&[], script);
        assert!(again["exit_code"] == 0 && again["denials"] == json!([]), "{script}: {again}");
    }
}

#[test]
fn grant_of_a_credential_store_or_a_folder_above_one_is_marked() {
    let p = Project::new();
    p.host("mkdir -p ~/.config/gh ~/.config/tool ~/.aws; touch ~/.aws/config ~/.config/tool/a");
    for (question, is_marked) in [
        (["read", "~/.aws/config"], true),
        (["read", "~/.config"], true),
        (["write", "~/.ssh/config"], true),
        (["read", "~/.config/tool/a"], false),
    ] {
        let said = p.cli(&[&["explain"], &question[..]].concat()).out;
        assert_eq!(said.contains("may expose credentials"), is_marked, "{question:?}: {said}");
    }
}

#[test]
fn no_grant_opens_everything_or_would_not_help() {
    let p = project_with_secrets();
    p.host("touch ~/notes.txt");
    for (flags, script, rule) in [
        (&[][..], "echo x > /workspace-$TAG/a", "write in the workspace, which is $WS"),
        (
            &["--allow-read", "~/notes.txt"],
            "rm $ROOT/home/notes.txt",
            "it would take all of $ROOT/home",
        ),
    ] {
        let report = p.report(flags, script);
        let [denial] = &report["denials"].as_array().unwrap()[..] else { panic!("{report}") };
        assert!(denial["grant"].is_null() && denial["allow"].is_null(), "{denial}");
        assert!(holds(denial["rule"].as_str().unwrap(), &p.fill(rule)), "{denial}");
    }
    for question in [["read", "/"], ["read", "~"], ["write", "/usr"], ["write", "$ROOT"]] {
        let done = p.cli(&[&["explain"], &question[..]].concat());
        assert!(holds(&done.out, "no grant allows it"), "{question:?}: {done:?}");
    }
}

#[test]
fn refused_read_is_found_in_any_language_on_either_stream() {
    let p = project_with_secrets();
    p.write("app.py", "import sys\ntry: open(sys.argv[1])\nexcept OSError: print('kann', sys.argv[1], 'nicht lesen'); exit(1)");
    let german = "sed 's/Permission denied/Keine Berechtigung/; s/No such.*/Nicht gefunden/'";
    for target in ["$WS/src/a.key", "$OUTSIDE/f"] {
        let line = p.fill(&format!("stockade allow read {target}\n"));
        for script in [format!("cat {target} 2>&1 | {german}"), format!("python3 app.py {target}")]
        {
            let denials = &p.report(&[], &script)["denials"];
            assert_eq!(json!([denials[0]["target"], denials[1]]), json!([p.fill(target), null]));
            p.write("script", &script);
            for streams in ["2>&1 | tail", "&> log; cat log", "2> log | cat; cat log"] {
                let said =
                    p.host(&format!("set +e; stockade run -- bash -c \"$(cat script)\" {streams}"));
                assert!(said.ends_with(&line), "{script} {streams}: {said}");
            }
        }
    }
}

#[test]
fn path_that_is_only_listed_or_probed_is_no_denial() {
    let p = project_with_secrets();
    p.host(&format!("{LINKED}; {REMOTE}; touch $OUTSIDE/module.py ~/.toolrc; git add -f src/a.key; git commit -qm 'Add the file src/a.key'"));
    let listings =
        "ls . src; ls -la . src; ls -R; ls -C src; find . -ls; git ls-files; git log --oneline
        git remote -v; A=$OUTSIDE/f env; echo $OUTSIDE/f; du -a src";
    for script in [format!("{listings}; false"), format!("({listings}) 2>&1 | cat")] {
        assert_eq!(p.report(&[], &script)["denials"], json!([]), "{script}");
    }
    // As pnpm looks for a place for its store.
    p.host("mkdir -p ~/.local/share; rm -r node_modules");
    let probes = "! mktemp ~/_tmp_XXXXXXXX &> /dev/null
        node -e 'fs.mkdirSync(os.homedir() + \"/.local/share/a\", { recursive: true })'; false";
    assert_eq!(p.report(&[], probes)["denials"], json!([]));
    p.write(
        "tool.py",
        "import os, module\ntry: open(os.path.expanduser('~/.toolrc'))\nexcept OSError: exit(1)",
    );
    let report = p.report(&["--allow-read", "$OUTSIDE"], "PYTHONPATH=$OUTSIDE python3 tool.py");
    assert_eq!(
        json!([report["exit_code"], report["stderr"]["text"], report["denials"]]),
        json!([1, "", []])
    );
}

#[test]
fn denials_with_one_grant_are_printed_as_one() {
    let p = project_with_secrets();
    let done = p.run(&["--mode", "read-only"], "touch a b c");
    let told: Vec<_> = done.err.lines().filter(|line| line.starts_with("stockade:")).collect();
    let line = "stockade: denied writing $WS/a and 2 more (the workspace is read-only); allow it with --mode workspace-write";
    assert_eq!(told, [p.fill(line)]);
}

#[test]
fn relayed_output_keeps_its_bytes_and_its_order() {
    let p = project_with_secrets();
    let script = "for i in $(seq 200); do echo out $i; echo err $i >&2; done; seq 2000000";
    let [bare, confined] = ["bash", "stockade run"]
        .map(|start| p.host(&format!("{start} -c '{script}' 2>&1 | cksum")));
    assert_eq!(bare, confined);
    let late = p.host("stockade run -c 'seq 2000000; cat src/a.key' 2>&1 | tail -1");
    assert!(holds(&late, "stockade allow read"), "{late}");
    let unread = "mkfifo $ROOT/pipe; exec 3<> $ROOT/pipe; stockade run --timeout 0.2 -- yes >&3";
    assert_eq!(p.try_host(unread).code, 124);
}

#[test]
fn explain_mentions_a_policy_file_that_awaits_trust() {
    let p = project_with_secrets();
    p.write("stockade.toml", "[files]\nread = [\"$OUTSIDE/f\"]\n");
    let explain = |path| p.cli(&["explain", "read", path]).out;
    assert!(holds(&explain("$OUTSIDE/f"), "once you run `stockade trust`"));
    let other = explain("$OUTSIDE/d");
    assert!(!other.contains("trust") && holds(&other, &p.fill("stockade allow read $OUTSIDE/d\n")));
}
