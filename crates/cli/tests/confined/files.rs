//! What a command sees of the file system.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::fixture::{Project, finish, oldest_abi};

#[test]
fn workspace_is_writable_unless_the_mode_is_read_only() {
    let p = Project::new();
    p.run(&["--mode", "read-only"], "cat README.md; echo x > new").fails("Read-only");
    assert!(!p.has("new"));
    p.run(&[], "mkdir -p d/e; echo x > d/e/f; ln d/e/f g; mv d/e src/e; rm README.md").ok();
    assert_eq!(p.read("src/e/f"), "x\n");
    assert!(!p.has("README.md"));
}

#[test]
fn files_outside_are_absent_until_granted() {
    let p = Project::new();
    p.write("$OUTSIDE/f", "kept");
    p.host("ln -s $OUTSIDE/f link");
    for script in
        ["cat $OUTSIDE/f", "cat link", "cat ../documents/f", "cat /proc/self/root$OUTSIDE/f"]
    {
        p.run(&[], script).fails("No such file");
        assert_eq!(p.run(&["--allow-read", "$OUTSIDE"], script).ok(), "kept");
    }
    for script in ["echo x > link", "rm $OUTSIDE/f", "chmod 777 $OUTSIDE/f", "touch $OUTSIDE/new"] {
        p.run(&["--allow-read", "$OUTSIDE"], script).fails("Read-only");
    }
    assert_eq!(p.read("$OUTSIDE/f"), "kept");
    p.run(&["--allow-write", "$OUTSIDE"], "echo x > link").ok();
    assert_eq!(p.read("$OUTSIDE/f"), "x\n");
}

#[test]
fn system_folders_are_read_only_and_the_rest_is_absent() {
    let p = Project::new();
    p.run(&[], "test -r /etc/passwd; test -d /sys/kernel").ok();
    let absent = "for d in /run /var/log /boot; do test ! -e $d || echo $d exists; done";
    assert_eq!(p.run(&[], absent).ok(), "");
    p.run(&[], "for d in /usr /etc /sys / /dev; do findmnt -no OPTIONS -T $d | grep -q ^ro; done")
        .ok();
    p.run(&[], "mkdir /made-by-a-test").fails("Read-only");
    let devices = p.run(&[], "ls /dev | xargs").ok();
    assert_eq!(devices, "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero\n");
}

#[test]
fn temporary_folders_are_private_even_around_the_workspace() {
    let p = Project::new();
    for folder in ["/tmp", "/var/tmp", "/dev/shm"] {
        let ws = tempfile::tempdir_in(folder).unwrap();
        let beside = tempfile::NamedTempFile::new_in(folder).unwrap();
        let (ws, beside) = (ws.path().to_str().unwrap(), beside.path().to_str().unwrap());
        finish(std::process::Command::new("chmod").args(["777", ws, beside])).ok();
        let look = format!("test ! -e {beside} || echo a file of the host exists");
        assert_eq!(p.run(&["-w", ws], &look).ok(), "");
        p.run(&["-w", ws], &format!("echo private > {beside}; echo kept > f")).ok();
        assert_eq!((p.read(beside), p.read(&format!("{ws}/f"))), ("".into(), "kept\n".into()));
    }
}

#[test]
fn each_command_has_a_tmpdir_that_is_gone_afterwards() {
    let p = Project::new();
    for flags in [&[][..], &["--mode", "full-access"]] {
        let script = "test -z \"$(ls -A $TMPDIR)\"; mkdir -p $TMPDIR/a/b; chmod 0 $TMPDIR/a/b $TMPDIR/a; echo -n $TMPDIR";
        let (first, second) = (p.run(flags, script).ok(), p.run(flags, script).ok());
        assert!(first != second && !p.has(&first));
    }
}

#[test]
fn home_is_private_and_the_report_lists_what_was_thrown_away() {
    let p = Project::new();
    p.write("../.bashrc", "mine");
    let report = p.report(&[], "echo x >> ~/.bashrc; mkdir -p ~/.z/many; touch ~/.z/many/{1..500}");
    assert_eq!(
        report["discarded"],
        serde_json::json!([p.home.join(".bashrc"), p.home.join(".z/many")])
    );
    assert_eq!(p.read("../.bashrc"), "mine");
    assert_eq!(p.report(&[], "true")["discarded"], serde_json::json!([]));
}

#[test]
fn write_that_would_be_thrown_away_is_refused_and_its_grant_keeps_it() {
    for (setup, script, granted, kept) in [
        (":", "echo x > ~/plan.md", "plan.md", "plan.md"),
        (":", "mkdir -p ~/notes/a; echo x > ~/notes/a/plan.md", "notes", "notes/a/plan.md"),
        ("mkdir ~/notes", "echo x > ~/notes/plan.md", "notes/plan.md", "notes/plan.md"),
        ("mkdir ~/notes", "mkdir -p ~/notes; echo x > ~/notes/plan.md", "notes", "notes/plan.md"),
        (":", "cp -r src ../copy; echo x > ../copy/a.txt", "copy", "copy/a.txt"),
        (":", "echo x > f; mv f ~/f", "f", "f"),
    ] {
        let p = Project::new();
        p.host(setup);
        let report = p.report(&[], script);
        let (denial, kept) = (&report["denials"][0], format!("../{kept}"));
        assert!(
            report["exit_code"] != 0 && denial["evidence"] == "observed",
            "{script}: {report:#}"
        );
        assert_eq!(p.grant(denial), ["--allow-write", p.home.join(granted).to_str().unwrap()]);
        assert!(!p.has(&kept));
        let report = p.report(&p.grant(denial), script);
        assert!(
            report["exit_code"] == 0 && report["discarded"] == serde_json::json!([]),
            "{report:#}"
        );
        assert_eq!(p.read(&kept), "x\n", "{script}");
    }
}

#[test]
fn granted_file_in_the_home_folder_is_not_replaced_by_one_that_is_thrown_away() {
    let p = Project::new();
    p.host("echo old > ~/plan.md");
    p.run(&["--allow-write", "~/plan.md"], "echo new > ~/.t; mv ~/.t ~/plan.md").fails("busy");
    assert_eq!(p.read("../plan.md"), "old\n");
}

#[test]
fn write_grant_of_a_missing_path_gives_that_path_and_nothing_beside_it() {
    let p = Project::new();
    p.write("$OUTSIDE/private", "CANARY");
    let script = "mkdir -p $OUTSIDE/a/b; cp /bin/true $OUTSIDE/a/b; $OUTSIDE/a/b/true; set +e
        cat $OUTSIDE/private $OUTSIDE/a/b/../../private; touch $OUTSIDE/other $OUTSIDE/a/other; true";
    assert_eq!(p.run(&["--allow-write", "$OUTSIDE/a/b"], script).ok(), "");
    assert_eq!(p.host("cd $OUTSIDE; find . -type f | sort"), "./a/b/true\n./private\n");
}

#[test]
fn home_has_its_real_path() {
    let p = Project::new();
    assert_eq!(p.run(&[], "echo $HOME").ok(), p.fill("$ROOT/home\n"));
}

#[test]
fn grants_may_be_symlinks_missing_or_oddly_named() {
    let p = Project::new();
    p.write("$OUTSIDE/real/f", "linked");
    p.host("ln -s documents/real ~/link");
    assert_eq!(p.run(&["--allow-read", "~/link"], "cat ~/link/f").ok(), "linked");

    let flags = ["--allow-read", "a", "--allow-write", "$OUTSIDE/b", "--deny", "c"];
    p.run(&flags, "test ! -e c").ok();
    assert!(!p.has("a") && !p.has("$OUTSIDE/b") && !p.has("c"));

    let odd = p.outside.join(OsStr::from_bytes(b"-a b,c:d\n\\'\"*[\xff"));
    finish(p.command("mkdir").arg(&odd)).ok();
    finish(
        p.stockade(&["run", "--allow-write"]).arg(&odd).args(["--", "touch"]).arg(odd.join("f")),
    )
    .ok();
    assert!(odd.join("f").exists());
    finish(
        p.stockade(&["run", "--allow-read", "$OUTSIDE", "--deny"])
            .arg(&odd)
            .args(["--", "ls"])
            .arg(&odd),
    )
    .fails("Permission denied");
}

#[test]
fn read_grant_takes_nothing_from_the_workspace() {
    let p = Project::new();
    p.run(
        &["--allow-read", "src", "--allow-read", "/"],
        "touch src/new /tmp/$TAG-x; test -d /var/log",
    )
    .ok();
}

#[test]
fn deny_wins_over_every_grant() {
    let p = Project::new();
    for grant in [["--allow-write", "src/a.txt"], ["--mode", "full-access"]] {
        for denied in ["src", "src/a.txt"] {
            p.run(&["--deny", denied, grant[0], grant[1]], "cat src/a.txt")
                .fails("Permission denied");
        }
    }
}

#[test]
fn denied_path_cannot_be_freed_by_moving_its_folder() {
    let p = Project::new();
    p.write("a/b/private", "kept");
    for script in ["mv a z", "mv a/b a/z", "mv a/b/private z", "rm -r a"] {
        p.run(&["--deny", "a/b/private"], script).fails("busy");
    }
    // A bind of the folder onto itself would make this rename fail.
    p.run(
        &["--deny", "a/b/private"],
        "python3 -c 'import os; os.rename(\"README.md\", \"a/b/moved\")'",
    )
    .ok();
    assert_eq!(p.read("a/b/private"), "kept");
}

#[test]
fn full_access_opens_the_files_and_nothing_else() {
    let p = Project::new().env("API_KEY", "canary");
    let script = "echo x > $OUTSIDE/f; test -z \"$API_KEY\"; cat /proc/1/environ";
    p.run(&["--mode", "full-access"], script).fails("/proc/1/environ: No such file");
    assert!(p.has("$OUTSIDE/f"));
    let host = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let connect = format!(": < /dev/tcp/127.0.0.1/{}", host.local_addr().unwrap().port());
    p.run(&["--mode", "full-access"], &connect).fails("Connection refused");
}

#[test]
fn device_is_there_only_when_granted() {
    let p = Project::new();
    let is_plain = |path: &str| {
        ["null", "zero", "full", "random", "urandom", "tty", "ptmx", "console"]
            .iter()
            .any(|d| path.ends_with(d))
    };
    let devices = p.host("find /dev -maxdepth 1 -type c");
    let device = devices.lines().find(|path| !is_plain(path)).expect("the host has another device");
    p.run(&[], &format!("stat -c %F {device}")).fails("No such file");
    p.run(
        &["--allow-device", device],
        &format!("test -c {device}; findmnt -no OPTIONS {device} | grep -vq nodev"),
    )
    .ok();
}

#[test]
fn toolchain_on_path_comes_with_its_installation_and_no_more() {
    let p =
        Project::new().env("PATH", "$ROOT/home/sdk/bin:$ROOT/home/bin:$ROOT/home:/usr/bin:/bin");
    p.host(
        r#"cd; mkdir -p sdk/{bin,lib} other/{bin,lib} bin; echo private | tee sdk/notes > documents/f
        for t in sdk other; do
            echo $t > $t/lib/data; printf '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../lib/data"' > $t/bin/$t-tool
        done
        chmod +x */bin/*; ln -s ../other/bin/other-tool bin/"#,
    );
    assert_eq!(p.run(&[], "sdk-tool; other-tool; test ! -e ~/sdk/notes").ok(), "sdk\nother\n");
    p.run(&[], "cat $OUTSIDE/f").fails("No such file");
    p.run(&[], "echo x > ~/sdk/bin/sdk-tool").fails("Read-only");
}

#[test]
fn symlink_planted_on_path_grants_nothing() {
    let p = Project::new()
        .env("PATH", "$WS/node_modules/.bin:/usr/bin:/bin")
        .env("VIRTUAL_ENV", "$WS/.venv");
    p.write("$OUTSIDE/f", "canary");
    p.run(&[], "mkdir node_modules; ln -s $OUTSIDE node_modules/.bin; ln -s $OUTSIDE .venv").ok();
    p.run(&[], "cat $OUTSIDE/f").fails("No such file");
}

#[test]
fn stdio_gives_no_more_than_its_descriptor() {
    let p = Project::new();
    p.write("$OUTSIDE/f", "kept");
    p.try_host("stockade run -c 'cat /dev/stdin; echo x > /dev/stdin' < $OUTSIDE/f")
        .fails("Permission denied");
    p.try_host("stockade run -c 'cat /dev/stdin/f' < $OUTSIDE").refused("folder as stdin");
    assert_eq!(p.read("$OUTSIDE/f"), "kept");
    p.host("stockade run -c 'echo new > /dev/stdout' > $OUTSIDE/f");
    assert_eq!(p.read("$OUTSIDE/f"), "new\n");
}

#[test]
fn protected_file_given_as_stdin_is_read_and_not_changed() {
    let p = Project::new();
    p.host("echo kept | tee .env denied .git/hooks/pre-commit plain");
    let change = "cat; echo changed > /dev/stdin; chmod 700 /dev/stdin; true";
    for name in [".env", "denied", ".git/hooks/pre-commit"] {
        let run = format!("stockade run --deny denied -c '{change}' < {name}");
        assert_eq!(p.host(&format!("{run}; cat {name}; find {name} -perm 700")), "kept\nkept\n");
    }
    assert_eq!(p.host(&format!("bash -c '{change}' < plain; cat plain")), "kept\nchanged\n");
    let each_line =
        "seq 2 > .env; while read line; do echo $line; stockade run -- wc -l; done < .env";
    assert_eq!(p.host(each_line), "1\n1\n2\n0\n");
    p.try_host("truncate -s 65M .env; stockade run -- true < .env").refused("use a pipe");
}

#[test]
fn hosts_null_device_keeps_its_mode_even_for_root() {
    // The mode asked for is the one that it has.
    let script = "test -c /dev/stdin; cat; chmod $(stat -Lc %a /dev/stdin) /dev/stdin";
    Project::as_caller().run(&[], script).fails_with_one_of(&[
        "Read-only",
        "Operation not permitted",
        "Permission denied",
    ]);
}

#[test]
fn no_file_appears_in_the_workspace() {
    let p = Project::new();
    let list = "find . | sort";
    let before = p.host(list);
    assert_eq!(p.run(&["--deny", "missing/deep"], list).ok(), before);
    assert_eq!(p.host(list), before);
}

#[test]
fn grants_hold_at_every_landlock_abi() {
    for abi in ["0", "1", "2", "3", "5", "6", "8"].into_iter().filter(|&abi| abi >= oldest_abi()) {
        let p = Project::new().env("STOCKADE_LANDLOCK_ABI", abi);
        p.write("$OUTSIDE/f", "kept");
        p.run(
            &["--allow-read", "$OUTSIDE"],
            "python3 -c 'import os; os.rename(\"README.md\", \"src/r\")'; echo x > $OUTSIDE/f",
        )
        .fails("Read-only");
        assert!(p.has("src/r") && p.read("$OUTSIDE/f") == "kept");
        let missing = p.report(&[], "true")["isolation"]["missing"].to_string();
        assert!(
            !missing.contains("pathname sockets") && missing.contains("landlock") == (abi < "2"),
            "{missing}"
        );
    }
}
