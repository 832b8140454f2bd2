use super::allow;
use super::asked_files::answer;
use super::shell::Shell;
use crate::fixture::{Project, eventually};

/// A shell that could not start would fail at its first write or read, whichever came first.
fn start(p: &Project, flags: &[&str]) -> Shell {
    let flags = [&["--workspace-at", "/testbed"], flags].concat();
    p.run(&flags, "true").ok();
    Shell::start(p, &flags)
}

#[test]
fn grants_and_new_secrets_hold_at_both_paths() {
    for began_with_it in [false, true] {
        let p = Project::new();
        p.host("echo key > app.key; echo notes > $OUTSIDE/n");
        if began_with_it {
            allow(&p, "read ~");
        }
        let mut shell = start(&p, &[]);
        let mut hidden = Vec::new();
        let mut check = |shell: &mut Shell| {
            let name = format!("{}.key", hidden.len());
            p.host(&format!("echo key > {name}"));
            eventually("the new key is hidden", || {
                shell.send(&format!("cat {name} || cat $ws/{name}"));
                !shell.receive().0
            });
            hidden.push(name);
            for name in hidden.iter().map(String::as_str).chain(["app.key"]) {
                shell.refused(&format!("cat {name} || cat /testbed/{name} || cat $ws/{name}"));
            }
            allow(&p, "read /testbed/app.key 0.key");
            assert_eq!(shell.ok("cat app.key $ws/app.key 0.key $ws/0.key | wc -l"), "4");
            allow(&p, "--remove read /testbed/app.key 0.key");
            shell.refused("cat app.key || cat $ws/app.key || cat 0.key || cat $ws/0.key");
            shell.refused("touch .git/hooks/x || touch $ws/.git/hooks/x");
            shell.ok("touch new && mv new $ws/src/ && git config user.name Inside");
        };
        check(&mut shell);
        for _ in 0..2 {
            allow(&p, "read ~");
            shell.ok("cat $out/n");
            check(&mut shell);
            allow(&p, "--remove read ~");
            shell.refused("cat $out/n");
            check(&mut shell);
        }
        allow(&p, "read $OUTSIDE");
        assert_eq!(shell.ok("cat ../documents/n"), "notes");
        shell.end();
        assert_eq!(p.host("git config user.name"), "Inside\n");
    }
}

#[test]
fn question_names_the_hosts_path() {
    let p = Project::new();
    p.host("echo key > app.key");
    let mut shell = start(&p, &["--ask"]);
    shell.send("cat /testbed/app.key");
    answer(&p, "$WS/app.key", "run");
    assert_eq!(shell.receive(), (true, "key".into()));
}
