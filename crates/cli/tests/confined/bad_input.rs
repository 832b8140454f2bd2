//! What is refused before anything runs.

use crate::fixture::Project;

#[test]
fn unsuitable_options_are_refused_in_one_line() {
    let p = Project::new();
    p.host("ln -s $OUTSIDE out");
    for (flags, text) in [
        (["-w", "missing\nname"], "does not exist"),
        (["-w", "README.md"], "not a folder"),
        (["-w", "~"], "home folder"),
        (["-w", "$ROOT"], "holds your home"),
        (["-w", "/"], "root folder"),
        (["-w", "/etc"], "system folder"),
        (["--cwd", "$OUTSIDE"], "outside the workspace"),
        (["--cwd", "out"], "outside the workspace"),
        (["--cwd", "missing"], "does not exist"),
        (["--timeout", "0"], "above zero"),
        (["--timeout", "soon"], "not a duration"),
        (["--memory", "0"], "above zero"),
        (["--max-processes", "many"], "--max-processes"),
        (["--mode", "readonly"], "read-only"),
        (["--env", "=x"], "not a variable name"),
        (["--allow-red", "x"], "--allow-read"),
        (
            ["--allow-read", if cfg!(target_os = "linux") { "/proc/1" } else { "/dev/fd" }],
            "its own /proc",
        ),
        (["--allow-socket", "README.md"], "not a socket"),
        (["--allow-device", "src"], "not a device"),
        (["--allow-write", "~/.local/state/stockade/x"], "state folder"),
        (["--deny", "."], "whole workspace"),
    ] {
        p.run(&flags, "touch ran").refused(text);
    }
    assert!(!p.has("ran"));
    p.cli(&["run"]).refused("PROGRAM");
}

#[test]
fn state_folder_may_not_overlap_the_workspace() {
    for state in ["$WS/state", "$ROOT/home", "$WS/link/state"] {
        let p = Project::new().env("STOCKADE_STATE_DIR", state);
        p.host("ln -s $OUTSIDE link");
        p.run(&[], "true").refused("overlaps");
    }
}

#[test]
fn refusal_is_json_when_json_was_asked_for() {
    let p = Project::new();
    for (flag, why) in [("--timeout=0", "above zero"), ("--no-such-flag", "--no-such-flag")] {
        let done = p.run(&["--json", flag], "true");
        let error = &serde_json::from_str::<serde_json::Value>(&done.out).unwrap()["error"];
        assert!(
            done.code == 125
                && error["code"] == "invalid_input"
                && error["message"].to_string().contains(why),
            "{done:?}"
        );
    }
}

#[test]
fn command_does_not_run_when_confinement_cannot_be_set_up() {
    let p = Project::new();
    for kind in ["user", "net", "ipc"] {
        let script = format!(
            "unshare -r sh -c 'echo 0 > /proc/sys/user/max_{kind}_namespaces; stockade run --isolation full -- touch ran'"
        );
        p.try_host(&script).refused(&format!("user.max_{kind}_namespaces"));
    }
    let covered =
        "unshare -rm sh -c 'mount -t tmpfs cover /proc/driver; stockade run --isolation full";
    p.try_host(&format!("{covered} -- touch ran'")).refused("--proc empty");
    assert!(!p.has("ran"));
    p.host(&format!("{covered} --proc empty -- touch ran'"));
}
