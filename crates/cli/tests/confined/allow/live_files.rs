use serde_json::json;

use super::allow;
use super::shell::Shell;
use crate::fixture::{Project, is_basic, repeats};
use crate::sessions::rpc_client::RpcClient;

#[test]
fn folder_is_read_then_written_then_taken_back() {
    let p = Project::new();
    p.host("echo notes > $OUTSIDE/n; echo KEY=secret > $OUTSIDE/.env; git init -q $OUTSIDE/repo");
    let mut shell = Shell::start(&p, &[]);
    shell.refused("cat $out/n");
    assert!(allow(&p, "read $OUTSIDE").contains("One running command"));
    assert_eq!(shell.ok("cat $out/n ~/documents/n; cd $out"), "notes\nnotes");
    shell.refused("cat .env");
    shell.refused("echo more >> n");

    allow(&p, "write $OUTSIDE");
    shell.ok("echo more >> n; mkdir made; git -C repo commit -qm one --allow-empty");
    shell.refused("cat .env");
    shell.refused("echo x > repo/.git/hooks/pre-commit");
    assert_eq!(p.read("$OUTSIDE/n"), "notes\nmore\n");

    allow(&p, "--remove write $OUTSIDE");
    shell.refused("echo late >> n");
    shell.ok("cat $out/n; cd $out");
    allow(&p, "--remove read $OUTSIDE");
    for script in ["cat $out/n", "cat .env", "echo late >> n", "echo x > /proc/self/cwd/late"] {
        shell.refused(script);
    }
    shell.ok("cd $ws");
    allow(&p, "read $OUTSIDE/n");
    assert_eq!(shell.ok("cat $out/n"), "notes\nmore");
    allow(&p, "--remove read $OUTSIDE/n");
    shell.refused("cat $out/n");
    shell.end();

    assert!(!p.has("$OUTSIDE/late") && !p.has("$OUTSIDE/repo/.git/hooks/pre-commit"));
    p.host("stockade checkpoint --json >/dev/null; stockade undo");
    assert_eq!((p.read("$OUTSIDE/n"), p.has("$OUTSIDE/made")), ("notes\n".into(), false));
}

#[test]
fn grant_that_the_run_began_with_is_taken_back() {
    let p = Project::new();
    p.host("echo notes > $OUTSIDE/n; echo key > app.key; stockade allow write $OUTSIDE .git/hooks; stockade allow read app.key");
    let mut shell = Shell::start(&p, &[]);
    shell.ok("cat app.key && touch $out/early .git/hooks/early");
    allow(&p, "--remove write $OUTSIDE .git/hooks");
    allow(&p, "--remove read app.key");
    for script in ["cat app.key", "cat $out/n", "touch $out/late", "touch .git/hooks/pre-push"] {
        shell.refused(script);
    }
    assert!(p.has("$OUTSIDE/early") && !p.has("$OUTSIDE/late") && !p.has(".git/hooks/pre-push"));
}

#[test]
fn grant_that_was_taken_back_under_a_wider_one_does_not_come_back() {
    let p = Project::new();
    p.host("mkdir $OUTSIDE/deep; echo notes > $OUTSIDE/deep/n; stockade allow read $OUTSIDE/deep");
    let mut shell = Shell::start(&p, &[]);
    allow(&p, "write $OUTSIDE");
    allow(&p, "--remove read $OUTSIDE/deep");
    shell.ok("echo more >> $out/deep/n");
    allow(&p, "--remove write $OUTSIDE");
    shell.refused("cat $out/deep/n");
}

#[test]
fn secret_and_protected_file_of_the_workspace_are_opened() {
    let p = Project::new();
    p.host("echo KEY=secret > .env; echo key > app.key; mkdir -p ~/.aws; echo a > ~/.aws/config; echo b > ~/.aws/credentials");
    let mut shell = Shell::start(&p, &[]);
    shell.ok("git config user.name Inside; echo own > own.key; git init -q nested");
    p.host("echo later > later.key");
    crate::fixture::eventually("the new key is hidden", || {
        shell.send("cat later.key");
        !shell.receive().0
    });
    assert!(!shell.ok("cat .env").contains("secret"));
    allow(&p, "read .env later.key ~/.aws/config");
    assert_eq!(shell.ok("cat .env later.key ~/.aws/config own.key"), "KEY=secret\nlater\na\nown");
    shell.refused("cat app.key");
    shell.refused("cat ~/.aws/credentials");
    shell.refused("sed -i s/secret/new/ .env");
    allow(&p, "write .env");
    shell.ok("sed -i s/secret/new/ .env && rm -rf nested");

    shell.refused("echo x > .git/hooks/pre-commit");
    allow(&p, "write .git/hooks");
    shell.ok(
        "echo x > .git/hooks/pre-commit && git add README.md && git commit -qm x --allow-empty",
    );
    shell.refused("mkdir .vscode; echo '{}' > .vscode/tasks.json || cat app.key");
    shell.end();
    assert_eq!(
        p.host("cat .env .git/hooks/pre-commit; git config user.name"),
        "KEY=new\nx\nInside\n"
    );
}

#[test]
fn folder_above_the_workspace_leaves_it_as_it_was() {
    for began_with_it in [false, true] {
        let p = Project::new();
        p.host(
            "echo notes > $OUTSIDE/n; echo key > app.key; mkdir ~/.ssh; echo id > ~/.ssh/id_rsa",
        );
        if began_with_it {
            allow(&p, "read ~");
        }
        let mut shell = Shell::start(&p, &[]);
        let check = |shell: &mut Shell, name: &str| {
            shell.ok(&format!(
                "echo x > {name}.txt && mv {name}.txt $ws/src/ && git add src && git commit -qm x"
            ));
            for script in [
                "cat app.key",
                "cat $ws/app.key",
                "cat ~/.ssh/id_rsa",
                "ls $root/home/.local/state/stockade/hidden",
            ] {
                shell.refused(script);
            }
            p.host(&format!("echo key > {name}.key"));
            crate::fixture::eventually("the new key is hidden", || {
                shell.send(&format!("cat {name}.key || cat $ws/{name}.key"));
                !shell.receive().0
            });
        };
        allow(&p, "read ~");
        assert_eq!(shell.ok("cat ../documents/n"), "notes");
        check(&mut shell, "first");
        allow(&p, "--remove read ~");
        shell.refused("cat ../documents/n");
        check(&mut shell, "second");
        shell.end();
    }
}

#[test]
fn path_that_does_not_exist_yet_can_be_made() {
    let p = Project::new();
    let mut shell = Shell::start(&p, &["--allow-write", "$OUTSIDE/z"]);
    shell.refused("mkdir -p $out/new/deep");
    allow(&p, "write $OUTSIDE/new $OUTSIDE/log");
    shell.ok("mkdir -p $out/new/deep $out/z && echo a > $out/new/deep/f && echo b > $out/log");
    shell.refused("echo c > $out/other");
    assert_eq!(p.host("cat $OUTSIDE/new/deep/f $OUTSIDE/log; ls $OUTSIDE"), "a\nb\nlog\nnew\nz\n");
    allow(&p, "--remove write $OUTSIDE/new $OUTSIDE/log");
    shell.refused("cat $out/log");
    shell.refused("echo d >> $out/log");
    shell.refused("echo d > $out/new/deep/f");
}

#[test]
fn read_only_run_gains_its_first_writable_folder() {
    let p = Project::new();
    let mut shell = Shell::start(&p, &["--mode", "read-only"]);
    shell.refused("cd src; echo two > a.txt");
    allow(&p, "write src");
    shell.ok("echo two > a.txt");
    shell.refused("echo x > ../README.md");
    shell.end();
    assert_eq!(p.host("cat src/a.txt; stockade undo >/dev/null; cat src/a.txt"), "two\none\n");
}

#[test]
fn socket_is_reached_and_then_not() {
    let p = Project::new();
    let serve = "import socket\ns = socket.socket(socket.AF_UNIX); s.bind('$OUTSIDE/s'); s.listen(); open('ready', 'w')\nwhile True: s.accept()[0].sendall(b'hello')";
    let _server = p.start_on_host(&format!("exec python3 -c \"{serve}\""));
    let mut shell = Shell::start(&p, &[]);
    let connect = "python3 -c \"import socket; s = socket.socket(socket.AF_UNIX); s.connect('$out/s'); print(s.recv(9).decode())\"";
    shell.refused(connect);
    allow(&p, "socket $OUTSIDE/s");
    assert_eq!(shell.ok(connect), "hello");
    allow(&p, "--remove socket $OUTSIDE/s");
    shell.refused(connect);
    shell.ok("! ls /dev/.stockade | grep socket- | while read name; do test -S /dev/.stockade/$name && echo left; done | grep left");
}

#[test]
fn trust_reaches_a_live_run_with_its_denies() {
    let p = Project::new();
    p.host("echo notes > $OUTSIDE/n; printf '#!/bin/sh\\necho ran\\n' > $OUTSIDE/tool; chmod +x $OUTSIDE/tool; echo x > src/a.private");
    let mut shell = Shell::start(&p, &[]);
    shell.ok("cat src/a.private");
    p.write("stockade.toml", "[files]\nread = [\"$OUTSIDE\"]\ndeny = [\"*.private\"]\n");
    p.host("stockade trust");
    assert_eq!(shell.ok("cat $out/n"), "notes");
    shell.refused("cat src/a.private");
    // Landlock decides what can be executed under basic isolation, and can't be widened.
    assert_eq!(shell.ok(if is_basic() { "sh $out/tool" } else { "$out/tool" }), "ran");
}

#[test]
fn named_session_and_a_busy_command_take_grants() {
    let p = Project::new();
    p.host("echo notes > $OUTSIDE/n");
    let mut shell = Shell::start(&p, &["--session", "one", "--idle", "1s"]);
    shell.ok("(set -e; until test -e stop; do echo $RANDOM > src/a.txt; git commit -qam x --allow-empty; done) > log 2>&1 & true");
    for _ in 0..3 {
        allow(&p, "write $OUTSIDE");
        shell.ok("echo more >> $out/n");
        allow(&p, "--remove write $OUTSIDE");
        shell.refused("echo more >> $out/n");
    }
    shell.ok("touch stop; wait $! || { cat log; false; }");
    assert_eq!(p.read("$OUTSIDE/n"), "notes\nmore\nmore\nmore\n");
}

/// Prints what can be read and written of the files that the test below makes.
const PROBE: &str = r#"h=$ROOT/home; for f in $h/documents/{n,.env,deep/n,deep/er/n,repo/n} $h/.config/tool/n $h/.aws/{config,credentials} $h/project/{README.md,app.key,.git/hooks/old,.vscode/tasks.json,private/a,private/in/a}; do
    grep -qs real $f && r=r || r=-; { : >> $f; } 2>/dev/null && grep -qs real $f && w=w || w=-; echo $r$w ${f#$h/}; done"#;

#[test]
fn after_any_changes_a_live_run_has_what_a_new_one_would() {
    let p = Project::new();
    p.host(r#"cd ~; mkdir -p documents/deep/er .config/tool .aws project/{.vscode,private/in}; git init -q documents/repo
        for f in documents/{n,deep/n,deep/er/n,repo/n} .config/tool/n .aws/{config,credentials} project/{README.md,app.key,.git/hooks/old,.vscode/tasks.json,private/a,private/in/a}; do echo real > $f; done
        echo KEY=real > documents/.env; printf '[files]\nhide = ["private"]\n' > project/stockade.toml; cd project; stockade trust"#);
    let paths = "~ $OUTSIDE $OUTSIDE/n $OUTSIDE/.env $OUTSIDE/deep $OUTSIDE/deep/er $OUTSIDE/repo ~/.config ~/.config/tool \
        ~/.aws ~/.aws/config app.key .git .git/hooks .vscode private private/in .";
    let grants =
        paths.split(' ').flat_map(|path| ["read", "write"].map(|kind| format!("{kind} {path}")));
    let mut grants = Vec::from_iter(grants.map(|grant| (grant, false)));
    let (mut seed, probe) = (repeats("STOCKADE_GRANT_SEED", 1) as u64, p.fill(PROBE));
    let (mut shell, mut done) = (Shell::start(&p, &[]), Vec::new());
    for _ in 0..repeats("STOCKADE_GRANT_CHANGES", 16) {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let removes = seed >> 62 == 0 || grants.iter().filter(|it| it.1).count() > 3;
        let mut fitting = Vec::from_iter(grants.iter_mut().filter(|it| it.1 == removes));
        let Some(at) = ((seed >> 33) as usize).checked_rem(fitting.len()) else { continue };
        fitting[at].1 = !removes;
        done.push(format!("{} {}", if removes { "--remove" } else { "" }, fitting[at].0));
        allow(&p, &done[done.len() - 1]);
        assert_eq!(shell.ok(&probe), p.run(&[], &probe).ok().trim(), "{done:#?}");
    }
}

#[test]
fn sessions_job_and_next_command_take_each_kind_of_grant() {
    let p = Project::new();
    p.host("cd $OUTSIDE; echo remembered > a; echo approved > b");
    let mut rpc = RpcClient::open(&p, "allow", &[]);
    let script = p.fill("touch ready; until cat $OUTSIDE/a $OUTSIDE/b > got; do sleep 0.02; done");
    let job = rpc.ok("exec", json!({ "script": script, "background": true }))["job"].take();
    crate::fixture::eventually("the job runs", || p.has("ready"));
    let read = json!({ "script": p.fill("cat $OUTSIDE/a") });
    assert_eq!(rpc.ok("exec", read.clone())["exit_code"], 1);
    allow(&p, "read $OUTSIDE/a");
    assert_eq!(rpc.ok("exec", read.clone())["stdout"]["text"], "remembered\n");
    rpc.decisions.push_back("once");
    rpc.ok("session.grant", json!({ "grant": ["--allow-read", p.fill("$OUTSIDE/b")] }));
    while rpc.ok("job.poll", json!({ "job": job, "wait_ms": 30_000 }))["running"] == true {}
    assert_eq!(p.read("got"), "remembered\napproved\n");
    allow(&p, "--remove read $OUTSIDE/a");
    assert_eq!(rpc.ok("exec", read)["exit_code"], 1);
    rpc.refused("fs.read", json!({ "path": p.fill("$OUTSIDE/a") }), "denied");
}

#[test]
fn grant_is_taken_back_while_the_policy_file_has_a_mistake() {
    for mistake in ["[files", "network.deny = ['not a host']"] {
        let p = Project::new();
        p.write("stockade.toml", "files = { read = ['../shared'], deny = ['README.md'] }");
        p.host("mkdir ~/shared; touch ~/shared/s $OUTSIDE/n; stockade trust");
        allow(&p, "read $OUTSIDE");
        let mut shell = Shell::start(&p, &[]);
        shell.ok("cat $out/n");
        p.write("stockade.toml", mistake);
        let removed = p.cli(&["allow", "--remove", "read", "$OUTSIDE"]);
        assert!(removed.err.contains("keeps the policy files as they were"), "{removed:?}");
        shell.refused("cat $out/n");
        shell.refused("cat README.md");
        shell.ok("cat $root/home/shared/s");
        shell.end();
    }
}

#[test]
fn command_outlives_a_change_after_a_granted_folder_was_deleted() {
    let p = Project::new();
    p.host("mkdir $OUTSIDE/{read,written,other}; echo notes > $OUTSIDE/other/n");
    let flags = ["--allow-read", "$OUTSIDE/read", "--allow-write", "$OUTSIDE/written"];
    let mut shell = Shell::start(&p, &flags);
    p.host("rmdir $OUTSIDE/{read,written}");
    allow(&p, "read $OUTSIDE/other");
    assert_eq!(shell.ok("cat $out/other/n"), "notes");
    allow(&p, "read $OUTSIDE");
    p.host("rm -r $OUTSIDE/other");
    allow(&p, "--remove read $OUTSIDE $OUTSIDE/other");
    p.host("mkdir $OUTSIDE/other; touch $OUTSIDE/other/n");
    shell.refused("cat $out/other/n");
    shell.end();
}
