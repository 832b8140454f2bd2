//! Secrets in the workspace and in granted folders, under real mounts.

use crate::fixture::{Project, is_basic};

#[test]
fn secret_can_be_neither_read_nor_touched_until_its_own_path_is_granted() {
    let p = Project::new();
    for path in [
        ".env",
        "a/b/c/.env.production",
        "server.key",
        "id_ecdsa_sk",
        "credentials.json",
        "$OUTSIDE/.netrc",
    ] {
        p.write(path, "canary");
        let wide = ["--allow-write", "$OUTSIDE", "--allow-write", "$WS"];
        p.run(&wide, &format!("cat {path}")).hides("canary");
        for (action, why) in [
            ("echo x >", "Permission denied"),
            ("rm", "busy"),
            ("chmod 777", if is_basic() { "Permission denied" } else { "Read-only" }),
            ("mv README.md", "busy"),
            ("mv -t src", "busy"),
            ("ln -t src", "cross-device"),
        ] {
            p.run(&wide, &format!("{action} {path}")).fails(why);
        }
        assert_eq!(p.run(&["--allow-read", path], &format!("cat {path}")).ok(), "canary");
        p.run(&["--allow-read", path], &format!("echo x > {path}")).fails("Read-only");
        p.run(&["--allow-write", path], &format!("echo x > {path}")).ok();
    }
}

#[test]
fn moving_its_folder_or_planting_a_marker_reveals_nothing() {
    let p = Project::new();
    p.write("config/.env", "canary");
    p.run(&[], "mkdir node_modules; mv config node_modules/; touch node_modules/config/pyvenv.cfg; cat node_modules/config/.env")
        .hides("canary");
    p.run(&[], "cat node_modules/config/.env").hides("canary");
}

#[test]
fn index_cannot_vouch_for_a_secret() {
    let p = Project::new();
    p.write(".env", "canary");
    p.run(&[], "git update-index --add --cacheinfo 100644,$(echo guess | git hash-object -w --stdin),.env; git update-index --assume-unchanged .env").ok();
    p.run(&[], "cat .env").fails("Permission denied");
}

#[test]
fn lookalikes_stay_ordinary() {
    let p = Project::new();
    let files = [
        ".env.example",
        "credentials.py",
        "sub/.env/pyvenv.cfg",
        "id_rsa.pub",
        "node_modules/x/.npmrc",
        "test.pem",
    ];
    files.iter().for_each(|path| p.write(path, "ssh-rsa AAAA\n"));
    p.host("git add test.pem; git commit -qm key");
    p.run(&[], &format!("cat {}; cp .env.example .env; cat .env", files.join(" "))).ok();
}

#[test]
fn git_passes_over_hidden_files_and_says_when_it_cannot() {
    let p = Project::new();
    p.write("a b/.env", "canary");
    assert_eq!(p.run(&[], "touch new; git add -A; git status --porcelain").ok(), "A  new\n");
    p.host("echo old > test.pem; git add test.pem; git commit -qm key; echo canary > test.pem");
    let denial = &p.report(&[], "git add -A")["denials"][0];
    assert!(
        denial["rule"].as_str().unwrap().contains("git")
            && denial["target"] == p.fill("$WS/test.pem"),
        "{denial}"
    );
}

#[test]
fn deny_globs_match_at_any_depth_and_in_every_mode() {
    let p = Project::new();
    p.host("mkdir -p a/b fixtures/private; echo canary | tee a/b/x.db fixtures/private/f $OUTSIDE/y.db");
    for (glob, path) in [
        ("*.db", "a/b/x.db"),
        ("**/*.db", "$OUTSIDE/y.db"),
        ("fixtures/private/**", "fixtures/private/f"),
    ] {
        p.run(
            &["--deny", glob, "--allow-read", "$OUTSIDE", "--allow-read", path],
            &format!("cat README.md {path}"),
        )
        .fails("Permission denied");
    }
    p.run(&["--deny", "~/documents/*.db", "--mode", "full-access"], "cat $OUTSIDE/y.db")
        .fails("Permission denied");
    p.run(&["--deny", "/etc/pass*"], "cat /etc/passwd").fails("Permission denied");
    p.run(&["--deny", "fixtures/private/**"], "mv fixtures other").fails("busy");
    p.run(&["--deny", "[z-a]*"], "true").refused("deny pattern");
}

#[test]
fn denied_path_that_a_command_creates_is_taken_away() {
    let p = Project::new();
    let denial = &p.report(&["--deny", "later"], "echo x > later")["denials"][0];
    assert!(
        !p.has("later") && denial["target"] == p.fill("$WS/later") && denial["grant"].is_null(),
        "{denial}"
    );
}

#[test]
fn thousands_of_secrets_do_not_break_the_start() {
    let p = Project::new();
    p.host("mkdir keys; cd keys; for i in {1..3000}; do echo canary > $i.key; done");
    assert_eq!(
        p.host("ulimit -n 256; stockade run -c 'cat keys/* 2>&1 | grep -c denied'"),
        "3000\n"
    );
}

#[test]
fn host_socket_is_masked_where_landlock_cannot_refuse_it() {
    let p = Project::new().env("STOCKADE_LANDLOCK_ABI", "8");
    let socket = "python3 -c 'from socket import *; s = socket(AF_UNIX); s.";
    let _server = p.start_on_host(&format!("exec {socket}bind(\"s\"); s.listen(); open(\"ready\", \"w\"); __import__(\"time\").sleep(600)'"));
    p.run(&[], &format!("{socket}connect(\"s\")'")).fails("PermissionError");
    p.run(&["--allow-socket", "s"], &format!("{socket}connect(\"s\")'")).ok();
}

#[test]
fn moved_secret_stays_hidden_from_another_workspace_and_after_a_save() {
    let p = Project::new();
    p.write("src/d/.env", "canary");
    p.run(&["-w", "src"], "mkdir node_modules; mv d node_modules/").ok();
    p.run(&[], "cat src/node_modules/d/.env").hides("canary");
    p.host("cd src; echo canary > saved; mv saved node_modules/d/.env");
    p.run(&["-w", "src"], "cat node_modules/d/.env").hides("canary");
}

#[test]
fn git_passes_over_hidden_files_in_new_repositories_and_moved_folders() {
    let p = Project::new();
    p.host("mkdir d ~/fresh; echo canary | tee d/.env ~/fresh/a.key; echo ignored > .git/list; git config core.excludesFile .git/list");
    assert_eq!(
        p.run(&[], "mv d e; touch ignored new; git add -A; git status --porcelain").ok(),
        "A  new\n"
    );
    p.run(&["-w", "~/fresh"], "git init -q; git add -A").ok();
    p.host("git config core.excludesFile ~/fresh/a.key");
    assert!(!p.run(&[], "cat $(git config core.excludesFile)").ok().contains("canary"));
}

#[test]
fn program_that_shares_a_secrets_name_runs_and_a_locked_folder_can_be_granted() {
    let p = Project::new();
    p.host("printf '#!/bin/sh\\necho ran' > credentials; chmod +x credentials; mkdir -m 0 locked");
    assert_eq!(
        p.run(&["--allow-write", "locked"], "chmod 700 locked; ./credentials").ok(),
        "ran\n"
    );
}

#[test]
fn hard_link_to_a_secret_is_hidden_whichever_name_came_first() {
    let p = Project::new();
    p.host("echo canary > src/first; echo plain > a; ln a b");
    p.run(&[], "grep -q canary src/first").ok();
    p.host("ln src/first id_rsa; mkdir deep; ln id_rsa deep/later.bin");
    for path in ["src/first", "deep/later.bin"] {
        p.run(&[], &format!("cat {path}")).hides("canary");
        assert_eq!(
            p.run(&["--allow-read", "id_rsa"], &format!("cat {path} b")).ok(),
            "canary\nplain\n"
        );
    }
}
