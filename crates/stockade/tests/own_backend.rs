//! A library user's own back end.

use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, process};

use stockade::{
    Backend, Command, Confined, Error, ErrorCode, Isolation, IsolationLevel, Order, PathAccess,
    Sandbox, Status,
};

/// Confines nothing, says so, and notes what it was asked to hide.
#[derive(Clone, Default)]
struct Open(Arc<Mutex<Vec<String>>>);

impl Backend for Open {
    fn confine(&self, order: &Order<'_>) -> Result<Confined, Error> {
        if order.has_network() {
            return Err(Error::new(ErrorCode::CannotConfine, "no network here"));
        }
        let hidden = order.paths().filter(|(_, access)| *access == PathAccess::Hidden);
        let own = hidden.filter_map(|(path, _)| path.strip_prefix(order.workspace()).ok());
        self.0.lock().unwrap().extend(own.map(|path| path.display().to_string()));
        let mut program = process::Command::new(&order.argv()[0]);
        program.args(&order.argv()[1..]).current_dir(order.cwd()).env_clear().envs(order.env());
        program.env("THROUGH", "own back end");
        Ok(Confined::new(program, Isolation::new(IsolationLevel::Basic, ["everything"])))
    }
}

fn sandbox(backend: &Open) -> (Sandbox, [tempfile::TempDir; 2]) {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let sandbox = Sandbox::new().workspace(folders[0].path()).state_folder(folders[1].path());
    (sandbox.backend(backend.clone()), folders)
}

#[test]
fn own_back_end_gets_the_rules_and_its_run_is_reported() {
    let backend = Open::default();
    let (sandbox, [project, _state]) = sandbox(&backend);
    fs::write(project.path().join(".env"), "KEY=1\n").unwrap();
    let script = Command::shell("echo $THROUGH; cat; echo '{}' > .mcp.json; exit 3").stdin("in");
    let report = sandbox.run(&script).unwrap();
    assert_eq!((report.exit_code, &*report.stdout.text), (3, "own back end\nin"));
    let missing = ["everything", "new protected files"];
    assert_eq!(report.isolation, Isolation::new(IsolationLevel::Basic, missing));
    assert_eq!(*backend.0.lock().unwrap(), [".env"]);
    assert!(project.path().join(".mcp.json").exists(), "it may be the user's");
    assert!(report.warnings[0].contains(".mcp.json"), "{report:#?}");
}

#[test]
fn own_back_end_is_told_to_hide_the_hosts_sockets() {
    let backend = Open::default();
    let (sandbox, [project, _state]) = sandbox(&backend);
    let _server = std::os::unix::net::UnixListener::bind(project.path().join("app.sock")).unwrap();
    sandbox.run(&Command::shell("true")).unwrap();
    assert_eq!(*backend.0.lock().unwrap(), ["app.sock"]);
}

#[test]
fn own_back_end_is_held_to_the_timeout() {
    let (sandbox, _folders) = sandbox(&Open::default());
    let script = Command::shell("trap '' TERM; sleep 600").timeout(Duration::from_millis(200));
    assert_eq!(sandbox.run(&script).unwrap().status, Status::TimedOut);
}

#[test]
fn what_an_own_back_end_cannot_hold_is_refused() {
    let (sandbox, [project, _state]) = sandbox(&Open::default());
    for (sandbox, why) in [
        (sandbox.clone().direct_network(), "no network here"),
        (sandbox.clone().allow_host("api.test"), "grant hosts"),
        (sandbox.memory(1 << 30), "limit memory"),
    ] {
        let error = sandbox.run(&Command::shell("touch ran")).unwrap_err();
        assert!(error.code == ErrorCode::CannotConfine && error.message.contains(why), "{error}");
    }
    assert!(!project.path().join("ran").exists());
}
