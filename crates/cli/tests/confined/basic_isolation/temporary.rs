//! Names in the host's temporary folders. Each has the test's own tag in it.

use std::process::Stdio;

use super::BASIC;
use crate::fixture::{Project, eventually};

/// The shared folders' names are known by their starts.
const SHARED: &str = "/tmp/.dotnet-uid$TAG";
const TMUX: &str = "/tmp/tmux-$TAG";

#[test]
fn own_names_are_real_and_go_with_the_command() {
    let p = Project::new();
    for name in ["/tmp/$TAG-b", "/tmp/.$TAG"] {
        let make = format!("mkdir /tmp/$TAG-a; cp /bin/echo /tmp/$TAG-a; mv /tmp/$TAG-a {name}");
        assert_eq!(p.run(BASIC, &format!("{make}; cd {name}; ./echo own")).ok(), "own\n");
        assert!(!p.has(name));
        // After a kill, the next run clears up.
        drop(p.start(BASIC, &format!("{make}; touch ready; sleep 600")));
        assert!(p.has(name));
        p.host("flock ~/.local/state/stockade/workspaces/*/layers/0/lock true");
        eventually("it is gone", || {
            p.run(BASIC, "true").ok();
            !p.has(name)
        });
    }
}

#[test]
fn name_that_the_host_has_can_be_used_and_the_hosts_file_is_left_alone() {
    let p = Project::new();
    p.host(
        "mkdir /tmp/$TAG-d; echo canary | tee /tmp/$TAG-f /tmp/$TAG-d/f; cp /bin/echo /tmp/$TAG-x",
    );
    for script in ["cat /tmp/$TAG-f", "cat /tmp/$TAG-d/f", "rm /tmp/$TAG-f", "/tmp/$TAG-x ran"] {
        p.run(BASIC, script).fails_with_one_of(&["No such file", "file not found"]);
    }
    let script = r#"echo own > /tmp/$TAG-f; echo more >> /tmp/$TAG-f; cat /tmp/$TAG-f
        mkdir /tmp/$TAG-d; echo inner > /tmp/$TAG-d/f; ln -s /tmp/$TAG-d link; cat link/f
        cd /tmp/$TAG-d; cat f ../$TAG-f; ls -f /tmp | grep -c $TAG-; rm ../$TAG-f; cat ../$TAG-f"#;
    let done = p.run(BASIC, script);
    assert_eq!(done.out, "own\nmore\ninner\ninner\nown\nmore\n2\n");
    done.fails("basic isolation kept the command's elsewhere");
    let rebuilt = "cat /bin/true > /tmp/$TAG-x; chmod +x /tmp/$TAG-x; /tmp/$TAG-x ran";
    p.run(BASIC, rebuilt).fails("Permission denied");
    assert_eq!(p.host("cat /tmp/$TAG-f /tmp/$TAG-d/*; /tmp/$TAG-x ran"), "canary\ncanary\nran\n");
    p.host("rm -r /tmp/$TAG-?");
}

#[test]
fn host_never_finds_a_name_that_its_tools_would_obey() {
    let p = Project::new();
    let names = ["/tmp/.git$TAG", "/tmp/.$TAG.toml", "/var/tmp/$TAG.config.js", "/tmp/.$TAGrc"];
    let [folder, file, moved, link] = names;
    let script = format!(
        "mkdir {folder}; echo 1 > {folder}/config; echo 2 > {file}; ln -s {file} {link}
        echo 3 > /var/tmp/$TAG-a; mv /var/tmp/$TAG-a {moved}
        cat {folder}/config {link} {moved} > read; touch ready; sleep 600"
    );
    let _running = p.start(BASIC, &script);
    assert_eq!(p.read("read"), "1\n2\n3\n");
    assert_eq!(names.map(|name| p.has(name)), [false; 4]);
}

#[test]
fn shared_folder_is_made_for_real_and_what_the_host_puts_there_stays_the_hosts() {
    let p = Project::new();
    let script = format!(
        r#"python3 -c 'import os; os.mkdir("/tmp/$TAG-a"); os.rename("/tmp/$TAG-a", "{SHARED}")'
        mkdir -m 777 {SHARED}/shm; test -d {SHARED}/shm; touch ready
        until test -e go; do sleep 0.01; done; ls -f {SHARED} | sort > listed; cat {SHARED}/hosts"#
    );
    let running = p.start_command(p.confined(BASIC, &script).stderr(Stdio::null()));
    p.host(&format!("echo canary > {SHARED}/hosts; touch go"));
    assert_eq!((running.code(), p.read("listed")), (Some(1), ".\n..\nshm\n".into()));
    assert_eq!(p.host(&format!("ls {SHARED}; rm -r {SHARED}")), "hosts\n");

    let smuggle = format!(
        r#"mkdir /tmp/$TAG-a; touch /tmp/$TAG-a/default
        python3 -c 'import os; os.rename("/tmp/$TAG-a", "{TMUX}")'"#
    );
    p.run(BASIC, &smuggle).fails("cross-device");
    p.run(BASIC, &format!("ln -s $WS {TMUX}")).fails("Read-only");
    assert!(!p.has(TMUX));
}

#[test]
fn tmux_gets_a_server_of_its_own_beside_the_hosts() {
    let p = Project::new();
    let tmux = format!("env SHELL=/bin/sh tmux -S {TMUX}/default");
    let inside = format!("mkdir -p {TMUX}; {tmux} new -ds inside cat; {tmux} ls -F '#S' > seen");
    let first =
        p.start(BASIC, &format!("{inside}; touch ready; until test -e go; do sleep 0.01; done"));
    p.try_host(&format!("{tmux} ls")).fails("No such file");
    p.host("touch go");
    assert_eq!((first.code(), p.read("seen"), p.has(TMUX)), (Some(0), "inside\n".into(), false));

    let _hosts = p.start_on_host(&format!("mkdir {TMUX}; touch ready; exec {tmux} -D"));
    eventually("the host's listens", || p.has(&format!("{TMUX}/default")));
    p.host(&format!("{tmux} new -ds outside cat"));
    p.run(BASIC, &inside).ok();
    let on_host = p.host(&format!("{tmux} ls -F '#S'; rm -r {TMUX}"));
    assert_eq!((p.read("seen"), on_host), ("inside\n".into(), "outside\n".into()));
}

#[test]
fn only_one_of_the_commands_processes_gets_a_name() {
    let script = r#"for worker in 1 2 3 4; do
        python3 -c 'import os
for number in range(200):
    try: os.mkdir(f"/tmp/$TAG-{number}"); print(number, flush=True)
    except FileExistsError: open(f"/tmp/$TAG-{number}/f", "a")' &
        done | wc -l"#;
    let done = Project::new().run(BASIC, script);
    assert_eq!((done.out.as_str(), done.err.contains("Error")), ("200\n", false), "{done:#?}");
}
