//! Secrets that the host creates or changes during a run.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;

use super::KEY;
use crate::fixture::{Background, Project, eventually, is_basic, repeats};
use crate::undo::{resume, start_paused};

/// Reads `.env` and each file that inotify names, until that is `end`.
const RELOADER: &str = "import ctypes, os, struct
libc = ctypes.CDLL(None)
queue = libc.inotify_init()
libc.inotify_add_watch(queue, b'src', 0x3ca)
print('watching', flush=True)
while True:
    events = os.read(queue, 4096)
    while events:
        length = struct.unpack_from('4I', events)[3]
        name, events = events[16:16 + length].rstrip(bytes(1)), events[16 + length:]
        if name == b'end': exit()
        for each in b'.env', name:
            try: os.write(1, open(b'src/' + each, 'rb').read())
            except OSError: pass
        print('read', flush=True)
";

#[test]
fn a_reloader_reads_no_save_of_a_secret() {
    for (before, inside, save) in [
        ("echo K=old > src/.env", ":", "echo K=CANARY > $OUTSIDE/t; mv $OUTSIDE/t src/.env"),
        ("echo K=old > src/.env", ":", "mv src/.env src/.env~; echo K=CANARY > src/.env"),
        ("echo K=old > src/.env", ":", "echo K=CANARY > src/.env.qwerty; mv src/.env{.qwerty,}"),
        (":", ":", "rm -f src/.env; echo K=CANARY > src/.env"),
        (":", "echo K= > src/.env", "echo K=CANARY > src/.env"),
    ] {
        let project = Project::new();
        project.write("reloader.py", RELOADER);
        project.host(before);
        let mut command =
            project.confined(&[], &format!("{inside}; sleep 0.1; python3 reloader.py"));
        let mut run =
            Background(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        let (mut output, mut text) = (BufReader::new(run.0.stdout.take().unwrap()), String::new());
        output.read_line(&mut text).unwrap();
        // The next save waits for the read, since one at the same instant is polling.
        for round in 0..repeats("STOCKADE_TEST_SAVES", 20) {
            project
                .host(&format!("{save}; echo seen {round} > $OUTSIDE/m; mv $OUTSIDE/m src/mark"));
            let seen = format!("seen {round}\n");
            while output.read_line(&mut text).unwrap() > 0 && !text.ends_with(&seen) {}
        }
        project.host("touch src/end");
        output.read_to_string(&mut text).unwrap();
        assert!(text.contains("seen"));
        assert_eq!(text.matches("CANARY").count(), 0, "{save}");
    }
}

#[test]
fn a_watcher_hears_nothing_until_a_slow_save_has_ended() {
    let watcher = "import ctypes, os
libc = ctypes.CDLL(None)
queue = libc.inotify_init()
libc.inotify_add_watch(queue, b'src', 0x3ca)
open('ready', 'w')
os.read(queue, 4096)
os.system('cat src/.env > seen 2> /dev/null')";
    let new = "printf 'PORT=2\\nKEY=CANARY\\n'";
    for save in [
        format!("rm .env; sleep 0.2; {new} > .env"),
        format!("{new} > .env.tmp; sleep 0.2; mv .env.tmp .env"),
        format!("exec 3> sedAb3xYz; {new} >&3; sleep 0.2; mv sedAb3xYz .env 3>&-"),
    ] {
        let project = Project::new();
        project.write("watcher.py", watcher);
        project.host("echo PORT=1 > src/.env");
        let run = project.start(&["--timeout", "60"], "python3 watcher.py");
        project.host(&format!("cd src; {save}"));
        assert_eq!(run.code(), Some(0), "{save}");
        let seen = project.read("seen");
        assert!(!seen.contains("CANARY"), "{save}");
        // There the broker judges each read, so no event has to wait.
        if !is_basic() {
            assert_eq!(seen, "PORT=2\nKEY=stockade-stand-in\n", "{save}");
        }
    }
}

#[test]
fn what_the_host_adds_is_hidden_and_what_it_checks_out_is_not() {
    let project = Project::new();
    project.host(
        "echo .env > .gitignore; git add -A; git commit -qm a; git switch -qc other
        echo fixture > a.pem; git add a.pem; git commit -qm b; git switch -q -",
    );
    let script = "echo mine > own.key; pause
        until grep -qs stand-in new/deep/.env && ! cat src/deploy src/b.key | grep -q . && cat a.pem; do sleep 0.01; done
        ! mv src/b.key c && grep -q mine own.key";
    let run = start_paused(&project, "go", &format!("exec 2> /dev/null; {script}"));
    project.host(&format!("mkdir -p new/deep; echo K=CANARY | tee new/deep/.env > src/b.key; {KEY} > src/deploy; git switch -q other"));
    resume(&project, "go", run);
}

#[test]
fn a_saves_temporary_file_is_forgotten_once_it_is_renamed() {
    let project = Project::new();
    project.host("echo K=old > .env");
    let run = start_paused(&project, "go", "pause; ! grep -s CANARY .env");
    let is_remembered = || {
        !project.host("grep -ls qwerty ~/.local/state/stockade/*/*/hidden || :").trim().is_empty()
    };
    project.host("echo K=CANARY > .env.qwerty");
    eventually("it is hidden", is_remembered);
    project.host("mv .env.qwerty .env");
    eventually("it is forgotten", || !is_remembered());
    resume(&project, "go", run);
}

#[test]
fn a_command_reopens_its_own_deleted_dotenv_file() {
    let script = "echo K=mine > .env; exec 3< .env; rm .env; cat /dev/fd/3";
    assert_eq!(Project::new().run(&[], script).ok(), "K=mine\n");
}

#[test]
fn long_runs_share_their_watches_and_each_hides_a_deep_secret() {
    let project = Project::new();
    project.host("mkdir -p src/{1..30}/{1..20} node_modules/{1..300}");
    let script = "pause; until ! cat src/30/20/a.key; do sleep 0.01; done 2> /dev/null > /dev/null";
    let mut runs =
        Vec::from_iter(["a", "b", "c"].map(|name| (name, start_paused(&project, name, script))));
    let watches = |runs: &[(&str, Background)]| -> usize {
        let ids = Vec::from_iter(runs.iter().map(|it| it.1.0.id().to_string())).join(" ");
        let count = format!(
            "for id in {ids}; do cat /proc/$id/fdinfo/* || :; done 2>&- | grep -c ^inotify || :"
        );
        project.host(&count).trim().parse().unwrap()
    };
    eventually("the tree is watched", || watches(&runs) > 630);
    assert!(watches(&runs) < 900);
    drop(runs.remove(0));
    eventually("another run watches it", || watches(&runs) > 630);
    project.write("src/30/20/a.key", "CANARY");
    runs.into_iter().for_each(|(name, run)| resume(&project, name, run));
}

#[test]
fn a_watch_on_a_hidden_file_itself_hears_of_a_save() {
    let project = Project::new();
    project.host("echo PORT=1 > .env");
    let watch = "fs.watch('.env', () => fs.readFileSync('.env') == 'PORT=2\\n' && process.exit())";
    let run = project.start(
        &["--timeout", "20"],
        &format!("node -e \"{watch}; fs.writeFileSync('ready', '')\""),
    );
    project.host("echo PORT=2 > .env");
    assert_eq!(run.code(), Some(0));
}

#[test]
fn an_edit_is_hidden_until_the_host_commits_it() {
    let project = Project::new();
    project.host("echo old > a.key; git add -A; git commit -qm a");
    let script = "exec 2> /dev/null; pause; while cat a.key > /dev/null; do sleep 0.01; done
        touch hidden; until grep -q new a.key; do sleep 0.01; done";
    let run = start_paused(&project, "go", script);
    project.host("echo new > a.key");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            eventually("it is hidden", || project.has("hidden"));
            project.host("git commit -qam b");
        });
        resume(&project, "go", run);
    });
}

#[test]
fn a_run_goes_on_through_saves_whose_files_are_gone_in_an_instant() {
    let project = Project::new();
    project.host("echo K=old > .env");
    let run =
        start_paused(&project, "go", "pause; until grep -qs stand-in .env; do sleep 0.01; done");
    let [file, new, old] = [".env", ".env.tmp", ".env~"].map(|name| project.ws.join(name));
    for _ in 0..300 {
        std::fs::write(&new, "K=CANARY").unwrap();
        std::thread::sleep(std::time::Duration::from_micros(100));
        std::fs::rename(&file, &old).and_then(|()| std::fs::rename(&new, &file)).unwrap();
        std::fs::remove_file(&old).unwrap();
    }
    resume(&project, "go", run);
}
