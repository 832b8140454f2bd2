//! Other users' ids, which full isolation's user namespace doesn't map: owners, groups and ACLs.

#![cfg(target_os = "linux")]

use std::os::unix::process::CommandExt;

use crate::fixture::{Done, Project, finish, is_basic};

/// Runs a script on the host. Started as root, that is as user 1, who is also in the groups 2 and 3.
/// `$OTHER` is a group of the user's other than the first, if there is one.
fn as_member(p: &Project, set_up_as_root: &str, script: &str) -> Done {
    let script = p.fill(&format!("export OTHER=$(id -G | awk '{{print $NF}}')\n{script}"));
    if !rustix::process::geteuid().is_root() {
        return p.try_host(&script);
    }
    let drop_root = p.fill(&format!(
        "chown 1:1 $ROOT; chown -R 1:1 ~; {set_up_as_root}
        exec setpriv --reuid 1 --regid 1 --groups 2,3 bash -ec \"$0\""
    ));
    let mut command = p.command("unshare");
    finish(command.uid(0).gid(0).args(["--mount", "bash", "-ec", &drop_root, &script]))
}

/// Prints how each way to change an owner ends.
const CHOWNS: &str = r#"
import os, sys
me, mine, other = os.getuid(), os.getgid(), int(sys.argv[1])
open("f", "w"); fd, here = os.open("f", os.O_RDONLY), os.open(".", os.O_RDONLY)
ways = [lambda *ids: os.chown("f", *ids), lambda *ids: os.lchown("f", *ids), lambda *ids: os.fchown(fd, *ids),
        lambda *ids: os.chown("f", *ids, dir_fd=here), lambda *ids: os.chown("absent", *ids)]
for ids in [(0, 0), (0, -1), (-1, 4242), (me, 4242), (4242, mine), (-1, -1), (me, mine), (me, other), (-1, other)]:
    for way in ways:
        try: way(*ids); print(ids, "done")
        except OSError as error: print(ids, error.strerror)
"#;

#[test]
fn chown_ends_as_it_does_with_no_sandbox() {
    let p = Project::new();
    p.write("chowns.py", CHOWNS);
    let script = r#"
        try="python3 - $OTHER"
        $try < chowns.py > $OUTSIDE/bare; rm f; grep -q 'not permitted' $OUTSIDE/bare; grep -q done $OUTSIDE/bare
        stockade run -- $try < chowns.py | diff $OUTSIDE/bare -
        test $(stat -c %g f) = $OTHER; rm f
        stockade run --trace -- $try < chowns.py | diff $OUTSIDE/bare -
        stockade run -c "cd \$TMPDIR; $try" < chowns.py | diff $OUTSIDE/bare -
        stockade run --fork one -c "rm f; $try" < chowns.py | diff $OUTSIDE/bare -"#;
    as_member(&p, "", script).ok();
}

#[test]
fn chown_is_not_permitted_where_no_broker_makes_the_call() {
    let p = Project::new();
    let script = "stockade run --mode full-access --no-record -- chown 0 README.md";
    as_member(&p, "", script).fails("Operation not permitted");
}

#[test]
fn group_of_a_protected_file_stays() {
    let p = Project::new();
    p.write(".envrc", "mine");
    as_member(
        &p,
        "",
        "stockade run -- chgrp $OTHER .envrc || true; test $(stat -c %g .envrc) = $(id -g)",
    )
    .ok();
}

#[test]
fn copies_keep_their_acls_and_tolerate_the_users_other_groups() {
    let p = Project::new();
    let script = r#"
        mkdir d; echo text > d/f; chgrp $OTHER d/f
        setfacl -m u:4242:rw,g:4243:r,u:$(id -u):r d/f; setfacl -m d:u:4242:rx d
        copy='cp -a d $0/cp; rsync -aAX d/ $0/rsync; mkdir $0/tar; tar --acls -cC d . | tar --acls -xpC $0/tar'
        stockade run -- bash -eo pipefail -c "$copy" . 2>&1
        acls() { (cd $1; getfacl -cn . f); }
        acls d | grep -q 4242
        for copy_of in cp rsync tar; do diff <(acls d) <(acls $copy_of); done
        diff <(acls d) <(stockade run -c 'cd d; getfacl -cn . f')
        stockade run -c "bash -eo pipefail -c '$copy; cat \$0/*/f' \$(mktemp -d)" 2>&1"#;
    assert_eq!(as_member(&p, "", script).ok(), "text\ntext\ntext\n");
}

#[test]
fn file_that_is_edited_in_place_keeps_its_group() {
    let script = r#"
        echo 1 | tee sed perl moved > /dev/null; chgrp $OTHER sed perl moved
        edit='sed -i s/1/2/ sed; perl -pi -e s/1/2/ perl; echo 2 > new; mv new moved'
        stockade run -c "$edit"; cat sed perl
        test "$(stat -c %g sed perl moved | xargs)" = "$OTHER $OTHER $(id -g)""#;
    assert_eq!(as_member(&Project::new(), "", script).ok(), "2\n2\n");
}

#[test]
fn ssh_reads_the_systems_settings_and_what_they_include() {
    let p = Project::new();
    p.write("settings", "Include /etc/ssh/ssh_config\n");
    // Only root can make the files. For anyone else, the machine's own have to do.
    let set_up = r#"mount -t tmpfs -o mode=755 own /etc/ssh; cd /etc/ssh; umask 022; mkdir d "el se"
        echo 'Include /etc/ssh/d/*.conf' > ssh_config; echo 'Include "/etc/ssh/el se/port"' > d/a.conf
        echo 'Port 4242' > "el se/port"; echo 'User linked' > user; ln -s ../user d/b.conf; cd $WS"#;
    let script = "for flags in '' '-F settings'; do
        ask=\"ssh $flags -TG example.invalid\"; $ask | grep -E '^(port|user) ' > $OUTSIDE/bare
        stockade run -- $ask | grep -E '^(port|user) ' | diff $OUTSIDE/bare -
    done; cat $OUTSIDE/bare";
    let read = as_member(&p, set_up, script).ok();
    assert!(!rustix::process::geteuid().is_root() || read == "user linked\nport 4242\n", "{read}");
}

#[test]
fn other_file_that_must_be_roots_gets_a_denial_whose_grant_works() {
    let p = Project::new();
    p.write("settings", "IgnoreUnknown *\nInclude /etc/shells\n");
    let run = |flags: &str| {
        as_member(&p, "", &format!("stockade run {flags} -- ssh -F settings -TG example.invalid"))
    };
    if !is_basic() {
        let done = run("");
        assert!(done.err.contains("denied reading /etc/shells (it is root's"), "{done:#?}");
        done.fails("allow it with --isolation basic");
    }
    let done = run("--isolation basic");
    assert!(!done.err.contains("Bad owner") && !done.err.contains("stockade:"), "{done:#?}");
}
