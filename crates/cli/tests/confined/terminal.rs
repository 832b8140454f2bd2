//! Interactive use, in a tmux server of the test's own.

use crate::fixture::{Project, eventually, finish};

struct Screen(Project);

impl Screen {
    fn new(p: Project) -> Self {
        p.host("SHELL=/bin/sh tmux -S $ROOT/tmux -f /dev/null new -d -x 150 -y 50 'PS1=host: bash --norc'");
        let screen = Self(p);
        screen.shows("host:");
        screen
    }

    fn keys(&self, keys: &[&str]) {
        finish(
            self.0
                .command("tmux")
                .arg("-S")
                .arg(self.0.root.join("tmux"))
                .arg("send-keys")
                .args(keys),
        )
        .ok();
    }

    fn text(&self) -> String {
        self.0.host("tmux -S $ROOT/tmux capture-pane -p")
    }

    #[track_caller]
    fn shows(&self, text: &str) {
        eventually(text, || self.text().contains(text));
    }

    #[track_caller]
    fn enter(&self, line: &str, answer: &str) {
        self.keys(&[line, "Enter"]);
        self.shows(answer);
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // A run that is hung up on still writes to its state folder, so the folder must outlast it.
        let close = "tmux -S $ROOT/tmux capture-pane -p
            session=$(tmux -S $ROOT/tmux display -p '#{pane_pid}'); tmux -S $ROOT/tmux kill-server
            for _ in {1..250}; do ps -o stat= -s $session | grep -qv Z || break; sleep 0.02; done";
        eprintln!("{}", self.0.try_host(close).out);
    }
}

#[test]
fn interactive_shell_has_job_control_and_sees_a_resize() {
    for wrapper in ["", "sh -c '\"$@\"; exit $?' -"] {
        let screen = Screen::new(Project::new());
        screen.enter(&format!("{wrapper} stockade run --env PS1=in$((1))side: -- sh"), "in1side:");
        screen.enter(
            "tty | cut -c-5; sh -c 'echo $((1 + 1))started; exec sleep 600'",
            "/dev/\n2started",
        );
        screen.keys(&["C-z"]);
        screen.shows("Stopped");
        screen.0.host("tmux -S $ROOT/tmux resize-window -x 120 -y 40");
        screen.enter("kill -9 %1; wait; until test \"$(stty size)\" = '40 120'; do sleep 0.05; done; echo $((3))resized", "3resized");
        screen.enter("sleep 0.1; exit 5", "\nhost:");
        screen.enter("echo status $?", "status 5");
        assert!(!screen.text().contains("tty process group"));
    }
}

#[test]
fn ctrl_z_suspends_the_job_and_ctrl_c_ends_it() {
    for rest in ["", "| cat"] {
        let screen = Screen::new(Project::new());
        let script = "echo $((1))started; read x; echo got-$x; exec sleep 600";
        screen.enter(&format!("set -o pipefail; stockade run -c '{script}' {rest}"), "1started");
        screen.keys(&["C-z"]);
        screen.shows("Stopped");
        screen.enter("echo $((2))back; fg", "2back");
        screen.enter("line", "got-line");
        screen.keys(&["C-c"]);
        screen.shows("^C");
        screen.enter("echo status $?", "status 130");
    }
}

#[test]
fn job_that_waits_for_input_in_the_background_goes_on_in_the_foreground() {
    // The command gets time to stop again after each signal that it is sent.
    let slowly = "strace -DD -f -o /dev/null -e trace=kill -e inject=kill:delay_exit=20ms";
    let script = "echo $((1))started >&2; read x; sleep 0.5; echo got-$x >&2";
    for (start, rest) in [(slowly, ""), (slowly, "> /dev/null"), ("", "> /dev/null")] {
        let screen = Screen::new(Project::new());
        screen.enter(&format!("{start} stockade run -c '{script}' {rest}"), "1started");
        screen.keys(&["C-z"]);
        screen.shows("Stopped");
        screen.enter("bg; wait %1; bg; wait %1; echo $((2))back; fg", "2back");
        screen.enter("line", "got-line");
    }
}

#[test]
fn command_whose_stdio_is_elsewhere_cannot_open_the_terminal() {
    let screen = Screen::new(Project::new());
    screen.enter("stockade run -c 'echo $((1))seen > /dev/tty'", "1seen");
    screen.enter(
        "stockade run -c 'read x < /dev/tty' < /dev/null 2>&1 | cat",
        "No such device or address",
    );
}

#[test]
fn signal_to_a_shared_process_group_stays_inside() {
    for abi in ["5", "99"] {
        let screen = Screen::new(Project::new().env("STOCKADE_LANDLOCK_ABI", abi));
        screen.enter("stockade run -c 'kill -KILL 0' | { cat; echo $((1))alive; }", "1alive");
    }
}

#[test]
fn priority_of_a_shared_process_group_stays_as_it_is() {
    let screen = Screen::new(Project::new());
    let lower = "renice -n 19 -g 0; ionice -c 3 -P 0";
    let read = "cat; echo $(nice) $(ionice | cut -c-4)";
    screen.enter(
        &format!(
            "stockade run -c '{lower}' | {{ {read} | grep -Ev '^19|idle' && echo $((1))same; }}"
        ),
        "1same",
    );
    screen.enter(&format!("sh -c '{lower}' | {{ {read}; }}"), "19 idle");
}

#[test]
fn terminal_modes_come_back_after_a_timeout() {
    let screen = Screen::new(Project::new());
    screen.enter("sh -c 'a=$(stty -g); stockade run --timeout 1 -c \"stty raw; sleep 600\"; test $a = $(stty -g) && echo $((1))same'", "1same");
}

#[test]
fn ctrl_c_ends_a_loop_of_runs() {
    let screen = Screen::new(Project::new());
    screen.enter(
        "for i in 1 2; do stockade run -c \"echo $i started; exec sleep 600\"; done",
        "1 started",
    );
    screen.keys(&["C-c"]);
    screen.shows("^C");
    screen.enter("echo status $?", "status 130");
}

const QUESTION: &str = "and run again?";

/// Its script reads a file outside, which the command line doesn't name.
fn screen_with_refused_script() -> Screen {
    let p = Project::new();
    p.host("echo notes-$((1))read > $OUTSIDE/f; mkdir ~/.ssh; touch ~/.ssh/key");
    p.write("app.sh", "test -t 0 -a -t 1 -a -t 2 && cat $OUTSIDE/f");
    Screen::new(p)
}

#[test]
fn failed_command_is_run_again_with_what_the_user_allows() {
    let screen = screen_with_refused_script();
    for (answer, status, is_remembered) in [("", 1, false), ("o", 0, false), ("a", 0, true)] {
        screen.enter("clear; stockade run -- sh app.sh; echo status $?", QUESTION);
        screen.shows("stockade allow read");
        screen.enter(answer, &format!("status {status}"));
        assert_eq!(screen.text().contains("notes-1read"), status == 0);
        assert_eq!(screen.0.host("stockade allow --list").contains("documents/f"), is_remembered);
        screen.keys(&["clear", "Enter"]);
        eventually("the screen is clear", || !screen.text().contains(QUESTION));
    }
}

#[test]
fn input_from_before_the_question_does_not_answer_it() {
    let screen = screen_with_refused_script();
    let script =
        "echo $((1))started; until test -e typed; do sleep 0.02; done; stty raw; sh app.sh";
    screen.enter(&format!("stockade run -c '{script}'; echo status $?"), "1started");
    screen.enter("always", "always");
    screen.0.host("touch typed");
    screen.shows(QUESTION);
    screen.enter("", "status 1");
    assert!(!screen.0.host("stockade allow --list").contains("documents"));
}

#[test]
fn watcher_takes_no_answer_from_before_its_question() {
    let screen = screen_with_refused_script();
    screen.enter("stockade approve --watch", "approve --watch");
    screen.enter("always", "always");
    let mut run = screen.0.confined(&["--ask"], "echo x > $OUTSIDE/new");
    let run = crate::fixture::Background(run.stderr(std::process::Stdio::null()).spawn().unwrap());
    screen.shows("Allow?");
    screen.enter("n", "Denied.");
    assert_eq!(run.code(), Some(1));
    assert!(!screen.0.host("stockade allow --list").contains("documents"));
}

#[test]
fn nothing_is_offered_for_credentials_a_deny_or_a_run_that_is_not_plain() {
    let screen = screen_with_refused_script();
    screen.0.write("hide.toml", "[files]\nhide = [\"$OUTSIDE\"]\n");
    for (index, rest) in [
        "-- cat ~/.ssh/key",
        "-- ls ~/.ssh",
        "--deny README.md -- cat README.md",
        "--config hide.toml -- sh app.sh",
        "-- cat ../documents/f < /dev/null",
        "--json -- cat ../documents/f",
    ]
    .into_iter()
    .enumerate()
    {
        screen.enter(
            &format!("clear; stockade run {rest}; echo {index}status $?"),
            &format!("{index}status "),
        );
        eventually("it has ended", || screen.text().contains(&format!("\n{index}status ")));
        let text = screen.text().replace('\n', "");
        assert!(
            !text.contains(QUESTION)
                && (text.contains("denied reading") || text.contains("\"grant\"")),
            "{text}"
        );
    }
    screen.enter("clear; stockade run -- false; echo $((1))plain", "1plain");
    assert!(!screen.text().contains("stockade:"));
}
