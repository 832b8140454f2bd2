//! Real git behind the wrapper that it gets where its config file can't be replaced.

use stockade_guard::Guard;

use crate::fixture::{Fixture, NOTHING, NoRemote};

/// Runs `script` behind the wrapper, and gives its output and the settings that were dropped.
#[track_caller]
fn wrapped(fixture: &mut Fixture, script: &str) -> (String, Vec<String>) {
    fixture.scope.has_broker = false;
    let mut guard = Guard::prepare(&fixture.scope).unwrap();
    let wrapper = guard.wrap_git().unwrap().unwrap();
    guard.arm(std::sync::Arc::new(NoRemote), None).unwrap();
    let (programs, socket) = (wrapper.programs.display(), wrapper.socket.display());
    // Git replaces a file that it writes itself. While this one is open, no other gets its number.
    let _open = std::fs::File::open(fixture.path(".git/config")).unwrap();
    let inode = fixture.sh("ls -i .git/config");
    let output = fixture.sh(&format!(
        "mkdir -p $ROOT/tmp; export PATH={programs}:$PATH STOCKADE_GIT_SOCKET={socket} TMPDIR=$ROOT/tmp\n{script}"
    ));
    let denials = guard.finish(&[], false).unwrap().denials;
    assert_eq!(fixture.sh("ls -i .git/config; ls $ROOT/tmp"), inode);
    assert!(!wrapper.socket.exists());
    (output, denials.into_iter().map(|denial| denial.target).collect())
}

#[test]
fn config_remote_add_and_push_with_upstream_take_effect_at_once() {
    let mut fixture = Fixture::new("git init -q --bare ../far.git; git branch side");
    let script = r#"git config user.name 'A "B" C'; git -C src remote add origin "$ROOT/far.git"
        git push -qu origin main; git push -q origin side:topic; git switch -q topic; git branch -qd side
        git log -1 --format=%an; commit; git log -1 --format=%an; git push -q; git status -sb"#;
    let (output, dropped) = wrapped(&mut fixture, script);
    assert_eq!(output, "Test\nA \"B\" C\n## topic...origin/topic");
    assert_eq!(dropped, NOTHING);
    assert_eq!(fixture.sh("git fsck; git rev-parse --abbrev-ref main@{u}"), "origin/main");
}

#[test]
fn setting_that_would_run_on_the_host_never_reaches_the_file() {
    let mut fixture = Fixture::new("git remote add origin https://a.test/r");
    let before = fixture.sh("cat .git/config");
    let script = r#"git config core.fsmonitor ./x 2>&1; git remote set-url origin 'ext::sh x'
        send() { printf "$1" "$PWD/.git" | git credential-cache --socket "$STOCKADE_GIT_SOCKET" get; }
        send '\0%s\0\0[alias]\nst = !x\n'; send '\0%s\0\0[\n'; send '%s'; send '\0%s/../..\0'"#;
    let (output, dropped) = wrapped(&mut fixture, script);
    assert_eq!(
        output,
        "stockade: not a safe git setting, so it was dropped: core.fsmonitor\n\
         dropped alias.stit would not be valid"
    );
    assert_eq!(dropped[..3], ["core.fsmonitor", "remote.origin.url", "alias.st"]);
    assert_eq!(fixture.sh("cat .git/config"), before);
}

#[test]
fn hooks_includes_and_other_repositories_work_as_without_it() {
    let mut fixture = Fixture::new(
        r#"git init -q --bare ../far.git; git remote add origin ../far.git
        printf '[a]\nb = included\n' > .more; git config include.path ../.more; git config core.hooksPath hooks
        mkdir hooks; cat > hooks/pre-push <<'END'
#!/bin/sh
echo "$1 ${GIT_COMMON_DIR-none} $(git config core.hooksPath) $(git config c.d)" > "$ROOT/ran"; exit $FAIL
END
        chmod +x hooks/pre-push"#,
    );
    let script = r#"FAIL=1 git push -qu origin main 2> /dev/null || echo stopped
        git -c c.d=given push -qu origin main; cat $ROOT/ran; git config a.b
        git init -q new; git -C new config alias.st status; git -C new config alias.st
        git config no.such || echo "status $?"; git --version > /dev/null"#;
    let (output, dropped) = wrapped(&mut fixture, script);
    assert_eq!(output, "stopped\norigin none hooks given\nincluded\nstatus\nstatus 1");
    assert_eq!(dropped, NOTHING);
}

#[test]
fn branches_and_linked_work_trees_stay_consistent() {
    let mut fixture =
        Fixture::new("git branch packed; git pack-refs --all; git worktree add -q ../linked");
    let script = r#"git branch -q -t topic main; git switch -q topic; git branch -m renamed; git branch -qD packed
        git checkout -qB renamed; git switch -q main; git switch -q renamed; git branch --format '%(HEAD)%(refname:short)'
        git switch -q linked 2> /dev/null || echo taken; git -C ../linked switch -q renamed 2> /dev/null || echo taken"#;
    let (output, dropped) = wrapped(&mut fixture, script);
    assert_eq!(output, "linked\n main\n*renamed\ntaken\ntaken");
    assert_eq!(dropped, NOTHING);
    let state = "git fsck; git status -sb; git for-each-ref --format '%(refname:short)'";
    assert_eq!(fixture.sh(state), "## renamed...main\nlinked\nmain\nrenamed");
}

#[test]
fn submodule_can_be_set_up() {
    let mut fixture = Fixture::new(
        "git config --global protocol.file.allow always; git clone -q . ../library
        git submodule -q add ../library; commit; git submodule -q deinit library; rm -rf .git/modules",
    );
    let (_, dropped) = wrapped(&mut fixture, "git submodule -q update --init");
    assert_eq!(dropped, NOTHING);
    assert_eq!(
        fixture.sh("git -C library status -s; git submodule status | cut -c1 | tr ' ' +"),
        "+"
    );
}

#[test]
fn another_wrapper_ahead_of_it_is_called_once() {
    let mut fixture = Fixture::new("true");
    let script = r#"mkdir ../bin; printf '#!/bin/sh\n[ -z "$CALLED" ] && CALLED=1 exec %s "$@"' "$(command -v git)" > ../bin/git
        chmod +x ../bin/git; PATH=$PWD/../bin:$PATH; git config user.name Other; git config user.name"#;
    assert_eq!(wrapped(&mut fixture, script).0, "Other");
}
