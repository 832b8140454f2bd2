//! Ordinary programs don't notice that the broker makes their calls, or that init traces them.

use crate::fixture::{Project, eventually, patience};

#[test]
fn signals_fail_no_write() {
    // An emulator would do nothing but deliver the timer's signals.
    let interval = (patience(1) / 2000).as_secs_f64().to_string();
    let p = Project::new();
    for script in [
        r#"perl -e '$SIG{CHLD} = sub { 1 while waitpid(-1, 1) > 0 }; for (1..200) { fork or exec "/bin/true"; for (1..10) { open(F, ">f") or die $!; close F } }'"#,
        r#"ruby -e 'trap("CHLD") {}; Thread.new { 200.times { Process.wait spawn("/bin/true") } }.then { |t| (Dir.mkdir "d"; File.rename "d", "e"; Dir.rmdir "e") while t.alive? }'"#,
        r#"python3 -c 'import os, signal
signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(signal.ITIMER_REAL, $INTERVAL, $INTERVAL)
for _ in range(2000): os.mkdir("p"); os.symlink("p", "q"); os.rename("q", "r"); os.unlink("r"); os.rmdir("p")
signal.setitimer(signal.ITIMER_REAL, 0)'"#,
    ] {
        p.run(&[], &script.replace("$INTERVAL", &interval)).ok();
    }
}

#[test]
fn calls_that_really_wait_are_interrupted_and_restarted_as_they_are_bare() {
    let p = Project::new();
    p.write("waits.c", include_str!("waits.c"));
    let bare = p.host("cc -o waits waits.c; mkfifo fifo; ./waits");
    assert_eq!(bare, "write: interrupted\nread: interrupted\nrestarted: done\nignored: done\n");
    // The manual's exception.
    let wanted = match cfg!(target_arch = "aarch64") {
        true => bare.replace("ignored: done", "ignored: interrupted"),
        false => bare,
    };
    assert_eq!(p.run(&[], "./waits").ok(), wanted);
}

#[test]
fn debuggers_and_leak_sanitizer_work() {
    let p = Project::new();
    p.write("leak.c", "#include <stdlib.h>\nint main(void) { for (int i = 0; i < 99; i++) { void *volatile lost = malloc(7); } }");
    p.host("cc -g -o plain leak.c; cc -fsanitize=leak -o leak leak.c");
    let attach = r#"python3 -c 'import ctypes, time; ctypes.CDLL(None).prctl(0x59616d61, ctypes.c_ulong(-1)); open("up", "w"); time.sleep(60)' &
        until rm up 2> /dev/null; do sleep 0.01; done"#;
    for (script, wanted) in [
        ("gdb -q -batch -ex 'break main' -ex run -ex bt ./plain".into(), "main () at leak.c"),
        (format!("{attach}; gdb -q -batch -p $! -ex 'info registers sp'"), "detached"),
        ("strace -f sh -c 'mkdir made; rmdir made'".into(), "\"made\", 0777)"),
        ("./leak || :".into(), "detected memory leaks"),
    ] {
        let output = p.run(&[], &format!("exec 2>&1; {script}")).ok();
        assert!(output.contains(wanted), "{script}: {output}");
    }
}

#[test]
fn parallel_writes_all_land_with_their_own_umask() {
    let p = Project::new();
    let script = "for m in 000 022 027 077; do (umask $m; mkdir $m; for i in {1..200}; do echo > $m/$i; done) & done; wait
        stat -c %a 0*/* | uniq -c | xargs";
    assert_eq!(p.run(&[], script).ok(), "200 666 200 644 200 640 200 600\n");
}

#[test]
fn file_is_closed_once_the_command_has_closed_it() {
    let script = r#"work() { python3 -c 'import fcntl, os, sys
for i in range(300):
    name = f"{sys.argv[1]}-{i}"
    fd = os.open(name, os.O_CREAT | os.O_WRONLY, [0o644, 0o755][i % 2]); os.write(fd, b"x"); os.close(fd)
    i % 2 or os.chmod(name, 0o755)
    try: os.execv(name, [name])
    except OSError as error: assert error.strerror == "Exec format error", error
    with open(sys.argv[1], "a") as lock: fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)' $1 || touch failed; }
        touch {a..f}; for name in {a..f}; do work $name & done; wait; test ! -e failed"#;
    Project::new().run(&[], script).ok();
}

#[test]
fn paths_mean_what_they_do_bare() {
    let p = Project::new();
    p.write("how.py", r#"import ctypes, os
def how(folder, path, resolve):
    made = ctypes.CDLL(None, use_errno=True).syscall(437, folder, path, (ctypes.c_uint64 * 3)(os.O_CREAT | os.O_WRONLY, 0o644, resolve), 24)
    return "ok" if made >= 0 else os.strerror(ctypes.get_errno())
src = os.open("src", os.O_PATH)
print([how(src, *case) for case in [(b"a", 8), (b"../b", 8), (b"/../c", 16), (b"up/d", 4), (b"up/.envrc", 4)]])"#);
    let script = "ln -sfn .. src/up; ln -sfn $PWD/src abs; echo 1 > abs/up/../project/x; echo 2 >> ../../../../../../../..$PWD/x
        exec 3>> x; echo 3 >> /dev/fd/3; echo 4 >> /proc/self/cwd/x; cat x; echo 5 > /dev/stdout | cat; echo x > /proc/self/comm || :";
    assert_eq!(p.run(&[], script).ok(), "1\n2\n3\n4\n5\n");
    let answers = p.run(&[], "python3 how.py").ok();
    assert!(
        answers == p.host("python3 how.py") || answers.matches("not implemented").count() == 5,
        "{answers}"
    );
}

#[test]
fn broker_opens_nothing_that_the_command_could_not() {
    let p = Project::new();
    p.host("echo kept > $OUTSIDE/f; mkdir closed; echo kept > locked; chmod 444 locked; chmod 555 closed");
    let climb = "../../../../../../../../..";
    for abi in ["99", crate::fixture::oldest_abi()] {
        for path in [
            "/proc/1/mem",
            "/proc/1/root$OUTSIDE/f",
            "/dev/stdin",
            "locked",
            "closed/new",
            &format!("{climb}/mask-file"),
            &format!("{climb}/files/new"),
        ] {
            let script = format!(
                "STOCKADE_LANDLOCK_ABI={abi} stockade run -c 'exec 3<> {path}' < $OUTSIDE/f"
            );
            p.try_host(&script).fails_with_one_of(&[
                "Permission denied",
                "No such file",
                "Read-only",
            ]);
        }
        p.host(&format!("STOCKADE_LANDLOCK_ABI={abi} stockade run -c 'exec 3<> open 4<> /dev/null; echo > /dev/stdout' | cat"));
    }
}

#[test]
fn open_that_passes_the_broker_by_changes_no_file() {
    let p = Project::new();
    // The filter leaves a call with this descriptor to Landlock.
    let direct = r#"import ctypes, os
for flags in os.O_WRONLY, os.O_TRUNC: os.write(1, b"%d " % min(0, ctypes.CDLL(None).openat(-0x5354, os.getcwdb() + b"/.envrc", flags)))"#;
    for parent in ["$OUTSIDE", "/dev/shm"] {
        let script = format!(
            "d=$(mktemp -dp {parent}); trap 'rm -r $d' EXIT; cd $d; echo mine > .envrc
            stockade run -- python3 -c '{direct}' 2> /dev/null; cat .envrc
            stockade run -c 'echo > /dev/null; echo x > f; cat f'; python3 -c '{direct}'"
        );
        assert_eq!(p.host(&script), "-1 -1 mine\nx\n0 0 ");
    }
}

#[test]
fn stopped_broker_holds_each_write_and_a_dead_one_allows_none() {
    let p = Project::new();
    let script = "touch ready; echo begun; until test -e go; do :; done; echo waiting; echo x > written; sleep 600; : $TAG";
    let start = || {
        p.start_command(
            p.confined(&[], script).stdout(std::fs::File::create(p.root.join("out")).unwrap()),
        )
    };
    for resumes in [true, false] {
        let run = start();
        eventually("`touch` has had its answers", || !p.read("$ROOT/out").is_empty());
        run.signal("STOP");
        eventually("it has stopped", || {
            p.try_host(&format!("grep -L 'State:.T' /proc/{}/task/*/status", run.0.id()))
                .out
                .is_empty()
        });
        p.write("go", "");
        // Basic isolation's broker is not needed for `test -e`.
        eventually("it has gone on", || p.read("$ROOT/out").contains("waiting"));
        assert!(!p.has("written"));
        run.signal(if resumes { "CONT" } else { "KILL" });
        match resumes {
            true => eventually("it is written", || p.has("written")),
            false => {
                eventually("it is gone", || p.try_host("pgrep -f '[w]aiting.*$TAG'").code == 1)
            }
        }
        assert_eq!(p.has("written"), resumes);
        drop(run);
        p.host("rm -f go written");
    }
}

#[test]
fn report_says_when_init_may_not_trace() {
    let p = Project::new();
    let missing = |tracer: &str| p.host(&format!("{tracer} stockade run --json -c 'echo x > f'"));
    assert!(!missing("").contains("interrupted calls"));
    assert!(missing("strace -f -o /dev/null").contains("restart of interrupted calls"));
}

/// Each line of Python ends as it does bare, and changes the same.
#[track_caller]
fn same_as_bare(lines: &str) {
    let p = Project::new();
    p.write("calls.py", include_str!("transparency/calls.py"));
    p.write("lines", lines);
    let script = "python3 calls.py < lines";
    let (confined, bare) = (p.run(&[], script).ok(), p.host(script));
    assert_eq!(confined.lines().count(), lines.lines().count(), "{confined}");
    for (confined, bare) in confined.lines().zip(bare.lines()) {
        // There is no `openat2` under basic isolation, or with an old Landlock.
        if !confined.starts_with("openat2") || !confined.contains(" ENOSYS ") {
            assert_eq!(confined, bare);
        }
    }
}

#[test]
fn ref_that_is_renamed_to_its_own_name_stays() {
    let p = Project::new();
    p.host("git init -q; git -c user.name=a -c user.email=a@b commit -q --allow-empty -m a; git branch kept");
    let script = r#"for f in .git/HEAD .git/refs/heads/kept; do perl -e 'rename $ARGV[0], $ARGV[0] or die $!' $f; done"#;
    p.run(&[], script).ok();
    assert_eq!(p.host("git rev-parse HEAD"), p.host("git rev-parse kept"));
}

#[test]
fn slash_after_a_name_follows_no_symlink() {
    same_as_bare(
        "rename('link/', 'new')
        rename('folder/up/', 'new')
        rename('empty', 'link/')
        rename('folder/', 'new/')
        unlink('file/')
        rmdir('link/')",
    );
}

fn wait_in(call: &str) -> String {
    let p = Project::new();
    p.write("waits.py", include_str!("transparency/waits.py"));
    let most = patience(30).as_secs();
    p.run(&[], &format!("timeout -s KILL {most} python3 waits.py {call}")).ok()
}

#[test]
fn another_threads_signal_fails_no_call_that_waits() {
    assert_eq!(wait_in("fifo"), "done\n");
}

#[test]
fn signal_interrupts_a_call_that_waits_on_a_socket() {
    assert_eq!(wait_in("send"), "interrupted\ndone 1\n");
    for family in ["unix", "tcp"] {
        assert_eq!(wait_in(family), "interrupted\ndone False\n");
    }
}

#[test]
fn open_that_finds_no_free_descriptor_empties_no_file_and_takes_no_name() {
    same_as_bare(
        "open_with_full_table('file', O_WRONLY | O_TRUNC)
        open_with_full_table('new', NEW | O_EXCL)
        open_with_full_table('new', O_RDWR | O_CREAT | O_EXCL)",
    );
}

#[test]
fn relative_path_starts_from_a_folder_that_is_moving_or_gone() {
    same_as_bare(
        "chdir('empty'); rmdir('../empty'); mkdir('../new'); open('../new/file', NEW)
        makedirs('a/b'); chdir('a/b'); rmdir('../b'); rmdir('../../a'); mkdir('../../new')",
    );
    let script = r#"mkdir a; (cd a; touch ../ready; exec python3 -c 'import os
for i in range(300): os.mkdir(f"d{i}"); open(f"f{i}", "x").close(); open(f"f{i}").close()') &
        until test -e ready; do sleep 0.01; done
        perl -e 'rename "a", "b" and rename "b", "a" while kill 0, $ARGV[0]' $! & wait %1"#;
    Project::new().run(&[], script).ok();
}

#[test]
fn flags_and_modes_mean_what_they_do_bare() {
    same_as_bare(
        "open('file', O_PATH | O_RDWR | O_TRUNC)
        open('link', O_TMPFILE | O_WRONLY | O_NOFOLLOW)
        fchmod(HERE, 0o750)
        checked(LIBC.utimensat(HERE, b'file', None, 4))
        checked(LIBC.linkat(HERE, b'file', HERE, b'new', 1))
        checked(LIBC.renameat2(HERE, b'file', HERE, b'fifo', 3))
        mknod('new', 0o170644)
        truncate('fifo', 0)
        bind_with_mode('new', 0o600)
        openat2(b'folder/from-root', NEW, 0o644, IN_ROOT)
        openat2(b'folder/up', NEW, 0o644, BENEATH)
        openat2(b'folder/from-root', NEW, 0o644, BENEATH)
        openat2(b'/proc/self/cwd/new', NEW, 0o644, NO_MAGICLINKS)
        openat2(b'file', O_WRONLY | O_TRUNC, 0o644, 0)
        openat2(b'new', NEW | 1 << 60, 0o644, 0)
        openat2(b'new', NEW, 0o644, 0, size=8)",
    );
}
