//! `run --session` with no terminal, whose later calls find their sandbox built.

use std::os::unix::process::CommandExt;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::fixture::{Background, Done, Project, eventually};

const ONE: &[&str] = &["--session", "one"];
const SOCKET: &str = "find ~/.local/state/stockade/standby -type s";

/// Whether a run's sandbox was built before `time`. Its id begins with that moment.
pub fn was_built_before(report: &Value, time: SystemTime) -> bool {
    let digit = |it| "0123456789ABCDEFGHJKMNPQRSTVWXYZ".find(it).unwrap() as u64;
    let id = report["id"].as_str().unwrap();
    let millis = id[..10].chars().fold(0, |sum, it| sum * 32 + digit(it));
    SystemTime::UNIX_EPOCH + Duration::from_millis(millis + 1) <= time
}

/// Gives the standby time to build, and returns when that began.
fn pause() -> SystemTime {
    std::thread::sleep(Duration::from_millis(100));
    SystemTime::now()
}

/// Returns when the next such call should find its sandbox built.
fn warm_up(project: &Project, flags: &[&str]) {
    eventually("a sandbox is built ahead", || {
        let before = pause();
        was_built_before(&project.report(flags, "true"), before)
    });
    pause();
}

/// A call that is waiting for the standby. Its only child has none.
fn start_through_standby(project: &Project, script: &str) -> Background {
    warm_up(project, ONE);
    let call = project.start_command(project.confined(ONE, script).process_group(0));
    let children = |of: &str| project.host(&format!("cat /proc/{}/task/*/children", of.trim()));
    let own = call.0.id().to_string();
    eventually("it can tell its group's signals", || !children(&own).is_empty());
    assert_eq!(children(&children(&own)), "");
    call
}

fn state_of(project: &Project, call: &Background) -> String {
    project.host(&format!("cut -d' ' -f3 /proc/{}/stat", call.0.id()))
}

#[test]
fn ordinary_edits_keep_the_sandbox_that_was_built_ahead() {
    let project = Project::new();
    project.write(".env", "KEY=canary");
    warm_up(&project, ONE);
    let edit = "echo two > src/a.txt; echo new > src/b~; mv src/b~ src/b.txt; rm -f README.md";
    eventually("a call after an edit has such a sandbox", || {
        let before = pause();
        project.host(edit);
        let report = project.report(ONE, "cat src/a.txt src/b.txt; ! grep canary .env");
        assert_eq!(Done::of_report(&report).ok(), "two\nnew\n");
        assert_eq!(report["changes"], serde_json::json!([]));
        was_built_before(&report, before)
    });
}

#[test]
fn what_changes_while_a_sandbox_waits_holds_for_its_call() {
    let project = Project::new();
    project.host("echo old > src/.env; echo plain > target; ln -s target .env.local; touch notes");
    project.host("git config include.path ../shared.txt");
    let key = concat!("-----BEGIN RSA PRIVATE", " KEY-----\\ncanarycanary");
    for (change, path) in [
        ("echo canary > .env", ".env"),
        ("echo canary > new; mv new src/.env", "src/.env"),
        ("echo canary > new; mv new target", "target"),
        ("mkdir -p a/b; echo canary > a/b/id_rsa", "a/b/id_rsa"),
        (&format!("printf -- '{key}' > src/pasted.txt"), "src/pasted.txt"),
        (&format!("printf -- '{key}' >> src/a.txt"), "src/a.txt"),
        ("printf '[http]\\nextraHeader = Authorization: canary' > shared.txt", "shared.txt"),
        ("echo canary > notes; echo 'files.deny = [\"*otes\"]' > stockade.toml", "notes"),
        ("echo canary > src/notes", "src/notes"),
    ] {
        warm_up(&project, ONE);
        project.host(change);
        assert!(project.read(path).contains("canary"));
        let report = project.report(ONE, &format!("cat {path}"));
        assert!(!Done::of_report(&report).out.contains("canary"), "{change}: {report:#}");
    }
    project.write("$OUTSIDE/a", "granted");
    for (allow, code) in [(&["allow"][..], 0), (&["allow", "--remove"], 1)] {
        warm_up(&project, ONE);
        project.cli(&[allow, &["read", "$OUTSIDE"]].concat()).ok();
        assert_eq!(project.report(ONE, "cat $OUTSIDE/a")["exit_code"], code);
    }
}

#[test]
fn secret_in_a_file_system_that_is_mounted_meanwhile_is_hidden() {
    let project = Project::new();
    project.require_namespaces();
    let call = "stockade run --session one --idle 2s -c";
    let script = format!(
        "mount --make-rshared /; for round in 1 2 3; do {call} true; sleep 0.2; done
        mount -t tmpfs new src; echo plain > src/a; echo canary > src/id_rsa; {call} 'cat src/*'"
    );
    project.write("$OUTSIDE/script", &script);
    let done = project.try_host("unshare -rm bash -e $OUTSIDE/script");
    assert_eq!(done.out, "plain\n");
    done.hides("canary");
}

#[test]
fn each_call_has_its_own_variables_and_keeps_them_out_of_the_trail() {
    let project = Project::new();
    let call = |variables: &str, script: &str| -> Value {
        pause();
        let line =
            format!("{variables} stockade run --session one --env MINE --json -c '{script}'");
        serde_json::from_str(&project.host(&line)).unwrap()
    };
    for value in ["a", "a", "b", "c"] {
        let report = call(&format!("MINE={value} CFLAGS=-{value}"), "echo -n $MINE$CFLAGS");
        assert_eq!(report["stdout"]["text"], format!("{value}-{value}"));
    }
    eventually("one that a command doesn't get leaves the sandbox ready", || {
        let before = pause();
        let report = call("MINE=c CFLAGS=-c API_TOKEN=canary-1234", ": canary-1234");
        assert!(report["withheld"].as_array().unwrap().contains(&"API_TOKEN".into()));
        was_built_before(&report, before)
    });
    assert!(!project.cli(&["audit", "--json"]).ok().contains("canary-1234"));
}

#[test]
fn command_inherits_from_its_own_caller() {
    let project = Project::new();
    let show = "umask; ulimit -Sn; nice; trap -p HUP PIPE";
    let callers = ["umask 077", "ulimit -Sn 300", "renice -n 19 $$", "trap '' HUP", "trap '' PIPE"];
    for caller in callers.into_iter().flat_map(|it| [":", it]) {
        let through = |start| format!("{caller} > /dev/null; exec {start} bash -c '{show}'");
        let bare = project.host(&through(""));
        for _ in 0..2 {
            pause();
            assert_eq!(project.host(&through("stockade run --session one --")), bare, "{caller}");
        }
    }
}

#[test]
fn signals_stops_and_a_kill_pass_through_the_caller() {
    let project = Project::new();
    let trapping = "trap 'exit 9' TERM; touch ready; sleep 100 & wait";
    let call = start_through_standby(&project, trapping);
    // Meanwhile the standby is busy.
    assert_eq!(project.run(ONE, "echo beside").ok(), "beside\n");
    call.signal("TERM");
    assert_eq!(call.code(), Some(9));

    let call =
        start_through_standby(&project, "touch ready; until test -e go; do sleep 0.02; done");
    call.signal("TSTP");
    eventually("the caller has stopped", || state_of(&project, &call) == "T\n");
    project.write("go", "");
    call.signal("CONT");
    assert_eq!(call.code(), Some(0));

    let call = start_through_standby(
        &project,
        "echo 1 > made; exec 3> lock; flock 3; touch ready; sleep 600",
    );
    call.signal("KILL");
    project.host("flock -w 30 lock true");
    eventually("its changes can be undone", || {
        project.cli(&["undo"]).code == 0 && !project.has("made")
    });
}

#[test]
fn signal_for_the_callers_group_reaches_the_commands_children() {
    let project = Project::new();
    let child =
        "trap 'echo child; exit' USR1; touch ready; until test -e go; do sleep 0.02 || :; done";
    for (sign, heard) in [("", "parent\n"), ("-", "child\nparent\n")] {
        let script = format!("exec > heard; trap 'echo parent' USR1; bash -c \"{child}\"; :");
        let call = start_through_standby(&project, &script);
        project.host(&format!("kill -USR1 -- {sign}{}", call.0.id()));
        if sign.is_empty() {
            pause();
            project.write("go", "");
        }
        assert_eq!((call.code(), &*project.read("heard")), (Some(0), heard));
        project.host("rm -f go");
    }
}

#[test]
fn signal_that_ends_a_shells_call_ends_its_program_too() {
    let project = Project::new();
    let script = "sh -c 'exec 3> lock; flock 3; touch ready; exec sleep 600'; :";
    for _ in 0..2 {
        let call = project.start_command(&mut project.stockade(&[
            "run",
            "--session=one",
            "--shell=m",
            "-c",
            script,
        ]));
        call.signal("TERM");
        assert_eq!(call.code(), Some(143));
        project.host("flock -w 30 lock true");
        warm_up(&project, ONE);
    }
}

#[test]
fn first_calls_of_a_shell_can_race_and_have_sigchld_ignored() {
    let project = Project::new();
    let call = "(trap '' CHLD; exec stockade run --session s$n --idle 1s --shell m -c 'exit 3') || echo $?";
    let codes = project
        .host(&format!("for n in 1 2 3; do for _ in 1 2 3 4; do {{ {call}; }} & done; wait; done"));
    assert_eq!(codes, "3\n".repeat(12));
}

#[test]
fn output_goes_to_its_own_caller_alone() {
    let project = Project::new();
    for _ in 0..2 {
        warm_up(&project, ONE);
        project.host("stockade run --session one --json -c 'seq 50000' | true");
        assert_eq!(project.host("stockade run --session one -c yes | head -1"), "y\n");
        let done =
            project.try_host("echo in | stockade run --session one -c 'cat; echo e >&2; exit 7'");
        assert_eq!((done.code, &*done.out, &*done.err), (7, "in\n", "e\n"));
        project.run(&["--session", "one", "--cwd", "absent"], "true").refused("absent");
    }
}

#[test]
fn waiting_sandbox_gives_up_the_cache_layer() {
    let project = Project::new();
    project.write("../.cache/pip/a", "");
    let add = "echo -n x >> ~/.cache/pip/a; cat ~/.cache/pip/a";
    for (count, flags) in [ONE, &[], ONE, &["--session", "two"], ONE, &[]].into_iter().enumerate() {
        assert_eq!(project.run(flags, add).ok(), "x".repeat(count + 1));
    }
    warm_up(&project, ONE);
    assert!(!project.cli(&["cache", "clear"]).err.contains("left alone"));
    assert_eq!(project.run(ONE, add).ok(), "x");
}

#[test]
fn standby_ends_with_its_session() {
    let project = Project::new();
    warm_up(&project, ONE);
    assert_ne!(project.host(SOCKET), "");
    project.run(&["--session", "one", "--idle", "10ms"], "touch /tmp/$TAG-note").ok();
    eventually("it has ended", || project.host(SOCKET).is_empty());
    assert!(!project.has("/tmp/$TAG-note"));
}

#[test]
fn confined_caller_gets_nothing_run_by_the_standby() {
    let project = crate::restricted::project();
    let call = "stockade run --session one -c 'grep Seccomp_filters /proc/self/status'";
    warm_up(&project, ONE);
    let usual = project.host(call);
    let filtered = project.host(&format!("forbid ptrace {call}"));
    let count = |line: &str| line.split_whitespace().nth(1).unwrap().parse::<u32>().unwrap();
    assert_eq!(count(&filtered), count(&usual) + 1);
}
