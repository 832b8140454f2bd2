use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use stockade_workspace::Guard;

use crate::fixture::{Fixture, NOTHING};
use crate::obeyed::BRANCHES;

/// Serves the watch until `done` holds for the paths that were mounted again.
#[track_caller]
fn serve(guard: &mut Guard, mut done: impl FnMut(&[PathBuf]) -> bool) {
    let (mut remounted, deadline) = (Vec::new(), Instant::now() + Duration::from_secs(30));
    loop {
        let pause = Timespec { tv_sec: 0, tv_nsec: 5_000_000 };
        if poll(&mut [PollFd::new(&guard.watch().unwrap(), PollFlags::IN)], Some(&pause)).unwrap()
            > 0
        {
            let mut reapply = |protection: &stockade_workspace::Protection| {
                remounted.push(protection.path.clone());
                Ok(())
            };
            guard.on_events(&mut reapply).unwrap();
        } else if done(&remounted) {
            return;
        }
        assert!(Instant::now() < deadline, "the watch never acted");
    }
}

fn watched(fixture: &Fixture) -> Guard {
    let mut guard = fixture.begin();
    serve(&mut guard, |_| true);
    guard
}

#[test]
fn a_replaced_secret_is_masked_again_wherever_its_folder_went() {
    let fixture = Fixture::new("mkdir a; echo s | tee .env > a/.env");
    let mut guard = fixture.begin();
    fixture.sh("echo t > new; mv new .env; mv a b");
    serve(&mut guard, |remounted| remounted == [fixture.path(".env")]);
    fixture.sh("mkdir node_modules; mv b node_modules/c");
    serve(&mut guard, |_| true);
    fixture.sh("echo t > new; mv new node_modules/c/.env");
    serve(&mut guard, |remounted| remounted == [fixture.path("node_modules/c/.env")]);
    guard.finish(&[]).unwrap();
    assert_eq!(fixture.hidden(), [".env", "node_modules/c/.env"]);
}

#[test]
fn plants_are_taken_while_the_command_runs() {
    let fixture = Fixture::new("echo mine > .envrc; commit");
    let mut guard = fixture.begin();
    fixture.sh("echo early > .mcp.json");
    serve(&mut guard, |_| !fixture.path(".mcp.json").exists());
    fixture.sh("git init -q a/b/sub; echo new > .envrc");
    serve(&mut guard, |_| fixture.sh("cat .envrc") == "mine");
    fixture.sh("plant a/b/sub/.git/hooks/pre-commit; printf '[core]\\npager = x\\n' >> a/b/sub/.git/config");
    serve(&mut guard, |_| {
        fixture
            .try_sh("cd a/b/sub; test -e .git/hooks/pre-commit || git config core.pager")
            .status
            .code()
            == Some(1)
    });
    assert_eq!(
        fixture.targets(guard.finish(&[]).unwrap()),
        [".envrc", ".mcp.json", "a/b/sub/.git/hooks/pre-commit", "core.pager"]
    );
}

#[test]
fn plant_deep_in_a_large_tree_is_taken_while_the_command_runs() {
    let fixture = Fixture::new("mkdir -p $(seq 300) a/b/c");
    let mut guard = watched(&fixture);
    for plant in ["a/b/c/.envrc", "a/b/.mcp.json"] {
        fixture.sh(&format!("echo planted > {plant}"));
        serve(&mut guard, |_| !fixture.path(plant).exists());
    }
}

#[test]
fn the_hosts_replacement_is_trusted_and_a_write_before_the_new_mask_is_not() {
    let fixture = Fixture::new("echo old > .envrc");
    let mut guard = watched(&fixture);
    fixture.sh("git config core.editor vi; echo mine > new; mv new .envrc");
    serve(&mut guard, |remounted| remounted.len() == 2);
    fixture.sh("git config user.name Host; printf '[core]\\npager = x\\n' >> .git/config; cp .envrc new; mv new .envrc; echo x >> .envrc");
    serve(&mut guard, |remounted| remounted.len() == 4);
    assert_eq!(
        fixture.sh(
            "git config core.editor; git config user.name; git config core.pager || cat .envrc"
        ),
        "vi\nHost\nmine"
    );
    assert_eq!(fixture.targets(guard.finish(&[]).unwrap()), [".envrc", "core.pager"]);
}

#[test]
fn a_program_set_before_the_watch_began_is_dropped() {
    let fixture = Fixture::new("");
    assert_eq!(
        fixture.run_beside("", "git config pull.ff only; git config core.fsmonitor x"),
        ["core.fsmonitor"]
    );
    assert_eq!(fixture.sh("git config pull.ff"), "only");
}

#[test]
fn a_name_that_the_host_frees_is_no_longer_trusted() {
    let fixture = Fixture::new("git init -q sub");
    let mut guard = watched(&fixture);
    fixture.sh("rm -r .git/hooks; rm -rf sub");
    serve(&mut guard, |_| true);
    fixture.sh("plant .git/hooks/pre-commit; git init -q sub; plant sub/.git/hooks/pre-commit");
    assert_eq!(
        fixture.targets(guard.finish(&[]).unwrap()),
        [".git/hooks/pre-commit", "sub/.git/hooks/pre-commit"]
    );
}

#[test]
fn git_at_work_is_not_disturbed() {
    let fixture = Fixture::new(BRANCHES);
    let mut guard = watched(&fixture);
    let script = "for i in 1 2 3 4 5; do git switch -q other; git switch -q bare; git switch -q main
        git clone -q . c$i; git worktree add -q w$i; git -C c$i -c protocol.file.allow=always submodule -q add $PWD s
        git -C c$i remote rename origin up; git -C c$i mv s t; done
        git rebase -q -x 'sleep 0.1' -x 'touch done' HEAD~; test -e done";
    std::thread::scope(|scope| {
        let command = scope.spawn(|| fixture.sh(script));
        serve(&mut guard, |_| command.is_finished());
    });
    assert_eq!(fixture.targets(guard.finish(&[]).unwrap()), NOTHING);
}

#[test]
fn a_flood_of_events_hides_nothing() {
    let fixture = Fixture::new("echo s > .env; touch a");
    let mut guard = watched(&fixture);
    let queue: usize = std::fs::read_to_string("/proc/sys/fs/inotify/max_queued_events")
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    for (from, to) in [("a", "b"), ("b", "a")].into_iter().cycle().take(queue / 2 + 2) {
        std::fs::rename(fixture.path(from), fixture.path(to)).unwrap();
    }
    fixture.sh("echo t > new; mv new .env; mkdir d; echo x > d/.envrc");
    serve(&mut guard, |remounted| {
        remounted == [fixture.path(".env")] && !fixture.path("d/.envrc").exists()
    });
}
