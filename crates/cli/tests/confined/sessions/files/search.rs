//! `fs.search` and `fs.glob`.

use serde_json::{Value, json};

use super::keep_exchanging;
use crate::fixture::Project;
use crate::sessions::rpc_client::{RpcClient, assert_holds};

/// Each match as `grep -n` prints it.
#[track_caller]
fn search(rpc: &mut RpcClient, params: Value) -> Vec<String> {
    let found = rpc.ok("fs.search", params);
    let line = |it: &Value| {
        format!("{}:{}:{}", it["path"].as_str().unwrap(), it["line"], it["text"].as_str().unwrap())
    };
    found["matches"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn glob_lists_what_git_does_not_ignore() {
    let project = Project::new();
    project.host(
        r"mkdir -p build src/build src/gen inner/logs ~/.config/git; git init -q inner
        printf '\357\273\277/build/\r\n*.log\r\n' > .gitignore; printf '!keep.log\ngen/\n' > src/.gitignore
        echo local >> .git/info/exclude; echo '*.swp' > ~/.config/git/ignore
        touch build/a src/build/a src/gen/a a.log src/keep.log src/b.log local a.swp inner/logs/a.log src.txt",
    );
    let mut rpc = RpcClient::open(&project, "on", &[]);
    let listed = project.host("{ git ls-files -co --exclude-standard; echo inner/logs/a.log; } | grep -v '/$' | LC_ALL=C sort");
    let all = rpc.ok("fs.glob", json!({ "pattern": "**", "dotfiles": true }));
    assert_eq!(all, json!({ "paths": Vec::from_iter(listed.lines()), "truncated": false }));
    for (params, paths) in [
        (json!({ "pattern": "*.txt" }), json!(["src.txt", "src/a.txt"])),
        (json!({ "pattern": "/*.txt" }), json!(["src.txt"])),
        (json!({ "pattern": "./src/*.{txt,log}" }), json!(["src/a.txt", "src/keep.log"])),
        (json!({ "pattern": project.fill("$WS/src/*.txt") }), json!(["src/a.txt"])),
        (
            json!({ "pattern": "*", "path": "src" }),
            json!(["src/a.txt", "src/build/a", "src/keep.log"]),
        ),
        (json!({ "pattern": "*", "path": "build" }), json!(["build/a"])),
        (
            json!({ "pattern": "a", "ignored": true }),
            json!(["build/a", "src/build/a", "src/gen/a"]),
        ),
        (json!({ "pattern": "src/.git*" }), json!(["src/.gitignore"])),
        (
            json!({ "pattern": "!src", "limit": 9 }),
            json!(["README.md", "inner/logs/a.log", "src.txt"]),
        ),
    ] {
        assert_eq!(rpc.ok("fs.glob", params.clone())["paths"], paths, "{params}");
    }
    assert_holds(
        &rpc.refused("fs.glob", json!({ "pattern": "a[" }), "invalid_input")["message"],
        "a[",
    );
    rpc.refused("fs.glob", json!({ "pattern": "*", "path": "missing" }), "not_found");
    rpc.refused("fs.glob", json!({ "pattern": project.fill("$OUTSIDE/*") }), "denied");
}

#[test]
fn search_gives_lines_with_their_context_whatever_their_ends() {
    let project = Project::new();
    project.host(
        r"printf '\357\273\277Hit(\r\nb\r\nc\r\nhit\r\n' > f; printf 'hit\0' > binary; mkfifo pipe
        { seq -s '' 9000; } | sed 's/$/needle/' > long",
    );
    let mut rpc = RpcClient::open(&project, "on", &[]);
    assert_eq!(search(&mut rpc, json!({ "pattern": "^hit$" })), ["f:4:hit"]);
    assert_eq!(
        search(&mut rpc, json!({ "pattern": "t(", "literal": true, "path": "f" })),
        ["f:1:Hit("]
    );
    assert_eq!(
        search(&mut rpc, json!({ "pattern": "^hit", "ignore_case": true, "files_only": true })),
        ["f:1:Hit("]
    );
    assert_eq!(search(&mut rpc, json!({ "pattern": "o", "glob": "*.txt" })), ["src/a.txt:1:one"]);
    let around = &rpc.ok("fs.search", json!({ "pattern": "^c", "context": 2 }))["matches"][0];
    assert_eq!([&around["before"], &around["after"]], [&json!(["Hit(", "b"]), &json!(["hit"])]);
    let long = search(&mut rpc, json!({ "pattern": "needle" })).remove(0);
    assert!(
        long.len() < 2100 && long.starts_with("long:1:…") && long.ends_with("9000needle"),
        "{long}"
    );
    assert_holds(
        &rpc.refused("fs.search", json!({ "pattern": "t(" }), "invalid_input")["message"],
        "unclosed group",
    );
    rpc.refused("fs.search", json!({ "pattern": "a", "path": "pipe" }), "invalid_input");
}

#[test]
fn a_limit_keeps_the_first_results_and_says_so() {
    let project = Project::new();
    project.host("for d in $(seq 12); do mkdir d$d; for f in $(seq 20); do printf 'hit\\nhit\\n' > d$d/$f; done; echo hit > d$d.x; done");
    let mut rpc = RpcClient::open(&project, "on", &[]);
    let all = project.host("grep -rn hit d* | LC_ALL=C sort -t: -k1,1 -k2,2n");
    let all = Vec::from_iter(all.lines());
    for limit in [0, 1, 2, 41, 300, all.len() - 1, all.len()] {
        let params = json!({ "pattern": "hit", "limit": limit });
        assert_eq!(search(&mut rpc, params.clone()), all[..limit]);
        assert_eq!(rpc.ok("fs.search", params)["truncated"], limit < all.len());
    }
    let first = rpc.ok("fs.glob", json!({ "pattern": "d*/*", "limit": 2 }));
    assert_eq!(first, json!({ "paths": ["d1/1", "d1/10"], "truncated": true }));
}

#[test]
fn no_name_of_a_hidden_file_shows_its_content_until_it_is_granted() {
    let project = Project::new();
    project.host(
        "mkdir closed; echo CANARY | tee server.key a.private closed/f $OUTSIDE/f; echo TOKEN=CANARY > .env
        ln server.key hard; ln closed/f harder; ln -s server.key soft; ln -s $OUTSIDE out
        git remote add origin https://me:CANARY@example.invalid/r",
    );
    let mut rpc = RpcClient::open(&project, "on", &["--deny", "*.private", "--deny", "closed"]);
    for path in [".", ".git"] {
        let params =
            json!({ "pattern": "CANARY", "path": path, "dotfiles": true, "ignored": true });
        assert_eq!(search(&mut rpc, params), [""; 0]);
    }
    for path in ["server.key", "a.private", "closed", "hard", "harder", "soft", "out", ".env"] {
        rpc.refused("fs.search", json!({ "pattern": "CANARY", "path": path }), "denied");
    }
    let names =
        rpc.ok("fs.glob", json!({ "pattern": "{.env,*.key,*.private,f}", "ignored": true }));
    assert_eq!(names["paths"], json!([]));
    rpc.decisions.push_back("once");
    let seen = format!(".env:1:{}", rpc.sh("grep TOKEN .env").trim());
    assert_eq!(
        search(&mut rpc, json!({ "pattern": "^TOKEN", "dotfiles": true }))[0]
            .split(':')
            .next_back(),
        seen.split(':').next_back()
    );

    let mut granted = RpcClient::open(&project, "on", &["--allow-read", "server.key"]);
    let found = search(&mut granted, json!({ "pattern": "CANARY", "glob": "*.key" }));
    assert_eq!(found, ["server.key:1:CANARY"]);
}

#[test]
fn folders_that_move_during_a_search_reveal_nothing() {
    let project = Project::new();
    project.host("mkdir a b d; echo CANARY | tee a/server.key $OUTSIDE/f; echo plain | tee b/f d/f; ln -s $OUTSIDE link");
    let mut rpc = RpcClient::open(&project, "allow", &[]);
    let _swapping = keep_exchanging(&project, "a", "b");
    let _linking = keep_exchanging(&project, "d", "link");
    let mut reached = 0;
    while reached < 15 {
        let response = rpc.call("fs.search", json!({ "pattern": "CANARY|plain" })).to_string();
        assert!(!response.contains("CANARY"), "{response}");
        reached += usize::from(response.contains("plain"));
    }
}
